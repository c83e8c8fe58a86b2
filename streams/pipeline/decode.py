"""The one reader of input records, whether they come from Kafka, over HTTP or from a command."""

import math
import re
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, NotRequired, TypedDict, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json, to_json

from kst_core import limits
from kst_core.errors import explain
from kst_core.events import LENIENT, OWN_FIELDS, Event, Fields, Rejection
from kst_core.logic import LOGIC
from kst_core.relays import Relay
from streams.registry.versions import Activation

# An Event's fields as a dictionary, which takes a third of the time to build.
_FIELDS = {
    name: NotRequired[kind] if hasattr(Event, name) else kind
    for name, kind in get_type_hints(Event, include_extras=True).items()
}
_EVENT: Any = with_config(LENIENT)(TypedDict("Event", _FIELDS))  # type: ignore[operator]
_INPUT: Any = Annotated[_EVENT | Activation, Field(union_mode="left_to_right")]
_validate, _validate_event = (TypeAdapter(k).validator.validate_json for k in (_INPUT, _EVENT))

UNREADABLE = "unreadable"
"""The type of the note that a bridge writes in place of a record that it cannot read."""

_LOGIC_1_TYPES = "response", "start", "erase"
_SPECIFIC_FIELDS = {name for names in OWN_FIELDS.values() for name in names}
_LEARNER_ID = re.compile(
    rb'"(?:learner_id|from_learner)"\s{0,99}:\s{0,99}("(?:[^"\\]|\\.){1,3072}"|-?\d{1,99})'
)
_REASONS = {"json_invalid": "invalid_json", "missing": "missing_field"}


def decode(value: bytes | None, logic: int = LOGIC) -> Fields | Activation | Rejection:
    """What a record of the responses topic is. A `Rejection` names the field at fault."""
    value = value or b""
    if len(value) > limits.RECORD_BYTES:
        too_large = f"a record may have at most {limits.RECORD_BYTES} bytes"
        return _relayed(value, logic) or Rejection("too_large", too_large)
    try:
        found: Fields | Activation = _validate(value)
    except ValidationError:
        return _relayed(value, logic) or _without_foreign_fields(value, logic)
    if type(found) is dict and logic > 1:
        ids: tuple[Any, ...] = found["event_id"], found["learner_id"], found.get("group")
        if "type" in found:
            ids += found.get("target"), found.get("from_learner")
        if "NaN" in ids or "inf" in ids or "-inf" in ids:  # what such numbers become as text
            return _without_nan(found, value)
    elif type(found) is dict and found.get("type", "start") not in _LOGIC_1_TYPES:
        return Rejection("invalid_field", "type: Input should be 'response', 'start' or 'erase'")
    return found


def decode_event(value: bytes | None) -> Fields:
    """For an input that must be an event. Raises the `Rejection` of any other."""
    match decode(value):
        case Rejection() as rejection:
            raise rejection
        case Activation() | {"relay": _}:
            raise _why_no_event(value or b"")
        case event:
            return event


def seems_to_name(value: bytes | None) -> list[str]:
    """The learners' ids in a record that need not be an event, or even whole JSON."""
    ids = []
    for match in islice(_LEARNER_ID.finditer(value or b""), 16):
        with suppress(ValueError):
            ids.append(str(from_json(match[1])))
    return ids


def _relayed(value: bytes, logic: int) -> Fields | None:
    if logic == 1 or not value.startswith(b'{"type":"relay"') or len(value) > 2**20:
        return None
    try:
        return Relay.model_validate_json(value).fields()
    except ValidationError:
        return None


def _without_foreign_fields(value: bytes, logic: int) -> Fields | Activation | Rejection:
    """Decode a record again, without the fields that belong to other types of event.

    A platform may use such a name, as `count`, for a field of its own.
    """
    try:
        sent = from_json(value)
        own = OWN_FIELDS.get(sent.get("type"), ()) if logic > 1 else ()
    except ValueError, AttributeError, TypeError:
        return _why_no_event(value)
    if sent.get("type") == UNREADABLE and logic > 1:
        return Rejection(UNREADABLE, str(sent.get("message"))[:1000])
    if not (foreign := sent.keys() & _SPECIFIC_FIELDS.difference(own)):
        return _why_no_event(value)
    return decode(to_json({k: v for k, v in sent.items() if k not in foreign}), logic)


def _why_no_event(value: bytes) -> Rejection:
    try:
        _validate_event(value)
    except ValidationError as error:
        return Rejection(_REASONS.get(error.errors()[0]["type"], "invalid_field"), explain(error))
    raise AssertionError("the record is an event")


def _without_nan(event: Fields, value: bytes) -> Fields | Rejection:
    """`json.dumps` writes a missing value as the number NaN. The text "NaN" is an id as any."""
    missing = {k for k, v in from_json(value).items() if type(v) is float and not math.isfinite(v)}
    for name in "event_id", "learner_id":
        if name in missing:
            return Rejection("invalid_field", f"{name}: Input should be text or a finite number")
    return {name: given for name, given in event.items() if name not in missing}
