"""The order in which variables are summed out, which decides how large the circuit gets."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from heapq import heapify, heappop, heappush
from itertools import chain

from kst_core.kst.rules import Rule

_WIDEST = 64  # with more neighbours than this, counting the fill costs more than it saves


def min_fill(variables: Iterable[int], rules: list[Rule]) -> list[int]:
    """Repeatedly remove the variable whose neighbours lack the fewest links among themselves.

    Of equals, the least needed goes first.
    """
    needed = _need(rules)
    near: dict[int, set[int]] = {variable: set() for variable in variables}
    for rule in rules:
        linked = rule.variables
        for variable in linked:
            near[variable] |= linked - {variable}

    def cost(variable: int) -> tuple[int, int, float, int]:
        others = near[variable]
        fill = len(others) ** 2
        if len(others) <= _WIDEST:
            fill = sum(len(others - near[other]) - 1 for other in others)
        return fill, len(others), needed[variable], -variable

    costs = {variable: cost(variable) for variable in near}
    heap = list(costs.values())
    heapify(heap)
    order = []
    while heap:
        entry = heappop(heap)
        if costs.get(variable := -entry[-1]) != entry:
            continue
        order.append(variable)
        del costs[variable]
        others = near.pop(variable)
        for other in others:
            near[other].discard(variable)
            if len(others) <= _WIDEST:
                near[other] |= others - {other}
        for other in others:
            costs[other] = cost(other)
            heappush(heap, costs[other])
    return order


def least_needed(variables: Iterable[int], rules: list[Rule]) -> list[int]:
    """The search runs the other way, so this has it decide early what most rules hang on.

    It beats min-fill where choices of ways link nearly every skill with every other.
    """
    return sorted(variables, key=_need(rules).__getitem__)


def _need(rules: list[Rule]) -> dict[int, float]:
    """For each variable, the sum over the rules of the share of their ways that need it."""
    need: dict[int, float] = defaultdict(float)
    for rule in rules:
        for variable in chain(*rule.ways):
            need[variable] += 1 / len(rule.ways)
    return need


def branches(order: list[int], rules: list[Rule]) -> dict[int, list[int]]:
    """Each variable's children in the elimination tree. No rule spans two branches."""
    position = {variable: n for n, variable in enumerate(order)}
    context: dict[int, set[int]] = defaultdict(set)
    for rule in rules:
        context[min(rule.variables, key=position.__getitem__)] |= rule.variables
    children: dict[int, list[int]] = {variable: [] for variable in order}
    for variable in order:
        if above := context.pop(variable, set()) - {variable}:
            parent = min(above, key=position.__getitem__)
            children[parent].append(variable)
            context[parent] |= above
    return children


def narrow(order: list[int], rules: list[Rule], width: int) -> list[Rule]:
    """Drop few rules, so that no branch depends on more than `width` variables above it."""
    position = {variable: n for n, variable in enumerate(order)}
    spans = [sorted(position[variable] for variable in rule.variables) for rule in rules]
    crossing: list[list[int]] = [[] for _ in order]
    for n, span in enumerate(spans):
        crossing[span[0]].append(n)
    dropped = set()
    for here, open_rules in enumerate(crossing):
        ties = Counter(above for n in open_rules for above in spans[n] if above > here)
        kept = set(sorted(ties, key=lambda above: (-ties[above], above))[:width])
        dropped |= {n for n in open_rules if any(a > here and a not in kept for a in spans[n])}
        if kept:
            crossing[min(kept)] += (n for n in open_rules if spans[n][-1] > here)
            crossing[min(kept)] = [n for n in crossing[min(kept)] if n not in dropped]
    return [rule for n, rule in enumerate(rules) if n not in dropped]
