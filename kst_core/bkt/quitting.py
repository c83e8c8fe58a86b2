"""Why sequences end, and whether the likelihood must say so.

Stopping that depends only on visible answers can be ignored, and a quit model that tries to
explain it is biased. Stopping that depends on mastery biases a model that ignores it. So the
quit model has to predict the ends better than tables of what is visible do.
"""

import math

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.sequences import Sequences
from kst_core.compiled.jit import Bools, Floats, Indexes, Ints, kernel, unlocked
from kst_core.durations import DAY

_FEW = 5  # answers, or learners, that are few enough for their dates to be mistakes
_SHORTEST_SILENCE, _LONGEST_SILENCE = 30 * DAY, 270 * DAY
_SILENCE_RATIO, _LAST_LEARNERS = 4.0, 10

_RULE_EVIDENCE = 5  # sequences that must all stop at one point for it to count as a rule
_FEWEST_ENDS = 10  # from which two quit rates can be estimated
_EVIDENT = 3.0  # a lead in log-likelihood that brings quitting into a course
_DECISIVE = 10.0  # a lead in log-likelihood that lets a skill differ from its course
_QUIT_PARAMETERS = 2  # their cost in log-likelihood, by Akaike's criterion

_EDGES = np.array([*range(16), *np.geomspace(16, 1024, 19).round()])  # of the bands of positions
_BAND = (np.searchsorted(_EDGES, np.arange(1025), "right") - 1).astype(np.int32)
_OCTAVES = np.searchsorted(_EDGES, [0, *2 ** np.arange(11)])
_STREAKS = 7
_WENT_ON, _ENDED = range(2)  # what followed an answer


def inactive_learners(answers: Answers, active_days: float) -> Bools:
    """(learners,) those whose sequences are over. The others' are censored."""
    inactive = np.ones(len(answers.learner_ids), bool)
    if (time := answers.time) is not None:
        end = _end_of_log(time, answers.learner, len(answers.learner_ids))
        inactive[answers.learner[(time >= end - active_days * DAY) & (time <= end)]] = False
    return inactive


