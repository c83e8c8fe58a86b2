"""Columns of millions of rows and few distinct values, and the sorting that they need."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]


def values_of(column: pl.Series) -> pl.Series:
    """A categorical column's distinct values, which `unique` takes several times as long for."""
    codes = column.to_physical().drop_nulls()
    present = np.zeros(cast(int, codes.max() or 0) + 1, bool)
    for chunk in codes.get_chunks():
        present[chunk.to_numpy().astype(np.intp)] = True
    return pl.Series(np.flatnonzero(present).astype(np.uint32)).cat.to(pl.Categorical)


def in_sorted_order(column: pl.Series) -> pl.Series:
    values = values_of(column)
    return values.gather(values.cast(pl.String).arg_sort())


def distinct(column: pl.Series) -> list[str]:
    return in_sorted_order(column).to_list()


def ranked(column: pl.Series) -> tuple[list[str], Array]:
    """A column's distinct values in order, and each row's place among them."""
    values = in_sorted_order(column)
    return values.to_list(), _spread(
        pl.int_range(len(values), dtype=pl.Int32, eager=True), values, column
    ).to_numpy()


def recode(
    column: pl.Series, change: Callable[[str], Any], dtype: Any = pl.Categorical
) -> pl.Series:
    """A function's value on every row of a categorical column, for one call on each value."""
    values = values_of(column)
    texts = values.to_list()
    if (changed := list(map(change, texts))) == texts and dtype == pl.Categorical:
        return column
    return _spread(pl.Series(column.name, changed, dtype), values, column)


def _spread(table: pl.Series, values: pl.Series, column: pl.Series) -> pl.Series:
    """For each row of a column, what the table has beside its value."""
    codes = values.to_physical().to_numpy()
    places = np.zeros(int(codes.max(initial=0)) + 1, np.uint32)
    places[codes] = np.arange(len(codes))
    return table.gather(places).gather(column.to_physical()) if len(table) else table


def stable_order(key: Array) -> Array:
    """A stable argsort. Where key and row number fit one word, a plain sort is much quicker."""
    bits = len(key).bit_length()
    if (key[1:] >= key[:-1]).all():
        return np.arange(len(key), dtype=np.uint32)
    if key.dtype.kind == "i" and key.min() >= 0 and key.max() < 2**16:
        return key.astype(np.uint16).argsort(kind="stable")  # a radix sort
    packed = key.astype(np.int64)
    whole = key.dtype.kind != "f" or np.array_equal(packed, key)
    if whole and int(packed.max()) - int(packed.min()) >> 63 - bits:
        packed //= np.gcd.reduce(packed)  # microseconds that are all whole seconds
    if not whole or int(packed.max()) - int(packed.min()) >> 63 - bits:
        return key.argsort(kind="stable").astype(np.uint32)
    packed -= packed.min()
    packed <<= bits
    packed |= np.arange(len(key), dtype=np.uint32)
    return pl.Series(packed).sort().to_numpy().astype(np.uint32) & np.uint32((1 << bits) - 1)


def occurrence(rows: pl.DataFrame) -> Array:
    """For each row, how many earlier rows equal it. Only rows with equal hashes are compared."""
    numbers, last = np.zeros(len(rows), np.uint32), rows.to_series(-1)
    if last.dtype.is_float() and not last.has_nulls() and (last[1:] > last[:-1]).all():
        return numbers  # such as an order that counts the rows
    ordered = (hashes := rows.hash_rows()).sort().to_numpy()
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        alike = hashes.is_in(pl.Series(repeated).implode())
        nth = pl.int_range(pl.len()).over(rows.columns)
        numbers[alike.to_numpy()] = rows.filter(alike).select(nth).to_series().to_numpy()
    return numbers
