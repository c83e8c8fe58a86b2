"""The one step function. It does no I/O and reads no clock, and batching changes no state."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kst_core.engine.corrections import Draft, classes_in, linked_to, needing_ledgers
from kst_core.engine.interpret import details_of, interpret, no_course
from kst_core.engine.kernels import Folded
from kst_core.engine.model import Model
from kst_core.events import EventColumns, Fields, Rejection
from kst_core.logic import LOGIC
from kst_core.relays import Relay
from kst_core.state import format1
from kst_core.state.codec import header_reader, new_state
from kst_core.state.ledger import (
    DETAILED,
    ENTRY,
    IDENTITY_BYTES,
    NO_ENTRIES,
    Details,
    Entries,
    group_key,
    pack_entry,
)

Key = tuple[str, str]
"""A course's id and a learner's."""

_read_seq = header_reader("seq")


@dataclass
class Learners:
    """What is known of the learners that some events are about. `step` updates it in place.

    Attributes:
        states: stored states.
        seen: for the fingerprint of each applied event, the numbers of the courses that had it.
        erased: the ids of learners who were erased.
        ledgers: by learner id, with the entries of all courses.
        classes: those that each learner is in.
        stored_elsewhere: ledgers and classes are not kept here. The caller supplies the ledgers
            that `LedgersNeeded` names, as they are when the step begins.
    """

    states: MutableMapping[Key, bytes] = field(default_factory=dict)
    seen: MutableMapping[bytes, tuple[int, ...]] = field(default_factory=dict)
    erased: set[str] = field(default_factory=set)
    ledgers: MutableMapping[str, Entries] = field(default_factory=dict)
    classes: MutableMapping[Key, list[str]] = field(default_factory=dict)
    stored_elsewhere: bool = False

    def erase(self, learner_id: str, course_ids: Iterable[str]) -> None:
        self.erased.add(learner_id)
        self.ledgers.pop(learner_id, None)
        for course_id in course_ids:
            self.states.pop((course_id, learner_id), None)
            self.classes.pop((course_id, learner_id), None)


class LedgersNeeded(Exception):
    """`step` has changed nothing, and is to be called again with these learners' ledgers."""

    def __init__(self, learner_ids: set[str]) -> None:
        self.learner_ids = learner_ids


class Applied(NamedTuple):
    """The applied events of one course or, in an experiment, of one arm.

    Attributes:
        entries: what they add to their learners' ledgers. Only a merge adds more than one.
        events, learner_ids: for each entry, its event's index among the step's, and its learner.
        states: the new ones.
        classes: where they may have changed.
    """

    model: Model
    entries: Entries
    events: list[int]
    learner_ids: list[str]
    folded: Folded
    states: dict[Key, bytes]
    classes: dict[Key, list[str]]


@dataclass
class Result:
    """What became of some events, which are named by their indexes.

    Each has exactly one outcome. Those of an erased learner are `skipped`, and those that only
    another learner's home can apply are `forwarded`.

    Attributes:
        relays: what is to be sent to other learners' homes, each with the event that caused it.
    """

    events: EventColumns
    logic: int
    silent: bool
    applied: list[Applied] = field(default_factory=list)
    erasures: list[int] = field(default_factory=list)
    rejected: dict[int, Rejection] = field(default_factory=dict)
    duplicates: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    forwarded: list[int] = field(default_factory=list)
    relays: list[tuple[int, Relay]] = field(default_factory=list)

    @property
    def unapplied(self) -> dict[str, Collection[int]]:
        """All the other events, by outcome."""
        return {
            "erasures": self.erasures,
            "rejected": self.rejected,
            "duplicates": self.duplicates,
            "skipped": self.skipped,
            "forwarded": self.forwarded,
        }


def step(
    models: Mapping[str, Model],
    learners: Learners,
    events: EventColumns,
    logic: int = LOGIC,
    silent: bool = False,
) -> Result:
    """Apply events in order, with one kernel call for each course.

    `outputs` gives the records, unless the step is `silent`. The states are the same either way.
    """
    needing = (
        needing_ledgers(models, learners.states, learners.seen, events) if logic > 1 else set()
    )
    if learners.stored_elsewhere and not needing <= learners.ledgers.keys():
        raise LedgersNeeded(needing)
    result = Result(events, logic, silent)
    admission = _Admission(learners, needing, result)
    admission.admit(models)
    for model, packed in admission.entries.items():
        result.applied.append(applied := _apply(model, learners, packed, admission, result))
        learners.states.update(applied.states)
        if not learners.stored_elsewhere:
            _keep(learners, applied)
    for n in result.erasures:
        learners.erase(events.learner_ids[n], models)
    return result


