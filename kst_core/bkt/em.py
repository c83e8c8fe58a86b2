"""EM for one skill, from several starts."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kst_core.bkt.climb import GAIN, LIKELIHOOD, OBJECTIVE, RULE, STATUS_ROWS, climb
from kst_core.bkt.design import Design
from kst_core.bkt.expect import QUIT0, QUIT1, Scratch, Text
from kst_core.bkt.lanes import WIDTH
from kst_core.bkt.options import NAMES, BktOptions
from kst_core.jit import Floats

# How close each of NAMES may come to 0 and to 1. Without a trace of forgetting, a long streak
# would underflow the unmastered state for good.
_LEAST = np.array([1e-9, 1e-9, 1e-9, 1e-9, 1e-150, 1e-9, 1e-9])
_MOST = 1 - np.array([1e-9, 1e-9, 1e-9, 1e-9, 1e-9, 1e-4, 1e-4])
_START_LOW = np.array([0.02, 0.01, 0.02, 0.02, 0.005, 0.02, 0.02])
_START_HIGH = np.array([0.95, 0.7, 0.5, 0.45, 0.2, 0.4, 0.4])


class Estimate(NamedTuple):
    """`values` has one number for each parameter of the design."""

    values: Floats
    log_likelihood: float
    converged: bool


class Problem:
    """A design with its sequences, ready to be fitted."""

    def __init__(self, design: Design, text: Text) -> None:
        self.design, self.text = design, text
        self.roles = np.array([parameter.role for parameter in design.parameters])
        self.bounds = np.array([parameter.bounds for parameter in design.parameters])
        symbols, stops = 2 * len(text.classes), text.sequences["stop"]
        self._words = 1 - (-max(int(text.words.max()), 1) // symbols) * symbols
        self._longest = int(max(stops[0], (stops[1:] - stops[:-1]).max(initial=0)))

    def scratch(self) -> Scratch:
        rows = 4 * self._words, 4 * self._words, 3 * self._longest, 2 * len(self.roles)
        return Scratch(*(np.empty((n, WIDTH)) for n in rows))

    def limits(self, quitting: bool) -> Floats:
        """(parameters, 2) the bounds in force. Without quitting, nobody quits."""
        bounds = self.bounds.copy()
        if not quitting:
            bounds[QUIT0 : QUIT1 + 1] = 0.0
        return bounds

    def inside(self, values: Floats) -> Floats:
        """(parameters, n) values, moved off 0 and 1."""
        return values.clip(_LEAST[self.roles, None], _MOST[self.roles, None])

    def solve(
        self,
        given: list[Floats],
        mean: Floats,
        weight: Floats | float,
        quitting: bool,
        options: BktOptions,
    ) -> Estimate:
        """The best maximum of the posterior that the starts find.

        Args:
            given: the first starts, each with a value for every parameter. The rest are random.
            mean: the prior's, for each of NAMES.
            weight: the prior's, for each parameter or for all.
        """
        bounds = self.limits(quitting)
        rules = np.empty(len(bounds), RULE)
        rules["low"], rules["high"] = self.inside(bounds).T
        rules["mean"], rules["weight"] = mean[self.roles], weight
        starts = _random_starts(options.seed, options.starts)[self.roles]
        for lane, start in enumerate(given[: options.starts]):
            starts[:, lane] = start
        starts[:, options.starts :] = starts[:, :1]

        scratch, best, estimate = self.scratch(), -np.inf, None
        points, status = np.empty((4, len(bounds), WIDTH)), np.empty((STATUS_ROWS, WIDTH))
        for first in range(0, options.starts, WIDTH):
            points[0] = starts[:, first : first + WIDTH]
            limits = options.tolerance, options.max_rounds
            climb(self.text, rules, scratch, quitting, points, status, *limits)
            lane = status[OBJECTIVE].argmax()
            if status[OBJECTIVE, lane] > best:
                best = status[OBJECTIVE, lane]
                estimate = Estimate(
                    np.minimum(np.maximum(points[0, :, lane], bounds[:, 0]), bounds[:, 1]),
                    float(status[LIKELIHOOD, lane]),
                    bool(status[GAIN, lane] <= options.tolerance),
                )
        assert estimate
        return estimate


@lru_cache(maxsize=8)
def _random_starts(seed: int, starts: int) -> Floats:
    """(NAMES, starts rounded up to whole lanes): a Latin hypercube, so that few starts spread."""
    random = np.random.default_rng(seed)
    slices = random.permuted(np.tile(np.arange(starts), (len(NAMES), 1)), axis=1)
    shares = (slices + random.random(slices.shape)) / starts
    points = _START_LOW[:, None] + (_START_HIGH - _START_LOW)[:, None] * shares
    return np.pad(points, ((0, 0), (0, -starts % WIDTH)))
