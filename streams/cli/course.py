"""Commands for course files."""

from pathlib import Path
from typing import Annotated

import typer

from streams.cli.session import connected

app = typer.Typer(help="Check, import and publish courses.", no_args_is_help=True)


@app.command()
def publish(
    file: Path, params: Annotated[Path | None, typer.Option(help="A parameter file.")] = None
) -> None:
    """Store a new version. Events published once this returns will use it."""
    from kst_core.files.course_file import read_course, read_parameters
    from streams.versions import Intent

    course, parameters = read_course(file), read_parameters(params) if params else None
    intent = Intent(course_id=course.id, source="publish")
    version = connected(lambda system: system.catalog.publish(intent, course, parameters))
    assert version
    typer.echo(f"Published {course.id} as version {version.number}")
