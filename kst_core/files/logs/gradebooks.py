"""In a table with a row for each learner, which column names them and which are the items."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from unicodedata import normalize

import numpy as np
import polars as pl

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.delimited import plain
from kst_core.files.logs import cells
from kst_core.files.logs.columns import Array, distinct, recode
from kst_core.files.logs.exports import FIELDS
from kst_core.files.logs.times import are_dates
from kst_core.wording import some

_NUMBER = r"\d+(?:[.,]\d+)?"
_WITH_MAXIMUM = (
    rf"(.*?\S) +/({_NUMBER})",  # Q. 1 /0.50
    rf"(.*[^\d\s]|[^\W\d]+\d+) */ *({_NUMBER})",  # Grade/8.00, Q1/5
    rf"(?i)(.+?) *[(\[](?:max\.?:?|out of|/) *({_NUMBER})[a-z ]*[)\]]",  # Q1 (max 5)
    rf"(?i)(.+?) *[(\[]({_NUMBER}) *(?:pts?|points?|marks?)\.?[)\]]",  # Q1 [5 pts]
)
_ROLE = re.compile(r"(?i)(.+?)[\s_(\[-]+(earned|score|points|possible|max|maximum|out of)[)\]]?")
_WHO = "(learner|student|user|person|pupil|participant|subject|respondent)"
_IDS = f"{_WHO}id", "id", ".*e?mail.*", "username|login|sisloginid"
_NAMES = f"{_WHO}?(name)?|fullname|column0|unnamed0|indexlevel0", "(last|sur|family)name"
_TOTAL = re.compile(
    "(total|sum|overall|course|final|current|raw|n|num|number|percent(age)?|pct|prop|mean|average"
    "|avg|score|points|marks|grade|result|real|(in)?correct|right|wrong)+|.*avg"
)
_ABOUT_LEARNERS = re.compile(
    "(is)?(fe)?male|gender|sex|treat(ment|ed)?|control|condition|cohort|age|class|school|section"
    "|year|wave|booklet|weight|passed|status|duration|idnumber|(sis|section|class|school).*id"
    "|freq(uency)?|counts?|lastdownloaded.*"
)


@dataclass(eq=False)
class Column:
    """One column, without its cells in summary rows.

    Attributes:
        name: as an item, without the words about its maximum.
        in_points: the file says what its cells are out of, in them or as `maximum`.
    """

    number: int
    header: str
    cells: pl.Series
    name: str
    maximum: float | Column | None = None
    in_points: bool = False

    @cached_property
    def texts(self) -> set[str]:
        return set(distinct(self.cells)) - {""}

    @cached_property
    def is_numeric(self) -> bool:
        return are_numeric(self.texts)

    @property
    def stem(self) -> str | None:
        """What `q1` and `q2b` have in common. None for a name without a number."""
        return re.sub(r"\d+[a-z]?", "", plain(self.name)) if re.search(r"\d", self.name) else None

    @property
    def is_id(self) -> bool:
        named = re.fullmatch("|".join(_IDS), plain(self.header))
        return bool(named or (self.texts and all("@" in text for text in self.texts)))

    def values(self) -> Array:
        numbers = recode(self.cells, lambda text: cells.number(text.rstrip("%")), pl.Float64)
        return numbers.fill_nan(0).clip(0).to_numpy()


def are_numeric(texts: set[str]) -> bool:
    """Whether at least half the results among some cells are numbers, or words such as `true`."""
    fits = []
    for text in texts:
        try:
            fits += [True] * (cells.score(text, np.inf) is not None)
        except ValueError:
            fits.append(bool(re.fullmatch(rf"{_NUMBER} *(%|/ *{_NUMBER})", text)))
    return 2 * sum(fits) >= len(fits)


def find_maxima(columns: list[Column], maxima: list[str]) -> None:
    """Find what each column's points are out of.

    That stands in the row of `maxima`, in the header, in a column of its own, or in each cell.
    """
    headers = [normalize("NFKC", column.header) for column in columns]
    roles = [(m[1], m[2].lower()) if (m := _ROLE.fullmatch(h)) else (h, "") for h in headers]
    possible = {name: n for n, (name, role) in enumerate(roles) if re.match("max|pos|out", role)}
    for n, (column, header, (name, _)) in enumerate(zip(columns, headers, roles, strict=True)):
        if cells.number(maxima[n]) >= 0:
            column.maximum = cells.number(maxima[n])
        elif n and cells.number(header) >= 0 and re.match(r"\d+: ", headers[n - 1]):  # Canvas
            column.name, column.maximum = headers[n - 1], cells.number(header)
            columns[n - 1].in_points = False  # the response, which may be a fraction
        elif not column.is_numeric or any(h.startswith(f"{header} [") for h in headers):
            continue  # in Google Forms, the response that `... [Score]` marks
        elif possible.get(name, n) != n:
            column.name, column.maximum = name, columns[possible[name]]
        elif found := next(filter(None, (re.fullmatch(f, header) for f in _WITH_MAXIMUM)), None):
            column.name, column.maximum = found[1], cells.number(found[2])
        elif any(re.fullmatch(rf".*/ *{_NUMBER}", text) for text in column.texts):
            column.name = name
        else:
            continue
        column.in_points = True


def find_learners(columns: list[Column], choices: Choices) -> list[Column]:
    """The column, or the two, that name the learners. Without any, the rows get numbers."""
    named = [
        c
        for form in (*_IDS, *_NAMES)
        for c in columns
        if re.fullmatch(form, plain(c.header) or "?")
    ]
    first = columns[0]
    is_item = first.in_points or (first.is_numeric and _holds_results(first, choices))
    is_item |= first.stem is not None and first.stem in (c.stem for c in columns[1:])
    unnamed = [first] * (not first.header or not (is_item or are_dates(list(first.texts))))
    in_use = pl.DataFrame([c.cells != "" for c in columns]).sum_horizontal() > 1  # no footnote
    candidates = dict.fromkeys([*named, *(c for c in columns if c.is_id), *unnamed])
    filled = {c: c.cells.filter(in_use & (c.cells != "")) for c in candidates if c.texts}
    most = max(map(len, filled.values()), default=0)
    full = [c for c in filled if len(filled[c]) + 2 * ("@" in min(c.texts)) >= most]
    unique = [c for c in full if filled[c].is_unique().all()]
    if unique and not any(column.in_points for column in columns):
        return [min(unique, key=lambda column: (column not in named, column.number))]
    if ids := [column for column in full if column.is_id]:
        return ids[:1]
    given = [c for c in columns if plain(c.header) in ("firstname", "givenname")]
    return list(dict.fromkeys((unique or full)[:1] + given[:1])) if full else []


def find_items(source: str, columns: list[Column], choices: Choices) -> list[Column]:
    """Totals and facts about the learners are left out. A column that could be either stops it."""
    if choices.items:
        items = _chosen(source, columns, choices)
    else:
        items = _with_points(columns) or _without_points(source, columns, choices)
    for name, count in Counter(item.name for item in items).items():
        if count > 1:
            raise TutorError(f"{source}: {count} columns name the item {name!r}; rename them")
    return items


def sums_up(total: Column, items: list[Column]) -> bool:
    """Whether a column is the items' sum, mean or percentage, or their sum on its own scale."""
    sums = np.sum([item.values() for item in items], axis=0)
    most = sum(item.maximum if isinstance(item.maximum, float) else 1 for item in items) or 1
    scales = [total.maximum] if isinstance(total.maximum, float) else [most, 1, 100]
    return any(
        np.allclose(total.values(), sums / most * scale, atol=0.006 * scale) for scale in scales
    )


