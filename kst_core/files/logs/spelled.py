"""Times and numbers as spreadsheets and people spell them. NaN is empty, infinity unreadable."""

import math
import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from kst_core.files.logs.cells import MISSING

EPOCH_UNITS = (2e10, 1e6), (2e13, 1e3), (2e16, 1.0), (math.inf, 1e-3)
"""Microseconds in a unit, by a number's size: seconds up to 2e10, as in events, and so on."""

_TIME = re.compile(
    r"(?P<day>.+?)(?:(?:[\s,t_]+|\sat\s)(?P<h>\d\d?):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?)?\s*(?:z|utc|gmt)?(?(h)(?:(?P<zh>[+-]\d\d):?(?P<zm>\d\d)?)?)"
)
_NAMED = "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y", "%A %B %d %Y"
_NUMERIC = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,\s'’]\d{3})+|[1-9]\d{0,2}(\.\d{3}){2,}")
_1970 = date(1970, 1, 1)


def number(text: str) -> float:
    if text.strip().casefold() in MISSING:
        return math.nan
    try:
        return float(
            re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text.replace(",", ".")
        )
    except ValueError:
        return math.inf


def time(text: str, day_first: bool) -> float:
    """Microseconds since 1970. A time without an offset is UTC."""
    if not math.isinf(count := number(text)):
        unit = next((unit for most, unit in EPOCH_UNITS if count <= most), 1.0)
        return round(count * unit, 0)
    parts = _TIME.fullmatch(text.strip().lower())
    if not parts or (hour := int(parts["h"] or 0)) > (12 if parts["half"] else 23):
        return math.inf
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    minutes = (_days(parts["day"], day_first) * 24 + hour) * 60 + int(parts["m"] or 0)
    if zone := parts["zh"]:
        minutes -= int(zone) * 60 + int(zone[0] + (parts["zm"] or "0"))
    seconds, _, fraction = (parts["s"] or "0").replace(",", ".").partition(".")
    return (minutes * 60 + int(seconds)) * 1e6 + int(fraction[:6].ljust(6, "0"))


def compact_time(digits: float) -> float:
    """The time that a number spells as year, month, day, hour, minute and second."""
    spaced = re.sub(r"(.{4})(..)(..)(..)(..)(..)", r"\1-\2-\3 \4:\5:\6", f"{digits:.0f}")
    return time(spaced, day_first=True)


@lru_cache(2**14)
def _days(text: str, day_first: bool) -> float:
    words = " ".join(re.split(r"[-/.,\s]+", text)).strip()
    for spelling in ("%Y %m %d", *_NUMERIC[day_first], *_NAMED):
        with suppress(ValueError):
            return (datetime.strptime(words, spelling).date() - _1970).days
    return math.inf
