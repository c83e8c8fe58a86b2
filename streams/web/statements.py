"""The routes by which platforms send xAPI statements and Caliper envelopes.

A request is answered once Kafka has its events. A malformed or forbidden statement refuses the
whole request, as xAPI requires, and nothing of it is stored.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import partial
from typing import Any

from aiohttp import web

from kst_core import limits
from kst_core.events import Rejection
from kst_core.foreign import caliper, xapi
from kst_core.foreign.statement import Meaning, Voiding, parse
from streams.bridges.gateway import Gateway
from streams.telemetry.metrics import Metrics
from streams.web.answers import Refusal, answer
from streams.web.reader import Reader
from streams.web.scope import Forbidden, Scope, scope_of, scoped

VERSION_HEADER, VERSION = "X-Experience-API-Version", "1.0.3"
_AT_ONCE = 2
_VERSIONS = re.compile(r"1\.0(\.\d+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(eq=False)
class _Group:
    meanings: list[Meaning]


class Statements:
    def __init__(self, reader: Reader, gateway: Gateway, metrics: Metrics) -> None:
        self._reader, self._gateway, self._metrics = reader, gateway, metrics
        self._timeout = reader.system.settings.http_timeout
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._gathering: dict[Scope, _Group] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/xapi/statements", self.post_statements),
            web.put("/xapi/statements", self.put_statement),
            web.get("/xapi/about", self.about),
            web.post("/caliper", self.post_envelopes),
            web.get("/caliper", self.ping),
        ]

    @scoped
    async def post_statements(self, request: web.Request) -> web.Response:
        translated = _each(await _xapi_body(request), _statement)
        await self._submit(request, [meaning for _, meaning in translated])
        return answer([statement_id for statement_id, _ in translated])

    @scoped
    async def put_statement(self, request: web.Request) -> web.Response:
        statement, named = await _xapi_body(request), request.query.get("statementId", "").lower()
        if not _UUID.fullmatch(named):
            raise Refusal(400, "invalid_field", "statementId: should be a UUID")
        if not isinstance(statement, dict):
            raise Refusal(400, "invalid_field", "PUT takes one statement; POST an array")
        if str(statement.get("id") or named).lower() != named:
            raise Refusal(400, "invalid_field", "id: should be the same as statementId")
        [(_, meaning)] = _each(statement | {"id": named}, _statement)
        await self._submit(request, [meaning])
        return web.Response(status=204)

    async def about(self, _: web.Request) -> web.Response:
        return answer({"version": [VERSION]})

    @scoped
    async def post_envelopes(self, request: web.Request) -> web.Response:
        """Open edX sends its batches as an array of envelopes."""
        envelopes = _each(_parsed(await request.read()), _envelope)
        _check_count(meanings := [meaning for own in envelopes for meaning in own])
        await self._submit(request, meanings)
        return web.Response()

    @scoped
    async def ping(self, request: web.Request) -> web.Response:
        return answer({"versions": caliper.VERSIONS, "maxPayloadSize": request.client_max_size})

    async def _submit(self, request: web.Request, meanings: list[Meaning]) -> None:
        """A search for what was voided may outlast its request. It runs on, and a retry waits."""
        scope = scope_of(request)
        if not any(isinstance(own, Voiding) for own in meanings):
            with suppress(Forbidden):  # which may be another request's fault
                return await self._submit_with_others(scope, meanings)
        key = scope, request.path_qs, await request.read()
        await self._reader.shared(key, 0, partial(self._pass_on, scope, meanings))

    async def _submit_with_others(self, scope: Scope, meanings: list[Meaning]) -> None:
        """Requests of one scope that wait for a turn share it, and so their round trips."""
        group = self._gathering.get(scope)
        if group is None or len(group.meanings) + len(meanings) > limits.STATEMENTS:
            group = self._gathering[scope] = _Group([])
        group.meanings += meanings

        async def submit() -> None:
            try:
                await asyncio.wait_for(self._turns.acquire(), self._timeout)
            finally:
                if self._gathering.get(scope) is group:
                    del self._gathering[scope]
            try:
                await self._pass_on(scope, group.meanings)
            finally:
                self._turns.release()

        await self._reader.shared(group, 0, submit)

    async def _pass_on(self, scope: Scope, meanings: list[Meaning]) -> None:
        for outcome, count in (await self._gateway.submit(meanings, scope)).items():
            self._metrics.statements.labels(outcome).inc(count)


async def _xapi_body(request: web.Request) -> Any:
    if not _VERSIONS.fullmatch(request.headers.get(VERSION_HEADER, VERSION)):
        raise Refusal(400, "unknown_version", f"{VERSION_HEADER}: should be 1.0.0 to {VERSION}")
    body = await request.read()
    if request.content_type == "multipart/mixed":
        body = _first_part(request.headers["Content-Type"], body)
    return _parsed(body)


def _first_part(content_type: str, body: bytes) -> bytes:
    """The statements. Their attachments follow, and are not kept."""
    header = Message()
    header["Content-Type"] = content_type
    boundary = f"\r\n--{header.get_boundary()}".encode(errors="replace")
    parts = (b"\r\n" + body).split(boundary, 2)
    if len(parts) < 3:
        raise Refusal(400, "bad_request", "the body does not have its Content-Type's boundary")
    return parts[1].partition(b"\r\n\r\n")[2]


def _parsed(body: bytes) -> Any:
    try:
        return parse(body)
    except Rejection as why:
        raise Refusal(400, why.reason, str(why)) from None


def _each[T](document: Any, translate: Callable[[Any], T]) -> list[T]:
    """Translate each element of an array, or a document that is no array."""
    _check_count(members := document if isinstance(document, list) else [document])
    translated = []
    for number, member in enumerate(members, 1):
        try:
            translated.append(translate(member))
        except Rejection as why:
            place = f"number {number} of the array: " if members is document else ""
            status = 422 if why.reason == "unknown_version" else 400
            raise Refusal(status, why.reason, f"{place}{why}") from None
    return translated


def _check_count(members: Sequence[Any]) -> None:
    if len(members) > limits.STATEMENTS:
        message = f"a request may have at most {limits.STATEMENTS:,} statements"
        raise Refusal(413, "too_large", message)


def _statement(document: Any) -> tuple[str, Meaning]:
    statement_id, meaning = xapi.translate(document)
    if not _UUID.fullmatch(statement_id):
        raise Rejection("invalid_field", "id: should be a UUID")
    return statement_id, meaning


def _envelope(document: Any) -> list[Meaning]:
    if isinstance(document, dict) and isinstance(document.get("data"), list):
        _check_count(document["data"])
    return caliper.translate_envelope(document)
