"""Commands that turn logs into records, and show the records of a topic."""

import gc
import sys
from collections.abc import Collection
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.files.choices import Choices
from kst_core.wording import counted, some
from streams.cli import options
from streams.cli.progress import progress, say
from streams.cli.session import connected

if TYPE_CHECKING:
    from kst_core.files.logs import Log
    from streams.system import System

app = typer.Typer()


@app.command()
@options.with_choices
def trace(
    file: options.LogFile,
    choices: Choices,
    course_file: options.CourseFile = None,
    params: options.ParamsFile = None,
    course_id: options.CourseId = None,
    history: Annotated[
        bool,
        typer.Option("--history", help="Mark the answers as history, as `publish` does."),
    ] = False,
) -> None:
    """Print the records that the topics would get, as JSON lines. Needs no servers."""
    from kst_core.engine.model import Model
    from kst_core.files.logs.trace import trace_log

    log = options.load_log(file, choices)
    course = options.load_course(course_file, log, course_id)
    model = Model(course, options.load_parameters(params, course))
    _warn_of_unknown(log, model.item_numbers)
    gc.freeze()  # records set off many collections, and each would walk all that numba has loaded
    with progress("Tracing", bar=not sys.stdout.isatty()) as report:
        for done, records in trace_log(log, model, history):
            _print_lines(records)
            report(done, len(log))


@app.command()
@options.with_choices
def publish(
    file: options.LogFile,
    choices: Choices,
    course_id: Annotated[str, typer.Option(help="The id of a published course.")],
    live: Annotated[
        bool, typer.Option("--live", help="Send live answers, which get recommendations.")
    ] = False,
    longer_export: Annotated[
        bool | None,
        typer.Option(
            "--longer-export/--new-answers",
            help="Whether a log without times also holds the answers that were sent before.",
        ),
    ] = None,
) -> None:
    """Send a log to the responses topic. Answers that were sent before count once."""
    from streams.ops.backfill import publish_log
    from streams.reads import latest_version

    log = options.load_log(file, choices)

    async def send(system: System) -> str:
        own_id = await system.catalog.own_id(course_id)
        version = system.catalog.versions.by_number[await latest_version(system, own_id)]
        inventory = await system.catalog.inventory(version)
        _warn_of_unknown(log, inventory.item_ids_by_name(await system.catalog.course(version)))
        old = set[int]()
        if longer_export or (longer_export is None and log.ids_depend_on_file):
            from streams.ops.overlap import sent_before

            with progress("Looking for answers that were sent before"):
                old = await sent_before(system, log, version, bool(longer_export))
            if old:
                say(f"Left out {counted(len(old), 'answer')} that the tutor has from another file")
        with progress("Publishing") as report:
            await publish_log(system, log, own_id, not live, report, old)
        return f"Sent {counted(len(log) - len(old), 'answer')} to {system.topics.responses}"

    typer.echo(connected(send, create=False) + ("" if live else " as history"))


@app.command()
def tail(
    topic: Annotated[str, typer.Argument(help="Such as mastery, or tutor.mastery.")],
    last: Annotated[
        int, typer.Option(min=0, help="Begin with this many old records of each partition.")
    ] = 10,
    from_start: Annotated[
        bool, typer.Option("--from-beginning", help="Begin with the oldest record.")
    ] = False,
    to_end: Annotated[
        bool, typer.Option("--to-end", help="Print what the topic holds now, and stop.")
    ] = False,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="Stop after this many records.")
    ] = None,
) -> None:
    """Print a topic's latest records as JSON lines, and then new ones as they arrive."""
    from streams.ops.tail import follow, resolve_topic

    async def show(system: System) -> None:
        name, left = resolve_topic(system, topic), count or sys.maxsize
        old = sys.maxsize if from_start or to_end else last
        async with aclosing(follow(system, name, old, to_end)) as batches:
            await anext(batches)
            if not to_end:
                say(f"Following {name}; Ctrl-C stops")
            async for lines in batches:
                _print_lines(lines[:left])
                if (left := left - len(lines)) <= 0:
                    break

    connected(show, create=False)


def _warn_of_unknown(log: Log, items: Collection[str]) -> None:
    log.narrow_to(items)
    if unknown := log.unknown_items(items):
        say(
            f"{counted(unknown.total(), 'answer')} will be rejected, as the course lacks "
            f"{counted(len(unknown), 'item')}: {some([repr(item) for item in unknown])}"
        )


def _print_lines(lines: list[bytes]) -> None:
    if lines:
        sys.stdout.buffer.write(b"\n".join([*lines, b""]))
        sys.stdout.buffer.flush()
