"""The topics under one prefix."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest

from kst_core.errors import TutorError
from streams.kafka.clients import REQUEST_SECONDS
from streams.kafka.cluster import Cluster
from streams.kafka.describe import TopicInfo, describe

FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
COMPACTED = {"cleanup.policy": "compact"}
REPLICAS = 3
_WEEK = 7 * 86_400  # Kafka's default for retention and for the age of a segment

# The open segment is never compacted, and every start reads it. Some providers set a least size.
_SMALL_SEGMENTS = (
    {"segment.bytes": str(4 * 2**20)},
    {"segment.bytes": str(50 * 2**20), "segment.ms": "600000"},
    {"segment.bytes": str(50 * 2**20)},
)
# Outputs are replicated like the rest, because one partition without a leader pauses a worker.
_REPLICATIONS: Sequence[tuple[int, dict[str, str]]] = (
    (REPLICAS, {"min.insync.replicas": "2"}),
    (REPLICAS, {}),
    (-1, {}),  # the cluster's default
)
_REFUSALS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidRequestError,
)
_UNDECIDED = (
    errors.NoError,
    errors.TopicAlreadyExistsError,
    errors.NotControllerError,
    errors.RequestTimedOutError,
)

OUTPUT_OF = {
    "mastery": "mastery",
    "erased": "mastery",
    "status": "progress",
    "recommendation": "recommendations",
    "convergence": "convergence",
    "goal_mastered": "convergence",
}
"""For each type of record about a learner, the name of its topic after the prefix."""


class Wanted(NamedTuple):
    """How to create a topic.

    Attributes:
        wishes: further settings, best first. The topic gets the first that the cluster allows.
    """

    partitions: int
    config: Mapping[str, str]
    wishes: Sequence[Mapping[str, str]] = ()


class Topics:
    def __init__(self, prefix: str) -> None:
        self.responses = f"{prefix}.responses"
        self.rejected = f"{prefix}.rejected"
        self.models = f"{prefix}.models"
        self.marks = f"{prefix}.marks"
        self.archive = f"{prefix}.archive"
        self.outputs = {name: f"{prefix}.{name}" for name in (*OUTPUT_OF.values(), "rejected")}

    def wanted(self, partitions: int, erase_seconds: float) -> dict[str, Wanted]:
        """How to create each topic.

        Kafka frees whole segments, so they must close well within the deadline for erasures.
        """
        closing = {"segment.ms": str(math.ceil(1000 * min(_WEEK, erase_seconds / 4)))}
        expiring = {"retention.ms": str(math.ceil(1000 * min(_WEEK, erase_seconds / 2)))}
        output = Wanted(partitions, {}, [expiring | closing, expiring])
        return {
            self.responses: Wanted(partitions, FOR_EVER, [closing]),
            self.archive: Wanted(partitions, FOR_EVER, [closing]),
            self.models: Wanted(1, FOR_EVER),
            self.marks: Wanted(1, COMPACTED, _SMALL_SEGMENTS),
            **dict.fromkeys(self.outputs.values(), output),
        }


class _Form(NamedTuple):
    """A topic, as CreateTopics takes it."""

    name: str
    partitions: int
    replicas: int
    placement: tuple[()]
    config: list[tuple[str, str]]


async def create_missing(client: Cluster, wanted: Mapping[str, Wanted]) -> dict[str, TopicInfo]:
    """Create the topics that do not exist, and describe them all.

    The controller says whether there are three brokers, since it also counts one that is down.
    """
    forms = {name: _forms(name, topic) for name, topic in wanted.items()}
    deadline = time.monotonic() + 2 * REQUEST_SECONDS
    while len(found := await describe(client, list(wanted))) < len(wanted):
        if time.monotonic() > deadline:
            raise TutorError("Kafka does not finish creating the topics; check its controller")
        refusals = await _create(client, [forms[name][0] for name in wanted if name not in found])
        for name, error, message in refusals:
            tried, *rest = forms[name]
            if error is errors.InvalidReplicationFactorError:
                rest = [form for form in rest if form.replicas != tried.replicas]
            if error not in _REFUSALS or not rest:
                raise TutorError(
                    f"cannot create {name}: {(message or error.__name__).rstrip('.')}. Allow it, "
                    'or create the topics yourself, as docs/events.md says under "Topics"'
                )
            forms[name] = rest
        if not refusals:
            await asyncio.sleep(0.1)
    return found


def _forms(name: str, topic: Wanted) -> list[_Form]:
    """The ways to create a topic, from the best to the plainest."""
    return [
        _Form(name, topic.partitions, replicas, (), [*{**topic.config, **in_sync, **wish}.items()])
        for (replicas, in_sync), wish in product(_REPLICATIONS, [*topic.wishes, {}])
    ]


async def _create(client: Cluster, forms: list[_Form]) -> list[tuple[str, type, str | None]]:
    """Create topics, and return the refusals. Under ZooKeeper, only the controller can do it."""
    await client.force_metadata_update()
    if not (controller := client.cluster.controller):
        return []
    request = CreateTopicsRequest(forms, REQUEST_SECONDS * 1000, False)
    return [
        (name, error, message)
        for name, code, message in (await client.send(controller.nodeId, request)).topic_errors
        if (error := errors.for_code(code)) not in _UNDECIDED
    ]
