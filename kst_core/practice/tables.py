"""From a course to the arrays that practice reads."""

import numpy as np

from kst_core.course import Course
from kst_core.kst.structure import Structure
from kst_core.layout import Layout, ints
from kst_core.practice.choose import Curriculum


def build_curriculum(course: Course, layout: Layout, structure: Structure) -> Curriculum:
    skills = range(structure.size)
    first = {s: n for n, i in enumerate(layout.items[: layout.current_items]) for s in i.skills}
    return Curriculum(
        np.array([[ways[0] >> s & 1 for s in skills] for ways in structure.clauses], bool),
        ints([first.get(skill, -1) for skill in layout.skill_ids]),
        np.zeros(structure.size, bool),
    )
