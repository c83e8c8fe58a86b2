"""YAML and JSON as plain values, with every scalar kept as the text that was written."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from kst_core import limits
from kst_core.errors import TutorError, explain

Place = tuple[int | str, ...]
"""The keys and positions that lead to a value."""

_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')
_DEPTH = 32
_ALIASED_VALUES = 5_000_000


class Null(str):
    """An unquoted `null`, `~` or nothing: no value for a setting, but text where an id stands."""


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(limits.COURSE_FILE_BYTES + 1)
    if len(content) > limits.COURSE_FILE_BYTES:
        raise TutorError(f"{path} is over the limit of {limits.COURSE_FILE_BYTES >> 20} MB")
    try:
        return content.decode(json.detect_encoding(content))  # YAML too must be Unicode
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TutorError(f"{path}, line {line} is not UTF-8 text; save the file as UTF-8") from None


def parse_json(path: Path, text: str, numbers_as_text: bool = True) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise TutorError(f"{path}: the key {key!r} is given twice in one object")
        return mapping

    number = str if numbers_as_text else None
    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=number, parse_float=number)
    except json.JSONDecodeError as error:
        raise TutorError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise TutorError(f"{path} is nested too deeply") from None


def read_json_as[T](path: Path, shape: type[T]) -> T:
    try:
        return TypeAdapter(shape).validate_python(parse_json(path, read_text(path)))
    except ValidationError as error:
        raise TutorError(f"{path}: {explain(error)}") from None


def parse(path: Path, text: str) -> Any:
    if _JSON.match(text) and path.suffix.lower() not in (".yaml", ".yml"):
        return parse_json(path, text)
    try:
        return _Builder(path, text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{began})" if error.context else ""
        shown = "".join(text.split("\n")[line - 1 : line])[:80]  # its repr reveals a tab
        raise TutorError(
            f"{path}, line {line}: not valid YAML: {error.problem}{context}: {shown!r}"
        ) from None
    except yaml.YAMLError as error:
        raise TutorError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None


def line_of(text: str, place: Place) -> int | None:
    """The line of a value or, if it is missing, of the nearest one around it."""
    try:
        node = yaml.compose(text, yaml.CBaseLoader)
    except yaml.YAMLError:  # the few corners of JSON that are not YAML
        return None
    line = None
    for step in place:
        if isinstance(node, yaml.MappingNode):
            entries = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            entries = {n: (value, value) for n, value in enumerate(node.value)}
        else:
            break
        if step not in entries:
            break
        start, node = entries[step]
        line = start.start_mark.line + 1
    return line


class _Builder:
    """Builds values straight from the parser's events, counting what the aliases multiply."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._next = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        value = self._value(self._next(), 0)
        self._next()
        if not isinstance(event := self._next(), yaml.StreamEndEvent):
            raise self._fault(event, "a second document begins; keep one in each file")
        return value

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._size
        self._size += 1
        value: Any
        if kind is yaml.ScalarEvent:
            value = Null(event.value) if event.value in _NULLS and not event.style else event.value
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth > _DEPTH:
            raise self._fault(event, "values are nested too deeply")
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(entry := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(entry, depth + 1))
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if not isinstance(key := self._value(event, depth), str):
                raise self._fault(event, "a key must be text")
            if key in mapping:
                raise self._fault(event, f"the key {key!r} is given twice")
            mapping[key] = self._value(self._next(), depth)
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._fault(event, "<< takes a mapping, or a list of them")
            mapping = defaults | mapping
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._fault(
                event, f"*{event.anchor} has no anchor above; quote it if it is an id"
            )
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > _ALIASED_VALUES:
            raise self._fault(event, f"aliases repeat more than {_ALIASED_VALUES:,} values")
        return value

    def _fault(self, event: Any, cause: str) -> TutorError:
        return TutorError(f"{self._path}, line {event.start_mark.line + 1}: {cause}")
