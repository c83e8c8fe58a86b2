"""xAPI 1.0.3 statements, as the specification has them and as Moodle and Open edX send them."""

from typing import Any

from msgspec import Struct

from kst_core.events import Rejection
from kst_core.foreign.openedx import whole_of
from kst_core.foreign.statement import (
    NO_ANSWER,
    NO_LEARNER,
    NO_RESULT,
    Answer,
    Meaning,
    Name,
    Setting,
    Titled,
    Voiding,
    as_attempt,
    as_name,
    as_time,
    as_title,
    derived_id,
    dig,
    learner_at,
    shaped,
    share,
)

# By the last word of the verb's id. Open edX repeats each answer as `attempted`. Moodle's
# `completed` is a whole quiz, and its `scored` names a slot of one attempt, not a question.
_ANSWERS = {"answered", "evaluated", "responded"}
_VOIDED = "http://adlnet.gov/expapi/verbs/voided"
_ATTEMPT = "http://id.tincanapi.com/extension/attempt-id"
_ACTIVITIES = None, "Activity", "GroupActivity"  # the last is Open edX's problem of several parts
_COURSES, _QUIZZES = {"course"}, {"assessment", "lesson"}  # by the last word of the type's id
_SURROUNDINGS = 20


class _Account(Struct):
    homePage: str
    name: str | int


class _Actor(Struct):
    objectType: str | None = None
    account: _Account | None = None
    mbox: str | None = None
    mbox_sha1sum: str | None = None
    openid: str | None = None


class _Verb(Struct):
    id: str


class _Object(Struct):
    id: str | None = None
    objectType: str | None = None
    definition: Any = None


class _Statement(Struct):
    actor: _Actor
    verb: _Verb
    object: _Object
    id: Name | None = None
    timestamp: Any = None
    stored: Any = None
    result: Any = None
    context: Any = None


class _Score(Struct):
    raw: float | None = None
    min: float | None = None
    max: float | None = None
    scaled: float | None = None


class _Result(Struct):
    success: bool | None = None
    score: _Score | None = None


def translate(document: Any) -> tuple[str, Meaning]:
    """The statement's id, and what it means. Raises the `Rejection` of a malformed one."""
    statement = shaped(document, _Statement)
    learner_id, about = _learner_id(statement.actor), statement.object
    field = "timestamp" if statement.timestamp is not None else "stored"
    time = as_time(getattr(statement, field), field)
    if not about.id and about.objectType in (*_ACTIVITIES, "StatementRef"):
        raise Rejection("missing_field", "object.id: Field required")
    surroundings = _surroundings(statement.context)
    own_id = (statement.id or "").lower() or derived_id(
        learner_id,
        statement.verb.id,
        about.id,
        dig(about.definition, "extensions", _ATTEMPT),
        sorted(surroundings),
        [dig(statement.result, name) for name in ("success", "score", "response")],
        # Moodle makes a new registration each time that it sends a statement.
        time or dig(statement.context, "registration"),
    )
    if statement.verb.id == _VOIDED:
        if about.objectType != "StatementRef" or not (target := as_name(about.id)):
            raise Rejection("invalid_field", "object: a voiding statement needs a StatementRef")
        return own_id, Voiding(target.lower())
    if _last_word(statement.verb.id) not in _ANSWERS or about.objectType not in _ACTIVITIES:
        return own_id, NO_ANSWER
    if learner_id is None:
        return own_id, NO_LEARNER
    correct, score = _result(statement.result)
    if correct is None and score is None:
        return own_id, NO_RESULT
    assert about.id
    attempt = dig(about.definition, "extensions", _ATTEMPT)
    attempt = as_attempt(attempt or dig(statement.context, "extensions", _ATTEMPT))
    whole = whole_of(about.id)
    setting = Setting(
        within=list(surroundings),
        course=_first(surroundings, _COURSES),
        quiz=_first(surroundings, _QUIZZES),
        whole=whole if whole in surroundings else None,
        title=as_title(dig(about.definition, "name") or dig(about.definition, "description")),
    )
    if setting.whole and not setting.quiz:
        setting.quiz = _titled(setting.whole, surroundings[setting.whole])
    return own_id, Answer(own_id, learner_id, about.id, setting, correct, score, attempt, time)


def _learner_id(actor: _Actor) -> str | None:
    """The actor's learner id. None for a group, whose answer is no one learner's."""
    if actor.objectType == "Group":
        return None
    if (account := actor.account) and account.homePage and account.name != "":
        return learner_at(account.homePage, str(account.name))
    if mailbox := (actor.mbox or "").removeprefix("mailto:"):
        return f"mailto:{mailbox}"
    if actor.mbox_sha1sum:
        return f"sha1:{actor.mbox_sha1sum.lower()}"
    if actor.openid:
        return actor.openid
    raise Rejection("missing_field", "actor: needs an account, mbox, mbox_sha1sum or openid")


def _result(given: Any) -> tuple[bool | None, float | None]:
    """Points outrank `scaled`, which Moodle stretches from −1 to 1."""
    if not given:  # PHP writes an empty object as []
        return None, None
    try:
        result = shaped(
            {"success": dig(given, "success"), "score": dig(given, "score") or None}, _Result
        )
    except Rejection as why:
        raise Rejection(why.reason, f"result: {why}") from None
    if not (score := result.score):
        return result.success, None
    if score.raw is None or score.max is None:
        return result.success, share(score.scaled, 1)
    return result.success, share(score.raw, score.max, score.min)


def _surroundings(context: Any) -> dict[str, Any]:
    """The definition of each activity that holds the object, by its id."""
    found = {}
    for relation in "parent", "grouping":
        given = dig(context, "contextActivities", relation)
        for activity in given[:_SURROUNDINGS] if isinstance(given, list) else [given]:
            if name := as_name(dig(activity, "id")):
                found[name] = activity.get("definition")
    return found


def _first(activities: dict[str, Any], types: set[str]) -> Titled | None:
    for name, definition in activities.items():
        if isinstance(kind := dig(definition, "type"), str) and _last_word(kind) in types:
            return _titled(name, definition)
    return None


def _titled(name: str, definition: Any) -> Titled:
    return Titled(name, as_title(dig(definition, "name")))


def _last_word(address: str) -> str:
    return address.rpartition("/")[2]
