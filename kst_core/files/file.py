"""A file that a user gives us, as text: it may be a pipe, gzipped, or a sheet of a workbook."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, cast

import chardet

from kst_core.errors import TutorError
from kst_core.wording import some

_ENCODINGS = (  # those in which spreadsheets save text
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
_SAMPLE_BYTES = 2**24
_WORKBOOKS = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_JSON = re.compile(r'\A(.*\n){0,2}\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')  # two stray lines may lead


class File:
    """Can be opened any number of times.

    Attributes:
        content: where the bytes are. Those of a pipe, and a sheet as CSV, are kept in memory.
    """

    def __init__(self, path: Path, encoding: str | None = None, sheet: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.content: Path | bytes = path.absolute() if path.is_file() else path.read_bytes()
        with self._bytes(unzip=False) as file:
            self._signature = file.read(4)
        if self._signature in _WORKBOOKS:
            self.content, self._encoding = self._sheet(sheet), "utf-8"

    def __str__(self) -> str:
        return str(self.path)

    def holding(self, text: bytes) -> File:
        """The same file, once its content has been made UTF-8 text of another form."""
        other = File.__new__(File)
        other.path, other.content, other._encoding, other._signature = self.path, text, "utf-8", b""
        return other

    @property
    def is_parquet(self) -> bool:
        return self._signature == b"PAR1"

    @property
    def is_json(self) -> bool:
        return not self.is_parquet and bool(_JSON.search(self.opening))

    @cached_property
    def encoding(self) -> str:
        name = self._encoding
        if not name:
            with self._bytes() as file:
                sample = file.read(_SAMPLE_BYTES)
            found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)
            name = found["encoding"]
        return "utf-8" if not name or re.fullmatch("(?i)ascii|utf.?8(.sig)?", name) else name

    @property
    def notes(self) -> list[str]:
        """What the user should know of how it became text."""
        if self.is_parquet or self._encoding or self.encoding.lower().startswith("utf"):
            return []
        return [f"Took {self} for {self.encoding} text; if names look wrong, add --encoding"]

    @cached_property
    def opening(self) -> str:
        with self.open() as file:
            return file.read(2**16)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Bytes that are not text matter only in the cells that are used: see `check_decoded`."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self._bytes() as file:
            try:
                text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
            except LookupError:
                raise TutorError(f"--encoding: {encoding!r} is unknown; try cp1252") from None
            with text:
                yield text

    def check_decoded(self, line: int, cells: Iterable[str]) -> None:
        if found := _UNDECODED.search("".join(cells)):
            fault = "holds a NUL, so it is not" if found[0] == "\0" else "is not"
            raise TutorError(
                f"{self}, line {line} {fault} {self.encoding} text; name its --encoding, such as "
                "cp1252, or save it as UTF-8"
            )

    @contextmanager
    def _bytes(self, unzip: bool = True) -> Iterator[IO[bytes]]:
        content = self.content
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            zipped = unzip and self._signature.startswith(b"\x1f\x8b")
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
            except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
                raise TutorError(f"cannot read {self}: {error}") from None

    def _sheet(self, wanted: str | None) -> bytes:
        import fastexcel
        import polars as pl

        try:
            with self._bytes() as file:
                book = fastexcel.read_excel(file.read())
            sheets = {
                name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                for name in book.sheet_names
            }
        except fastexcel.FastExcelError:
            raise TutorError(
                f"{self} is an archive, or a workbook that is damaged or locked; unpack it, or "
                "save the table as CSV"
            ) from None
        filled = [n for n, sheet in sheets.items() if sheet.height and sheet.visible == "visible"]
        tables = [n for n in filled if sheets[n].height > 1 and sheets[n].width > 1] or filled
        chosen = [n for n in sheets if n.casefold() == wanted.casefold()] if wanted else tables
        if not filled:
            raise TutorError(f"{self} is empty")
        if len(chosen) != 1:
            names = some(list(map(repr, filled)), 20)
            raise TutorError(f"{self} has the sheets {names}; choose one with --sheet NAME")
        frame = pl.DataFrame(sheets[chosen[0]])
        return frame.write_csv(include_header=False, quote_style="always").encode()
