"""What a platform's statement can mean, whatever its format, and what all formats need to say it.

No error message quotes a statement, since messages are logged and statements name people.
"""

import math
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import msgspec
from pydantic_core import from_json

from kst_core import limits
from kst_core.events import Rejection

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.ID_LENGTH)]
_ATTEMPT: Any = Annotated[int, msgspec.Meta(ge=0, lt=10**9)] | None
_TITLE_LENGTH = 200


class Titled(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    title: str | None = None


class Setting(msgspec.Struct, omit_defaults=True):
    """Where on its platform an answer was given.

    Attributes:
        within: the ids of all that holds the item: a quiz, a section, a course.
        whole: the problem that the item is a part of.
        course_id: our course, if the sender may post for no other.
    """

    within: list[str] = []
    course: Titled | None = None
    quiz: Titled | None = None
    whole: str | None = None
    title: str | None = None
    course_id: str | None = None


class Answer(msgspec.Struct, omit_defaults=True):
    """A response event that has no course yet. It has `correct` or else `score`."""

    event_id: Name
    learner_id: Name
    item_id: Name
    setting: Setting
    correct: bool | None = None
    score: float | None = None
    attempt: int | None = None
    occurred_at: datetime | None = None
    history: bool = False

    def __post_init__(self) -> None:
        for what, name in ("learner", self.learner_id), ("item", self.item_id):
            if len(name) > limits.ID_LENGTH:
                message = f"the {what}'s id may have at most {limits.ID_LENGTH} characters"
                raise Rejection("invalid_field", message)
        if self.correct is not None:
            self.score = None


class Voiding(NamedTuple):
    """Takes back the statement `target`, whoever made it."""

    target: str


class PassedOver(NamedTuple):
    reason: str


Meaning = Answer | Voiding | PassedOver

NO_ANSWER = PassedOver("not an answer")
NO_RESULT = PassedOver("no result")
NO_LEARNER = PassedOver("no learner")


def parse(text: bytes | str) -> Any:
    """JSON, nested at most 200 deep."""
    try:
        return from_json(text)
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "nested more than 200 deep")
        raise Rejection("invalid_json", f"Invalid JSON: {cause}") from None


def shaped[T](document: Any, kind: type[T]) -> T:
    """The fields that `kind` names. A number may be written as text, as PHP does."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        reason = "missing_field" if "missing required" in str(error) else "invalid_field"
        raise Rejection(reason, str(error).replace("`$.", "`")) from None


def dig(document: Any, *path: str) -> Any:
    """What stands at the path, or None. It is for fields that a sender may spoil without harm."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def as_name(value: Any) -> str | None:
    return value if isinstance(value, str) and 0 < len(value) <= limits.ID_LENGTH else None


def as_title(value: Any) -> str | None:
    """Text, or the first text of a map by language."""
    text = next(iter(value.values()), None) if isinstance(value, dict) else value
    return text[:_TITLE_LENGTH] or None if isinstance(text, str) else None


def as_attempt(value: Any) -> int | None:
    """An attempt's number, or None. Some senders put an attempt's id in the same place."""
    try:
        return msgspec.convert(value, _ATTEMPT, strict=False)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        return None


def as_time(value: Any, field: str) -> datetime | None:
    """ISO 8601. A time with no zone is UTC."""
    if value is None:
        return None
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except TypeError, ValueError, OverflowError:
        raise Rejection("invalid_field", f"{field}: should be a time in ISO 8601") from None


def share(points: float | None, most: float | None, least: float | None = None) -> float | None:
    """Points as a score from 0 to 1. Penalties and bonuses count as the ends of that range."""
    least = max(least or 0, 0)
    if points is None or most is None or not math.isfinite(points + most + least) or most <= least:
        return None
    return min(max((points - least) / (most - least), 0.0), 1.0)


def learner_at(site: str, account: str) -> str:
    """A learner's id, `SITE|ACCOUNT`. A bar in the site is escaped, so no two sites share an id."""
    return f"{site.rstrip('/').replace('|', '%7C')}|{account}"


def derived_id(*content: Any) -> str:
    """A UUID for a statement that has none, which is the same whenever it is sent."""
    written = msgspec.json.encode(content, order="sorted", enc_hook=str)
    return str(UUID(bytes=blake2b(written, digest_size=16).digest(), version=5))
