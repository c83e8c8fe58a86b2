"""Which skills a learner is ready for, on the way to the goal.

The caller says which skills are *earned*. Those are *held*, and so is a skill without an item
whose prerequisites are held. A skill is *wanted* if the goal still takes it, and its *route* is
the clause through which it is to be reached.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kst_core.compiled.jit import Bools, Bytes, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.state.fields import GOAL
from kst_core.structure.prerequisites import HELD, KNOWN, SUPPORTED, Prerequisites, mark_held
from kst_core.structure.states import Structure

READY = 4  # a further bit of a skill's status: to be learned now, alone or with its cycle

# A skill's kind, as bits.
NO_ITEMS = KNOWN  # the same bit, because such a skill counts as known
ONE_CLAUSE = 2
ANY = 4  # every skill has it

VISIT = np.dtype([("number", "i4"), ("low", "i4"), ("parent", "i4"), ("cursor", "u4")])
"""A skill's place in Tarjan's search. `number` is −1 outside a search."""


class Planner(NamedTuple):
    """A course's prerequisites, with working space for one learner's way through them.

    Attributes:
        kinds: (skills,) For a learner with a tag filter, NO_ITEMS is set for a while where the
            filter leaves none.
        cycles: one skill of each cycle that has no alternatives.
        keys: (skills,) random numbers. A state's hash is the XOR of its skills' keys.
        listed: the sorted hashes of the course's states, if it lists them.
        has_alternatives: whether any skill has more than one clause.
        earned: (skills,) SUPPORTED for yes. The caller of `find_ready` fills it.
        status, wanted: (skills,)
        given, held: (skills,) what `mark_held` was last given, and what it made of it.
        queue: (skills,) the skills that a walk has met or, after `find_ready`, the ready ones.
        routes: (skills,) SPAN rows: the edges of each wanted skill's route.
        depths: (skills,) the longest chain of unknown skills that ends at each.
        visits: (skills,) VISIT.
    """

    prerequisites: Prerequisites
    kinds: Scratch[Bytes]
    cycles: NDArray[np.int64]
    keys: NDArray[np.int64]
    listed: NDArray[np.int64]
    has_alternatives: bool
    earned: Scratch[Bytes]
    status: Scratch[Bytes]
    given: Scratch[Bytes]
    held: Scratch[Bytes]
    wanted: Scratch[Bools]
    queue: Scratch[NDArray[np.int64]]
    routes: Scratch[Rows]
    depths: Scratch[Ints]
    visits: Scratch[Rows]


def build_planner(structure: Structure, has_items: Bools) -> Planner:
    one_clause = np.array([len(clauses) == 1 for clauses in structure.effective_clauses])
    cycles = [group[0] for group in structure.components if group[1:] and one_clause[group].all()]
    keys = np.random.default_rng(0).integers(2**63, size=structure.size)
    visits = np.zeros(structure.size, VISIT)
    visits["number"] = -1
    return Planner(
        prerequisites=structure.prerequisites,
        kinds=(ANY | ONE_CLAUSE * one_clause | NO_ITEMS * ~has_items).astype(np.uint8),
        cycles=np.array(cycles, np.int64),
        keys=keys,
        listed=np.sort(structure.state_hashes(keys)),
        has_alternatives=not one_clause.all(),
        earned=np.zeros(structure.size, np.uint8),
        status=np.zeros(structure.size, np.uint8),
        given=np.zeros(structure.size, np.uint8),
        held=np.zeros(structure.size, np.uint8),
        wanted=np.zeros(structure.size, bool),
        queue=np.zeros(structure.size, np.int64),
        routes=structure.prerequisites.spans.copy(),
        depths=np.zeros(structure.size, np.int32),
        visits=visits,
    )


@kernel
def find_ready(planner: Planner, flags: Bytes, with_goal: bool) -> int:
    """Put the skills to learn now in `queue`, and count them. It is 0 only if the goal is held."""
    status, wanted = planner.status, planner.wanted
    state = _find_held(planner)
    if with_goal:
        _plan_routes(planner, flags, with_goal)
    else:
        for skill in range(len(status)):
            wanted[skill] = status[skill] != HELD

    # Steps to listed states come first, because closure under union also allows others.
    if len(planner.listed):
        for skill in range(len(status)):
            if wanted[skill] and _is_listed(planner, state ^ planner.keys[skill]):
                status[skill] |= READY
        count = _collect_ready(planner)
        if count:
            return count
    for skill in range(len(status)):
        status[skill] |= READY * (wanted[skill] & (status[skill] == SUPPORTED))
    for n in range(len(planner.cycles)):
        if wanted[planner.cycles[n]]:
            _mark_first_component(planner, planner.cycles[n], True)
    count = _collect_ready(planner)
    # No skill can be learned alone, so a cycle with alternatives is learned together.
    if not count and _plan_routes(planner, flags, with_goal):
        _mark_first_component(planner, planner.queue[0], False)
        count = _collect_ready(planner)
    return count


@kernel
def _collect_ready(planner: Planner) -> int:
    count = 0
    for skill in range(len(planner.status)):
        planner.queue[count] = skill
        count += planner.status[skill] & (READY | KNOWN) == READY
    return count


@kernel
def _find_held(planner: Planner) -> int:
    """Fill `status`. For a course that lists its states, return the hash of the held skills."""
    status = planner.status
    for skill in range(len(status)):
        earned = planner.earned[skill] != 0
        status[skill] = SUPPORTED | planner.kinds[skill] & NO_ITEMS | earned
    known = _hash(planner, KNOWN)
    _mark_held_again(planner)
    if _is_listed(planner, known):  # a listed state is held, even if its atoms were left out
        for skill in range(len(status)):
            status[skill] |= HELD * (status[skill] & KNOWN)
    return _hash(planner, HELD)


@kernel
def _mark_held_again(planner: Planner) -> None:
    """Run `mark_held`, or reuse its last result if the known skills are the same."""
    status, given, held, changed = planner.status, planner.given, planner.held, False
    for skill in range(len(status)):
        both = status[skill] | planner.earned[skill] << 2
        changed |= given[skill] != both
        given[skill] = both
    if changed:
        mark_held(planner.prerequisites, status, planner.earned)
    source, target = (status, held) if changed else (held, status)
    for skill in range(len(status)):
        target[skill] = source[skill]


@kernel
def _hash(planner: Planner, bits: int) -> int:
    state = 0
    if len(planner.listed):
        for skill in range(len(planner.status)):
            state ^= planner.keys[skill] * (planner.status[skill] & bits == bits)
    return state


@kernel
def _is_listed(planner: Planner, state: int) -> bool:
    at, size = 0, len(planner.listed)
    while size > 1:
        at += size // 2 * (planner.listed[at + size // 2] <= state)
        size -= size // 2
    return size > 0 and planner.listed[at] == state


@kernel
def _plan_routes(planner: Planner, flags: Bytes, with_goal: bool) -> int:
    """Fill `wanted` and `queue` with what the goal still takes, by one route to each skill."""
    status, wanted, queue = planner.status, planner.wanted, planner.queue
    count = 0
    for skill in range(len(status)):
        wanted[skill] = (status[skill] != HELD) & ((flags[skill] & GOAL != 0) | (not with_goal))
        queue[count] = skill
        count += wanted[skill]
    if count and planner.has_alternatives:
        _measure_depths(planner)
    done = 0
    while done < count:
        route = planner.routes[queue[done]]
        if planner.has_alternatives:
            _pick_route(planner, queue[done])
        for n in range(route.first, route.end):
            needed = planner.prerequisites.edges[n].needs
            if status[needed] != HELD and not wanted[needed]:
                wanted[needed], queue[count] = True, needed
                count += 1
        done += 1
    return count


@kernel
def _measure_depths(planner: Planner) -> None:
    """depth = (1 if unknown) + min over clauses of max over their skills' depths"""
    depths = planner.depths
    for skill in range(len(depths)):
        depths[skill] = not planner.status[skill] & KNOWN
    deepest, least = 0, len(depths)
    for n in range(len(planner.prerequisites.edges)):
        edge = planner.prerequisites.edges[n]
        if planner.status[edge.needs] != HELD:
            deepest = max(deepest, depths[edge.needs], 1)
        if edge.ends_clause:
            deepest, least = 0, min(least, deepest)
        if edge.ends_skill:
            depths[edge.skill] += least
            least = len(depths)


