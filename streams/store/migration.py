"""Rewriting in format 2 what release 0.1.0 stored in Redis. It needs nothing from the log.

A partition is migrated a few hundred learners at a time. Each step is a transaction under the
checkpoint, which says that a migration is under way. So a worker of the old release stops at once,
nobody reads a mixture, and any worker can go on where another was killed.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import numpy as np

from kst_core.errors import UnreadableState
from kst_core.state import format1
from kst_core.state.ledger import FINGERPRINT_BYTES, IDENTITY_BYTES
from streams.store.checkpoint import FORMAT, Checkpoint
from streams.store.connection import Command, Session, open_session
from streams.store.keys import Keys
from streams.store.pages import lay_out
from streams.store.store import Store
from streams.store.transaction import write_fields

_ENTRIES_PER_PAGE = 48  # the history had a page for every so many entries, and a count in "n:…"
_SHA_1_DIGITS = 40  # erased learners were remembered by such a hash
_AT_ONCE = 5000

Step = Callable[[Session], Awaitable[list[Command]]]
"""Reads a little, and says what to write."""


async def shut_out_old_workers(store: Store, partition: int) -> None:
    """Give the checkpoint the new format, so that no worker of an earlier release commits again."""
    key = store.keys(partition).checkpoint
    async with open_session(store.redis, key) as session:
        while True:
            _, stored = await session.call(("WATCH", key), ("GET", key))
            checkpoint = Checkpoint.decode(stored, store.origin, partition)
            if stored and checkpoint.format == FORMAT:
                return
            checkpoint.migrating, checkpoint.format = checkpoint.needs_migration, FORMAT
            if await session.execute(("SET", key, checkpoint.encode())):
                return


async def migrate(store: Store, partition: int, progressed: Callable[[], None]) -> None:
    """Migrate one partition of the live key space, and of all those beside it."""
    await shut_out_old_workers(store, partition)
    with suppress(_Overtaken):
        for name in await store.redis.execute_command("HKEYS", store.keys(partition).spaces):
            space = Store(store.redis, store.prefix, store.origin, store.secret, name.decode())
            await shut_out_old_workers(space, partition)
            with suppress(_Overtaken):
                await _Migration(space, partition, progressed).run()
        await _Migration(store, partition, progressed).run()


class _Overtaken(Exception):
    """Someone else has finished the migration, or Redis has been emptied."""


class _Migration:
    def __init__(self, store: Store, partition: int, progressed: Callable[[], None]) -> None:
        self._store, self._partition, self._progressed = store, partition, progressed
        self._keys: Keys = store.keys(partition)
        self._history = self._keys.states.removesuffix("states") + "history"

    async def run(self) -> None:
        async for found in self._store.scan(self._keys.states):
            if old := [field for field, state in found.items() if state[:1] == b"\x01"]:
                await self._commit(partial(self._states, old))
        async for found in self._store.scan(self._history):
            if learners := [field[2:] for field in found if field.startswith(b"n:")]:
                await self._commit(partial(self._ledgers, learners))
        erased = await self._store.erased_hashes([self._partition])
        unkeyed = [name for name in erased if len(name) == _SHA_1_DIGITS]
        for at in range(0, len(unkeyed), _AT_ONCE):
            await self._commit(partial(self._erased, unkeyed[at : at + _AT_ONCE]))
        await self._commit(self._withheld, last=True)

    async def _commit(self, step: Step, last: bool = False) -> None:
        key = self._keys.checkpoint
        async with open_session(self._store.redis, key) as session:
            while True:
                checkpoint = await self._unfinished(session)
                checkpoint.migrating = not last
                if await session.execute(*await step(session), ("SET", key, checkpoint.encode())):
                    return self._progressed()

    async def _unfinished(self, session: Session) -> Checkpoint:
        """Watch the checkpoint, and return it if the migration is still under way."""
        key = self._keys.checkpoint
        _, stored = await session.call(("WATCH", key), ("GET", key))
        checkpoint = Checkpoint.decode(stored, self._store.origin, self._partition)
        if not checkpoint.migrating:
            raise _Overtaken
        return checkpoint

    async def _states(self, fields: list[bytes], session: Session) -> list[Command]:
        [states], migrated = await session.call(("HMGET", self._keys.states, *fields)), {}
        for field, state in zip(fields, states, strict=True):
            if state and state[:1] == b"\x01":
                with suppress(UnreadableState):  # it stays as it is, for `verify` to report
                    migrated[field] = format1.migrate_state(state)
        return write_fields(self._keys.states, migrated)

    async def _ledgers(self, learners: list[bytes], session: Session) -> list[Command]:
        counters = [b"n:" + learner for learner in learners]
        [counts] = await session.call(("HMGET", self._history, *counters))
        fields = {
            learner: [b"%d:%b" % (n, learner) for n in range(1 + int(count) // _ENTRIES_PER_PAGE)]
            for learner, count in zip(learners, counts, strict=True)
            if count
        }
        asked = (("HMGET", self._history, *own) for own in fields.values())
        ledgers: dict[str, bytes] = {}
        for learner, pages in zip(fields, await session.call(*asked), strict=True):
            ledgers |= _ledger_fields(learner.decode(), b"".join(filter(None, pages)))
        done = [*counters, *(field for own in fields.values() for field in own)]
        return [*write_fields(self._keys.ledgers, ledgers), ("HDEL", self._history, *done)]

    async def _erased(self, unkeyed: list[str], session: Session) -> list[Command]:
        key, rehash = self._keys.erased, self._store.secret.rehash
        return [("SADD", key, *map(rehash, unkeyed)), ("SREM", key, *unkeyed)]

    async def _withheld(self, session: Session) -> list[Command]:
        """Widen the withheld learners' fingerprints to identities, with 0 for the course.

        Their events fall under logic 1, which does not look at the course.
        """
        key, widened = self._keys.withheld, {}
        hashes, values = await session.call(("HKEYS", key), ("HVALS", key))
        await self._unfinished(session)  # or these may have been widened already
        for name, joined in zip(hashes, values, strict=True):
            widened[self._store.secret.rehash(name.decode())] = (
                np.frombuffer(joined, f"S{FINGERPRINT_BYTES}")
                .astype(f"S{IDENTITY_BYTES}")
                .tobytes()
            )
        return [("DEL", key), *write_fields(key, widened), ("UNLINK", self._history)]


def _ledger_fields(learner_id: str, history: bytes) -> dict[str, bytes]:
    whole = len(history) - len(history) % format1.HISTORY_ENTRY.itemsize
    rows = format1.migrate_history(history[:whole])
    return lay_out(learner_id, rows[rows["seq"].argsort(kind="stable")])
