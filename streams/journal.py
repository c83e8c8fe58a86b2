"""What Kafka remembers besides the answers: versions, home partitions, and published marks."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Annotated, Literal

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from kst_core.errors import TutorError, explain
from streams.kafka.describe import TopicInfo
from streams.kafka.publisher import Publisher
from streams.kafka.topics import Topics
from streams.versions import Intent, Part, Pin, Versions

log = logging.getLogger(__name__)


class Origin(BaseModel):
    """The responses topic as it was when first used. Its partitions then are the homes for ever."""

    type: Literal["origin"] = "origin"
    format: Literal[1] = 1
    topic_id: str
    starts: list[int]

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


Entry = Intent | Part | Pin | Origin | Published
ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class Journal:
    """Follows the models and marks topics."""

    def __init__(self, consumer: AIOKafkaConsumer, publisher: Publisher, topics: Topics) -> None:
        self.versions = Versions()
        self.published: dict[int, int] = {}
        self._origin: Origin | None = None
        self._consumer = consumer
        self._publisher = publisher
        self._topics = topics
        self._places = [TopicPartition(topics.models, 0), TopicPartition(topics.marks, 0)]
        self._reading = asyncio.Lock()
        consumer.assign(self._places)
        consumer.seek(self._places[0], 0)  # a models topic that has lost its start is an error

    @property
    def origin(self) -> Origin:
        assert self._origin, "open() comes first"
        return self._origin

    async def open(self, responses: TopicInfo) -> None:
        await self._consumer.seek_to_beginning(self._places[1])
        await self.catch_up()
        if self._origin is None:
            places = [
                TopicPartition(self._topics.responses, n) for n in range(responses.partitions)
            ]
            firsts = await self._consumer.beginning_offsets(places)
            origin = Origin(topic_id=responses.id, starts=[firsts[place] for place in places])
            await self._write(self._topics.marks, {"origin": origin})
            await self.catch_up()
        self.check_identity(responses)

    def check_identity(self, responses: TopicInfo | None) -> None:
        if responses is None or responses.id != self.origin.topic_id:
            raise TutorError(
                f"{self._topics.responses} was deleted or recreated, so the stored offsets no "
                "longer refer to it. Start afresh under a new KST_TUTOR_PREFIX"
            )

    async def catch_up(self) -> None:
        """Read everything that was written before this call."""
        ends = await self._consumer.end_offsets(self._places)
        for place in self._places:
            while await self._consumer.position(place) < ends[place]:
                await self.read(wait_ms=20)

    async def read(self, wait_ms: int = 0) -> None:
        """Take in what has arrived."""
        async with self._reading:
            for records in (await self._consumer.getmany(timeout_ms=wait_ms)).values():
                for record in records:
                    self._take(record)

    async def append(self, *entries: Intent | Part | Pin) -> int:
        """Write to the models topic, and return the last entry's offset."""
        keyed = {
            f"part/{e.token}/{e.index}" if isinstance(e, Part) else f"course/{e.course_id}": e
            for e in entries
        }
        return await self._write(self._topics.models, keyed)

    async def mark_published(self, offsets: Mapping[int, int]) -> None:
        marks = {f"published/{p}": Published(partition=p, offset=at) for p, at in offsets.items()}
        await self._write(self._topics.marks, marks)

    def note_published(self, partition: int, offset: int) -> None:
        self.published[partition] = max(offset, self.published.get(partition, 0))

    async def _write(self, topic: str, entries: Mapping[str, Entry]) -> int:
        messages = [(k.encode(), e.model_dump_json().encode(), None) for k, e in entries.items()]
        return (await self._publisher.send({(topic, 0): messages}))[topic, 0]

    def _take(self, record: ConsumerRecord) -> None:
        if (record.key or b"").startswith(b"part/"):
            return
        match read_entry(record):
            case Intent() | Pin() as entry:
                self.versions.add(record.offset, entry)
            case Origin() as origin:
                self._origin = self._origin or origin
            case Published(partition=partition, offset=offset):
                self.note_published(partition, offset)


def read_entry(record: ConsumerRecord) -> Entry | None:
    """None for a record that is not ours. One from a newer release is an error."""
    try:
        return ENTRY.validate_json(record.value or b"")
    except ValidationError as error:
        place = f"{record.topic} offset {record.offset}"
        if any(problem["loc"][1:] == ("format",) for problem in error.errors()):
            raise TutorError(
                f"{place} was written by a newer kst-tutor; upgrade this one"
            ) from None
        log.warning("ignoring %s: %s", place, explain(error))
        return None
