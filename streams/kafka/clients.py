"""aiokafka clients, with the options that keep data safe."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.helpers import create_ssl_context

from kst_core.errors import TutorError
from streams.kafka import unpacking
from streams.kafka.cluster import Cluster
from streams.settings import Settings

REQUEST_SECONDS = 15
_LEAVE_GROUP_SECONDS = 5


def client_options(settings: Settings) -> dict[str, Any]:
    """How to reach the cluster. Credentials or certificates turn TLS on unless told otherwise."""
    if settings.kafka_security:
        security = settings.kafka_security
    elif settings.kafka_username:
        security = "SASL_SSL"
    else:
        security = "SSL" if settings.kafka_ca_file or settings.kafka_cert_file else "PLAINTEXT"
    if security.startswith("SASL") and not (settings.kafka_username and settings.kafka_password):
        raise TutorError(
            "signing in to Kafka needs both KST_TUTOR_KAFKA_USERNAME and KST_TUTOR_KAFKA_PASSWORD"
        )
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka,
        "client_id": "kst-tutor",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "security_protocol": security,
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": settings.kafka_password
        and settings.kafka_password.get_secret_value(),
    }
    if security.endswith("SSL"):
        options["ssl_context"] = create_ssl_context(
            cafile=settings.kafka_ca_file,
            certfile=settings.kafka_cert_file,
            keyfile=settings.kafka_key_file,
        )
    return options


def new_consumer(settings: Settings, **options: Any) -> AIOKafkaConsumer:
    """A consumer that skips aborted transactions, and never picks or commits an offset itself."""
    unpacking.install()
    safe = {
        "isolation_level": "read_committed",
        "auto_offset_reset": "none",
        "enable_auto_commit": False,
        "fetch_max_wait_ms": 250,
    }
    consumer = AIOKafkaConsumer(**client_options(settings), **safe | options)
    Cluster.adopt(cluster_of(consumer))
    return consumer


def cluster_of(consumer: AIOKafkaConsumer) -> Cluster:
    cluster: Cluster = consumer._client
    return cluster


async def let_go(closing: Awaitable[None], seconds: float = 0.1) -> None:
    """Wait a moment for a client to close, and leave the rest to the background.

    A broker can take 30 s to end a TLS session. And aiokafka lets the cancellation of its own
    tasks escape from `stop`, which would hide the caller's error.
    """
    await asyncio.wait([asyncio.gather(closing, return_exceptions=True)], timeout=seconds)


@asynccontextmanager
async def open_cluster(settings: Settings) -> AsyncIterator[Cluster]:
    """A client for questions about topics."""
    async with AsyncExitStack() as stack:
        try:
            cluster = Cluster(**client_options(settings))
            stack.push_async_callback(lambda: let_go(cluster.close()))
            await cluster.bootstrap()
        except KafkaError, OSError:
            raise TutorError(
                f"cannot reach or sign in to Kafka at {settings.kafka}. Check KST_TUTOR_KAFKA and "
                "the KST_TUTOR_KAFKA_* security settings, or run `kst-tutor stack`"
            ) from None
        yield cluster


@asynccontextmanager
async def open_consumer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = new_consumer(settings, **options)
    try:
        await consumer.start()
        yield consumer
    finally:
        await let_go(consumer.stop(), _LEAVE_GROUP_SECONDS if "group_id" in options else 0.1)


async def read_range(
    settings: Settings, topic: str, partition: int, start: int, end: int
) -> AsyncIterator[ConsumerRecord]:
    """The committed records of one partition, from `start` up to but not including `end`."""
    place = TopicPartition(topic, partition)
    async with open_consumer(settings, fetch_max_wait_ms=10) as consumer:
        consumer.assign([place])
        consumer.seek(place, start)
        while await consumer.position(place) < end:
            for record in (await consumer.getmany(timeout_ms=100)).get(place, ()):
                if record.offset < end:
                    yield record
