"""Matrices of digits: delimited, or in the `matrix`, `kst` and `srbt` formats of R's kstIO."""

import io
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kst_core import limits
from kst_core.errors import TutorError
from kst_core.files.delimited import Row, find_table, is_summary, plain
from kst_core.files.file import File

_MARKS = {"": 0, "false": 0, "no": 0, "x": 1, "true": 1, "yes": 1}
_BOOKKEEPING = "statesize", "stateid"  # as the knowledgespaces package writes states
_SRBT = re.compile(r"#\s*SRBT\s+v\S+\s+(\w+)\s*(\w*)", re.IGNORECASE)


@dataclass(frozen=True)
class Matrix:
    """A table of digits under named columns.

    Attributes:
        cells: (rows, columns) of 0, 1 and 2.
        labels: each row's name, where the first column holds them, under the header `corner`.
        kind: what an SRBT header says that it holds.
        left_out: the labels of the totals, and of the columns of remarks.
    """

    file: File
    columns: list[str]
    cells: NDArray[np.uint8]
    labels: list[str] | None = None
    corner: str = ""
    kind: str | None = None
    left_out: tuple[str, ...] = ()

    def sets(self) -> list[list[str]]:
        """For each row, the columns that it holds."""
        names = np.array(self.columns, object)
        return [names[row].tolist() for row in self.cells > 0]


def is_kstio(file: File) -> bool:
    """Whether the file starts with bare digits, which leave no room for a header."""
    start = "".join(islice(io.StringIO(file.opening, None), 5))
    return bool(_SRBT.search(start) or re.fullmatch(r"\s*\d[\d\s]*", start.replace("\t", "|")))


def read_matrix(file: File) -> Matrix:
    return _read_kstio(file) if is_kstio(file) else _read_delimited(file)


def _read_kstio(file: File) -> Matrix:
    with file.open() as text:
        lines = [(n, line.strip()) for n, line in enumerate(text, 1) if line.strip()]
    header = next(filter(None, (_SRBT.match(line) for _, line in lines[:5])), None)
    if header and header[2].lower() == "binary":
        raise TutorError(f"{file} is binary SRBT; write it as ASCII")
    kind = header[1].lower() if header else None
    rows = [(n, "".join(line.split())) for n, line in lines if not line.startswith("#")]
    if not rows:
        raise TutorError(f"{file} has no rows")

    counted = header is not None or not all(len(text) == len(rows[0][1]) for _, text in rows[:3])
    counts = 1 if kind == "relation" else 2 if counted else 0
    if counts == 2 and not header and (len(rows[0][1]) > 5 or rows[0][1].startswith("0")):
        counts = 0  # a bare matrix with a faulty row, which is named below
    sizes, rows = [text for _, text in rows[:counts]], rows[counts:]
    if not rows or not all(size.isdecimal() for size in sizes):
        raise TutorError(f"{file} should give the number of items and of rows, and then the rows")
    width = int(sizes[0]) if sizes else len(rows[0][1])
    if width > limits.SKILLS:
        raise TutorError(f"{file} has {width:,} items; the limit is {limits.SKILLS:,}")
    cells = _digits(file, [(n, list(text)) for n, text in rows], _letters(width))
    if sizes and int(sizes[-1]) != len(rows):
        raise TutorError(f"{file} announces {sizes[-1]} rows but has {len(rows)}")
    return Matrix(file, _letters(width), cells, kind=kind)


def _read_delimited(file: File) -> Matrix:
    table = find_table(file)
    header, rows = table.header, table.filled_rows()
    if set(header) <= {"0", "1", "2"} and ("0" in header or len(set(header)) < len(header)):
        header, rows = _letters(len(header)), [(table.line, header), *rows]
    if not rows:
        raise TutorError(f"{file} has no rows under its header")
    wanted = [
        n
        for n, name in enumerate(header)
        if plain(name) not in _BOOKKEEPING and (name or any(cells[n] for _, cells in rows))
    ]
    named = next((n for n in wanted if plain(header[n]) in ("", "item", "itemid")), None)
    first = [_digit(cells[wanted[0]]) for _, cells in rows]
    if named is None and 2 * first.count(None) >= len(first):
        named = wanted[0]
    wanted = [n for n in wanted if n != named]
    remarks = [n for n in wanted if all(_digit(row[n]) is None for _, row in rows if row[n])]
    remarks = [n for n in remarks if any(row[n][:1].isalpha() for _, row in rows)]
    left_out = [header[n] for n in remarks if 2 * len(remarks) < len(wanted)]
    wanted = [n for n in wanted if header[n] not in left_out]
    if wanted and _is_total(header[wanted[-1]], [[row[n] for n in wanted] for _, row in rows]):
        left_out.append(header[wanted.pop()])
    label = rows[-1][1][named or 0]
    down = [[row[n] for _, row in rows] for n in wanted if n != (named or 0)]
    if label not in header and _is_total(label, down):
        left_out.append(label)
        rows.pop()
    columns = [header[n] for n in wanted]
    if not columns or not all(columns) or len(set(columns)) < len(columns):
        raise TutorError(f"{file}, line {table.line}: every column needs a name of its own")
    cells = _digits(file, [(line, [row[n] for n in wanted]) for line, row in rows], columns)
    if named is None:
        return Matrix(file, columns, cells, left_out=tuple(left_out))
    labels, spelled = [row[named] for _, row in rows], {name.casefold(): name for name in columns}
    if len(spelled) == len(columns) and {label.casefold() for label in labels} == spelled.keys():
        labels = [spelled[label.casefold()] for label in labels]
    return Matrix(file, columns, cells, labels, header[named], left_out=tuple(left_out))


def _is_total(label: str, lines: list[list[str]]) -> bool:
    """Whether the last cell of each line sums up the others. `sum` can also be a skill's name."""
    if not is_summary(label):
        return False
    sums = [(_digit(line[-1]), sum(_digit(cell) or 0 for cell in line[:-1])) for line in lines]
    return any(last is None for last, _ in sums) or all(last == rest for last, rest in sums)


def _digits(file: File, rows: list[Row], columns: list[str]) -> NDArray[np.uint8]:
    digits, width = bytearray(), len(columns)
    for line, cells in rows:
        if len(cells) != width:
            raise TutorError(f"{file}, line {line} has {len(cells)} cells instead of {width}")
        row: list[Any] = list(map(_digit, cells))
        if None in row:
            n = row.index(None)
            raise TutorError(
                f"{file}, line {line}, column {columns[n]!r}: {cells[n]!r} is not 0 or 1"
            )
        digits.extend(row)
    return np.frombuffer(digits, np.uint8).reshape(len(rows), width)


@lru_cache
def _digit(text: str) -> int | None:
    try:
        return (0, 1, 2).index(float(text.replace(",", ".")))
    except ValueError:
        return _MARKS.get(text.lower())


def _letters(count: int) -> list[str]:
    """The names that kstIO gives to unnamed items: a to z, a.1 to z.1, and so on."""
    return [ascii_lowercase[n % 26] + (f".{n // 26}" if n >= 26 else "") for n in range(count)]
