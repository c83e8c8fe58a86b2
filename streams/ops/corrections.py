"""Corrections that concern many learners.

Each learner gets an event of their own in the log, so that a replay makes the same corrections, and
subscribers hear of them as of any other.

The log's unapplied end is read before Redis, so an event that is applied meanwhile is not missed.
"""

from itertools import islice
from uuid import uuid4

import numpy as np

from kst_core.events import Fields, Rejection
from kst_core.state.codec import header_reader
from kst_core.state.ledger import RESPONSE
from streams import reads
from streams.ops.learners import pending_events
from streams.store.pages import joined_pages
from streams.system import System

_AT_ONCE = 10_000
_read_version = header_reader("version")


async def void_item(system: System, course_id: str, item_id: str) -> int:
    """Void every answer to an item so far. Returns how many learners gave one."""
    await reads.require_current(system)
    course_id = await system.catalog.own_id(course_id)
    model = await system.catalog.model(await reads.latest_version(system, course_id))
    if (item := model.item_numbers.get(item_id)) is None:
        raise Rejection("unknown_item", f"the course {course_id!r} has no item {item_id!r}")
    learners = {
        event["learner_id"]
        async for event in pending_events(system)
        if event.get("course_id") == course_id
        and model.item_numbers.get(event.get("item_id") or "") == item
    }
    for partition in range(system.store.origin.homes):
        async for pages in system.store.scan_ledgers(partition):
            rows, ends = joined_pages(pages)
            found = (rows["course"] == model.number) & (rows["kind"] == RESPONSE)
            at = ends.searchsorted(np.flatnonzero(found & (rows["item"] == item)), side="right")
            learners.update(pages[n][0] for n in at.tolist())
    await reads.require_current(system)  # an emptied Redis would have shown nobody
    await _send(system, course_id, learners, {"type": "void", "every_answer_to": item_id})
    return len(learners)


async def undo_since(system: System, course_id: str, version: int) -> int:
    """Have every learner folded again who has an event, applied or pending, after this version.

    Call it after activating the version that they are to be folded under.
    """
    await reads.require_current(system)
    pending = pending_events(system)
    learners = {e["learner_id"] async for e in pending if e.get("course_id") == course_id}
    async for states in reads.scan_states(system, course_id):
        learners.update(who for who, own in states.items() if _read_version(own)[0] > version + 1)
    await reads.require_current(system)
    await _send(system, course_id, learners, {"type": "refold"})
    return len(learners)


async def _send(system: System, course_id: str, learners: set[str], fields: Fields) -> None:
    event = fields | {"event_id": f"{fields['type']}-{uuid4().hex}", "course_id": course_id}
    left = iter(sorted(learners))
    while some := list(islice(left, _AT_ONCE)):
        events = (event | {"learner_id": learner_id} for learner_id in some)
        await system.publisher.send(reads.outbox_of(system, events))
