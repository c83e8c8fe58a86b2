"""The command that fits parameters to a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.wording import counted, some
from streams.cli.fit_options import with_fit_options
from streams.cli.options import CourseFile, LogFile, load_answers, load_parameters, with_choices
from streams.cli.progress import progress

if TYPE_CHECKING:
    from kst_core.bkt.options import BktOptions
    from kst_core.parameters import Parameters

app = typer.Typer()


@app.command()
@with_fit_options
@with_choices
def fit(
    log: LogFile,
    choices: Choices,
    output: Annotated[Path, typer.Option("--output", "-o", help="The parameter file to write.")],
    options: BktOptions,
    course_file: CourseFile = None,
    start: Annotated[
        Path | None, typer.Option("--start", "--params", help="A parameter file to start from.")
    ] = None,
) -> None:
    """Fit parameters to a log, as the periodic refit does. Needs no servers."""
    from kst_core import fit as fitting
    from kst_core.files.course_file import write_parameters

    check_output(output, log, course_file)
    with_items = options.detailed or not options.plain
    course, answers = load_answers(log, course_file, choices, with_items)
    earlier = load_parameters(start, course)
    with progress("Fitting") as report:
        parameters = fitting.fit(course, answers, options, earlier, report)
    write_parameters(parameters, output)
    lines = _summary(parameters)
    if not options.plain:
        from kst_core.reports.items import reversed_keys

        if suspects := reversed_keys(course, answers):
            lines.append(f"The key looks reversed: {some(list(map(repr, suspects)))}; see `report`")
    typer.echo("\n".join([*lines, f"Wrote {output}"]))


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse before the work is done, and never write over what it reads."""
    if output.is_dir() or not output.parent.is_dir():
        raise TutorError(f"cannot write {output}: name a file in a folder that exists")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise TutorError(f"{output} is one of the inputs; write to another file")


def _summary(parameters: Parameters) -> list[str]:
    bkt = parameters.diagnostics["bkt"]
    lines = [
        f"Fitted {counted(len(parameters.skills), 'skill')} to {counted(bkt['answers'], 'answer')} "
        f"from {counted(bkt['learners'], 'learner')}",
        f"BKT: log-likelihood {bkt['log_likelihood']:,.2f}, "
        + ("converged" if bkt["converged"] else "not converged"),
    ]
    if weak := bkt["weak"]:
        lines.append(f"Weakly determined: {some(list(map(repr, weak)))}")
    if held := [f"{p} of {s!r}" for s, found in bkt["skills"].items() for p in found["at_bound"]]:
        lines.append(f"At its bound: {some(held)}")
    if parameters.predictor:
        lines.append(f"Prediction layer: {counted(len(parameters.predictor.items), 'item')}")
    if parameters.kst.items:
        lines.append(f"KST: slip and guess for {counted(len(parameters.kst.items), 'item')}")
    return lines
