"""Recompute everything from the log, and compare record by record.

It shares the engine, the decoder and the stored models with the product, but none of the stream's
other code: it reads Kafka with librdkafka, finds homes with aiokafka's murmur2,
and reads Redis's hashes directly.
"""

import asyncio
import json
import pickle
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import chain

from aiokafka.partitioner import murmur2

from kst_core.engine import outputs
from kst_core.engine.step import Learners, step
from kst_core.events import EventColumns, Rejection
from kst_core.records import encode
from kst_core.state.ledger import ENTRY, IDENTITY_BYTES
from streams.pipeline.decode import decode
from streams.registry.versions import Activation
from streams.system import connect
from tests.traces import Kept, in_kafka, in_redis, whole_topic


@dataclass
class Verdict:
    lost: int = 0
    applied_twice: int = 0
    conflicting_repeats: int = 0
    stale_writes: int = 0
    erased_returned: int = 0
    unpurged: int = 0
    stalls: int = 0


def whole_log(deployment):
    """What purges have dropped from the log, as they saved it, and then what it still has."""
    reached, saved = Counter(), (deployment.folder / "dropped").glob("*.pickle")
    in_order = sorted(saved, key=lambda path: path.stat().st_mtime_ns)
    dropped = chain.from_iterable(pickle.loads(path.read_bytes()) for path in in_order)
    left = map(Kept.of, whole_topic(deployment.kafka, f"{deployment.prefix}.responses"))
    for message in chain(dropped, left):
        if message.offset >= reached[message.partition]:
            reached[message.partition] = message.offset + 1
            yield message


class Offline:
    """What the log says should have happened.

    Attributes:
        outputs: the hash of each output's bytes, by id. None where only its presence is checked.
        at_home: (learner, event id) of the events that reached their learner's home.
        optional: the ids that a late backfill gives only where a batch ends within it.
        relays: those that should be in the log, and `relayed` those that are.
        statuses: what the status records tell of each course and learner.
    """

    def __init__(self, deployment, homes):
        self.learners = Learners()
        self.outputs = {}
        self.answers = Counter()
        self.at_home, self.optional, self.relays, self.relayed = set(), set(), set(), set()
        self.statuses = defaultdict(dict)
        self.inputs = Counter()
        self.models = asyncio.run(_all_models(deployment.settings))
        self._active = [{} for _ in range(homes)]
        self._home = cache(lambda learner: (murmur2(learner.encode()) & 0x7FFFFFFF) % homes)
        for message in whole_log(deployment):
            self.inputs[message.partition] += 1
            if not self._take(message):
                self.outputs[f"rejected-{message.partition}-{message.offset}"] = None

    def _take(self, message):
        """False if the record is to be rejected."""
        match event := decode(message.value):
            case Rejection():
                return False
            case Activation():
                return self._activate(message.partition, event.model_dump())
        if self._home(event["learner_id"]) != message.partition:
            return True
        self.at_home.add((event["learner_id"], event["event_id"]))
        if "relay" in event:
            self.relayed.add(event["relay"].encode())
        if not event.get("occurred_at"):
            event["occurred_at"] = datetime.fromtimestamp(message.timestamp / 1000, UTC)
            event["untimed"] = event.get("type", "response") != "response"
        result = step(self._active[message.partition], self.learners, EventColumns.of([event]))
        self.relays.update(relay.encode() for _, relay in result.relays)
        for applied in result.applied:
            self.answers[event["learner_id"]] += len(applied.entries.rows)
            if applied.folded.refolds and event.get("history"):
                name = f"{result.events.fingerprints[0].hex()}-{applied.model.tag}"
                self.optional |= {f"{name}-s", f"{name}-c"}
        for record in outputs.records(result):
            self.outputs[record["id"]] = hash(encode(record))
            if record["type"] == "status":
                self.statuses[record["course_id"], record["learner_id"]] |= record["changes"]
        return not result.rejected

    def _activate(self, partition, order):
        if partition < len(self._active):
            active, model = self._active[partition], self.models[order["model_version"]]
            if model.version >= active.get(order["course_id"], model).version:
                active[order["course_id"]] = model
        return True


async def _all_models(settings):
    async with connect(settings) as system:
        return {n: await system.catalog.model(n) for n in list(system.journal.versions.by_number)}


