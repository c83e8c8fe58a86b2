"""What the engine's kernels work on, and the row in which they report an event."""

from typing import NamedTuple

import numpy as np

from kst_core.belief.knowledge import Belief
from kst_core.bkt.update import Tracer
from kst_core.compiled.jit import Bools, Bytes, Floats, Ints, Rows, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.kst.assessment import Assessor
from kst_core.practice.curriculum import RANKED, Curriculum
from kst_core.predict.layer import Predictor
from kst_core.state.fields import Learner
from kst_core.structure.layout import ItemMap, Numbering

RESULT = np.dtype(
    [
        ("recommends", "?"),  # whether it gets a recommendation, which the next five describe
        ("phase", "i4"),
        ("reason", "i4"),
        ("score", "f8"),
        ("ranked", "i4", (RANKED,)),  # the best items, padded with NO_ITEM
        ("next_review_at", "f8"),  # in epoch seconds, or 0
        ("listed", "i4"),  # how many items its worksheet has, if it asks for one
        ("assessment_ended", "i4"),  # why, or CONTINUE
        ("questions", "i4"),  # of that assessment
        ("probability", "f8"),
        ("entropy", "f8"),
        ("goal_completed", "?"),
        ("changes", "i4"),  # how many statuses it changed
        ("first_mention", "i4"),
    ],
    align=True,
)
"""What one event led to, besides a new state."""

GROUP = np.dtype([("key", "i8"), ("row", "i8")])


class Tables(NamedTuple):
    """A model as arrays.

    Attributes:
        version: 1 + the model's, as a state keeps it.
        arm: the key of the experiment's arm whose settings these are, or 0.
        skills: how many the course has. They are the first variables.
        renamed_in: (skills,) 1 + the version that gave each a new id, or 0.
        groups: GROUP rows in order of key: the row of `tracer.init` for each learner group.
        learner: whoever is being worked on.
        goal: (variables,) the goal of the event in hand, if it sets one.
        flags_before: (variables,) the learner's, before that event.
        mastery_before: that of each skill of a late answer.
        reading, read, updates: an entry, a result and updates that no record is made of.
    """

    logic: int
    version: int
    arm: int
    skills: int
    pass_score: float
    renamed_in: Ints
    numbering: Numbering
    items: ItemMap
    groups: Rows
    tracer: Tracer
    predictor: Predictor
    assessor: Assessor
    belief: Belief
    curriculum: Curriculum
    learner: Scratch[Learner]
    goal: Scratch[Bools]
    flags_before: Scratch[Bytes]
    mastery_before: Scratch[Floats]
    reading: Scratch[Rows]
    read: Scratch[Rows]
    updates: Scratch[Rows]


@kernel
def group_row(tables: Tables) -> int:
    """The learner's row of `tracer.init`. It is 0 for a group that the parameters lack."""
    groups, key = tables.groups, tables.learner.header[0].group
    low, high = 0, len(groups)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if groups[middle].key < key else (low, middle)
    return int(groups[low].row) if low < len(groups) and groups[low].key == key else 0
