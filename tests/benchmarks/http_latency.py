"""HTTP latency at a fixed rate. Each request is timed from when it was due, not when it left."""

import asyncio
import random
import re
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

import aiohttp
import numpy as np
import uvloop

from kst_core.files.course_file import read_course
from streams.demo import FRACTIONS
from streams.local.stack import local_stack
from tests.benchmarks.common import Table
from tests.harness import Deployment

RATE = 200
WARM_UP, SECONDS, IDLE = 10, 15, 10
LEARNERS = 500


class Platform:
    """Learners who answer the item that they were last given, all through one worker."""

    def __init__(self, session, url):
        self.session, self.url = session, url
        self.course = read_course(FRACTIONS)
        self.draw, self.ids, self.items = random.Random(0), count(), {}

    async def post(self):
        learner = f"learner-{self.draw.randrange(LEARNERS)}"
        event = {
            "event_id": next(self.ids),
            "learner_id": learner,
            "course_id": self.course.id,
            "item_id": self.items.get(learner) or self.course.all_items[0].id,
            "correct": self.draw.random() < 0.7,
        }
        async with self.session.post(f"{self.url}/v1/events", json=event) as response:
            self.items[learner] = (await response.json()).get("item_id")
            return response.status

    async def next(self):
        learner = f"learner-{self.draw.randrange(LEARNERS)}"
        return await self.get(f"/v1/courses/{self.course.id}/learners/{learner}/next")

    async def watch(self):
        """What an open dashboard asks for."""
        query = f"course={self.course.id}&learner=learner-0"
        while True:
            for route in "status", "class", "learner":
                assert await self.get(f"/dashboard/{route}?{query}") == 200
            await asyncio.sleep(2)

    async def get(self, path):
        async with self.session.get(self.url + path) as response:
            await response.read()
            return response.status

    async def cpu(self):
        async with self.session.get(f"{self.url}/metrics") as response:
            return float(re.search(r"^process_cpu\w+ (.+)", await response.text(), re.M)[1])


async def drive(request, seconds):
    async def timed(due):
        return await request(), time.perf_counter() - due

    began, tasks = time.perf_counter(), []
    for n in range(RATE * seconds):
        due = began + n / RATE
        if (wait := due - time.perf_counter()) > 0:
            await asyncio.sleep(wait + 0.001)  # timers round to 1 ms, and early would flatter
        tasks.append(asyncio.create_task(timed(due)))
    return zip(*await asyncio.gather(*tasks), strict=True)


async def measure(table, platform, name, request):
    cpu = await platform.cpu()
    statuses, times = await drive(request, SECONDS)
    share = (await platform.cpu() - cpu) / SECONDS
    p50, p99, worst = 1000 * np.quantile(times, [0.5, 0.99, 1])
    failed = len(statuses) - Counter(statuses)[200]
    table.row(name, p50, p99, worst, failed, share)


async def run(deployment):
    deployment.run("course", "publish", FRACTIONS)
    worker = deployment.start_worker()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        platform = Platform(session, worker.url)
        await drive(platform.post, WARM_UP)
        columns = {"p50": ".1f", "p99": ".1f", "max": ".1f", "not 200": "d", "worker CPU": ".0%"}
        table = Table(f"{RATE} requests/s for {SECONDS} s, in ms", 38, columns)
        await measure(table, platform, "POST /v1/events", platform.post)
        await measure(table, platform, "GET …/next", platform.next)

        await asyncio.to_thread(deployment.start_worker)
        await drive(platform.post, WARM_UP)
        await measure(table, platform, "POST, two workers", platform.post)
        watching = asyncio.create_task(platform.watch())
        await measure(table, platform, "POST, two workers, a dashboard open", platform.post)
        assert not watching.done(), watching.exception()
        watching.cancel()

        await asyncio.sleep(2)
        cpu = await platform.cpu()
        await asyncio.sleep(IDLE)
        print(f"idle afterwards: {(await platform.cpu() - cpu) / IDLE:.1%} of a core")
    print("targets: p99 under 50 ms for POST; idle under 2%")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder)) as stack,
        Deployment(stack.env | {"KST_TUTOR_PREFIX": "latency"}, Path(folder)) as deployment,
    ):
        uvloop.run(run(deployment))


if __name__ == "__main__":
    main()
