"""A learner's history in pages."""

from typing import TypedDict

import numpy as np

from kst_core.compiled.jit import Rows
from kst_core.engine.history import Moment, history
from kst_core.engine.model import Model
from kst_core.events import Rejection
from kst_core.state.ledger import RESET, Entries
from kst_core.state.timeline import timeline


class HistoryPage(TypedDict):
    """`next` is the path and query of the following page, and null on the last."""

    learner_id: str
    course_id: str
    events: list[Moment]
    next: str | None


def page_of(
    model: Model, learner_id: str, ledger: Entries, after: str | None, limit: int
) -> tuple[list[Moment], str | None]:
    """Some events, and the `after` of the next page if there is one.

    That names the page's last event by its fingerprint, which no late answer, correction or merge
    changes. So a reader neither meets an event twice nor misses one that was there all along.
    """
    line = timeline(ledger.rows).rows["fingerprint"]
    start = 0 if after is None else _place_after(after, line, ledger.rows)
    end = start + limit
    events = history(model, learner_id, ledger, slice(start, end)) if start < len(line) else []
    return events, f"{line[end - 1]:016x}" if end < len(line) else None


def _place_after(after: str, line: Rows, ledger: Rows) -> int:
    try:
        last = np.uint64(int(after, 16))
        if last in line:
            return int(np.argmax(line == last)) + 1
        # It has been voided or reset since, so see what would follow it without any correction.
        uncorrected = timeline(ledger[ledger["kind"] < RESET]).rows["fingerprint"]
        following = np.isin(line, uncorrected[uncorrected.tolist().index(last) + 1 :])
    except ValueError, OverflowError:
        message = "after: the learner has no such event; start again from the first page"
        raise Rejection("invalid_field", message) from None
    return int(np.argmax(following)) if following.any() else len(line)