@kernel
def _pick_route(planner: Planner, skill: int) -> None:
    """The clause with the least left to learn. What is wanted anyway costs next to nothing."""
    span, route = planner.prerequisites.spans[skill], planner.routes[skill]
    start, cost, least = span.first, 0.0, math.inf
    for n in range(span.first, span.end):
        needed = planner.prerequisites.edges[n].needs
        if planner.status[needed] != HELD:
            cost += (1 + planner.depths[needed]) * (1e-3 if planner.wanted[needed] else 1.0)
        if planner.prerequisites.edges[n].ends_clause:
            if cost < least:
                route.first, route.end, least = start, n + 1, cost
            start, cost = n + 1, 0.0


@kernel
def _mark_first_component(planner: Planner, start: int, must_hold_start: bool) -> None:
    """Mark READY a set of skills that wait only for each other, found on the routes from `start`.

    This is Tarjan's search, stopped at its first component: no route leads out of that one. It
    runs for each learner, because the routes and the held skills differ between them.
    """
    visits, routes, visited = planner.visits, planner.routes, planner.queue
    count, skill, following = 0, -1, start
    while True:
        if following >= 0:
            visit = visits[following]
            visit.number, visit.low, visit.parent = count, count, skill
            visit.cursor = routes[following].first
            visited[count] = following
            count, skill, following = count + 1, following, -1
        visit = visits[skill]
        if visit.cursor < routes[skill].end:
            needed = planner.prerequisites.edges[visit.cursor].needs
            visit.cursor += 1
            if visits[needed].number >= 0:
                visit.low = min(visit.low, visits[needed].number)
            elif planner.status[needed] != HELD:
                following = needed
        elif visit.low < visit.number:
            skill = visit.parent
            visits[skill].low = min(visits[skill].low, visit.low)
        else:
            break
    first = count if must_hold_start and skill != start else visits[skill].number
    for n in range(count):
        visits[visited[n]].number = -1
        planner.status[visited[n]] |= READY * (n >= first)


@kernel
def has_goal(flags: Bytes) -> bool:
    found = 0
    for variable in range(len(flags)):
        found |= flags[variable]
    return found & GOAL != 0


@kernel
def walk_prerequisites(planner: Planner, found: Bools, count: int, kind: int) -> int:
    """Add the prerequisites of each skill of this kind in `queue[:count]`, and theirs in turn.

    They are marked in `found` and appended to `queue`. Returns the new count.
    """
    done = 0
    while done < count:
        if planner.kinds[planner.queue[done]] & kind:
            count = add_prerequisites(planner, found, count, planner.queue[done])
        done += 1
    return count


@kernel
def add_prerequisites(planner: Planner, found: Bools, count: int, skill: int) -> int:
    """Add a skill's direct prerequisites to `found` and `queue[:count]`. Returns the new count."""
    span = planner.prerequisites.spans[skill]
    for n in range(span.first, span.end):
        needed = planner.prerequisites.edges[n].needs
        if not found[needed]:
            found[needed], planner.queue[count] = True, needed
            count += 1
    return count
