"""The compiled circuit, and all that is computed on it: marginals, entropy and the best state.

Every value is a vector with one lane for each ability level. A node's value is mantissa ×
2^exponent with the exponent in a float of its own, so no amount of evidence overflows.

The upward pass leaves each node's *share*: the part of its value that is left × right. The
downward pass splits a *flow* of 1 by those shares, and what arrives at a leaf is its marginal.

If b requires a, the circuit is 1 + a·(1 + b). With both leaves worth 1, the inner node is 2 with a
share of 1/2, and the root is 3 with a share of 2/3. So P(a) = 2/3 and P(b) = 2/3 × 1/2 = 1/3.
"""

import math
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Bools, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch, aligned_zeros
from kst_core.compiled.simd import exponent, mantissa, maximum, power_of_two, total, vector_ops
from kst_core.kst.compiler import LEAF, ONE, ZERO, Diagram
from kst_core.kst.flow_plan import plan_flows
from kst_core.kst.parameters import LEVELS
from kst_core.remembered import remembered
from kst_core.structure.layout import ints

# The rows of `Circuit.levels`.
OFFSET = 0  # log P(level), less the log of the level's total weight under no evidence
LOG_Z = 1  # the log of the level's total weight now
DROPPED = 2  # what the rules that are left out of the circuit add to LOG_Z
POSTERIOR = 3  # P(level | evidence)
HINT = 4  # what a hint of the learner's level, and the level's own evidence, add to OFFSET

NODE = np.dtype([("low", "i4"), ("left", "i4"), ("right", "i4")])
BLOCK = np.dtype([("first", "u4"), ("last", "u4"), ("parent", "i4"), ("splits", "u4", 2)])

LN2 = math.log(2)
CERTAIN = 1e-15  # a marginal this close to 0 or 1 is mostly rounding error
_EXPONENT_OF_ZERO = -1e18

# Not fused: a replay must give a learner the same bits, whichever kernel computed them.
load, store, add_to, every = vector_ops(LEVELS, fused=False)


class Circuit(NamedTuple):
    """A `Diagram` as arrays, with the values for the evidence that it saw last.

    Every value depends on that evidence alone, so keeping them changes no result.

    Attributes:
        nodes: (nodes,) NODE.
        splits, flow_rows: as `plan_flows` gives them.
        unreached: the leaves that no node reads.
        blocks: (blocks,) BLOCK: the nodes `first:last`, the parent block or −1, and the span of
            its `splits`.
        leaf_blocks: (leaves,) the block that reads each leaf, or −1. The variables come first,
            then the prior weights of listed states.
        evidence: (leaves,) the evidence that the values are for.
        stale: (blocks,) whether a leaf below the block has changed since it was computed.
        path: (blocks,) working space for the blocks between a leaf and the root.
        odds: (leaves, LEVELS) each leaf's weight before evidence.
        values: (2 × nodes, LEVELS) mantissas and exponents in turn.
        shares, flows: (nodes, LEVELS)
        levels: (5, LEVELS) the rows OFFSET, LOG_Z, DROPPED, POSTERIOR and HINT.
    """

    nodes: Rows
    splits: Rows
    flow_rows: Ints
    unreached: Ints
    blocks: Rows
    leaf_blocks: Ints
    evidence: Scratch[Floats]
    stale: Scratch[Bools]
    path: Scratch[Ints]
    odds: Scratch[Floats]
    values: Scratch[Floats]
    shares: Scratch[Floats]
    flows: Scratch[Floats]
    levels: Scratch[Floats]


def level_rows(rows: int) -> Floats:
    """(rows, LEVELS) zeros, placed so that no row straddles a cache line."""
    return aligned_zeros((rows, LEVELS), np.dtype(float))


def build_circuit(diagram: Diagram) -> Circuit:
    """A circuit that still needs its `odds`, and then `clear_evidence`."""
    nodes, blocks, splits, flow_rows = _wiring(diagram)
    size, leaf_blocks = len(nodes), ints(diagram.leaf_blocks)
    values, shares = level_rows(2 * size), level_rows(size)
    values[[2 * ZERO, 2 * ONE]], values[2 * ZERO + 1] = 1.0, _EXPONENT_OF_ZERO
    shares[nodes["low"] == ZERO] = 1.0
    reads = np.bincount(nodes.view(np.int32), minlength=size)[LEAF : diagram.first]
    return Circuit(
        nodes=nodes,
        splits=splits,
        flow_rows=flow_rows,
        unreached=ints(LEAF + np.flatnonzero(reads == 0)),
        blocks=blocks,
        leaf_blocks=leaf_blocks,
        evidence=np.zeros(len(leaf_blocks)),
        stale=np.ones(len(blocks), bool),
        path=np.zeros(len(blocks), np.int32),
        odds=level_rows(len(leaf_blocks)),
        values=values,
        shares=shares,
        flows=level_rows(size),
        levels=level_rows(5),
    )


