"""`bridge` reads topics that another party's producer and serializers have written."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from datetime import UTC, datetime
from functools import partial

import aiohttp
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext

from kst_core.foreign.mapping import FieldMapping
from kst_core.foreign.statement import parse
from streams.bridges.bridge import Bridge, Source
from streams.bridges.framing import Registry, Unframer
from streams.kafka.clients import REQUEST_SECONDS
from streams.local.process import Process, free_port, listening
from streams.local.stack import local_stack
from streams.ops.learners import show
from tests import statements as made
from tests.harness import Deployment, eventually
from tests.statements import MOODLE, moodle

PUPIL = {"type": "record", "name": "Pupil", "fields": [{"name": "id", "type": "long"}]}
MARK = {
    "type": "record",
    "name": "Mark",
    "fields": [
        {"name": "pupil", "type": PUPIL},
        {"name": "question", "type": "string"},
        {"name": "points", "type": ["null", "double"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
PATHS = {
    "learner_id": "pupil.id",
    "item_id": "question",
    "score": "points",
    "max_score": "`4`",
    "occurred_at": "at",
}
OPTIONS = ["--course-id", "c", *(f"--field={name}={path}" for name, path in PATHS.items())]
VALUE = SerializationContext("marks", "value")
APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


def mark(question, points, day):
    at = datetime(2026, 9, day, tzinfo=UTC)
    return {"pupil": {"id": 7}, "question": question, "points": points, "at": at}


def fill(deployment, values, partitions=1, name="platform"):
    """Returns the topic."""
    topic, admin = f"{name}-{deployment.prefix}", AdminClient(deployment.kafka)
    if topic not in admin.list_topics(timeout=30).topics:
        admin.create_topics([NewTopic(topic, partitions)])[topic].result(30)
    roomy = {"queue.buffering.max.messages": 10**6, "compression.type": "lz4"}
    producer = Producer(deployment.kafka | roomy | {"enable.idempotence": True})
    for value in values:
        producer.produce(topic, json.dumps(value) if type(value) in (dict, list) else value)
    assert producer.flush(60) == 0
    return topic


async def bridged(live, values, meaning, **options):
    topic = fill(live.deployment, values)
    source = Source(topic, topic, meaning, **options)
    bridge = Bridge(live.system, source, Unframer(parse, None, None))
    await bridge.run(follow=False)
    return +bridge.counts


async def results(live, learner):
    await live.apply()
    [view] = await show(live.system, learner, None)
    return [(own["item_id"], own["correct"]) for own in view["history"] if own["item_id"]]


async def test_statements_are_bridged_once_and_what_cannot_be_read_is_rejected(live):
    await live.publish(made.course())
    values = [
        moodle("ada", 0, True, 0),
        [made.finished("ada"), moodle("ada", 1, False, 1), moodle("ada") | {"timestamp": 3}],
        b"\0\0\0\0\7" + json.dumps(moodle("ada", 2, True, 2, id="s-2")).encode(),
        b"ada says nothing",
        None,
        moodle("ada", 0, True, 0),
    ]
    assert await bridged(live, values, "xapi") == {"answers": 4, "passed_over": 2, "unreadable": 2}
    assert await bridged(live, [made.voiding("s-2")], "xapi") == {"voids": 1}
    assert await results(live, f"{MOODLE}|ada") == [("q0", True), ("q1", False)]
    rejected = live.deployment.read("rejected", 2)
    assert [(own["reason"], own["message"].split(":")[0][-8:]) for own in rejected] == [
        ("unreadable", "offset 1"),
        ("unreadable", "offset 3"),
    ]
    notes = [own for own in live.deployment.read("responses", 0) if "message" in own]
    assert len(notes) == 2 and "ada " not in json.dumps(notes)


async def test_any_json_is_bridged_by_a_mapping(live):
    records = [mark("a", 4, 1), mark("b", 1, 2), mark("a", 4, 1), mark("c", None, 3), {"points": 1}]
    values = [json.dumps(record, default=str) for record in records]
    mapping = FieldMapping(PATHS, where="points != null")
    counts = await bridged(live, values, mapping, course_id="c", learner_prefix="oak/")
    assert counts == {"answers": 3, "passed_over": 1, "unreadable": 1}
    assert await results(live, "oak/7") == [("a", True), ("b", False)]


async def test_another_partys_avro_serializer_feeds_the_command(live, tmp_path):
    (schema := tmp_path / "mark.avsc").write_text(json.dumps(MARK))
    write = AvroSerializer(SchemaRegistryClient.new_client({"url": "mock://"}), json.dumps(MARK))
    first, second = write(mark("a", 4, 2), VALUE), write(mark("b", 0, 1), VALUE)
    topic = fill(live.deployment, [first, second[5:], first[:-1]])
    options = "--format", "avro", "--schema", schema, "--to-end", *OPTIONS
    assert live.deployment.run("bridge", topic, *options).stdout.endswith("unreadable 1\n")
    assert await results(live, "7") == [("b", False), ("a", True)]


@pytest.mark.slow
async def test_nothing_is_lost_or_counted_twice_when_the_command_is_killed(live):
    deployment, total = live.deployment, 30_000
    await live.publish({"id": "edx", "skills": [{"id": made.PROBLEM}]})
    lines = (
        "2026-09-01 INFO [tracking] - " + json.dumps(made.tracked(f"u{n}", True))
        for n in range(total)
    )
    options = "bridge", fill(deployment, lines, 3), "--format", "openedx"
    deployment.env["KST_TUTOR_SESSION_TIMEOUT"] = "6"

    async def logged():
        return sum(await live.system.offsets.ends(live.system.topics.responses, live.partitions))

    for how in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        command, before = [sys.executable, "-m", "streams", *options], await logged()
        with Process("bridge", command, deployment.folder / "log", bool, deployment.env) as bridge:
            while await logged() == before:
                bridge.require_running()
                await asyncio.sleep(0.01)
            bridge.stop(how)
    assert await logged() < total
    deployment.run(*options, "--to-end")
    await live.apply()
    checkpoints = await live.system.store.checkpoints(live.partitions)
    assert sum(own.counts["applied"] for own in checkpoints) == total


@pytest.mark.slow
def test_the_command_waits_out_an_outage_of_kafka(tmp_path):
    with (
        local_stack(tmp_path) as stack,
        Deployment(stack.env | {"KST_TUTOR_PREFIX": "outage"}, tmp_path) as deployment,
    ):
        deployment.publish_course(made.course())
        topic = fill(deployment, (moodle(n) for n in range(40_000)), 3)
        command = sys.executable, "-m", "streams", "bridge", topic, "--format", "xapi", "--to-end"
        with Process("bridge", command, tmp_path / "bridge.log", bool, deployment.env) as bridge:
            eventually(partial(has_answers, deployment))
            stack.kafka.stop(signal.SIGKILL)
            assert bridge.exit_code is None
            time.sleep(2 * REQUEST_SECONDS + 5)  # until whatever was under way has failed
            stack.kafka.start().wait_ready()
            eventually(lambda: bridge.exit_code is not None, 180)
            assert bridge.exit_code == 0, bridge.log_tail()
        assert len({own.get("learner_id") for own in deployment.read("responses", 0)}) == 40_001


def has_answers(deployment):
    with Consumer(deployment.kafka | {"group.id": "reader"}) as consumer:
        place = TopicPartition(f"{deployment.prefix}.responses", 0)
        return consumer.get_watermark_offsets(place, 30)[1] > 1


@pytest.fixture
def registry(tmp_path):
    """Apicurio Registry, which is not started yet. `url` is its version of Confluent's API."""
    if not shutil.which("mvn"):
        pytest.skip("Maven is not on PATH")
    copy = "mvn", "-q", "dependency:copy", f"-Dartifact={APICURIO}", f"-DoutputDirectory={tmp_path}"
    subprocess.run(copy, check=True, cwd=tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path, filter="data")
    port, jar = free_port(), next(tmp_path.glob("*-runner.jar"))
    command = "java", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", jar
    with Process("Apicurio", command, tmp_path / "log", partial(listening, port)) as process:
        process.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        yield process.wait_ready()


