"""The item bank: each item's error rates, its worth as a question, and the search for the best.

An item's score depends on its slip, its guess and p = P(it is within the learner's reach). The
items of one variable share p, so they stand in a k-d tree over slip and guess. Branch and bound
on those trees finds the best few questions without looking at most items.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kst_core.compiled.jit import Bools, Floats, Indexes, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.compiled.splitmix import scramble
from kst_core.course import Course, Policy, Zeta
from kst_core.kst.circuit import CERTAIN, LN2
from kst_core.kst.parameters import ErrorRates, KstParameters
from kst_core.structure.layout import GivenRates, Layout, given_or, ints

POLICIES = ("eig", "half_split", "informative")
EIG, HALF_SPLIT, INFORMATIVE = range(3)
TIE = 1e-12  # scores this close count as equal

ITEM = np.dtype(
    [("variable", "i8")] + [(name, "f8") for name in ("slip", "guess", "right", "wrong", "blank")]
)
CELL = np.dtype(
    [(f"{end}_{rate}", "f8") for rate in ("slip", "guess") for end in ("least", "most")]
    + [("slip_entropy", "f8"), ("guess_entropy", "f8")]
    + [(name, "i4") for name in ("first", "last", "child")],
    align=True,
)
SCORED = np.dtype([("cell", "i8"), ("score", "f8")])

LONGEST_RANKING = 64
# A rate of 0 counts as this, so that answers which contradict each other still have a posterior.
_NEVER = 1e-300


Cell = Any
"""A CELL row: the ranges of slip and guess of some items, and the entropies of the least."""


class ItemBank(NamedTuple):
    """The items on offer, in one k-d tree for each variable.

    Attributes:
        cells: CELL rows, the trees' nodes. `child` is the first of two children. It is 0 for a
            leaf, which holds the items `order[first:last]`. Those always score the same.
        variables: (trees,) each tree's variable. The root of tree n is cell n.
        order: (offered,) the items, ascending within a leaf.
        variable_at: (offered,) the variable of each.
        barred: (items,) those not to be chosen.
        bounds: (trees,) working space for a bound on each tree's scores.
        stack, found: working space for SCORED rows.
        top: working space for the best scores so far.
    """

    policy: int
    random_ties: bool
    cells: Rows
    variables: Ints
    order: Ints
    variable_at: Ints
    barred: Scratch[Bools]
    bounds: Scratch[Floats]
    stack: Scratch[Rows]
    found: Scratch[Rows]
    top: Scratch[Floats]


def item_rows(course: Course, parameters: KstParameters, layout: Layout) -> Rows:
    """For each item: its variable, its rates, and the evidence that each kind of answer adds."""
    zeta = course.assessment.zeta
    fitted, usual = ({}, _rates_for_zeta(zeta)) if zeta else (parameters.items, parameters.pooled)
    rates = [fitted.get(item_id, usual) for item_id in layout.item_ids]
    slip, guess = np.array([own.slip for own in rates]), np.array([own.guess for own in rates])
    slip, guess = np.clip(_own_rates(layout.given, slip, guess), _NEVER, None)
    rows = np.zeros(len(layout.items), ITEM)
    rows["variable"], rows["slip"], rows["guess"] = layout.item_map.variable, slip, guess
    rows["right"], rows["wrong"] = np.log((1 - slip) / guess), np.log(slip / (1 - guess))
    rows["blank"] = -math.log(zeta.dont_know) if zeta and zeta.dont_know else rows["wrong"]
    return rows


def _rates_for_zeta(zeta: Zeta) -> ErrorRates:
    """The rates at which Bayes' rule is the multiplicative update."""
    right, wrong = 1 / zeta.correct, 1 / zeta.wrong
    rest = 1 - right * wrong
    return ErrorRates(slip=wrong * (1 - right) / rest, guess=right * (1 - wrong) / rest)


