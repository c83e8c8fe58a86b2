"""A matrix or a gradebook: one row for each learner, and a column for each item."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.delimited import is_summary, plain
from kst_core.files.logs import cells
from kst_core.files.logs.columns import distinct, recode
from kst_core.files.logs.exports import FIELDS, Fields, usual
from kst_core.files.logs.long import check_signs, drop, interpret_fields, read_fields, read_scores
from kst_core.files.logs.source import Source
from kst_core.wording import counted, some

_NUMBER = r"\d+(?:[.,]\d+)?"
_WITH_MAXIMUM = (  # Q. 1 /0.50, Grade/8.00, Q1/5, Q1 (max 5), Q1 [5 pts]
    re.compile(rf"(.*?\S) +/({_NUMBER})"),
    re.compile(rf"(.*[^\d\s]|[^\W\d]+\d+|.*\S(?= */ *\d+[.,]\d+$)) */ *({_NUMBER})"),
    re.compile(rf"(?i)(.+?)\s*[(\[](?:max\.?:?|out of|/) *({_NUMBER})[a-z ]*[)\]]"),
    re.compile(rf"(?i)(.+?)\s*[(\[]({_NUMBER}) *(?:pts?|points?|marks?)\.?[)\]]"),
)
_ROLE = re.compile(r"(?i)(.+?)[\s_(\[-]+(earned|score|points|possible|max|maximum|out of)[)\]]?")
_MAXIMA_ROW = re.compile(
    "pointspossible|possiblepoints|max(imum)?(points|score|marks)|maximum|outof"
)
_WHO = "(learner|student|user|person|pupil|participant|subject|respondent)"
_IDS = f"{_WHO}id", "id", ".*e?mail.*", "username|login|sisloginid"
_NAMES = f"{_WHO}?(name)?|fullname|column0|unnamed0|indexlevel0", "(last|sur|family)name"
_TOTAL = re.compile(
    "(total|sum|overall|final|current|unposted|raw|n|num|number|percent|pct|prop|mean|average|avg"
    "|score|points|marks|grade|percentage|result|(in)?correct|right|wrong)+|.*(avg|total)"
    "|.*(current|final)(score|points|grade)"
)
_ABOUT_LEARNERS = re.compile(
    "(is)?(fe)?male|gender|sex|treat(ment|ed)?|control|condition|cohort|age|class|school|section"
    "|year|wave|booklet|weight|passed|status|duration|idnumber|(sis|section|class|school).*id"
)
_MOST_CELLS = 50_000_000


@dataclass
class _Item:
    """Its `maximum` is a number, or the name of the column that holds one on each row."""

    column: int
    name: str
    maximum: float | str | None = None
    in_points: bool = True


def read_wide(
    source: Source, fields: Fields, choices: Choices, skipped: Counter[str]
) -> tuple[pl.DataFrame, str] | None:
    """The answers, and what was taken for what. None if the source is no such table."""
    headers = source.headers
    if sum(_share_of_numbers(set(texts)) > 0.5 for texts in source.sample) < 2 - bool(
        choices.items
    ):
        return None  # before all of it is read
    rows = source.read({str(n): n for n in range(len(headers))})
    rows = drop(rows, pl.all_horizontal(pl.exclude("row") == ""), "", Counter())
    rows, maxima = _without_summaries(source, rows)
    texts = [set(distinct(rows[str(n)])) - {""} for n in range(len(headers))]
    marked = _marked_items(headers, texts, maxima)
    learner = _learner_columns(source, rows, fields, texts, bool(marked), choices)
    kept: Fields = {
        name: fields[name]
        for name in fields.keys() & {"attempt", "occurred_at", "order"}
        if plain(name) == plain(headers[fields[name][0]])
        or not texts[fields[name][0]] <= {"0", "1"}
    }
    taken = {*learner, *(n for ns in kept.values() for n in ns)}
    items = _choose_items(source, rows, texts, marked, taken, choices)
    if not items:
        return None

    who = (
        pl.concat_str(map(str, learner), separator=", ")
        if learner
        else pl.int_range(1, pl.len() + 1)
    )
    rows = _repeated(source, rows, items) if not learner or not plain(headers[learner[0]]) else rows
    if rows.get_column("row").is_duplicated().any():
        learner, who = [], pl.int_range(1, pl.len() + 1)
    rows = rows.with_columns(learner_id=who.cast(pl.String).cast(pl.Categorical))
    if nameless := (blank := rows["learner_id"].is_in(["", ", "])).sum():
        source.notes.append(f"Skipped {counted(int(nameless), 'row')}: no learner")
        rows = rows.filter(~blank)
    again = rows["learner_id"].filter(~rows["learner_id"].is_first_distinct())
    graded = any(item.in_points for item in items)
    if len(again) and "learner_id" not in choices.columns:
        if 10 * len(again) > len(rows) and not (graded or choices.items or _are_numbered(items)):
            return None  # one row for each answer, under headers that are not known
        if not re.fullmatch("|".join(_IDS), plain(headers[learner[0]])):
            raise TutorError(
                f"{source.name} has {again[0]!r} on several rows. For one learner, confirm the "
                "column with --column learner_id=HEADER. For namesakes, name a column of ids, or "
                "number the rows with --column learner_id="
            )
    if not graded and not len(again):  # with one sitting each, its time orders nothing
        kept = {k: ns for k, ns in kept.items() if k in choices.columns or k == "attempt"}
    elif "occurred_at" not in {*kept, *choices.columns}:
        kept |= {"occurred_at": found} if (found := usual(source, "occurred_at", {})) else {}
    if kept:
        rows = rows.hstack(read_fields(source, kept, choices).drop("row")[rows["row"]])
    rows = interpret_fields(source, rows, kept | ({"learner_id": learner} if learner else {}))
    if graded and len(again) and "attempt" not in {*kept, *choices.columns}:
        source.notes.append("A learner's later rows are retries; `--column attempt=` counts them")
        place = pl.col("occurred_at").fill_null(np.inf) if "occurred_at" in kept else pl.col("row")
        rows = rows.with_columns(attempt=place.rank("ordinal").over("learner_id"))

    check_signs(source, set().union(*(texts[item.column] for item in items)), choices)
    answers = pl.concat(_answers(source, rows, item, choices) for item in items)
    answers = drop(
        answers.sort("place", maintain_order=True), pl.col("score").is_null(), "no result", skipped
    )
    used = {*learner, *(item.column for item in items), *(n for ns in kept.values() for n in ns)}
    used |= {int(item.maximum) for item in items if isinstance(item.maximum, str)}
    if others := [repr(h) for n, h in enumerate(headers) if h and n not in used]:
        source.notes.append(f"Left out the columns {some(others, 8)}; --items chooses the items")
    order = kept.get("order") or kept.get("occurred_at")
    return answers.drop("place"), (
        f"a {'gradebook' if graded else 'matrix'}: "
        f"learner {' and '.join(repr(headers[n]) for n in learner) or 'by row number'}, "
        f"items {some([repr(item.name) for item in items], 3)}, each its own skill, "
        f"result {'points over their maximum' if graded else 'in the cells'}, "
        f"order {f'by {headers[order[0]]!r}, then ' if order else ''}left to right"
    )


def _answers(source: Source, rows: pl.DataFrame, item: _Item, choices: Choices) -> pl.DataFrame:
    given = rows.select(
        pl.exclude(r"^\d+$"), *{str(item.column), *[item.maximum] * isinstance(item.maximum, str)}
    )
    given = given.with_row_index("place").filter(pl.col(str(item.column)) != "")
    maximum = choices.max_score if item.maximum is None else item.maximum
    score = read_scores(source, given, str(item.column), item.column, maximum, choices)
    name = pl.lit(cells.shortened(item.name), pl.Categorical)
    return given.select(pl.exclude(r"^\d+$"), item_id=name, score=score)


def _without_summaries(source: Source, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The learners' rows, and the cells of the row that gives each column's maximum."""
    maxima = [""] * len(source.headers)
    label = pl.coalesce(pl.when(pl.col(name) != "").then(name) for name in rows.columns[1:])
    labels = rows.select(label).to_series()
    found = [t for t in distinct(labels) if is_summary(t) or _MAXIMA_ROW.fullmatch(plain(t))]
    for text in found:
        if _MAXIMA_ROW.fullmatch(plain(text)):
            maxima = list(rows.filter(labels == text).row(0)[1:])
    if found:
        source.notes.append(
            f"Left out the rows {some(list(map(repr, found)))}: they are no learners"
        )
    return rows.filter(~labels.is_in(found)), maxima


