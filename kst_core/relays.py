"""What one learner's home tells another's, through the log, once learners have been merged.

To merge Ben into Ann, Ann's home sends a *handover* to Ben's. That closes Ben's ledger and sends
its events back in a *transfer*. Whatever comes for Ben from then on is sent on as a *redirect*.

Merges that are under way at the same time can close a circle. A transfer then comes back to the
learner who gave it, who takes their events back and sends a *refusal*, which is rejected.
"""

from dataclasses import fields
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kst_core.course import Id
from kst_core.events import Event, Fields, fingerprint
from kst_core.state.ledger import FINGERPRINT_BYTES, Details

Step = Literal["redirect", "handover", "transfer", "refusal"]

_EVENT_FIELDS = [field.name for field in fields(Event)]


class Relay(BaseModel):
    """A record that only kst-tutor itself writes.

    Attributes:
        learner_id: whom it is for.
        event: as the platform sent it, with its record's time if it was `untimed`.
        ticket: by which an HTTP request waits for the event.
        into: the learner who asked for the handover.
        members: the learner who gave a transfer, and all who had been merged into them.
        entries, details: a transfer's. The details are by the entry's identity, in hexadecimal.
        newest: the time of the newest merge that a transfer has been sent along.
        lapped: whether it has been round a circle already.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", frozen=True)

    type: Literal["relay"]
    format: Literal[1]
    step: Step
    learner_id: Id
    event: Event
    untimed: bool = False
    ticket: str | None = None
    into: Id | None = None
    members: list[Id] = []
    entries: bytes = b""
    details: dict[Annotated[str, Field(pattern="^[0-9a-f]{20}$")], Details] = {}
    newest: float = 0.0
    lapped: bool = False

    @classmethod
    def of(cls, event: Fields, step: Step, learner_id: str) -> Self:
        """A step that passes on an event, which may itself have come by a relay."""
        earlier: Relay | None = event.get("relay")
        sent = (
            earlier.event
            if earlier
            else Event(**{k: event[k] for k in _EVENT_FIELDS if k in event})
        )
        return cls(
            type="relay",
            format=1,
            step=step,
            learner_id=learner_id,
            event=sent,
            untimed=bool(event.get("untimed")),
            ticket=earlier.ticket if earlier else None,
        )

    @model_validator(mode="after")
    def _names_both_learners(self) -> Self:
        if self.step != "redirect" and self.event.from_learner is None:
            raise ValueError("a step of a merge needs from_learner")
        return self

    def fields(self) -> Fields:
        """The relay as an event for the engine.

        The step that completes an event keeps the part of its fingerprint that ledgers hold, so
        that a repeat is a duplicate and a correction finds it.
        """
        event, step = self.event, self.step
        identity = fingerprint(event.learner_id, event.event_id)
        if step in ("handover", "refusal"):
            identity = fingerprint(self.learner_id, f"{step} {identity.hex()}")
        elif self.learner_id != event.learner_id:
            here = fingerprint(self.learner_id, identity.hex())
            identity = identity[:FINGERPRINT_BYTES] + here[FINGERPRINT_BYTES:]
        return vars(event) | {
            "type": event.type if step == "redirect" else step,
            "learner_id": self.learner_id,
            "fingerprint": identity,
            "untimed": self.untimed,
            "relay": self,
        }

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()
