"""The distribution over knowledge states: built from a structure and a prior, and conditioned.

The posterior of a state K is proportional to prior(K) · exp(Σ evidence of the variables that K
has). No state is ever listed: the circuit sums over them all.
"""

import math
from typing import NamedTuple

import numpy as np

from kst_core.compiled.box import by_pointer
from kst_core.compiled.jit import Floats, Ints, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.compiled.simd import total
from kst_core.kst.belief_propagation import (
    ROUNDS,
    DroppedRules,
    build_dropped_rules,
    propagate,
    skill_set_marginal,
)
from kst_core.kst.circuit import (
    DROPPED,
    HINT,
    LOG_Z,
    OFFSET,
    POSTERIOR,
    Circuit,
    build_circuit,
    clear_evidence,
    downward_pass,
    downward_pass_to,
    load,
    log_totals,
    set_leaf,
    store,
    upward_pass,
)
from kst_core.kst.compiler import LEAF, Diagram, compile_rules, compile_states
from kst_core.kst.parameters import LEVELS
from kst_core.kst.prior import Prior
from kst_core.kst.rules import find_rules
from kst_core.remembered import remembered
from kst_core.structure.layout import Layout, ints
from kst_core.structure.states import Structure, mask

_UNKNOWN = -1.0  # a marginal that has not been computed yet
_RESTING_RUNS = 12  # of belief propagation, to find the messages under no evidence


class StateDistribution(NamedTuple):
    """A structure and its prior, with the posterior of whichever learner was seen last.

    Attributes:
        exact: whether the circuit enforces every rule.
        skills: how many of the variables are skills.
        current: how many are skills or sets of them. The rest are retired.
        marginals: (variables,) those computed since the last `infer`.
    """

    circuit: Circuit
    dropped: DroppedRules
    exact: bool
    skills: int
    current: int
    marginals: Scratch[Floats]


@kernel
def infer(distribution: StateDistribution, evidence: Floats, everything: bool) -> float:
    """Take in a learner's evidence. Returns log E[exp(Σ evidence)] under the prior.

    With `everything`, all of `marginals` is filled in. Otherwise `find_marginal` does it for one.
    """
    circuit, marginals, exact = distribution.circuit, distribution.marginals, distribution.exact
    for variable in range(0 if everything else distribution.current):
        marginals[variable] = _UNKNOWN
    first, end = _changed(evidence, circuit.evidence, distribution.current)
    for variable in range(first, end):
        if evidence[variable] != circuit.evidence[variable]:
            set_leaf(circuit, variable, evidence[variable])
    for variable in range(distribution.current, len(marginals)):
        marginals[variable] = 1.0 / (1.0 + math.exp(-evidence[variable]))
    if exact:
        upward_pass(circuit)
    else:
        propagate(circuit, distribution.dropped, evidence, ROUNDS)
    log_ratio = _level_posterior(circuit.levels)
    if everything:
        if exact:
            downward_pass(circuit)
        for variable in range(distribution.current):
            if not exact and distribution.dropped.rule_of[variable] >= 0:
                _fill_skill_set(circuit.flows, distribution.dropped, variable)
            marginals[variable] = _mix_levels(circuit.flows, circuit.levels, variable)
    return log_ratio


@kernel
def mix_again(distribution: StateDistribution) -> None:
    """After `infer` with everything: take in a change to the row HINT."""
    circuit = distribution.circuit
    _level_posterior(circuit.levels)
    for variable in range(distribution.current):
        distribution.marginals[variable] = _mix_levels(circuit.flows, circuit.levels, variable)


@kernel
def find_marginal(distribution: StateDistribution, variable: int) -> float:
    """After `infer`: P(the learner has the variable)."""
    circuit = distribution.circuit
    if distribution.marginals[variable] == _UNKNOWN:
        if distribution.exact:
            downward_pass_to(circuit, variable)
        elif distribution.dropped.rule_of[variable] >= 0:
            _fill_skill_set(circuit.flows, distribution.dropped, variable)
        distribution.marginals[variable] = _mix_levels(circuit.flows, circuit.levels, variable)
    return float(distribution.marginals[variable])


@kernel
def _changed(evidence: Floats, before: Floats, count: int) -> tuple[int, int]:
    """The span in which the two arrays differ. It has no early exit, so that it vectorises."""
    first, end = count, 0
    for n in range(count):
        differs = evidence[n] != before[n]
        first, end = min(first, n if differs else count), max(end, n + 1 if differs else 0)
    return first, end


