"""From a course and its parameters to the arrays that the BKT update reads."""

import numpy as np

from kst_core.bkt.update import Tracer
from kst_core.course import Bkt, Course
from kst_core.layout import Layout
from kst_core.parameters import Parameters

EDGE = 1e-12  # probabilities stay this far from 0 and 1, so every logarithm is finite
LINK = np.dtype([("guess", "f8"), ("slip", "f8"), ("learn", "f8"), ("forget", "f8")])


def build_tracer(
    course: Course, parameters: Parameters, layout: Layout
) -> tuple[Tracer, dict[str | None, int]]:
    """The tracer, and the row of `init` for each learner group."""
    skills = {skill.id: skill.bkt for skill in course.skills} | parameters.skills
    links = []
    for item in layout.items:
        for skill in item.skills:
            bkt = skills.get(skill, Bkt())
            guess = max(bkt.guess if item.guess is None else item.guess, item.least_guess, EDGE)
            slip = max(bkt.slip if item.slip is None else item.slip, EDGE)
            links.append((guess, slip, min(bkt.learn, 1 - EDGE), min(bkt.forget, 1 - EDGE)))
    init = np.clip([[skills.get(v[0], Bkt()).init for v in layout.variables]], EDGE, 1 - EDGE)
    mastery = min(course.practice.mastery, 1 - EDGE)
    threshold = float(np.log(mastery / (1 - mastery)))
    return Tracer(np.log(init / (1 - init)), np.array(links, LINK), threshold), {}
