"""Ids stay exactly as written. These are the ones that were probably meant to be others."""

import re
from collections.abc import Iterator, Mapping, Sequence
from unicodedata import normalize

from kst_core.wording import some

_MANGLED = re.compile(r"\d+\.0|\d(\.\d+)?E\+\d+")


def lookalike_notes(ids: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Notes on each kind's distinct ids. Skills that are the items get no second note."""
    for kind, names in ids.items():
        if kind == "skill" and names == ids.get("item"):
            continue
        folded, first = _folded(names), dict[str, str]()
        if len(set(folded)) < len(names):
            pairs = [
                f"{other!a} and {name!a}"
                for name, key in zip(names, folded, strict=True)
                if (other := first.setdefault(key, name)) != name
            ]
            yield f"These {kind} ids look alike but are kept apart: {some(pairs, 3)}"
        if names and all(map(_MANGLED.fullmatch, names)):
            yield f"The {kind} ids, such as {names[0]!r}, were probably saved as numbers"


def _folded(names: Sequence[str]) -> list[str]:
    return [normalize("NFKC", name).casefold().removesuffix(".0").strip(". ") for name in names]
