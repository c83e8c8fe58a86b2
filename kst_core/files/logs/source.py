"""A file or a data frame as numbered columns, whatever its format."""

import csv
import reprlib
import shutil
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, SupportsIndex, cast

import duckdb

from kst_core.errors import TutorError
from kst_core.files import delimited
from kst_core.files.delimited import JSON_START, SKILL_SEPARATOR, Table
from kst_core.files.logs import database
from kst_core.files.logs.columns import Array, Coded
from kst_core.files.logs.text import Irregular, read_columns
from kst_core.files.matrix import is_kstio, read_matrix


class Source:
    """In SQL the columns are `c0`, `c1`, ...: no header of the user's is ever part of a query.

    Attributes:
        table: set where the source is delimited text.
        rows: what to select from.
        notes: what the user should know about how it was understood.
        used: the columns that will be read, once that is known.
    """

    headers: list[str]
    types: list[str]
    rows: str

    def __init__(self, given: Any, name: str) -> None:
        self.name = name
        self.table: Table | None = None
        self.notes: list[str] = []
        self.used: set[int] = set()
        self._tidied: Table | None = None
        self._length: int | None = None
        if isinstance(given, str | PathLike):
            self._open(Path(given))
        elif hasattr(given, "lazy"):  # polars, which DuckDB reads directly only through pyarrow
            given.lazy().sink_parquet(self._scratch / "frame")
            self._open(self._scratch / "frame")
        else:
            self._open_frame(given)

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        return database.connect(self._scratch)

    def text(self, column: int) -> str:
        """SQL for a column as text. A frame with gaps holds the id 7 as 7.0, which reads as 7."""
        kind = self.types[column]
        if kind in ("DOUBLE", "FLOAT"):
            return rf"nullif(regexp_replace(c{column}::text, '\.0$', ''), 'nan')"
        if kind.endswith("]"):
            return f"array_to_string(c{column}, '{SKILL_SEPARATOR}')"
        return f"c{column}::text"

    def coded(
        self, columns: set[int], numeric: int | None = None
    ) -> tuple[dict[int, Coded[str]], Array | None]:
        """Columns as text. With luck, also the `numeric` one, as `numbers` describes."""
        if not self.table:
            return self._coded_by_database(columns), None
        try:
            found, numbers = read_columns(self._tidied or self.table, columns, numeric)
        except (Irregular, UnicodeDecodeError):
            if not self._tidy():
                raise TutorError(f"{self.name} has a row that is too long") from None
            return self.coded(columns, numeric)
        telling = columns - {0} or columns  # the first column may have a byte-order mark
        if all(self.headers[n] in found[n].values for n in telling) and self._tidy():
            return self.coded(columns, numeric)  # the header may be repeated
        self._length = len(found[min(columns)].codes)
        return {n: column.map(str.strip) for n, column in found.items()}, numbers

    def fetch(self, expression: str) -> Array:
        """The value of some SQL on every row."""
        try:
            found = self.db.execute(f"SELECT {expression} AS x FROM {self.rows}").fetchnumpy()["x"]
        except duckdb.Error:
            if not self._tidy():
                raise
            return self.fetch(expression)
        if len(found) != self._length and self._tidy():
            return self.fetch(expression)
        return cast(Array, found)

    def unreadable(self, row: SupportsIndex, column: int, expected: str) -> TutorError:
        """The error for one cell, at the place where the user will find it."""
        place, value = self.cell(row, column)
        return TutorError(
            f"{self.name}, {place}, column {self.headers[column]!r}: "
            f"{reprlib.repr(value)} is not {expected}"
        )

    def cell(self, row: SupportsIndex, column: int) -> tuple[str, str]:
        """A cell's place and text."""
        if self.table:
            line, cells = next(islice(self.table.rows(), int(row), None))
            return f"line {line}", cells[column]
        query = f"SELECT {self.text(column)} FROM {self.rows} LIMIT 1 OFFSET {int(row)}"
        return f"row {int(row) + 1}", self.db.execute(query).fetchall()[0][0]

    @cached_property
    def _scratch(self) -> Path:
        scratch = Path(mkdtemp(prefix="kst-tutor-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        return scratch

    def _coded_by_database(self, columns: set[int]) -> dict[int, Coded[str]]:
        """One pass makes an enum of each column's distinct values, and a second gives the codes."""
        db, texts = self.db, {n: f"coalesce({self.text(n)}, '')" for n in columns}
        lists = ", ".join(f"list(DISTINCT {text}) AS c{n}" for n, text in texts.items())
        db.execute(f"CREATE OR REPLACE TABLE found AS SELECT {lists} FROM {self.rows}")
        for n in columns:
            members = f"SELECT unnest(coalesce(c{n}, [''])) FROM found"
            db.execute(f"CREATE OR REPLACE TYPE e{n} AS ENUM ({members})")
        values = db.sql("SELECT " + ", ".join(f"enum_range(NULL::e{n})" for n in texts)).fetchall()
        codes = ", ".join(f"enum_code({text}::e{n}) AS e{n}" for n, text in texts.items())
        arrays: Any = db.execute(f"SELECT {codes} FROM {self.rows}").fetchnumpy()
        return {n: Coded(arrays[f"e{n}"], v) for n, v in zip(texts, values[0], strict=True)}

    def _tidy(self) -> bool:
        """From now on read a regular copy of the text. False if there is none to make.

        DuckDB's lenient mode loses rows without a word. So what the quick readers balk at takes
        this slower way, on which a real fault is named by its line.
        """
        if not self.table or self._tidied:
            return False
        self._tidied = Table(self._scratch / "tidy", ",", True, 1, self.headers)
        with self._tidied.path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(range(len(self.headers)))
            for line, cells in self.table.rows():
                kept = [c if not self.used or n in self.used else "" for n, c in enumerate(cells)]
                delimited.check_decoded(self.table.path, line, kept)
                writer.writerow(kept)
        self.rows = database.text_rows(self._tidied)
        return True

    def _open(self, path: Path) -> None:
        if not path.is_file():  # a pipe can be read only once
            with path.open("rb") as pipe, (self._scratch / "piped").open("wb") as file:
                shutil.copyfileobj(pipe, file)
            path = self._scratch / "piped"
        if delimited.signature(path) == b"PAR1":
            self._select(database.parquet_rows(path))
        elif is_kstio(path):
            matrix = read_matrix(path)
            self._open_frame(dict(zip(matrix.columns, matrix.cells.T.copy(), strict=True)))
        elif JSON_START.search(delimited.opening(path)):
            self._select(*database.json_rows(self.db, path))
        else:
            self.table = delimited.find_table(path)
            self.rows, self.headers = database.text_rows(self.table), self.table.header
            self.types = ["VARCHAR"] * len(self.headers)

    def _open_frame(self, frame: Any) -> None:
        self.db.register("frame", frame)
        self._select("frame")

    def _select(self, rows: str, headers: list[str] | None = None) -> None:
        relation = self.db.sql(f"FROM {rows}")
        self.headers = headers or relation.columns
        self.types = [str(kind) for kind in relation.types]
        self.rows = f"{rows} source({', '.join(f'c{n}' for n in range(len(self.headers)))})"


@contextmanager
def open_source(given: Any) -> Iterator[Source]:
    """The source stays usable for as long as something refers to it."""
    name = str(given) if isinstance(given, str | PathLike) else "the data frame"
    try:
        yield Source(given, name)
    except (duckdb.Error, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise TutorError(f"cannot read {name}: {cause}") from None
