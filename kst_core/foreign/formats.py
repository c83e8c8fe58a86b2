"""The formats of statements, by name, and how to tell them apart."""

from typing import Any, Literal

from kst_core.foreign import caliper, openedx, xapi
from kst_core.foreign.statement import Meaning, dig

Format = Literal["xapi", "caliper", "openedx"]


def members(document: Any) -> list[Any]:
    """Of a document that is one statement, an array of them, or a page from a record store."""
    page = dig(document, "statements")
    held = page if isinstance(page, list) else document
    return held if isinstance(held, list) else [held]


def format_of(member: Any) -> Format | None:
    keys = member.keys() if isinstance(member, dict) else set()
    if {"actor", "verb", "object"} <= keys or dig(member, "statement", "verb"):
        return "xapi"
    if {"sensor", "data"} <= keys or "caliper" in str(dig(member, "@context")):
        return "caliper"
    tracked = {"name", "context", "data"} <= keys or {"event_type", "event_source"} <= keys
    return "openedx" if tracked or "tracking_log" in keys else None


def translate(kind: Format, member: Any, site: str) -> list[Meaning]:
    """`site` names the sender, for learners whose own ids do not."""
    if kind == "xapi":  # a record store's export may wrap each statement
        return [xapi.translate(dig(member, "statement") or member)[1]]
    if kind == "openedx":
        return openedx.translate(member, site)
    if dig(member, "sensor") is not None:
        return caliper.translate_envelope(member)
    return [caliper.translate(member, site)]
