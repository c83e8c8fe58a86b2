"""Telling which format a file is in."""

import re

import numpy as np

from kst_core.errors import TutorError
from kst_core.files.delimited import Table, find_table, plain
from kst_core.files.file import File
from kst_core.files.importers import Format, graph
from kst_core.files.matrix import Matrix, is_kstio, read_matrix
from kst_core.foreign.formats import format_of

_LEARNERS = (
    "learnerid userid anonstudentid studentid student learner user pupil person correct "
    "username email emailaddress sisid sisuserid totalscore"
)
_WORDS = {
    Format.STATES: {"states", "space", "structure"},
    Format.BASIS: {"basis", "base"},
    Format.RELATION: {"relation"},
    Format.SKILL_MAP: {"skills", "skillmap", "qmatrix", "q"},
    Format.LOG: {"data", "responses", "answers"},
}


def recognise(file: File) -> Format:
    if file.is_parquet:
        return Format.LOG
    if format_of(file.opening):
        return Format.STATEMENTS
    if file.is_json:
        keys = set(map(plain, re.findall(r'"([^"\n]*)"\s*:', file.opening)))
        if keys & {"states", "relations", "clauses", "mapping", "domain"} and _is_object(file):
            return Format.KNOWLEDGESPACES
        if keys & {"score", *_LEARNERS.split()}:
            return Format.LOG
        if found := _by_header(table_in(file)):
            return found
        if _is_object(file):
            return Format.KNOWLEDGESPACES
        raise TutorError(f"{file}: give each object an `id`, and `prerequisites` or a `name`")
    if not is_kstio(file) and (found := _by_header(find_table(file))):
        return found
    try:
        matrix = read_matrix(file)
    except TutorError as error:
        raise TutorError(
            f"{error}. If the file is not a matrix, give its --format. A list of edges needs the "
            "header `prerequisite,item`"
        ) from None
    return _by_content(matrix)


def table_in(file: File) -> Table:
    """JSON objects are rows, and their keys the header."""
    if not file.is_json:
        return find_table(file)
    from kst_core.files.logs.source import json_records, table_of

    frame = table_of(json_records(file)).collect()
    return Table(file.holding(frame.write_csv().encode()), ",", True, 1, frame.columns)


def _is_object(file: File) -> bool:
    return not file.opening.lstrip().startswith("[")


def _by_header(table: Table) -> Format | None:
    if graph.column(table, _LEARNERS) is not None:
        return Format.LOG
    if graph.is_edge_list(table):
        return Format.PREREQUISITES
    if graph.is_item_list(table):
        return Format.SKILL_MAP
    if graph.is_name_list(table):
        return Format.NAMES
    if len(table.header) == 2 and _could_be_edges(table):
        return Format.PREREQUISITES
    return None


def _could_be_edges(table: Table) -> bool:
    rows = [cells for _, cells in table.filled_rows()]
    if all(map(str.isdecimal, table.header)):  # no header, and ids that a matrix could not hold
        return any(cell not in ("0", "1", "2") for cells in (table.header, *rows) for cell in cells)
    return not any(cells[1] in "01" for cells in rows)


def _by_content(matrix: Matrix) -> Format:
    """Where the digits allow several readings, a word in the file's name may settle it."""
    if stated := [kind for kind, words in _WORDS.items() if matrix.kind in words]:
        return stated[0]
    possible = _possible(matrix)
    words = set(re.split(r"[\W_]+", matrix.file.path.name.lower()))
    named = [kind for kind in possible if words & _WORDS[kind]]
    if len(possible) == 1 or len(named) == 1:
        return (named or possible)[0]
    options = " or ".join(f"--format {kind}" for kind in possible)
    raise TutorError(f"{matrix.file} could be read in more than one way; add {options}")


def _possible(matrix: Matrix) -> list[Format]:
    held, labels = matrix.cells > 0, matrix.labels
    rows = len(held)
    numbered = labels == [str(n + 1) for n in range(rows)] and "item" not in plain(matrix.corner)
    if labels and not numbered:
        if not set(labels) <= set(matrix.columns):
            return [Format.SKILL_MAP]
        if len(labels) > len(set(labels)) or matrix.cells.max() == 2:  # a surmise function
            return [Format.BASIS]
        return [Format.RELATION] if rows == len(matrix.columns) else [Format.SKILL_MAP]
    if matrix.cells.max() == 2:
        return [Format.BASIS]
    distinct = len(np.unique(np.packbits(held, axis=1), axis=0)) == rows
    if not held.any(axis=1).all():
        return [Format.STATES] if distinct else [Format.LOG, Format.STATES]
    square = rows == len(matrix.columns) and held.diagonal().all()
    return (
        [Format.RELATION] * int(square) + [Format.BASIS] * distinct + [Format.SKILL_MAP, Format.LOG]
    )
