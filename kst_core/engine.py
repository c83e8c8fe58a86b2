"""The one step function. It does no I/O and reads no clock, and batching changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from kst_core import report
from kst_core.events import Event, Rejection
from kst_core.learner import new_state
from kst_core.model import SCRATCH, Model
from kst_core.records import Record
from kst_core.transition import (
    APPLIED,
    ASSESS,
    BACKFILL,
    BLANK,
    COUNTED,
    RIGHT,
    SET_GOAL,
    transition,
)


@dataclass
class Learners:
    """What is known of the learners that some events are about. `step` updates it in place.

    Attributes:
        states: stored state by course and learner id.
        seen: the fingerprints of events already applied.
        erased: the ids of learners who were erased.
    """

    states: dict[tuple[str, str], bytes] = field(default_factory=dict)
    seen: set[bytes] = field(default_factory=set)
    erased: set[str] = field(default_factory=set)


class Applied(NamedTuple):
    """An event that changed a learner's state, as the answer history keeps it."""

    event: Event
    fingerprint: bytes
    seq: int
    item_number: int
    bits: int


@dataclass
class Result:
    """Every event ends up in one of these. Those of an erased learner are `skipped`."""

    records: list[Record] = field(default_factory=list)
    applied: list[Applied] = field(default_factory=list)
    erasures: list[str] = field(default_factory=list)
    duplicates: int = 0
    skipped: int = 0
    rejected: list[tuple[Event, Rejection]] = field(default_factory=list)


def fingerprint(event: Event) -> bytes:
    """16 bytes that stand for the event: its id, which is unique to its learner."""
    learner = event.learner_id
    return blake2b(f"{len(learner)}:{learner}{event.event_id}".encode(), digest_size=16).digest()


def step(
    models: Mapping[str, Model],
    learners: Learners,
    events: Iterable[Event],
    fingerprints: Iterable[bytes] | None = None,
    silent: bool = False,
) -> Result:
    """Apply events in order, under the model of each one's course.

    A caller that has the events' `fingerprints` already can pass them. A `silent` step changes
    the states in the same way, but builds no records.
    """
    events = list(events)
    result = Result()
    with SCRATCH:
        for event, mark in zip(events, fingerprints or map(fingerprint, events), strict=True):
            if event.learner_id in learners.erased:
                result.skipped += 1
            elif event.type == "erase":
                learners.erased.add(event.learner_id)
                for course_id in models:
                    learners.states.pop((course_id, event.learner_id), None)
                result.erasures.append(event.learner_id)
                if not silent:
                    result.records.append(report.erased(event, mark.hex()))
            elif mark in learners.seen:
                result.duplicates += 1
            else:
                try:
                    _apply(models, learners, event, mark, result, silent)
                except Rejection as rejection:
                    result.rejected.append((event, rejection))
    return result


def _apply(
    models: Mapping[str, Model],
    learners: Learners,
    event: Event,
    mark: bytes,
    result: Result,
    silent: bool,
) -> None:
    model, bits, item = interpret(models, event)
    if bits & SET_GOAL:
        model.tables.goal[:] = False
        model.tables.goal[[model.layout.skill_index[skill] for skill in event.goal or ()]] = True
    key = model.course.id, event.learner_id
    state = learners.states.get(key) or new_state(event.learner_id)
    outcome = transition(model.boxed, state, bits, item, model.groups.get(event.group, 0))
    learners.states[key] = model.packed[: outcome[0]].tobytes()
    learners.seen.add(mark)
    number = model.item_numbers[item] if bits & COUNTED else 0
    result.applied.append(Applied(event, mark, outcome[1], number, bits))
    if not silent:
        report.outcome(model, event, mark.hex(), bits, item, outcome, result.records)


def interpret(models: Mapping[str, Model], event: Event) -> tuple[Model, int, int]:
    """Check a response or a start against its course: the model, the event's bits and its item."""
    if event.course_id is None:
        raise Rejection("missing_field", "course_id: Field required")
    model = models.get(event.course_id)
    if model is None:
        raise Rejection("unknown_course", f"course_id: no course {event.course_id!r} is published")
    bits = APPLIED | BACKFILL if event.history else APPLIED
    if event.type == "start":
        if unknown := set(event.goal or ()).difference(model.layout.skill_ids):
            raise Rejection("unknown_skill", f"goal: the course has no skill {min(unknown)!r}")
        return model, bits | SET_GOAL * (event.goal is not None) | ASSESS * bool(event.assess), 0

    if event.item_id is None:
        raise Rejection("missing_field", "item_id: Field required")
    item = model.layout.item_index.get(event.item_id)
    if item is None:
        raise Rejection("unknown_item", f"item_id: the course has no item {event.item_id!r}")
    if event.dont_know:
        answer = BLANK
    elif event.hinted:
        answer = 0
    elif event.correct is not None:
        answer = RIGHT * event.correct
    elif event.score is not None:
        answer = RIGHT * (event.score >= model.course.pass_score)
    else:
        raise Rejection("missing_field", "correct: give true or false, or a score")
    if event.attempt and event.attempt > 1:
        return model, bits, item
    return model, bits | COUNTED | answer, item
