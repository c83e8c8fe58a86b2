"""Listing a course's versions, going back to one, and holding it against refits."""

import asyncio
from contextlib import suppress
from typing import Any

from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.parameters import Parameters
from streams.reads import UnknownCourse
from streams.registry.catalog import LARGE_PARTS
from streams.registry.versions import Intent, Pin, Version
from streams.system import System

_WAIT_SECONDS, _SECONDS_PER_PART = 10.0, 0.3  # several times what a worker takes to compile


def course_ids(system: System, course_id: str | None) -> list[str]:
    """The one given, checked, or else all that are published."""
    published = sorted(system.journal.versions.latest)
    if course_id is None:
        return published
    if course_id not in published:
        raise UnknownCourse(course_id)
    return [course_id]


async def version_numbered(system: System, number: int) -> Version:
    if not (version := await system.journal.version(number)):
        raise TutorError(f"there is no version {number}; see `kst-tutor model list`")
    return version


async def list_versions(system: System, course_id: str | None) -> list[dict[str, Any]]:
    """JSON-ready, by course and then oldest first."""
    await system.journal.read_history()
    versions = system.journal.versions
    return [
        {
            "course_id": course,
            "version": version.number,
            "created_at": version.intent.created_at.isoformat(timespec="seconds"),
            "source": version.intent.source,
            "course_from": version.course_from,
            "parameters_from": version.parameters_from,
            "active": version is versions.latest[course],
            "pinned": version is versions.latest[course] and course in versions.pinned,
            "summary": version.intent.summary,
        }
        for course in course_ids(system, course_id)
        for version in versions.of(course)
    ]


async def publish(
    system: System,
    intent: Intent,
    course: Course | None = None,
    parameters: Parameters | None = None,
) -> Version:
    """Store a version, and return once new events will be applied under it.

    The first event under a version holds up all others while its model is compiled. So the workers
    get some time to compile a large one, and to activate it themselves.
    """
    catalog, homes = system.catalog, list(range(system.store.origin.homes))
    version = await catalog.publish(intent, course, parameters, announce=False)
    assert version, "only a refit's intent can be void"
    if (parts := await catalog.parts(version)) > LARGE_PARTS:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS + _SECONDS_PER_PART * parts):
                await _wait_for_workers(system, version, homes)
    await catalog.announce(version, homes)
    return version


async def _wait_for_workers(system: System, version: Version, homes: list[int]) -> None:
    """Take each partition off the list as its owner activates the version."""
    while homes:
        active = [checkpoint.versions for checkpoint in await system.store.checkpoints(homes)]
        if not any(active):  # no worker has served any course yet
            return
        numbers = (own.get(version.intent.course_id, -1) for own in active)
        homes[:] = [p for p, number in zip(homes, numbers, strict=True) if number < version.number]
        await asyncio.sleep(0.25)


async def activate(system: System, number: int, pinned: bool) -> Version:
    """Publish a new version with the course and parameters of an earlier one.

    Unless the course is pinned, the next refit is likely to undo this: it sees the answers that
    made the last one win. The pin goes first, so that no refit can slip in between.
    """
    parent = await version_numbered(system, number)
    course_id, inherits = parent.intent.course_id, (parent.course_from, parent.parameters_from)
    if pinned:
        await pin(system, course_id, True)
    intent = Intent(course_id=course_id, source="activate", parent=number, inherits=inherits)
    return await publish(system, intent)


async def pin(system: System, course_id: str | None, pinned: bool) -> str:
    """Pin or unpin a course, which may be left out if there is only one. Returns its id."""
    candidates = course_ids(system, course_id)
    if len(candidates) != 1:
        raise TutorError("name one of the courses that `kst-tutor model list` shows")
    await system.journal.append(Pin(course_id=candidates[0], pinned=pinned))
    return candidates[0]
