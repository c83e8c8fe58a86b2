import json
import sys
from base64 import b64decode

import pytest
import redis
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic
from redis.crc import key_slot

from kst_core.course import Course
from kst_core.errors import TutorError
from streams.local.process import free_port
from streams.local.servers import worker
from streams.registry.versions import Intent
from streams.system import connect
from tests.harness import eventually, redis_cluster
from tests.integration.platform import COURSE, answers, assert_mastery_follows


def forget_everything(deployment):
    server = redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])
    server.delete(*server.keys(f"{deployment.prefix}:*"))


def stops_saying(process, words):
    assert eventually(lambda: process.exit_code) == 1
    assert words in process.log_tail()


def test_redis_is_rebuilt_without_publishing_anything_twice(deployment):
    deployment.publish_course(COURSE)
    first = deployment.start_worker()
    before, after = answers(1500), answers(50, first=1500)
    deployment.send(before)
    deployment.read("mastery", len(before))
    first.stop()
    assert first.exit_code == 0

    forget_everything(deployment)
    deployment.start_worker()
    deployment.send(before + after)
    assert_mastery_follows(deployment, before + after)


def test_one_log_sent_to_two_courses_counts_once_in_each(deployment):
    for name in "c", "d":
        deployment.publish_course(COURSE | {"id": name})
    deployment.start_worker()
    events = [event | {"course_id": name} for name in "cd" for event in answers(300)]
    for sending in events, events + answers(1, first=300):
        deployment.send(sending, partitioner="murmur2_random")
        deployment.read("mastery", len(events))
    eventually(lambda: json.loads(deployment.run("status", "--json").stdout)["inputs"] == 1207)
    records = deployment.read("mastery", len(events) + 1)
    assert len(records) == len({record["id"] for record in records}) == len(events) + 1


