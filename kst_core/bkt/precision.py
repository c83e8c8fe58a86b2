"""Standard errors of a skill's own parameters, from the observed information."""

import numpy as np

from kst_core.bkt.em import Estimate, Problem
from kst_core.bkt.expect import LEARN, SLIP, expect_counts
from kst_core.bkt.lanes import WIDTH
from kst_core.bkt.options import NAMES
from kst_core.jit import Floats

_OWN = len(NAMES)
_NUDGE = 1e-6
_UNIFORM = 12.0  # the information in knowing only that a number lies between 0 and 1


def standard_errors(fits: list[tuple[Problem, Estimate, bool]]) -> Floats:
    """(fits, NAMES) for fits with and without quitting. 0 where nothing was estimated.

    They come from the answers alone, not from the prior, and are at most 0.29.
    """
    values, counts = np.empty((len(fits), _OWN, WIDTH)), np.empty((len(fits), 2 * _OWN, WIDTH))
    free = np.empty((len(fits), _OWN), bool)
    nudges = _NUDGE * np.eye(_OWN, WIDTH)  # lane p moves parameter p; the last lane moves none
    for n, (problem, estimate, quitting) in enumerate(fits):
        point = problem.inside(estimate.values[:, None]).repeat(WIDTH, axis=1)
        point[:_OWN] += np.copysign(nudges, 0.5 - point[:_OWN])
        scratch = problem.scratch()
        expect_counts(problem.text, point, scratch, quitting)
        values[n], counts[n] = point[:_OWN], scratch.counts[: 2 * _OWN]
        free[n] = np.less(*problem.limits(quitting)[:_OWN].T)
        free[n, LEARN : SLIP + 1] &= (problem.text.classes < _OWN).any(axis=0)

    # Fisher's identity: the gradient of the log-likelihood is that of the expected counts.
    gradients = counts[:, 1::2] / values - counts[:, ::2] / (1 - values)
    gradients = np.where(free[:, :, None], gradients, 0.0)
    steps = np.diagonal(values, axis1=1, axis2=2) - values[:, :, -1]
    slopes = (gradients[:, :, -1:] - gradients[:, :, :_OWN]) / steps[:, None, :]
    information = (slopes + slopes.transpose(0, 2, 1)) / 2 * free[:, :, None] * free[:, None, :]
    # At a bound the likelihood is still rising, and that slope pins the parameter too.
    information += np.eye(_OWN) * gradients[:, :, -1:] ** 2
    strengths, directions = np.linalg.eigh(information)
    variances = (directions**2 / (np.maximum(strengths, 0) + _UNIFORM)[:, None, :]).sum(axis=2)
    errors: Floats = np.sqrt(variances) * free
    return errors
