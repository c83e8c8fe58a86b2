"""What Kafka remembers besides the answers: versions, homes, published marks and purges."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from secrets import token_hex
from typing import Annotated, Literal

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from kst_core.errors import TutorError, explain
from kst_core.logic import LOGIC
from streams.kafka.describe import TopicInfo
from streams.kafka.offsets import Offsets
from streams.kafka.publisher import Publisher
from streams.kafka.topics import Topics
from streams.registry import index
from streams.registry.index import CourseIndex, Index
from streams.registry.secret import Secret
from streams.registry.versions import Intent, Part, Pin, SetAside, Upgrade, Version, Versions
from streams.registry.voided import Voided

log = logging.getLogger(__name__)

_INDEX_EVERY = 50  # records of the models topic
_LARGEST_INDEX = 900_000  # bytes for one course: some 2,000 publications


class Origin(BaseModel):
    """The responses topic as it was when first used. Its partitions then are the homes for ever.

    Every process reads this record first, so its format keeps out releases that are too old.

    Attributes:
        logic: the one in force at the log's beginning. Format 1 did not have the field.
        copy_id: that of the topic which holds the log now, if it was copied to another cluster.
    """

    type: Literal["origin"] = "origin"
    format: Literal[1, 2] = 2
    logic: int = 1
    topic_id: str
    models_id: str
    starts: list[int]
    copy_id: str | None = None

    @property
    def homes(self) -> int:
        return len(self.starts)

    def start(self, partition: int) -> int:
        return self.starts[partition] if partition < self.homes else 0


class Published(BaseModel):
    """Every output for the records of a partition before `offset` is in Kafka."""

    type: Literal["published"] = "published"
    format: Literal[1] = 1
    partition: int
    offset: int


class Purge(BaseModel):
    """An order to remove the erased learners from the log before `ends`, and from the archive.

    Attributes:
        at: when it was given, in epoch seconds.
        erasures, traces: how many had been applied by then. `archive/schedule.py` counts them.
    """

    type: Literal["purge"] = "purge"
    format: Literal[2] = 2
    at: float
    ends: list[int]
    erasures: int
    traces: int
    done: bool = False


_Permanent = Intent | Part | Pin | SetAside | Upgrade | Secret
Entry = _Permanent | Origin | Published | Index | CourseIndex | Purge | Voided
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class Journal:
    """Follows the models and marks topics with `consumer`, and looks records up with `reader`.

    Attributes:
        published: the highest published mark of each partition that we know of.
        ordered_purge, last_purge: the latest that was ordered, and the latest that was done.
        voided: by the statement's id, and then by key.
    """

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        reader: AIOKafkaConsumer,
        offsets: Offsets,
        publisher: Publisher,
        topics: Topics,
    ) -> None:
        self.versions = Versions()
        self.published: dict[int, int] = {}
        self.ordered_purge: Purge | None = None
        self.last_purge: Purge | None = None
        self.voided: dict[str, dict[str, Voided]] = {}
        self._origin: Origin | None = None
        self._secret: Secret | None = None
        self._last_written: dict[int, int] = {}
        self._index: Index | None = None
        self._course_indexes: dict[str, CourseIndex] | None = {}  # only while opening
        self._changed_at: dict[str, int] = {}  # the offset of each course's latest record
        self._models_id = ""
        self._models_end = self._history_from = 0
        self._consumer, self._reader, self._looking_up = consumer, reader, asyncio.Lock()
        self._offsets = offsets
        self._publisher = publisher
        self._topics = topics
        self._places = [TopicPartition(topics.models, 0), TopicPartition(topics.marks, 0)]
        self._reading = asyncio.Lock()
        consumer.assign(self._places)
        consumer.pause(self._places[0])
        reader.assign(self._places[:1])
        reader.pause(self._places[0])

    @property
    def origin(self) -> Origin:
        assert self._origin, "open() comes first"
        return self._origin

    @property
    def secret(self) -> Secret:
        assert self._secret, "open() comes first"
        return self._secret

    async def open(self, found: Mapping[str, TopicInfo]) -> None:
        topics, self._models_id = self._topics, found[self._topics.models].id
        [versions] = await self._offsets.ends(topics.models, [0])
        [first] = await self._offsets.firsts(topics.marks, [0])
        # From offset 0, so that a models topic that has lost its start is an error.
        self._consumer.seek(self._places[0], 0)
        self._consumer.seek(self._places[1], first)
        await self._reach_end(self._places[1])
        marked = self._secret
        self._start_from_index()
        self._consumer.resume(self._places[0])
        await self.catch_up()
        if self._origin is None and not versions:
            responses = found[topics.responses]
            starts = await self._offsets.firsts(topics.responses, range(responses.partitions))
            origin = Origin(
                topic_id=responses.id, models_id=found[topics.models].id, starts=starts, logic=LOGIC
            )
            await self._write(topics.marks, {"origin": origin})
            await self.catch_up()
        if not marked:
            secret = self._secret or Secret(key=token_hex(32))
            await self._write(topics.marks, {secret.name: secret})
            await self.catch_up()

    async def keep_secret(self) -> None:
        """Copy the secret to the models topic, in case the marks topic is lost.

        This is done before the first erasure, which is the first thing to depend on the secret.
        """
        if not self.secret.copied:
            copy = self.secret.model_copy(update={"copied": True})
            await self.append(copy)
            await self._write(self._topics.marks, {copy.name: copy})
            self._secret = copy

    async def note_purge(self, purge: Purge) -> None:
        await self._write(self._topics.marks, {f"purge/{'done' if purge.done else 'next'}": purge})
        await self.catch_up()

    @property
    def has_origin(self) -> bool:
        return self._origin is not None

    async def restore(self, origin: Origin, published: Mapping[int, int]) -> None:
        """Write what the marks topic should hold."""
        marks = {f"published/{p}": Published(partition=p, offset=at) for p, at in published.items()}
        await self._write(self._topics.marks, {**marks, "origin": origin})
        await self.catch_up()

    def check_identity(self, found: Mapping[str, TopicInfo]) -> None:
        """Offsets and version numbers mean nothing in a topic that merely has the same name."""
        topics, origin = self._topics, self._origin
        if origin is None:
            raise _recreated(topics.marks)
        ids = {topics.responses: origin.copy_id or origin.topic_id, topics.models: origin.models_id}
        for topic, known in ids.items():
            if topic not in found or found[topic].id != known:
                raise _recreated(topic)

    async def catch_up(self) -> None:
        """Read everything that was written before this call."""
        for place in self._places:
            await self._reach_end(place)

    async def read_marks(self) -> None:
        """`catch_up`, on the marks topic alone."""
        await self._reach_end(self._places[1])

    async def note_voided(self, notes: Iterable[Voided]) -> None:
        if by_key := {note.key: note for note in notes}:
            await self._write(self._topics.marks, by_key)

    def has_searched(self, note: Voided) -> bool:
        return self.voided.get(note.statement_id, {}).get(note.key, note).searched

    async def version(self, number: int) -> Version | None:
        if number not in self.versions.by_number:
            await (self.read_history() if number < self._history_from else self.catch_up())
        return self.versions.by_number.get(number)

    async def read_history(self) -> None:
        """Add the versions that the index left out."""
        earlier = Versions()
        async for record in self.look_up(0, self._history_from):
            if not _is_part(record) and isinstance(entry := read_entry(record), Intent | Pin):
                earlier.add(record.offset, entry)
        self.versions.include(earlier.by_number.values())
        self._history_from = 0

    async def look_up(self, start: int, end: int) -> AsyncIterator[ConsumerRecord]:
        """Records of the models topic. Read them to the end, because others wait meanwhile."""
        place = self._places[0]
        async with self._looking_up:
            self._reader.seek(place, start)
            self._reader.resume(place)
            try:
                while start < end and (left := end - await self._reader.position(place)) > 0:
                    found = await self._reader.getmany(timeout_ms=100, max_records=left)
                    for record in found.get(place, ()):
                        yield record
            finally:
                self._reader.pause(place)

    async def write_index(self) -> None:
        """Write a new index, if the models topic has grown enough since the last one."""
        end, indexed = self._models_end, self._index.end if self._index else 0
        if end - indexed < _INDEX_EVERY:
            return
        changed = {course for course, offset in self._changed_at.items() if offset >= indexed}
        records = index.summarise(self.versions, self._models_id, end, changed)
        if all(len(record.model_dump_json()) < _LARGEST_INDEX for record in records.values()):
            await self._write(self._topics.marks, records)

    def _start_from_index(self) -> None:
        courses, self._course_indexes = list((self._course_indexes or {}).values()), None
        found = self._index
        if found and index.load(self.versions, found, courses):
            self._consumer.seek(self._places[0], found.end)
            self._models_end = found.end
            self._history_from = max(found.end, *self.versions.indexed_to.values(), 0)
        else:
            self._index = None

    async def _reach_end(self, place: TopicPartition) -> None:
        [end] = await self._offsets.ends(place.topic, [0])
        while await self._consumer.position(place) < end:
            await self.read(wait_ms=20)

    async def read(self, wait_ms: int = 0) -> None:
        """Take in what has arrived."""
        async with self._reading:
            for records in (await self._consumer.getmany(timeout_ms=wait_ms)).values():
                for record in records:
                    self._take(record)

    async def require_this_format(self) -> None:
        """Write the origin again in the newest format, which stops every older release."""
        await self._write(
            self._topics.marks, {"origin": self.origin.model_copy(update={"format": 2})}
        )

    async def append(self, *entries: _Permanent) -> int:
        """Write to the models topic, and return the last entry's offset."""
        return await self._write(self._topics.models, {_key(entry): entry for entry in entries})

    async def mark_published(self, partitions: Iterable[int]) -> dict[int, int]:
        """Write the marks that have moved, and return them.

        Compaction keeps the last mark, not the highest, so one that a stale worker has written
        over is written again.
        """
        known = ((p, self.published.get(p)) for p in partitions)
        moved = {p: at for p, at in known if at and at != self._last_written.get(p)}
        marks = {f"published/{p}": Published(partition=p, offset=at) for p, at in moved.items()}
        if marks:
            await self._write(self._topics.marks, marks)
            self._last_written |= moved
        return moved

    def note_published(self, partition: int, offset: int) -> None:
        self.published[partition] = max(offset, self.published.get(partition, 0))

    async def _write(self, topic: str, entries: Mapping[str, Entry]) -> int:
        messages = [(k.encode(), e.model_dump_json().encode(), None) for k, e in entries.items()]
        return (await self._publisher.send({(topic, 0): messages}))[topic, 0]

    def _take(self, record: ConsumerRecord) -> None:
        if record.topic == self._topics.models:
            self._models_end = record.offset + 1
        if _is_part(record):
            return
        entry = read_entry(record)
        if isinstance(entry, Origin | Upgrade) and entry.logic > LOGIC:
            raise _too_new(record)
        match entry:
            case Intent() | Pin():
                self.versions.add(record.offset, entry)
                self._changed_at[entry.course_id] = record.offset
            case CourseIndex() if self._course_indexes is not None:
                self._course_indexes[entry.course_id] = entry
            case Index() if entry.models_id == self._models_id:
                self._index = entry
            case SetAside(partition=partition, offset=offset):
                self.versions.logics.set_aside.add((partition, offset))
            case Voided():
                self.voided.setdefault(entry.statement_id, {})[entry.key] = entry
            case Upgrade() as upgrade:
                self.versions.logics.add(upgrade)
            case Origin() as origin:
                if self._origin is None or origin.copy_id:  # else the first of two starters wins
                    self._origin = origin
                self.versions.logics.first = self._origin.logic
            case Secret() if not self._secret or (entry.copied and not self._secret.copied):
                self._secret = entry
            case Purge(done=True):
                self.last_purge = entry
            case Purge():
                self.ordered_purge = entry
            case Published(partition=partition, offset=offset):
                self._last_written[partition] = offset
                self.note_published(partition, offset)


