"""Kafka as providers run it: old, under ZooKeeper, with policies, and with few rights."""

import asyncio
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from kst_core.errors import TutorError
from streams.kafka.clients import open_cluster
from streams.kafka.topics import Topics, create_missing
from streams.local.process import Process, free_port, listening
from streams.local.programs import kafka_classpath, program
from streams.local.servers import java_command, kafka_server, write_kafka_config
from streams.system import OUTAGES, connect
from tests.harness import eventually
from tests.integration.platform import COURSE
from tests.production.traffic import Traffic

pytestmark = pytest.mark.slow


def point_at(deployment, *ports):
    address = ",".join(f"127.0.0.1:{port}" for port in ports)
    deployment.env["KST_TUTOR_KAFKA"] = deployment.kafka["bootstrap.servers"] = address


def under_zookeeper(deployment, version, count):
    """Point the deployment at so many new brokers, and return their processes."""
    java, folder, keeper = java_command(kafka_classpath(version)), deployment.folder, free_port()
    config = folder / "zoo.cfg"
    config.write_text(
        f"dataDir={folder}/zookeeper\nclientPort={keeper}\nclientPortAddress=127.0.0.1\n"
        "admin.enableServer=false\ntickTime=1000\n"
    )
    command = *java, "org.apache.zookeeper.server.ZooKeeperServerMain", str(config)
    zookeeper = Process("ZooKeeper", command, folder / "zoo.log", partial(listening, keeper))
    deployment.enter_context(zookeeper).wait_ready()
    ports, brokers = [free_port() for _ in range(count)], []
    for number, port in enumerate(ports, 1):
        own = {
            "broker.id": str(number),
            "listeners": f"PLAINTEXT://127.0.0.1:{port}",
            "zookeeper.connect": f"127.0.0.1:{keeper}",
        }
        config = write_kafka_config(folder / f"kafka-{number}", count, own)
        command, log = (*java, "kafka.Kafka", str(config)), config.with_suffix(".log")
        brokers.append(Process("Kafka", command, log, partial(listening, port)).start())
        deployment.callback(brokers[-1].stop, signal.SIGKILL)
    point_at(deployment, *ports)
    return [broker.wait_ready() for broker in brokers]


async def test_under_zookeeper_topics_are_created_whichever_broker_is_asked(deployment):
    under_zookeeper(deployment, "3.9.1", 3)
    admin = AdminClient(deployment.kafka)
    eventually(lambda: len(admin.list_topics(timeout=30).brokers) == 3)
    for n in range(6):
        async with open_cluster(deployment.settings) as client:
            found = await create_missing(client, Topics(f"first{n}").wanted(1, 30 * 86_400))
        assert {topic.replicas for topic in found.values()} == {3}
    Traffic(deployment).assert_exact()


@pytest.mark.parametrize("version", ["3.0.2", "3.9.1"])
async def test_under_zookeeper_a_restart_is_not_taken_for_a_deleted_topic(deployment, version):
    [broker] = under_zookeeper(deployment, version, 1)
    traffic = Traffic(deployment)
    async with connect(deployment.settings) as system:
        broker.stop()
        broker.start()
        async with asyncio.timeout(120):
            while True:  # as often as it takes to meet the broker's very first answer
                with suppress(*OUTAGES):
                    assert await system.partitions() == [0, 1, 2]
                    break
                await asyncio.sleep(0.005)
    traffic.flows()
    traffic.assert_exact()


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A broker with a policy and access rights. Returns a user's port, and the administrator's."""
    folder, user, root = tmp_path_factory.mktemp("strict"), free_port(), free_port()
    javac = Path(program("java")).resolve().with_name("javac")
    if not javac.exists():
        pytest.skip("a policy is a Java class, and this Java has no compiler")
    policy = Path(__file__).with_name("SegmentPolicy.java")
    subprocess.run(
        [javac, "-proc:none", "-cp", kafka_classpath(), "-d", folder, policy], check=True
    )
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    settings = {
        "listeners": f"SASL_PLAINTEXT://127.0.0.1:{user},PLAINTEXT://127.0.0.1:{root},"
        "CONTROLLER://{controller}",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": f'{login} required user_t="secret";',
        "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,PLAINTEXT:PLAINTEXT,"
        "CONTROLLER:PLAINTEXT",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "SegmentPolicy",
    }
    with kafka_server(folder, root, settings, f"{kafka_classpath()}:{folder}") as broker:
        broker.wait_ready()
        eventually(lambda: listening(user))
        yield user, root


def test_a_policy_that_wants_large_segments_gets_the_smallest_that_it_allows(strict, deployment):
    point_at(deployment, strict[1])
    deployment.publish_course(COURSE)
    admin = AdminClient(deployment.kafka)
    [marks] = admin.describe_configs(
        [ConfigResource("topic", f"{deployment.prefix}.marks")]
    ).values()
    assert marks.result(30)["segment.bytes"].value == str(50 * 2**20)
    assert marks.result(30)["cleanup.policy"].value == "compact"


async def test_a_policy_against_keeping_the_log_is_quoted(strict, deployment):
    point_at(deployment, strict[1])
    deployment.env["KST_TUTOR_PREFIX"] = "basic"
    with pytest.raises(TutorError, match=r"must be limited\. Allow it, or create the topics"):
        async with connect(deployment.settings):
            pass


def test_a_user_with_few_rights_is_told_what_goes_unchecked(strict, deployment):
    point_at(deployment, strict[1])
    admin = AdminClient(deployment.kafka)
    deployment.env |= {
        "KST_TUTOR_KAFKA": f"127.0.0.1:{strict[0]}",
        "KST_TUTOR_KAFKA_SECURITY": "SASL_PLAINTEXT",
        "KST_TUTOR_KAFKA_USERNAME": "t",
        "KST_TUTOR_KAFKA_PASSWORD": "secret",
    }
    assert "may not describe the topics" in deployment.run("status", check=False).stderr

    whose = deployment.prefix, ResourcePatternType.PREFIXED, "User:t", "*"
    rights = [(ResourceType.TOPIC, AclOperation[name]) for name in ("CREATE", "READ", "WRITE")]
    rights.append((ResourceType.GROUP, AclOperation.READ))
    bindings = [AclBinding(kind, *whose, what, AclPermissionType.ALLOW) for kind, what in rights]
    for granted in admin.create_acls(bindings).values():
        granted.result(30)
    worker = Traffic(deployment).worker
    erase = "learner", "erase", "learner 1", "--now"
    for right in (
        (ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE),
        (ResourceType.TOPIC, AclOperation.DELETE),
    ):
        assert "Grant the rights" in deployment.run(*erase, check=False).stderr
        binding = AclBinding(right[0], *whose, right[1], AclPermissionType.ALLOW)
        admin.create_acls([binding])[binding].result(30)
    deployment.run(*erase)
    worker.stop()
    assert "Grant DescribeConfigs" in deployment.run("status").stderr

    for expired in admin.delete_records(
        [TopicPartition(f"{deployment.prefix}.models", 0, 1)]
    ).values():
        expired.result(30)
    assert "retention has removed course versions" in deployment.run("status", check=False).stderr
