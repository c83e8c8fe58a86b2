"""Following one of the topics."""

from collections.abc import AsyncGenerator

import orjson
from aiokafka import TopicPartition

from kst_core.errors import TutorError
from streams.kafka.clients import open_consumer
from streams.system import System


def resolve_topic(system: System, name: str) -> str:
    """A topic's full name, given that or the part after the prefix."""
    short = {topic.removeprefix(f"{system.settings.prefix}."): topic for topic in system.sizes}
    if name not in short and name not in system.sizes:
        raise TutorError(
            f"there is no topic {name!r} under the prefix {system.settings.prefix!r}; "
            f"choose one of {', '.join(sorted(short))}"
        )
    return short.get(name, name)


async def follow(
    system: System, topic: str, last: int, to_end: bool
) -> AsyncGenerator[list[bytes]]:
    """Each partition's `last` records and then new ones, one JSON value each.

    The first list is empty, and says "listening".
    """
    partitions = range(system.sizes[topic])
    places = [TopicPartition(topic, partition) for partition in partitions]
    ends = dict(zip(places, await system.offsets.ends(topic, partitions), strict=True))
    firsts = await system.offsets.firsts(topic, partitions)
    async with open_consumer(system.settings) as consumer:
        consumer.assign(places)
        for place, first in zip(places, firsts, strict=True):
            consumer.seek(place, max(first, ends[place] - last))
        yield []
        while not to_end or any([await consumer.position(p) < ends[p] for p in places]):
            for place, records in (await consumer.getmany(timeout_ms=200)).items():
                yield [_one_line(r.value) for r in records if not to_end or r.offset < ends[place]]


def _one_line(value: bytes | None) -> bytes:
    """Anyone can write to the responses topic. What is not JSON comes out as a JSON string."""
    try:
        orjson.loads(value or b"")
    except orjson.JSONDecodeError:
        return orjson.dumps(value.decode(errors="replace") if value else None)
    return b" ".join((value or b"").splitlines())
