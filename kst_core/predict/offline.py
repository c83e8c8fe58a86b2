"""What the stream would predict for a whole log."""

import numpy as np

from kst_core import limits
from kst_core.answers import Answers
from kst_core.bkt.tables import build_tracer
from kst_core.course import Course
from kst_core.jit import Floats, Ints
from kst_core.layout import Layout, ints
from kst_core.learner import HEADER, blank_learner, new_state
from kst_core.parameters import Parameters
from kst_core.predict.features import WIDTH, Singles
from kst_core.predict.replay import Tape, replay
from kst_core.predict.tables import build_predictor


def predictions(course: Course, parameters: Parameters, answers: Answers) -> Floats:
    """Each answer's `p_correct`, from that learner's earlier answers alone."""
    return _run(course, Layout(course), parameters, answers, np.empty((0, WIDTH), np.float32))


def features(course: Course, layout: Layout, parameters: Parameters, answers: Answers) -> Singles:
    """(answers, WIDTH): what the parameters' layer makes each prediction from."""
    rows = np.empty((len(answers), WIDTH), np.float32)
    _run(course, layout, parameters, answers, rows)
    return rows


def laid_out(course: Course, layout: Layout, answers: Answers) -> Ints:
    """Each answer's item, as the layout numbers it."""
    return ints([layout.item_index[item.id] for item in course.all_items])[answers.item]


def _run(
    course: Course, layout: Layout, parameters: Parameters, answers: Answers, rows: Singles
) -> Floats:
    tracer, group_rows = build_tracer(course, parameters, layout)
    groups = answers.groups or [None] * len(answers.learner_ids)
    tape = Tape(
        np.require(answers.learner, np.int32, "CW"),
        laid_out(course, layout, answers),
        np.require(answers.correct, np.bool_, "CW"),
        ints([group_rows.get(group, 0) for group in groups]),
        np.frombuffer(bytearray(new_state("")), HEADER),
        np.zeros((limits.SKILLS_PER_ITEM, 4)),
    )
    predictor = build_predictor(course, parameters, layout, tracer)
    p_correct = np.empty(len(answers))
    replay(predictor, blank_learner(len(layout.variables)), tape, p_correct, rows)
    return p_correct
