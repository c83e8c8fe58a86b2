"""Cells that name several skills."""

import re
from collections.abc import Collection

from kst_core.errors import TutorError
from kst_core.files.delimited import split_skills

_NAME = r"""\s*(\d+|"[^"]*"|'[^']*')\s*"""
_LIST = re.compile(rf"\[{_NAME}(,{_NAME})*\]")
_SEPARATORS = {";": ";", "|": r"\|", ",": ",", "_": r"(?<=\d)_(?=\d)", " ": r"(?<=\d) (?=\d)"}


def skill_lists(source: str, cells: Collection[str], separator: str | None) -> dict[str, list[str]]:
    """The skills of each of a column's distinct cells.

    `~~` always separates, and so does a list such as `["a", "b"]`. Any other separator could be
    part of a name. Unless the user gives it, it separates only if the parts also stand alone.
    """
    lists = {cell: _listed(cell) or split_skills(cell) * (cell != "[]") for cell in cells}
    names = {name for listed in lists.values() for name in listed}
    pattern = re.escape(separator) if separator else _separator(source, names)
    if pattern:
        return {
            c: [part for n in listed for part in _parts(pattern, n)] for c, listed in lists.items()
        }
    return lists


def _listed(cell: str) -> list[str]:
    if not cell.startswith("[") or not _LIST.fullmatch(cell):
        return []
    return ["".join(groups) for groups in re.findall(r""""([^"]*)"|'([^']*)'|(\d+)""", cell)]


def _parts(pattern: str, name: str) -> list[str]:
    return list(filter(None, map(str.strip, re.split(pattern, name))))


def _separator(source: str, names: set[str]) -> str | None:
    for mark, pattern in _SEPARATORS.items():
        split = {n: own for n in names if mark in n and len(own := _parts(pattern, n)) > 1}
        parts = {part for listed in split.values() for part in listed}
        if not split or (mark in "_ " and not all(map(str.isdecimal, parts))):
            continue
        bare = not any(re.search(r"[\s(\[{]", part) for part in parts)
        if parts <= names or (parts & names and (mark in ";|" or bare) and mark != "_"):
            return pattern
        if (parts & names and mark != ",") or (bare and mark in ";|"):
            raise TutorError(
                f"{source}: {min(split)!r} could be one skill or several. For several add "
                f"--skill-separator {mark!r}, and for one --skill-separator '~~'"
            )
    return None