@remembered
def _wiring(diagram: Diagram) -> tuple[Rows, Rows, Rows, Ints]:
    nodes = np.zeros(diagram.first + len(diagram.nodes), NODE)
    nodes[diagram.first :] = diagram.nodes
    splits, flow_rows = plan_flows(nodes, diagram.first)
    blocks = np.zeros(len(diagram.ends), BLOCK)
    blocks["first"] = diagram.first + np.array([0, *diagram.ends[:-1]])
    blocks["last"] = diagram.first + np.array(diagram.ends)
    blocks["parent"] = diagram.parents
    blocks["splits"] = splits["node"].searchsorted(np.c_[blocks["first"], blocks["last"]])
    return nodes, blocks, splits, flow_rows


def clear_evidence(circuit: Circuit) -> None:
    """Make every leaf worth its odds."""
    mantissas, exponents = np.frexp(circuit.odds)
    leaves = circuit.values[2 * LEAF : 2 * (LEAF + len(circuit.odds))]
    leaves[::2], leaves[1::2] = 2 * mantissas, exponents - 1
    circuit.evidence[:], circuit.stale[:] = 0.0, True


def log_totals(circuit: Circuit) -> Floats:
    """For each level, the log of the total weight of the states."""
    return circuit.levels[LOG_Z, :] + circuit.levels[DROPPED, :]


@kernel
def set_leaf(circuit: Circuit, leaf: int, evidence: float) -> None:
    """Make the leaf worth odds × exp(evidence), and mark all that depends on it as stale."""
    circuit.evidence[leaf] = evidence
    whole = math.floor(evidence / LN2)
    value = load(circuit.odds, leaf) * (math.exp(evidence - whole * LN2) if evidence else 1.0)
    store(circuit.values, 2 * (LEAF + leaf), mantissa(value))
    store(circuit.values, 2 * (LEAF + leaf) + 1, exponent(value) + float(whole))
    block = circuit.leaf_blocks[leaf]
    while block >= 0 and not circuit.stale[block]:
        circuit.stale[block] = True
        block = circuit.blocks[block].parent


@kernel
def upward_pass(circuit: Circuit) -> None:
    """Recompute the stale blocks: value = low + left × right."""
    nodes, values, shares = circuit.nodes, circuit.values, circuit.shares
    for b in range(len(circuit.blocks)):
        if not circuit.stale[b]:
            continue
        circuit.stale[b], block = False, circuit.blocks[b]
        for n in range(block.first, block.last):
            low, left, right = 2 * nodes[n].low, 2 * nodes[n].left, 2 * nodes[n].right
            value = load(values, left) * load(values, right)
            scale = load(values, left + 1) + load(values, right + 1)
            if low != 2 * ZERO:  # a plain product's share is always 1
                low_scale, high_scale = load(values, low + 1), scale
                scale = maximum(low_scale, high_scale)
                high = value * power_of_two(high_scale - scale)
                value = load(values, low) * power_of_two(low_scale - scale) + high
                store(shares, n, high / value)
            store(values, 2 * n, mantissa(value))
            store(values, 2 * n + 1, exponent(value) + scale)
    root = 2 * (len(nodes) - 1)
    for level in range(LEVELS):
        circuit.levels[LOG_Z, level] = math.log(values[root, level]) + values[root + 1, level] * LN2


@kernel
def _split_flows(circuit: Circuit, first: int, last: int) -> None:
    flows = circuit.flows
    for n in range(last - 1, first - 1, -1):
        split = circuit.splits[np.uintp(n)]  # an unsigned index needs no sign check
        flow = load(flows, split.source)
        high = flow * load(circuit.shares, split.node)
        store(flows, split.one, load(flows, split.onto_one) + high)
        if split.other > ONE:
            store(flows, split.other, load(flows, split.onto_other) + high)
        if split.low > ONE:
            store(flows, split.low, load(flows, split.onto_low) + (flow - high))


@kernel
def downward_pass(circuit: Circuit) -> None:
    """After `upward_pass`: each node's flow, which is P(the state passes through it | level)."""
    for n in range(len(circuit.unreached)):
        store(circuit.flows, circuit.unreached[n], 0.0)
    store(circuit.flows, len(circuit.nodes) - 1, 1.0)
    _split_flows(circuit, 0, len(circuit.splits))


@kernel
def downward_pass_to(circuit: Circuit, leaf: int) -> None:
    """After `upward_pass`: the flow of one leaf, to the last bit as `downward_pass` gives it."""
    blocks, flows, path = circuit.blocks, circuit.flows, circuit.path
    store(flows, LEAF + leaf, 0.0)
    b, depth = circuit.leaf_blocks[leaf], 0
    while b >= 0:
        path[depth] = b
        b, depth = blocks[b].parent, depth + 1
    store(flows, len(circuit.nodes) - 1, 1.0)
    for step in range(depth - 1, -1, -1):
        span = blocks[path[step]].splits
        _split_flows(circuit, span[0], span[1])


