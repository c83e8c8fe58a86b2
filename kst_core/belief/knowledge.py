"""`p_known` for every skill: the circuit's posterior over what the learner knew on arrival, and
each skill's own answers since then."""

import math
from typing import NamedTuple

import numpy as np

from kst_core.belief.own_rates import FORGET, count_events, factor, own_rates
from kst_core.belief.skill import (
    LEARNED_ELSEWHERE,
    Chances,
    Rates,
    age_of,
    evidence_of,
    fades_to,
    learn_after,
    left_at,
    mix,
    retention,
    step_skill,
    store_chances,
    stored_chances,
    strengthen,
)
from kst_core.bkt.update import Tracer, logistic
from kst_core.compiled.jit import Bools, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.course import Course
from kst_core.kst.assessment import Assessor, expect_level, marginal, observe
from kst_core.kst.compiler import LEAF
from kst_core.kst.inference import mix_again
from kst_core.kst.prior import hardness
from kst_core.kst.shifts import level_ratio
from kst_core.parameters import Memory
from kst_core.state.fields import (
    DUE,
    LOCKED,
    MASTERED,
    TOUCHED,
    TWO_ITEMS,
    VOUCHED,
    Learner,
    Row,
    set_status,
    status_of,
    touch,
    whole_seconds,
)
from kst_core.structure.layout import ItemMap, Layout, ints
from kst_core.structure.prerequisites import Prerequisites
from kst_core.structure.states import Structure

_UNREADY = 0.5  # the share of its learn rate that a locked skill has
_RELEARNING = 2.0  # a skill that was once mastered comes back so many times faster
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


class Answer(NamedTuple):
    """A counted answer.

    Attributes:
        mark: the item's stored number.
        credit: from 0 for a wrong answer to 1 for a right one. Hints and scores lie between.
        tested: it is a question of an assessment, which teaches nothing.
    """

    item: int
    mark: int
    right: bool
    blank: bool
    credit: float
    tested: bool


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
        _recall(learner, skill, stability, memories[skill])
        flags |= learner.flags[skill]
    for skill in range(len(skills)):
        row = skills[skill]
        row.now, row.then, row.since_arrival = _knowledge(memories[skill], marginals[skill])
    for skill in range(len(skills) if flags & VOUCHED else 0):
        if learner.flags[skill] & VOUCHED:
            skills[skill].now = skills[skill].then = _overridden_chance(learner, skill)
            skills[skill].since_arrival = 0.0


@kernel
def _recall(learner: Learner, skill: int, stability: float, memory: Row) -> None:
    """Fill the skill's MEMORY row. One that has not been answered is as it was on arrival."""
    if learner.flags[skill] & TOUCHED:
        trace = learner.traces[skill]
        memory.age = age_of(trace, stability, learner.header[0].time)
        memory.if_lacked, memory.if_knew = stored_chances(trace)
    else:
        memory.if_lacked, memory.if_knew, memory.age = 0.0, 1.0, 0.0


@kernel
def _knowledge(memory: Row, knew: float) -> tuple[float, float, float]:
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
def take_answer(belief: Belief, assessor: Assessor, learner: Learner, answer: Answer) -> None:
    """Update the belief about the item's skills, and the posterior. It comes before `trace_answer`.

    With several skills, a wrong answer is blamed on each as far as the others are known.
    """
    items, header = belief.items, learner.header[0]
    first, end = items.first_link[answer.item], items.first_link[answer.item + 1]
    everything = _product_of_chances(belief, assessor, learner, first, end)
    exact = answer.tested and assessor.plain
    if exact:
        add_blim_evidence(assessor, learner, answer)

    for link in range(first, end):
        skill = items.skill[link]
        touch(learner, skill)
        trace, usual = learner.traces[skill], _usual_rates(belief, assessor, learner, answer, link)
        chances = stored_chances(trace)
        left = retention(trace, own_stability(belief, learner), header.time)
        if learner.flags[skill] & VOUCHED:
            chances, left = _end_override(learner, skill), Chances(1.0, 1.0)
        others = everything / belief.chances[skill] if end - first > 1 else 1.0
        rates = own_rates(header, usual)
        step = step_skill(chances, left, rates, answer.credit, others)
        store_chances(trace, step.after)
        if not exact:
            learner.evidence[skill] += evidence_of(step)
        _note_result(belief, learner, skill, answer)
        if answer.right:
            strengthen(trace, left.if_lacked, belief.growth, chances.if_lacked)
            if status_of(learner, skill) == DUE:
                credit_prerequisites(belief, learner, skill)
        if link == end - 1:
            observe(assessor, learner.evidence, True)
            if end - first == 1:
                if answer.tested and len(assessor.shifts) and skill < len(belief.skills):
                    _weigh_levels(assessor, header, skill, step.given, rates, answer.credit)
                count_events(header, usual, step, left, answer.credit, marginal(assessor, skill))


