"""How a deployment stands. A few round trips, whatever its size, so it can be polled."""

import time
from collections import Counter
from typing import Any, TypedDict

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from streams.agents.refit import last_refit
from streams.archive.schedule import Erasures, erasures
from streams.kafka.clients import open_consumer
from streams.kafka.continuity import next_record
from streams.kafka.retention import kept_past
from streams.registry.versions import Version
from streams.store.checkpoint import OUTCOMES, Checkpoint
from streams.system import System


class Lag(TypedDict):
    """How far the workers are behind the log.

    Attributes:
        events: offsets not applied yet. A producer's transaction markers take an offset each.
        seconds: the age, by its Kafka timestamp, of the record that is next in line.
    """

    events: int
    seconds: float


class PartitionStatus(TypedDict):
    """Where one partition stands.

    Attributes:
        problem: why no worker can go on with the partition, if none can.
    """

    partition: int
    applied: int
    published: int
    end: int
    lag: Lag
    rebuilding: bool
    problem: str | None


class CourseStatus(TypedDict):
    """One course's versions and last refit.

    Attributes:
        active: the versions in use on the home partitions; several while a new one spreads.
    """

    latest: int
    active: list[int]
    pinned: bool
    last_refit: dict[str, Any] | None


class Status(TypedDict):
    """A whole deployment, ready for JSON.

    Attributes:
        inputs: the records consumed. `counts` gives each of them exactly one outcome.
        kept_too_long: the output topics that keep records past the deadline for erasures.
    """

    prefix: str
    lag: Lag
    rebuilding: bool
    inputs: int
    counts: dict[str, int]
    erasures: Erasures
    kept_too_long: list[str]
    courses: dict[str, CourseStatus]
    partitions: list[PartitionStatus]


async def status(system: System) -> Status:
    """The whole deployment, from any process. The result is ready for `json.dumps`."""
    numbers = await system.partitions()
    await system.journal.catch_up()
    # Each of these only grows, so in this order a moving worker causes no false alarm.
    published = dict(system.journal.published)
    checkpoints = await system.store.checkpoints(numbers)
    ends = await system.offsets.ends(system.topics.responses, numbers)

    ages = await _ages(system, {p: (checkpoints[p].offset, ends[p]) for p in numbers})
    partitions: list[PartitionStatus] = [
        {
            "partition": p,
            "applied": checkpoints[p].offset,
            "published": published.get(p, 0),
            "end": ends[p],
            "lag": {"events": max(0, ends[p] - checkpoints[p].offset), "seconds": ages[p] or 0.0},
            "rebuilding": checkpoints[p].offset < published.get(p, 0),
            "problem": _problem(max(checkpoints[p].offset, published.get(p, 0)), ends[p], ages[p]),
        }
        for p in numbers
    ]
    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    for checkpoint in checkpoints:
        counts.update(checkpoint.counts)
    homes = checkpoints[: system.store.origin.homes]
    outputs = list(system.topics.outputs.values())
    return {
        "prefix": system.settings.prefix,
        "lag": {
            "events": sum(p["lag"]["events"] for p in partitions),
            "seconds": max(p["lag"]["seconds"] for p in partitions),
        },
        "rebuilding": any(p["rebuilding"] for p in partitions),
        "inputs": counts.total(),
        "counts": dict(counts),
        "erasures": erasures(system, checkpoints),
        "kept_too_long": await kept_past(system.client, outputs, system.settings.erase_seconds),
        "courses": {
            course: await _course(system, latest, homes)
            for course, latest in sorted(system.journal.versions.latest.items())
        },
        "partitions": partitions,
    }


async def _course(system: System, latest: Version, homes: list[Checkpoint]) -> CourseStatus:
    course = latest.intent.course_id
    return {
        "latest": latest.number,
        "active": sorted(
            {checkpoint.versions[course] for checkpoint in homes if course in checkpoint.versions}
        ),
        "pinned": course in system.journal.versions.pinned,
        "last_refit": await last_refit(system, course),
    }


def _problem(reached: int, end: int, age: float | None) -> str | None:
    if reached > end:
        return f"the log ends at {end}, but had reached {reached}: Kafka has lost records"
    if age is None:
        return "retention has removed records that Redis lacks; restore a newer Redis backup"
    return None


async def _ages(system: System, spans: dict[int, tuple[int, int]]) -> dict[int, float | None]:
    """The age of each partition's first record between two offsets. None if the start is gone."""
    ages: dict[int, float | None] = dict.fromkeys(spans, 0.0)
    topic, now = system.topics.responses, time.time()
    waiting = {TopicPartition(topic, p): span for p, span in spans.items() if span[0] < span[1]}
    if not waiting:
        return ages
    async with open_consumer(system.settings, fetch_max_wait_ms=10) as consumer:
        consumer.assign(list(waiting))
        for place, (start, _) in waiting.items():
            consumer.seek(place, start)
        for place, (_, end) in waiting.items():
            try:
                stamp = (
                    record.timestamp if (record := await next_record(consumer, place, end)) else -1
                )
                ages[place.partition] = round(max(0.0, now - stamp / 1000), 3) if stamp > 0 else 0.0
            except OffsetOutOfRangeError:
                partition, start = place.partition, spans[place.partition][0]
                [first] = await system.offsets.firsts(topic, [partition])
                ages[partition] = (
                    0.0 if await system.archive.holds(partition, start, first) else None
                )
            consumer.pause(place)
    return ages
