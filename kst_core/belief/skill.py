"""The belief about one skill, given whether the learner knew it on arrival.

BKT's forward pass runs twice: from "did not know it on arrival", and from "knew it". Each run
gives the chance of knowing the skill now. The ratio of their likelihoods is the skill's evidence
in the circuit, which finds how likely the learner was to know it on arrival.

That evidence is bounded by itself. "Learned it at once" explains any run of right answers, and
"lost it" explains any run of wrong ones.
"""

import math
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import kernel
from kst_core.compiled.simd import divide
from kst_core.durations import DAY
from kst_core.state.fields import Row

LEARNED_ELSEWHERE = 0.03  # the chance of knowing by its first answer a skill lacked on arrival
LAPSE = 0.015  # the chance of losing a skill between any two answers

_SLOWING = 20.0  # after so many tries at a skill, the next is half as likely to teach it
_OLD_KNOWLEDGE = 10.0  # what a learner knew on arrival fades so many times more slowly
_WELL_SPACED = 0.15  # a success stretches a memory most once this share of it has faded
_CERTAIN = 65_535  # a stored chance is a whole number out of this
_STEPS_PER_DOUBLING = 16  # of a trace's `strength`
_STRETCHES = 2.0 ** (np.arange(256) / _STEPS_PER_DOUBLING)


class Chances(NamedTuple):
    """A figure for each of the two runs."""

    if_lacked: float
    if_knew: float


class Rates(NamedTuple):
    guess: float
    slip: float
    learn: float


class Step(NamedTuple):
    """One answer's way through both runs.

    Attributes:
        before: the chances of knowing the skill when it was asked.
        likelihood: of the answer.
        given: the chances of knowing the skill then, given the answer.
        after: the chances once the learner has had the chance to learn from it.
    """

    before: Chances
    likelihood: Chances
    given: Chances
    after: Chances


@kernel
def stored_chances(trace: Row) -> Chances:
    """The chances of knowing the skill, as they were just after its latest answer."""
    if not trace.attempts:
        return Chances(LEARNED_ELSEWHERE, 1.0)
    return Chances(divide(trace.if_lacked, _CERTAIN), divide(trace.if_knew, _CERTAIN))


@kernel
def store_chances(trace: Row, chances: Chances) -> None:
    trace.if_lacked = max(round(chances.if_lacked * _CERTAIN), 1)
    trace.if_knew = max(round(chances.if_knew * _CERTAIN), 1)


@kernel
def mix(chances: Chances, knew: float) -> float:
    """Weigh the two runs by the probability of having known the skill on arrival."""
    return knew * chances.if_knew + (1.0 - knew) * chances.if_lacked


@kernel
def retention(trace: Row, stability: float, now: float) -> Chances:
    return left_at(age_of(trace, stability, now))


@kernel
def age_of(trace: Row, stability: float, now: float) -> float:
    """The days since the skill's latest answer, over the stability as its strength stretches it.

    A skill whose latest answer had no time does not age.
    """
    days = divide(max(now - trace.time, 0.0), DAY) if trace.time else 0.0
    return float(days / (stability * _STRETCHES[trace.strength]))


@kernel
def left_at(age: float) -> Chances:
    """The share of a skill that is left."""
    return Chances(1.0 / (1.0 + age), 1.0 / (1.0 + divide(age, _OLD_KNOWLEDGE)))


@kernel
def fades_to(trace: Row, stability: float, knew: float, share: float) -> float:
    """The time at which the chance of knowing the skill is down to this share of what it was.

    With a and b the parts of that chance which the two runs hold, and k = 1 / _OLD_KNOWLEDGE, it
    solves a / (1 + x) + b / (1 + kx) = share for x = days / stability.
    """
    chances, k = stored_chances(trace), 1.0 / _OLD_KNOWLEDGE
    b = knew * chances.if_knew / mix(chances, knew)
    half = (share * (1.0 + k) - (1.0 - b) * k - b) / (2.0 * share * k)
    faded = math.sqrt(half * half + (1.0 - share) / (share * k)) - half
    return float(trace.time + faded * stability * _STRETCHES[trace.strength] * DAY)


@kernel
def strengthen(trace: Row, retained: float, growth: float, weight: float) -> None:
    """A success stretches the memory: by up to `growth` times, the more of it had faded."""
    stretch = 1.0 + (growth - 1.0) * weight * min((1.0 - retained) / _WELL_SPACED, 1.0)
    trace.strength = min(trace.strength + round(_STEPS_PER_DOUBLING * math.log2(stretch)), 255)


@kernel
def learn_after(learn: float, tries: int) -> float:
    """The learn rate on a skill that so many tries have not taught."""
    return learn / (1.0 + tries / _SLOWING)


@kernel
def step_skill(
    chances: Chances, retained: Chances, rates: Rates, credit: float, others: float
) -> Step:
    """Take one answer through both runs.

    Args:
        credit: 1 for a right answer and 0 for a wrong one. One in between weighs as that share of
            a right answer and the rest of a wrong one.
        others: the probability that the learner has the item's other skills.
    """
    without = _likelihood(rates.guess, credit)
    having = others * _likelihood(1.0 - rates.slip, credit) + (1.0 - others) * without
    lacked = chances.if_lacked * retained.if_lacked * (1.0 - LAPSE)
    knew = chances.if_knew * retained.if_knew * (1.0 - LAPSE)
    likelihood = Chances(without + lacked * (having - without), without + knew * (having - without))
    given = Chances(lacked * having / likelihood.if_lacked, knew * having / likelihood.if_knew)
    after = Chances(
        given.if_lacked + (1.0 - given.if_lacked) * rates.learn,
        given.if_knew + (1.0 - given.if_knew) * rates.learn,
    )
    return Step(Chances(lacked, knew), likelihood, given, after)


@kernel
def evidence_of(step: Step) -> float:
    return math.log(step.likelihood.if_knew / step.likelihood.if_lacked)


@kernel
def _likelihood(p_right: float, credit: float) -> float:
    if credit == 1.0 or credit == 0.0:
        return p_right if credit else 1.0 - p_right
    return math.exp(credit * math.log(p_right) + (1.0 - credit) * math.log(1.0 - p_right))
