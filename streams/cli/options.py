"""The arguments that the commands which read a log share, and their loading."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.wording import counted
from streams.cli.progress import progress, say

if TYPE_CHECKING:
    from kst_core.answers import Answers
    from kst_core.course import Course
    from kst_core.files.logs import Log
    from kst_core.parameters import Parameters

LogFile = Annotated[
    Path,
    typer.Argument(metavar="LOG", help="A response log: CSV, TSV, JSON Lines or Parquet."),
]
CourseFile = Annotated[
    Path | None,
    typer.Option("--course", help="A course file. Without it, the log's items and skills."),
]
CourseId = Annotated[
    str | None,
    typer.Option("--course-id", help="The course's id. Default: its own, or the log's file name."),
]
ParamsFile = Annotated[Path | None, typer.Option("--params", help="A parameter file.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=HEADER",
        help="Where a field stands, such as learner_id=user_id. FIELD= leaves one out.",
    ),
]
DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2027."),
]


def load_log(path: Path, columns: list[str] | None = None, day_first: bool | None = None) -> "Log":
    """Read a log, and tell the user how it was understood and what was skipped."""
    log = _read(path, columns, day_first)
    _describe(log)
    return log


def load_course(path: Path | None, log: "Log", course_id: str | None = None) -> "Course":
    """The course in the file or, without one, the log's own."""
    from kst_core.files.course_file import build_course, read_course

    if path is None:
        return log.course(course_id)
    course = read_course(path)
    if course_id is None:
        return course
    return build_course(course.model_dump() | {"id": course_id}, "--course-id")


def load_answers(
    path: Path,
    course_file: Path | None = None,
    columns: list[str] | None = None,
    day_first: bool | None = None,
) -> "tuple[Course, Answers]":
    """A course and its counted answers. The rest of the log is freed before a fit begins."""
    log = _read(path, columns, day_first)
    course = load_course(course_file, log)
    answers = log.answers(course)
    _describe(log)
    return course, answers


def load_parameters(path: Path | None, course: "Course | None" = None) -> "Parameters | None":
    """Given the course, also make sure that the parameters are about it."""
    from kst_core.files.course_file import read_parameters

    if path is None:
        return None
    parameters = read_parameters(path)
    if course and (strangers := parameters.skills.keys() - {skill.id for skill in course.skills}):
        if len(strangers) == len(parameters.skills):
            raise TutorError(
                f"{path} is about another course: {course.id!r} has none of its skills, "
                f"such as {min(strangers)!r}"
            )
        say(f"Unused: {len(strangers):,} of the skills in {path}, such as {min(strangers)!r}")
    return parameters


def _read(path: Path, columns: list[str] | None, day_first: bool | None) -> "Log":
    from kst_core.files.logs import read_log

    headers = {}
    for pair in columns or ():
        field, equals, header = pair.partition("=")
        if not equals:
            raise TutorError(f"--column {pair}: write FIELD=HEADER, such as learner_id=user_id")
        headers[field.strip()] = header.strip()
    with progress(f"Reading {path.name}"):
        return read_log(path, headers, day_first)


def _describe(log: "Log") -> None:
    for note in log.notes:
        say(note)
    for reason, count in log.skipped.items():
        say(f"Skipped {counted(count, 'row')}: {reason}")
