"""The time that commands take, on small and large inputs.

    python -m tests.benchmarks.commands [--rows 5000000]

Each command runs in a process of its own, so its figure includes starting Python. It is the
middle of three runs.
"""

import argparse
import os
import random
import subprocess
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import polars as pl

from kst_core.course import Course
from kst_core.events import Event
from kst_core.files.course_file import write_course
from kst_core.files.logs import read_log
from kst_core.tutor import Tutor
from streams.local.stack import local_stack
from tests.benchmarks.common import Table, cpu, python

READ = """
import sys, time
from kst_core.files.logs import read_log
read_log(sys.argv[2])
began = time.process_time()
log = read_log(sys.argv[1])
log.answers(log.course())
print(time.process_time() - began)
"""


def make_course(skills, items):
    draw = random.Random(0)
    return Course(
        id=f"c{skills}",
        skills=[
            {"id": f"s{n}", "requires": [f"s{k}" for k in range(n)[-6:] if draw.random() < 0.25]}
            for n in range(skills)
        ],
        items=[{"id": f"q{n}", "skills": [f"s{n % skills}"]} for n in range(items)],
    )


def make_log(path, rows, timed=True):
    """A hundred answers for each learner, with learners interleaved as on a platform."""
    n = pl.int_range(rows)
    time = pl.datetime(2027, 1, 1) + pl.duration(seconds=n)
    log = pl.select(
        learner_id=pl.format("u{}", n.hash(0) % (rows // 100)),
        item_id=pl.format("q{}", n.hash(1) % 500),
        skill_id=pl.format("s{}", n.hash(1) % 100),
        correct=(n.hash(2) % 10 < 7).cast(int),
        **{"occurred_at": time} if timed else {"order": n},
    )
    if path.suffix == ".csv":
        log.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    else:
        log.write_parquet(path)
    return path


def time_steps(table, course, count=5000):
    tutor, draw = Tutor(course), random.Random(0)
    events = [
        Event(str(n), f"u{n % 50}", course.id, draw.choice(course.items).id, draw.random() < 0.7)
        for n in range(count)
    ]

    def apply():
        for event in events:
            tutor.apply([event])

    seconds, _ = cpu(apply, 1)
    name = f"library, one event a call, {len(course.skills):,} skills"
    table.row(name, seconds, None, seconds / count * 1e6, None)


def time_reading(table, folder, rows, small):
    for name, timed in ("order.csv", False), ("times.csv", True), ("times.parquet", True):
        path = make_log(folder / name, rows, timed)
        with (folder / "seconds").open("w") as output:
            used = python("-c", READ, path, small, stdout=output)
        seconds = float((folder / "seconds").read_text())
        label = f"file to answers, {rows:,} rows, {name}"
        table.row(label, seconds, None, seconds / rows * 1e6, used.memory / 1e6)
        path.unlink()


def time_commands(table, folder, env, small, large):
    def run(name, *arguments, answers=None):
        options = {"env": os.environ | env, "stderr": subprocess.DEVNULL}
        _, used, _ = sorted(python("-m", "streams", *arguments, **options) for _ in range(3))
        table.row(name, used.cpu, used.clock, answers and used.cpu / answers * 1e6, None)

    for skills, items in (100, 500), (2000, 16_000):
        write_course(make_course(skills, items), path := folder / f"{skills}.yaml")
        run(f"course check, {skills:,} skills, {items:,} items", "course", "check", path)
        run(f"course publish, {skills:,} skills, {items:,} items", "course", "publish", path)
    run("trace, 100 answers", "trace", small, "--course", folder / "100.yaml")
    run("trace, 200,000 answers", "trace", large, "--course", folder / "100.yaml", answers=200_000)
    run("publish, 100 answers", "publish", small, "--course-id", "c100")
    run("publish, 200,000 answers", "publish", large, "--course-id", "c100", answers=200_000)
    env["KST_TUTOR_TOKEN"] = uuid4().hex
    for command in "--help", "token", "status", "model list c100", "tail mastery --to-end":
        run(command, *command.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the logs that are read")
    rows, running = parser.parse_args().rows, os.environ.get("TEST_STACK")
    with TemporaryDirectory() as name:
        folder = Path(name)
        small, large = make_log(folder / "s.csv", 100), make_log(folder / "l.csv", 200_000)
        Tutor(make_course(100, 500)).apply(read_log(small).events("c100"))  # compiles the kernels
        table = Table(
            "", 52, {"CPU s": ".2f", "clock s": ".2f", "µs/answer": ".2f", "peak MB": ".0f"}
        )
        for size in (100, 500), (2000, 16_000):
            time_steps(table, make_course(*size))
        time_reading(table, folder, rows, small)
        with nullcontext() if running else local_stack(folder / "stack"):
            servers = Path(running or folder / "stack", "env").read_text().split()
            env = dict(line.split("=", 1) for line in servers)
            env |= {"KST_TUTOR_PREFIX": f"b{uuid4().hex[:8]}", "KST_TUTOR_PARTITIONS": "3"}
            time_commands(table, folder, env, small, large)


if __name__ == "__main__":
    main()
