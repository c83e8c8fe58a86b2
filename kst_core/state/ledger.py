"""A learner's ledger: an entry for each applied event, with all of it that shaped the learner.

An entry is also what the kernel reads, so a state is what folding its ledger gives. Entries are
only ever added. `timeline.py` says what the corrections among them do to the others.
"""

import struct
from typing import NamedTuple, Self, TypedDict
from zlib import crc32

import numpy as np

from kst_core.compiled.jit import Bools, Rows

# An entry's kind. The first five happen at a time. The others are corrections.
RESPONSE, START, SKIP, OVERRIDE, RESET, AMEND, VOID, VOID_ITEM, MERGE, HANDOVER, REFOLD = range(11)

# An entry's flags.
DETAILED = 1  # it has `Details`
COUNTED = 2  # an answer that changes the estimates
RIGHT = 4  # or, in an override, known
BLANK = 8  # "I don't know"
BACKFILL = 16  # history: no assessment question, and no recommendation
HINTED = 32
SET_GOAL = 64
ASSESS = 128
SET_LEVEL = 256
READ = 512  # no event, and never stored: someone asks what the learner would be given now
SCORED = 1024  # RIGHT follows from the score and the course's `pass_score`
UNTIMED = 2048  # no answer, and `time` is its record's: it takes effect where it arrived
SET_REQUIRED = 4096
SET_EXCLUDED = 8192
SET_CLASSES = 16384
IMPORTED = 32768  # it came from another learner, by a merge

FULL_SCORE = 10_000
LEVEL_UNIT = 1000

ENTRY = np.dtype(
    [
        ("fingerprint", "<u8"),  # the first half of the event's
        ("course", "<u2"),  # its stored number
        ("flags", "<u2"),
        ("kind", "u1"),
        ("item", "<i4"),  # its stored number
        ("score", "<u2"),  # the result before any hint is held against it, out of FULL_SCORE
        ("group", "<u4"),  # the key of the group that the event names, or 0
        ("time", "<f8"),  # in epoch seconds, or 0
        ("seq", "<u4"),  # which the kernel fills in
    ]
)
"""`item` also holds an override's skill, the `seq` that an AMEND or a VOID is aimed at, and with
SET_LEVEL the level times LEVEL_UNIT. A start's `score` is the size of its worksheet."""

FINGERPRINT_BYTES = ENTRY["fingerprint"].itemsize
IDENTITY_BYTES = FINGERPRINT_BYTES + ENTRY["course"].itemsize
"""An entry begins with what tells its event from any other. Its flags come next."""

_CODES = "".join(ENTRY[name].char for name in (ENTRY.names or ())[1:])
pack_entry = struct.Struct(f"<{FINGERPRINT_BYTES}s{_CODES}").pack
"""The bytes of an entry, from the event's fingerprint and the other fields in their order."""


class Details(TypedDict, total=False):
    """What does not fit in an entry, and is kept beside it.

    Attributes:
        members: of a MERGE, the learner who was merged in, and all who had been merged into them.
        into: of a HANDOVER, the learner who has this one's events now.
    """

    goal: list[str]
    classes: list[str]
    require_tags: list[str]
    exclude_tags: list[str]
    members: list[str]
    into: str


class Entries(NamedTuple):
    """Some ledger entries. Those of one learner and course are in order of arrival.

    Attributes:
        rows: ENTRY rows.
        details: by their entry's identity. Those of other entries may be there too.
    """

    rows: Rows
    details: dict[bytes, Details]

    @classmethod
    def unpacked(cls, packed: bytes | bytearray, details: dict[bytes, Details]) -> Self:
        return cls(np.frombuffer(bytearray(packed), ENTRY), details)

    def detailed(self) -> list[tuple[int, bytes]]:
        """The index and the identity of each row that has details."""
        indexes = (self.rows["flags"] & DETAILED).nonzero()[0].tolist() if self.details else []
        identities = (self.rows[n].tobytes()[:IDENTITY_BYTES] for n in indexes)
        return [pair for pair in zip(indexes, identities, strict=True) if pair[1] in self.details]

    def own_details(self) -> dict[bytes, Details]:
        return {identity: self.details[identity] for _, identity in self.detailed()}

    def of_course(self, number: int) -> Entries:
        ours = self.rows["course"] == number
        return self if ours.all() else Entries(self.rows[ours], self.details)

    def followed_by(self, more: Entries) -> Entries:
        details = self.details | more.own_details() if more.details else self.details
        return Entries.unpacked(self.rows.tobytes() + more.rows.tobytes(), details)


NO_ENTRIES = Entries(np.empty(0, ENTRY), {})


def stored_fingerprint(fingerprint: bytes) -> int:
    """An event's fingerprint as an entry's field has it."""
    return int.from_bytes(fingerprint[:FINGERPRINT_BYTES], "little")


def is_counted_answer(rows: Rows) -> Bools:
    counted: Bools = (rows["kind"] == RESPONSE) & (rows["flags"] & COUNTED != 0)
    return counted


def group_key(group: str) -> int:
    """What stands for a group's name in a state or an entry. It is never 0."""
    return crc32(group.encode()) or 1
