"""Any record as an event, by a JMESPath expression for each field."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from msgspec import Struct

from kst_core.errors import TutorError
from kst_core.events import Event, Fields, Rejection
from kst_core.foreign.statement import derived_id, shaped, share

FIELDS = [*(field.name for field in fields(Event)), "max_score"]
# A platform's own `type`, `group` or `count` is unlikely to mean what ours does.
_FOUND_BY_NAME = (
    *("event_id", "learner_id", "course_id", "item_id", "occurred_at"),
    *("correct", "score", "max_score", "attempt", "hinted", "dont_know"),
)


class _Points(Struct):
    score: float
    max_score: float


class FieldMapping:
    """Without any `paths`, a record has the fields of an event under their own names.

    Args:
        paths: an expression for some fields. An empty one leaves its field out.
        where: an expression that is true of the records to take.
    """

    def __init__(self, paths: Mapping[str, str], where: str | None = None) -> None:
        if unknown := sorted(paths.keys() - FIELDS):
            raise TutorError(f"an event has no field {unknown[0]!r}; it has {', '.join(FIELDS)}")
        self._paths = {name: _compiled(path) for name, path in paths.items() if path}
        self._by_name = [n for n in (_FOUND_BY_NAME if paths else FIELDS) if n not in paths]
        self._where = _compiled(where) if where else None

    def event(self, record: Any, place: str) -> Fields | None:
        """None for a record that is not to be taken. The event is still to be validated.

        Without an id, a record that has a time is known by its content, so that a retry counts
        once. One that has neither may be a second answer like the first, and is known by `place`.
        """
        if not isinstance(record, dict):
            raise Rejection("invalid_field", "a record should be an object")
        if self._where and not _evaluated(self._where, record, "--where"):
            return None
        found = {name: record.get(name) for name in self._by_name}
        found |= {name: _evaluated(path, record, name) for name, path in self._paths.items()}
        event = {name: value for name, value in found.items() if value is not None}
        if "event_id" not in event:
            event["event_id"] = derived_id(record if "occurred_at" in event else place)
        if "score" in event and ("max_score" in event or "max_score" in self._paths):
            points = shaped(event, _Points)
            event["score"] = share(points.score, points.max_score)
        event.pop("max_score", None)
        return event


def _compiled(path: str) -> Any:
    try:
        return jmespath.compile(path)
    except JMESPathError as error:
        raise TutorError(
            f"{path!r} is not JMESPath. Write a.b[0].c, and put a key that has other signs in "
            f"double quotes. {error}"
        ) from None


def _evaluated(path: Any, record: Any, field: str) -> Any:
    try:
        return path.search(record)
    except JMESPathError, TypeError, ValueError, OverflowError:
        raise Rejection("invalid_field", f"{field}: its expression fails on this record") from None
