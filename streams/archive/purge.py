"""Archiving the log, and purging erased learners from Kafka. Both can be killed at any point."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiokafka import errors
from redis.asyncio.lock import Lock

from kst_core.errors import TutorError
from kst_core.progress import Progress
from streams.archive.schedule import new_order
from streams.archive.scrub import Scrubber
from streams.archive.writer import open_writer
from streams.kafka.offsets import trim
from streams.reads import home_of, require_current
from streams.registry.journal import Purge
from streams.store.connection import rewrite_append_only_files
from streams.system import OUTAGES, System

_LEASE_SECONDS = 15
_STALL_SECONDS = 60
_QUIET_ROUNDS, _MOST_ROUNDS = 2, 12
_DENIED = errors.TopicAuthorizationFailedError, errors.TransactionalIdAuthorizationFailed


async def archive(system: System) -> None:
    """Copy to the archive all that the workers have applied."""
    async with _holding_lease(system):
        await require_current(system)
        await _write(system, set(), None, lambda done, total: None)


async def purge(system: System, order: Purge | None, report: Progress) -> int:
    """Carry out an order, or else purge the whole log. Returns how many erasures were pending."""
    async with _holding_lease(system):
        # 1. Learn who is erased, once the erasures of merged learners have reached each other.
        erased, latest = await _settle(system)
        order, before = order or latest, system.journal.last_purge
        # 2. Archive the log, and copy the archive without them.
        await _write(system, erased, order, report)
        # 3. Drop the log's records, now that everyone else's are safe.
        for partition, end in enumerate(order.ends if erased else ()):
            await _drop_archived(system, partition, end)
        # 4. Redis's file still has every command that was about them.
        if erased:
            await rewrite_append_only_files(system.store.redis)
        await system.journal.note_purge(order.model_copy(update={"done": True}))
    return max(0, order.erasures - (before.erasures if before else 0))


async def _write(system: System, erased: set[str], order: Purge | None, report: Progress) -> None:
    """Archive the log up to the published marks and, given an order, remove the erased learners.

    The archive never passes a published mark, so nothing is ever published again from it.
    """
    store, journal, shards = system.store, system.journal, system.archive.shards
    await journal.catch_up()
    scrubber = Scrubber(erased, store.secret.hash, partial(home_of, system), system.catalog.logics)
    partitions = await system.partitions()
    for shard in range(shards):
        async with open_writer(system, shard) as writer:
            for partition in partitions[shard::shards]:
                await writer.append(partition, journal.published.get(partition, 0), scrubber)
            if order and erased:
                await writer.rewrite(order.at, scrubber)
        report(shard + 1, shards)


async def _drop_archived(system: System, partition: int, end: int) -> None:
    log = system.topics.responses
    [first] = await system.offsets.firsts(log, [partition])
    if first >= end:
        return
    if not await system.archive.holds(partition, first, end):
        raise TutorError(f"{system.archive.topic} lacks what was just written to it; try again")
    await trim(system.client, log, partition, end)


async def _settle(system: System) -> tuple[set[str], Purge]:
    """The hashes of all erased learners, and an order whose erasures are all among them."""
    store, journal, erased, quiet = system.store, system.journal, set[str](), 0
    for _ in range(_MOST_ROUNDS):
        partitions = await system.partitions()
        order = await new_order(system, await store.checkpoints(partitions))
        await _until(partial(_shortfall, system, order.ends))
        before, erased = erased, await store.erased_hashes(range(store.origin.homes))
        await journal.catch_up()
        await require_current(system)  # a Redis that was emptied meanwhile knows of nobody
        if (quiet := quiet + 1 if erased == before else 0) == _QUIET_ROUNDS:
            break
    return erased, order


async def _shortfall(system: System, ends: Sequence[int]) -> int:
    """How many offsets are still to be applied, and to be marked as published."""
    await system.journal.catch_up()
    checkpoints = await system.store.checkpoints(range(len(ends)))
    return sum(
        max(0, end - checkpoint.offset) + max(0, end - system.journal.published.get(partition, 0))
        for partition, (checkpoint, end) in enumerate(zip(checkpoints, ends, strict=True))
    )


async def _until(shortfall: Callable[[], Awaitable[int]]) -> None:
    last, moved = 0, time.monotonic()
    while left := await shortfall():
        if left != last:
            last, moved = left, time.monotonic()
        elif time.monotonic() - moved > _STALL_SECONDS:
            raise TutorError(
                "a purge needs the log to be applied, and no worker is doing that. Check "
                "`kst-tutor status`, and try again"
            )
        await asyncio.sleep(0.1)


@asynccontextmanager
async def _holding_lease(system: System) -> AsyncIterator[None]:
    """Hold the archive's lease. It only keeps two writers from fencing each other in turn."""
    name = f"{system.settings.prefix}:archive:lease"
    lease = Lock(system.store.redis, name, _LEASE_SECONDS, thread_local=False)

    async def renew() -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            with suppress(*OUTAGES):
                await lease.reacquire()

    await lease.acquire()
    renewing = asyncio.create_task(renew())
    try:
        yield
    except _DENIED as error:
        raise TutorError(
            f"Kafka refuses to archive or purge the log ({error!r}). Grant the rights that "
            "docs/deploying.md lists"
        ) from None
    finally:
        renewing.cancel()
        with suppress(*OUTAGES):
            await lease.release()
