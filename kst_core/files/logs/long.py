"""A log with a row for each answer: what its cells mean, and which of its rows count."""

import re
from collections import Counter
from functools import partial

import polars as pl

from kst_core import limits
from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.delimited import SKILL_SEPARATOR, is_summary, plain
from kst_core.files.logs import cells, times
from kst_core.files.logs.columns import distinct, recode, values_of
from kst_core.files.logs.exports import PLAIN, Export, Fields, option
from kst_core.files.logs.source import Parser, Source, as_text
from kst_core.files.skill_lists import skill_lists
from kst_core.wording import counted, some

_NO_SKILL = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "-"]
)
_ORDER_LIKE = "(seq|sequence|step|trial|position|order|opportunity)(n|no|nr|num|number|index|id)?"
_MAXIMUM_LIKE = "max|possible|outof|total|worth"


def read_long(
    source: Source, export: Export, fields: Fields, choices: Choices, skipped: Counter[str]
) -> pl.DataFrame:
    """The rows that are answers, with the columns of `Log.rows` and their `skill_id`."""
    rows = read_fields(source, fields, choices)
    if "course_id" in rows and len(courses := [c for c in distinct(rows["course_id"]) if c]) > 1:
        raise TutorError(
            f"{source.name} holds several courses ({some(list(map(repr, courses)))}); split it, "
            "or add `--column course_id=` to read them as one"
        )
    blank = pl.all_horizontal(pl.col(pl.Categorical) == "")
    rows = drop(rows, blank, "", Counter())  # an empty row is not worth a word
    rows = drop(rows, pl.col("learner_id") == "", "no learner", skipped)
    rows = rows.with_columns(_skills(source, rows, export, choices))
    if "original" in rows:
        original = source.interpret(rows, "original", fields["original"][0], cells.flag, pl.Boolean)
        rows = drop(rows, ~original, "a scaffolding question", skipped)
    if export.needs_skill and "skill_id" in fields:
        rows = drop(rows, pl.col("skill_id") == "", "no skill", skipped)
    rows = rows.with_columns(_items(source, rows))
    rows = drop(rows, pl.col("item_id") == "", "no item or skill", skipped)
    last = rows["learner_id"].tail(1).to_list()
    if last and is_summary(last[0]) and (rows["learner_id"] == last[0]).sum() == 1:
        rows = drop(rows, pl.col("row") == rows["row"][-1], f"the summary {last[0]!r}", skipped)

    score = _scores(source, rows, fields, choices)
    rows = interpret_fields(source, rows, fields, choices).with_columns(score=score)
    if "dont_know" in rows:
        rows = rows.with_columns(pl.col("score").fill_null(pl.when("dont_know").then(0.0)))
    hinted = pl.col("hinted").fill_null(False) if "hinted" in rows else pl.lit(False)
    rows = drop(rows, pl.col("score").is_null() & ~hinted, "no result", skipped)
    if "attempt" in rows and (rows["attempt"] == 0).any():
        from_zero = pl.col("attempt").min().over("learner_id", "item_id") == 0
        if rows.select(((pl.col("attempt") == 1) & from_zero).any()).item():
            source.notes.append("Attempts are numbered from 0, so 1 is a second attempt")
            rows = rows.with_columns(pl.col("attempt") + 1)
    if export is PLAIN:
        _check_left_out(source, rows, fields, choices)
    return rows


def read_fields(source: Source, fields: Fields, choices: Choices) -> pl.DataFrame:
    """Every row, with a column for each field."""
    parsers: dict[str, Parser] = {
        "occurred_at": times.time_parser(choices.day_first),
        "order": times.parse_order,
        "event_id": lambda cells: as_text(cells.to_series()).str.strip_chars(),
    }
    texts = {
        name + " " * nth: column
        for name in fields.keys() - parsers.keys()
        for nth, column in enumerate(fields[name])
    }
    rows = source.read(texts, {k: (fields[k], parsers[k]) for k in parsers.keys() & fields.keys()})
    for name, separator in ("skill_id", SKILL_SEPARATOR), ("unit", ", "):
        if len(parts := sorted(k for k in texts if k.strip() == name)) > 1:
            rows = rows.with_columns(joined(parts, separator)).drop(parts[1:])
    return rows


