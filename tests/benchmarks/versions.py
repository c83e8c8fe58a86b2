"""What each stored refit adds to a start and to a rebuild."""

import tempfile
import time
from pathlib import Path

import numpy as np
import uvloop

from kst_core.answers import Answers
from kst_core.course import Course
from kst_core.fit import fit
from streams.cli.main import collect_rarely
from streams.kafka.clients import open_consumer
from streams.local.stack import local_stack
from streams.registry.versions import Intent
from streams.system import connect
from tests.benchmarks.common import Table
from tests.benchmarks.school import answers, course
from tests.harness import Deployment
from tests.ops.live import Live

PUPILS = [f"pupil {n}" for n in range(48)]


def fitted(own):
    draw, items = np.random.default_rng(0), len(own["items"])
    learner, item = np.arange(400, dtype=np.int32).repeat(200), draw.integers(items, size=80_000)
    correct = (
        draw.logistic(size=len(item))
        < draw.normal(size=400)[learner] + draw.normal(size=items)[item]
    )
    return fit(
        Course(**own), Answers(learner, item.astype(np.int32), correct, list(map(str, range(400))))
    )


async def measure(deployment, own, parameters, refits):
    """CPU seconds of a start, and of applying the log."""
    settings = deployment.settings
    async with connect(settings) as system, open_consumer(settings) as consumer:
        live = Live(deployment, system, consumer)
        number = await live.publish(own)
        for n in range(refits):
            intent = Intent(course_id=own["id"], source="refit", parent=number)
            version = await system.catalog.publish(intent, parameters=parameters)
            await system.catalog.announce(version, live.partitions)
            await system.journal.write_index()
            await live.send(answers(own, PUPILS, 1, day=n))
            number = version.number
    began = time.process_time()
    async with (
        connect(settings) as system,
        open_consumer(settings, fetch_max_wait_ms=10) as consumer,
    ):
        started = time.process_time()
        await Live(deployment, system, consumer).apply()
        return started - began, time.process_time() - started


def main():
    collect_rarely()  # as a worker does
    print("CPU seconds, on 12 partitions that each have answers under every version")
    table = Table("skills", 8, {"refits": "d", "start": ".3f", "rebuild": ".2f", "each": ".3f"})
    with tempfile.TemporaryDirectory() as folder, local_stack(Path(folder)) as stack:
        for size, counts in (100, (2, 20, 200)), (1000, (2, 40)):
            parameters = fitted(own := course("c", size))
            for refits in counts:
                env = stack.env | {"KST_TUTOR_PREFIX": f"s{size}r{refits}"}
                with Deployment(env, Path(folder)) as deployment:
                    start, rebuild = uvloop.run(measure(deployment, own, parameters, refits))
                table.row(str(size), refits, start, rebuild, rebuild / refits)


if __name__ == "__main__":
    main()
