"""Erasure reaches Kafka under real workers: by the command, and with no step by anyone."""

import json
import time
from urllib.request import urlopen

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streams.local.process import free_port
from streams.local.servers import kafka_server
from tests.harness import eventually, own_redis
from tests.integration.platform import COURSE, answers, assert_mastery_follows
from tests.ops.test_purge import ADA, BEN, erase, of
from tests.traces import everything, in_kafka

pytestmark = pytest.mark.slow
DAY = 86_400


def status(deployment):
    return json.loads(deployment.run("status", "--json").stdout)


def send(deployment, events):
    before = status(deployment)["inputs"]
    deployment.send(events, partitioner="murmur2_random")
    eventually(lambda: status(deployment)["inputs"] >= before + len(events))


def test_the_command_returns_once_kafka_and_the_files_of_redis_are_clean(deployment):
    server, _ = own_redis(deployment)
    deployment.publish_course(COURSE)
    worker, log = deployment.start_worker(), [*of(ADA), *answers(200), *of(BEN)]
    send(deployment, log)

    def on_disk(learner):
        files = (server.log.parent / "appendonlydir").iterdir()
        return any(learner.encode() in path.read_bytes() for path in files)

    assert "status" in deployment.run("learner", "erase", ADA).stderr
    eventually(lambda: status(deployment)["erasures"]["purge_at"])
    pending = status(deployment)["erasures"]
    assert (pending["pending"], pending["overdue"]) == (1, False)
    assert (
        time.time() + 7 * DAY < pending["purge_at"] < pending["deadline"] <= time.time() + 30 * DAY
    )
    assert "Erasures pending in Kafka: 1. A purge is due at" in deployment.run("status").stdout
    assert b"kst_tutor_erasures_pending 1.0" in urlopen(f"{worker.url}/metrics").read()
    assert on_disk(ADA)

    for learner in ADA, BEN:
        assert learner.encode() in everything(deployment)
        deployment.run("learner", "erase", learner, "--now")
        assert learner.encode() not in everything(deployment)
        assert not on_disk(learner)
    assert "pending" not in deployment.run("status").stdout
    assert "No difference" in deployment.run("verify").stdout


def test_workers_purge_within_the_deadline_and_again_after_a_late_event(deployment):
    deployment.env["KST_TUTOR_ERASE_WITHIN"] = str(60 / DAY)
    deployment.publish_course(COURSE)
    deployment.start_worker()
    for events in [*of(ADA), *answers(100), erase(ADA)], of(ADA, 1, 2000):
        send(deployment, events)
        assert ADA.encode() in everything(deployment)
        eventually(lambda: not any(ADA.encode() in held for held in in_kafka(deployment)))
    eventually(lambda: not status(deployment)["erasures"]["purge_at"])
    assert status(deployment)["kept_too_long"] == []
    assert "No difference" in deployment.run("verify").stdout


def test_a_log_with_finite_retention_is_archived_in_time(deployment):
    admin, topic = AdminClient(deployment.kafka), f"{deployment.prefix}.responses"
    wanted = [
        NewTopic(topic, 3, config={"retention.ms": "20000"}),
        NewTopic(f"{deployment.prefix}.progress", 3, config={"retention.ms": "-1"}),
    ]
    for created in admin.create_topics(wanted).values():
        created.result(30)
    deployment.publish_course(COURSE)
    deployment.start_worker()
    log = answers(100)
    for part in log[:50], log[50:]:
        send(deployment, part)
        marks = [json.dumps(event).encode() for event in part]
        eventually(
            lambda marks=marks: all(map(b"".join(in_kafka(deployment, ["archive"])).count, marks))
        )
    for expired in admin.delete_records([TopicPartition(topic, p, -1) for p in range(3)]).values():
        expired.result(30)
    assert "No difference" in deployment.run("verify").stdout
    assert_mastery_follows(deployment, log)
    assert status(deployment)["kept_too_long"] == [f"{deployment.prefix}.progress"]


def test_an_erased_learner_stays_so_when_the_marks_topic_is_lost_after_a_purge(deployment):
    deployment.publish_course(COURSE)
    worker = deployment.start_worker()
    send(deployment, [*of(ADA), *answers(100)])
    deployment.run("learner", "erase", ADA, "--now")
    worker.stop()
    admin, marks = AdminClient(deployment.kafka), f"{deployment.prefix}.marks"
    admin.delete_topics([marks])[marks].result(30)
    eventually(lambda: marks not in admin.list_topics(timeout=30).topics)
    deployment.run("repair")
    deployment.start_worker()
    send(deployment, of(ADA, 5, 2000))
    assert status(deployment)["counts"]["skipped"] == 5
    assert "No difference" in deployment.run("verify").stdout


def test_a_lone_broker_that_cannot_have_transactions_is_told_what_to_set(deployment):
    port, default = free_port(), {"transaction.state.log.replication.factor": "3"}
    deployment.enter_context(kafka_server(deployment.folder / "kafka", port, default)).wait_ready()
    deployment.env["KST_TUTOR_KAFKA"] = f"127.0.0.1:{port}"
    deployment.publish_course(COURSE)
    deployment.start_worker()
    refused = deployment.run("learner", "erase", ADA, "--now", check=False)
    assert "lower transaction.state.log.replication.factor" in refused.stderr
