"""The periodic refit: when one is due, which worker runs it, and the process that it runs in."""

import asyncio
import logging
import time
from typing import Any

from redis.asyncio.lock import Lock

from kst_core import limits
from streams.agents import child
from streams.agents.refit_record import LEASE_SECONDS, Attempt, lease, read_attempt, write_attempt
from streams.reads import Rebuilding, require_current
from streams.system import OUTAGES, System

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5  # after an outage, or when another worker holds the lease
_LONGEST_SECONDS = 2 * 3600


async def last_refit(system: System, course_id: str) -> dict[str, Any] | None:
    """The course's last attempt, ready for JSON: its time, outcome, counts and losses."""
    attempt = await read_attempt(system, course_id)
    return attempt.shown() if attempt else None


class Refitter:
    def __init__(self, system: System) -> None:
        self.system = system
        self._since: dict[str, float] = {}  # each course's last attempt, as far as we know
        self._paused_until = 0.0
        self._round: asyncio.Task[None] | None = None

    async def tick(self) -> None:
        """Called every second on every worker. It does no I/O until a refit is due."""
        if (self._round and not self._round.done()) or time.monotonic() < self._paused_until:
            return
        if due := [course for course in self.system.journal.versions.latest if self._due(course)]:
            self._round = asyncio.create_task(
                self._refit_all(sorted(due, key=self._since.__getitem__))
            )

    def _due(self, course_id: str) -> bool:
        if course_id not in self._since:
            # Kafka remembers these even if Redis has lost the attempts.
            first, *later = (v.intent for v in self.system.journal.versions.of(course_id))
            refits = [intent for intent in later if intent.source == "refit"]
            self._since[course_id] = (refits[-1] if refits else first).created_at.timestamp()
        return time.time() >= self._since[course_id] + self.system.settings.refit_interval

    async def _refit_all(self, courses: list[str]) -> None:
        try:
            held = lease(self.system)
            if await held.acquire():
                for course_id in courses:
                    await self._refit(course_id, held)
                    await held.reacquire()
                await held.release()  # on any other way out, it expires
                return
        except (Rebuilding, *OUTAGES) as error:
            log.debug("refits have to wait: %r", error)
        except Exception:
            log.exception("refits could not run")
        self._paused_until = time.monotonic() + _RETRY_SECONDS

    async def _refit(self, course_id: str, held: Lock) -> None:
        system, began = self.system, time.time()
        last = await read_attempt(system, course_id)
        self._since[course_id] = max(self._since[course_id], last.at if last else 0)
        if not self._due(course_id):
            return
        await require_current(system)
        progress = await self._progress(course_id)
        unchanged = last is not None and last.progress == progress
        # A pinned course is not fitted, but new answers still go into its report.
        if course_id in system.journal.versions.pinned and (unchanged or progress.endswith(":0")):
            attempt = Attempt(outcome="pinned")
        elif last and last.judged and unchanged:
            attempt = last.repeated()
        elif await self._is_too_large(course_id):
            attempt = Attempt(outcome="too_large")
        else:
            attempt = await self._in_child(course_id, held)
            log.info("refit of %s: %s", course_id, attempt.outcome)
        attempt.at, attempt.seconds, attempt.progress = time.time(), time.time() - began, progress
        self._since[course_id] = attempt.at
        await write_attempt(system, course_id, attempt)

    async def _is_too_large(self, course_id: str) -> bool:
        catalog = self.system.catalog
        course = await catalog.course(catalog.versions.latest[course_id])
        return len(course.all_items) > limits.REFITTED_ITEMS

    async def _progress(self, course_id: str) -> str:
        """Changes whenever the history or the course's version may have."""
        store = self.system.store
        checkpoints = await store.checkpoints(range(store.origin.homes))
        version = self.system.journal.versions.latest[course_id].number
        return f"{version}:{sum(checkpoint.offset for checkpoint in checkpoints)}"

    async def _in_child(self, course_id: str, held: Lock) -> Attempt:
        """Run `refit_job`, renewing the lease meanwhile. A worker that loses it ends the job."""
        module, settings = "streams.agents.refit_job", self.system.settings
        job = await asyncio.to_thread(child.start, module, settings, course_id)
        try:
            output = asyncio.create_task(asyncio.to_thread(child.output, job))
            for _ in range(3 * _LONGEST_SECONDS // LEASE_SECONDS):
                if (await asyncio.wait([output], timeout=LEASE_SECONDS / 3))[0]:
                    break
                await held.reacquire()
            else:
                return Attempt(outcome="failed", error=f"stopped after {_LONGEST_SECONDS} s")
        finally:
            job.kill()
        if output.result():
            return Attempt.model_validate_json(output.result())
        if job.returncode:
            return Attempt(outcome="failed", error=f"its process ended with {job.returncode}")
        raise ConnectionError("the job is waiting for Kafka or Redis")
