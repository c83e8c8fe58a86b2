"""What the parts of the practice policy share: the course as arrays, tiers and reasons."""

from typing import NamedTuple

import numpy as np

from kst_core import limits
from kst_core.compiled.jit import Bools, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.course import Course, Practice
from kst_core.practice.items import ItemPools, build_item_pools
from kst_core.practice.ready import ANY, Planner, build_planner, has_goal, walk_prerequisites
from kst_core.practice.status import settings_row
from kst_core.predict.layer import Predictor
from kst_core.ranking import PLACE
from kst_core.state.fields import GOAL, RECENT, Learner
from kst_core.structure.layout import Layout
from kst_core.structure.states import Structure

RANKED = 4  # a recommendation and its alternatives
REASONS = ("ready", "in_progress", "prerequisite", "change_of_skill", "confirm", "review", "probe")
NEW_SKILL, IN_PROGRESS, PREREQUISITE, CHANGE_OF_SKILL, CONFIRM, REVIEW, PROBE = range(len(REASONS))

# The tiers of a skill, best first.
DOUBTED, REVIEW_NOW, STARTED, NEW, REVIEW_LATER, WAITING, ON_REST, NO_FIT_ITEM = range(8)


class Curriculum(NamedTuple):
    """What practice needs to know of a course, with working space.

    Attributes:
        settings: a `PracticeRow`.
        order: (skills,) each skill's place in the order of teaching, from 0 to 1.
        skills, offers: rankings of skills and of items.
        scope: (skills,) after `find_scope`, the goal and its prerequisites.
        worksheet, taken: a worksheet's items, and how many of them each variable has.
    """

    settings: Practice
    planner: Planner
    pools: ItemPools
    order: Floats
    skills: Scratch[Rows]
    offers: Scratch[Rows]
    scope: Scratch[Bools]
    worksheet: Scratch[Ints]
    taken: Scratch[Ints]


def build_curriculum(
    course: Course, layout: Layout, structure: Structure, predictor: Predictor
) -> Curriculum:
    pools = build_item_pools(course, layout, predictor)
    levels = structure.levels if structure.levels is not None else np.zeros(structure.size)
    return Curriculum(
        settings=settings_row(course.practice),
        planner=build_planner(structure, np.diff(pools.first_pool) > 0),
        pools=pools,
        order=levels.argsort(kind="stable").argsort() / structure.size,
        skills=np.zeros(RANKED + RECENT, PLACE),
        offers=np.zeros(RANKED, PLACE),
        scope=np.zeros(structure.size, bool),
        worksheet=np.zeros(limits.WORKSHEET, np.int32),
        taken=np.zeros(len(layout.variables), np.int32),
    )


@kernel
def find_scope(curriculum: Curriculum, learner: Learner) -> None:
    """Fill `scope`: the goal with its prerequisites, or the whole course without a goal."""
    planner, scope = curriculum.planner, curriculum.scope
    with_goal = has_goal(learner.flags)
    for skill in range(len(scope)):
        scope[skill] = (learner.flags[skill] & GOAL != 0) | (not with_goal)
    if with_goal:
        count = 0
        for skill in range(len(scope)):
            planner.queue[count] = skill
            count += scope[skill]
        walk_prerequisites(planner, scope, count, ANY)
