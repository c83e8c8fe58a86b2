"""Lists with a header: of prerequisites, of skills and their names, of items and their skills."""

import re
from collections import Counter
from collections.abc import Iterable

from kst_core.errors import TutorError
from kst_core.files.delimited import SKILL_SEPARATOR, Row, Table, is_summary, plain
from kst_core.files.importers.draft import Draft
from kst_core.files.importers.spaces import add_skill_map, refuse_alternatives
from kst_core.files.skill_lists import skill_lists

_BEFORE = "prerequisite prerequisites prereq prerequisiteid requires dependson before from source"
_AFTER = "item itemid skill skillid topic topicid concept id dependent after to target"
_NAMED_BY = "name exercise slug node skillname"
_ITEMS = "item itemid question questionid problem problemid exercise"
_SKILLS = "skill skillid skills skillids skillname kc kcs"
_NAMES = "name title label skillname displayname prettydisplayname"
_LEVELS = "level"


def column(table: Table, headers: str, other_than: int | None = None) -> int | None:
    """The first of some headers that the table has."""
    present = [plain(header) if n != other_than else "" for n, header in enumerate(table.header)]
    return next((present.index(h) for h in headers.split() if h in present), None)


def is_edge_list(table: Table) -> bool:
    return column(table, _BEFORE) is not None


def is_item_list(table: Table) -> bool:
    return None not in (column(table, _ITEMS), column(table, _SKILLS))


def is_name_list(table: Table) -> bool:
    named = len(table.header) == 1 or column(table, _NAMES) is not None
    return named and column(table, _AFTER) is not None


def add_item_list(draft: Draft, table: Table, separator: str | None) -> None:
    item, skills = column(table, _ITEMS), column(table, _SKILLS)
    assert item is not None and skills is not None
    rows = [cells for _, cells in _rows(draft, table)]
    lists = skill_lists(str(table.file), {cells[skills] for cells in rows}, separator)
    needs = [(cells[item], lists[cells[skills]]) for cells in rows]
    with_lists = {item for item, needed in needs if len(needed) > 1}
    refuse_alternatives(str(table.file), (pair for pair in needs if pair[0] in with_lists))
    add_skill_map(draft, [], needs)


def add_edge_list(draft: Draft, table: Table, closed: bool) -> None:
    """A row holds a skill, and any number of its prerequisites."""
    before, rows = column(table, _BEFORE), _rows(draft, table)
    after = None if before is None else _skill_column(table, before, rows)
    if before is None or after is None:
        raise TutorError(
            f"{table.file}, line {table.line}: cannot tell which way the edges point; "
            "name the columns `prerequisite` and `item` in a header"
        )
    listed = {cells[after] for _, cells in rows}
    edges = [(one, cells[after]) for _, cells in rows for one in _several(cells[before], listed)]
    add_edges(draft, edges, closed)
    if len(listed) == len(rows) and "" in (cells[before] for _, cells in rows):  # a row per skill
        _describe(draft, table, after, rows)


def add_names(draft: Draft, table: Table) -> None:
    if (ids := column(table, _AFTER)) is None:
        raise TutorError(f"{table.file}, line {table.line}: name the column of ids `item` or `id`")
    rows = _rows(draft, table)
    for line, cells in rows:
        if not cells[ids]:
            raise TutorError(f"{table.file}, line {line} has no id")
    counts = Counter(cells[ids] for _, cells in rows)
    draft.add_skills(counts)
    draft.warn("listed more than once, and kept once", [repr(s) for s in counts if counts[s] > 1])
    _describe(draft, table, ids, rows)


def _describe(draft: Draft, table: Table, ids: int, rows: list[Row]) -> None:
    """Give the skills the names and levels that the table has."""
    for key, headers in ("name", _NAMES), ("level", _LEVELS):
        if (n := column(table, headers, other_than=ids)) is None:
            continue
        given = [
            (cells[ids], cells[n]) for _, cells in rows if cells[n] and cells[ids] in draft.skills
        ]
        if key == "level":
            given = [(skill, level.replace(",", ".")) for skill, level in given]
            if words := [
                repr(text)
                for _, text in given
                if not re.fullmatch(r"(?a)-?\d+(\.\d+)?([eE][-+]?\d+)?", text)
            ]:
                draft.warn("levels were left out, since these are not numbers", words)
                continue
        for skill, value in given:
            draft.skills[skill].setdefault(key, value)


def _rows(draft: Draft, table: Table) -> list[Row]:
    """The filled rows, without a last one that only counts the others."""
    rows = table.filled_rows()
    label, *rest = rows[-1][1] if rows else [""]
    if (
        is_summary(label)
        and plain(label).endswith("total")
        and not re.search(r"[^\W\d]", "".join(rest))
    ):
        draft.warn("totals were left out", [repr(label)])
        return rows[:-1]
    return rows


def _skill_column(table: Table, before: int, rows: list[Row]) -> int | None:
    """Of the columns that could name the skills, the one in which most prerequisites are found."""
    named = (column(table, header) for header in f"{_AFTER} {_NAMED_BY}".split())
    columns = [n for n in named if n is not None]
    if not columns and len(table.header) == 2:
        return 1 - before
    needed = {part.strip() for _, cells in rows for part in (cells[before], *_parts(cells[before]))}
    found = {n: len(needed & {cells[n] for _, cells in rows} - {""}) for n in columns}
    return max(columns, key=found.__getitem__, default=None)


def _several(cell: str, listed: set[str]) -> list[str]:
    """The prerequisites in a cell.

    `a; b` is two only if `a` or `b` is a listed skill, and `a; b` itself is not.
    """
    parts = _parts(cell)
    split = SKILL_SEPARATOR in cell or not parts or not listed.isdisjoint(parts)
    return (parts or [""]) if cell not in listed and split else [cell]


def _parts(cell: str) -> list[str]:
    inner = re.sub(r"[\"']", "", cell[1:-1]) if re.fullmatch(r"\[.*\]", cell) else cell
    return list(filter(None, map(str.strip, re.split(f"[,;|]|{SKILL_SEPARATOR}", inner))))


def add_edges(draft: Draft, edges: Iterable[tuple[str, str]], closed: bool = False) -> None:
    """With `closed`, the draft has all its skills already, and an edge to any other dangles."""
    kept: set[tuple[str, str]] = set()
    dropped: dict[str, list[str]] = {}
    for edge in edges:
        before, after = edge
        ends = [skill for skill in edge if skill]
        if not closed:
            draft.add_skills(ends)
        if any(skill not in draft.skills for skill in ends):
            fault = "dangling edges, to or from a skill that is not listed,"
        elif not after:
            fault = "edges that lead nowhere"
        elif before == after:
            fault = "self-loops"
        elif edge in kept:
            fault = "repeated edges"
        else:
            if before:
                kept.add(edge)
                draft.skills[after].setdefault("requires", []).append(before)
            continue
        if ends:
            dropped.setdefault(fault, []).append(f"{before!r} -> {after!r}")
    for fault, cases in dropped.items():
        draft.warn(f"{fault} were dropped", cases)
