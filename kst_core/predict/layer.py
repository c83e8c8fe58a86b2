"""The probability of a right answer, before it is seen."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from kst_core.bkt.update import Tracer, logistic, logit, p_right
from kst_core.compiled.jit import Bools, Floats, Ints, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.course import Bkt
from kst_core.errors import TutorError
from kst_core.parameters import Parameters
from kst_core.predict.clock import time_answer, time_skill
from kst_core.predict.features import (
    FORMAT_1_WIDTH,
    ITEM_WIDTH,
    SKILL_WIDTH,
    Feature,
    Shares,
    Singles,
    compute_features,
    update_statistics,
)
from kst_core.predict.item_history import history_keys, record
from kst_core.predict.trees import (
    EASE,
    INPUTS,
    LOG_ODDS,
    Forest,
    build_forest,
    correction,
    is_well_formed,
)
from kst_core.predict.weights import Effect, PredictorParameters
from kst_core.state.fields import NO_ITEM, TOUCHED, Learner, touch, whole_seconds
from kst_core.structure.layout import ItemMap, Layout

_SURE = 0.002  # as a feature, BKT's P(right) comes no nearer to 0 or 1


class Levels(NamedTuple):
    """An array for each level of the hierarchy. Weights have these shapes:

    Attributes:
        course: (WIDTH,)
        variables: (variables, SKILL_WIDTH) added to the first of the course's.
        items: (items, ITEM_WIDTH) likewise.
    """

    course: Floats
    variables: Floats
    items: Floats


class Predictor(NamedTuple):
    """A course's prediction layer, and the BKT beneath it.

    Attributes:
        fitted: false leaves the prediction to BKT.
        slip: the share of wrong answers from a learner who has the skill, over the whole course.
        trusted: (items,) whether the fitted BKT rests on enough answers to be a feature.
        keys: (items,) what stands for each in a learner's history.
        features: (INPUTS,) scratch.
    """

    tracer: Tracer
    items: ItemMap
    fitted: bool
    slip: float
    trusted: Bools
    keys: Ints
    shares: Shares
    weights: Levels
    forest: Forest
    features: Scratch[Singles]


@kernel
def predict(predictor: Predictor, learner: Learner, item: int, group: int) -> float:
    """P(right) for the learner's next answer, were it to this item and at the header's time.

    The learner is not changed.
    """
    tracer, items, x = predictor.tracer, predictor.items, predictor.features
    if not predictor.fitted:
        return _bkt_p_right(tracer, items, learner, item, group)
    compute_features(predictor.shares, items, learner, item, predictor.keys[item], x)
    if predictor.trusted[item]:
        p = _bkt_p_right(tracer, items, learner, item, group)
        x[Feature.FITTED_BKT] = logit(p, _SURE) - x[Feature.TRACE]
    weights, variable = predictor.weights, items.variable[item]
    log_odds = weighted_sum(weights, variable, item, x)
    x[LOG_ODDS], x[EASE] = log_odds, weights.variables[variable, 0] + weights.items[item, 0]
    return logistic(log_odds + correction(predictor.forest, x))


@kernel
def remember(predictor: Predictor, learner: Learner, item: int, right: bool) -> None:
    """Take in an answer's time and item, before `trace_answer`. Logic 1 kept neither."""
    items, header = predictor.items, learner.header[0]
    for link in range(items.first_link[item], items.first_link[item + 1]):
        touch(learner, items.skill[link])
        time_skill(learner.traces[items.skill[link]], float(whole_seconds(header)), right)
    time_answer(header)
    if predictor.keys[item] != NO_ITEM:
        record(learner, predictor.keys[item], right)


@kernel
def absorb(predictor: Predictor, learner: Learner, item: int, right: bool) -> None:
    """Take in an answer, after `trace_answer`. Without a fit too, since one may come later."""
    update_statistics(predictor.shares, predictor.items, learner, item, right)


@kernel
def weighted_sum(weights: Levels, variable: int, item: int, x: Singles) -> float:
    """x·(the course's weights + the variable's + the item's)"""
    return (
        _dot(weights.course, x)
        + _dot(weights.variables[variable], x)
        + _dot(weights.items[item], x)
    )


