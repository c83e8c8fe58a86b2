"""Error rates that depend on the ability level.

Of two learners who lack a skill, the abler guesses better, and of two who have it, the abler slips
less. So each level has a *shift*, which is added to the log-odds of every right answer.

The circuit takes an answer's evidence at the item's own rates, which is one number for all levels.
The answer is then weighed again at each level's rates, and the ratio is evidence for that level.
The posterior of the level is exact after one answer, and an approximation after many.
"""

import math
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Floats, kernel
from kst_core.kst.parameters import LARGEST_SHIFT
from kst_core.kst.prior import REACH

_FIRST_SLOPE = 2.5  # of the shift over a level's reach, when a fit has no earlier one to go by
_STEEPEST = LARGEST_SHIFT / (REACH[-1] - REACH[0])
_EASE_SPREAD = 0.8  # the standard deviation between items, in log-odds of a right answer
_RIGHT = np.array([-1.0, 1.0])  # how slip and guess move with the odds of a right answer


class Ratio(NamedTuple):
    """A likelihood ratio: the part of it that has the item within reach, and all of it."""

    within: float
    whole: float


@kernel
def level_ratio(held: float, slip: float, guess: float, odds: float, gain: float) -> Ratio:
    """How many times likelier an answer is at a level's rates than at the item's own.

    `held` is P(the item is within reach | the level, the answer), at the item's own rates.
    `odds` is exp(shift), and `gain` is that to the power of the answer's credit.
    """
    rise = odds - 1.0
    within = held * gain / (1.0 + (1.0 - slip) * rise)
    return Ratio(within, within + (1.0 - held) * gain / (1.0 + guess * rise))


@kernel
def level_evidence(held: float, slip: float, guess: float, credit: float, shift: float) -> float:
    """What one answer adds to the log-probability of a level."""
    ratio = level_ratio(held, slip, guess, math.exp(shift), math.exp(credit * shift))
    return math.log(ratio.whole)


def shifted(rates: Floats, shifts: Floats) -> Floats:
    """From (..., 2) slip and guess to (..., 2, LEVELS), those of each level."""
    return _moved(rates[..., None], _RIGHT[:, None] * shifts)


def _moved(probability: Floats, log_odds: Floats) -> Floats:
    odds = probability * np.exp(log_odds)
    moved: Floats = odds / (odds + 1 - probability)
    return moved


def first_shifts() -> Floats:
    shifts: Floats = _FIRST_SLOPE * (REACH - REACH.mean())
    return shifts


def better_shifts(
    shifts: Floats, rates: Floats, errors: Floats, chances: Floats, learners: Floats
) -> Floats:
    """The M-step: one Newton step for a line that rises with reach, and is 0 for the mean learner.

    Args:
        errors, chances: (items, 2, LEVELS) the expected slips and guesses, and the answers that
            could have been one.
        learners: (LEVELS,) the expected number at each level.
    """
    reach, own = REACH - np.average(REACH, weights=learners), shifted(rates, shifts)
    slope = (shifts[-1] - shifts[0]) / (REACH[-1] - REACH[0])
    # The slope has a standard normal prior.
    gradient = (_RIGHT[:, None] * (errors - chances * own)).sum((0, 1)) @ reach - slope
    curvature = (chances * own * (1 - own)).sum((0, 1)) @ reach**2 + 1
    better: Floats = np.clip(slope + gradient / curvature, 0, 0.999 * _STEEPEST) * reach
    return better


def rates_by_ease(pooled: Floats, errors: Floats, chances: Floats) -> Floats:
    """(items, 2) what to shrink each item's rates towards: a hard item is slipped on more, and
    guessed less, so its slips say something of its guess and its guesses of its slip."""
    surplus = (errors - chances * pooled) @ _RIGHT
    ease = surplus / (chances @ (pooled * (1 - pooled)) + _EASE_SPREAD**-2)
    return _moved(pooled, _RIGHT * ease[:, None])
