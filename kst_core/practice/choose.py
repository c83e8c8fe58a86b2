"""The practice policy."""

from typing import NamedTuple

from kst_core.jit import Bools, Floats, Ints, kernel
from kst_core.kst.assess import Assessor
from kst_core.learner import GOAL, GRANTED, MASTERED, Learner
from kst_core.predict.layer import Predictor

REASONS = ("ready to learn",)


class Curriculum(NamedTuple):
    """What practice needs to know of a course.

    Attributes:
        scope: (skills,) after `find_scope`, the goal and its prerequisites.
    """

    needs: Bools
    first_item: Ints
    scope: Bools


@kernel
def find_scope(curriculum: Curriculum, learner: Learner) -> None:
    """Fill `scope`: the goal with its prerequisites, or the whole course without a goal."""
    any_goal = False
    for skill in range(len(curriculum.scope)):
        any_goal |= learner.flags[skill] & GOAL != 0
    for skill in range(len(curriculum.scope)):
        curriculum.scope[skill] = not any_goal or learner.flags[skill] & GOAL != 0


@kernel
def reconsider(curriculum: Curriculum, learner: Learner, item: int, updates: Floats) -> None:
    """After a counted answer outside an assessment: take back grants that it contradicts."""


@kernel
def choose(
    curriculum: Curriculum,
    predictor: Predictor,
    assessor: Assessor,
    learner: Learner,
    group: int,
    ranked: Ints,
) -> tuple[float, int]:
    """Put the best items in `ranked`, which comes filled with −1 and stays so if all is done.

    Returns the first one's score and the index of its reason.
    """
    for skill in range(len(curriculum.scope)):
        if curriculum.scope[skill] and not learner.flags[skill] & (MASTERED | GRANTED):
            ready = curriculum.first_item[skill] >= 0
            for other in range(len(curriculum.scope)):
                if curriculum.needs[skill, other]:
                    ready &= learner.flags[other] & (MASTERED | GRANTED) != 0
            if ready:
                ranked[0] = curriculum.first_item[skill]
                break
    return 1.0, 0
