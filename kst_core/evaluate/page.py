"""A report as rows of text, and as one HTML page that needs no network."""

from html import escape
from importlib.resources import files
from string import Template

import orjson

from kst_core.evaluate.metrics import Scores
from kst_core.evaluate.report import Report
from kst_core.wording import counted

HEADINGS = "Answers", "AUC", "RMSE", "Log loss", "Calibration error", "Predicted", "Observed"


def caption(report: Report) -> str:
    return f"{report['method']}; {counted(report['learners'], 'learner')} scored"


def overall_rows(report: Report) -> list[list[str]]:
    return [_row("p_correct", report["overall"]), _row("BKT alone", report["bkt"])]


def skill_rows(report: Report) -> list[list[str]]:
    return [_row(skill, figures) for skill, figures in report["skills"].items()]


def html_page(report: Report) -> str:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    charted = [report["overall"], *report["skills"].values()]
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        course=escape(report["course_id"]),
        caption=escape(caption(report)),
        overall=_table("Prediction", overall_rows(report)),
        skills=_table("Skill", skill_rows(report)),
        options="".join(f"<option>{escape(skill)}</option>" for skill in report["skills"]),
        figures=orjson.dumps(charted).decode(),  # numbers only: no user's text enters a script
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
    return [name, f"{scores['answers']:,}", *("-" if m is None else f"{m:.4f}" for m in measures)]


def _table(first: str, rows: list[list[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in (first, *HEADINGS))
    body = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{cells}</tr>' for cells in body)}</table>"
