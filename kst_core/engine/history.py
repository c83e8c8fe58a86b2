"""A learner's progress over time: the events that count, and how much was known after each."""

from datetime import datetime
from typing import TypedDict

import numpy as np

from kst_core.engine.model import Model
from kst_core.events import EventType, as_datetime
from kst_core.state.codec import new_state
from kst_core.state.ledger import (
    AMEND,
    BACKFILL,
    BLANK,
    COUNTED,
    ENTRY,
    FULL_SCORE,
    HINTED,
    OVERRIDE,
    REFOLD,
    RESPONSE,
    RIGHT,
    SET_GOAL,
    SKIP,
    VOID_ITEM,
    Entries,
)
from kst_core.state.timeline import timeline

_TYPES: tuple[EventType, ...] = (  # by an entry's kind
    *("response", "start", "skip", "override", "reset"),
    *("amend", "void", "void", "merge", "merge", "refold"),
)


class EntryRecord(TypedDict):
    """One event. A field is null where the event's type does not have it.

    Attributes:
        seq: its place in the order of arrival.
        skill_ids: the item's skills, the overridden skill, or the goal that a start sets.
        correct: an answer's result, or a teacher's word on a skill.
        counted: whether an answer changed the estimates. A retry does not.
    """

    seq: int
    type: EventType
    occurred_at: datetime | None
    item_id: str | None
    skill_ids: list[str] | None
    correct: bool | None
    score: float | None
    hinted: bool
    dont_know: bool
    counted: bool
    history: bool


class Moment(EntryRecord):
    """A response, start, skip or override that counts.

    Attributes:
        known: how many skills were known after it, as the present model sees that.
        amended: whether an answer's result was changed afterwards. It is given as amended.
    """

    known: int
    amended: bool


def history(
    model: Model, learner_id: str, ledger: Entries, page: slice = slice(None)
) -> list[Moment]:
    """The timeline of one course's ledger, or a page of it, without what was voided or reset."""
    model, line = model.for_learner(learner_id), timeline(ledger.rows)
    request = np.zeros(1, ENTRY)
    request["kind"], request["flags"] = REFOLD, BACKFILL
    _, folded = model.workspace.fold(
        [new_state(learner_id)], [0], Entries(request, ledger.details), {0: ledger.rows}
    )
    rows, sources = line.rows[page], line.sources[page]
    known, sent = folded.known[1:][sources].tolist(), ledger.rows[sources]
    amended = ((rows["flags"] != sent["flags"]) | (rows["score"] != sent["score"])).tolist()
    moments = list[Moment]()
    for n, record in enumerate(entry_records(model, Entries(rows, ledger.details))):
        changed = record["type"] == "response" and amended[n]
        moments.append(Moment(**record, known=known[n], amended=changed))
    return moments


def set_aside(model: Model, ledger: Entries) -> list[EntryRecord]:
    """What else a ledger holds: the corrections, and the events as they were before one."""
    line = timeline(ledger.rows)
    unchanged = line.sources[line.rows == ledger.rows[line.sources]]
    return entry_records(model, Entries(np.delete(ledger.rows, unchanged), ledger.details))


def entry_records(model: Model, entries: Entries) -> list[EntryRecord]:
    details = {n: entries.details[identity] for n, identity in entries.detailed()}
    layout, records = model.layout, list[EntryRecord]()
    fields = entries.rows[["seq", "kind", "time", "flags", "item", "score"]].tolist()
    for n, (seq, kind, time, flags, number, score) in enumerate(fields):
        item_id, skill_ids, graded = None, None, kind in (RESPONSE, AMEND)
        if kind in (RESPONSE, SKIP, VOID_ITEM) and 0 <= number < len(layout.items):
            item = layout.items[layout.numbering.item_at[number]]
            item_id, skill_ids = item.id, list(item.skills)
        elif kind == OVERRIDE and 0 <= number < len(layout.variables):
            skill_ids = list(layout.variables[layout.numbering.variable_at[number]])
        elif flags & SET_GOAL and n in details:
            skill_ids = [layout.former.get(name, name) for name in details[n].get("goal", ())]
        records.append(
            EntryRecord(
                seq=seq,
                type=_TYPES[kind],
                occurred_at=as_datetime(time) if time else None,
                item_id=item_id,
                skill_ids=skill_ids,
                correct=bool(flags & RIGHT) if graded or kind == OVERRIDE else None,
                score=score / FULL_SCORE if graded else None,
                hinted=bool(flags & HINTED),
                dont_know=bool(flags & BLANK),
                counted=bool(flags & COUNTED),
                history=bool(flags & BACKFILL),
            )
        )
    return records
