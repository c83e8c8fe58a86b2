"""The worker's HTTP server."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST

from kst_core import limits
from kst_core.errors import TutorError
from streams.agents.tutor import TutorAgent
from streams.bridges.gateway import Gateway
from streams.kafka.publisher import Publisher
from streams.settings import Settings
from streams.system import OUTAGES
from streams.telemetry.metrics import Metrics
from streams.web import openapi
from streams.web.answers import answer, explain_failures
from streams.web.api import BATCH_BYTES, Api
from streams.web.dashboard import Dashboard
from streams.web.guard import Guard
from streams.web.intake import Intake
from streams.web.reader import Reader
from streams.web.replies import Replies
from streams.web.scope import scoped
from streams.web.statements import VERSION, VERSION_HEADER, Statements
from streams.web.timeouts import IDLE_SECONDS, RequestTimeouts

log = logging.getLogger(__name__)

# The page and its files hold no data, and a browser cannot send a token for them.
_PUBLIC = {"/health", "/ready", "/metrics", "/", "/teacher", "/static/{name}", "/xapi/about"}
_LINE_BYTES = 2 * 12 * limits.ID_LENGTH + 1024  # two ids of four-byte characters, escaped
_SCRAPE_SECONDS = 3  # in an outage, what the worker itself knows still gets out
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
        "style-src 'self' 'unsafe-inline'; "  # Plotly writes its own style elements
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def serve(tutor: TutorAgent) -> AsyncIterator[None]:
    settings = tutor.system.settings
    timeouts = RequestTimeouts(2 * settings.http_timeout)
    async with application(tutor) as app:
        app.middlewares.insert(0, timeouts.note_request)
        app.middlewares.append(timeouts.await_body)
        runner = web.AppRunner(
            app,
            access_log=None,
            max_line_size=_LINE_BYTES,
            shutdown_timeout=1,
            keepalive_timeout=IDLE_SECONDS,
        )
        await runner.setup()
        assert runner.server
        closing = asyncio.create_task(timeouts.close_silent(runner.server))
        try:
            await _listen(runner, settings)
            yield
        finally:
            closing.cancel()
            await runner.cleanup()


@asynccontextmanager
async def application(tutor: TutorAgent) -> AsyncIterator[web.Application]:
    system, settings = tutor.system, tutor.system.settings
    guard, metrics = Guard(settings), Metrics(tutor)
    reader, replies = Reader(system), Replies(system)
    publisher = Publisher(settings)  # its own, so that a request never queues behind outputs
    tutor.observers += replies.observe, metrics.observe

    app = web.Application(
        middlewares=[_guard_and_measure(guard, metrics), explain_failures],
        client_max_size=BATCH_BYTES,
    )
    app.add_routes(Api(reader, Intake(reader, replies, publisher)).routes())
    app.add_routes(Statements(reader, Gateway(system, publisher), metrics).routes())
    app.add_routes(Dashboard(reader, guard).routes())
    app.add_routes(_operations(tutor, reader, metrics))
    app.on_shutdown.append(lambda _: replies.close())  # requests that still wait get their 202
    async with AsyncExitStack() as stack:
        for close in publisher.close, reader.close:  # last first
            stack.push_async_callback(close)
        yield app


async def _listen(runner: web.AppRunner, settings: Settings) -> None:
    try:
        await web.TCPSite(runner, *settings.http_address).start()
    except OSError as error:
        raise TutorError(
            f"cannot listen on {settings.http} ({error.strerror}). Set KST_TUTOR_HTTP to a "
            "free port; every worker on a machine needs its own"
        ) from None
    log.info("serving http://%s", settings.http)


def _guard_and_measure(guard: Guard, metrics: Metrics) -> Middleware:
    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        route = resource.canonical if resource else "unknown"
        began, status = time.monotonic(), 500
        try:
            refusal = guard.refuse(request, public=route in _PUBLIC)
            response = await handler(request) if refusal is None else refusal
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            if request.path.startswith("/xapi/"):
                response.headers[VERSION_HEADER] = VERSION
            status = response.status
            return response
        finally:
            metrics.requests.labels(route, status).observe(time.monotonic() - began)

    return admit


def _operations(tutor: TutorAgent, reader: Reader, metrics: Metrics) -> list[web.RouteDef]:
    document = cache(openapi.document)

    async def health(_: web.Request) -> web.Response:
        return answer({"healthy": tutor.healthy}, 200 if tutor.healthy else 503)

    async def ready(_: web.Request) -> web.Response:
        return answer(
            {
                "ready": tutor.ready,
                **({"waiting_for": tutor.waiting_for} if tutor.waiting_for else {}),
            },
            200 if tutor.ready else 503,
        )

    async def scrape(_: web.Request) -> web.Response:
        try:
            status = (await asyncio.wait_for(reader.status(), _SCRAPE_SECONDS))[0]
        except OUTAGES:
            status = None
        body = metrics.render(status)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    @scoped
    async def describe(_: web.Request) -> web.Response:
        return answer(document())

    return [
        web.get("/health", health),
        web.get("/ready", ready),
        web.get("/metrics", scrape),
        web.get("/openapi.json", describe),
    ]
