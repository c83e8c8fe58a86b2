"""Time and the history of items in `p_correct`."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import orjson
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.course import Course
from kst_core.durations import DAY, HOUR, MINUTE
from kst_core.engine.model import Model
from kst_core.engine.step import Learners
from kst_core.errors import UnreadableState
from kst_core.evaluate.metrics import auc, log_loss
from kst_core.events import Event
from kst_core.files.logs import read_log
from kst_core.files.logs.trace import trace_log
from kst_core.fit import fit_predictions
from kst_core.parameters import Parameters
from kst_core.predict.features import FORMAT_1_WIDTH, Feature
from kst_core.predict.layer import NAMES
from kst_core.predict.offline import OfflinePredictor, predictions
from kst_core.state.fields import HEADER, REMEMBERED_ITEMS
from kst_core.structure.layout import Inventory
from kst_core.tutor import Tutor
from streams.agents.refit_sample import Sample
from tests import stepping
from tests.benchmarks import prediction
from tests.pupils import COURSE, COURSE_FILE, as_answers, as_events, forgetful_pupils

START = 1.8e9
waits = st.sampled_from([0, 1, 20, 400, 1799, 1800, 9 * HOUR, DAY, 40 * DAY])
histories = st.lists(
    st.tuples(
        st.integers(0, len(COURSE.all_items) - 1) | st.integers(15, 17), st.booleans(), waits
    ),
    min_size=2,
    max_size=30,
)


@pytest.fixture(scope="module")
def fitted():
    parameters = fit_predictions(COURSE, forgetful_pupils(600))
    assert parameters.predictor.trees
    return parameters


def one_learner(history):
    items, correct, waited = zip(*history, strict=True)
    answers = as_answers(np.array([items]), np.array([correct]))
    return replace(answers, time=START + np.cumsum(waited))


def features_of(answers, course=COURSE):
    offline = OfflinePredictor(course, Parameters())
    return offline.features(answers, offline.predictor.trusted, offline.predictor.shares)


def published(records):
    return {r["event_id"]: r["p_correct"] for r in records if r["type"] == "mastery"}


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def test_predictions_after_days_away_match_the_answers(fitted):
    test = forgetful_pupils(500, seed=1)
    away = test.time - prediction.previous_times(COURSE, test) > DAY
    untimed = fit_predictions(COURSE, replace(forgetful_pupils(300), time=None))
    timed, blind = (predictions(COURSE, p, test)[away] for p in (fitted, untimed))
    assert timed.mean() == pytest.approx(test.correct[away].mean(), abs=0.02)
    assert blind.mean() > test.correct[away].mean() + 0.05


def test_every_path_predicts_a_messy_timed_log_alike(fitted):
    """Times are missing or out of order, and later attempts have times of their own."""
    answers, draw = forgetful_pupils(12, seed=2), np.random.default_rng(0)
    time = answers.time + draw.choice([0, 0.5, -DAY, 900 * DAY], len(answers), p=[0.7, *[0.1] * 3])
    frame = pd.DataFrame(
        {
            "event_id": [f"e{n}" for n in range(len(answers))],
            "learner_id": answers.learner,
            "item_id": [COURSE.all_items[item].id for item in answers.item],
            "correct": answers.correct,
            "occurred_at": np.where(draw.random(len(answers)) < 0.3, np.nan, time),
            "attempt": draw.choice([1, 1, 1, 2], len(answers)),
            "order": np.arange(len(answers)),
        }
    )
    log = read_log(frame.sample(frac=1, random_state=0))
    counted = frame[frame.attempt == 1].sort_values("order")
    read = log.answers(COURSE)
    by_learner = counted.groupby(counted.learner_id.astype(str)).event_id.agg(list)
    ids = [event for learner in read.learner_ids for event in by_learner[learner]]
    expected = dict(zip(ids, predictions(COURSE, fitted, read), strict=True))
    assert np.isfinite([*expected.values()]).all()

    tutor = Tutor(COURSE, fitted)
    one_by_one = [record for event in log.events("c") for record in tutor.apply([event])]
    assert published(one_by_one) == pytest.approx(expected, abs=1e-9)
    lines = [line for _, lines in trace_log(log, tutor.model) for line in lines]
    assert published(map(orjson.loads, lines)) == pytest.approx(expected, abs=1e-6)


def test_a_refit_reads_from_the_ledger_what_the_stream_predicted_from(fitted):
    events = []
    for event in as_events(forgetful_pupils(5, seed=3)):
        start = Event(f"s{event.event_id}", event.learner_id, "c", type="start")
        events += [replace(start, occurred_at=at(event.occurred_at.timestamp() - 7)), event]
    models = {"c": Model(COURSE, fitted)}
    [applied] = stepping.run(models, Learners(), events).applied
    sample = Sample(COURSE, 0, Inventory().extended(COURSE))
    sample.add(
        [(e.learner_id, r.tobytes()) for e, r in zip(events, applied.entries.rows, strict=True)]
    )
    streamed = published(stepping.records(models, Learners(), events))
    assert [*streamed.values()] == pytest.approx(predictions(COURSE, fitted, sample.answers()))


@settings(max_examples=40)
@given(histories, st.integers(-1000, 1799))
def test_the_last_answers_time_within_its_session_changes_nothing(fitted, history, waited):
    moved = (one_learner([*history, (*history[0][:2], wait)]) for wait in (1, waited))
    first, second = (predictions(COURSE, fitted, answers) for answers in moved)
    assert (first == second).all()


@pytest.mark.parametrize("away", [0, 3 * DAY])
def test_a_recommendation_and_a_read_predict_what_the_answer_then_gets(fitted, away):
    events = as_events(one_learner([(3, False, 0), (7, True, 20), (2, False, 20)]))
    tutor, asked = Tutor(COURSE, fitted), START + 50 + away
    *_, after_answer = (r for r in tutor.apply(events) if r["type"] == "recommendation")
    read = tutor.next_item("p0", at(asked))
    start = Event("start", "p0", "c", type="start", occurred_at=at(asked))
    [after_start] = (r for r in tutor.apply([start]) if r["type"] == "recommendation")
    answer = Event("next", "p0", "c", read["item_id"], True, occurred_at=at(asked + 45))
    assert published(tutor.apply([answer]))["next"] == read["score"] == after_start["score"]
    assert (after_answer["score"] == read["score"]) == (not away)


@given(st.lists(st.sampled_from([0, np.nan, -5.0, 1.0, START, 2.0**32, 2.5e11]), min_size=9))
def test_no_time_makes_a_prediction_invalid(fitted, times):
    answers = as_answers(np.full((1, len(times)), 17), np.ones((1, len(times)), bool))
    p = predictions(COURSE, fitted, replace(answers, time=np.array(times)))
    assert ((p > 0) & (p < 1)).all()


def test_a_layer_fitted_without_times_ignores_them():
    answers = forgetful_pupils(60)
    untimed = replace(answers, time=None)
    parameters = fit_predictions(COURSE, untimed)
    assert (
        predictions(COURSE, parameters, answers) == predictions(COURSE, parameters, untimed)
    ).all()


def test_a_layer_of_format_1_has_no_weight_on_time_or_items(fitted):
    answers, layer = forgetful_pupils(5, seed=1), fitted.predictor.model_dump(exclude={"trees"})
    old = {name: layer["weights"][name] for name in NAMES[:FORMAT_1_WIDTH]}
    formats = {"format": 1, "weights": old}, {"weights": dict.fromkeys(NAMES, 0) | old}
    first, second = (predictions(COURSE, Parameters(predictor=layer | f), answers) for f in formats)
    assert (first == second).all()


@settings(max_examples=60)
@given(histories)
def test_stored_state_gives_the_pauses_of_the_whole_history(history):
    answers, items = one_learner(history), COURSE.all_items
    row, times = features_of(answers)[-1], answers.time
    silence = times[-1] - times[-2]
    assert row[Feature.NEW_SESSION] == (silence >= 30 * MINUTE)

    skills = []
    for skill in items[history[-1][0]].skills:
        own = [n for n, (item, *_) in enumerate(history[:-1]) if skill in items[item].skills]
        pauses, results = np.diff(times[own]), answers.correct[own][1:]
        since_wrong = pauses[max([0, *np.flatnonzero(~results) + 1]) :]
        earliest = times[-2] + silence * row[Feature.NEW_SESSION] * 2**-0.25
        latest = times[-2] + silence * row[Feature.NEW_SESSION]
        skills.append(
            [
                *(
                    math.log1p((now - times[own[-1]]) / 60) if own else 0
                    for now in (earliest, latest)
                ),
                math.log1p(min(results[pauses >= 8 * HOUR].sum(), 15)),
                math.log1p(min((~results[pauses >= 8 * HOUR]).sum(), 15)),
                math.log2(1 + max([0, *since_wrong]) / 60),
            ]
        )
    least, most, right_reviews, wrong_reviews, survived = np.mean(skills, axis=0)
    assert least - 1e-5 <= 4 * row[Feature.PAUSE] <= most + 1e-5
    assert row[Feature.RIGHT_REVIEWS] == pytest.approx(right_reviews)
    assert row[Feature.WRONG_REVIEWS] == pytest.approx(wrong_reviews)
    assert 6 * row[Feature.SURVIVED] == pytest.approx(survived, abs=1 / 15)


WIDE = Course(
    id="c",
    skills=[{"id": "many"}, {"id": "one"}],
    items=[{"id": str(n), "skills": ["many" if n else "one"]} for n in range(90)],
)


def test_the_history_has_the_latest_results_on_the_items_last_answered():
    draw = np.random.default_rng(0)
    answers = as_answers(draw.integers(90, size=(1, 1500)), draw.random((1, 1500)) < 0.6)
    rows, runs, alone = features_of(answers, WIDE), {}, []
    for row, item, right in zip(rows, answers.item, answers.correct, strict=True):
        since = [*reversed(runs)].index(item) if item in runs else 0
        run = runs.pop(item, []) if item else alone
        assert row[Feature.ITEM_SEEN] == bool(run)
        assert row[Feature.ITEM_RIGHTS] == pytest.approx(math.log1p(sum(run[-8:])))
        assert row[Feature.ITEM_WRONGS] == pytest.approx(math.log1p(run[-8:].count(False)))
        assert row[Feature.ITEM_OUTCOME_2] == (2 * run[-2] - 1 if len(run) > 1 else 0)
        assert row[Feature.ITEM_GAP] == pytest.approx(math.log1p(since) / 2)
        run.append(right)
        if item:
            runs = dict([*runs.items(), (item, run)][-REMEMBERED_ITEMS:])


def test_the_stored_history_is_bounded_and_checked():
    tutor, sizes = Tutor(WIDE), []
    for n in range(1, 90):
        tutor.apply([Event(str(n), "ada", "c", str(n), False)])
        sizes.append(len(tutor.learners.states["c", "ada"]))
    assert np.diff(sizes).tolist() == [4] * (REMEMBERED_ITEMS - 1) + [0] * (89 - REMEMBERED_ITEMS)

    state = bytearray(tutor.learners.states["c", "ada"] + bytes(4))
    np.frombuffer(state, HEADER, 1)["remembered"] += 1
    tutor.learners.states["c", "ada"] = bytes(state)
    with pytest.raises(UnreadableState):
        tutor.next_item("ada")


def test_the_history_outlives_a_change_to_the_course(fitted):
    events = as_events(forgetful_pupils(1, seed=4))
    grown = Course(**COURSE_FILE | {"items": [{"id": "0", "skills": ["a"]}, *COURSE_FILE["items"]]})
    before, learners = {"c": Model(COURSE, fitted)}, Learners()
    after = {"c": Model(grown, fitted, 1, Inventory().extended(COURSE).extended(grown))}
    stepping.run(before, learners, events[:20])
    expected = [*published(stepping.records(before, Learners(), events)).values()][20:]
    assert [*published(stepping.records(after, learners, events[20:])).values()] == expected


@pytest.mark.slow
def test_reviews_of_public_logs_are_predicted(data):
    for name, file, most in ("cloze", "cloze.csv", 0.53), ("anki", "reviews.csv", 0.454):
        log = read_log(data / name / file)
        answers = log.answers(course := log.course())
        fitted, own = prediction.splits(answers)[-1]
        p = predictions(course, fit_predictions(course, answers.where(fitted)), answers)
        review = own & (answers.time // DAY > prediction.previous_times(course, answers) // DAY)
        assert log_loss(p[review], answers.correct[review]) < most
        assert name == "anki" or auc(p[own], answers.correct[own]) > 0.855
