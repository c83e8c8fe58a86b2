"""The two measurements: working off a backlog, and keeping up with a fixed rate."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import Consumer

RATE = 2000
LEAD_IN = RATE // 2  # events that are sent at the fixed rate, but not timed


class Cost(NamedTuple):
    """Microseconds of CPU for each event, and events per second."""

    cpu: float
    redis: float
    rate: float

    def __str__(self):
        return f"{self.cpu:.1f} µs, Redis {self.redis:.1f} µs, {self.rate:,.0f}/s"

    @classmethod
    def between(cls, first, last):
        """From two readings."""
        events, seconds, cpu, redis = np.subtract(last, first)
        return cls(1e6 * cpu / events, 1e6 * redis / events, events / seconds)


class Latency(NamedTuple):
    """Milliseconds."""

    p50: float
    p99: float

    def __str__(self):
        return f"p50 {self.p50:.1f} ms, p99 {self.p99:.1f} ms"


def median(runs):
    """Field by field."""
    return type(runs[0])(*map(statistics.median, zip(*runs, strict=True)))


def reading(subject, events):
    return events, time.perf_counter(), *subject.cpu()


def drain(subject, events):
    """The cost of a backlog, which builds up while the running program is frozen."""
    with subject.frozen():
        done = subject.sent
        subject.load(events)
        first = reading(subject, done)
    subject.wait()
    ended = time.perf_counter()
    time.sleep(0.05)  # the last commit follows the last output
    return Cost.between(first, (subject.sent, ended, *subject.cpu()))


def latency(subject, events):
    """From when each event was due to be sent, so a generator that falls behind hides nothing."""
    reader = Consumer(subject.kafka | {"group.id": "unused", "enable.auto.commit": False})
    reader.assign(subject.ends())
    producer, topic = subject.producer({"linger.ms": 0}), f"{subject.prefix}.responses"
    producer.list_topics(topic)
    due = (time.perf_counter() + 0.2 + np.arange(len(events)) / RATE).tolist()

    def send():
        for (key, value), when in zip(events, due, strict=True):
            if (early := when - time.perf_counter()) > 0:
                time.sleep(early)
            producer.produce(topic, value, key)
        assert not producer.flush(60)

    arrivals = []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        while len(arrivals) < len(events):
            message = reader.poll(120)
            assert message is not None, subject.process.log_tail()
            arrivals.append((message.value(), time.perf_counter()))
        sending.result()
    reader.close()
    subject.sent += len(events)

    arrived = {orjson.loads(value)["event_id"]: when for value, when in arrivals}
    times = [arrived[orjson.loads(value)["event_id"]] for _, value in events]
    return Latency(*np.percentile(1000 * np.subtract(times, due)[LEAD_IN:], [50, 99]))
