"""Closing the connections of clients that never finish a request."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from streams.web.answers import problem

IDLE_SECONDS = 75  # between requests: longer than most load balancers keep a connection


class RequestTimeouts:
    """aiohttp has no limit on the wait for a connection's first request, or for a body."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._served: set[web.RequestHandler] = set()

    @web.middleware
    async def note_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._served.add(request.protocol)
        return await handler(request)

    @web.middleware
    async def await_body(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """It comes after the guard, so that no stranger's body is read."""
        try:
            if request.can_read_body:
                async with asyncio.timeout(self._seconds):
                    await request.read()
        except TimeoutError:
            late = problem(408, "too_slow", f"the body must arrive within {self._seconds:g} s")
            late.force_close()
            return late
        return await handler(request)

    async def close_silent(self, server: web.Server) -> None:
        """For ever, close the connections that have been without a first request for a round."""
        silent: set[web.RequestHandler] = set()
        while True:
            await asyncio.sleep(self._seconds)
            self._served.intersection_update(server.connections)
            waiting = set(server.connections) - self._served
            for connection in waiting & silent:
                connection.force_close()
            silent = waiting
