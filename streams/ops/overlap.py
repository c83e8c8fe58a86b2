"""Which answers of a log without times have been sent before, in another file.

Such a log's event ids depend on the whole file, so the stream cannot tell them for duplicates.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from itertools import chain
from typing import NamedTuple

from kst_core.errors import TutorError
from kst_core.events import Fields, fingerprint
from kst_core.files.logs import Log
from kst_core.files.logs.log import beyond_chance
from kst_core.grading import score_of
from kst_core.state.ledger import FULL_SCORE, RESPONSE, stored_fingerprint
from kst_core.wording import counted
from streams.ops.learners import pending_events
from streams.reads import Rebuilding, home_of, require_migrated
from streams.registry.versions import Version
from streams.system import System

_USUAL_LEDGER = 200  # entries, for the size of a read


class _Answer(NamedTuple):
    learner: str
    item: str
    fingerprint: int
    score: int


async def sent_before(system: System, log: Log, version: Version, longer_export: bool) -> set[int]:
    """The positions, among the log's events, of the answers to leave out.

    In a longer export, a learner's first answers to an item are those that the tutor has. The file
    is taken for one if all these agree, and not by chance. If only some do, the user must say.
    """
    course_id, inventory = version.intent.course_id, await system.catalog.inventory(version)
    own_id = inventory.item_ids_by_name(await system.catalog.course(version))
    learners = set(log.rows["learner_id"].unique())
    held: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    async for old in _held(system, course_id, list(inventory.items), learners):
        held[old.learner, own_id.get(old.item, old.item)].setdefault(old.fingerprint, old.score)
    if not held:
        return set()

    unsent: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    resumed, results = False, Counter[int]()
    for position, record in enumerate(chain.from_iterable(log.records(course_id))):
        new = _answer(record)
        results[new.score] += 1
        key = new.learner, own_id.get(new.item, new.item)
        if held[key].pop(new.fingerprint, None) is None:
            unsent[key].append((position, new.score))
        else:
            resumed = True
    pairs = [
        (position, score, earlier)
        for key, answers in unsent.items()
        for (position, score), earlier in zip(answers, held[key].values(), strict=False)
    ]
    if not longer_export:
        had = {(key, score) for key in unsent for score in held[key].values()}
        alike = sum((key, score) in had for key in unsent for _, score in unsent[key])
        if not alike:
            return set()
        nothing_new = resumed and len(pairs) == sum(map(len, unsent.values()))
        agree = all(score == earlier for _, score, earlier in pairs)
        shared = (score for _, score, _ in pairs)
        if not (agree and (nothing_new or beyond_chance(shared, results))):
            raise TutorError(
                f"the log has no times, and {counted(alike, 'answer')} in it may have been sent "
                "before. If it holds the earlier answers as well as new ones, add --longer-export. "
                "If all its answers are new, add --new-answers. Nothing was sent"
            )
    return {position for position, _, _ in pairs}


async def _held(
    system: System, course_id: str, items: list[str], learners: Collection[str]
) -> AsyncIterator[_Answer]:
    """The learners' answers in Redis, and then those that no worker has applied yet."""
    await require_migrated(system)
    partitions, topic = await system.partitions(), system.topics.responses
    checkpoints = await system.store.checkpoints(partitions)  # first, so no answer is missed
    by_home: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for learner in learners:
        by_home[home_of(system, learner)][learner] = _USUAL_LEDGER
    number = system.catalog.versions.course_numbers[course_id]
    for home, sizes in by_home.items():
        async for learner, ledger in system.store.ledgers(home, sizes, number):
            rows = ledger.rows[ledger.rows["kind"] == RESPONSE]
            for item, key, score in rows[["item", "fingerprint", "score"]].tolist():
                if item < len(items):
                    yield _Answer(learner, items[item], key, score)
    firsts = await system.offsets.firsts(topic, partitions)
    if any(own.offset < first for own, first in zip(checkpoints, firsts, strict=True)):
        raise Rebuilding
    async for event in pending_events(system, checkpoints):
        ours = event.get("course_id") == course_id and event["learner_id"] in learners
        if ours and event.get("type", "response") == "response" and event.get("item_id"):
            yield _answer(event)


def _answer(event: Fields) -> _Answer:
    key = event.get("fingerprint") or fingerprint(event["learner_id"], event["event_id"])
    score = round(score_of(event.get("correct"), event.get("score")) * FULL_SCORE)
    return _Answer(event["learner_id"], event["item_id"], stored_fingerprint(key), score)
