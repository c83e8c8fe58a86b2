"""How a deployment stands. A few round trips, whatever its size, so it can be polled."""

import time
from collections import Counter
from typing import Any, TypedDict

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from streams.kafka.clients import open_consumer
from streams.store.mark import OUTCOMES, Mark
from streams.system import System
from streams.versions import Version


class Lag(TypedDict):
    """Attributes:
    events: offsets not applied yet. A producer's transaction markers take an offset each.
    seconds: the age, by its Kafka timestamp, of the record that is next in line.
    """

    events: int
    seconds: float


class PartitionStatus(TypedDict):
    partition: int
    applied: int
    published: int
    end: int
    lag: Lag
    rebuilding: bool


class CourseStatus(TypedDict):
    """Attributes:
    active: the versions in use on the home partitions; several while a new one spreads.
    """

    latest: int
    active: list[int]
    pinned: bool
    last_refit: dict[str, Any] | None


class Status(TypedDict):
    """Attributes:
    inputs: the records consumed. `counts` gives each of them exactly one outcome.
    """

    prefix: str
    lag: Lag
    rebuilding: bool
    inputs: int
    counts: dict[str, int]
    courses: dict[str, CourseStatus]
    partitions: list[PartitionStatus]


async def status(system: System) -> Status:
    """The whole deployment, from any process. The result is ready for `json.dumps`."""
    numbers = await system.partitions()
    await system.journal.catch_up()
    # Each of these only grows, so in this order a moving worker causes no false alarm.
    published = dict(system.journal.published)
    marks = await system.store.marks(numbers)
    ends = await system.ends(system.topics.responses, numbers)

    ages = await _ages(system, {p: (marks[p].offset, ends[p]) for p in numbers})
    partitions: list[PartitionStatus] = [
        {
            "partition": p,
            "applied": marks[p].offset,
            "published": published.get(p, 0),
            "end": ends[p],
            "lag": {"events": max(0, ends[p] - marks[p].offset), "seconds": ages.get(p, 0.0)},
            "rebuilding": marks[p].offset < published.get(p, 0),
        }
        for p in numbers
    ]
    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    for mark in marks:
        counts.update(mark.counts)
    homes = marks[: system.store.origin.homes]
    return {
        "prefix": system.settings.prefix,
        "lag": {
            "events": sum(p["lag"]["events"] for p in partitions),
            "seconds": max(ages.values(), default=0.0),
        },
        "rebuilding": any(p["rebuilding"] for p in partitions),
        "inputs": counts.total(),
        "counts": dict(counts),
        "courses": {
            course: _course(system, latest, homes)
            for course, latest in sorted(system.journal.versions.latest.items())
        },
        "partitions": partitions,
    }


def _course(system: System, latest: Version, homes: list[Mark]) -> CourseStatus:
    course, versions = latest.intent.course_id, system.journal.versions
    refits = [version for version in versions.of(course) if version.intent.source == "refit"]
    return {
        "latest": latest.number,
        "active": sorted({mark.versions[course] for mark in homes if course in mark.versions}),
        "pinned": course in versions.pinned,
        "last_refit": {"version": refits[-1].number, **refits[-1].intent.summary}
        if refits
        else None,
    }


async def _ages(system: System, spans: dict[int, tuple[int, int]]) -> dict[int, float]:
    """For each partition with a record between the two offsets, the first one's age."""
    ages: dict[int, float] = {}
    waiting = {p: span for p, span in spans.items() if span[0] < span[1]}
    if not waiting:
        return ages
    now = time.time()
    async with open_consumer(system.settings, fetch_max_wait_ms=10) as consumer:
        places = {TopicPartition(system.topics.responses, p): waiting[p] for p in waiting}
        consumer.assign(list(places))
        for place, (start, _) in places.items():
            consumer.seek(place, start)
        for place, (_, end) in places.items():
            while place.partition not in ages and await consumer.position(place) < end:
                try:
                    arrived = await consumer.getmany(place, timeout_ms=100, max_records=1)
                except OffsetOutOfRangeError:
                    break
                for record in arrived.get(place, ()):
                    ages[place.partition] = round(max(0.0, now - record.timestamp / 1000), 3)
            consumer.pause(place)
    return ages
