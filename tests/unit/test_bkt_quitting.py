"""Fits of logs whose sequences end for different reasons."""

from dataclasses import replace

import numpy as np
import pytest

from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from kst_core.course import Course
from tests.bkt_logs import QUITS, REFERENCE, STOPPING, answers_of, reference_log


def fitted(log, **options):
    return fit_bkt(*log, BktOptions(**options)).skills["a"].model_dump(exclude_none=True)


@pytest.mark.parametrize("reason", STOPPING)
def test_the_default_recovers_every_parameter_however_learners_stop(reason):
    truth = REFERENCE | (QUITS if "quitting" in reason else {})
    assert fitted(STOPPING[reason](100_000)) == pytest.approx(truth, abs=0.01)


def test_plain_em_underestimates_learn_where_masters_leave_and_the_quit_model_does_not():
    log = reference_log(100_000, **QUITS)
    assert fitted(log, plain=True)["learn"] == pytest.approx(0.182, abs=0.005)
    assert fitted(log, plain=True, quit=True) == pytest.approx(REFERENCE | QUITS, abs=0.01)


def test_skills_of_one_course_may_stop_for_different_reasons():
    logs = [simulate(20_000)[1] for simulate in STOPPING.values()]
    rows = np.vstack(
        [np.column_stack([a.learner, a.item + n, a.correct]) for n, a in enumerate(logs)]
    )
    course = Course(id="c", skills=[{"id": reason} for reason in STOPPING])
    skills = fit_bkt(course, answers_of(rows[rows[:, 0].argsort(kind="stable")])).skills
    for reason, skill in skills.items():
        assert (skill.quit0 is not None) == ("quitting" in reason)
        assert skill.learn == pytest.approx(0.25, abs=0.025)


def test_active_learners_have_not_quit():
    course, answers = reference_log(100_000, **QUITS, length=[100, 2])
    cut = (np.bincount(answers.learner) == 2)[answers.learner] & (answers.learner % 2 == 1)
    log = course, replace(answers, time=cut * 15 * 86_400.0)
    assert fitted(log, quit=True) == pytest.approx(REFERENCE | QUITS, abs=0.01)
    assert fitted(log, quit=True, active_days=16)["quit1"] < 0.001
    assert fitted((course, answers), quit=True)["quit1"] > 0.3
