"""Replay against the live rate, and the operators' other commands on a small and a large log."""

import asyncio
import json
import random
import tempfile
import time
from pathlib import Path

import uvloop

from streams.archive.purge import archive, purge
from streams.local.stack import local_stack
from streams.ops.export import export
from streams.ops.learners import erase
from streams.ops.status import status
from streams.reads import home_of
from streams.replay.space import Plan
from streams.replay.tasks import compare, fill, switch, verify
from streams.system import connect
from tests.harness import Deployment

SIZES = (1_000, 50), (200_000, 5_000)  # events, learners
SKILLS = [f"s{n}" for n in range(100)]
COURSE = {
    "id": "c",
    "skills": [
        {"id": skill, "requires": [SKILLS[(n - 1) // 2]] if n else []}
        for n, skill in enumerate(SKILLS)
    ],
}


def quiet(done, total):
    pass


async def send(system, events, learners):
    draw = random.Random(0)
    for first in range(0, events, 20_000):
        outbox = {}
        for n in range(first, min(events, first + 20_000)):
            learner = f"learner-{draw.randrange(learners)}"
            event = {"event_id": str(n), "learner_id": learner, "course_id": "c"}
            event |= {"item_id": draw.choice(SKILLS), "correct": draw.random() < 0.6}
            place = system.topics.responses, home_of(system, learner)
            outbox.setdefault(place, []).append(
                (learner.encode(), json.dumps(event).encode(), None)
            )
        await system.publisher.send(outbox)


async def drain(system, events):
    """A worker's events per second over a backlog, from its first commit to its last."""
    partitions, first = await system.partitions(), None
    async with asyncio.timeout(150):
        while True:
            applied = sum(
                mark.counts["applied"] for mark in await system.store.checkpoints(partitions)
            )
            if applied == events:
                return first and (events - first[1]) / (time.monotonic() - first[0])
            first = first or (applied and (time.monotonic(), applied))
            await asyncio.sleep(0.1)


async def timed(work):
    began, cpu = time.monotonic(), time.process_time()
    result = await work
    assert getattr(result, "match", True)
    return time.monotonic() - began, time.process_time() - cpu


async def measure(deployment, events, learners):
    deployment.publish_course(COURSE)
    async with connect(deployment.settings) as system:
        await system.catalog.model(0)
        await send(system, events, learners)
        worker = deployment.start_worker(wait=False)
        live = await drain(system, events)
        await erase(system, "learner-0", 60)
        worker.stop()
        table = deployment.folder / "mastery.parquet"
        times = {
            "status": await timed(status(system)),
            "verify": await timed(verify(system, quiet)),
            "replay": await timed(fill(system, "again", Plan(), quiet)),
            "compare": await timed(compare(system, "again", Plan(), quiet)),
            "switch": await timed(switch(system, "again", quiet)),
            "export": await timed(export(system, table, None, False, quiet)),
            "archive": await timed(archive(system)),
            "purge": await timed(purge(system, None, quiet)),
            "verify, archived": await timed(verify(system, quiet)),
        }
        manifests = [await system.archive.manifest(n) for n in range(system.archive.shards)]
        size = sum(extent.size for manifest in manifests for extent in manifest.extents)
        print(f"The archive has {size / events:.0f} bytes an event")
    times["`verify`, with start-up"] = await timed(asyncio.to_thread(deployment.run, "verify"))
    return live, times


def main():
    with tempfile.TemporaryDirectory() as folder, local_stack(Path(folder)) as stack:
        for events, learners in SIZES:
            with Deployment(stack.env | {"KST_TUTOR_PREFIX": f"n{events}"}, Path(folder)) as each:
                live, times = uvloop.run(measure(each, events, learners))
            print(f"{events:,} events, {learners:,} learners, {len(SKILLS)} skills, 12 partitions")
            for name, (seconds, cpu) in times.items():
                print(
                    f"  {name:24} {seconds:6.2f} s" + ("" if "`" in name else f"  {cpu:6.2f} s CPU")
                )
    rate = events / times["replay"][0]
    print(f"live {live:,.0f} events/s, replay {rate:,.0f}: {rate / live:.2f} times")


if __name__ == "__main__":
    main()
