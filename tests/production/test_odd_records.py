"""Whatever a broker accepts is applied or rejected."""

import json
import struct
import tracemalloc

import pytest
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c
from confluent_kafka import Producer

from kst_core.errors import TutorError
from streams.agents.tutor import TutorAgent
from streams.kafka.clients import open_consumer
from streams.ops.repair import set_aside
from streams.ops.status import status
from streams.pipeline import apply, batch
from streams.replay.tasks import verify
from tests.integration.platform import answers, assert_mastery_follows
from tests.ops.live import quiet

WHO = "learner 0"


class Forged(BatchBuilder):
    """A batch with one record that ordinary clients cannot write."""

    def __init__(self, value, header):
        super().__init__(2**20, compression_type=0)
        self.append(timestamp=None, key=None, value=value, headers=[("@" * len(header), b"")])
        self._header = header

    def _build(self):
        raw = bytearray(super()._build().replace(b"@" * len(self._header), self._header))
        struct.pack_into(">I", raw, 17, calc_crc32c(bytes(raw[21:])))
        return raw


def produce(live, values, codec):
    limits = {"message.max.bytes": 10**9, "batch.size": 10**9, "queue.buffering.max.kbytes": 2**21}
    producer = Producer(
        live.deployment.kafka | limits | {"compression.type": codec, "linger.ms": 200}
    )
    producer.list_topics(live.system.topics.responses, 30)
    failures = []
    for value in values:
        producer.produce(
            live.system.topics.responses,
            value,
            partition=live.home(WHO),
            on_delivery=lambda error, _: failures.append(error),
        )
    assert producer.flush(60) == 0
    assert not any(failures)


async def test_an_event_with_a_header_name_that_is_not_text_is_applied(live):
    log = answers(3, learners=1)
    await live.send(log[:1])
    async with live.system.publisher.producing(30) as producer:
        forged = Forged(json.dumps(log[1]).encode(), b"\xff\xfe\xfd\xfc")
        await (
            await producer.send_batch(
                forged, live.system.topics.responses, partition=live.home(WHO)
            )
        )
    await live.apply(log[2:])
    assert_mastery_follows(live.deployment, log)


@pytest.mark.parametrize(("codec", "megabytes"), [("zstd", 200), ("gzip", 60), ("lz4", 60)])
async def test_a_record_that_inflates_hugely_is_rejected_in_little_memory(live, codec, megabytes):
    log = answers(2, learners=1)
    first, last = (json.dumps(event).encode() for event in log)
    produce(live, [first, b" " * megabytes * 10**6, last], codec)
    await live.system.catalog.model(0)
    tracemalloc.start()
    try:
        await live.apply()
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert_mastery_follows(live.deployment, log)
    assert [record["reason"] for record in live.deployment.read("rejected", 1)] == ["too_large"]


async def test_a_batch_of_many_large_events_is_applied_in_parts(live):
    log = answers(300, learners=1)
    produce(live, [json.dumps(event | {"note": " " * 200_000}).encode() for event in log], "zstd")
    sizes = []
    with pytest.MonkeyPatch.context() as patch:
        finish = batch.Batch.finish
        patch.setattr(
            batch.Batch,
            "finish",
            lambda b, *rest: sizes.append(len(b.fetch.records)) or finish(b, *rest),
        )
        await live.apply()
    assert max(sizes) < 60
    assert_mastery_follows(live.deployment, log)


async def work(system):
    """Run the worker's agent until the log is applied."""
    async with open_consumer(system.settings, group_id=system.settings.prefix) as consumer:
        agent = TutorAgent(system, consumer)
        while (await status(system))["lag"]["events"]:
            await agent.process(await agent.fetch())


async def test_an_event_that_meets_a_bug_is_named_and_can_be_set_aside(live, monkeypatch):
    step = apply.step

    def faulty(models, learners, events, *rest):
        assert "57" not in events.event_ids
        return step(models, learners, events, *rest)

    monkeypatch.setattr(apply, "step", faulty)
    await live.send(log := answers(200))
    with pytest.raises(TutorError, match=r"kst-tutor set-aside \d+ \d+") as stopped:
        await work(live.system)
    partition, offset = map(int, str(stopped.value).strip("`").split()[-2:])
    for wrong in offset - 1, offset + 1:
        with pytest.raises(TutorError, match=r"applied already|stands at"):
            await set_aside(live.system, partition, wrong)

    await set_aside(live.system, partition, offset)
    await live.system.journal.catch_up()
    await work(live.system)
    assert_mastery_follows(live.deployment, log[:57] + log[58:])
    assert [record["reason"] for record in live.deployment.read("rejected", 1)] == ["set_aside"]
    monkeypatch.undo()
    assert (await verify(live.system, quiet)).match
