"""What platforms publish."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from kst_core import limits
from kst_core.course import Id, Probability
from kst_core.errors import TutorError, explain


@dataclass(config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))
class Event:
    """An answer, a request for a first item, or an erasure. Unknown fields are ignored."""

    event_id: Id
    learner_id: Id
    course_id: Id | None = None
    item_id: Id | None = None
    correct: bool | None = None
    type: Literal["response", "start", "erase"] = "response"
    occurred_at: datetime | None = None
    score: Probability | None = None
    attempt: Annotated[int, Field(ge=0)] | None = None
    hinted: bool | None = None
    dont_know: bool | None = None
    history: bool | None = None
    group: Id | None = None
    goal: Annotated[list[Id], Field(max_length=limits.SKILLS)] | None = None
    assess: bool | None = None


class Rejection(TutorError):
    """An input that cannot be applied. `reason` is for programs, the message for people."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


_validate = TypeAdapter(Event).validator.validate_json


def parse_event(value: bytes) -> Event:
    """Read one JSON record, or raise a `Rejection` that names the field at fault."""
    if len(value) > limits.RECORD_BYTES:
        raise Rejection("too_large", f"a record may have at most {limits.RECORD_BYTES} bytes")
    try:
        event: Event = _validate(value)
    except ValidationError as error:
        reasons = {"json_invalid": "invalid_json", "missing": "missing_field"}
        reason = reasons.get(error.errors()[0]["type"], "invalid_field")
        raise Rejection(reason, explain(error)) from None
    return event
