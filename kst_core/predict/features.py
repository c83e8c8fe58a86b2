"""What the layer knows about a learner and an item, and how an answer changes it.

Stored state holds counts, outcomes and running means, none of which depends on a fitted weight.
So state that was built under any earlier version, or under none, means the same to the next.
"""

import math
from enum import IntEnum, auto
from inspect import unwrap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kst_core.bkt.update import learning_step, log_likelihood_ratio, logistic, p_right
from kst_core.compiled.jit import Floats, kernel
from kst_core.durations import DAY, HOUR, MINUTE
from kst_core.predict import clock
from kst_core.predict.item_history import EMPTY_RUN, LONGEST_RUN, as_run, recall
from kst_core.state.fields import NO_ITEM, RECENT, TOUCHED, Learner, Row
from kst_core.structure.layout import ItemMap

Singles = NDArray[np.float32]


class Feature(IntEnum):
    """The features. A skill's are averaged over the item's skills. An outcome is +1, −1 or 0."""

    # Each item has its own weights for these,
    INTERCEPT = 0
    ABILITY = auto()  # the learner's form over the long run
    TRACE = auto()  # the log-odds of a right answer under the reference BKT
    RETRY = auto()  # the previous answer was to this item
    # and each skill, or set of skills, for these too.
    RIGHTS = auto()  # log(1 + right answers on the skill)
    WRONGS = auto()
    FIRST_ATTEMPT = auto()
    GAP = auto()  # log(1 + answers since the skill's latest)
    SKILL_FORM = auto()
    SKILL_OUTCOME_1 = auto()  # the skill's latest
    SKILL_OUTCOME_2 = auto()
    SKILL_OUTCOME_3 = auto()
    # The rest are weighed for the whole course.
    SECOND_ATTEMPT = auto()
    FITTED_BKT = auto()  # how far the fitted BKT's log-odds lie above TRACE, where it is trusted
    TWO_ALIKE = auto()  # the skill's latest outcome, if the one before was the same
    THREE_RIGHT = auto()
    THREE_WRONG = auto()
    BALANCE = auto()  # (rights − wrongs) / (attempts + 2)
    NOVICE_ABILITY = auto()  # ability / (1 + attempts): most where little else is known
    GAP_FORM = auto()
    GAP_RIGHTS = auto()
    GAP_OUTCOME = auto()
    SAME_SKILL = auto()  # as in the previous answer
    SAME_SKILL_OUTCOME = auto()
    EXPERIENCE = auto()  # log(1 + answers)
    OUTCOME = auto()  # the learner's latest
    FORM_1 = auto()
    FORM_2 = auto()
    FORM_3 = auto()
    RETRY_OUTCOME = auto()
    SECOND_RETRY = auto()
    AFTER_RETRY = auto()  # the previous two answers were to one other item
    REVISIT = auto()  # one of the last few answers was to this item, but not the previous one
    REVISIT_OUTCOME = auto()
    # Format 1 of the parameters ends here. These are 0 without times,
    NEW_SESSION = auto()
    PACE = auto()  # the log of how long the previous answer took
    PACE_OUTCOME = auto()
    PAUSE = auto()  # log(1 + minutes since the skill's latest answer)
    PAUSE_DAYS = auto()  # log(1 + days)
    SHORT_PAUSE = auto()  # the parts of PAUSE within two spans, where the curve may bend
    LONG_PAUSE = auto()
    PAUSE_OUTCOME = auto()
    PAUSE_RIGHTS = auto()
    PAUSE_WRONGS = auto()
    PAUSE_BALANCE = auto()
    RETURN = auto()  # the pause is long enough to end a session
    RETURN_OUTCOME = auto()
    RIGHT_REVIEWS = auto()  # log(1 + right answers after a long pause)
    WRONG_REVIEWS = auto()
    PAUSE_RIGHT_REVIEWS = auto()
    SURVIVED = auto()  # the log of the longest pause that the skill has survived
    OVERDUE = auto()  # the log of how far this pause exceeds that one, counting from an hour
    OVERDUE_DAYS = auto()  # or from a day
    # and these unless the learner's history has the very item.
    ITEM_SEEN = auto()
    ITEM_TRACE = auto()  # how far the item's own answers move the reference BKT
    ITEM_RIGHTS = auto()
    ITEM_WRONGS = auto()
    ITEM_BALANCE = auto()
    ITEM_OUTCOME_1 = auto()
    ITEM_OUTCOME_2 = auto()
    ITEM_OUTCOME_3 = auto()
    ITEM_GAP = auto()  # log(1 + other items answered since)
    ITEM_GAP_OUTCOME = auto()
    ITEM_PAUSE = auto()
    ITEM_PAUSE_OUTCOME = auto()


