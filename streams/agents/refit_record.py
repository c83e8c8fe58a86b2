"""What Redis keeps about refits: the lease, and each course's last attempt."""

from typing import Any, Literal

from redis.asyncio.lock import Lock

from kst_core.refit import Summary
from streams.system import System

LEASE_SECONDS = 15

Outcome = Literal[
    "activated", "no_gain", "nothing_new", "too_few", "too_large", "pinned", "superseded", "failed"
]


class Attempt(Summary):
    """What came of one refit.

    Attributes:
        at: when it ended, in epoch seconds. The next is due one interval later.
        version: the one that it activated.
        judged: a digest of the answers it read and the version it left active.
        progress: how far the stream had come when it began.
    """

    format: Literal[1] = 1
    outcome: Outcome
    at: float = 0.0
    seconds: float = 0.0
    version: int | None = None
    error: str | None = None
    judged: str | None = None
    progress: str | None = None

    def repeated(self) -> Attempt:
        """The outcome of a later attempt that finds the same answers. It keeps these figures."""
        return self.model_copy(update={"outcome": "nothing_new", "version": None})

    def shown(self) -> dict[str, Any]:
        return self.model_dump(exclude={"format", "judged", "progress"})


def lease(system: System) -> Lock:
    """The lock that a worker holds while it refits.

    It only saves work: of two refits from one parent, the models topic voids the second.
    """
    name = f"{system.settings.prefix}:refit:lease"
    return Lock(system.store.redis, name, LEASE_SECONDS, blocking=False, thread_local=False)


async def read_attempt(system: System, course_id: str) -> Attempt | None:
    stored = await system.store.redis.execute_command("HGET", _attempts(system), course_id)
    return Attempt.model_validate_json(stored) if stored else None


async def write_attempt(system: System, course_id: str, attempt: Attempt) -> None:
    record = attempt.model_dump_json()
    await system.store.redis.execute_command("HSET", _attempts(system), course_id, record)


def _attempts(system: System) -> str:
    return f"{system.settings.prefix}:refit:attempts"
