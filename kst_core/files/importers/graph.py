"""Lists with a header: of prerequisites, of skills and their names, of items and their skills."""

import re
from collections.abc import Iterable

from kst_core.errors import TutorError
from kst_core.files.delimited import SKILL_SEPARATOR, Table, plain, split_skills
from kst_core.files.importers.draft import Draft

_BEFORE = "prerequisite prerequisites prereq prerequisiteid requires dependson before from source"
_AFTER = "item itemid skill skillid topic topicid concept id dependent after to target"
_ITEMS = "item itemid question questionid problem problemid exercise"
_SKILLS = "skill skillid skills skillname kc"
_NAMES = "name title label skillname"


def column(table: Table, headers: str) -> int | None:
    """The first of some headers that the table has."""
    present = [plain(header) for header in table.header]
    return next((present.index(h) for h in headers.split() if h in present), None)


def is_edge_list(table: Table) -> bool:
    return column(table, _BEFORE) is not None


def is_item_list(table: Table) -> bool:
    return None not in (column(table, _ITEMS), column(table, _SKILLS))


def is_name_list(table: Table) -> bool:
    named = len(table.header) == 1 or column(table, _NAMES) is not None
    return named and column(table, _AFTER) is not None


def read_item_list(table: Table) -> list[tuple[str, list[str]]]:
    item, skills = column(table, _ITEMS), column(table, _SKILLS)
    assert item is not None and skills is not None
    return [(cells[item], split_skills(cells[skills])) for _, cells in table.filled_rows()]


def read_edges(table: Table) -> list[tuple[str, str]]:
    """Pairs of a prerequisite and what it leads to. A skill may have "" for none."""
    before, after = column(table, _BEFORE), column(table, _AFTER)
    if before is not None and after is None and len(table.header) == 2:
        after = 1 - before
    if before is None or after is None:
        raise TutorError(
            f"{table.path}, line {table.line}: cannot tell which way the edges point; "
            "name the columns `prerequisite` and `item` in a header"
        )
    rows = [(cells[before], cells[after]) for _, cells in table.filled_rows()]
    listed = {skill for _, skill in rows}
    return [(needed, skill) for cell, skill in rows for needed in _several(cell, listed)]


def _several(cell: str, listed: set[str]) -> list[str]:
    """A cell such as `a; b` holds two prerequisites only if both have rows, and it has none."""
    parts = [part.strip() for part in re.split(f"[,;|]|{SKILL_SEPARATOR}", cell)]
    return parts if cell not in listed and listed.issuperset(parts) else [cell]


def add_names(draft: Draft, table: Table) -> None:
    ids, names, repeated = column(table, _AFTER), column(table, _NAMES), []
    if ids is None:
        raise TutorError(f"{table.path}, line {table.line}: name the column of ids `item` or `id`")
    seen = set()
    for line, cells in table.filled_rows():
        if not (skill := cells[ids]):
            raise TutorError(f"{table.path}, line {line} has no id")
        if skill in seen:
            repeated.append(repr(skill))
        seen.add(skill)
        draft.add_skills([skill])
        if names is not None and cells[names]:
            draft.skills[skill].setdefault("name", cells[names])
    draft.warn("listed more than once, and kept once", repeated)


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
