"""The formats of statements, by name, and how to tell them apart."""

import re
from typing import Any, Literal

from kst_core.foreign import caliper, openedx, xapi
from kst_core.foreign.statement import Meaning, dig

Format = Literal["xapi", "caliper", "openedx"]
Kind = Format | Literal["rejected"]
"""A file can also be what `tail rejected` prints, with the answers that no course has taken."""

_SIGNS: dict[Kind, list[str]] = {
    "rejected": [r'"type"\s*:\s*"rejected"', r'"original"\s*:'],
    "caliper": [r"imsglobal\.org\\?/ctx\\?/caliper|\"GradeEvent\""],
    "xapi": [r'"verb"\s*:\s*{', r'"actor"\s*:\s*{'],
    "openedx": [r'"event_source\\?"\s*:', r'"context"\s*:\s*"?{', r'"(data|event)"\s*:\s*["{]'],
}


def members(document: Any) -> list[Any]:
    """The statements in a document: one statement, an array, or a page from a record store."""
    page = dig(document, "statements")
    held = page if isinstance(page, list) else document
    return held if isinstance(held, list) else [held]


def format_of(opening: str) -> Kind | None:
    """The format of a file that begins with this text. None for a table, whatever its columns."""
    if not re.match(r"\s*[\[{]|\d{4}-[^\n,;\t]*(,\d{3} [^\n,;\t]*)? - {", opening):
        return None
    found = (kind for kind, signs in _SIGNS.items() if all(re.search(s, opening) for s in signs))
    return next(found, None)


def translate(kind: Format, member: Any, site: str) -> list[Meaning]:
    """`site` names the sender, for learners whose own ids do not."""
    if kind == "xapi":  # a record store's export may wrap each statement
        return [xapi.translate(dig(member, "statement") or member)[1]]
    if kind == "openedx":
        return openedx.translate(member, site)
    if dig(member, "sensor") is not None:
        return caliper.translate_envelope(member)
    return [caliper.translate(member, site)]
