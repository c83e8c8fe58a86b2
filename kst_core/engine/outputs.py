"""From the rows that a step gives to the records that subscribers read, column by column."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from operator import add, itemgetter
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from kst_core import limits
from kst_core.bkt.tracing import UPDATE
from kst_core.compiled.jit import Rows
from kst_core.engine.mentions import AIMED_AT, LISTED, PLACED
from kst_core.engine.model import Model
from kst_core.engine.step import Applied, Result
from kst_core.events import EventColumns, Rejection, as_datetime
from kst_core.records import Ending, Mastery, Phase, Record, RecordColumns, Rejected, Status

ORIGINAL_BYTES = 64 * 1024

PHASES, STATUSES = np.array(get_args(Phase), object), np.array(get_args(Status), object)
ENDINGS: tuple[Ending, ...] = ("converged", "question_cap", "exhausted")

Columns = dict[str, Iterable[Any]]

_FROM_UPDATES = [name for name in UPDATE.names or () if name in Mastery.__annotations__]


def records(result: Result) -> list[Record]:
    """Every record as a dictionary, in the order of the events that caused them."""
    return in_order([(table.events, table.dicts()) for table in tables(result)])


def in_order[T](parts: list[tuple[list[int], list[T]]]) -> list[T]:
    """Merge lists of records by the events that caused them, which each list comes with."""
    if len(parts) == 1:
        return parts[0][1]
    caused = [pair for events, some in parts for pair in zip(events, some, strict=True)]
    caused.sort(key=itemgetter(0))
    return [record for _, record in caused]


def tables(result: Result) -> Iterator[RecordColumns]:
    """The records by course and type. An event's types come in the order of its records."""
    for applied in result.applied:
        yield from _CourseRecords(result, applied).tables()
    if erasures := result.erasures:
        about = _about_learner(result.events, erasures)
        about["id"] = [f"{name}-e" for name in about["id"]]
        yield RecordColumns("erased", erasures, {**about})


class _CourseRecords:
    """Builds the records of one course's applied events, which `rows` index."""

    def __init__(self, result: Result, applied: Applied) -> None:
        self._applied, self._model, self._results = applied, applied.model, applied.folded.results
        self._tag = "" if result.logic == 1 else f"-{applied.model.tag}"
        self._all = list(range(len(applied.events)))
        self._about = _about_learner(result.events, applied.events)
        self._about["seq"] = applied.entries.rows["seq"].tolist()

    def tables(self) -> Iterator[RecordColumns]:
        results = self._results
        if len(updates := self._applied.folded.updates) and self._applied.folded.refolds:
            updates = updates[updates["attempts"] > 0]
        if len(updates):
            yield self._mastery(updates)
        if changed := results["changes"].nonzero()[0].tolist():
            yield self._status_changes(changed)
        if self._applied.folded.milestones:
            if ended := results["assessment_ended"].nonzero()[0].tolist():
                yield self._convergence(ended)
            if completed := results["goal_completed"].nonzero()[0].tolist():
                yield self._goal_mastered(completed)
        if rows := results["recommends"].nonzero()[0].tolist():
            chosen = results if rows == self._all else results[rows]
            columns = recommendation_columns(self._model, chosen)
            if self._applied.folded.milestones and chosen["listed"].any():
                sheets = zip(self._mentioned(rows, LISTED), columns["items"], strict=True)
                names = self._model.item_names
                columns["items"] = [names[sheet].tolist() or steps for sheet, steps in sheets]
            yield self._table("recommendation", rows, repeat(f"{self._tag}-r"), columns)

    def _mastery(self, updates: Rows) -> RecordColumns:
        model = self._model
        columns: Columns = {name: updates[name].tolist() for name in _FROM_UPDATES}
        columns["item_id"] = model.item_names[updates["item"]].tolist()
        columns["skill_id"] = model.skill_names[updates["skill"]].tolist()
        columns["status"] = STATUSES[updates["status"]].tolist()
        suffixes = _mastery_suffixes(self._tag)[updates["nth"]].tolist()
        return self._table("mastery", updates["event"].tolist(), suffixes, columns)

    def _status_changes(self, rows: list[int]) -> RecordColumns:
        mentions, results = self._applied.folded.mentions, self._results[rows]
        skills = self._model.skill_names.take(mentions["value"], mode="clip").tolist()
        pairs = list(zip(skills, STATUSES[mentions["status"]].tolist(), strict=True))
        spans = zip(results["first_mention"].tolist(), results["changes"].tolist(), strict=True)
        changes = [dict(pairs[first : first + count]) for first, count in spans]
        return self._table("status", rows, repeat(f"{self._tag}-s"), {"changes": changes})

    def _convergence(self, rows: list[int]) -> RecordColumns:
        results, named = self._results[rows], self._model.skills_named
        states = self._mentioned(rows, PLACED)
        fringes = list(map(self._model.structure.fringes, states))
        columns: Columns = {
            "reason": [ENDINGS[ending - 1] for ending in results["assessment_ended"].tolist()],
            **{name: results[name].tolist() for name in ("questions", "probability", "entropy")},
            "state": list(map(named, states)),
            "inner_fringe": [named(inner) for inner, _ in fringes],
            "outer_fringe": [named(outer) for _, outer in fringes],
        }
        return self._table("convergence", rows, repeat(f"{self._tag}-c"), columns)

    def _goal_mastered(self, rows: list[int]) -> RecordColumns:
        named, whole_course = self._model.skills_named, self._model.layout.skill_ids
        goals = [named(goal) or list(whole_course) for goal in self._mentioned(rows, AIMED_AT)]
        return self._table("goal_mastered", rows, repeat(f"{self._tag}-g"), {"goal": goals})

    def _mentioned(self, rows: list[int], kind: int) -> list[list[int]]:
        mentions = self._applied.folded.mentions
        values: dict[int, list[int]] = {row: [] for row in rows}
        for row, value, _, _ in mentions[mentions["kind"] == kind].tolist():
            values[row].append(value)
        return list(values.values())

    def _table(
        self, kind: str, rows: list[int], suffixes: Iterable[str], own: Columns
    ) -> RecordColumns:
        """A record's id is its event's fingerprint, then a suffix that tells it from the others."""
        about, events = self._about, self._applied.events
        if rows != self._all:
            about, events = {k: _pick(v, rows) for k, v in about.items()}, _pick(events, rows)
        own |= about
        own["id"] = list(map(add, about["id"], suffixes, strict=False))
        own["course_id"] = repeat(self._model.id)
        own["model_version"] = repeat(self._model.version)
        if self._model.arm is not None:
            own["arm"] = repeat(self._model.arm)
        return RecordColumns(kind, events, own)


