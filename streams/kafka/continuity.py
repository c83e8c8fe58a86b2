"""Telling whether the log still is the one that was applied.

A log that has lost its end and grown again has the same offsets for other records. So a checkpoint
remembers its last record, which is looked up whenever that may have happened.
"""

from collections.abc import Mapping
from contextlib import suppress
from zlib import crc32

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from kst_core.errors import TutorError
from streams.kafka.clients import open_consumer
from streams.kafka.unpacking import leader_epoch
from streams.settings import Settings


def landmark(record: ConsumerRecord) -> list[int]:
    """The record's offset, and a checksum of its value."""
    return [record.offset, crc32(record.value or b"")]


async def check_landmarks(
    settings: Settings, topic: str, landmarks: Mapping[int, list[int]]
) -> dict[int, int]:
    """Raise unless each partition has its landmark, or has expired it. Returns their epochs."""
    places = {TopicPartition(topic, p): own for p, own in landmarks.items() if own}
    if not places:
        return {}
    async with open_consumer(
        settings, fetch_max_wait_ms=10, max_partition_fetch_bytes=1
    ) as consumer:
        consumer.assign(list(places))
        for place, (offset, _) in places.items():
            consumer.seek(place, offset)
        epochs, ends = {}, await consumer.end_offsets(list(places))
        for place, (offset, _) in places.items():
            with suppress(OffsetOutOfRangeError):
                record = await next_record(consumer, place, ends[place])
                if record is None or landmark(record) != places[place]:
                    raise TutorError(
                        f"{topic} partition {place.partition} no longer has the record that was "
                        f"applied at offset {offset}: Kafka has lost records. Restore the topic, "
                        "or start afresh under a new KST_TUTOR_PREFIX"
                    )
                epochs[place.partition] = leader_epoch(record)
            consumer.pause(place)
    return epochs


async def next_record(
    consumer: AIOKafkaConsumer, place: TopicPartition, end: int
) -> ConsumerRecord | None:
    """The next record, or None if there is none between the consumer's position and `end`."""
    while await consumer.position(place) < end:
        for record in (await consumer.getmany(place, timeout_ms=100, max_records=1)).get(place, ()):
            return record
    return None
