"""Redis changes its primary, loses a node or moves a slot, under a running worker."""

import asyncio
import signal
from contextlib import suppress
from functools import partial

import pytest
import redis
from platformdirs import user_cache_path

from kst_core.course import Course
from streams.kafka.clients import open_consumer
from streams.local.process import free_port
from streams.local.servers import redis_server
from streams.registry.versions import Intent
from streams.store.connection import open_redis, open_session
from streams.system import connect
from tests.harness import Endpoint, eventually, redis_cluster, redis_pair, replicating, sentinel
from tests.integration.platform import COURSE, answers
from tests.ops.live import ERASE, GONE, Live
from tests.production.traffic import Traffic, frozen

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_cache(deployment, tmp_path, monkeypatch):
    """Remembered nodes go to the test's folder. Programs and kernels stay where they are."""
    cache = tmp_path / "cache" / "kst-tutor"
    cache.mkdir(parents=True)
    for kept in user_cache_path("kst-tutor").iterdir():
        if kept.name != "redis-clusters":
            (cache / kept.name).symlink_to(kept)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))


def test_a_failover_behind_one_address(deployment):
    old, new = redis_pair(deployment)
    endpoint = Endpoint(deployment, old.port)
    traffic = Traffic(deployment)

    old.execute_command("FAILOVER")
    eventually(lambda: new.role()[0] == b"master" and replicating(old))
    endpoint.target = new.port
    traffic.follows("FAILOVER")

    with frozen(new.process):
        old.replicaof("NO", "ONE")
        endpoint.target = old.port
        traffic.follows("a frozen primary")
        traffic.assert_exact()


async def test_one_refusal_from_a_demoted_node_moves_every_connection(deployment):
    old, new = redis_pair(deployment)
    endpoint = Endpoint(deployment, old.port)
    async with open_redis(deployment.settings) as client:
        await asyncio.gather(*(client.blpop("nothing", 0.1) for _ in range(5)))
        old.execute_command("FAILOVER")
        eventually(lambda: new.role()[0] == b"master" and replicating(old))
        endpoint.target = new.port
        with pytest.raises(redis.ResponseError, match="read only"):
            await client.eval("return redis.call('INCR', KEYS[1])", 1, "n")
        await asyncio.gather(*(client.incr("n") for _ in range(5)))
    assert new.get("n") == b"5"


def sentinels(deployment, primary):
    """Three, which have found each other and the replica."""
    found = []
    for port in [free_port() for _ in range(3)]:
        config = (
            f"port {port}\nrequirepass watch\n"
            f"sentinel monitor main 127.0.0.1 {primary.port} 2\nsentinel auth-pass main p@ss\n"
            "sentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000"
        )
        found.append(client := redis.Redis("127.0.0.1", port, password="watch"))
        client.process, client.port = sentinel(deployment, port, config), port
    states = [partial(client.sentinel_master, "main") for client in found]
    eventually(lambda: all(s()["num-other-sentinels"] == 2 and s()["num-slaves"] for s in states))
    return found


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_sentinel_names_the_new_primary_while_one_of_its_own_is_gone_too(deployment, how):
    old, new = redis_pair(deployment, password="p@ss")
    watchers = sentinels(deployment, old)
    nodes = ",".join(f"127.0.0.1:{watcher.port}" for watcher in watchers)
    url = f"redis+sentinel://:p%40ss@{nodes}/main/2?sentinel_password=watch"
    deployment.env["KST_TUTOR_REDIS"] = url
    traffic = Traffic(deployment)

    for process in watchers[0].process, old.process:
        process.signal(how)
        deployment.callback(process.stop, signal.SIGKILL)
    traffic.follows(f"Sentinel, {how.name}")
    traffic.assert_exact()
    assert list(new.info("keyspace")) == ["db2"]
    assert "p@ss" not in traffic.worker.log.read_text()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_cluster_loses_the_one_node_that_was_named(deployment, how):
    first, _, named, replica = redis_cluster(deployment, replicas=1)
    deployment.env["KST_TUTOR_PARTITIONS"] = "6"
    traffic = Traffic(deployment)
    assert named.keys("*:states")

    named.process.signal(how)
    deployment.callback(named.process.stop, signal.SIGKILL)
    traffic.follows(f"Redis Cluster, {how.name}")
    assert replica.role()[0] == b"master"
    traffic.assert_exact()  # whose command has to find the cluster anew

    both = f"redis://127.0.0.1:{named.port},127.0.0.1:{first.port}"
    deployment.env["KST_TUTOR_REDIS"] = both  # nothing is remembered of this address
    deployment.run("status")


