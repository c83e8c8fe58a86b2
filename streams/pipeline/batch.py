"""One partition's share of a batch, from Kafka's records to outputs and a commit. No I/O."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise, repeat
from operator import attrgetter

from aiokafka import ConsumerRecord

from kst_core.durations import DAY
from kst_core.engine import outputs
from kst_core.engine.step import Applied
from kst_core.events import EventColumns, Fields, Rejection
from kst_core.records import encode
from kst_core.relays import Relay
from kst_core.state.ledger import Entries
from streams.archive.blocks import Removed
from streams.kafka.continuity import landmark
from streams.kafka.feed import Fetch
from streams.kafka.partitioner import home
from streams.kafka.publisher import Message
from streams.pipeline.decode import decode, seems_to_name
from streams.registry.versions import Activation, Logics
from streams.store.transaction import Commit, NewEntries, Query, Snapshot

TICKET = "kst-tutor-reply"
"""The header by which an HTTP request waits for its event."""

_CLOCK_SLACK = DAY  # a time further past its record's is a wrong clock


@dataclass
class Run:
    """Consecutive events that are applied under the same model versions and logic.

    Attributes:
        silent: their outputs are in Kafka already, so they only change state.
        records: the one that each event came in.
        then: the activation that follows them, if one does.
    """

    logic: int
    silent: bool
    records: list[ConsumerRecord]
    events: EventColumns
    then: tuple[ConsumerRecord, Activation] | None = None


class Batch:
    """The records before the offset `published` are applied silently.

    Attributes:
        outputs: messages by the name of their topic after the prefix, in order.
        forwards: messages for other partitions of the responses topic.
        withheld: the learners of whom nothing may be published, since live has erased them.
        purged: the hashes of the learners whose erasures it has from the archive.
        erasures: the learners whom its events erase.
    """

    def __init__(self, fetch: Fetch, homes: int, published: int, logics: Logics) -> None:
        self.fetch = fetch
        self.runs: list[Run] = []
        self.outputs: defaultdict[str, list[Message]] = defaultdict(list)
        self.forwards: defaultdict[int, list[Message]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.withheld: set[str] = set()
        self.purged: list[str] = []
        self.rejected: list[tuple[ConsumerRecord, Rejection]] = []
        self.erasures: list[str] = []
        self._homes, self._published = homes, published
        self._states: dict[tuple[str, str], bytes] = {}
        self._entries: list[NewEntries] = []
        self._classes: dict[tuple[str, str], list[str]] = {}
        readable = fetch.records
        if aside := logics.set_aside:
            readable = [r for r in readable if (r.partition, r.offset) not in aside]
            for record in (r for r in fetch.records if (r.partition, r.offset) in aside):
                self._reject(
                    record, Rejection("set_aside", "an operator has set this record aside")
                )
        if fetch.archived:
            removed = [record for record in readable if isinstance(record, Removed)]
            readable = [record for record in readable if not isinstance(record, Removed)]
            self.counts.update(record.outcome for record in removed)
            self.purged = [r.key.decode() for r in removed if r.outcome == "erasures"]
        for records in _cut(readable, [published, *logics.starts(fetch.partition)]):
            first = records[0].offset
            self._decode(records, logics.at(fetch.partition, first), silent=first < published)

    @property
    def query(self) -> Query:
        query = Query(self.fetch.partition, [], [], [])
        for run in self.runs:
            query.course_ids.extend(run.events.course_ids)
            query.learner_ids.extend(run.events.learner_ids)
            query.fingerprints.extend(run.events.fingerprints)
        return query

    def keep(self, applied: Applied, share: slice) -> None:
        """Take some of a step's entries, with the states and classes of their learners."""
        learner_ids, (rows, details) = applied.learner_ids[share], applied.entries
        self._entries.append(NewEntries(learner_ids, Entries(rows[share], details)))
        for key in zip(repeat(applied.model.id), dict.fromkeys(learner_ids)):
            self._states[key] = applied.states[key]
            if key in applied.classes:
                self._classes[key] = applied.classes[key]

    def relay(self, record: ConsumerRecord, relay: Relay) -> None:
        if ticket := dict(record.headers).get(TICKET):
            relay = relay.model_copy(update={"ticket": ticket[:64].decode("latin-1")})
        key = relay.learner_id.encode()
        self.forwards[home(key, self._homes)].append(
            (key, relay.encode(), max(record.timestamp, 0))
        )

    def brought_up_to_date(self, stored: dict[str, Entries]) -> dict[str, Entries]:
        """Some ledgers from Redis, with what the earlier runs have added."""
        for learner_ids, (rows, details) in self._entries:
            added: defaultdict[str, list[int]] = defaultdict(list)
            for n, learner_id in enumerate(learner_ids):
                if learner_id in stored:
                    added[learner_id].append(n)
            for learner_id, own in added.items():
                stored[learner_id] = stored[learner_id].followed_by(Entries(rows[own], details))
        return stored

    def activate(
        self, record: ConsumerRecord, order: Activation, genuine: bool, snapshot: Snapshot
    ) -> None:
        if genuine:
            active = snapshot.checkpoint.versions
            active[order.course_id] = max(order.model_version, active.get(order.course_id, 0))
            self.counts["activations"] += 1
        else:
            why = Rejection("unknown_version", "type: only kst-tutor itself may write activate")
            self._reject(record, why)

    def keep_purged(self, new: list[str]) -> None:
        """Keep the archive's erasures that are `new`. The others count as skipped."""
        repeats, self.purged = len(self.purged) - len(new), new
        self.counts.update(erasures=-repeats, skipped=repeats)

    @property
    def quoted(self) -> set[str]:
        """The learners whom its rejected records seem to be about."""
        loud = (record for record, _ in self.rejected if record.offset >= self._published)
        return {learner_id for record in loud for learner_id in seems_to_name(record.value)}

    def finish(self, snapshot: Snapshot, unquotable: set[str]) -> Commit:
        """Move the snapshot's checkpoint past this batch, and say what to write."""
        for record, why in sorted(self.rejected, key=lambda pair: pair[0].offset):
            if record.offset >= self._published:
                value = record.value or b""
                if unquotable and unquotable.intersection(seems_to_name(value)):
                    value, why = b"", Rejection(why.reason, "the record names an erased learner")
                notice = outputs.rejected(record.partition, record.offset, value, why)
                self.outputs["rejected"].append((None, encode(notice), None))
        snapshot.checkpoint.offset = self.fetch.end
        if self.fetch.records:
            snapshot.checkpoint.landmark = landmark(self.fetch.records[-1])
        for outcome, count in self.counts.items():
            snapshot.checkpoint.counts[outcome] += count
        self.withheld = snapshot.withheld
        return Commit(
            snapshot, self._states, self._entries, self._classes, self.erasures, self.purged
        )

    def _decode(self, records: Sequence[ConsumerRecord], logic: int, silent: bool) -> None:
        """Sort the records into runs, forwards and rejections."""
        partition, homes = self.fetch.partition, dict[str, int]()
        sources, events = list[ConsumerRecord](), list[Fields]()
        for record in records:
            match decode(record.value, logic):
                case dict() as event:
                    learner_id = event["learner_id"]
                    if (target := homes.get(learner_id)) is None:
                        target = homes[learner_id] = home(learner_id.encode(), self._homes)
                    if target != partition:
                        self._forward(record, learner_id, target, silent)
                        continue
                    sources.append(record)
                    events.append(event)
                case Activation() as order:
                    timed = _with_times(events, sources, logic)
                    self.runs.append(Run(logic, silent, sources, timed, (record, order)))
                    sources, events = [], []
                case Rejection() as why:
                    self._reject(record, why)
        if events:
            self.runs.append(Run(logic, silent, sources, _with_times(events, sources, logic)))

    def _reject(self, record: ConsumerRecord, why: Rejection) -> None:
        self.counts["rejected"] += 1
        self.rejected.append((record, why))

    def _forward(self, record: ConsumerRecord, learner_id: str, target: int, silent: bool) -> None:
        self.counts["forwarded"] += 1
        if not silent:
            message = learner_id.encode(), record.value, max(record.timestamp, 0)
            self.forwards[target].append(message)


