"""A class as its teacher needs it: every learner, and every skill's statuses counted."""

from datetime import datetime
from typing import NamedTuple, TypedDict

import numpy as np

from kst_core.compiled.jit import Bytes
from kst_core.engine.model import Model
from kst_core.engine.outputs import STATUSES
from kst_core.engine.reads import standing
from kst_core.events import as_datetime
from kst_core.records import Phase, Status
from kst_core.state.codec import header_reader
from kst_core.state.fields import DUE, INFERRED, STRUGGLING

_read_answered = header_reader("answered")


class Member(TypedDict):
    """`known` is a count of skills, and `last_active` is the time of the latest answer."""

    learner_id: str
    phase: Phase
    goal: list[str]
    known: int
    struggling: list[str]
    due: list[str]
    last_active: datetime | None


class ClassView(TypedDict):
    """`skills` has, for each skill and status, how many of the learners have it."""

    learners: list[Member]
    skills: dict[str, dict[Status, int]]


class Row(NamedTuple):
    """One learner of a class. `statuses` has an index into STATUSES for each of the skills."""

    member: Member
    skill_ids: list[str]
    statuses: Bytes


def class_row(model: Model, learner_id: str, state: bytes | None, at: datetime | None) -> Row:
    _, phase, skills, _ = standing(model, learner_id, state, at)
    statuses, named = skills["status"].astype(np.uint8), model.skills_named
    [answered] = _read_answered(state)
    member = Member(
        learner_id=learner_id,
        phase=phase,
        goal=named(skills["goal"].nonzero()[0].tolist()),
        known=int(np.count_nonzero(statuses >= INFERRED)),
        struggling=named((statuses == STRUGGLING).nonzero()[0].tolist()),
        due=named((statuses == DUE).nonzero()[0].tolist()),
        last_active=as_datetime(answered) if answered else None,
    )
    return Row(member, model.layout.skill_ids, statuses)


def class_view(skill_ids: list[str], rows: list[Row]) -> ClassView:
    """While a new version of the course reaches one partition after another, a row may have other
    skills than these. It counts towards those that it has."""
    counts, place = np.zeros((len(skill_ids) + 1, len(STATUSES)), int), dict[str, int]()
    for row in rows:
        places = np.arange(len(skill_ids))
        if row.skill_ids != skill_ids:
            place = place or {skill: n for n, skill in enumerate(skill_ids)}
            places = np.array([place.get(skill, -1) for skill in row.skill_ids])
        counts[places, row.statuses] += 1
    names = STATUSES.tolist()
    skills = zip(skill_ids, counts[:-1].tolist(), strict=True)
    return ClassView(
        learners=sorted((row.member for row in rows), key=lambda member: member["learner_id"]),
        skills={skill: dict(zip(names, own, strict=True)) for skill, own in skills},
    )
