"""Where each skill goes in the drawing of a course.

Laying out a large graph holds the interpreter for seconds, so this file runs as a process.
"""

import asyncio
import math
import os
import sys
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, TypedDict

import orjson

from kst_core.course import Course

if TYPE_CHECKING:
    from networkx import DiGraph

Places = dict[int, tuple[float, float]]

_TIDY_SECONDS = 15


class Drawing(TypedDict):
    """Skills are indexes into the course's list.

    Attributes:
        places: each skill's column and row. Prerequisites stand to the left.
        edges: prerequisite, skill, and whether the skill can do without it (`requires_any`).
    """

    places: list[tuple[float, float]]
    edges: list[tuple[int, int, bool]]


async def draw(course: Course) -> Drawing:
    """A layout with few crossings or, if that takes too long, plain layers."""
    source = await _source(course)
    try:
        return await asyncio.wait_for(_run(source, "tidy"), _TIDY_SECONDS)
    except TimeoutError, ChildProcessError:
        return await _run(source, "plain")


async def prerequisites(course: Course) -> list[tuple[int, int, bool]]:
    """A drawing's edges. Only those that listed states imply are slow to find."""
    if not course.states:
        return _stated(course)
    return (await _run(await _source(course), "plain"))["edges"]


async def _source(course: Course) -> str:
    outline = {"id", "skills", "states"}
    return await asyncio.to_thread(course.model_dump_json, include=outline, exclude_defaults=True)


async def _run(source: str, style: str) -> Drawing:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, style),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        output, _ = await child.communicate(source.encode())
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode:
        raise ChildProcessError(f"the layout ended with code {child.returncode}")
    drawing: Drawing = orjson.loads(output)
    return drawing


def lay_out(course: Course, tidy: bool = True) -> Drawing:
    import networkx as nx

    edges = _implied_by_states(course) if course.states else _stated(course)
    graph = nx.DiGraph([(before, skill) for before, skill, _ in edges])
    places = _tidy_layers(graph) if tidy and edges else _plain_layers(graph)

    # Skills that no edge touches fill a grid below the rest.
    isolated = [skill for skill in range(len(course.skills)) if skill not in places]
    width = max((int(column) + 1 for column, _ in places.values()), default=0)
    width = max(width, math.ceil(math.sqrt(len(isolated))))
    top = max((row + 2 for _, row in places.values()), default=0)
    places |= {skill: (n % width, top + n // width) for n, skill in enumerate(isolated)}
    return {"places": [places[skill] for skill in range(len(places))], "edges": edges}


def _stated(course: Course) -> list[tuple[int, int, bool]]:
    index = {skill.id: n for n, skill in enumerate(course.skills)}
    return sorted(
        (index[before], n, not all(before in way for way in ways))
        for n, ways in enumerate(skill.clauses for skill in course.skills)
        for before in frozenset().union(*ways)
    )


def _implied_by_states(course: Course) -> list[tuple[int, int, bool]]:
    """a comes before b if the states that hold b are only some of those that hold a."""
    index = {skill.id: n for n, skill in enumerate(course.skills)}
    common: dict[int, set[int]] = {}
    for state in course.states or ():
        held = {index[skill] for skill in state}
        for skill in held:
            common[skill] = common.get(skill, held) & held
    before = {b: {a for a in some if b not in common[a]} for b, some in common.items()}
    nothing: set[int] = set()
    return sorted(
        (a, b, False)
        for b, some in before.items()
        for a in some - reduce(or_, (before[middle] for middle in some), nothing)
    )


def _tidy_layers(graph: DiGraph[Any]) -> Places:
    """Sugiyama's method. Its layers run down the page, and ours to the right."""
    from fast_sugiyama import from_edges

    step = 100
    parts = from_edges(list(graph.edges), vertex_spacing=step, dummy_size=0.3)
    found = parts.dot_layout(spacing=step).to_dict()
    first = max(y for _, y in found.values())
    return {skill: ((first - found[skill][1]) / step, found[skill][0] / step) for skill in graph}


def _plain_layers(graph: DiGraph[Any]) -> Places:
    import networkx as nx

    groups = nx.condensation(graph)  # skills that require each other share a layer
    places: Places = {}
    for column, layer in enumerate(nx.topological_generations(groups)):
        skills = [skill for group in layer for skill in groups.nodes[group]["members"]]
        places |= {skill: (column, row - len(skills) / 2) for row, skill in enumerate(skills)}
    return places


if __name__ == "__main__":
    os.nice(10)
    given = Course.model_validate_json(sys.stdin.buffer.read())
    sys.stdout.buffer.write(orjson.dumps(lay_out(given, tidy=sys.argv[1] == "tidy")))
