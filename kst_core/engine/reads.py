"""A stored state, read without changing it.

Each read takes the time `at` which it is made. The default is that of the learner's latest event.
"""

from datetime import datetime
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from kst_core.compiled.jit import Rows
from kst_core.engine.model import Model
from kst_core.engine.outputs import PHASES, STATUSES, recommendation_columns
from kst_core.events import as_datetime, fingerprint, with_zone
from kst_core.records import Phase, Recommendation, RecordColumns, Status
from kst_core.state.codec import new_state
from kst_core.state.fields import HEADER, INFERRED, LEARNING, READY, STRUGGLING
from kst_core.state.ledger import ENTRY, READ, START, Entries


class SkillView(TypedDict):
    status: Status
    p_known: float
    mastery: float
    mastered: bool
    granted: bool
    attempts: int
    kst_probability: float


class LearnerView(TypedDict):
    """`state` is the known skills, and `outer_fringe` is what can be learned now."""

    learner_id: str
    course_id: str
    seq: int
    model_version: int
    phase: Phase
    goal: list[str]
    skills: dict[str, SkillView]
    state: list[str]
    probability: float
    inner_fringe: list[str]
    outer_fringe: list[str]
    arm: NotRequired[str]


class Standing(NamedTuple):
    """Where a learner stands. `skills` has a `kernels.SKILL` row for each skill."""

    seq: int
    phase: Phase
    skills: Rows
    probability: float


class _Present(NamedTuple):
    """A learner as the present model sees them. It may, say, have ended their assessment."""

    state: bytes
    seq: int
    results: Rows


def next_item(
    model: Model, learner_id: str, state: bytes | None, at: datetime | None = None
) -> Recommendation:
    """What to ask now. Its `event_id` is empty, and its `occurred_at` is the latest event's."""
    model = model.for_learner(learner_id)
    _, seq, results = _present(model, learner_id, state, at)
    seconds = float(np.frombuffer(state, HEADER, 1)["time"][0]) if state else 0.0
    time = as_datetime(seconds) if seconds else None
    about = {
        "id": f"current-{fingerprint(learner_id, f'{model.version}:{seq}:{model.id}').hex()}-r",
        "event_id": "",
        "learner_id": learner_id,
        "course_id": model.id,
        "seq": seq,
        "model_version": model.version,
        "occurred_at": time,
    }
    if model.arm is not None:
        about["arm"] = model.arm
    columns = recommendation_columns(model, results) | {k: [v] for k, v in about.items()}
    [record] = RecordColumns("recommendation", [0], columns).dicts()
    return cast(Recommendation, record)


def standing(
    model: Model,
    learner_id: str,
    state: bytes | None,
    at: datetime | None = None,
) -> Standing:
    model = model.for_learner(learner_id)
    state, seq, results = _present(model, learner_id, state, at)
    return Standing(seq, PHASES[results["phase"][0]], *model.workspace.survey(state))


def _skill_view(
    status: Status,
    p_known: float,
    mastery: float,
    mastered: bool,
    granted: bool,
    attempts: int,
    kst_probability: float,
) -> SkillView:
    return {
        "status": status,
        "p_known": p_known,
        "mastery": mastery,
        "mastered": mastered,
        "granted": granted,
        "attempts": attempts,
        "kst_probability": kst_probability,
    }


def describe(
    model: Model, learner_id: str, state: bytes | None, at: datetime | None = None
) -> LearnerView:
    seq, phase, skills, probability = standing(model, learner_id, state, at)
    known, named = skills["in_state"].nonzero()[0].tolist(), model.skills_named
    inner, outer = model.structure.fringes(known)
    if known == (skills["status"] >= INFERRED).nonzero()[0].tolist() and not model.structure.states:
        outer = np.isin(skills["status"], (READY, LEARNING, STRUGGLING)).nonzero()[0].tolist()
    numbers = "p_known", "mastery", "mastered", "granted", "attempts", "kst_probability"
    columns = STATUSES[skills["status"]].tolist(), *(skills[name].tolist() for name in numbers)
    view: LearnerView = {
        "learner_id": learner_id,
        "course_id": model.id,
        "seq": seq,
        "model_version": model.version,
        "phase": phase,
        "goal": named(skills["goal"].nonzero()[0].tolist()),
        "skills": dict(
            zip(model.layout.skill_ids, map(_skill_view, *columns, strict=True), strict=True)
        ),
        "state": named(known),
        "probability": probability,
        "inner_fringe": named(inner),
        "outer_fringe": named(outer),
    }
    if (arm := model.for_learner(learner_id).arm) is not None:
        view["arm"] = arm
    return view


def _present(model: Model, learner_id: str, state: bytes | None, at: datetime | None) -> _Present:
    entry = np.zeros(1, ENTRY)
    entry["kind"] = START
    entry["flags"], entry["time"] = READ, at.timestamp() if (at := with_zone(at)) else 0.0
    [state], folded = model.workspace.fold(
        [state or new_state(learner_id)], [0], Entries(entry, {})
    )
    return _Present(state, int(entry["seq"][0]), folded.results)
