"""Where partitions begin and end."""

from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition


class Offsets:
    """Asks through a consumer that fetches nothing, so no question waits behind a long poll."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def firsts(self, topic: str, partitions: Iterable[int]) -> list[int]:
        places = [TopicPartition(topic, partition) for partition in partitions]
        firsts = await self._consumer.beginning_offsets(places)
        return [firsts[place] for place in places]

    async def ends(self, topic: str, partitions: Iterable[int]) -> list[int]:
        """The offset after the last committed record of each partition."""
        places = [TopicPartition(topic, partition) for partition in partitions]
        ends = await self._consumer.end_offsets(places)
        return [ends[place] for place in places]
