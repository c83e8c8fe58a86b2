"""Hierarchical logistic regression that sets its own regularisation.

The course has a weight for every feature. Each variable adds its own to the first few, and each
item to fewer still. All have Gaussian priors, whose variances are chosen to maximise the evidence
(MacKay 1992), so a weight that the data do not call for shrinks away. The nesting lets a Newton
step be solved exactly, by eliminating the items and then the variables.
"""

import math
from typing import NamedTuple

import numpy as np

from kst_core.bkt.update import logistic
from kst_core.compiled.jit import Bools, Floats, Ints, kernel
from kst_core.predict.features import Singles
from kst_core.predict.layer import Levels, weighted_sum

_STEPS = 12
_HALVINGS = 20
_TOLERANCE = 2e-4  # change in log-likelihood per answer

# Each prior's variance starts at a typical value, which then counts as one more observation.
# Groups differ much in their intercept, the first feature, and little in their slopes.
_COURSE_VARIANCE, _INTERCEPT_VARIANCE, _SLOPE_VARIANCE = 0.01, 0.1, 0.005


class DesignMatrix(NamedTuple):
    """Answers to regress. Items nest in variables, and variables in the course.

    Attributes:
        features: (answers, features)
        correct, item: (answers,)
        variable: (items,)
    """

    features: Singles
    correct: Bools
    item: Ints
    variable: Ints

    def where(self, keep: Bools) -> DesignMatrix:
        return DesignMatrix(self.features[keep], self.correct[keep], self.item[keep], self.variable)


class Regression(NamedTuple):
    """The weights, and the variances of their priors."""

    weights: Levels
    variances: Levels


def regress(
    design: DesignMatrix,
    centre: Floats,
    variable_width: int,
    item_width: int,
    start: Regression | None = None,
) -> Regression:
    """The likeliest weights: (features,), (variables, variable_width) and (items, item_width).

    The course's weights shrink toward `centre`, and the others toward 0. A `start` from much the
    same answers saves most of the steps.
    """
    shapes = (int(design.variable.max()) + 1, variable_width), (len(design.variable), item_width)
    of_groups = np.append(_INTERCEPT_VARIANCE, np.full(variable_width - 1, _SLOPE_VARIANCE))
    typical = Levels(np.full(len(centre), _COURSE_VARIANCE), of_groups, of_groups[:item_width])
    weights, variances = start or (
        Levels(centre, np.zeros(shapes[0]), np.zeros(shapes[1])),
        typical,
    )
    log_odds = np.empty(len(design.item))
    fit = log_likelihood(design, weights, log_odds)
    equations = Levels(*(np.empty((*level.shape, len(centre) + 1)) for level in weights))
    for _ in range(_STEPS):
        for level in equations:
            level.fill(0.0)
        add_normal_equations(design, log_odds, np.empty(len(centre) + 1), equations)
        step, uncertainty = _solve(equations, design.variable, centre, variances)
        previous, to_beat = fit, fit - _penalty(weights, centre, variances)
        for _ in range(_HALVINGS):
            fit = log_likelihood(design, step, log_odds)
            if fit - _penalty(step, centre, variances) >= to_beat:
                break
            step = Levels(*((old + new) / 2 for old, new in zip(weights, step, strict=True)))
        weights = step
        if abs(fit - previous) < _TOLERANCE * len(log_odds):
            break
        deviations = weights._replace(course=weights.course - centre)
        variances = Levels(
            *map(_likeliest_variance, deviations, uncertainty, variances, typical, strict=True)
        )
    return Regression(weights, variances)


def _penalty(weights: Levels, centre: Floats, variances: Levels) -> float:
    deviations = weights._replace(course=weights.course - centre)
    return sum(float((u**2 / v).sum()) for u, v in zip(deviations, variances, strict=True)) / 2


