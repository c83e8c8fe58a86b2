"""Statements a second through the xAPI route and through `bridge`, and the time of a void."""

import asyncio
import io
import json
import os
import random
import re
import tempfile
import time
from pathlib import Path
from uuid import uuid4

import aiohttp
import fastavro
import orjson
import uvloop

from streams.local.stack import local_stack
from streams.ops.status import status
from streams.system import connect
from streams.tokens import Signer
from tests import statements as made
from tests.benchmarks.common import Table, python
from tests.harness import Deployment
from tests.ops.test_bridge import MARK, OPTIONS, fill, mark

COUNT, LEARNERS, ITEMS, SENDERS = 100_000, 5000, 500, 16
SIZES = {500: COUNT, 30: COUNT, 1: COUNT // 10}  # of a request, and how many statements are sent so
SECRET = "only-for-this-benchmark"
SCHEMA = fastavro.parse_schema(MARK)
COURSE = {
    "id": "c",
    "classes": {"7a": [made.MOODLE_COURSE]},
    "skills": [{"id": f"s{n}", "requires": [f"s{n // 2}"] * (n > 0)} for n in range(100)],
    "items": [
        {"id": f"q{n}", "skills": [f"s{n % 100}"], "aliases": [made.question(n)]}
        for n in range(ITEMS)
    ]
    + [{"id": made.PROBLEM, "skills": ["s0"]}],
}


def answers(count, name):
    """A learner, an item, a result and a minute."""
    draw = random.Random(0)
    for n in range(count):
        yield f"{name}{draw.randrange(LEARNERS)}", draw.randrange(ITEMS), draw.random() < 0.7, n


def as_avro(learner, item, right, minute):
    record = mark(f"q{item}", 4 * right, 1) | {"pupil": {"id": int(learner)}, "at": minute}
    fastavro.schemaless_writer(written := io.BytesIO(), SCHEMA, record)
    return b"\0\0\0\0\1" + written.getvalue()


WRITERS = {
    "xapi": made.moodle,
    "caliper": lambda who, item, right, _: made.envelope(made.graded(who, f"q{item}", 2 * right)),
    "openedx": lambda who, _, right, n: made.tracked(who, right) | {"time": made.at(n)},
    "json": lambda who, item, right, n: (
        mark(f"q{item}", 4 * right, 1) | {"pupil": {"id": who}, "at": made.at(n)}
    ),
    "avro": as_avro,
}


async def route(deployment, table):
    """The worker's CPU is that of taking the statements and of applying them."""
    deployment.env["KST_TUTOR_TOKEN"] = SECRET
    worker = deployment.start_worker()
    token = Signer(deployment.settings).sign(learner_prefix=f"{made.MOODLE}|", write=True)
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        aiohttp.ClientSession(worker.url, headers=headers) as session,
        connect(deployment.settings) as system,
    ):

        async def send(bodies):
            for body in bodies:
                async with session.post("/xapi/statements", data=io.BytesIO(body)) as reply:
                    assert reply.status == 200, await reply.text()

        async def settled():
            for _ in range(10_000):
                if not (await status(system))["lag"]["events"]:
                    break
                await asyncio.sleep(0.02)
            async with session.get("/metrics") as reply:
                cpu = float(re.search(r"^process_cpu\w+ (.+)", await reply.text(), re.M)[1])
            return time.perf_counter(), cpu

        await send([orjson.dumps(made.moodle("first"))])
        for size, count in SIZES.items():
            all_of = [made.moodle(*answer) for answer in answers(count, f"by{size}-")]
            bodies = iter([orjson.dumps(all_of[n : n + size]) for n in range(0, count, size)])
            before = await settled()
            await asyncio.gather(*(send(bodies) for _ in range(SENDERS)))
            clock, cpu = (now - then for now, then in zip(await settled(), before, strict=True))
            table.row(f"xAPI route, {size} to a request", count / cpu, count / clock)
        began = time.perf_counter()
        await send([orjson.dumps(made.voiding(str(uuid4())))])
        seconds = time.perf_counter() - began
        print(f"A void among {sum(SIZES.values()):,} answers: {seconds:.2f} s")
    worker.stop()


def bridge(deployment, table):
    """With the command's start-up, and no worker."""
    (schema := deployment.folder / "mark.avsc").write_text(json.dumps(MARK))
    for kind, write in WRITERS.items():
        topic = fill(deployment, (write(*answer) for answer in answers(COUNT, "")), 3, kind)
        options = {"json": OPTIONS, "avro": [*OPTIONS, "--schema", schema]}.get(kind, [])
        command = "-m", "streams", "bridge", topic, "--format", kind, "--to-end", *options
        with (said := deployment.folder / "said").open("w") as file:
            used = python(*command, env=os.environ | deployment.env, stdout=file)
        assert f"answers {COUNT:,}," in said.read_text()
        table.row(f"bridge --format {kind}", COUNT / used.cpu, COUNT / used.clock)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder)) as stack,
        Deployment(stack.env | {"KST_TUTOR_PREFIX": "statements"}, Path(folder)) as deployment,
    ):
        deployment.publish_course(COURSE)
        table = Table("Way in", 32, {"For each CPU second": ",.0f", "A second": ",.0f"})
        uvloop.run(route(deployment, table))
        bridge(deployment, table)


if __name__ == "__main__":
    main()
