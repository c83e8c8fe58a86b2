"""A platform's own topic, turned into events.

Offsets are committed only once Kafka has the events, and an event's id follows from its record. So
a restart reads a few records again, and they count once.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, GroupAuthorizationFailedError, IllegalStateError
from pydantic_core import to_json

from kst_core import limits
from kst_core.errors import TutorError
from kst_core.events import Fields, Rejection, as_datetime
from kst_core.foreign import formats
from kst_core.foreign.mapping import FieldMapping
from kst_core.foreign.statement import Answer, Meaning
from kst_core.records import encode
from streams.bridges.framing import Unframer
from streams.bridges.gateway import OUTCOMES, Gateway
from streams.kafka.clients import open_consumer
from streams.kafka.describe import describe
from streams.kafka.publisher import Message
from streams.pipeline.decode import UNREADABLE, decode_event
from streams.reads import Rebuilding
from streams.system import OUTAGES, System

log = logging.getLogger(__name__)

_BATCH_RECORDS = 2000
_RETRY_SECONDS = 1
_TRIES_TO_A_WARNING = 30
_REPORT_SECONDS = 60


@dataclass
class Source:
    """A topic, and how to read it.

    Attributes:
        meaning: the format of its statements, or else the mapping of its fields.
        course_id: the course of every statement, and of each record that names none.
    """

    topic: str
    group: str
    meaning: formats.Format | FieldMapping
    course_id: str | None = None
    learner_prefix: str = ""
    history: bool = False


class Bridge:
    """`counts` has the outcomes of the records that are committed."""

    def __init__(self, system: System, source: Source, unframer: Unframer) -> None:
        self.counts = Counter(dict.fromkeys([*OUTCOMES, "unreadable"], 0))
        self._system, self._source, self._unframer = system, source, unframer
        self._gateway = Gateway(system, system.publisher)

    async def run(self, follow: bool = True) -> None:
        """Unless it is to `follow`, it stops at what the topic held when it began."""
        system, source = self._system, self._source
        if source.topic in system.sizes:
            raise TutorError(f"{source.topic} is the tutor's own topic; name the platform's")
        if not (found := (await describe(system.client, [source.topic])).get(source.topic)):
            raise TutorError(f"Kafka has no topic {source.topic!r}")
        places = [TopicPartition(source.topic, n) for n in range(found.partitions)]
        session = int(system.settings.session_timeout * 1000)
        async with open_consumer(
            system.settings,
            group_id=source.group,
            auto_offset_reset="earliest",
            session_timeout_ms=session,
            heartbeat_interval_ms=session // 4,
        ) as consumer:
            consumer.subscribe([source.topic])
            ends = None if follow else await consumer.end_offsets(places)
            try:
                await self._warn_of_loss(consumer, places)
                await self._consume(consumer, ends)
            except GroupAuthorizationFailedError:
                raise TutorError(
                    f"the Kafka user may not read the group {source.group!r}; allow it, or name "
                    "another with --group"
                ) from None

    async def _consume(
        self, consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int] | None
    ) -> None:
        reported, at = self.counts.copy(), time.monotonic()
        while True:
            fetched = await consumer.getmany(timeout_ms=250, max_records=_BATCH_RECORDS)
            self.counts.update(await self._deliver([r for own in fetched.values() for r in own]))
            # After a rebalance or in an outage these fail, and the records may be read again.
            with suppress(CommitFailedError, IllegalStateError, *OUTAGES):
                if fetched:
                    await consumer.commit({p: own[-1].offset + 1 for p, own in fetched.items()})
                if ends and await _has_reached(consumer, ends):
                    return
            if self.counts != reported and time.monotonic() - at > _REPORT_SECONDS:
                reported, at = self.counts.copy(), time.monotonic()
                log.info("so far: %s", self.summary)

    @property
    def summary(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in self.counts.items())

    async def _deliver(self, records: Sequence[ConsumerRecord]) -> Counter[str]:
        """Publish what these records mean, and keep trying through any outage."""
        tries = 0
        while True:
            try:
                await self._system.journal.read()
                return await self._take(records)
            except (*OUTAGES, Rebuilding) as error:
                if tries % _TRIES_TO_A_WARNING == 0:
                    log.warning("waiting to go on: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                tries += 1

    async def _take(self, records: Sequence[ConsumerRecord]) -> Counter[str]:
        mapped = isinstance(self._source.meaning, FieldMapping)
        read: Callable[[Any, ConsumerRecord, int], list[Any]]
        read = self._events if mapped else self._meanings
        found, notes, passed_over = list[Any](), list[Message](), 0
        for record in records:
            members = []
            try:
                if record.value is not None:  # a tombstone says nothing
                    members = formats.members(await self._unframer.document(record.value))
                passed_over += not members
            except Rejection as why:
                notes.append(_note(record, why))
            for n, member in enumerate(members):
                try:
                    found += (own := read(member, record, n))
                    passed_over += not own
                except Rejection as why:
                    notes.append(_note(record, why))
        if mapped:
            sent = len(await self._gateway.publish(found))
            counts = Counter(answers=sent, erased=len(found) - sent)
        else:
            counts = await self._gateway.submit(found)
        await self._system.publisher.send({(self._system.topics.responses, 0): notes})
        return counts + Counter(passed_over=passed_over, unreadable=len(notes))

    def _meanings(self, member: Any, record: ConsumerRecord, _: int) -> list[Meaning]:
        source = self._source
        assert not isinstance(source.meaning, FieldMapping)
        meanings = formats.translate(source.meaning, member, source.topic)
        for answer in meanings:
            if isinstance(answer, Answer):
                answer.learner_id = self._prefixed(answer.learner_id)
                answer.occurred_at = answer.occurred_at or _time_of(record)
                answer.setting.course_id, answer.history = source.course_id, source.history
        return meanings

    def _events(self, member: Any, record: ConsumerRecord, n: int) -> list[Fields]:
        source = self._source
        assert isinstance(source.meaning, FieldMapping)
        place = f"{record.topic} {record.partition} {record.offset} {record.timestamp} {n}"
        if (given := source.meaning.event(member, place)) is None:
            return []
        event = decode_event(_as_json(given))
        for name in event.keys() & {"learner_id", "from_learner"}:
            event[name] = self._prefixed(event[name])
        if source.course_id:
            event.setdefault("course_id", source.course_id)
        if event.get("type", "response") == "response":
            event.setdefault("occurred_at", _time_of(record))
            event |= {"history": True} if source.history else {}
        return [event]

    def _prefixed(self, learner_id: str) -> str:
        if len(whole := self._source.learner_prefix + learner_id) > limits.ID_LENGTH:
            raise Rejection("invalid_field", "learner_id: too long with its prefix")
        return whole

    async def _warn_of_loss(self, consumer: AIOKafkaConsumer, places: list[TopicPartition]) -> None:
        for place, first in (await consumer.beginning_offsets(places)).items():
            if (reached := await consumer.committed(place)) is not None and reached < first:
                message = "retention removed %d records of %s partition %d before they were read"
                log.error(message, first - reached, *place)


async def _has_reached(consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> bool:
    reached = [await consumer.position(own) >= ends.get(own, 0) for own in consumer.assignment()]
    return bool(reached) and all(reached)


def _as_json(event: Fields) -> bytes:
    try:
        return to_json(event)
    except ValueError:
        raise Rejection("invalid_field", "a field holds bytes that are not text") from None


def _time_of(record: ConsumerRecord) -> datetime | None:
    return as_datetime(record.timestamp / 1000) if record.timestamp > 0 else None


def _note(record: ConsumerRecord, why: Rejection) -> Message:
    """A message that the worker will reject, in place of a record that cannot be read.

    It says where the record is, and holds nothing of it, since no erasure could tell whose it is.
    """
    place = f"{record.topic} partition {record.partition} offset {record.offset}"
    log.warning("a record cannot be read, and is listed among the rejected: %s", str(why))
    return None, encode({"type": UNREADABLE, "message": f"{place}: {why}"}), None
