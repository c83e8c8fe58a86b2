"""Checks of what was taken as known: below a skill that is not being learned, and before a goal is
complete."""

import math

from kst_core.belief.knowledge import Belief
from kst_core.compiled.jit import kernel
from kst_core.compiled.splitmix import noise
from kst_core.practice.curriculum import CONFIRM, DOUBTED, NEW, PREREQUISITE, STARTED, Curriculum
from kst_core.practice.ready import (
    NO_ITEMS,
    ONE_CLAUSE,
    Planner,
    add_prerequisites,
    walk_prerequisites,
)
from kst_core.practice.status import answers_since, had_to_learn, right_in_a_row, tries_at
from kst_core.ranking import Rank, enter, has_room_for
from kst_core.state.fields import (
    GOAL,
    INFERRED,
    MASTERED,
    NO_ITEM,
    STRUGGLING,
    TOUCHED,
    Learner,
    status_of,
)

_SURE = 0.97
_DOUBT_PER_TRY = 1.25  # each try at a skill makes a missing prerequisite so many times likelier

# However sure the prior is, a learner may have missed a skill. Each right answer on it in a row
# leaves a quarter of that doubt, and two make a check.
_LEAST_DOUBT, _LEFT_BY_A_RIGHT, _CHECKED = 0.03, 0.25, 2


@kernel
def missing_prerequisites(belief: Belief, skill: int) -> float:
    """How many of the skill's direct prerequisites the learner is expected to lack."""
    total, span = 0.0, belief.prerequisites.spans[skill]
    for n in range(span.first, span.end):
        total += 1.0 - belief.skills[belief.prerequisites.edges[n].needs].now
    return total


@kernel
def rank_easier_work(
    curriculum: Curriculum, belief: Belief, learner: Learner, with_goal: bool
) -> None:
    """After misses on the skill in hand, look for the cause below it.

    Without a goal, each stint from the second on ends with a check of some inferred skill, in case
    the learner was placed too high.
    """
    items, item = curriculum.pools.items, learner.header[0].recent[0]
    stint = curriculum.settings.struggling_after
    if item == NO_ITEM:
        return
    for link in range(items.first_link[item], items.first_link[item + 1]):
        stuck = items.skill[link]
        tries = tries_at(learner, stuck)
        if stuck >= len(belief.skills) or not tries:
            continue
        if learner.traces[stuck].misses >= 2:
            _rank_prerequisites(curriculum, belief, learner, stuck)
        stint_ends = status_of(learner, stuck) == STRUGGLING and tries % stint == 0
        if stint_ends and tries > stint and not with_goal:
            _rank_inferred(curriculum, belief, learner, False, DOUBTED)


@kernel
def _rank_prerequisites(
    curriculum: Curriculum, belief: Belief, learner: Learner, stuck: int
) -> None:
    """Shortlist the skill's prerequisites that were taken as known and are now in doubt.

    The longer the skill has not been learned, the less doubt it takes. A prerequisite that has
    passed a check is left alone for two stints.
    """
    planner, settings, tries = curriculum.planner, curriculum.settings, tries_at(learner, stuck)
    found = planner.wanted
    for skill in range(len(found)):
        found[skill] = skill == stuck
    direct = add_prerequisites(planner, found, 0, stuck)
    for n in range(walk_prerequisites(planner, found, direct, NO_ITEMS)):
        skill = planner.queue[n]  # one without items stands for those below it
        if not planner.earned[skill] or planner.kinds[skill] & NO_ITEMS:
            continue
        run = right_in_a_row(learner, skill)
        doubt = max(1.0 - belief.skills[skill].now, _LEAST_DOUBT * _LEFT_BY_A_RIGHT**run)
        doubt *= _DOUBT_PER_TRY ** min(tries, 64)
        lately = answers_since(learner, skill) < min(tries, 2 * settings.struggling_after)
        if doubt >= settings.prerequisite_doubt and not (lately and run >= _CHECKED):
            enter(curriculum.skills, Rank(DOUBTED, -doubt), skill, PREREQUISITE)