@kernel
def _fill_skill_set(flows: Floats, dropped: DroppedRules, variable: int) -> None:
    store(flows, LEAF + variable, skill_set_marginal(flows, dropped, variable))


@kernel
def _mix_levels(flows: Floats, levels: Floats, variable: int) -> float:
    """Σ P(level)·P(variable | level)"""
    return min(total(load(flows, LEAF + variable) * load(levels, POSTERIOR)), 1.0)


@kernel
def _level_posterior(levels: Floats) -> float:
    """P(level | evidence) ∝ P(level) · Z(level, evidence) / Z(level)"""
    prior = load(levels, OFFSET) + load(levels, HINT)
    store(levels, POSTERIOR, prior + load(levels, LOG_Z) + load(levels, DROPPED))
    top = -math.inf
    for level in range(LEVELS):
        top = max(top, levels[POSTERIOR, level])
    for level in range(LEVELS):
        levels[POSTERIOR, level] = math.exp(levels[POSTERIOR, level] - top)
    weight = total(load(levels, POSTERIOR))
    store(levels, POSTERIOR, load(levels, POSTERIOR) / weight)
    return top + math.log(weight)


@remembered
def skill_sets(layout: Layout) -> list[list[int]]:
    """The skills of each current variable that is a set."""
    sets = layout.variables[len(layout.skill_ids) : layout.current_variables]
    return [[layout.skill_index[skill] for skill in skills] for skills in sets]


def build_diagram(
    structure: Structure, layout: Layout, weight_leaves: Ints | None = None
) -> Diagram:
    """The diagram of a structure.

    The prior weights of listed states are leaves after the variables, which states of equal weight
    can share. `weight_leaves` gives each state's, counted from 0, or −1 to leave the state out.
    """
    if not structure.states or weight_leaves is None:
        return _diagram_of_rules(layout, structure)
    sets, variables = skill_sets(layout), layout.current_variables
    needs = list(enumerate(map(mask, sets), structure.size))
    states = {
        state | sum(1 << n for n, need in needs if state & need == need): LEAF + variables + leaf
        for state, leaf in zip(structure.states, weight_leaves.tolist(), strict=True)
        if leaf >= 0
    }
    return compile_states(states, variables, variables + int(weight_leaves.max()) + 1)


@remembered
def _diagram_of_rules(layout: Layout, structure: Structure) -> Diagram:
    return compile_rules(tuple(find_rules(structure, skill_sets(layout))), layout.current_variables)


def build_distribution(structure: Structure, layout: Layout, prior: Prior) -> StateDistribution:
    weight_leaves, weights = None, np.empty(0)
    if prior.states is not None:
        weights = np.unique(prior.states[prior.states >= np.finfo(float).tiny * 2**64])
        weight_leaves = ints(weights.searchsorted(prior.states, "right") - 1)
    distribution = blank_distribution(build_diagram(structure, layout, weight_leaves), layout)
    set_prior(distribution, prior, weights)
    return distribution


def blank_distribution(diagram: Diagram, layout: Layout) -> StateDistribution:
    """A distribution that still needs `set_prior`."""
    skills, current = len(layout.skill_ids), layout.current_variables
    return StateDistribution(
        circuit=build_circuit(diagram),
        dropped=build_dropped_rules(diagram, skills, current),
        exact=not diagram.dropped,
        skills=skills,
        current=current,
        marginals=np.zeros(len(layout.variables)),
    )


def set_prior(distribution: StateDistribution, prior: Prior, state_weights: Floats) -> None:
    """Give the leaves their weights. It leaves the distribution as it is under no evidence."""
    circuit, dropped, current = distribution.circuit, distribution.dropped, distribution.current
    dropped.odds[:] = np.exp(prior.weights[:, None] + prior.abilities)
    circuit.odds[: distribution.skills], circuit.odds[distribution.skills :] = dropped.odds, 1.0
    circuit.odds[current:] = state_weights[:, None]
    clear_evidence(circuit)

    boxed, nothing = by_pointer(distribution), np.zeros(len(distribution.marginals))
    dropped.messages[:] = circuit.levels[OFFSET] = 1.0
    for _ in range(1 if distribution.exact else _RESTING_RUNS):
        dropped.resting[:] = dropped.messages
        infer(boxed, nothing, True)
    with np.errstate(divide="ignore"):
        circuit.levels[OFFSET] = np.log(prior.shares) - log_totals(circuit)
    infer(boxed, nothing, True)
