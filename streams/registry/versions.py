"""The records of the models topic, and what they add up to. No I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

import orjson
from pydantic import BaseModel, Field

from kst_core.logic import LOGIC

_PART_CHARACTERS = 100_000  # at most 600 kB once escaped, under Kafka's default record limit


class Intent(BaseModel):
    """A version, and the intent to activate it. Its offset is the version's number.

    A course or parameters that it leaves out are those of `parent`, or else of the version
    before. A body too large for one record comes ahead of it, in `parts` records. `inherits`
    says where the parent's are, for a reader who does not have the parent at hand. `aliases` are
    those of the course that it holds, so that they are known without the body.
    """

    type: Literal["version"] = "version"
    format: Literal[1] = 1
    token: str = Field(default_factory=lambda: uuid4().hex)
    course_id: str
    source: Literal["publish", "refit", "activate"]
    parent: int | None = None
    inherits: tuple[int, int | None] | None = None
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    holds: list[Literal["course", "parameters"]] = []
    aliases: list[str] = []
    summary: dict[str, Any] = {}
    parts_from: int | None = None
    body: dict[str, Any] | None = None


class Part(BaseModel):
    type: Literal["part"] = "part"
    format: Literal[1] = 1
    token: str
    index: int
    text: str


class Pin(BaseModel):
    """While a course is pinned, no refit activates."""

    type: Literal["pin"] = "pin"
    format: Literal[1] = 1
    course_id: str
    pinned: bool


class SetAside(BaseModel):
    """The record at this place of the responses topic is rejected unread."""

    type: Literal["set_aside"] = "set_aside"
    format: Literal[2] = 2
    partition: int
    offset: int


class Upgrade(BaseModel):
    """From these offsets of the responses topic on, a newer logic is in force."""

    type: Literal["upgrade"] = "upgrade"
    format: Literal[2] = 2
    logic: int
    starts: list[int]

    def start(self, partition: int) -> int:
        return self.starts[partition] if partition < len(self.starts) else 0


@dataclass
class Logics:
    """Which version of the logic is in force where. `first` is that of the log's beginning.

    Attributes:
        set_aside: the partitions and offsets of the records to which none applies.
    """

    first: int = LOGIC
    set_aside: set[tuple[int, int]] = field(default_factory=set)
    upgrades: list[Upgrade] = field(default_factory=list)

    @property
    def latest(self) -> int:
        return max(self.first, self.upgrades[-1].logic) if self.upgrades else self.first

    def add(self, upgrade: Upgrade) -> None:
        """Of two workers that make the same upgrade, the first decides where it begins."""
        if not self.upgrades or upgrade.logic > self.upgrades[-1].logic:
            self.upgrades.append(upgrade)

    def starts(self, partition: int) -> list[int]:
        return [upgrade.start(partition) for upgrade in self.upgrades]

    def at(self, partition: int, offset: int) -> int:
        return max([self.first, *(u.logic for u in self.upgrades if u.start(partition) <= offset)])


class Activation(BaseModel):
    """Written to every home partition, so that a replay switches versions at the same offset.

    The token keeps a record from naming a version that is only published later.
    """

    type: Literal["activate"]
    course_id: str
    model_version: int
    token: str


def split(token: str, body: dict[str, Any]) -> Iterator[Part]:
    """A body's parts. There are none if it fits in one record."""
    text = orjson.dumps(body).decode()
    if len(text) > _PART_CHARACTERS:
        for index, at in enumerate(range(0, len(text), _PART_CHARACTERS)):
            yield Part(token=token, index=index, text=text[at : at + _PART_CHARACTERS])


@dataclass(frozen=True)
class Version:
    """An intent that took effect, with the versions that hold its course and its parameters."""

    number: int
    intent: Intent
    course_from: int
    parameters_from: int | None

    @property
    def activation(self) -> Activation:
        return Activation(
            type="activate",
            course_id=self.intent.course_id,
            model_version=self.number,
            token=self.intent.token,
        )


@dataclass
class Versions:
    """Every reader of the topic folds it to the same value.

    Attributes:
        by_number: in order. After a start from the index, it lacks the older refits.
        indexed_to: for each course that came from the index, the offset that it reached there.
    """

    by_number: dict[int, Version] = field(default_factory=dict)
    latest: dict[str, Version] = field(default_factory=dict)
    course_numbers: dict[str, int] = field(default_factory=dict)
    pinned: set[str] = field(default_factory=set)
    logics: Logics = field(default_factory=Logics)
    indexed_to: dict[str, int] = field(default_factory=dict)

    def add(self, offset: int, record: Intent | Pin) -> None:
        course = record.course_id
        if offset < self.indexed_to.get(course, 0):
            return
        if isinstance(record, Pin):
            (self.pinned.add if record.pinned else self.pinned.discard)(course)
            return
        latest = self.latest.get(course)
        base = latest if record.parent is None else self.by_number.get(record.parent)
        if record.source == "refit" and (base is not latest or course in self.pinned):
            return
        inherited = (base.course_from, base.parameters_from) if base else record.inherits
        course_from, parameters_from = inherited or (None, None)
        if "course" in record.holds:
            course_from = offset
        if "parameters" in record.holds:
            parameters_from = offset
        if course_from is not None:
            intent = record.model_copy(update={"body": None})
            self.by_number[offset] = Version(offset, intent, course_from, parameters_from)
            self.latest[course] = self.by_number[offset]
            self.course_numbers.setdefault(course, len(self.course_numbers))

    def include(self, more: Iterable[Version]) -> None:
        known = {version.number: version for version in more} | self.by_number
        self.by_number = dict(sorted(known.items()))

    def of(self, course_id: str) -> list[Version]:
        return [v for v in self.by_number.values() if v.intent.course_id == course_id]