class _Admission:
    """Decides what becomes of each event, which never depends on a learner's estimates.

    Attributes:
        entries: the packed entries of those to apply, by model and by the event's index.
        drafts: the ledgers of the learners who need theirs.
    """

    def __init__(self, learners: Learners, needing: set[str], result: Result) -> None:
        self.entries: defaultdict[Model, dict[int, bytes]] = defaultdict(dict)
        self.details: dict[bytes, Details] = {}
        self.drafts: dict[Key, Draft] = {}
        self._learners, self._needing, self._result = learners, needing, result

    def admit(self, models: Mapping[str, Model]) -> None:
        result, needing, admitted = self._result, self._needing, self.entries
        erased, seen, logic = self._learners.erased, self._learners.seen, result.logic
        columns = zip(*result.events, strict=True)
        for n, (event, _, learner_id, course_id, _, seconds, fingerprint) in enumerate(columns):
            model, courses = models.get(course_id), seen.get(fingerprint, ())
            if learner_id in erased:
                result.skipped.append(n)
                if event.get("type") == "transfer":  # its learner is one with an erased learner
                    self._erase_too(n, event, [event["from_learner"]])
            elif event.get("type") == "erase":
                erased.add(learner_id)
                result.erasures.append(n)
                self._erase_too(n, event, self._linked_to(learner_id))
            elif courses and (logic == 1 or (model and model.number in courses)):
                result.duplicates.append(n)
            else:
                try:
                    model = model or no_course(course_id)
                    flags, kind, item, score = interpret(model, event, logic)
                    group = group_key(name) if (name := event.get("group")) else 0
                    entry = pack_entry(
                        fingerprint, model.number, flags, kind, item, score, group, seconds, 0
                    )
                    details = details_of(event, logic) if flags & DETAILED else None
                    if learner_id in needing:
                        entry = self._take(n, self._draft(model, learner_id), entry, details)
                    elif details:
                        self.details[entry[:IDENTITY_BYTES]] = details
                except Rejection as rejection:
                    result.rejected[n] = rejection
                    continue
                if entry:
                    admitted[model.for_learner(learner_id) if model.arms else model][n] = entry
                    seen[fingerprint] = (*courses, model.number)
        for draft in self.drafts.values():
            self.details |= draft.details

    def _take(self, n: int, draft: Draft, entry: bytes, details: Details | None) -> bytes:
        entries, relay = draft.take(self._result.events.fields[n], entry, details)
        if not entries:
            self._result.forwarded.append(n)
        if relay:
            self._result.relays.append((n, relay))
        return entries

    def _draft(self, model: Model, learner_id: str) -> Draft:
        if (key := (model.id, learner_id)) not in self.drafts:
            ledger = self._learners.ledgers.get(learner_id, NO_ENTRIES).of_course(model.number)
            self.drafts[key] = Draft(learner_id, ledger, *_read_seq(self._learners.states.get(key)))
        return self.drafts[key]

    def _linked_to(self, learner_id: str) -> list[str]:
        ledgers = [self._learners.ledgers.get(learner_id, NO_ENTRIES)]
        ledgers += [d.entries for (_, who), d in self.drafts.items() if who == learner_id]
        return list(dict.fromkeys(other for ledger in ledgers for other in linked_to(ledger)))

    def _erase_too(self, n: int, cause: Fields, learner_ids: list[str]) -> None:
        for learner_id in learner_ids:
            erasure = {name: cause.get(name) for name in ("event_id", "occurred_at")}
            erasure |= {"type": "erase", "learner_id": learner_id}
            self._result.relays.append((n, Relay.of(erasure, "redirect", learner_id)))


def _apply(
    model: Model,
    learners: Learners,
    packed: dict[int, bytes],
    admission: _Admission,
    result: Result,
) -> Applied:
    entries = Entries.unpacked(b"".join(packed.values()), admission.details)
    chosen, everyone = list(packed), result.events.learner_ids
    if len(chosen) < len(entries.rows):
        chosen = [n for n, own in packed.items() for _ in range(len(own) // ENTRY.itemsize)]
    learner_ids, places = [everyone[n] for n in chosen], dict[str, int]()
    owners = [places.setdefault(learner_id, len(places)) for learner_id in learner_ids]
    keys = [(model.id, learner_id) for learner_id in places]
    before = [learners.states.get(key) or new_state(key[1]) for key in keys]
    drafts = {
        places[learner_id]: draft
        for (course_id, learner_id), draft in admission.drafts.items()
        if course_id == model.id and learner_id in places
    }
    ledgers = {owner: draft.earlier.rows for owner, draft in drafts.items()}
    workspace = model.under(result.logic).workspace
    after, folded = workspace.fold(before, owners, entries, ledgers, result.silent)

    classes: dict[Key, list[str]] = {}
    if result.logic == 1:
        after = list(map(format1.as_state_kept, after))
        entries = Entries(format1.as_history_kept(entries.rows), {})
    for n, identity in entries.detailed():
        if (listed := entries.details[identity].get("classes")) is not None:
            classes[keys[owners[n]]] = listed
    for owner, draft in drafts.items():
        if draft.details and (listed := classes_in(draft.entries)) is not None:
            classes[keys[owner]] = listed
    states = dict(zip(keys, after, strict=True))
    return Applied(model, entries, chosen, learner_ids, folded, states, classes)


def _keep(learners: Learners, applied: Applied) -> None:
    """Add to the ledgers and the classes."""
    packed, size = applied.entries.rows.tobytes(), ENTRY.itemsize
    added: defaultdict[str, list[bytes]] = defaultdict(list)
    for n, learner_id in enumerate(applied.learner_ids):
        added[learner_id].append(packed[n * size : (n + 1) * size])
    details: defaultdict[str, dict[bytes, Details]] = defaultdict(dict)
    for n, identity in applied.entries.detailed():
        details[applied.learner_ids[n]][identity] = applied.entries.details[identity]
    for learner_id, own in added.items():
        rows, kept = learners.ledgers.get(learner_id, NO_ENTRIES)
        learners.ledgers[learner_id] = Entries(
            np.frombuffer(bytearray().join([rows.tobytes(), *own]), ENTRY),
            kept | details[learner_id] if learner_id in details else kept,
        )
    learners.classes.update(applied.classes)
