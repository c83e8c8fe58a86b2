"""From rules to a diagram: AND/OR search down the elimination tree, with equal contexts merged."""

from collections import defaultdict
from functools import lru_cache

from kst_core.kst.circuit import LEAF, ZERO
from kst_core.kst.diagram import Diagram
from kst_core.kst.elimination import branches, least_needed, min_fill, narrow
from kst_core.kst.rules import Rule, gather

# Sizes beyond the few nodes that each variable needs anyway. An approximate circuit is run
# several times for each answer, so it has to be smaller.
EXACT_NODES = 40_000
APPROXIMATE_NODES = 2_000
_NODES_PER_VARIABLE = 4
_CONTEXTS_PER_NODE = 4
_WIDTHS = (24, 16, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1, 0)
_MANY_SETS, _WIDEST_SETS = 500, 12
_FAN_IN = 8

Arm = list[int] | None
"""What follows from one value of a variable: a context for each child, or None if it is barred."""


@lru_cache(maxsize=16)
def compile_rules(rules: tuple[Rule, ...], variables: int, nodes: int = EXACT_NODES) -> Diagram:
    """The exact diagram if it has at most about `nodes`, else one that drops a few rules."""
    kept, widths = list(rules), iter(_WIDTHS)
    sets = [rule for rule in rules if rule.defines]
    if len(sets) > _MANY_SETS:
        # Sets rule no state out, so a tangle of them is hopeless, and slow to find so by search.
        sets = narrow(min_fill(range(variables), sets), sets, _WIDEST_SETS)
        kept = [rule for rule in rules if not rule.defines] + sets

    def reorder() -> list[int]:
        loose = {rule.head for rule in set(rules).difference(kept) if rule.defines}
        return min_fill((v for v in range(variables) if v not in loose), kept)

    order, cheap = reorder(), min(nodes, APPROXIMATE_NODES)
    diagram = _attempt(order, kept, variables, nodes if len(kept) == len(rules) else cheap)
    if not diagram and len(kept) == len(rules) and any(len(rule.ways) > 1 for rule in rules):
        diagram = _attempt(least_needed(order, kept), kept, variables, nodes)
    while not diagram:
        before = len(kept)
        while len(kept) == before:
            kept = narrow(order, kept, next(widths))
        order = reorder()
        diagram = _attempt(order, kept, variables, cheap)
    diagram.dropped = sorted(set(rules).difference(kept))
    return diagram


def _attempt(order: list[int], rules: list[Rule], variables: int, nodes: int) -> Diagram | None:
    budget, children = nodes + _NODES_PER_VARIABLE * len(order), branches(order, rules)
    arms = _search(_Contexts(order, rules, variables), children, budget * _CONTEXTS_PER_NODE)
    diagram = _assemble(arms, children, variables) if arms else None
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
        for head, ways, defines in rules:
            if defines:
                self._add([{head: 1}, *({skill: 0} for skill in ways[0])])
            elif len(ways) > 1:
                self._add([{head: 0}, *(dict.fromkeys(way, 1) for way in ways)])
        edges = [(r.head, need) for r in rules if len(r.ways) == 1 for need in r.ways[0]]
        self.effects[0] = gather(((need, head) for head, need in edges), self.effects[0])
        self.effects[1] = gather(edges, self.effects[1])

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
) -> dict[int, list[Arm]] | None:
    """For each variable, the two arms of each of its contexts in turn. None if over budget."""
    concerns = contexts.concerns
    for variable, below in children.items():
        for child in below:
            concerns[variable] |= concerns[child]
    found: dict[int, dict[int, int]] = {}
    arms: dict[int, list[Arm]] = {}
    for variable in reversed(children):
        below_it = [(found.setdefault(c, {}), concerns.pop(c)) for c in children[variable]]
        reached = found.pop(variable, {0: 0})
        if (budget := budget - len(reached)) < 0:
            return None
        outcomes = (contexts.after(old, variable, value) for old in reached for value in (0, 1))
        arms[variable] = [
            None
            if new is None
            else [seen.setdefault(new & own, len(seen)) for seen, own in below_it]
            for new in outcomes
        ]
    return arms


def _assemble(arms: dict[int, list[Arm]], children: dict[int, list[int]], leaves: int) -> Diagram:
    diagram = Diagram(leaves)
    done: dict[int, tuple[list[int], int]] = {}  # a node for each context, and their block
    for variable, below in children.items():
        parts = [done.pop(child) for child in below]
        # The children that vary least come first, so that products share their beginnings.
        steady = sorted(range(len(parts)), key=lambda n: len(parts[n][0]))
        worth = [
            ZERO if arm is None else diagram.product([parts[n][0][arm[n]] for n in steady])
            for arm in arms.pop(variable)
        ]
        pairs = zip(worth[::2], worth[1::2], strict=True)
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
