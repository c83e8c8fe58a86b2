"""Which sets of skills are knowledge states. Skills are indexes; a set of them is a bit mask."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, reduce
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from kst_core.compiled.box import by_pointer
from kst_core.compiled.jit import Bools, Floats
from kst_core.course import Course
from kst_core.structure.prerequisites import (
    Edge,
    Prerequisites,
    build_prerequisites,
    components,
    condensation,
    mark_fringes,
    shrink_to_state,
    union_over_paths,
)

_MOST_ATOMS = 32  # for each skill. Leaving out the larger ones can only make practice more careful


def mask(skills: Iterable[int]) -> int:
    return sum(1 << skill for skill in set(skills))


def members(skills: int) -> Iterator[int]:
    """The skills of a mask, in order."""
    while skills:
        lowest = skills & -skills
        yield lowest.bit_length() - 1
        skills ^= lowest


def edges_of(needs: Iterable[int]) -> list[Edge]:
    """An edge from each skill to each member of its mask."""
    return [(skill, need) for skill, needed in enumerate(needs) for need in members(needed)]


class Structure:
    """A course's prerequisites, or its listed states.

    Attributes:
        states: the listed states in their order, or None.
        clauses: for each skill, the clauses that the course declares. A skill that needs nothing
            has one empty clause, `[0]`, and so has every skill of a course that lists its states.
    """

    def __init__(self, course: Course) -> None:
        index = {skill.id: n for n, skill in enumerate(course.skills)}
        self.size = len(index)
        self.states: dict[int, None] | None = None
        if course.states:
            self.states = dict.fromkeys(mask(index[s] for s in state) for state in course.states)
        self.clauses = [
            [mask(index[s] for s in clause) for clause in skill.clauses] for skill in course.skills
        ]
        self._levels = [skill.level for skill in course.skills]

    @cached_property
    def levels(self) -> Floats | None:
        """Each skill's level, raised to that of what it requires. None if the course gives none.

        A skill without one is as low as its prerequisites allow or, needing none, in the middle.
        """
        given = np.array(self._levels, float)
        if np.isnan(given).all():
            return None
        levels = given.copy()
        for group in self.components:
            for skill in group:
                ways = (
                    np.fmax.reduce(levels[list(members(c))], initial=np.nan)
                    for c in self.effective_clauses[skill]
                )
                levels[skill] = np.fmax(levels[skill], np.min(list(ways)))
        return np.where(np.isnan(levels), np.nanmedian(given), levels)

    def relatives(self) -> tuple[Floats, Floats]:
        """For each skill, how many others it builds on, and how many build on it."""
        edges = edges_of(reduce(or_, clauses) for clauses in self.effective_clauses)
        counts = []
        for pairs in edges, [(need, skill) for skill, need in edges]:
            reached = union_over_paths(pairs, [1 << skill for skill in range(self.size)])
            counts.append(np.array([skills.bit_count() - 1.0 for skills in reached]))
        return counts[0], counts[1]

    @cached_property
    def effective_clauses(self) -> list[list[int]]:
        """The clauses that learning follows: without repeats, and also for listed states.

        Listed states give the clauses of their closure under union. There a skill needs the rest
        of one of its atoms, which are the minimal states that hold it. For the states {}, {a},
        {b}, {a, c} and {b, c}, the atoms of c are the last two, so c needs either a or b.
        """
        clauses = self.clauses
        if self.states:
            words = _as_words(sorted(self.states, key=int.bit_count), self.size)
            atoms = [_minimal(words[_holding(words, skill)]) for skill in range(self.size)]
            clauses = [
                [_clause_of(skill, atom, atoms) for atom in own] for skill, own in enumerate(atoms)
            ]
        return [list(dict.fromkeys(own)) if own and all(own) else [0] for own in clauses]

    @cached_property
    def components(self) -> list[list[int]]:
        """The strongly connected sets of skills, each after all that it can need."""
        edges = [
            (skill, needed)
            for skill, clauses in enumerate(self.effective_clauses)
            for clause in clauses
            for needed in members(clause)
        ]
        return components(edges, range(self.size))

    @cached_property
    def prerequisites(self) -> Prerequisites:
        """The effective clauses, as arrays for kernels."""
        clauses = [[list(members(clause)) for clause in own] for own in self.effective_clauses]
        return build_prerequisites(clauses, [skill for group in self.components for skill in group])

    @cached_property
    def _boxed(self) -> Prerequisites:
        return by_pointer(self.prerequisites)

    def __contains__(self, state: int) -> bool:
        if self.states:
            return state in self.states
        return self.largest_state(list(members(state))) == state

    def largest_state(self, skills: list[int]) -> int:
        """The largest subset of the skills that supports each of its members."""
        state = self._as_array(skills)
        shrink_to_state(self._boxed, state, np.empty(self.size, np.uint8))
        return int.from_bytes(np.packbits(state, bitorder="little").tobytes(), "little")

    def fringes(self, skills: list[int]) -> tuple[list[int], list[int]]:
        """For a state: the skills whose removal gives a state, and those whose addition does."""
        held = self._as_array(skills)
        if self.states:
            state = mask(skills)
            fringe = np.array([state ^ 1 << skill in self.states for skill in range(self.size)])
        else:
            fringe = np.empty(self.size, bool)
            mark_fringes(self._boxed, held, np.empty(self.size, np.uint8), fringe)
        return (fringe & held).nonzero()[0].tolist(), (fringe > held).nonzero()[0].tolist()

    def required(self) -> list[int]:
        """For each skill, the skills that are in every one of its declared clauses."""
        return [reduce(and_, clauses) for clauses in self.clauses]

    def cycles(self) -> list[list[int]]:
        """The groups of skills that are declared to require each other."""
        groups = components(edges_of(self.required()))
        return sorted(sorted(group) for group in groups if len(group) > 1)

    def depths(self) -> list[int]:
        """For each skill, the length of the longest chain of declared prerequisites below it."""
        depth = [0] * self.size
        for group, targets in condensation(edges_of(reduce(or_, own) for own in self.clauses)):
            deepest = max((depth[target] + 1 for target in targets), default=0)
            for skill in group:
                depth[skill] = deepest
        return depth

    def state_hashes(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each listed state, the XOR of the keys of its skills."""
        hashes = np.zeros(len(self.states or ()), np.int64)
        if self.states:
            words = _as_words(self.states, self.size)
            for skill, key in enumerate(keys):
                hashes ^= key * _holding(words, skill)
        return hashes

    def _as_array(self, skills: list[int]) -> Bools:
        array = np.zeros(self.size, bool)
        array[skills] = True
        return array


