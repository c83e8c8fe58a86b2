"""Ids stay exactly as written. These are the ones that were probably meant to be others."""

import re
from collections.abc import Iterator, Mapping, Sequence
from unicodedata import normalize

from kst_core.wording import some

_MANGLED = re.compile(r"\d+\.0|\d(\.\d+)?E\+\d+")


def doubts(ids: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Notes on each kind's distinct ids. Skills that are the items get no second note."""
    for kind, names in ids.items():
        if kind == "skill" and names == ids.get("item"):
            continue
        first: dict[str, str] = {}
        pairs = [
            f"{other!a} and {name!a}"
            for name in names
            if (other := first.setdefault(_folded(name), name)) != name
        ]
        if pairs:
            yield f"These {kind} ids look alike but are kept apart: {some(pairs, 3)}"
        if names and all(map(_MANGLED.fullmatch, names)):
            yield f"The {kind} ids, such as {names[0]!r}, were probably saved as numbers"


def _folded(name: str) -> str:
    name = name if name.isascii() else normalize("NFKC", name)
    return name.casefold().removesuffix(".0").strip(". ")
