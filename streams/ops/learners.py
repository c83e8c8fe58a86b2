"""Showing and erasing one learner."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import orjson

from kst_core.engine.history import history, set_aside
from kst_core.engine.reads import describe, next_item
from kst_core.errors import TutorError
from kst_core.events import Fields, under_course_id
from streams.kafka.clients import read_range
from streams.ops.models import course_ids
from streams.pipeline.decode import decode, decode_event
from streams.reads import classes_of, find, home_of, ledger_of
from streams.store.checkpoint import Checkpoint
from streams.system import System


async def show(system: System, learner_id: str, course_id: str | None) -> list[dict[str, Any]]:
    """All that Redis holds about a learner, JSON-ready, with one entry for each course."""
    views = []
    _erasure(learner_id)  # refuses what cannot be an id
    for course in course_ids(system, course_id):
        model, state, erased, who = await find(system, course, learner_id)
        if erased:
            raise TutorError(f"the learner {learner_id!r} was erased, so nothing is kept")
        if state:
            ledger = await ledger_of(system, model, who)
            views.append(
                {
                    **describe(model, who, state),
                    "classes": await classes_of(system, course, who),
                    "next_item": next_item(model, who, state)["item_id"],
                    "history": orjson.loads(orjson.dumps(history(model, who, ledger))),
                    "set_aside": orjson.loads(orjson.dumps(set_aside(model, ledger))),
                }
            )
    if not views:
        raise TutorError(
            f"nothing has been applied for the learner {learner_id!r}; check the id, and the lag "
            "and rejected records in `kst-tutor status`"
        )
    return views


async def erase(system: System, learner_id: str, seconds: float) -> bool:
    """Put an erasure in the log, and wait for a worker. True if it was applied in that time."""
    value, partition = _erasure(learner_id), home_of(system, learner_id)
    message = learner_id.encode(), value, None
    await system.publisher.send({(system.topics.responses, partition): [message]})
    deadline = time.monotonic() + seconds
    while not (await system.store.learner(partition, "", learner_id)).erased:
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.05)
    return True


async def pending_erasures(system: System) -> set[str]:
    """The learners whose erasure is in the log, but perhaps not yet in Redis."""
    return {e["learner_id"] async for e in pending_events(system) if e.get("type") == "erase"}


async def pending_events(
    system: System, checkpoints: Sequence[Checkpoint] | None = None
) -> AsyncIterator[Fields]:
    """The log's events from the checkpoints on, which by default are those that Redis has now."""
    checkpoints = checkpoints or await system.store.checkpoints(await system.partitions())
    topic, partitions = system.topics.responses, range(len(checkpoints))
    aliases = await system.catalog.course_ids_by_alias()
    firsts = await system.offsets.firsts(topic, partitions)
    for partition, end in enumerate(await system.offsets.ends(topic, partitions)):
        if (start := max(checkpoints[partition].offset, firsts[partition])) < end:
            async for record in read_range(system.settings, topic, partition, start, end):
                event = decode(record.value, system.catalog.logics.at(partition, record.offset))
                if isinstance(event, dict):
                    yield under_course_id(event, aliases)


def _erasure(learner_id: str) -> bytes:
    try:
        value = orjson.dumps({"type": "erase", "learner_id": learner_id, "event_id": "erase"})
    except orjson.JSONEncodeError:
        raise TutorError("ids must be UTF-8 text") from None
    decode_event(value)
    return value
