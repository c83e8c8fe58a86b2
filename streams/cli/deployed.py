"""Running an operator's command against a deployment that exists already."""

import signal
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from kst_core.errors import TutorError
from streams.cli.session import connected

if TYPE_CHECKING:
    from streams.system import System


def deployed[T](work: Callable[[System], Awaitable[T]]) -> T:
    """Run the work, and create no topic. SIGTERM cancels it as Ctrl-C does, so it can clean up."""
    import asyncio

    async def run(system: System) -> T:
        task, loop = asyncio.ensure_future(work(system)), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            return await task
        finally:
            loop.remove_signal_handler(signal.SIGTERM)

    try:
        return connected(run, create=False)
    except asyncio.CancelledError:
        raise TutorError("stopped by SIGTERM; it is safe to run again") from None
