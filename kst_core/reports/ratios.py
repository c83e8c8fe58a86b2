"""Intervals for ratios of totals, such as right answers over answers, in groups of learners.

One learner's answers go together, so the learner is the unit, and variances come from the delta
method. A mean is a ratio whose denominator is 1 for each learner.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from kst_core.compiled.jit import Floats

ALPHA = 0.05
_DRAWS = 20_000
_ROUNDING = 1e-4  # a difference within this share of the figures is none


class Ratio(NamedTuple):
    """Three columns of the learners' rows. `informed_by` is 1 for each who adds to the divisor."""

    numerator: int
    denominator: int
    informed_by: int


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Group:
    """The sums and the sums of products of some learners' rows, which is all that ratios need."""

    def __init__(self, columns: int) -> None:
        self.sums, self._products = np.zeros(columns), np.zeros((columns, columns))

    def add(self, rows: Floats) -> None:
        self.sums += rows.sum(axis=0)
        self._products += rows.T @ rows

    def size(self, ratio: Ratio) -> int:
        return int(self.sums[ratio.informed_by])

    def estimate(self, ratio: Ratio) -> float:
        return float(self.sums[ratio.numerator] / self.sums[ratio.denominator])

    def covariance(self, first: Ratio, second: Ratio) -> float:
        return float(self._gradient(first) @ self._products @ self._gradient(second))

    def variance(self, ratio: Ratio) -> float:
        return max(self.covariance(ratio, ratio), 0.0)

    def interval(self, ratio: Ratio) -> Interval:
        half = stdtrit(self.size(ratio) - 1, 1 - ALPHA / 2) * self.variance(ratio) ** 0.5
        return _around(self.estimate(ratio), half)

    def _gradient(self, ratio: Ratio) -> Floats:
        """The ratio's gradient in the sums, with Bessel's correction.

        Its product with a learner's row is that learner's influence on the ratio.
        """
        gradient, size = np.zeros(len(self.sums)), self.size(ratio)
        gradient[ratio.numerator] += 1
        gradient[ratio.denominator] -= self.estimate(ratio)
        return gradient * float(np.sqrt(size / (size - 1)) / self.sums[ratio.denominator])


def differences(control: Group, compared: Sequence[tuple[Group, Ratio]]) -> list[Interval]:
    """Each group's ratio less the control's. The chance that any interval misses is ALPHA.

    This is Dunnett's method, with the correlations that the data show: comparisons share the
    control, and ratios share learners. Each takes its own degrees of freedom, as in Welch's test.
    """
    covariance = [
        [
            control.covariance(ratio, other) + (own.covariance(ratio, other) if own is g else 0.0)
            for g, other in compared
        ]
        for own, ratio in compared
    ]
    level, intervals = _level(np.array(covariance)) if compared else 0.0, []
    for group, ratio in compared:
        variances = np.array([g.variance(ratio) for g in (group, control)])
        sizes = np.array([g.size(ratio) for g in (group, control)])
        half = _ROUNDING * abs(control.estimate(ratio))
        if variance := variances.sum():
            freedom = 1 / ((variances / variance) ** 2 / (sizes - 1)).sum()
            half = max(half, stdtrit(freedom, level) * variance**0.5)
        intervals.append(_around(group.estimate(ratio) - control.estimate(ratio), half))
    return intervals


def _level(covariance: Floats) -> float:
    """The one-sided level for each of some normal estimates, at which all hold together."""
    spread = np.sqrt(covariance.diagonal().clip(0))
    varying = np.flatnonzero(spread)
    if len(varying) < 2:
        return 1 - ALPHA / 2
    correlation = covariance[np.ix_(varying, varying)] / np.outer(*[spread[varying]] * 2)
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(varying)), correlation.clip(-1, 1), _DRAWS, "ignore", method="eigh"
    )
    return float(ndtr(np.quantile(np.abs(draws).max(axis=1), 1 - ALPHA)))


def _around(estimate: float, half: float) -> Interval:
    return Interval(estimate, float(estimate - half), float(estimate + half))
