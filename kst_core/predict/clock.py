"""What the layer knows of time: sessions, and how well a skill has survived its pauses.

An answer's own time shows how long the answer took, which gives its result away. So within a
session, "now" is the time of the previous answer. Sessions are made of counted answers alone,
because those are all that a fit sees.
"""

import math

import numpy as np

from kst_core.compiled.jit import kernel
from kst_core.durations import DAY, HOUR, MINUTE
from kst_core.state.fields import Row, whole_seconds

SILENCE = 30 * MINUTE  # ends a session

_SPACED = 8 * HOUR  # an answer after so long a pause is a review
_LONGEST_PAUSE = 730 * DAY  # a longer one says no more, and is most likely a wrong date
_SLOWEST = 120  # seconds. An answer that took longer was interrupted
_MOST_REVIEWS = 15  # of each result, so that both counts fit a byte
_SILENCE_STEPS, _SURVIVED_STEPS = 4, 8  # for each doubling
_SURVIVED = MINUTE * (2.0 ** (np.arange(256) / _SURVIVED_STEPS) - 1.0)


@kernel
def begins_session(header: Row) -> bool:
    """Whether an answer at the header's time would follow a silence."""
    return bool(header.answered != 0 and whole_seconds(header) - header.answered >= SILENCE)


@kernel
def asked_at(header: Row) -> float:
    """The time for which the next answer is predicted, or 0 if the answers have had no times.

    A silence is rounded down to one of a few steps. So the first answer of a session does not show
    how long it took either, and is predicted as it was when a `start` just before asked for it.
    """
    if not begins_session(header):
        return float(header.answered)
    doublings = math.log2((whole_seconds(header) - header.answered) / SILENCE)
    steps = math.floor(_SILENCE_STEPS * doublings)
    return float(header.answered + SILENCE * 2.0 ** (steps / _SILENCE_STEPS))


@kernel
def pause(trace: Row, now: float) -> float:
    """Seconds since the skill's latest answer. 0 if it had no time, or a later one."""
    return float(min(max(now - trace.time, 0.0), _LONGEST_PAUSE)) if trace.time else 0.0


@kernel
def reviews(trace: Row) -> tuple[int, int]:
    """How many reviews of the skill were right, and how many wrong."""
    return int(np.int64(trace.reviews) & _MOST_REVIEWS), int(np.int64(trace.reviews) >> 4)


@kernel
def survived(trace: Row) -> float:
    """The longest pause, in seconds, that ended in a right answer since the last wrong one."""
    return float(_SURVIVED[trace.survived])


@kernel
def survived_doublings(trace: Row) -> float:
    """The same pause as log₂(1 + minutes)."""
    return float(trace.survived / _SURVIVED_STEPS)


@kernel
def time_skill(trace: Row, now: float, right: bool) -> None:
    """Take in an answer, while the trace still has the time of the one before."""
    seconds = pause(trace, now)
    if seconds >= _SPACED:
        rights, wrongs = reviews(trace)
        rights, wrongs = rights + right, wrongs + (not right)
        trace.reviews = min(rights, _MOST_REVIEWS) | min(wrongs, _MOST_REVIEWS) << 4
    if not right:
        trace.survived = 0
    elif seconds > survived(trace):
        trace.survived = round(_SURVIVED_STEPS * math.log2(1.0 + seconds / MINUTE))


@kernel
def time_answer(header: Row) -> None:
    """Take in an answer at the header's time. A clock that was set back is followed."""
    now = whole_seconds(header)
    took = now - header.answered if header.answered else 0
    header.pace = min(took, _SLOWEST) if 0 < took < SILENCE else 0
    header.answered = now
