"""What an answer does to the belief."""

from typing import NamedTuple

from kst_core.belief.knowledge import Belief, knowledge_of, overridden_chance, own_stability, recall
from kst_core.belief.own_rates import count_events, own_rates
from kst_core.belief.skill import (
    Chances,
    Rates,
    evidence_of,
    learn_after,
    mix,
    retention,
    step_skill,
    store_chances,
    stored_chances,
    strengthen,
)
from kst_core.compiled.jit import kernel
from kst_core.kst.assessment import Assessor, expect_level, marginal, observe
from kst_core.kst.compiler import LEAF
from kst_core.kst.inference import mix_again
from kst_core.kst.shifts import level_evidence
from kst_core.state.fields import (
    DUE,
    LOCKED,
    MASTERED,
    TOUCHED,
    TWO_ITEMS,
    VOUCHED,
    Learner,
    Row,
    status_of,
    touch,
)

_UNREADY = 0.5  # the share of its learn rate that a locked skill has
_RELEARNING = 2.0  # a skill that was once mastered comes back so many times faster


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
def _end_override(learner: Learner, skill: int) -> Chances:
    """At the first answer after an override, both runs start from the teacher's verdict."""
    trace, known = learner.traces[skill], status_of(learner, skill) >= MASTERED
    trace.shown, trace.strength = TWO_ITEMS * known, max(trace.strength, int(known))
    learner.flags[skill] ^= VOUCHED
    return Chances(overridden_chance(learner, skill), overridden_chance(learner, skill))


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
def _product_of_chances(
    belief: Belief, assessor: Assessor, learner: Learner, first: int, end: int
) -> float:
    """For an item of several skills: put each one's `p_known` in `chances`, and multiply them."""
    product = 1.0
    if end - first > 1:
        observe(assessor, learner.evidence, False)
        for link in range(first, end):
            skill = belief.items.skill[link]
            recall(learner, skill, own_stability(belief, learner), belief.memories[skill])
            chance = knowledge_of(belief.memories[skill], marginal(assessor, skill))[0]
            if learner.flags[skill] & VOUCHED:
                chance = overridden_chance(learner, skill)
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
        shift = assessor.shifts[level]
        header.level_evidence[level] += level_evidence(held, rates.slip, rates.guess, credit, shift)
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
