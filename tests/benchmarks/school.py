"""What corrections, late answers and a class read cost, through the library and through Kafka."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import uvloop

from kst_core.course import Course
from kst_core.engine.classes import class_view
from kst_core.events import Event
from kst_core.records import encode
from kst_core.tutor import Tutor
from streams import reads
from streams.cli.main import collect_rarely
from streams.kafka.clients import open_consumer
from streams.local.stack import local_stack
from streams.store import classes
from streams.store.keys import state_field
from streams.system import connect
from tests.benchmarks.common import Table
from tests.harness import Deployment
from tests.ops.live import Live

YEAR_AGO = time.time() - 365 * 86_400
OTHERS = 1_000_000


def course(name, size):
    draw = random.Random(size)
    skills = [
        {"id": f"s{n}", "requires": [f"s{draw.randrange(max(n - 12, 0), n)}"] if n > 3 else []}
        for n in range(size)
    ]
    items = [{"id": f"q{n}", "skills": [f"s{n % size}"]} for n in range(5 * size)]
    return {"id": name, "skills": skills, "items": items}


def answers(course, learners, each, day=0, **fields):
    """In order of time, so that every fetch holds a little of each learner."""
    draw = random.Random(day)
    return [
        {
            "event_id": f"{day}-{n}",
            "learner_id": learner,
            "course_id": course["id"],
            "item_id": draw.choice(course["items"])["id"],
            "correct": draw.random() < 0.7,
            "occurred_at": YEAR_AGO + 86_400 * day + 600 * n,
            **fields,
        }
        for n in range(each)
        for learner in learners
    ]


def amendment(answer, n):
    about = {key: answer[key] for key in ("learner_id", "course_id")}
    return about | {
        "event_id": f"fix {n}",
        "type": "amend",
        "target": answer["event_id"],
        "score": 0,
    }


async def seconds(live, events):
    """CPU of the pipeline and of Redis, and time on the clock, to apply what has been sent."""

    async def spent():
        redis = await live.redis.info("cpu")
        return time.process_time() + redis["used_cpu_sys"] + redis["used_cpu_user"]

    await live.send(events)
    cpu, clock = await spent(), time.perf_counter()
    await live.apply()
    return await spent() - cpu, time.perf_counter() - clock


async def amending(live):
    print("Amending one answer, in ms: the library's CPU, and from Kafka's log to the commit.")
    table = Table("skills", 8, {"answers": ",d", "library": ".1f", "Kafka": ".1f"})
    for size, count in (100, 100), (100, 10_000), (500, 10_000):
        await live.publish(own := course(f"amend {size} {count}", size))
        log, tutor = answers(own, [own["id"]], count), Tutor(Course(**own))
        tutor.apply(Event(**answer) for answer in log)
        await live.apply(log)
        library, stream = [], []
        for n, answer in enumerate(random.Random(0).sample(log, 7)):
            began = time.process_time()
            tutor.apply([Event(**amendment(answer, n))])
            library.append(time.process_time() - began)
            stream.append((await seconds(live, [amendment(answer, n)]))[1])
        table.row(str(size), count, 1000 * median(library), 1000 * median(stream))


async def backfilling(live):
    print("\nA backfill of 100,000 answers, before and after 20 live ones each: CPU seconds")
    table = Table("learners", 8, {"history": "", "punctual": ".2f", "late": ".2f", "times": ".1f"})
    await live.publish(own := course("backfill", 100))
    for count, history in (100, True), (1000, True), (10_000, True), (1000, False):
        cost = {}
        for when in "punctual", "late":
            learners = [f"{when} {count} {history} {n}" for n in range(count)]
            await live.apply(answers(own, learners, 20 * (when == "late"), day=300))
            log = answers(own, learners, 100_000 // count, history=history)
            cost[when] = (await seconds(live, log))[0]
        table.row(f"{count:,}", str(history), *cost.values(), cost["late"] / cost["punctual"])


async def reading_a_class(live):
    """The other learners are copies of one, written straight to Redis, in classes of 30."""
    await live.publish(own := course("class", 500))
    pupils = [f"pupil {n}" for n in range(30)]
    joining = {"event_id": "join", "course_id": "class", "type": "start", "classes": ["7a"]}
    await live.apply([joining | {"learner_id": pupil} for pupil in pupils])
    await live.apply(answers(own, pupils, 600) + answers(own, ["other"], 5))
    state = (await reads.find(live.system, "class", "other")).state
    for first in range(0, OTHERS, 10_000):
        keys = live.system.store.keys(first // 10_000 % len(live.partitions))
        others = range(first, first + 10_000)
        await live.redis.hset(
            keys.states, mapping={state_field("class", str(n)): state for n in others}
        )
        members = (classes.prefix("class", "class", str(n // 30), str(n))[:-1] for n in others)
        await live.redis.zadd(keys.classes, dict.fromkeys(members, 0))
    times = []
    for _ in range(21):
        began = time.perf_counter()
        rows = await reads.read_class(live.system, "class", "7a", None)
        body = encode(class_view(rows[0].skill_ids, rows))
        times.append(time.perf_counter() - began)
    assert len(json.loads(body)["learners"]) == 30
    print(
        f"\nA class of 30 on 500 skills, beside {OTHERS:,} learners: {1000 * median(times):.1f} ms"
    )


async def measure(deployment, parts):
    settings = deployment.settings
    async with (
        connect(settings) as system,
        open_consumer(settings, fetch_max_wait_ms=1) as consumer,
    ):
        for part in parts:
            await part(Live(deployment, system, consumer))


def main():
    collect_rarely()  # as a worker does
    parts = [
        p
        for p in (amending, backfilling, reading_a_class)
        if p.__name__ in (sys.argv[1:] or [p.__name__])
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder)) as stack,
        Deployment(stack.env | {"KST_TUTOR_PREFIX": "school"}, Path(folder)) as deployment,
    ):
        uvloop.run(measure(deployment, parts))


if __name__ == "__main__":
    main()
