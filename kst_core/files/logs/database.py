"""DuckDB's side of a source: the SQL that reads each format. Columns are `c0`, `c1`, ..."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING

from kst_core.files.delimited import SKILL_SEPARATOR, Table, is_gzip

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def connect(scratch: Path) -> "DuckDBPyConnection":
    import duckdb

    db = duckdb.connect(
        config={
            "temp_directory": str(scratch),
            "memory_limit": "3GB",
            "autoinstall_known_extensions": False,
        }
    )
    return db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def parquet_rows(path: Path) -> str:
    return f"read_parquet({_file(path)})"


def text_rows(table: Table) -> str:
    columns = ", ".join(f"c{n}: 'TEXT'" for n in range(len(table.header)))
    quote = literal('"' if table.quoted else "")
    return (
        f"read_csv({_text_file(table.path)}, auto_detect=false, header=false, skip={table.line}, "
        f"delim={literal(table.separator)}, quote={quote}, escape={quote}, columns={{{columns}}})"
    )


def json_rows(db: "DuckDBPyConnection", path: Path) -> tuple[str, list[str]]:
    """The rows, and every key that any record has. Values are text, so no id becomes a number."""
    objects = f"read_json_objects({_text_file(path)})"
    found = db.sql(f"SELECT DISTINCT json_keys(json) FROM {objects} ORDER BY 1").fetchall()
    keys = list({key: None for (keys,) in found for key in keys or ()})
    columns = ", ".join(f"{literal(key)}: 'JSON'" for key in keys)
    names = [f"c{n}" for n in range(len(keys))]
    values = ", ".join(
        f"if({c} ^@ '[', array_to_string({c} ->> '$[*]', '{SKILL_SEPARATOR}'), {c} ->> '$')"
        for c in names
    )
    records = f"read_json({_text_file(path)}, columns={{{columns}}}) records({', '.join(names)})"
    return f"(SELECT {values} FROM {records})", keys


def _file(path: Path) -> str:
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning=false"


def _text_file(path: Path) -> str:
    return f"{_file(path)}, compression='{'gzip' if is_gzip(path) else 'none'}'"
