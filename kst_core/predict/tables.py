"""From a course and its parameters to the arrays that the prediction layer reads."""

from kst_core.bkt.update import Tracer
from kst_core.course import Course
from kst_core.layout import Layout
from kst_core.parameters import Parameters
from kst_core.predict.layer import Predictor


def build_predictor(
    course: Course, parameters: Parameters, layout: Layout, tracer: Tracer
) -> Predictor:
    return Predictor(tracer, layout.item_map)
