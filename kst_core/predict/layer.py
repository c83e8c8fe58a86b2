"""The probability of a right answer, before it is seen."""

from typing import NamedTuple

from kst_core.bkt.update import Tracer, logistic, p_right
from kst_core.jit import kernel
from kst_core.layout import ItemMap
from kst_core.learner import TOUCHED, Learner


class Predictor(NamedTuple):
    tracer: Tracer
    items: ItemMap


@kernel
def absorb(predictor: Predictor, learner: Learner, item: int, right: bool) -> None:
    """Take in an answer. The BKT update has run, so a skill's first answer has `attempts` 1."""


@kernel
def predict(predictor: Predictor, learner: Learner, item: int, group: int) -> float:
    """BKT's P(right), averaged over the item's skills."""
    tracer, items = predictor.tracer, predictor.items
    first, end = items.first_link[item], items.first_link[item + 1]
    total = 0.0
    for link in range(first, end):
        skill = items.skill[link]
        known = learner.flags[skill] & TOUCHED
        mastery = learner.traces[skill].mastery if known else tracer.init[group, skill]
        total += p_right(logistic(mastery), tracer.links[link].guess, tracer.links[link].slip)
    return float(total / (end - first))
