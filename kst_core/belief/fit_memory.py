"""Fit `Memory`: the stability and growth under which a log's answers are likeliest.

Each skill is followed alone, from its BKT `init`, so this needs no circuit. Only items of one
skill are read, and only from a log with times.
"""

import math
from itertools import product

import numpy as np

from kst_core.answers import Answers
from kst_core.belief.own_rates import own_rates
from kst_core.belief.skill import (
    Rates,
    mix,
    retention,
    step_skill,
    store_chances,
    stored_chances,
    strengthen,
)
from kst_core.bkt.tracing import build_tracer
from kst_core.bkt.update import logistic
from kst_core.compiled.jit import Rows, kernel
from kst_core.course import Course
from kst_core.durations import DAY
from kst_core.parameters import Memory, Parameters
from kst_core.state.fields import HEADER, TRACE
from kst_core.structure.layout import Layout

# The least stability brings the first review after a day, and the greatest after a year.
_STABILITIES = 10, 15, 22, 33, 50, 70, 90, 135, 200, 300, 600, 1200, 3300
_GROWTHS = 1.5, 2.5, 4, 8
_CLEAR_GAIN = 5.0  # in log-likelihood. Less is what chance gives with two free parameters
_MOST_ANSWERS = 100_000

_STEP = np.dtype(
    [("first", "?"), ("right", "?"), *((n, "f8") for n in ("time", "init", *Rates._fields))]
)


def fit_memory(course: Course, parameters: Parameters, answers: Answers) -> Memory | None:
    """The best of a grid, or `parameters.memory` if the answers do not clearly speak against it."""
    steps = _steps(course, parameters, answers)
    if not (np.diff(steps["time"])[~steps["first"][1:]] >= DAY).any():
        return parameters.memory
    grid = [Memory(stability=days, growth=by) for days, by in product(_STABILITIES, _GROWTHS)]
    scores = [_score(steps, memory) for memory in grid]
    clearly = max(scores) > _score(steps, parameters.memory) + _CLEAR_GAIN
    return grid[np.argmax(scores)] if clearly else parameters.memory


def memory_gain(
    course: Course, parameters: Parameters, other: Memory | None, answers: Answers
) -> float:
    """How much higher the answers' log-likelihood is under another memory than the parameters'."""
    if other == parameters.memory:
        return 0.0
    steps = _steps(course, parameters, answers)
    return _score(steps, other) - _score(steps, parameters.memory)


def _steps(course: Course, parameters: Parameters, answers: Answers) -> Rows:
    """The answers of evenly spaced learners, by learner and then by skill."""
    if answers.time is None:
        return np.empty(0, _STEP)
    layout = Layout(course)
    items, (tracer, _) = layout.item_map, build_tracer(course, parameters, layout)
    [chosen] = (answers.learner % (1 + len(answers) // _MOST_ANSWERS) == 0).nonzero()
    item, time = answers.item[chosen], answers.time[chosen]
    chosen = chosen[(np.diff(items.first_link)[item] == 1) & (time > 0) & (time < 2**32)]
    link = items.first_link[answers.item[chosen]]
    series = answers.learner[chosen].astype(np.int64) * len(course.skills) + items.skill[link]
    order = series.argsort(kind="stable")
    chosen, link = chosen[order], link[order]

    steps = np.empty(len(chosen), _STEP)
    steps["first"] = np.diff(series[order], prepend=-1) != 0
    steps["right"], steps["time"] = answers.correct[chosen], answers.time[chosen]
    steps["init"] = tracer.init[0, items.skill[link]]
    for rate in Rates._fields:
        steps[rate] = tracer.links[rate][link]
    return steps


def _score(steps: Rows, memory: Memory | None) -> float:
    memory, header, trace = memory or Memory(), np.zeros(1, HEADER), np.zeros(1, TRACE)
    return _log_likelihood(steps, memory.stability, memory.growth, header, trace)


@kernel
def _log_likelihood(
    steps: Rows, stability: float, growth: float, blank_header: Rows, traces: Rows
) -> float:
    total, knew, trace = 0.0, 0.0, traces[0]
    for n in range(len(steps)):
        answer = steps[n]
        if answer.first:
            knew, trace.attempts, trace.time, trace.strength = logistic(answer.init), 0, 0, 0
        chances, left = stored_chances(trace), retention(trace, stability, answer.time)
        rates = own_rates(blank_header[0], Rates(answer.guess, answer.slip, answer.learn))
        step = step_skill(chances, left, rates, 1.0 * answer.right, 1.0)
        likelihood = mix(step.likelihood, knew)
        total += math.log(likelihood)
        knew *= step.likelihood.if_knew / likelihood
        store_chances(trace, step.after)
        if answer.right:
            strengthen(trace, left.if_lacked, growth, chances.if_lacked)
        trace.attempts, trace.time = 1, answer.time
    return total
