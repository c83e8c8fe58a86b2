"""Finding and reading learners from outside the stream: for HTTP, commands and refits."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from kst_core import limits
from kst_core.engine.classes import Row, class_row
from kst_core.engine.corrections import Draft, merged_into
from kst_core.engine.model import Model
from kst_core.engine.step import Key
from kst_core.errors import TutorError
from kst_core.events import Fields
from kst_core.records import encode
from kst_core.relays import Relay
from kst_core.state.codec import is_merged
from kst_core.state.ledger import AMEND, VOID, Entries, pack_entry
from streams.kafka.partitioner import home
from streams.kafka.publisher import Message, Outbox
from streams.store.checkpoint import Checkpoint
from streams.system import OUTAGES, System

_ROWS_AT_ONCE = 50
_ERASED_SECONDS = 1


class Rebuilding(TutorError):
    def __str__(self) -> str:
        return "Redis is being rebuilt from the log; try again when `status` shows no lag"


class Migrating(Rebuilding):
    def __str__(self) -> str:
        return (
            "Redis holds state in an earlier release's format. A worker of this release migrates "
            "it as it starts; try again when that is ready"
        )


class UnknownCourse(TutorError):
    def __init__(self, course_id: str) -> None:
        super().__init__(f"no course {course_id!r} is published; run `kst-tutor course publish`")


class ClassTooLarge(TutorError):
    def __str__(self) -> str:
        return f"a class is read whole, so it may have at most {limits.CLASS_SIZE:,} learners"


class Found(NamedTuple):
    """What Redis holds about one learner in one course.

    Attributes:
        model: the version that is active on the learner's home partition.
        state: None for a learner who has sent nothing, or was erased.
        learner_id: whose it is. After a merge, that is the learner who has the events now.
    """

    model: Model
    state: bytes | None
    erased: bool
    learner_id: str


def home_of(system: System, learner_id: str) -> int:
    return home(learner_id.encode(), system.store.origin.homes)


def outbox_of(system: System, events: Iterable[Fields]) -> Outbox:
    """Valid events as messages for the responses topic, each addressed to its learner's home."""
    outbox: defaultdict[tuple[str, int], list[Message]] = defaultdict(list)
    for event in events:
        learner_id = event["learner_id"]
        message = learner_id.encode(), encode(event), None
        outbox[system.topics.responses, home_of(system, learner_id)].append(message)
    return outbox


async def known_to_be_erased(system: System, learner_ids: Iterable[str]) -> set[str]:
    """Those of the learners who are erased, or none if Redis does not say so at once.

    Events can be taken while Redis is away, because the stream skips those of erased learners.
    """
    homes = {learner_id: home_of(system, learner_id) for learner_id in learner_ids}
    with suppress(*OUTAGES):
        async with asyncio.timeout(_ERASED_SECONDS):
            return await system.store.erased_among(homes) if homes else set()
    return set()


async def find(system: System, course_id: str, learner_id: str) -> Found:
    """What is committed about a learner in a course, or about whom they were merged into."""
    passed = set()
    while True:
        partition = home_of(system, learner_id)
        published = system.journal.published.get(partition, 0)
        checkpoint, state, erased = await system.store.learner(partition, course_id, learner_id)
        model = await _active_model(system, course_id, checkpoint, published)
        passed.add(learner_id)
        into = merged_into(await ledger_of(system, model, learner_id)) if is_merged(state) else None
        if into is None or into in passed:  # a circle of merges is about to be undone
            return Found(model, state, erased, learner_id)
        learner_id = into


async def find_all(system: System, keys: Iterable[Key]) -> dict[Key, Found]:
    """`find` for many learners at once."""
    published, by_home = dict(system.journal.published), defaultdict[int, list[Key]](list)
    for key in keys:
        by_home[home_of(system, key[1])].append(key)
    found = {}
    for partition, learners in (await system.store.learners(by_home)).items():
        for key, (checkpoint, state, erased) in zip(by_home[partition], learners, strict=True):
            model = await _active_model(system, key[0], checkpoint, published.get(partition, 0))
            own = Found(model, state, erased, key[1])
            found[key] = await find(system, *key) if is_merged(state) else own
    return found


