"""The worker: a Faust application with the tutor agent, its timers and the HTTP server."""

import asyncio
import gc
import signal
import sys
from contextlib import AsyncExitStack, suppress
from tempfile import TemporaryDirectory
from typing import Any

import faust
from mode import CrashingSupervisor

from kst_core.course import Course, Skill
from kst_core.engine.model import Model
from kst_core.engine.reads import describe
from streams.agents.archive import Archivist
from streams.agents.refit import Refitter
from streams.agents.tutor import TutorAgent
from streams.kafka.clients import open_consumer
from streams.kafka.feed import Fetch
from streams.kafka.partitioner import home
from streams.settings import Settings
from streams.system import OUTAGES, connect
from streams.web.guard import check_exposure
from streams.web.server import serve

_SHUTDOWN_SECONDS = 10


class _Fetches(faust.Channel[Any]):
    """Hands the agent whole fetches. Faust's own consumer would make four tasks for each record."""

    tutor: TutorAgent

    def clone(self, **_: Any) -> _Fetches:
        return self

    async def __anext__(self) -> Any:
        return await self.tutor.fetch()


class _App(faust.App):
    class BootStrategy(faust.app.BootStrategy):
        enable_kafka = False
        enable_web = False

    async def _wait_for_table_recovery_completed(self) -> bool:
        """There are no tables: state is in Redis. Our only use of Faust's private API."""
        return False


def build_app(tutor: TutorAgent, folder: str) -> faust.App:
    app = _App(tutor.system.settings.prefix, datadir=folder, agent_supervisor=CrashingSupervisor)
    channel = _Fetches(app)
    channel.tutor = tutor

    @app.agent(channel)
    async def tutor_agent(batches: faust.StreamT[list[Fetch]]) -> None:
        async for fetches in batches:
            await tutor.process(fetches)

    app.timer(1.0)(tutor.keep_up)
    app.timer(1.0)(tutor.announce)
    app.timer(1.0)(Refitter(tutor.system).tick)
    app.timer(1.0)(Archivist(tutor.system, lambda: 0 in tutor.feed.positions).tick)
    return app


def compile_kernels() -> None:
    """Compile or load them now: later, the pause would cost the worker its place in the group."""
    describe(Model(Course(id="c", skills=(Skill(id="a"),))), "warm-up", None)
    home(b"", 1)


async def run_worker(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. A bug stops the worker, before it commits anything."""
    check_exposure(settings)
    group = {
        "group_id": settings.prefix,
        "session_timeout_ms": int(settings.session_timeout * 1000),
        "heartbeat_interval_ms": 1000,
        "metadata_max_age_ms": 10_000,  # how soon added partitions are noticed
    }
    async with AsyncExitStack() as stack:
        system = await stack.enter_async_context(connect(settings))
        await asyncio.to_thread(compile_kernels)
        tutor = TutorAgent(
            system, await stack.enter_async_context(open_consumer(settings, **group))
        )
        await stack.enter_async_context(serve(tutor))
        app = build_app(tutor, stack.enter_context(TemporaryDirectory()))
        sys.setswitchinterval(0.0005)  # a model compiling in a thread soon yields to the stream
        gc.freeze()  # what is loaded by now stays, so no collection need pause to walk it
        await _run_until_stopped(app, tutor)


async def _run_until_stopped(app: faust.App, tutor: TutorAgent) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await app.start()
    try:
        await app.wait(stop.wait())
        if app.crash_reason:
            raise app.crash_reason
        with suppress(*OUTAGES):  # finish the batch in hand, so that nothing is published twice
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                await tutor.working.acquire()
                await tutor.mark_published()
    finally:
        await app.stop()
