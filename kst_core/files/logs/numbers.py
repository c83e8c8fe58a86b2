"""The two columns that rarely repeat a value, and so are read in SQL: the time and the order.

Each becomes doubles, with NaN for an empty cell and infinity for one that was not understood.
A time is in microseconds since 1970. Only a column that defeats the quick reading is scanned again.
"""

import numpy as np

from kst_core.files.logs.cells import MISSING
from kst_core.files.logs.columns import Array
from kst_core.files.logs.database import literal
from kst_core.files.logs.source import Source

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?"
_ISO_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?"
_CLOCKS = "%H:%M:%S", "%H:%M", "", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f"
_CLOCKS_WITH_OFFSET = "%H:%M:%S%z", "%H:%M%z", "%H:%M:%S.%f%z"
_CLOCK_REPAIRS = (r"[.,](\d{1,6})\d*", r".\1"), (r"[\s\pZ]*([AP]M)", r" \1"), (r" ([+-])", r"\1")
_NAMED = "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y"
_DAY_FIRST, _MONTH_FIRST = ("%d %m %y", "%d %m %Y"), ("%m %d %y", "%m %d %Y")
_SERIALS = 36_526e6, 54_789e6  # the years 2000 to 2049, mistaken for epoch seconds
_SERIAL_OF_1970 = 25_569
_EXACT = 2**53
_YEARS_1900_TO_2200 = -2_208_988_800e6, 7_258_118_400e6


def read_time(source: Source, column: int, day_first: bool | None) -> Array:
    times = source.fetch(_quick_time(source, column))
    if np.isinf(times).any():
        times = _patient_time(source, column, day_first)
    if len(times) and _SERIALS[0] < np.fmin.reduce(times) <= np.fmax.reduce(times) < _SERIALS[1]:
        source.notes.append(f"Read {source.headers[column]!r} as a spreadsheet's day numbers")
        return np.round((times / 1e6 - _SERIAL_OF_1970) * 86_400) * 1e6
    earliest, latest = _YEARS_1900_TO_2200
    if len(bad := np.flatnonzero((times < earliest) | (times > latest))):
        raise source.unreadable(
            bad[0], column, "a time such as 2027-01-31 09:30:00, or epoch seconds"
        )
    return times


def read_order(source: Source, column: int, day_first: bool | None) -> Array:
    """Whole numbers too long for a double stay integers. Times are an order too."""
    text, quick = source.text(column), source.fetch(_quick_order(source, column))
    if not np.isinf(quick).any():
        if (abs(quick) >= _EXACT).any() and not np.isnan(quick).any():
            return source.fetch(f"{text}::bigint")
        return quick
    _refuse_thousands_points(source, column)
    grouped = r"[1-9]\d{0,2}([, \x{a0}\x{202f}'']\d{3})+"
    digits = f"regexp_replace({text}, '\\D', '', 'g')"
    number = f"if(regexp_full_match({text}, '{grouped}'), {digits}, replace({text}, ',', '.'))"
    order = source.fetch(_or_unread(_unless_missing(text), f"try_cast({number} AS DOUBLE)"))
    if not np.isinf(order).any():
        return order
    if np.isfinite(order).any():
        raise source.unreadable(np.isinf(order).argmax(), column, "a number")
    return read_time(source, column, day_first)


def _quick_time(source: Source, column: int) -> str:
    if source.types[column].startswith(("TIMESTAMP", "DATE")):
        return f"coalesce(epoch_us(c{column})::double, 'nan')"
    text = source.text(column)
    # A cast to TIMESTAMP ignores whatever follows the clock, such as an offset or PM.
    return _or_unread(
        text,
        f"CASE WHEN regexp_full_match({text}, '{_ISO}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMP)) "
        f"WHEN regexp_full_match({text}, '{_ISO_WITH_OFFSET}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) "
        f"ELSE {_from_epoch(f'try_cast({text} AS DOUBLE)')} END",
    )