WIDTH, SKILL_WIDTH, ITEM_WIDTH = len(Feature), Feature.SECOND_ATTEMPT.value, Feature.RIGHTS.value
FORMAT_1_WIDTH = Feature.NEW_SESSION.value

# A running mean weighs its newest answer by 1/n until that falls to its rate. It is trusted as
# n / (n + prior_answers). The first is `ability`.
_RATES = (0.005, 0.5, 0.2, 0.05)
_PRIOR_ANSWERS = (8.0, 1.0, 3.0, 6.0)
_SKILL_RATE, _SKILL_PRIOR_ANSWERS = 0.2, 2.0
_FIXED_POINT = 60.0  # a skill's form lies between −1 and 2, and must fit a signed byte
_PER_SHARE = 4.0  # log-odds per unit of probability, near one half
_MOST_RIGHTS = 0xFFFF
_USUAL_PACE = 10  # seconds
_SHORT_PAUSES = math.log1p(5), math.log1p(30)  # as log(1 + minutes)
_LONG_PAUSES = math.log1p(24 * 60), math.log1p(4 * 24 * 60)
_LOG1P = np.log1p(np.arange(256))

# The reference BKT has typical parameters, on which fitted weights depend. The layer starts from it
# and not from the fitted BKT, which has seen the answers that the layer is trained on, and so
# would be trusted too much on a thin skill.
_INIT, _LEARN, _GUESS, _SLIP = 0.3, 0.15, 0.2, 0.1


class Shares(NamedTuple):
    """The share of right answers, against which form is measured. Without a fit all are equal.

    Attributes:
        skills: (variables,)
        items: (items,)
    """

    course: float
    skills: Floats
    items: Floats


@kernel
def compute_features(
    shares: Shares, items: ItemMap, learner: Learner, item: int, key: int, x: Singles
) -> None:
    """Fill `x` with the features, but for FITTED_BKT, of a next answer to this item.

    `key` is the item's in the learner's history.
    """
    for f in range(WIDTH):
        x[f] = 0.0
    x[Feature.INTERCEPT] = 1.0
    _learner_features(shares, learner, x)
    _repeat_features(learner, item, x)
    first, end = items.first_link[item], items.first_link[item + 1]
    now, part = clock.asked_at(learner.header[0]), 1.0 / (end - first)
    for link in range(first, end):
        skill = items.skill[link]
        _add_skill_features(shares, learner, skill, part, x)
        if now and learner.flags[skill] & TOUCHED:
            _add_pause_features(learner.traces[skill], now, part, x)
    _item_features(learner, key, items.skill[first], x)


@kernel
def _learner_features(shares: Shares, learner: Learner, x: Singles) -> None:
    header = learner.header[0]
    answers = int(np.int64(header.answers))
    x[Feature.EXPERIENCE] = _log1p(answers) / 2
    x[Feature.OUTCOME] = _outcome(header.outcomes, 0, answers)
    x[Feature.ABILITY] = _form(header.form[0], shares.course, answers, _PRIOR_ANSWERS[0])
    x[Feature.FORM_1] = _form(header.form[1], shares.course, answers, _PRIOR_ANSWERS[1])
    x[Feature.FORM_2] = _form(header.form[2], shares.course, answers, _PRIOR_ANSWERS[2])
    x[Feature.FORM_3] = _form(header.form[3], shares.course, answers, _PRIOR_ANSWERS[3])
    x[Feature.NEW_SESSION] = clock.begins_session(header)
    if header.pace and not x[Feature.NEW_SESSION]:
        x[Feature.PACE] = _log1p(header.pace) - _log1p(_USUAL_PACE)
        x[Feature.PACE_OUTCOME] = x[Feature.PACE] * x[Feature.OUTCOME]


@kernel
def _repeat_features(learner: Learner, item: int, x: Singles) -> None:
    header = learner.header[0]
    retried = header.answers > 1 and header.recent[0] == header.recent[1]
    if header.recent[0] == item:
        x[Feature.RETRY], x[Feature.RETRY_OUTCOME], x[Feature.SECOND_RETRY] = (
            1.0,
            x[Feature.OUTCOME],
            retried,
        )
        return
    x[Feature.AFTER_RETRY] = retried
    for age in range(1, RECENT):
        if header.recent[age] == item:
            x[Feature.REVISIT], x[Feature.REVISIT_OUTCOME] = (
                1.0,
                _outcome(header.outcomes, age, RECENT),
            )
            return


