"""A record's bytes as a document: JSON or Avro, bare or framed for a schema registry.

The frame is Confluent's: a zero byte, and the schema's id in four.
"""

import io
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import fastavro
import orjson
from yarl import URL

from kst_core.errors import TutorError
from kst_core.events import Rejection
from kst_core.foreign.statement import dig, parse

Reader = Callable[[bytes], Any]

_FRAME = 5
_SINGLE_OBJECT, _FINGERPRINT = b"\xc3\x01", 8  # Avro's own frame
_SCHEMAS = 1000
_REFERENCES = 100
_SCHEMA_NOT_FOUND = 40403
_SECONDS = 15


class Registry:
    """A server with Confluent's API. Its URL may hold a user and a password."""

    def __init__(self, url: str, session: aiohttp.ClientSession) -> None:
        try:
            self._url = URL(url.rstrip("/"))
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise TutorError("--registry needs an address that begins with http:// or https://")
        self._session, self._shown = session, self._url.with_user(None)

    async def reader(self, schema_id: int) -> Reader:
        """An outage raises ConnectionError, and a schema that cannot be used a `Rejection`."""
        found = await self._get(f"schemas/ids/{schema_id}")
        kind = dig(found, "schemaType") or "AVRO"
        if kind == "JSON":
            return parse
        if found is None or kind != "AVRO":
            raise Rejection("invalid_field", f"the registry has no Avro or JSON schema {schema_id}")
        return avro_reader(await self._with_references(found, set()))

    async def _with_references(self, found: Any, fetched: set[str]) -> list[str]:
        """The schema's text, after those that it refers to."""
        texts = []
        for reference in dig(found, "references") or ():
            path = "subjects/{}/versions/{}".format(
                *(quote(str(dig(reference, key)), "") for key in ("subject", "version"))
            )
            if path not in fetched and len(fetched) < _REFERENCES:
                fetched.add(path)
                texts += await self._with_references(await self._get(path), fetched)
        return [*texts, dig(found, "schema")]

    async def _get(self, path: str) -> Any:
        url, timeout = self._url.joinpath(path, encoded=True), aiohttp.ClientTimeout(_SECONDS)
        try:
            async with self._session.get(url, timeout=timeout, allow_redirects=False) as reply:
                status, body = reply.status, await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ConnectionError(f"{self._shown} gave {type(error).__name__}") from None
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise ConnectionError(f"{self._shown} answered {status}")
        try:
            found = parse(body)
        except Rejection:
            found = None
        if dig(found, "error_code") == _SCHEMA_NOT_FOUND:
            return None
        if status != HTTPStatus.OK or not isinstance(dig(found, "schema"), str):
            raise TutorError(
                f"{self._shown}/{path} answered {status}, with no schema. Check the address and "
                "the password in --registry. The record is kept for the next run"
            )
        return found


class Unframer:
    """`bare` reads what has no frame. With a `schema` file, every record is Avro of that schema."""

    def __init__(self, bare: Reader, registry: Registry | None, schema: Path | None) -> None:
        self._bare, self._registry = bare, registry
        self._readers: dict[bytes, Reader | Rejection] = {}
        try:
            self._given = avro_reader([schema.read_bytes()]) if schema else None
        except Rejection as why:
            raise TutorError(f"{schema}: {why}") from None

    async def document(self, value: bytes) -> Any:
        framed = len(value) >= _FRAME and value[0] == 0
        if framed and self._registry:
            return (await self._reader(self._registry, value[:_FRAME]))(value[_FRAME:])
        if not self._given:
            return self._bare(value[_FRAME:] if framed else value)
        skip = _FRAME * framed or value.startswith(_SINGLE_OBJECT) * (2 + _FINGERPRINT)
        try:
            return self._given(value[skip:])
        except Rejection:
            return self._given(value)  # a bare record can begin like a frame

    async def _reader(self, registry: Registry, frame: bytes) -> Reader:
        if frame not in self._readers:
            if len(self._readers) >= _SCHEMAS:
                self._readers.clear()
            try:
                self._readers[frame] = await registry.reader(int.from_bytes(frame))
            except Rejection as why:
                self._readers[frame] = why
        if isinstance(found := self._readers[frame], Rejection):
            raise Rejection(found.reason, str(found))
        return found


def avro_reader(texts: list[Any]) -> Reader:
    """A reader for the last of these schemas, which may name types of the others."""
    named: dict[str, Any] = {}
    try:
        *_, schema = (fastavro.parse_schema(orjson.loads(text), named) for text in texts)
        _takes_bytes(schema, named, ())
    except Rejection:
        raise
    except Exception as error:  # fastavro has no one class for a bad schema
        raise Rejection("invalid_field", f"this is no Avro schema: {error!r:.200}") from None
    return partial(_read_avro, schema)


def _read_avro(schema: Any, value: bytes) -> Any:
    stream = io.BytesIO(value)
    try:
        document = fastavro.schemaless_reader(stream, schema, None)
        if stream.tell() == len(value):
            return document
    except Exception:  # fastavro has no one class for a bad record
        pass
    raise Rejection("invalid_field", "the record does not match its Avro schema")


def _takes_bytes(schema: Any, named: dict[str, Any], inside: tuple[str, ...]) -> bool:
    """Whether every value of the schema takes at least one byte.

    It refuses a schema under which a few bytes could hold endless elements, or nest until the
    reader's stack overflows.
    """
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, inside) if schema in named else schema != "null"
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, inside)
        return True
    match schema["type"]:
        case "record" | "error":
            if schema["name"] in inside:
                raise Rejection("invalid_field", "an Avro schema may not contain itself")
            around = *inside, schema["name"]
            return sum(_takes_bytes(own["type"], named, around) for own in schema["fields"]) > 0
        case "array" if not _takes_bytes(schema["items"], named, inside):
            raise Rejection("invalid_field", "an Avro array's elements may not be empty")
        case "map":
            _takes_bytes(schema["values"], named, inside)
    return bool(schema["type"] != "null" and schema.get("size", 1))
