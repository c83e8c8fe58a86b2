"""The arguments that the commands which read a log share, and their loading."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.wording import counted
from streams.cli.progress import progress, say

if TYPE_CHECKING:
    from kst_core.answers import Answers
    from kst_core.course import Course
    from kst_core.files.logs import Log
    from kst_core.parameters import Parameters

Command = Callable[..., None]
LogFile = Annotated[
    Path,
    typer.Argument(metavar="LOG", help="A response log: CSV, JSON Lines, Parquet or a workbook."),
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


def shared_options(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that puts `build`'s options in place of a command's parameter `name`."""
    shared = _parameters(build)

    def decorate(command: Command) -> Command:
        own = [p for p in _parameters(command).values() if p.name != name]

        @wraps(command)
        def run(**given: Any) -> None:
            built = build(**{option: given.pop(option) for option in shared})
            command(**given, **{name: built})

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations may name types that are imported only for the type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="How the file is read")


def _choices(
    columns: Annotated[
        list[str] | None,
        _option(
            "Where a field stands, such as learner_id=user_id. FIELD= leaves one out.",
            "--column",
            metavar="FIELD=HEADER",
        ),
    ] = None,
    items: Annotated[
        list[str] | None,
        _option("The columns of a matrix that are items: a,b,c or 'q*'.", metavar="HEADERS"),
    ] = None,
    max_score: Annotated[float | None, _option("What the scores are out of.", metavar="N")] = None,
    missing: Annotated[
        list[str] | None, _option("A result that means no answer, such as 99.", metavar="CODE")
    ] = None,
    skill_separator: Annotated[str | None, _option("What stands between a cell's skills.")] = None,
    day_first: Annotated[
        bool | None, _option("How to read a date such as 01/02/2027.", "--day-first/--month-first")
    ] = None,
    encoding: Annotated[str | None, _option("Of the text, such as cp1252.")] = None,
    sheet: Annotated[str | None, _option("Which sheet of a workbook.", metavar="NAME")] = None,
) -> Choices:
    headers = {}
    for pair in columns or ():
        field, equals, header = pair.partition("=")
        if not equals:
            raise TutorError(f"--column {pair}: write FIELD=HEADER, such as learner_id=user_id")
        headers[field.strip()] = header.strip()
    return Choices(
        headers, day_first, items or (), max_score, missing or (), skill_separator, encoding, sheet
    )


with_choices = shared_options("choices", _choices)


def load_log(path: Path, choices: Choices) -> Log:
    """Read a log, and tell the user how it was understood and what was skipped."""
    describe(log := _read(path, choices))
    return log


def load_course(path: Path | None, log: Log, course_id: str | None = None) -> Course:
    """The course in the file or, without one, the log's own."""
    from kst_core.files.course_file import build_course, read_course

    if path is None:
        return log.course(course_id)
    course = read_course(path)
    if course_id is None:
        return course
    return build_course(course.model_dump() | {"id": course_id}, "--course-id")


def load_answers(
    path: Path, course_file: Path | None, choices: Choices, with_items: bool = True
) -> tuple[Course, Answers]:
    """A course and its counted answers. The rest of the log is freed before a fit begins."""
    log = _read(path, choices)
    if not (with_items or course_file):
        log = log.without_items()
    course = load_course(course_file, log)
    answers = log.answers(course)
    describe(log)
    return course, answers


def load_parameters(path: Path | None, course: Course | None = None) -> Parameters | None:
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


def _read(path: Path, choices: Choices) -> Log:
    from kst_core.files.logs import read_log

    with progress(f"Reading {path.name}"):
        return read_log(path, **vars(choices))


def describe(log: Log) -> None:
    for note in log.notes:
        say(note)
    for reason, count in log.skipped.items():
        say(f"Skipped {counted(count, log.unit)}: {reason}")