@kernel
def _add_skill_features(
    shares: Shares, learner: Learner, skill: int, part: float, x: Singles
) -> None:
    """Add this skill's part of the average."""
    if not learner.flags[skill] & TOUCHED:
        x[Feature.TRACE] += part * _REFERENCE_LOG_ODDS[EMPTY_RUN]
        x[Feature.FIRST_ATTEMPT] += part
        x[Feature.NOVICE_ABILITY] += part * x[Feature.ABILITY]
        return
    trace = learner.traces[skill]
    rights, wrongs = _results(trace)
    attempts = rights + wrongs
    since = (np.int64(learner.header[0].answers) - trace.last) & 0xFFFF
    gap, practice = _log1p(since) / 2, _log1p(rights)
    form = _form(trace.form / _FIXED_POINT, shares.skills[skill], attempts, _SKILL_PRIOR_ANSWERS)
    latest = _outcome(trace.outcomes, 0, attempts)
    second = _outcome(trace.outcomes, 1, attempts)
    third = _outcome(trace.outcomes, 2, attempts)

    x[Feature.TRACE] += part * _REFERENCE_LOG_ODDS[as_run(trace.outcomes, attempts)]
    x[Feature.RIGHTS] += part * practice
    x[Feature.WRONGS] += part * _log1p(wrongs)
    x[Feature.GAP] += part * gap
    x[Feature.SKILL_FORM] += part * form
    x[Feature.SKILL_OUTCOME_1] += part * latest
    x[Feature.SKILL_OUTCOME_2] += part * second
    x[Feature.SKILL_OUTCOME_3] += part * third
    x[Feature.SECOND_ATTEMPT] += part * (attempts == 1)
    x[Feature.TWO_ALIKE] += part * latest * (latest == second)
    x[Feature.THREE_RIGHT] += part * (latest + second + third == 3)
    x[Feature.THREE_WRONG] += part * (latest + second + third == -3)
    x[Feature.BALANCE] += part * (rights - wrongs) / (attempts + 2)
    x[Feature.NOVICE_ABILITY] += part * x[Feature.ABILITY] / (1 + attempts)
    x[Feature.GAP_FORM] += part * gap * form
    x[Feature.GAP_RIGHTS] += part * gap * practice
    x[Feature.GAP_OUTCOME] += part * gap * latest
    x[Feature.SAME_SKILL] += part * (since == 0)
    x[Feature.SAME_SKILL_OUTCOME] += part * (since == 0) * latest


@kernel
def _add_pause_features(trace: Row, now: float, part: float, x: Singles) -> None:
    """Add this skill's part of the average."""
    seconds, survived = clock.pause(trace, now), clock.survived(trace)
    log_minutes = math.log(1.0 + seconds / MINUTE)
    pause = part * log_minutes / 4
    returned = part * (seconds >= clock.SILENCE)
    rights, wrongs = _results(trace)
    right_reviews, wrong_reviews = clock.reviews(trace)
    latest = _outcome(trace.outcomes, 0, rights + wrongs)

    x[Feature.PAUSE] += pause
    x[Feature.PAUSE_DAYS] += part * math.log(1.0 + seconds / DAY)
    x[Feature.SHORT_PAUSE] += part * _part_within(log_minutes, _SHORT_PAUSES)
    x[Feature.LONG_PAUSE] += part * _part_within(log_minutes, _LONG_PAUSES)
    x[Feature.PAUSE_OUTCOME] += pause * latest
    x[Feature.PAUSE_RIGHTS] += pause * _log1p(rights)
    x[Feature.PAUSE_WRONGS] += pause * _log1p(wrongs)
    x[Feature.PAUSE_BALANCE] += pause * (rights - wrongs) / (rights + wrongs + 2)
    x[Feature.RETURN] += returned
    x[Feature.RETURN_OUTCOME] += returned * latest
    x[Feature.RIGHT_REVIEWS] += part * _log1p(right_reviews)
    x[Feature.WRONG_REVIEWS] += part * _log1p(wrong_reviews)
    x[Feature.PAUSE_RIGHT_REVIEWS] += pause * _log1p(right_reviews)
    x[Feature.SURVIVED] += part * clock.survived_doublings(trace) / 6
    x[Feature.OVERDUE] += part * math.log(1.0 + seconds / (survived + HOUR)) / 2
    x[Feature.OVERDUE_DAYS] += part * math.log(1.0 + seconds / (survived + DAY))


