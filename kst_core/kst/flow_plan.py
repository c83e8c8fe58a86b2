"""The downward pass of a circuit, planned so that it touches as few rows of `flows` as it can.

A node splits its flow by its share: that part goes to its left and its right, and the rest to its
low. Each leaf has a row of its own. A node whose flow always equals another's uses that one's row.
"""

import numpy as np

from kst_core.compiled.jit import Ints, Rows
from kst_core.kst.compiler import ONE, ZERO
from kst_core.structure.layout import ints

_TARGETS = "one", "other", "low"
SPLIT = np.dtype(
    [(name, "u4") for name in ("node", "source", *_TARGETS, *(f"onto_{t}" for t in _TARGETS))]
)
"""A node, the row that has its flow, and the rows that it sends to, with ONE for none.

What it sends is added onto the same row, or onto ZERO's if it is the first to get there. So no row
has to be cleared beforehand.
"""


def plan_flows(nodes: Rows, first: int) -> tuple[Rows, Ints]:
    """The SPLIT rows, to be run from last to first, and the row that has each node's flow.

    The nodes before `first` are constants and leaves.
    """
    numbers, low, left, right = np.arange(len(nodes)), nodes["low"], nodes["left"], nodes["right"]
    read_once = np.bincount(nodes.view(np.int32), minlength=len(nodes)) == 1
    inner, product = read_once & (numbers >= first), low == ZERO

    # A plain product passes all its flow on. Otherwise the right gets what the leaf beside it does.
    rows, beside_leaf = numbers.copy(), inner[right] & read_once[left] & (left > ONE) & ~product
    rows[right[beside_leaf]] = left[beside_leaf]
    for side in left, right:
        rows[side[product & inner[side]]] = numbers[product & inner[side]]
    while (rows != rows[rows]).any():
        rows = rows[rows]

    sides = [np.where(rows[side] == side, side, ONE) for side in (left, right)]
    targets = np.c_[np.maximum(*sides), np.minimum(*sides), low].clip(ONE)
    busy = (targets > ONE).any(axis=1).nonzero()[0]
    in_turn = targets[busy][::-1]
    onto = np.where(in_turn > ONE, in_turn, ZERO)
    onto.flat[np.unique(in_turn, return_index=True)[1]] = ZERO
    splits = np.c_[busy, rows[busy], targets[busy], onto[::-1]]
    return np.ascontiguousarray(splits, np.uint32).view(SPLIT)[:, 0], ints(rows)
