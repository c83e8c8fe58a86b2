"""Writing one partition of the archive.

Each writer fences the one before it, and only then reads the manifest. So a writer that was frozen
cannot bring back a block that a later purge has removed.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, ConsumerRecord

from kst_core.errors import TutorError
from streams.archive.blocks import BLOCK, MANIFEST, Block, Extent, Manifest, Row, pack, unpack
from streams.archive.scrub import Scrubber
from streams.kafka.clients import REQUEST_SECONDS, client_options, let_go, read_range
from streams.kafka.cluster import Cluster
from streams.kafka.offsets import trim, written_end
from streams.system import System

BLOCK_BYTES = 400_000  # before compression. A larger record gets a block to itself
EXTENT_BYTES = 4 * 2**20  # after compression
_LONGEST_KEY = 4096  # nothing reads a key, and a longer one might not fit into a block
_ROW_BYTES = 24  # besides the key and the value
_TRANSACTION_SECONDS = 4 * REQUEST_SECONDS


class Writer:
    def __init__(
        self, system: System, shard: int, producer: AIOKafkaProducer, manifest: Manifest
    ) -> None:
        self._system, self._shard, self._producer = system, shard, producer
        self._manifest = manifest

    async def append(self, partition: int, end: int, scrubber: Scrubber) -> None:
        """Archive the log up to `end`. What retention has removed unarchived leaves a gap."""
        system, log = self._system, self._system.topics.responses
        [first] = await system.offsets.firsts(log, [partition])
        start = max(first, 0, *(extent.end for extent in self._manifest.of(partition)))
        if start >= end:
            return
        records = read_range(system.settings, log, partition, start, end)
        blocks, reached = list[bytes](), start
        async for rows, stop in _in_blocks(records, end):
            blocks.append(pack(scrubber.block(partition, reached, stop, rows)))
            reached = stop
            if reached == end or sum(map(len, blocks)) >= EXTENT_BYTES:
                await self._commit(partition, start, reached, blocks)
                blocks, start = [], reached

    async def rewrite(self, purge: float, scrubber: Scrubber) -> None:
        """Move every extent to the topic's end, scrubbed, and drop all that comes before them.

        Clean ones move too, because what an interrupted writer left between them may not be clean.
        """
        system, archive, manifest = self._system, self._system.archive, self._manifest
        if manifest.purge != purge:
            manifest.purge = purge
            manifest.purged_from = await written_end(system.client, archive.topic, self._shard)
        while manifest.extents and (old := manifest.extents[0]).first < manifest.purged_from:
            blocks = [_scrubbed(old, each, scrubber) for each in await archive.blocks(old)]
            del manifest.extents[0]
            await self._commit(old.partition, old.start, old.end, blocks)
            await self._drop_before(manifest.extents[0].first)
        await self._drop_before(manifest.purged_from)

    async def _commit(self, partition: int, start: int, end: int, blocks: Sequence[bytes]) -> None:
        async with asyncio.timeout(_TRANSACTION_SECONDS):
            await self._producer.begin_transaction()
            acks = await asyncio.gather(*[await self._send(BLOCK, block) for block in blocks])
            size = sum(map(len, blocks))
            self._list(Extent(partition, start, end, acks[0].offset, acks[-1].offset + 1, size))
            await (await self._send(MANIFEST, pack(self._manifest)))
            await self._producer.commit_transaction()
            await _until_settled(self._system, self._shard)

    def _list(self, new: Extent) -> None:
        """Add an extent to the manifest.

        To keep that short, it joins the last extent if that is small and no purge has to move it.
        """
        extents = self._manifest.extents
        if (
            extents
            and (last := extents[-1]).first >= self._manifest.purged_from
            and (last.partition, last.end) == (new.partition, new.start)
            and last.size + new.size <= EXTENT_BYTES
        ):
            last.end, last.stop, last.size = new.end, new.stop, last.size + new.size
        else:
            extents.append(new)

    async def _send(self, key: bytes, value: bytes) -> asyncio.Future[ConsumerRecord]:
        topic = self._system.archive.topic
        ack: asyncio.Future[ConsumerRecord] = await self._producer.send(
            topic, value, key, partition=self._shard
        )
        return ack

    async def _drop_before(self, offset: int) -> None:
        await trim(self._system.client, self._system.archive.topic, self._shard, offset)


@asynccontextmanager
async def open_writer(system: System, shard: int) -> AsyncIterator[Writer]:
    """After a failure, the writer is of no further use."""
    producer = AIOKafkaProducer(
        **client_options(system.settings),
        transactional_id=f"{system.archive.topic}-{shard}",
        transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
    )
    Cluster.adopt(producer.client)
    try:
        await _start(producer)
        async with asyncio.timeout(_TRANSACTION_SECONDS):
            await _until_settled(system, shard)
        yield Writer(system, shard, producer, await system.archive.manifest(shard))
    finally:
        await let_go(producer.stop())
        await let_go(producer.client.close())


async def _start(producer: AIOKafkaProducer) -> None:
    try:
        async with asyncio.timeout(2 * REQUEST_SECONDS):
            await producer.start()
    except TimeoutError:
        raise TutorError(
            "Kafka names no coordinator for the archive's transactions. With fewer than three "
            "brokers, lower transaction.state.log.replication.factor and "
            "transaction.state.log.min.isr to their number. Otherwise try again"
        ) from None


async def _until_settled(system: System, shard: int) -> None:
    """Readers see a transaction's end a moment after its coordinator has confirmed it."""
    topic = system.archive.topic
    written = await written_end(system.client, topic, shard)
    while await system.offsets.ends(topic, [shard]) < [written]:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def _in_blocks(
    records: AsyncIterator[ConsumerRecord], end: int
) -> AsyncIterator[tuple[list[Row], int]]:
    """The rows of each block, and the offset that it reaches."""
    rows, filled = list[Row](), 0
    async for record in records:
        key = record.key and record.key[:_LONGEST_KEY]
        size = _ROW_BYTES + len(key or b"") + len(record.value or b"")
        if rows and filled + size > BLOCK_BYTES:
            yield rows, record.offset
            rows, filled = [], 0
        rows.append(Row(record.offset, record.timestamp, key, record.value))
        filled += size
    yield rows, end


def _scrubbed(extent: Extent, stored: bytes, scrubber: Scrubber) -> bytes:
    if not scrubber.must_change(block := unpack(stored, Block)):
        return stored
    return pack(scrubber.block(extent.partition, block.start, block.end, block.rows))
