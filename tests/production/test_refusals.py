"""A server that refuses means a pause and not a flood, and intact data is never given up."""

import json
import shutil
import time
from collections import Counter
from signal import SIGCONT, SIGKILL, SIGSTOP
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import redis
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from streams.local.stack import local_stack
from tests.harness import Deployment, eventually, own_redis
from tests.integration.platform import COURSE, answers, assert_mastery_follows
from tests.traces import whole_topic

KEYED = {"partitioner": "murmur2_random"}


def configure(deployment, topic, **settings):
    entries = [
        ConfigEntry(name.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    resource = ConfigResource("topic", f"{deployment.prefix}.{topic}", incremental_configs=entries)
    admin = AdminClient(deployment.kafka)
    admin.incremental_alter_configs([resource])[resource].result(30)


def delete(deployment, topic):
    admin, name = AdminClient(deployment.kafka), f"{deployment.prefix}.{topic}"
    admin.delete_topics([name])[name].result(30)
    eventually(lambda: name not in admin.list_topics(timeout=30).topics)


def create(deployment, topic, partitions):
    admin, name = AdminClient(deployment.kafka), f"{deployment.prefix}.{topic}"
    admin.create_topics([NewTopic(name, partitions)])[name].result(30)


def ask(worker, route):
    try:
        with urlopen(worker.url + route, timeout=30) as reply:
            return json.load(reply)
    except HTTPError as error:
        return json.load(error)


def most_repeats(deployment, topic, count):
    return max(Counter(record["id"] for record in deployment.read(topic, count)).values())


def test_while_redis_or_a_topic_refuses_nothing_is_published_twice(deployment):
    _, port = own_redis(deployment)
    deployment.publish_course(COURSE)
    worker, server = deployment.start_worker(KST_TUTOR_STALL_TIMEOUT="3"), redis.Redis(port=port)
    log = answers(600)

    server.config_set("maxmemory", 1)
    deployment.send(log[:300], partitioner="random")
    eventually(lambda: ask(worker, "/ready") == {"ready": False, "waiting_for": "Redis"})
    time.sleep(4)
    assert ask(worker, "/health") == {"healthy": True}
    assert "maxmemory" in worker.log_tail()
    server.config_set("min-replicas-to-write", 1)
    server.config_set("maxmemory", 0)
    eventually(lambda: "NOREPLICAS" in worker.log_tail())
    assert "resumed" not in worker.log_tail()
    server.config_set("min-replicas-to-write", 0)
    deployment.read("recommendations", 300)

    delete(deployment, "recommendations")
    deployment.send(log[300:], **KEYED)
    eventually(lambda: ask(worker, "/ready") == {"ready": False, "waiting_for": "Kafka"})
    assert "recommendations does not take records" in worker.log_tail()
    create(deployment, "recommendations", 3)
    assert most_repeats(deployment, "recommendations", 300) <= 2
    eventually(lambda: ask(worker, "/ready")["ready"])
    assert most_repeats(deployment, "mastery", 600) == 1
    assert json.loads(deployment.run("status", "--json").stdout)["counts"]["duplicates"] == 0


def test_small_batches_and_old_timestamps_are_worked_around(deployment):
    deployment.publish_course(COURSE)
    log, long_ago = answers(1500), int(time.time() * 1000) - 86_400_000
    producer = Producer(deployment.kafka | {"enable.idempotence": True})
    for event in log:
        producer.produce(
            f"{deployment.prefix}.responses", json.dumps(event), partition=1, timestamp=long_ago
        )
    assert producer.flush(60) == 0
    configure(deployment, "mastery", max_message_bytes=20_000)
    configure(deployment, "responses", message_timestamp_before_max_ms=60_000)
    deployment.start_worker()
    assert_mastery_follows(deployment, log)


def applied(deployment, events):
    """Have a worker apply the events, and stop it."""
    deployment.send(events, **KEYED)
    worker = deployment.start_worker()
    eventually(lambda: not json.loads(deployment.run("status", "--json").stdout)["lag"]["events"])
    worker.stop()


@pytest.mark.slow
def test_a_lost_marks_topic_and_a_copied_log_are_repaired(deployment):
    deployment.publish_course(COURSE)
    applied(deployment, (log := answers(200))[:100])
    topics = {name: f"{deployment.prefix}.{name}" for name in ("responses", "models", "marks")}
    originals = {name: list(whole_topic(deployment.kafka, topic)) for name, topic in topics.items()}

    def copy(name, messages):
        """What a mirror makes: another topic, with the same records at the same offsets."""
        delete(deployment, name)
        create(deployment, name, 3 if name == "responses" else 1)
        producer = Producer(deployment.kafka | {"enable.idempotence": True})
        for m in messages:
            producer.produce(
                topics[name], m.value(), m.key(), m.partition(), timestamp=m.timestamp()[1]
            )
        assert producer.flush(60) == 0

    delete(deployment, "marks")
    assert "kst-tutor repair" in deployment.run("status", check=False).stderr
    deployment.run("repair")

    copy("models", originals["models"])
    copy("responses", originals["responses"][::-1])
    assert "no longer has the record" in deployment.run("repair", check=False).stderr
    copy("responses", originals["responses"])
    deployment.run("repair")
    applied(deployment, log)
    assert_mastery_follows(deployment, log)
    assert "No difference" in deployment.run("verify").stdout


@pytest.mark.slow
def test_a_broker_that_dies_is_told_of_and_one_that_lost_records_stops_the_worker(tmp_path):
    env = {"KST_TUTOR_PREFIX": "cut", "KST_TUTOR_PARTITIONS": "1"}
    with local_stack(tmp_path) as stack, Deployment(stack.env | env, tmp_path) as deployment:
        deployment.publish_course(COURSE)
        worker = deployment.start_worker()
        deployment.send(answers(500))
        deployment.read("mastery", 500)
        folder = tmp_path / "kafka" / "data" / "cut.responses-0"
        shutil.copytree(folder, tmp_path / "before")
        deployment.send(answers(500, first=500))
        deployment.read("mastery", 1000)

        stack.kafka.stop(SIGKILL)
        eventually(lambda: ask(worker, "/ready") == {"ready": False, "waiting_for": "Kafka"}, 20)
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "before", folder)
        worker.signal(SIGSTOP)
        stack.kafka.start().wait_ready()
        deployment.send(answers(1000, first=1000))
        worker.signal(SIGCONT)
        eventually(lambda: worker.exit_code)
        assert "Kafka has lost records" in worker.log_tail()
        assert len(deployment.read("mastery", 1000)) == 1000
