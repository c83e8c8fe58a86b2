"""Commands that recompute state from the log."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from streams.cli.deployed import deployed
from streams.cli.progress import progress, say
from streams.cli.tables import AsJson, print_json, print_table, shown

if TYPE_CHECKING:
    from streams.replay.findings import Findings
    from streams.system import System

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="A key space from `replay list`.")]


@app.callback(invoke_without_command=True)
def replay(
    context: typer.Context,
    name: Annotated[str | None, typer.Option(help="The key space to fill or resume.")] = None,
    version: Annotated[
        int | None, typer.Option(help="What if this version had been active from the start?")
    ] = None,
    to: Annotated[str | None, typer.Option(help="Publish the outputs under this prefix.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild state from the log beside the live one, and show how it differs."""
    if context.invoked_subcommand:
        if (name, version, to, as_json) != (None, None, None, False):
            raise TutorError(f"options go after `replay {context.invoked_subcommand}`; see --help")
        return
    from streams.replay import tasks
    from streams.replay.space import Plan

    plan = Plan(version=version, outputs=to)
    space = name or "replay" + ("" if version is None else f"-v{version}") + ("-out" if to else "")

    async def work(system: System) -> Findings:
        with progress("Replaying") as report:
            offsets = await tasks.fill(system, space, plan, report)
        say(f"Replayed {offsets:,} offsets into the key space {space}")
        with progress("Comparing") as report:
            return await tasks.compare(system, space, plan, report)

    _print_findings(deployed(work), as_json)
    if version is None:
        say(f"To make it live: kst-tutor replay switch {space}")
    say(f"To free its memory: kst-tutor replay drop {space}")


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show the key spaces in Redis."""
    from streams.replay.tasks import survey

    spaces = deployed(survey)
    if as_json:
        return print_json(spaces)
    headings = "Name", "Live", "Behind live", "What if version", "Outputs"
    print_table(headings, (list(space.values()) for space in spaces))


@app.command()
def switch(name: Name) -> None:
    """Make a key space live, and keep the present one. If interrupted, run it again."""
    from streams.replay import tasks

    with progress("Catching up") as report:
        replaced = deployed(lambda system: tasks.switch(system, name, report))
    print(f"The key space {name} is live")
    for old in replaced:
        say(f"To go back: kst-tutor replay switch {old}")
        say(f"To free its memory: kst-tutor replay drop {old}")


@app.command()
def drop(name: Name) -> None:
    """Delete a key space that is not live."""
    from streams.replay import tasks

    deployed(lambda system: tasks.drop(system, name))
    print(f"Dropped {name}")


def verify(as_json: AsJson = False) -> None:
    """Check Redis against a recomputation from the log. Fails on any difference."""
    from streams.replay import tasks

    with progress("Verifying") as report:
        findings = deployed(lambda system: tasks.verify(system, report))
    _print_findings(findings, as_json)
    if not findings.match:
        raise TutorError(
            "Redis differs from what the log gives. To repair it, run `kst-tutor replay` and "
            "then `kst-tutor replay switch`"
        )


def _print_findings(findings: Findings, as_json: bool) -> None:
    if as_json:
        return print_json({"match": findings.match, **asdict(findings)})
    if findings.match:
        return print(f"No difference from live, over {findings.inputs:,} inputs")
    counts = ", ".join(f"{kind} {count:,}" for kind, count in findings.differing.items())
    print(f"Differences from live, over {findings.inputs:,} inputs: {counts}")
    if effect := findings.effect:
        print(
            f"Effect: {effect.mastered:,} more and {effect.unmastered:,} fewer skills mastered, "
            f"{effect.next_items:,} other next items, mastery moved by up to "
            f"{shown(effect.largest_shift)}"
        )
    print()
    rows = ((example.kind, example.partition, example.subject) for example in findings.examples)
    print_table(("Kind", "Partition", "Example"), rows)