def _marked_items(headers: list[str], texts: list[set[str]], maxima: list[str]) -> dict[int, _Item]:
    """The columns of points whose maximum the file gives, in any of the ways that gradebooks do."""
    roles = [(m[1], m[2].lower()) if (m := _ROLE.fullmatch(h)) else (h, "") for h in headers]
    possible = {name: n for n, (name, role) in enumerate(roles) if re.match("max|pos|out", role)}
    items = {}
    for n, header in enumerate(headers):
        name, fractions = roles[n][0], [t for t in texts[n] if re.fullmatch(rf".*/ *{_NUMBER}", t)]
        if cells.number(maxima[n]) >= 0:
            items[n] = _Item(n, header, cells.number(maxima[n]))
        elif n and re.fullmatch(_NUMBER, header) and re.match(r"\d+: ", headers[n - 1]):  # Canvas
            items[n] = _Item(n, headers[n - 1], cells.number(header))
        elif _share_of_numbers(texts[n]) <= 0.5:
            continue
        elif possible.get(name, n) != n:
            items[n] = _Item(n, name, str(possible[name]))
        elif found := next(filter(None, (form.fullmatch(header) for form in _WITH_MAXIMUM)), None):
            items[n] = _Item(n, found[1], cells.number(found[2]))
        elif fractions and not any(h[:-1].startswith(f"{header} [") for h in headers):
            items[n] = _Item(n, name)
    return items


