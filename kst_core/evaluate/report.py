"""A trial's figures, ready for JSON, and its predictions as a table."""

from statistics import stdev
from typing import TypedDict

import numpy as np

from kst_core.compiled.jit import Bools, Floats, Ints
from kst_core.course import Course
from kst_core.evaluate.history import GAP_BANDS, History, gap_bands
from kst_core.evaluate.metrics import Point, Scores, calibration, points, scores
from kst_core.evaluate.split import count_learners
from kst_core.evaluate.trials import UNSCORED, Trial
from kst_core.files.spreadsheet import Table

_CURVE_ATTEMPTS = 50
_DECIMALS = 6  # of a prediction in the table


class Figures(Scores):
    """Scores with the points of their charts.

    Attributes:
        name: the course's or the skill's, if it has one.
        learning_curve: a point for the first attempts at a skill, the second, and so on.
    """

    name: str | None
    calibration: list[Point]
    learning_curve: list[Point]


class GapScores(Scores):
    """The scores of the answers in one band of time since the skill was last practised."""

    gap: str


class KstScores(Scores):
    """The KST model's scores on the answers that it predicted, and those of `p_correct` on them."""

    p_correct: Scores


class Spread(TypedDict):
    """Standard deviations over the folds."""

    auc: float | None
    rmse: float
    log_loss: float


class Report(TypedDict):
    """All that `evaluate` shows.

    Attributes:
        overall: `p_correct`, counting each answer once.
        bkt: the same for BKT's own prediction.
        base_rate: the same for a constant.
        reviews: `p_correct` on the first answers to a skill on a later day, if there are any.
        folds: `p_correct` in each fold. Empty if there is only one.
        skills: an answer counts toward each of its item's skills.
    """

    course_id: str
    method: str
    learners: int
    overall: Figures
    bkt: Scores
    base_rate: Scores
    kst: KstScores | None
    reviews: Scores | None
    folds: list[Scores]
    spread: Spread | None
    gaps: list[GapScores]
    skills: dict[str, Figures]


def report(course: Course, trial: Trial) -> Report:
    history, correct = History(course, trial.answers), trial.answers.correct
    scored = trial.fold != UNSCORED
    on_curve = scored[history.answer] & (history.attempt <= _CURVE_ATTEMPTS)

    def judged(which: Bools, p: Floats = trial.p_correct) -> Scores:
        return scores(p[which], correct[which])

    def figures(name: str | None, own: Ints | Bools, span: slice) -> Figures:
        p, right = trial.p_correct[own], correct[own]
        early, attempt = history.answer[span][on_curve[span]], history.attempt[span][on_curve[span]]
        return {
            **scores(p, right),
            "name": name,
            "calibration": calibration(p, right),
            "learning_curve": points(attempt, trial.p_correct[early], correct[early]),
        }

    skills = {}
    for skill, span in zip(course.skills, history.spans, strict=True):
        if len(own := history.answer[span][scored[history.answer[span]]]):
            skills[skill.id] = figures(skill.name, own, span)

    # A constant ranks nothing. Pooling the folds' different constants would only add noise to that.
    base_rate = judged(scored, trial.p_base)
    base_rate["auc"] = None if base_rate["auc"] is None else 0.5

    by_kst, kst = np.isfinite(trial.p_kst), None
    if by_kst.any():
        kst = KstScores(**judged(by_kst, trial.p_kst), p_correct=judged(by_kst))
    reviews, last_fold = history.reviews & scored, int(trial.fold.max())
    folds = [judged(trial.fold == fold) for fold in range(last_fold + 1)] if last_fold else []
    band = np.where(scored & np.isfinite(history.gaps), gap_bands(np.nan_to_num(history.gaps)), -1)
    bands = ((name, band == n) for n, name in enumerate(GAP_BANDS))
    return {
        "course_id": course.id,
        "method": trial.method,
        "learners": count_learners(trial.answers.where(scored)),
        "overall": figures(course.name, scored, slice(None)),
        "bkt": judged(scored, trial.p_bkt),
        "base_rate": base_rate,
        "kst": kst,
        "reviews": judged(reviews) if reviews.any() else None,
        "folds": folds,
        "spread": _spread(folds) if folds else None,
        "gaps": [GapScores(**judged(which), gap=name) for name, which in bands if which.any()],
        "skills": skills,
    }


def prediction_table(course: Course, trial: Trial) -> Table:
    """A row for each scored answer, as columns that `pandas.DataFrame` takes."""
    history, scored = History(course, trial.answers), trial.fold != UNSCORED
    answers = trial.answers.where(scored)
    table = {
        "learner_id": np.array(answers.learner_ids, object)[answers.learner],
        "item_id": np.array([item.id for item in course.all_items], object)[answers.item],
        "correct": answers.correct.astype(np.int8),
        "p_correct": trial.p_correct[scored].round(_DECIMALS),
        "p_bkt": trial.p_bkt[scored].round(_DECIMALS),
        "p_base": trial.p_base[scored].round(_DECIMALS),
        "p_kst": trial.p_kst[scored].round(_DECIMALS),
        "fold": trial.fold[scored],
    }
    if answers.time is not None:
        moments = np.rint(answers.time * 1000).astype("datetime64[ms]")
        table["occurred_at"] = np.where(answers.time > 0, moments, np.datetime64("NaT", "ms"))
        table["gap_seconds"] = history.gaps[scored].round(3)
        table["review"] = history.reviews[scored].astype(np.int8)
    return table


def _spread(folds: list[Scores]) -> Spread:
    aucs = [fold["auc"] for fold in folds if fold["auc"] is not None]
    return Spread(
        auc=stdev(aucs) if len(aucs) > 1 else None,
        rmse=stdev(fold["rmse"] for fold in folds),
        log_loss=stdev(fold["log_loss"] for fold in folds),
    )