def check(deployment, server, homes, delivered):
    """The verdict, and some totals that show how much was checked."""
    offline = Offline(deployment, homes)
    verdict = Verdict(lost=len(delivered - offline.at_home) + len(offline.relays - offline.relayed))
    verdict.conflicting_repeats = len(offline.relayed - offline.relays)
    repeats = _check_outputs(deployment, offline, verdict)
    counts = _check_redis(deployment, server, offline, verdict)
    verdict.unpurged = _unpurged(deployment, server, offline.learners.erased)
    erased, versions = len(offline.learners.erased), len(offline.models)
    counts |= {"relays": len(offline.relays), "late backfills": len(offline.optional) // 2}
    return verdict, counts | {"repeated outputs": repeats, "erased": erased, "versions": versions}


def _check_outputs(deployment, offline, verdict):
    first, repeats, changes = {}, 0, defaultdict(dict)
    for topic in "mastery", "recommendations", "convergence", "progress", "rejected":
        for message in whole_topic(deployment.kafka, f"{deployment.prefix}.{topic}"):
            record, digest = json.loads(message.value()), hash(message.value())
            name = record["id"]
            repeats += name in first
            if record["type"] == "status":
                changes[record["course_id"], record["learner_id"]][record["seq"]] = record[
                    "changes"
                ]
            if record["type"] == "convergence" and name in offline.optional:
                continue
            if name not in offline.outputs and record.get("learner_id") in offline.learners.erased:
                verdict.erased_returned += 1
            elif first.setdefault(name, digest) != digest or (
                offline.outputs.get(name, 0) not in (digest, None)
            ):
                verdict.conflicting_repeats += 1
    verdict.lost += len(offline.outputs.keys() - first.keys() - offline.optional)
    for key, statuses in offline.statuses.items():
        told = {skill: to for _, some in sorted(changes[key].items()) for skill, to in some.items()}
        verdict.lost += _unlocked(told) != _unlocked(statuses)
    return repeats


def _unlocked(statuses):
    return {skill: status for skill, status in statuses.items() if status != "locked"}


def _unpurged(deployment, server, erased):
    """How many erased learners are named anywhere. JSON may escape the letters with accents."""
    named = set()
    for held in chain(in_kafka(deployment), in_redis(deployment, server)):
        named.update(re.findall(rb"ve (\d+)!", held))
    return len(erased & {f"élève {int(number)}!" for number in named})


def _check_redis(deployment, server, offline, verdict):
    states, entries, counts, members = {}, {}, Counter(), set()
    for partition, inputs in offline.inputs.items():
        base = f"{deployment.prefix}:{{{partition}}}:live"
        states |= server.hgetall(f"{base}:states")
        for field, page in server.hscan_iter(f"{base}:ledgers", count=1000):
            kind, learner = field.decode().split(":", 1)
            ids = [page[at : at + IDENTITY_BYTES] for at in range(0, len(page), ENTRY.itemsize)]
            entries.setdefault(learner, []).extend(ids if kind.isdigit() else ())
        for member in server.zrange(f"{base}:classes", 0, -1):
            index, *ids = member.decode().split("\n")
            members.add((index, *map(json.loads, ids)))
        counted = json.loads(server.get(f"{base}:mark"))["counts"]
        verdict.lost += max(0, inputs - sum(counted.values()))
        verdict.applied_twice += max(0, sum(counted.values()) - inputs)
        counts.update(counted)

    erased = offline.learners.erased
    for learner in offline.answers.keys() | entries.keys():
        ids = entries.get(learner, [])
        if learner in erased:
            verdict.erased_returned += learner in entries
        else:
            verdict.applied_twice += len(ids) - len(set(ids))
            verdict.lost += max(0, offline.answers[learner] - len(set(ids)))
    for (course, learner), state in offline.learners.states.items():
        verdict.stale_writes += states.pop(f"{len(course)}:{course}{learner}".encode(), 0) != state
    verdict.erased_returned += len(states)
    for (course, learner), classes in offline.learners.classes.items():
        for name in set(classes):
            members ^= {("class", course, name, learner), ("learner", learner, course, name)}
    verdict.stale_writes += len(members)
    return dict(counts)
