import json
import random

import redis

from kst_core.course import Course
from kst_core.engine import Learners, step
from kst_core.events import Event
from kst_core.model import Model
from kst_core.records import encode
from tests.harness import eventually

COURSE = {
    "id": "c",
    "skills": [{"id": "a"}, {"id": "b", "requires": ["a"]}, {"id": "c", "requires": ["b"]}],
}


def answers(count, learners=7, first=0):
    draw = random.Random(first)
    return [
        {
            "event_id": str(n),
            "learner_id": f"learner {draw.randrange(learners)}",
            "course_id": "c",
            "item_id": draw.choice("abc"),
            "correct": draw.random() < 0.7,
            "occurred_at": 1_800_000_000 + n,
        }
        for n in range(first, first + count)
    ]


def offline(events):
    result = step({"c": Model(Course(**COURSE))}, Learners(), [Event(**e) for e in events])
    return [json.loads(encode(record)) for record in result.records]


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def test_redis_is_rebuilt_without_publishing_anything_twice(deployment):
    deployment.publish_course(COURSE)
    deployment.start_worker()
    before, after = answers(1500), answers(50, first=1500)
    deployment.send(before)
    deployment.read("mastery", len(before))

    server = redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])
    eventually(lambda: server.delete(*server.keys(f"{deployment.prefix}:*")))
    deployment.send(before + after)

    expected = [record for record in offline(before + after) if record["type"] == "mastery"]
    assert by_id(deployment.read("mastery", len(expected))) == by_id(expected)
