"""From a source to a log: which of its rows are the same answer, and what was taken for what."""

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.delimited import SKILL_SEPARATOR, plain, split_skills
from kst_core.files.file import File
from kst_core.files.logs import cells, exports
from kst_core.files.logs.columns import distinct, in_sorted_order, occurrence, recode, values_of
from kst_core.files.logs.exports import Export, Fields
from kst_core.files.logs.log import COLUMNS, Log, beyond_chance
from kst_core.files.logs.long import drop, read_long
from kst_core.files.logs.rows import identity, in_order, places
from kst_core.files.logs.source import Source, open_source
from kst_core.files.logs.statements import read_statements
from kst_core.files.logs.wide import read_wide
from kst_core.files.lookalikes import lookalike_notes
from kst_core.foreign.formats import format_of
from kst_core.wording import counted


def read_log(
    source: Any,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    **choices: Any,
) -> Log:
    """Read a file (CSV, TSV, JSON, Parquet, a workbook, statements) or a pandas or polars frame.

    `Choices` describes the other arguments.
    """
    chosen = Choices(columns or {}, day_first, **choices)
    name = str(source) if isinstance(source, str | PathLike | File) else ""
    try:
        stem = Path(name).name.partition(".")[0]
        if isinstance(source, str | PathLike):
            source = File(Path(source), chosen.encoding, chosen.sheet)
        if isinstance(source, File) and not source.is_parquet and format_of(source.opening):
            return read_statements(source, stem or "log", chosen)
        return _read(open_source(source), stem, chosen)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise TutorError(f"cannot read {name or 'the data frame'}: {cause}") from None


def _read(source: Source, name: str, choices: Choices) -> Log:
    skipped: Counter[str] = Counter()
    export, fields = exports.match(source, choices.columns)
    long = fields.keys() & {"item_id", "skill_id"} and fields.keys() & {"correct", "score"}
    if (choices.items or not long) and (wide := read_wide(source, fields, choices, skipped)):
        rows, taken = wide
        rows = rows.with_columns(skill_id=pl.lit("", pl.Categorical))
    else:
        exports.require_fields(source, fields)
        rows, wide = read_long(source, export, fields, choices, skipped), None
        taken = _how_it_was_read(source, export, fields, choices)
    if not len(rows):
        reasons = "".join(f"; {counted(n, 'row')}: {reason}" for reason, n in skipped.items())
        raise TutorError(f"{source.name} holds no answers{reasons}")
    rows = rows.drop(name for name in places(rows) if not rows[name].count())
    if not wide and "item_id" not in fields:
        numbered = any(plain(source.headers[n]) == "orderid" for n in fields.get("order", ()))
        rows = _with_joint_items(rows, numbered)
    skills = _skills_by_item(rows)
    ids = {"item": list(skills), "skill": sorted(set().union(*set(skills.values())))}
    rows = _distinct_answers(rows, skills, export, skipped, source.notes)
    notes = [f"Read {source.name} as {taken}", *source.notes]
    notes += lookalike_notes({"learner": distinct(rows["learner_id"]), **ids})
    rows = rows.select(name for name in COLUMNS if name in rows)
    return Log(
        name or "log", rows, skills, skipped, notes, "cell" if wide else "row", export.order_is_id
    )


def _how_it_was_read(source: Source, export: Export, fields: Fields, choices: Choices) -> str:
    def shown(*names: str, between: str = " and ") -> str:
        columns = (n for name in names for n in fields.get(name, ()))
        return between.join(dict.fromkeys(repr(source.headers[n]) for n in columns))

    maximum = shown("max_score") or (choices.max_score and f"{choices.max_score:g}")
    order = shown("order") or shown("occurred_at")
    parts = [
        f"learner {shown('learner_id')}",
        f"item {shown('item_id', 'step') or 'the skill'}",
        f"skill {shown('skill_id', 'skill_code', between=' or ') or 'the item'}",
        f"result {shown('correct', 'score', between=' or ')}"
        + f" out of {maximum}" * bool(maximum),
        f"order by {order}" if order else "order as in the file",
        *[f"time {shown('occurred_at')}"] * (fields.keys() >= {"order", "occurred_at"}),
        *(f"{name} {shown(name)}" for name in ("attempt", "hinted", "dont_know") if name in fields),
    ]
    return f"{export.name}: {', '.join(parts)}"


