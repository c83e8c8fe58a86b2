"""Compiles rules, or a list of states, into the diagram of a circuit.

Rules are compiled by AND/OR search down the elimination tree, in which equal contexts are merged.
A list of states becomes a decision diagram.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

from kst_core.errors import TutorError
from kst_core.kst.rules import Rule, elimination_tree, least_needed_first, limit_width, min_fill
from kst_core.structure.prerequisites import union_over_paths

ZERO, ONE, LEAF = range(3)  # node numbers; leaf n is node LEAF + n

LISTED_NODES = 4_000_000
# These two budgets come on top of the few nodes that each variable needs anyway. An approximate
# circuit is run several times for each answer, so it has to be smaller.
EXACT_NODES = 40_000
APPROXIMATE_NODES = 2_000
_NODES_PER_VARIABLE = 4
_CONTEXTS_PER_NODE = 4
_WIDTHS = (24, 16, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1, 0)
_MANY_SETS, _WIDEST_SETS = 500, 12
_FAN_IN = 8

Branch = list[int] | None
"""What follows from one value of a variable: a context for each child, or None if it is barred."""


class Diagram:
    """A polynomial with one term for each state: the product of the leaves that the state has.

    If b requires a, the states are {}, {a} and {a, b}, and the polynomial is 1 + a·(1 + b·1).

    Nodes are numbered: the constants, the leaves, then `nodes`, each worth low + left × right.
    The last is the root. They stand in blocks that form a tree, and a leaf is read only by its
    own block, so a change to it reaches no further than that block's ancestors.

    Attributes:
        ends: for each block, how many of `nodes` there are up to its end.
        parents: for each block, its parent or −1.
        leaf_blocks: for each leaf, its block or −1.
        dropped: the rules that it does not enforce.
    """

    def __init__(self, leaves: int) -> None:
        self.first = LEAF + leaves
        self.nodes: list[tuple[int, int, int]] = []
        self.ends: list[int] = []
        self.parents: list[int] = []
        self.leaf_blocks = [-1] * leaves
        self.dropped: list[Rule] = []
        self._unique: dict[tuple[int, int, int], int] = {}

    def node(self, low: int, left: int, right: int) -> int:
        """The number of a node worth low + left × right. It is made only if it is needed."""
        if ZERO in (left, right):
            return low
        if low == ZERO and ONE in (left, right):
            return left if right == ONE else right
        key = low, left, right
        if key not in self._unique:
            self._unique[key] = self.first + len(self.nodes)
            self.nodes.append(key)
        return self._unique[key]

    def product(self, factors: Sequence[int]) -> int:
        if ZERO in factors:
            return ZERO
        return reduce(lambda left, right: self.node(ZERO, left, right), factors, ONE)

    def end_block(self, leaves: Iterable[int], children: Iterable[int]) -> int:
        """Close a block over the nodes made since the last one, and return its number."""
        block = len(self.ends)
        self.ends.append(len(self.nodes))
        self.parents.append(-1)
        self._unique.clear()
        for leaf in leaves:
            self.leaf_blocks[leaf] = block
        for child in children:
            self.parents[child] = block
        return block

    def end(self, root: int, leaves: Iterable[int], children: Iterable[int]) -> None:
        """Close the last block, whose last node is the root."""
        self.nodes.append((root, ZERO, ONE))
        self.end_block(leaves, children)

    def count(self) -> int:
        """The number of states."""
        values = [1] * self.first
        values[ZERO] = 0
        for low, left, right in self.nodes:
            values.append(values[low] + values[left] * values[right])
        return values[-1]


def compile_states(states: dict[int, int], variables: int, leaves: int) -> Diagram:
    """The decision diagram of listed states, each given with the node that is its weight."""
    diagram, values = Diagram(leaves), dict(states)
    ending: list[list[int]] = [[] for _ in range(variables + 1)]
    for state in values:
        ending[state.bit_length()].append(state)
    for variable in reversed(range(variables)):
        for state in ending.pop():
            rest = state ^ 1 << variable
            if rest not in values:
                ending[rest.bit_length()].append(rest)
            values[rest] = diagram.node(values.get(rest, ZERO), LEAF + variable, values.pop(state))
        if len(diagram.nodes) > LISTED_NODES:
            raise TutorError(
                f"the listed states have too little in common to fit in {LISTED_NODES:,} "
                "decisions; list fewer, or describe them with requires and requires_any"
            )
    diagram.end(values[0], range(leaves), ())
    return diagram


@lru_cache(maxsize=16)
def compile_rules(rules: tuple[Rule, ...], variables: int, nodes: int = EXACT_NODES) -> Diagram:
    """The exact diagram if it has at most about `nodes`, else one that drops a few rules."""
    kept, widths = list(rules), iter(_WIDTHS)
    sets = [rule for rule in rules if rule.defines]
    if len(sets) > _MANY_SETS:
        # Sets rule no state out, so many overlapping ones never fit the budget. The search would
        # be slow to find that out, so the widest are dropped beforehand.
        sets = limit_width(min_fill(range(variables), sets), sets, _WIDEST_SETS)
        kept = [rule for rule in rules if not rule.defines] + sets

    def reorder() -> list[int]:
        left_out = {rule.head for rule in set(rules).difference(kept) if rule.defines}
        return min_fill((v for v in range(variables) if v not in left_out), kept)

    order, cheap = reorder(), min(nodes, APPROXIMATE_NODES)
    diagram = _try_order(order, kept, variables, nodes if len(kept) == len(rules) else cheap)
    if not diagram and len(kept) == len(rules) and any(len(rule.clauses) > 1 for rule in rules):
        diagram = _try_order(least_needed_first(order, kept), kept, variables, nodes)
    while not diagram:
        before = len(kept)
        while len(kept) == before:
            kept = limit_width(order, kept, next(widths))
        order = reorder()
        diagram = _try_order(order, kept, variables, cheap)
    diagram.dropped = sorted(set(rules).difference(kept))
    return diagram


def _try_order(order: list[int], rules: list[Rule], variables: int, nodes: int) -> Diagram | None:
    """The diagram for this order of elimination, or None if it is over budget."""
    budget, children = nodes + _NODES_PER_VARIABLE * len(order), elimination_tree(order, rules)
    branches = _search(_Contexts(order, rules, variables), children, budget * _CONTEXTS_PER_NODE)
    diagram = _assemble(branches, children, variables) if branches else None
    return diagram if diagram and len(diagram.nodes) <= budget else None


class _Contexts:
    """All that the choices made so far mean for the variables still open, as the bits of an int.

    Bit 2v + x says that variable v must be x. Above those, each rule that is more than a plain
    prerequisite is a disjunction of terms: a bit for each term that has failed, then a bit for
    "satisfied", which is set together with all the others so that equal contexts look equal.
    """

    def __init__(self, order: list[int], rules: list[Rule], variables: int) -> None:
        self.position = {variable: n for n, variable in enumerate(order)}
        self.effects = [[1 << 2 * v + value for v in range(variables)] for value in (0, 1)]
        self.concerns = {variable: 3 << 2 * variable for variable in order}
        self.completes: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.lowest = self.satisfied = 0
        self.bits = 2 * variables
        for head, clauses, defines in rules:
            if defines:
                self._add([{head: 1}, *({skill: 0} for skill in clauses[0])])
            elif len(clauses) > 1:
                self._add([{head: 0}, *(dict.fromkeys(clause, 1) for clause in clauses)])
        edges = [(r.head, need) for r in rules if len(r.clauses) == 1 for need in r.clauses[0]]
        self.effects[0] = union_over_paths(((need, head) for head, need in edges), self.effects[0])
        self.effects[1] = union_over_paths(edges, self.effects[1])

    def _add(self, terms: list[dict[int, int]]) -> None:
        field = (2 << len(terms)) - 1 << self.bits
        for n, term in enumerate(terms, self.bits):
            for variable, value in term.items():
                self.concerns[variable] |= field
                self.effects[1 - value][variable] |= 1 << n
                if len(term) == 1:
                    self.effects[value][variable] |= field
            if len(term) > 1:
                self.completes[min(term, key=self.position.__getitem__)].append((1 << n, field))
        self.lowest |= 1 << self.bits
        self.satisfied |= 1 << self.bits + len(terms)
        self.bits += len(terms) + 1

    def after(self, context: int, variable: int, value: int) -> int | None:
        """The context once the variable has this value, or None if that breaks a rule."""
        if context & 1 << 2 * variable + 1 - value:
            return None
        context |= self.effects[value][variable]
        for failed, field in self.completes.get(variable, ()):
            if not context & failed:
                context |= field
        # Adding 1 to a rule's bits carries into "satisfied" just where every term has failed.
        if self.satisfied and (context & ~self.satisfied) + self.lowest & self.satisfied & ~context:
            return None
        return context


def _search(
    contexts: _Contexts, children: dict[int, list[int]], budget: int
) -> dict[int, list[Branch]] | None:
    """For each variable, the two branches of each of its contexts in turn. None if over budget."""
    concerns = contexts.concerns
    for variable, below in children.items():
        for child in below:
            concerns[variable] |= concerns[child]
    found: dict[int, dict[int, int]] = {}
    branches: dict[int, list[Branch]] = {}
    for variable in reversed(children):
        below_it = [(found.setdefault(c, {}), concerns.pop(c)) for c in children[variable]]
        reached = found.pop(variable, {0: 0})
        if (budget := budget - len(reached)) < 0:
            return None
        outcomes = (contexts.after(old, variable, value) for old in reached for value in (0, 1))
        branches[variable] = [
            None
            if new is None
            else [seen.setdefault(new & own, len(seen)) for seen, own in below_it]
            for new in outcomes
        ]
    return branches


def _assemble(
    branches: dict[int, list[Branch]], children: dict[int, list[int]], leaves: int
) -> Diagram:
    """Turn what the search found into nodes, from the leaves of the elimination tree upward."""
    diagram = Diagram(leaves)
    done: dict[int, tuple[list[int], int]] = {}  # a node for each context, and their block
    for variable, below in children.items():
        parts = [done.pop(child) for child in below]
        # The children that vary least come first, so that products share their beginnings.
        steady = sorted(range(len(parts)), key=lambda n: len(parts[n][0]))
        values = [
            ZERO if branch is None else diagram.product([parts[n][0][branch[n]] for n in steady])
            for branch in branches.pop(variable)
        ]
        pairs = zip(values[::2], values[1::2], strict=True)
        nodes = [diagram.node(without, LEAF + variable, held) for without, held in pairs]
        done[variable] = nodes, diagram.end_block([variable], (block for _, block in parts))
    roots = [(nodes[0], block) for nodes, block in done.values()]
    while len(roots) > 1:
        groups = (roots[n : n + _FAN_IN] for n in range(0, len(roots), _FAN_IN))
        roots = [
            (diagram.product([n for n, _ in group]), diagram.end_block((), (b for _, b in group)))
            for group in groups
        ]
    diagram.end(roots[0][0], (), [roots[0][1]])
    return diagram
