"""Child processes that never outlive us."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from signal import SIGTERM
from typing import Self

from kst_core.errors import TutorError

# Becomes the command, having left behind a watcher that kills it once our end of a pipe closes.
# The kernel closes that end even if we are killed outright.
_TETHER = 'exec 3<&0; (read _ <&3; kill -9 -$$) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A server that writes to a log file. It can be stopped and started again."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        ready: Callable[[], bool],
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._ready = ready
        self._env = env
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child, "not started"
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def start(self) -> Self:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._env,
                start_new_session=True,
            )
        return self

    def wait_ready(self, seconds: float = 180) -> Self:
        deadline = time.monotonic() + seconds
        while not self._ready():
            if self.exit_code is not None or time.monotonic() > deadline:
                raise TutorError(f"{self.name} did not start. Its log ends:\n{self.log_tail()}")
            time.sleep(0.05)
        return self

    def require_running(self) -> None:
        if self.exit_code is not None:
            raise TutorError(f"{self.name} stopped. Its log ends:\n{self.log_tail()}")

    def log_tail(self) -> str:
        return self.log.read_text(errors="replace")[-2000:]

    def signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def stop(self, how: int = SIGTERM) -> None:
        if self._child and self._child.stdin:
            self.signal(how)
            try:
                self._child.wait(30)
            except subprocess.TimeoutExpired:
                print(f"{self.name} did not stop, so it is being killed", file=sys.stderr)
            finally:
                self._child.stdin.close()
                self._child.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