async def class_sizes(system: System, course_id: str, learner_prefix: str = "") -> Counter[str]:
    """How many learners with the prefix each of a course's classes has."""
    await latest_version(system, course_id)
    await require_current(system)
    return await system.store.class_sizes(course_id, learner_prefix)


async def read_class(
    system: System, course_id: str, class_id: str, at: datetime | None, learner_prefix: str = ""
) -> list[Row]:
    """A class's learners whose ids have the prefix. Other learners add nothing to the cost."""
    published, rows = dict(system.journal.published), []
    found = await system.store.members(course_id, class_id, limits.CLASS_SIZE + 1, learner_prefix)
    if sum(len(states) for _, states in found) > limits.CLASS_SIZE:
        raise ClassTooLarge
    for partition, (checkpoint, states) in enumerate(found):
        model = await _active_model(system, course_id, checkpoint, published.get(partition, 0))
        for learner_id, state in states.items():
            rows.append(class_row(model, learner_id, state, at))
            if len(rows) % _ROWS_AT_ONCE == 0:
                await asyncio.sleep(0)  # the stream goes first
    return rows


async def classes_of(system: System, course_id: str, learner_id: str) -> list[str]:
    return await system.store.classes_of(home_of(system, learner_id), course_id, learner_id)


async def _active_model(
    system: System, course_id: str, checkpoint: Checkpoint, published: int
) -> Model:
    check_current(checkpoint, published)
    version = checkpoint.versions.get(course_id)
    if version is None:
        version = await latest_version(system, course_id)
    return await system.catalog.model(version)


async def latest_version(system: System, course_id: str) -> int:
    if course_id not in system.journal.versions.latest:
        await system.journal.catch_up()
    if version := system.journal.versions.latest.get(course_id):
        return version.number
    raise UnknownCourse(course_id)


async def require_current(system: System) -> None:
    """Raise `Rebuilding` while any home partition is behind what was published from it."""
    homes = list(range(system.store.origin.homes))
    published = dict(system.journal.published)
    for partition, checkpoint in zip(homes, await system.store.checkpoints(homes), strict=True):
        check_current(checkpoint, published.get(partition, 0))


async def require_migrated(system: System) -> None:
    checkpoints = await system.store.checkpoints(await system.partitions())
    if any(checkpoint.needs_migration for checkpoint in checkpoints):
        raise Migrating


async def ledger_of(system: System, model: Model, learner_id: str) -> Entries:
    """One learner's applied events in the model's course, in order of arrival."""
    return await system.store.ledger(home_of(system, learner_id), learner_id, model.number)


def as_corrected(found: Found, ledger: Entries, correction: Fields) -> Entries:
    """The ledger with an amend or a void added, but not its result. Raises its `Rejection`."""
    draft = Draft(found.learner_id, ledger, int(ledger.rows["seq"].max(initial=0)))
    event = Relay.of(correction, "redirect", found.learner_id).fields()
    kind = AMEND if event["type"] == "amend" else VOID
    entry = pack_entry(event["fingerprint"], found.model.number, 0, kind, 0, 0, 0, 0.0, 0)
    draft.take(event, entry, None)
    return draft.entries


async def scan_states(system: System, course_id: str) -> AsyncIterator[dict[str, bytes]]:
    """Every learner's state in a course, a few hundred at a time."""
    for partition in range(system.store.origin.homes):
        async for states in system.store.scan_states(partition):
            yield {learner: state for (c, learner), state in states.items() if c == course_id}


def check_current(checkpoint: Checkpoint, published: int) -> None:
    if checkpoint.needs_migration:
        raise Migrating
    if checkpoint.offset < published:
        raise Rebuilding
