"""What the archive topic holds: blocks of the log's records, and manifests that list them.

Kafka cannot change a record, but it can drop all before an offset. So blocks are copied to the
topic's end without the erased learners, and the old ones are dropped. The last manifest of a
partition says which blocks count. It is written in one transaction with them.
"""

from compression import zstd
from dataclasses import dataclass
from typing import Literal

import msgspec
from aiokafka import ConsumerRecord

from kst_core.errors import TutorError

BLOCK, MANIFEST = b"block", b"manifest"  # the records' keys
FORMAT = 1

Outcome = Literal["skipped", "rejected", "erasures"]


class Row(msgspec.Struct, array_like=True):
    """One record of the log, without its headers.

    Attributes:
        removed: how the record counts, if only its offset is left. The `key` of an erasure is
            then the learner's hash.
    """

    offset: int
    timestamp: int = 0
    key: bytes | None = None
    value: bytes | None = None
    removed: Outcome | None = None


@dataclass
class Removed(ConsumerRecord):  # type: ignore[misc]
    """Stands in a fetch for a record that the archive no longer has."""

    outcome: Outcome


class Block(msgspec.Struct):
    """All the records of one partition from offset `start` up to `end`.

    Attributes:
        learners: the ids that they name, so that a purge need not read the others' records.
    """

    start: int
    end: int
    learners: list[str]
    rows: list[Row]

    def records(self, topic: str, partition: int, start: int, end: int) -> list[ConsumerRecord]:
        return [_record(topic, partition, row) for row in self.rows if start <= row.offset < end]


class Extent(msgspec.Struct, array_like=True):
    """Consecutive blocks, which a purge moves as one.

    Attributes:
        partition, start, end: the stretch of the log that they hold.
        first, stop: their offsets in the archive.
        size: their bytes.
    """

    partition: int
    start: int
    end: int
    first: int
    stop: int
    size: int


class Manifest(msgspec.Struct):
    """One partition of the archive.

    Attributes:
        extents: in the order in which they were written.
        purge, purged_from: when the latest purge was ordered, and the offset from which it has
            written. One that was interrupted goes on with the extents before that.
    """

    extents: list[Extent] = []
    purge: float = 0.0
    purged_from: int = 0

    def of(self, partition: int) -> list[Extent]:
        own = (extent for extent in self.extents if extent.partition == partition)
        return sorted(own, key=lambda extent: extent.start)

    def reach(self, partition: int, offset: int) -> int:
        """How far a partition is archived from this offset on, without a gap."""
        for extent in self.of(partition):
            if extent.start <= offset < extent.end:
                offset = extent.end
        return offset


def pack(stored: Block | Manifest) -> bytes:
    return bytes([FORMAT]) + zstd.compress(msgspec.msgpack.encode(stored))


def unpack[Packable: (Block, Manifest)](value: bytes, kind: type[Packable]) -> Packable:
    if value[0] > FORMAT:
        raise TutorError("the archive was written by a newer kst-tutor; upgrade this one")
    return msgspec.msgpack.decode(zstd.decompress(value[1:]), type=kind)


def _record(topic: str, partition: int, row: Row) -> ConsumerRecord:
    fields = topic, partition, row.offset, row.timestamp, 0, row.key, row.value, -1, -1, -1, ()
    return Removed(*fields, row.removed) if row.removed else ConsumerRecord(*fields)
