"""One key space in Redis: its transactions, and the reads that are made outside the stream."""

from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cache
from itertools import compress, starmap
from typing import Any, NamedTuple

import numpy as np
import orjson
from redis.asyncio import RedisCluster

from kst_core.state.codec import is_merged
from kst_core.state.ledger import ENTRY, Entries
from streams.registry.journal import Origin
from streams.registry.secret import Secret
from streams.store import classes
from streams.store.checkpoint import Checkpoint
from streams.store.connection import Client, Session, open_session
from streams.store.keys import LIVE, Keys, lua, state_field, state_key
from streams.store.pages import in_order_of_arrival, page_owner, with_details
from streams.store.transaction import Transaction

_LEARNER, _LEDGER = lua(__package__, "learner"), lua(__package__, "pages", "ledger")
_CLASS, _CLASS_IDS = lua(__package__, "class"), lua(__package__, "class_ids")
_MEMBERSHIPS = lua(__package__, "memberships")

_AT_ONCE = 500  # learners, or fields of a hash
_ENTRIES_AT_ONCE = 20_000


class Stored(NamedTuple):
    """One learner in one course, at one instant. `state` is None for a new or erased learner."""

    checkpoint: Checkpoint
    state: bytes | None
    erased: bool


class Store:
    """The live key space, or one that a replay fills.

    Attributes:
        sharded: whether partitions are on different nodes, and so cannot share a transaction.
    """

    def __init__(
        self, redis: Client, prefix: str, origin: Origin, secret: Secret, name: str = LIVE
    ) -> None:
        self.redis, self.prefix, self.name = redis, prefix, name
        self.origin, self.secret = origin, secret
        self.sharded = isinstance(redis, RedisCluster)
        self.keys = cache(self._keys)

    def _keys(self, partition: int, space: str | None = None) -> Keys:
        return Keys.of(self.prefix, partition, space or self.name)

    @asynccontextmanager
    async def transaction(self, partitions: Sequence[int]) -> AsyncIterator[Transaction]:
        async with open_session(self.redis, self.keys(partitions[0]).checkpoint) as session:
            yield self.begin(session)

    def begin(self, session: Session) -> Transaction:
        return Transaction(session, self.origin, self.secret, self.name, self.keys)

    async def checkpoints(self, partitions: Sequence[int]) -> list[Checkpoint]:
        pipeline = self.redis.pipeline(transaction=False)
        for partition in partitions:
            pipeline.execute_command("GET", self.keys(partition).checkpoint)
        found = zip(await pipeline.execute(), partitions, strict=True)
        return [Checkpoint.decode(stored, self.origin, partition) for stored, partition in found]

    async def require_writable(self, partitions: Sequence[int]) -> None:
        """Raise what a commit would, if Redis is full, read-only or short of replicas."""
        for partition in partitions if self.sharded else partitions[:1]:
            key = self.keys(partition).checkpoint
            async with open_session(self.redis, key) as session:
                await session.call(("SET", f"{key}:absent", "", "XX"))  # it never writes

    async def erased_among(self, homes: Mapping[str, int]) -> set[str]:
        """`homes` has the partition of each learner to ask about."""
        pipeline = self.redis.pipeline(transaction=False)
        for learner_id, partition in homes.items():
            pipeline.execute_command(
                "SISMEMBER", self.keys(partition).erased, self.secret.hash(learner_id)
            )
        return set(compress(homes, await pipeline.execute()))

    async def erased_hashes(self, partitions: Iterable[int]) -> set[str]:
        return {
            member.decode()
            for partition in partitions
            async for member in self.redis.sscan_iter(self.keys(partition).erased, count=5000)
        }

    async def learner(self, partition: int, course_id: str, learner_id: str) -> Stored:
        call = partition, [state_field(course_id, learner_id), self.secret.hash(learner_id)]
        [(stored, state, erased)] = await self.run(_LEARNER, [call])
        return Stored(Checkpoint.decode(stored, self.origin, partition), state, bool(erased))

    async def learners(
        self, keys: Mapping[int, Sequence[tuple[str, str]]]
    ) -> dict[int, list[Stored]]:
        """`learner` for many course and learner ids, by partition, in one round trip."""
        pipeline = self.redis.pipeline(transaction=False)
        for partition, own in keys.items():
            names = self.keys(partition)
            pipeline.execute_command("GET", names.checkpoint)
            pipeline.execute_command("HMGET", names.states, *starmap(state_field, own))
            pipeline.execute_command(
                "SMISMEMBER", names.erased, *(self.secret.hash(k[1]) for k in own)
            )
        replies, found = iter(await _answers_of(pipeline)), {}
        for partition in keys:
            checkpoint = Checkpoint.decode(next(replies), self.origin, partition)
            learners = zip(next(replies), next(replies), strict=True)
            found[partition] = [Stored(checkpoint, state, bool(gone)) for state, gone in learners]
        return found

    async def ledger(
        self, partition: int, learner_id: str, course_number: int | None = None
    ) -> Entries:
        """A learner's entries for one course or for all, in order of arrival."""
        [(joined, stored)] = await self.run(_LEDGER, [(partition, [learner_id])])
        entries = _entries(joined, stored)
        return entries if course_number is None else entries.of_course(course_number)

    async def ledgers(
        self, partition: int, sizes: Mapping[str, int], course_number: int
    ) -> AsyncIterator[tuple[str, Entries]]:
        """Many learners' ledgers, read a few at a time. `sizes` has about how long each is."""
        waiting = deque(sizes)
        while waiting:
            some, room = list[str](), _ENTRIES_AT_ONCE
            while waiting and room > 0 and len(some) < _AT_ONCE:
                some.append(waiting.popleft())
                room -= sizes[some[-1]]
            replies = await self.run(_LEDGER, [(partition, [learner_id]) for learner_id in some])
            for learner_id, (joined, stored) in zip(some, replies, strict=True):
                yield learner_id, _entries(joined, stored).of_course(course_number)

    async def members(
        self, course_id: str, class_id: str, most: int, learner_prefix: str = ""
    ) -> list[tuple[Checkpoint, dict[str, bytes | None]]]:
        """For each home partition, its checkpoint and the states of up to `most` of a class."""
        arguments: list[str | bytes] = [
            *classes.span("class", course_id, class_id, then=learner_prefix),
            state_field(course_id, ""),
            str(most),
        ]
        replies = await self.run(_CLASS, [(p, arguments) for p in range(self.origin.homes)])
        return [
            (
                Checkpoint.decode(stored, self.origin, partition),
                dict(zip(map(bytes.decode, found[::2]), found[1::2], strict=True)),
            )
            for partition, (stored, found) in enumerate(replies)
        ]

    async def class_sizes(self, course_id: str, learner_prefix: str = "") -> Counter[str]:
        arguments = classes.prefix("class", course_id), classes.opening(learner_prefix)
        calls = [(p, arguments) for p in range(self.origin.homes)]
        sizes: Counter[str] = Counter()
        for found in await self.run(_CLASS_IDS, calls):
            sizes.update(dict(zip(map(orjson.loads, found[::2]), found[1::2], strict=True)))
        return sizes

    async def classes_of(self, partition: int, course_id: str, learner_id: str) -> list[str]:
        return (await self.classes_of_each(partition, course_id, [learner_id]))[learner_id]

    async def classes_of_each(
        self, partition: int, course_id: str, learner_ids: Sequence[str]
    ) -> dict[str, list[str]]:
        bounds = [end for who in learner_ids for end in classes.span("learner", who, course_id)]
        [found] = await self.run(_MEMBERSHIPS, [(partition, bounds)])
        each = zip(learner_ids, found, strict=True)
        return {who: [classes.ids_in(member)[-1] for member in own] for who, own in each}

    async def scan_class(
        self, partition: int, course_ids: Sequence[str], class_id: str
    ) -> AsyncIterator[dict[tuple[str, str], bytes]]:
        """As `scan_states`, for the learners of one class of any size."""
        keys, call = self.keys(partition), self.redis.execute_command
        for course_id in course_ids:
            low, high = classes.span("class", course_id, class_id)
            while members := await call(
                "ZRANGEBYLEX", keys.classes, low, high, "LIMIT", 0, _AT_ONCE
            ):
                low = b"(" + members[-1]
                wanted = [(course_id, classes.learner_of(member)) for member in members]
                states = await call("HMGET", keys.states, *(state_field(*key) for key in wanted))
                yield {k: s for k, s in zip(wanted, states, strict=True) if s and not is_merged(s)}

    async def scan_states(self, partition: int) -> AsyncIterator[dict[tuple[str, str], bytes]]:
        """States by course and learner id, without those of learners who were merged into others.

        Redis may yield one twice while it is being written.
        """
        async for found in self.scan(self.keys(partition).states):
            yield {state_key(field.decode()): s for field, s in found.items() if not is_merged(s)}

    async def scan_ledgers(self, partition: int) -> AsyncIterator[list[tuple[str, bytes]]]:
        """Pages of entries, each with its learner. Under writes, an entry may come twice."""
        async for found in self.scan(self.keys(partition).ledgers):
            yield [(who, page) for field, page in found.items() if (who := page_owner(field))]

    async def scan(self, key: str) -> AsyncIterator[dict[bytes, bytes]]:
        cursor = 0
        while True:
            cursor, found = await self.redis.execute_command(
                "HSCAN", key, cursor, "COUNT", _AT_ONCE
            )
            yield found
            if not cursor:
                return

    async def run(
        self, script: str, calls: Sequence[tuple[int, Sequence[str | bytes]]]
    ) -> list[Any]:
        """Run a script on each of some partitions' keys. Every script is safe to repeat."""
        pipeline = self.redis.pipeline(transaction=False)
        for partition, arguments in calls:
            keys = self.keys(partition)
            pipeline.execute_command("EVAL", script, len(keys), *keys, *arguments)
        return await _answers_of(pipeline)


async def _answers_of(pipeline: Any) -> list[Any]:
    """Execute a pipeline. redis-py's own error would quote the command, and so learners' ids."""
    answers: list[Any] = await pipeline.execute(raise_on_error=False)
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return answers


def _entries(joined: bytes, stored_details: list[bytes | None]) -> Entries:
    details = with_details(np.frombuffer(joined, ENTRY), stored_details).details
    return Entries(in_order_of_arrival(joined), details)
