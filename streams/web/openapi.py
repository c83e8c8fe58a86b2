"""The OpenAPI document, with its schemas taken from the types that the routes read and write."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import TypeAdapter

from kst_core import limits
from kst_core.course import Id
from kst_core.engine.classes import ClassView
from kst_core.engine.reads import LearnerView
from kst_core.events import Event
from kst_core.records import Recommendation
from streams.agents.live_report import LiveReport
from streams.schemas import Json, schema_of
from streams.web.answers import Problem
from streams.web.api import BATCH_EVENTS, PAGE_EVENTS, ClassList, PageSize
from streams.web.history import HistoryPage
from streams.web.intake import Duplicate
from streams.web.statements import VERSION_HEADER

_SCHEMAS = "#/components/schemas/"
_EXAMPLE = {
    "event_id": "e-81",
    "learner_id": "ada",
    "course_id": "fractions",
    "item_id": "q1",
    "correct": True,
}
_AT = "The time of the read, in ISO 8601 or epoch seconds or milliseconds. The default is now."
_Parameter = tuple[str, str, Json]
_TIME: _Parameter = "at", _AT, {"type": "string"}
_PAGING: list[_Parameter] = [
    ("after", "Where the page begins, as the page before gave it in `next`.", {"type": "string"}),
    (
        "limit",
        "The most events in a page.",
        TypeAdapter(PageSize).json_schema() | {"default": PAGE_EVENTS},
    ),
]
_PLATFORMS: list[Json] = [{"token": []}, {"basic": []}, {}]
_LEARNER = "/v1/courses/{course}/learners/{learner}"
_NO_LEARNER = "No such course, or the learner was erased."


class _Read(NamedTuple):
    """A route with its ids in the path, and its twin with them in the query."""

    name: str
    path: str
    twin: str
    kind: type
    summary: str
    not_found: str
    options: Sequence[_Parameter] = ()


_READS = [
    _Read(
        "getLearner",
        _LEARNER,
        "/v1/learner",
        LearnerView,
        "Mastery per skill, knowledge state, fringes and phase.",
        _NO_LEARNER,
        [_TIME],
    ),
    _Read(
        "getNext",
        f"{_LEARNER}/next",
        "/v1/learner/next",
        Recommendation,
        "The current recommendation; for a new learner, the first item.",
        _NO_LEARNER,
        [_TIME],
    ),
    _Read(
        "getHistory",
        f"{_LEARNER}/history",
        "/v1/learner/history",
        HistoryPage,
        "The learner's events in order of time, each with how many skills were known after it.",
        _NO_LEARNER,
        _PAGING,
    ),
    _Read(
        "getClasses",
        "/v1/courses/{course}/classes",
        "/v1/classes",
        ClassList,
        "The classes that the token may read, with their sizes.",
        "No such course.",
    ),
    _Read(
        "getClass",
        "/v1/courses/{course}/classes/{class}",
        "/v1/class",
        ClassView,
        "Every learner of a class, and how many have each status on each skill.",
        "No such course. A class that nobody is in is empty.",
        [_TIME],
    ),
    _Read(
        "getReport",
        "/v1/courses/{course}/report",
        "/v1/report",
        LiveReport,
        "What the answers up to the last refit say about items, skills and prerequisites.",
        "No such course, or it has no report yet.",
    ),
]


def document() -> Json:
    types = Duplicate, Problem, *(read.kind for read in _READS)
    _, schemas = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types],
        ref_template=_SCHEMAS + "{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "kst-tutor", "version": "1"},
        "security": [{"token": []}, {}],
        "paths": {
            "/v1/events": _post_events(),
            **{read.path: _get(read, read.name, "path") for read in _READS},
            **{read.twin: _get(read, f"{read.name}ByQuery", "query") for read in _READS},
            "/xapi/statements": _statements(),
            "/xapi/about": _probe("getXapiAbout", "The versions of xAPI that are taken."),
            "/caliper": _caliper(),
            "/health": _probe("getHealth", "The worker is alive.", "It has stalled."),
            "/ready": _probe("getReady", "The worker is processing.", "It is starting or paused."),
            "/metrics": _probe("getMetrics", "Metrics in Prometheus's text format."),
        },
        "components": {
            "schemas": {Event.__name__: schema_of(Event), "Reply": _reply(), **schemas["$defs"]},
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": (
                        "KST_TUTOR_TOKEN, or what `kst-tutor token` has signed with it. Required "
                        "whenever it is set."
                    ),
                },
                "basic": {
                    "type": "http",
                    "scheme": "basic",
                    "description": "Any user name, with a token as the password.",
                },
            },
        },
    }


def _post_events() -> Json:
    event = _reference(Event)
    events = {"type": "array", "items": event, "maxItems": BATCH_EVENTS}
    body = {"schema": {"oneOf": [event, events]}, "example": _EXAMPLE}
    replies = {"type": "array", "items": {"$ref": _SCHEMAS + "Reply"}}
    applied = {
        "description": (
            "The event's recommendation or, for a duplicate, the current one. For an array, a "
            "reply to each event."
        ),
        "content": {
            "application/json": {
                "schema": {"anyOf": [_reference(Duplicate), _reference(Recommendation), replies]}
            }
        },
    }
    return {
        "post": {
            "operationId": "postEvent",
            "summary": "Publish an event, or an array in order, and wait until that is committed.",
            "requestBody": {"required": True, "content": {"application/json": body}},
            "responses": {
                "200": applied,
                "202": _response("Stored, but not applied yet. Retry with the same id.", Problem),
                "204": _response("Committed. An erasure or a history event has no recommendation."),
                "410": _response("The learner was erased.", Problem),
                "413": _response("The body is too large, or the array too long.", Problem),
                **_failures(),
            },
        }
    }


def _statements() -> Json:
    statement = _foreign("An xAPI 1.0.3 statement.", "actor", "verb", "object")
    uuid = {"type": "string", "format": "uuid"}
    version = {"name": VERSION_HEADER, "in": "header", "schema": {"type": "string"}}
    named = {"name": "statementId", "in": "query", "required": True, "schema": uuid}
    ids = {"application/json": {"schema": {"type": "array", "items": uuid}}}
    stored = {"200": {"description": "Kafka has them. These are their ids.", "content": ids}}
    return {
        "parameters": [version],
        "post": _sent("postStatements", _one_or_more(statement), stored),
        "put": _sent("putStatement", statement, {"204": _response("Kafka has it.")})
        | {"parameters": [named]},
    }


def _caliper() -> Json:
    envelope = _foreign("A Caliper 1.1 or 1.2 envelope.", "sensor", "dataVersion", "data")
    ping = _probe("pingCaliper", "The versions of Caliper that are taken.")["get"]
    return {
        "post": _sent("postCaliper", _one_or_more(envelope), {"200": _response("Kafka has it.")}),
        "get": ping | {"security": _PLATFORMS},
    }


def _foreign(description: str, *required: str) -> Json:
    return {"description": description, "type": "object", "required": list(required)}


def _one_or_more(schema: Json) -> Json:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": limits.STATEMENTS}]}


def _sent(name: str, schema: Json, success: Json) -> Json:
    return {
        "operationId": name,
        "summary": "Take the answers that a platform reports, and pass over the rest.",
        "security": _PLATFORMS,
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
        "responses": {
            **success,
            "400": _response("Something in it is malformed. Nothing was stored.", Problem),
            "413": _response("The body is too large, or has too many statements.", Problem),
            **_failures(),
        },
    }


def _reply() -> Json:
    def having(*statuses: int) -> Json:
        return {"properties": {"status": {"enum": list(statuses)}}}

    return {
        "description": "What one event of an array would have been answered, with that `status`.",
        "type": "object",
        "required": ["status"],
        "oneOf": [
            having(200) | {"anyOf": [_reference(Duplicate), _reference(Recommendation)]},
            having(204),
            having(202, 403, 410, 422, 503) | _reference(Problem),
        ],
    }


def _get(read: _Read, name: str, place: str) -> Json:
    ids = (_id(part, place) for part in re.findall(r"{(\w+)}", read.path))
    options = (
        {"name": option, "in": "query", "description": meaning, "schema": schema}
        for option, meaning, schema in read.options
    )
    return {
        "get": {
            "operationId": name,
            "summary": read.summary,
            "parameters": [*ids, *options],
            "responses": {
                "200": _response("As of the last commit.", read.kind),
                "404": _response(read.not_found, Problem),
                **_failures(),
            },
        }
    }


def _id(name: str, place: str) -> Json:
    return {"name": name, "in": place, "required": True, "schema": TypeAdapter(Id).json_schema()}


def _probe(name: str, good: str, bad: str | None = None) -> Json:
    responses = {"200": _response(good)} | ({"503": _response(bad)} if bad else {})
    return {"get": {"operationId": name, "summary": good, "security": [], "responses": responses}}


def _failures() -> Json:
    return {
        "401": _response("The token is missing, wrong or expired.", Problem),
        "403": _response("Outside the token's scope or, with none set, another origin.", Problem),
        "422": _response("Bad input. The message names the field.", Problem),
        "503": _response("An outage, or Redis is being rebuilt. Retry.", Problem),
    }


def _response(description: str, kind: type | None = None) -> Json:
    content = {"content": {"application/json": {"schema": _reference(kind)}}} if kind else {}
    return {"description": description, **content}


def _reference(kind: type) -> Json:
    return {"$ref": _SCHEMAS + kind.__name__}
