"""An event's recommendation: the next item, the phase, and when to come back."""

import numpy as np

from kst_core.belief.knowledge import due_time
from kst_core.compiled.jit import kernel
from kst_core.engine.tables import Tables, group_row
from kst_core.practice.allowed import has_filter, is_open, skip_rank
from kst_core.practice.curriculum import CHANGE_OF_SKILL, IN_PROGRESS, RANKED
from kst_core.practice.items import has_open_item
from kst_core.practice.policy import choose
from kst_core.practice.ready import NO_ITEMS, find_ready, has_goal
from kst_core.practice.worksheet import fill_worksheet
from kst_core.predict.layer import predict
from kst_core.state.fields import (
    ASSESSMENT,
    BLOCKED,
    COMPLETE,
    DUE,
    GOAL,
    INFERRED,
    MASTERED,
    NO_ITEM,
    PRACTICE,
    VOUCHED,
    Row,
    status_of,
)


@kernel
def recommend(tables: Tables, ready: int, sheet: int, result: Row) -> None:
    """`ready` is what `judge_open` has just returned, and `sheet` is the size of a worksheet or 0.

    An assessment has ranked its own items.
    """
    learner, ranked, group = tables.learner, result.ranked, group_row(tables)
    header, curriculum = learner.header[0], tables.curriculum
    latest = header.recent[0]
    next_step = NO_ITEM if latest == NO_ITEM else curriculum.pools.next_step[latest]
    if next_step != NO_ITEM and not is_open(curriculum.pools.allowance, learner, next_step):
        next_step = NO_ITEM
    if has_filter(learner):
        _mark_skills_without_items(tables, True)
        ready = find_ready(curriculum.planner, learner.flags, False)

    if header.phase != ASSESSMENT:
        result.reason, finished = choose(
            curriculum, tables.belief, tables.predictor, learner, group, ready, ranked
        )
        if ranked[0] != NO_ITEM and skip_rank(curriculum.pools.allowance, learner, ranked[0]):
            _look_further(tables, finished, result)
        blocked = finished and _is_blocked(tables)
        result.goal_completed = finished and not blocked and _is_new_completion(tables)
        idle = ranked[0] == NO_ITEM and next_step == NO_ITEM
        header.phase = (BLOCKED if blocked else COMPLETE) if idle else PRACTICE
    if next_step != NO_ITEM:  # the steps of a problem stay together
        for n in range(RANKED):
            ranked[n] = NO_ITEM if n else next_step
        result.reason = IN_PROGRESS
    if header.phase == PRACTICE:
        result.score = predict(tables.predictor, learner, ranked[0], group)
    result.listed = _fill(tables, ranked[0], sheet) if sheet and ranked[0] != NO_ITEM else 0
    result.recommends, result.phase = True, header.phase
    result.next_review_at = _next_review(tables)
    if has_filter(learner):
        _mark_skills_without_items(tables, False)


@kernel
def _mark_skills_without_items(tables: Tables, filtered: bool) -> None:
    """While an item is chosen, a skill that the filter leaves none of is like one that has none."""
    pools, kinds, header = (
        tables.curriculum.pools,
        tables.curriculum.planner.kinds,
        tables.learner.header[0],
    )
    skips, header.skips = header.skips, 0
    for skill in range(tables.skills):
        kinds[skill] |= NO_ITEMS
        if has_open_item(pools, tables.learner, skill) if filtered else _has_items(tables, skill):
            kinds[skill] ^= NO_ITEMS
    header.skips = skips


@kernel
def _has_items(tables: Tables, skill: int) -> bool:
    first_pool = tables.curriculum.pools.first_pool
    return bool(first_pool[skill] < first_pool[skill + 1])


@kernel
def _look_further(tables: Tables, finished: bool, result: Row) -> None:
    """When all that the policy would ask was skipped, take a worksheet's next item instead."""
    if finished:
        result.ranked[0] = NO_ITEM
    elif _fill(tables, NO_ITEM, 1):
        result.ranked[0], result.reason = tables.curriculum.worksheet[0], CHANGE_OF_SKILL


@kernel
def _fill(tables: Tables, first: int, size: int) -> int:
    curriculum, group = tables.curriculum, group_row(tables)
    return fill_worksheet(
        curriculum, tables.belief, tables.predictor, tables.learner, group, first, size
    )


@kernel
def _is_blocked(tables: Tables) -> bool:
    """Whether the goal has a skill that the course has lost, or that is unknown and has no item.

    Without a goal, it takes an unknown skill whose items are all filtered out.
    """
    learner, blocked = tables.learner, False
    with_goal = has_goal(learner.flags)
    for variable in range(len(learner.flags)):
        if learner.flags[variable] & GOAL:
            blocked |= variable >= tables.skills or status_of(learner, variable) < INFERRED
        elif not with_goal and variable < tables.skills and status_of(learner, variable) < INFERRED:
            blocked |= has_filter(learner) and _has_items(tables, variable)
    return blocked


@kernel
def _is_new_completion(tables: Tables) -> bool:
    """Whether to announce a completion: not after a mere lapse, but again after a new skill."""
    learner, newest = tables.learner, 0
    with_goal = has_goal(learner.flags)
    for number in range(len(learner.flags)):
        variable = tables.numbering.variable_at[number]
        if variable < tables.skills and (not with_goal or learner.flags[variable] & GOAL):
            newest = number + 1
    header = learner.header[0]
    before, header.announced = header.announced, max(header.announced, newest)
    return bool(newest > before)


@kernel
def _next_review(tables: Tables) -> float:
    """When the first skill comes due, and now if one is. 0 if none ever will."""
    learner, earliest = tables.learner, np.inf
    share = tables.curriculum.settings.review_below
    for skill in range(tables.skills):
        status = status_of(learner, skill)
        if status < MASTERED or tables.curriculum.planner.kinds[skill] & NO_ITEMS:
            continue
        if status == DUE:
            return float(learner.header[0].time)
        if learner.traces[skill].time and share and not learner.flags[skill] & VOUCHED:
            earliest = min(
                earliest, due_time(tables.belief, tables.assessor, learner, skill, share)
            )
    return 0.0 if earliest == np.inf else np.floor(earliest) + 1.0
