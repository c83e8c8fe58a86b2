"""When erased learners are purged from Kafka.

Once the checkpoints show a trace of one, a purge is *ordered* for the log as it is then. It is
carried out a quarter of the deadline later, so other readers of the log have that long. An erasure
just after the order waits for the next one, and so for half of the deadline.
"""

import time
from collections.abc import Sequence
from typing import TypedDict

from streams.registry.journal import Purge
from streams.store.checkpoint import Checkpoint
from streams.system import System


class Erasures(TypedDict):
    """Times are in epoch seconds, and None until a worker has ordered a purge.

    Attributes:
        pending: learners who are gone from Redis, but not yet from Kafka.
        overdue: the purge should have ended long ago, and the deadline is at risk.
    """

    pending: int
    purge_at: float | None
    deadline: float | None
    overdue: bool


def erasures(system: System, checkpoints: Sequence[Checkpoint]) -> Erasures:
    done, order = system.journal.last_purge, waiting_order(system)
    within = system.settings.erase_seconds
    return {
        "pending": max(0, _total(checkpoints, "erasures") - (done.erasures if done else 0)),
        "purge_at": due_at(system, order) if order else None,
        "deadline": order.at + within if order else None,
        "overdue": bool(order and time.time() > order.at + within / 2),
    }


def waiting_order(system: System) -> Purge | None:
    """The purge that is ordered and not yet done, if any. An operator's purge also does it."""
    order, done = system.journal.ordered_purge, system.journal.last_purge
    if order and done and (done.at >= order.at or done.traces == order.traces):
        return None
    return order


def due_at(system: System, order: Purge) -> float:
    return order.at + system.settings.erase_seconds / 4


def has_new_traces(system: System, checkpoints: Sequence[Checkpoint]) -> bool:
    done = system.journal.last_purge
    return _traces(checkpoints) != (done.traces if done else 0)


async def new_order(system: System, checkpoints: Sequence[Checkpoint]) -> Purge:
    """An order to purge the log up to its present end.

    The checkpoints were read earlier, so the order covers every erasure that they count.
    """
    ends = await system.offsets.ends(system.topics.responses, range(len(checkpoints)))
    earlier = system.journal.ordered_purge, system.journal.last_purge
    at = max([time.time(), *(purge.at + 0.001 for purge in earlier if purge)])  # clocks differ
    erased, traces = _total(checkpoints, "erasures"), _traces(checkpoints)
    return Purge(at=at, ends=ends, erasures=erased, traces=traces)


def _traces(checkpoints: Sequence[Checkpoint]) -> int:
    """How many of the log's records may name an erased learner, besides their earlier events."""
    erased = _total(checkpoints, "erasures")
    return erased and erased + _total(checkpoints, "skipped") + _total(checkpoints, "rejected")


def _total(checkpoints: Sequence[Checkpoint], outcome: str) -> int:
    return sum(checkpoint.counts[outcome] for checkpoint in checkpoints)
