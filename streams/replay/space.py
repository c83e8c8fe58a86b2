"""A key space beside the live one. It never holds a learner whom live has erased.

Live's erasure deletes the learner from every key space at once. Until a key space reaches that
erasure in the log, the learner is *withheld* there: events are counted as they were in live, by
their identities alone, and nothing else about them is written.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple
from uuid import uuid4

from pydantic import BaseModel

from kst_core.errors import TutorError
from kst_core.state.ledger import IDENTITY_BYTES, Entries
from streams.replay import scripts
from streams.settings import PREFIX_PATTERN
from streams.store.checkpoint import Checkpoint
from streams.store.connection import Command, Session
from streams.store.keys import LIVE
from streams.store.pages import courses_with
from streams.store.store import Store
from streams.store.transaction import Commit, NewEntries, Query, Snapshot, Transaction, write_fields
from streams.system import System

_FULLEST = 0.9


class Plan(BaseModel):
    """How a key space is filled. It stays the same from the first record to the last.

    Attributes:
        version: the one version to use for its course, in place of the recorded ones.
        outputs: the prefix of the topics that get the outputs.
    """

    format: Literal[1] = 1
    version: int | None = None
    outputs: str | None = None

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


class Space(Store):
    """A key space that is filled according to a plan."""

    def __init__(self, system: System, name: str, plan: Plan) -> None:
        if name == LIVE or not re.fullmatch(PREFIX_PATTERN, name):
            raise TutorError(
                f"{name!r} cannot name a key space: use letters, digits, '.', '_' and '-', "
                f"and not {LIVE!r}"
            )
        live = system.store
        super().__init__(live.redis, live.prefix, live.origin, live.secret, name)
        self.plan = plan
        self._generations: dict[int, str] = {}

    async def open(self, partitions: Sequence[int]) -> None:
        """Create the key space on those of the partitions that lack it."""
        generation, plan = f"{self.name}/{uuid4().hex[:12]}", self.plan.encode()
        calls = [(p, [self._first_checkpoint(p, generation), plan]) for p in partitions]
        for partition, found in zip(partitions, await self.run(scripts.OPEN, calls), strict=True):
            if not found or Plan.model_validate_json(found[1]) != self.plan:
                raise self._gone()
            self._generations[partition] = Checkpoint.decode(
                found[0], self.origin, partition
            ).generation

    async def drop(self, partitions: Sequence[int]) -> None:
        await self.run(scripts.DROP, [(partition, []) for partition in partitions])

    async def swap(self, partition: int) -> bool:
        """Become live on one partition, unless a learner is still withheld there."""
        assert self.plan.version is None, "a what-if is not what the log says"
        generation = self._generations[partition].encode()
        arguments = [generation, self._first_checkpoint(partition, ""), Plan().encode()]
        return bool((await self.run(scripts.SWAP, [(partition, arguments)]))[0])

    async def require_room(self, partitions: Sequence[int]) -> None:
        """A full Redis would pause the workers, so the last of its memory is left to them."""
        for used, limit in await self.run(scripts.MEMORY, [(p, []) for p in partitions]):
            if limit and used > _FULLEST * limit:
                raise TutorError(
                    f"Redis has used over {_FULLEST:.0%} of its maxmemory, and the workers need "
                    "the rest. Raise it and run this again, or see `kst-tutor replay list` for a "
                    "key space to drop"
                )

    def check(self, partition: int, checkpoint: Checkpoint) -> None:
        if checkpoint.generation != self._generations[partition]:
            raise self._gone()

    def begin(self, session: Session) -> Transaction:
        return _Withholding(session, self)

    def _first_checkpoint(self, partition: int, generation: str) -> bytes:
        origin = self.origin
        return Checkpoint(origin.topic_id, origin.start(partition), generation=generation).encode()

    def _gone(self) -> TutorError:
        return TutorError(
            f"the key space {self.name!r} was dropped, lost or switched to while in use; "
            "see `kst-tutor replay list`, then try again"
        )


class _Withholding(Transaction):
    """Its commit is refused, like a stale one, if live has erased anyone since the read."""

    def __init__(self, session: Session, space: Space) -> None:
        super().__init__(session, space.origin, space.secret, space.name, space.keys)
        self._check = space.check
        self._identities: dict[str, bytes] = {}  # of each withheld learner's events so far

    async def read(self, queries: Sequence[Query]) -> list[Snapshot | None]:
        await self.session.call(("WATCH", *(self.keys(q.partition, LIVE).erased for q in queries)))
        # In this order, an erasure that comes during the first read is seen by the second.
        snapshots = await super().read(queries)
        for query, snapshot in zip(queries, snapshots, strict=True):
            if snapshot:
                self._check(query.partition, snapshot.checkpoint)
                await self._find_withheld(query, snapshot)
        return snapshots

    async def _find_withheld(self, query: Query, snapshot: Snapshot) -> None:
        present = list(set(query.learner_ids) - self.learners.erased)
        if not present:
            return
        hashes, partition = list(map(self._hash, present)), query.partition
        gone, kept = await self.session.call(
            ("SMISMEMBER", self.keys(partition, LIVE).erased, *hashes),
            ("HMGET", self.keys(partition).withheld, *hashes),
        )
        found = {who: own or b"" for who, own in compress(zip(present, kept, strict=True), gone)}
        snapshot.withheld = set(found)
        self._identities |= found
        for who, event in zip(query.learner_ids, query.fingerprints, strict=True) if found else ():
            if who in found and (courses := courses_with(event, found[who], IDENTITY_BYTES)):
                self.learners.seen[event] = courses

    def writes(self, commit: Commit) -> list[Command]:
        if not (withheld := commit.snapshot.withheld):
            return super().writes(commit)
        states = {key: state for key, state in commit.states.items() if key[1] not in withheld}
        classes = {key: own for key, own in commit.classes.items() if key[1] not in withheld}
        entries = [self._set_aside(new, withheld) for new in commit.entries]
        identities = {self._hash(who): self._identities[who] for who in withheld}
        return [
            *super().writes(commit._replace(states=states, entries=entries, classes=classes)),
            *write_fields(self.keys(commit.snapshot.partition).withheld, identities),
        ]

    def _set_aside(self, new: NewEntries, withheld: set[str]) -> NewEntries:
        """Note the identities of the withheld learners' entries, and return all the others."""
        (rows, details), others = new.entries, []
        for n, who in enumerate(new.learner_ids):
            if who in withheld:
                self._identities[who] += rows[n].tobytes()[:IDENTITY_BYTES]
            else:
                others.append(n)
        return NewEntries([new.learner_ids[n] for n in others], Entries(rows[others], details))


class Listing(NamedTuple):
    """A key space, as `replay list` shows it.

    Attributes:
        live: the partitions on which the key space is live: all or none, except during a switch.
        aside: those on which it stands beside the live one.
    """

    plan: Plan
    live: list[int]
    aside: list[int]


async def list_spaces(system: System) -> dict[str, Listing]:
    partitions = await system.partitions()
    answers = await system.store.run(scripts.LIST, [(partition, []) for partition in partitions])
    spaces: defaultdict[str, Listing] = defaultdict(lambda: Listing(Plan(), [], []))
    for partition, (live, others) in zip(partitions, answers, strict=True):
        spaces[live.decode()].live.append(partition)
        for name, plan in zip(others[::2], others[1::2], strict=True):
            listing = spaces[name.decode()]._replace(plan=Plan.model_validate_json(plan))
            listing.aside.append(partition)
            spaces[name.decode()] = listing
    return dict(sorted(spaces.items()))
