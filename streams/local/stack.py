"""The local stack that `stack`, `demo` and the tests share."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kst_core.errors import TutorError
from streams.local.process import Process, free_port
from streams.local.servers import kafka_server, redis_server


@dataclass
class Stack:
    kafka: Process
    redis: Process
    env: dict[str, str]


@contextmanager
def local_stack(folder: Path) -> Iterator[Stack]:
    """Kafka and Redis on free ports, with data in `folder` and addresses in its `env` file."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TutorError(f"a stack is already running in {folder}") from None
        (folder / "env").unlink(missing_ok=True)
        kafka_port, redis_port = free_port(), free_port()
        env = {
            "KST_TUTOR_KAFKA": f"127.0.0.1:{kafka_port}",
            "KST_TUTOR_REDIS": f"redis://127.0.0.1:{redis_port}/0",
        }
        with (
            redis_server(folder / "redis", redis_port) as redis,
            kafka_server(folder / "kafka", kafka_port) as kafka,
        ):
            stack = Stack(kafka.wait_ready(), redis.wait_ready(), env)
            draft = folder / "env.partial"
            draft.write_text("".join(f"{name}={value}\n" for name, value in env.items()))
            draft.rename(folder / "env")
            try:
                yield stack
            finally:
                (folder / "env").unlink(missing_ok=True)
