"""The one array form of prerequisites, which placement, the fringes and practice all read.

A skill has one or more *clauses*. Each is a set of other skills, and having all of any one clause
*supports* the skill. A set of skills is a knowledge state if it supports each of its members.

With `add` requiring either `[compare]` or `[parts, lcm]`, its edges are:

    skill  needs    ends_clause  ends_skill
    add    compare  yes          no
    add    parts    no           no
    add    lcm      yes          yes
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from kst_core.compiled.jit import Bools, Bytes, Ints, Rows, kernel
from kst_core.structure.layout import ints

# A skill's status, as bits.
KNOWN = 1  # it is in the set of skills under consideration
SUPPORTED = 2  # all the skills of one of its clauses are held
HELD = KNOWN | SUPPORTED

EDGE = np.dtype([("skill", "u2"), ("needs", "u2"), ("ends_clause", "u1"), ("ends_skill", "u1")])
"""One member of one clause. The last two fields are SUPPORTED for yes, so they work as masks."""
SPAN = np.dtype([("first", "u4"), ("end", "u4")])
"""The edges `first:end`."""

Edge = tuple[int, int]
"""A skill and one that it needs."""


class Prerequisites(NamedTuple):
    """Every skill's clauses.

    Attributes:
        edges: EDGE rows. A skill's stand together, after those of the skills that it needs.
        spans: (skills,) SPAN rows: each skill's edges. A skill that needs nothing has none.
        order: (skills,) the skills, in the order in which their edges stand.
        looped: the skills that an earlier edge needs, which happens only on a cycle.
        nothing: (skills,) zeros.
    """

    edges: Rows
    spans: Rows
    order: Ints
    looped: Ints
    nothing: Bytes


def build_prerequisites(
    clauses: Sequence[Sequence[Sequence[int]]], order: Sequence[int]
) -> Prerequisites:
    """`order` has each skill after those that it needs, as far as cycles allow."""
    spans = np.zeros(len(order), SPAN)
    rows: list[tuple[int, int, int, int]] = []
    for skill in order:
        first = len(rows)
        for n, clause in enumerate(clauses[skill], 1):
            for needed in clause:
                ends = SUPPORTED * (needed == clause[-1])
                rows.append((skill, needed, ends, ends * (n == len(clauses[skill]))))
        spans[skill] = first, len(rows)
    edges = np.array(rows, EDGE)
    looped = edges["needs"][spans["end"][edges["needs"]] > np.arange(len(edges))]
    return Prerequisites(
        edges, spans, ints(order), ints(np.unique(looped)), np.zeros(len(order), np.uint8)
    )


@kernel
def _mark_supported(edges: Rows, status: Bytes, earned: Bytes) -> None:
    """Set the SUPPORTED bit of the edges' skills: OR over the clauses, of AND over their members.

    This is much of the cost of practice, so it has no branch to mispredict.
    """
    clause_held, supported = SUPPORTED, 0
    for n in range(len(edges)):
        edge = edges[n]
        needed = int(np.int64(status[edge.needs]))
        clause_held &= needed & needed << 1
        supported |= clause_held & edge.ends_clause
        status[edge.skill] = status[edge.skill] & KNOWN | supported | earned[edge.skill]
        clause_held |= edge.ends_clause
        supported &= SUPPORTED ^ edge.ends_skill


@kernel
def mark_held(prerequisites: Prerequisites, status: Bytes, earned: Bytes) -> None:
    """Find the largest state within the KNOWN skills, and leave its members as HELD.

    Every skill must come in as SUPPORTED. Support is then only taken away, so a cycle whose
    skills are all known is held. A skill that is SUPPORTED in `earned` needs no support.
    """
    before, after = -1, _count_held(prerequisites.looped, status)
    while before != after:
        _mark_supported(prerequisites.edges, status, earned)
        before, after = after, _count_held(prerequisites.looped, status)


@kernel
def _count_held(skills: Ints, status: Bytes) -> int:
    count = 0
    for n in range(len(skills)):
        count += status[skills[n]] == HELD
    return count


@kernel
def shrink_to_state(prerequisites: Prerequisites, skills: Bools, status: Bytes) -> None:
    """Shrink a set of skills to the largest state within it. `status` is working space."""
    for skill in range(len(skills)):
        status[skill] = SUPPORTED | KNOWN * skills[skill]
    mark_held(prerequisites, status, prerequisites.nothing)
    for skill in range(len(skills)):
        skills[skill] = status[skill] == HELD


@kernel
def mark_fringes(prerequisites: Prerequisites, state: Bools, status: Bytes, fringe: Bools) -> None:
    """Mark the skills whose addition to the state, or removal from it, gives a state."""
    shrink_to_state(prerequisites, state, status)
    for skill in range(len(state)):
        fringe[skill] = status[skill] & SUPPORTED != 0
    # A skill cannot be removed if another member has no support without it.
    for n in range(len(prerequisites.edges)):
        skill, needed = prerequisites.edges[n].skill, prerequisites.edges[n].needs
        if state[skill] and state[needed] and fringe[needed]:
            span = prerequisites.spans[skill]
            status[needed] = SUPPORTED
            _mark_supported(
                prerequisites.edges[span.first : span.end], status, prerequisites.nothing
            )
            fringe[needed] = status[skill] == HELD
            status[needed] = status[skill] = HELD


def components(edges: Sequence[Edge], skills: Iterable[int] = ()) -> list[list[int]]:
    """The strongly connected components, each after all that it has a path to.

    They cover `skills` and whatever is on an edge. Within a cycle too, most skills come after
    those that they need.
    """
    if not edges:
        return [[skill] for skill in skills]
    import networkx as nx  # slow to import

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(skills)
    graph.add_edges_from(edges)
    place = {skill: n for n, skill in enumerate(nx.dfs_postorder_nodes(graph))}
    found = (
        sorted(group, key=place.__getitem__) for group in nx.strongly_connected_components(graph)
    )
    return sorted(found, key=lambda group: place[group[-1]])


def condensation(edges: Iterable[Edge]) -> Iterator[tuple[list[int], list[int]]]:
    """Each component's sorted members, and the least member of each other one that it points to.

    For the edges 0→1, 1→0 and 2→1, that is ([0, 1], []) and then ([2], [0]).
    """
    edges = list(edges)
    groups = [sorted(group) for group in components(edges)]
    least = {skill: group[0] for group in groups for skill in group}
    targets: dict[int, set[int]] = {group[0]: set() for group in groups}
    for skill, needed in edges:
        targets[least[skill]].add(least[needed])
    return ((group, sorted(targets[group[0]] - {group[0]})) for group in groups)


def union_over_paths(edges: Iterable[Edge], masks: Sequence[int]) -> list[int]:
    """For each skill, the union of its mask and the masks of all that it has a path to."""
    gathered = list(masks)
    for group, targets in condensation(edges):
        union = reduce(or_, (gathered[skill] for skill in (*group, *targets)))
        for skill in group:
            gathered[skill] = union
    return gathered
