"""A report as rows of text, and as one HTML page that needs no network."""

from html import escape
from importlib.resources import files
from string import Template

import orjson

from kst_core.evaluate.metrics import Scores
from kst_core.evaluate.report import Report
from kst_core.wording import counted, labelled

HEADINGS = "Answers", "AUC", "RMSE", "Log loss", "Calibration error", "Predicted", "Observed"


def caption(report: Report) -> str:
    return f"{report['method']}; {counted(report['learners'], 'learner')} scored"


def overall_rows(report: Report) -> list[list[str]]:
    rows = [_row("p_correct", report["overall"])]
    if spread := report["spread"]:
        deviations = map(_number, (spread["auc"], spread["rmse"], spread["log_loss"]))
        rows.append(["SD over folds", "", *deviations, "", "", ""])
    rows += _row("BKT alone", report["bkt"]), _row("Base rate", report["base_rate"])
    if reviews := report["reviews"]:
        rows.append(_row("p_correct on reviews", reviews))
    if kst := report["kst"]:
        rows += _row("KST on first answers", kst), _row("p_correct on those", kst["p_correct"])
    return rows


def gap_rows(report: Report) -> list[list[str]]:
    return [_row(band["gap"], band) for band in report["gaps"]]


def skill_rows(report: Report) -> list[list[str]]:
    return [_row(labelled(id, skill["name"]), skill) for id, skill in report["skills"].items()]


def html_page(report: Report) -> str:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    charted = (
        {"calibration": figures["calibration"], "curve": figures["learning_curve"]}
        for figures in (report["overall"], *report["skills"].values())
    )
    skills, gaps = skill_rows(report), gap_rows(report)
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        course=escape(report["overall"]["name"] or report["course_id"]),
        caption=escape(caption(report)),
        overall=_table("Prediction", overall_rows(report)),
        gaps=_table("Gap", gaps) if gaps else "<p>No answer has a known gap.</p>",
        skills=_table("Skill", skills),
        options="".join(f"<option>{escape(name)}</option>" for name, *_ in skills),
        figures=orjson.dumps(list(charted)).decode(),  # numbers only, so safe in a script
        plotly=get_plotlyjs(),
    )


def _row(name: str, scores: Scores) -> list[str]:
    measures = (
        scores["auc"],
        scores["rmse"],
        scores["log_loss"],
        scores["calibration_error"],
        scores["predicted"],
        scores["observed"],
    )
    return [name, f"{scores['answers']:,}", *map(_number, measures)]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _table(first: str, rows: list[list[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in (first, *HEADINGS))
    body = (
        f"<tr><th>{escape(name)}</th>{''.join(map(_cell, HEADINGS, cells, strict=True))}</tr>"
        for name, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"


def _cell(heading: str, text: str) -> str:
    """A cell carries its column's heading, which a narrow screen shows beside it."""
    return f'<td data-heading="{heading}">{text}</td>'