def _cut(records: Sequence[ConsumerRecord], offsets: list[int]) -> list[Sequence[ConsumerRecord]]:
    """The stretches between these offsets, leaving out the empty ones."""
    cuts = {bisect_left(records, offset, key=attrgetter("offset")) for offset in offsets}
    return [records[start:end] for start, end in pairwise(sorted(cuts | {0, len(records)}))]


def _with_times(events: list[Fields], records: list[ConsumerRecord], logic: int) -> EventColumns:
    """An event that has no time, or one far past its record's, takes its record's."""
    columns, slack = EventColumns.of(events), _CLOCK_SLACK if logic > 1 else math.inf
    times, seconds = columns.times, columns.seconds
    for n, sent in enumerate(map(attrgetter("timestamp"), records)):
        if not times[n] or (sent > 0 and seconds[n] - sent / 1000 > slack):
            event, time = events[n], _time_of(records[n])
            event["occurred_at"], times[n], seconds[n] = time, time, time.timestamp()
            event["untimed"] = event.get("type", "response") != "response"
    return columns


def _time_of(record: ConsumerRecord) -> datetime:
    """Producers choose the timestamp, so it can lie outside what a datetime holds."""
    return datetime.fromtimestamp(min(max(record.timestamp / 1000, 0), 2**32), UTC)
