"""Commands for a course's experiment."""

from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.wording import counted
from streams.cli.deployed import deployed
from streams.cli.progress import progress
from streams.cli.tables import AsJson, print_json, print_table

if TYPE_CHECKING:
    from kst_core.reports.experiment import Figure
    from streams.ops.experiment import LiveExperimentReport

app = typer.Typer(help="Compare the arms of an experiment.", no_args_is_help=True)


@app.command()
def report(
    course_id: Annotated[str, typer.Argument(metavar="COURSE", help="A published course's id.")],
    max_events: Annotated[
        int, typer.Option(min=1000, help="Past about so many events, learners are sampled.")
    ] = 2_000_000,
    as_json: AsJson = False,
) -> None:
    """Show the arms side by side, with intervals, and how each differs from the first."""
    from streams.ops.experiment import experiment_report

    with progress("Reading learners") as told:
        found = deployed(lambda system: experiment_report(system, course_id, max_events, told))
    (print_json if as_json else _print_report)(found)


def _print_report(report: LiveExperimentReport) -> None:
    from kst_core.reports.experiment import FEWEST_LEARNERS, JUDGED, MEASURES

    arms, control = report["arms"], report["control"]
    who = "a sample of " * report["sampled"] + counted(report["learners"], "learner")
    print(
        f"Experiment {report['experiment_id']!r} of {report['course_id']!r}, since version "
        f"{report['began_in']} ({report['began_at']}): {who}\n"
    )
    print_table(
        ("Arm", *map(repr, arms)),
        [
            ("Learners", *(f"{arm['learners']:,}" for arm in arms.values())),
            *(
                (measure.label.capitalize(), *(_text(a["measures"][k], k) for a in arms.values()))
                for k, measure in MEASURES.items()
            ),
        ],
    )
    compared = [
        (
            repr(name),
            MEASURES[key].label,
            _text(found, key, "+"),
            found["verdict"].replace("_", " "),
        )
        for name, arm in arms.items()
        for key, found in arm["differences"].items()
    ]
    if compared:
        print()
        print_table(("Arm", "Measure", f"Difference from {control!r}", "Verdict"), compared)
    print("", *report["verdicts"], *(f"Warning: {w}" for w in report["warnings"]), sep="\n")
    print("Intervals are 95%, and those of the differences hold all together.")
    if any(arm["measures"][key]["low"] is None for arm in arms.values() for key in JUDGED):
        print(f"A figure needs at least {FEWEST_LEARNERS} learners behind it to get an interval.")


def _text(figure: Figure, measure: str, sign: str = "") -> str | None:
    style = sign + (".1%" if measure == "right_on_reviews" else ",.2f")
    numbers = figure["estimate"], figure["low"], figure["high"]
    shown = [format(number, style) for number in numbers if number is not None]
    return "{} ({} to {})".format(*shown) if shown[1:] else next(iter(shown), None)
