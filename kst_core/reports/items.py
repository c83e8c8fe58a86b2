"""Each item's figures, and the flags that they earn."""

from typing import Literal, TypedDict

import numpy as np

from kst_core.answers import Answers
from kst_core.compiled.jit import Bools, Floats
from kst_core.course import Course
from kst_core.evaluate.history import first_meetings
from kst_core.reports.discrimination import discrimination

ItemFlag = Literal["reversed_key", "no_discrimination", "too_hard", "too_easy"]

_MOST_ANSWERS = 2_000_000  # first answers, from which discrimination is measured
_QUICK_ANSWERS = 500_000
_FEWEST_LEARNERS = 20
_FEWEST_OF_EACH = 4  # right and wrong first answers, without which a slope is one learner's doing
_EASY, _SURELY_EASY = 0.95, 0.9
_HARD, _HARD_MARGIN = 0.1, 0.1


class ItemFigures(TypedDict):
    """One item. A figure is null where the answers cannot give it.

    Attributes:
        first_share_right: among each learner's first answer to it.
        discrimination: the correlation of that answer with how the learner does on other items.
    """

    skills: list[str]
    answers: int
    learners: int
    share_right: float | None
    first_share_right: float | None
    discrimination: float | None
    flags: list[ItemFlag]


def item_figures(course: Course, answers: Answers) -> dict[str, ItemFigures]:
    items, first = course.all_items, answers.where(first_meetings(answers))
    given, share = _tally(answers, len(items))
    learners, first_share = _tally(first, len(items))

    sample = _sample_of_learners(first, _MOST_ANSWERS)
    correlation, slope, error = discrimination(course, sample)
    measured, measured_share = _tally(sample, len(items))
    rarer = np.rint(measured * np.minimum(measured_share, 1 - measured_share))
    enough = (measured >= _FEWEST_LEARNERS) & (rarer >= _FEWEST_OF_EACH)
    # A sound item has a slope of about 1, a useless one 0, and a reversed one about −1.
    unsound = enough & (slope < 0.25) & (slope + 3.5 * error < 1)
    backwards = unsound & (slope < -0.25) & (slope + 2 * error < 0)
    flat = unsound & ~backwards & (slope + 2 * error < 0.6)

    least, greatest = _wilson_interval(first_share, learners)
    chance = np.array([max(item.least_guess, _HARD) for item in items])
    hard = (np.maximum(share, first_share) <= chance) & (greatest < chance + _HARD_MARGIN)
    easy = (np.minimum(share, first_share) >= _EASY) & (least > _SURELY_EASY)
    flags: dict[ItemFlag, Bools] = {
        "reversed_key": backwards,
        "no_discrimination": flat,
        "too_hard": hard & (learners >= _FEWEST_LEARNERS),
        "too_easy": easy,
    }

    shares, first_shares = _nullable(share), _nullable(first_share)
    correlations = _nullable(np.where(measured >= _FEWEST_LEARNERS, correlation.round(4), np.nan))
    return {
        item.id: ItemFigures(
            skills=list(item.skills),
            answers=int(given[n]),
            learners=int(learners[n]),
            share_right=shares[n],
            first_share_right=first_shares[n],
            discrimination=correlations[n],
            flags=[flag for flag, earned in flags.items() if earned[n]],
        )
        for n, item in enumerate(items)
    }


def reversed_keys(course: Course, answers: Answers) -> list[str]:
    """A quick look for the worst fault, which reads only a sample of a large log."""
    items = item_figures(course, _sample_of_learners(answers, _QUICK_ANSWERS))
    return [item for item, found in items.items() if "reversed_key" in found["flags"]]


def _sample_of_learners(answers: Answers, most: int) -> Answers:
    """All the answers of learners drawn at random, until there are `most`."""
    if len(answers) <= most:
        return answers
    sizes = np.bincount(answers.learner)
    drawn = np.random.default_rng(0).permutation(len(sizes))
    before = np.empty_like(sizes)
    before[drawn] = sizes[drawn].cumsum() - sizes[drawn]
    return answers.where((before < most)[answers.learner])


def _wilson_interval(share: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """The shares that are within two standard errors of the one observed."""
    centre = trials * share + 2
    half = 2 * np.sqrt(trials * share * (1 - share) + 1)
    return (centre - half) / (trials + 4), (centre + half) / (trials + 4)


def _nullable(values: Floats) -> list[float | None]:
    """The values as a list, with None for NaN."""
    return [None if value != value else value for value in values.tolist()]


def _tally(answers: Answers, items: int) -> tuple[Floats, Floats]:
    """Each item's answers, and the share of them that are right."""
    given = np.bincount(answers.item, minlength=items).astype(float)
    return given, np.bincount(answers.item, answers.correct, items) / np.where(given, given, np.nan)
