"""One step for the runs of several batches. No I/O.

A step has fixed costs of about ten events, and a quiet partition brings one or two at a time.
No learner has two homes, so the runs cannot affect each other.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, repeat
from operator import attrgetter, contains
from typing import NamedTuple

from aiokafka import ConsumerRecord

from kst_core.engine import outputs
from kst_core.engine.model import Model
from kst_core.engine.step import Learners, Result, step
from kst_core.events import EventColumns
from streams.kafka.publisher import Message
from streams.kafka.topics import OUTPUT_OF
from streams.pipeline.batch import Batch, Run


class Outcome(NamedTuple):
    """A step's result, with the record that each of its events came in."""

    records: list[ConsumerRecord]
    result: Result

    @property
    def awaited(self) -> bool:
        """Whether a sender may be waiting to hear of one of the records."""
        relayed = map(contains, self.result.events.fields, repeat("relay"))
        headed = map(attrgetter("headers"), self.records)
        return not self.result.silent and (any(relayed) or any(headed))


def apply(runs: Mapping[Batch, Run], models: Mapping[str, Model], learners: Learners) -> Outcome:
    """Apply runs that agree in logic and silence, and give each batch its share of the result.

    Raises `LedgersNeeded`, having done nothing, until the learners have those.
    """
    first, *others = runs.values()
    events, records = first.events, first.records
    if others:
        columns = zip(*(run.events for run in runs.values()), strict=True)
        events = EventColumns._make(list(chain.from_iterable(column)) for column in columns)
        records = [record for run in runs.values() for record in run.records]
    result = step(models, learners, events, first.logic, first.silent)
    learners.ledgers.clear()

    batch_of = {batch.fetch.partition: batch for batch in runs}
    for batch, run in runs.items():
        batch.counts["applied"] += len(run.records)
    for outcome, indexes in result.unapplied.items():
        for n in indexes:
            counts = batch_of[records[n].partition].counts
            counts["applied"] -= 1
            counts[outcome] += 1
    for n, why in result.rejected.items():
        batch_of[records[n].partition].rejected.append((records[n], why))
    for n in result.erasures:
        batch_of[records[n].partition].erasures.append(events.learner_ids[n])
    for applied in result.applied:
        for batch, share in _shares(runs, applied.events):
            batch.keep(applied, share)
    if not result.silent:
        for n, relay in result.relays:
            batch_of[records[n].partition].relay(records[n], relay)
        for topic, (indexes, messages) in _encode(result):
            for batch, share in _shares(runs, indexes):
                batch.outputs[topic] += messages[share]
    return Outcome(records, result)


def _shares(runs: Mapping[Batch, Run], events: Sequence[int]) -> Iterator[tuple[Batch, slice]]:
    """Each batch's part of a sorted list of the step's events, unless it has none."""
    start, ends = 0, accumulate(len(run.records) for run in runs.values())
    for batch, end in zip(runs, ends, strict=True):
        if (stop := bisect_left(events, end, start)) > start:
            yield batch, slice(start, stop)
        start = stop


def _encode(result: Result) -> Iterator[tuple[str, tuple[list[int], list[Message]]]]:
    """For each output topic, its messages in order, and the event that caused each."""
    by_topic: defaultdict[str, list[tuple[list[int], list[Message]]]] = defaultdict(list)
    for table in outputs.tables(result):
        keys = map(str.encode, table.columns["learner_id"])
        messages: list[Message] = list(zip(keys, table.encoded(), repeat(None)))
        by_topic[OUTPUT_OF[table.type]].append((table.events, messages))
    for topic, parts in by_topic.items():
        events = sorted(chain.from_iterable(events for events, _ in parts))
        yield topic, (events, outputs.in_order(parts))