@pytest.mark.slow
def test_the_stream_follows_a_slot_that_moves_to_another_node(deployment):
    nodes = redis_cluster(deployment)
    deployment.publish_course(COURSE)
    deployment.start_worker()
    deployment.send(answers(100), partitioner="murmur2_random")
    deployment.read("mastery", 100)
    for slot in (key_slot(b"%d" % partition) for partition in range(3)):
        source, target = (nodes[(slot * 3 // 16384 + step) % 3] for step in (0, 1))
        source_id, target_id = (node.execute_command("CLUSTER MYID") for node in (source, target))
        target.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", source_id)
        source.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", target_id)
        keys = source.execute_command("CLUSTER GETKEYSINSLOT", slot, 100)
        source.migrate("127.0.0.1", target.get_connection_kwargs()["port"], keys, 0, 10_000)
        for node in target, *nodes:
            node.execute_command("CLUSTER SETSLOT", slot, "NODE", target_id)
    deployment.send(answers(200), partitioner="murmur2_random")
    eventually(lambda: len({record["id"] for record in deployment.read("mastery", 200)}) == 200)
    assert "No difference" in deployment.run("verify").stdout


def test_bad_records_are_rejected_with_their_cause_and_the_stream_goes_on(deployment):
    deployment.publish_course(COURSE)
    deployment.start_worker()
    [good] = answers(1)
    forged = {"type": "activate", "course_id": "c", "model_version": 0, "token": "guess"}
    bad = [
        (b"not json", "invalid_json", "JSON"),
        (None, "invalid_json", "JSON"),
        (b"[1]", "invalid_field", "object"),
        ({k: v for k, v in good.items() if k != "event_id"}, "missing_field", "event_id"),
        (good | {"correct": "maybe"}, "invalid_field", "correct"),
        (good | {"correct": None}, "missing_field", "correct"),
        (good | {"course_id": "physics"}, "unknown_course", "physics"),
        (good | {"item_id": "q9"}, "unknown_item", "q9"),
        (good | {"type": "start", "goal": ["z"]}, "unknown_skill", "'z'"),
        (good | {"event_id": float("nan")}, "invalid_field", "event_id"),
        (good | {"learner_id": "x" * 513}, "invalid_field", "learner_id"),
        (good | {"padding": "x" * 300_000}, "too_large", "bytes"),
        (forged, "unknown_version", "activate"),
    ]
    deployment.send([*(record for record, _, _ in bad), good])

    assert_mastery_follows(deployment, [good])
    rejected = deployment.read("rejected", len(bad))
    found = {(b64decode(r["original"]), r["reason"]): r["message"] for r in rejected}
    assert len(rejected) == len(bad)
    for record, reason, words in bad:
        sent = json.dumps(record).encode() if isinstance(record, dict) else record or b""
        assert words in found[sent[:65536], reason]


async def test_a_version_is_activated_even_if_its_publisher_stops_halfway(deployment):
    deployment.start_worker()
    async with connect(deployment.settings) as system:
        body = {"course": COURSE}
        await system.journal.append(
            Intent(course_id="c", source="publish", holds=["course"], body=body)
        )
    assert {r["type"] for r in deployment.read("responses", 3)} == {"activate"}
    deployment.send(answers(20))
    assert_mastery_follows(deployment, answers(20))


async def test_a_version_can_be_larger_than_a_kafka_record(deployment):
    items = [{"id": f'"{n:0100}é', "skills": ["a"]} for n in range(16_000)]
    course = Course(**COURSE, items=items)
    async with connect(deployment.settings) as system:
        version = await system.catalog.publish(Intent(course_id="c", source="publish"), course)
    async with connect(deployment.settings) as system:
        assert await system.catalog.course(version) == course


@pytest.mark.slow
def test_a_recreated_log_stops_the_worker(deployment):
    deployment.publish_course(COURSE)
    running = deployment.start_worker()
    admin, topic = AdminClient(deployment.kafka), f"{deployment.prefix}.responses"
    admin.delete_topics([topic])[topic].result()
    eventually(lambda: not admin.create_topics([NewTopic(topic, 3)])[topic].exception())
    stops_saying(running, "recreated")
    assert "kst-tutor repair" in deployment.run("worker", check=False).stderr
    assert "new KST_TUTOR_PREFIX" in deployment.run("repair", check=False).stderr


@pytest.mark.parametrize("lost", ["models", "marks"])
async def test_a_deleted_bookkeeping_topic_is_not_taken_for_a_fresh_start(deployment, lost):
    async with connect(deployment.settings) as system:
        await system.catalog.publish(Intent(course_id="c", source="publish"), Course(**COURSE))
    admin, topic = AdminClient(deployment.kafka), f"{deployment.prefix}.{lost}"
    admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in admin.list_topics(timeout=30).topics)
    with pytest.raises(TutorError, match=f"{lost} was deleted"):
        async with connect(deployment.settings):
            pass


@pytest.mark.parametrize(
    ("topic", "config"),
    [("responses", {"cleanup.policy": "compact"}), ("models", {"retention.ms": "1000000"})],
)
async def test_a_topic_that_would_lose_data_is_refused(deployment, topic, config):
    admin, name = AdminClient(deployment.kafka), f"{deployment.prefix}.{topic}"
    admin.create_topics([NewTopic(name, 1, config=config)])[name].result()
    with pytest.raises(TutorError, match=f"{topic} would lose data"):
        async with connect(deployment.settings):
            pass


async def test_topics_made_with_the_brokers_defaults_are_kept_for_ever(deployment):
    admin = AdminClient(deployment.kafka)
    own = {"responses": {"retention.bytes": "99999999"}, "models": {"segment.ms": "99999999"}}
    topics = [NewTopic(f"{deployment.prefix}.{t}", 1, config=config) for t, config in own.items()]
    for made in admin.create_topics(topics).values():
        made.result()
    async with connect(deployment.settings):
        pass

    def config(topic):
        [answer] = admin.describe_configs([ConfigResource("topic", topic.topic)]).values()
        return {key: entry.value for key, entry in answer.result().items()}

    for topic in topics:
        eventually(lambda t=topic: config(t).items() >= (t.config | {"retention.ms": "-1"}).items())


async def test_a_log_that_ends_before_its_published_mark_stops_the_worker(deployment):
    async with connect(deployment.settings) as system:
        system.journal.note_published(0, 1000)
        await system.journal.mark_published([0])
    stops_saying(deployment.start_worker(wait=False), "Kafka has lost records")


def test_a_log_cut_short_by_retention_stops_the_rebuild(deployment):
    deployment.publish_course(COURSE)
    running = deployment.start_worker()
    deployment.send(answers(100))
    deployment.read("mastery", 100)
    admin = AdminClient(deployment.kafka)
    [cut] = admin.delete_records([TopicPartition(f"{deployment.prefix}.responses", 0, 1)]).values()
    cut.result()
    forget_everything(deployment)
    stops_saying(running, "Restore a Redis backup")


def test_a_bug_stops_the_worker_before_it_commits(deployment):
    deployment.publish_course(COURSE)
    bug = "import streams.pipeline.apply as a; a.step = None; import streams.__main__"
    program = sys.executable, "-c", bug
    with worker(deployment.folder / "bug.log", free_port(), deployment.env, program) as buggy:
        deployment.send(answers(20), partitioner="murmur2_random")
        stops_saying(buggy, "TypeError")
    deployment.start_worker()
    assert_mastery_follows(deployment, answers(20))


@pytest.mark.parametrize("server", ["KAFKA", "REDIS"])
def test_an_absent_server_is_named_without_a_traceback(deployment, server):
    address = {"KAFKA": "127.0.0.1:{}", "REDIS": "redis://:hunter2@127.0.0.1:{}"}[server]
    deployment.env[f"KST_TUTOR_{server}"] = address.format(free_port())
    done = deployment.run("status", check=False)
    assert done.returncode == 1
    assert f"KST_TUTOR_{server}" in done.stderr
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr
