"""The exports that are recognised by their headers, and which column holds which field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kst_core.errors import TutorError
from kst_core.files.delimited import plain
from kst_core.wording import some

FIELDS = (
    "learner_id",
    "item_id",
    "skill_id",
    "correct",
    "score",
    "event_id",
    "occurred_at",
    "order",
    "attempt",
    "hinted",
    "dont_know",
    "group",
    "course_id",
)
_TIME_HEADERS = ("timestamp", "time", "date", "datetime", "createdat", "answeredat")


@dataclass(frozen=True)
class Export:
    """One kind of log, and its names for our fields.

    Attributes:
        marks: the headers by which it is known.
        headers: where a field may stand, best first, if not under its own name. Three fields
            are found only in exports: the `step` of an item, `original` (0 on a scaffold), and
            the `skill_code` that stands in for a missing name.
        needs_skill: rows without a skill are not about the course.
        order_is_id: `order` numbers the answers across all exports, so a repeat is a copy.
    """

    name: str
    marks: tuple[str, ...]
    headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    needs_skill: bool = False
    order_is_id: bool = False


NATIVE = Export("a log", ("learner_id",))
_STEPS = Export(
    "a DataShop or Cognitive Tutor export",
    ("Anon Student Id",),
    {
        "learner_id": ("Anon Student Id",),
        "item_id": ("Problem Name",),
        "step": ("Step Name",),
        "skill_id": ("KC (Default)", "KC (SubSkills)", "KC (*"),
        "correct": ("First Attempt", "Correct First Attempt"),
        "occurred_at": ("First Transaction Time", "Step Start Time", "Step End Time"),
    },
    needs_skill=True,
)
_ASSISTMENTS = Export(
    "an ASSISTments export",
    ("user_id", "problem_id", "original"),
    {
        "learner_id": ("user_id",),
        "item_id": ("problem_id",),
        "skill_id": ("skill_name", "skill"),
        "skill_code": ("skill_id",),
        "original": ("original",),
        "order": ("order_id", "problem_log_id"),
        "occurred_at": ("start_time",),
    },
    needs_skill=True,
    order_is_id=True,
)
_ASSISTMENTS_2015 = Export(
    "an ASSISTments 2015 export",
    ("user_id", "sequence_id", "log_id"),
    {
        "learner_id": ("user_id",),
        "item_id": ("qid",),
        "skill_id": ("sequence_id",),
        "order": ("log_id",),
    },
)
_FORGET_SE = replace(
    _ASSISTMENTS_2015,
    name="the FORGET-SE layout",
    marks=(*_ASSISTMENTS_2015.marks, "qid"),
    headers={**_ASSISTMENTS_2015.headers, "order": (), "occurred_at": ("log_id",)},
)
_RESEARCH = Export(
    "a log",
    ("user_id",),
    {
        "learner_id": ("user_id",),
        "item_id": ("problem_id", "question_id"),
        "skill_id": ("skill_name", "skill"),
        "order": ("order_id",),
        "occurred_at": ("timestamp",),
    },
)
_EXPORTS = NATIVE, _STEPS, _ASSISTMENTS, _FORGET_SE, _ASSISTMENTS_2015, _RESEARCH


def match(
    name: str, headers: list[str], chosen: Mapping[str, str]
) -> tuple[Export, dict[str, int]]:
    """The export that the headers show, and each field's column. The user's choices win."""
    present = set(map(plain, headers))
    export = next((e for e in _EXPORTS if present.issuperset(map(plain, e.marks))), NATIVE)
    columns = {}
    for wanted in dict.fromkeys([*FIELDS, *export.headers]):
        if wanted not in chosen:
            options = [*export.headers.get(wanted, ()), wanted]
            if export is _RESEARCH:
                options.insert(0, wanted)
            found = (_find(name, headers, option) for option in options)
            if (column := next((n for n in found if n is not None), None)) is not None:
                columns[wanted] = column
    for wanted, header in chosen.items():
        if wanted not in FIELDS:
            raise TutorError(f"--column: {wanted!r} is not one of {', '.join(FIELDS)}")
        columns.pop({"item_id": "step", "skill_id": "skill_code"}.get(wanted, ""), None)
        if header:
            if (column := _find(name, headers, header)) is None:
                raise TutorError(f"{name} has no column {header!r}; it has {_listed(headers)}")
            columns[wanted] = column
    return export, columns


def require_fields(name: str, headers: list[str], columns: Mapping[str, int]) -> None:
    needed = ("learner_id",), ("item_id", "skill_id"), ("correct", "score")
    if missing := [ways for ways in needed if columns.keys().isdisjoint(ways)]:
        fields = " and no ".join(" or ".join(ways) for ways in missing)
        options = " ".join(f"--column {ways[0]}=HEADER" for ways in missing)
        raise TutorError(f"{name} has no {fields} column; it has {_listed(headers)}. Add {options}")


def remarks(export: Export, headers: list[str], columns: Mapping[str, int]) -> list[str]:
    """What the user should know of how the columns were understood."""
    notes = []
    if export is not NATIVE:
        pairs = (f"{f}={headers[n]}" for f, n in columns.items() if f in FIELDS and f != headers[n])
        notes.append(f"Read as {export.name}: {', '.join(pairs)}")
    if columns.keys().isdisjoint(("order", "occurred_at")):
        notes += [
            f"Rows apply in file order; to sort them add --column occurred_at={header!r}"
            for header in headers
            if plain(header) in _TIME_HEADERS
        ][:1]
    return notes


def _find(name: str, headers: list[str], wanted: str) -> int | None:
    if wanted.endswith("(*"):
        return next((n for n, h in enumerate(headers) if plain(h.partition("(")[0]) == "kc"), None)
    found = [n for n, header in enumerate(headers) if header == wanted] or [
        n for n, header in enumerate(headers) if plain(header) == plain(wanted)
    ]
    if len(found) > 1:
        raise TutorError(f"{name} has {len(found)} columns named {wanted!r}; rename all but one")
    return found[0] if found else None


def _listed(headers: list[str]) -> str:
    return some(list(map(repr, headers)), 30)
