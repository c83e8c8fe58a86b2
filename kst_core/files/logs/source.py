"""A file or a data frame as a DuckDB view named `source`, whatever its format."""

import csv
import glob
import reprlib
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, SupportsIndex, cast

import duckdb

from kst_core.errors import TutorError
from kst_core.files.delimited import (
    SKILL_SEPARATOR,
    Table,
    check_decoded,
    find_table,
    is_gzip,
    open_text,
    signature,
)
from kst_core.files.logs.columns import Array
from kst_core.files.matrix import is_kstio, read_matrix

_SETTINGS = {"autoinstall_known_extensions": "false", "memory_limit": "3GB"}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Source:
    """The view's columns are `c0`, `c1`, ...: no header of the user's is ever part of a query.

    Attributes:
        table: set where the source is delimited text.
        used: the columns that will be read, once that is known.
    """

    def __init__(self, given: Any, name: str) -> None:
        self._scratch = scratch = Path(mkdtemp(prefix="kst-tutor-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.db = db = duckdb.connect(config={"temp_directory": str(scratch), **_SETTINGS})
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        self.name = name
        self.table: Table | None = None
        self.used: set[int] = set()
        self._tidied = False
        if isinstance(given, str | PathLike):
            self._open(Path(given))
        elif hasattr(given, "lazy"):  # polars, which DuckDB reads directly only through pyarrow
            given.lazy().sink_parquet(scratch / "frame")
            self._open(scratch / "frame")
        else:
            db.register("frame", given)
            self._show("frame")

    def text(self, column: int) -> str:
        """SQL for a column as text. A frame with gaps holds the id 7 as 7.0, which reads as 7."""
        kind = self.types[column]
        if kind in ("DOUBLE", "FLOAT"):
            return rf"nullif(regexp_replace(c{column}::text, '\.0$', ''), 'nan')"
        if kind.endswith("]"):
            return f"array_to_string(c{column}, '{SKILL_SEPARATOR}')"
        return f"c{column}::text"

    def arrays(self, query: str) -> dict[str, Array]:
        try:
            return cast(dict[str, Array], self.db.execute(query).fetchnumpy())
        except duckdb.Error:
            if not self.table or self._tidied:
                raise
        self._tidy(self.table)
        return self.arrays(query)

    def fetch(self, expression: str) -> Array:
        return self.arrays(f"SELECT {expression} AS x FROM source")["x"]

    def cell(self, row: int, column: int) -> str:
        query = f"SELECT {self.text(column)} FROM source LIMIT 1 OFFSET {row}"
        return str(self.db.execute(query).fetchall()[0][0])

    def unreadable(self, row: SupportsIndex, column: int, expected: str) -> TutorError:
        """The error for one cell of the view, at the place where the user will find it."""
        row = int(row)
        place = f"row {row + 1}"
        if self.table:
            place = f"line {next(islice(self.table.rows(), row, None))[0]}"
        value = reprlib.repr(self.cell(row, column))
        return TutorError(
            f"{self.name}, {place}, column {self.headers[column]!r}: {value} is not {expected}"
        )

    def _tidy(self, table: Table) -> None:
        """Read from a regular copy of the text instead.

        DuckDB is fast on regular files, but its lenient mode loses rows without a word. So short
        rows and mixed line ends take this slower way, on which a real fault is named by its line.
        """
        self._tidied, copy = True, self._scratch / "tidy"
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            for line, cells in table.rows():
                kept = [
                    cell if not self.used or n in self.used else "" for n, cell in enumerate(cells)
                ]
                check_decoded(table.path, line, kept)
                writer.writerow(kept)
        self._show_text(Table(copy, ",", True, 0, table.header))

    def _open(self, path: Path) -> None:
        if not path.is_file():  # a pipe can be read only once
            with path.open("rb") as pipe, (self._scratch / "piped").open("wb") as file:
                shutil.copyfileobj(pipe, file)
            path = self._scratch / "piped"
        if signature(path) == b"PAR1":
            return self._show(f"read_parquet({_file(path)})")
        if is_kstio(path):
            matrix = read_matrix(path)
            self.db.register("frame", dict(zip(matrix.columns, matrix.cells.T.copy(), strict=True)))
            return self._show("frame")
        with open_text(path) as file:
            start = "".join(file.read(4096).split())
        if start.startswith(('{"', '[{"')):
            return self._show_json(path)
        self.table = find_table(path)
        return self._show_text(self.table)

    def _show_json(self, path: Path) -> None:
        """Every key of any record is a column. Values stay JSON, so no id is read as a number."""
        file = f"{_file(path)}, {_compression(path)}"
        query = f"SELECT DISTINCT json_keys(json) FROM read_json_objects({file}) ORDER BY 1"
        keys = {key: None for (keys,) in self.db.sql(query).fetchall() for key in keys or ()}
        columns = ", ".join(f"{literal(key)}: 'JSON'" for key in keys)
        self._show(f"read_json({file}, columns={{{columns}}})", list(keys))
        values = ", ".join(
            f"CASE WHEN starts_with(c{n}, '[') THEN array_to_string(c{n} ->> '$[*]', "
            f"'{SKILL_SEPARATOR}') ELSE c{n} ->> '$' END"
            for n in range(len(keys))
        )
        self.db.execute("ALTER VIEW source RENAME TO records")
        self._show(f"(SELECT {values} FROM records)", list(keys))

    def _show_text(self, table: Table) -> None:
        columns = ", ".join(f"c{n}: 'TEXT'" for n in range(len(table.header)))
        quote = literal('"' if table.quoted else "")
        self._show(
            f"read_csv({_file(table.path)}, {_compression(table.path)}, auto_detect=false, "
            f"header=false, skip={table.line}, delim={literal(table.separator)}, quote={quote}, "
            f"escape={quote}, columns={{{columns}}})",
            table.header,
        )

    def _show(self, rows: str, headers: list[str] | None = None) -> None:
        relation = self.db.sql(f"FROM {rows}")
        self.headers = headers or relation.columns
        self.types = [str(kind) for kind in relation.types]
        names = ", ".join(f"c{n}" for n in range(len(self.headers)))
        self.db.execute(f"CREATE OR REPLACE VIEW source({names}) AS FROM {rows}")


@contextmanager
def open_source(given: Any) -> Iterator[Source]:
    """The source stays usable for as long as something refers to it."""
    name = str(given) if isinstance(given, str | PathLike) else "the data frame"
    try:
        yield Source(given, name)
    except (duckdb.Error, EOFError) as error:
        cause = str(error).partition("\n")[0]
        raise TutorError(f"cannot read {name}: {cause}") from None


def _file(path: Path) -> str:
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning=false"


def _compression(path: Path) -> str:
    return f"compression='{'gzip' if is_gzip(path) else 'none'}'"