async def test_a_server_that_has_taken_a_remembered_nodes_address_is_not_used(deployment):
    nodes = redis_cluster(deployment)
    async with open_redis(deployment.settings):
        pass
    for node in nodes:
        node.process.stop(signal.SIGKILL)
    with redis_server(deployment.folder / "other", nodes[0].port) as other:
        other.wait_ready()
        with pytest.raises(redis.ConnectionError, match=str(nodes[2].port)):
            async with open_redis(deployment.settings):
                pass


class Migration:
    """One key's slot, on its way to another node."""

    def __init__(self, nodes, key):
        self.slot = nodes[0].cluster("keyslot", key)
        [self.source] = [n for n in nodes if n.cluster("countkeysinslot", self.slot)]
        self.target, self.nodes = next(n for n in nodes if n is not self.source), nodes

    def begin(self):
        self.target.cluster("setslot", self.slot, "importing", self.source.cluster("myid"))
        self.source.cluster("setslot", self.slot, "migrating", self.target.cluster("myid"))

    def contents(self):
        keys = self.source.cluster("getkeysinslot", self.slot, 100)
        read = {b"hash": self.source.hgetall, b"string": self.source.get}
        return {key: read[self.source.type(key)](key) for key in keys}

    def finish(self):
        self.source.migrate("127.0.0.1", self.target.port, list(self.contents()), 0, 5000)
        for node in self.target, *self.nodes:
            node.cluster("setslot", self.slot, "node", self.target.cluster("myid"))


async def test_a_slot_migrates_during_a_batch_with_an_erasure(deployment, monkeypatch):
    nodes, settings = redis_cluster(deployment), deployment.settings
    async with connect(settings) as system, open_consumer(settings) as consumer:
        await system.catalog.publish(Intent(course_id="c", source="publish"), Course(**COURSE))
        live = Live(deployment, system, consumer)
        await live.apply(answers(50))
        migration = Migration(nodes, live.keys(GONE).checkpoint)
        before, sent = migration.contents(), []
        await live.send([answers(1, first=50)[0] | {"learner_id": GONE}, ERASE])

        async def begin_and_send(outbox, send=system.publisher.drain):
            if any(topic.endswith(".mastery") for topic, _ in outbox):  # before the commit
                migration.begin()
                sent.append(outbox)
            return await send(outbox)

        with monkeypatch.context() as patch:
            patch.setattr(system.publisher, "drain", begin_and_send)
            for _ in range(3):
                with pytest.raises(redis.ResponseError):
                    await live.apply()
        assert migration.contents() == before
        assert len(sent) == 1

        migration.finish()
        with suppress(redis.exceptions.MovedError):
            await live.apply()
        await live.apply()
        assert (await system.store.learner(live.home(GONE), "c", GONE))[1:] == (None, True)
    deployment.run("verify")


async def test_a_script_that_empties_a_key_of_a_migrating_slot_does_not_run_halfway(deployment):
    nodes, key = redis_cluster(deployment), "{0}:hash"
    script = "redis.call('HDEL', KEYS[1], 'a') redis.call('HSET', KEYS[1], 'b', 1)"
    async with open_redis(deployment.settings) as client:
        await client.hset(key, "a", 1)
        migration = Migration(nodes, key)
        with pytest.raises(redis.ResponseError):
            async with open_session(client, key) as session:
                await session.call(("WATCH", key))
                migration.begin()
                await session.execute(("EVAL", script, 1, key))
    assert list(migration.contents()) == [key]
