"""EM for the BLIM: each item's slip and guess, and the prior, from incomplete answers.

The BLIM is the basic local independence model. A learner has one fixed state. An item within its
reach is answered wrong with probability slip, and any other right with probability guess.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kst_core.answers import Answers
from kst_core.compiled.box import by_pointer
from kst_core.compiled.jit import Bools, Floats, Ints, kernel
from kst_core.compiled.simd import total
from kst_core.course import Course
from kst_core.kst.belief_propagation import ROUNDS
from kst_core.kst.circuit import POSTERIOR, Circuit, add_to, level_rows, load, store
from kst_core.kst.compiler import LEAF
from kst_core.kst.fit_prior import FixedPrior, prior_to_fit
from kst_core.kst.inference import StateDistribution, infer
from kst_core.kst.item_bank import item_rows
from kst_core.kst.parameters import LEVELS, ErrorRates, KstParameters
from kst_core.kst.shifts import better_shifts, level_ratio, rates_by_ease, shifted
from kst_core.structure.layout import Layout, ints

_ANSWERS_PER_VARIABLE = 3
_ANSWERS_PER_LEARNER = 300
_MOST_LEARNERS = 20_000
_LEAST_LEARNERS = 200
_ROUND_WORK = 60_000_000  # nodes × learners: about half a second
_MOST_POOLED = 0.49
_MOST_SHIFTED = (0.9, 0.95)  # with shifts, an item may be one that only the ablest get right
_SLIP, _GUESS = range(2)


class _Method(NamedTuple):
    """When a fit stops, and how it is regularised.

    Attributes:
        tolerance: the gain per answer at which the rounds end.
        pseudo_count: how many answers at the pooled rate each item's rate is averaged with.
        least, most: the bounds of slip and guess.
        starts: how many fits are tried.
    """

    rounds: int
    tolerance: float
    pseudo_count: float
    least: float
    most: tuple[float, float]
    starts: int


# A high guess only makes right answers count for less. A high slip would excuse wrong ones.
_USUAL = _Method(rounds=30, tolerance=1e-5, pseudo_count=10, least=0.01, most=(0.5, 0.9), starts=1)
_PLAIN = _Method(
    rounds=20_000, tolerance=1e-10, pseudo_count=1e-12, least=1e-12, most=(1.0, 1.0), starts=8
)


class Patterns(NamedTuple):
    """The distinct sets of answers. An outcome is 2 × item + correct.

    Attributes:
        first: (patterns + 1,) pattern p has the outcomes `outcomes[first[p]:first[p + 1]]`.
        learners: (patterns,) how many learners gave it.
    """

    first: Ints
    outcomes: Ints
    learners: Floats


class _Items(NamedTuple):
    """What the E-step reads of the items.

    Attributes:
        ratios: (outcomes,) the evidence of each.
        rates: (items, 2) slip and guess.
        odds: exp of each of the prior's shifts.
    """

    variables: Ints
    ratios: Floats
    rates: Floats
    odds: Floats


class Counts(NamedTuple):
    """Expected numbers, given the answers.

    Attributes:
        within_reach: (outcomes,) without shifts, answers given while the item was within reach.
        leaves: (leaves, LEVELS) learners of each level whose state has the leaf.
        levels: (1, LEVELS) learners.
        by_level: (2 × outcomes, LEVELS) with shifts, each outcome's answers from within reach and
            from beyond it.
    """

    within_reach: Floats
    leaves: Floats
    levels: Floats
    by_level: Floats


def fit_kst(
    course: Course, answers: Answers, start: KstParameters | None = None, plain: bool = False
) -> KstParameters:
    """Fit to the answers that `first_answers` picks, setting out from an earlier fit if any.

    `plain` is maximum likelihood from several starts, for comparison with other tools: no bounds,
    and no shrinkage of the rates or of the shares of listed states.
    """
    start, method = start or KstParameters(), _PLAIN if plain else _USUAL
    if not len(answers):
        return start
    layout, random = Layout(course), np.random.default_rng(0)
    starts = [start]
    for _ in range(method.starts - 1):
        rates = map(_as_error_rates, random.uniform(0.02, 0.4, (len(layout.items), 2)))
        starts.append(KstParameters(items=dict(zip(layout.item_ids, rates, strict=True))))
    fits = (_run_em(course, layout, answers, start, method) for start in starts)
    return min(fits, key=lambda fit: fit[0])[1]


def _run_em(
    course: Course, layout: Layout, answers: Answers, start: KstParameters, method: _Method
) -> tuple[float, KstParameters]:
    """Fit from one start. Returns the last log loss, and the parameters."""
    prior = prior_to_fit(course, layout, start, method is _PLAIN)
    patterns = first_answers(course, layout, answers, _affordable_learners(prior.distribution))
    blim = _Blim(course, layout, start, prior, patterns)
    previous = loss = math.inf
    for _ in range(method.rounds):
        loss, counts = blim.e_step()
        blim.m_step(counts, method)
        prior.m_step(counts.leaves, counts.levels[0])
        if abs(previous - loss) < method.tolerance:
            break
        previous = loss
    return loss, _report(layout, blim, prior)


def _report(layout: Layout, blim: _Blim, prior: FixedPrior) -> KstParameters:
    """The fitted parameters. Only items that were answered and have a free rate are listed."""
    fitted = np.flatnonzero(blim.given.sum(1) * blim.free.any(1)).tolist()
    items = {layout.item_ids[item]: _as_error_rates(blim.rates[item]) for item in fitted}
    return KstParameters(pooled=_as_error_rates(blim.pooled), items=items, prior=prior.result())


def log_losses(
    course: Course, rivals: Sequence[KstParameters], answers: Answers
) -> tuple[list[float], int]:
    """Each rival's mean of −log P(answer | the learner's earlier ones), and over how many answers.

    All are judged on one sample, of the kind that a fit sees. There must be an answer.
    """
    layout = Layout(course)
    priors = [FixedPrior(course, layout, rival) for rival in rivals]
    learners = min(_affordable_learners(prior.distribution) for prior in priors)
    patterns = first_answers(course, layout, answers, learners)
    losses = [
        _Blim(course, layout, rival, prior, patterns).e_step()[0]
        for rival, prior in zip(rivals, priors, strict=True)
    ]
    return losses, int(patterns.learners @ np.diff(patterns.first))


class _Blim:
    """The answers, and the error rates so far.

    Attributes:
        given: (items, 2) the number of wrong and of right answers.
        rates, free, least: (items, 2) slip and guess, whether they are fitted, and their floors.
    """

    def __init__(
        self,
        course: Course,
        layout: Layout,
        start: KstParameters,
        prior: FixedPrior,
        patterns: Patterns,
    ) -> None:
        self.prior, self.patterns, self.variables = prior, patterns, layout.item_map.variable
        times = patterns.learners.repeat(np.diff(patterns.first))
        self.given = np.bincount(patterns.outcomes, times, 2 * len(layout.items)).reshape(-1, 2)
        rows = item_rows(course, start, layout)
        self.rates = np.column_stack([rows["slip"], rows["guess"]])
        self.pooled = np.array([start.pooled.slip, start.pooled.guess])
        self.free = np.array([(item.slip is None, item.guess is None) for item in layout.items])
        self.free &= not course.assessment.zeta
        self.least = np.array([(0.0, item.least_guess) for item in layout.items])

    def e_step(self) -> tuple[float, Counts]:
        """The log loss, and the counts for the M-step."""
        slip, guess = self.rates.T
        within, beyond = np.log([slip, 1 - slip]).T, np.log([1 - guess, guess]).T
        distribution, shifts = self.prior.distribution, self.prior.shifts
        leaves = level_rows(len(distribution.circuit.leaf_blocks))
        by_level = level_rows(2 * self.given.size if len(shifts) else 1)
        counts = Counts(np.zeros(self.given.size), leaves, level_rows(1), by_level)
        items = _Items(self.variables, (within - beyond).ravel(), self.rates, np.exp(shifts))
        evidence = np.zeros(len(distribution.marginals))
        gain = _expected_counts(by_pointer(distribution), self.patterns, items, evidence, counts)
        return float(-(gain + (self.given * beyond).sum()) / self.given.sum()), counts

    def m_step(self, counts: Counts, method: _Method) -> None:
        """slip = wrong within reach / all within reach; guess = right beyond it / all beyond it."""
        if shifting := len(self.prior.shifts):
            errors, chances = self._step_shifts(counts)
        else:
            within = counts.within_reach.reshape(-1, 2)
            errors, chances = _errors_and_chances(within, (self.given - within).clip(0))
        alike, usual = self.free & (self.least == 0), ErrorRates()
        pooled = errors.sum(0, where=alike) + _USUAL.pseudo_count * np.array(
            [usual.slip, usual.guess]
        )
        pooled /= chances.sum(0, where=alike) + _USUAL.pseudo_count
        self.pooled = pooled.clip(_USUAL.least, _MOST_POOLED)
        expected = rates_by_ease(self.pooled, errors, chances) if shifting else self.pooled
        rates = (errors + method.pseudo_count * expected) / (chances + method.pseudo_count)
        rates = rates.clip(method.least, _MOST_SHIFTED if shifting else method.most)
        # Each rate stays short of the point at which a right answer would count for nothing.
        for rate, other in (_GUESS, _SLIP), (_SLIP, _GUESS):
            bounded = np.minimum(rates[:, rate], 0.999 * (1 - self.rates[:, other]))
            floored = np.maximum(bounded, self.least[:, rate])
            self.rates[:, rate] = np.where(self.free[:, rate], floored, self.rates[:, rate])

    def _step_shifts(self, counts: Counts) -> tuple[Floats, Floats]:
        """Move the shifts. Returns the errors, and the chances as those of an unshifted level."""
        by_level = counts.by_level.reshape(-1, 2, 2, LEVELS)
        errors, chances = _errors_and_chances(by_level[:, :, 0], by_level[:, :, 1])
        shifts = better_shifts(self.prior.shifts, self.rates, errors, chances, counts.levels[0])
        self.prior.shifts = shifts
        return errors.sum(2), (chances * shifted(self.rates, shifts)).sum(2) / self.rates


def _errors_and_chances(within: Floats, beyond: Floats) -> tuple[Floats, Floats]:
    """From (items, 2, ...) wrong and right answers: the errors, and the chances for them."""
    errors = np.stack([within[:, 0], beyond[:, 1]], 1)
    return errors, np.stack([within.sum(1), beyond.sum(1)], 1)


@kernel
def _expected_counts(
    distribution: StateDistribution,
    patterns: Patterns,
    items: _Items,
    evidence: Floats,
    counts: Counts,
) -> float:
    """Add to `counts`, and return the log-likelihood over that of having nothing within reach.

    `evidence` is working space, and must be all zeros.
    """
    circuit, variables, log_ratio = distribution.circuit, items.variables, 0.0
    for pattern in range(len(patterns.learners)):
        outcomes = patterns.outcomes[patterns.first[pattern] : patterns.first[pattern + 1]]
        learners = patterns.learners[pattern]
        for n in range(len(outcomes)):
            evidence[variables[outcomes[n] >> 1]] += items.ratios[outcomes[n]]
        log_ratio += learners * infer(distribution, evidence, True)
        if len(items.odds):
            log_ratio += learners * _weigh_levels(circuit, outcomes, items)
        by_level = learners * load(circuit.levels, POSTERIOR)
        for n in range(len(outcomes)):
            variable = variables[outcomes[n] >> 1]
            evidence[variable] = 0.0
            if len(items.odds):
                held = load(circuit.flows, LEAF + variable)
                add_to(counts.by_level, 2 * outcomes[n], by_level * held)
                add_to(counts.by_level, 2 * outcomes[n] + 1, by_level * (1.0 - held))
            else:
                counts.within_reach[outcomes[n]] += learners * distribution.marginals[variable]
        add_to(counts.levels, 0, by_level)
        for leaf in range(len(circuit.leaf_blocks)):
            holding = by_level * load(circuit.flows, LEAF + leaf)
            add_to(counts.leaves, leaf, holding)
    return log_ratio


@kernel
def _weigh_levels(circuit: Circuit, outcomes: Ints, items: _Items) -> float:
    """After `infer`: weigh the answers again at each level's rates, which moves the posterior of
    the level and the flows of the answered variables. Returns the gain in log-likelihood."""
    log_gain = 0.0
    for n in range(len(outcomes)):
        item, right = outcomes[n] >> 1, outcomes[n] & 1
        leaf, slip, guess = LEAF + items.variables[item], items.rates[item, 0], items.rates[item, 1]
        for level in range(LEVELS):
            held, odds = circuit.flows[leaf, level], items.odds[level]
            ratio = level_ratio(held, slip, guess, odds, odds if right else 1.0)
            circuit.flows[leaf, level] = ratio.within / ratio.whole
            circuit.levels[POSTERIOR, level] *= ratio.whole
        gain = total(load(circuit.levels, POSTERIOR))
        store(circuit.levels, POSTERIOR, load(circuit.levels, POSTERIOR) / gain)
        log_gain += math.log(gain)
    return log_gain


def first_answers(course: Course, layout: Layout, answers: Answers, learners: int) -> Patterns:
    """What each learner could do on first meeting a skill, for at most so many learners.

    The BLIM holds a learner's state fixed, and practice changes it. So this keeps only the first
    answer to each item, then the first three of those on each skill or skill set, then the
    learner's first 300 of what is left. Learners are taken at even steps.
    """
    present = np.unique(answers.learner)
    chosen = present[np.linspace(0, len(present) - 1, min(learners, len(present))).astype(int)]
    answers = answers.where(np.isin(answers.learner, chosen))
    index = ints([layout.item_index[item.id] for item in course.all_items])
    kinds = np.arange(len(index)), layout.item_map.variable[index], np.zeros(len(index))
    for kind, most in zip(kinds, (1, _ANSWERS_PER_VARIABLE, _ANSWERS_PER_LEARNER), strict=True):
        answers = answers.where(_among_first(answers.learner, ints(kind)[answers.item], most))
    outcomes = ints(2 * index[answers.item] + answers.correct)
    each = np.split(outcomes, np.flatnonzero(np.diff(answers.learner)) + 1)
    patterns = Counter(np.sort(one).tobytes() for one in each)
    return Patterns(
        first=ints(np.cumsum([0, *map(len, patterns)]) // outcomes.itemsize),
        outcomes=np.frombuffer(bytearray().join(patterns), np.int32),
        learners=np.array(list(patterns.values()), float),
    )


def _among_first(learner: Ints, kind: Ints, most: int) -> Bools:
    """Whether each answer is among its learner's first `most` of its kind."""
    key = learner.astype(np.int64) << 32 | kind
    order = key.argsort(kind="stable")
    keep = np.ones(len(key), bool)
    keep[order[most:]] = key[order[most:]] != key[order[:-most]]
    return keep


def _affordable_learners(distribution: StateDistribution) -> int:
    """How many learners one E-step may read."""
    work = len(distribution.circuit.nodes) * (1 if distribution.exact else ROUNDS)
    return min(max(_ROUND_WORK // work, _LEAST_LEARNERS), _MOST_LEARNERS)


def _as_error_rates(rates: Floats) -> ErrorRates:
    return ErrorRates(slip=float(rates[_SLIP]), guess=float(rates[_GUESS]))
