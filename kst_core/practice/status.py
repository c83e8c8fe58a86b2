"""Each skill's one status, from the belief."""

from typing import NamedTuple, cast

import numpy as np

from kst_core.belief.answering import Answer, credit_prerequisites, mark_of
from kst_core.belief.knowledge import Belief
from kst_core.compiled.jit import kernel
from kst_core.course import Practice
from kst_core.practice.items import ItemPools, typical_p_correct
from kst_core.practice.ready import READY as IS_READY
from kst_core.practice.ready import Planner, find_ready
from kst_core.predict.layer import Predictor
from kst_core.state.fields import (
    DUE,
    INFERRED,
    LEARNING,
    LOCKED,
    MASTERED,
    READY,
    STRUGGLING,
    TOUCHED,
    TWO_ITEMS,
    VOUCHED,
    Learner,
    Row,
    set_status,
    status_of,
)
from kst_core.structure.prerequisites import SUPPORTED

# A known skill stays so until its odds are this many times below those that made it known. Without
# the margin, statuses would flicker with every answer.
_MASTERED_MARGIN, _INFERRED_MARGIN = 4.5, 2.0
_PROGRESSING = 0.8  # the `p_known` from which nobody is struggling

# What a fitted layer must predict of a new master: the course's share of right answers, and this
# part of the rest. A long run of right answers needs no support, so a hard skill can be mastered.
_ABOVE_AVERAGE, _CONVINCING_RUN = 0.2, 6

PracticeRow = NamedTuple(  # type: ignore[misc]
    "PracticeRow", [(name, field.annotation) for name, field in Practice.model_fields.items()]
)
"""`Practice` as a named tuple, which kernels can read. It is typed as the class itself."""


def settings_row(settings: Practice) -> Practice:
    return cast(Practice, PracticeRow(**dict(settings)))


@kernel
def judge_known(
    settings: Practice,
    belief: Belief,
    learner: Learner,
    may_infer: bool,
    ceiling: float,
    with_peers: bool,
) -> None:
    """After `believe`: give each known skill its status, and lock the others for `judge_open`.

    A skill becomes inferred only if its hardness is below the `ceiling` or, `with_peers`, level
    with it. Unless `may_infer`, no skill does, and only its own answers can open one again.
    """
    mastered_down_to = _lower(settings.mastery, _MASTERED_MARGIN)
    inferred_down_to = _lower(settings.inferred_from, _INFERRED_MARGIN)
    for skill in range(len(belief.skills)):
        old, known = status_of(learner, skill), belief.skills[skill]
        if learner.flags[skill] & VOUCHED:
            set_status(learner, skill, MASTERED if old >= MASTERED else LOCKED)
            continue
        if old == INFERRED:
            inferred = not may_infer or known.since_arrival >= inferred_down_to
        elif may_infer and known.since_arrival >= settings.inferred_from:
            peer = with_peers and belief.hardness[skill] == ceiling and not tries_at(learner, skill)
            inferred = peer or belief.hardness[skill] < ceiling
        else:
            inferred = False
        new = INFERRED if inferred else LOCKED
        if learner.flags[skill] & TOUCHED:
            trace = learner.traces[skill]
            if trace.misses >= settings.reopen_after_misses:
                new = LOCKED
            elif old >= MASTERED and known.then >= mastered_down_to:
                new = DUE if is_due(settings, trace, known) else MASTERED
            elif _is_just_shown(learner, skill) and known.then >= settings.mastery:
                new = DUE if is_due(settings, trace, known) else MASTERED
                trace.strength = max(trace.strength, 1)
                credit_prerequisites(belief, learner, skill)
            elif old >= MASTERED or trace.misses > 1:
                new, trace.shown = LOCKED, 0
            if new != LOCKED:
                trace.tries = 0
        set_status(learner, skill, new)


