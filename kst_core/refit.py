"""Whether a new fit should replace the active parameters: held-out learners decide."""

import math
from typing import Literal, NamedTuple

from pydantic import BaseModel

from kst_core.answers import Answers
from kst_core.belief.fit_memory import memory_gain
from kst_core.bkt.fit import MAX_GROUPS, unsupported_options
from kst_core.course import Course
from kst_core.evaluate.metrics import log_loss
from kst_core.evaluate.split import count_learners, held_out
from kst_core.fit import DEFAULTS, fit, options_of, uses_kst, with_options
from kst_core.kst.fit import log_losses
from kst_core.parameters import Parameters
from kst_core.predict.offline import predictions

# If the active parameters are right, no other fit makes the held-out answers this many times
# likelier more than one time in as many, however few or many answers there are (Markov).
_LIKELIHOOD_RATIO = 20
_LEAST_GAIN = 5e-4  # in log loss: a smaller one is not worth a version, however certain


class Summary(BaseModel):
    """What a refit read, and the held-out log losses of its result and of the active version.

    The result keeps each active part that was not beaten, and then the two losses are equal.
    """

    answers: int = 0
    learners: int = 0
    log_loss: float | None = None
    previous_log_loss: float | None = None
    kst_log_loss: float | None = None
    previous_kst_log_loss: float | None = None


class Decision(NamedTuple):
    outcome: Literal["better", "no_gain", "too_few"]
    parameters: Parameters
    summary: Summary


def refit(course: Course, active: Parameters, answers: Answers) -> Decision:
    """Fit on most learners, and keep each part of the fit that predicts the others better.

    The parts are BKT with the prediction layer, the memory, and the KST model.
    """
    summary = Summary(answers=len(answers), learners=count_learners(answers))
    aside = held_out(answers)
    if aside.all() or not aside.any():
        return Decision("too_few", active, summary)
    test = answers.where(aside)
    candidate = _fit_again(course, active, answers.where(~aside))

    chosen = active
    old, new = (log_loss(predictions(course, p, test), test.correct) for p in (active, candidate))
    summary.log_loss = summary.previous_log_loss = old
    if _is_better(new, old, len(test)):
        kept = {"kst": active.kst, "memory": active.memory}
        chosen, summary.log_loss = candidate.model_copy(update=kept), new

    if memory_gain(course, chosen, candidate.memory, test) > math.log(_LIKELIHOOD_RATIO):
        chosen = chosen.model_copy(update={"memory": candidate.memory})

    if uses_kst(course):
        (old, new), judged = log_losses(course, [active.kst, candidate.kst], test)
        summary.kst_log_loss = summary.previous_kst_log_loss = old
        if _is_better(new, old, judged):
            chosen, summary.kst_log_loss = chosen.model_copy(update={"kst": candidate.kst}), new
    return Decision("no_gain" if chosen is active else "better", chosen, summary)


def _fit_again(course: Course, active: Parameters, answers: Answers) -> Parameters:
    """Fit with the options of the active version, as far as the course and the answers allow.

    An option that they do not support rests at its default. It stays on record, so that it holds
    again once the course has kinds, or the answers have groups.
    """
    asked = options_of(active).model_copy(update={"plain": False})
    unsupported = unsupported_options(course, answers, asked)
    options = asked.model_copy(update={name: getattr(DEFAULTS, name) for name in unsupported})
    candidate = fit(course, answers, options, active)

    # A group keeps its init for each skill on which these answers say nothing about it.
    groups = candidate.groups.copy()
    for name, of_skills in active.groups.items():
        if name in groups or len(groups) < MAX_GROUPS or not candidate.groups:
            groups[name] = of_skills | groups.get(name, {})
    return with_options(candidate.model_copy(update={"groups": groups}), asked)


def _is_better(new: float, old: float, answers: int) -> bool:
    return old - new > max(_LEAST_GAIN, math.log(_LIKELIHOOD_RATIO) / answers)
