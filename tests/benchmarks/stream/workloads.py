"""Courses, and the encoded answers that are sent to them."""

import csv
import random
from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from kst_core.course import Course
from kst_core.events import Event
from kst_core.tutor import Tutor

ANSWERS = 60  # for each learner: an assessment of up to 30 questions, then practice
_SCRIPTS = 250
_EVENT = (
    b'{"event_id":"%s-%d","learner_id":"%s","course_id":"bench","item_id":"%s","correct":%s,'
    b'"occurred_at":"2027-01-02T09:30:00Z"}'
)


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
            "id": f"s{n}-q{m}",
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


def encode(learner, number, item_id, correct):
    """A Kafka key and value."""
    key = learner.encode()
    return key, _EVENT % (key, number, key, item_id.encode(), b"true" if correct else b"false")


def random_answers(course, learners, numbers):
    """Each learner in turn answers any item, as often right as wrong."""
    draw, items = random.Random(numbers.start), course.all_items
    for number in numbers:
        for learner in learners:
            yield encode(learner, number, draw.choice(items).id, draw.random() < 0.5)


class Workload:
    """Learners who answer what the tutor recommends. A few are simulated; the rest copy them."""

    def __init__(self, course):
        self.course = course
        self.phases = Counter()
        self._tutor = Tutor(course)
        self._scripts = [list(self._simulate(str(n))) for n in range(_SCRIPTS)]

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

    def _simulate(self, learner):
        draw, items = random.Random(learner), self._tutor.model.layout
        known = self._some_state(draw)
        advice = self._tutor.next_item(learner)
        for number in range(ANSWERS):
            self.phases[advice["phase"]] += 1
            item_id = advice["item_id"] or draw.choice(items.item_ids)
            needs = items.items[items.item_index[item_id]].skills
            correct = draw.random() < (0.9 if known.issuperset(needs) else 0.2)
            if advice["phase"] == "practice" and draw.random() < 0.2:
                known.update(needs)
            yield item_id, correct
            event = Event(str(number), learner, self.course.id, item_id, correct)
            advice = self._tutor.apply([event])[-1]

    def _some_state(self, draw):
        """A few skills, with all that they require."""
        requires = {skill.id: skill.requires for skill in self.course.skills}
        known, pending = set(), draw.sample(list(requires), draw.randrange(len(requires) // 20))
        while pending:
            if (skill := pending.pop()) not in known:
                known.add(skill)
                pending += requires[skill]
        return known
