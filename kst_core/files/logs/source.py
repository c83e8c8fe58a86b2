"""A file or a data frame as a table of named columns, whatever its format."""

import json
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from kst_core.errors import TutorError
from kst_core.files.delimited import SKILL_SEPARATOR, Table, find_table
from kst_core.files.file import File
from kst_core.files.logs.columns import recode, values_of
from kst_core.files.matrix import is_kstio, read_matrix

Parser = Callable[[pl.DataFrame], pl.Series]
_BATCH = 500_000
_RECORDS = 100_000  # held as Python objects at once
_SAMPLE = 200
_THREE_LINES = re.compile(r"\s*(\d+)\s*\n(\d+(?:,\d+)*),?\s*\n([01](?:,[01])*),?\s*\n")


class _Irregular(Exception):
    """Text that polars would not read as a spreadsheet does."""


class Source:
    """Columns are known by their number, since headers can repeat.

    Attributes:
        index: the column that was a frame's index.
        notes: what the user should know about how it was understood.
    """

    def __init__(self, name: str, table: Table | pl.LazyFrame, index: int | None = None) -> None:
        self.name, self._table, self.index = name, table, index
        self.headers = table.header if isinstance(table, Table) else table.collect_schema().names()
        self.notes: list[str] = []

    @cached_property
    def sample(self) -> list[list[str]]:
        """Of each column, the cells among its first that are not empty."""
        if isinstance(self._table, Table):
            rows = [cells for _, cells in islice(self._table.rows(), _SAMPLE)]
            columns = [[row[n].strip() for row in rows] for n in range(len(self.headers))]
        else:
            columns = [as_text(c).to_list() for c in self._table.head(_SAMPLE).collect()]
        return [[cell for cell in column if cell and cell.isprintable()] for column in columns]

    def read(
        self, texts: Mapping[str, int], parsed: Mapping[str, tuple[list[int], Parser]] = {}
    ) -> pl.DataFrame:
        """Each `row`'s number, some columns as categories of text, and others as `parsed` says.

        polars reads regular text. What it balks at is read by the csv module, which is slower,
        takes more, and names a real fault by its line.
        """
        used = sorted({*texts.values(), *chain.from_iterable(ns for ns, _ in parsed.values())})

        def gather(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
            return pl.concat(
                pl.DataFrame(
                    {k: as_text(b[str(n)]).cast(pl.Categorical) for k, n in texts.items()}
                    | {k: parse(b[list(map(str, ns))]) for k, (ns, parse) in parsed.items()}
                )
                for b in batches
            ).with_row_index("row")

        if not isinstance(table := self._table, Table):
            frame = table.select(pl.nth(n).alias(str(n)) for n in used)
            return gather(_batches(frame))
        try:
            rows = gather(_quick_batches(table, used))
            padded = []
            for name, n in texts.items():
                seen = values_of(rows[name]).cast(pl.String)
                odd = seen.filter(seen.str.contains(r"^\s|\s$|\x00"))
                repeated = self.headers[n] and (seen == self.headers[n]).any()
                if repeated or any(re.search(r'^ +"|\x00', text) for text in odd):
                    raise _Irregular
                padded += [name] * bool(len(odd))
        except pl.exceptions.PolarsError, OSError, _Irregular:
            return gather(_careful_batches(table, used))
        return rows.with_columns(recode(rows[name], str.strip) for name in padded)

    def interpret(
        self, rows: pl.DataFrame, name: str, column: int, meaning: Callable[[str], Any], dtype: Any
    ) -> pl.Series:
        """What a column's texts mean, or the error for the first that means nothing."""
        faults: dict[str, str] = {}

        def tried(text: str) -> Any:
            try:
                return meaning(text)
            except ValueError as error:
                faults[text] = str(error)

        values = recode(rows[name], tried, dtype)
        if faults:
            row, text = rows.filter(pl.col(name).is_in(list(faults))).select("row", name).row(0)
            raise self.unreadable(row, column, faults[text])
        return values

    def unreadable(self, row: int, column: int, expected: str) -> TutorError:
        """The error for one cell, at the place where the user will find it."""
        if isinstance(self._table, Table):
            line, cells = next(islice(self._table.rows(), row, None))
            place, text = f"line {line}", cells[column]
        else:
            cell = self._table.slice(row, 1).collect().to_series(column)
            place, text = f"row {row + 1}", as_text(cell)[0]
        shown = f"{self.headers[column]!r}: {reprlib.repr(text)}"
        return TutorError(f"{self.name}, {place}, column {shown} is not {expected}")


def open_source(given: Any) -> Source:
    """The source for a `File`, or for a pandas or polars frame."""
    if isinstance(given, File):
        source = Source(str(given), _table_in(given))
        source.notes += given.notes
        return source
    if hasattr(given := pl.DataFrame(given) if isinstance(given, dict) else given, "lazy"):
        return Source("the data frame", given.lazy())
    numbered = given.index.names == [None] and list(given.index[:1]) in ([], [0])
    numbered = numbered and given.index.equals(given.reset_index(drop=True).index)
    levels = [] if numbered else map(given.index.get_level_values, range(given.index.nlevels))
    index = [(level.name or "", level) for level in levels if level.name not in given.columns]
    own = [(name[-1] if isinstance(name, tuple) else name, c) for name, c in given.items()]
    columns = {str(n): _from_pandas(column) for n, (_, column) in enumerate(index + own)}
    source = Source("the data frame", pl.LazyFrame(columns), 0 if index else None)
    source.headers = [str(name) for name, _ in index + own]
    return source


def table_of(records: Iterable[Mapping[str, Any]]) -> pl.LazyFrame:
    """A column of text for each key that any record has, so that no id becomes a number."""
    records, frames = iter(records), []
    while batch := list(islice(records, _RECORDS)):
        keys = dict.fromkeys(chain.from_iterable(batch))
        frames.append(pl.DataFrame({k: _texts([r.get(k) for r in batch]) for k in keys}))
    return pl.concat(frames or [pl.DataFrame()], how="diagonal").lazy()


def json_records(file: File) -> Iterator[dict[str, Any]]:
    """The objects of JSON Lines, of a JSON array, or of documents that follow one another."""
    decode, space = json.JSONDecoder().raw_decode, re.compile(r"\s*")
    with file.open() as opened:
        by_line = re.match(r"\s*\{.*\}\s*\n", file.opening)
        for line, text in enumerate(opened if by_line else [opened.read()], 1):
            if not text.isascii():
                file.check_decoded(line, [text])
            at = len(text) - len(text.lstrip())
            while at < len(text):
                try:
                    value, at = decode(text, at)
                except json.JSONDecodeError as error:
                    place = f"{file}, line {line if by_line else error.lineno}"
                    raise TutorError(f"{place}: not valid JSON: {error.msg}") from None
                except RecursionError, ValueError:
                    raise TutorError(f"{file}, line {line}: a value is too deep or long") from None
                at = space.match(text, at).end()  # type: ignore[union-attr]
                for record in value if isinstance(value, list) else [value]:
                    if not isinstance(record, dict):
                        raise TutorError(f"{file}: {reprlib.repr(record)} is not a JSON object")
                    yield record


def as_text(column: pl.Series) -> pl.Series:
    """Empty cells are "". A frame with gaps holds the id 7 as 7.0, which reads as 7."""
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif column.dtype == pl.Binary:
        column = _texts([value and value.decode(errors="replace") for value in column])
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        column = _texts(column.to_list())
    column = column if column.dtype == pl.String else column.cast(pl.String)
    return column.fill_null("") if column.has_nulls() else column


def _table_in(file: File) -> Table | pl.LazyFrame:
    """Every format ends here as named columns. One that has records makes them with `table_of`."""
    if file.is_parquet:
        return pl.scan_parquet(file.content, glob=False, hive_partitioning=False)
    if file.is_json:
        return table_of(json_records(file))
    if _THREE_LINES.match(file.opening + "\n") and "," in file.opening:
        return table_of(_three_line_records(file))
    if is_kstio(file):
        matrix = read_matrix(file)
        return pl.LazyFrame(matrix.cells, matrix.columns, orient="row")
    return find_table(file)


def _three_line_records(file: File) -> Iterator[dict[str, Any]]:
    """As in deep knowledge tracing: for each learner a count, the skills, and the results."""
    with file.open() as text:
        lines = (
            (n, re.findall(r"[^,\s]+", line)) for n, line in enumerate(text, 1) if line.strip()
        )
        for learner, (line, size) in enumerate(lines, 1):
            skills, results = (next(lines, (0, []))[1] for _ in range(2))
            if size != [str(len(skills))] or len(results) != len(skills):
                raise TutorError(f"{file}, line {line}: expected a count, and two lines so long")
            for skill, result in zip(skills, results, strict=True):
                yield {"learner_id": learner, "skill_id": skill, "correct": result}


def _batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The frame in batches. There is always one, even if it is empty."""
    batches = iter(frame.collect_batches(chunk_size=_BATCH))
    first = next(batches, None)
    return chain([frame.clear().collect() if first is None else first], batches)


def _quick_batches(table: Table, used: list[int]) -> Iterator[pl.DataFrame]:
    if table.file.encoding != "utf-8" or re.search("\r[^\n]|```", table.file.opening):
        raise _Irregular
    beyond = str(len(table.header))  # polars does not look past the last column that is asked for
    frame = pl.scan_csv(
        table.file.content,
        has_header=False,
        skip_lines=table.line,
        separator=table.separator,
        quote_char='"' if table.quoted else None,
        schema={str(n): pl.String for n in range(len(table.header) + 1)},
        missing_columns="insert",
        glob=False,
    ).select(*map(str, used), beyond)
    for batch in _batches(frame):
        if batch[beyond].count():
            raise _Irregular
        yield batch


def _careful_batches(table: Table, used: list[int]) -> Iterator[pl.DataFrame]:
    rows, size = table.rows(), _RECORDS // len(used) + 1
    while True:
        batch = []
        for line, cells in islice(rows, size):
            table.file.check_decoded(line, kept := [cells[n].strip() for n in used])
            batch.append(kept)
        yield pl.DataFrame(batch, dict.fromkeys(map(str, used), pl.String), orient="row")
        if len(batch) < size:
            return


def _from_pandas(column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow."""
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if (values := column.to_numpy()).dtype.kind in "biuf" and values.dtype == column.dtype:
        return pl.Series(values)
    values = column.astype(object).where(column.notna(), None).tolist()
    return _texts([int(v) if isinstance(v, float) and v.is_integer() else v for v in values])


def _texts(values: Sequence[Any]) -> pl.Series:
    texts = [value if type(value) is str else _text(value) for value in values]
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeError as error:
        raise TutorError(f"a value is not text: {error}") from None


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return SKILL_SEPARATOR.join(map(_text, value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None or value != value else str(value)
