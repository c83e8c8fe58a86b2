"""What came before each answer: the learner's attempts at its skills, and the time since."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kst_core.answers import Answers
from kst_core.compiled.jit import Bools, Floats, Indexes, Ints
from kst_core.course import Course
from kst_core.durations import DAY
from kst_core.structure.layout import ints

GAP_BANDS = {
    "under 1 minute": 0.0,
    "1 to 10 minutes": 60.0,
    "10 to 60 minutes": 600.0,
    "1 to 24 hours": 3600.0,
    "1 to 2 days": DAY,
    "2 to 7 days": 2 * DAY,
    "7 to 30 days": 7 * DAY,
    "30 days or more": 30 * DAY,
}
"""Each band of gaps, and the seconds at which it begins."""


class History:
    """A log as steps. A step is one answer on one of its item's skills.

    Steps are ordered by skill, then by learner, then as they apply. A run is one learner's steps
    on one skill.

    Attributes:
        answer: (steps,) index into the answers.
        skill: (steps,) index into the course's skills.
        begins: (steps,) whether it is the first of its run.
        spans: (skills,) the slice that holds each one's steps.
        skills_of_item: (items,) how many skills each has.
    """

    def __init__(self, course: Course, answers: Answers) -> None:
        index = {skill.id: n for n, skill in enumerate(course.skills)}
        links = np.array([index[s] for item in course.all_items for s in item.skills], np.uint16)
        self.answers = answers
        self.skills_of_item = ints([len(item.skills) for item in course.all_items])
        counts = self.skills_of_item[answers.item]
        answer = np.arange(len(answers), dtype=np.int32).repeat(counts)
        to_link = self.skills_of_item.cumsum()[answers.item] - counts.cumsum()
        skill = links[np.arange(len(answer)) + to_link[answer]]
        order = skill.argsort(kind="stable")
        self.answer: Ints = answer[order]
        self.skill = skill[order]
        self.begins = run_starts(self.skill) | run_starts(answers.learner[self.answer])
        bounds = self.skill.searchsorted(np.arange(len(index) + 1, dtype=np.uint16)).tolist()
        self.spans = list(map(slice, bounds, bounds[1:], strict=False))

    @cached_property
    def attempt(self) -> Ints:
        """(steps,) each one's place in its run, from 1."""
        return place_in_run(self.begins) + 1

    @cached_property
    def correct(self) -> Bools:
        """(steps,)"""
        return self.answers.correct[self.answer]

    @cached_property
    def step_gaps(self) -> Floats:
        """(steps,) seconds since the run's previous step. NaN for the first, or without times."""
        if self.answers.time is None:
            return np.full(len(self.answer), np.nan)
        time = self.answers.time[self.answer]
        time[time <= 0] = np.nan
        gaps = np.diff(time, prepend=np.nan).clip(0)
        gaps[self.begins] = np.nan
        return gaps

    @cached_property
    def gaps(self) -> Floats:
        """(answers,) the longest gap of each one's steps, or NaN if none has one."""
        gaps = np.full(len(self.answers), np.nan)
        np.fmax.at(gaps, self.answer, self.step_gaps)
        return gaps

    @cached_property
    def reviews(self) -> Bools:
        """(answers,) whether it has a skill that was last practised on an earlier day, in UTC."""
        if self.answers.time is None:
            return np.zeros(len(self.answers), bool)
        return self.gaps > self.answers.time - np.floor(self.answers.time / DAY) * DAY


def gap_bands(gaps: Floats) -> Indexes:
    """Each gap's place in GAP_BANDS. None may be NaN."""
    return np.searchsorted(list(GAP_BANDS.values()), gaps, "right") - 1


def run_starts(values: NDArray[np.integer]) -> Bools:
    """Whether each value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def place_in_run(starts: Bools) -> Ints:
    """Each element's place in its run, counted from 0. `starts` marks where runs begin."""
    place = np.arange(len(starts), dtype=np.int32)
    return place - np.maximum.accumulate(place * starts)


def first_meetings(answers: Answers) -> Bools:
    """Whether each answer is its learner's first to its item."""
    narrow = answers.item.astype(np.min_scalar_type(answers.item.max(initial=0)))
    order = narrow.argsort(kind="stable")
    first = np.empty(len(answers), bool)
    first[order] = run_starts(answers.item[order]) | run_starts(answers.learner[order])
    return first
