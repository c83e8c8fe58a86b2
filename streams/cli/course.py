"""Commands for course files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.importers import Format
from kst_core.wording import counted
from streams.cli import options
from streams.cli.progress import progress, say
from streams.cli.session import connected

if TYPE_CHECKING:
    from kst_core.course import Course
    from kst_core.parameters import Parameters
    from streams.system import System

app = typer.Typer(help="Check, import and publish courses.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A course file: YAML or JSON.")]


@app.command()
def check(file: File) -> None:
    """Validate a course, and print its size, its number of states and any warnings."""
    from kst_core.files.course_file import read_course
    from kst_core.kst.summary import summarise
    from kst_core.structure.changes import arms_of
    from kst_core.structure.layout import Inventory

    course = read_course(file)
    Inventory().extended(course)
    with progress("Counting states"):
        summary = summarise(course)
    states = "too many states to count" if summary.states is None else _states(summary.states)
    typer.echo(f"{course.id}: {_size(course)}, {states}")
    typer.echo(f"Inference is {'exact' if summary.exact else 'approximate'}")
    if course.experiment:
        typer.echo(f"Experiment {course.experiment.id!r}: {arms_of(course.experiment)}")
    for warning in summary.warnings:
        typer.echo(f"Warning: {warning}")


@app.command()
def publish(
    file: File,
    params: options.ParamsFile = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would change, and store nothing.")
    ] = False,
) -> None:
    """Show what changes, and store a new version. Events published afterwards will use it.

    Fitted parameters carry over, unless --params replaces them.
    """
    from kst_core.files.course_file import read_course
    from streams.ops import models
    from streams.registry.versions import Intent

    course = read_course(file)
    parameters = options.load_parameters(params, course)

    async def store(system: System) -> str:
        await _rehearse(system, course, parameters)
        if dry_run:
            return "Dry run: nothing was published"
        intent = Intent(course_id=course.id, source="publish")
        with progress("Publishing"):
            version = await models.publish(system, intent, course, parameters)
        return f"Published {course.id} as version {version.number}"

    typer.echo(connected(store))


@app.command("import")
@options.with_choices
def import_(
    files: Annotated[list[Path], typer.Argument(help="Files that each give a part of a course.")],
    choices: Choices,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: YAML on standard output.")
    ] = None,
    formats: Annotated[
        list[Format] | None,
        typer.Option("--format", help="Of the first file; repeat it for the next ones."),
    ] = None,
    course_id: Annotated[
        str | None, typer.Option("--course-id", "--id", help="Default: the first file's name.")
    ] = None,
    course_name: Annotated[
        str | None, typer.Option("--course", help="Which course, of OATutor's or of statements.")
    ] = None,
) -> None:
    """Write a course file from prerequisites, a skill map, kstIO, OATutor, a log or statements."""
    from kst_core.files.course_file import format_course, write_course
    from kst_core.files.importers.combine import import_course

    if output and output.resolve() in map(Path.resolve, files):
        raise TutorError(f"{output} is one of the inputs; choose another name for the course file")
    course, kinds, warnings = import_course(
        files, formats or (), course_id, course_name, choices, options.describe
    )
    for path, kind in zip(files, kinds, strict=True):
        say(f"Read {path} as {kind}")
    for warning in warnings:
        say(f"Warning: {warning}")
    if output:
        write_course(course, output)
    else:
        sys.stdout.buffer.write(format_course(course).encode())
    say(f"Wrote {course.id}: {_size(course)}")


async def _rehearse(system: System, course: Course, parameters: Parameters | None) -> None:
    """Print the changes, and compile the version as the workers will: it can never be deleted."""
    import asyncio

    from kst_core.engine.model import Model
    from kst_core.structure.changes import changes
    from kst_core.structure.layout import Inventory

    catalog, inventory = system.catalog, Inventory()
    await catalog.check_aliases(course)
    if active := catalog.versions.latest.get(course.id):
        lines = changes(await catalog.course(active), course)
        if parameters:
            lines.append("parameters: replaced")
        elif (parameters := await catalog.parameters(active)).skills:
            lines.append("parameters: the fitted ones carry over, and outrank the skills' bkt")
        typer.echo("\n  ".join([f"Changes from version {active.number}:", *(lines or ["none"])]))
        inventory = await catalog.inventory(active)
    else:
        typer.echo(f"A new course: {_size(course)}")
    with progress("Compiling the course"):
        await asyncio.to_thread(Model, course, parameters, 0, inventory.extended(course))


def _size(course: Course) -> str:
    return f"{counted(len(course.skills), 'skill')}, {counted(len(course.all_items), 'item')}"


def _states(count: int) -> str:
    from decimal import Decimal

    return counted(count, "state") if count < 10**15 else f"{Decimal(count):.3e} states"
