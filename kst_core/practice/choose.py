"""The practice policy: which skills come first, and how far a placement is trusted."""

import math
from typing import NamedTuple

import numpy as np

from kst_core.jit import Bools, Floats, Ints, Rows, kernel
from kst_core.kst.assess import Assessor, marginal, observe
from kst_core.layout import ItemMap
from kst_core.learner import COMPLETE, GOAL, GRANTED, MASTERED, NO_ITEM, TOUCHED, Learner
from kst_core.practice.graph import ANY, HELD, PLAIN, UNTAUGHT, Graph, expand, has_goal, spread
from kst_core.practice.items import REPEAT, RESTING, SPARE, UNFIT, Shelves, clear, enter, offer
from kst_core.practice.ready import find_ready
from kst_core.predict.layer import Predictor, predict

REASONS = ("ready", "in_progress", "prerequisite", "change_of_skill", "confirm")
_READY, _IN_PROGRESS, _PREREQUISITE, _CHANGE_OF_SKILL, _CONFIRM = range(len(REASONS))

PATIENCE = 4  # wrong answers in a row that make a learner stuck
TIRING = 8  # one fewer is enough after every so many attempts
REST = 8  # answers for which a stuck skill then gives way
DOUBT = 0.25  # log-odds of mastery asked of a prerequisite, for each attempt at a stuck skill
QUICK = 4  # a skill that is mastered within so many attempts was known before
CONTRADICTIONS = 2  # wrong answers in a row that take a grant back

# Skills rank by where they stand, then by a number that is small beside these.
_STARTED, _RESTING = -1e9, 1e9


class Curriculum(NamedTuple):
    """What practice needs to know of a course, with scratch space.

    Attributes:
        skills, offers: rankings of skills and of items.
        sure: the marginal from which a grant can stand without being confirmed.
        scope: (skills,) after `find_scope`, the goal and its prerequisites.
    """

    graph: Graph
    shelves: Shelves
    skills: Rows
    offers: Rows
    sure: float
    scope: Bools


@kernel
def find_scope(curriculum: Curriculum, learner: Learner) -> None:
    """Fill `scope`: the goal with its prerequisites, or the whole course without a goal."""
    graph, scope = curriculum.graph, curriculum.scope
    aimed = has_goal(graph, learner.flags)
    for skill in range(len(scope)):
        scope[skill] = (learner.flags[skill] & GOAL != 0) | (not aimed)
    if aimed:
        count = 0
        for skill in range(len(scope)):
            graph.queue[count] = skill
            count += scope[skill]
        spread(graph, scope, count, ANY)


@kernel
def reconsider(curriculum: Curriculum, learner: Learner, item: int, updates: Floats) -> None:
    """After a counted answer outside an assessment: take back grants that it contradicts.

    A wrong answer does so if the skill is now more likely lacking than not. So do several in a
    row, however sure the posterior is, unless a skill still to be learned can take the blame.
    """
    items = curriculum.shelves.items
    skills = items.skill[items.first_link[item] : items.first_link[item + 1]]
    excused = False
    for n in range(len(skills)):
        excused |= not learner.flags[skills[n]] & (GRANTED | MASTERED)
    for n in range(len(skills)):
        misses = learner.traces[skills[n]].misses
        if (misses and updates[n, 4] < 0.5) or (misses >= CONTRADICTIONS and not excused):
            learner.flags[skills[n]] &= ~GRANTED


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

    Returns the first one's score, which is its `p_correct`, and the index of its reason.
    """
    graph, shelves = curriculum.graph, curriculum.shelves
    skills, offers = curriculum.skills, curriculum.offers
    clear(skills)
    clear(offers)
    ready = find_ready(graph, learner.flags)
    stuck = _rank_ready(graph, learner, ready, skills)
    if not ready and learner.header[0].phase != COMPLETE:
        _rank_unconfirmed(curriculum, assessor, learner)

    # 1. The best skills, until each place has a flawless item of a skill of its own.
    each = 1
    for n in range(1, len(offers)):
        each += skills[n].entry < 0
    for n in range(len(skills) + ready):
        if n < len(skills):
            rank, skill, reason = skills[n].rank, skills[n].entry, skills[n].reason
        elif offers[-1].rank >= REPEAT and ready > len(skills):
            skill = graph.queue[n - len(skills)]  # the best ones had too few items that fit
            rank, reason = _standing(learner, skill)
        else:
            break
        if skill >= 0 and offers[-1].rank > 0:
            terms = RESTING * (rank > _RESTING), reason, each
            offer(shelves, graph.status, predictor, learner, group, skill, terms, offers)
    if offers[0].entry == NO_ITEM:
        return 0.0, 0

    # 2. For a learner who is stuck, a prerequisite: first if it is in doubt, else as a way out.
    moving_on = stuck >= 0 and _just_answered(shelves.items, learner, stuck)
    if stuck >= 0:
        skill, mastery = _weakest_prerequisite(graph, learner, stuck)
        doubted = mastery < DOUBT * learner.traces[stuck].attempts
        if skill >= 0 and (doubted or moving_on):
            terms = -1 if doubted else SPARE, _PREREQUISITE, 1
            offer(shelves, graph.status, predictor, learner, group, skill, terms, offers)

    # 3. A repeat or an unfit item is no alternative to a sound one.
    for n in range(len(offers)):
        if not n or offers[n].rank < REPEAT - 1 or offers[0].rank >= UNFIT - 1:
            ranked[n] = offers[n].entry
    reason = offers[0].reason
    if moving_on and reason != _PREREQUISITE and offers[0].rank < RESTING:
        reason = _CHANGE_OF_SKILL
    return predict(predictor, learner, offers[0].entry, group), reason


@kernel
def _standing(learner: Learner, skill: int) -> tuple[float, int]:
    """A ready skill's rank and reason: started ones first, the nearest to mastery ahead; then
    new ones in the course's order; last, those that rest, the longest rested ahead."""
    if not learner.flags[skill] & TOUCHED:
        return float(skill), _READY
    trace = learner.traces[skill]
    if trace.misses and trace.misses + trace.attempts // TIRING >= PATIENCE:
        rested = (np.int64(learner.header[0].answers) - trace.last) & 0xFFFF
        if rested < REST + trace.misses:
            return 2 * _RESTING - rested, _IN_PROGRESS
    return _STARTED - trace.mastery, _IN_PROGRESS


