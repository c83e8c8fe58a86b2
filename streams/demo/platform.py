"""The demo as a platform: it publishes events to Kafka, and reads what comes back."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition

from kst_core.errors import TutorError
from kst_core.events import Event
from kst_core.progress import Progress
from kst_core.records import Recommendation
from kst_core.simulate.learners import SimulatedLearner
from kst_core.simulate.loop import follow
from streams.demo.tally import Tally
from streams.kafka.clients import open_consumer
from streams.ops.status import status
from streams.reads import outbox_of
from streams.system import System

_SILENCE_SECONDS = 120


class Platform:
    """Plays a tutoring platform: publishes events and reads the outputs.

    Attributes:
        classes: the class that each simulated learner is in.
        sent: the events published.
        now: the simulated time, which every event carries.
    """

    def __init__(self, system: System, consumer: AIOKafkaConsumer) -> None:
        self.system = system
        self.tally = Tally()
        self.classes: dict[str, str] = {}
        self.sent = 0
        self.now = datetime.now(UTC)
        self._consumer = consumer

    async def teach(self, limits: dict[SimulatedLearner, int]) -> None:
        """Let learners answer what they are recommended, until they finish or reach their limit."""
        working = {learner.id: learner for learner in limits}
        await self._send(replace(one.start(), classes=[self.classes[one.id]]) for one in limits)
        heard = time.monotonic()
        while working:
            responses = []
            for advice in await self._receive():
                learner, heard = working[advice["learner_id"]], time.monotonic()
                if response := follow(learner, advice, limits[learner]):
                    responses.append(response)
                else:
                    del working[learner.id]
            _check_alive(heard)
            await self._send(responses)

    async def catch_up(self, report: Progress) -> dict[str, int]:
        """Wait until every input is applied and every output read. Returns inputs by outcome."""
        inputs, heard = 0, time.monotonic()
        while (now := await status(self.system))["lag"]["events"]:
            if now["inputs"] > inputs:
                inputs, heard = now["inputs"], time.monotonic()
            _check_alive(heard)
            report(inputs, inputs + now["lag"]["events"])
            await asyncio.sleep(0.2)
        # Outputs are published before their inputs are committed, so these are all of them.
        ends = await self._consumer.end_offsets(list(self._consumer.assignment()))
        for place, end in ends.items():
            while await self._consumer.position(place) < end:
                await self._receive()
        return now["counts"]

    async def _send(self, events: Iterable[Event]) -> None:
        timed = [vars(event) | {"occurred_at": self.now} for event in events]
        self.sent += len(timed)
        await self.system.publisher.send(outbox_of(self.system, timed))

    async def _receive(self) -> list[Recommendation]:
        """Tally what has arrived, and return the new recommendations."""
        arrived = await self._consumer.getmany(timeout_ms=100)
        records = (orjson.loads(message.value) for batch in arrived.values() for message in batch)
        return [record for record in records if self.tally.add(record)]


@asynccontextmanager
async def open_platform(system: System) -> AsyncIterator[Platform]:
    """It reads the output topics from their start, so the prefix must be a new one."""
    topics = system.topics.outputs.values()
    places = [TopicPartition(name, n) for name in topics for n in range(system.sizes[name])]
    async with open_consumer(system.settings, fetch_max_wait_ms=10) as consumer:
        consumer.assign(places)
        await consumer.seek_to_beginning()
        yield Platform(system, consumer)


def _check_alive(heard: float) -> None:
    if time.monotonic() - heard > _SILENCE_SECONDS:
        raise TutorError(f"the worker has answered nothing for {_SILENCE_SECONDS} s")
