"""Logs for the tests of BKT, drawn without the product's simulator."""

from functools import partial

import numpy as np

from kst_core.answers import Answers
from kst_core.course import Course, Skill
from tests.bkt_oracle import update

REFERENCE = {"init": 0.5, "learn": 0.25, "guess": 0.2, "slip": 0.2}
QUITS = {"quit0": 0.1, "quit1": 0.25}
ONE_SKILL = Course(id="c", skills=[Skill(id="a")])


def answers_of(rows, **columns):
    """From (learner, item, correct) numbers."""
    learner, item, correct = np.array(rows, np.int32).T
    ids = [str(n) for n in range(learner.max() + 1)]
    return Answers(learner, item, correct == 1, ids, **columns)


def written(**skills):
    """A course and its answers, from each skill's sequences as strings of 0 and 1."""
    course = Course(id="c", skills=[Skill(id=name) for name in skills])
    rows = [
        (learner, item, int(result))
        for item, sequences in enumerate(skills.values())
        for learner, results in enumerate(sequences)
        for result in results
    ]
    return course, answers_of(sorted(rows, key=lambda row: row[0]))


def reference_log(learners, quit0=0.0, quit1=0.0, length=100, streak=100, mastery=2.0):
    """The reference process. `length` may differ by learner, and `mastery` is the default BKT's."""
    random, rows = np.random.default_rng(1), []
    who, length = np.arange(learners), np.resize(length, learners)
    known = random.random(learners) < REFERENCE["init"]
    run, belief = np.zeros(learners), np.full(learners, 0.3)
    while len(who):
        chance = np.where(known, 1 - REFERENCE["slip"], REFERENCE["guess"])
        right = random.random(len(who)) < chance
        rows.append(np.column_stack([who, 0 * who, right]))
        known |= random.random(len(who)) < REFERENCE["learn"]
        run, belief = (run + 1) * right, update(belief, right, 0.15, 0.2, 0.1)[1]
        stay = random.random(len(who)) >= np.where(known, quit1, quit0)
        stay &= (len(rows) < length[who]) & (run < streak) & (belief < mastery)
        who, known, run, belief = who[stay], known[stay], run[stay], belief[stay]
    table = np.concatenate(rows)
    return ONE_SKILL, answers_of(table[table[:, 0].argsort(kind="stable")])


STOPPING = {
    "by quitting": partial(reference_log, **QUITS),
    "after 5 answers": partial(reference_log, length=5),
    "after 3 right in a row": partial(reference_log, streak=3),
    "by quitting, a streak or a cap": partial(reference_log, **QUITS, streak=3, length=8),
    "after 3 to 15 answers, at random": partial(reference_log, length=range(3, 16)),
    "when a tutor sees mastery": partial(reference_log, mastery=0.95),
}
