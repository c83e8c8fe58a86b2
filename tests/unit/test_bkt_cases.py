"""Logs on which a BKT fit is prone to degenerate."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from kst_core.course import Course
from kst_core.files.logs import read_log
from kst_core.parameters import Parameters
from tests.bkt_logs import REFERENCE, answers_of, reference_log, written
from tests.bkt_oracle import log_likelihoods, update

WIDE = {"guess": (0, 1), "slip": (0, 1), "forget": (0, 1)}
sequences = st.lists(st.text("01", min_size=1, max_size=12), min_size=1, max_size=8)


def after(skill, results):
    p = skill.init
    for right in results:
        p = update(p, right, skill.learn, skill.guess, skill.slip, skill.forget or 0)[1]
    return p


def assert_sound(parameters):
    assert Parameters.model_validate_json(parameters.model_dump_json()) == parameters
    assert math.isfinite(parameters.diagnostics["bkt"]["log_likelihood"])
    for skill in parameters.skills.values():
        assert skill.guess + skill.slip < 1
        assert after(skill, [1]) >= after(skill, [0]) - 1e-12


@pytest.mark.parametrize("options", [{}, {"forget": True}, {"bounds": WIDE, "pooling": 0}])
def test_declining_results_never_make_a_wrong_answer_the_better_one(options):
    assert_sound(fit_bkt(*written(a=["11110000"] * 30, b=["0101"] * 30), BktOptions(**options)))


@pytest.mark.parametrize("skills", [{"a": ["1111"] * 12}, {"a": ["1111"] * 12, "b": ["0000"] * 12}])
@pytest.mark.parametrize("plain", [False, True])
def test_one_sided_skills_are_inside_the_bounds_and_flagged(skills, plain):
    fitted = fit_bkt(*written(**skills), BktOptions(plain=plain))
    assert fitted.diagnostics["bkt"]["weak"] == list(skills)
    for skill in fitted.skills.values():
        assert min(skill.init, skill.learn, skill.guess, skill.slip) > 0
        assert max(skill.guess, skill.slip) <= 0.5
        assert after(skill, [0] * 5) < 0.95


def test_five_wrong_answers_do_not_give_mastery_even_where_that_fits_best():
    log = written(a=["0110111", "0101101", "0011110"] * 40)
    assert after(fit_bkt(*log, BktOptions(plain=True)).skills["a"], [0] * 5) > 0.95
    assert after(fit_bkt(*log).skills["a"], [0] * 5) < 0.95


@settings(max_examples=150)
@given(sequences, sequences, st.booleans(), st.booleans(), st.sampled_from(["skill", "item"]))
def test_any_small_log_gives_sound_parameters(a, b, forget, quit, level):
    options = BktOptions(forget=forget, quit=quit, guess_slip_by=level)
    fitted = fit_bkt(*written(a=a, b=b), options)
    assert_sound(fitted)
    assert all(after(skill, [0] * 5) < 0.95 for skill in fitted.skills.values())


def test_thin_and_unseen_skills_borrow_the_pooled_estimate():
    skills = [{"id": "a"}, {"id": "thin"}, {"id": "unseen"}, {"id": "own", "bkt": {"learn": 0.6}}]
    _, answers = reference_log(3000, length=8)
    answers.item[-1] = 1
    fitted = fit_bkt(Course(id="c", skills=skills), answers)
    assert fitted.pooled.model_dump(exclude_none=True) == pytest.approx(REFERENCE, abs=0.03)
    assert fitted.skills["unseen"] == fitted.pooled
    assert fitted.skills["thin"].learn == pytest.approx(fitted.pooled.learn, abs=1e-3)
    assert fitted.skills["own"].learn == 0.6
    assert fitted.diagnostics["bkt"]["weak"] == ["thin", "unseen", "own"]


def test_five_thousand_answers_by_one_learner_do_not_underflow():
    results = [n % 4 == 0 for n in range(2000)] + [n % 10 > 0 for n in range(3000)]
    course, answers = written(a=["0"])[0], answers_of([(0, 0, right) for right in results])
    fitted = fit_bkt(course, answers)
    skill = fitted.skills["a"]
    assert (skill.guess, skill.slip) == pytest.approx((0.25, 0.1), abs=0.002)
    exact = log_likelihoods(
        course, answers, {"a": [skill.init, skill.learn, skill.guess, skill.slip]}
    )
    assert fitted.diagnostics["bkt"]["log_likelihood"] == pytest.approx(exact[0])


def test_a_collapse_after_thousands_of_right_answers_stays_finite():
    assert_sound(fit_bkt(*written(a=["1" * 3000 + "0" * 2000, "0" * 5000, "1" * 5000])))


@pytest.mark.parametrize(
    "file",
    [
        "../cases/declining.csv",
        "../cases/one-sided.csv",
        "forget_se/forget_se.csv",
        "spanish/responses.csv",
    ],
)
def test_real_logs_give_sound_parameters(data, file):
    if not (data / file).exists():
        pytest.skip(f"{file} is absent")
    log = read_log(data / file)
    fitted = fit_bkt(log.course(), log.answers(log.course()))
    assert_sound(fitted)
    assert fitted.diagnostics["bkt"]["converged"]
    assert all(after(skill, [0] * 5) < 0.95 for skill in fitted.skills.values())