def _as_words(states: Collection[int], skills: int) -> NDArray[np.uint64]:
    """The states as a (states, words) array of 64-bit masks."""
    width = 8 * -(-skills // 64)
    packed = b"".join(state.to_bytes(width, "little") for state in states)
    return np.frombuffer(packed, "<u8").reshape(len(states), -1)


def _holding(words: NDArray[np.uint64], skill: int) -> NDArray[np.bool_]:
    """Whether each state holds the skill."""
    return (words[:, skill // 64] & np.uint64(1 << skill % 64)).astype(bool)


def _minimal(words: NDArray[np.uint64]) -> list[int]:
    """Of states that come smallest first, those that contain no other."""
    atoms: list[int] = []
    while len(words) and len(atoms) < _MOST_ATOMS:
        atoms.append(int.from_bytes(words[0].tobytes(), "little"))
        words = words[(words[0] & ~words).any(axis=1)]
    return atoms


def _clause_of(skill: int, atom: int, atoms: list[list[int]]) -> int:
    """The rest of an atom, without the skills that another of its members implies."""
    needed = atom & ~(1 << skill)
    simple = (s for s in members(needed) if len(atoms[s]) == 1 and atoms[s][0] != atom)
    for other in sorted(simple, key=lambda s: -atoms[s][0].bit_count()):
        if needed >> other & 1:
            needed = needed & ~atoms[other][0] | 1 << other
    return needed
