"""The probability of a right answer, before it is seen."""

from typing import NamedTuple

from kst_core.bkt.update import Tracer, logistic, logit, p_right
from kst_core.jit import Bools, Floats, kernel
from kst_core.layout import ItemMap
from kst_core.learner import TOUCHED, Learner
from kst_core.predict.features import F, Shares, Singles, describe, remember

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
        trusted: (items,) whether the fitted BKT rests on enough answers to be a feature.
        features: (WIDTH,) scratch.
    """

    tracer: Tracer
    items: ItemMap
    fitted: bool
    trusted: Bools
    shares: Shares
    weights: Levels
    features: Singles


@kernel
def predict(predictor: Predictor, learner: Learner, item: int, group: int) -> float:
    """P(right) for the learner's next answer, were it to this item. The learner is not changed."""
    tracer, items, x = predictor.tracer, predictor.items, predictor.features
    if not predictor.fitted:
        return _bkt_p_right(tracer, items, learner, item, group)
    describe(predictor.shares, items, learner, item, x)
    if predictor.trusted[item]:
        p = _bkt_p_right(tracer, items, learner, item, group)
        x[F.FITTED_BKT] = logit(p, _SURE) - x[F.TRACE]
    return logistic(weighted_sum(predictor.weights, items.variable[item], item, x))


@kernel
def absorb(predictor: Predictor, learner: Learner, item: int, right: bool) -> None:
    """Take in an answer, after `trace_answer`. With no fit too: a later one will read the state."""
    remember(predictor.shares, predictor.items, learner, item, right)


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
