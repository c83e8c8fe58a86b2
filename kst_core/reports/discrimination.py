"""Whether the learners who do well elsewhere are the ones who get an item right.

The classical measure is the correlation of an item with the rest of the score. In a tutor's log
that misleads: strong learners get harder items, so everyone scores alike. So the rest of the score
is replaced by a *standing*: the learner's ability under a Rasch model, from all their first
answers but this one. One model spans the course, and another has an ability for each skill. Since
learners change, the answers just before and after on the same skill count as well. The three are
weighed by how well each predicts the log.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kst_core.answers import Answers
from kst_core.compiled.jit import Bools, Floats, Indexes, Ints
from kst_core.course import Course
from kst_core.evaluate.history import History, run_starts

_ABILITIES = np.linspace(-3, 3, 13, dtype=np.float32)  # a grid, in standard deviations
_ROUNDS = 30  # of EM
_SETTLED = 0.02  # a change of log-odds below which EM ends
_EASINESS_PRIOR = 0.25  # the precision of the normal prior on an item's log-odds
_CHUNK = 32_768
_PASSES = 6
_SUSPECT = -2.0  # the z below which an item is turned round in the others' standings
_LEAST_WEIGHT = 1e-3


class Discrimination(NamedTuple):
    """(items,) columns. They are NaN where the answers, or the standings, are all alike.

    Attributes:
        correlation: of a right answer with the standing.
        slope: of the log-odds of a right answer on the standing. The log's usual item has 1.
            Unlike the correlation, it does not fall when an item goes only to similar learners.
        error: the standard error of the slope.
    """

    correlation: Floats
    slope: Floats
    error: Floats


def discrimination(course: Course, first: Answers) -> Discrimination:
    """`first` holds each learner's first answer to each item.

    An item with a reversed key blurs the standings of the others. So the clearest suspect of each
    skill is turned round, and all are measured again. Leaving it out would not do, since its
    answers may have chosen the later items.
    """
    items, steps = len(course.all_items), History(course, first)
    overall = _Rasch(run_starts(first.learner), first.item, first.correct, items)
    by_skill = _Rasch(steps.begins, first.item[steps.answer], steps.correct, items)
    skills = steps.skills_of_item[first.item]
    lead_skill = np.zeros(items, np.intp)
    lead_skill[first.item[steps.answer]] = steps.skill

    sign = np.ones(items)
    for _ in range(_PASSES):
        of_steps = by_skill.standings(sign), _neighbours(steps, sign)
        within = (np.bincount(steps.answer, of, len(first)) / skills for of in of_steps)
        found = _regress(first, [overall.standings(sign), *within], sign > 0)
        z = np.nan_to_num(found.slope / found.error) * sign
        worst = np.zeros(len(course.skills))
        np.minimum.at(worst, lead_skill, z)
        suspects = (z < _SUSPECT) & (z == worst[lead_skill])
        if not suspects.any():
            break
        sign[suspects] *= -1
    return found


def _neighbours(steps: History, sign: Floats) -> Floats:
    """(steps,) the residuals of the steps before and after each one in its run, summed.

    A residual is the result, 1 or 0, less the item's share of right answers.
    """
    item = steps.answers.item[steps.answer]
    counts = np.bincount(item, minlength=len(sign)).clip(1)
    share = np.bincount(item, steps.correct, len(sign)) / counts
    surprise, joined = sign[item] * (steps.correct - share[item]), ~steps.begins[1:]
    beside = np.zeros(len(item))
    beside[1:] += surprise[:-1] * joined
    beside[:-1] += surprise[1:] * joined
    return beside


def _regress(first: Answers, standings: list[Floats], trusted: Bools) -> Discrimination:
    """Weigh the standings into one by the `trusted` items, and relate each item to it."""
    item, items = first.item, len(trusted)
    counts = np.bincount(item, minlength=items).clip(1)
    share = np.bincount(item, first.correct, items) / counts
    surprise, variance = first.correct - share[item], share * (1 - share)
    centred = np.array([s - (np.bincount(item, s, items) / counts)[item] for s in standings])

    # One Newton step of a logistic regression with an intercept for each item. The ridge keeps a
    # standing that says nothing from getting a weight by chance.
    information = (centred * (variance * trusted)[item]) @ centred.T + np.eye(len(centred))
    score = centred @ (surprise * trusted[item])
    weights = np.linalg.solve(information, score)
    used = np.ones(len(weights), bool)
    while weights.min() < 0:  # doing well elsewhere must never count against a learner
        used[weights.argmin()], weights = False, np.zeros(len(used))
        weights[used] = np.linalg.solve(information[np.ix_(used, used)], score[used])
    standing = weights.clip(_LEAST_WEIGHT) @ centred

    covariance = np.bincount(item, standing * surprise, items)
    information = variance * np.bincount(item, standing**2, items)
    information[information < (1e-4 * _LEAST_WEIGHT) ** 2 * counts] = np.nan  # only rounding
    error = information**-0.5
    return Discrimination(covariance * error / counts**0.5, covariance / information, error)


class _Rasch:
    """P(right) = σ(±spread · ability + easiness), with abilities drawn from a standard normal.

    It is fitted by marginal likelihood (Bock and Aitkin's EM). That stays right when items are
    chosen by earlier answers.
    """

    def __init__(self, begins: Bools, item: Ints, correct: Bools, items: int) -> None:
        """Each run of answers that `begins` marks has one ability."""
        run = begins.cumsum() - 1
        self._size = len(item)
        [self._paired] = (np.bincount(run)[run] > 1).nonzero()  # a lone answer has no others
        begins = begins[self._paired]
        self._run = begins.cumsum() - 1
        self._answered, item = _renumbered(item[self._paired], items)
        self._outcome = 2 * item + correct[self._paired]
        bounds = np.append(np.flatnonzero(begins), len(item))
        self._outcomes = csr_array(
            (np.ones(len(item), np.float32), self._outcome, bounds),
            (len(bounds) - 1, 2 * len(self._answered)),
        )
        self._easiness, self._spread = np.zeros(len(self._answered)), 1.0

    def standings(self, sign: Floats) -> Floats:
        """For each answer, the mean ability given the run's other answers.

        Args:
            sign: (items,) −1 where a right answer speaks against ability, and otherwise 1.
        """
        standings = np.zeros(self._size)
        if not len(self._paired):
            return standings
        sign = sign[self._answered]
        for _ in range(_ROUNDS):
            if self._m_step(self._posterior(self._likelihoods(sign)), sign) < _SETTLED:
                break
        likelihoods = self._likelihoods(sign)
        posterior, inverse = self._posterior(likelihoods), 1 / likelihoods
        moments = np.column_stack([np.ones_like(_ABILITIES), _ABILITIES])
        for at in range(0, len(self._paired), _CHUNK):
            part = slice(at, at + _CHUNK)
            others = posterior.take(self._run[part], 0) * inverse.take(self._outcome[part], 0)
            total, first_moment = (others @ moments).T
            standings[self._paired[part]] = first_moment / total
        return standings

    def _p_right(self, sign: Floats) -> Floats:
        """(items, abilities)"""
        log_odds = (self._easiness[:, None] + self._spread * np.outer(sign, _ABILITIES)).clip(
            -12, 12
        )
        return np.asarray(1 / (1 + np.exp(-log_odds)))

    def _likelihoods(self, sign: Floats) -> Floats:
        """(outcomes, abilities), where an outcome is 2 × item + correct."""
        p = self._p_right(sign)
        return np.stack([1 - p, p], 1).reshape(-1, len(_ABILITIES)).astype(np.float32)

    def _posterior(self, likelihoods: Floats) -> Floats:
        """(runs, abilities)"""
        log = np.ascontiguousarray((self._outcomes @ np.log(likelihoods) - _ABILITIES**2 / 2).T)
        weights = np.exp((log - log.max(0)).clip(-50))
        return np.ascontiguousarray((weights / weights.sum(0)).T)

    def _m_step(self, posterior: Floats, sign: Floats) -> float:
        """One Newton step for the easinesses and the spread together. Returns its size."""
        counts = np.asarray(self._outcomes.T @ posterior).reshape(len(sign), 2, -1)
        p, asked = self._p_right(sign), counts.sum(1)
        surplus, weight = counts[:, 1] - asked * p, asked * p * (1 - p)
        score = surplus.sum(1) - _EASINESS_PRIOR * self._easiness
        own, shared = weight.sum(1) + _EASINESS_PRIOR, sign * (weight @ _ABILITIES)
        wider = (sign @ surplus @ _ABILITIES - shared @ (score / own)) / (
            (weight @ _ABILITIES**2).sum() - shared @ (shared / own) + 1
        )
        wider = np.clip(self._spread + wider, 0.5, 4) - self._spread
        easier = ((score - shared * wider) / own).clip(-1, 1)
        self._spread, self._easiness = self._spread + wider, self._easiness + easier
        return float(abs(wider) + np.sqrt(np.average(easier**2, weights=own)))


def _renumbered(item: Ints, items: int) -> tuple[Indexes, Ints]:
    """The items that occur, and each answer's place among them."""
    occurs = np.bincount(item, minlength=items) > 0
    return occurs.nonzero()[0], (occurs.cumsum(dtype=np.int32) - 1)[item]
