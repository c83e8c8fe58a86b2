"""Course and parameter files."""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kst_core.course import Assessment, Course, Id, Item, Practice, Skill, Strict
from kst_core.errors import TutorError
from kst_core.files.documents import Null, Place, line_of, parse, parse_json, read_text
from kst_core.parameters import Parameters

_SHOWN_PROBLEMS = 10
_ID_LISTS = "requires", "skills"
# Nothing checks what these name, so `a, b` must not pass for a list of one.
_FREE_LISTS = "tags", "renamed_from", "aliases"


class _ArmSettings(Strict):
    share: Any = None
    practice: Practice = Practice()
    assessment: Assessment = Assessment()


class _Arms(BaseModel):
    arms: dict[Id, _ArmSettings]


class _WithArms(BaseModel):
    """Checks the arms' settings in their place in a course file, and makes their text numbers."""

    experiment: _Arms


def read_course(path: Path) -> Course:
    text = read_text(Path(path))
    written = parse(Path(path), text)
    fields = _without_blanks(written)
    match fields:
        case {"classes": dict(classes)}:
            fields["classes"] = {k: [v] if type(v) is str else v for k, v in classes.items()}
    match fields:
        case {"experiment": {"arms": dict(arms)}}:  # an arm with no value has the usual settings
            arms = {name: arms.get(name) or {} for name in written["experiment"]["arms"]}
            checked = _validate(_WithArms, {"experiment": {"arms": arms}}, str(path), text)
            fields["experiment"] |= checked.experiment.model_dump(exclude_unset=True)
    return _validate(Course, fields, str(path), text)


def build_course(fields: dict[str, Any], source: str) -> Course:
    """A course from its fields, or an error that says what is wrong with their `source`."""
    return _validate(Course, fields, source)


def read_parameters(path: Path) -> Parameters:
    text = read_text(Path(path))
    return _validate(Parameters, parse_json(path, text, numbers_as_text=False), str(path), text)


def format_course(course: Course, as_json: bool = False) -> str:
    """The course without the values that are defaults."""
    fields = {"format": course.format} | course.model_dump(mode="json", exclude_defaults=True)
    if as_json:
        return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"
    return yaml.dump(
        fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def write_course(course: Course, path: Path) -> None:
    """As JSON if the name ends in .json, and otherwise as YAML."""
    _write(Path(path), format_course(course, Path(path).suffix.lower() == ".json"))


def write_parameters(parameters: Parameters, path: Path) -> None:
    _write(Path(path), parameters.model_dump_json(indent=2, exclude_none=True) + "\n")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _write(path: Path, text: str) -> None:
    """A file that exists is replaced only once the new one is whole."""
    if not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _without_blanks(value: Any) -> Any:
    """A key with no value is as good as absent, and one id is as good as a list of one."""
    if isinstance(value, list):
        return [entry if type(entry) is str else _without_blanks(entry) for entry in value]
    if not isinstance(value, dict):
        return str(value) if isinstance(value, Null) else value
    kept, lone = dict[str, Any](), False
    for key, entry in value.items():
        if entry is not None and not (isinstance(entry, Null) and key != "id"):
            listed = key in _ID_LISTS or (key in _FREE_LISTS and "," not in str(entry))
            lone = listed and type(entry) is str
            kept[key] = [entry] if lone else _without_blanks(entry)
        elif lone and key not in Skill.model_fields | Item.model_fields:
            kept[key] = None  # YAML reads the b of {tags: a, b} as a key, which is then refused
    return kept


def _validate[M: BaseModel](model: type[M], fields: Any, source: str, text: str = "") -> M:
    if not isinstance(fields, dict):
        keys = "id and skills" if model is Course else "skills"
        raise TutorError(f"{source} should be a mapping with {keys}")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problems = _root_causes(error.errors(include_url=False))
    lines: list[str] = []
    for problem in problems[:_SHOWN_PROBLEMS]:
        line = line_of(text, problem["loc"]) if text and (not lines or len(text) < 1e6) else None
        where = f"{source}, line {line}" if line else source
        parts = where, _name(fields, problem["loc"]), _cause(model, problem)
        lines.append(": ".join(filter(None, parts)))
    if len(problems) > _SHOWN_PROBLEMS:
        lines.append(f"and {len(problems) - _SHOWN_PROBLEMS:,} more")
    raise TutorError("\n".join(lines))


def _root_causes(problems: list[ErrorDetails]) -> list[ErrorDetails]:
    """Pydantic also calls a list too short when its entries were at fault."""
    around = {p["loc"][:n] for p in problems for n in range(len(p["loc"]))}
    return [problem for problem in problems if problem["loc"] not in around]


def _name(fields: Any, place: Place) -> str:
    """The place as the author thinks of it: "skill 'add', bkt.slip"."""
    steps = [s for s in place if not (isinstance(s, str) and re.match(r"(literal|tuple)\[", s))]
    owner = ""
    if len(steps) > 1 and steps[0] in ("skills", "items", "states"):
        kind, at, *steps = steps
        entry = fields[kind][at] if isinstance(at, int) else {"id": at}
        named = isinstance(entry, dict) and isinstance(entry.get("id"), str) and entry["id"]
        owner = f"{str(kind)[:-1]} {entry['id'][:80]!r}" if named else f"{kind} entry {int(at) + 1}"
    path = "".join(f" entry {step + 1}" if isinstance(step, int) else f".{step}" for step in steps)
    return ", ".join(filter(None, [owner, path[1:]]))


def _cause(model: type[BaseModel], problem: ErrorDetails) -> str:
    kind, given = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        schema = model.model_json_schema()
        parts = schema, *schema.get("$defs", {}).values()
        keys = {key for part in parts for key in part.get("properties", ())}
        key = str(problem["loc"][-1])
        if key in keys:
            return "unknown key here; check its indentation"
        if given is None:
            return "unknown key; if it belongs to the list before it, write that as [a, b]"
        close = get_close_matches(key.lower(), sorted(keys), 1)
        return "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
    if kind == "too_long":
        sizes = problem["ctx"]
        return (
            f"has {sizes['actual_length'] or 'more'} entries; the limit is {sizes['max_length']:,}"
        )
    plain = {
        "missing": "is required",
        "too_short": "must not be empty",
        "string_too_short": "must not be empty",
        "tuple_type": "should be a list, such as [a, b]",
        "dict_type": "should be a mapping of keys to values",
        "model_type": "should be a mapping of keys to values",
    }
    cause = plain.get(kind) or problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    shown = isinstance(given, str | int | float) and given != "" and kind != "value_error"
    return f"{cause} (found {str(given)[:80]!r})" if shown else cause