@kernel
def doubt_mastery(
    pools: ItemPools, predictor: Predictor, learner: Learner, answer: Answer, group: int
) -> None:
    """Before `judge_known`: hold the answer's skills to what a fitted layer predicts on them.

    The layer knows the items and the learner's form, which the belief does not. Where it expects
    little, a skill needs a further right answer to be mastered. A miss on a mastered skill passes
    as a slip only if the layer still expects as much as of anyone who has a skill.
    """
    items, share = pools.items, predictor.shares.course
    to_stay = 1.0 - predictor.slip
    to_master = min(share + _ABOVE_AVERAGE * (1.0 - share), to_stay)
    for link in range(items.first_link[answer.item], items.first_link[answer.item + 1]):
        skill = items.skill[link]
        trace, mastered = learner.traces[skill], status_of(learner, skill) >= MASTERED
        at_stake = trace.misses > 0 if mastered else trace.shown == TWO_ITEMS and answer.right
        if (
            not predictor.fitted
            or not at_stake
            or right_in_a_row(learner, skill) >= _CONVINCING_RUN
        ):
            continue
        bar = to_stay if mastered else to_master
        if typical_p_correct(pools, predictor, learner, skill, group) < bar:
            trace.shown = 0 if mastered else mark_of(answer)
            if mastered:
                set_status(learner, skill, LOCKED)


@kernel
def _is_just_shown(learner: Learner, skill: int) -> bool:
    """Whether the latest answer was a right one on this skill, and not on its first item."""
    trace = learner.traces[skill]
    return bool(not answers_since(learner, skill) and trace.shown == TWO_ITEMS and not trace.misses)


@kernel
def is_due(settings: Practice, trace: Row, known: Row) -> bool:
    """A mastered skill is due once it has faded, and at once after a wrong answer."""
    return bool(trace.misses or known.now < settings.review_below * known.then)


@kernel
def judge_open(settings: Practice, belief: Belief, planner: Planner, learner: Learner) -> int:
    """After `judge_known`: the statuses of the other skills. Returns what `find_ready` does."""
    for skill in range(len(belief.skills)):
        planner.earned[skill] = SUPPORTED * (status_of(learner, skill) >= INFERRED)
    ready = find_ready(planner, learner.flags, False)
    for skill in range(len(belief.skills)):
        if planner.earned[skill]:
            continue
        status = READY if planner.status[skill] & (IS_READY | SUPPORTED) else LOCKED
        if learner.flags[skill] & TOUCHED and learner.traces[skill].tries:
            trace = learner.traces[skill]
            if trace.tries >= settings.struggling_after and belief.skills[skill].now < _PROGRESSING:
                status = STRUGGLING
            elif status == READY or answers_since(learner, skill) < settings.struggling_after:
                status = LEARNING
        set_status(learner, skill, status)
    return ready


@kernel
def tries_at(learner: Learner, skill: int) -> int:
    return int(learner.traces[skill].tries) if learner.flags[skill] & TOUCHED else 0


@kernel
def had_to_learn(learner: Learner, skill: int) -> bool:
    """Whether the skill has had a wrong answer. It must be a touched one."""
    return bool(learner.traces[skill].rights < learner.traces[skill].attempts)


@kernel
def right_in_a_row(learner: Learner, skill: int) -> int:
    """The skill's latest right answers in a row, up to the eight outcomes that a trace keeps."""
    outcomes, run = learner.traces[skill].outcomes if learner.flags[skill] & TOUCHED else 0, 0
    while np.int64(outcomes) >> run & 1:
        run += 1
    return run


@kernel
def answers_since(learner: Learner, skill: int) -> int:
    """The answers since the skill's latest one. A skill that has none counts as long ago."""
    if not learner.flags[skill] & TOUCHED:
        return 0xFFFF
    return int((np.int64(learner.header[0].answers) - learner.traces[skill].last) & 0xFFFF)


@kernel
def _lower(probability: float, times: float) -> float:
    """The probability whose odds are so many times lower."""
    return probability / (probability + times * (1.0 - probability))
