"""The worker's pipeline, run over the log into another key space."""

import re
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition

from kst_core.engine.model import Model
from kst_core.errors import TutorError
from streams.kafka.clients import open_consumer
from streams.kafka.describe import describe
from streams.kafka.feed import Feed, Fetch, check_within
from streams.kafka.publisher import Message, Publisher
from streams.kafka.topics import OUTPUT_OF, Topics, create_missing
from streams.ops.learners import pending_erasures
from streams.ops.models import version_numbered
from streams.pipeline.batch import Batch
from streams.pipeline.run import Models, Pipeline
from streams.registry.catalog import Catalog
from streams.registry.versions import Activation, Logics
from streams.replay.space import Space
from streams.settings import PREFIX_PATTERN
from streams.system import System


class WhatIf:
    """The catalog's models, with one in place of every version of its course."""

    def __init__(self, catalog: Catalog, chosen: Model) -> None:
        self._catalog, self._chosen = catalog, chosen

    @property
    def logics(self) -> Logics:
        return self._catalog.logics

    async def model(self, number: int) -> Model:
        if (await self._catalog.version(number)).intent.course_id == self._chosen.id:
            return self._chosen
        return await self._catalog.model(number)

    async def vouch_for(self, activation: Activation) -> bool:
        return await self._catalog.vouch_for(activation)

    async def course_ids_by_alias(self, active: Mapping[str, int]) -> dict[str, str]:
        return await self._catalog.course_ids_by_alias(active)


class ReplaySink:
    """Publishes to another prefix's topics, or nowhere.

    Args:
        topics: for each output that is wanted, its topic and that one's partition count.
        leaving: the learners whose erasure is in the log, but perhaps not yet in Redis.

    Attributes:
        observers: called with the number of offsets in each committed batch.
    """

    def __init__(
        self, publisher: Publisher, topics: Mapping[str, tuple[str, int]], leaving: set[str]
    ) -> None:
        self.observers: list[Callable[[int], None]] = []
        self._publisher, self._topics, self._leaving = publisher, topics, leaving

    def published(self, partition: int) -> int:
        return 0 if self._topics else sys.maxsize

    async def publish(self, batches: Sequence[Batch]) -> None:
        """Publish the learners' records.

        Forwards are left out since they are in the log already, and rejected records since they may
        quote erased learners.
        """
        outbox: defaultdict[tuple[str, int], list[Message]] = defaultdict(list)
        for batch in batches:
            hidden = {who.encode() for who in batch.withheld | self._leaving}
            for name, (topic, size) in self._topics.items():
                outbox[topic, batch.fetch.partition % size] += [
                    (key, value, time)
                    for key, value, time in batch.outputs.get(name, ())
                    if key not in hidden or orjson.loads(value or b"")["type"] == "erased"
                ]
        if outbox:
            await self._publisher.send(outbox)

    def committed(self, fetch: Fetch) -> None:
        for observer in self.observers:
            observer(fetch.end - fetch.start)


