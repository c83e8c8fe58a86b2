"""The timer that has the log archived, and erased learners purged, with no step by an operator."""

import asyncio
import logging
import time
from collections.abc import Callable

from streams.agents import child
from streams.archive.schedule import due_at, has_new_traces, new_order, waiting_order
from streams.kafka.retention import retention_seconds
from streams.reads import Rebuilding, require_current
from streams.system import OUTAGES, System

log = logging.getLogger(__name__)

_LOOK_SECONDS = 5.0
_ARCHIVE_SECONDS = 3600.0
_RETRY_SECONDS = 600.0


class Archivist:
    """Archives and purges. Every worker has one, but only the one that is `in_charge` acts."""

    def __init__(self, system: System, in_charge: Callable[[], bool]) -> None:
        self._system, self._in_charge = system, in_charge
        self._round: asyncio.Task[None] | None = None
        self._archived_at, self._archived_to = time.monotonic(), 0
        self._failures = 0

    async def tick(self) -> None:
        if self._in_charge() and (not self._round or self._round.done()):
            self._round = asyncio.create_task(self._look_and_wait())

    async def _look_and_wait(self) -> None:
        try:
            await self._look()
        except (Rebuilding, *OUTAGES) as error:
            log.debug("the archive has to wait: %r", error)
        except Exception:
            log.exception("the archive could not be kept up")
        wait = min(_LOOK_SECONDS, self._system.settings.erase_seconds / 40)
        await asyncio.sleep(min(wait * 2**self._failures, _RETRY_SECONDS))

    async def _look(self) -> None:
        system = self._system
        await require_current(system)
        checkpoints = await system.store.checkpoints(await system.partitions())
        order = waiting_order(system)
        if not order and has_new_traces(system, checkpoints):
            await system.journal.note_purge(await new_order(system, checkpoints))
        applied = sum(checkpoint.offset for checkpoint in checkpoints)
        if order and time.time() >= due_at(system, order):
            await self._run("purge")
            await system.journal.catch_up()
        elif applied != self._archived_to and await self._archive_is_due():
            began = time.monotonic()
            published = sum(system.journal.published.values())
            if await self._run("archive"):
                self._archived_at, self._archived_to = began, published

    async def _archive_is_due(self) -> bool:
        """Whether it is time to archive again.

        If the log's retention is finite, it is also due when the worker starts, since nobody knows
        when it was last done.
        """
        system = self._system
        kept = await retention_seconds(system.client, system.topics.responses)
        if kept is not None and not self._archived_to:
            return True
        periods = _ARCHIVE_SECONDS, system.settings.erase_seconds / 4, (kept or float("inf")) / 4
        return time.monotonic() - self._archived_at >= min(periods)

    async def _run(self, task: str) -> bool:
        module, settings = "streams.agents.archive_job", self._system.settings
        job = await asyncio.to_thread(child.start, module, settings, task)
        try:
            await asyncio.to_thread(child.output, job)
        finally:
            job.kill()
        self._failures = min(self._failures + 1, 16) if job.returncode else 0
        return not job.returncode
