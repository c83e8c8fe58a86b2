"""Everything that Kafka and Redis hold under a prefix, decoded with none of the product's code."""

from compression import zstd
from typing import NamedTuple

import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

INTERNAL = "responses", "archive", "models", "marks"


class Kept(NamedTuple):
    """A message that can be pickled."""

    partition: int
    offset: int
    timestamp: int
    value: bytes | None

    @classmethod
    def of(cls, message):
        return cls(message.partition(), message.offset(), message.timestamp()[1], message.value())


def whole_topic(kafka, topic, partitions=None):
    """Every committed message, each partition's in order."""
    own = {"group.id": "checker", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(kafka | own | {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 20})
    try:
        unread = set(partitions or consumer.list_topics(topic, 60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unread])
        while unread:
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    if message.partition() in unread:
                        yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
    finally:
        consumer.close()


def in_kafka(deployment, topics=INTERNAL):
    """The bytes of each record, those of aborted transactions too."""
    kafka = deployment.kafka | {"isolation.level": "read_uncommitted"}
    for topic in topics:
        for message in whole_topic(kafka, f"{deployment.prefix}.{topic}"):
            value = message.value() or b""
            if topic == "archive":
                value = zstd.decompress(value[1:])
            yield b" ".join([message.key() or b"", value, repr(message.headers()).encode()])


def in_redis(deployment, server=None):
    """The bytes of each key with its contents."""
    server = server or redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])
    read = {
        b"hash": lambda key: [part for pair in server.hgetall(key).items() for part in pair],
        b"set": server.smembers,
        b"zset": lambda key: server.zrange(key, 0, -1),
        b"string": lambda key: [server.get(key) or b""],
        b"none": lambda key: [],
    }
    for key in server.scan_iter(f"{deployment.prefix}:*", 10_000):
        yield b" ".join([key, *read[server.type(key)](key)])


def everything(deployment):
    return b"\n".join([*in_kafka(deployment), *in_redis(deployment)])
