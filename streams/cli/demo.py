"""The command that shows the whole system at work."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from streams.cli.options import load_course, load_log, with_choices
from streams.cli.progress import say

if TYPE_CHECKING:
    from streams.demo.findings import Finding

app = typer.Typer()


@app.command()
@with_choices
def demo(
    choices: Choices,
    course_file: Annotated[
        Path | None,
        typer.Option("--course", help="A course file. Default: fractions, or the log's own."),
    ] = None,
    log_file: Annotated[
        Path | None, typer.Option("--log", help="Stream this log in place of simulated learners.")
    ] = None,
    learners: Annotated[
        int, typer.Option(min=4, max=10_000, help="How many learners to simulate.")
    ] = 400,
    keep: Annotated[
        bool, typer.Option("--keep", help="Go on serving the dashboard until interrupted.")
    ] = False,
) -> None:
    """Start Kafka, Redis and a worker, run learners through them, report, and clean up."""
    import asyncio
    from functools import partial

    from kst_core.files.course_file import read_course
    from streams.demo import FRACTIONS, show
    from streams.demo.run import Interrupted, stage

    if log_file:
        log = load_log(log_file, choices)
        work = partial(show.stream, course=load_course(course_file, log), log=log)
    elif choices != Choices():
        raise TutorError("options such as --column describe a log; add --log FILE")
    else:
        work = partial(show.simulate, course=read_course(course_file or FRACTIONS), count=learners)
    # With its own course and a full class, the demo must show every effect that it promises.
    strict = not log_file and not course_file and learners >= 100

    summarised = False
    try:
        with stage() as servers:
            typer.echo(f"Dashboard: {servers.url}\nTeacher's page: {servers.url}teacher")
            _summarise(servers.run(work), strict)
            summarised = True
            if keep:
                settings = " ".join(f"{name}={value}" for name, value in servers.env.items())
                say(f"\nServing {servers.url} and {servers.url}teacher until Ctrl-C.")
                say(f"For other commands:\nexport {settings}")
                servers.run(lambda _: asyncio.Event().wait())
            else:
                say("\nTo look around the dashboard afterwards, run the demo with --keep.")
    except Interrupted as interruption:
        if not summarised:
            say("Interrupted. The demo's servers and files are gone.")
            raise typer.Exit(128 + interruption.args[0]) from None


def _summarise(findings: list[Finding], strict: bool) -> None:
    typer.echo()
    for finding in findings:
        for n, line in enumerate(finding.text.splitlines()):
            typer.echo(f"{'' if n else finding.topic:11}{line}")
    if failed := [f.topic for f in findings if not f.sound or (strict and not f.shown)]:
        raise TutorError(f"the demo did not go as it must: see {' and '.join(failed)} above")
