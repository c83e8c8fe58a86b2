"""Progress and messages, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kst_core.progress import Progress

_LINE_SECONDS = 5


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(task: str, bar: bool = True) -> Iterator[Progress]:
    """A bar on a terminal (a spinner until the first report); elsewhere, a line now and then.

    Work that prints its results to the same terminal passes `bar=False`.
    """
    if not (bar and sys.stderr.isatty()):
        yield _lines(task)
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, redirect_stdout=False) as shown:
        row = shown.add_task(task, total=None)
        yield lambda done, total: shown.update(row, completed=done, total=total)


def _lines(task: str) -> Progress:
    last = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if total and time.monotonic() - last >= _LINE_SECONDS:
            last = time.monotonic()
            say(f"{task}: {done / total:.0%}")

    return report
