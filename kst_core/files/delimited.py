"""Delimited text as people and spreadsheets save it: which separator, and where the header is."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import TYPE_CHECKING, Literal

from kst_core.errors import TutorError

if TYPE_CHECKING:
    from kst_core.files.file import File

Row = tuple[int, list[str]]
"""A row's line number and its cells."""

SKILL_SEPARATOR = "~~"
"""Between the skills of one cell, as DataShop has it."""

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 100
_SUMMARY = re.compile(
    "(overall|group|class|column|item|grand)?(total|sum|average|avg|mean)s?(score|correct)?"
    "|median|stdev|standarddeviation|(percent|number)?correct|pvalue|gesamt|summe|mittelwert"
    "|(gesamt)?durchschnitt|moyenne(globale)?|promedio(general)?|gemiddelde"
)


def plain(header: str) -> str:
    """A header without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", header).casefold()


def is_summary(label: str) -> bool:
    """Whether a row's label says that it sums up the others."""
    return bool(_SUMMARY.fullmatch(plain(label)))


def split_skills(cell: str) -> list[str]:
    names = cell.split(SKILL_SEPARATOR)
    return list(filter(None, map(str.strip, names) if len(names) > 1 else names))


@dataclass(frozen=True)
class Table:
    """A file of delimited text, and how to read it.

    Attributes:
        line: the header's line. Whatever stands above it is a title.
        quoted: false for the exports that separate by tabs and treat quotes as ordinary text.
    """

    file: File
    separator: str
    quoted: bool
    line: int
    header: list[str]

    def rows(self) -> Iterator[Row]:
        """The rows under the header, each as wide as it. A repeated header is an empty row."""
        width = len(self.header)
        with self.file.open() as file:
            lines = islice(file, self.line, None)
            reader = _reader(lines, self.separator, self.quoted, strict=True)
            line = self.line + 1
            try:
                for cells in reader:
                    if "".join(cells[width:]).strip():
                        raise TutorError(
                            f"{self.file}, line {line} has more cells than the header's {width}; "
                            f"put quotes around a value that holds {self.separator!r}"
                        )
                    kept = [] if _is_blank(cells) or self._is_header(cells) else cells[:width]
                    yield line, kept + [""] * (width - len(kept))
                    line = self.line + reader.line_num + 1
            except csv.Error as error:
                raise TutorError(
                    f"{self.file}, line {line}: {error}; check the quotes on that line"
                ) from None

    def _is_header(self, cells: list[str]) -> bool:
        """Whether a row repeats the header, as in files that were joined. Digits never do."""
        if cells[0].lstrip("\ufeff").strip('" ') != self.header[0]:
            return False
        return [c.strip() for c in cells[1:]] == self.header[1:] and not self.header[-1].isdigit()

    def filled_rows(self) -> list[Row]:
        """The rows that hold something, without the spaces around their cells."""
        rows = []
        for line, cells in self.rows():
            self.file.check_decoded(line, cells)
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((line, stripped))
        return rows


def find_table(file: File) -> Table:
    with file.open() as text:
        sample = list(islice(text, _SAMPLE_LINES))
    separator = max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))
    quoted = separator != "\t" or not any(map(_has_stray_quote, sample))
    rows = _sample_rows(sample, separator, quoted)
    if not rows:
        raise TutorError(f"{file} is empty")
    width = median_low(_filled_width(cells) for _, cells in rows[len(rows) // 2 :])
    at = next((n for n, row in enumerate(rows) if _could_be_header(row[1], width)), 0)
    line, header = rows[at + _names_groups([cells for _, cells in rows[at:]])]
    file.check_decoded(line, header)
    return Table(file, separator, quoted, line, header)


def _reader(lines: Iterable[str], separator: str, quoted: bool, strict: bool = False) -> csv.Reader:  # type: ignore[name-defined]
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _sample_rows(sample: list[str], separator: str, quoted: bool = True) -> list[Row]:
    reader, rows = _reader(sample, separator, quoted), []
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]) and not _is_blank(cells):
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


def _is_blank(cells: list[str]) -> bool:
    """An empty line, or the fence of text that was copied from Markdown."""
    return not cells or (len(cells) == 1 and cells[0].startswith("```"))


def _names_groups(rows: list[list[str]]) -> bool:
    """Whether the first row only names groups of the columns that the second names."""
    if len(rows) < 3 or 3 * rows[0][1:].count("") < len(rows[0]):
        return False
    names = rows[1]
    numbers_below = any(cell[:1].isdigit() for cell in rows[2])
    return (
        numbers_below and all(name[:1].isalpha() for name in names) and len(names) >= len(rows[0])
    )


def _filled_width(cells: list[str]) -> int:
    return max(n for n, cell in enumerate(cells, 1) if cell)


def _could_be_header(cells: list[str], width: int) -> bool:
    """A header spans the data, though it may leave a few columns unnamed. A title does not."""
    comment = cells[0].startswith("# ") or cells[0].lower().startswith("sep=")
    return not comment and _filled_width(cells) >= width and 2 * sum(map(bool, cells)) >= width
