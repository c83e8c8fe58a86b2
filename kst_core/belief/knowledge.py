"""`p_known` for every skill: the circuit's posterior over what the learner knew on arrival, and
each skill's own answers since then."""

from typing import NamedTuple

import numpy as np

from kst_core.belief.own_rates import FORGET, factor, own_rates
from kst_core.belief.skill import (
    LEARNED_ELSEWHERE,
    Chances,
    Rates,
    age_of,
    evidence_of,
    fades_to,
    left_at,
    mix,
    step_skill,
    store_chances,
    stored_chances,
)
from kst_core.bkt.update import Tracer, logistic
from kst_core.compiled.jit import Bools, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.course import Course
from kst_core.kst.assessment import Assessor, marginal, observe
from kst_core.kst.prior import hardness
from kst_core.parameters import Memory
from kst_core.state.fields import (
    LOCKED,
    MASTERED,
    TOUCHED,
    TWO_ITEMS,
    VOUCHED,
    Learner,
    Row,
    set_status,
    status_of,
    whole_seconds,
)
from kst_core.structure.layout import ItemMap, Layout, ints
from kst_core.structure.prerequisites import Prerequisites
from kst_core.structure.states import Structure

_TEACHER_SURE = 0.99  # the chance of knowing a skill that a teacher says is known
_REMEMBERED = 8  # a trace keeps the outcomes of so many answers

KNOWLEDGE = np.dtype([("now", "f8"), ("then", "f8"), ("since_arrival", "f8")])
"""The probability of knowing a skill: now, which is `p_known`; just after its latest answer; and
the part of `now` that rests on having known it on arrival."""

MEMORY = np.dtype([("if_lacked", "f8"), ("if_knew", "f8"), ("age", "f8")])
"""A skill's chances just after its latest answer, and its age."""


class Belief(NamedTuple):
    """What the belief needs beyond the circuit.

    Attributes:
        stability, growth: the course's `Memory`.
        hint_credit, review_credit: the practice settings of those names.
        infers: whether the course lets some answers speak for other skills.
        hardness: (variables,) as `prior.hardness` has it for a skill, and the least for a set.
        hardest_first: the variables in that order.
        several_items: (variables,) whether a skill has two items that need no other skill.
        some_link: (variables,) a link of an item of each skill, or −1.
        skills: (skills,) after `believe`, KNOWLEDGE rows.
        memories: (variables,) working space for MEMORY rows.
        chances: (variables,) working space.
    """

    stability: float
    growth: float
    hint_credit: float
    review_credit: float
    infers: bool
    tracer: Tracer
    items: ItemMap
    prerequisites: Prerequisites
    hardness: Floats
    hardest_first: Ints
    several_items: Bools
    some_link: Ints
    skills: Scratch[Rows]
    memories: Scratch[Rows]
    chances: Scratch[Floats]


def build_belief(
    course: Course,
    memory: Memory,
    layout: Layout,
    structure: Structure,
    tracer: Tracer,
    infers: bool,
) -> Belief:
    items = layout.item_map
    first = items.first_link[: layout.current_items + 1]
    offered = items.skill[first[:-1][np.diff(first) == 1]]
    some_link = np.full(len(layout.variables), -1)
    some_link[items.skill[::-1]] = np.arange(len(items.skill))[::-1]
    skills = hardness(structure)
    hard = np.append(skills, np.full(len(layout.variables) - structure.size, skills.min()))
    return Belief(
        stability=memory.stability,
        growth=memory.growth,
        hint_credit=course.practice.hint_credit,
        review_credit=course.practice.review_credit,
        infers=infers,
        tracer=tracer,
        items=items,
        prerequisites=structure.prerequisites,
        hardness=hard,
        hardest_first=ints(np.argsort(-hard)),
        several_items=np.bincount(offered, minlength=len(layout.variables)) > 1,
        some_link=ints(some_link),
        skills=np.zeros(structure.size, KNOWLEDGE),
        memories=np.zeros(len(layout.variables), MEMORY),
        chances=np.zeros(len(layout.variables)),
    )


@kernel
def believe(belief: Belief, assessor: Assessor, learner: Learner) -> None:
    """After `observe` with everything: fill `belief.skills`.

    The arithmetic has a loop of its own, which the compiler runs on several skills at once.
    """
    skills, memories, marginals = belief.skills, belief.memories, assessor.distribution.marginals
    stability, flags = own_stability(belief, learner), 0
    for skill in range(len(skills)):
        recall(learner, skill, stability, memories[skill])
        flags |= learner.flags[skill]
    for skill in range(len(skills)):
        row = skills[skill]
        row.now, row.then, row.since_arrival = knowledge_of(memories[skill], marginals[skill])
    for skill in range(len(skills) if flags & VOUCHED else 0):
        if learner.flags[skill] & VOUCHED:
            skills[skill].now = skills[skill].then = overridden_chance(learner, skill)
            skills[skill].since_arrival = 0.0


