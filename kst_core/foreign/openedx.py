"""Open edX's tracking events: as its log file has them, as it emits them, and on its event bus."""

import re
from typing import Any

from msgspec import Struct

from kst_core.events import Rejection
from kst_core.foreign.statement import (
    NO_ANSWER,
    NO_LEARNER,
    NO_RESULT,
    Answer,
    Meaning,
    Name,
    Setting,
    Titled,
    as_attempt,
    as_name,
    as_time,
    as_title,
    derived_id,
    dig,
    learner_at,
    parse,
    shaped,
    share,
)

_PART = re.compile(r"_\d{1,9}_\d{1,9}$")  # the numbers of a response, and of an input in it
_CORRECT = {"correct": True, "incorrect": False, "partially-correct": False}


class _Check(Struct):
    problem_id: Name
    grade: float | None = None
    max_grade: float | None = None
    success: Any = None
    attempts: Any = None
    correct_map: dict[str, Any] | None = None


def whole_of(item_id: str) -> str | None:
    """The problem that an item is a part of, if its id has that form."""
    found = _PART.search(item_id)
    return item_id[: found.start()] if found else None


def without_preamble(line: bytes) -> bytes:
    """A line of the tracking log may begin with a time and the logger's name."""
    return line[max(line.find(b"{"), 0) :] if line[:1].isdigit() else line


def translate(document: Any, site: str) -> list[Meaning]:
    """A checked problem and, if it has several, its parts. `site` stands in for a missing host."""
    event = dig(document, "tracking_log") or document
    if not isinstance(name := dig(event, "event_type") or dig(event, "name"), str):
        raise Rejection("missing_field", "name: a tracking event has a name or an event_type")
    if name != "problem_check":
        return [NO_ANSWER]
    context = _parsed(event.get("context"))

    def about(field: str) -> Any:
        return event.get(field) or dig(context, field)

    if (about("event_source") or "server") != "server":  # the browser's copy has no result
        return [NO_ANSWER]
    check = shaped(_parsed(event.get("data") or event.get("event")), _Check)
    if not (user := about("username") or about("user_id")):
        return [NO_LEARNER]
    learner_id = learner_at(str(about("host") or site), str(user))
    time = as_time(event.get("timestamp") or event.get("time"), "timestamp")
    attempt, course = as_attempt(check.attempts), as_name(dig(context, "course_id"))
    problem = Titled(check.problem_id, as_title(dig(context, "module", "display_name")))

    def answer(item_id: str, verdict: Any, score: float | None = None) -> Meaning:
        if (correct := _CORRECT.get(str(verdict))) is None and score is None:
            return NO_RESULT
        setting = Setting([course], Titled(course)) if course else Setting()
        if item_id == problem.id:
            setting.title = problem.title
        else:
            setting.quiz, setting.whole = problem, problem.id
        event_id = derived_id(learner_id, item_id, attempt, correct, score, time)
        return Answer(event_id, learner_id, item_id, setting, correct, score, attempt, time)

    parts = [
        answer(problem.id + found[0], dig(marks, "correctness"))
        for input_id, marks in sorted((check.correct_map or {}).items())
        if (found := _PART.search(input_id))
    ]
    whole = answer(problem.id, check.success, share(check.grade, check.max_grade))
    return [whole, *parts] if len(parts) > 1 else [whole]


def _parsed(field: Any) -> Any:
    """The event bus holds JSON as text."""
    return parse(field) if isinstance(field, str) else field
