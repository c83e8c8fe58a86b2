"""Unpacking whatever a broker has accepted, in bounded memory.

aiokafka inflates a batch whole, however large it gets, and gives up on a header name that is not
UTF-8. Either would stop every reader of the topic for good. So its two classes that unpack a fetch
are replaced here. An ordinary batch still goes through its compiled parser.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import suppress
from typing import IO, Any, NamedTuple

import lz4.frame
import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.codec import snappy_decode
from aiokafka.consumer import fetcher
from aiokafka.record.memory_records import MemoryRecords

_FETCH_BYTES = 8 * 2**20  # once one partition's records have so many, the rest is fetched again
_LONGEST = 2 * 2**20  # a compressed key or value is cut here, far past the size of any event
_PREFIX = struct.Struct(">qi")  # of a batch in any format: its first offset, and the rest's length
_HEADER = struct.Struct(">qiibIhiqqqhii")
_CODEC, _APPEND_TIME = 7, 8  # bits of the attributes
_INFLATERS: dict[int, Callable[[bytes], Any]] = {
    0: io.BytesIO,
    1: lambda data: gzip.open(io.BytesIO(data)),  # noqa: SIM115
    2: lambda data: io.BytesIO(snappy_decode(data)),  # snappy inflates at most 22 times
    3: lambda data: lz4.frame.open(io.BytesIO(data)),
    4: lambda data: zstd.open(io.BytesIO(data)),
}


def install() -> None:
    """Make every consumer of this process unpack its fetches with the classes below."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Batches, _PartitionRecords


def leader_epoch(record: ConsumerRecord) -> int:
    """The leader epoch under which a record was written. We keep it in the unused `checksum`."""
    return int(record.checksum)


class _Header(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: int


class _Record(NamedTuple):
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: tuple[()] = ()


class _Batches:
    """One partition's share of a fetch. Its last batch may be incomplete.

    Attributes:
        start: the offset that was asked for. The first batch may begin before it.
        room: how many more bytes may be unpacked.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0
        self.start, self.room, self.epoch = 0, _FETCH_BYTES, -1

    def size_in_bytes(self) -> int:
        return len(self._data)

    def has_next(self) -> bool:
        left = len(self._data) - self._at
        return self.room > 0 and left >= _PREFIX.size and left >= self._next_size()

    def next_batch(self) -> Any:
        raw = self._data[self._at : self._at + self._next_size()]
        self._at += len(raw)
        batch = MemoryRecords(raw).next_batch()
        return batch if batch.producer_id is None else _Batch(self, raw, batch)

    def _next_size(self) -> int:
        return int(_PREFIX.size + _PREFIX.unpack_from(self._data, self._at)[1])


class _Batch:
    """A batch in the format that Kafka has written since 0.11."""

    def __init__(self, fetch: _Batches, raw: bytes, parsed: Any) -> None:
        self._fetch, self._raw, self._parsed = fetch, raw, parsed
        self._header = _Header._make(_HEADER.unpack_from(raw))
        self.next_offset, fetch.epoch = parsed.next_offset, self._header.leader_epoch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parsed, name)

    def __next__(self) -> Any:
        return next(self._parsed)

    def __iter__(self) -> Iterator[Any]:
        """Use aiokafka's parser or, if that fails, our own. aiokafka skips any repeated record."""
        with suppress(Exception):
            if (whole := self._inflated()) is not None:
                yield from whole
                return
        yield from self._one_by_one()

    def _stream(self) -> IO[bytes]:
        stream: IO[bytes] = _INFLATERS[self._header.attributes & _CODEC](self._raw[_HEADER.size :])
        return stream

    def _inflated(self) -> Any:
        """The batch, decompressed for aiokafka's parser. None if it is too large."""
        header = self._header
        if not header.attributes & _CODEC:
            return self._parsed
        if len(body := self._stream().read(_LONGEST + 1)) > _LONGEST:
            return None
        self._fetch.room -= len(body)
        length = _HEADER.size - _PREFIX.size + len(body)
        plain = header._replace(length=length, attributes=header.attributes & ~_CODEC)
        return MemoryRecords(_HEADER.pack(*plain) + body).next_batch()

    def _one_by_one(self) -> Iterator[_Record]:
        """The records, without headers. Unreadable ones come out empty, and are rejected later."""
        fetch, offset = self._fetch, self._header.base_offset
        with suppress(Exception):
            stream = self._stream()
            for _ in range(self._header.records):
                if fetch.room <= 0:
                    self.next_offset = offset
                    return
                record = _read_record(_Reader(stream, _varint(stream)), self._header)
                if (offset := record.offset + 1) > fetch.start:
                    fetch.room -= len(record.key or b"") + len(record.value or b"")
                    yield record
            return
        for lost in range(offset, self.next_offset):
            yield _Record(lost, self._header.max_timestamp, 0, None, None)


class _Reader:
    """The bytes of one record."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self.left = stream, size

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.left or len(data := self._stream.read(size)) < size:
            raise EOFError
        self.left -= size
        return data

    def skip(self, size: int) -> None:
        for at in range(0, size, _LONGEST):
            self.read(min(size - at, _LONGEST))

    def field(self) -> bytes | None:
        if (size := _varint(self)) < 0:
            return None
        kept = self.read(min(size, _LONGEST))
        self.skip(size - len(kept))
        return kept


def _read_record(reader: _Reader, batch: _Header) -> _Record:
    reader.skip(1)  # attributes, of which there are none
    timestamp, offset = batch.first_timestamp + _varint(reader), batch.base_offset + _varint(reader)
    key, value, appended = reader.field(), reader.field(), batch.attributes & _APPEND_TIME != 0
    reader.skip(reader.left)
    return _Record(offset, batch.max_timestamp if appended else timestamp, appended, key, value)


def _varint(source: IO[bytes] | _Reader) -> int:
    """Seven bits in each byte, the lowest first, with the sign in the very lowest."""
    value = 0
    for shift in range(0, 70, 7):
        byte = source.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value >> 1 ^ -(value & 1)


# A ConsumerRecord's fields, in a class that is several times quicker to make and to free.
_Consumed: Any = msgspec.defstruct("Consumed", list(ConsumerRecord.__annotations__), gc=False)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, place: TopicPartition, batches: _Batches, *rest: Any) -> None:
        super().__init__(place, batches, *rest)
        batches.start = self.next_fetch_offset

    def _consumer_record(self, place: TopicPartition, record: Any) -> ConsumerRecord:
        return _Consumed(
            place.topic,
            place.partition,
            record.offset,
            record.timestamp,
            record.timestamp_type,
            record.key,
            record.value,
            self._records.epoch,
            -1,
            -1,
            record.headers,
        )