def _with_joint_items(rows: pl.DataFrame, numbered: bool) -> pl.DataFrame:
    """In a log without items, name one for each answer that has a row for each of its skills.

    Such rows share their learner, and their event id or else their time and order. So can separate
    answers, as when times are dates. They are told apart by their results, which must agree
    throughout and, unless an id says that the rows belong together, not by chance.
    """
    has_ids = "event_id" in rows
    if not (key := ["event_id"] if has_ids else places(rows)):
        return rows
    known = pl.col(key) != "" if has_ids else pl.col(key).is_not_null()
    placed, key = rows.select(pl.any_horizontal(known)).to_series(), ["learner_id", *key]
    nth = occurrence(rows[key]) * placed.to_numpy()
    if not nth.any() or (nth != occurrence(rows[[*key, "score"]]) * placed.to_numpy()).any():
        return rows
    further = nth > occurrence(rows[[*key, "item_id"]])
    results = Counter(dict(rows["score"].value_counts().rows()))
    certain = has_ids or numbered or beyond_chance(rows["score"].filter(further), results)
    if not (certain and further.any()):
        return rows
    names = pl.col("item_id").cast(pl.String).unique().sort().str.join(SKILL_SEPARATOR).over(key)
    joint = rows.select(pl.when(placed).then(names.cast(pl.Categorical)).otherwise("item_id"))
    return rows.with_columns(item_id=recode(joint.to_series(), cells.shortened))


def _skills_by_item(rows: pl.DataFrame) -> dict[str, tuple[str, ...]]:
    """An item has every skill that some row gives it. One with none is its own skill."""
    item, skill = (rows[name].to_physical().to_numpy() for name in ("item_id", "skill_id"))
    last = np.zeros(item.max() + 1, np.uint32)
    last[item] = skill  # mostly, any one row tells all
    others = rows["item_id", "skill_id"][np.flatnonzero(last.take(item) != skill)].unique()
    items, kinds = in_sorted_order(rows["item_id"]), values_of(rows["skill_id"])
    lists = {cell: tuple(sorted(set(split_skills(cell)))) for cell in kinds}
    by_code = dict(zip(kinds.to_physical(), lists.values(), strict=True))
    own_lists = map(by_code.__getitem__, last[items.to_physical().to_numpy()].tolist())
    skills = dict(zip(items.to_list(), own_lists, strict=True))
    for name, cell in others.rows():
        skills[name] = tuple(sorted({*skills[name], *lists[cell]}))
    return {name: own or (name,) for name, own in skills.items()} if "" in lists else skills


def _distinct_answers(
    rows: pl.DataFrame,
    skills: Mapping[str, tuple[str, ...]],
    export: Export,
    skipped: Counter[str],
    notes: list[str],
) -> pl.DataFrame:
    """Rows that differ only in their skill or sample are one answer, as are those with one id."""

    def repeated_across(rows: pl.DataFrame, name: str, *same: str) -> pl.Series:
        alike = identity(rows).hstack(rows[list(same)].get_columns() if same else [])
        return pl.Series(
            occurrence(alike.with_columns(nth=occurrence(alike.with_columns(rows[name])))) > 0
        )

    if export.order_is_id and "order" in rows:
        copies = occurrence(identity(rows).with_columns(rows["skill_id"])) > 0
        rows = drop(rows, pl.Series(copies), "a copy of an earlier row", skipped)
    if "sample" in rows and rows["sample"].n_unique() > 1:
        copied = repeated_across(rows, "sample", "skill_id")
        rows = drop(rows, copied, "a copy in another sample", skipped)
    if several := [item for item, own in skills.items() if len(own) > 1]:
        shared = rows["item_id"].is_in(several)
        if "event_id" in rows:
            shared &= rows["event_id"] == ""
        again = shared.clone().scatter(
            shared.arg_true(), repeated_across(rows.filter(shared), "skill_id")
        )
        if merged := int(again.sum()):
            notes.append(f"Read {counted(merged, 'row')} as a further skill of the same answer")
            rows = rows.filter(~again)
    if "event_id" in rows:
        applied, seen = in_order(rows), np.zeros(len(rows), bool)
        seen[applied] = occurrence(rows["learner_id", "event_id"][applied]) > 0
        rows = drop(
            rows, (rows["event_id"] != "") & pl.Series(seen), "a repeated event_id", skipped
        )
    return rows