def _learner_columns(
    source: Source,
    rows: pl.DataFrame,
    fields: Fields,
    texts: list[set[str]],
    graded: bool,
    choices: Choices,
) -> list[int]:
    """None of them means that learners are numbered."""
    words = list(map(plain, source.headers))
    if "learner_id" in choices.columns or {"learnerid", "userid"} & set(words):
        return fields.get("learner_id", [])
    if source.index is not None and words[source.index]:
        return [source.index]
    named = [
        n for form in (*_IDS, *_NAMES) for n, w in enumerate(words) if w and re.fullmatch(form, w)
    ]
    emails = [
        n for n, own in enumerate(texts) if own and all(re.fullmatch(r"\S+@\S+", t) for t in own)
    ]
    first = [0] * (not words[0] or _share_of_numbers(texts[0]) <= 0.5 or len(texts[0]) > 100)
    filled = {n: int((rows[str(n)] != "").sum()) for n in (*named, *emails, *first)}
    full = [
        n for n in filled if filled[n] and filled[n] + 2 * (n in emails) >= max(filled.values())
    ]
    unique = [n for n in full if len(texts[n]) == filled[n]]
    if unique and not graded:
        return [min(n for n in unique if n in named) if set(unique) & set(named) else unique[-1]]
    best = next((n for n in full if n in emails or re.fullmatch("|".join(_IDS), words[n])), None)
    if best is not None:
        return [best]
    given = [n for n, word in enumerate(words) if word in ("firstname", "givenname")]
    return list(dict.fromkeys((unique or full)[:1] + given[:1])) if full else []


def _choose_items(
    source: Source,
    rows: pl.DataFrame,
    texts: list[set[str]],
    marked: dict[int, _Item],
    taken: set[int],
    choices: Choices,
) -> list[_Item]:
    headers = source.headers
    every = [
        marked.get(n) or _Item(n, h, None, False)
        for n, h in enumerate(headers)
        if h and n not in taken
    ]
    if choices.items:
        items = _named_items(source, every, choices)
    else:
        items = _likely_items(source, rows, texts, every, choices)
    for name, count in Counter(item.name for item in items).items():
        if count > 1:
            raise TutorError(f"{source.name}: {count} columns name the item {name!r}; rename them")
    return items


def _named_items(source: Source, every: list[_Item], choices: Choices) -> list[_Item]:
    chosen = set()
    for given in choices.items:
        for pattern in [given] if given in source.headers else map(str.strip, given.split(",")):
            form = pattern.casefold().replace("[", "[[]")
            found = [
                i
                for i in every
                if any(fnmatchcase(h.casefold(), form) for h in (i.name, source.headers[i.column]))
            ]
            if not found:
                raise TutorError(f"--items: {source.name} has no column {pattern!r}")
            chosen |= {i.column for i in [i for i in found if i.in_points] or found}
    return [item for item in every if item.column in chosen]


