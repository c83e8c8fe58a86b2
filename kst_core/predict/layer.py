"""The probability of a right answer, before it is seen."""

from typing import NamedTuple

from kst_core.bkt.update import Tracer, logistic
from kst_core.jit import Floats, kernel
from kst_core.layout import ItemMap
from kst_core.learner import Learner
from kst_core.predict.features import Shares, Singles, bkt_p_right, describe, remember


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
    """Attributes:
    fitted: false leaves the prediction to BKT.
    features: (WIDTH,) scratch.
    """

    tracer: Tracer
    items: ItemMap
    fitted: bool
    shares: Shares
    weights: Levels
    features: Singles


@kernel
def predict(predictor: Predictor, learner: Learner, item: int, group: int) -> float:
    """P(right) for the learner's next answer, were it to this item. The learner is not changed."""
    items, x = predictor.items, predictor.features
    p_bkt = bkt_p_right(predictor.tracer, items, learner, item, group)
    if not predictor.fitted:
        return p_bkt
    describe(predictor.shares, items, learner, item, p_bkt, x)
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
def _dot(weights: Floats, x: Singles) -> float:
    total = 0.0
    for f in range(len(weights)):
        total += weights[f] * x[f]
    return total