@kernel
def _rank_ready(graph: Graph, learner: Learner, count: int, skills: Rows) -> int:
    """Shortlist the ready skills. Returns the one on which the learner last got stuck, or −1."""
    stuck, latest = -1, _RESTING
    for n in range(count):
        skill = graph.queue[n]
        rank, reason = _standing(learner, skill)
        if rank < skills[-1].rank:
            enter(skills, rank, skill, reason)
        if rank > latest:
            stuck, latest = skill, rank
    return stuck


@kernel
def _rank_unconfirmed(curriculum: Curriculum, assessor: Assessor, learner: Learner) -> None:
    """Before the goal is declared complete, shortlist the grants that nothing bears out.

    A skill that the learner knew already bears out all that it requires, so only the topmost
    need to be asked. A high marginal will do instead, except under a prior of ability levels:
    that makes the posterior sure of skills on which no answer bears.
    """
    find_scope(curriculum, learner)
    graph = curriculum.graph
    covered, count, observed = graph.wanted, 0, False
    for skill in range(len(covered)):
        covered[skill], graph.queue[count] = _knew_already(learner, skill), skill
        count += covered[skill]
    spread(graph, covered, count, PLAIN)
    for n in range(len(covered)):
        skill = graph.order[-1 - n]
        granted = _is_askable(graph, skill) and not learner.flags[skill] & MASTERED
        if granted and curriculum.scope[skill] and not covered[skill]:
            if assessor.by_mode and not observed:
                observed = True
                observe(assessor, learner.evidence, assessor.by_mode)
            if not observed or marginal(assessor, skill) < curriculum.sure:
                enter(curriculum.skills, float(n), skill, _CONFIRM)
                graph.queue[0] = skill
                spread(graph, covered, 1, PLAIN)


@kernel
def _weakest_prerequisite(graph: Graph, learner: Learner, stuck: int) -> tuple[int, float]:
    """Of the nearest held prerequisites with items, the least mastered, and its log-odds."""
    found = graph.wanted
    for skill in range(len(found)):
        found[skill] = skill == stuck
    weakest, least = -1, math.inf
    for n in range(spread(graph, found, expand(graph, found, 0, stuck), UNTAUGHT)):
        skill = graph.queue[n]
        if _is_askable(graph, skill) and _mastery(learner, skill) < least:
            weakest, least = skill, _mastery(learner, skill)
    return weakest, least


@kernel
def _is_askable(graph: Graph, skill: int) -> bool:
    return bool(graph.status[skill] == HELD and not graph.kinds[skill] & UNTAUGHT)


@kernel
def _knew_already(learner: Learner, skill: int) -> bool:
    """Mastered, and hardly by practice, through which a gifted learner could pass over a gap."""
    flags = learner.flags[skill]
    return bool(flags & MASTERED and (flags & GRANTED or learner.traces[skill].attempts <= QUICK))


@kernel
def _mastery(learner: Learner, skill: int) -> float:
    """BKT's log-odds. Without an answer they are even, whatever the fit expects."""
    return float(learner.traces[skill].mastery) if learner.flags[skill] & TOUCHED else 0.0


@kernel
def _just_answered(items: ItemMap, learner: Learner, skill: int) -> bool:
    item = learner.header[0].recent[0]
    if item != NO_ITEM:
        for link in range(items.first_link[item], items.first_link[item + 1]):
            if items.skill[link] == skill:
                return True
    return False