def _likely_items(
    source: Source, rows: pl.DataFrame, texts: list[set[str]], every: list[_Item], choices: Choices
) -> list[_Item]:
    """Totals and facts about the learners are left out. A column that could be either stops it."""
    if graded := [i for i in every if i.in_points and not _TOTAL.fullmatch(plain(i.name))]:
        stems = {_stem(item) for item in graded if re.search(r"\d$", item.name)}
        spoken_for = {i.name for i in graded} | {source.headers[i.column] for i in graded}
        bare = [i for i in every if _stem(i) in stems and i.name not in spoken_for]
        return [item for item in every if item in graded or item in bare]
    own = set(map(plain, FIELDS))
    numeric = [
        i for i in every if _share_of_numbers(texts[i.column]) > 0.5 and plain(i.name) not in own
    ]
    results = [i for i in numeric if choices.max_score or _are_results(texts[i.column], choices)]
    worded = not any(
        cells.number(t) >= 0 for i in results if not i.in_points for t in texts[i.column]
    )
    if worded and any(item.in_points for item in every):
        raise TutorError(
            f"{source.name} holds responses and a total, but no marks for each question. Export "
            "those: in Moodle, the quiz's Grades report"
        )
    numbered = [item for item in numeric if re.search(r"\d", item.name)]
    stems = {stem for stem, count in Counter(map(_stem, numbered)).items() if count > 1}
    items = [
        item for item in numeric if item in results or (item in numbered and _stem(item) in stems)
    ]
    known = [i for i in items if any(p.fullmatch(plain(i.name)) for p in (_TOTAL, _ABOUT_LEARNERS))]
    rest = [item for item in items if item not in known]
    if len(rest) < 2 or (2 * len(items) <= len(every) - len(numeric) + len(items) and not stems):
        return []
    if _are_numbered(rest):
        doubtful = [item for item in rest if item not in numbered]
    else:
        doubtful = [item for item in known if not _sums_up(rows, item, rest)]
    doubtful += [  # mostly results, with a few other numbers
        i
        for i in numeric
        if i not in items
        and not _TOTAL.fullmatch(plain(i.name))
        and not _ABOUT_LEARNERS.fullmatch(plain(i.name))
        and not _is_frequency(i.name)
        and texts[i.column] & {"0", "1"}
        and not _sums_up(rows, i, rest)
    ]
    if doubtful:
        names = some([repr(item.name) for item in doubtful])
        raise TutorError(
            f"{source.name}: cannot tell whether these columns are items: {names}. Name the items, "
            f"as in --items {','.join(item.name for item in rest[:2])!r} or --items 'q*'"
        )
    return rest


def _repeated(source: Source, rows: pl.DataFrame, items: list[_Item]) -> pl.DataFrame:
    """A table of response patterns has a row for each pattern, and says how many people gave it."""
    free = set(range(len(source.headers))) - {item.column for item in items}
    column = next((n for n in sorted(free) if _is_frequency(source.headers[n])), None)
    if column is None:
        return rows
    if _sums_up(rows, _Item(column, ""), items) and len(rows) > 2:
        return rows
    counts = source.interpret(rows, str(column), column, cells.count, pl.Int64).fill_null(0)
    if counts.sum() * len(items) > _MOST_CELLS:
        raise TutorError(f"{source.name}: its frequencies come to over {_MOST_CELLS:,} answers")
    source.notes.append(f"Each row stands for as many learners as {source.headers[column]!r} says")
    return rows[np.repeat(np.arange(len(rows)), counts.to_numpy())]


def _is_frequency(header: str) -> bool:
    return plain(header) in ("freq", "frequency", "count", "counts", "n", "nr")


def _stem(item: _Item) -> str:
    return re.sub(r"\d+[a-z]?", "", plain(item.name))


def _are_numbered(items: list[_Item]) -> bool:
    numbered = sum(bool(re.search(r"\d", item.name)) for item in items)
    return numbered > 1 and 2 * numbered >= len(items)


def _are_results(texts: set[str], choices: Choices) -> bool:
    return all(not cells.number(text) > 1 or text in choices.missing for text in texts)


def _sums_up(rows: pl.DataFrame, total: _Item, items: list[_Item]) -> bool:
    """Whether a column is the sum or the mean of the items, on every row."""

    def numbers(item: _Item) -> pl.Series:
        values = recode(rows[str(item.column)], lambda t: cells.number(t.rstrip("%")), pl.Float64)
        return values.fill_nan(0).clip(0)

    sums, own = pl.DataFrame(map(numbers, items)).sum_horizontal(), numbers(total)
    scales = 1, len(items), len(items) / 100
    return any(((own - sums / scale).abs() < 0.51 * min(1, 1 / scale)).all() for scale in scales)


def _share_of_numbers(texts: set[str]) -> float:
    """Of a column's distinct results, the share that are numbers or words for right and wrong."""
    fits = []
    for text in texts:
        try:
            fits += [True] * (cells.score(text, np.inf) is not None)
        except ValueError:
            fits.append(bool(re.fullmatch(rf"{_NUMBER} *(%|/ *{_NUMBER})", text)))
    return sum(fits) / len(fits) if fits else 1.0
