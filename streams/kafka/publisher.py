"""Publishing in whole batches, and waiting until Kafka has them."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from aiokafka import AIOKafkaProducer, errors
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder

from kst_core.errors import TutorError
from streams.kafka.clients import REQUEST_SECONDS, client_options, let_go
from streams.kafka.cluster import Cluster
from streams.settings import Settings

Message = tuple[bytes | None, bytes | None, int | None]
"""Key, value, and a timestamp in milliseconds (None for now)."""
Outbox = Mapping[tuple[str, int], Sequence[Message]]
"""Messages by topic and partition."""

_BATCH_BYTES = 512 * 1024


class Unacknowledged(KafkaError):  # type: ignore[misc]
    """Names the topic, which aiokafka's own errors do not."""

    def __init__(self, topic: str, cause: BaseException) -> None:
        super().__init__(f"{topic} does not take records: {cause!r}")
        self.__cause__ = cause


class _SendAgain(KafkaError):  # type: ignore[misc]
    """What was refused can be sent again, by a new producer."""


class Publisher:
    """An idempotent producer that is replaced after a failure, since one can stay stuck."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._batch_bytes: dict[str, int] = {}  # for the topics that take less than usual

    async def send(self, outbox: Outbox) -> dict[tuple[str, int], int]:
        """Return, once all is acknowledged, the offset of each partition's last message."""
        return await self.drain({to: list(messages) for to, messages in outbox.items()})

    async def drain(
        self, outbox: dict[tuple[str, int], list[Message]]
    ) -> dict[tuple[str, int], int]:
        """Like `send`, but messages are taken out of the outbox as they are acknowledged."""
        offsets: dict[tuple[str, int], int] = {}
        for to in [to for to, messages in outbox.items() if not messages]:
            del outbox[to]
        while outbox:
            with suppress(_SendAgain):
                async with self.producing(2 * REQUEST_SECONDS) as producer:
                    await self._send_a_batch_each(producer, outbox, offsets)
        return offsets

    async def _send_a_batch_each(
        self,
        producer: AIOKafkaProducer,
        outbox: dict[tuple[str, int], list[Message]],
        offsets: dict[tuple[str, int], int],
    ) -> None:
        """Send one batch to each partition, which is all that aiokafka has in flight anyway."""
        sent, failures = [], []
        try:
            for (topic, partition), messages in outbox.items():
                batch = _Batch(messages, self._batch_bytes.get(topic, _BATCH_BYTES))
                try:
                    ack = await producer.send_batch(batch, topic, partition=partition)
                except KafkaError as refusal:
                    failures.append(((topic, partition), batch, refusal))
                    break
                sent.append(((topic, partition), batch, ack))
            if sent:
                await asyncio.wait([ack for *_, ack in sent])
        finally:
            for to, batch, ack in sent:
                if ack.done() and not ack.cancelled() and (error := ack.exception()):
                    failures.append((to, batch, error))
                elif ack.done() and not ack.cancelled():
                    offsets[to] = ack.result().offset + batch.record_count() - 1
                    del outbox[to][: batch.record_count()]
                    if not outbox[to]:
                        del outbox[to]
        for (topic, partition), batch, error in failures:
            self._adapt_to_refusal(topic, outbox[topic, partition], batch, error)
        if failures:
            raise _SendAgain

    def _adapt_to_refusal(
        self, topic: str, messages: list[Message], batch: _Batch, error: BaseException
    ) -> None:
        """Change what a topic has refused so that it will take it, or raise."""
        count = batch.record_count()
        if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
            if count == 1:
                raise TutorError(
                    f"{topic} refuses a record of {batch.size():,} bytes. Raise its "
                    "max.message.bytes to Kafka's default of 1 MiB"
                )
            self._batch_bytes[topic] = min(
                batch.size() // 2, self._batch_bytes.get(topic, _BATCH_BYTES)
            )
        elif isinstance(error, errors.InvalidTimestampError) and any(
            m[2] is not None for m in messages[:count]
        ):
            messages[:count] = [(key, value, None) for key, value, _ in messages[:count]]
        else:
            raise Unacknowledged(topic, error)

    @asynccontextmanager
    async def producing(self, seconds: float) -> AsyncIterator[AIOKafkaProducer]:
        """The producer, for sends that fail unless they are acknowledged within `seconds`."""
        producer = self._producer
        try:
            async with asyncio.timeout(seconds):
                producer = producer or await self._start()
                yield producer
        except KafkaError, TimeoutError:
            if producer and self._producer is producer:
                await self.close()
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(producer.stop(), 1)
            await let_go(producer.client.close())

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    **client_options(self._settings),
                    enable_idempotence=True,
                    max_batch_size=_BATCH_BYTES,
                )
                Cluster.adopt(self._producer.client)
                try:
                    await self._producer.start()
                except BaseException:
                    await self.close()
                    raise
            return self._producer


class _Batch(BatchBuilder):  # type: ignore[misc]
    """Fills aiokafka's inner builder directly: its `append` costs as much as encoding a record."""

    def __init__(self, messages: Sequence[Message], size: int) -> None:
        """Take as many of the messages as fit, and at least one."""
        super().__init__(size, compression_type=0)
        append, count = self._builder.append, 0
        no_headers: list[object] = []
        for key, value, timestamp in messages:
            if append(count, timestamp, key, value, no_headers) is None:
                break
            count += 1
        self._relative_offset = count
        self.close()
