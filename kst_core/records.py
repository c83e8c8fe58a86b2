"""What the tutor publishes.

`arm` is there only while an experiment runs. Any other field is `NotRequired` only because the
records that release 0.1.0 left in a topic lack it.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from itertools import repeat
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast, get_args

import msgspec

Phase = Literal["assessment", "practice", "complete", "blocked"]
Status = Literal["locked", "ready", "learning", "struggling", "inferred", "mastered", "due"]
Ending = Literal["converged", "question_cap", "exhausted"]


class _AboutLearner(TypedDict):
    id: str
    event_id: str
    learner_id: str


class _AboutCourse(_AboutLearner):
    course_id: str
    seq: int
    model_version: int
    arm: NotRequired[str]


class Mastery(_AboutCourse):
    """One counted response's effect on one skill."""

    type: Literal["mastery"]
    item_id: str
    skill_id: str
    correct: bool
    occurred_at: datetime | None
    attempts: int
    p_correct: float
    mastery_before: float
    mastery: float
    mastered: bool
    kst_probability: float
    status: NotRequired[Status]
    p_known: NotRequired[float]


class Recommendation(_AboutCourse):
    """The item to ask next."""

    type: Literal["recommendation"]
    phase: Phase
    item_id: str | None
    score: float | None
    reason: str
    alternatives: list[str]
    occurred_at: NotRequired[datetime | None]
    items: NotRequired[list[str]]
    next_review_at: NotRequired[datetime | None]


class StatusChanges(_AboutCourse):
    """The new status of each skill whose status an event changed. Every skill starts as locked."""

    type: Literal["status"]
    changes: dict[str, Status]
    occurred_at: datetime | None


class Convergence(_AboutCourse):
    """The end of an assessment, and the state in which it places the learner."""

    type: Literal["convergence"]
    reason: Ending
    questions: int
    probability: float
    state: list[str]
    entropy: float
    inner_fringe: list[str]
    outer_fringe: list[str]
    occurred_at: NotRequired[datetime | None]


class GoalMastered(_AboutCourse):
    """A goal, or the whole course, is complete."""

    type: Literal["goal_mastered"]
    goal: list[str]
    occurred_at: NotRequired[datetime | None]


class Erased(_AboutLearner):
    """The learner is gone: subscribers should delete their copies too."""

    type: Literal["erased"]
    occurred_at: NotRequired[datetime | None]


class Rejected(TypedDict):
    """An input that could not be applied. `original` is base64, cut at 64 kB."""

    type: Literal["rejected"]
    id: str
    reason: str
    message: str
    partition: int
    offset: int
    original: str


Record = Mastery | StatusChanges | Recommendation | Convergence | GoalMastered | Erased


encode = msgspec.json.Encoder().encode

_FIELDS = {
    (get_args(kind.__annotations__["type"])[0], with_arm): tuple(
        name for name in kind.__annotations__ if name != "type" and (with_arm or name != "arm")
    )
    for kind in get_args(Record)
    for with_arm in (False, True)
}


@cache
def _struct(kind: str, names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct(kind, names, tag=kind, tag_field="type", gc=False)


class RecordColumns(NamedTuple):
    """Records of one type. No dictionary is built for a record that is only to be encoded.

    Attributes:
        events: the index of the event that caused each.
        columns: the values of each field but `type`. A constant one may be endless.
    """

    type: str
    events: list[int]
    columns: dict[str, Iterable[Any]]

    def encoded(self) -> list[bytes]:
        names = self._names()
        columns = map(self.columns.__getitem__, names)
        return list(map(encode, map(_struct(self.type, names), *columns, strict=False)))

    def dicts(self) -> list[Record]:
        names = self._names()
        keys, rows = ("type", *names), zip(repeat(self.type), *map(self.columns.__getitem__, names))
        return cast(list[Record], [dict(zip(keys, row, strict=True)) for row in rows])

    def _names(self) -> tuple[str, ...]:
        return _FIELDS[self.type, "arm" in self.columns]