def interpret_fields(
    source: Source, rows: pl.DataFrame, fields: Fields, choices: Choices
) -> pl.DataFrame:
    """Check the lengths of ids, and make flags and numbers of the columns that hold them."""
    for name, finish in ("occurred_at", times.finish_time), ("order", times.finish_order):
        if name in fields:
            column = times.Read(source, fields[name], rows["row"], choices.day_first, name)
            rows = rows.with_columns(finish(column, rows[name]).alias(name))
    for name in fields.keys() & {"learner_id", "item_id", "group", "event_id"}:
        texts = rows[name] if name == "event_id" else values_of(rows[name]).cast(pl.String)
        if len(long := texts.filter(texts.str.len_chars() > limits.ID_LENGTH)):
            row = rows.filter(pl.col(name) == long[0])["row"][0]
            raise source.unreadable(row, fields[name][0], cells.AN_ID)
    meanings = [
        ("hinted", cells.hinted, pl.Boolean),
        ("dont_know", cells.flag, pl.Boolean),
        ("attempt", cells.count, pl.UInt32),
    ]
    return rows.with_columns(
        source.interpret(rows, name, fields[name][0], meaning, dtype)
        for name, meaning, dtype in meanings
        if name in fields
    )


def read_scores(
    source: Source,
    rows: pl.DataFrame,
    name: str,
    column: int,
    maximum: str | float | None,
    choices: Choices,
) -> pl.Series:
    """A column's results. Their `maximum` is a number, or the name of the column that holds it."""
    if isinstance(maximum, str):
        out_of = recode(
            rows[maximum], lambda text: "" if text.casefold() in cells.MISSING else text
        )
        rows, maximum = rows.select("row", name, out_of), None
        rows = rows.with_columns(joined([name, out_of.name], "/"))
    missing = {code.casefold() for code in choices.missing}
    meaning = partial(cells.score, maximum=maximum, missing=missing)
    return source.interpret(rows, name, column, meaning, pl.Float64)


def check_signs(source: Source, texts: set[str], choices: Choices) -> None:
    """-1 is a code for no answer, unless it is how the file says "wrong"."""
    numbers = {cells.number(text) for text in texts if text.casefold() not in cells.MISSING}
    if numbers == {1, -1} and "-1" not in choices.missing:
        raise TutorError(
            f"{source.name} has the results 1 and -1, and no 0. If -1 means no answer, add "
            "--missing=-1. If it means wrong, replace it with 0"
        )


def drop(
    rows: pl.DataFrame, unwanted: pl.Expr | pl.Series, reason: str, skipped: Counter[str]
) -> pl.DataFrame:
    mask = rows.select(unwanted).to_series().fill_null(False)
    if count := int(mask.sum()):
        skipped[reason] += count
        return rows.filter(~mask)
    return rows


def _scores(source: Source, rows: pl.DataFrame, fields: Fields, choices: Choices) -> pl.Expr:
    """`correct` outranks `score`. The maximum is that of `score`, where there are both."""
    names, scores = [name for name in ("correct", "score") if name in fields], []
    for name in names:
        maximum = "max_score" if "max_score" in fields else choices.max_score
        check_signs(source, set(distinct(rows[name])), choices)
        own = maximum if name == names[-1] else None
        scores.append(read_scores(source, rows, name, fields[name][0], own, choices))
    return pl.coalesce(scores)


def _skills(source: Source, rows: pl.DataFrame, export: Export, choices: Choices) -> pl.Series:
    """Each row's skills, with `~~` between them."""
    if "skill_id" not in rows:
        rows = rows.with_columns(skill_id=pl.lit("", pl.Categorical))
    own_name = "learnerid" in map(plain, source.headers) and "item_id" not in rows
    absent = frozenset[str]() if own_name else _NO_SKILL  # as the item, a skill stays as written
    separator = choices.skill_separator or (None if export is PLAIN else SKILL_SEPARATOR)
    lists = skill_lists(source.name, distinct(rows["skill_id"]), separator)

    def spelled(names: list[str]) -> str:
        return SKILL_SEPARATOR.join(cells.shortened(name) for name in names if name not in absent)

    skills = recode(rows["skill_id"], lambda cell: spelled(lists[cell]))
    if "skill_code" not in rows:
        return skills
    # ASSISTments may give one name for the codes 10_13: that of the first.
    pairs = pl.DataFrame([rows["skill_code"], skills])
    named = [(code, name) for code, name in pairs.unique(maintain_order=True).rows() if name]
    name_of = {code: name for code, name in named if "_" not in code}
    known = set(name_of.values())
    name_of = {code.partition("_")[0]: name for code, name in named if name not in known} | name_of

    def resolved(pair: str) -> str:
        code, _, name = pair.partition("\t")
        codes = code.split("_") if re.fullmatch(r"\d+(_\d+)+", code) else [code]
        if name and len(codes) == 1:
            return name
        return spelled([name_of.get(code, code) for code in codes if code and code not in absent])

    return recode(pairs.select(joined(pairs.columns, "\t")).to_series(), resolved).alias("skill_id")