@kernel
def recall(learner: Learner, skill: int, stability: float, memory: Row) -> None:
    """Fill the skill's MEMORY row. One that has not been answered is as it was on arrival."""
    if learner.flags[skill] & TOUCHED:
        trace = learner.traces[skill]
        memory.age = age_of(trace, stability, learner.header[0].time)
        memory.if_lacked, memory.if_knew = stored_chances(trace)
    else:
        memory.if_lacked, memory.if_knew, memory.age = 0.0, 1.0, 0.0


@kernel
def knowledge_of(memory: Row, knew: float) -> tuple[float, float, float]:
    """The fields of KNOWLEDGE, given P(knew the skill on arrival)."""
    then, left = Chances(memory.if_lacked, memory.if_knew), left_at(memory.age)
    now = Chances(then.if_lacked * left.if_lacked, then.if_knew * left.if_knew)
    return mix(now, knew), mix(then, knew), knew * now.if_knew


@kernel
def hardest_shown(belief: Belief, learner: Learner) -> float:
    """The greatest hardness of a skill that the answers say was known on arrival, or −∞."""
    for n in range(len(belief.hardest_first) if belief.infers else 0):
        if learner.evidence[belief.hardest_first[n]] > 0.0:
            return float(belief.hardness[belief.hardest_first[n]])
    return -np.inf


@kernel
def own_stability(belief: Belief, learner: Learner) -> float:
    return belief.stability / factor(learner.header[0], FORGET)


@kernel
def due_time(
    belief: Belief, assessor: Assessor, learner: Learner, skill: int, share: float
) -> float:
    """When a skill that has a time will have faded to this share."""
    knew = assessor.distribution.marginals[skill]
    return fades_to(learner.traces[skill], own_stability(belief, learner), knew, share)


@kernel
def override(learner: Learner, skill: int, known: bool) -> None:
    """Set a skill as a teacher says. That does not fade, and says nothing of other skills."""
    if not learner.flags[skill] & TOUCHED:
        learner.traces[skill] = learner.traces[-1]
    learner.traces[skill].misses = learner.traces[skill].tries = 0
    learner.flags[skill] |= VOUCHED
    set_status(learner, skill, MASTERED if known else LOCKED)


@kernel
def overridden_chance(learner: Learner, skill: int) -> float:
    return _TEACHER_SURE if status_of(learner, skill) >= MASTERED else LEARNED_ELSEWHERE


@kernel
def reset_evidence(assessor: Assessor, learner: Learner, scope: Bools) -> None:
    """Clear the evidence within `scope`, so that a new assessment starts from the prior.

    What the learner's own answers have shown of a skill is kept, in the run from "lacked it".
    """
    observe(assessor, learner.evidence, True)
    for variable in range(len(learner.evidence)):
        if variable < len(scope) and not scope[variable]:
            continue
        if variable < len(scope) and learner.flags[variable] & TOUCHED:
            trace = learner.traces[variable]
            shown = mix(stored_chances(trace), marginal(assessor, variable))
            store_chances(trace, Chances(shown, 1.0))
        learner.evidence[variable] = 0.0


@kernel
def initialise_belief(belief: Belief, learner: Learner, threshold: float) -> None:
    """Form the belief about a learner whose state has none, from each skill's latest outcomes.

    A skill whose BKT mastery meets the threshold stays mastered, unless that rests on one answer or
    the last two were wrong. The evidence of an assessment that is under way stays as it is.
    """
    header = learner.header[0]
    header.believed = 1
    for variable in range(len(learner.flags) if header.touched else 0):
        trace, evidence = learner.traces[variable], 0.0
        if learner.flags[variable] & TOUCHED and trace.attempts and belief.some_link[variable] >= 0:
            bkt = belief.tracer.links[belief.some_link[variable]]
            chances = Chances(LEARNED_ELSEWHERE, 1.0)
            rates = own_rates(header, Rates(bkt.guess, bkt.slip, bkt.learn))
            for age in range(min(trace.attempts, _REMEMBERED) - 1, -1, -1):
                step = step_skill(
                    chances, Chances(1.0, 1.0), rates, 1.0 * (trace.outcomes >> age & 1), 1.0
                )
                chances, evidence = step.after, evidence + evidence_of(step)
            trace.shown = TWO_ITEMS * (trace.rights > 1 and trace.misses < 2)
            mastery = logistic(trace.mastery)
            if trace.shown and mastery >= threshold:
                chances = Chances(max(chances.if_lacked, mastery), max(chances.if_knew, mastery))
                trace.strength = 1
                set_status(learner, variable, MASTERED)
            store_chances(trace, chances)
            trace.time = whole_seconds(header)
        if not header.questions:
            learner.evidence[variable] = evidence