def _quick_order(source: Source, column: int) -> str:
    cell = f"c{column}"
    number = f"try_cast({cell} AS DOUBLE)"
    if source.types[column] == "VARCHAR":  # 1.100 may have a thousands separator
        number = f"if({cell} LIKE '%.___', NULL, {number})"
    return _or_unread(cell, number)


def _refuse_thousands_points(source: Source, column: int) -> None:
    """Whether 1.100 comes before 3 depends on the country."""
    text = f"coalesce(trim({source.text(column)}), '')"
    short = rf"regexp_full_match({text}, '\d{{0,3}}')"
    pointed = rf"regexp_full_match({text}, '[1-9]\d{{0,2}}(\.\d{{3}})+')"
    kinds = source.fetch(f"CASE WHEN {short} THEN 1 WHEN {pointed} THEN 2 ELSE 0 END::tinyint")
    if kinds.min() == 1 and kinds.max() == 2:
        raise source.unreadable(kinds.argmax(), column, "clear: remove any thousands separators")


def _patient_time(source: Source, column: int, day_first: bool | None) -> Array:
    """Try the spellings of spreadsheets. Of day and month, one comes first in the whole column."""
    text = _unless_missing(source.text(column))
    if day_first is not None:
        return source.fetch(_spelled_time(text, _DAY_FIRST if day_first else _MONTH_FIRST))
    readings = [source.fetch(_spelled_time(text, dates)) for dates in (_DAY_FIRST, _MONTH_FIRST)]
    best, other = sorted(readings, key=lambda times: int(np.isinf(times).sum()))
    if np.isinf(other).any() or np.array_equal(best, other, equal_nan=True):
        return best
    row = int((abs(best - other) > 0).argmax())
    if "." in source.cell(row, column)[1].split()[0]:  # no country puts the month first with dots
        return readings[0]
    raise source.unreadable(row, column, "clear about the month: add --day-first or --month-first")


def _spelled_time(text: str, numeric_dates: tuple[str, ...]) -> str:
    parts = r"^(.*?)(?:[ ,T]+(?:at )?(\d\d?:\d\d.*?))?\s*(?:Z|UTC|GMT)?$"
    date = rf"regexp_replace(regexp_extract({text}, '{parts}', 1), '[-/., ]+', ' ', 'g')"
    clock = f"upper(regexp_extract({text}, '{parts}', 2))"
    for old, new in _CLOCK_REPAIRS:
        clock = f"regexp_replace({clock}, '{old}', '{new}')"
    whole = f"trim({date} || ' ' || {clock})"

    def parsed(dates: tuple[str, ...]) -> str:
        formats = [f"{d} {c}".strip() for d in dates for c in (*_CLOCKS, *_CLOCKS_WITH_OFFSET)]
        return f"epoch_us(try_strptime({whole}, {formats}))"

    number = _from_epoch(f"try_cast(replace({text}, ',', '.') AS DOUBLE)")
    return _or_unread(
        text,
        rf"CASE WHEN regexp_matches({text}, '^\d{{4}}[-/.]\d\d?[-/.]') THEN {parsed(('%Y %m %d',))}"
        f" ELSE coalesce({number}, {parsed((*numeric_dates, *_NAMED))}) END",
    )


def _from_epoch(number: str) -> str:
    """Seconds up to 2e10, as in events; then milliseconds, microseconds and nanoseconds."""
    scale = f"CASE WHEN {number} <= 2e10 THEN 1e6 WHEN {number} <= 2e13 THEN 1e3 "
    return f"round({number} * {scale} WHEN {number} <= 2e16 THEN 1 ELSE 1e-3 END)"


def _unless_missing(text: str) -> str:
    words = ", ".join(map(literal, sorted(MISSING)))
    return f"if(lower(trim({text})) IN ({words}), NULL, trim({text}))"


def _or_unread(cell: str, reading: str) -> str:
    return f"coalesce(({reading})::double, if({cell} IS NULL, 'nan'::double, 'inf'::double))"
