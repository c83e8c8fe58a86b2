"""The two columns that rarely repeat a value, and so are read in SQL: the time and the order.

Each becomes doubles, with NaN for an empty cell and infinity for one that was not understood.
A time is in microseconds since 1970. The quick reading rides along with the scan of the other
columns, and only a column that defeats it is scanned again.
"""

import numpy as np

from kst_core.files.logs.cells import MISSING
from kst_core.files.logs.columns import Array
from kst_core.files.logs.source import Source, literal

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?"
_ISO_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?"
_CLOCKS = "%H:%M:%S", "%H:%M", "", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%n"
_CLOCKS_WITH_OFFSET = "%H:%M:%S%z", "%H:%M%z", "%H:%M:%S.%n%z"
_NAMED = "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y"
_DAY_FIRST, _MONTH_FIRST = ("%d %m %y", "%d %m %Y"), ("%m %d %y", "%m %d %Y")
_EXACT = 2**53
_YEARS_1900_TO_2200 = -2_208_988_800e6, 7_258_118_400e6


def quick_time(source: Source, column: int) -> str:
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


def quick_order(source: Source, column: int) -> str:
    return _or_unread(f"c{column}", f"try_cast(c{column} AS DOUBLE)")


def finish_time(source: Source, column: int, quick: Array, day_first: bool | None) -> Array:
    times = _patient_time(source, column, day_first) if np.isinf(quick).any() else quick
    earliest, latest = _YEARS_1900_TO_2200
    if len(bad := np.flatnonzero((times < earliest) | (times > latest))):
        raise source.unreadable(
            bad[0], column, "a time such as 2027-01-31 09:30:00, or epoch seconds"
        )
    return times


def finish_order(source: Source, column: int, quick: Array, day_first: bool | None) -> Array:
    """Whole numbers too long for a double stay integers. Times are an order too."""
    text = source.text(column)
    if not np.isinf(quick).any():
        if (abs(quick) >= _EXACT).any() and not np.isnan(quick).any():
            return source.fetch(f"{text}::bigint")
        return quick
    grouped = r"[1-9]\d{0,2}([, \x{a0}\x{202f}'']\d{3})+"
    digits = f"regexp_replace({text}, '\\D', '', 'g')"
    number = f"if(regexp_full_match({text}, '{grouped}'), {digits}, replace({text}, ',', '.'))"
    order = source.fetch(_or_unread(_unless_missing(text), f"try_cast({number} AS DOUBLE)"))
    if not np.isinf(order).any():
        return order
    if np.isfinite(order).any():
        raise source.unreadable(np.isinf(order).argmax(), column, "a number")
    return finish_time(source, column, order, day_first)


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
    if "." in source.cell(row, column).split()[0]:  # no country puts the month first with dots
        return readings[0]
    raise source.unreadable(row, column, "clear about the month: add --day-first or --month-first")


def _spelled_time(text: str, numeric_dates: tuple[str, ...]) -> str:
    parts = r"^(.*?)(?:[ ,T]+(?:at )?(\d\d?:\d\d.*?))?\s*(?:Z|UTC|GMT)?$"
    date = rf"regexp_replace(regexp_extract({text}, '{parts}', 1), '[-/., ]+', ' ', 'g')"
    clock = rf"replace(replace(regexp_extract({text}, '{parts}', 2), ',', '.'), ' +', '+')"
    whole = f"trim({date} || ' ' || replace({clock}, ' -', '-'))"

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
