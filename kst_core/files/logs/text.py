"""Delimited text to coded columns, in one pass.

DuckDB needs two passes to do this, one for the distinct values and one for their codes, and they
took most of the time from a file to its fitted parameters.
"""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from kst_core.files.delimited import Table, open_text
from kst_core.files.logs import tokens
from kst_core.files.logs.columns import Array, Coded

_BLOCK = 2**18
_BLOCK_CELLS = 2**16
_LONGEST_ROW = 2**24


class Irregular(Exception):
    """A quote that is out of place, or a row with too many cells."""


def read_columns(
    table: Table, coded: set[int], numeric: int | None = None
) -> tuple[dict[int, Coded[str]], Array | None]:
    """Some columns as text, and one as `tokens.whole_numbers` reads it."""
    coders = {column: _Coder() for column in coded}
    numbers = [np.empty(0)]
    for text, starts, ends in _blocks(table):
        for column, coder in coders.items():
            coder.add(text, starts[column], ends[column])
        if numeric is not None:
            numbers.append(np.empty(len(starts[numeric])))
            tokens.whole_numbers(text, starts[numeric], ends[numeric], numbers[-1])
    columns = {column: coders.pop(column).finish(table.quoted) for column in coded}
    return columns, None if numeric is None else np.concatenate(numbers)


def _blocks(table: Table) -> Iterator[tuple[Array, Array, Array]]:
    """Text and the (columns, rows) bounds of its cells, which hold until the next block."""
    width, separator, rest = len(table.header), ord(table.separator), b""
    starts, ends = np.empty((2, width, _BLOCK_CELLS // width + 1), np.int64)
    with open_text(table.path) as file:
        for _ in islice(file, table.line):
            pass
        while block := file.read(_BLOCK):
            lines = rest + (block + file.readline()).encode(errors="surrogateescape")
            text = np.frombuffer(lines if lines[-1] in b"\r\n" else lines + b"\n", np.uint8)
            while True:
                rows, used = tokens.cut(text, separator, table.quoted, starts, ends)
                if rows == tokens.IRREGULAR or (not rows and len(text) > _LONGEST_ROW):
                    raise Irregular
                yield text, starts[:, :rows], ends[:, :rows]
                text = text[used:]
                if rows < starts.shape[1]:
                    break
            rest = text.tobytes()
    if rest:
        raise Irregular


class _Coder:
    """One column's codes so far, and the arrays that `tokens.intern` keeps its texts in."""

    def __init__(self) -> None:
        self._slots = np.zeros(1, np.int32)
        self._heap = np.empty(0, np.uint8)
        self._bounds = np.zeros(1, np.int64)
        self._count = 0
        self._codes: list[Array] = [np.empty(0, np.uint8)]

    def add(self, text: Array, starts: Array, ends: Array) -> None:
        if len(self._heap) < (size := self._bounds[self._count] + len(text)):
            self._heap = _grown(self._heap, 2 * size)
        if len(self._bounds) <= (most := self._count + len(starts)):
            self._grow(1 << most.bit_length())
        codes = self._intern(text, starts, ends)
        self._codes.append(codes.astype(np.min_scalar_type(self._count)))

    def finish(self, quoted: bool) -> Coded[str]:
        bounds = self._bounds[: self._count + 1].tolist()
        heap = self._heap[: bounds[-1]].tobytes()
        texts = [heap[start:end].decode() for start, end in pairwise(bounds)]
        if quoted and b'"' in heap:
            texts = [t[1:-1].replace('""', '"') if t.startswith('"') else t for t in texts]
        return Coded(np.concatenate(self._codes), texts)

    def _grow(self, capacity: int) -> None:
        """Interning the known texts again, in their order, gives each its old code."""
        known = self._bounds[: self._count + 1]
        text = np.frombuffer(self._heap[: known[-1]].tobytes(), np.uint8)
        self._slots, self._count = np.zeros(2 * capacity, np.int32), 0
        self._bounds = np.zeros(capacity + 1, np.int64)
        self._intern(text, known[:-1], known[1:])

    def _intern(self, text: Array, starts: Array, ends: Array) -> Array:
        codes = np.empty(len(starts), np.int32)
        known = self._slots, self._heap, self._bounds, self._count
        self._count = tokens.intern(text, starts, ends, *known, codes)
        return codes


def _grown(array: Array, size: int) -> Array:
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown
