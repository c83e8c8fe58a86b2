"""The data behind the teacher's page, each route within its token's scope. No part of the API."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from kst_core.engine.classes import Row
from kst_core.engine.reads import describe, next_item
from streams import reads
from streams.registry.versions import Version
from streams.web.answers import Refusal, answer
from streams.web.api import find_learner, id_in
from streams.web.census import SAMPLE, census
from streams.web.classroom import grid_row, hardest_questions, progress, rows_of
from streams.web.graph import prerequisites
from streams.web.reader import Reader, Work
from streams.web.scope import Scope, scope_of, scoped

_FOUND = 50


class Teacher:
    def __init__(self, reader: Reader) -> None:
        self._system = reader.system
        self._reader = reader

    def routes(self) -> list[web.RouteDef]:
        handlers = self.pulse, self.menu, self.outline, self.grid, self.questions, self.search
        return [web.get(f"/dashboard/{one.__name__}", one) for one in (*handlers, self.learner)]

    @scoped
    async def pulse(self, _: web.Request) -> web.Response:
        """For how many seconds an event has been waiting to be applied."""
        status, _when = await self._reader.status()
        if any(partition["problem"] for partition in status["partitions"]):
            message = "The stream has stopped. `kst-tutor status` says why."
            raise Refusal(503, "stopped", message)
        return answer({"behind": status["lag"]["seconds"]})

    @scoped
    async def menu(self, request: web.Request) -> web.Response:
        """The courses to choose from, and the classes of the one that is named or comes first."""
        scope, asked = scope_of(request), request.query.get("course")
        if asked:
            await requested_version(self._reader, request)
        courses = sorted(filter(scope.has_course, self._system.journal.versions.latest))
        taught = []
        if scope.class_id or (scope.learner_prefix and not asked):
            taught = [one for one in courses if await self._classes(scope, one)]
        if scope.class_id and not scope.course_id:
            courses = taught
        course = asked or next(iter(taught or courses), None)
        classes = await self._classes(scope, course) if course else {}
        if scope.class_id:
            classes.setdefault(scope.class_id, 0)
        return answer(
            {
                "course": course,
                "courses": courses,
                "classes": [{"id": name, "size": size} for name, size in classes.items()],
                "everyone": scope.class_id is None,
                "report": scope.has_every_learner,
                "operator": scope.operator,
            }
        )

    async def _classes(self, scope: Scope, course_id: str) -> dict[str, int]:
        asked = course_id, scope.learner_prefix
        sizes = await self._reader.shared(
            ("classes", *asked), 5, lambda: self._system.store.class_sizes(*asked)
        )
        return {name: size for name, size in sizes.items() if scope.has_class(name)}

    @scoped
    async def outline(self, request: web.Request) -> web.Response:
        """The course's skills and prerequisites. Skills that share a name get their ids added."""
        version = await requested_version(self._reader, request)

        async def look() -> dict[str, Any]:
            course = (await self._system.catalog.model(version.number)).course
            names = {skill.id: skill.name or skill.id for skill in course.skills}
            uses = Counter(names.values())
            return {
                "edition": version.course_from,
                "name": course.name or course.id,
                "items": len(course.all_items),
                "skills": [
                    {"id": skill, "name": name if uses[name] == 1 else f"{name} ({skill})"}
                    for skill, name in names.items()
                ],
                "edges": await prerequisites(course),
            }

        return answer(await self._reader.shared(("outline", version.course_from), 3600, look))

    @scoped
    async def grid(self, request: web.Request) -> web.Response:
        version, class_id, prefix = await self._group(request)

        async def look() -> dict[str, Any]:
            model = await self._system.catalog.model(version.number)
            total, rows = await self._rows(version, class_id, prefix)
            learners = [grid_row(model, row) for row in rows]
            return {"edition": version.course_from, "total": total, "learners": learners}

        return answer(await aged(self._reader, ("grid", version.number, class_id, prefix), 1, look))

    @scoped
    async def questions(self, request: web.Request) -> web.Response:
        version, class_id, prefix = await self._group(request)

        async def look() -> dict[str, Any]:
            model = await self._system.catalog.model(version.number)
            _, rows = await self._rows(version, class_id, prefix)
            learners = [row.member["learner_id"] for row in rows[:SAMPLE]]
            questions = await hardest_questions(self._system, model, learners)
            return {"learners": len(learners), "questions": questions}

        key = "questions", version.number, class_id, prefix
        return answer(await aged(self._reader, key, 5, look))

    @scoped
    async def search(self, request: web.Request) -> web.Response:
        """Find learners in the whole course or school. The page searches one class itself."""
        scope, version = scope_of(request), await requested_version(self._reader, request)
        course_id = version.intent.course_id
        scope.check_class(course_id, "")  # no class has this id, so a class's token is refused
        found = await census(self._reader, course_id, scope.learner_prefix, id_in(request, "text"))
        return answer({"total": found.total, "learners": sorted(found.learners)[:_FOUND]})

    @scoped
    async def learner(self, request: web.Request) -> web.Response:
        learner, (model, state, *_) = await find_learner(self._reader, request)
        now, layout = datetime.now(UTC), model.layout
        view, upcoming = describe(model, learner, state, now), next_item(model, learner, state, now)
        item = upcoming["item_id"]
        skills = layout.items[layout.item_index[item]].skills if item else ()
        key = "progress", model.version, learner, view["seq"]
        past = await self._reader.shared(key, 30, lambda: progress(self._reader, model, learner))
        edition = (await requested_version(self._reader, request)).course_from
        return answer({**view, **past, "edition": edition, "next": {**upcoming, "skills": skills}})

    async def _group(self, request: web.Request) -> tuple[Version, str, str]:
        """The course, class and learners' prefix. The class "" stands for every learner."""
        scope, version = scope_of(request), await requested_version(self._reader, request)
        class_id = id_in(request, "class") if "class" in request.query else ""
        scope.check_class(version.intent.course_id, class_id)
        return version, class_id, scope.learner_prefix

    async def _rows(self, version: Version, class_id: str, prefix: str) -> tuple[int, list[Row]]:
        """How many learners there are, and all of a class or a sample of a course."""
        system, course_id = self._system, version.intent.course_id
        if not class_id:
            total, sample = await census(self._reader, course_id, prefix)
            return total, await rows_of(system, await system.catalog.model(version.number), sample)
        rows = await reads.read_class(system, course_id, class_id, datetime.now(UTC), prefix)
        return len(rows), rows


async def requested_version(reader: Reader, request: web.Request) -> Version:
    course_id = id_in(request, "course")
    scope_of(request).check_course(course_id)
    number = await reader.read(lambda: reads.latest_version(reader.system, course_id))
    return reader.system.journal.versions.by_number[number]


async def aged(
    reader: Reader, key: tuple[object, ...], seconds: float, look: Work[dict[str, Any]]
) -> dict[str, Any]:
    """Figures that all open pages share, with their `age` in seconds."""

    async def timed() -> tuple[float, dict[str, Any]]:
        return time.monotonic(), await look()

    began, figures = await reader.shared(key, seconds, timed, paced=True)
    return figures | {"age": round(time.monotonic() - began, 1)}
