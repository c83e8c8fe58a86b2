"""BKT online: the arrays that it reads, and what a counted answer does to a learner's traces."""

from collections.abc import Iterator

import numpy as np

from kst_core.bkt.options import MARGIN
from kst_core.bkt.update import Tracer, learning_step, log_likelihood_ratio, logistic
from kst_core.compiled.jit import Floats, Rows, kernel
from kst_core.course import Course, Skill
from kst_core.parameters import BktValues, ItemParameters, Parameters
from kst_core.state.fields import RECENT, Learner, touch, whole_seconds
from kst_core.structure.layout import GivenRates, ItemMap, Layout, given_or

UPDATE = np.dtype(
    [
        ("event", "i4"),  # which of a batch's
        ("nth", "i4"),  # of the item's skills
        ("item", "i4"),
        ("skill", "i4"),
        ("correct", "?"),
        ("p_correct", "f8"),
        ("attempts", "i8"),
        ("mastery_before", "f8"),
        ("mastery", "f8"),
        ("mastered", "?"),
        ("status", "i4"),
        ("p_known", "f8"),
        ("kst_probability", "f8"),
    ],
    align=True,
)
"""What one answer did to one skill."""


@kernel
def trace_answer(
    tracer: Tracer,
    items: ItemMap,
    learner: Learner,
    item: int,
    group: int,
    right: bool,
    updates: Rows,
) -> None:
    """Count the answer, and give each of the item's skills the BKT update.

    Each skill gets a row of `updates`, in which the fields that BKT knows are filled.
    """
    header = learner.header[0]
    header.answers += 1
    for n in range(RECENT - 1, 0, -1):
        header.recent[n] = header.recent[n - 1]
    header.recent[0] = item

    first = items.first_link[item]
    for link in range(first, items.first_link[item + 1]):
        skill, bkt = items.skill[link], tracer.links[link]
        trace = learner.traces[skill]
        touch(learner, skill)
        if not trace.attempts:
            trace.mastery = tracer.init[group, skill]
        before = trace.mastery
        trace.mastery = learning_step(
            before + log_likelihood_ratio(right, bkt.guess, bkt.slip), bkt.learn, bkt.forget
        )
        trace.attempts += 1
        trace.last, trace.time = header.answers, whole_seconds(header)
        trace.misses = 0 if right else min(trace.misses + 1, 255)
        update = updates[link - first]
        update.nth, update.item, update.skill = link - first, item, skill
        update.correct = right
        update.attempts = trace.attempts
        update.mastery_before, update.mastery = logistic(before), logistic(trace.mastery)


EDGE = 1e-12  # probabilities stay this far from 0 and 1, so every logarithm is finite
LINK = np.dtype([("guess", "f8"), ("slip", "f8"), ("learn", "f8"), ("forget", "f8")])


def build_tracer(
    course: Course, parameters: Parameters, layout: Layout
) -> tuple[Tracer, dict[str | None, int]]:
    """The tracer, and the row of `init` for each learner group."""
    taught = {skill.id: skill for skill in course.skills}
    skills = (taught.get(name) or Skill(id=name) for name in layout.skill_index)
    values = np.zeros((len(layout.variables), len(BktValues._fields)))
    values[list(layout.skill_index.values())] = list(map(parameters.bkt_values, skills))
    first_skills = [layout.skill_index[variable[0]] for variable in layout.variables]

    groups: dict[str | None, int] = {name: n for n, name in enumerate(sorted(parameters.groups), 1)}
    init = np.tile(values[first_skills, 0], (len(groups) + 1, 1))
    for group, inits in parameters.groups.items():
        for skill in inits.keys() & layout.skill_index.keys():
            init[groups[group], layout.skill_index[skill]] = inits[skill]
    init = init.clip(EDGE, 1 - EDGE)

    links = _links(values[layout.item_map.skill, 1:], parameters, layout)
    return Tracer(np.log(init / (1 - init)), links), groups


def _links(values: Floats, parameters: Parameters, layout: Layout) -> Rows:
    """Each skill's values, replaced by its kind's, by the item's fitted ones, then by its own."""
    guess, slip, learn, forget = values.T
    for link, fitted in _fitted_links(parameters, layout):
        for column, value in (guess, fitted.guess), (slip, fitted.slip), (learn, fitted.learn):
            if value is not None:
                column[link] = value
    given = GivenRates(*np.repeat(layout.given, np.diff(layout.item_map.first_link), axis=1))
    guess, slip = given_or(given.guess, guess).clip(given.least_guess), given_or(given.slip, slip)

    # Values from different sources can sum to 1 or more, and a wrong answer would then beat a
    # right one. The one that the item does not give yields.
    clash, no_slip = guess + slip >= 1, np.isnan(given.slip)
    slip = np.where(clash & no_slip, 1 - MARGIN - guess, slip)
    guess = np.where(clash & ~no_slip, (1 - MARGIN - slip).clip(given.least_guess), guess)

    links = np.empty(len(values), LINK)
    links["guess"], links["slip"] = guess.clip(EDGE, 1 - 2 * EDGE), slip.clip(EDGE, 1 - 2 * EDGE)
    links["learn"] = np.minimum(learn, 1 - EDGE)
    links["forget"] = np.minimum(forget, 1 - links["learn"]).clip(None, 1 - EDGE)
    return links


def _fitted_links(parameters: Parameters, layout: Layout) -> Iterator[tuple[int, ItemParameters]]:
    if not parameters.kinds and not parameters.items:
        return
    for item, first in zip(layout.items, layout.item_map.first_link.tolist(), strict=False):
        for section in parameters.kinds.get(item.kind or ""), parameters.items.get(item.id):
            for link, skill in enumerate(item.skills, first):
                if section and skill in section:
                    yield link, section[skill]
