"""The client, the examples, the schemas and the monitoring files, against one running worker."""

import json
import os
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from uuid import uuid4

import duckdb
import pytest
from confluent_kafka import Producer
from jsonschema import Draft202012Validator

from kst_core.errors import TutorError
from kst_core.events import Event, Rejection
from streams import schemas
from streams.client import Client
from tests.harness import Deployment, eventually

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def live(servers, tmp_path_factory):
    env = servers | {"KST_TUTOR_PREFIX": f"t{uuid4().hex[:8]}", "KST_TUTOR_PARTITIONS": "3"}
    with Deployment(env, tmp_path_factory.mktemp("live")) as live:
        live.run("course", "publish", ROOT / "examples" / "course.yaml")
        live.worker = live.start_worker()
        yield live


def example(name, *arguments, env=None):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer(number, learner, item="q1"):
    return Event(str(number), learner, "fractions", item, correct=True)


def fields(number, learner, **more):
    return {"event_id": number, "learner_id": learner, "course_id": "fractions"} | more


def about(live, topic, learner, count):
    def found():
        records = [r for r in live.read(topic, 1) if r["learner_id"] == learner]
        return records if len(records) >= count else None

    return eventually(found)


def publish_again(live, topic, records):
    """As a worker does that was killed between publishing and committing."""
    producer = Producer(live.kafka | {"partitioner": "murmur2_random"})
    for record in records:
        producer.produce(f"{live.prefix}.{topic}", json.dumps(record), record["learner_id"])
    assert producer.flush(60) == 0


def metrics(live):
    connection = HTTPConnection(live.worker.url.removeprefix("http://"))
    connection.request("GET", "/metrics")
    with connection.getresponse() as response:
        return response.read().decode()


async def everything(client, topic, group=None):
    return [r async for batch in client.subscribe(topic, group, follow=False) for r in batch]


async def test_the_client_sends_each_learner_straight_home(live):
    learners = [f"zoë {n}" for n in range(30)]
    async with Client(live.settings) as client:
        await client.publish(answer(1, learner) for learner in learners)
    sent = [r for r in live.read("responses", 30) if r.get("learner_id") in learners]
    eventually(lambda: {r["learner_id"] for r in live.read("mastery", 30)}.issuperset(learners))
    assert len(sent) == len(learners)  # a forwarded record would be in the topic twice


async def test_a_subscriber_gets_a_repeated_record_once_and_its_group_resumes(live):
    async with Client(live.settings) as client:
        await client.publish(answer(n, "repeated") for n in range(3))
        publish_again(live, "mastery", about(live, "mastery", "repeated", 3))
        records = await everything(client, "mastery", f"{live.prefix}-group")
        assert [r["seq"] for r in records if r["learner_id"] == "repeated"] == [1, 2, 3]

        await client.publish([answer(3, "repeated")])
        about(live, "mastery", "repeated", 7)
        [record] = await everything(client, "mastery", f"{live.prefix}-group")
        assert (record["seq"], record["occurred_at"].utcoffset().total_seconds()) == (4, 0)


async def test_a_batch_that_was_not_handled_comes_again(live):
    group = f"{live.prefix}-crash"
    async with Client(live.settings) as client:
        await client.publish([answer(1, "dropped")])
        dropped = await anext(client.subscribe("recommendations", group))
    async with Client(live.settings) as client:
        assert dropped[0] in await everything(client, "recommendations", group)


async def test_one_bad_event_stops_the_whole_call(live):
    bad = answer(2, "refused")
    bad.event_id = ""
    async with Client(live.settings) as client:
        with pytest.raises(Rejection, match="event_id"):
            await client.publish([answer(1, "refused"), bad])
    assert all(r.get("learner_id") != "refused" for r in live.read("responses", 1))


async def test_the_client_names_a_wrong_prefix_topic_or_group(live):
    with pytest.raises(TutorError, match="KST_TUTOR_PREFIX"):
        async with Client(live.settings.model_copy(update={"prefix": f"{live.prefix}-typo"})):
            pass
    async with Client(live.settings) as client:
        with pytest.raises(TutorError, match="choose one of mastery"):
            client.subscribe("masteries")
        with pytest.raises(TutorError, match="workers' consumer group"):
            client.subscribe("mastery", live.prefix)


def test_the_producer_example_prints_the_next_item(live):
    assert re.fullmatch(r"assessment: ask ada q[234]\n", example("producer.py", env=live.env))


def test_the_library_example_places_a_learner_who_knows_everything():
    assert example("library.py").endswith("Knows: equal-parts, compare, add\n")


def test_the_warehouse_example_forgets_an_erased_learner_for_good(live, tmp_path):
    def load():
        example("warehouse.py", tmp_path / "w.duckdb", env=live.env)
        with duckdb.connect(tmp_path / "w.duckdb") as database:
            rows = "SELECT learner_id, seq FROM mastery WHERE learner_id IN ('kept', 'gone')"
            return dict(database.sql(rows).fetchall())

    both = "kept", "gone"
    live.send([fields(n, who, item_id="q1", correct=True) for n in (1, 2) for who in both])
    old = [about(live, "mastery", who, 2)[0] for who in both]
    assert load() == {"kept": 2, "gone": 2}

    live.send([fields(3, "gone", type="erase")])
    about(live, "mastery", "gone", 3)
    publish_again(live, "mastery", old)
    assert load() == {"kept": 2}


async def test_every_record_of_every_topic_fits_its_schema(live):
    answers = [fields(n, "all", item_id=f"q{n % 4 + 1}", correct=True) for n in range(30)]
    live.send(
        [*answers, fields("x", "all", item_id="?", score=1), fields("y", "all", type="erase")]
    )
    eventually(lambda: about(live, "mastery", "all", 31))
    any_record, seen = Draft202012Validator(schemas.json_schema("record")), set()
    async with Client(live.settings) as client:
        for topic, channel in schemas.asyncapi(live.prefix)["channels"].items():
            kinds = {k: Draft202012Validator(m["payload"]) for k, m in channel["messages"].items()}
            records = live.read(topic, 1)
            for record in records:
                [kind] = [name for name, schema in kinds.items() if schema.is_valid(record)]
                seen.add(kind)
            if topic not in ("responses", "models"):
                assert all(map(any_record.is_valid, records))
                assert {r["id"] for r in await everything(client, topic)} == {
                    r["id"] for r in records
                }
    assert seen >= {"Activation", "Event", "Intent", *schemas.json_schema("record")["$defs"]}


def test_the_alerts_and_the_dashboard_use_only_metrics_that_exist(live):
    files = ROOT / "deploy/prometheus/alerts.yml", ROOT / "deploy/grafana/dashboard.json"
    text = "".join(file.read_text() for file in files)
    used = set(re.findall(r"\b(?:kst_tutor|process)_\w+", text))
    offered = set()
    for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", metrics(live)):
        offered |= {f"{name}_bucket", f"{name}_count"} if kind == "histogram" else {name}
    assert "kst_tutor_lag_seconds" in used
    assert not used - offered
