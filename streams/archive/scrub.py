"""Which of the log's records are an erased learner's, and what is left of them. No I/O."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from kst_core.events import Fields, Rejection
from streams.archive.blocks import Block, Row
from streams.pipeline.decode import decode
from streams.registry.versions import Activation, Logics

_REMEMBERED_IDS = 2**18


class Scrubber:
    """A record goes if it names an erased learner, or cannot be read and so might.

    Nobody else is changed by that. Only a merge names two learners, and if it has had any effect,
    both are erased.

    Args:
        erased: the hashes of the erased learners.
        hash_of, home_of: give a learner's keyed hash and home partition.
    """

    def __init__(
        self,
        erased: set[str],
        hash_of: Callable[[str], str],
        home_of: Callable[[str], int],
        logics: Logics,
    ) -> None:
        self._hash_of, self._home_of, self._logics = hash_of, home_of, logics
        self._is_erased = lru_cache(_REMEMBERED_IDS)(lambda who: hash_of(who) in erased)

    def must_change(self, block: Block) -> bool:
        return any(map(self._is_erased, block.learners))

    def block(self, partition: int, start: int, end: int, rows: Iterable[Row]) -> Block:
        kept, learners = [], dict[str, None]()
        for row in rows:
            match row.removed or self._read(partition, row):
                case Rejection():
                    row = Row(row.offset, removed="rejected")
                case dict() as event if any(map(self._is_erased, _named_in(event))):
                    row = self._remove(partition, row.offset, event)
                case dict() as event:
                    learners |= dict.fromkeys(_named_in(event))
            kept.append(row)
        return Block(start, end, list(learners), kept)

    def _read(self, partition: int, row: Row) -> Fields | Activation | Rejection:
        """Decode a record. One that an earlier logic rejected is kept if it is valid now."""
        with suppress(Exception):  # an operator has set aside the record on which we fail
            found = decode(row.value, self._logics.at(partition, row.offset))
            return decode(row.value) if isinstance(found, Rejection) else found
        return Rejection("set_aside", "the record cannot be read")

    def _remove(self, partition: int, offset: int, event: Fields) -> Row:
        learner_id = event["learner_id"]
        if event.get("type") == "erase" and self._home_of(learner_id) == partition:
            return Row(offset, key=self._hash_of(learner_id).encode(), removed="erasures")
        return Row(offset, removed="skipped")


def _named_in(event: Fields) -> list[str]:
    """The learners whom an event names.

    `from_learner` counts only in a merge. In another event it is the platform's own field.
    """
    named = [event["learner_id"]]
    if relay := event.get("relay"):
        named += relay.event.learner_id, relay.into, *relay.members
    if (relay.event.type if relay else event.get("type")) == "merge":
        named.append(event.get("from_learner"))
    return [learner_id for learner_id in named if learner_id]
