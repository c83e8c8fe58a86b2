"""How much learners still get right, by the time since they last practised the skill."""

from typing import TypedDict

import numpy as np

from kst_core.evaluate.history import GAP_BANDS, History, gap_bands


class Gap(TypedDict):
    """The answers that came after a gap in one band, counted once for each of their skills.

    Attributes:
        seconds: at which the band begins.
        after_right: those whose learner had got the skill's previous answer right.
        share_kept: the share of those that are right again. Null if there are none.
    """

    gap: str
    seconds: float
    answers: int
    share_right: float
    after_right: int
    share_kept: float | None


def forgetting(history: History) -> list[Gap]:
    """The bands that have answers. A log without times has none."""
    [steps] = np.isfinite(history.step_gaps).nonzero()
    cell = 4 * gap_bands(history.step_gaps[steps])
    cell += 2 * history.correct[steps - 1] + history.correct[steps]
    tables = np.bincount(cell, minlength=4 * len(GAP_BANDS)).reshape(-1, 4).tolist()
    gaps = []
    for (name, seconds), table in zip(GAP_BANDS.items(), tables, strict=True):
        _, gained, lost, kept = table
        if answers := sum(table):
            gaps.append(
                Gap(
                    gap=name,
                    seconds=seconds,
                    answers=answers,
                    share_right=round((gained + kept) / answers, 4),
                    after_right=lost + kept,
                    share_kept=round(kept / (lost + kept), 4) if lost + kept else None,
                )
            )
    return gaps
