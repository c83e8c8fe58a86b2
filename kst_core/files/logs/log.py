"""A log that has been read, as a course, as answers to fit, and as events to publish."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from kst_core import limits
from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.events import Event
from kst_core.files.course_file import build_course
from kst_core.files.delimited import SKILL_SEPARATOR
from kst_core.files.logs.columns import Array, occurrence, recode
from kst_core.files.logs.rows import (
    by_learner,
    content_hash,
    derived_ids,
    identity,
    in_order,
    times_in_force,
)
from kst_core.grading import is_counted, is_right

if TYPE_CHECKING:
    from kst_core.answers import Answers

_EXTRAS = "attempt", "hinted", "dont_know", "group"
COLUMNS = "learner_id", "item_id", "score", "occurred_at", "order", "event_id", *_EXTRAS

_BY_CHANCE = 1e-6
_CHUNK = 2_000
_EPOCH = datetime.fromtimestamp(0, UTC)

to_events = TypeAdapter(list[Event]).validate_python


@dataclass
class Log:
    """The usable answers of one file or frame.

    Attributes:
        name: the file's name up to its first dot, or "log" for a frame.
        rows: the answers in file order, with the first three of `COLUMNS` and any of the others.
            A `score` is 1 or 0 for true or false, and null where a hint is all that the row says.
            A time is in microseconds since 1970.
        skills: each item's skills.
        skipped: the rows that are left out, by reason. `answers` adds what it leaves out.
        unit: what `skipped` counts: a "row", or in a matrix a "cell".
        notes: what the user should know about how the file was understood.
    """

    name: str
    rows: pl.DataFrame
    skills: dict[str, tuple[str, ...]]
    skipped: Counter[str]
    notes: list[str]
    unit: str = "row"
    _order_is_id: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def ids_depend_on_file(self) -> bool:
        """Whether some answers have neither an id nor a time to tell them from another file's."""
        rows = self.rows
        placed = "occurred_at" in rows or (self._order_is_id and "order" in rows)
        return not placed and ("event_id" not in rows or (rows["event_id"] == "").any())

    def course(self, id: str | None = None) -> Course:
        """The log's own items and skills, sorted by id and with no structure."""
        skills = sorted(set(chain.from_iterable(self.skills.values())))
        course: dict[str, Any] = {"id": id or self.name, "skills": [{"id": s} for s in skills]}
        if any(needed != (item,) for item, needed in self.skills.items()):
            course["items"] = [{"id": item, "skills": s} for item, s in self.skills.items()]
        return build_course(course, f"the course in {self.name}")

    def without_items(self) -> Log:
        """With one item for each set of skills. A fit by skill sees no difference, and a course
        of thousands of items takes longer to build than to fit."""
        names = {own: SKILL_SEPARATOR.join(own) for own in set(self.skills.values())}
        if any(len(name) > limits.ID_LENGTH for name in names.values()):
            return self
        merged = dict(zip(self.skills, map(names.__getitem__, self.skills.values()), strict=True))
        item = recode(self.rows["item_id"], merged.__getitem__)
        skills = {names[own]: own for own in sorted(names)}
        return replace(self, rows=self.rows.with_columns(item), skills=skills)

    def narrow_to(self, items: Collection[str]) -> None:
        """Where a file gives some answers in two ways, take the way that a course's items have."""

    def unknown_items(self, known: Container[str]) -> Counter[str]:
        """The number of answers to each item that is not known. Raises if none is."""
        if not (absent := [item for item in self.skills if item not in known]):
            return Counter()
        counts = dict(self.rows["item_id"].value_counts().rows())
        unknown = Counter({item: counts.get(item, 0) for item in absent})
        if len(unknown) == len(self.skills):
            raise TutorError(
                f"the course has none of the log's items, such as {min(unknown)!r}; check the "
                "course or, if its items are the log's skills, add `--column item_id=`"
            )
        return unknown

    def answers(self, course: Course) -> Answers:
        """The answers that the tutor would count: first attempts at the course's items."""
        from kst_core.answers import Answers  # it brings numba, which `publish` can do without

        index = {name: n for n, i in enumerate(course.all_items) for name in (i.id, *i.aliases)}
        self.narrow_to(index)
        rows = self.rows
        self.skipped["an item that is not in the course"] = self.unknown_items(index).total()
        ids, order, learner = by_learner(rows)
        item = recode(rows["item_id"], lambda id: index.get(id, -1), pl.Int32).to_numpy()[order]
        known = item >= 0
        counted = known & _each(rows, is_counted, "attempt")[order]
        self.skipped["a later attempt"] = int(np.count_nonzero(known & ~counted))
        self.skipped = +self.skipped
        if not counted.any():
            raise TutorError("the log holds no first attempts; add `--column attempt=`")

        graded = partial(is_right, None, pass_score=course.pass_score)
        right = _each(rows, graded, "score", "hinted", "dont_know")[order]
        time = times_in_force(rows, order, learner) if "occurred_at" in rows else None
        if time is not None:
            time /= 1e6
        answers = Answers(learner, item, right, ids, time)
        if not counted.all():
            answers = answers.where(counted)
            active, numbers = np.unique(answers.learner, return_inverse=True)
            ids = [ids[n] for n in active.tolist()]
            answers = replace(answers, learner=numbers.astype(np.int32), learner_ids=ids)
        if "group" not in rows:
            return answers
        named = rows["learner_id", "group"][order].with_columns(known=known)
        in_force = pl.when(pl.col("group") != "", "known").then("group").forward_fill()
        groups = named.select(in_force.over("learner_id")).to_series().filter(counted)
        if not groups.count():
            return answers
        number = {name: n for n, name in enumerate(groups.unique(maintain_order=True))}
        group = recode(groups.fill_null(""), lambda name: number[name or None], pl.Int32)
        return replace(answers, group=group.to_numpy(writable=True), group_ids=list(number))

    def events(self, course_id: str, history: bool = False) -> Iterator[Event]:
        """The events, in the order in which they apply. They are made a few at a time."""
        return chain.from_iterable(map(to_events, self.records(course_id, history)))

    def records(self, course_id: str, history: bool = False) -> Iterator[list[dict[str, Any]]]:
        """The same events in chunks, as the fields that the responses topic takes."""
        rows, times = self.rows.rechunk(), None
        order, repeats = in_order(rows), occurrence(identity(rows))
        salt = content_hash(rows) if self.ids_depend_on_file else ""
        if "occurred_at" in rows:
            (_, grouped, learner), times = by_learner(rows), np.empty(len(rows))
            times[grouped] = times_in_force(rows, grouped, learner)
        constants = {"course_id": course_id} | ({"history": True} if history else {})
        for at in range(0, len(order), _CHUNK):
            chunk = rows[chosen := order[at : at + _CHUNK]]
            ids = chunk["event_id"].to_list() if "event_id" in rows else [""] * len(chunk)
            if not all(ids):
                derived = derived_ids(chunk, repeats[chosen], salt)
                ids = [own or made for own, made in zip(ids, derived, strict=True)]
            yield _records(chunk, ids, None if times is None else times[chosen], constants)


