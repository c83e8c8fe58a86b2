"""A matrix or a gradebook: one row for each learner, and a column for each item."""

import re
from collections import Counter

import numpy as np
import polars as pl

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.delimited import is_summary, plain
from kst_core.files.logs import cells, gradebooks, long
from kst_core.files.logs.columns import distinct
from kst_core.files.logs.exports import Fields, usual
from kst_core.files.logs.gradebooks import Column
from kst_core.files.logs.source import Source
from kst_core.wording import counted, some

_MAXIMA = re.compile("pointspossible|possiblepoints|max(imum)?(points|score|marks)|maximum|outof")
_MOST_CELLS = 50_000_000


def read_wide(
    source: Source, fields: Fields, choices: Choices, skipped: Counter[str]
) -> tuple[pl.DataFrame, str] | None:
    """The answers, and what was taken for what. None if the source is no such table."""
    if not any(gradebooks.are_numeric(set(texts)) for texts in source.sample):
        return None
    rows, maxima = _learners_rows(source)
    columns = [Column(n, h, rows[str(n)], h) for n, h in enumerate(source.headers)]
    gradebooks.find_maxima(columns, maxima)
    if "learner_id" in choices.columns or {"learnerid", "userid"} & set(map(plain, source.headers)):
        who = [columns[n] for n in fields.get("learner_id", ())]
    elif source.index is not None and source.headers[source.index]:
        who = [columns[source.index]]
    else:
        who = gradebooks.find_learners(columns, choices)
    kept: Fields = {
        name: fields[name]
        for name in fields.keys() & {"attempt", "occurred_at", "order"}
        if (c := columns[fields[name][0]]).header.lower() == name or c.texts - {"0", "1"}
    }
    taken = {n for numbers in kept.values() for n in numbers}
    free = [c for c in columns if c.header and c not in who and c.number not in taken]
    if not (items := gradebooks.find_items(source.name, free, choices)):
        return None

    free, graded = [c for c in free if c not in items], any(item.in_points for item in items)
    if frequency := _frequency(free, items, who):
        rows, who = _repeated(source, rows, frequency, len(items)), []
    rows = _with_learners(source, rows, who, items)
    again = rows["learner_id"].filter(~rows["learner_id"].is_first_distinct())
    if len(again) and "learner_id" not in choices.columns:
        if 10 * len(again) > len(rows) and not (graded or choices.items or items[0].stem):
            return None  # one row for each answer, under headers that are not known
        if not who[0].is_id:
            raise TutorError(
                f"{source.name} has {again[0]!r} on several rows. For one learner, confirm the "
                "column with --column learner_id=HEADER. For namesakes, name a column of ids, or "
                "number the rows with --column learner_id="
            )
    if not graded and not len(again):  # with one sitting each, its time orders nothing
        kept = {k: ns for k, ns in kept.items() if k in choices.columns or k == "attempt"}
    elif "occurred_at" not in kept | dict(choices.columns) and (
        n := usual(source, "occurred_at", {})
    ):
        kept["occurred_at"] = n
    if kept:
        rows = rows.hstack(long.read_fields(source, kept, choices).drop("row")[rows["row"]])
    named = {"learner_id": [who[0].number]} if who else {}
    rows = long.interpret_fields(source, rows, kept | named, choices)
    if graded and len(again) and "attempt" not in {*kept, *choices.columns}:
        source.notes.append("A learner's later rows are retries; `--column attempt=` counts them")
        place = pl.col("occurred_at").fill_null(np.inf) if "occurred_at" in kept else pl.col("row")
        rows = rows.with_columns(attempt=place.rank("ordinal").over("learner_id"))

    long.check_signs(source, set().union(*(item.texts for item in items)), choices)
    rows = rows.with_row_index("place")
    answers = pl.concat(_answers(source, rows, item, choices) for item in items)
    answers = answers.sort("place", maintain_order=True)
    answers = long.drop(answers, pl.col("score").is_null(), "no result", skipped)
    return answers, _how_it_was_read(source, who, items, free, kept)


