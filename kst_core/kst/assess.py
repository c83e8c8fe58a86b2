"""The assessment: the posterior over states, the next question, and when to stop."""

import math
from typing import NamedTuple

from kst_core.jit import Bools, Floats, Ints, Rows, kernel

CONTINUE, CONVERGED, QUESTION_CAP, EXHAUSTED = range(4)


class Assessor(NamedTuple):
    """A course's structure and question bank, with scratch space for inference.

    Attributes:
        items: (items,) rows of variable, slip, guess, and the evidence that each answer adds.
        state: (variables,) after `place`, the likeliest state.
    """

    items: Rows
    offered: int
    max_questions: int
    threshold: float
    states: Bools
    posterior: Floats
    state: Bools


@kernel
def _infer(assessor: Assessor, evidence: Floats) -> None:
    top = -math.inf
    for k in range(len(assessor.states)):
        weight = 0.0
        for v in range(len(evidence)):
            weight += evidence[v] * assessor.states[k, v]
        assessor.posterior[k] = weight
        top = max(top, weight)
    for k in range(len(assessor.states)):
        assessor.posterior[k] = math.exp(assessor.posterior[k] - top)
    total = assessor.posterior.sum()
    for k in range(len(assessor.states)):
        assessor.posterior[k] /= total


@kernel
def observe(assessor: Assessor, evidence: Floats, everything: bool) -> None:
    """Compute the posterior. With `everything`, a `review` follows, which needs all marginals."""
    _infer(assessor, evidence)


@kernel
def marginal(assessor: Assessor, variable: int) -> float:
    """After `observe`: P(the learner has the variable)."""
    p = 0.0
    for k in range(len(assessor.states)):
        p += assessor.posterior[k] * assessor.states[k, variable]
    return p


@kernel
def _h(p: float) -> float:
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p)


@kernel
def _among(items: Ints, item: int) -> bool:
    for n in range(len(items)):
        if items[n] == item:
            return True
    return False


@kernel
def review(
    assessor: Assessor, evidence: Floats, scope: Bools, asked: Ints, seed: int, ranked: Ints
) -> tuple[int, float]:
    """After `observe`: whether the assessment ends and, if not, the best question's score.

    `ranked` comes filled with −1, and gets the best unasked items within the skills of `scope`.
    """
    for k in range(len(assessor.states)):
        if len(asked) and assessor.posterior[k] >= assessor.threshold:
            return CONVERGED, 0.0
    if len(asked) >= assessor.max_questions:
        return QUESTION_CAP, 0.0
    best = -1.0
    for n in range(assessor.offered):
        item = assessor.items[n]
        p = marginal(assessor, item.variable)
        right = p * (1 - item.slip) + (1 - p) * item.guess
        score = _h(right) - p * _h(item.slip) - (1 - p) * _h(item.guess)
        if score > best + 1e-12 and not (_among(asked, n)):
            best, ranked[0] = score, n
    return (EXHAUSTED if ranked[0] < 0 else CONTINUE), best


@kernel
def place(assessor: Assessor, evidence: Floats, scope: Bools) -> tuple[float, float]:
    """After `observe`: fill `state`, and return its probability and the entropy in bits."""
    best, entropy = 0, 0.0
    for k in range(len(assessor.states)):
        p = assessor.posterior[k]
        entropy -= p * math.log2(p) if p else 0.0
        if p > assessor.posterior[best] + 1e-12:
            best = k
    for v in range(len(evidence)):
        assessor.state[v] = assessor.states[best, v]
    return assessor.posterior[best], entropy
