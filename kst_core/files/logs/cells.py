"""What the text of a cell means. Each function raises ValueError with what it expected."""

import math
import re
from collections.abc import Container
from hashlib import blake2b
from unicodedata import normalize

from kst_core import limits

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", ".", "-", "--", "<na>"])
AN_ID = f"an id of at most {limits.ID_LENGTH} characters"
_YES = frozenset(["true", "t", "yes", "y", "correct", "right", "wahr", "vrai", "verdadero"])
_NO = frozenset(["false", "f", "no", "n", "incorrect", "wrong", "hint", "falsch", "faux", "falso"])
_OUTCOMES = frozenset(["hint", "correct", "right", "incorrect", "wrong"])
_UNGRADED = re.compile(
    r"unknown|study|ungraded|excused|ex|absent|missing|requires grading|needs grading"
    r"|not (yet )?(attempted|answered|available|graded)|-(1|7+|8+|9+\d?)([.,]0+)?"
)


def shortened(name: str) -> str:
    """A step's or a skill's name can be a whole rule. One that is too long ends in its hash."""
    if len(name) <= limits.ID_LENGTH:
        return name
    return f"{name[:200]} #{blake2b(name.encode(), digest_size=8).hexdigest()}"


def score(text: str, maximum: float | None = None, missing: Container[str] = ()) -> float | None:
    """From 0 to 1, or None for no answer. The text may hold its own maximum, as `3 / 4` does."""
    word, slash, out_of = (part.strip() for part in text.casefold().rpartition("/"))
    if not slash or text.strip().casefold() in MISSING:
        word, out_of = text.strip().casefold(), ""
    if word in MISSING or _UNGRADED.fullmatch(word) or re.sub(r"[.,]0+$", "", word) in missing:
        return None
    if word in _YES or word in _NO:
        return float(word in _YES)
    maximum = 100 if word.endswith("%") else number(out_of) if out_of else maximum
    value = number(word.removesuffix("%"))
    if maximum is not None and math.isfinite(value):
        if maximum == 0:  # a question that carries no marks
            return None
        value = max(value, 0) / maximum  # a penalty is a wrong answer
    if 0 <= value <= 1:
        return float(f"{abs(value):.15g}")  # spreadsheets keep 15 digits, and ids must not change
    if math.isnan(number(word.removesuffix("%"))):
        raise ValueError("true, false or a score from 0 to 1")
    raise ValueError(
        ("true, false or a score from 0 to 1" if maximum is None else "a score within its maximum")
        + ". Points need --max-score N or --column max_score=HEADER, and a code for no answer "
        f"needs --missing={word}"
    )


def flag(text: str) -> bool | None:
    """True or false, or None for an empty cell. A number above 0, as of hints, is true."""
    word = text.strip().casefold()
    if word in MISSING:
        return None
    if word in _YES or word in _NO:
        return word in _YES
    if not number(word) >= 0:
        raise ValueError("true or false")
    return number(word) > 0


def hinted(text: str) -> bool | None:
    """A flag, or an outcome as DataShop writes it: of those, only `hint` is true."""
    word = text.strip().casefold()
    return word == "hint" if word in _OUTCOMES else flag(text)


def count(text: str) -> int | None:
    if text.strip().casefold() in MISSING:
        return None
    value = number(text)
    if not (0 <= value < 2**31 and value.is_integer()):
        raise ValueError("a whole number")
    return int(value)


def number(text: str) -> float:
    """The text as a number, or NaN if it is not one."""
    try:
        return float(normalize("NFKC", text).replace(",", "."))
    except ValueError:
        return math.nan