@kernel
def entropy(circuit: Circuit, sums: Floats) -> float:
    """After `downward_pass`: the entropy of ability level and state together, in bits.

    That is Σ P(level)·(log Z − E[log-weight] − log P(level)). `sums` is (2 × nodes, LEVELS). Row
    2n is left with the mean log-weight of node n's terms, and the row after the root's with the
    mean log-probability of each level's states.
    """
    nodes, levels, first = circuit.nodes, circuit.levels, LEAF + len(circuit.leaf_blocks)
    for n in range(first):
        store(sums, 2 * n, 0.0)
    for leaf in range(len(circuit.leaf_blocks)):
        if circuit.leaf_blocks[leaf] >= 0:
            for level in range(LEVELS):
                weight = math.log(circuit.odds[leaf, level]) + circuit.evidence[leaf]
                sums[2 * (LEAF + leaf), level] = weight
    for n in range(first, len(nodes)):
        low = load(sums, 2 * nodes[n].low)
        high = load(sums, 2 * nodes[n].left) + load(sums, 2 * nodes[n].right)
        store(sums, 2 * n, low + load(circuit.shares, n) * (high - low))
    root = 2 * (len(nodes) - 1)
    for level in range(LEVELS):
        log_share = math.log(levels[POSTERIOR, level]) if levels[POSTERIOR, level] else 0.0
        sums[root + 1, level] = log_share + sums[root, level] - levels[LOG_Z, level]
    return max(0.0, -total(load(sums, root + 1) * load(levels, POSTERIOR)) / LN2)


@kernel
def entropy_contrasts(circuit: Circuit, sums: Floats, marginals: Floats, contrasts: Floats) -> None:
    """After `downward_pass`, for each variable: H(state | it is held) − H(state | it is not).

    That is logit p − Cov(log-probability, held) / p(1 − p), here in bits. The covariances flow
    down the circuit as the marginals do, in the odd rows of `sums`.
    """
    nodes, flows, root = circuit.nodes, circuit.flows, len(circuit.nodes) - 1
    mean = -entropy(circuit, sums) * LN2
    for n in range(root):
        store(sums, 2 * n + 1, 0.0)
    store(sums, 2 * root + 1, load(sums, 2 * root + 1) - mean)
    for n in range(root, LEAF + len(circuit.leaf_blocks) - 1, -1):
        low, left, right = 2 * nodes[n].low, 2 * nodes[n].left, 2 * nodes[n].right
        above = load(sums, 2 * n + 1)
        surplus = load(sums, left) + load(sums, right) - load(sums, 2 * n)
        high = load(circuit.shares, n) * (above + load(flows, circuit.flow_rows[n]) * surplus)
        add_to(sums, left + 1, high)
        add_to(sums, right + 1, high)
        add_to(sums, low + 1, above - high)
    for variable in range(len(contrasts)):
        p, contrasts[variable] = marginals[variable], 0.0
        if circuit.leaf_blocks[variable] >= 0 and CERTAIN < p < 1 - CERTAIN:
            by_level = load(sums, 2 * (LEAF + variable) + 1)
            covariance = total(by_level * load(circuit.levels, POSTERIOR))
            contrasts[variable] = (math.log(p / (1 - p)) - covariance / (p * (1 - p))) / LN2


@kernel
def best_state(nodes: Rows, leaves: int, gains: Floats, taken: Bools) -> None:
    """Mark in `taken` (nodes,) the state whose leaves have the largest sum of `gains` (nodes,)."""
    gains[ZERO], gains[ONE] = -math.inf, 0.0
    for n in range(LEAF + leaves, len(nodes)):
        gains[n] = max(gains[nodes[n].low], gains[nodes[n].left] + gains[nodes[n].right])
    for n in range(len(nodes)):
        taken[n] = n == len(nodes) - 1
    for n in range(len(nodes) - 1, LEAF + leaves - 1, -1):
        if taken[n] and gains[n] == gains[nodes[n].low]:
            taken[nodes[n].low] = True
        elif taken[n]:
            taken[nodes[n].left] = taken[nodes[n].right] = True


@kernel
def agreement(circuit: Circuit, state: Bools, scope: Bools, held: Floats, sums: Floats) -> float:
    """After `upward_pass`: P(the learner's state agrees with this one on the skills of `scope`).

    A term of the polynomial must have no skill too many and none too few. For the first, a leaf
    outside the state counts as 0. For the second, `held` (nodes,) counts the most of the state's
    skills that any term of a node has, and a side of a node that falls short of it counts as 0.
    """
    nodes, first = circuit.nodes, LEAF + len(circuit.leaf_blocks)
    for n in range(first):
        judged = LEAF <= n < LEAF + len(scope) and scope[n - LEAF]
        held[n] = judged and state[n - LEAF]
        store(sums, n, 0.0 if judged and not held[n] else 1.0)
    held[ZERO] = -math.inf
    for n in range(first, len(nodes)):
        low, left, right = nodes[n].low, nodes[n].left, nodes[n].right
        share, held_high = load(circuit.shares, n), held[left] + held[right]
        held[n] = max(held[low], held_high)
        without = (1.0 - share) * load(sums, low) * (1.0 if held[low] == held[n] else 0.0)
        having = share * load(sums, left) * load(sums, right)
        store(sums, n, without + having * (1.0 if held_high == held[n] else 0.0))
    return min(total(load(sums, len(nodes) - 1) * load(circuit.levels, POSTERIOR)), 1.0)
