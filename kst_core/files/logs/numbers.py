"""The two columns that rarely repeat a value, and so are read in SQL: the time and the order.

Each becomes doubles, with NaN for an empty cell and infinity for one that was not understood. A
time is in microseconds since 1970. A column that defeats the SQL is read again by `spelled`.
"""

import re
from functools import partial

import numpy as np

from kst_core.files.logs import spelled
from kst_core.files.logs.columns import Array, Coded
from kst_core.files.logs.source import Source

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?"
_ISO_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?"
_MAYBE_THOUSANDS = re.compile(r"\d{0,3}|[1-9]\d{0,2}\.\d{3}")
_SERIALS = 36_526e6, 54_789e6  # a spreadsheet's days from 2000 to 2049, taken for epoch seconds
_COMPACT = 2000e10, 2100e10  # 20270131 and 20270131093000, taken for epoch times
_SERIAL_OF_1970 = 25_569
_YEARS_1900_TO_2200 = -2_208_988_800e6, 7_258_118_400e6


def read_time(source: Source, column: int, day_first: bool | None) -> Array:
    times = source.fetch(_time_sql(source, column))
    if np.isinf(times).any():
        times = _spelled_time(source, column, day_first)
    if _all_within(times, *_COMPACT):
        dates = Coded.of(times).each(spelled.compact_time, float)
        times = times if np.isinf(dates).any() else dates
    elif _all_within(times, *_SERIALS):
        source.notes.append(f"Read {source.headers[column]!r} as a spreadsheet's day numbers")
        return np.round((times / 1e6 - _SERIAL_OF_1970) * 86_400) * 1e6
    earliest, latest = _YEARS_1900_TO_2200
    if len(bad := np.flatnonzero((times < earliest) | (times > latest))):
        raise source.unreadable(bad[0], column, "a time such as 2027-01-31 09:30, or epoch seconds")
    return times


def read_order(source: Source, column: int, day_first: bool | None) -> Array:
    """Whole numbers too long for a double stay integers. Times are an order too."""
    cell, number = f"c{column}", f"try_cast(c{column} AS DOUBLE)"
    if source.types[column] == "VARCHAR":  # 1.100 may have a thousands separator
        number = f"if({cell} LIKE '%.___', NULL, {number})"
    order = source.fetch(_or_unread(cell, number))
    if not np.isinf(order).any():
        too_long = (abs(order) >= 2**53).any() and (abs(order) < 2**63).all()
        return source.fetch(f"{cell}::bigint") if too_long else order

    texts = _texts(source, column)
    pointed = texts.each(lambda text: "." in text)
    mixed = pointed.any() and (texts.each(bool) & ~pointed).any()
    if mixed and all(map(_MAYBE_THOUSANDS.fullmatch, texts.values)):
        raise source.unreadable(pointed.argmax(), column, "clear: remove any thousands separators")
    order = texts.each(spelled.number, float)
    if not np.isinf(order).any():
        return order
    if np.isfinite(order).any():
        raise source.unreadable(np.isinf(order).argmax(), column, "a number")
    return read_time(source, column, day_first)


def _time_sql(source: Source, column: int) -> str:
    if source.types[column].startswith(("TIMESTAMP", "DATE")):
        return f"coalesce(epoch_us(c{column})::double, 'nan')"
    text = source.text(column)
    number = f"try_cast({text} AS DOUBLE)"
    units = " ".join(f"WHEN {number} <= '{most}' THEN {unit}" for most, unit in spelled.EPOCH_UNITS)
    # A cast to TIMESTAMP ignores whatever follows the clock, such as an offset or PM.
    return _or_unread(
        text,
        f"CASE WHEN regexp_full_match({text}, '{_ISO}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMP)) "
        f"WHEN regexp_full_match({text}, '{_ISO_WITH_OFFSET}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) "
        f"ELSE round({number} * CASE {units} END) END",
    )


def _spelled_time(source: Source, column: int, day_first: bool | None) -> Array:
    """Of day and month, the same one comes first in the whole column."""
    texts = _texts(source, column)
    ways = [True, False] if day_first is None else [day_first]
    readings = [texts.each(partial(spelled.time, day_first=way), float) for way in ways]
    if len(whole := [times for times in readings if not np.isinf(times).any()]) < 2:
        return min(readings, key=lambda times: int(np.isinf(times).sum()))
    for row in np.flatnonzero(abs(whole[0] - whole[1]) > 0)[:1]:
        if not re.match(r"\d+\.", texts.values[texts.codes[row]]):  # with dots, the day is first
            raise source.unreadable(row, column, "clear: add --day-first or --month-first")
    return whole[0]


def _all_within(times: Array, least: float, most: float) -> bool:
    return len(times) > 0 and bool(least < np.fmin.reduce(times) <= np.fmax.reduce(times) < most)


def _texts(source: Source, column: int) -> Coded[str]:
    return source.coded({column})[0][column]


def _or_unread(cell: str, reading: str) -> str:
    return f"coalesce(({reading})::double, if({cell} IS NULL, 'nan'::double, 'inf'::double))"
