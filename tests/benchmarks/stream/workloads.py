"""Courses, and the encoded answers that are sent to them."""

import csv
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cached_property
from hashlib import md5

import numpy as np
import polars as pl

from kst_core.course import Course
from kst_core.events import Event
from kst_core.files.logs import read_log
from kst_core.fit import fit
from kst_core.tutor import Tutor

ANSWERS = 60  # for each learner: an assessment of up to 30 questions, then practice
_LESSON = 10  # answers
_ASSIGNED = 0.2  # the share of items that the tutor did not choose
_SCRIPTS = 250
_TERM_BEGINS = datetime(2026, 9, 7, 8, tzinfo=UTC)
_EVENT = (
    b'{"event_id":"%s","learner_id":"%s","course_id":"bench","item_id":"%s","correct":%s,'
    b'"occurred_at":"%s"}'
)


def long_id(name):
    """It looks like a UUID."""
    digits = md5(name.encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def generated_course(items_per_skill, **settings):
    """100 skills. Each needs one or two of the twelve before it, and its items all differ."""
    draw = random.Random(0)
    skills = [
        {
            "id": f"s{n}",
            "requires": [f"s{m}" for m in draw.sample(range(max(n - 12, 0), n), draw.randint(1, 2))]
            if n >= 4
            else [],
        }
        for n in range(100)
    ]
    items = [
        {
            "id": long_id(f"s{n}-q{m}"),
            "skills": [f"s{n}"],
            "slip": round(draw.uniform(0.05, 0.15), 4),
            "guess": round(draw.uniform(0.1, 0.3), 4),
        }
        for n in range(100)
        for m in range(items_per_skill)
    ]
    return Course(id="bench", skills=skills, items=items, **settings)


def junyi_course(data):
    requires = defaultdict(list)
    with (data / "junyi" / "prerequisites.csv").open() as file:
        for row in csv.DictReader(file):
            requires[row["item"]].append(row["prerequisite"])
            requires.setdefault(row["prerequisite"], [])
    return Course(id="bench", skills=[{"id": s, "requires": r} for s, r in requires.items()])


def encode(learner, number, item_id, correct, time=_TERM_BEGINS):
    """A Kafka key and value."""
    ids = [name.encode() for name in (long_id(f"{learner}/{number}"), long_id(learner), item_id)]
    return ids[1], _EVENT % (*ids, b"true" if correct else b"false", time.isoformat().encode())


def random_answers(course, learners, numbers):
    """Each learner in turn answers any item, as often right as wrong."""
    draw, items = random.Random(numbers.start), course.all_items
    for number in numbers:
        for learner in learners:
            yield encode(learner, number, draw.choice(items).id, draw.random() < 0.5)


class Workload:
    """Learners who take six lessons, some days apart. A few are simulated; the rest copy them.

    The parameters are fitted to an earlier year's learners.
    """

    def __init__(self, course):
        self.course, self.phases = course, Counter()
        earlier = Tutor(course)
        rows = [(n, *a) for n in range(_SCRIPTS) for a in self._simulate(earlier, f"earlier-{n}")]
        names = "learner_id", "item_id", "correct", "occurred_at"
        log = read_log(pl.DataFrame(rows, names, orient="row"))
        self.parameters = fit(course, log.answers(course))
        self.phases.clear()
        tutor = Tutor(course, self.parameters)
        self._scripts = [list(self._simulate(tutor, str(n))) for n in range(_SCRIPTS)]

    @cached_property
    def mix(self):
        return ", ".join(f"{n / self.phases.total():.0%} {p}" for p, n in self.phases.items())

    def staggered(self, cohort, learners):
        """Every answer of learners who begin at different times, so that phases overlap."""
        draw = np.random.default_rng(0)
        times = draw.random((learners, 1)) + np.sort(draw.random((learners, ANSWERS)))
        order = np.argsort(times, axis=None).tolist()
        return [self._answer(cohort, *divmod(at, ANSWERS)) for at in order]

    def rounds(self, cohort, learners, numbers):
        """Everyone's first answer, then everyone's second, and so on, each in a new order."""
        for number in numbers:
            for learner in np.random.default_rng(number).permutation(learners).tolist():
                yield self._answer(cohort, learner, number)

    def _answer(self, cohort, learner, number):
        return encode(f"{cohort}-{learner}", number, *self._scripts[learner % _SCRIPTS][number])

    def _simulate(self, tutor, learner):
        draw, items = random.Random(learner), tutor.model.layout
        known, time = self._some_state(draw), _TERM_BEGINS
        advice = tutor.next_item(learner)
        for number in range(ANSWERS):
            self.phases[advice["phase"]] += 1
            time += timedelta(seconds=draw.randint(15, 120))
            time += timedelta(days=0 if number % _LESSON else draw.randint(1, 10))
            item_id = advice["item_id"]
            if not item_id or draw.random() < _ASSIGNED:
                item_id = draw.choice(items.item_ids)
            needs = items.items[items.item_index[item_id]].skills
            correct = draw.random() < (0.9 if known.issuperset(needs) else 0.2)
            if advice["phase"] == "practice" and draw.random() < 0.2:
                known.update(needs)
            yield item_id, correct, time
            event = Event(str(number), learner, self.course.id, item_id, correct, occurred_at=time)
            advice = tutor.apply([event])[-1]

    def _some_state(self, draw):
        """A few skills, with all that they require."""
        requires = {skill.id: skill.requires for skill in self.course.skills}
        known, pending = set(), draw.sample(list(requires), draw.randrange(len(requires) // 20))
        while pending:
            if (skill := pending.pop()) not in known:
                known.add(skill)
                pending += requires[skill]
        return known