@pytest.mark.slow
async def test_schemas_come_from_a_real_registry(live, registry):
    client, deployment = SchemaRegistryClient({"url": registry.url}), live.deployment
    client.register_schema("pupil", Schema(json.dumps(PUPIL), "AVRO"))
    referring = MARK | {"fields": [{"name": "pupil", "type": "Pupil"}, *MARK["fields"][1:]]}
    referring = Schema(json.dumps(referring), "AVRO", [SchemaReference("Pupil", "pupil", 1)])
    any_object = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Mark"}
    as_json = JSONSerializer(json.dumps(any_object), client)
    values = [
        AvroSerializer(client, json.dumps(MARK))(mark("a", 4, 1), VALUE),
        AvroSerializer(client, referring)(mark("b", 2, 2), SerializationContext("b", "value")),
        as_json(mark("c", 4, 3) | {"at": made.at(10**4)}, SerializationContext("c", "value")),
        b"\0\0\0\xff\xff of no schema",
    ]
    options = "bridge", fill(deployment, values), "--format", "avro", "--to-end", *OPTIONS
    wrong = deployment.run(*options, "--registry", f"{registry.url}/nowhere", check=False)
    assert wrong.returncode == 1 and "kept for the next run" in wrong.stderr
    assert deployment.run(*options, "--registry", registry.url).stdout.endswith("unreadable 1\n")
    assert await results(live, "7") == [("a", True), ("b", False), ("c", True)]

    registry.stop()
    async with aiohttp.ClientSession() as session:
        with pytest.raises(ConnectionError):  # which the bridge waits out
            await Registry(registry.url, session).reader(1)
