"""The whole report on a course, ready for JSON."""

from itertools import islice
from typing import Literal, TypedDict

from pydantic_core import to_json

from kst_core.answers import Answers
from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from kst_core.course import Course
from kst_core.evaluate.history import History
from kst_core.evaluate.split import count_learners
from kst_core.progress import Progress
from kst_core.reports.findings import Finding, findings
from kst_core.reports.forgetting import Gap, forgetting
from kst_core.reports.items import ItemFigures, item_figures
from kst_core.reports.prerequisites import Prerequisites, check_prerequisites
from kst_core.reports.skills import SkillFigures, skill_figures


class LeftOut(TypedDict):
    """How many entries were dropped to keep a stored report small."""

    findings: int
    items: int
    skills: int
    contradicted: int


class CourseReport(TypedDict):
    """What the answers say about a course. It names no learner.

    Attributes:
        findings: every flag as advice, worst first.
    """

    format: Literal[1]
    course_id: str
    name: str | None
    answers: int
    learners: int
    findings: list[Finding]
    items: dict[str, ItemFigures]
    skills: dict[str, SkillFigures]
    forgetting: list[Gap]
    prerequisites: Prerequisites
    left_out: LeftOut


def course_report(
    course: Course,
    answers: Answers,
    options: BktOptions | None = None,
    progress: Progress | None = None,
) -> CourseReport:
    """Fit BKT to all the answers with these options, and report on every item and skill."""
    fitted = fit_bkt(course, answers, options or BktOptions(), None, progress)
    history = History(course, answers)
    items, skills = item_figures(course, answers), skill_figures(course, fitted, history)
    prerequisites, gaps = check_prerequisites(course, fitted, history), forgetting(history)
    return CourseReport(
        format=1,
        course_id=course.id,
        name=course.name,
        answers=len(answers),
        learners=count_learners(answers),
        findings=findings(course.id, items, skills, prerequisites["contradicted"], gaps),
        items=items,
        skills=skills,
        forgetting=gaps,
        prerequisites=prerequisites,
        left_out=LeftOut(findings=0, items=0, skills=0, contradicted=0),
    )


def abridged(report: CourseReport, most_bytes: int) -> CourseReport:
    """A whole report, cut until its JSON fits. The worst stay, and then the most answered."""
    advice, contradicted = report["findings"], report["prerequisites"]["contradicted"]
    items = _worst_first(report["items"], [f["id"] for f in advice if f["about"] == "item"])
    skills = _worst_first(report["skills"], [f["id"] for f in advice if f["about"] == "skill"])
    short, most = report, min(max(len(advice), len(items), len(skills)), most_bytes // 100)
    while len(to_json(short)) > most_bytes and (most or short is report):
        most = most * 3 // 4
        short = report.copy()
        short["name"] = report["name"] and report["name"][: most_bytes // 100]
        short["findings"] = advice[:most]
        short["items"] = dict(islice(items.items(), most))
        short["skills"] = dict(islice(skills.items(), most))
        short["prerequisites"] = report["prerequisites"] | {"contradicted": contradicted[:most]}
        short["left_out"] = LeftOut(
            findings=len(advice[most:]),
            items=max(len(items) - most, 0),
            skills=max(len(skills) - most, 0),
            contradicted=len(contradicted[most:]),
        )
    return short


def _worst_first[Figures: (ItemFigures, SkillFigures)](
    figures: dict[str, Figures], flagged: list[str]
) -> dict[str, Figures]:
    by_answers: list[str] = sorted(figures, key=lambda id: -figures[id]["answers"])
    return {id: figures[id] for id in (*flagged, *by_answers)}