def _items(source: Source, rows: pl.DataFrame) -> pl.Series:
    """Without an item, the skill is the item. A problem's unit is named only where it must be."""
    if "item_id" not in rows:
        return recode(rows["skill_id"], cells.shortened).alias("item_id")
    if "unit" in rows:
        pairs = rows.select("item_id", "unit").unique()
        if len(shared := pairs["item_id"].filter(pairs["item_id"].is_duplicated()).unique()):
            source.notes.append(
                f"Named by their unit: {counted(len(shared), 'problem')} in several"
            )
            in_unit = pl.when(pl.col("item_id").is_in(shared.implode()))
            rows = rows.with_columns(
                item_id=in_unit.then(joined(["unit", "item_id"], " / ")).otherwise("item_id")
            )
    item = rows["item_id"]
    if "step" in rows:
        names = (pl.when(pl.col(name) != "").then(name) for name in ("item_id", "step"))
        step = pl.concat_str(names, separator=" / ", ignore_nulls=True).cast(pl.Categorical)
        item = recode(rows.select(step).to_series(), cells.shortened)
    return item.zip_with(item != "", rows["skill_id"]) if (item == "").any() else item


def joined(names: list[str], separator: str) -> pl.Expr:
    return pl.concat_str(names, separator=separator).cast(pl.Categorical)


def _check_left_out(source: Source, rows: pl.DataFrame, fields: Fields, choices: Choices) -> None:
    """Stop at a column that no field took, if it looks like one and would change the result."""
    taken, settled = {n for ns in fields.values() for n in ns}, {*fields, *choices.columns}
    for n, header in enumerate(source.headers):
        word, texts = plain(header), source.sample[n]
        if n in taken or not texts:
            continue
        numeric, name = all(cells.number(text) >= 0 for text in texts), None
        if settled.isdisjoint(("order", "occurred_at")):
            if numeric and re.fullmatch(_ORDER_LIKE, word):
                name = "order"
            elif times.are_dates(texts):
                name = "occurred_at"
        if "attempt" not in settled and re.search("attempt|retr[yi]|tries", word):
            name = name or "attempt"
        points = "score" in fields and "max_score" not in settled and not choices.max_score
        if points and numeric and re.search(_MAXIMUM_LIKE, word) and "attempt" not in word:
            name = "max_score"
        if name and (effect := _effect(source, rows, name, n, choices)):
            raise TutorError(
                f"{source.name}: the column {header!r} {effect}. To use it add "
                f"{option(name, header)}, and to leave it out --column {name}="
            )


def _effect(source: Source, rows: pl.DataFrame, name: str, column: int, choices: Choices) -> str:
    try:
        found = read_fields(source, {name: [column]}, choices)[rows["row"]]
        values = interpret_fields(
            source, found, {name: [column]} if name != "attempt" else {}, choices
        )[name]
    except TutorError:
        return "may give the order of the answers"
    rows, own = rows.select("learner_id", "item_id", own=values), pl.col("own")
    if name == "max_score":
        other = any(cells.number(text) not in (0, 1) for text in distinct(values) if text)
        return "may be what the scores are out of" * other
    if name == "attempt":
        pair = "learner_id", "item_id"
        again = rows.select(~pl.struct(pair).is_first_distinct()).to_series()
        firsts, later = values.filter(~again), values.filter(again)
        marks = len(later) and firsts.n_unique() == 1 and not (later == firsts[0]).any()
        marks = marks and not cells.number(firsts[0]) > 1  # a count of all the attempts
        return "may mark retries, which should be numbered 2 and up" * bool(marks)
    backwards: bool = rows.select((own.diff().over("learner_id") < 0).any()).item()
    return "gives the answers another order than the file's" * backwards
