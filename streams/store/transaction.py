"""Reading and committing a batch, in a few plain commands for each partition.

The checkpoints are watched from before the read until the commit. Every commit changes its
checkpoint, so Redis refuses the commit of a worker whose read has been overtaken.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from operator import itemgetter
from typing import Any, NamedTuple

from kst_core.engine.step import Learners
from kst_core.state.ledger import Entries
from streams.registry.journal import Origin
from streams.registry.secret import Secret
from streams.store import classes
from streams.store.checkpoint import Checkpoint
from streams.store.connection import Command, Session
from streams.store.keys import LIVE, Keys, lua, state_field, state_key
from streams.store.pages import (
    Pages,
    detailed_identities,
    details_field,
    directory_field,
    in_order_of_arrival,
    with_details,
)

_ERASE = lua(__package__, "pages", "classes", "erase")
_FIELDS = lua(__package__, "fields")
_ENROL = lua(__package__, "classes", "enrol")


class Query(NamedTuple):
    """Some events of one partition, as three columns."""

    partition: int
    course_ids: list[str]
    learner_ids: list[str]
    fingerprints: list[bytes]


@dataclass
class Snapshot:
    """One partition at the instant at which a query's learners were read.

    Attributes:
        stored: the checkpoint as Redis had it.
        withheld: in a replay, the learners whom live has erased further on in the log.
    """

    partition: int
    checkpoint: Checkpoint
    pages: Pages
    stored: bytes | None
    withheld: set[str] = field(default_factory=set)


class NewEntries(NamedTuple):
    """Ledger entries, with the learner of each."""

    learner_ids: list[str]
    entries: Entries


class Commit(NamedTuple):
    """What one batch writes to one partition, besides its snapshot's checkpoint.

    Attributes:
        purged: the hashes of those whose erasure came from the archive, which has no ids for them.
    """

    snapshot: Snapshot
    states: dict[tuple[str, str], bytes]
    entries: list[NewEntries]
    classes: dict[tuple[str, str], list[str]]
    erasures: list[str]
    purged: Sequence[str] = ()


class Overtaken(Exception):
    """Someone else has committed since a snapshot was read."""


def write_fields(key: str, fields: Mapping[Any, bytes]) -> list[Command]:
    return [("HSET", key, *chain.from_iterable(fields.items()))] if fields else []


class Transaction:
    """One `read`, and then at most one `commit`, in one key space.

    Attributes:
        learners: all that `step` needs to know about the events of the queries that were read.
    """

    def __init__(
        self,
        session: Session,
        origin: Origin,
        secret: Secret,
        space: str,
        keys: Callable[[int, str], Keys],
    ) -> None:
        self._hash = secret.hash
        self.session, self._origin, self._space, self._keys = session, origin, space, keys
        self.learners = Learners(stored_elsewhere=True)

    def keys(self, partition: int, space: str | None = None) -> Keys:
        return self._keys(partition, space or self._space)

    async def read(self, queries: Sequence[Query]) -> list[Snapshot | None]:
        """A snapshot for each query.

        It is None for a partition that was written to meanwhile, or that needs a migration.
        """
        readings = [_Reading(q, self.keys(q.partition), self._hash, self.learners) for q in queries]
        fence = [reading.keys.checkpoint for reading in readings]
        busy = [reading for reading in readings if reading.query.learner_ids]

        asked = chain.from_iterable(reading.ask_for_states() for reading in busy)
        _, before, *found = await self.session.call(("WATCH", *fence), ("MGET", *fence), *asked)
        after, replies = before, iter(found)
        if busy:
            asked = chain.from_iterable([reading.ask_for_pages(replies) for reading in busy])
            *found, after = await self.session.call(*asked, ("MGET", *fence))
            replies = iter(found)
            for reading in busy:
                reading.take_pages(replies)

        snapshots: list[Snapshot | None] = []
        for reading, stored, now in zip(readings, before, after, strict=True):
            partition = reading.query.partition
            checkpoint = Checkpoint.decode(stored, self._origin, partition)
            snapshot = Snapshot(partition, checkpoint, reading.pages, stored)
            snapshots.append(snapshot if stored == now and not checkpoint.needs_migration else None)
        return snapshots

    async def ledgers(self, snapshot: Snapshot, learner_ids: list[str]) -> dict[str, Entries]:
        """Whole ledgers of some of a snapshot's learners, as they were at its instant."""
        fields = {who: snapshot.pages.all_fields(who) for who in learner_ids}
        everything = list(chain.from_iterable(fields.values()))
        snapshot.pages.load(everything, pages := await self._more(snapshot, everything))
        found = iter(pages)
        rows = {
            who: in_order_of_arrival(b"".join(filter(None, islice(found, len(own)))))
            for who, own in fields.items()
        }
        fields = {
            who: [details_field(identity, who) for identity in detailed_identities(own)]
            for who, own in rows.items()
        }
        found = iter(await self._more(snapshot, list(chain.from_iterable(fields.values()))))
        return {who: with_details(rows[who], islice(found, len(fields[who]))) for who in rows}

    async def add_states(self, snapshot: Snapshot, keys: set[tuple[str, str]]) -> None:
        """Add to a snapshot its learners' states in further courses, as of its instant."""
        wanted, learners = list(keys - self.learners.states.keys()), self.learners
        found = await self._more(snapshot, [state_field(*key) for key in wanted], "states")
        learners.states.update((key, own) for key, own in zip(wanted, found, strict=True) if own)

    async def _more(
        self, snapshot: Snapshot, fields: list[str], key: str = "ledgers"
    ) -> list[bytes | None]:
        if not fields:
            return []
        keys = self.keys(snapshot.partition)
        found, now = await self.session.call(
            ("HMGET", getattr(keys, key), *fields), ("GET", keys.checkpoint)
        )
        if now != snapshot.stored:
            raise Overtaken
        return list(found)

    async def meet_purged(self, snapshot: Snapshot, query: Query, hashes: list[str]) -> list[str]:
        """Take in erasures from the archive. Returns those of the hashes that are new."""
        distinct = dict.fromkeys(hashes)
        self.learners.erased |= {w for w in set(query.learner_ids) if self._hash(w) in distinct}
        erased = self.keys(snapshot.partition).erased
        [known] = await self.session.call(("SMISMEMBER", erased, *distinct))
        return [name for name, old in zip(distinct, known, strict=True) if not old]

    async def left_behind(self, snapshot: Snapshot, purged: Sequence[str]) -> list[str]:
        """The erased learners who still have a state, because the archive could not name them.

        A backup from before their erasure has one, and so has a rebuild that a purge overtook.
        """
        keys, cursor, found, new = self.keys(snapshot.partition), b"0", set[str](), set(purged)
        while True:
            [(cursor, fields)] = await self.session.call(
                ("EVAL", _FIELDS, len(keys), *keys, cursor)
            )
            ids = {self._hash(who := state_key(name.decode())[1]): who for name in fields}
            if ids:
                [known] = await self.session.call(("SMISMEMBER", keys.erased, *ids))
                found.update(compress(ids.values(), known), map(ids.__getitem__, ids.keys() & new))
            if cursor == b"0":
                return sorted(found)

    async def commit(self, commits: Sequence[Commit]) -> bool:
        """Write all the commits or, if a watched key has changed since the read, none."""
        commands = [command for commit in commits for command in self.writes(commit)]
        for commit in commits:
            if commit.erasures:
                commands += await self._erasures(commit)
            if commit.purged:
                keys = self.keys(commit.snapshot.partition)
                commands += (
                    ("SADD", keys.erased, *commit.purged),
                    ("HDEL", keys.withheld, *commit.purged),
                )
        checkpoints = (
            (self.keys(snapshot.partition).checkpoint, snapshot.checkpoint.encode())
            for snapshot, *_ in commits
        )
        return await self.session.execute(*commands, ("MSET", *chain.from_iterable(checkpoints)))

    def writes(self, commit: Commit) -> list[Command]:
        keys, pages = self.keys(commit.snapshot.partition), commit.snapshot.pages
        for new in commit.entries:
            pages.add(new.learner_ids, new.entries)
        states = {state_field(*key): state for key, state in commit.states.items()}
        commands = write_fields(keys.states, states) + write_fields(keys.ledgers, pages.changes())
        if enrolments := [classes.enrolment(*key, own) for key, own in commit.classes.items()]:
            commands.append(("EVAL", _ENROL, len(keys), *keys, *enrolments))
        return commands

    async def _erasures(self, commit: Commit) -> list[Command]:
        """An erasure in the live key space reaches all the others at once."""
        partition, courses = commit.snapshot.partition, commit.snapshot.checkpoint.versions
        places = {self.keys(partition): "erase"}
        if self._space == LIVE:
            listing = self.keys(partition).spaces
            _, others = await self.session.call(("WATCH", listing), ("HKEYS", listing))
            places |= {self.keys(partition, name.decode()): "withhold" for name in others}
        return [
            ("EVAL", _ERASE, len(keys), *keys, how, *self._names_of(who, courses))
            for who in commit.erasures
            for keys, how in places.items()
        ]

    def _names_of(self, learner_id: str, course_ids: Iterable[str]) -> list[str | bytes]:
        """All that a learner is stored under, as the script `erase` takes it."""
        states = (state_field(course_id, learner_id) for course_id in course_ids)
        return [learner_id, self._hash(learner_id), classes.prefix("learner", learner_id), *states]