class Replay:
    """Follows live and never passes it: were it ahead, a switch would lose outputs."""

    def __init__(
        self,
        system: System,
        space: Space,
        models: Models,
        sink: ReplaySink,
        consumer: AIOKafkaConsumer,
    ) -> None:
        self.system, self.space, self.models, self.sink = system, space, models, sink
        self._pipeline = Pipeline(space, models, sink)
        self._feed = Feed(consumer, system.topics.responses, system.archive, self._locate)

    async def live_offsets(self, partitions: Sequence[int]) -> dict[int, int]:
        checkpoints = await self.system.store.checkpoints(partitions)
        return {
            partition: checkpoint.offset
            for partition, checkpoint in zip(partitions, checkpoints, strict=True)
        }

    async def remaining(self, targets: Mapping[int, int]) -> dict[int, int]:
        """How far each partition is short of its target. Raises if the log has lost that part."""
        topic, offsets = self._feed.topic, self.system.offsets
        starts = zip(targets, await self._locate(list(targets)), strict=True)
        behind = {partition: start for partition, start in starts if start < targets[partition]}
        if behind:
            spans = await offsets.firsts(topic, behind), await offsets.ends(topic, behind)
            for (partition, start), first, end in zip(behind.items(), *spans, strict=True):
                # The worker's remedy, a newer backup, would not help a replay.
                if start < first and not await self.system.archive.holds(partition, start, first):
                    raise TutorError(
                        f"the log no longer reaches back far enough: {topic} partition {partition} "
                        f"is needed from offset {start}, but retention has removed everything "
                        f"before {first}, and the archive lacks it. Nothing can be recomputed; "
                        "rely on Redis backups"
                    )
                check_within(TopicPartition(topic, partition), targets[partition], 0, end)
        return {partition: targets[partition] - start for partition, start in behind.items()}

    async def advance(self, targets: Mapping[int, int]) -> None:
        """Apply each partition's records up to exactly its target, an offset that live has had."""
        feed = self._feed
        behind = {p: TopicPartition(feed.topic, p) for p in await self.remaining(targets)}
        if behind:
            feed.consumer.assign(list(behind.values()))
            feed.on_partitions_assigned(list(behind.values()))
        while behind:
            await self.space.require_room(list(behind))
            fetches = [_cut(fetch, targets[fetch.partition]) for fetch in await feed.poll()]
            stale = (await self._pipeline.process(fetches)).stale
            feed.relocate(stale)
            for fetch in fetches:
                if fetch.partition not in stale and fetch.end >= targets[fetch.partition]:
                    feed.consumer.pause(behind.pop(fetch.partition))
                    del feed.positions[fetch.partition]

    async def _locate(self, partitions: list[int]) -> list[int]:
        return [checkpoint.offset for checkpoint in await self.space.checkpoints(partitions)]


@asynccontextmanager
async def open_replay(system: System, space: Space) -> AsyncIterator[Replay]:
    """Check the key space's plan, and build what it needs."""
    plan, catalog = space.plan, system.catalog
    models: Models = catalog
    if plan.version is not None:
        version = await version_numbered(system, plan.version)
        inventory = await catalog.inventory(catalog.versions.latest[version.intent.course_id])
        course = await catalog.course(version)
        inventory = inventory.extended(course)  # with that version's ids
        models = WhatIf(catalog, await catalog.build(version, inventory, course))
    sink = ReplaySink(system.publisher, {}, set())
    if plan.outputs is not None:
        topics = await _create_outputs(system, plan.outputs)
        sink = ReplaySink(system.publisher, topics, await pending_erasures(system))
    async with open_consumer(system.settings, fetch_max_wait_ms=10) as consumer:
        yield Replay(system, space, models, sink, consumer)


def _cut(fetch: Fetch, target: int) -> Fetch:
    if fetch.end <= target:
        return fetch
    records = [record for record in fetch.records if record.offset < target]
    return fetch._replace(end=max(fetch.start, target), records=records)


async def _create_outputs(system: System, prefix: str) -> dict[str, tuple[str, int]]:
    if not re.fullmatch(PREFIX_PATTERN, prefix):
        raise TutorError(f"{prefix!r} cannot be a prefix: use letters, digits, '.', '_' and '-'")
    theirs = Topics(prefix)
    if await describe(system.client, [theirs.responses]):
        raise TutorError(
            f"{prefix!r} is the prefix of a live deployment, whose subscribers would take the "
            "replay's outputs for real ones; choose a prefix that nothing else uses"
        )
    names = {name: theirs.outputs[name] for name in OUTPUT_OF.values()}
    wanted = theirs.wanted(system.store.origin.homes, system.settings.erase_seconds)
    found = await create_missing(system.client, {name: wanted[name] for name in names.values()})
    return {source: (name, found[name].partitions) for source, name in names.items()}
