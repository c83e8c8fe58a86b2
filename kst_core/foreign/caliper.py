"""Caliper 1.1 and 1.2 events. An answer is a GradeEvent, whose actor is often a program."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from kst_core.events import Rejection
from kst_core.foreign.statement import (
    NO_ANSWER,
    NO_LEARNER,
    NO_RESULT,
    Answer,
    Meaning,
    PassedOver,
    Setting,
    Titled,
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

VERSIONS = [f"http://purl.imsglobal.org/ctx/caliper/v1p{minor}" for minor in (1, 2)]


class _Envelope(Struct):
    sensor: str
    dataVersion: str
    data: list[dict[str, Any]]


class _Score(Struct):
    scoreGiven: float | None = None
    maxScore: float | None = None
    resultScore: float | None = None
    maxResultScore: float | None = None


def translate_envelope(document: Any) -> list[Meaning]:
    envelope = shaped(document, _Envelope)
    if not envelope.dataVersion.replace("https:", "http:").startswith(tuple(VERSIONS)):
        raise Rejection("unknown_version", f"dataVersion: should be {' or '.join(VERSIONS)}")
    entities = (e for own in envelope.data for e in (own, own.get("generated"), own.get("object")))
    described = {name: e for e in entities if (name := as_name(dig(e, "id")))}
    return [translate(event, envelope.sensor, described) for event in envelope.data]


def translate(event: Any, site: str, described: Mapping[str, Any] | None = None) -> Meaning:
    """`site` is the sender. An event may give only the id of an entity that is `described`."""

    def entity(*places: Any) -> Any:
        given = [(described or {}).get(p, p) if isinstance(p, str) else p for p in places if p]
        return next((own for own in given if isinstance(own, dict)), given[0] if given else None)

    if not isinstance(dig(event, "type"), str):
        raise Rejection("missing_field", "type: Field required")
    if event["type"] != "GradeEvent":
        return NO_ANSWER
    time = as_time(event.get("eventTime"), "eventTime")
    # Open edX nests the score, and keeps the attempt's fields among its extensions.
    marks = entity(dig(event, "generated", "score"), event.get("generated"))
    attempt = entity(event.get("object"), dig(marks, "attempt"))
    learner, item, number, holder = (
        dig(attempt, name) or dig(attempt, "extensions", name)
        for name in ("assignee", "assignable", "count", "isPartOf")
    )
    if not (learner_id := _id(learner)):
        return NO_LEARNER
    if not (item_id := _id(item := entity(item))):
        return PassedOver("no item")
    if not _is_global(learner_id):
        learner_id = learner_at(_id(event.get("edApp")) or site, learner_id)
    points = shaped(marks if isinstance(marks, dict) else {}, _Score)
    score = share(points.scoreGiven, points.maxScore)
    score = share(points.resultScore, points.maxResultScore) if score is None else score
    correct = {"True": True, "False": False}.get(str(dig(marks, "extensions", "success")))
    if correct is None and score is None:
        return NO_RESULT

    group, quiz = entity(event.get("group")), entity(dig(item, "isPartOf"))
    course = group or (holder if dig(holder, "type") == "CourseOffering" else None)
    around = quiz, dig(quiz, "isPartOf"), holder, group, dig(group, "subOrganizationOf")
    in_quiz = dig(item, "type") == "AssessmentItem"
    setting = Setting(
        within=[name for own in around if (name := as_name(_id(own)))],
        course=_titled(course),
        quiz=_titled(quiz) if in_quiz else None,
        whole=as_name(_id(quiz)) if in_quiz else None,
        title=as_title(dig(item, "name")),
    )
    number = as_attempt(number)
    event_id = (as_name(event.get("id")) or "").lower().removeprefix("urn:uuid:") or derived_id(
        learner_id, item_id, _id(attempt), number, correct, score, time
    )
    return Answer(event_id, learner_id, item_id, setting, correct, score, number, time)


def _id(entity: Any) -> str | None:
    name = entity.get("id") if isinstance(entity, dict) else entity
    return name if isinstance(name, str) else None


def _titled(entity: Any) -> Titled | None:
    name = as_name(_id(entity))
    return Titled(name, as_title(dig(entity, "name"))) if name else None


def _is_global(learner_id: str) -> bool:
    """Whether no other site can have the same id for someone else."""
    try:
        address = urlsplit(learner_id)
    except ValueError:
        return False
    return bool(address.scheme and address.netloc) or learner_id.startswith(
        ("urn:uuid:", "mailto:")
    )
