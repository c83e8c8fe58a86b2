"""Commands for one learner."""

import sys
from typing import Annotated, Any

import typer

from kst_core.errors import TutorError
from streams.cli.deployed import deployed
from streams.cli.model import CourseFilter
from streams.cli.progress import progress, say
from streams.cli.tables import AsJson, print_json, print_table, shown

app = typer.Typer(help="Show or erase one learner.", no_args_is_help=True)

_RECENT = 10


@app.command()
def show(learner: str, course_id: CourseFilter = None, as_json: AsJson = False) -> None:
    """Show a learner's mastery, next item and latest answers. The JSON has every answer."""
    from streams.ops import learners

    views = deployed(lambda system: learners.show(system, learner, course_id))
    if as_json:
        return print_json(views)
    for n, view in enumerate(views):
        print(end="\n" if n else "")
        _print_view(view)


@app.command()
def erase(
    learner: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for a worker.")] = 30,
    now: Annotated[
        bool, typer.Option("--now", help="Also purge Kafka at once, and wait for that.")
    ] = False,
) -> None:
    """Remove a learner from every course for good, and tell subscribers."""
    from streams.ops import learners

    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        question = f"Erase {learner!r}? That id can never be used again"
        typer.confirm(question, abort=True, err=True)
    if not deployed(lambda system: learners.erase(system, learner, wait)):
        raise TutorError(
            "the erasure is in the log, but no worker has applied it yet. One will; check "
            "`kst-tutor status`, and repeat this command to confirm"
        )
    if now:
        purge_now()
    else:
        say("Kafka is purged within the deadline, and `kst-tutor status` says when.")
    print(f"Erased {shown(learner)}")


def purge_now() -> int:
    from streams.archive.purge import purge

    with progress("Purging") as report:
        return deployed(lambda system: purge(system, None, report))


def _print_view(view: dict[str, Any]) -> None:
    print(
        f"{shown(view['learner_id'])} in {shown(view['course_id'])}: {view['phase']}, "
        f"{view['seq']:,} events, version {view['model_version']}"
    )
    print(f"Goal: {shown(view['goal'])}")
    print(f"Next item: {shown(view['next_item'])}")
    print(f"Ready to learn: {shown(view['outer_fringe'])}\n")
    fields = "status", "p_known", "mastery", "attempts"
    print_table(
        ("Skill", "Status", "P(known)", "BKT mastery", "Attempts"),
        ([skill, *(values[key] for key in fields)] for skill, values in view["skills"].items()),
    )
    print()
    columns = "seq", "occurred_at", "item_id", "correct", "history"
    print_table(
        ("Seq", "Time", "Item", "Correct", "Backfilled"),
        ([event[key] for key in columns] for event in view["history"][-_RECENT:]),
    )
