"""Run what a worker and its refits run, so that numba's cache holds their machine code."""

from kst_core.course import Course
from kst_core.events import Event
from kst_core.parameters import Parameters
from kst_core.refit import refit
from kst_core.simulate.logs import Plan, simulate_log
from kst_core.tutor import Tutor
from streams.kafka.partitioner import home

BY_PREREQUISITES = Course(id="c", skills=[{"id": "a"}, {"id": "b", "requires": ["a"]}])
BY_STATES = Course(id="c", skills=[{"id": "a"}, {"id": "b"}], states=[[], ["a"], ["a", "b"]])

home(b"learner", 12)
for course in BY_PREREQUISITES, BY_STATES:
    answers = simulate_log(course, Parameters(), Plan(learners=200))
    tutor = Tutor(course, refit(course, Parameters(), answers).parameters)
    tutor.apply(Event(item, "learner", "c", item, correct=True) for item in "ab")
    tutor.describe("learner")
