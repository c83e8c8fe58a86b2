"""The passes over a whole log that prepare it for EM."""

import numpy as np
from numpy.typing import NDArray

from kst_core.jit import Bools, F, Floats, Ints, Rows, compiled, kernel

Indexes = NDArray[np.intp]

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def unlocked(function: F) -> F:
    """A kernel that lets other threads run, so that a long fit stalls nothing."""
    return compiled(function, _nrt=False, nogil=True)


@unlocked
def deal(
    learner: Ints,
    item: Ints,
    correct: Bools,
    first_link: Ints,
    link_skill: Ints,
    cursors: Rows,
    codes: Ints,
    first: Indexes,
    owner: Ints,
) -> None:
    """A counting sort of answers by skill. With empty outputs it only counts.

    Args:
        cursors: (skills,) where its next `answer` and `sequence` go, and its last `learner`.
    """
    for n in range(len(learner)):
        for link in range(first_link[item[n]], first_link[item[n] + 1]):
            cursor = cursors[link_skill[link]]
            if len(codes):
                codes[cursor.answer] = 2 * link + correct[n]
                if cursor.learner != learner[n]:
                    first[cursor.sequence], owner[cursor.sequence] = cursor.answer, learner[n]
            cursor.sequence += cursor.learner != learner[n]
            cursor.learner = learner[n]
            cursor.answer += 1


@kernel
def _mix(digest: np.uint64, value: int) -> np.uint64:
    digest = (digest ^ np.uint64(value)) * _MULTIPLIER
    return digest ^ (digest >> np.uint64(32))


@unlocked
def merge(
    codes: Ints,
    first: Indexes,
    symbol: Ints,
    chosen: Indexes,
    tag: Ints,
    table: Rows,
    weight: Floats,
) -> int:
    """Give the first of each set of equal sequences the weight of them all, and count its answers.

    Sequences are equal when their tags and symbols have the same 64-bit digest.

    Args:
        table: zeros; a power of two of `digest` and `position` rows, more than are chosen.
    """
    answers = 0
    for n in range(len(chosen)):
        start, stop = first[chosen[n]], first[chosen[n] + 1]
        digest = _mix(_mix(_MULTIPLIER, tag[n]), stop - start)
        for code in codes[start:stop]:
            digest = _mix(digest, symbol[code])
        slot = np.intp(digest >> np.uint64(1)) & (len(table) - 1)
        while table[slot].position and table[slot].digest != digest:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot].position:
            table[slot].digest, table[slot].position = digest, n + 1
            answers += stop - start
        weight[table[slot].position - 1] += 1
    return answers


@unlocked
def write_words(
    codes: Ints, first: Indexes, symbol: Ints, chosen: Indexes, symbols: int, size: int, words: Ints
) -> None:
    """Cut each sequence into words of `size` symbols and a shorter last one."""
    written = 0
    for sequence in chosen:
        for start in range(first[sequence], first[sequence + 1], size):
            word = 0
            for code in codes[start : min(start + size, first[sequence + 1])]:
                word = word * symbols + symbol[code] + 1
            words[written] = word
            written += 1


@unlocked
def tally_stays(codes: Ints, first: Indexes, band: Ints, stays: Floats, streaks: Ints) -> int:
    """Count the answers that had a successor, and return the longest streak that had one.

    Args:
        first: (sequences + 1,)
        band: the row of `stays` for each position in a sequence. The last serves for the rest.
        stays: in and out: (bands, streaks), by right answers in a row, likewise.
        streaks: out: (sequences,) the right answers in a row that each ends on.
    """
    longest = -1
    for n in range(len(streaks)):
        streak = 0
        for position in range(first[n + 1] - first[n] - 1):
            streak = (streak + 1) * (codes[first[n] + position] & 1)
            longest = max(longest, streak)
            stays[band[min(position, len(band) - 1)], min(streak, stays.shape[1] - 1)] += 1
        streaks[n] = (streak + 1) * (codes[first[n + 1] - 1] & 1)
    return longest