@kernel
def override(learner: Learner, skill: int, known: bool) -> None:
    """Set a skill as a teacher says. That does not fade, and says nothing of other skills."""
    if not learner.flags[skill] & TOUCHED:
        learner.traces[skill] = learner.traces[-1]
    learner.traces[skill].misses = learner.traces[skill].tries = 0
    learner.flags[skill] |= VOUCHED
    set_status(learner, skill, MASTERED if known else LOCKED)


@kernel
def _overridden_chance(learner: Learner, skill: int) -> float:
    return _TEACHER_SURE if status_of(learner, skill) >= MASTERED else LEARNED_ELSEWHERE


@kernel
def _end_override(learner: Learner, skill: int) -> Chances:
    """At the first answer after an override, both runs start from the teacher's verdict."""
    trace, known = learner.traces[skill], status_of(learner, skill) >= MASTERED
    trace.shown, trace.strength = TWO_ITEMS * known, max(trace.strength, int(known))
    learner.flags[skill] ^= VOUCHED
    return Chances(_overridden_chance(learner, skill), _overridden_chance(learner, skill))


@kernel
def add_blim_evidence(assessor: Assessor, learner: Learner, answer: Answer) -> None:
    """What an answer says if the learner's state stays fixed."""
    row = assessor.items[answer.item]
    touch(learner, row.variable)
    wrong = row.blank if answer.blank else row.wrong
    learner.evidence[row.variable] += row.right if answer.right else wrong


@kernel
def credit_prerequisites(belief: Belief, learner: Learner, skill: int) -> None:
    """Using a skill exercises those that it needs, which counts as part of a review of each."""
    span, stability = belief.prerequisites.spans[skill], own_stability(belief, learner)
    for n in range(span.first, span.end):
        needed = belief.prerequisites.edges[n].needs
        if learner.flags[needed] & TOUCHED:
            trace = learner.traces[needed]
            left = retention(trace, stability, learner.header[0].time).if_lacked
            strengthen(trace, left, belief.growth, belief.review_credit)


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


@kernel
def _product_of_chances(
    belief: Belief, assessor: Assessor, learner: Learner, first: int, end: int
) -> float:
    """For an item of several skills: put each one's `p_known` in `chances`, and multiply them."""
    product = 1.0
    if end - first > 1:
        observe(assessor, learner.evidence, False)
        for link in range(first, end):
            skill = belief.items.skill[link]
            _recall(learner, skill, own_stability(belief, learner), belief.memories[skill])
            chance = _knowledge(belief.memories[skill], marginal(assessor, skill))[0]
            if learner.flags[skill] & VOUCHED:
                chance = _overridden_chance(learner, skill)
            belief.chances[skill] = max(chance, 1e-3)
            product *= belief.chances[skill]
    return product


@kernel
def _weigh_levels(
    assessor: Assessor, header: Row, skill: int, given: Chances, rates: Rates, credit: float
) -> None:
    """After `observe`: add what the answer says through rates that differ by ability level."""
    for level in range(len(assessor.shifts)):
        held = mix(given, assessor.distribution.circuit.flows[LEAF + skill, level])
        ratio = level_ratio(held, rates.slip, rates.guess, credit, assessor.shifts[level])
        header.level_evidence[level] += math.log(ratio.whole)
    expect_level(assessor, header)
    mix_again(assessor.distribution)


@kernel
def _usual_rates(
    belief: Belief, assessor: Assessor, learner: Learner, answer: Answer, link: int
) -> Rates:
    """The item's KST rates in an assessment, and its BKT rates in practice."""
    if answer.tested:
        return Rates(assessor.items[answer.item].guess, assessor.items[answer.item].slip, 0.0)
    bkt, skill = belief.tracer.links[link], belief.items.skill[link]
    trace = learner.traces[skill]
    learn = learn_after(bkt.learn * (_RELEARNING if trace.strength else 1.0), trace.tries)
    return Rates(
        bkt.guess, bkt.slip, learn * (_UNREADY if status_of(learner, skill) == LOCKED else 1.0)
    )


@kernel
def mark_of(answer: Answer) -> int:
    """What stands for the answer's item in a trace's `shown`."""
    return 1 + answer.mark % (TWO_ITEMS - 1)


@kernel
def _note_result(belief: Belief, learner: Learner, skill: int, answer: Answer) -> None:
    """Count the try, and keep track of the items on which the skill has been shown."""
    trace, mark = learner.traces[skill], mark_of(answer)
    if not answer.tested:
        trace.tries = trace.tries + 1 if trace.tries < 255 else 128
    if not answer.right:
        trace.shown = 0 if trace.misses else trace.shown
    elif trace.shown and (trace.shown != mark or not belief.several_items[skill]):
        trace.shown = TWO_ITEMS
    else:
        trace.shown = mark
