"""A refit of a few random answers, run beside the demo's first steps.

On a new machine this compiles the fit on a spare core, so the real refit need not wait for it.
"""

import numpy as np

from kst_core.answers import Answers
from kst_core.files.course_file import read_course
from kst_core.layout import ints
from kst_core.parameters import Parameters
from kst_core.refit import refit
from streams.demo import FRACTIONS


def main() -> None:
    course, draw, learners = read_course(FRACTIONS), np.random.default_rng(0), np.arange(60)
    learner = ints(learners.repeat(20))
    item = ints(draw.integers(len(course.all_items), size=len(learner)))
    correct = draw.random(len(learner)) < 0.6
    refit(course, Parameters(), Answers(learner, item, correct, list(map(str, learners))))


if __name__ == "__main__":
    main()
