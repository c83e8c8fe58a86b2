"""From a course to the arrays that practice reads."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from kst_core.box import by_pointer
from kst_core.course import Course
from kst_core.jit import Bools
from kst_core.kst.assess import SETTLED
from kst_core.kst.structure import Structure, members
from kst_core.layout import Layout, ints
from kst_core.learner import RECENT, blank_learner
from kst_core.practice.choose import Curriculum
from kst_core.practice.graph import ANY, EDGE, NODE, OPEN, PLAIN, UNTAUGHT, Graph
from kst_core.practice.items import PLACE, PROBES, SLOT, Shelves, measure_ease
from kst_core.practice.prerequisites import as_words, blocks, holding, prerequisites
from kst_core.predict.layer import Predictor
from kst_core.transition import RANKED


def build_curriculum(
    course: Course, layout: Layout, structure: Structure, predictor: Predictor
) -> Curriculum:
    shelves = _build_shelves(layout, predictor)
    assessment = course.assessment
    sure = SETTLED if assessment.stop == "marginals" else assessment.threshold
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
    plain = np.array([len(ways) == 1 for ways in clauses])
    connected = blocks(clauses)
    order = np.concatenate(connected, dtype=np.int64)
    nodes = np.zeros(structure.size, NODE)
    edges: list[tuple[int, int, int, int]] = []
    for skill in order.tolist():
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
    cycles = [block[0] for block in connected if len(block) > 1 and plain[block].all()]
    return Graph(
        edges=table,
        nodes=nodes,
        order=order,
        kinds=(ANY | PLAIN * plain | UNTAUGHT * ~taught).astype(np.uint8),
        looped=ints(np.unique(looped)),
        cycles=np.array(cycles, np.int64),
        listed=_hash_states(structure, nodes["key"]),
        has_alternatives=not plain.all(),
        status=np.zeros(structure.size, np.uint8),
        wanted=np.zeros(structure.size, bool),
        queue=np.zeros(structure.size, np.int64),
    )


def _hash_states(structure: Structure, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    hashes = np.zeros(len(structure.states or ()), np.int64)
    if structure.states:
        words = as_words(structure.states, structure.size)
        for skill, key in enumerate(keys):
            hashes ^= key * holding(words, skill)
    return np.sort(hashes)


def _build_shelves(layout: Layout, predictor: Predictor) -> Shelves:
    ease = np.zeros(layout.current_items)
    measure_ease(by_pointer(predictor), by_pointer(blank_learner(len(layout.variables))), 0, ease)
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
