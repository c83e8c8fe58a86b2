"""The assessment: the posterior over states, the next question, and when to stop."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Bools, Bytes, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.compiled.simd import total
from kst_core.compiled.splitmix import noise
from kst_core.course import Course
from kst_core.kst.circuit import (
    HINT,
    POSTERIOR,
    agreement,
    best_state,
    entropy,
    entropy_contrasts,
    every,
    level_rows,
    load,
    store,
)
from kst_core.kst.compiler import LEAF
from kst_core.kst.inference import (
    StateDistribution,
    build_distribution,
    find_marginal,
    infer,
    skill_sets,
)
from kst_core.kst.item_bank import (
    INFORMATIVE,
    TIE,
    ItemBank,
    build_item_bank,
    has_free_item,
    item_rows,
    rank_items,
)
from kst_core.kst.parameters import KstParameters
from kst_core.kst.prior import REACH, choose_prior, level_scale, stays_plain
from kst_core.logic import LOGIC
from kst_core.ranking import PLACE, Rank, clear, enter, has_room_for
from kst_core.state.fields import Row
from kst_core.structure.layout import Layout
from kst_core.structure.prerequisites import Prerequisites, shrink_to_state
from kst_core.structure.states import Structure

CONTINUE, CONVERGED, QUESTION_CAP, EXHAUSTED = range(4)

SETTLED = 0.8  # `stop: marginals` waits until each skill is surer than this, one way or the other
_PER_SKILL = 1e-9  # taken off a state's gain for each skill, so that the smallest wins a tie

# When questions are chosen by variance:
_NEIGHBOURS = 4.0  # a skill is taken to speak for so many others within an ability level
_LUCK = 0.25  # a question's worth is raised at random by up to this share
_ENOUGH = 2  # questions on one skill

# A hint of a learner's level is trusted to within this share of the course. It can be quite wrong.
_HINT_SPREAD, _HINT_FLOOR = 0.15, 0.03

SET_MEMBER = np.dtype([("variable", "i4"), ("skill", "i4")])


class Assessor(NamedTuple):
    """A course's distribution over states and its item bank, with working space.

    Attributes:
        items: (items,) rows of variable, slip, guess, and the evidence that a `right`, a `wrong`
            and a `blank` answer add.
        by_marginals: whether the stopping rule is `marginals`.
        plain: whether an assessment is the plain BLIM, which ends in the likeliest state.
        by_variance: whether questions are chosen by how much they say of all the other skills.
        scale: `prior.level_scale`.
        shifts: (LEVELS,) the prior's, or none if they are all 0.
        by_mode: whether the prior has one level and the circuit is exact, so that max-product
            finds the likeliest state.
        needs_evidence: whether placement grants only the smallest state until the answers favour
            some skill. That holds for a prior that the course's author did not state, and for an
            approximated course.
        set_members: rows of a skill set's variable and one of its skills.
        state: (skills,) after `place`, the likeliest state.
    """

    items: Rows
    max_questions: int
    threshold: float
    by_marginals: bool
    plain: bool
    by_variance: bool
    scale: Floats
    shifts: Floats
    by_mode: bool
    needs_evidence: bool
    distribution: StateDistribution
    bank: ItemBank
    prerequisites: Prerequisites
    set_members: Rows
    state: Scratch[Bools]
    status: Scratch[Bytes]
    wanted: Scratch[Bools]
    telling: Scratch[Bools]
    shortlist: Scratch[Rows]
    contrasts: Scratch[Floats]
    taken: Scratch[Bools]
    gains: Scratch[Floats]
    sums: Scratch[Floats]


@kernel
def observe(assessor: Assessor, evidence: Floats, everything: bool) -> None:
    """Compute the posterior. If only `marginal` is to be called, `everything` can be False."""
    infer(assessor.distribution, evidence, everything)


@kernel
def marginal(assessor: Assessor, variable: int) -> float:
    """After `observe`: P(the learner has the variable)."""
    return find_marginal(assessor.distribution, variable)


@kernel
def rank_questions(
    assessor: Assessor, evidence: Floats, scope: Bools, asked: Ints, seed: int, ranked: Ints
) -> tuple[int, float]:
    """After `observe`: whether the assessment ends and, if not, the best question's score.

    `ranked` comes filled with −1, and gets the best unasked items within the skills of `scope`.
    It may be empty, if no question is wanted.
    """
    if len(asked) and converged(assessor, evidence, scope):
        return CONVERGED, 0.0
    if len(asked) >= assessor.max_questions:
        return QUESTION_CAP, 0.0
    bank, wanted = assessor.bank, assessor.wanted
    for variable in range(len(wanted)):
        wanted[variable] = variable >= len(scope) or scope[variable]
    for n in range(len(assessor.set_members)):
        wanted[assessor.set_members[n].variable] &= scope[assessor.set_members[n].skill]
    for n in range(len(asked)):
        bank.barred[asked[n]] = True
        wanted[assessor.items[asked[n]].variable] &= is_question(assessor, asked, asked[n])
    goes_on = has_free_item(bank, wanted)
    score = _rank_wanted(assessor, scope, seed, ranked) if goes_on and len(ranked) else 0.0
    for n in range(len(asked)):
        bank.barred[asked[n]] = False
    return (CONTINUE if goes_on else EXHAUSTED), score


@kernel
def _rank_wanted(assessor: Assessor, scope: Bools, seed: int, ranked: Ints) -> float:
    bank, marginals, contrasts = assessor.bank, assessor.distribution.marginals, assessor.contrasts
    if bank.policy == INFORMATIVE:
        entropy_contrasts(assessor.distribution.circuit, assessor.sums, marginals, contrasts)
    if assessor.by_variance:
        _find_telling(assessor, scope, seed)
        score = rank_items(bank, marginals, contrasts, assessor.telling, seed, ranked)
        if ranked[0] >= 0:
            return score
    return rank_items(bank, marginals, contrasts, assessor.wanted, seed, ranked)


@kernel
def is_question(assessor: Assessor, asked: Ints, item: int) -> bool:
    """False for an item whose skill has been asked about enough. An answer to it is practice, so
    that a quiz on a few skills does not use up the assessment."""
    times = 0
    for n in range(len(asked) if assessor.by_variance else 0):
        times += assessor.items[asked[n]].variable == assessor.items[item].variable
    return times < _ENOUGH


@kernel
def _find_telling(assessor: Assessor, scope: Bools, seed: int) -> None:
    """Mark in `telling` the `wanted` variables whose answer would most reduce the variance of the
    number of known skills in `scope`. It falls by Cov(answer, that number)² / Var(answer).

    The covariance through the ability level is exact, and that within a level is a guess. A little
    luck keeps a whole class from getting the same question.
    """
    circuit, bank, best = assessor.distribution.circuit, assessor.bank, assessor.shortlist
    posterior, known = load(circuit.levels, POSTERIOR), every(0.0)
    for skill in range(len(scope)):
        if scope[skill]:
            known += load(circuit.flows, LEAF + skill)
    surplus = (known - total(known * posterior)) * posterior
    clear(best)
    for tree in range(len(bank.variables)):
        variable, rates = bank.variables[tree], bank.cells[tree]
        if assessor.wanted[variable]:
            held = load(circuit.flows, LEAF + variable)
            covariance = total(held * (surplus + _NEIGHBOURS * (1.0 - held) * posterior))
            spread = 1.0 - rates.least_slip - rates.least_guess
            right = rates.least_guess + spread * assessor.distribution.marginals[variable]
            luck = 1.0 + _LUCK * noise(seed + (variable << 20))
            rank = Rank(0, -luck * (spread * covariance) ** 2 / (right * (1.0 - right) + 1e-12))
            if has_room_for(best, rank):
                enter(best, rank, variable, 0)
    for variable in range(len(assessor.telling)):
        assessor.telling[variable] = False
    for n in range(len(best)):
        if best[n].entry >= 0:
            assessor.telling[best[n].entry] = True


@kernel
def expect_level(assessor: Assessor, header: Row) -> None:
    """Before `observe`: favour the ability levels that the learner's rate of right answers speaks
    for, and those near the learner's own `level`."""
    levels, scale, level = assessor.distribution.circuit.levels, assessor.scale, header.level
    store(levels, HINT, 0.0)
    for n in range(len(assessor.shifts)):
        levels[HINT, n] = header.level_evidence[n]
    if not header.has_level or not scale.shape[1]:
        return
    above = 1
    while above < scale.shape[1] - 1 and scale[0, above] < level:
        above += 1
    way = (level - scale[0, above - 1]) / (scale[0, above] - scale[0, above - 1])
    reach = scale[1, above - 1] + min(max(way, 0.0), 1.0) * (scale[1, above] - scale[1, above - 1])
    for n in range(len(REACH)):
        levels[HINT, n] += math.log(
            _HINT_FLOOR + math.exp(-0.5 * ((REACH[n] - reach) / _HINT_SPREAD) ** 2)
        )