def _about_learner(events: EventColumns, chosen: list[int]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {
        "id": events.fingerprints,
        "event_id": events.event_ids,
        "learner_id": events.learner_ids,
        "occurred_at": events.times,
    }
    if chosen != list(range(len(events.event_ids))):
        columns = {name: _pick(column, chosen) for name, column in columns.items()}
    columns["id"] = list(map(bytes.hex, columns["id"]))
    return columns


def _pick[T](column: list[T], chosen: list[int]) -> list[T]:
    return [column[n] for n in chosen]


@lru_cache(maxsize=256)
def _mastery_suffixes(tag: str) -> NDArray[np.object_]:
    return np.array([f"{tag}-m{nth}" for nth in range(limits.SKILLS_PER_ITEM)], object)


def recommendation_columns(model: Model, results: Rows) -> Columns:
    """What RESULT rows say of the item to ask next."""
    ranked = model.item_names[results["ranked"]]
    item_ids, alternatives = ranked[:, 0].tolist(), ranked[:, 1:].tolist()
    later = model.later_steps
    scores = zip(item_ids, results["score"].tolist(), strict=True)
    return {
        "phase": PHASES[results["phase"]].tolist(),
        "item_id": item_ids,
        "items": [[item_id, *later.get(item_id, ())] if item_id else [] for item_id in item_ids],
        "next_review_at": [
            as_datetime(t) if t else None for t in results["next_review_at"].tolist()
        ],
        "alternatives": [some if some[-1] else [*filter(None, some)] for some in alternatives],
        "score": [score if item_id else None for item_id, score in scores],
        "reason": model.reasons[results["phase"], results["reason"]].tolist(),
    }


def rejected(partition: int, offset: int, value: bytes, why: Rejection) -> Rejected:
    return {
        "type": "rejected",
        "id": f"rejected-{partition}-{offset}",
        "reason": why.reason,
        "message": str(why),
        "partition": partition,
        "offset": offset,
        "original": b64encode(value[:ORIGINAL_BYTES]).decode(),
    }
