"""The events that need a learner's whole ledger: late ones, corrections and merges."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kst_core import limits
from kst_core.compiled.jit import Rows
from kst_core.engine.model import Model
from kst_core.events import EventColumns, Fields, Rejection, fingerprint
from kst_core.relays import Relay
from kst_core.state.codec import header_reader
from kst_core.state.ledger import (
    AMEND,
    DETAILED,
    ENTRY,
    HANDOVER,
    IDENTITY_BYTES,
    IMPORTED,
    MERGE,
    RESET,
    RESPONSE,
    SET_CLASSES,
    UNTIMED,
    VOID,
    Details,
    Entries,
    stored_fingerprint,
)
from kst_core.state.timeline import timeline

_PLAIN = frozenset({"response", "start", "skip", "override"})
_SEQ_BYTES = ENTRY["seq"].itemsize
_read_order = header_reader("answers", "latest", "merged")


def needing_ledgers(
    models: Mapping[str, Model],
    states: Mapping[tuple[str, str], bytes],
    seen: Mapping[bytes, tuple[int, ...]],
    events: EventColumns,
) -> set[str]:
    """The learners of whom some event may do more than add to the end of their timeline.

    A state that was migrated from format 1 does not know its latest time.
    """
    needing, latest = set(), dict[tuple[str, str], float]()
    keys = zip(events.course_ids, events.learner_ids, strict=True)
    columns = zip(events.fields, keys, events.seconds, events.fingerprints, strict=True)
    for event, key, time, identity in columns:
        plain = event.get("type", "response") in _PLAIN
        if (
            plain
            and identity in seen
            and key[0] in models
            and models[key[0]].number in seen[identity]
        ):
            continue
        if (reached := latest.get(key)) is None:
            answers, reached, merged = _read_order(states.get(key))
            if merged or (answers and time and not reached):
                needing.add(key[1])
        if not plain or (time and time < reached):
            needing.add(key[1])
        latest[key] = time if time > reached and not event.get("untimed") else reached
    return needing


def linked_to(ledger: Entries) -> list[str]:
    """The learners who are this one by a merge, in any course."""
    linked = []
    for number in np.unique(ledger.rows["course"]).tolist():
        draft = Draft("", ledger.of_course(number), 0)
        linked += [*draft.members, *filter(None, [draft.into])]
    return list(dict.fromkeys(linked))


def merged_into(ledger: Entries) -> str | None:
    """Who has the events of this ledger, which is of one course, if its learner has not."""
    return Draft("", ledger, 0).into


def classes_in(ledger: Entries) -> list[str] | None:
    """The classes that one course's ledger puts its learner in. None if it has never named any."""
    if not any("classes" in details for details in ledger.details.values()):
        return None
    rows = timeline(ledger.rows).rows
    last = Entries(rows[rows["flags"] & SET_CLASSES != 0][-1:], ledger.details)
    return [name for own in last.own_details().values() for name in own.get("classes", ())]


class Taken(NamedTuple):
    """What an event adds to the ledger, as packed entries, and what it sends to another learner."""

    entries: bytes
    relay: Relay | None = None


