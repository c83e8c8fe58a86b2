"""The deployment that release 0.1.0 left, put back on real servers under another prefix."""

import gzip
import json
from base64 import b64decode
from functools import cache
from pathlib import Path

import redis
from confluent_kafka import Producer

from streams.kafka.clients import open_cluster
from streams.kafka.topics import Topics, create_missing

HERE = Path(__file__).parent
PARTITIONS = 2


@cache
def released():
    return json.loads(gzip.decompress((HERE / "deployment.json.gz").read_bytes()))


async def restore(deployment):
    """Every record gets its old offset. Only the topics' ids differ, which Kafka chooses."""
    topics = Topics(deployment.prefix)
    async with open_cluster(deployment.settings) as client:
        found = await create_missing(client, topics.wanted(PARTITIONS, 30 * 86_400))
    origin = json.loads(released()["topics"]["marks"][0][-1])

    def renamed(text):
        text = text.replace(origin["topic_id"], found[topics.responses].id)
        return text.replace(origin["models_id"], found[topics.models].id)

    producer = Producer(deployment.kafka | {"enable.idempotence": True})
    for name, messages in released()["topics"].items():
        for partition, time, key, value in messages:
            producer.produce(
                f"{deployment.prefix}.{name}", renamed(value), key, partition, timestamp=time
            )
    assert not producer.flush(60)
    backup = {
        deployment.prefix + key.removeprefix("tutor"): renamed(value)
        if type(value) is str
        else value
        for key, value in released()["redis"].items()
    }
    restore_redis(deployment, backup)
    return backup


def restore_redis(deployment, backup):
    with redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"]) as server:
        change = server.pipeline()
        for key in server.scan_iter(f"{deployment.prefix}:*", 10_000):
            change.delete(key)
        for key, value in backup.items():
            if isinstance(value, dict):
                change.hset(key, mapping={field: b64decode(v) for field, v in value.items()})
            elif isinstance(value, list):
                change.sadd(key, *value)
            else:
                change.set(key, value)
        change.execute()
