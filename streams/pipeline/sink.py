"""The live tutor's sink: the output topics, and the journal's note of how far they have come."""

from collections.abc import Mapping, Sequence

from streams.kafka.feed import Fetch
from streams.kafka.publisher import Message, Publisher
from streams.kafka.topics import Topics
from streams.pipeline.batch import Batch
from streams.registry.journal import Journal

Unsent = dict[tuple[str, int], list[Message]]


class LiveSink:
    """Takes a batch's outputs once, however often the batch is tried.

    What Kafka does not acknowledge stays here. The next try of the batch is silent, and it cannot
    commit before the rest is out. So an outage of either server repeats next to nothing.

    Args:
        sizes: each topic's partition count.
    """

    def __init__(
        self, publisher: Publisher, journal: Journal, topics: Topics, sizes: Mapping[str, int]
    ) -> None:
        self._publisher, self._journal = publisher, journal
        self._topics, self._sizes = topics, sizes
        self._taken: dict[int, int] = {}
        self._unsent: list[Unsent] = []

    def published(self, partition: int) -> int:
        return max(self._journal.published.get(partition, 0), self._taken.get(partition, 0))

    async def publish(self, batches: Sequence[Batch]) -> None:
        """After a failure, `settle` must succeed before this is called again."""
        if any(batch.counts["erasures"] for batch in batches):
            await self._journal.keep_secret()
        outbox: Unsent = {}
        for batch in batches:
            source = batch.fetch.partition
            for name, messages in batch.outputs.items():
                topic = self._topics.outputs[name]
                outbox.setdefault((topic, source % self._sizes[topic]), []).extend(messages)
            for partition, messages in batch.forwards.items():
                outbox.setdefault((self._topics.responses, partition), []).extend(messages)
            self._taken[source] = max(batch.fetch.end, self._taken.get(source, 0))
        try:
            await self._publisher.drain(outbox)
        finally:
            if outbox:
                self._unsent.append(outbox)

    async def settle(self) -> None:
        """Send what is left over from failures."""
        while self._unsent:
            await self._publisher.drain(self._unsent[0])
            del self._unsent[0]

    def committed(self, fetch: Fetch) -> None:
        self._journal.note_published(fetch.partition, fetch.end)
