"""Topic ids and sizes. aiokafka stops at Metadata version 5; topic ids came with version 10."""

import asyncio
import time
from typing import Any, NamedTuple

from aiokafka.errors import KafkaConnectionError, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
)

from kst_core.errors import TutorError
from streams.kafka.clients import REQUEST_SECONDS
from streams.kafka.cluster import Cluster

_CONFIRMATIONS = 20  # that an expected topic is absent, a tenth of a second apart

_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_ID = ("id_high", Int64), ("id_low", Int64)
_BROKERS = CompactArray(
    ("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), tagged_fields=()
)
_PARTITIONS = CompactArray(
    *(("error", Int16), ("index", Int32), ("leader", Int32), ("epoch", Int32)),
    *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES)),
    tagged_fields=(),
)
_TOPICS = CompactArray(
    *(("error", Int16), ("name", _TEXT), *_ID, ("internal", Boolean)),
    *(("partitions", _PARTITIONS), ("operations", Int32)),
    tagged_fields=(),
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 11
    SCHEMA = Schema(
        *(("throttle", Int32), ("brokers", _BROKERS), ("cluster", _TEXT)),
        *(("controller", Int32), ("topics", _TOPICS)),
        tagged_fields=(),
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 11, _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), tagged_fields=())),
        *(("create", Boolean), ("operations", Boolean)),
        tagged_fields=(),
    )


class _Describe(Request[_Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self.topics = topics

    def build(self, struct: Any) -> Any:
        return struct([(0, 0, topic) for topic in self.topics], False, False)


class TopicInfo(NamedTuple):
    """`replicas` is the least that any partition has."""

    id: str
    partitions: int
    replicas: int


async def describe(
    client: Cluster, topics: list[str], expected: bool = False
) -> dict[str, TopicInfo]:
    """Those of the topics that exist. Asking never creates one.

    A broker can lag behind the others. Under ZooKeeper, one that has just started lists no
    brokers, and then for a moment no topics. So the absence of `expected` topics has to last.
    """
    deadline, answers = time.monotonic() + REQUEST_SECONDS, 0
    while True:
        answer = await _ask(client, topics)
        if answer.brokers:
            found, answers = _existing(answer), answers + 1
            if not expected or found.keys() >= set(topics) or answers > _CONFIRMATIONS:
                return found
        elif time.monotonic() > deadline:
            raise KafkaConnectionError("Kafka lists no brokers")
        await asyncio.sleep(0.1)


async def _ask(client: Cluster, topics: list[str]) -> Any:
    try:
        return await client.ask(_Describe(topics))
    except NotImplementedError:
        raise TutorError("this Kafka is too old to give topics ids; use 3.0 or later") from None


def _existing(answer: Any) -> dict[str, TopicInfo]:
    found = {}
    for error, name, high, low, _, partitions, _ in answer.topics:
        if not error:
            replicas = min(len(nodes) for _, _, _, _, nodes, *_ in partitions)
            found[name] = TopicInfo(
                f"{high % 2**64:016x}{low % 2**64:016x}", len(partitions), replicas
            )
        elif error != UnknownTopicOrPartitionError.errno:
            raise for_code(error)(name)
    return found
