"""The public structures and answers, for tests and for the benchmark."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from kst_core.evaluate.metrics import auc
from kst_core.files.importers.combine import import_course
from kst_core.files.logs import read_log
from kst_core.kst.fit import fit_kst, log_losses
from kst_core.kst.posterior import Posterior

GRAPHS = {
    "Junyi": ["junyi/prerequisites.csv"],
    "Marble, maths": ["marble/maths_prerequisites.csv", "marble/maths_items.csv"],
    "Marble, all": ["marble/all_prerequisites.csv", "marble/all_items.csv"],
    "Metacademy": ["metacademy/prerequisites.csv", "metacademy/items.csv"],
    "Marble, dense": ["marble/maths_prerequisites_dense.csv", "marble/maths_items.csv"],
}
EXPERT_SPACES = {"cad": 115_416, "fractions": 9_604, "readwrite": 2_278}

# BLIM maximum likelihood, from the R package pks 0.6-0.
LOG_LIKELIHOODS = {
    "doignon_falmagne7": -2908.5573,
    "probability": -2478.8880,
    "chess": -560.5110,
    "fraction_subtraction": -4402.2878,
}


def course_from(data, *files):
    return import_course([data / file for file in files]).course


def plain_log_likelihood(data, name):
    course = course_from(data, f"{name}/states.csv")
    answers = read_log(data / name / "responses.csv").answers(course)
    [loss], judged = log_losses(course, [fit_kst(course, answers, plain=True)], answers)
    return -loss * judged


def held_out_auc(course, parameters, train, test):
    """Of the KST model alone on test answers, given each learner's training answers."""
    posterior, items = Posterior(course, parameters), course.all_items
    earlier = {learner: [] for learner in test.learner_ids}
    for learner, item, correct in zip(train.learner, train.item, train.correct, strict=True):
        earlier.get(train.learner_ids[learner], []).append((items[item].id, correct))
    predicted = []
    for learner, asked in groupby(zip(test.learner, test.item, strict=True), itemgetter(0)):
        posterior.reset()
        for answer in earlier[test.learner_ids[learner]]:
            posterior.update(*answer)
        predicted += (posterior.p_correct(items[item].id) for _, item in asked)
    return auc(np.array(predicted), test.correct)


def peer_posterior(states, slip, guess):
    """The uniform posterior of the knowledgespaces package."""
    from knowledgespaces import KnowledgeStructure
    from knowledgespaces.assessment import BLIM, BLIMParams, StatePosterior

    structure = KnowledgeStructure(frozenset().union(*states), map(frozenset, states))
    return StatePosterior.uniform(BLIM(structure, BLIMParams(slip, guess)))
