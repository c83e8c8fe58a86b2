"""Answers as a log file with the native columns."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from kst_core.answers import Answers
from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.files.delimited import SKILL_SEPARATOR

_FORMATS = ".csv", ".tsv", ".jsonl", ".parquet"
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|])", re.DOTALL)


def log_format(path: Path) -> str:
    """The suffix that decides how the file is written."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _FORMATS or name.endswith(".parquet.gz"):
        raise TutorError(f"{path}: end the name in .parquet, or in .csv, .tsv or .jsonl (and .gz)")
    return suffix


def write_log(course: Course, answers: Answers, path: Path) -> None:
    """Write ids exactly, and no times: the order of the rows is the order of the answers."""
    suffix, items = log_format(path), course.all_items
    texts = {
        "learner_id": (answers.learner_ids, answers.learner),
        "item_id": ([item.id for item in items], answers.item),
        "skill_id": ([SKILL_SEPARATOR.join(item.skills) for item in items], answers.item),
    }
    if answers.group is not None:
        texts["group"] = ([group or "" for group in answers.group_ids], answers.group)
    formulas = (name for names, _ in texts.values() for name in names if _FORMULA.match(name))
    if suffix in (".csv", ".tsv") and (name := next(formulas, None)):
        raise TutorError(f"a spreadsheet would run the id {name!r}; write .parquet or .jsonl")
    columns = {
        column: pl.Series([name or None for name in names], dtype=pl.Categorical).gather(index)
        for column, (names, index) in texts.items()
    }
    frame = pl.LazyFrame(columns | {"correct": answers.correct.view(np.int8)})
    frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    zipped: Literal["gzip", "uncompressed"] = (
        "gzip" if path.suffix.lower() == ".gz" else "uncompressed"
    )
    with path.open("wb") as file:
        if suffix == ".parquet":
            frame.sink_parquet(file)
        elif suffix == ".jsonl":
            frame.sink_ndjson(file, compression=zipped)
        else:
            frame.sink_csv(file, separator="\t" if suffix == ".tsv" else ",", compression=zipped)
