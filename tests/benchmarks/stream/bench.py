"""What the scenarios share. Each workload is built, and each baseline measured, at most once."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.stream.measure import drain, median
from tests.benchmarks.stream.subjects import Peer, Worker
from tests.benchmarks.stream.workloads import Workload, generated_course

PEERS = {"copy": "Bare aiokafka copy", "quix": "Quix Streams", "faust": "Plain Faust agent"}


class Row(NamedTuple):
    measure: str
    figure: object
    target: str = ""
    met: bool | None = None


def at_most(measure, ratio, limit):
    return Row(measure, f"{ratio:.2f} times", f"at most {limit}", ratio <= limit)


@dataclass
class Bench:
    servers: dict[str, str]
    folder: Path
    data: Path
    runs: int
    scale: float

    def scaled(self, count):
        return max(1, round(count * self.scale))

    @property
    def learners(self):
        return self.scaled(5000)

    @cached_property
    def workload(self):
        return Workload(generated_course(items_per_skill=5))

    @cached_property
    def events(self):
        return self.workload.staggered("learner", self.learners)

    @cached_property
    def baseline(self):
        """The worker's cost on the main workload."""
        return self.cost(self.workload, self.events)

    def cost(self, workload, events):
        runs = []
        for _ in range(self.runs):
            with self.worker(workload) as worker:
                runs.append(drain(worker, events))
        return median(runs)

    def unstarted(self, course, parameters=None):
        return Worker(self.servers, self.folder, course, parameters)

    def worker(self, workload):
        return _warm(self.unstarted(workload.course, workload.parameters), workload)

    def peer(self, name, mode):
        return _warm(Peer(self.servers, self.folder, name, mode), self.workload)


@contextmanager
def _warm(subject, workload):
    with subject:
        subject.start()
        subject.feed(workload.staggered("warm-up", 50))
        yield subject
