"""The four kinds of JSON that the knowledgespaces package writes."""

from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from kst_core.errors import TutorError
from kst_core.files.documents import read_json_as
from kst_core.files.importers import spaces
from kst_core.files.importers.draft import Draft


class _Saved(BaseModel):
    domain: list[str] = []
    items: list[str] = []
    skills: list[str] = []
    states: list[list[str]] | None = None
    relations: list[tuple[str, str]] | None = None
    clauses: dict[str, list[list[str]]] | None = None
    mapping: dict[str, list[str]] | None = None


def add_knowledgespaces(draft: Draft, path: Path) -> None:
    saved = read_json_as(path, _Saved)
    if saved.states is not None:
        spaces.add_states(draft, saved.domain, saved.states)
    elif saved.relations is not None:
        spaces.add_relation(draft, saved.items, saved.relations)
    elif saved.clauses is not None:
        spaces.add_basis(draft, saved.domain, chain.from_iterable(saved.clauses.values()))
    elif saved.mapping is not None:
        spaces.add_skill_map(draft, saved.skills, saved.mapping.items())
    else:
        raise TutorError(f"{path} has none of the keys states, relations, clauses and mapping")
