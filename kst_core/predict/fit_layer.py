"""Fitting the prediction layer on top of fitted BKT parameters."""

import numpy as np
from numpy.typing import NDArray

from kst_core.answers import Answers
from kst_core.compiled.jit import Bools, Floats, Ints
from kst_core.course import Course
from kst_core.parameters import Parameters
from kst_core.predict.features import ITEM_WIDTH, SKILL_WIDTH, WIDTH, Shares
from kst_core.predict.layer import NAMES, Levels, mean_over_skills, trusted_items
from kst_core.predict.offline import OfflinePredictor, layout_items
from kst_core.predict.regression import DesignMatrix
from kst_core.predict.stages import FOLDS, fit_stages
from kst_core.predict.weights import Effect, PredictorParameters, SetEffect, Tree
from kst_core.structure.layout import Layout, ints

Numbers = NDArray[np.int64] | Floats

MOST_ANSWERS = 2_000_000  # their features take 500 MB
_PRIOR_ANSWERS = 10  # how many answers the level above is worth in a share
_TRUSTED_FROM = 1000  # answers on a skill, past which its BKT fit has hardly memorised them
_DECIMALS = 4


def fit_layer(course: Course, parameters: Parameters, answers: Answers) -> PredictorParameters:
    """Fit the layer's regression and trees. It needs at least one answer."""
    answers, offline = _sample(answers), OfflinePredictor(course, parameters)
    layout = offline.layout
    item = layout_items(course, layout, answers)
    counts = np.bincount(item, minlength=len(layout.items))
    ample = np.flatnonzero(_per_skill(layout, counts) >= _TRUSTED_FROM)
    trusted = tuple(layout.skill_ids[skill] for skill in ample)

    # In the stream, shares come from other learners. Were they to include a learner's own later
    # answers here, the weights would learn to read those answers back out of them.
    features, trust = np.empty((len(answers), WIDTH), np.float32), trusted_items(layout, trusted)
    correct = answers.correct.astype(bool)
    learner = ints(np.cumsum(np.diff(answers.learner, prepend=answers.learner[0]) != 0))
    share = float((correct.sum() + 1) / (len(correct) + 2))
    folds = [learner % FOLDS == fold for fold in range(FOLDS)]
    shares = [_shares(layout, share, item[~own], correct[~own]) for own in folds]
    for own, of_others in zip(folds, shares, strict=True):
        features[own] = offline.features(answers.where(own), trust, of_others)
    as_trained = _mean_shares(layout, shares, [item[own] for own in folds])

    # Only the items and variables that were answered take part.
    answered = counts > 0
    variables, variable = np.unique(layout.item_map.variable[answered], return_inverse=True)
    design = DesignMatrix(features, correct, ints(answered.cumsum() - 1)[item], ints(variable))
    fitted, trees = fit_stages(design, learner)
    weights = Levels(
        fitted.course,
        np.zeros((len(layout.variables), SKILL_WIDTH)),
        np.zeros((len(layout.items), ITEM_WIDTH)),
    )
    weights.variables[variables], weights.items[answered] = fitted.variables, fitted.items
    return _to_parameters(layout, answered, trusted, as_trained, weights, trees)


def _sample(answers: Answers) -> Answers:
    """At most MOST_ANSWERS, of learners drawn at random. The last one drawn may be cut short."""
    if len(answers) <= MOST_ANSWERS:
        return answers
    learners = len(answers.learner_ids)
    bounds = answers.learner.searchsorted(np.arange(learners + 1, dtype=answers.learner.dtype))
    drawn = np.random.default_rng(0).permutation(learners)
    sizes = np.diff(bounds)[drawn]
    room = MOST_ANSWERS - (sizes.cumsum() - sizes)
    keep = np.zeros(len(answers), bool)
    for learner, size in zip(drawn[room > 0], np.minimum(sizes, room), strict=False):
        keep[bounds[learner] : bounds[learner] + size] = True
    return answers.where(keep)


def _shares(layout: Layout, course: float, item: Ints, correct: Bools) -> Shares:
    """An item's share shrinks toward its skills', and those toward the course's."""
    rights = np.bincount(item, correct, len(layout.items))
    counts = np.bincount(item, minlength=len(layout.items))
    skills = _shrunk(_per_skill(layout, rights), _per_skill(layout, counts), course)
    return Shares(
        course, skills, _shrunk(rights, counts, mean_over_skills(layout.item_map, skills))
    )


def _mean_shares(layout: Layout, shares: list[Shares], items: list[Ints]) -> Shares:
    """The mean of the shares that each skill's and item's answers were measured against.

    With many learners, that is the share of all. For an item that only one has answered, it says
    nothing about the item, as it said nothing while the weights were fitted.
    """
    counts = np.array([np.bincount(own, minlength=len(layout.items)) for own in items]) + 1e-9
    of_skills = np.array([_per_skill(layout, own) for own in counts]) + 1e-9
    return Shares(
        shares[0].course,
        np.average([own.skills for own in shares], 0, of_skills),
        np.average([own.items for own in shares], 0, counts),
    )


def _shrunk(rights: Numbers, counts: Numbers, toward: Floats | float) -> Floats:
    return np.asarray((rights + _PRIOR_ANSWERS * toward) / (counts + _PRIOR_ANSWERS))


def _per_skill(layout: Layout, of_items: Numbers) -> Numbers:
    """For each skill, the sum over its items."""
    of_links = of_items.repeat(np.diff(layout.item_map.first_link))
    return np.bincount(layout.item_map.skill, of_links, len(layout.variables))


def _to_parameters(
    layout: Layout,
    answered: Bools,
    trusted: tuple[str, ...],
    shares: Shares,
    weights: Levels,
    trees: tuple[Tree, ...],
) -> PredictorParameters:
    course, variables, items, skill_shares, item_shares = (
        values.round(_DECIMALS).tolist() for values in (*weights, shares.skills, shares.items)
    )
    seen = {layout.variables[at]: at for at in np.unique(layout.item_map.variable[answered])}
    skills = {skill: layout.skill_index[skill] for variable in seen for skill in variable}
    return PredictorParameters(
        format=2,
        share=round(shares.course, _DECIMALS),
        weights=dict(zip(NAMES, course, strict=True)),
        trusted=trusted,
        skills={skill: Effect(skill_shares[at], variables[at]) for skill, at in skills.items()},
        skill_sets=tuple(SetEffect(v, variables[at]) for v, at in seen.items() if len(v) > 1),
        items={
            layout.item_ids[at]: Effect(item_shares[at], items[at])
            for at in np.flatnonzero(answered).tolist()
        },
        trees=trees,
    )
