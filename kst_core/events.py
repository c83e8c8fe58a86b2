"""What platforms publish: one event, and many as columns."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, GetCoreSchemaHandler, GetPydanticSchema, field_validator
from pydantic.dataclasses import dataclass
from pydantic_core import CoreSchema, core_schema

from kst_core import limits
from kst_core.course import Id, Level, Probability
from kst_core.errors import TutorError

LENIENT = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

Fields = dict[str, Any]
"""A valid event's fields by name, which is how the engine reads it. Unset ones may be absent.

The stream adds `untimed` to an event that is no answer and has only its record's time, and `relay`
and `fingerprint` to one that comes from another learner's home.
"""

EventType = Literal[
    "response", "start", "skip", "amend", "void", "override", "reset", "merge", "refold", "erase"
]
OWN_FIELDS = {
    "start": ("classes", "require_tags", "exclude_tags", "count"),
    "amend": ("target",),
    "void": ("target", "every_answer_to"),
    "override": ("skill_id", "known"),
    "merge": ("from_learner",),
}
"""Fields that only some types of event have. In any other they are unknown, and so ignored."""

NEVER_NAN = "event_id", "learner_id", "group", "target", "from_learner"

_FIRST_SECOND = datetime(1, 1, 2, tzinfo=UTC).timestamp()
_LAST_SECOND = datetime(9999, 12, 30, tzinfo=UTC).timestamp()
_BLAKE = blake2b(digest_size=16)


def _or_none(kind: Any, schema_of: GetCoreSchemaHandler) -> CoreSchema:
    """Platforms have levels of their own, such as "B2". Those are no hint, and no error."""
    return core_schema.with_default_schema(schema_of(kind), default=None, on_error="default")


@dataclass(config=LENIENT)
class Event:
    """An answer, a request, a correction or an erasure. Unknown fields are ignored."""

    event_id: Id
    learner_id: Id
    course_id: Id | None = None
    item_id: Id | None = None
    correct: bool | None = None
    type: EventType = "response"
    occurred_at: datetime | None = None
    score: Probability | None = None
    attempt: Annotated[int, Field(ge=0)] | None = None
    hinted: bool | None = None
    dont_know: bool | None = None
    history: bool | None = None
    group: Id | None = None
    goal: Annotated[list[Id], Field(max_length=limits.SKILLS)] | None = None
    assess: bool | None = None
    level: Annotated[Level | None, GetPydanticSchema(_or_none)] = None
    classes: Annotated[list[Id], Field(max_length=limits.CLASSES)] | None = None
    require_tags: Annotated[list[Id], Field(max_length=limits.FILTER_TAGS)] | None = None
    exclude_tags: Annotated[list[Id], Field(max_length=limits.FILTER_TAGS)] | None = None
    count: Annotated[int, Field(ge=1, le=limits.WORKSHEET)] | None = None
    target: Id | None = None
    every_answer_to: Id | None = None
    skill_id: Id | None = None
    known: bool | None = None
    from_learner: Id | None = None

    @field_validator(*NEVER_NAN, mode="before")
    @staticmethod
    def _nan_is_missing(value: object) -> object:
        """Data frames spell a missing value NaN. Read as text, it would make everyone one."""
        return None if isinstance(value, float) and not math.isfinite(value) else value


class Rejection(TutorError):
    """An input that cannot be applied. `reason` is for programs, the message for people."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class EventColumns(NamedTuple):
    """Events in the order in which they apply, with a list for each thing that all of them have.

    Attributes:
        course_ids: "" where an event names none.
        seconds: the times since the epoch, or 0.
        fingerprints: 16 bytes that stand for the learner's id and the event's.
    """

    fields: list[Fields]
    event_ids: list[str]
    learner_ids: list[str]
    course_ids: list[str]
    times: list[datetime | None]
    seconds: list[float]
    fingerprints: list[bytes]

    @classmethod
    def of(cls, fields: list[Fields]) -> Self:
        event_ids = [event["event_id"] for event in fields]
        learner_ids = [event["learner_id"] for event in fields]
        times = [with_zone(event.get("occurred_at")) for event in fields]
        return cls(
            fields,
            event_ids,
            learner_ids,
            [event.get("course_id") or "" for event in fields],
            times,
            [time.timestamp() if time else 0.0 for time in times],
            [e.get("fingerprint") or fingerprint(e["learner_id"], e["event_id"]) for e in fields],
        )


def under_course_id(event: Fields, course_ids: Mapping[str, str]) -> Fields:
    """The event with its course's own id, if it gives an alias. `course_ids` is by alias."""
    own = course_ids.get(event.get("course_id") or "")
    return event | {"course_id": own} if own else event


def with_zone(time: datetime | None) -> datetime | None:
    """A time with no zone is UTC."""
    return time if time is None or time.tzinfo else time.replace(tzinfo=UTC)


def as_datetime(seconds: float) -> datetime:
    """A time at the very edge of the calendar can lie outside it in UTC, and is moved inside."""
    return datetime.fromtimestamp(min(max(seconds, _FIRST_SECOND), _LAST_SECOND), UTC)


def fingerprint(learner_id: str, event_id: str) -> bytes:
    digest = _BLAKE.copy()
    digest.update(f"{len(learner_id)}:{learner_id}{event_id}".encode())
    return digest.digest()
