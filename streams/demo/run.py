"""The demo's own servers, which are gone when it ends, however it ends."""

import asyncio
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import uvloop
from pydantic import SecretStr

from kst_core.errors import TutorError
from streams.demo.show import step
from streams.local.process import Process, free_port
from streams.local.servers import worker
from streams.local.stack import local_stack
from streams.settings import Settings
from streams.system import OUTAGES, System, connect

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_WORKER = {"KST_TUTOR_PARTITIONS": "3", "KST_TUTOR_REFIT_INTERVAL": "2"}


class Interrupted(BaseException):
    """Its one argument is the signal's number."""


@dataclass
class Stage:
    """The running servers and worker.

    Attributes:
        env: the addresses of Kafka and Redis, as settings.
    """

    url: str
    env: dict[str, str]
    processes: list[Process]

    def run[T](self, work: Callable[[System], Awaitable[T]]) -> T:
        """Do the work, unless a signal comes or a server stops first."""
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # what matters is raised
        try:
            return uvloop.run(self._supervise(work))
        except OUTAGES as error:
            self._check()
            raise TutorError(f"the demo's Kafka or Redis failed: {error!r}") from None
        finally:
            _on_signals(_interrupt)

    async def _supervise[T](self, work: Callable[[System], Awaitable[T]]) -> T:
        signals: list[int] = []
        _on_signals(lambda number, _: signals.append(number))  # raising would hit a random task
        task = asyncio.create_task(self._connected(work))
        try:
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                if signals:
                    raise Interrupted(signals[0])
                self._check()
            return task.result()
        finally:
            task.cancel()  # ahead of its clients' own tasks, which it needs in order to close them
            await asyncio.wait([task], timeout=5)

    async def _connected[T](self, work: Callable[[System], Awaitable[T]]) -> T:
        # Built without the environment, whose settings are for the user's own servers.
        settings = Settings.model_construct(
            kafka=self.env["KST_TUTOR_KAFKA"], redis=SecretStr(self.env["KST_TUTOR_REDIS"])
        )
        async with connect(settings) as system:
            return await work(system)

    def _check(self) -> None:
        for process in self.processes:
            process.require_running()


@contextmanager
def stage() -> Iterator[Stage]:
    """Kafka, Redis and a worker in a temporary folder. A signal raises `Interrupted`."""
    _on_signals(_interrupt)
    with ExitStack() as cleanup:
        try:
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="kst-tutor-demo-")))
            command = sys.executable, "-m", "streams.warm_up"
            cleanup.enter_context(Process("Warming up", command, folder / "warm.log", lambda: True))
            with step("Starting Kafka and Redis"):
                stack = cleanup.enter_context(local_stack(folder))
            port, env = free_port(), stack.env | _WORKER | {"TMPDIR": str(folder)}
            processes = [stack.kafka, stack.redis, worker(folder / "worker.log", port, env)]
            for process in processes:  # their data is thrown away, so they need not save it
                cleanup.callback(process.stop, signal.SIGKILL)
            with step("Starting a worker (the first on a machine compiles its kernels)"):
                processes[-1].start().wait_ready(600)
            yield Stage(f"http://127.0.0.1:{port}/", stack.env, processes)
        finally:
            _on_signals(signal.SIG_IGN)


def _interrupt(number: int, _: object) -> NoReturn:
    _on_signals(signal.SIG_IGN)  # a second Ctrl-C must not cut the cleaning short
    raise Interrupted(number)


def _on_signals(handler: Callable[[int, object], object] | signal.Handlers) -> None:
    for number in _SIGNALS:
        signal.signal(number, handler)
