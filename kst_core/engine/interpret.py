"""From an event to its ledger entry, checked against the course."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, NoReturn, cast

from kst_core.engine.model import Model
from kst_core.events import Fields, Rejection
from kst_core.grading import is_counted, is_right, score_of
from kst_core.logic import LOGIC
from kst_core.state import ledger
from kst_core.state.fields import NO_ITEM
from kst_core.state.ledger import (
    ASSESS,
    BACKFILL,
    BLANK,
    COUNTED,
    DETAILED,
    FULL_SCORE,
    HINTED,
    LEVEL_UNIT,
    RIGHT,
    SCORED,
    SET_GOAL,
    SET_LEVEL,
    UNTIMED,
    Details,
)

_SETTINGS = {
    "goal": SET_GOAL,
    "classes": ledger.SET_CLASSES,
    "require_tags": ledger.SET_REQUIRED,
    "exclude_tags": ledger.SET_EXCLUDED,
}
_BARE = {
    "reset": ledger.RESET,
    "refold": ledger.REFOLD,
    "handover": ledger.HANDOVER,
    "transfer": ledger.MERGE,
}


class Meaning(NamedTuple):
    """The fields of an entry that depend on the type of its event."""

    flags: int
    kind: int
    item: int = NO_ITEM
    score: int = 0


def check(models: Mapping[str, Model], event: Fields) -> None:
    """Raise the `Rejection` that `step` would give the event, whoever its learner is."""
    if event.get("type") != "erase":
        course_id = event.get("course_id") or ""
        interpret(models.get(course_id) or no_course(course_id), event)


def interpret(model: Model, event: Fields, logic: int = LOGIC) -> tuple[int, int, int, int]:
    """The event's `Meaning`. That of a response is a plain tuple, which is quicker to make."""
    get = event.get
    if (kind := get("type", "response")) == "response":
        item = _number(model.item_numbers, get("item_id"), "item")
        flags, score = _result(model, event)
        flags |= COUNTED if is_counted(get("attempt")) else 0
        flags |= BACKFILL if get("history") else 0
        return flags, ledger.RESPONSE, item, score
    flags, *rest = _start(model, event, logic) if kind == "start" else _other(model, event, kind)
    flags |= UNTIMED * bool(get("untimed"))
    if get("history") and (logic == 1 or kind not in ("start", "skip")):
        flags |= BACKFILL
    return Meaning(flags, *rest)


def details_of(start: Fields, logic: int) -> Details:
    names = _SETTINGS if logic > 1 else ["goal"]
    return cast(Details, {name: start[name] for name in names if start.get(name) is not None})


def no_course(course_id: str) -> NoReturn:
    _required(course_id or None, "course_id")
    raise Rejection("unknown_course", f"course_id: no course {course_id!r} is published")


def _result(model: Model, event: Fields) -> tuple[int, int]:
    """The flags and the score that say how an answer went."""
    get = event.get
    return _graded(
        get("correct"), get("score"), get("hinted"), get("dont_know"), model.course.pass_score
    )


@lru_cache(maxsize=1024)
def _graded(
    correct: bool | None,
    score: float | None,
    hinted: bool | None,
    blank: bool | None,
    pass_score: float,
) -> tuple[int, int]:
    right = is_right(correct, score, hinted, blank, pass_score)
    if right is None:
        raise Rejection("missing_field", "correct: give true or false, or a score")
    flags = RIGHT if right else 0
    if hinted or blank:
        flags |= (BLANK if blank else 0) | (HINTED if hinted else 0)
    elif correct is None:
        flags |= SCORED
    return flags, round(score_of(correct, score) * FULL_SCORE)


def _start(model: Model, event: Fields, logic: int) -> Meaning:
    if unknown := set(event.get("goal") or ()).difference(model.skill_numbers):
        raise Rejection("unknown_skill", f"goal: the course has no skill {min(unknown)!r}")
    flags = sum(map(_SETTINGS.__getitem__, details_of(event, logic)))
    flags |= DETAILED * bool(flags) | ASSESS * bool(event.get("assess"))
    count = (event.get("count") or 0) * (logic > 1)
    if logic > 1 and (level := event.get("level")) is not None:
        return Meaning(flags | SET_LEVEL, ledger.START, round(level * LEVEL_UNIT), count)
    return Meaning(flags, ledger.START, NO_ITEM, count)


def _other(model: Model, event: Fields, kind: str) -> Meaning:
    """The target of an amendment or a void is looked up later, in the learner's ledger."""
    get = event.get
    match kind:
        case "skip":
            return Meaning(0, ledger.SKIP, _number(model.item_numbers, get("item_id"), "item"))
        case "override":
            skill = _number(model.skill_numbers, get("skill_id"), "skill")
            return Meaning(RIGHT * _required(get("known"), "known"), ledger.OVERRIDE, skill)
        case "amend":
            _required(get("target"), "target")
            flags, score = _result(model, event)
            return Meaning(flags, ledger.AMEND, NO_ITEM, score)
        case "void" if get("target") is None and get("every_answer_to") is not None:
            item = _number(model.item_numbers, get("every_answer_to"), "item")
            return Meaning(0, ledger.VOID_ITEM, item)
        case "void":
            _required(get("target"), "target")
            return Meaning(0, ledger.VOID)
        case "merge" | "refusal":
            other = _required(get("from_learner"), "from_learner")
            if other == event["learner_id"] or kind == "refusal":
                message = "a learner cannot be merged into themselves, directly or in a circle"
                raise Rejection("circular_merge", f"from_learner: {message}")
            return Meaning(0, ledger.MERGE)
    return Meaning(0, _BARE[kind])


def _number(numbers: Mapping[str, int], name: str | None, what: str) -> int:
    if (number := numbers.get(name or "")) is None:
        _required(name, f"{what}_id")
        raise Rejection(f"unknown_{what}", f"{what}_id: the course has no {what} {name!r}")
    return number


def _required[T](value: T | None, field: str) -> T:
    if value is None:
        raise Rejection("missing_field", f"{field}: Field required")
    return value