def _chosen(source: str, columns: list[Column], choices: Choices) -> list[Column]:
    chosen: set[Column] = set()
    for given in choices.items:
        whole = any(given == column.header for column in columns)
        for pattern in [given] if whole else map(str.strip, given.split(",")):
            form = pattern.casefold().replace("[", "[[]")
            found = [
                c
                for c in columns
                if any(fnmatchcase(h.casefold(), form) for h in (c.name, c.header))
            ]
            if not found:
                raise TutorError(f"--items: {source} has no column {pattern!r}")
            chosen.update([column for column in found if column.in_points] or found)
    return [column for column in columns if column in chosen]


def _with_points(columns: list[Column]) -> list[Column]:
    items = [c for c in columns if c.in_points and not _TOTAL.fullmatch(plain(c.name))]
    numbered = [item for item in items if item.stem is not None]
    if len(numbered) > 1:  # a total in any language
        items = [item for item in items if item in numbered or not sums_up(item, numbered)]
    stems, names = {item.stem for item in numbered}, {plain(item.name) for item in items}
    return [c for c in columns if c in items or (c.stem in stems and plain(c.name) not in names)]


def _without_points(source: str, columns: list[Column], choices: Choices) -> list[Column]:
    own = set(map(plain, FIELDS))
    columns = [column for column in columns if column.texts]
    numeric = [c for c in columns if c.is_numeric and plain(c.name) not in own]
    results = [column for column in numeric if _holds_results(column, choices)]
    digits = any(cells.number(t) >= 0 for c in results if not c.in_points for t in c.texts)
    clues = (
        not digits,
        any(c.in_points for c in columns),
        any(c.stem == "response" for c in columns),
    )
    if sum(clues) > 1:
        raise TutorError(
            f"{source} holds responses, but no marks for each question. Export those: in Moodle, "
            "the quiz's Grades report. If the cells are marks after all, name them with --items"
        )
    known = [
        c for c in numeric if any(p.fullmatch(plain(c.name)) for p in (_TOTAL, _ABOUT_LEARNERS))
    ]
    results = [column for column in results if column not in known]
    stems = {c.stem for c in results} - {None}  # so a 7 in `q3` is named as a fault
    items = [c for c in numeric if c in results or (c.stem in stems and c not in known)]
    items = items if results else [column for column in numeric if column not in known]
    words = [c for c in columns if c not in numeric and not (c.is_id or "name" in plain(c.header))]
    numbered = [item for item in items if item.stem is not None]
    are_numbered = len(numbered) > 1 and 2 * len(numbered) >= len(items)
    if len(items) < 2 or (len(items) <= len(words) and not are_numbered):
        return []
    if are_numbered:
        doubtful = [item for item in items if item not in numbered]
    else:  # `mean` or `age` can be an item like the others
        maybe = (c for c in known if "total" not in plain(c.name) and _holds_results(c, choices))
        doubtful = [column for column in maybe if not sums_up(column, items)]
    others = (c for c in numeric if c not in items and c not in known and c.stem is None)
    doubtful += [c for c in others if c.texts & {"0", "1"} and not sums_up(c, items)]
    if doubtful:
        raise TutorError(
            f"{source}: cannot tell whether these columns are items: "
            f"{some([repr(column.name) for column in doubtful])}. Name the items, as in "
            "--items a,b,c or --items 'q*'"
        )
    return items


def _holds_results(column: Column, choices: Choices) -> bool:
    most = choices.max_score or 1
    return all(not cells.number(text) > most or text in choices.missing for text in column.texts)
