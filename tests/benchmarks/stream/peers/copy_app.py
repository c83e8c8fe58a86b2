"""The floor: aiokafka copies each record to two topics, unread, and awaits the acknowledgements."""

import asyncio
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

servers, prefix, _, _ = sys.argv[1:]


async def copy(producer, records, topic, partition):
    batch = producer.create_batch()
    for record in records:
        assert batch.append(timestamp=None, key=record.key, value=record.value)
    return await producer.send_batch(batch, f"{prefix}.{topic}", partition=partition)


async def main():
    consumer = AIOKafkaConsumer(
        f"{prefix}.responses",
        bootstrap_servers=servers,
        group_id=prefix,
        auto_offset_reset="earliest",
        session_timeout_ms=45_000,
        fetch_max_wait_ms=100,
        max_partition_fetch_bytes=256 * 1024,
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=servers, enable_idempotence=True, max_batch_size=1_000_000
    )
    async with producer, consumer:
        while True:
            fetched = await consumer.getmany(timeout_ms=200, max_records=4000)
            acknowledgements = [
                await copy(producer, records, topic, place.partition)
                for place, records in fetched.items()
                for topic in ("mastery", "recommendations")
            ]
            await asyncio.gather(*acknowledgements)


uvloop.run(main())
