"""From a course to the arrays that practice reads."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from kst_core.course import Course
from kst_core.jit import Bools
from kst_core.kst.structure import Structure
from kst_core.layout import Layout, ints
from kst_core.learner import RECENT, blank_learner
from kst_core.practice.choose import Curriculum
from kst_core.practice.items import PLACE, PROBES, SLOT, Shelves, measure_ease
from kst_core.practice.prerequisites import as_words, blocks, holding, members, prerequisites
from kst_core.practice.ready import EDGE, KNOWN, NODE, OPEN, Graph
from kst_core.predict.layer import Predictor
from kst_core.transition import RANKED

_DECIDED = 0.8  # the marginal at which `stop: marginals` takes a skill as known


def build_curriculum(
    course: Course, layout: Layout, structure: Structure, predictor: Predictor | None = None
) -> Curriculum:
    shelves = _build_shelves(layout, predictor)
    assessment = course.assessment
    sure = _DECIDED if assessment.stop == "marginals" else assessment.threshold
    return Curriculum(
        graph=build_graph(structure, np.diff(shelves.first_shelf) > 0),
        shelves=shelves,
        sure=min(sure, course.practice.mastery),
        scope=np.zeros(structure.size, bool),
        skills=np.zeros(RANKED + RECENT, PLACE),
        offers=np.zeros(RANKED, PLACE),
    )


def build_graph(structure: Structure, taught: Bools) -> Graph:
    clauses = prerequisites(structure)
    order = blocks(clauses)
    nodes = np.zeros(structure.size, NODE)
    edges: list[tuple[int, int, int, int]] = []
    for skill in (skill for block in order for skill in block):
        nodes["first"][skill] = len(edges)
        for way in clauses[skill]:
            for needed in members(way):
                ends = OPEN * (needed == way.bit_length() - 1)
                edges.append((skill, needed, ends, ends * (way == clauses[skill][-1])))
        nodes["end"][skill] = len(edges)
    nodes["route"], nodes["route_end"], nodes["number"] = nodes["first"], nodes["end"], -1
    nodes["key"] = np.random.default_rng(0).integers(2**63, size=structure.size)
    table = np.array(edges, EDGE)
    looped = table["needs"][nodes["end"][table["needs"]] > np.arange(len(table))]
    cycles = (block for block in order if len(block) > 1)
    return Graph(
        edges=table,
        nodes=nodes,
        untaught=np.where(taught, 0, KNOWN).astype(np.uint8),
        looped=ints(np.unique(looped)),
        cycles=ints([cycle[0] for cycle in cycles if all(len(clauses[s]) == 1 for s in cycle)]),
        listed=_hash_states(structure, nodes["key"]),
        has_alternatives=any(len(ways) > 1 for ways in clauses),
        status=np.zeros(structure.size, np.uint8),
        wanted=np.zeros(structure.size, bool),
        queue=np.zeros(structure.size + 1, np.int32),  # collecting writes one past the last
    )


def _hash_states(structure: Structure, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    hashes = np.zeros(len(structure.states or ()), np.int64)
    if structure.states:
        words = as_words(structure.states, structure.size)
        for skill, key in enumerate(keys):
            hashes ^= key * holding(words, skill)
    return np.sort(hashes)


def _build_shelves(layout: Layout, predictor: Predictor | None) -> Shelves:
    ease = np.zeros(layout.current_items)
    if predictor:
        measure_ease(predictor, blank_learner(len(layout.variables)), ease)
    by_skill: dict[str, list[int]] = {skill: [] for skill in layout.skill_ids}
    for item in np.argsort(ease, kind="stable").tolist():
        for skill in layout.items[item].skills:
            by_skill[skill].append(item)

    variables = layout.item_map.variable.tolist()
    shelves: list[list[int]] = []
    first_shelf = [0]
    for items in by_skill.values():
        by_variable = defaultdict(list)
        for item in items:
            by_variable[variables[item]].append(item)
        if items:
            shelves.append(items)
        if len(items) > PROBES and len(by_variable) > 1:  # the skill alone comes before any set
            shelves += [by_variable[variable] for variable in sorted(by_variable)]
        first_shelf.append(len(shelves))
    slots = np.zeros(sum(map(len, shelves)), SLOT)
    slots["item"] = [item for shelf in shelves for item in shelf]
    slots["ease"] = ease[slots["item"]]
    first_slot = ints(np.cumsum([0, *map(len, shelves)]))
    return Shelves(ints(first_shelf), first_slot, slots, layout.item_map)
