"""Topic ids and sizes. aiokafka stops at Metadata version 5; topic ids came with version 10."""

from typing import Any, NamedTuple

from aiokafka.client import AIOKafkaClient
from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT, _NODES, _TAGS = CompactString("utf-8"), CompactArray(Int32), ("tags", TaggedFields)
_ID = ("id_high", Int64), ("id_low", Int64)
_BROKER = ("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS
_PARTITION = (
    *(("error", Int16), ("index", Int32), ("leader", Int32), ("epoch", Int32)),
    *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS),
)
_TOPIC = (
    *(("error", Int16), ("name", _TEXT), *_ID, ("internal", Boolean)),
    *(("partitions", CompactArray(*_PARTITION)), ("operations", Int32), _TAGS),
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 12
    SCHEMA = Schema(
        *(("throttle", Int32), ("brokers", CompactArray(*_BROKER)), ("cluster", _TEXT)),
        *(("controller", Int32), ("topics", CompactArray(*_TOPIC)), _TAGS),
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 12, True, _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), _TAGS)),
        *(("create", Boolean), ("operations", Boolean), _TAGS),
    )


class _Describe(Request[_Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self.topics = topics

    def build(self, struct: Any) -> Any:
        return struct([(0, 0, topic, {}) for topic in self.topics], False, False, {})


class TopicInfo(NamedTuple):
    id: str
    partitions: int


async def describe(client: AIOKafkaClient, topics: list[str]) -> dict[str, TopicInfo]:
    """Those of the topics that exist. Asking never creates one."""
    answer = await client.send(client.get_random_node(), _Describe(topics))
    found = {}
    for error, name, high, low, _, partitions, _, _ in answer.topics:
        if not error:
            found[name] = TopicInfo(f"{high % 2**64:016x}{low % 2**64:016x}", len(partitions))
        elif error != UnknownTopicOrPartitionError.errno:
            raise for_code(error)(name)
    return found
