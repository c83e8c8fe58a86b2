"""Record what release 0.1.0 stores and publishes, as the fixtures in this folder.

    python -m tests.released.record CHECKOUT

CHECKOUT is a clone at commit 4eb1224. Only its commands and its HTTP routes are used.
"""

import gzip
import json
import os
import random
import sys
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote
from urllib.request import urlopen

import redis
from confluent_kafka import Producer

from streams.local.stack import local_stack
from tests.harness import Deployment, eventually
from tests.traces import whole_topic

HERE = Path(__file__).parent.resolve()
SKILLS = 60  # more than the 56 from which the release rounds a state
OUTPUTS = "mastery", "recommendations", "convergence", "rejected"
LEARNERS = "assessing", "exact", "rounded", "aiming", "élève: 7", "NaN"
COURSE = {
    "id": "maths",
    "skills": [{"id": f"s{n}", "requires": [f"s{(n - 1) // 3}"] * (n > 0)} for n in range(SKILLS)],
    "items": [
        *({"id": f"q{n}", "skills": [f"s{n % SKILLS}"]} for n in range(SKILLS + 6)),
        {"id": "pair", "skills": ["s2", "s1"]},
    ],
    "assessment": {"max_questions": 8},
}
SMALL = {"id": "small", "skills": [{"id": "q0"}, {"id": "q1", "requires": ["q0"]}]}


class Platform:
    def __init__(self):
        self.draw, self.sent = random.Random(0), 0

    def event(self, learner, course="maths", **fields):
        self.sent += 1
        when = 1_790_000_000.25 + 40 * self.sent
        about = {"event_id": f"e{self.sent}", "learner_id": learner, "course_id": course}
        return about | {"occurred_at": when} | fields

    def answers(self, learner, items, course="maths", **fields):
        return [
            self.event(learner, course, item_id=f"q{n}", correct=self.draw.random() < 0.7, **fields)
            for n in items
        ]

    def before_the_fit(self):
        events = [*self.answers("exact", [0, 1, 2, 65] * 4), *self.answers("gone", range(5))]
        return events + self.answers("rounded", range(30), history=True)

    def after_the_fit(self):
        events = [
            *self.answers("assessing", [3, 20, 7]),
            *self.answers("exact", [4, 5, 0, 65]),
            *self.answers("exact", [0, 1, 1], "small"),
            self.event("exact", item_id="pair", score=0.5),
            self.event("exact", item_id="q1", correct=True, hinted=True),
            self.event("exact", item_id="q1", correct=True, attempt=2),
            self.event("exact", item_id="q2", dont_know=True, occurred_at=None),
            *self.answers("rounded", [*range(30, 60), *range(0, 60, 2), *range(20)]),
            self.event("rounded", item_id="pair", correct=True),
            self.event("aiming", type="start", goal=["s4", "s13"]),
            *self.answers("aiming", [0, 1, 4, 13] * 4),
            self.event("aiming", type="start", history=True),
            *self.answers("élève: 7", [0, 1, 2], group="strong"),
            *self.answers("élève: 7", [3, 4]),
            *self.answers(float("nan"), [0, 1]),
            self.event("gone", type="erase"),
            *self.answers("gone", [0]),
            self.event("exact", item_id="unknown", correct=True),
        ]
        return [*events, events[3], events[3] | {"course_id": "small", "item_id": "q0"}]

    def after_the_dump(self):
        """Nothing here is treated differently by a later logic."""
        events = self.answers("assessing", [0, 9, 30, 41, 1, 2, 5])
        for learner in "exact", "rounded", "aiming":
            events += self.answers(learner, [0, 4, 13, 59, 59])
        return events

    def log(self):
        yield "learner_id,item_id,correct,group\n"
        for learner in range(80):
            group, chance = [("strong", 0.8), ("weak", 0.4)][learner % 2]
            for n in [*self.draw.sample(range(12), 8), *self.draw.sample(range(SKILLS), 8)] * 2:
                yield f"p{learner},q{n},{self.draw.random() < chance + 0.1 - n / 300},{group}\n"


def record(deployment):
    platform, server = Platform(), redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])

    def apply(events):
        producer = Producer(deployment.kafka | {"partitioner": "murmur2_random"})
        for event in events:
            key = "NaN" if event["learner_id"] != event["learner_id"] else event["learner_id"]
            producer.produce("tutor.responses", json.dumps(event), key)
        assert not producer.flush(60)
        eventually(
            lambda: not json.loads(deployment.run("status", "--json").stdout)["lag"]["events"]
        )

    def topic(name):
        return [
            [m.partition(), m.timestamp()[1], m.key() and m.key().decode(), m.value().decode()]
            for m in whole_topic(deployment.kafka, f"tutor.{name}")
        ]

    def outputs():
        return [value for name in OUTPUTS for *_, value in topic(name)]

    def value(key):
        if server.type(key) == b"string":
            return server.get(key).decode()
        if server.type(key) == b"set":
            return sorted(member.decode() for member in server.smembers(key))
        return {k.decode(): b64encode(v).decode() for k, v in server.hgetall(key).items()}

    def read(learner, route=""):
        with urlopen(f"{worker.url}/v1/courses/maths/learners/{quote(learner)}{route}") as reply:
            return json.load(reply)

    log, course, parameters = (
        deployment.folder / "log.csv",
        HERE / "course.json",
        HERE / "params.json",
    )
    log.write_text("".join(platform.log()))
    course.write_text(json.dumps(COURSE) + "\n")
    deployment.run("fit", log, "--course", course, "--init-by-group", "-o", parameters)
    parameters.write_text(json.dumps(json.loads(parameters.read_text())) + "\n")

    deployment.publish_course(COURSE)
    deployment.publish_course(SMALL)
    worker = deployment.start_worker()
    apply(platform.before_the_fit())
    deployment.run("replay", "--name", "aside")  # which the erasure will reach into
    deployment.run("model", "pin", "maths")
    retired = COURSE | {"items": [item for item in COURSE["items"] if item["id"] != "q65"]}
    deployment.publish_course(retired | {"skills": COURSE["skills"][::-1]}, "--params", parameters)
    apply(platform.after_the_fit())
    reads = {learner: [read(learner), read(learner, "/next")] for learner in LEARNERS}
    worker.stop()
    found = {
        "topics": {name: topic(name) for name in ("responses", "models", "marks")},
        "redis": {key.decode(): value(key) for key in sorted(server.keys("tutor:*"))},
        "outputs": outputs(),
        "reads": reads,
        "later_events": platform.after_the_dump(),
    }
    deployment.start_worker()
    apply(found["later_events"])
    found["later_outputs"] = sorted(set(outputs()).difference(found["outputs"]))
    (HERE / "deployment.json.gz").write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # `python -m streams` now runs the release
    with TemporaryDirectory() as folder, local_stack(Path(folder)) as stack:
        env = stack.env | {"KST_TUTOR_PREFIX": "tutor", "KST_TUTOR_PARTITIONS": "2"}
        with Deployment(env, Path(folder)) as deployment:
            record(deployment)
