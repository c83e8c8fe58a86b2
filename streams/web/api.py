"""The routes that platforms call."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypedDict

import msgspec
from aiohttp import web
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json
from yarl import URL

from kst_core import limits
from kst_core.course import Id
from kst_core.engine.classes import ClassView, class_view
from kst_core.engine.reads import describe, next_item
from kst_core.errors import explain
from kst_core.events import Rejection
from streams import reads
from streams.agents.live_report import read_report
from streams.web.answers import ERASED, RETRY, Refusal, answer
from streams.web.history import HistoryPage, page_of
from streams.web.intake import Intake
from streams.web.reader import Reader
from streams.web.scope import scope_of, scoped

BATCH_EVENTS = 1000
BATCH_BYTES = 8 * 2**20
PAGE_EVENTS = 500
PageSize = Annotated[int, Field(ge=1, le=1000)]

_ID: TypeAdapter[str] = TypeAdapter(Id)
_TIME = TypeAdapter(datetime)
_PAGE_SIZE: TypeAdapter[int] = TypeAdapter(PageSize)


class ClassSize(TypedDict):
    class_id: str
    learners: int


class ClassList(TypedDict):
    classes: list[ClassSize]


class Api:
    def __init__(self, reader: Reader, intake: Intake) -> None:
        self._system = reader.system
        self._reader = reader
        self._intake = intake

    def routes(self) -> list[web.RouteDef]:
        course = "/v1/courses/{course:[^/]+}"  # the default pattern bars braces
        learner = course + "/learners/{learner:[^/]+}"
        # Each read has a twin with the ids in its query, because clients drop `.` and `..` from a
        # path, however they are escaped.
        twins = [
            (self.get_learner, learner, "/v1/learner"),
            (self.get_next, f"{learner}/next", "/v1/learner/next"),
            (self.get_history, f"{learner}/history", "/v1/learner/history"),
            (self.get_classes, f"{course}/classes", "/v1/classes"),
            (self.get_class, course + "/classes/{class:[^/]+}", "/v1/class"),
            (self.get_report, f"{course}/report", "/v1/report"),
        ]
        gets = (web.get(path, handler) for handler, *paths in twins for path in paths)
        return [web.post("/v1/events", self.post_events), *gets]

    @scoped
    async def post_events(self, request: web.Request) -> web.Response:
        body, scope = await request.read(), scope_of(request)
        if body.lstrip().startswith(b"["):
            replies = await self._intake.post(scope, _elements_of(body))
            return answer([{"status": status, **(own or {})} for status, own in replies])
        if len(body) > limits.RECORD_BYTES:
            message = f"an event may have at most {limits.RECORD_BYTES} bytes"
            raise Refusal(413, "too_large", message)
        [(status, reply)] = await self._intake.post(scope, [body])
        if reply is None:
            return web.Response(status=status)
        return answer(reply, status, RETRY if status == 202 else None)

    @scoped
    async def get_learner(self, request: web.Request) -> web.Response:
        learner, found = await find_learner(self._reader, request)
        return answer(describe(found.model, learner, found.state, time_in(request)))

    @scoped
    async def get_next(self, request: web.Request) -> web.Response:
        learner, found = await find_learner(self._reader, request)
        return answer(next_item(found.model, learner, found.state, time_in(request)))

    @scoped
    async def get_history(self, request: web.Request) -> web.Response:
        learner, (model, *_) = await find_learner(self._reader, request)
        limit = _valid(_PAGE_SIZE, "limit", request.query.get("limit") or PAGE_EVENTS)
        ledger = await self._reader.read(lambda: reads.ledger_of(self._system, model, learner))
        page = partial(page_of, model, learner, ledger, request.query.get("after") or None, limit)
        events, after = await self._reader.compute(page)
        query = {"course": model.id, "learner": learner, "after": after or "", "limit": f"{limit}"}
        following = str(URL("/v1/learner/history").with_query(query)) if after else None
        return answer(
            HistoryPage(learner_id=learner, course_id=model.id, events=events, next=following)
        )

    @scoped
    async def get_classes(self, request: web.Request) -> web.Response:
        course_id, scope = await course_in(self._reader, request), scope_of(request)
        scope.check_course(course_id)
        sizes = await self._reader.read(
            lambda: reads.class_sizes(self._system, course_id, scope.learner_prefix)
        )
        own = sorted(filter(scope.has_class, sizes))
        return answer(ClassList(classes=[ClassSize(class_id=c, learners=sizes[c]) for c in own]))

    @scoped
    async def get_class(self, request: web.Request) -> web.Response:
        system, scope = self._system, scope_of(request)
        course_id, class_id = await course_in(self._reader, request), id_in(request, "class")
        scope.check_class(course_id, class_id)
        at = time_in(request)

        async def read() -> ClassView:
            model = await system.catalog.model(await reads.latest_version(system, course_id))
            rows = await reads.read_class(system, course_id, class_id, at, scope.learner_prefix)
            return class_view(model.layout.skill_ids, rows)

        return answer(await self._reader.read(read))

    @scoped
    async def get_report(self, request: web.Request) -> web.Response:
        course_id = await course_in(self._reader, request)
        scope_of(request).check_whole_course(course_id)
        await self._reader.read(lambda: reads.latest_version(self._system, course_id))
        if report := await self._reader.read(lambda: read_report(self._system, course_id)):
            return web.Response(body=report + b"\n", content_type="application/json")
        message = "the course has no report yet; the first refit that finds answers makes one"
        raise Refusal(404, "no_report", message)


def id_in(request: web.Request, name: str) -> str:
    """An id from the path or, on routes that have none there, from the query."""
    return _valid(_ID, name, (request.match_info or request.query).get(name, ""))


async def course_in(reader: Reader, request: web.Request) -> str:
    """The course's own id, also if the request gives an alias."""
    return await reader.system.catalog.own_id(id_in(request, "course"))


def time_in(request: web.Request) -> datetime:
    """The time at which a read is made: `?at=`, or else now."""
    return _valid(_TIME, "at", request.query.get("at") or datetime.now(UTC))


async def find_learner(reader: Reader, request: web.Request) -> tuple[str, reads.Found]:
    """The learner whom a request names, if they are within its scope."""
    learner_id, course_id = id_in(request, "learner"), await course_in(reader, request)
    found = await reader.read(lambda: scope_of(request).find(reader.system, course_id, learner_id))
    if found.erased:
        raise Refusal(404, "erased", f"learner_id: {ERASED}")
    return found.learner_id, found


def _valid[T](kind: TypeAdapter[T], name: str, given: object) -> T:
    try:
        return kind.validate_python(given)
    except ValidationError as error:
        raise Rejection("invalid_field", f"{name}: {explain(error)}") from None


def _elements_of(array: bytes) -> list[bytes]:
    """Each element's bytes. An array with NaN in it is not strict JSON, and is written anew."""
    write: Callable[[Any], bytes]
    try:
        try:
            elements, write = msgspec.json.decode(array, type=list[msgspec.Raw]), bytes
        except msgspec.DecodeError, RecursionError:
            elements, write = from_json(array), to_json
    except ValueError as error:
        raise Rejection("invalid_json", f"Invalid JSON: {error}") from None
    if len(elements) > BATCH_EVENTS:
        raise Refusal(413, "too_large", f"an array may have at most {BATCH_EVENTS:,} events")
    return list(map(write, elements))
