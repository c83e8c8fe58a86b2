"""Scenarios about starting, idling and reading the log again."""

import statistics
import time

from tests.benchmarks.stream.bench import Row
from tests.benchmarks.stream.measure import Cost, drain, median, reading


def rebuild(bench):
    """The silent rebuild after Redis loses everything, and `replay`, against the live rate."""
    rebuilds, replays = [], []
    with bench.worker(bench.workload) as worker:
        worker.run("replay")
        start_up = _replay_seconds(worker)  # it resumes, and finds nothing left to do
        drain(worker, bench.events)
        for _ in range(bench.runs):
            with worker.frozen():
                worker.forget()
                time.sleep(1)  # a quiet partition is checked once a second
                first = reading(worker, 0)
            worker.wait(worker.applied)
            rebuilds.append(Cost.between(first, reading(worker, worker.sent)))
            replays.append(worker.sent / (_replay_seconds(worker) - start_up))
        assert worker.answered() == worker.sent, "the rebuild was not silent"
    rebuilt = median(rebuilds)
    yield Row("Silent rebuild", rebuilt)
    for title, rate in ("Silent rebuild", rebuilt.rate), ("Replay", statistics.median(replays)):
        ratio = rate / bench.baseline.rate
        figure = f"{ratio:.2f} times ({rate:,.0f}/s)"
        yield Row(f"{title} against the live rate", figure, "at least 1.5", ratio >= 1.5)


def idle(bench):
    """Time from starting to ready, with kernels cached, and CPU with nothing to do."""
    waits, shares = [], []
    with bench.worker(bench.workload) as worker:
        for _ in range(bench.runs):
            worker.process.stop()
            began = time.perf_counter()
            worker.start()
            waits.append(time.perf_counter() - began)
            time.sleep(1)
            before, _ = worker.cpu()
            time.sleep(4)
            shares.append((worker.cpu()[0] - before) / 4)
    wait, share = statistics.median(waits), statistics.median(shares)
    yield Row("Idle worker", f"{share:.1%} of a core", "under 2%", share < 0.02)
    yield Row("Ready after", f"{wait:.1f} s", "within 10 s", wait <= 10)


def _replay_seconds(worker):
    began = time.perf_counter()
    worker.run("replay")
    return time.perf_counter() - began
