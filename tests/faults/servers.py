"""The servers under the fault suite, and the ways in which they fail."""

import shutil
import signal
import time
from contextlib import suppress

import redis
from confluent_kafka.admin import AdminClient

from streams.local.process import free_port
from tests.harness import eventually, redis_pair, replicating, sentinel


class Servers:
    """The stack's brokers and its Redis. With three brokers, a Redis pair under a Sentinel.

    Attributes:
        nodes: a client of each Redis, with its `process`.
        away: the process that is killed or frozen at the moment.
    """

    def __init__(self, stack, deployment):
        self.brokers, self._deployment, self._turn = stack.brokers, deployment, 0
        self.away = None
        if len(stack.brokers) == 1:
            self.nodes = [redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])]
            self.nodes[0].process = stack.redis
            return
        self.nodes, port = (
            redis_pair(deployment, "--client-output-buffer-limit", "replica 0 0 0"),
            free_port(),
        )
        config = (
            f"port {port}\nsentinel monitor main 127.0.0.1 {self.nodes[0].port} 1\n"
            "sentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000"
        )
        sentinel(deployment, port, config)
        self._sentinel = redis.Redis("127.0.0.1", port)
        deployment.env["KST_TUTOR_REDIS"] = f"redis+sentinel://127.0.0.1:{port}/main/0"
        self.await_health()

    @property
    def primary(self):
        if len(self.nodes) == 1:
            return self.nodes[0]
        _, port = self._sentinel.sentinel_get_master_addr_by_name("main", return_responses=True)
        return next(node for node in self.nodes if node.port == port)

    @property
    def kafka(self):
        """For a new librdkafka client, which would spend minutes on a broker that is away."""
        addresses = self._deployment.env["KST_TUTOR_KAFKA"].split(",")
        there = [a for a, b in zip(addresses, self.brokers, strict=True) if b is not self.away]
        return self._deployment.kafka | {"bootstrap.servers": ",".join(there)}

    def await_health(self):
        """Until every replica is in sync, so that the next fault is the only one."""
        if len(self.nodes) > 1:
            eventually(self._redis_is_whole, 180)
            eventually(self._kafka_is_whole, 180)

    def next_broker(self):
        self._turn += 1
        return self.brokers[self._turn % len(self.brokers)]

    def restore(self, node):
        """Start a Redis again from the snapshot that it last saved."""
        folder = node.process.log.parent
        node.process.stop(signal.SIGKILL)
        shutil.rmtree(folder / "appendonlydir")
        (folder / "appendonlydir").mkdir()
        (folder / "backup.rdb").rename(folder / "appendonlydir" / "appendonly.aof.1.base.rdb")
        manifest = "file appendonly.aof.1.base.rdb seq 1 type b\n"
        (folder / "appendonlydir" / "appendonly.aof.manifest").write_text(manifest)
        node.process.start().wait_ready()

    def back_up(self, node):
        folder, before = node.process.log.parent, node.info("persistence")["rdb_saves"]
        eventually(lambda: _accepted(node.bgsave))
        eventually(lambda: _has_saved(node.info("persistence"), before))
        shutil.copy(folder / "dump.rdb", folder / "backup.rdb")

    def _redis_is_whole(self):
        with suppress(redis.RedisError):
            [replica] = [node for node in self.nodes if node is not self.primary]
            watched = self._sentinel.sentinel_slaves("main")
            return replicating(replica) and [each["flags"] for each in watched] == ["slave"]
        return False

    def _kafka_is_whole(self):
        time.sleep(0.5)
        topics = AdminClient(self._deployment.kafka).list_topics(timeout=60).topics.values()
        return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())


def _accepted(command):
    with suppress(redis.ResponseError):
        return command()
    return False


def _has_saved(info, before):
    return info["rdb_saves"] > before and not info["rdb_bgsave_in_progress"]
