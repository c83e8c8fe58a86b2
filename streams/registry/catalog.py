"""Publishing versions, and turning a version's number into a compiled model."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

import orjson

from kst_core import limits
from kst_core.course import Course
from kst_core.engine.model import Model
from kst_core.errors import TutorError
from kst_core.logic import LOGIC
from kst_core.parameters import Parameters
from kst_core.structure.layout import Inventory
from streams.kafka.publisher import Publisher
from streams.kafka.topics import Topics
from streams.registry.compiled_models import CompiledModels
from streams.registry.journal import Journal, read_entry
from streams.registry.versions import Activation, Intent, Logics, Part, Version, split

_MODELS_PER_COURSE = 8  # partitions switch one by one, and a rebuild takes a few at a time
LARGE_PARTS = 20  # a version in more parts than this takes a second or more to compile


class Catalog:
    def __init__(self, topics: Topics, journal: Journal, publisher: Publisher) -> None:
        self.versions = journal.versions
        self._topics = topics
        self._journal = journal
        self._publisher = publisher
        self._models = CompiledModels()
        self._courses: WeakValueDictionary[int, Course] = WeakValueDictionary()
        self._inventories: dict[str, tuple[int, Inventory]] = {}
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def logics(self) -> Logics:
        return self.versions.logics

    async def vouch_for(self, activation: Activation) -> bool:
        """Whether the product itself wrote this record."""
        version = await self._journal.version(activation.model_version)
        return version is not None and version.activation == activation

    async def version(self, number: int) -> Version:
        if version := await self._journal.version(number):
            return version
        raise TutorError(f"{self._topics.models} lacks version {number}, which Redis refers to")

    async def course_ids_by_alias(self, active: Mapping[str, int] | None = None) -> dict[str, str]:
        """Under each course's `active` version, or else its latest. An id outranks an alias."""
        if active is None:
            active = {course: version.number for course, version in self.versions.latest.items()}
        ids: dict[str, str] = {}
        for course_id, number in sorted(active.items()):
            holder = await self.version((await self.version(number)).course_from)
            ids |= {alias: course_id for alias in holder.intent.aliases if alias not in active}
        return ids

    async def own_id(self, name: str) -> str:
        """The id of the course that has this alias now. Any other name is left as it is."""
        if name in self.versions.latest:
            return name
        return (await self.course_ids_by_alias()).get(name, name)

    async def check_aliases(self, course: Course) -> None:
        owners = await self.course_ids_by_alias() | {own: own for own in self.versions.latest}
        for name in course.id, *course.aliases:
            if owners.get(name, course.id) != course.id:
                raise TutorError(
                    f"{name!r} names the course {owners[name]!r} already, and can name only one. "
                    "To share a platform's course, list it under `classes` in each"
                )

    async def publish(
        self,
        intent: Intent,
        course: Course | None = None,
        parameters: Parameters | None = None,
        announce: bool = True,
    ) -> Version | None:
        """Store a version and activate it on every home partition. None if the intent is void.

        A refit is in no hurry, so each partition's owner activates it, once it has compiled it.
        """
        if len(self.versions.latest.keys() | {intent.course_id}) > limits.COURSES:
            raise TutorError(f"a prefix holds at most {limits.COURSES:,} courses; use another")
        given = {"course": course, "parameters": parameters}
        body = {k: v.model_dump(mode="json", exclude_none=True) for k, v in given.items() if v}
        if course:  # only the policy's settings that were given: its defaults go with the logic
            body["course"]["practice"] = course.practice.model_dump(exclude_defaults=True)
        update: dict[str, Any] = {"holds": list(body), "body": body}
        if course:
            await self.check_aliases(course)
            update["aliases"] = list(course.aliases)
        if parts := list(split(intent.token, body)):
            update |= {"body": None, "parts_from": await self._journal.append(parts[0])}
        number = await self._journal.append(*parts[1:], intent.model_copy(update=update))
        await self._journal.catch_up()
        version = self.versions.by_number.get(number)
        if version and announce and intent.source != "refit":
            await self.announce(version, list(range(self._journal.origin.homes)))
        return version

    async def announce(self, version: Version, partitions: list[int]) -> None:
        message = None, version.activation.model_dump_json().encode(), None
        await self._publisher.send({(self._topics.responses, p): [message] for p in partitions})

    async def model(self, number: int) -> Model:
        """The compiled model of a version. Compiling happens off the event loop."""
        if model := self._models.get(number):
            return model
        version = await self.version(number)
        async with self._building[version.intent.course_id]:
            if not (model := self._models.get(number)):
                self._models.make_room(version.intent.course_id)
                course = await self.course(version)  # held, so that the inventory shares its items
                model = await self.build(version, await self.inventory(version), course)
                if self.logics.first == LOGIC:
                    model.drop_parameters()
                self._models.add(model, _MODELS_PER_COURSE)
        return model

    async def build(self, version: Version, inventory: Inventory, course: Course) -> Model:
        """Compile a version. What depends only on the course is shared with an earlier model."""
        like = next((m for m in self._models.of_course(course.id) if m.course is course), None)
        parameters, number = await self.parameters(version), self.versions.course_numbers[course.id]
        return await asyncio.to_thread(
            Model, course, parameters, version.number, inventory, number, like=like
        )

    async def course(self, version: Version) -> Course:
        """A version's course. One copy is shared, for as long as anything uses it."""
        if course := self._courses.get(version.course_from):
            return course
        body = await self._body(version.course_from)
        course = await asyncio.to_thread(Course.model_validate, body["course"])
        return self._courses.setdefault(version.course_from, course)

    async def parameters(self, version: Version) -> Parameters:
        if version.parameters_from is None:
            return Parameters()
        body = await self._body(version.parameters_from)
        return await asyncio.to_thread(Parameters.model_validate, body["parameters"])

    async def parts(self, version: Version) -> int:
        """How many records its course and its parameters were split into."""
        numbers = {version.course_from, version.parameters_from}
        holders = [await self.version(number) for number in numbers if number is not None]
        return sum(
            v.number - v.intent.parts_from for v in holders if v.intent.parts_from is not None
        )

    async def inventory(self, version: Version) -> Inventory:
        """All that the course has had up to this version."""
        course_id = version.intent.course_id
        reached, inventory = self._inventories.get(course_id, (-1, Inventory()))
        if reached > version.number:
            reached, inventory = -1, Inventory()
        for earlier in self.versions.of(course_id):
            renews = "course" in earlier.intent.holds or earlier.intent.source == "activate"
            if reached < earlier.number <= version.number and renews:
                reached, course = earlier.number, await self.course(earlier)
                inventory = await asyncio.to_thread(inventory.extended, course, earlier.number)
        self._inventories[course_id] = reached, inventory
        return inventory

    async def _body(self, number: int) -> dict[str, Any]:
        """Bodies are read when needed: a year of hourly refits would not fit in memory."""
        intent = (await self.version(number)).intent
        start = number if intent.parts_from is None else intent.parts_from
        records = self._journal.look_up(start, number + 1)
        *before, last = [read_entry(record) async for record in records]
        if isinstance(last, Intent) and last.body is not None:
            return last.body
        parts = {p.index: p.text for p in before if isinstance(p, Part) and p.token == intent.token}
        return await asyncio.to_thread(_parse, [parts[index] for index in sorted(parts)])


def _parse(parts: list[str]) -> dict[str, Any]:
    """Parse a body. A large one takes a parser that calls Python, so other threads can run."""
    text, large = "".join(parts), len(parts) > LARGE_PARTS
    body: dict[str, Any] = (
        json.loads(text, object_hook=lambda d: d) if large else orjson.loads(text)
    )
    return body
