"""Delimited text as people and spreadsheets save it: which separator, and where the header is."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Literal, TextIO

from kst_core.errors import TutorError

Row = tuple[int, list[str]]
"""A row's line number and its cells."""

SKILL_SEPARATOR = "~~"
"""Between the skills of one cell, as DataShop has it."""

JSON_START = re.compile(r'\A(.*\n){0,2}\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
"""Allows two stray lines above, so that the JSON parser is the one to complain of them."""

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 100
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def plain(header: str) -> str:
    """A header without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", header).casefold()


def split_skills(cell: str) -> list[str]:
    names = cell.split(SKILL_SEPARATOR)
    return list(filter(None, map(str.strip, names) if len(names) > 1 else names))


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def is_gzip(path: Path) -> bool:
    return signature(path).startswith(b"\x1f\x8b")


def open_text(path: Path) -> TextIO:
    """Bytes that are not UTF-8 matter only in the cells that are used: see `check_decoded`."""
    if signature(path) in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise TutorError(f"{path} is a workbook or an archive; save the table as CSV")
    if is_gzip(path):
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="")
    return path.open(encoding="utf-8-sig", errors="surrogateescape", newline="")


def opening(path: Path) -> str:
    with open_text(path) as file:
        return file.read(4096)


def check_decoded(path: Path, line: int, cells: Iterable[str]) -> None:
    if _UNDECODED.search("".join(cells)):
        raise TutorError(f"{path}, line {line} is not UTF-8 text; save the file as UTF-8")


@dataclass(frozen=True)
class Table:
    """A file of delimited text, and how to read it.

    Attributes:
        line: the header's line. Whatever stands above it is a title.
        quoted: false for the exports that separate by tabs and treat quotes as ordinary text.
    """

    path: Path
    separator: str
    quoted: bool
    line: int
    header: list[str]

    def rows(self) -> Iterator[Row]:
        """The rows under the header that are not empty lines, each as wide as the header."""
        width = len(self.header)
        with open_text(self.path) as file:
            lines = islice(file, self.line, None)
            reader = _reader(lines, self.separator, self.quoted, strict=True)
            line = self.line + 1
            try:
                for cells in reader:
                    if "".join(cells[width:]).strip():
                        raise TutorError(
                            f"{self.path}, line {line} has more cells than the header's {width}; "
                            f"put quotes around a value that holds {self.separator!r}"
                        )
                    if cells and not self._is_header(cells):
                        yield line, cells[:width] + [""] * (width - len(cells))
                    line = self.line + reader.line_num + 1
            except csv.Error as error:
                raise TutorError(
                    f"{self.path}, line {line}: {error}; check the quotes on that line"
                ) from None

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined end to end repeat it. A row of digits is never taken for it."""
        if cells[0].lstrip("\ufeff").strip('" ') != self.header[0]:
            return False
        return [c.strip() for c in cells[1:]] == self.header[1:] and not self.header[-1].isdigit()

    def filled_rows(self) -> list[Row]:
        """The rows that hold something, without the spaces around their cells."""
        rows = []
        for line, cells in self.rows():
            check_decoded(self.path, line, cells)
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((line, stripped))
        return rows


def find_table(path: Path) -> Table:
    with open_text(path) as file:
        sample = list(islice(file, _SAMPLE_LINES))
    separator = max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))
    quoted = separator != "\t" or not any(map(_has_stray_quote, sample))
    rows = _sample_rows(sample, separator, quoted)
    if not rows:
        raise TutorError(f"{path} is empty")
    width = median_low(_reach(cells) for _, cells in rows[len(rows) // 2 :])
    line, header = next((row for row in rows if _could_be_header(row[1], width)), rows[0])
    check_decoded(path, line, header)
    return Table(path, separator, quoted, line, header)


def _reader(
    lines: Iterable[str], separator: str, quoted: bool, strict: bool = False
) -> "csv.Reader":  # type: ignore[name-defined]
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _sample_rows(sample: list[str], separator: str, quoted: bool = True) -> list[Row]:
    reader, rows = _reader(sample, separator, quoted), []
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((reader.line_num, stripped))
    except csv.Error:  # reported with its line when the rows are read
        pass
    return rows


def _regularity(sample: list[str], separator: str) -> tuple[int, int]:
    """How many rows the separator cuts into the same number of cells, and that number."""
    widths = Counter(len(cells) for _, cells in _sample_rows(sample, separator))
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))


def _has_stray_quote(line: str) -> bool:
    cells = line.rstrip("\r\n").split("\t")
    return any(c.startswith('"') and c.count('"') % 2 == 0 and not c.endswith('"') for c in cells)


def _reach(cells: list[str]) -> int:
    return max(n for n, cell in enumerate(cells, 1) if cell)


def _could_be_header(cells: list[str], width: int) -> bool:
    """A header spans the data, though it may leave a few columns unnamed. A title does not."""
    comment = cells[0].startswith("# ") or cells[0].lower().startswith("sep=")
    return not comment and _reach(cells) >= width and 2 * sum(map(bool, cells)) >= width
