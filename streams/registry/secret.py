"""The deployment's secret, with which it recognises erased learners without keeping their ids."""

from hashlib import blake2b, sha1
from typing import Literal

from pydantic import BaseModel, Field


class Secret(BaseModel):
    """It is kept in Kafka alone, so no dump or backup of Redis can confirm a guessed id.

    Attributes:
        copied: the models topic has it too, in case the marks topic is lost.
    """

    type: Literal["secret"] = "secret"
    format: Literal[2] = 2
    key: str = Field(repr=False, max_length=64)
    copied: bool = False

    @property
    def name(self) -> str:
        """Its record's key. Of two that are made at once, compaction must keep the first."""
        return f"secret/{self.hash('')}"

    def hash(self, learner_id: str) -> str:
        return self.rehash(sha1(learner_id.encode()).hexdigest())

    def rehash(self, unkeyed: str) -> str:
        """The keyed hash, from the SHA-1 of an id. Release 0.1.0 kept only that."""
        return blake2b(unkeyed.encode(), digest_size=16, key=self.key.encode()).hexdigest()
