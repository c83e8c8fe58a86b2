"""The two columns that rarely repeat a value: the time and the order.

Each becomes doubles, with null for an empty cell. A time is in microseconds since 1970. While a
column is being read, infinity stands for a cell that was not understood.
"""

import math
from functools import partial
from typing import NamedTuple

import polars as pl

from kst_core.durations import DAY
from kst_core.files.logs.cells import MISSING
from kst_core.files.logs.source import Parser, Source, as_text

_ISO = [f"%Y-%m-%d{t}%H:%M:%S{end}" for end in ("Z", "", "%.fZ", "%.f", "%.f%#z") for t in "T "]
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>.+?)(?:(?:[\s,t_]+|,? at )"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?)"
    r"\s*(?P<zone>[a-z]*)(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?(?: ?z| utc)?$"
)
_DAYS = "%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y"
_EITHER_WAY = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_CLOCKS = "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"
_ZONES = {"": 0, "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_GROUPED = r"^([1-9]\d{0,2}([,\s'’]\d{3})+|[1-9]\d{0,2}(\.\d{3}){2,})$"
_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_YEAR_1900, _YEAR_2000, _YEAR_2200 = -2_208_988_800e6, 946_684_800e6, 7_258_118_400e6
_SERIAL_OF_1970 = 25_569
_A_TIME = "a time such as 2027-01-31 09:30, or epoch seconds. `--column {}=` reads the log without"


class Read(NamedTuple):
    """The cells of a `field` on some `rows` of a source."""

    source: Source
    columns: list[int]
    rows: pl.Series
    day_first: bool | None
    field: str

    def again(self, parse: Parser) -> pl.Series:
        return self.source.read({}, {"cells": (self.columns, parse)})["cells"].gather(self.rows)

    def refuse(self, faulty: pl.Series, expected: str) -> None:
        if faulty.any():
            raise self.source.unreadable(self.rows.filter(faulty)[0], self.columns[0], expected)


def are_dates(texts: list[str]) -> bool:
    """Whether most of some cells are dates in words or with separators."""
    cells = pl.DataFrame({"text": texts[:20]}, {"text": pl.String})
    if not cells["text"].str.contains(r"\d[-/. ]+\w+[-/., ]+\d|^[A-Za-z]+ \d+, \d").any():
        return False
    found = [_parse(cells, first).struct.unnest() for first in (True, False)]
    return any(
        2 * (f["value"].is_finite() & ~f["number"]).sum() > f["value"].count() for f in found
    )


def time_parser(day_first: bool | None) -> Parser:
    return partial(_parse, day_first=day_first is not False)


def finish_time(read: Read, parsed: pl.Series) -> pl.Series:
    """Settle what holds for a whole column: which of day and month is first, and the unit."""
    time, number, slashed = parsed.struct.unnest()
    if read.day_first is None and (slashed.any() or time.is_infinite().any()):
        other = read.again(time_parser(False)).struct.field("value")
        faults = time.is_infinite().sum(), other.is_infinite().sum()
        if not any(faults):
            read.refuse(time != other, "clear: add --day-first or --month-first")
        time = other if faults[1] < faults[0] else time
    if number.any():
        counted = _from_numbers(read.source, read.columns[0], time.set(~number, None))
        time = counted.zip_with(number, time)
    read.refuse(~time.is_between(_YEAR_1900, _YEAR_2200), _A_TIME.format(read.field))
    return time


def parse_order(cells: pl.DataFrame) -> pl.Series:
    """What is plainly a number. 1.100 is not, since its point may separate thousands."""
    if (column := cells.to_series()).dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    text = as_text(column)
    if not (whole := text.cast(pl.Int64, strict=False)).has_nulls():
        return whole.cast(pl.Float64)
    order = text.cast(pl.Float64, strict=False).fill_nan(None)
    if order.null_count() or text.str.contains(".", literal=True).any():
        order = order.set(
            (order.is_null() & (text != "")) | text.str.contains(r"\.\d{3}$"), math.inf
        )
    return order


def finish_order(read: Read, order: pl.Series) -> pl.Series:
    """Whole numbers too long for a double stay integers. Times are an order too."""
    if not (order.abs() >= 2**53).any():
        return order
    text = read.again(_joined)
    if (whole := text.cast(pl.Int64, strict=False)).null_count() == (text == "").sum():
        return whole
    pointed = text.str.contains(".", literal=True)
    could_be_grouped = text.str.contains(r"^(\d{0,3}|[1-9]\d{0,2}\.\d{3})$").all()
    if could_be_grouped and (~pointed & (text != "")).any():
        read.refuse(pointed, "clear: remove any thousands separators")
    if not (order := _numbers(text)).count():
        return finish_time(read, read.again(time_parser(read.day_first)))
    read.refuse(order.is_null() & ~_is_missing(text), "a number")
    return order


def _parse(cells: pl.DataFrame, day_first: bool) -> pl.Series:
    """Each cell's `value`, whether that is a bare `number`, and whether day and month could swap.

    A date and its clock may stand in two columns.
    """
    column, number, slashed = cells.to_series(), pl.lit(False), pl.lit(False)
    if cells.width == 1 and column.dtype in (pl.Datetime, pl.Date):
        value = pl.lit(column.dt.epoch("us"))
    elif cells.width == 1 and column.dtype.is_numeric():
        value = pl.lit(column.cast(pl.Float64).fill_nan(None))
        number = value.is_not_null()
    elif cells.width == 1 and (iso := _iso(as_text(column))) is not None:
        value = pl.lit(iso)
    else:
        value = pl.lit(numbers := _numbers(text := _joined(cells)))
        number = value.is_not_null()
        if (spelled := numbers.is_null() & ~_is_missing(text)).any():
            value = pl.when(spelled).then(_spelled(text, day_first)).otherwise(value)
            slashed = pl.lit(spelled & text.str.contains(r"^\d\d?[-/ ]+\d"))  # a dot: day first
    fields = pl.struct(value=value.cast(pl.Float64), number=number, slashed=slashed)
    return cells.with_columns(parsed=fields)["parsed"]


def _iso(text: pl.Series) -> pl.Series | None:
    """The quick way, for cells that all have one of the commonest forms."""
    if not (first := text.head(1)).str.contains(r"^\d{4}-").any():
        return None
    for form in _ISO:
        if first.str.to_datetime(form, strict=False).count():
            times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if not times.has_nulls() or times.null_count() == (text == "").sum():
                return times.dt.epoch("us")
    return None


def _spelled(text: pl.Series, day_first: bool) -> pl.Series:
    """A time without an offset is UTC."""
    words = (
        pl.col("day").str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"sept\b", "sep")
    )
    words = words.str.replace_all(r"[-/.,\s]+", " ").str.strip_chars()
    clock = pl.col("clock").fill_null("0:00").str.replace_all(r"\s|\.$", "").str.replace(",", ".")
    parts = text.str.to_lowercase().str.extract_groups(_PARTS).struct.unnest()
    parts = parts.with_columns(words, clock.str.replace(".m", "m", literal=True))
    days = (pl.col("day").str.to_date(f, strict=False) for f in (*_DAYS, *_EITHER_WAY[day_first]))
    day = pl.coalesce(pl.when(day.dt.year() >= 1000).then(day) for day in days)
    time = pl.coalesce(pl.col("clock").str.to_time(form, strict=False) for form in _CLOCKS)
    minutes = pl.col("hours").cast(int) * 60 + pl.col("minutes").cast(int).fill_null(0)
    offset = pl.when(sign="-").then(-minutes).otherwise(minutes).fill_null(0)
    offset += 60 * pl.col("zone").fill_null("").replace_strict(_ZONES, default=None)
    moment = day.dt.epoch("us") + time.cast(pl.Int64) // 1000 - offset * 60_000_000
    return parts.select(moment.cast(pl.Float64).fill_null(math.inf)).to_series()


def _from_numbers(source: Source, column: int, numbers: pl.Series) -> pl.Series:
    """Digits such as 20270131, a spreadsheet's day numbers, or a count of one unit since 1970."""
    header, known = source.headers[column], numbers.filter(numbers.is_finite())
    if known.is_between(2e7, 2.1e7).all() or known.is_between(2e13, 2.1e13).all():
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.pad_end(14, "0")
        dates = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)
        if dates.count() == numbers.count():
            return dates.dt.epoch("us").cast(pl.Float64)
    if len(known) and known.is_between(36_526, 54_789, "none").all():  # from 2000 to 2049
        source.notes.append(f"Read {header!r} as a spreadsheet's day numbers")
        return ((numbers - _SERIAL_OF_1970) * DAY).round() * 1e6
    for name, unit in _UNITS.items():
        if (known * unit <= _YEAR_2200).all() or name == "nanoseconds":
            break
    times = (numbers * unit).round(mode="half_away_from_zero")
    if (early := times < _YEAR_2000).any():
        if (
            unit != 1e6
            and (times.filter(early) * 1000).is_between(_YEAR_2000, _YEAR_2200 / 2).all()
        ):
            return (numbers * (unit * 1000)).round().zip_with(early, times)  # two exports, joined
        source.notes.append(f"Read {header!r} as {name} since 1970")
    return times


def _joined(cells: pl.DataFrame) -> pl.Series:
    texts = pl.DataFrame(map(as_text, cells))
    return texts.select(pl.concat_str(pl.all(), separator=" ").str.strip_chars()).to_series()


def _numbers(text: pl.Series) -> pl.Series:
    if (numbers := text.cast(pl.Float64, strict=False)).has_nulls():
        bare = text.str.replace_all(r"\D", "").zip_with(text.str.contains(_GROUPED), text)
        numbers = bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def _is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in([*MISSING, "nat"])
