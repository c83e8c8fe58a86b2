"""What the benchmarks share: the public data sets, CPU time, and tables."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

DATA = Path(os.environ.get("KST_TUTOR_DATA", Path(__file__).parents[3] / "shared" / "data"))


def cpu(work, runs=3, pick=median):
    """The CPU seconds that `work()` takes, picked from a few runs, and its result."""
    times = []
    for _ in range(runs):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return pick(times), result


class Usage(NamedTuple):
    """Seconds on the clock and of CPU, and peak bytes. A child's peak starts at its parent's."""

    clock: float
    cpu: float
    memory: int


def python(*arguments, stdout=subprocess.DEVNULL, interpreter=sys.executable, **options):
    """Run one Python process to its end."""
    began, command = time.perf_counter(), [interpreter, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=stdout, **options)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)


class Table:
    """Prints its headings at once, and each row as it is measured.

    The first column is `width` wide. `columns` maps the other headings to number formats.
    """

    def __init__(self, first, width, columns):
        self._width, self._columns = width, columns
        self.row(first, *columns)

    def row(self, name, *cells):
        """A cell may also be text, or None to leave it empty."""
        line = name.ljust(self._width)
        for cell, (heading, style) in zip(cells, self._columns.items(), strict=True):
            text = (cell or "") if isinstance(cell, str | None) else format(cell, style)
            line += "  " + text.rjust(max(len(heading), 10 if "," in style else 7))
        print(line.rstrip(), flush=True)