class _Reading:
    """One query on its way through two round trips. The first says which pages the second needs."""

    def __init__(
        self, query: Query, keys: Keys, hash_of: Callable[[str], str], learners: Learners
    ) -> None:
        self.query, self.keys, self._hash = query, keys, hash_of
        self.learners, self.pages = learners, Pages((), (), {})
        self._wanted = list(dict.fromkeys(zip(query.course_ids, query.learner_ids, strict=True)))
        self._learner_ids = list(dict.fromkeys(query.learner_ids))
        self._stateless: list[str] = []

    def ask_for_states(self) -> list[Command]:
        return [
            ("HMGET", self.keys.states, *[state_field(*key) for key in self._wanted]),
            ("HMGET", self.keys.ledgers, *map(directory_field, self._learner_ids)),
        ]

    def ask_for_pages(self, replies: Iterator[Any]) -> list[Command]:
        """Only a learner who has no state can have been erased."""
        states = dict(zip(self._wanted, next(replies), strict=True))
        directories = dict(zip(self._learner_ids, next(replies), strict=True))
        self.learners.states.update(filter(itemgetter(1), states.items()))
        self._stateless = [who for (_, who), state in states.items() if not state]
        self.pages = Pages(self.query.learner_ids, self.query.fingerprints, directories)
        commands: list[Command] = [("HMGET", self.keys.ledgers, *self.pages.fields)]
        if self._stateless:
            commands.append(("SMISMEMBER", self.keys.erased, *map(self._hash, self._stateless)))
        return commands

    def take_pages(self, replies: Iterator[Any]) -> None:
        self.pages.load(self.pages.fields, next(replies))
        self.learners.seen.update(self.pages.seen())
        if self._stateless:
            self.learners.erased.update(compress(self._stateless, next(replies)))