def beyond_chance(agreeing: Iterable[Any], results: Counter[Any]) -> bool:
    """Whether draws from a log's results would hardly ever have given just the ones that agree."""
    total = results.total()
    odds = (n * math.log(results[result] / total) for result, n in Counter(agreeing).items())
    return sum(odds) < math.log(_BY_CHANCE)


def _each(rows: pl.DataFrame, test: Callable[..., bool | None], *names: str) -> Array:
    """Whether each row passes a test of some columns, for one call on each choice of values."""
    if not (present := [name for name in names if name in rows]):
        return np.full(len(rows), test(*[None] * len(names)))
    key = rows.select(pl.struct(present)).to_series() if len(present) > 1 else rows[present[0]]
    kinds = key.unique()
    cells = kinds.struct.unnest() if len(present) > 1 else kinds.to_frame()
    passed = pl.Series([bool(test(*map(kind.get, names))) for kind in cells.to_dicts()])
    return key.is_in(kinds.filter(passed).implode(), nulls_equal=True).to_numpy()


def _result(score: float | None) -> dict[str, Any]:
    if score is None:
        return {}
    return {"correct": score == 1} if score in (0, 1) else {"score": score}


def _records(
    rows: pl.DataFrame, ids: list[str], times: Array | None, constants: dict[str, Any]
) -> list[dict[str, Any]]:
    learners, items, scores = (rows[name].to_list() for name in ("learner_id", "item_id", "score"))
    results = {score: _result(score) for score in set(scores)}
    records: list[dict[str, Any]] = [
        {"event_id": id, "learner_id": learner, "item_id": item, **results[score], **constants}
        for id, learner, item, score in zip(ids, learners, items, scores, strict=True)
    ]
    if times is not None:
        for record, time in zip(records, times.tolist(), strict=True):
            record["occurred_at"] = _EPOCH + timedelta(0, 0, time)
    for name in _EXTRAS:
        if name in rows:
            for record, value in zip(records, rows[name].to_list(), strict=True):
                if value:
                    record[name] = value
    return records
