"""The connections that the worker and every command share, wired up in one place."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import redis
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import KafkaError

from kst_core.errors import TutorError
from streams.catalog import Catalog
from streams.journal import Journal
from streams.kafka.clients import client_options, open_consumer
from streams.kafka.describe import describe
from streams.kafka.publisher import Publisher
from streams.kafka.topics import Topics, create_missing
from streams.settings import Settings
from streams.store.connection import open_redis
from streams.store.store import Store

OUTAGES = (KafkaError, redis.RedisError, redis.exceptions.RedisClusterException, OSError)
"""What a server's absence raises. These pause the worker; anything else is a bug and stops it."""


@dataclass
class System:
    """Attributes:
    sizes: each topic's partition count at the time of connecting.
    """

    settings: Settings
    topics: Topics
    sizes: dict[str, int]
    client: AIOKafkaClient
    publisher: Publisher
    journal: Journal
    catalog: Catalog
    store: Store
    _offsets: AIOKafkaConsumer

    async def partitions(self) -> list[int]:
        """The responses topic's partitions now. Raises if it is no longer the same topic."""
        name = self.topics.responses
        responses = (await describe(self.client, [name])).get(name)
        self.journal.check_identity(responses)
        return list(range(responses.partitions if responses else 0))

    async def ends(self, topic: str, partitions: list[int]) -> list[int]:
        """The offset after the last committed record of each partition."""
        places = [TopicPartition(topic, partition) for partition in partitions]
        ends = await self._offsets.end_offsets(places)
        return [ends[place] for place in places]


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[System]:
    """Reach Kafka and Redis, create missing topics, and read the journal."""
    topics = Topics(settings.prefix)
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(open_redis(settings))
        except OUTAGES as error:
            raise TutorError(
                f"cannot use Redis: {error} Check KST_TUTOR_REDIS, or run `kst-tutor stack`"
            ) from None
        try:
            client = AIOKafkaClient(**client_options(settings))
            stack.push_async_callback(client.close)
            await client.bootstrap()
        except OUTAGES:
            raise TutorError(
                f"cannot reach or sign in to Kafka at {settings.kafka}. Check KST_TUTOR_KAFKA and "
                "the KST_TUTOR_KAFKA_* security settings, or run `kst-tutor stack`"
            ) from None
        found = await create_missing(client, topics.wanted(settings.partitions))
        publisher = Publisher(settings)
        stack.push_async_callback(publisher.close)
        follower = await stack.enter_async_context(open_consumer(settings))
        journal = Journal(follower, publisher, topics)
        await journal.open(found[topics.responses])
        yield System(
            settings,
            topics,
            {name: info.partitions for name, info in found.items()},
            client,
            publisher,
            journal,
            Catalog(settings, topics, journal, publisher),
            Store(server, settings.prefix, journal.origin),
            follower,
        )
