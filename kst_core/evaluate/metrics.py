"""Measures of predicted probabilities against answers."""

from typing import TypedDict

import numpy as np

from kst_core.compiled.jit import Bools, Floats, Ints

_BINS = 10
_EDGE = 1e-15  # a certain prediction that fails costs much, but not infinitely much


class Scores(TypedDict):
    """How well some answers were predicted.

    Attributes:
        auc: None where the answers are all right or all wrong.
        calibration_error: the mean gap between predicted and observed shares, over ten bins.
    """

    answers: int
    auc: float | None
    rmse: float
    log_loss: float
    calibration_error: float
    predicted: float
    observed: float


class Point(TypedDict):
    """Some answers' mean prediction and share of right ones. `at` is their bin or attempt."""

    at: int
    answers: int
    predicted: float
    observed: float


def scores(p: Floats, correct: Bools) -> Scores:
    gaps = (b["answers"] * abs(b["predicted"] - b["observed"]) for b in calibration(p, correct))
    return {
        "answers": len(p),
        "auc": auc(p, correct),
        "rmse": float(np.sqrt(np.mean((p - correct) ** 2))),
        "log_loss": log_loss(p, correct),
        "calibration_error": sum(gaps) / len(p),
        "predicted": float(p.mean()),
        "observed": float(correct.mean()),
    }


def log_loss(p: Floats, correct: Bools) -> float:
    """−mean ln P(answer)"""
    return float(-np.log(np.where(correct, p, 1 - p).clip(_EDGE)).mean())


def auc(p: Floats, correct: Bools) -> float | None:
    """The chance that a right answer had a higher prediction than a wrong one. A tie is half."""
    right, wrong = np.sort(p[correct]), np.sort(p[~correct])
    if not len(right) or not len(wrong):
        return None
    below = wrong.searchsorted(right, "left").sum() + wrong.searchsorted(right, "right").sum()
    return float(below / (2 * len(right) * len(wrong)))


def calibration(p: Floats, correct: Bools) -> list[Point]:
    """A point for each tenth of the range of predictions that is used."""
    return points(np.minimum(p * _BINS, _BINS - 1).astype(np.int32), p, correct)


def points(at: Ints, p: Floats, correct: Bools) -> list[Point]:
    predicted, observed = (np.bincount(at, of).tolist() for of in (p, correct))
    return [
        Point(at=n, answers=count, predicted=predicted[n] / count, observed=observed[n] / count)
        for n, count in enumerate(np.bincount(at).tolist())
        if count
    ]
