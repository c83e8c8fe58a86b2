"""JSON Schema, Avro and AsyncAPI, generated from the types that read and write the records."""

from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from kst_core.course import Course
from kst_core.events import Event
from kst_core.parameters import Parameters
from kst_core.records import Record, Rejected
from kst_core.relays import Relay
from streams.client import OUTPUTS
from streams.registry.secret import Secret
from streams.registry.versions import Activation, Intent, Part, Pin, SetAside, Upgrade

Json = dict[str, Any]

FORMATS: dict[str, Any] = {
    "event": Event,
    "record": Record | Rejected,
    "course": Course,
    "parameters": Parameters,
}
_TOPICS = {
    "responses": Event | Activation | Relay,
    **OUTPUTS,
    "models": Intent | Part | Pin | SetAside | Upgrade | Secret,
}
_INPUTS = Event, Course


def _given(**fields: Json) -> Json:
    return {"required": list(fields), "properties": fields}


_SET, _TRUE = {"not": {"type": "null"}}, {"const": True}
_ANSWERS = _given(correct=_SET), _given(score=_SET), _given(hinted=_TRUE), _given(dont_know=_TRUE)
_NEEDS = {
    "start": _given(course_id=_SET),
    "skip": _given(course_id=_SET, item_id=_SET),
    "amend": _given(course_id=_SET, target=_SET) | {"anyOf": list(_ANSWERS)},
    "void": _given(course_id=_SET) | {"anyOf": [_given(target=_SET), _given(every_answer_to=_SET)]},
    "override": _given(course_id=_SET, skill_id=_SET, known=_SET),
    "reset": _given(course_id=_SET),
    "merge": _given(course_id=_SET, from_learner=_SET),
    "refold": _given(course_id=_SET),
}
_EVENT_RULES = [
    {
        "if": {"properties": {"type": {"const": "response"}}},
        "then": _given(course_id=_SET, item_id=_SET) | {"anyOf": list(_ANSWERS)},
    },
    *({"if": _given(type={"const": kind}), "then": needs} for kind, needs in _NEEDS.items()),
]
"""What each type of event needs. `engine.interpret` checks it, so pydantic does not know."""


class _Exact(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Lenient(_Exact):
    """For what users write, where a number may stand for an id or a time."""

    def str_schema(self, schema: core_schema.StringSchema) -> Json:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Json:
        return {
            "type": ["string", "number"],
            "description": "ISO 8601, or epoch seconds or milliseconds.",
        }


def json_schema(name: str) -> Json:
    """The JSON Schema of one of the FORMATS."""
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema_of(FORMATS[name])}


def avro_records() -> list[Json]:
    """A union of the output records. Each one's JSON is a valid value of it, as it stands."""
    return [_avro_record(kind) for kind in get_args(FORMATS["record"])]


def avro_event() -> Json:
    return _avro_record(Event)


def _avro_record(kind: Any) -> Json:
    schema, fields = TypeAdapter(kind).json_schema(schema_generator=_Exact), []
    for name, own in schema["properties"].items():
        field: Json = {"name": name, "type": _avro_type(own, kind.__name__)}
        if own.get("default") is not None:
            field["default"] = own["default"]
        elif name not in schema["required"]:
            given = field["type"] if isinstance(field["type"], list) else ["null", field["type"]]
            field |= {"type": given, "default": None}
        fields.append(field)
    about = {"namespace": "kst_tutor", "doc": schema["description"]}
    return {"type": "record", "name": kind.__name__, **about, "fields": fields}


def _avro_type(schema: Json, record: str) -> Any:
    """Times stay ISO 8601. Only a record's `type` is an enum, since other lists may grow."""
    if "const" in schema:
        return {"type": "enum", "name": f"{record}Type", "symbols": [schema["const"]]}
    if "anyOf" in schema:
        branches = (_avro_type(own, record) for own in schema["anyOf"])
        return sorted(branches, key=lambda branch: branch != "null")
    if schema["type"] == "array":
        return {"type": "array", "items": _avro_type(schema["items"], record)}
    if schema["type"] == "object":
        return {"type": "map", "values": _avro_type(schema["additionalProperties"], record)}
    return {"integer": "long", "number": "double"}.get(schema["type"], schema["type"])


def asyncapi(prefix: str) -> Json:
    """AsyncAPI 3.0, from the tutor's side: it receives responses, and sends the rest."""
    kinds = {name: get_args(held) or (held,) for name, held in _TOPICS.items()}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "kst-tutor",
            "version": "1",
            "description": "After a fault, an output can come twice. Drop repeats by `id`.",
        },
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": f"{prefix}.{name}",
                "messages": {kind.__name__: _message(kind) for kind in held},
            }
            for name, held in kinds.items()
        },
        "operations": {
            name: {
                "action": "receive" if name == "responses" else "send",
                "channel": {"$ref": f"#/channels/{name}"},
            }
            for name in kinds
        },
    }


def _message(kind: Any) -> Json:
    payload = schema_of(kind)
    message: Json = {"payload": payload}
    if "learner_id" in payload["properties"]:
        message["bindings"] = {"kafka": {"key": {"type": "string", "description": "learner_id"}}}
    return message


def schema_of(kind: Any) -> Json:
    generator = _Lenient if kind in _INPUTS else _Exact
    schema = TypeAdapter(kind).json_schema(schema_generator=generator)
    return schema | {"allOf": _EVENT_RULES} if kind is Event else schema
