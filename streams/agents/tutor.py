"""The tutor agent: keeps batches flowing through outages, and does the upkeep around them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import redis
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import BrokerResponseError, KafkaError, UnknownTopicOrPartitionError

from kst_core.errors import TutorError, UnreadableState
from streams.agents.upgrade import take_over
from streams.kafka.continuity import check_landmarks
from streams.kafka.describe import describe
from streams.kafka.feed import Feed, Fetch, check_within
from streams.kafka.publisher import Unacknowledged
from streams.kafka.unpacking import leader_epoch
from streams.pipeline.run import Pipeline, Processed
from streams.pipeline.sink import LiveSink
from streams.store.migration import migrate
from streams.system import OUTAGES, System

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.25, 2.0  # seconds between tries in an outage
_SILENCE_SECONDS = 10.0  # after which Kafka counts as away
_ANNOUNCE_SECONDS = 3.0  # how long a version's publisher gets to announce it before we do


def live_sink(system: System) -> LiveSink:
    return LiveSink(system.publisher, system.journal, system.topics, system.sizes)


class TutorAgent:
    """Feeds the pipeline from the partitions that this worker owns.

    Attributes:
        observers: called after each batch with what became of it and the seconds it took.
    """

    def __init__(self, system: System, consumer: AIOKafkaConsumer) -> None:
        self.system = system
        self.feed = Feed(consumer, system.topics.responses, system.archive, self._locate)
        self.observers: list[Callable[[Processed, float], None]] = []
        self.working = asyncio.Lock()
        self._sink = live_sink(system)
        self._pipeline = Pipeline(system.store, system.catalog, self._sink, self.feed.fetch_ahead)
        self._pause_cause: Exception | None = None
        self._upkeep_cause: Exception | None = None
        self._wait = _FIRST_WAIT
        self._epochs: dict[int, int] = {}  # the leader's, at the last record known to be intact
        self._flowed = self._kept_up = time.monotonic()
        self._unannounced: dict[tuple[int, int], float] = {}
        consumer.subscribe([system.topics.responses], listener=self.feed)

    @property
    def ready(self) -> bool:
        return self.feed.located and self.waiting_for is None

    @property
    def waiting_for(self) -> str | None:
        """The server that is holding the worker up, if one is."""
        if cause := self._pause_cause or self._upkeep_cause:
            return _server_of(cause)
        return "Kafka" if time.monotonic() - self._kept_up > _SILENCE_SECONDS else None

    @property
    def healthy(self) -> bool:
        """False once batches or upkeep have got nowhere for the stall timeout.

        While a server answers but refuses, it stays true, because a restart would not help.
        """
        idle = time.monotonic() - min(self._flowed, self._kept_up)
        return idle < self.system.settings.stall_timeout

    async def fetch(self) -> list[Fetch]:
        while True:
            try:
                if fetches := await self.feed.poll():
                    await self._check_new_leaders(fetches)
                    return fetches
                if self.feed.located and not self.feed.positions:  # more workers than partitions
                    self._pause_cause, self._flowed = None, time.monotonic()
            except OUTAGES as error:
                await self._pause(error)

    async def process(self, fetches: list[Fetch]) -> None:
        began = time.monotonic()
        try:
            async with self.working:
                await self._sink.settle()
                processed = await self._pipeline.process(fetches)
        except OUTAGES as error:
            return await self._pause(error)
        except Exception as error:
            if isinstance(error, TutorError) and not isinstance(error, UnreadableState):
                raise
            return await self._narrow_down(fetches, error)
        self.feed.relocate(processed.stale)
        if processed.counts or not any(map(self.feed.lag, self.feed.positions)):
            self._note_flow()
            if self._pause_cause:
                log.info("resumed")
            self._pause_cause, self._wait = None, _FIRST_WAIT
        for observer in self.observers:
            observer(processed, time.monotonic() - began)

    async def keep_up(self) -> None:
        """Once a second: record how far we have published, and follow the journal."""
        system = self.system
        try:
            await system.partitions()
            await system.journal.read()
            await self.mark_published()
            self._kept_up = time.monotonic()
            outputs = list(system.topics.outputs.values())
            for topic in set(outputs).difference(await describe(system.client, outputs)):
                raise Unacknowledged(topic, UnknownTopicOrPartitionError())
            self._upkeep_cause = None
        except OUTAGES as error:
            if repr(error) != repr(self._upkeep_cause):
                log.warning("waiting for %s: %r", _server_of(error), error)
            self._upkeep_cause = error
            self._epochs.clear()  # a broker that comes back may have lost records

    async def announce(self) -> None:
        """Once a second: the work on versions, which can take too long for `keep_up`."""
        with suppress(*OUTAGES):
            await self._announce_missing()
            if 0 in self.feed.positions:
                await self.system.journal.write_index()

    async def _narrow_down(self, fetches: list[Fetch], error: Exception) -> None:
        """Apply all that comes before the record on which we fail, then stop and name it."""
        match fetches:
            case [_, _, *_]:
                parts = fetches
            case [fetch] if len(fetch.records) > 1:
                parts = list(fetch.halves())
            case [Fetch(_, start, _, [record]) as fetch] if start < record.offset:
                gap = fetch._replace(end=record.offset, records=[])
                parts = [gap, fetch._replace(start=record.offset)]
            case [Fetch(partition, start, _, [_])] if not isinstance(error, TutorError):
                log.error("a bug in kst-tutor", exc_info=error)
                raise TutorError(
                    f"the record at offset {start} of partition {partition} cannot be applied. To "
                    f"go on without it, run `kst-tutor set-aside {partition} {start}`"
                )
            case _:
                raise error
        for part in parts:
            if part.partition in self.feed.positions:
                await self.process([part])

    async def _check_new_leaders(self, fetches: list[Fetch]) -> None:
        """Only a change of leader, or its restart, can take records from the end of a log."""
        filled = [fetch for fetch in fetches if fetch.records]
        epochs = self._epochs
        if new := [
            f.partition for f in filled if leader_epoch(f.records[0]) != epochs.get(f.partition)
        ]:
            await self._check_continuity(new)
        epochs.update((fetch.partition, leader_epoch(fetch.records[-1])) for fetch in filled)

    async def _check_continuity(self, partitions: list[int]) -> None:
        checkpoints = zip(partitions, await self.system.store.checkpoints(partitions), strict=True)
        landmarks = {partition: checkpoint.landmark for partition, checkpoint in checkpoints}
        self._epochs |= await check_landmarks(self.system.settings, self.feed.topic, landmarks)

    async def mark_published(self) -> None:
        moved = await self.system.journal.mark_published(self.feed.positions)
        if not moved:
            return
        offsets = {TopicPartition(self.feed.topic, p): offset for p, offset in moved.items()}
        with suppress(KafkaError, TimeoutError):  # the group's offsets only feed lag tools
            await asyncio.wait_for(self.feed.consumer.commit(offsets), 1)

    async def _locate(self, partitions: list[int]) -> list[int]:
        system = self.system
        await system.partitions()
        await system.journal.catch_up()
        await system.store.require_writable(partitions)
        await self._sink.settle()
        await take_over(system)
        await self._migrate(partitions)
        published = [system.journal.published.get(partition, 0) for partition in partitions]
        offsets = [checkpoint.offset for checkpoint in await system.store.checkpoints(partitions)]
        ends = await system.offsets.ends(self.feed.topic, partitions)
        for partition, offset, reached, end in zip(
            partitions, offsets, published, ends, strict=True
        ):
            check_within(TopicPartition(self.feed.topic, partition), reached, 0, end)
            if offset < reached:
                log.warning("rebuilding %d records of partition %d", reached - offset, partition)
        await self._check_continuity([p for p in partitions if p not in self._epochs])
        for partition, offset in zip(partitions, offsets, strict=True):
            system.journal.note_published(partition, offset)  # its last owner may not have
        return offsets

    async def _migrate(self, partitions: list[int]) -> None:
        """Needed after an upgrade, and after a backup from before it has been restored."""
        store = self.system.store
        for partition, checkpoint in zip(
            partitions, await store.checkpoints(partitions), strict=True
        ):
            if checkpoint.needs_migration:
                log.info("migrating partition %d to this release's format", partition)
                await self.system.journal.keep_secret()
                await migrate(store, partition, self._note_flow)

    def _note_flow(self) -> None:
        self._flowed = time.monotonic()

    async def _announce_missing(self) -> None:
        """Activate refits, and versions whose publisher stopped halfway.

        The model is compiled first, so that the stream need not wait for it.
        """
        system, now = self.system, time.monotonic()
        homes = [p for p in self.feed.positions if p < system.store.origin.homes]
        missing = {
            (partition, version.number)
            for partition, checkpoint in zip(
                homes, await system.store.checkpoints(homes), strict=True
            )
            if checkpoint.offset >= system.journal.published.get(partition, 0)
            for course, version in system.journal.versions.latest.items()
            if checkpoint.versions.get(course, -1) < version.number
        }
        self._unannounced = {key: self._unannounced.get(key, now) for key in missing}
        for (partition, number), since in self._unannounced.items():
            version = system.journal.versions.by_number[number]
            if now - since >= (0 if version.intent.source == "refit" else _ANNOUNCE_SECONDS):
                await system.catalog.model(number)
                await system.catalog.announce(version, [partition])
                self._unannounced[partition, number] = float("inf")

    async def _pause(self, error: Exception) -> None:
        if repr(error) != repr(self._pause_cause):
            log.warning("paused, waiting for %s: %r", _server_of(error), error)
        self._pause_cause = error
        if isinstance(error.__cause__ or error, redis.ResponseError | BrokerResponseError):
            self._note_flow()
        self.feed.relocate(self.feed.positions)
        await asyncio.sleep(self._wait)
        self._wait = min(2 * self._wait, _LONGEST_WAIT)


def _server_of(error: Exception) -> str:
    """A timeout or a socket's error does not say whose it is."""
    if isinstance(error, KafkaError):
        return "Kafka"
    return "Kafka or Redis" if isinstance(error, OSError) else "Redis"
