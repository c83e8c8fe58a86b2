"""The fields of one learner's state in one course.

Each is declared here and nowhere else. The kernels' arrays and the stored bytes both follow from
HEADER and TRACE, and a new field starts as 0.
"""

from typing import Any, NamedTuple

import numpy as np

from kst_core import limits
from kst_core.compiled.jit import Bytes, Floats, Ints, Rows, kernel
from kst_core.kst.parameters import LEVELS

Row = Any
"""One row of a structured array."""

ASSESSMENT, PRACTICE, COMPLETE, BLOCKED = range(4)  # the phases
LOCKED, READY, LEARNING, STRUGGLING, INFERRED, MASTERED, DUE = range(7)  # the last three are known

# A variable's flags. The bits above them hold its status.
TOUCHED = 1  # has been answered, so it has evidence and a trace
VOUCHED = 2  # its status is a teacher's word, and it has not been answered since
GOAL = 8
OWN_FLAGS = 15
_STATUS_SHIFT = 4

TWO_ITEMS = 255  # a trace's `shown`, once two different items have been answered right
RECENT = 4
NO_ITEM = -1
REMEMBERED_ITEMS = 64
SKIPS = 32
_LAST_SECOND = 2.0**32 - 1

HEADER = np.dtype(
    [
        ("format", "u1"),
        ("phase", "u1"),
        ("questions", "<u2"),  # answered in the assessment that is under way
        ("seq", "<u4"),
        ("touched", "<u2"),  # how many variables have that flag
        ("announced", "<u2"),  # the newest skill of the goal that was announced as complete
        ("seed", "<u4"),  # from the learner's id, for random tie-breaks
        ("answers", "<u4"),  # counted ones
        ("outcomes", "<u4"),  # a bit for each of the latest answers, the newest lowest
        ("form", "<f4", (4,)),  # running means of the answers, adjusted for their items' difficulty
        ("recent", "<i4", (RECENT,)),  # the items last answered, newest first
        ("group", "<u4"),  # the key of the group that was last named, or 0
        ("time", "<f8"),  # of the latest event that had one, in epoch seconds, or 0
        ("believed", "u1"),  # whether the belief has been formed. Format 1 had none
        ("has_level", "u1"),
        ("level", "<f4"),  # the learner's own, as a hint
        ("checks", "<u2"),  # spot checks passed since one failed
        ("happened", "<f4", (4,)),  # guesses, slips, skills learned and skills forgotten
        ("expected", "<f4", (4,)),  # how many of each the course's rates would give
        ("level_evidence", "<f4", (LEVELS,)),  # log-likelihoods, from rates that differ by level
        ("answered", "<u4"),  # `time` at the latest counted answer, in whole seconds
        ("pace", "u1"),  # the seconds that it took, or 0 if that is unknown
        ("remembered", "u1"),  # how many items are in the learner's `history`
        ("latest", "<f8"),  # an event that occurred before this time is late
        ("unfolded", "<u4"),  # how many of the `seq` events are corrections, or undone by one
        ("version", "<u4"),  # 1 + the model's at the latest event, or 0 if that is unknown
        ("merged", "u1"),  # into another learner, who has all the events now
        ("required", "u1"),  # this and the next two: the lengths of `Learner`'s lists
        ("excluded", "u1"),
        ("skips", "u1"),
        ("skips_last", "u1"),  # the answers for which the skipped items still stay skipped
        ("arm", "<u4"),  # the key of the last arm of an experiment that an event came under, or 0
        ("before_arm", "<u4"),  # the `seq` just before the first such event
    ]
)
"""The fields for the learner as a whole."""

TRACE = np.dtype(
    [
        ("mastery", "<f8"),  # BKT's, as log-odds
        ("attempts", "<u4"),
        ("rights", "<u2"),  # stops at its greatest value
        ("outcomes", "u1"),  # as in the header, for this skill
        ("form", "i1"),  # likewise, in fixed point
        ("last", "<u2"),  # the low bits of the header's `answers`, just after the latest answer
        ("misses", "u1"),  # wrong answers in a row
        ("time", "<u4"),  # the header's, in whole seconds, just after the latest answer
        ("if_lacked", "<u2"),  # the chance of knowing it then, had the learner lacked it on arrival
        ("if_knew", "<u2"),  # and had they known it
        ("strength", "u1"),  # of the memory. 0 until the skill has been mastered or recalled
        ("tries", "u1"),  # answers in practice since it was last known
        ("shown", "u1"),  # 0, a mark of the one item that was answered right, or TWO_ITEMS
        ("reviews", "u1"),  # answers after a long pause: four bits for wrong ones, four for right
        ("survived", "u1"),  # the longest pause that it was recalled after, on a log scale
    ]
)
"""The fields for each skill that the learner has answered."""


class Learner(NamedTuple):
    """One state as dense arrays, which is how kernels work on it.

    Attributes:
        header: (1,) HEADER.
        flags: (variables,)
        evidence: (variables,) the log-likelihood ratio λ for having had the variable on arrival.
        traces: (variables + 1,) TRACE, meaningful only where TOUCHED. The last is always blank.
        asked: the first `questions` entries are the items answered in this assessment.
        history: the first `remembered` entries are the latest results on the items last answered.
        required, excluded: the keys of the tags by which items are filtered.
        skipped: the items that were lately skipped, oldest first, with room for a worksheet's.
    """

    header: Rows
    flags: Bytes
    evidence: Floats
    traces: Rows
    asked: Ints
    history: Ints
    required: Ints
    excluded: Ints
    skipped: Ints


def blank_learner(variables: int) -> Learner:
    return Learner(
        header=np.zeros(1, HEADER),
        flags=np.zeros(variables, np.uint8),
        evidence=np.zeros(variables),
        traces=np.zeros(variables + 1, TRACE),
        asked=np.zeros(limits.QUESTIONS + 1, np.int32),
        history=np.zeros(REMEMBERED_ITEMS, np.int32),
        required=np.zeros(limits.FILTER_TAGS, np.int32),
        excluded=np.zeros(limits.FILTER_TAGS, np.int32),
        skipped=np.zeros(SKIPS + limits.WORKSHEET, np.int32),
    )


@kernel
def touch(learner: Learner, variable: int) -> None:
    """Give the variable a blank trace if it has none."""
    if learner.flags[variable] & TOUCHED:
        return
    learner.flags[variable] |= TOUCHED
    learner.header[0].touched += 1
    learner.traces[variable] = learner.traces[-1]


@kernel
def whole_seconds(header: Row) -> int:
    """The header's time as 32 bits hold it."""
    return int(min(max(header.time, 0.0), _LAST_SECOND))


@kernel
def status_of(learner: Learner, skill: int) -> int:
    return int(learner.flags[skill] >> _STATUS_SHIFT)


@kernel
def set_status(learner: Learner, skill: int, status: int) -> None:
    learner.flags[skill] = learner.flags[skill] & OWN_FLAGS | status << _STATUS_SHIFT