class Draft:
    """One learner's ledger in one course, while a step adds to it.

    Attributes:
        earlier: the ledger as it was before the step.
        into: the learner whom this one has been merged into.
    """

    def __init__(self, learner_id: str, earlier: Entries, seq: int) -> None:
        self.learner_id, self.earlier, self.details = learner_id, earlier, earlier.own_details()
        self._packed, self._seq = bytearray(earlier.rows.tobytes()), seq
        self.into: str | None = None
        if any("into" in details for details in self.details.values()):
            self._find_handover()

    @property
    def entries(self) -> Entries:
        return Entries.unpacked(self._packed, self.details)

    @property
    def members(self) -> list[str]:
        """The learners who have been merged into this one."""
        return [name for details in self.details.values() for name in details.get("members", ())]

    def take(self, event: Fields, entry: bytes, details: Details | None) -> Taken:
        """Add an event, whose entry is given, or pass it on. Raises its `Rejection`."""
        kind = event.get("type", "response")
        if kind == "handover":
            return self._hand_over(event, entry)
        if kind == "transfer" and event["from_learner"] == self.learner_id:
            return self._close_circle(event, entry)
        if self.into:
            return Taken(b"", self._onward(event, self.into))
        if kind == "merge":
            handover = Relay.of(event, "handover", event["from_learner"])
            return Taken(b"", handover.model_copy(update={"into": self.learner_id}))
        if kind == "transfer":
            return self._absorb(event["relay"], entry)
        if kind in ("amend", "void") and event.get("target") is not None:
            entry = _changed(entry, item=self._seq_of_target(event))
        return Taken(self._add(entry, details))

    def _add(self, entry: bytes, details: Details | None = None) -> bytes:
        if details:
            self.details[entry[:IDENTITY_BYTES]] = details
        self._seq += 1
        self._packed += entry[:-_SEQ_BYTES] + self._seq.to_bytes(_SEQ_BYTES, "little")
        return entry

    def _seq_of_target(self, event: Fields) -> int:
        """The `seq` of a correction's target, sent under any id that is now this learner's."""
        rows, target = self.entries.rows, event["target"]
        sender = event["relay"].event.learner_id if "relay" in event else self.learner_id
        for learner_id in sender, self.learner_id, *self.members:
            wanted = stored_fingerprint(fingerprint(learner_id, target))
            for seq, kind in rows[rows["fingerprint"] == wanted][["seq", "kind"]].tolist():
                if event["type"] == "amend" and kind != RESPONSE:
                    hint = "; to amend it again, name the answer" * (kind == AMEND)
                    raise Rejection("invalid_field", f"target: {target!r} is not an answer{hint}")
                if kind == MERGE:
                    raise Rejection("invalid_field", "target: a merge cannot be voided")
                return int(seq)
        message = f"target: the learner has no event {target!r} in this course"
        raise Rejection("unknown_target", message)

    def _hand_over(self, event: Fields, entry: bytes) -> Taken:
        if self.into:
            raise Rejection("already_merged", "from_learner: this learner has been merged already")
        given = Entries(_with_own_times(timeline(self.entries.rows).rows), self.details)
        load = {
            "members": [self.learner_id, *self.members],
            "entries": given.rows.tobytes(),
            "details": {identity.hex(): own for identity, own in given.own_details().items()},
        }
        into = event["relay"].into or event["relay"].event.learner_id
        transfer = Relay.of(event, "transfer", into).model_copy(update=load)
        if len(transfer.encode()) > limits.RELAY_BYTES:
            message = "this learner has too many events to move; merge the other way round"
            raise Rejection("too_large", f"from_learner: {message}")
        entry = self._add(_changed(entry, flags=_flags(entry) | DETAILED), {"into": into})
        self._find_handover()
        return Taken(entry, transfer)

    def _absorb(self, transfer: Relay, entry: bytes) -> Taken:
        """Add a transfer's entries, with checks: any producer could have written them."""
        whole = len(transfer.entries) - len(transfer.entries) % ENTRY.itemsize
        rows = Entries.unpacked(transfer.entries[:whole], {}).rows
        new = ~np.isin(rows["fingerprint"], self.entries.rows["fingerprint"])
        rows = rows[new & (rows["kind"] < RESET) & np.isfinite(rows["time"])]
        rows["course"], rows["flags"] = _row(entry)["course"], rows["flags"] | IMPORTED
        rows["seq"] = self._seq + 1 + np.arange(len(rows))
        details = {bytes.fromhex(identity): own for identity, own in transfer.details.items()}
        self.details |= Entries(rows, details).own_details()
        self._packed += rows.tobytes()
        self._seq += len(rows)
        entry = _changed(entry, flags=_flags(entry) | DETAILED)
        return Taken(rows.tobytes() + self._add(entry, {"members": transfer.members}))

    def _onward(self, event: Fields, into: str) -> Relay:
        if event.get("type") != "transfer":
            return Relay.of(event, "redirect", into)
        transfer: Relay = event["relay"]
        newest = max(transfer.newest, float(self._handover["time"]))
        return transfer.model_copy(update={"learner_id": into, "newest": newest})

    def _close_circle(self, event: Fields, entry: bytes) -> Taken:
        """Take back a transfer that has gone round a circle of merges.

        The circle's newest merge is the one to be refused. An older one's transfer goes round once
        more meanwhile.
        """
        if not self.into:
            raise Rejection("circular_merge", "from_learner: the merge would close a circle")
        transfer: Relay = event["relay"]
        if transfer.newest > self._handover["time"] and not transfer.lapped:
            return Taken(b"", transfer.model_copy(update={"learner_id": self.into, "lapped": True}))
        entry = self._add(_changed(entry, kind=VOID, item=int(self._handover["seq"])))
        self.into = None
        return Taken(entry, Relay.of(event, "refusal", self.learner_id))

    def _find_handover(self) -> None:
        rows = self.entries.rows
        if (at := timeline(rows).handover) >= 0:
            assert rows[at]["kind"] == HANDOVER
            self._handover = rows[at]
            self.into = self.details[rows[at].tobytes()[:IDENTITY_BYTES]]["into"]


def _with_own_times(rows: Rows) -> Rows:
    """Give each entry a time of its own, for a ledger in which its order of arrival is lost.

    An entry that was placed by arrival keeps its record's time, or takes an earlier one that
    follows it.
    """
    timed = rows["time"] != 0
    rows["time"][timed] = np.minimum.accumulate(rows["time"][timed][::-1])[::-1]
    rows["flags"] &= ~np.uint16(UNTIMED)
    return rows


def _row(entry: bytes) -> Rows:
    return np.frombuffer(bytearray(entry), ENTRY)


def _flags(entry: bytes) -> int:
    return int(_row(entry)["flags"][0])


def _changed(entry: bytes, **fields: int) -> bytes:
    row = _row(entry)
    for name, value in fields.items():
        row[name] = value
    return row.tobytes()
