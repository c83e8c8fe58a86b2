"""One batch, in five steps. The worker and `replay` both run it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Protocol

from kst_core.engine.model import Model
from kst_core.engine.step import LedgersNeeded
from kst_core.events import EventColumns, under_course_id
from streams.kafka.feed import Fetch
from streams.kafka.partitioner import home
from streams.pipeline.apply import Outcome, apply
from streams.pipeline.batch import Batch, Run
from streams.registry.versions import Activation, Logics
from streams.store.store import Store
from streams.store.transaction import Commit, Overtaken, Snapshot, Transaction

_LARGE = 500  # records
_TRANSACTIONS = 3  # at once: enough to hide the waits, and few enough to stay in the CPU's cache


class Models(Protocol):
    """What events are applied under."""

    @property
    def logics(self) -> Logics: ...

    async def model(self, number: int) -> Model: ...

    async def vouch_for(self, activation: Activation) -> bool:
        """Whether the product itself wrote this record."""

    async def course_ids_by_alias(self, active: Mapping[str, int]) -> dict[str, str]: ...


class Sink(Protocol):
    """Where outputs go."""

    def published(self, partition: int) -> int:
        """The offset before which records are applied silently."""

    async def publish(self, batches: Sequence[Batch]) -> None:
        """Return once the outputs are safe."""

    def committed(self, fetch: Fetch) -> None: ...


@dataclass
class Processed:
    """What became of some fetches.

    Attributes:
        stale: partitions where Redis stood elsewhere. They must be read again from there.
        counts: the committed inputs, by outcome.
        awaited: what was committed of records whose senders may be waiting.
    """

    stale: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    awaited: list[Outcome] = field(default_factory=list)


class Pipeline:
    """`before_commit` is called when a transaction has nothing else left to do."""

    def __init__(
        self,
        store: Store,
        models: Models,
        sink: Sink,
        before_commit: Callable[[], None] = lambda: None,
    ) -> None:
        self._before_commit = before_commit
        self._store, self._models, self._sink = store, models, sink
        self._transactions = asyncio.Semaphore(_TRANSACTIONS)

    async def process(self, fetches: Sequence[Fetch]) -> Processed:
        """Small fetches share a transaction where Redis allows it. Large ones get one each, so
        that one is computed while Redis and Kafka work on another."""
        processed, groups, shared = Processed(), [], []
        for fetch in fetches:
            if len(fetch.records) >= _LARGE or self._store.sharded:
                groups.append([fetch])
            else:
                shared.append(fetch)
        work = (self._process(group, processed) for group in [*groups, shared] if group)
        for failure in await asyncio.gather(*work, return_exceptions=True):
            if failure:
                raise failure
        return processed

    async def _process(self, fetches: Sequence[Fetch], processed: Processed) -> None:
        store, sink, logics = self._store, self._sink, self._models.logics
        partitions = [fetch.partition for fetch in fetches]
        async with self._transactions, store.transaction(partitions) as transaction:
            # 1. Decode the records.
            fetched = [
                Batch(f, store.origin.homes, sink.published(f.partition), logics) for f in fetches
            ]

            # 2. Read their learners. Where Redis stands elsewhere, the fetch is of no use.
            snapshots = await transaction.read([batch.query for batch in fetched])
            current: dict[Batch, Snapshot] = {}
            for batch, snapshot in zip(fetched, snapshots, strict=True):
                if snapshot is None or snapshot.checkpoint.offset != batch.fetch.start:
                    processed.stale.append(batch.fetch.partition)
                elif batch.fetch.end > batch.fetch.start:
                    current[batch] = snapshot
            if not current:
                return

            # 3. Compute.
            try:
                awaited = await self._compute(current, transaction)
                commits = [await self._finish(*pair, transaction) for pair in current.items()]
            except Overtaken:
                written = False
            else:
                # 4. Publish, and wait for the acknowledgements.
                await sink.publish(list(current))

                # 5. Commit, unless someone else has in the meantime.
                self._before_commit()
                written = await transaction.commit(commits)

        if not written:
            processed.stale += [batch.fetch.partition for batch in current]
            return
        processed.awaited += awaited
        for batch in current:
            processed.counts.update(batch.counts)
            sink.committed(batch.fetch)

    async def _compute(
        self, snapshots: Mapping[Batch, Snapshot], transaction: Transaction
    ) -> list[Outcome]:
        """Apply the first run of every batch, then the second, and so on."""

        def conditions(pair: tuple[Batch, Run]) -> object:
            batch, run = pair
            return run.logic, run.silent, snapshots[batch].checkpoint.versions

        for batch, snapshot in snapshots.items():
            if batch.purged:
                new = await transaction.meet_purged(snapshot, batch.query, batch.purged)
                batch.keep_purged(new)
        awaited = []
        for turn in zip_longest(*(batch.runs for batch in snapshots)):
            runs = [(batch, run) for batch, run in zip(snapshots, turn, strict=True) if run]
            for _, alike in groupby(runs, conditions):
                outcome = await self._apply(dict(alike), snapshots, transaction)
                if outcome.awaited:
                    awaited.append(outcome)
            for batch, run in runs:
                if run.then:
                    record, order = run.then
                    genuine = await self._models.vouch_for(order)
                    batch.activate(record, order, genuine, snapshots[batch])
        return awaited

    async def _apply(
        self, runs: dict[Batch, Run], snapshots: Mapping[Batch, Snapshot], transaction: Transaction
    ) -> Outcome:
        """Apply runs that have the same versions, with the models and ledgers that they need."""
        active, courses = snapshots[next(iter(runs))].checkpoint.versions, set[str]()
        for batch, run in runs.items():
            if not set(run.events.course_ids) - {""} <= active.keys():
                await self._resolve_aliases(run, snapshots[batch], transaction)
            courses.update(run.events.course_ids)
        models = {name: await self._models.model(active[name]) for name in courses & active.keys()}
        try:
            return apply(runs, models, transaction.learners)
        except LedgersNeeded as needed:
            for batch, run in runs.items():
                if own := list(needed.learner_ids.intersection(run.events.learner_ids)):
                    stored = await transaction.ledgers(snapshots[batch], own)
                    transaction.learners.ledgers.update(batch.brought_up_to_date(stored))
            return apply(runs, models, transaction.learners)

    async def _finish(self, batch: Batch, snapshot: Snapshot, transaction: Transaction) -> Commit:
        store, erased = self._store, set[str]()
        if homes := {who: home(who.encode(), store.origin.homes) for who in batch.quoted}:
            erased = await store.erased_among(homes) | transaction.learners.erased
        commit = batch.finish(snapshot, erased)
        if batch.fetch.leaves_archive:
            commit.erasures.extend(await transaction.left_behind(snapshot, commit.purged))
        return commit

    async def _resolve_aliases(
        self, run: Run, snapshot: Snapshot, transaction: Transaction
    ) -> None:
        """What an alias means depends on the active versions, so its states are read only now."""
        aliases = await self._models.course_ids_by_alias(snapshot.checkpoint.versions)
        if aliases.keys() & run.events.course_ids:
            run.events = EventColumns.of([under_course_id(e, aliases) for e in run.events.fields])
            keys = zip(run.events.course_ids, run.events.learner_ids, strict=True)
            await transaction.add_states(snapshot, set(keys))