@kernel
def place_in(assessor: Assessor, scope: Bools) -> float:
    """After `observe`: shrink `state` to a knowledge state. Returns its probability on `scope`."""
    shrink_to_state(assessor.prerequisites, assessor.state, assessor.status)
    circuit = assessor.distribution.circuit
    return agreement(circuit, assessor.state, scope, assessor.gains, assessor.sums)


@kernel
def converged(assessor: Assessor, evidence: Floats, scope: Bools) -> bool:
    """After `observe`: whether the stopping rule holds for the skills of `scope`."""
    # No state is likelier than its least certain skill, so one marginal often settles it.
    enough = SETTLED + TIE if assessor.by_marginals else assessor.threshold - TIE
    for skill in range(len(scope)):
        if scope[skill] and 1.0 - enough < assessor.distribution.marginals[skill] < enough:
            return False
    return assessor.by_marginals or _likeliest(assessor, evidence, scope) >= enough


@kernel
def place(assessor: Assessor, evidence: Floats, scope: Bools) -> tuple[float, float]:
    """After `observe`: fill `state`. Returns its probability on `scope`, and bits of entropy."""
    return _likeliest(assessor, evidence, scope), entropy(
        assessor.distribution.circuit, assessor.sums
    )


@kernel
def _likeliest(assessor: Assessor, evidence: Floats, scope: Bools) -> float:
    """Fill `state`, and return the probability that it is right about the skills of `scope`.

    Where max-product cannot find the likeliest state, this is the state with the fewest expected
    errors. That is the likeliest whenever some state's probability is above a half.
    """
    distribution, gains = assessor.distribution, assessor.gains
    circuit = distribution.circuit
    may_grant = not assessor.needs_evidence
    for variable in range(distribution.current):
        may_grant |= evidence[variable] > 0.0
    for leaf in range(len(circuit.leaf_blocks)):
        gain, is_skill = 0.0, leaf < len(scope)
        if may_grant and assessor.by_mode:
            gain = (
                evidence[leaf] if leaf < distribution.current else math.log(circuit.odds[leaf, 0])
            )
        elif may_grant and is_skill and (scope[leaf] or evidence[leaf] > 0.0):
            gain = distribution.marginals[leaf] - 0.5
        gains[LEAF + leaf] = gain - _PER_SKILL * is_skill
    best_state(circuit.nodes, len(circuit.leaf_blocks), gains, assessor.taken)
    for skill in range(len(assessor.state)):
        assessor.state[skill] = assessor.taken[LEAF + skill]
    if not distribution.exact:
        shrink_to_state(assessor.prerequisites, assessor.state, assessor.status)
    return agreement(circuit, assessor.state, scope, gains, assessor.sums)


