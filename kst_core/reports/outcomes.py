"""What each learner has done and learned in an experiment, by one yardstick for all arms.

An arm's own statuses cannot be compared with another's: a lower `practice.mastery` calls more
skills mastered without teaching any. So every timeline is folded again under the course's own
settings, and the arms differ only in the questions that they chose and the answers that they got.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Bools, Floats, Indexes, Rows
from kst_core.durations import DAY
from kst_core.engine.mentions import CHANGED
from kst_core.engine.model import Model
from kst_core.state.codec import header_reader, new_state
from kst_core.state.fields import MASTERED
from kst_core.state.ledger import (
    BACKFILL,
    IMPORTED,
    OVERRIDE,
    RESPONSE,
    RIGHT,
    SKIP,
    START,
    Entries,
    is_counted_answer,
)
from kst_core.state.timeline import timeline

# The columns of a learner's outcomes. LEARNERS is always 1. REVIEWERS is 1 for a learner who has
# had a review, and PAUSE sums the days before each.
COLUMNS = 8
LEARNERS, QUESTIONS, GAINED, MASTERIES, REVIEWS, RECALLED, PAUSE, REVIEWERS = range(COLUMNS)

_SHORTEST_PAUSE = DAY / 2  # so that the next day's lesson counts, even at an earlier hour

_read_arm = header_reader("arm", "before_arm")


class Subject(NamedTuple):
    """A learner's ledger in the course. The entries up to the seq `before` are their past."""

    learner_id: str
    ledger: Entries
    before: int


def seq_before_arm(model: Model, learner_id: str, state: bytes) -> int | None:
    """The learner's `seq` when their present arm began. None if they have had no event in it."""
    key, before = _read_arm(state)
    return before if key and key == model.for_learner(learner_id).tables.arm else None


def outcomes(model: Model, subjects: Sequence[Subject]) -> Floats:
    """A row for each subject. It is all zeros for one who has done nothing live in their arm."""
    lines = [timeline(subject.ledger.rows).rows for subject in subjects]
    owner = np.arange(len(subjects)).repeat(list(map(len, lines)))
    details = {key: own for s in subjects for key, own in s.ledger.details.items()}
    rows = Entries.unpacked(b"".join(line.tobytes() for line in lines), {}).rows
    understood = _is_understood(model, rows)
    rows, owner = rows[understood], owner[understood]
    past = rows["seq"] <= np.array([subject.before for subject in subjects])[owner]
    live = ~past & (rows["flags"] & (BACKFILL | IMPORTED) == 0) & (rows["kind"] <= SKIP)
    answers = is_counted_answer(rows)
    asked = live & answers

    def total(events: Indexes | Bools, weights: Floats | None = None) -> Floats:
        return np.bincount(owner[events], weights, len(subjects)).astype(float)

    table = np.zeros((len(subjects), COLUMNS))
    table[:, LEARNERS], table[:, QUESTIONS] = total(live) > 0, total(asked)
    if not asked.any():
        return table
    rows["flags"] &= ~np.uint16(IMPORTED)  # they are in their places already
    rows["time"][~answers] = 0  # so that each learner is judged as of their latest answer
    fresh = [new_state(subject.learner_id) for subject in subjects]
    states, folded = model.workspace.fold(fresh, owner.tolist(), Entries(rows, details))
    active = np.flatnonzero(table[:, QUESTIONS])
    table[active, GAINED] = [_learned(model, states[n]) for n in active]

    # Take off what the rest of the timeline would have left by then: a past, history, overrides.
    others = total(~asked & (answers | (rows["kind"] == OVERRIDE))) * table[:, QUESTIONS] > 0
    if others.any():
        superseded = asked & np.roll(asked, -1) & (np.diff(owner, append=-1) == 0)
        kept, without = others[owner] & ~superseded, rows.copy()
        without["kind"][asked], without["flags"][asked] = START, BACKFILL  # only its time is left
        entries = Entries(without[kept], details)
        states, _ = model.workspace.fold(fresh, owner[kept].tolist(), entries)
        table[others, GAINED] -= [_learned(model, states[n]) for n in np.flatnonzero(others)]

    changes = folded.mentions[folded.mentions["kind"] == CHANGED]
    statuses = _Statuses(changes, owner, len(model.layout.variables))
    mastering = statuses.first_mastered()
    table[:, MASTERIES] = total(mastering[asked[mastering]])
    reviews, pauses = _reviews(rows, folded.updates, statuses, asked)
    table[:, REVIEWS], table[:, PAUSE] = total(reviews), total(reviews, pauses / DAY)
    table[:, RECALLED] = total(reviews[rows["flags"][reviews] & RIGHT != 0])
    table[:, REVIEWERS] = table[:, REVIEWS] > 0
    return table


def _learned(model: Model, state: bytes) -> float:
    """The expected number of skills known now, less that of those known on arrival.

    A count of mastered skills would reward an arm for asking again what is learned already.
    """
    skills, _ = model.workspace.survey(state)
    return float((skills["p_known"] - skills["kst_probability"]).sum())


class _Statuses:
    """The changes of status in some timelines that were folded together.

    A place is one number that sorts by learner, then by skill, then by event.
    """

    def __init__(self, changes: Rows, owner: Indexes, skills: int) -> None:
        self._owner, self._skills, self.events = owner, skills, len(owner)
        places = self.place(changes["event"], changes["value"])
        order = places.argsort()
        self._places = np.append(-1, places[order])
        self._mastered = np.append(False, changes["status"][order] >= MASTERED)

    def place(self, events: Indexes, skills: Indexes) -> Indexes:
        return (self._owner[events] * self._skills + skills) * self.events + events

    def first_mastered(self) -> Indexes:
        """For each learner and each skill that they ever mastered, the first event that did it."""
        pairs, events = np.divmod(self._places[self._mastered], self.events)
        first: Indexes = events[np.unique(pairs, return_index=True)[1]]
        return first

    def mastered_before(self, places: Indexes) -> Bools:
        latest = self._places.searchsorted(places) - 1
        same = self._places[latest] // self.events == places // self.events
        mastered: Bools = same & self._mastered[latest]
        return mastered


def _reviews(
    rows: Rows, updates: Rows, statuses: _Statuses, asked: Bools
) -> tuple[Indexes, Floats]:
    """The questions whose skills were all mastered and had all rested, and the shortest rest."""
    places = np.sort(statuses.place(updates["event"], updates["skill"]))
    pairs, events = np.divmod(places, len(rows))
    times = rows["time"][events]
    rested = np.diff(times, prepend=0.0)
    follows = (np.diff(pairs, prepend=-1) == 0) & (rested < times)  # an answer that had a time
    pauses = np.full(len(rows), np.inf)
    np.minimum.at(pauses, events, rested * (follows & statuses.mastered_before(places)))
    reviews = np.flatnonzero(asked & (pauses >= _SHORTEST_PAUSE))
    return reviews, pauses[reviews]


def _is_understood(model: Model, rows: Rows) -> Bools:
    """Whether the model has each entry's item or skill. A newer version can have added some."""
    kind, numbering = rows["kind"], model.layout.numbering
    known = np.where(kind == OVERRIDE, len(numbering.variable_at), len(numbering.item_at))
    named = np.isin(kind, (RESPONSE, SKIP, OVERRIDE))
    understood: Bools = ~named | ((rows["item"] >= 0) & (rows["item"] < known))
    return understood
