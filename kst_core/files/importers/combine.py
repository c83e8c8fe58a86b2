"""One course from one file, or from several that each give a part of it."""

from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.file import File
from kst_core.files.importers import Format, graph, spaces
from kst_core.files.importers.draft import Draft
from kst_core.files.importers.knowledgespaces import add_knowledgespaces
from kst_core.files.importers.oatutor import PLANS, add_oatutor
from kst_core.files.importers.recognise import recognise, table_in
from kst_core.files.lookalikes import lookalike_notes
from kst_core.files.matrix import Matrix, is_kstio, read_matrix

if TYPE_CHECKING:
    from kst_core.files.logs import Log

_MATRICES = Format.STATES, Format.BASIS, Format.RELATION
_USUAL = Choices()


class Imported(NamedTuple):
    course: Course
    formats: list[Format]
    warnings: list[str]


def import_course(
    paths: Sequence[Path],
    formats: Sequence[Format] = (),
    course_id: str | None = None,
    course_name: str | None = None,
    choices: Choices = _USUAL,
    on_log: Callable[[Log], None] = lambda log: None,
) -> Imported:
    """Combine the files in the order of `Format`, whatever order they are given in.

    Args:
        formats: those of the first files. The others are recognised.
        course_id: by default the first file's name.
        course_name: which course to take, of OATutor's or of a file of statements.
        on_log: gets each log that is read, to tell the user how.
    """
    if len(formats) > len(paths):
        raise TutorError("give at most one --format for each file")
    kinds, files = [], {}
    for path, kind in zip_longest(paths, formats):
        if kind == Format.OATUTOR or path.is_dir() or (not kind and path.name == PLANS):
            kinds.append(Format.OATUTOR)
        else:
            files[path] = File(path, choices.encoding, choices.sheet)
            kinds.append(Format(kind or recognise(files[path])))
    matrices = sum(kind in _MATRICES for kind in kinds)
    if matrices and matrices + kinds.count(Format.PREREQUISITES) > 1:
        raise TutorError("more than one of these files gives the structure; import only one")
    draft = Draft(settings={"id": paths[0].resolve().name.partition(".")[0] or "course"})
    in_order = sorted(zip(kinds, paths, strict=True), key=lambda file: list(Format).index(file[0]))
    for kind, path in in_order:
        match kind:
            case Format.OATUTOR:
                add_oatutor(draft, path, course_name)
            case Format.KNOWLEDGESPACES:
                add_knowledgespaces(draft, path)
            case Format.LOG:
                on_log(_add_log(draft, files[path], choices))
            case Format.STATEMENTS:
                from kst_core.files.importers.statements import add_statements  # slow to import

                on_log(add_statements(draft, files[path], course_name, choices))
            case _:
                closed = Format.NAMES in kinds or Format.OATUTOR in kinds
                _add_table(draft, files[path], kind, closed, choices)
    if not draft.skills:
        raise TutorError(f"{paths[0]} has no rows under its header")
    if course_id:
        draft.settings["id"] = course_id
    course = draft.course()
    if kinds != [Format.LOG]:  # which has its own notes
        draft.warnings += lookalike_notes({"item": list(draft.items), "skill": list(draft.skills)})
    return Imported(course, kinds, draft.warnings + _cycle_warnings(course))


def _cycle_warnings(course: Course) -> list[str]:
    needs = {skill.id: frozenset[str]().union(*skill.clauses) for skill in course.skills}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        from kst_core.kst.summary import cycle_warnings  # it brings numba

        return cycle_warnings(course)
    return []


def _add_log(draft: Draft, file: File, choices: Choices) -> Log:
    from kst_core.files.logs import read_log  # slow to import

    log = read_log(file, **vars(choices))
    skills = sorted({skill for needed in log.skills.values() for skill in needed})
    spaces.add_skill_map(draft, skills, ((item, list(s)) for item, s in log.skills.items()))
    return log


def _add_table(draft: Draft, file: File, kind: Format, closed: bool, choices: Choices) -> None:
    draft.warnings += file.notes
    match kind:
        case Format.NAMES:
            graph.add_names(draft, table_in(file))
        case Format.PREREQUISITES:
            graph.add_edge_list(draft, table_in(file), closed)
        case Format.SKILL_MAP if not is_kstio(file) and graph.is_item_list(table := table_in(file)):
            graph.add_item_list(draft, table, choices.skill_separator)
        case _:
            _add_matrix(draft, read_matrix(file), kind)


def _add_matrix(draft: Draft, matrix: Matrix, kind: Format) -> None:
    columns, sets = matrix.columns, matrix.sets()
    draft.warn("totals and remarks were left out", list(map(repr, matrix.left_out)))
    if kind is Format.STATES:
        spaces.add_states(draft, columns, sets)
    elif kind is Format.BASIS:
        spaces.add_basis(draft, columns, sets)
    elif kind is Format.RELATION:
        if len(sets) != len(columns):
            raise TutorError(f"{matrix.file}: a relation has one row for each column")
        named = matrix.labels and set(matrix.labels) == set(columns)
        rows = zip(matrix.labels if matrix.labels and named else columns, sets, strict=True)
        spaces.add_relation(draft, columns, ((a, b) for a, after in rows for b in after))
    else:
        items = matrix.labels or [str(n + 1) for n in range(len(sets))]
        if "states" in draft.settings and draft.skills.keys().isdisjoint(columns):
            raise TutorError(
                f"the states hold none of the skills in {matrix.file}; import one of the two files"
            )
        spaces.refuse_alternatives(str(matrix.file), zip(items, sets, strict=True))
        spaces.add_skill_map(draft, columns, zip(items, sets, strict=True))
