"""Where partitions begin and end."""

from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.admin import DeleteRecordsRequest
from aiokafka.protocol.offset import OffsetRequest

from streams.kafka.clients import REQUEST_SECONDS, cluster_of
from streams.kafka.cluster import Cluster

_LATEST, _UNCOMMITTED, _CONSUMER = -1, 0, -1  # the protocol's time, isolation level and replica


class Offsets:
    """Asks through a consumer that fetches nothing, so no question waits behind a long poll."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def firsts(self, topic: str, partitions: Iterable[int]) -> list[int]:
        places = await self._places(topic, partitions)
        firsts = await self._consumer.beginning_offsets(places)
        return [firsts[place] for place in places]

    async def ends(self, topic: str, partitions: Iterable[int]) -> list[int]:
        """The offset after the last committed record of each partition."""
        places = await self._places(topic, partitions)
        ends = await self._consumer.end_offsets(places)
        return [ends[place] for place in places]

    async def _places(self, topic: str, partitions: Iterable[int]) -> list[TopicPartition]:
        """Look a new topic up first. aiokafka would do so only after a pause for a retry."""
        await cluster_of(self._consumer).add_topic(topic)
        return [TopicPartition(topic, partition) for partition in partitions]


async def written_end(client: Cluster, topic: str, partition: int) -> int:
    """Unlike `Offsets.ends`, it counts the records of open transactions."""
    request = OffsetRequest(_CONSUMER, _UNCOMMITTED, [(topic, [(partition, _LATEST)])])
    answer = await client.send(await _leader(client, topic, partition), request)
    [(_, [(_, error, _, offset, *_)])] = answer.topics
    if error:
        raise errors.for_code(error)(topic)
    return int(offset)


async def trim(client: Cluster, topic: str, partition: int, before: int) -> None:
    """Delete a partition's records before this offset, on all of its replicas."""
    request = DeleteRecordsRequest([(topic, [(partition, before)])], REQUEST_SECONDS * 500)
    answer = await client.send(await _leader(client, topic, partition), request)
    [(_, [(_, _, error, *_)], *_)] = answer.topics
    if error:
        raise errors.for_code(error)(topic)


async def _leader(client: Cluster, topic: str, partition: int) -> int:
    await client.add_topic(topic)
    await client.force_metadata_update()
    leader = client.cluster.leader_for_partition(TopicPartition(topic, partition))
    if leader is None or leader < 0:
        raise errors.LeaderNotAvailableError(topic)
    return int(leader)
