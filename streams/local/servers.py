"""Apache Kafka, Redis and a worker, as processes on loopback."""

import os
import subprocess
import sys
import urllib.request
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from uuid import uuid4

import redis

from kst_core.errors import TutorError
from streams.local.process import Process, free_port, listening
from streams.local.programs import kafka_classpath, program

_KST_TUTOR = sys.executable, "-m", "streams"
_JVM = "-Xmx768m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dlog4j2.level=WARN"


def kafka_server(folder: Path, port: int, overrides: Mapping[str, str] | None = None) -> Process:
    """One KRaft node, formatted on first use. `{controller}` in an override is its controller."""
    folder.mkdir(parents=True, exist_ok=True)
    controller = f"127.0.0.1:{free_port()}"
    properties = {
        "node.id": "1",
        "process.roles": "broker,controller",
        "controller.quorum.voters": "1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{{controller}}",
        "log.dirs": str(folder.resolve() / "data"),
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        **(overrides or {}),
    }
    text = "".join(f"{key}={value}\n" for key, value in properties.items())
    config = folder / "server.properties"  # Java reads it as Latin-1 with \u escapes
    config.write_bytes(text.replace("{controller}", controller).encode("raw_unicode_escape"))
    java = program("java"), *_JVM, "-cp", kafka_classpath()
    if not (folder / "data" / "meta.properties").exists():
        cluster = urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")
        arguments = "format", f"--cluster-id={cluster}", "--config", str(config)
        done = subprocess.run([*java, "kafka.tools.StorageTool", *arguments], capture_output=True)
        if done.returncode:
            raise TutorError(
                f"cannot format Kafka's storage: {(done.stderr + done.stdout).decode()}"
            )
    command = *java, "kafka.Kafka", str(config)
    return Process("Kafka", command, folder / "kafka.log", lambda: listening(port))


def redis_server(folder: Path, port: int, *options: str) -> Process:
    folder.mkdir(parents=True, exist_ok=True)
    place = "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)
    command = program("redis-server"), *place, "--appendonly", "yes", "--save", "", *options

    def answers() -> bool:
        try:
            with redis.Redis.from_url(f"redis://127.0.0.1:{port}") as client:
                return bool(client.ping())
        except redis.RedisError as error:
            return isinstance(error, redis.AuthenticationError)

    return Process("Redis", command, folder / "redis.log", answers)


def worker(
    log: Path, port: int, env: Mapping[str, str], command: Sequence[str] = _KST_TUTOR
) -> Process:
    """A worker with these settings and none of the caller's own."""

    def ready() -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{port}/ready", timeout=5):
                return True
        except OSError:
            return False

    inherited = {k: v for k, v in os.environ.items() if not k.startswith("KST_TUTOR_")}
    settings = {**inherited, **env, "KST_TUTOR_HTTP": f"127.0.0.1:{port}"}
    return Process("The worker", (*command, "worker"), log, ready, settings)
