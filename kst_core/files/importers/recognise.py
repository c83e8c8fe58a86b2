"""Telling which format a file is in."""

import re
from pathlib import Path

import numpy as np

from kst_core.errors import TutorError
from kst_core.files.delimited import JSON_START, Table, find_table, opening, plain, signature
from kst_core.files.importers import Format, graph
from kst_core.files.importers.oatutor import PLANS
from kst_core.files.matrix import Matrix, is_kstio, read_matrix

_LEARNERS = "learnerid userid anonstudentid studentid student learner person correct"
_WORDS = {
    Format.STATES: {"states", "space", "structure"},
    Format.BASIS: {"basis", "base"},
    Format.RELATION: {"relation"},
    Format.SKILL_MAP: {"skills", "skillmap", "qmatrix", "q"},
    Format.LOG: {"data", "responses", "answers"},
}


def recognise(path: Path) -> Format:
    if path.is_dir() or path.name == PLANS:
        return Format.OATUTOR
    if signature(path) == b"PAR1":
        return Format.LOG
    if JSON_START.search(start := opening(path)):
        return Format.LOG if re.search(r'"(correct|score)"\s*:', start) else Format.KNOWLEDGESPACES
    if not is_kstio(path) and (found := _by_header(find_table(path))):
        return found
    try:
        matrix = read_matrix(path)
    except TutorError as error:
        raise TutorError(f"{error}. If the file is not a matrix, give its --format") from None
    return _by_content(matrix)


def _by_header(table: Table) -> Format | None:
    if graph.column(table, _LEARNERS) is not None:
        return Format.LOG
    if graph.is_edge_list(table):
        return Format.PREREQUISITES
    if graph.is_item_list(table):
        return Format.SKILL_MAP
    if graph.is_name_list(table):
        return Format.NAMES
    if len(table.header) == 2 and not any(cells[1] in "01" for _, cells in table.filled_rows()):
        return Format.PREREQUISITES
    return None


def _by_content(matrix: Matrix) -> Format:
    """Where the digits allow several readings, a word in the file's name may settle it."""
    if stated := [kind for kind, words in _WORDS.items() if matrix.kind in words]:
        return stated[0]
    possible = _possible(matrix)
    words = set(re.split(r"[\W_]+", matrix.path.name.lower()))
    named = [kind for kind in possible if words & _WORDS[kind]]
    if len(possible) == 1 or len(named) == 1:
        return (named or possible)[0]
    options = " or ".join(f"--format {kind}" for kind in possible)
    raise TutorError(f"{matrix.path} could be read in more than one way; add {options}")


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
