"""Knowledge structures: listed states, bases, relations and skill maps."""

from collections.abc import Iterable, Mapping

from kst_core.errors import TutorError
from kst_core.files.importers.draft import Draft

Sets = Iterable[Iterable[str]]


def add_states(draft: Draft, skills: list[str], states: Sets) -> None:
    draft.add_skills(skills)
    listed = [list(state) for state in states]
    distinct = {frozenset(state): state for state in listed}
    if repeats := len(listed) - len(distinct):
        draft.warnings.append(f"repeated states were dropped: {repeats:,}")
    draft.settings["states"] = list(distinct.values())


def add_basis(draft: Draft, skills: list[str], basis: Sets) -> None:
    """The states are all unions of the basis's sets.

    A set of skills is such a union just when it holds, for each of its skills, one of the smallest
    basis sets with that skill. That is what `requires_any` says, so nothing is approximated.
    """
    rows = sorted(dict.fromkeys(map(frozenset, basis)), key=len)
    atoms: dict[str, list[frozenset[str]]] = {skill: [] for skill in skills}
    for row in rows:
        for skill in row:
            known = atoms.setdefault(skill, [])
            if not any(atom <= row for atom in known):
                known.append(row)
    draft.warn("skills in no state were dropped", [repr(s) for s in atoms if not atoms[s]])
    draft.add_skills(skill for skill in atoms if atoms[skill])
    place = {skill: n for n, skill in enumerate(atoms)}.__getitem__
    certain = {skill: known[0] for skill, known in atoms.items() if len(known) == 1}
    for skill, known in atoms.items():
        ways = [sorted(_direct(skill, atom, certain), key=place) for atom in known]
        if len(ways) > 1:
            draft.skills[skill]["requires_any"] = ways
        elif ways:
            draft.skills[skill]["requires"] = ways[0]


def add_relation(draft: Draft, skills: list[str], pairs: Iterable[tuple[str, str]]) -> None:
    """Pairs of a prerequisite and what it leads to, of which only the direct ones are written."""
    import networkx as nx

    graph = nx.DiGraph(list(pairs))
    graph.add_nodes_from(skills)
    add_basis(draft, skills, ({skill, *nx.ancestors(graph, skill)} for skill in graph))


def add_skill_map(draft: Draft, skills: list[str], needs: Iterable[tuple[str, list[str]]]) -> None:
    """An item needs all the skills that are given for it, on one row or on several."""
    structured = set(draft.skills)
    draft.add_skills(skills)
    items: dict[str, dict[str, None]] = {}
    for item, needed in needs:
        draft.add_skills(needed)
        items.setdefault(item, {}).update(dict.fromkeys(needed))
    draft.warn("items with no skill were dropped", [repr(i) for i in items if not items[i]])
    draft.items |= {item: list(needed) for item, needed in items.items() if needed}
    if structured:
        new = [repr(skill) for skill in draft.skills if skill not in structured]
        draft.warn("skills of items that the other files do not list", new)


def refuse_alternatives(source: str, needs: Iterable[tuple[str, list[str]]]) -> None:
    """Two sets of skills for one item are two ways to solve it, which a course cannot say."""
    first: dict[str, set[str]] = {}
    for item, needed in needs:
        if first.setdefault(item, set(needed)) != set(needed):
            raise TutorError(
                f"{source} gives the item {item!r} different sets of skills. An item needs all its "
                "skills, so keep one row for it, or make an item of each way to solve it"
            )


def _direct(skill: str, atom: frozenset[str], certain: Mapping[str, frozenset[str]]) -> set[str]:
    """An atom without the skill itself, and without what a member's only atom implies anyway.

    Skills that are learned together imply each other, so neither may be dropped for the other.
    """
    direct = set(atom) - {skill}
    for member in sorted(direct & certain.keys(), key=lambda s: (-len(certain[s]), s)):
        if member in direct and skill not in certain[member]:
            direct -= {s for s in certain[member] if certain.get(s) != certain[member]}
    return direct