@kernel
def _item_features(learner: Learner, key: int, skill: int, x: Singles) -> None:
    since, run = 0, EMPTY_RUN
    if key != NO_ITEM:
        since, run = recall(learner, key)
    elif learner.flags[skill] & TOUCHED:
        run = as_run(learner.traces[skill].outcomes, learner.traces[skill].attempts)
    if run <= EMPTY_RUN:
        return
    answers, rights = _RUN_LENGTH[run], _RUN_RIGHTS[run]
    latest, gap = _outcome(run, 0, answers), _log1p(since) / 2

    x[Feature.ITEM_SEEN] = 1.0
    x[Feature.ITEM_TRACE] = _REFERENCE_LOG_ODDS[run] - _REFERENCE_LOG_ODDS[EMPTY_RUN]
    x[Feature.ITEM_RIGHTS], x[Feature.ITEM_WRONGS] = _log1p(rights), _log1p(answers - rights)
    x[Feature.ITEM_BALANCE] = (2 * rights - answers) / (answers + 2)
    x[Feature.ITEM_OUTCOME_1] = latest
    x[Feature.ITEM_OUTCOME_2] = _outcome(run, 1, answers)
    x[Feature.ITEM_OUTCOME_3] = _outcome(run, 2, answers)
    x[Feature.ITEM_GAP], x[Feature.ITEM_GAP_OUTCOME] = gap, gap * latest
    x[Feature.ITEM_PAUSE] = x[Feature.PAUSE]
    x[Feature.ITEM_PAUSE_OUTCOME] = x[Feature.PAUSE] * latest


@kernel
def update_statistics(
    shares: Shares, items: ItemMap, learner: Learner, item: int, right: bool
) -> None:
    """Take in an answer that `trace_answer` has already counted.

    Form averages answer − (item's share − course's or skill's share): what the answer would have
    been on an item of average difficulty.
    """
    header = learner.header[0]
    surprise = right - shares.items[item]
    header.outcomes = header.outcomes << 1 | right
    for n in range(len(_RATES)):
        rate = max(_RATES[n], 1.0 / header.answers)
        header.form[n] += rate * (surprise + shares.course - header.form[n])
    for link in range(items.first_link[item], items.first_link[item + 1]):
        skill = items.skill[link]
        trace = learner.traces[skill]
        trace.rights = min(trace.rights + right, _MOST_RIGHTS)
        trace.outcomes = trace.outcomes << 1 | right
        rate = max(_SKILL_RATE, 1.0 / trace.attempts)
        trace.form += round(rate * ((surprise + shares.skills[skill]) * _FIXED_POINT - trace.form))


@kernel
def _form(mean: float, share: float, answers: int, prior_answers: float) -> float:
    """How far a running mean lies above the usual share, shrunk while it rests on few answers."""
    return _PER_SHARE * (mean - share) * answers / (answers + prior_answers)


@kernel
def _part_within(value: float, span: tuple[float, float]) -> float:
    return min(max(value, span[0]), span[1]) - span[0]


@kernel
def _results(trace: Row) -> tuple[int, int]:
    """The skill's right answers and its wrong ones."""
    rights = int(np.int64(trace.rights))
    return rights, min(int(np.int64(trace.attempts)), _MOST_RIGHTS) - rights


@kernel
def _outcome(outcomes: int, age: int, answers: int) -> int:
    return int((np.int64(outcomes) >> age & 1) * 2 - 1) if age < answers else 0


@kernel
def _log1p(count: int) -> float:
    return float(_LOG1P[count]) if count < len(_LOG1P) else math.log1p(count)


def _tabulate_reference() -> Floats:
    """The reference BKT's log-odds of a right answer, after every run of up to eight answers."""
    mastery = [math.nan, math.log(_INIT / (1 - _INIT))]
    for run in range(2, 2 << LONGEST_RUN):
        seen = mastery[run >> 1] + unwrap(log_likelihood_ratio)(run & 1, _GUESS, _SLIP)
        mastery.append(unwrap(learning_step)(seen, _LEARN, 0.0))
    p: Floats = np.array([unwrap(p_right)(unwrap(logistic)(m), _GUESS, _SLIP) for m in mastery])
    return np.log(p) - np.log1p(-p)


_REFERENCE_LOG_ODDS = _tabulate_reference()
_RUN_LENGTH = np.array([run.bit_length() - 1 for run in range(2 << LONGEST_RUN)])
_RUN_RIGHTS = np.array([run.bit_count() - 1 for run in range(2 << LONGEST_RUN)])
