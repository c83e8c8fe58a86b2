"""What the tutor publishes."""

from datetime import datetime
from typing import Literal

import orjson
from typing_extensions import TypedDict

Phase = Literal["assessment", "practice", "complete"]
Ending = Literal["converged", "question_cap", "exhausted"]


class _AboutLearner(TypedDict):
    id: str
    event_id: str
    learner_id: str


class _AboutCourse(_AboutLearner):
    course_id: str
    seq: int
    model_version: int


class Mastery(_AboutCourse):
    """One counted response's effect on one skill."""

    type: Literal["mastery"]
    item_id: str
    skill_id: str
    correct: bool
    occurred_at: datetime | None
    attempts: int
    p_correct: float
    mastery_before: float
    mastery: float
    mastered: bool
    kst_probability: float


class Recommendation(_AboutCourse):
    """The item to ask next."""

    type: Literal["recommendation"]
    phase: Phase
    item_id: str | None
    score: float | None
    reason: str
    alternatives: list[str]


class Convergence(_AboutCourse):
    """The end of an assessment, and the state in which it places the learner."""

    type: Literal["convergence"]
    reason: Ending
    questions: int
    probability: float
    state: list[str]
    entropy: float
    inner_fringe: list[str]
    outer_fringe: list[str]


class GoalMastered(_AboutCourse):
    """A goal, or the whole course, is complete."""

    type: Literal["goal_mastered"]
    goal: list[str]


class Erased(_AboutLearner):
    """The learner is gone: subscribers should delete their copies too."""

    type: Literal["erased"]


class Rejected(TypedDict):
    """An input that could not be applied. `original` is base64, cut at 64 kB."""

    type: Literal["rejected"]
    id: str
    reason: str
    message: str
    partition: int
    offset: int
    original: str


Record = Mastery | Recommendation | Convergence | GoalMastered | Erased

_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


def encode(record: object) -> bytes:
    """orjson leaves kilobytes of slack behind its output. Cutting the newline off sheds them."""
    return orjson.dumps(record, None, _OPTIONS)[:-1]
