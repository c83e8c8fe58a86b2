"""Sending rejected records again, once their cause is fixed.

They are read back from the log or its archive, which have their timestamps and all their bytes.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from pydantic import TypeAdapter, ValidationError

from kst_core.engine.interpret import check
from kst_core.engine.step import Learners
from kst_core.events import Event, EventColumns, Fields, Rejection, fingerprint, under_course_id
from kst_core.progress import Progress
from kst_core.records import Rejected
from kst_core.relays import Relay
from kst_core.state.codec import is_merged
from kst_core.state.ledger import Entries, stored_fingerprint
from streams.archive.blocks import Removed
from streams.bridges.gateway import Gateway
from streams.kafka.clients import open_consumer, read_range
from streams.kafka.publisher import Message
from streams.ops.learners import pending_erasures
from streams.pipeline.decode import decode, decode_event
from streams.reads import Found, as_corrected, find, home_of, ledger_of, require_current
from streams.store.transaction import Query
from streams.system import System

_REJECTED, _EVENT = TypeAdapter(Rejected), TypeAdapter(Event)
_FINAL = "circular_merge", "already_merged", "too_large"  # no later event or course mends these
_CORRECTIONS_AT_ONCE = 1000

_Place = tuple[int, int]  # a partition and an offset


@dataclass
class Redriven:
    """What became of each rejected record.

    Attributes:
        sent: those that can be applied now.
        duplicates: those whose event has been applied since, or was among those sent. So are
            statements that were voided, or that count in parts.
        erased: those of erased learners, which are never sent.
        expired: those that neither the log nor the archive has any longer.
        rejected: those that would be rejected again, by reason.
        examples: one message for each of these reasons.
    """

    sent: int = 0
    duplicates: int = 0
    erased: int = 0
    expired: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def refuse(self, record: ConsumerRecord, why: Rejection) -> None:
        self.rejected[why.reason] += 1
        place = f"partition {record.partition}, offset {record.offset}"
        self.examples.setdefault(why.reason, f"{place}: {why}")


class _Candidate(NamedTuple):
    """`value` is the record's own or, from a relay, the platform's event within it.

    A statement's answer may need its learner's `enrolment` before it.
    """

    record: ConsumerRecord
    value: bytes
    event: Fields
    enrolment: list[bytes]


async def redrive(system: System, dry_run: bool, report: Progress) -> Redriven:
    """Safe to repeat: an event that is sent twice counts once."""
    await require_current(system)
    topic, (offsets, final) = system.topics.responses, await _rejections(system)
    sender = _Sender(system, await pending_erasures(system), final, dry_run)
    done, total = 0, sum(map(len, offsets.values()))
    async with open_consumer(system.settings, fetch_max_wait_ms=10) as consumer:
        for partition, kept in (await _spans(system, topic, await system.partitions())).items():
            place, own = TopicPartition(topic, partition), offsets[partition]
            older = _archived_at(system, partition, {at for at in own if at < kept.start})
            for source in older, _records_at(consumer, place, {at for at in own if at in kept}):
                async for records in source:
                    await sender.take(records)
                    done += len(records)
                    report(done, total)
    await sender.finish()
    sender.outcome.expired += total - done
    return sender.outcome


class _Sender:
    def __init__(
        self, system: System, leaving: set[str], final: dict[_Place, Rejection], dry_run: bool
    ) -> None:
        self.outcome = Redriven()
        self._system = system
        self._gateway = Gateway(system, system.publisher)
        self._leaving = leaving
        self._final = final
        self._dry_run = dry_run
        self._sent: set[tuple[str, bytes]] = set()
        self._corrections: list[_Candidate] = []

    async def take(self, records: list[ConsumerRecord]) -> None:
        candidates, aliases = [], await self._system.catalog.course_ids_by_alias()
        for record in records:
            if isinstance(record, Removed):
                self.outcome.erased += record.outcome != "rejected"
                self.outcome.expired += record.outcome == "rejected"
                continue
            try:
                if final := self._final.get((record.partition, record.offset)):
                    raise final
                values = await self._gateway.place_again(_as_sent(record.value or b""))
                self.outcome.duplicates += not values
                for value in values[-1:]:
                    event = under_course_id(decode_event(value), aliases)
                    candidates.append(_Candidate(record, value, event, values[:-1]))
            except Rejection as why:
                self.outcome.refuse(record, why)
        self._corrections += [c for c in candidates if _has_target(c.event)]
        await self._send([c for c in candidates if not _has_target(c.event)])

    async def finish(self) -> None:
        """Corrections go last, since their targets may have been among the others."""
        for start in range(0, len(self._corrections), _CORRECTIONS_AT_ONCE):
            await self._send(self._corrections[start : start + _CORRECTIONS_AT_ONCE])

    async def _send(self, candidates: list[_Candidate]) -> None:
        system = self._system
        by_home: defaultdict[int, list[_Candidate]] = defaultdict(list)
        for candidate in candidates:
            by_home[home_of(system, candidate.event["learner_id"])].append(candidate)
        for home, own in by_home.items():
            messages = await self._choose(home, own)
            await require_current(system)  # an emptied Redis would have known of no erasure
            if messages and not self._dry_run:
                await system.publisher.send({(system.topics.responses, home): messages})

    async def _choose(self, home: int, candidates: list[_Candidate]) -> list[Message]:
        """Judge each as the engine would, under the latest version of its course."""
        system, outcome, latest = self._system, self.outcome, self._system.journal.versions.latest
        events = EventColumns.of([candidate.event for candidate in candidates])
        columns = events.course_ids, events.learner_ids, events.fingerprints
        known = await self._read(Query(home, *columns))
        courses = latest.keys() & events.course_ids
        models = {course: await system.catalog.model(latest[course].number) for course in courses}
        messages: list[Message] = []
        for (record, value, event, enrolment), course, learner_id, identity in zip(
            candidates, *columns, strict=True
        ):
            applied = course in models and models[course].number in known.seen.get(identity, ())
            if not applied and is_merged(known.states.get((course, learner_id))):
                applied = await self._was_passed_on(course, learner_id, identity)
            if learner_id in known.erased or learner_id in self._leaving:
                outcome.erased += 1
            elif applied or (course, identity) in self._sent:
                outcome.duplicates += 1
            else:
                try:
                    check(models, event)
                    await self._check_target(event)
                except Rejection as why:
                    outcome.refuse(record, why)
                else:
                    self._sent.add((course, identity))
                    outcome.sent += 1
                    time = max(record.timestamp, 0)
                    messages += [(learner_id.encode(), own, time) for own in (*enrolment, value)]
        return messages

    async def _was_passed_on(self, course_id: str, learner_id: str, identity: bytes) -> bool:
        """Whether the learner whom this id was merged into has had the event."""
        _, ledger = await self._ledger(course_id, learner_id)
        return stored_fingerprint(identity) in ledger.rows["fingerprint"]

    async def _check_target(self, event: Fields) -> None:
        if not _has_target(event):
            return
        course_id, learner_id = event["course_id"], event["learner_id"]
        if (course_id, fingerprint(learner_id, event["target"])) not in self._sent:
            as_corrected(*await self._ledger(course_id, learner_id), event)

    async def _ledger(self, course_id: str, learner_id: str) -> tuple[Found, Entries]:
        found = await find(self._system, course_id, learner_id)
        return found, await ledger_of(self._system, found.model, found.learner_id)

    async def _read(self, query: Query) -> Learners:
        """Read a query's learners, again if a worker's commit comes in between."""
        while True:
            async with self._system.store.transaction([query.partition]) as transaction:
                [snapshot] = await transaction.read([query])
            if snapshot:
                return transaction.learners
            await require_current(self._system)


async def _spans(system: System, topic: str, partitions: Sequence[int]) -> dict[int, range]:
    """The offsets that each partition holds."""
    firsts = await system.offsets.firsts(topic, partitions)
    ends = await system.offsets.ends(topic, partitions)
    return dict(zip(partitions, map(range, firsts, ends, strict=True), strict=True))


async def _rejections(system: System) -> tuple[defaultdict[int, set[int]], dict[_Place, Rejection]]:
    """Where in the responses topic the rejected records are, and the reasons that are final."""
    topic, offsets, final = system.topics.rejected, defaultdict(set), {}
    for partition, span in (await _spans(system, topic, range(system.sizes[topic]))).items():
        async for record in read_range(system.settings, topic, partition, span.start, span.stop):
            with suppress(ValidationError):  # not ours
                rejected = _REJECTED.validate_json(record.value or b"")
                offsets[rejected["partition"]].add(rejected["offset"])
                if rejected["reason"] in _FINAL:
                    why = Rejection(rejected["reason"], rejected["message"])
                    final[rejected["partition"], rejected["offset"]] = why
    return offsets, final


def _as_sent(value: bytes) -> bytes:
    """The platform's own event. An untimed one has its time in the record's timestamp."""
    match decode(value):
        case {"relay": Relay() as relay}:
            leave_out = {"occurred_at"} if relay.untimed else None
            return _EVENT.dump_json(relay.event, exclude=leave_out, exclude_none=True)
    return value


def _has_target(event: Fields) -> bool:
    return event.get("type") in ("amend", "void") and event.get("target") is not None


async def _archived_at(
    system: System, partition: int, offsets: set[int]
) -> AsyncIterator[list[ConsumerRecord]]:
    if not offsets:
        return
    for extent in (await system.archive.manifest(partition % system.archive.shards)).of(partition):
        if within := [offset for offset in offsets if extent.start <= offset < extent.end]:
            async for records, _ in system.archive.read(partition, min(within), max(within) + 1):
                yield [record for record in records if record.offset in offsets]


async def _records_at(
    consumer: AIOKafkaConsumer, place: TopicPartition, offsets: set[int]
) -> AsyncIterator[list[ConsumerRecord]]:
    """The records at these offsets, in order. Long stretches between them are not fetched."""
    if not offsets:  # a partition that is assigned and never sought fails a later fetch
        return
    consumer.assign([place])
    position = 0
    for offset in sorted(offsets):
        if offset >= position:
            consumer.seek(place, offset)
            while (position := await consumer.position(place)) <= offset:
                arrived = (await consumer.getmany(timeout_ms=100)).get(place, ())
                yield [record for record in arrived if record.offset in offsets]