def _end_of_log(time: Floats, learner: Ints, learners: int) -> float:
    """The last time, leaving out stray dates: a few that follow a silence too long for this log.

    A busy log stops abruptly, so a month of silence gives a stray date away. In a log that thins
    out, long silences are usual, so they are measured against how slowly its last learners left.
    """
    last = float(np.fmax.reduce(time))
    few_answers = max(len(time) // 100, min(_FEW, len(time) // 20))
    if math.isnan(last) or np.count_nonzero(time >= last - _SHORTEST_SILENCE) > few_answers:
        return last
    dated = np.flatnonzero(~np.isnan(time))
    body = max(len(dated) - few_answers - 1, 0)
    tail = dated[time[dated].argpartition(body)[body:]]  # the last few answers and one more
    tail = tail[time[tail].argsort()]
    silences = np.diff(time[tail])
    for n in np.flatnonzero(silences > _SHORTEST_SILENCE):
        if len(np.unique(learner[tail[n + 1 :]])) > max(_FEW, learners // 100):
            continue
        end, last_seen = float(time[tail[n]]), np.full(learners, np.nan)
        np.fmax.at(last_seen, learner, np.where(time <= end, time, np.nan))
        thinning = np.ptp(np.sort(last_seen[~np.isnan(last_seen)])[-_LAST_LEARNERS:])
        if silences[n] > min(_SILENCE_RATIO * thinning, _LONGEST_SILENCE):
            return end
    return last


def tabulate_ends(sequences: Sequences, over: Bools) -> tuple[Bools, Floats]:
    """The sequences that are over but not by a rule, and tables of where they end.

    A rule is a length, or a streak of right answers, that nobody went past. The tables have the
    shape (skills, 2, bands, streaks). They count the answers after which a sequence went on, and
    those at which it ended, by their band of positions and by the right answers in a row.
    """
    ended, streaks = over.copy(), np.empty(len(over), np.int32)
    tables = np.zeros((len(sequences.skills), 2, len(_EDGES), _STREAKS))
    _tabulate(sequences.codes, sequences.first, sequences.of_skill, _BAND, ended, streaks, tables)
    return ended, tables


def has_enough_ends(tables: Floats) -> Bools:
    """The skills for which quitting is worth trying."""
    enough: Bools = tables[:, _ENDED].sum(axis=(1, 2)) >= _FEWEST_ENDS
    return enough


def prefer_quitting(tables: Floats, gains: Floats) -> Bools:
    """For each skill, whether quitting beats every table. Without a clear lead, the course decides.

    Args:
        gains: the log-likelihood of answers and ends under quitting, less that of answers alone.
    """
    by_position = [np.add.reduceat(tables, edges, axis=2) for edges in ([0], _OCTAVES)] + [tables]
    rivals = by_position + [table.sum(axis=3, keepdims=True) for table in by_position]
    leads = np.array([gains - _QUIT_PARAMETERS - _held_out_score(table) for table in rivals])
    own = leads.min(axis=0)
    preferred: Bools = np.where(abs(own) > _DECISIVE, own > 0, leads.sum(axis=1).min() > _EVIDENT)
    return preferred


def _held_out_score(tables: Floats) -> Floats:
    """Predict each answer from the others in its cell and two observations of the skill's rate."""
    counts = tables.reshape(len(tables), 2, -1)
    totals = counts.sum(axis=2) + 0.5
    rates, cells = totals / totals.sum(axis=1, keepdims=True), counts.sum(axis=1)
    skill, outcome, cell = counts.nonzero()
    seen = counts[skill, outcome, cell]
    chances = (seen - 1 + 2 * rates[skill, outcome]) / (cells[skill, cell] + 1)
    return np.bincount(skill, seen * np.log(chances), len(tables)).astype(float)


@unlocked
def _tabulate(
    codes: Ints,
    first: Indexes,
    of_skill: Indexes,
    band: Ints,
    ended: Bools,
    streaks: Ints,
    tables: Floats,
) -> None:
    """Clear `ended` where a rule explains the end, and fill in the tables.

    Args:
        band: the band of each position in a sequence. The last serves for all later ones.
        streaks: (sequences,) scratch, for the streak at which each ends.
    """
    for skill in range(len(tables)):
        start, stop = of_skill[skill], of_skill[skill + 1]
        mine = first[start : stop + 1]
        _tabulate_skill(codes, mine, band, ended[start:stop], streaks[start:stop], tables[skill])


@kernel
def _tabulate_skill(
    codes: Ints, first: Indexes, band: Ints, ended: Bools, streaks: Ints, tables: Floats
) -> None:
    longest, passed_streak = 0, -1  # the second is the longest that anyone went on from
    for n in range(len(ended)):
        length, streak = first[n + 1] - first[n], 0
        for position in range(length - 1):
            streak = (streak + 1) * (codes[first[n] + position] & 1)
            passed_streak = max(passed_streak, streak)
            _count(tables[_WENT_ON], band, position, streak)
        streaks[n] = (streak + 1) * (codes[first[n + 1] - 1] & 1)
        longest = max(longest, length)
    at_length = at_streak = 0
    for n in range(len(ended)):
        at_length += first[n + 1] - first[n] == longest
        at_streak += streaks[n] > passed_streak
    for n in range(len(ended)):
        length = first[n + 1] - first[n]
        ended[n] &= length < longest or at_length < _RULE_EVIDENCE
        ended[n] &= streaks[n] <= passed_streak or at_streak < _RULE_EVIDENCE
        if ended[n]:
            _count(tables[_ENDED], band, length - 1, streaks[n])


@kernel
def _count(table: Floats, band: Ints, position: int, streak: int) -> None:
    table[band[min(position, len(band) - 1)], min(streak, table.shape[1] - 1)] += 1
