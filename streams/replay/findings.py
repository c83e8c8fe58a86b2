"""What a comparison found, summed up for an operator."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from kst_core.engine.reads import describe, next_item
from kst_core.errors import UnreadableState
from streams.replay.compare import KINDS, Difference, checkpoints_at_same_offset, differences
from streams.replay.follow import Replay
from streams.store import classes
from streams.store.checkpoint import Checkpoint
from streams.store.keys import state_key

_EXAMPLES = 10
_DEPEND_ON_LEDGER = "applied", "forwarded", "duplicates", "skipped", "rejected"


@dataclass
class Effect:
    """What the differing states would mean for learners, from live to the replay.

    Attributes:
        mastered, unmastered: skills of a learner that only the replay, or only live, has mastered.
        next_items: states that lead to another recommendation.
        largest_shift: the largest change in any mastery.
    """

    mastered: int = 0
    unmastered: int = 0
    next_items: int = 0
    largest_shift: float = 0.0


@dataclass
class Example:
    """`subject` is a learner's id, the hash of an erased one's, or what checkpoints differ on."""

    partition: int
    kind: str
    subject: str


@dataclass
class Findings:
    """How a key space differs from the live one.

    Attributes:
        inputs: the records that both sides have applied.
        differing: learners by kind of difference; under `marks`, counts and active versions.
    """

    inputs: int = 0
    differing: dict[str, int] = field(default_factory=lambda: dict.fromkeys([*KINDS, "marks"], 0))
    examples: list[Example] = field(default_factory=list)
    effect: Effect | None = None

    @property
    def match(self) -> bool:
        return not any(self.differing.values())

    async def add(self, replay: Replay, partition: int) -> None:
        """Compare one partition. Its states are decoded only if there is an `effect` to fill."""
        subjects: defaultdict[str, set[str]] = defaultdict(set)
        async for difference in differences(replay, partition):
            owner = _owner(difference)
            subjects[difference.kind].add(owner.learner_id)
            if self.effect and owner.course_id in difference.versions:
                with suppress(UnreadableState):  # a damaged state differs, and means nothing
                    await _add_effect(self.effect, replay, owner, difference)

        live, ours = await checkpoints_at_same_offset(replay, partition)
        store = replay.system.store
        homes = await store.checkpoints(range(store.origin.homes))
        erasures = any(checkpoint.counts["erasures"] for checkpoint in homes)
        self.inputs += sum(ours.counts.values())
        for what, theirs, replayed in (
            ("count of", _comparable(live, erasures), _comparable(ours, erasures)),
            ("version of", live.versions, ours.versions),
        ):
            subjects["marks"] |= {
                f"{what} {key}: {theirs.get(key)} live, {replayed.get(key)} recomputed"
                for key in theirs.keys() | replayed.keys()
                if theirs.get(key) != replayed.get(key)
            }

        for kind, names in subjects.items():
            room = max(0, _EXAMPLES - self.differing[kind])
            self.examples += [Example(partition, kind, name) for name in sorted(names)[:room]]
            self.differing[kind] += len(names)


def _comparable(checkpoint: Checkpoint, erasures: bool) -> dict[str, int]:
    """A checkpoint's counts, with those summed that an erasure keeps a replay from matching.

    A replay holds no ledger of an erased learner, so it cannot tell which of their corrections
    found a target, or which of their events were sent on after a merge. After a purge, it skips
    them all.
    """
    counts = dict(checkpoint.counts)
    if erasures:
        counts["other inputs"] = sum(counts.pop(outcome) for outcome in _DEPEND_ON_LEDGER)
    return counts


class _Owner(NamedTuple):
    course_id: str
    learner_id: str


def _owner(difference: Difference) -> _Owner:
    """The learner whose field differs. A field that we cannot have written is named as it is."""
    name = difference.field.decode(errors="replace")
    if difference.kind == "states":
        with suppress(ValueError):
            return _Owner(*state_key(name))
    if difference.kind == "classes":
        with suppress(ValueError, IndexError):
            return _Owner("", classes.learner_of(difference.field))
    return _Owner("", name.split(":", 1)[-1])


async def _add_effect(
    effect: Effect, replay: Replay, owner: _Owner, difference: Difference
) -> None:
    version = difference.versions[owner.course_id]
    live = await replay.system.catalog.model(version), owner.learner_id, difference.live
    ours = await replay.models.model(version), owner.learner_id, difference.replayed
    before, after = describe(*live)["skills"], describe(*ours)["skills"]
    effect.next_items += next_item(*live)["item_id"] != next_item(*ours)["item_id"]
    for skill in before.keys() & after.keys():
        was, now = before[skill], after[skill]
        effect.mastered += now["mastered"] and not was["mastered"]
        effect.unmastered += was["mastered"] and not now["mastered"]
        if was["attempts"] or now["attempts"]:
            effect.largest_shift = max(effect.largest_shift, abs(now["mastery"] - was["mastery"]))
