"""Reads on behalf of requests, rationed so that they cannot crowd out the stream."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streams.ops.status import Status, status
from streams.system import System

type Work[T] = Callable[[], Coroutine[Any, Any, T]]

_AT_ONCE = 32  # well below the size of the Redis connection pool, which the stream shares
_CPU_SHARE = 0.02
_LONGEST_REST = 60


class Reader:
    """A read that outlasts its request runs on, so that a model being built is there next time."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._running: set[asyncio.Task[Any]] = set()
        self._shared: dict[Hashable, asyncio.Task[Any]] = {}
        self._thread = ThreadPoolExecutor(1)  # each thread gets its own workspace in every model

    async def read[T](self, work: Work[T]) -> T:
        """Raises TimeoutError after the HTTP timeout."""
        async with asyncio.timeout(self.system.settings.http_timeout):
            await self._slots.acquire()
            task = self._start(work)
            task.add_done_callback(lambda _: self._slots.release())
            return await _outcome(task)

    async def compute[T](self, work: Callable[[], T]) -> T:
        """Long work, one piece at a time beside the loop. Raises TimeoutError as `read` does."""
        async with asyncio.timeout(self.system.settings.http_timeout):
            return await asyncio.wrap_future(self._thread.submit(work))

    async def shared[T](
        self, key: Hashable, seconds: float, work: Work[T], paced: bool = False
    ) -> T:
        """One result for all who ask, kept for `seconds`. A failure is not kept.

        A `paced` one is kept for longer the more CPU the worker used while it was being made, so
        that it takes about 2% of a core, and less when the stream is busy.
        """
        began = time.thread_time()

        def expire(task: asyncio.Task[T]) -> None:
            rest = min((time.thread_time() - began) / _CPU_SHARE, _LONGEST_REST) if paced else 0
            keep = 0 if task.cancelled() or task.exception() else max(seconds, rest)
            task.get_loop().call_later(keep, self._shared.pop, key)

        if key not in self._shared:
            self._shared[key] = self._start(work)
            self._shared[key].add_done_callback(expire)
        async with asyncio.timeout(self.system.settings.http_timeout):
            result: T = await _outcome(self._shared[key])
        return result

    async def status(self) -> tuple[Status, float]:
        """How the deployment stands, and when it was looked at."""

        async def look() -> tuple[Status, float]:
            return await status(self.system), time.time()

        return await self.shared("status", 1, look)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _start[T](self, work: Work[T]) -> asyncio.Task[T]:
        self._running.add(task := asyncio.create_task(work()))
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log a failure that nobody waits for any more


async def _outcome[T](task: asyncio.Task[T]) -> T:
    """The task's result. Giving up on it does not cancel it."""
    await asyncio.wait([task])
    return task.result()