def _learners_rows(source: Source) -> tuple[pl.DataFrame, list[str]]:
    """The rows without any summaries, and the cells of the row of maxima if there is one."""
    rows = source.read({str(n): n for n in range(len(source.headers))})
    label = pl.coalesce(pl.when(pl.col(name) != "").then(name) for name in rows.columns[1:])
    labels, maxima = rows.select(label).to_series(), [""] * len(source.headers)
    found = [t for t in distinct(labels) if is_summary(t) or _MAXIMA.fullmatch(plain(t))]
    for text in found:
        if not is_summary(text):
            maxima = list(rows.filter(labels == text).row(0)[1:])
    if found:
        source.notes.append(f"Left out the rows of no learner: {some(list(map(repr, found)))}")
    return rows.filter(~labels.is_in(found)), maxima


def _frequency(free: list[Column], items: list[Column], who: list[Column]) -> Column | None:
    """A table of response patterns has a row for each pattern, and says how many people gave it."""
    for column in free:
        if (word := plain(column.header)) in ("freq", "frequency"):
            return column
        of_people = any(c.is_id or not c.is_numeric for c in who)
        if word in ("count", "counts", "n") and not (
            of_people or gradebooks.sums_up(column, items)
        ):
            return column
    return None


def _repeated(source: Source, rows: pl.DataFrame, frequency: Column, items: int) -> pl.DataFrame:
    n = frequency.number
    counts = source.interpret(rows, str(n), n, cells.count, pl.Int64).fill_null(0)
    if counts.sum() * items > _MOST_CELLS:
        raise TutorError(f"{source.name}: its frequencies come to over {_MOST_CELLS:,} answers")
    source.notes.append(f"Each row stands for as many learners as {frequency.header!r} says")
    return rows[np.repeat(np.arange(len(rows)), counts.to_numpy())]


def _with_learners(
    source: Source, rows: pl.DataFrame, who: list[Column], items: list[Column]
) -> pl.DataFrame:
    """Add `learner_id`. Where no column names the learners, rows with an answer are numbered."""
    given = (
        pl.col(str(item.number)).is_in([t for t in item.texts if t.casefold() not in cells.MISSING])
        for item in items
    )
    rows = rows.with_columns(answered=pl.any_horizontal(given))
    if not who:
        name = pl.col("answered").cum_sum().cast(pl.String)
        return rows.filter("answered").with_columns(learner_id=name.cast(pl.Categorical))
    rows = rows.with_columns(learner_id=long.joined([str(c.number) for c in who], ", "))
    nameless = rows["learner_id"].is_in(["", ", "])
    if count := int((nameless & rows["answered"]).sum()):
        source.notes.append(f"Skipped {counted(count, 'row')}: no learner")
    return rows.filter(~nameless, pl.any_horizontal(pl.col(str(i.number)) != "" for i in items))


def _answers(source: Source, rows: pl.DataFrame, item: Column, choices: Choices) -> pl.DataFrame:
    name, about = str(item.number), pl.exclude(r"^\d+$")
    maximum = str(item.maximum.number) if isinstance(item.maximum, Column) else item.maximum
    given = rows.select(about, name, *[maximum] * isinstance(maximum, str))
    given = given.filter(given[name] != "")
    maximum = choices.max_score if maximum is None else maximum
    score = long.read_scores(source, given, name, item.number, maximum, choices)
    return given.select(
        about, item_id=pl.lit(cells.shortened(item.name), pl.Categorical), score=score
    )


def _how_it_was_read(
    source: Source, who: list[Column], items: list[Column], free: list[Column], kept: Fields
) -> str:
    names, maxima = {item.name for item in items}, [item.maximum for item in items]
    order = [source.headers[n] for n in kept.get("order") or kept.get("occurred_at") or []]
    if others := [
        repr(c.header) for c in free if c.header not in {*names, *order} and c not in maxima
    ]:
        source.notes.append(f"Left out the columns {some(others, 8)}; --items chooses the items")
    graded = any(item.in_points for item in items)
    learner = " and ".join(repr(c.header) if c.header else "in the first column" for c in who)
    return (
        f"a {'gradebook' if graded else 'matrix'}: "
        f"learner {learner or 'by row number'}, "
        f"items {some([repr(item.name) for item in items], 3)}, each its own skill, "
        f"result {'points over their maximum' if graded else 'in the cells'}, "
        f"order {f'by {order[0]!r}, then ' if order else ''}left to right"
    )
