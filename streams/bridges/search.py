"""Finding whose an event is from its id alone, which is all that a voiding statement gives.

An index would cost more for each answer than its ledger entry does, and would have to be erased
and rebuilt with it. Voids are rare, so the ledgers are searched.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import cache
from typing import NamedTuple

import orjson

from kst_core.events import fingerprint
from kst_core.state.ledger import FINGERPRINT_BYTES
from streams import reads
from streams.ops.learners import pending_events
from streams.store.pages import courses_with, page_owner
from streams.system import System

_AT_ONCE = 100  # event ids
_TRIES_BETWEEN_PAUSES = 5000


class Hit(NamedTuple):
    course_id: str
    learner_id: str
    event_id: str


async def find_events(system: System, event_ids: set[str]) -> set[Hit]:
    """The log's unapplied end is read first, so an event that is applied meanwhile is found."""
    await reads.require_current(system)
    hits = {
        Hit(event["course_id"], event["learner_id"], event["event_id"])
        async for event in pending_events(system)
        if event["event_id"] in event_ids and event.get("course_id")
    }
    wanted = sorted(event_ids)
    for start in range(0, len(wanted), _AT_ONCE):
        for partition in range(system.store.origin.homes):
            hits |= {
                hit
                async for hit in _in_partition(system, partition, wanted[start : start + _AT_ONCE])
            }
    await reads.require_current(system)  # an emptied Redis would have shown nobody
    return hits


async def _in_partition(
    system: System, partition: int, event_ids: Sequence[str]
) -> AsyncIterator[Hit]:
    store, tries = system.store, 0

    @cache
    def fingerprints(learner_id: str) -> list[bytes]:
        return [fingerprint(learner_id, own)[:FINGERPRINT_BYTES] for own in event_ids]

    def hits(sender: str, entries: bytes) -> list[Hit]:
        return [
            Hit(list(system.journal.versions.course_numbers)[number], sender, event_id)
            for event_id, wanted in zip(event_ids, fingerprints(sender), strict=True)
            if wanted in entries
            for number in courses_with(wanted, entries)
        ]

    async for fields in store.scan(store.keys(partition).ledgers):
        for field, value in fields.items():
            found = []
            if owner := page_owner(field):
                found = hits(owner, value)
            elif field.startswith(b"details ") and (merged := orjson.loads(value).get("members")):
                # What is sent under a merged id stands only in the ledger that it has joined.
                ledger = await store.ledger(partition, field.partition(b":")[2].decode())
                found = [hit for sender in merged for hit in hits(sender, ledger.rows.tobytes())]
            for hit in found:
                yield hit
            if (tries := tries + len(event_ids)) >= _TRIES_BETWEEN_PAUSES:
                tries = 0
                await asyncio.sleep(0)  # the stream goes first
