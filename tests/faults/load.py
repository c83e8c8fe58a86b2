"""A platform under load: many kinds of producer, and every kind of event."""

import json
import random
import threading
import time
from collections import defaultdict, deque

from confluent_kafka import KafkaException, Producer

SKILLS = 12
PRODUCERS = {
    "java-keyed": {"partitioner": "murmur2_random"},
    "gzip": {"partitioner": "murmur2_random", "compression.type": "gzip"},
    "snappy": {"partitioner": "murmur2_random", "compression.type": "snappy"},
    "lz4": {"partitioner": "murmur2_random", "compression.type": "lz4"},
    "zstd": {"partitioner": "murmur2_random", "compression.type": "zstd"},
    "librdkafka-keyed": {},
    "unkeyed": {},
    "transactional": {"partitioner": "murmur2_random", "transactional.id": "platform"},
}


def course(course_id, edition=0):
    """Each edition retires one item, adds another, and lists the skills in another order."""
    skills = [{"id": f"s{n}", "requires": [f"s{(n - 1) // 2}"] * (n > 0)} for n in range(SKILLS)]
    items = [{"id": f"q{n}", "skills": [f"s{n % SKILLS}"]} for n in range(edition, 36 + edition)]
    items = [item | {"tags": ["phone"] * (n % 3 > 0)} for n, item in enumerate(items)]
    items.append({"id": "both", "skills": ["s1", "s2"]})
    random.Random(edition).shuffle(skills)
    return {"id": course_id, "skills": skills, "items": items, "assessment": {"max_questions": 8}}


class Load(threading.Thread):
    """Sends at most `limit` events, at `rate` a second.

    Attributes:
        delivered: (learner, event id) of each well-formed event that Kafka acknowledged.
    """

    def __init__(self, kafka, topic, limit, rate, learners, seed):
        super().__init__(daemon=True)
        self.topic, self.limit, self.rate, self.learners = topic, limit, rate, learners
        self.draw = random.Random(seed)
        common = kafka | {"enable.idempotence": True, "topic.metadata.refresh.interval.ms": 2000}
        self.producers = {name: Producer(common | own) for name, own in PRODUCERS.items()}
        self.delivered = set()
        self._recent = defaultdict(lambda: deque(maxlen=8))
        self.sent = self.aborted = 0
        self.stopping = threading.Event()
        self.error = None

    def run(self):
        try:
            self.producers["transactional"].init_transactions(120)
            while self.sent < self.limit and not self.stopping.is_set():
                due = time.monotonic() + 100 / self.rate
                self._send(self.draw.choice(list(PRODUCERS)), [self._event() for _ in range(100)])
                time.sleep(max(0, due - time.monotonic()))
            for producer in self.producers.values():
                assert producer.flush(120) == 0
        except BaseException as error:
            self.error = error

    def finish(self):
        self.stopping.set()
        self.join()
        if self.error:
            raise self.error

    def _send(self, kind, events):
        producer = self.producers[kind]
        if kind == "transactional":
            producer.begin_transaction()
        for event in events:
            key = None if kind == "unkeyed" else event["learner_id"]
            producer.produce(self.topic, json.dumps(event), key)
        if self.draw.random() < 0.2:
            producer.produce(self.topic, self.draw.choice([b"{broken", b"{}", None]))
        producer.poll(0)
        if kind != "transactional" or self._end_transaction(producer):
            self.sent += len(events)
            self.delivered.update((event["learner_id"], event["event_id"]) for event in events)

    def _end_transaction(self, producer):
        """Whether it was committed. Half are aborted, after their records have reached the log."""
        producer.flush(120)
        try:
            if self.draw.random() < 0.5:
                producer.commit_transaction(120)
                return True
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
        producer.abort_transaction(120)
        self.aborted += 1
        return False

    def _event(self):
        draw = self.draw
        learner = int(self.learners * draw.random() ** 2)  # a few have very long histories
        event = {
            "event_id": f"{draw.getrandbits(64):x}",
            "learner_id": f"élève {learner}!",
            "course_id": draw.choice(["algebra", "algebra", "biology"]),
        }
        if draw.random() < 0.02:  # ids that repeat, within a course and across courses
            event["event_id"] = str(draw.randrange(5))
        kind = draw.random()
        if kind < 0.002 and learner % 10 == 9:
            return event | {"type": "erase"}
        if kind < 0.01:
            goal = [f"s{draw.randrange(SKILLS)}"]
            return event | {"type": "start", "goal": goal, "assess": draw.random() < 0.3}
        recent = self._recent[learner, event["course_id"]]
        recent.append(event["event_id"])
        if kind > 0.96:
            return event | self._school_event(learner, draw.choice(recent))
        if kind > 0.93:
            event["occurred_at"] = round(time.time() - 600 * draw.random(), 3)
        item = draw.randrange(38)  # the last ones are unknown until the course changes
        event["item_id"] = "both" if kind < 0.05 else f"q{item}"
        event["correct"] = draw.random() < 0.25 + 0.4 * (learner % 3) / 2 + 0.3 * (item % 4) / 3
        return event | draw.choice(
            [{}] * 20 + [{"history": True}, {"attempt": 2}, {"hinted": True}]
        )

    def _school_event(self, learner, target):
        """Merges stay within a few families of four, where they also run in circles."""
        draw = self.draw
        if learner // 4 % 5 == 2 and draw.random() < 0.3:
            return {
                "type": "merge",
                "from_learner": f"élève {learner // 4 * 4 + draw.randrange(4)}!",
            }
        classes = draw.sample(["7a", "7b", 'club "é"\n'], draw.randrange(3))
        return draw.choice(
            [
                *[{"type": "amend", "target": target, "score": draw.random()}] * 3,
                *[{"type": "void", "target": target}] * 2,
                {"type": "void", "every_answer_to": f"q{draw.randrange(36)}"},
                {
                    "type": "override",
                    "skill_id": f"s{draw.randrange(SKILLS)}",
                    "known": bool(classes),
                },
                {"type": "skip", "item_id": f"q{draw.randrange(36)}"},
                {"type": "start", "classes": classes},
                {"type": "start", "require_tags": ["phone"] * len(classes), "count": 10},
                {"type": draw.choice(["reset", "refold", "refold"])},
            ]
        )