@kernel
def rank_spot_checks(
    curriculum: Curriculum, belief: Belief, learner: Learner, with_goal: bool
) -> bool:
    """Before a goal is complete, shortlist inferred skills of it to check. False if none is left.

    The learner must pass `spot_checks` × √(inferred skills) of them without failing one. A *gap* is
    a skill that had to be learned although a harder one is inferred. Each gap adds to the checks,
    and each skill next to one that had to be learned gets a check of its own.
    """
    planner, edges = curriculum.planner, belief.prerequisites.edges
    for n in range(len(edges)):
        _rank_neighbour(curriculum, belief, learner, edges[n].skill, edges[n].needs, with_goal)
        _rank_neighbour(curriculum, belief, learner, edges[n].needs, edges[n].skill, with_goal)
    inferred, hardest, gaps = 0, -math.inf, 0
    for skill in range(len(belief.skills)):
        if _is_checkable(planner, learner, skill, with_goal):
            inferred, hardest = inferred + 1, max(hardest, belief.hardness[skill])
    for skill in range(len(belief.skills)):
        if status_of(learner, skill) >= MASTERED and belief.hardness[skill] < hardest:
            gaps += had_to_learn(learner, skill)
    if learner.header[0].checks < curriculum.settings.spot_checks * (math.sqrt(inferred) + gaps):
        _rank_inferred(curriculum, belief, learner, with_goal, NEW)
    return bool(curriculum.skills[0].entry >= 0)


@kernel
def _rank_neighbour(
    curriculum: Curriculum,
    belief: Belief,
    learner: Learner,
    skill: int,
    other: int,
    with_goal: bool,
) -> None:
    """Shortlist an inferred skill that has passed no check, if the other had to be learned."""
    beside_gap = status_of(learner, other) >= MASTERED and had_to_learn(learner, other)
    if beside_gap and curriculum.settings.spot_checks and right_in_a_row(learner, skill) < _CHECKED:
        rank = Rank(STARTED, belief.skills[skill].now)
        if _is_checkable(curriculum.planner, learner, skill, with_goal):
            enter(curriculum.skills, rank, skill, CONFIRM)


@kernel
def _rank_inferred(
    curriculum: Curriculum, belief: Belief, learner: Learner, with_goal: bool, tier: int
) -> None:
    """Shortlist the least sure inferred skills, with some luck so that checks spread over topics.

    A skill that was surely known on arrival, and has been answered right, needs no check. Without a
    goal, neither do those that it requires.
    """
    planner, covered, count = curriculum.planner, curriculum.planner.wanted, 0
    for skill in range(len(covered)):
        shown = learner.flags[skill] & TOUCHED != 0 and learner.traces[skill].outcomes & 1 != 0
        covered[skill] = shown and belief.skills[skill].since_arrival >= _SURE
        planner.queue[count] = skill
        count += covered[skill]
    if not with_goal:
        walk_prerequisites(planner, covered, count, ONE_CLAUSE)
    for skill in range(len(covered)):
        if _is_checkable(planner, learner, skill, with_goal) and not covered[skill]:
            luck = noise((int(learner.header[0].seed) << 24) + skill)
            doubt = 1.0 - belief.skills[skill].now + missing_prerequisites(belief, skill)
            rank = Rank(tier, -(doubt + 1e-9) * luck)
            if has_room_for(curriculum.skills, rank):
                enter(curriculum.skills, rank, skill, CONFIRM)


@kernel
def _is_checkable(planner: Planner, learner: Learner, skill: int, with_goal: bool) -> bool:
    wanted = not with_goal or learner.flags[skill] & GOAL != 0
    return wanted and status_of(learner, skill) == INFERRED and not planner.kinds[skill] & NO_ITEMS
