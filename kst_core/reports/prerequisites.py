"""The prerequisites that the answers contradict.

If a skill requires another, nobody has the first and lacks the second. Some learners always seem
to, by a lucky guess or a slip. So for each such pair, EM finds the shares of learners who have
neither, one, the other or both, and asks whether the answers need the share that should be 0.
"""

from functools import reduce
from operator import and_
from typing import NamedTuple, TypedDict

import numpy as np

from kst_core.compiled.jit import Floats, Indexes, Ints
from kst_core.course import Course
from kst_core.evaluate.history import History, run_starts
from kst_core.parameters import Parameters
from kst_core.structure.states import Structure, edges_of

_WINDOW = 3  # answers on each skill, by which a learner is judged
_SIDE = _WINDOW + 1
_RIGHT, _WRONG = np.divmod(np.arange(_SIDE**2), _SIDE)  # the answers in each pattern
_FEWEST_LEARNERS = 30
_LEAST_GUESS, _LEAST_SLIP = 0.25, 0.15  # generous, so that doubt favours the author
_LEAST_SHARE = 0.1  # of learners, who have the skill without its prerequisite
_CLEAR_GAIN = 6.0  # in log-likelihood. Chance gives as much once in 4,000 pairs
_ROUNDS = 60
_PAIRS_AT_ONCE = 1000


class Contradiction(TypedDict):
    """A prerequisite that learners do without.

    Attributes:
        learners: those who answered on both skills.
        share_without: the estimated share of them who had the skill and lacked the prerequisite.
    """

    skill: str
    requires: str
    learners: int
    share_without: float


class Prerequisites(TypedDict):
    """`checked` of the course's `stated` prerequisites had enough learners on both skills."""

    stated: int
    checked: int
    contradicted: list[Contradiction]


def check_prerequisites(course: Course, fitted: Parameters, history: History) -> Prerequisites:
    """One of several alternatives is not checked, since a learner may do without it."""
    pairs = []
    if course.states or course.has_prerequisites:
        pairs = edges_of(reduce(and_, own) for own in Structure(course).effective_clauses)
    checked, tables = [], []
    if pairs:
        # A wrong answer on several skills does not say which is lacking.
        alone = history.skills_of_item[history.answers.item[history.answer]] == 1
        steps = [np.arange(span.start, span.stop) for span in history.spans]
        having = [_Runs.of(history, own) for own in steps]
        lacking = [_Runs.of(history, own[alone[own]]) for own in steps]
        for skill, needed in pairs:
            table = _patterns(having[skill], lacking[needed])
            if table.sum() >= _FEWEST_LEARNERS:
                checked.append((skill, needed))
                tables.append(table)

    found, likelihoods = [], _likelihoods(course, fitted)
    for at in range(0, len(checked), _PAIRS_AT_ONCE):
        part = slice(at, at + _PAIRS_AT_ONCE)
        counts = np.array(tables[part], float)
        of_skill, of_needed = likelihoods[np.array(checked[part]).T]
        without, free = _fit_shares(counts, of_skill, of_needed, np.array([[1, 1], [1, 1]]))
        _, bound = _fit_shares(counts, of_skill, of_needed, np.array([[1, 1], [0, 1]]))
        for n in np.flatnonzero((without >= _LEAST_SHARE) & (free - bound > _CLEAR_GAIN)):
            skill, needed = checked[at + n]
            found.append(
                Contradiction(
                    skill=course.skills[skill].id,
                    requires=course.skills[needed].id,
                    learners=int(counts[n].sum()),
                    share_without=round(float(without[n]), 4),
                )
            )
    found.sort(key=lambda pair: -pair["share_without"])
    return Prerequisites(stated=len(pairs), checked=len(checked), contradicted=found)


class _Runs(NamedTuple):
    """Each learner's steps on one skill.

    Attributes:
        learner, first, size: (runs,)
        answer: (steps,) increasing.
        rights: (steps + 1,) the right answers before each step.
    """

    learner: Ints
    first: Indexes
    size: Indexes
    answer: Ints
    rights: Indexes

    @classmethod
    def of(cls, history: History, steps: Indexes) -> _Runs:
        answer = history.answer[steps]
        learner = history.answers.learner[answer]
        [first] = run_starts(learner).nonzero()
        rights = np.append(0, history.correct[steps].cumsum())
        return cls(learner[first], first, np.diff(first, append=len(steps)), answer, rights)

    def pattern(self, start: Indexes, size: Indexes) -> Indexes:
        rights: Indexes = self.rights[start + size] - self.rights[start]
        return rights * _SIDE + size - rights


def _patterns(skill: _Runs, needed: _Runs) -> Indexes:
    """(patterns, patterns) learners, by how they began the skill and how they did on the other.

    The prerequisite is judged as soon after that beginning as the log allows, so that a learner
    who struggled with it and then learned it does not count as lacking it.
    """
    _, own, other = np.intersect1d(skill.learner, needed.learner, True, return_indices=True)
    begun, size = skill.first[own], skill.size[own].clip(max=_WINDOW)
    window = needed.size[other].clip(max=_WINDOW)
    after = needed.answer.searchsorted(skill.answer[begun + size - 1])
    start = np.minimum(after, needed.first[other] + needed.size[other] - window)
    cell = skill.pattern(begun, size) * _SIDE**2 + needed.pattern(start, window)
    return np.bincount(cell, minlength=_SIDE**4).reshape(_SIDE**2, -1).astype(np.int32)


def _likelihoods(course: Course, fitted: Parameters) -> Floats:
    """(skills, 2, patterns) each pattern's likelihood, without the skill and with it."""
    guesses = dict.fromkeys(fitted.skills, _LEAST_GUESS)
    for item in course.all_items:
        for skill in item.skills:
            guesses[skill] = max(guesses[skill], item.least_guess, item.guess or 0)
    rates = [(guesses[skill.id], fitted.skills[skill.id]) for skill in course.skills]
    p = np.array([(max(least, r.guess), 1 - max(r.slip, _LEAST_SLIP)) for least, r in rates])
    p = p.clip(0.01, 0.99)[..., None]
    return np.asarray(p**_RIGHT * (1 - p) ** _WRONG)


def _fit_shares(
    counts: Floats, skill: Floats, needed: Floats, allowed: Indexes
) -> tuple[Floats, Floats]:
    """For each pair: the share who have the skill alone, and the log-likelihood.

    Args:
        allowed: (2, 2) the states that may occur, by having the skill and having the prerequisite.
    """
    shares, learners = allowed / allowed.sum(), counts.sum((1, 2), keepdims=True)
    for _ in range(_ROUNDS):
        expected = skill.mT @ shares @ needed
        shares = shares * (skill @ (counts / expected) @ needed.mT) / learners
    return shares[:, 1, 0], (counts * np.log(expected)).sum((1, 2))
