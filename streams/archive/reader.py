"""Reading the part of the log that only the archive still has."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from aiokafka import ConsumerRecord
from aiokafka.errors import OffsetOutOfRangeError

from kst_core.errors import TutorError
from streams.archive.blocks import BLOCK, MANIFEST, Block, Extent, Manifest, unpack
from streams.kafka.clients import read_range
from streams.kafka.offsets import Offsets
from streams.kafka.topics import Topics
from streams.settings import Settings


class Archive:
    """The log's partition `p` is kept in the archive's partition `p % shards`."""

    def __init__(self, settings: Settings, offsets: Offsets, shards: int) -> None:
        topics = Topics(settings.prefix)
        self.topic, self.shards = topics.archive, shards
        self._log, self._settings, self._offsets = topics.responses, settings, offsets

    async def manifest(self, shard: int) -> Manifest:
        """The shard's last manifest. Only an aborted transaction's records can follow it."""
        window = 2
        while True:
            [end] = await self._offsets.ends(self.topic, [shard])
            [first] = await self._offsets.firsts(self.topic, [shard])
            start = max(first, end - window)
            with suppress(OffsetOutOfRangeError):  # a purge has trimmed the topic meanwhile
                if start < end and (found := await self._values(MANIFEST, shard, start, end)):
                    return unpack(found[-1], Manifest)
                if start == first and await self._offsets.ends(self.topic, [shard]) == [end]:
                    return Manifest()
                window *= 4

    async def holds(self, partition: int, start: int, end: int) -> bool:
        return (await self.manifest(partition % self.shards)).reach(partition, start) >= end

    async def blocks(self, extent: Extent) -> list[bytes]:
        """An extent's packed blocks. Raises `OffsetOutOfRangeError` if a purge has moved them."""
        found = await self._values(BLOCK, extent.partition % self.shards, extent.first, extent.stop)
        if sum(map(len, found)) != extent.size:
            raise self._damaged()
        return found

    async def read(
        self, partition: int, start: int, end: int
    ) -> AsyncIterator[tuple[list[ConsumerRecord], int]]:
        """A stretch of the log, block by block, each with the offset that it reaches.

        It ends early where the archive has a gap.
        """
        moved: Extent | None = None
        while start < end:
            extents = (await self.manifest(partition % self.shards)).of(partition)
            if not (extent := next((e for e in extents if e.start <= start < e.end), None)):
                return
            try:
                waiting = deque(await self.blocks(extent))
            except OffsetOutOfRangeError:
                if extent == moved:
                    raise self._damaged() from None
                moved = extent
                continue
            while waiting and start < end:
                if (block := unpack(waiting.popleft(), Block)).end > start:
                    records = block.records(self._log, partition, start, end)
                    start = min(block.end, end)
                    yield records, start

    async def _values(self, key: bytes, shard: int, start: int, end: int) -> list[bytes]:
        records = read_range(self._settings, self.topic, shard, start, end)
        return [record.value async for record in records if record.key == key]

    def _damaged(self) -> TutorError:
        return TutorError(
            f"{self.topic} lacks records that it had. Restore it with its offsets. Or delete it, "
            "and rely on Redis backups for what the log no longer has"
        )
