"""From a course and its parameters to the arrays that the assessment reads."""

import math

import numpy as np

from kst_core.course import Course
from kst_core.kst.assess import Assessor
from kst_core.kst.parameters import ErrorRates, KstParameters
from kst_core.kst.structure import Structure, mask
from kst_core.layout import Layout

ITEM = np.dtype(
    [("variable", "i8")] + [(name, "f8") for name in ("slip", "guess", "right", "wrong", "blank")]
)


def build_assessor(
    course: Course, parameters: KstParameters, layout: Layout, structure: Structure
) -> Assessor:
    rows = []
    for item, variable in zip(layout.items, layout.item_map.variable, strict=True):
        rates = parameters.items.get(item.id, ErrorRates())
        slip, guess = item.slip or rates.slip, max(item.guess or rates.guess, item.least_guess)
        wrong = math.log(slip / (1 - guess))
        rows.append((variable, slip, guess, math.log((1 - slip) / guess), wrong, wrong))
    states = structure.states or [k for k in range(1 << structure.size) if k in structure]
    needs = [mask(layout.skill_index[skill] for skill in v) for v in layout.variables]
    table = np.array(
        [[k & need == need for need in needs] for k in sorted(states, key=int.bit_count)]
    )
    return Assessor(
        np.array(rows, ITEM),
        layout.current_items,
        course.max_questions,
        course.assessment.threshold,
        table,
        np.zeros(len(table)),
        np.zeros(len(needs), bool),
    )