def read_entry(record: ConsumerRecord) -> Entry | None:
    """None for a record that is not ours. One from a newer release is an error."""
    try:
        return _ENTRY.validate_json(record.value or b"")
    except ValidationError as error:
        if any(problem["loc"][1:] == ("format",) for problem in error.errors()):
            raise _too_new(record) from None
        log.warning("ignoring %s offset %d: %s", record.topic, record.offset, explain(error))
        return None


def _is_part(record: ConsumerRecord) -> bool:
    return bool((record.key or b"").startswith(b"part/"))


def _key(entry: _Permanent) -> str:
    if isinstance(entry, Secret):
        return entry.name
    if isinstance(entry, SetAside):
        return f"aside/{entry.partition}/{entry.offset}"
    if isinstance(entry, Part):
        return f"part/{entry.token}/{entry.index}"
    return f"logic/{entry.logic}" if isinstance(entry, Upgrade) else f"course/{entry.course_id}"


def _too_new(record: ConsumerRecord) -> TutorError:
    place = f"{record.topic} offset {record.offset}"
    return TutorError(f"{place} was written by a newer kst-tutor; upgrade this one")


def _recreated(topic: str) -> TutorError:
    return TutorError(
        f"{topic} was deleted or recreated, or is a copy. Run `kst-tutor repair`, which goes on "
        "with the data if it is intact"
    )
