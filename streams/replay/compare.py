"""Comparing a replay with live, which keeps moving.

Redis scans both key spaces for fields that disagree. Most of these suspects only reflect events
that live has applied and the replay has not. So live's values are read together with its offset,
the replay is taken to exactly that offset, and only what still differs is reported.
"""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from kst_core.errors import TutorError
from streams.replay import scripts
from streams.replay.follow import Replay
from streams.store.checkpoint import Checkpoint
from streams.store.store import Store

Kind = Literal["states", "history", "classes", "erased"]
KINDS: tuple[Kind, ...] = ("states", "history", "classes", "erased")

_KEYS = {"states": b"states", "history": b"ledgers", "classes": b"classes", "erased": b"erased"}
_SUSPECTS_AT_ONCE = 500


class Difference(NamedTuple):
    """One field at one offset. A value is None where the key space lacks the field."""

    kind: Kind
    field: bytes
    live: bytes | None
    replayed: bytes | None
    versions: dict[str, int]


class _Sample(NamedTuple):
    checkpoint: Checkpoint
    erasures: int
    values: list[bytes | None]


async def differences(replay: Replay, partition: int) -> AsyncIterator[Difference]:
    """Every field that differs, once each."""
    for kind in KINDS:
        reported: set[bytes] = set()
        async for suspects in _suspects(replay, partition, kind):
            if fields := sorted(suspects - reported):
                live, ours = await _at_same_offset(replay, partition, kind, fields)
                for field, theirs, replayed in zip(fields, live.values, ours.values, strict=True):
                    if theirs != replayed:
                        reported.add(field)
                        yield Difference(kind, field, theirs, replayed, live.checkpoint.versions)


async def checkpoints_at_same_offset(
    replay: Replay, partition: int
) -> tuple[Checkpoint, Checkpoint]:
    """Live's checkpoint and the replay's, at the same offset."""
    live, ours = await _at_same_offset(replay, partition, "states", [])
    return live.checkpoint, ours.checkpoint


async def _suspects(replay: Replay, partition: int, kind: Kind) -> AsyncIterator[set[bytes]]:
    """A scan finds only the fields that last throughout it, so each side gets its own."""
    for side in b"replay", b"live":
        cursor, suspects = b"0", set()
        while True:
            call = partition, [_KEYS[kind], side, cursor]
            [(cursor, found)] = await replay.space.run(scripts.SUSPECTS, [call])
            suspects.update(found)
            if cursor == b"0" or len(suspects) >= _SUSPECTS_AT_ONCE:
                yield suspects
                suspects = set()
            if cursor == b"0":
                break


async def _at_same_offset(
    replay: Replay, partition: int, kind: Kind, fields: list[bytes]
) -> tuple[_Sample, _Sample]:
    while True:
        live = await _sample(replay.system.store, partition, kind, fields)
        await replay.advance({partition: live.checkpoint.offset})
        ours = await _sample(replay.space, partition, kind, fields)
        replay.space.check(partition, ours.checkpoint)
        if ours.checkpoint.offset != live.checkpoint.offset:
            raise TutorError(
                f"{replay.space.name!r} got ahead of live: live is catching up after a switch or a "
                "loss, or the same replay is running twice. Try again once `status` shows no lag"
            )
        if ours.erasures == live.erasures:  # else a later erasure has reached into the replay
            return live, ours


async def _sample(store: Store, partition: int, kind: Kind, fields: list[bytes]) -> _Sample:
    call = partition, [_KEYS[kind], *fields]
    [(stored, erasures, values)] = await store.run(scripts.SAMPLE, [call])
    return _Sample(Checkpoint.decode(stored, store.origin, partition), erasures, values)
