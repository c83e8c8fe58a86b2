"""Long jobs run as processes of their own, so that they neither stall nor outlive the worker."""

import os
import subprocess
import sys
import threading
from typing import Any

import orjson
from pydantic import SecretStr

from streams.settings import Settings
from streams.telemetry.logs import configure_logging

_NICENESS = 10  # a tenth of a core that the stream wants too: 19 would starve the job
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


def start(module: str, settings: Settings, task: Any) -> subprocess.Popen[bytes]:
    """Run a module as a job. In that process, `receive` returns these settings and this task."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
        process_group=0,  # Ctrl-C is for the worker
    )
    os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + _NICENESS)
    job = settings.model_dump(), task
    assert child.stdin
    child.stdin.write(orjson.dumps(job, _reveal, orjson.OPT_APPEND_NEWLINE))
    return child


def output(child: subprocess.Popen[bytes]) -> bytes:
    """Wait for the job to end, and return its output.

    Its standard input stays open until then, since the job exits when that closes.
    """
    with child:
        assert child.stdout
        written = child.stdout.read()
        child.wait()
    return written


def receive() -> tuple[Settings, Any]:
    """The first thing that a job calls."""
    settings, task = orjson.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    configure_logging()
    return Settings(**settings), task


def _exit_with_worker() -> None:
    """The kernel closes the worker's end of the pipe even if the worker is killed outright."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _reveal(setting: object) -> str:
    return setting.get_secret_value() if isinstance(setting, SecretStr) else str(setting)
