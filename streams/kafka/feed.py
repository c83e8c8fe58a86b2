"""The responses topic as whole fetches, read from wherever Redis says each partition stands."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError

from kst_core.errors import TutorError
from streams.archive.reader import Archive
from streams.kafka.clients import cluster_of

BATCH_RECORDS = 10_000
_FEW_RECORDS = 500  # a poll that gets fewer has left no backlog
_QUIET_SECONDS = 1.0
_VERSIONS_AT_ONCE = 4
_ACTIVATION = re.compile(rb'{"type":"activate".*"model_version":(\d{1,18}),')


class Fetch(NamedTuple):
    """All the records of one partition from offset `start` up to `end`. Offsets can have gaps.

    Attributes:
        log_start: where the log itself begins, if these records come from the archive.
    """

    partition: int
    start: int
    end: int
    records: Sequence[ConsumerRecord]
    log_start: int = 0

    @property
    def archived(self) -> bool:
        return self.start < self.log_start

    @property
    def leaves_archive(self) -> bool:
        return self.start < self.log_start == self.end

    def halves(self) -> tuple[Fetch, Fetch]:
        """Split a fetch of several records in two. The second part begins at its first record."""
        return self.cut(len(self.records) // 2)

    def cut(self, at: int) -> tuple[Fetch, Fetch]:
        """Split the fetch before the record with this index."""
        middle = self.records[at].offset
        return (
            self._replace(end=middle, records=self.records[:at]),
            self._replace(start=middle, records=self.records[at:]),
        )


class Feed(ConsumerRebalanceListener):  # type: ignore[misc]
    """Never trusts the group's offsets: `locate` says where each partition is to be read from.

    What the log no longer has comes from the archive.
    """

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        topic: str,
        archive: Archive,
        locate: Callable[[list[int]], Awaitable[list[int]]],
    ) -> None:
        self.consumer = consumer
        self.topic = topic
        self.positions: dict[int, int] = {}
        self.assigned = False
        self._archive, self._locate = archive, locate
        self._may_fetch = cluster_of(consumer).may_fetch
        self._archived: dict[int, AsyncIterator[Fetch]] = {}  # while behind the log's start
        self._unlocated: set[int] = set()
        self._heard: dict[int, float] = {}
        self._held: dict[int, Fetch] = {}  # fetched, but not handed over yet

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.assigned = False
        self.positions.clear()
        self._held.clear()
        self._archived.clear()
        self._unlocated.clear()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.assigned = True
        self.consumer.pause(*assigned)
        self._unlocated = {place.partition for place in assigned}

    def relocate(self, partitions: Iterable[int]) -> None:
        """Forget what was fetched from these partitions, and ask again where they stand."""
        for partition in list(partitions):
            if self.positions.pop(partition, None) is not None:
                self._unlocated.add(partition)

    @property
    def located(self) -> bool:
        return self.assigned and not self._unlocated

    async def poll(self) -> list[Fetch]:
        """Whatever has arrived, and an empty fetch for each partition that has been quiet.

        The empty ones let the caller notice that Redis has lost data, and step over a gap.
        """
        self.fetch_ahead()
        if self._unlocated:
            await self._seek(sorted(self._unlocated))
        self._held = {p: fetch for p, fetch in self._held.items() if p in self.positions}
        self._archived = {p: rest for p, rest in self._archived.items() if p in self.positions}
        await self._read_archive()
        try:
            arrived = await self._get_more()
        except OffsetOutOfRangeError, NoOffsetForPartitionError:
            self.relocate(self.positions)
            return []
        records = {place.partition: some for place, some in arrived.items()}
        now, fetches = time.monotonic(), []
        for partition, start in list(self.positions.items()):
            if partition in self._held:
                fetch = self._held.pop(partition)
            elif some := records.get(partition):
                fetch = Fetch(partition, start, some[-1].offset + 1, some)
            elif now - self._heard[partition] >= _QUIET_SECONDS:
                end = await self.consumer.position(TopicPartition(self.topic, partition))
                fetch = Fetch(partition, start, end, ())
            else:
                continue
            self.positions[partition], self._heard[partition] = fetch.end, now
            fetches.append(fetch)
        return self._in_step(fetches)

    def fetch_ahead(self) -> None:
        """Ask for the next poll's records. Call it shortly before that poll.

        Only a backlog is fetched sooner. Otherwise the answer would hold one record or two, and
        all that came during a batch would miss the next one.
        """
        self._may_fetch.set()

    async def _read_archive(self) -> None:
        for partition, rest in list(self._archived.items()):
            if partition not in self._held and partition in self._archived:
                fetch = await anext(rest, None)
                if self._archived.get(partition) is not rest:  # it was revoked meanwhile
                    continue
                if fetch:
                    self._held[partition] = fetch
                else:
                    del self._archived[partition]
                    self.relocate([partition])

    async def _from_archive(self, partition: int, start: int, end: int) -> AsyncIterator[Fetch]:
        async for records, reached in self._archive.read(partition, start, end):
            yield Fetch(partition, start, reached, records, log_start=end)
            start = reached

    async def _get_more(self) -> dict[TopicPartition, list[ConsumerRecord]]:
        free = [TopicPartition(self.topic, p) for p in self.positions if p not in self._held]
        found: dict[TopicPartition, list[ConsumerRecord]] = {}
        if not self._held:
            found = await self.consumer.getmany(timeout_ms=250, max_records=BATCH_RECORDS)
        elif free:
            found = await self.consumer.getmany(*free, max_records=BATCH_RECORDS)
        if 0 < sum(map(len, found.values())) < _FEW_RECORDS:
            self._may_fetch.clear()
        return found

    def _in_step(self, fetches: list[Fetch]) -> list[Fetch]:
        """Hold back what lies past the next few versions.

        So a rebuild commits as it goes, and its partitions use each version while it is compiled.
        """
        activations = [_activations(fetch) for fetch in fetches]
        versions = sorted({version for own in activations for _, version in own})
        if len(versions) <= _VERSIONS_AT_ONCE:
            return fetches
        # A version that is announced again can come after newer ones, and must not be waited for.
        bound = max(versions[_VERSIONS_AT_ONCE], min(own[0][1] for own in activations if own) + 1)
        for n, own in enumerate(activations):
            if later := [at for at, version in own if version >= bound]:
                fetches[n], rest = fetches[n].cut(later[0])
                self.positions[rest.partition], self._held[rest.partition] = rest.start, rest
        return fetches

    def lag(self, partition: int) -> int:
        """How many offsets the broker was ahead at the last fetch."""
        end = self.consumer.last_stable_offset(TopicPartition(self.topic, partition))
        return max(0, (end or 0) - self.positions[partition])

    async def _seek(self, partitions: list[int]) -> None:
        places = [TopicPartition(self.topic, partition) for partition in partitions]
        offsets = await self._locate(partitions)
        firsts = await self.consumer.beginning_offsets(places)
        ends = await self.consumer.end_offsets(places)
        for place, offset in zip(places, offsets, strict=True):
            partition, first = place.partition, firsts[place]
            archived = offset < first and await self._archive.holds(partition, offset, first)
            check_within(place, offset, 0 if archived else first, ends[place])
            if partition not in self._unlocated:
                continue
            self._unlocated.remove(partition)
            self._held.pop(partition, None)
            self._archived.pop(partition, None)
            self.positions[partition], self._heard[partition] = offset, 0.0
            self.consumer.seek(place, max(offset, first))
            if archived:
                self.consumer.pause(place)
                self._archived[partition] = self._from_archive(partition, offset, first)
            else:
                self.consumer.resume(place)


def _activations(fetch: Fetch) -> list[tuple[int, int]]:
    """The index and the version of each record that looks like one. Only speed depends on it."""
    keyless = ((n, record) for n, record in enumerate(fetch.records) if record.key is None)
    found = ((n, _ACTIVATION.match(record.value or b"")) for n, record in keyless)
    return [(n, int(match[1])) for n, match in found if match]


def check_within(place: TopicPartition, offset: int, first: int, end: int) -> None:
    where = f"{place.topic} partition {place.partition} was applied up to offset {offset}"
    if offset < first:
        raise TutorError(
            f"{where}, but retention has removed everything before {first}, and the archive "
            "lacks it. Restore a Redis backup taken since then, or start afresh under a new "
            "KST_TUTOR_PREFIX"
        )
    if offset > end:
        raise TutorError(
            f"{where}, but the log ends at {end}: Kafka has lost records. Restore the topic, "
            "or start afresh under a new KST_TUTOR_PREFIX"
        )
