"""A summary of the models topic, kept in the marks topic, so that a start need not read it all.

It has each course's latest versions and all that changed the course itself. Older refits are read
from the models topic when something asks for one.
"""

from typing import Literal

from pydantic import BaseModel

from streams.registry.versions import Upgrade, Version, Versions

RECENT = 100  # versions of each course


class CourseIndex(BaseModel):
    """One course, as the models topic before the offset `end` has it."""

    type: Literal["course_index"] = "course_index"
    format: Literal[2] = 2
    models_id: str
    end: int
    number: int
    pinned: bool
    versions: list[Version]

    @property
    def course_id(self) -> str:
        return self.versions[0].intent.course_id


class Index(BaseModel):
    """The summary as a whole, up to the offset `end` of the models topic.

    It is written after the indexes of the courses that changed, so they all reach that far.
    """

    type: Literal["index"] = "index"
    format: Literal[2] = 2
    models_id: str
    end: int
    courses: int
    upgrades: list[Upgrade]
    set_aside: list[tuple[int, int]]


def summarise(
    versions: Versions, models_id: str, end: int, changed: set[str]
) -> dict[str, CourseIndex | Index]:
    """The records to write, by key and in order."""
    records: dict[str, CourseIndex | Index] = {}
    for course_id in sorted(changed & versions.latest.keys()):
        own, latest = versions.of(course_id), versions.latest[course_id]
        older = [
            version
            for version in own[:-RECENT]
            if version.intent.source != "refit" or version.number == latest.parameters_from
        ]
        records[f"index/{course_id}"] = CourseIndex(
            models_id=models_id,
            end=end,
            number=versions.course_numbers[course_id],
            pinned=course_id in versions.pinned,
            versions=[*older, *own[-RECENT:]],
        )
    logics = versions.logics
    records["index"] = Index(
        models_id=models_id,
        end=end,
        courses=len(versions.latest),
        upgrades=logics.upgrades,
        set_aside=sorted(logics.set_aside),
    )
    return records


def load(versions: Versions, index: Index, courses: list[CourseIndex]) -> bool:
    """Fill empty `versions`. False, with nothing done, if the summary has a gap."""
    courses = sorted((c for c in courses if c.models_id == index.models_id), key=lambda c: c.number)
    if [course.number for course in courses] != list(range(max(len(courses), index.courses))):
        return False
    versions.logics.upgrades, versions.logics.set_aside = list(index.upgrades), set(index.set_aside)
    versions.include(version for course in courses for version in course.versions)
    for course in courses:
        versions.latest[course.course_id] = versions.by_number[course.versions[-1].number]
        versions.course_numbers[course.course_id] = course.number
        versions.indexed_to[course.course_id] = course.end
        if course.pinned:
            versions.pinned.add(course.course_id)
    return True
