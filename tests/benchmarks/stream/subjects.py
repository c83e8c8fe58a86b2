"""The programs under test, each on topics of its own that are removed afterwards. Linux only."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import redis
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from platformdirs import user_cache_path

from streams.local.process import Process
from streams.registry.versions import Intent
from streams.system import connect
from tests.harness import Deployment

PARTITIONS = 12
QUIX = "quixstreams==3.28.1"  # 3.28.2 takes about a tenth more CPU
_STALL_SECONDS = 180


def cpu_seconds(pid):
    """All threads of a process, to the nanosecond: the clock that clock_getcpuclockid names."""
    return time.clock_gettime(~pid << 3 | 2)


class Subject(Deployment):
    """Something that turns each response into a recommendation."""

    def __init__(self, servers, folder):
        prefix = f"bench-{uuid4().hex[:8]}"
        settings = {"KST_TUTOR_PREFIX": prefix, "KST_TUTOR_PARTITIONS": str(PARTITIONS)}
        super().__init__(servers | settings, folder)
        self.process = None
        self.sent = 0
        self.redis = self.enter_context(redis.Redis.from_url(servers["KST_TUTOR_REDIS"]))
        self._admin = AdminClient(self.kafka)
        self._bulk = self.producer({"linger.ms": 20, "batch.size": 128 * 1024})
        self.callback(self._remove_topics)

    def producer(self, config):
        keyed = {"partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer(self.kafka | keyed | config)

    def load(self, events):
        produce, topic = self._bulk.produce, f"{self.prefix}.responses"
        for key, value in events:
            produce(topic, value, key)
            self.sent += 1
            if not self.sent % 50_000:
                assert not self._bulk.flush(_STALL_SECONDS)
        assert not self._bulk.flush(_STALL_SECONDS)

    def ends(self):
        """Where each partition of the recommendations topic ends."""
        topic = f"{self.prefix}.recommendations"
        asked = {TopicPartition(topic, p): OffsetSpec.latest() for p in range(PARTITIONS)}
        for _ in range(100):  # a new topic has no leaders at first
            answers = self._admin.list_offsets(asked).items()
            if not any(end.exception() for _, end in answers):
                break
            time.sleep(0.1)
        return [TopicPartition(topic, at.partition, end.result().offset) for at, end in answers]

    def answered(self):
        return sum(end.offset for end in self.ends())

    def watch(self, progress, every=0.02):
        """Yield the count of events dealt with, until that is all that were sent."""
        done, moved = 0, time.monotonic()
        while done < self.sent:
            time.sleep(every)
            if (now := progress()) > done:
                done, moved = now, time.monotonic()
            stalled = time.monotonic() - moved > _STALL_SECONDS
            assert self.process.exit_code is None and not stalled, self.process.log_tail()
            yield done
        assert done == self.sent, f"{done} results for {self.sent} events"

    def wait(self, progress=None):
        for _ in self.watch(progress or self.answered):
            pass

    def feed(self, events):
        self.load(events)
        self.wait()

    @contextmanager
    def frozen(self):
        os.kill(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.process.pid, signal.SIGCONT)

    def cpu(self):
        """Seconds used so far by the program, and by Redis."""
        used = self.redis.info("cpu")
        return cpu_seconds(self.process.pid), used["used_cpu_sys"] + used["used_cpu_user"]

    def megabytes(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def _remove_topics(self):
        ours = [t for t in self._admin.list_topics().topics if t.startswith(f"{self.prefix}.")]
        for removal in self._admin.delete_topics(ours).values():
            removal.result()


class Worker(Subject):
    def __init__(self, servers, folder, course, parameters=None):
        super().__init__(servers, folder)
        self.callback(self.forget)
        self.call = self.enter_context(asyncio.Runner()).run
        self.system = self.call(self._publish(course, parameters))
        self.callback(lambda: self.call(self.system.store.redis.aclose()))

    async def _publish(self, course, parameters):
        """Only the system's store is used afterwards. Its Redis client reconnects by itself."""
        async with connect(self.settings) as system:
            intent = Intent(course_id=course.id, source="publish")
            await system.catalog.publish(intent, course, parameters)
            return system

    def start(self, **env):
        self.process = self.start_worker(KST_TUTOR_SESSION_TIMEOUT="45", **env)

    def applied(self):
        marks = self.call(self.system.store.checkpoints(range(PARTITIONS)))
        return sum(mark.counts["applied"] for mark in marks)

    def redis_bytes(self):
        return sum(self.redis.memory_usage(key, samples=0) for key in self._keys())

    def forget(self):
        if keys := self._keys():
            self.redis.delete(*keys)

    def _keys(self):
        return list(self.redis.scan_iter(f"{self.prefix}:*", count=1000))


class Peer(Subject):
    """`name` is copy, faust or quix, and `mode` is what to tune it for: throughput or latency."""

    def __init__(self, servers, folder, name, mode):
        super().__init__(servers, folder)
        names = [f"{self.prefix}.{t}" for t in ("responses", "mastery", "recommendations")]
        for made in self._admin.create_topics([NewTopic(n, PARTITIONS) for n in names]).values():
            made.result()
        python = _quix_python() if name == "quix" else sys.executable
        script = Path(__file__).parent / "peers" / f"{name}_app.py"
        command = python, script, servers["KST_TUTOR_KAFKA"], self.prefix, folder / name, mode
        self.process = Process(name, list(map(str, command)), folder / f"{name}.log", lambda: True)

    def start(self):
        self.callback(self.process.start().stop, signal.SIGKILL)


def _quix_python():
    home = user_cache_path("kst-tutor") / "peers" / QUIX.replace("==", "-")
    if not (home / ".installed").exists():
        print(f"Installing {QUIX} in {home} (once)", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", QUIX], check=True)
        (home / ".installed").touch()
    return home / "bin" / "python"
