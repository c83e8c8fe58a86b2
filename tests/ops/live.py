"""The worker's pipeline on real servers, moved by the test, so that races happen on cue."""

import json

from aiokafka import TopicPartition
from confluent_kafka import TopicPartition as Place
from confluent_kafka.admin import AdminClient

from kst_core.course import Course
from kst_core.parameters import Parameters
from streams.agents.tutor import live_sink
from streams.kafka.feed import Feed
from streams.pipeline.run import Pipeline
from streams.reads import home_of
from streams.registry.versions import Intent
from streams.replay.space import Plan
from streams.replay.tasks import compare, fill
from tests.integration.platform import COURSE

GONE = "learner 1"
ERASE = {"type": "erase", "event_id": "bye", "learner_id": GONE}
SLOW = {"init": 0.01, "learn": 0.001, "guess": 0.45, "slip": 0.4}


def quiet(done, total):
    assert 0 <= done <= total


class Live:
    def __init__(self, deployment, system, consumer):
        self.deployment = deployment
        self.system = system
        self.redis = system.store.redis
        self.partitions = list(range(system.store.origin.homes))
        self._feed = Feed(consumer, system.topics.responses, system.archive, self.offsets)

    async def offsets(self, partitions):
        return [mark.offset for mark in await self.system.store.checkpoints(partitions)]

    async def send(self, events):
        """Publish to each learner's home, without applying anything."""
        outbox = {(self._feed.topic, p): [] for p in self.partitions}
        for event in events:
            message = event["learner_id"].encode(), json.dumps(event).encode(), None
            outbox[self._feed.topic, self.home(event["learner_id"])].append(message)
        await self.system.publisher.send(outbox)

    async def apply(self, events=()):
        """Publish, then do a worker's job until the log has been applied."""
        await self.send(events)
        feed, pipeline = (
            self._feed,
            Pipeline(self.system.store, self.system.catalog, live_sink(self.system)),
        )
        places = [TopicPartition(feed.topic, p) for p in self.partitions]
        feed.consumer.assign(places)
        feed.on_partitions_assigned(places)
        while True:
            ends = await feed.consumer.end_offsets(places)
            if await self.offsets(self.partitions) == [ends[place] for place in places]:
                return feed.consumer.pause(*places)
            feed.relocate((await pipeline.process(await feed.poll())).stale)

    async def publish(self, course=None, slow=False):
        """A new version, whose number is returned. `slow` learners master nothing."""
        parameters = Parameters(skills=dict.fromkeys("abc", SLOW)) if slow else None
        course = Course(**course or COURSE)
        intent = Intent(course_id=course.id, source="publish")
        return (await self.system.catalog.publish(intent, course, parameters)).number

    async def replay(self, name="again", **plan):
        await fill(self.system, name, Plan(**plan), quiet)
        return await compare(self.system, name, Plan(**plan), quiet)

    def home(self, learner):
        return home_of(self.system, learner)

    def keys(self, learner):
        return self.system.store.keys(self.home(learner))

    async def dump(self):
        """Every key of the deployment, with its value."""
        read = {b"hash": self.redis.hgetall, b"set": self.redis.smembers, b"string": self.redis.get}
        read[b"zset"] = lambda key: self.redis.zrange(key, 0, -1)
        return {
            key: await read[await self.redis.type(key)](key)
            async for key in self.redis.scan_iter(f"{self.deployment.prefix}:*", 10_000)
        }

    def expire(self, partition, before):
        """What retention does."""
        admin = AdminClient(self.deployment.kafka)
        for done in admin.delete_records([Place(self._feed.topic, partition, before)]).values():
            done.result(30)
