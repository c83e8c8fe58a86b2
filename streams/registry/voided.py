"""What the marks topic remembers of a voided statement, which may not have arrived yet."""

from hashlib import blake2b
from typing import Literal, Self

from pydantic import BaseModel


class Voided(BaseModel):
    """A note that a statement was voided.

    It names no learner. A sender's learner prefix could be a whole id, so that is hashed.

    Attributes:
        course_id, prefix_length, prefix_hash: how far the sender's token reaches.
        searched: whether any answer that had arrived before has been voided.
    """

    type: Literal["voided"] = "voided"
    format: Literal[2] = 2
    statement_id: str
    course_id: str | None
    prefix_length: int
    prefix_hash: str
    searched: bool = False

    @classmethod
    def of(cls, statement_id: str, course_id: str | None, learner_prefix: str) -> Self:
        return cls(
            statement_id=statement_id,
            course_id=course_id,
            prefix_length=len(learner_prefix),
            prefix_hash=_hash(statement_id, learner_prefix),
        )

    @property
    def key(self) -> str:
        return f"voided/{_hash(self.prefix_hash, self.course_id or '')}"

    def reaches(self, course_id: str, learner_id: str) -> bool:
        begins_so = _hash(self.statement_id, learner_id[: self.prefix_length]) == self.prefix_hash
        return begins_so and self.course_id in (None, course_id)


def _hash(first: str, second: str) -> str:
    return blake2b(f"{len(first)}:{first}{second}".encode(), digest_size=16).hexdigest()
