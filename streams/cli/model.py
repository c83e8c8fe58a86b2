"""Commands for a course's versions."""

from typing import Annotated, Any

import typer

from streams.cli.deployed import deployed
from streams.cli.progress import say
from streams.cli.tables import AsJson, print_json, print_table, shown

app = typer.Typer(help="List versions, roll back, and hold off refits.", no_args_is_help=True)

CourseFilter = Annotated[
    str | None, typer.Option("--course-id", help="Only this course.", show_default=False)
]
Course = Annotated[str | None, typer.Argument(help="The course's id, if there are several.")]


@app.command("list")
def list_(course: Course = None, as_json: AsJson = False) -> None:
    """Show every version, and which one is active."""
    from streams.ops.models import list_versions

    versions = deployed(lambda system: list_versions(system, course))
    if as_json:
        return print_json(versions)
    columns = {
        "Course": "course_id",
        "Version": "version",
        "Created": "created_at",
        "Source": "source",
        "Course from": "course_from",
        "Parameters from": "parameters_from",
        "Active": "active",
        "Pinned": "pinned",
    }
    rows = ([*(v[key] for key in columns.values()), losses(v["summary"])] for v in versions)
    print_table([*columns, "Held out"], rows)


@app.command()
def activate(
    version: int,
    pin: Annotated[bool, typer.Option(help="Keep refits from replacing it.")] = True,
    undo: Annotated[
        bool, typer.Option(help="Recompute the learners who were active since.")
    ] = True,
) -> None:
    """Go back to a version's course and parameters, and undo what later ones did to learners."""
    from kst_core.wording import counted
    from streams.ops import corrections, models
    from streams.system import System

    async def work(system: System) -> None:
        course = (await models.version_numbered(system, version)).intent.course_id
        before = system.journal.versions.latest[course]
        now = await models.activate(system, version, pin)
        print(f"Activated version {version} of {shown(course)} as version {now.number}")
        if undo and (touched := await corrections.undo_since(system, course, version)):
            say(f"The workers will recompute {counted(touched, 'learner')} under it.")
        if now.course_from != before.course_from:
            say(f"Its skills and items went back too, to those of version {now.course_from}.")
        if course in system.journal.versions.pinned:
            say("The course is pinned: no refit activates until `kst-tutor model unpin`.")

    deployed(work)


@app.command()
def pin(course: Course = None) -> None:
    """Stop refits from activating. `course publish` and `model activate` still work."""
    print(f"Pinned {_set_pin(course, True)}")


@app.command()
def unpin(course: Course = None) -> None:
    """Let refits activate again."""
    print(f"Unpinned {_set_pin(course, False)}")


def losses(summary: dict[str, Any]) -> str | None:
    before, after = summary.get("previous_log_loss"), summary.get("log_loss")
    return None if after is None else f"log loss {shown(before)} to {shown(after)}"


def _set_pin(course: str | None, pinned: bool) -> str:
    from streams.ops import models

    return shown(deployed(lambda system: models.pin(system, course, pinned)))
