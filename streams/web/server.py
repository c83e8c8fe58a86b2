"""The worker's HTTP server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from streams.agents.tutor import Tutor


@asynccontextmanager
async def serve(tutor: Tutor) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"healthy": tutor.healthy}, status=200 if tutor.healthy else 503)

    async def ready(_: web.Request) -> web.Response:
        return web.json_response({"ready": tutor.ready}, status=200 if tutor.ready else 503)

    app = web.Application()
    app.add_routes([web.get("/health", health), web.get("/ready", ready)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, *tutor.system.settings.http_address).start()
        yield
    finally:
        await runner.cleanup()
