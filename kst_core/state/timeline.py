"""What a ledger amounts to: the plain log, in order of time, that gives the same learner."""

from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Bools, Indexes, Rows, compiled, kernel
from kst_core.state.fields import Row
from kst_core.state.ledger import (
    AMEND,
    BLANK,
    DETAILED,
    HANDOVER,
    HINTED,
    RESET,
    RESPONSE,
    RIGHT,
    SCORED,
    SET_CLASSES,
    SET_EXCLUDED,
    SET_REQUIRED,
    UNTIMED,
    VOID,
    VOID_ITEM,
)

_RESULT = RIGHT | BLANK | HINTED | SCORED
_ENROLMENT = SET_CLASSES | SET_REQUIRED | SET_EXCLUDED  # what outlasts a reset


class Timeline(NamedTuple):
    """The entries that count, as corrected.

    Attributes:
        sources: the index of each in the ledger.
        latest: the time before which a further event would be late.
        handover: the index of the entry by which the learner was merged into another, or −1.
    """

    rows: Rows
    sources: Indexes
    latest: float
    handover: int


@kernel
def own_time(entry: Row) -> float:
    """The time that gives the entry its place, or 0 if it has none."""
    return 0.0 if entry.kind > RESET or entry.flags & UNTIMED else float(entry.time)


@compiled
def timeline(ledger: Rows) -> Timeline:
    """`ledger` has one course's entries in order of arrival, which also breaks ties of time.

    An entry without a time of its own comes after all that arrived before it. A reset wipes what
    comes before it, except the learner's classes and tag filters. One without a time is not
    overtaken by anything that arrives later.
    """
    rows, gone = ledger.copy(), np.zeros(len(ledger), np.bool_)
    handover = _correct(rows, gone, np.zeros(len(ledger), np.bool_))
    places, latest, cut, shuffled = np.empty(len(rows)), 0.0, 0, False
    for n in range(len(rows)):
        gone[n] |= rows[n].kind > RESET or handover >= 0
        time = 0.0 if gone[n] else own_time(rows[n])
        places[n] = time or latest
        shuffled |= n > 0 and places[n] < places[n - 1]
        latest = max(latest, time)
        if rows[n].kind == RESET and not gone[n] and not time:
            latest, cut = 0.0, n

    order = np.argsort(places, kind="mergesort") if shuffled else np.arange(len(rows))
    wiped, past_reset = np.zeros(len(rows), np.bool_), False
    for at in order[::-1]:
        past_reset |= (
            at >= cut and rows[at].kind == RESET and not gone[at] and own_time(rows[at]) != 0
        )
        wiped[at] = past_reset or at < cut or rows[at].kind == RESET

    kept, sources, count = np.empty_like(rows), np.empty(len(rows), np.intp), 0
    for before_reset in True, False:
        for at in order:
            if gone[at] or wiped[at] != before_reset:
                continue
            if wiped[at]:
                rows[at].flags &= _ENROLMENT | DETAILED
                rows[at].time = rows[at].group = 0
            if not wiped[at] or rows[at].flags & _ENROLMENT:
                kept[count], sources[count] = rows[at], at
                count += 1
    return Timeline(kept[:count], sources[:count], latest, handover)


@kernel
def _correct(rows: Rows, gone: Bools, amended: Bools) -> int:
    """Apply the corrections, newest first, so that one which was itself voided does nothing.

    Returns the index of the handover that stands, or −1.
    """
    for n in range(len(rows) - 1, -1, -1):
        row = rows[n]
        if gone[n]:
            continue
        if row.kind == HANDOVER:
            return n
        for other in range(n if row.kind == VOID_ITEM else 0):
            gone[other] |= rows[other].kind == RESPONSE and rows[other].item == row.item
        target = _index_of(rows, n, row.item) if row.kind == VOID or row.kind == AMEND else -1
        if target >= 0 and row.kind == VOID:
            gone[target] = True
        elif target >= 0 and not amended[target]:
            answer, amended[target] = rows[target], True
            answer.flags ^= (answer.flags ^ row.flags) & _RESULT
            answer.score = row.score
    return -1


@kernel
def _index_of(rows: Rows, end: int, seq: int) -> int:
    low, high = 0, end
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle].seq < seq else (low, middle)
    return low if low < end and rows[low].seq == seq else -1
