"""Why sequences end, and whether the likelihood must say so.

Stopping that depends only on visible answers can be ignored, and a quit model that tries to
explain it is biased. Stopping that depends on mastery biases a model that ignores it. So the
quit model has to predict the ends better than tables of what is visible do.
"""

from typing import NamedTuple

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.scan import tally_stays
from kst_core.bkt.sequences import Sequences
from kst_core.jit import Bools, Floats

_DAY = 86_400.0
_RULE_EVIDENCE = 5  # sequences that must all stop at one point for it to count as a rule
_DECISIVE = 10.0  # a lead in log-likelihood that lets a skill differ from its course
_QUIT_PARAMETERS = 2  # their cost in log-likelihood, by Akaike's criterion

_EDGES = np.array([*range(16), *np.geomspace(16, 1024, 19).round()])
_BAND = (np.searchsorted(_EDGES, np.arange(1025), "right") - 1).astype(np.int32)
_STREAKS = 7


def _tables() -> tuple[Floats, Floats]:
    """The cells of six tables: no, rough or fine positions, by no streaks or by all.

    Returns 0/1 matrices from the finest cells to every table's cells, and from those to tables.
    """
    band, streak = np.indices((len(_EDGES), _STREAKS)).reshape(2, -1)
    positions = 0 * band, np.log2(_EDGES + 1).astype(int)[band], band
    keys = [position * _STREAKS + streak * used for position in positions for used in (0, 1)]
    cells = [key[:, None] == np.unique(key) for key in keys]
    tables = np.repeat(np.eye(len(cells)), [table.shape[1] for table in cells], axis=0)
    return np.hstack(cells).astype(float), tables


class Ends(NamedTuple):
    """How one skill's sequences end.

    Attributes:
        unexplained: (sequences,) over, and not because of a rule.
        stops, stays: (cells,) answers by position and streak that were and were not such an end.
    """

    unexplained: Bools
    stops: Floats
    stays: Floats


def inactive_learners(answers: Answers, active_days: float) -> Bools:
    """(learners,) those whose sequences are over. The others' are censored."""
    inactive = np.ones(len(answers.learner_ids), bool)
    if answers.time is not None and len(answers):
        recent = answers.time >= np.fmax.reduce(answers.time) - active_days * _DAY
        inactive[answers.learner[recent]] = False
    return inactive


def study_ends(sequences: Sequences, skill: int, over: Bools) -> Ends:
    """Set aside the ends at a length, or at a streak, that nobody went past."""
    first = sequences.first[sequences.of_skill[skill] : sequences.of_skill[skill + 1] + 1]
    lengths, streaks = first[1:] - first[:-1], np.empty(len(over), np.int32)
    stays = np.zeros((len(_EDGES), _STREAKS))
    passed = tally_stays(sequences.codes, first, _BAND, stays, streaks)
    for ruled in lengths == lengths.max(), streaks > passed:
        if np.count_nonzero(ruled) >= _RULE_EVIDENCE:
            over = over & ~ruled
    bands = _BAND[np.minimum(lengths[over], len(_BAND)) - 1]
    cells = bands * _STREAKS + np.minimum(streaks[over], _STREAKS - 1)
    return Ends(over, np.bincount(cells, minlength=stays.size).astype(float), stays.ravel())


def prefer_quitting(ends: list[Ends], gains: list[float]) -> Bools:
    """For each skill, whether quitting beats every table. Without a clear lead, the course decides.

    Args:
        gains: the log-likelihood of answers and ends under quitting, less that of answers alone.
    """
    cells, tables = _tables()
    stops, stays = np.array([end.stops for end in ends]), np.array([end.stays for end in ends])
    rate = (stops.sum(1, keepdims=True) + 0.5) / ((stops + stays).sum(1, keepdims=True) + 1)
    stops, stays = np.einsum("sc,ct->st", stops, cells), np.einsum("sc,ct->st", stays, cells)
    # Each answer is predicted from the others in its cell, and two observations of the mean rate.
    others = stops + stays + 1
    scores = stops * np.log((np.maximum(stops - 1, 0) + 2 * rate) / others)
    scores += stays * np.log((np.maximum(stays - 1, 0) + 2 * (1 - rate)) / others)
    leads = np.array(gains)[:, None] - _QUIT_PARAMETERS - scores @ tables
    own = leads.min(1)
    preferred: Bools = np.where(abs(own) > _DECISIVE, own > 0, leads.sum(0).min() > 0)
    return preferred
