"""The connections that the worker and every command share, wired up in one place."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import redis
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from kst_core.errors import TutorError
from streams.archive.reader import Archive
from streams.kafka.clients import open_cluster, open_consumer
from streams.kafka.cluster import Cluster
from streams.kafka.describe import TopicInfo, describe
from streams.kafka.offsets import Offsets
from streams.kafka.publisher import Publisher
from streams.kafka.retention import require_all_versions, secure_retention, warn_of_single_copies
from streams.kafka.topics import Topics, create_missing
from streams.registry.catalog import Catalog
from streams.registry.journal import Journal
from streams.settings import Settings
from streams.store.connection import Client, open_redis
from streams.store.store import Store

OUTAGES = (KafkaError, redis.RedisError, redis.exceptions.RedisClusterException, OSError)
"""What a server's absence raises. These pause the worker; anything else is a bug and stops it."""

Mend = Callable[[Settings, Journal, Client, Offsets, dict[str, TopicInfo]], Awaitable[None]]
"""Puts the journal right, before it is checked against the topics."""


@dataclass
class System:
    """One prefix's clients.

    Attributes:
        sizes: each topic's partition count at the time of connecting.
    """

    settings: Settings
    topics: Topics
    sizes: dict[str, int]
    client: Cluster
    publisher: Publisher
    journal: Journal
    catalog: Catalog
    store: Store
    offsets: Offsets
    archive: Archive

    async def partitions(self) -> list[int]:
        """The responses topic's partitions now. Raises if it is no longer the same topic."""
        names = [self.topics.responses, self.topics.models]
        found = await describe(self.client, names, expected=True)
        self.journal.check_identity(found)
        return list(range(found[self.topics.responses].partitions))


@asynccontextmanager
async def connect(
    settings: Settings, create: bool = True, mend: Mend | None = None
) -> AsyncIterator[System]:
    """Reach Kafka and Redis, and read the journal. Without `create`, the prefix must be in use."""
    topics = Topics(settings.prefix)
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(open_redis(settings))
        except OUTAGES as error:
            raise TutorError(
                f"cannot use Redis: {error} Check KST_TUTOR_REDIS, or run `kst-tutor stack`"
            ) from None
        client = await stack.enter_async_context(open_cluster(settings))
        found = await _prepare_topics(client, settings, create)
        publisher = Publisher(settings)
        stack.push_async_callback(publisher.close)
        follower = await stack.enter_async_context(open_consumer(settings))
        sparing = {"fetch_max_wait_ms": 10, "max_partition_fetch_bytes": 2**18}  # about one version
        reader = await stack.enter_async_context(open_consumer(settings, **sparing))
        offsets = Offsets(await stack.enter_async_context(open_consumer(settings)))
        await require_all_versions(offsets, topics)
        journal = Journal(follower, reader, offsets, publisher, topics)
        await journal.open(found)
        if mend:
            await mend(settings, journal, server, offsets, found)
        journal.check_identity(found)
        yield System(
            settings,
            topics,
            {name: info.partitions for name, info in found.items()},
            client,
            publisher,
            journal,
            Catalog(topics, journal, publisher),
            Store(server, settings.prefix, journal.origin, journal.secret),
            offsets,
            Archive(settings, offsets, found[topics.archive].partitions),
        )


async def _prepare_topics(
    client: Cluster, settings: Settings, create: bool
) -> dict[str, TopicInfo]:
    topics = Topics(settings.prefix)
    try:
        if not create and not await describe(client, [topics.models]):
            raise TutorError(
                f"nothing is deployed under the prefix {settings.prefix!r}; check "
                "KST_TUTOR_PREFIX, or run `kst-tutor course publish`"
            )
        wanted = topics.wanted(settings.partitions, settings.erase_seconds)
        found = await create_missing(client, wanted)
    except TopicAuthorizationFailedError:
        raise TutorError(
            f"the Kafka user may not describe the topics under the prefix {settings.prefix!r}. "
            "Check KST_TUTOR_PREFIX, or grant the rights that docs/deploying.md lists"
        ) from None
    await secure_retention(client, topics)
    warn_of_single_copies(client, found)
    return found
