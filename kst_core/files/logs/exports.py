"""Which column holds which field: by its own name, an export's name for it, or a usual one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kst_core.errors import TutorError
from kst_core.files.delimited import plain
from kst_core.files.logs import cells
from kst_core.files.logs.source import Source
from kst_core.files.logs.times import are_dates
from kst_core.wording import some

FIELDS = (
    *("learner_id", "item_id", "skill_id", "correct", "score", "max_score", "event_id"),
    *("occurred_at", "order", "attempt", "hinted", "dont_know", "group", "course_id"),
)
Fields = dict[str, list[int]]
"""The columns of each field. Skills can have several, as can a date with its clock."""

_WHO = "(learner|user|student|pupil|person|participant|subject)"
_POINTS = "(score|points?|marks?|grade)"
_WHEN = "(at|on|time|date|timestamp|datetime)?(utc)?"
_ONE_OF_SEVERAL = r"(skill|kc)(id)?\d+"
_USUAL = {  # patterns of plain headers, best first
    "learner_id": (f"{_WHO}id", "learner|user|student|pupil", "username", "email(address)?"),
    "item_id": (
        *("problemid", "questionid", "(exercise|task|content)id|qid"),
        *("item(name)?", "(question|problem|exercise|task)(name|no|number)?"),
    ),
    "skill_id": (
        *(
            "skillname",
            "skill",
            "skill(ids|names|s)",
            "(skill|kc|knowledgecomponent)(id|name|label|code|tag)?s?",
        ),
        "(concept|topic|competency|standard|objective)(id|name)?s?|tags",
        _ONE_OF_SEVERAL,
    ),
    "correct": ("(is|was|answered)correct(ly)?|correctness|success",),
    "score": (f"(earned|raw)?{_POINTS}(earned|awarded)?|earned", "result|outcome"),
    "max_score": (
        f"(max|maximum|possible|full){_POINTS}?|{_POINTS}?(max|maximum|possible|available|outof)",
    ),
    "order": ("orderid",),
    "occurred_at": (
        f"(date|time)?(submitted|submit|submission|answered|answer|completed|finished|end){_WHEN}",
        f"timestamp(ms|utc)?|datetime|ts|when|(created|event|logged){_WHEN}",
        *("date", "time", f"(started|start){_WHEN}"),
    ),
    "attempt": ("(attempt|try)(n|no|nr|num|number|index)?",),
    "hinted": ("(used|n|num)?hints?(used|count|taken)?",),
}
_PARTS = {"item_id": ("step", "unit"), "skill_id": ("skill_code",)}


@dataclass(frozen=True)
class Export:
    """One kind of log, and its names for our fields.

    Attributes:
        marks: the headers by which it is known. Other logs' fields are found by their usual names.
        headers: where a field may stand, best first; `*` is any text. Some fields are found only
            in exports: the `step` and `unit` of an item, `original` (0 on a scaffold), the
            `skill_code` behind a name, and the `sample` that a row was exported for.
        needs_skill: rows without a skill are not about the course.
        order_is_id: `order` numbers the answers across all exports, so a repeat is a copy.
    """

    name: str
    marks: tuple[str, ...] = ()
    headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    needs_skill: bool = False
    order_is_id: bool = False


PLAIN = Export("a log")
_DATASHOP = Export(
    "a DataShop or Cognitive Tutor export",
    ("Anon Student Id",),
    {
        "learner_id": ("Anon Student Id",),
        "unit": ("Problem Hierarchy", "Level (*"),
        "item_id": ("Problem Name",),
        "step": ("Step Name",),
        "skill_id": ("KC (Default)", "KC (SubSkills)", "KC (*"),
        "correct": ("First Attempt", "Correct First Attempt", "Outcome"),
        "attempt": ("Attempt At Step",),
        "occurred_at": ("First Transaction Time", "Step Start Time", "Step End Time", "Time"),
        "sample": ("Sample", "Sample Name"),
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
    {"learner_id": ("user_id",), "skill_id": ("sequence_id",), "order": ("log_id",)},
)
_FORGET_SE = replace(
    _ASSISTMENTS_2015,
    name="the FORGET-SE layout",
    marks=(*_ASSISTMENTS_2015.marks, "qid"),
    headers={**_ASSISTMENTS_2015.headers, "item_id": ("qid",), "order": ()}
    | {"occurred_at": ("log_id",)},
)


def match(source: Source, chosen: Mapping[str, str]) -> tuple[Export, Fields]:
    """The export that the headers show, and each field's columns. The user's choices win."""
    present = set(map(plain, source.headers))
    exports = (
        () if "learnerid" in present else (_DATASHOP, _ASSISTMENTS, _FORGET_SE, _ASSISTMENTS_2015)
    )
    export = next((e for e in exports if present.issuperset(map(plain, e.marks))), PLAIN)
    if unknown := chosen.keys() - FIELDS:
        raise TutorError(f"--column: {min(unknown)!r} is not one of {', '.join(FIELDS)}")
    fields = {name: _find(source, header, name) for name, header in chosen.items() if header}
    if absent := [chosen[name] for name in fields if not fields[name]]:
        raise TutorError(f"{source.name} has no column {absent[0]!r}; it has {_listed(source)}")
    settled = {*chosen, *(part for name in chosen for part in _PARTS.get(name, ()))}
    for name in dict.fromkeys([*FIELDS, *export.headers]):
        if name not in settled:
            options = [*export.headers.get(name, ()), *[name] * (name in FIELDS)]
            if found := next(filter(None, (_find(source, o, name) for o in options)), None):
                fields[name] = found
    for name in _USUAL if export is PLAIN else ():
        wanted = name not in settled | fields.keys() and _is_wanted(name, fields, present)
        if wanted and (found := usual(source, name, fields)):
            fields[name] = found
    return export, fields


def usual(source: Source, name: str, fields: Fields) -> list[int]:
    """The free column with the best of the usual headers for a field. Two as good are refused."""
    taken = {n for columns in fields.values() for n in columns}
    free = {n: plain(header) for n, header in enumerate(source.headers) if n not in taken}
    for pattern in _USUAL[name]:
        found = [n for n in free if re.fullmatch(pattern, free[n]) and _fits(source, name, n)]
        if len(found) > 1 and pattern != _ONE_OF_SEVERAL:
            options = " or ".join(option(name, source.headers[n]) for n in found)
            raise TutorError(
                f"{source.name} has several columns that could be {name}; add {options}"
            )
        if found and name == "occurred_at" and ":" not in "".join(source.sample[found[0]]):
            clocks = (
                n for n in free if "time" in free[n] and _all(source, n, r"\d\d?:\d\d.{0,10}")
            )
            return found + [n for n in clocks if free[n] == free[found[0]].replace("date", "time")]
        if found:
            return found
    return []


def require_fields(source: Source, fields: Fields) -> None:
    needed = ("learner_id",), ("item_id", "skill_id"), ("correct", "score")
    if missing := [ways for ways in needed if fields.keys().isdisjoint(ways)]:
        names = " and no ".join(" or ".join(ways) for ways in missing)
        options = " ".join(f"--column {ways[0]}=HEADER" for ways in missing)
        raise TutorError(
            f"{source.name} has no {names} column; it has {_listed(source)}. Add {options}, or "
            "for a matrix with a column for each item, --items"
        )


def option(name: str, header: str) -> str:
    """The option that maps a field to a header, as it is typed."""
    pair = f"{name}={header}"
    return f"--column {pair if re.fullmatch(r'[A-Za-z0-9_=]+', pair) else repr(pair)}"


def _is_wanted(name: str, fields: Fields, present: set[str]) -> bool:
    """Whether to look for a field by its usual names. They never compete with our own names."""
    if name in ("correct", "score"):
        return fields.keys().isdisjoint(("correct", "score"))
    if name == "order":
        return "occurred_at" not in fields or "learnerid" not in present
    if name == "occurred_at":
        return "order" not in fields or ("learnerid" not in present and "timestamp" in present)
    return name != "max_score" or "score" in fields


def _fits(source: Source, name: str, column: int) -> bool:
    """Whether a column's cells suit the field. A `time` can be a duration, and a `hint` a text."""
    texts = source.sample[column]
    if name == "occurred_at":
        word = plain(source.headers[column])
        counted = r"\d{8,}(\.\d+)?" + r"|[345]\d{4}([.,]\d+)?" * (word != "time")
        stamp = word.startswith("timestamp")
        return stamp or are_dates(texts) or _all(source, column, counted)
    if name == "skill_id" and re.fullmatch(_ONE_OF_SEVERAL, plain(source.headers[column])):
        return not set(texts) <= {"0", "1"}
    if name in ("hinted", "attempt"):
        return all(len(text) < 6 or cells.number(text) < 1000 for text in texts)
    return True


def _all(source: Source, column: int, pattern: str) -> bool:
    texts = source.sample[column]
    return bool(texts) and all(re.fullmatch(pattern, text) for text in texts)


def _find(source: Source, wanted: str, name: str) -> list[int]:
    headers = list(enumerate(source.headers))
    if wanted.endswith("(*"):
        found = [n for n, h in headers if "(" in h and plain(h.partition("(")[0]) == plain(wanted)]
        return found if name == "unit" or not found else _find(source, headers[found[0]][1], name)
    found = [n for n, h in headers if h == wanted] or [
        n for n, h in headers if plain(h) == plain(wanted)
    ]
    if len(found) > 1 and name != "skill_id":
        raise TutorError(
            f"{source.name} has {len(found)} columns named {wanted!r}; rename all but one"
        )
    return found


def _listed(source: Source) -> str:
    return some(list(map(repr, source.headers)), 30)
