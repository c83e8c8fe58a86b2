"""BKT by the textbook, sharing no code with the product."""

from itertools import pairwise, product

import numpy as np


def update(p, right, learn, guess, slip, forget=0.0):
    """P(the answer), and mastery after it and the learning step. Takes numbers or arrays."""
    known = p * np.where(right, 1 - slip, slip)
    seen = known + (1 - p) * np.where(right, guess, 1 - guess)
    return seen, known / seen * (1 - forget) + (1 - known / seen) * learn


def log_likelihoods(course, answers, parameters):
    """For each skill in `parameters`, which gives its init, learn, guess and slip."""
    totals = []
    for skill, (init, *rest) in parameters.items():
        mine = np.array([skill in item.skills for item in course.all_items])[answers.item]
        learner, right = answers.learner[mine], answers.correct[mine]
        _, first, lengths = np.unique(learner, return_index=True, return_counts=True)
        p, total = np.full(len(first), float(init)), 0.0
        for step in range(lengths.max()):
            on = lengths > step
            seen, p[on] = update(p[on], right[first[on] + step], *rest)
            total += np.log(seen).sum()
        totals.append(total)
    return np.array(totals)


def by_enumeration(steps, init, forget, quits, ended):
    """P(a sequence), summed over every path of states. A step is right, learn, guess and slip."""
    total = 0.0
    for path in product((0, 1), repeat=len(steps) + 1):
        p = init if path[0] else 1 - init
        for n, (state, after) in enumerate(pairwise(path)):
            right, learn, guess, slip = steps[n]
            p_right, p_change = (1 - slip, forget) if state else (guess, learn)
            p *= (p_right if right else 1 - p_right) * (
                p_change if after != state else 1 - p_change
            )
            p *= 1 - quits[after] if n + 1 < len(steps) else quits[after] if ended else 1
        total += p
    return total