def build_assessor(
    course: Course,
    parameters: KstParameters,
    layout: Layout,
    structure: Structure,
    logic: int = LOGIC,
    initial: Floats | None = None,
) -> Assessor:
    """`initial` has each skill's log-odds in place of a uniform prior that nothing relies on."""
    settings, items = course.assessment, item_rows(course, parameters, layout)
    prior = choose_prior(course, parameters, structure, logic)
    if initial is not None and not (prior.graded or course.has_structure or course.max_questions):
        prior = replace(prior, weights=initial)
    plain = not prior.graded or (logic > 1 and stays_plain(course, structure))
    by_variance = logic > 1 and not plain and settings.policy == "eig"
    distribution = build_distribution(structure, layout, prior)
    by_mode = not prior.graded and distribution.exact
    sets = enumerate(skill_sets(layout), structure.size)
    nodes = len(distribution.circuit.nodes)
    return Assessor(
        items=items,
        max_questions=course.max_questions,
        threshold=settings.threshold,
        by_marginals=settings.stop == "marginals",
        plain=plain,
        by_variance=by_variance,
        scale=level_scale(structure) if prior.has_every_level else np.empty((2, 0)),
        shifts=prior.shifts if prior.shifts.any() else np.empty(0),
        by_mode=by_mode,
        needs_evidence=prior.fitted or not by_mode,
        distribution=distribution,
        bank=build_item_bank(
            items, layout.openers, settings.policy, by_variance or settings.tie_break == "random"
        ),
        prerequisites=structure.prerequisites,
        set_members=np.array(
            [(variable, s) for variable, skills in sets for s in skills], SET_MEMBER
        ),
        state=np.zeros(structure.size, bool),
        status=np.zeros(structure.size, np.uint8),
        wanted=np.zeros(distribution.current, bool),
        telling=np.zeros(distribution.current, bool),
        shortlist=np.zeros(4, PLACE),
        contrasts=np.zeros(distribution.current),
        taken=np.zeros(nodes, bool),
        gains=np.zeros(nodes),
        sums=level_rows(2 * nodes),
    )
