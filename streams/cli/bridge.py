"""The command that reads a platform's own topic."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kst_core.errors import TutorError
from streams.cli.session import connected

if TYPE_CHECKING:
    from kst_core.foreign.mapping import FieldMapping
    from streams.system import System

app = typer.Typer()

Format = Literal["xapi", "caliper", "openedx", "json", "avro"]


@app.command()
def bridge(
    topic: Annotated[str, typer.Argument(help="The platform's topic, in the tutor's Kafka.")],
    kind: Annotated[Format, typer.Option("--format", help="What its records are.")],
    course_id: Annotated[
        str | None, typer.Option(help="The course of all statements, or of records without one.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field",
            metavar="FIELD=PATH",
            help="For json and avro: where a field stands, such as learner_id=user.id.",
        ),
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(help="For json and avro: which records to take, such as \"kind=='answer'\"."),
    ] = None,
    registry: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="KST_TUTOR_SCHEMA_REGISTRY",
            help="A schema registry with Confluent's API.",
        ),
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(help="The records' Avro schema, in place of a registry.")
    ] = None,
    learner_prefix: Annotated[str, typer.Option(help="Put before each learner's id.")] = "",
    history: Annotated[
        bool, typer.Option("--history", help="Mark the answers as history, as `publish` does.")
    ] = False,
    group: Annotated[
        str | None, typer.Option(help="The consumer group. Default: PREFIX.bridge.TOPIC.")
    ] = None,
    to_end: Annotated[
        bool, typer.Option("--to-end", help="Read what the topic holds now, and stop.")
    ] = False,
) -> None:
    """Turn a platform's own topic into events. Start more copies to scale out."""
    import asyncio
    import signal
    from contextlib import suppress

    import aiohttp

    from kst_core.foreign.openedx import without_preamble
    from kst_core.foreign.statement import parse
    from streams.bridges.bridge import Bridge, Source
    from streams.bridges.framing import Registry, Unframer
    from streams.reads import latest_version
    from streams.telemetry.logs import configure_logging

    if kind == "avro" and not (registry or schema):
        raise TutorError("Avro cannot be read without its schema; add --registry URL or --schema")
    if kind not in ("json", "avro") and (fields or where):
        raise TutorError("--field and --where are for --format json and avro")
    meaning = _mapping(fields or [], where) if kind in ("json", "avro") else kind
    bare = (lambda line: parse(without_preamble(line))) if kind == "openedx" else parse

    async def run(system: System) -> str:
        prefix = system.settings.prefix
        if course := course_id and await system.catalog.own_id(course_id):
            await latest_version(system, course)
        if group == prefix:
            raise TutorError(f"{group!r} is the workers' consumer group; choose another name")
        own_group = group or f"{prefix}.bridge.{topic}"
        source = Source(topic, own_group, meaning, course, learner_prefix, history)
        async with aiohttp.ClientSession() as session:
            unframer = Unframer(bare, Registry(registry, session) if registry else None, schema)
            running = Bridge(system, source, unframer)
            task = asyncio.create_task(running.run(follow=not to_end))
            for number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
            with suppress(asyncio.CancelledError):
                await task
        return f"Read {topic}: {running.summary}"

    configure_logging()
    typer.echo(connected(run, create=False))


def _mapping(fields: list[str], where: str | None) -> FieldMapping:
    from kst_core.foreign.mapping import FieldMapping

    if bad := [field for field in fields if "=" not in field]:
        raise TutorError(f"--field {bad[0]}: write it as FIELD=PATH, such as learner_id=user.id")
    return FieldMapping(dict(field.split("=", 1) for field in fields), where)
