"""The shape of a circuit, built node by node."""

from collections.abc import Iterable, Sequence
from functools import reduce

from kst_core.errors import TutorError
from kst_core.kst.circuit import LEAF, ONE, ZERO
from kst_core.kst.rules import Rule

LISTED_NODES = 4_000_000


class Diagram:
    """A polynomial with one term for each state: the product of the leaves that the state has.

    Nodes are numbered: the constants, the leaves, then `nodes`, each worth low + left × right.
    The last is the root. They stand in blocks that form a tree, and a leaf is read only by its
    own block, so a change to it reaches no further than that block's ancestors.

    Attributes:
        ends: for each block, how many of `nodes` there are up to its end.
        parents: for each block, its parent or −1.
        homes: for each leaf, its block or −1.
        dropped: the rules that it does not enforce.
    """

    def __init__(self, leaves: int) -> None:
        self.first = LEAF + leaves
        self.nodes: list[tuple[int, int, int]] = []
        self.ends: list[int] = []
        self.parents: list[int] = []
        self.homes = [-1] * leaves
        self.dropped: list[Rule] = []
        self._known: dict[tuple[int, int, int], int] = {}

    def node(self, low: int, left: int, right: int) -> int:
        if ZERO in (left, right):
            return low
        if low == ZERO and ONE in (left, right):
            return left if right == ONE else right
        key = low, left, right
        if key not in self._known:
            self._known[key] = self.first + len(self.nodes)
            self.nodes.append(key)
        return self._known[key]

    def product(self, factors: Sequence[int]) -> int:
        if ZERO in factors:
            return ZERO
        return reduce(lambda left, right: self.node(ZERO, left, right), factors, ONE)

    def end_block(self, leaves: Iterable[int], children: Iterable[int]) -> int:
        block = len(self.ends)
        self.ends.append(len(self.nodes))
        self.parents.append(-1)
        self._known.clear()
        for leaf in leaves:
            self.homes[leaf] = block
        for child in children:
            self.parents[child] = block
        return block

    def end(self, root: int, leaves: Iterable[int], children: Iterable[int]) -> None:
        self.nodes.append((root, ZERO, ONE))
        self.end_block(leaves, children)

    def count(self) -> int:
        """The number of states."""
        values = [1] * self.first
        values[ZERO] = 0
        for low, left, right in self.nodes:
            values.append(values[low] + values[left] * values[right])
        return values[-1]


def list_states(states: dict[int, int], variables: int, leaves: int) -> Diagram:
    """The decision diagram of listed states, each given with the node that is its weight."""
    diagram, worth = Diagram(leaves), dict(states)
    ending: list[list[int]] = [[] for _ in range(variables + 1)]
    for state in worth:
        ending[state.bit_length()].append(state)
    for variable in reversed(range(variables)):
        for state in ending.pop():
            rest = state ^ 1 << variable
            if rest not in worth:
                ending[rest.bit_length()].append(rest)
            worth[rest] = diagram.node(worth.get(rest, ZERO), LEAF + variable, worth.pop(state))
        if len(diagram.nodes) > LISTED_NODES:
            raise TutorError(
                f"the listed states have too little in common to fit in {LISTED_NODES:,} "
                "decisions; list fewer, or describe them with requires and requires_any"
            )
    diagram.end(worth[0], range(leaves), ())
    return diagram
