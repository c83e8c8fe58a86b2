"""From the source's text to typed columns, in two passes that keep no text but distinct values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kst_core.files.delimited import SKILL_SEPARATOR
from kst_core.files.logs import cells, numbers
from kst_core.files.logs.columns import Array, Coded
from kst_core.files.logs.source import Source


def _skill_list(text: str) -> str:
    names = (cells.identifier(name) for name in text.split(SKILL_SEPARATOR))
    return SKILL_SEPARATOR.join(filter(None, names))


_MEANINGS: dict[str, Callable[[str], Any]] = {
    "learner_id": cells.identifier,
    "item_id": cells.identifier,
    "skill_id": _skill_list,
    "skill_code": _skill_list,
    "group": cells.identifier,
    "correct": cells.score,
    "score": cells.score,
    "attempt": cells.count,
    "hinted": cells.flag,
    "dont_know": cells.flag,
    "original": cells.flag,
}


@dataclass
class Scan:
    """Every row of a source. An empty cell, or an absent column, is "", None or NaN.

    Attributes:
        event_key: equal for equal event ids, and 0 where there is none.
    """

    rows: int
    coded: dict[str, Coded[Any]]
    time: Array | None = None
    order: Array | None = None
    event_key: Array | None = None

    def __getitem__(self, name: str) -> Coded[Any]:
        return self.coded.get(name) or Coded.constant(_MEANINGS[name](""), self.rows)


def scan(source: Source, columns: Mapping[str, int], day_first: bool | None) -> Scan:
    texts = {f: f"coalesce({source.text(n)}, '')" for f, n in columns.items() if f in _MEANINGS}
    if "step" in columns and "item_id" in columns:
        texts["item_id"] = _item_and_step(texts["item_id"], source.text(columns["step"]))
    values = _distinct_values(source, texts)

    selected = {name: f'enum_code({text}::"{name}")' for name, text in texts.items()}
    if "occurred_at" in columns:
        selected["time"] = numbers.quick_time(source, columns["occurred_at"])
    if "order" in columns:
        selected["order"] = numbers.quick_order(source, columns["order"])
    if "event_id" in columns:
        text = event_id_text(source, columns["event_id"])
        selected["event_key"] = f"if({text} = '', 0, hash({text}) | 1)"
    query = ", ".join(f'{expression} AS "{name}"' for name, expression in selected.items())
    arrays = source.arrays(f"SELECT {query} FROM source")

    found = Scan(len(arrays["learner_id"]), {}, event_key=arrays.get("event_key"))
    for name in texts:
        found.coded[name] = interpret(
            source, columns[name], name, Coded(arrays[name], values[name])
        )
    if "time" in arrays:
        found.time = numbers.finish_time(source, columns["occurred_at"], arrays["time"], day_first)
    if "order" in arrays:
        found.order = numbers.finish_order(source, columns["order"], arrays["order"], day_first)
    return found


def event_id_text(source: Source, column: int) -> str:
    text = f"coalesce({source.text(column)}, '')"
    return f"trim({text})" if source.table else text


def _item_and_step(item: str, step: str) -> str:
    """A step's name can be a whole equation; past the length of an id, its hash stands for it."""
    short = f"if(length({step}) > 200, md5({step}), trim({step}))"
    return f"concat_ws(' / ', nullif(trim({item}), ''), {short})"


def _distinct_values(source: Source, texts: Mapping[str, str]) -> dict[str, list[str]]:
    """Each field's distinct values, which also become a DuckDB enum of the field's name."""
    lists = ", ".join(f'list(DISTINCT {text}) AS "{name}"' for name, text in texts.items())
    source.arrays(f"CREATE TABLE found AS SELECT {lists} FROM source")
    values = {}
    for name in texts:
        members = f"""SELECT unnest(coalesce("{name}", [''])) FROM found"""
        source.db.execute(f'CREATE TYPE "{name}" AS ENUM ({members})')
        values[name] = source.db.execute(f'SELECT enum_range(NULL::"{name}")').fetchall()[0][0]
    return values


def interpret(source: Source, column: int, name: str, text: Coded[str]) -> Coded[Any]:
    meanings, faults = [], {}
    for code, value in enumerate(text.values):
        try:
            meanings.append(_MEANINGS[name](value.strip() if source.table else value))
        except ValueError as error:
            faults[code] = str(error)
    if faults:
        row = np.isin(text.codes, list(faults)).argmax()
        raise source.unreadable(row, column, faults[int(text.codes[row])])
    return Coded(text.codes, meanings)
