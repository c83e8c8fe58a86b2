"""The command that measures predictions."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from streams.cli.fit import check_output
from streams.cli.fit_options import with_fit_options
from streams.cli.options import CourseFile, LogFile, load_answers, load_parameters, with_choices
from streams.cli.progress import progress, say
from streams.cli.tables import AsJson, shown

if TYPE_CHECKING:
    from kst_core.bkt.options import BktOptions
    from kst_core.evaluate.report import Report

app = typer.Typer()


@app.command()
@with_fit_options
@with_choices
def evaluate(
    log: LogFile,
    choices: Choices,
    options: BktOptions,
    course_file: CourseFile = None,
    hold_out: Annotated[
        float | None, typer.Option(help="The share to test on. Default: 0.2.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate with this many folds.")] = None,
    by_time: Annotated[
        bool, typer.Option("--by-time", help="Test on later answers, not on other learners.")
    ] = False,
    params: Annotated[
        Path | None, typer.Option(help="Fit nothing: score this parameter file on the whole log.")
    ] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with charts.")] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Also write each answer's predictions, as CSV.")
    ] = None,
    kst: Annotated[
        bool, typer.Option(help="Also score the KST model, in a course with structure.")
    ] = True,
) -> None:
    """Measure p_correct on answers that the fit has not seen. Needs no servers."""
    import orjson

    from kst_core.evaluate import trials
    from kst_core.evaluate.page import html_page
    from kst_core.evaluate.report import prediction_table, report
    from kst_core.evaluate.split import count_learners
    from kst_core.files.spreadsheet import write_table
    from kst_core.fit import DEFAULTS

    if sum(way is not None for way in (hold_out, folds, params)) > 1:
        raise TutorError("give only one of --hold-out, --folds and --params")
    if params and (by_time or options != DEFAULTS):
        raise TutorError(
            "with --params nothing is fitted, so leave out --by-time and the fit's options"
        )
    for output in filter(None, (html, predictions)):
        check_output(output, log, course_file, params)
    if predictions and predictions.suffix.lower() in (".parquet", ".json", ".jsonl", ".gz", ".tsv"):
        raise TutorError(f"{predictions}: the predictions are written as CSV; end the name in .csv")
    course, answers = load_answers(log, course_file, choices)
    share = trials.HELD_OUT if hold_out is None else hold_out
    with progress("Evaluating") as told:
        if parameters := load_parameters(params, course):
            trial = trials.score(course, parameters, answers, kst)
        elif by_time or count_learners(answers) == 1:
            trial = trials.split_by_time(course, answers, share, folds, options, told, kst)
        elif folds is not None:
            trial = trials.cross_validate(course, answers, folds, options, told, kst)
        else:
            trial = trials.hold_out(course, answers, share, options, told, kst)
        result = report(course, trial)
    if html:
        html.write_text(html_page(result), "utf-8")
        say(f"Wrote {html}")
    if predictions:
        write_table(prediction_table(course, trial), predictions)
        say(f"Wrote {predictions}")
    typer.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2) if as_json else _tables(result))


def _tables(report: Report) -> str:
    """The overall figures come last, where a long list of skills cannot scroll them away."""
    from kst_core.evaluate.page import HEADINGS, caption, gap_rows, overall_rows, skill_rows

    skills = [[shown(name), *rest] for name, *rest in skill_rows(report)]
    parts = {
        "Skill": skills,
        "Since last practice": gap_rows(report),
        "Overall": overall_rows(report),
    }
    tables = [[[first, *HEADINGS], *rows] for first, rows in parts.items() if rows]
    widths = [max(map(len, column)) for column in zip(*chain(*tables), strict=True)]

    def line(row: list[str]) -> str:
        return "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()

    return "\n\n".join([*("\n".join(map(line, rows)) for rows in tables), caption(report)])
