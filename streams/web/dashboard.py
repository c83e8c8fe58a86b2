"""The dashboard's two pages, and the data behind the operator's. No part of the API."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aiohttp import web

from kst_core.refit import Summary
from streams.registry.versions import Version
from streams.web.answers import Refusal, answer
from streams.web.census import census
from streams.web.classroom import survey
from streams.web.graph import draw
from streams.web.guard import CHALLENGE, Guard
from streams.web.reader import Reader
from streams.web.rejects import latest_rejects
from streams.web.teacher import Teacher, aged, requested_version

_STATIC = Path(__file__).with_name("static")
_PAGES = {"/": "index.html", "/teacher": "teacher.html"}
_VERSIONS = 100


class Dashboard:
    def __init__(self, reader: Reader, guard: Guard) -> None:
        self._system = reader.system
        self._reader = reader
        self._guard = guard
        self._files = {file.name: file for file in _STATIC.iterdir()}
        plotly = find_spec("plotly")  # found, but not imported: only its JavaScript is wanted
        assert plotly and plotly.origin
        self._files["plotly.js"] = Path(plotly.origin).parent / "package_data" / "plotly.min.js"

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.get(path, self.page) for path in _PAGES),
            web.get("/static/{name}", self.file),
            web.get("/dashboard/status", self.status),
            web.get("/dashboard/rejects", self.rejects),
            web.get("/dashboard/course", self.course),
            web.get("/dashboard/class", self.classroom),
            *Teacher(self._reader).routes(),
        ]

    async def page(self, request: web.Request) -> web.StreamResponse:
        """Without the token this is a 401, which a browser shows all the same: the page asks."""
        page = web.Response(text=self._files[_PAGES[request.path]].read_text("utf-8"))
        page.content_type = "text/html"
        if self._guard.lacks_token(request):
            page.set_status(401)
            page.headers.update(CHALLENGE)
        return page

    async def file(self, request: web.Request) -> web.StreamResponse:
        if file := self._files.get(request.match_info["name"]):
            return web.FileResponse(file, headers={"Cache-Control": "no-cache"})
        raise web.HTTPNotFound

    async def status(self, _: web.Request) -> web.Response:
        status, when = await self._reader.status()
        return answer(status | {"partitions": len(status["partitions"]), "time": when})

    async def rejects(self, _: web.Request) -> web.Response:
        return answer(await self._reader.shared("rejects", 3, lambda: latest_rejects(self._system)))

    async def course(self, request: web.Request) -> web.Response:
        """Where each skill goes in the graph."""
        version = await requested_version(self._reader, request)

        async def lay_out() -> dict[str, Any]:
            drawing = await draw((await self._system.catalog.model(version.number)).course)
            return {"edition": version.course_from, "places": drawing["places"]}

        try:
            return answer(await self._reader.shared(("course", version.course_from), 3600, lay_out))
        except TimeoutError:
            raise Refusal(503, "drawing", "the course is still being laid out") from None

    async def classroom(self, request: web.Request) -> web.Response:
        version = await requested_version(self._reader, request)
        course_id = version.intent.course_id

        async def look() -> dict[str, Any]:
            total, sample = await census(self._reader, course_id)
            model = await self._system.catalog.model(version.number)
            figures = await survey(self._system, model, sample)
            return {"edition": version.course_from, "learners": total, **figures}

        classroom = await aged(self._reader, ("class", version.course_from), 2, look)
        versions = self._system.journal.versions.of(course_id)[-_VERSIONS:]
        return answer(classroom | {"versions": [_summarise(version) for version in versions]})


def _summarise(version: Version) -> dict[str, Any]:
    intent = version.intent
    about = {"source": intent.source, "parent": intent.parent, "time": intent.created_at}
    figures = {name: intent.summary.get(name) for name in Summary.model_fields}
    return {"number": version.number, **about, **figures}
