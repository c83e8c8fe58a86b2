"""A worker's memory over four versions of a course at the limits, and what a small course feels.

The course is published, refitted, published with a change, and refitted. Linux only.
"""

import json
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from urllib.request import Request, urlopen

import redis
import uvloop

from kst_core import limits
from kst_core.course import Course
from kst_core.kst.parameters import ErrorRates
from kst_core.predict.weights import Effect
from streams.local.stack import local_stack
from streams.ops.models import publish
from streams.registry.versions import Intent
from streams.system import connect
from tests.benchmarks.common import Table
from tests.benchmarks.school import course
from tests.benchmarks.versions import fitted
from tests.harness import Deployment


def large_course(items, **settings):
    own = course("large", items * limits.SKILLS // limits.ITEMS)
    skills = [skill["id"] for skill in own["skills"]]
    own["items"] = [{"id": f"q{n}", "skills": [skills[n % len(skills)]]} for n in range(items)]
    return Course(**own, **settings)


def parameters_for(large):
    """A small course's fit, spread over every skill and item of the large one."""
    small, draw = fitted(course("c", 10)), random.Random(0).random
    skills, items = ([own.id for own in some] for some in (large.skills, large.items))
    rates = {item: ErrorRates(slip=draw() / 4, guess=draw() / 3) for item in items}
    effects = {
        "skills": dict.fromkeys(skills, small.predictor.skills["s0"]),
        "items": {item: Effect(round(draw(), 4), (0.1234, -0.0013, 0.0049, 0.0)) for item in items},
    }
    return small.model_copy(
        update={
            "skills": dict.fromkeys(skills, small.skills["s0"]),
            "kst": small.kst.model_copy(update={"items": rates}),
            "predictor": small.predictor.model_copy(update=effects),
        }
    )


async def add_version(settings, items, step):
    large = large_course(items, pass_score=0.5 + step / 10)
    refitted = parameters_for(large) if step % 2 else None
    async with connect(settings) as system:
        if not refitted:
            return (
                await publish(system, Intent(course_id="large", source="publish"), large)
            ).number
        parent = system.journal.versions.latest["large"].number
        intent = Intent(course_id="large", source="refit", parent=parent)
        return (await system.catalog.publish(intent, parameters=refitted)).number


def run_add_version(*arguments):
    return uvloop.run(add_version(*arguments))


def answer(worker, course_id, number):
    """Post one, and wait for its recommendation. Returns that, and the seconds that it took."""
    event = {"event_id": f"{number}", "learner_id": f"{number % 20}", "course_id": course_id}
    body = json.dumps(event | {"item_id": "q1", "correct": True}).encode()
    request = Request(f"{worker.url}/v1/events", body, {"Content-Type": "application/json"})
    began = time.perf_counter()
    with urlopen(request, timeout=600) as reply:
        return json.load(reply), time.perf_counter() - began


def gibibytes(worker, field):
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 2**20


def measure(deployment, items):
    deployment.publish_course(course("small", 20))
    worker = deployment.start_worker(KST_TUTOR_REFIT_INTERVAL="1e9", KST_TUTOR_HTTP_TIMEOUT="600")
    print(f"{items:,} items. Waits are the small course's, from a POST to its recommendation.")
    columns = {"active after, s": ".0f", "longest wait, s": ".2f", "GiB": ".2f", "peak": ".2f"}
    table, numbers = Table("version", 10, columns), count()
    answer(worker, "small", next(numbers))
    with ProcessPoolExecutor(1) as pool:
        for step, name in enumerate(["published", "refitted", "changed", "refitted"]):
            began, waits = time.perf_counter(), []
            adding = pool.submit(run_add_version, deployment.settings, items, step)
            while not (adding.done() and is_active(deployment, adding.result())):
                waits.append(answer(worker, "small", next(numbers))[1])
                time.sleep(0.05)
            took = time.perf_counter() - began
            for own in ("large", "small") * 20:
                waits.append(answer(worker, own, next(numbers))[1])
            memory = gibibytes(worker, "VmRSS"), gibibytes(worker, "VmHWM")
            table.row(name, took, max(waits), *memory)


def is_active(deployment, number):
    with redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"]) as client:
        stored = client.mget(list(client.scan_iter(f"{deployment.prefix}:*:mark")))
    return all(json.loads(own)["versions"].get("large") == number for own in stored)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder)) as stack,
        Deployment(stack.env | {"KST_TUTOR_PREFIX": "largest"}, Path(folder)) as deployment,
    ):
        measure(deployment, int(sys.argv[1]) if sys.argv[1:] else limits.ITEMS)


if __name__ == "__main__":
    main()
