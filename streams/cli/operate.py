"""Commands that look after a running deployment."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streams.cli import experiment, item, learner, model, replay
from streams.cli.deployed import deployed
from streams.cli.progress import progress, say
from streams.cli.tables import AsJson, print_json, print_table, shown

if TYPE_CHECKING:
    from streams.ops.status import Status

app = typer.Typer()
app.command()(replay.verify)
app.add_typer(replay.app, name="replay")
app.add_typer(model.app, name="model")
app.add_typer(learner.app, name="learner")
app.add_typer(item.app, name="item")
app.add_typer(experiment.app, name="experiment")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the lag, what became of every input, and each course's versions and last refit."""
    from streams.ops import status as ops

    (print_json if as_json else _print_status)(deployed(ops.status))


@app.command()
def purge() -> None:
    """Archive the log, and remove all erased learners from Kafka now, ahead of the deadline."""
    print(f"The log is archived, and {learner.purge_now():,} pending erasures have reached Kafka.")


@app.command()
def repair() -> None:
    """Go on after the marks topic was lost, or the topics were copied to another cluster."""
    from streams.cli.session import connected
    from streams.ops.repair import mend_journal

    connected(lambda system: system.partitions(), create=False, mend=mend_journal)
    print("The log, the versions and Redis fit together. Start the workers again.")


@app.command()
def set_aside(partition: int, offset: int) -> None:
    """Have the record that stops a worker rejected unread, in every replay too."""
    from streams.ops import repair

    deployed(lambda system: repair.set_aside(system, partition, offset))
    print(f"Set aside offset {offset} of partition {partition}. Start the workers again.")


@app.command()
def redrive(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, but send nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send again the rejected records whose cause has been fixed. It is safe to repeat."""
    from streams.ops import redrive as ops

    with progress("Redriving") as report:
        done = deployed(lambda system: ops.redrive(system, dry_run, report))
    if as_json:
        return print_json(vars(done))
    rows: list[tuple[str, int, str]] = [
        ("would be sent" if dry_run else "sent", done.sent, ""),
        ("duplicates", done.duplicates, ""),
        ("of erased learners", done.erased, ""),
        ("no longer in the log", done.expired, ""),
        *((f"still {why}", n, done.examples[why]) for why, n in done.rejected.most_common()),
    ]
    print_table(("Outcome", "Records", "Example"), rows)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="Ends in .parquet or .csv.")],
    course_id: model.CourseFilter = None,
    attempted: Annotated[
        bool, typer.Option("--attempted", help="Leave out skills that a learner has not answered.")
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Write a row for each learner and event instead.")
    ] = False,
    class_id: Annotated[
        str | None, typer.Option("--class", help="Only the learners of this class.")
    ] = None,
) -> None:
    """Write each learner's status and mastery of each skill to a file, or their history."""
    from streams.ops import export as ops

    with progress("Exporting") as report:
        rows = deployed(
            lambda system: ops.export(system, file, course_id, attempted, report, class_id, history)
        )
    say(f"Wrote {rows:,} rows to {file}")


def _print_status(status: Status) -> None:
    lag = status["lag"]
    print(f"{status['prefix']}: lag {lag['events']:,} events, {lag['seconds']:.1f} s")
    if status["rebuilding"]:
        print("Redis is behind what was published. Workers rebuild it; reads wait until then.")
    for partition in status["partitions"]:
        if partition["problem"]:
            print(f"Partition {partition['partition']}: {partition['problem']}")
    _print_erasures(status)
    print()
    print_table(
        ["Inputs", *map(str.capitalize, status["counts"])],
        [[status["inputs"], *status["counts"].values()]],
    )
    print()
    print_table(
        ("Course", "Latest", "Active", "Pinned", "Last refit"),
        (
            (
                name,
                course["latest"],
                course["active"],
                course["pinned"],
                _refit(course["last_refit"]),
            )
            for name, course in status["courses"].items()
        ),
    )
    print()
    print_table(
        ("Partition", "Applied", "End", "Lag", "Seconds", "Rebuilding"),
        (
            (
                p["partition"],
                p["applied"],
                p["end"],
                p["lag"]["events"],
                f"{p['lag']['seconds']:.1f}",
                p["rebuilding"],
            )
            for p in status["partitions"]
        ),
    )


def _print_erasures(status: Status) -> None:
    erasures = status["erasures"]
    if erasures["pending"] or erasures["purge_at"]:
        due = erasures["purge_at"]
        when = f"A purge is due at {_time(due)}" if due else "A worker will order a purge"
        late = ". It is overdue: `kst-tutor purge` does it, or says why not" * erasures["overdue"]
        print(f"Erasures pending in Kafka: {erasures['pending']:,}. {when}{late}.")
    for topic in status["kept_too_long"]:
        print(f"{topic} keeps records past the deadline for erasures. Shorten its retention.")


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _refit(refit: dict[str, Any] | None) -> str | None:
    if refit is None:
        return None
    when = _time(refit["at"])
    details = refit["error"] or model.losses(refit)
    return f"{when} {refit['outcome']}" + (f" ({shown(details)})" if details else "")
