"""Asking servers that could each answer, without waiting for one that is frozen."""

import asyncio
from collections.abc import Awaitable, Iterable

_HEAD_START_SECONDS = 0.3


async def first_answer[T](attempts: Iterable[Awaitable[T]]) -> T:
    """Start each attempt once the one before it has failed or is slow. Pass a generator.

    Raises:
        Exception: the first failure, if all fail.
    """
    untried = iter(attempts)
    running: set[asyncio.Future[T]] = set()
    failures: list[BaseException] = []
    try:
        while (attempt := next(untried, None)) or running:
            if attempt:
                running.add(asyncio.ensure_future(attempt))
            done, running = await asyncio.wait(
                running, timeout=_HEAD_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            failures += filter(None, (task.exception() for task in done))
            for task in done:
                if not task.exception():
                    return task.result()
        raise failures[0]
    finally:
        for task in running:
            abandon(task)


def abandon[T](task: asyncio.Future[T]) -> None:
    """Cancel it. If it fails all the same, that is not logged."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
