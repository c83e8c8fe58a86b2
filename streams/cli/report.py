"""The command that tells a course's author what the answers say."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.wording import counted, labelled
from streams.cli.fit import check_output
from streams.cli.fit_options import with_fit_options
from streams.cli.options import CourseFile, LogFile, load_answers, with_choices
from streams.cli.progress import progress, say
from streams.cli.tables import AsJson, print_table, shown

if TYPE_CHECKING:
    from kst_core.bkt.options import BktOptions
    from kst_core.reports.course import CourseReport

app = typer.Typer()

_PRINTED = 10  # findings with one flag. The tables above them mark every item and skill


@app.command()
@with_fit_options
@with_choices
def report(
    log: LogFile,
    choices: Choices,
    options: BktOptions,
    course_file: CourseFile = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one page, with charts.")
    ] = None,
    tables: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write CSV tables into this folder.")
    ] = None,
) -> None:
    """Find a course's broken items, weak skills and doubtful prerequisites. Needs no servers."""
    import orjson

    from kst_core.files.spreadsheet import write_table
    from kst_core.reports.course import course_report
    from kst_core.reports.tables import TABLES, report_tables
    from streams.web.report_page import report_page

    files = {name: tables / f"{name}.csv" for name in TABLES} if tables else {}
    if tables:
        if tables.is_file():
            raise TutorError(f"{tables} is a file; --tables takes a folder")
        tables.mkdir(parents=True, exist_ok=True)
        for file in files.values():
            check_output(file, log, course_file)
    if html:
        check_output(html, log, course_file)
    course, answers = load_answers(log, course_file, choices)
    with progress("Analysing") as done:
        result = course_report(course, answers, options, done)
    if html:
        html.write_text(report_page(result), "utf-8")
        say(f"Wrote {html}")
    if tables:
        for name, table in report_tables(result).items():
            write_table(table, files[name])
        say(f"Wrote {counted(len(files), 'table')} to {tables}")
    if as_json:
        typer.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2))
    else:
        _print_figures(result)
        _print_findings(result)


def _print_figures(report: CourseReport) -> None:
    print_table(
        ["Item", "Answers", "Right", "Discrimination", "Flags"],
        (
            [id, i["answers"], _percent(i["share_right"]), _number(i["discrimination"]), i["flags"]]
            for id, i in report["items"].items()
        ),
    )
    print()
    names = "init", "learn", "guess", "slip"
    print_table(
        ["Skill", "Answers", "Right", *names, "To mastery", "Curve", "Flags"],
        (
            [
                labelled(id, skill["name"]),
                skill["answers"],
                _percent(skill["share_right"]),
                *(_number(skill["parameters"][n], skill["standard_errors"].get(n)) for n in names),
                skill["right_answers_to_mastery"],
                skill["curve_class"].replace("_", " "),
                skill["flags"],
            ]
            for id, skill in report["skills"].items()
        ),
    )
    if gaps := report["forgetting"]:
        print()
        print_table(
            ["Since last practice", "Answers", "Right", "Right after a right answer"],
            (
                [g["gap"], g["answers"], _percent(g["share_right"]), _percent(g["share_kept"])]
                for g in gaps
            ),
        )


def _print_findings(report: CourseReport) -> None:
    """They come last, where long tables cannot scroll them away."""
    findings, prerequisites = report["findings"], report["prerequisites"]
    print(f"\n{counted(report['answers'], 'answer')} from {counted(report['learners'], 'learner')}")
    if prerequisites["stated"]:
        stated = counted(prerequisites["stated"], "prerequisite")
        print(f"{prerequisites['checked']:,} of {stated} had enough learners to check")
    print("What to look at, worst first:" if findings else "Nothing is flagged.")
    totals, printed = Counter(finding["flag"] for finding in findings), Counter[str]()
    for finding in findings:
        printed[flag := finding["flag"]] += 1
        if printed[flag] <= _PRINTED:
            print(f"- {shown(finding['message'])}")
        elif printed[flag] == totals[flag]:
            print(f"- {totals[flag] - _PRINTED:,} more like these: see --html, --tables or --json")


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def _number(value: float | None, error: float | None = None) -> str | None:
    return None if value is None else f"{value:.2f}" + ("" if error is None else f" ±{error:.2f}")