def _own_rates(given: GivenRates, slip: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The items' slips and guesses: their own where they have them, else the usual ones.

    If they would add up to 1, a right answer would count against the skill. The rate that the item
    does not give is then lowered: with a slip of 0.9 and a usual guess of 0.2, the guess is 0.05.
    """
    slip, guess = given_or(given.slip, slip), given_or(given.guess, guess).clip(given.least_guess)
    clash, no_slip = slip + guess >= 1, np.isnan(given.slip)
    return (
        np.where(clash & no_slip, (1 - guess) / 2, slip),
        np.where(clash & ~no_slip, ((1 - slip) / 2).clip(given.least_guess), guess),
    )


def build_item_bank(
    items: Rows, offered: Sequence[int], policy: Policy, random_ties: bool
) -> ItemBank:
    numbers = np.array(offered, np.intp)
    variable, slip, guess = (items[name][numbers] for name in ("variable", "slip", "guess"))
    if policy == "half_split":
        slip = guess = np.full(len(numbers), 0.5)

    # Items that always score the same are one point. Trees and points come as their first items do.
    tree, first_of_tree = _groups(variable)
    point, first = _groups(variable, slip, guess)
    rates = np.c_[slip[first], guess[first]]
    cells, leaves = _grow_trees(rates, tree[first])
    sizes, is_leaf = np.bincount(point)[leaves], cells["child"] == 0
    cells["first"][is_leaf], cells["last"][is_leaf] = sizes.cumsum() - sizes, sizes.cumsum()
    order = numbers[leaves.argsort()[point].argsort(kind="stable")]
    for rate in "slip", "guess":
        least = cells[f"least_{rate}"]
        cells[f"{rate}_entropy"] = -least * np.log2(least) - (1 - least) * np.log2(1 - least)
    return ItemBank(
        policy=POLICIES.index(policy),
        random_ties=random_ties,
        cells=cells,
        variables=ints(variable[first_of_tree]),
        order=ints(order),
        variable_at=ints(items["variable"][order]),
        barred=np.zeros(len(items), bool),
        bounds=np.zeros(len(first_of_tree)),
        stack=np.zeros(len(offered).bit_length() + 1, SCORED),
        found=np.zeros(len(cells), SCORED),
        top=np.zeros(LONGEST_RANKING),
    )


def _groups(*columns: NDArray[Any]) -> tuple[Indexes, Indexes]:
    """Number the distinct rows as they first appear. Returns each row's number, and each first."""
    order = np.lexsort(columns)
    begins = np.arange(len(order)) == 0
    for column in columns:
        begins[1:] |= np.diff(column[order]) != 0
    firsts, numbers = order[begins], np.empty_like(order)
    numbers[order] = firsts.argsort().argsort()[begins.cumsum() - 1]
    return numbers, np.sort(firsts)


def _grow_trees(rates: Floats, tree: Indexes) -> tuple[Rows, Indexes]:
    """Halve each cell's points across its wider range, a level of all the trees at a time.

    So the roots are the first cells, and two children stand side by side. Returns the cells, and
    the point of each leaf among them.
    """
    points, sizes = tree.argsort(kind="stable"), np.bincount(tree)
    cells, leaves, made = np.zeros(2 * len(points) - len(sizes), CELL), [points[:0]], 0
    while len(sizes):
        level, made = cells[made : made + len(sizes)], made + len(sizes)
        starts, divided = sizes.cumsum() - sizes, sizes > 1
        least, most = (end.reduceat(rates[points], starts) for end in (np.minimum, np.maximum))
        level["least_slip"], level["least_guess"] = least.T
        level["most_slip"], level["most_guess"] = most.T
        level["child"][divided] = made + 2 * np.arange(divided.sum())
        leaves.append(points[starts[~divided]])
        points, sizes = points[divided.repeat(sizes)], sizes[divided]
        axis = (most - least)[divided].argmax(axis=1).repeat(sizes)
        points = points[np.lexsort((rates[points, axis], np.arange(len(sizes)).repeat(sizes)))]
        sizes = np.c_[sizes // 2, sizes - sizes // 2].ravel()
    return cells, np.concatenate(leaves)


@kernel
def binary_entropy(p: float) -> float:
    if not 0.0 < p < 1.0:
        return 0.0
    return -(p * math.log(p) + (1.0 - p) * math.log(1.0 - p)) / LN2


@kernel
def score(policy: int, p: float, contrast: float, rates: Cell, floor: float) -> float:
    """An item's score or, for a range of rates, a bound that none of its items exceeds.

    Where the result is below `floor` it may be a cheaper and looser bound.
    """
    if policy == HALF_SPLIT:
        return min(p, 1.0 - p)
    if policy == INFORMATIVE:
        return _informative_score(p, contrast, rates)
    # h(P(right)) − p·h(slip) − (1 − p)·h(guess), which falls as slip or guess rises.
    right = p * (1.0 - rates.least_slip) + (1.0 - p) * rates.least_guess
    noise: float = p * rates.slip_entropy + (1.0 - p) * rates.guess_entropy
    x: float = (1.0 - 2.0 * right) ** 2
    # The first terms of h's series around 1/2 bound it from above, and need no logarithm.
    bound = 1.0 - x * (1 / 2 + x * (1 / 12 + x * (1 / 30))) * (1 / LN2) - noise
    return bound if bound < floor else binary_entropy(right) - noise


@kernel
def _informative_score(p: float, contrast: float, rates: Cell) -> float:
    """H − p·H(after right) − (1 − p)·H(after wrong).

    An answer changes only p, so each entropy is a constant plus h(p′) + p′·contrast. That is
    concave in p′, and p′ is monotone in the rates, so it is least at an end of their range.
    """
    if not CERTAIN < p < 1.0 - CERTAIN:
        return 0.0
    right, wrong = _entropies_after(p, contrast, rates.least_slip, rates.least_guess)
    if rates.least_slip != rates.most_slip or rates.least_guess != rates.most_guess:
        other = _entropies_after(p, contrast, rates.most_slip, rates.most_guess)
        right, wrong = min(right, other[0]), min(wrong, other[1])
    return binary_entropy(p) + p * contrast - p * right - (1.0 - p) * wrong


@kernel
def _entropies_after(p: float, contrast: float, slip: float, guess: float) -> tuple[float, float]:
    right = p * (1.0 - slip) / (p * (1.0 - slip) + (1.0 - p) * guess)
    wrong = p * slip / (p * slip + (1.0 - p) * (1.0 - guess))
    return binary_entropy(right) + right * contrast, binary_entropy(wrong) + wrong * contrast


@kernel
def score_all(bank: ItemBank, marginals: Floats, contrasts: Floats, scores: Floats) -> None:
    """The score of every offered item. Here all three arrays have an entry for each item."""
    for n in range(len(bank.cells)):
        cell = bank.cells[n]
        for place in range(cell.first, cell.last):
            item = bank.order[place]
            scores[item] = score(bank.policy, marginals[item], contrasts[item], cell, -math.inf)


@kernel
def has_free_item(bank: ItemBank, wanted: Bools) -> bool:
    """Whether `rank_items` would find anything."""
    for place in range(len(bank.order)):
        if wanted[bank.variable_at[place]] and not bank.barred[bank.order[place]]:
            return True
    return False


@kernel
def rank_items(
    bank: ItemBank, marginals: Floats, contrasts: Floats, wanted: Bools, seed: int, ranked: Ints
) -> float:
    """Put the best items of the `wanted` variables in `ranked`, and return the first's score.

    `ranked` comes filled with −1, and keeps that where the items run out.
    """
    count = _shortlist(bank, marginals, contrasts, wanted, len(ranked))
    best, taken = 0.0, 0
    while taken < len(ranked) and bank.top[taken] > -math.inf:
        highest = -math.inf
        for n in range(count):
            if bank.found[n].score > highest and _first_free(bank, bank.found[n].cell) >= 0:
                highest = bank.found[n].score
        if bank.random_ties:
            entry, item = _random_tied(bank, count, highest - TIE, seed * len(ranked) + taken)
        else:
            entry, item = _first_tied(bank, count, highest - TIE)
        best = best if taken else bank.found[entry].score
        ranked[taken], bank.barred[item] = item, True
        taken += 1
    for n in range(taken):
        bank.barred[ranked[n]] = False
    return best


@kernel
def _shortlist(
    bank: ItemBank, marginals: Floats, contrasts: Floats, wanted: Bools, keep: int
) -> int:
    """List in `found` every leaf that has or ties one of the `keep` best items."""
    variables, bounds, top = bank.variables, bank.bounds, bank.top
    for n in range(keep):
        top[n] = -math.inf
    for r in range(len(variables)):
        variable, bounds[r] = variables[r], -math.inf
        if wanted[variable]:
            p, contrast = marginals[variable], contrasts[variable]
            bounds[r] = score(bank.policy, p, contrast, bank.cells[r], math.inf)
            _insert_score(top, keep, bounds[r])

    # The trees with the highest bounds are searched first, which spares most of the others. A
    # random tie-break draws from `found` by position, so there the trees keep their order.
    promising = -math.inf if bank.random_ties else top[keep - 1]
    for n in range(keep):
        top[n] = -math.inf
    count = 0
    for sweep in range(2):
        for r in range(len(variables)):
            variable = variables[r]
            due = (bounds[r] < promising) == sweep
            if due & (bounds[r] >= top[keep - 1] - TIE) & wanted[variable]:
                count = _search_tree(bank, r, marginals[variable], contrasts[variable], keep, count)

    kept, floor = 0, top[keep - 1] - TIE
    for n in range(count):
        bank.found[kept].cell, bank.found[kept].score = bank.found[n].cell, bank.found[n].score
        kept += bank.found[n].score >= floor
    return kept


@kernel
def _search_tree(
    bank: ItemBank, cell: int, p: float, contrast: float, keep: int, count: int
) -> int:
    """Add to `found[:count]` and `top` the leaves that can be among the best. Returns the count."""
    cells, stack, top = bank.cells, bank.stack, bank.top
    floor, depth = top[keep - 1] - TIE, 0
    value = bank.bounds[cell]
    if bank.policy == EIG:  # the one policy whose first bound is looser than its score
        value = score(bank.policy, p, contrast, cells[cell], floor)
    while True:
        child = cells[cell].child
        if value >= floor and child:
            one = score(bank.policy, p, contrast, cells[child], floor)
            two = score(bank.policy, p, contrast, cells[child + 1], floor)
            cell, value = child + (two > one), max(one, two)
            stack[depth].cell, stack[depth].score = child + (two <= one), min(one, two)
            depth += 1
            continue
        if value >= floor:
            bank.found[count].cell, bank.found[count].score = cell, value
            count += 1
            for place in range(cells[cell].first, cells[cell].last):
                if not bank.barred[bank.order[place]] and not _insert_score(top, keep, value):
                    break
            floor = top[keep - 1] - TIE
        if not depth:
            return count
        depth -= 1
        cell, value = stack[depth].cell, stack[depth].score


@kernel
def _insert_score(top: Floats, keep: int, value: float) -> bool:
    """Sort a score into the best `keep`, if it is one of them."""
    if value <= top[keep - 1]:
        return False
    n = keep - 1
    while n and top[n - 1] < value:
        top[n] = top[n - 1]
        n -= 1
    top[n] = value
    return True


@kernel
def _first_free(bank: ItemBank, cell: int) -> int:
    """The first item of a leaf that is not barred, or −1."""
    for place in range(bank.cells[cell].first, bank.cells[cell].last):
        if not bank.barred[bank.order[place]]:
            return int(bank.order[place])
    return -1


@kernel
def _first_tied(bank: ItemBank, count: int, floor: float) -> tuple[int, int]:
    """Of the free items that score at least `floor`, the first, after its row in `found`."""
    entry, first = 0, len(bank.barred)
    for n in range(count):
        if bank.found[n].score >= floor:
            item = _first_free(bank, bank.found[n].cell)
            if 0 <= item < first:
                entry, first = n, item
    return entry, first


@kernel
def _random_tied(bank: ItemBank, count: int, floor: float, seed: int) -> tuple[int, int]:
    """Draw uniformly among the tied cells' items, until one is not barred."""
    size = 0
    for n in range(count):
        cell = bank.cells[bank.found[n].cell]
        size += cell.last - cell.first if bank.found[n].score >= floor else 0
    bits = np.uint64(seed)
    while True:
        bits = scramble(bits)
        draw = np.int64(bits % np.uint64(size))
        for n in range(count):
            cell = bank.cells[bank.found[n].cell]
            if bank.found[n].score >= floor:
                place = cell.first + draw
                if cell.first <= place < cell.last and not bank.barred[bank.order[place]]:
                    return n, int(bank.order[place])
                draw -= cell.last - cell.first
