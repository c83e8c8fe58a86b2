"""From a course and its parameters to the arrays that the assessment reads."""

import numpy as np

from kst_core.course import Course
from kst_core.kst.assess import Assessor
from kst_core.kst.bank import build_bank, item_rows
from kst_core.kst.circuit import LEAF, level_rows
from kst_core.kst.network import build_belief, skill_sets
from kst_core.kst.parameters import KstParameters
from kst_core.kst.prior import choose_prior
from kst_core.kst.structure import Structure
from kst_core.layout import Layout

PART = np.dtype([("variable", "i4"), ("skill", "i4")])


def build_assessor(
    course: Course, parameters: KstParameters, layout: Layout, structure: Structure
) -> Assessor:
    settings, items = course.assessment, item_rows(course, parameters, layout)
    prior = choose_prior(course, parameters, structure)
    belief = build_belief(structure, layout, prior)
    by_mode = not prior.graded and belief.exact
    sets = enumerate(skill_sets(layout), structure.size)
    nodes = len(belief.circuit.nodes)
    taken = np.zeros(nodes, bool)
    return Assessor(
        items=items,
        max_questions=course.max_questions,
        threshold=settings.threshold,
        by_marginals=settings.stop == "marginals",
        by_mode=by_mode,
        cautious=prior.fitted or not by_mode,
        belief=belief,
        bank=build_bank(
            items, layout.current_items, settings.policy, settings.tie_break == "random"
        ),
        ways=structure.ways,
        parts=np.array([(variable, s) for variable, skills in sets for s in skills], PART),
        state=taken[LEAF : LEAF + structure.size],
        wanted=np.zeros(belief.current, bool),
        contrasts=np.zeros(belief.current),
        taken=taken,
        gains=np.zeros(nodes),
        spare=level_rows(2 * nodes),
    )