@kernel
def _bkt_p_right(tracer: Tracer, items: ItemMap, learner: Learner, item: int, group: int) -> float:
    """BKT's P(right), averaged over the item's skills."""
    first, end = items.first_link[item], items.first_link[item + 1]
    total = 0.0
    for link in range(first, end):
        skill = items.skill[link]
        known = learner.flags[skill] & TOUCHED
        mastery = learner.traces[skill].mastery if known else tracer.init[group, skill]
        total += p_right(logistic(mastery), tracer.links[link].guess, tracer.links[link].slip)
    return float(total / (end - first))


@kernel
def _dot(weights: Floats, x: Singles) -> float:
    total = 0.0
    for f in range(len(weights)):
        total += weights[f] * x[f]
    return total


NAMES = [feature.name.lower() for feature in Feature]
_NO_LAYER = PredictorParameters(format=2, share=0.5, weights=dict.fromkeys(NAMES, 0))


def build_predictor(parameters: Parameters, layout: Layout, tracer: Tracer) -> Predictor:
    """A skill that the fit never saw follows the course, and an item its skills."""
    layer = parameters.predictor or _NO_LAYER
    _check_shapes(layer)
    skill_shares = np.full(len(layout.variables), layer.share)
    variables = np.zeros((len(layout.variables), SKILL_WIDTH))
    _fill_effects(layer.skills, layout.skill_index, skill_shares, variables)
    sets = dict(layer.skill_sets)
    for skills, at in layout.variable_index.items():
        if len(skills) > 1:
            members = [layout.skill_index[skill] for skill in skills]
            variables[at] = sets.get(skills) or variables[members].mean(axis=0)

    item_shares = mean_over_skills(layout.item_map, skill_shares)
    items = np.zeros((len(layout.items), ITEM_WIDTH))
    _fill_effects(layer.items, layout.item_index, item_shares, items)

    return Predictor(
        tracer,
        layout.item_map,
        parameters.predictor is not None,
        (parameters.pooled or Bkt()).slip,
        trusted_items(layout, layer.trusted),
        history_keys(layout),
        Shares(layer.share, skill_shares, item_shares),
        Levels(np.array([layer.weights.get(name, 0.0) for name in NAMES]), variables, items),
        build_forest(layer.trees),
        np.zeros(INPUTS, np.float32),
    )


def _fill_effects(
    effects: dict[str, Effect], index: dict[str, int], shares: Floats, weights: Floats
) -> None:
    places = np.array([index.get(name, -1) for name in effects], np.intp)
    given, own = places >= 0, effects.values()
    shares[places[given]] = np.array([effect.share for effect in own])[given]
    flat = np.fromiter(chain.from_iterable(effect.weights for effect in own), float)
    weights[places[given]] = flat.reshape(-1, weights.shape[1])[given]


def trusted_items(layout: Layout, skills: Iterable[str]) -> Bools:
    """The items that need no skill but these."""
    names, items = set(skills), layout.item_map
    trusted = np.array([variable[0] in names for variable in layout.variables])
    return np.logical_and.reduceat(trusted[items.skill], items.first_link[:-1])


def mean_over_skills(items: ItemMap, of_skills: Floats) -> Floats:
    """For each item, the mean of its skills' values."""
    sums: Floats = np.add.reduceat(of_skills[items.skill], items.first_link[:-1])
    return sums / np.diff(items.first_link)


def _check_shapes(layer: PredictorParameters) -> None:
    if (
        set(layer.weights) != set(NAMES[:FORMAT_1_WIDTH] if layer.format == 1 else NAMES)
        or any(len(e.weights) != SKILL_WIDTH for e in layer.skills.values())
        or any(len(e.weights) != SKILL_WIDTH for e in layer.skill_sets)
        or any(len(e.weights) != ITEM_WIDTH for e in layer.items.values())
    ):
        raise TutorError(
            "the parameters' predictor does not have one weight for each feature; "
            "run `kst-tutor fit` again, or remove the predictor"
        )
    if not all(map(is_well_formed, layer.trees)):
        raise TutorError(
            "the parameters' predictor has a misshapen tree; "
            "run `kst-tutor fit` again, or remove the trees"
        )
