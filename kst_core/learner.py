"""One learner's state in one course: dense arrays to work on, and sparse bytes to store.

Stored format 1, little-endian: the header; the evidence of each touched variable; the numbers of
the items asked in this assessment; the trace of each touched variable; a mark for each variable
that has a flag set.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from kst_core import limits
from kst_core.errors import UnreadableState
from kst_core.jit import Bytes, Floats, Ints, Rows, kernel
from kst_core.layout import Numbering

FORMAT = 1

ASSESSMENT, PRACTICE, COMPLETE = range(3)

TOUCHED = 1  # has been answered, so it has evidence and a trace
MASTERED = 2  # BKT says so
GRANTED = 4  # the assessment says so
GOAL = 8

RECENT = 4
NO_ITEM = -1

HEADER = np.dtype(
    [
        ("format", "u1"),
        ("phase", "u1"),
        ("questions", "<u2"),
        ("seq", "<u4"),
        ("touched", "<u2"),
        ("announced", "<u2"),  # the size of the goal whose completion has been announced
        ("seed", "<u4"),  # from the learner's id, for random tie-breaks
        ("answers", "<u4"),  # counted ones
        ("outcomes", "<u4"),  # a bit for each of the latest answers, the newest lowest
        ("form", "<f4", (4,)),  # running means of the answers, adjusted for their items' difficulty
        ("recent", "<i4", (RECENT,)),  # the items last answered, newest first
    ]
)
TRACE = np.dtype(
    [
        ("mastery", "<f8"),  # BKT's, as log-odds
        ("attempts", "<u4"),
        ("rights", "<u2"),  # stops at its greatest value
        ("outcomes", "u1"),  # as in the header, for this skill
        ("form", "i1"),  # likewise, in fixed point
        ("last", "<u2"),  # the low bits of the header's `answers`, just after the latest answer
        ("misses", "u1"),  # wrong answers in a row
    ]
)
MARK = np.dtype([("number", "<u2"), ("flags", "u1")])

_HEADER_BYTES, _TRACE_BYTES, _MARK_BYTES = HEADER.itemsize, TRACE.itemsize, MARK.itemsize


class Learner(NamedTuple):
    """Scratch arrays that hold whichever learner is being worked on.

    Attributes:
        header: (1,) HEADER.
        flags: (variables,)
        evidence: (variables,) the summed log-likelihood ratio λ for having the variable.
        traces: (variables,) TRACE, meaningful only where TOUCHED.
        asked: the first `questions` entries are the items answered in this assessment.
        packed: room for the stored form.
    """

    header: Rows
    flags: Bytes
    evidence: Floats
    traces: Rows
    asked: Ints
    packed: Bytes


def blank_learner(variables: int) -> Learner:
    per_variable = 8 + _TRACE_BYTES + _MARK_BYTES
    return Learner(
        header=np.zeros(1, HEADER),
        flags=np.zeros(variables, np.uint8),
        evidence=np.zeros(variables),
        traces=np.zeros(variables, TRACE),
        asked=np.zeros(limits.QUESTIONS + 1, np.int32),
        packed=np.zeros(_HEADER_BYTES + per_variable * variables + 4 * limits.QUESTIONS + 4, "u1"),
    )


def new_state(learner_id: str) -> bytes:
    """The stored form of a learner who has sent nothing yet."""
    seed = crc32(learner_id.encode())
    return np.array((FORMAT, ASSESSMENT, 0, 0, 0, 0, seed, 0, 0, 0, NO_ITEM), HEADER).tobytes()


@kernel
def _sections(header: Rows) -> tuple[int, int, int]:
    """Where the asked items, the traces and the marks begin."""
    asked = _HEADER_BYTES + 8 * np.int64(header[0].touched)
    traces = asked + 4 * np.int64(header[0].questions)
    return int(asked), int(traces), int(traces + _TRACE_BYTES * np.int64(header[0].touched))


@kernel
def _require(sound: bool) -> None:
    """Kernels check no bounds, so every stored length and number is checked before it is used."""
    if not sound:
        raise UnreadableState


@kernel
def _translate(items: Ints, table: Ints, out: Ints) -> None:
    for n in range(len(items)):
        _require(NO_ITEM <= items[n] < len(table))
        out[n] = NO_ITEM if items[n] == NO_ITEM else table[items[n]]


@kernel
def unpack(state: Bytes, numbering: Numbering, learner: Learner) -> None:
    _require(len(state) >= _HEADER_BYTES and state[0] == FORMAT)
    learner.header[0] = state[:_HEADER_BYTES].view(HEADER)[0]
    asked_at, traces_at, marks_at = _sections(learner.header)
    _require(marks_at <= len(state) and (len(state) - marks_at) % _MARK_BYTES == 0)
    _require(learner.header[0].questions < len(learner.asked))
    _require(learner.header[0].phase <= COMPLETE)
    evidence = state[_HEADER_BYTES:asked_at].view(np.float64)
    traces = state[traces_at:marks_at].view(TRACE)
    marks = state[marks_at:].view(MARK)
    _translate(learner.header[0].recent, numbering.item_at, learner.header[0].recent)
    _translate(state[asked_at:traces_at].view(np.int32), numbering.item_at, learner.asked)
    for variable in range(len(learner.flags)):
        learner.flags[variable] = 0
        learner.evidence[variable] = 0.0
    touched = 0
    for n in range(len(marks)):
        _require(marks[n].number < len(numbering.variable_at))
        variable = numbering.variable_at[marks[n].number]
        _require(learner.flags[variable] == 0)
        learner.flags[variable] = marks[n].flags
        if marks[n].flags & TOUCHED:
            _require(touched < len(traces))
            learner.evidence[variable] = evidence[touched]
            learner.traces[variable] = traces[touched]
            touched += 1
    _require(touched == len(traces))


@kernel
def pack(learner: Learner, numbering: Numbering) -> int:
    """Write the stored form to `learner.packed`, and return its length."""
    state = learner.packed
    header = state[:_HEADER_BYTES].view(HEADER)
    header[0] = learner.header[0]
    asked_at, traces_at, marks_at = _sections(header)
    evidence = state[_HEADER_BYTES:asked_at].view(np.float64)
    traces = state[traces_at:marks_at].view(TRACE)
    marks = state[marks_at : marks_at + _MARK_BYTES * len(learner.flags)].view(MARK)
    asked = state[asked_at:traces_at].view(np.int32)
    _translate(header[0].recent, numbering.item_number, header[0].recent)
    _translate(learner.asked[: len(asked)], numbering.item_number, asked)
    marked = touched = 0
    for variable in range(len(learner.flags)):
        flags = learner.flags[variable]
        if flags:
            marks[marked].number = numbering.variable_number[variable]
            marks[marked].flags = flags
            marked += 1
        if flags & TOUCHED:
            evidence[touched] = learner.evidence[variable]
            traces[touched] = learner.traces[variable]
            touched += 1
    return marks_at + _MARK_BYTES * marked


@kernel
def touch(learner: Learner, variable: int) -> bool:
    """Give the variable a blank trace if it has none. True if it had none."""
    if learner.flags[variable] & TOUCHED:
        return False
    learner.flags[variable] |= TOUCHED
    learner.header[0].touched += 1
    trace = learner.traces[variable]
    trace.mastery = trace.attempts = trace.last = trace.misses = 0
    trace.rights = trace.outcomes = trace.form = 0
    return True