def _solve(
    equations: Levels, variable: Ints, centre: Floats, variances: Levels
) -> tuple[Levels, Levels]:
    """The weights that solve the penalised equations, and the posterior variance of each."""
    course, variables, items = equations
    wide, narrow = variables.shape[1], items.shape[1]

    item_covariance, item_gain = _eliminate(items, variances.items)
    course[:wide] = variables.sum(axis=0)
    course[:narrow] += items.sum(axis=0)
    _eliminate_items(items, item_gain, variable, variables)
    variable_covariance, variable_gain = _eliminate(variables, variances.variables)
    for rows, gain in (items, item_gain), (variables, variable_gain):
        course -= (rows.reshape(-1, len(centre) + 1).T @ gain.reshape(-1, len(centre) + 1))[:-1]

    course_covariance = _covariance(course, variances.course)
    shared = course_covariance @ (course[:, -1] + centre / variances.course)
    of_variables = variable_gain @ np.append(-shared, 1)
    of_items = item_gain @ np.append(-shared, 1)
    of_items -= np.matvec(item_gain[:, :, :wide], of_variables[variable])

    # A level is also unsure of its weights because the level above is unsure of its own.
    covariances = course_covariance, variable_covariance, item_covariance
    unsure = Levels(*(covariance.diagonal(0, -2, -1).copy() for covariance in covariances))
    _add_inherited_variance(
        variable_gain, np.zeros(len(variables), np.int32), course_covariance[None], unsure.variables
    )
    _add_inherited_variance(item_gain, variable, variable_covariance, unsure.items)
    return Levels(shared, of_variables, of_items), unsure


def _eliminate(rows: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """For each group: the covariance of its own weights given the rest, and G with which those
    weights are G·[−rest, 1]."""
    covariance = _covariance(rows, variances)
    return covariance, covariance @ rows


def _covariance(rows: Floats, variances: Floats) -> Floats:
    """(H + diag(1 / σ²))⁻¹, where H is the square at the left of the rows."""
    return np.asarray(np.linalg.inv(rows[..., : len(variances)] + np.diag(1 / variances)))


def _likeliest_variance(
    u: Floats, uncertainty: Floats, variance: Floats, typical: Floats
) -> Floats:
    """σ² = Σ u² / Σ γ, where γ = 1 − Var(u | answers) / σ² is how far the answers determine u.

    The sums run over a level's groups or, for the course, over its features.
    """
    squares, determined = (u**2).sum(axis=0), (1 - uncertainty / variance).sum(axis=0)
    return np.asarray((squares + typical) / (determined + 1))


@kernel
def log_likelihood(design: DesignMatrix, weights: Levels, log_odds: Floats) -> float:
    """Σ log P(answer), leaving each answer's predicted log-odds in `log_odds`."""
    total = 0.0
    for n in range(len(design.item)):
        item = design.item[n]
        z = log_odds[n] = weighted_sum(weights, design.variable[item], item, design.features[n])
        total += min(z if design.correct[n] else -z, 0.0) - math.log(1.0 + math.exp(-abs(z)))
    return total


@kernel
def add_normal_equations(
    design: DesignMatrix, log_odds: Floats, row: Floats, equations: Levels
) -> None:
    """Σ x·[w·x, w·z + y − p] with w = p(1 − p): the equations of reweighted least squares.

    Each equation is added at the lowest level that has a weight of its own for that feature.
    """
    course, variables, items = equations
    width = design.features.shape[1]
    for n in range(len(design.item)):
        x, item = design.features[n], design.item[n]
        p = logistic(log_odds[n])
        for f in range(width):
            row[f] = p * (1.0 - p) * x[f]
        row[width] = p * (1.0 - p) * log_odds[n] + design.correct[n] - p
        for f in range(width):
            if x[f] == 0:
                continue
            if f < items.shape[1]:
                _add(items[item, f], x[f], row)
            elif f < variables.shape[1]:
                _add(variables[design.variable[item], f], x[f], row)
            else:
                _add(course[f], x[f], row)


@kernel
def _eliminate_items(items: Floats, gain: Floats, variable: Ints, variables: Floats) -> None:
    """Add each item's equations A to its variable's, less the Aᵀ·G that its own weights explain."""
    for item in range(len(items)):
        for own in range(items.shape[1]):
            _add(variables[variable[item], own], 1.0, items[item, own])
            for f in range(variables.shape[1]):
                _add(variables[variable[item], f], -items[item, own, f], gain[item, own])


@kernel
def _add_inherited_variance(
    gain: Floats, parent: Ints, covariances: Floats, variances: Floats
) -> None:
    """Add to each group's variances the diagonal of G·C·Gᵀ, where C is its parent's covariance."""
    for group in range(len(gain)):
        covariance = covariances[parent[group]]
        for own in range(gain.shape[1]):
            g, total = gain[group, own], 0.0
            for f in range(len(covariance)):
                for other in range(len(covariance)):
                    total += g[f] * covariance[f, other] * g[other]
            variances[group, own] += total


@kernel
def _add(total: Floats, factor: float, row: Floats) -> None:
    for f in range(len(row)):
        total[f] += factor * row[f]
