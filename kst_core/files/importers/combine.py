"""One course from one file, or from several that each give a part of it."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.files.delimited import find_table
from kst_core.files.importers import Format, graph, spaces
from kst_core.files.importers.draft import Draft
from kst_core.files.importers.knowledgespaces import add_knowledgespaces
from kst_core.files.importers.oatutor import add_oatutor
from kst_core.files.importers.recognise import recognise
from kst_core.files.logs import Log, read_log
from kst_core.files.matrix import Matrix, is_kstio, read_matrix
from kst_core.kst.summary import cycle_warnings

_MATRICES = Format.STATES, Format.BASIS, Format.RELATION


class Imported(NamedTuple):
    course: Course
    formats: list[Format]
    warnings: list[str]


def import_course(
    paths: Sequence[Path],
    formats: Sequence[Format] = (),
    course_id: str | None = None,
    course_name: str | None = None,
    log_reader: Callable[[Path], Log] = read_log,
) -> Imported:
    """Combine the files in the order of `Format`, whatever order they are given in.

    Args:
        formats: those of the first files. The others are recognised.
        course_id: by default the first file's name.
        course_name: which of OATutor's courses to take.
    """
    if len(formats) > len(paths):
        raise TutorError("give at most one --format for each file")
    kinds = [Format(kind or recognise(path)) for path, kind in zip_longest(paths, formats)]
    matrices = sum(kind in _MATRICES for kind in kinds)
    if matrices and matrices + kinds.count(Format.PREREQUISITES) > 1:
        raise TutorError("more than one of these files gives the structure; import only one")
    draft = Draft(settings={"id": paths[0].resolve().name.partition(".")[0] or "course"})
    files = sorted(zip(kinds, paths, strict=True), key=lambda file: list(Format).index(file[0]))
    for kind, path in files:
        match kind:
            case Format.NAMES:
                graph.add_names(draft, find_table(path))
            case Format.OATUTOR:
                add_oatutor(draft, path, course_name)
            case Format.PREREQUISITES:
                closed = Format.NAMES in kinds or Format.OATUTOR in kinds
                graph.add_edges(draft, graph.read_edges(find_table(path)), closed)
            case Format.KNOWLEDGESPACES:
                add_knowledgespaces(draft, path)
            case Format.LOG:
                needs = log_reader(path).skills
                skills = sorted({skill for needed in needs.values() for skill in needed})
                spaces.add_skill_map(draft, skills, ((i, list(s)) for i, s in needs.items()))
            case Format.SKILL_MAP if not is_kstio(path) and graph.is_item_list(find_table(path)):
                spaces.add_skill_map(draft, [], graph.read_item_list(find_table(path)))
            case _:
                _add_matrix(draft, read_matrix(path), kind)
    if not draft.skills:
        raise TutorError(f"{paths[0]} has no rows under its header")
    if course_id:
        draft.settings["id"] = course_id
    course = draft.course()
    return Imported(course, kinds, draft.warnings + cycle_warnings(course))


def _add_matrix(draft: Draft, matrix: Matrix, kind: Format) -> None:
    columns, sets = matrix.columns, matrix.sets()
    if kind is Format.STATES:
        spaces.add_states(draft, columns, sets)
    elif kind is Format.BASIS:
        spaces.add_basis(draft, columns, sets)
    elif kind is Format.RELATION:
        if len(sets) != len(columns):
            raise TutorError(f"{matrix.path}: a relation has one row for each column")
        named = matrix.labels and set(matrix.labels) == set(columns)
        rows = zip(matrix.labels if matrix.labels and named else columns, sets, strict=True)
        spaces.add_relation(draft, columns, ((a, b) for a, after in rows for b in after))
    else:
        items = matrix.labels or [str(n + 1) for n in range(len(sets))]
        if "states" in draft.settings and draft.skills.keys().isdisjoint(columns):
            raise TutorError(
                f"the states hold none of the skills in {matrix.path}; import one of the two files"
            )
        spaces.add_skill_map(draft, columns, zip(items, sets, strict=True))
