"""`p_correct` over time: reviews beside FSRS-6, calibration by pause, few learners, and its cost.

python -m tests.benchmarks.prediction [reviews] [few] [cost]
"""

import subprocess
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from kst_core.durations import DAY, HOUR, MINUTE
from kst_core.evaluate.metrics import auc, log_loss
from kst_core.files.logs import read_log
from kst_core.fit import fit_predictions
from kst_core.predict.offline import OfflinePredictor, predictions
from tests.benchmarks.common import DATA, Table, cpu

PEER = user_cache_path("kst-tutor") / "peers" / "fsrs"
LOGS = {
    "cloze": "cloze/cloze.csv",
    "anki": "anki/reviews.csv",
    "forget_se": "forget_se/forget_se.csv",
    "spanish": "spanish/responses.csv",
    "junyi": "junyi/train.csv",
}
PAUSES = {
    "under a minute": MINUTE,
    "1 to 10 minutes": 10 * MINUTE,
    "10 to 60 minutes": HOUR,
    "an hour to a day": DAY,
    "1 to 2 days": 2 * DAY,
    "2 to 7 days": 7 * DAY,
    "longer": np.inf,
}
AGAIN, GOOD = 1, 3


def load(name):
    log = read_log(DATA / LOGS[name])
    course = log.course()
    return course, log.answers(course)


def splits(answers):
    """Which answers to fit and which to predict: five folds of learners or, for one learner, each
    sixth of the answers from those before it."""
    if len(answers.learner_ids) > 1:
        fold = np.array([int(learner) % 5 for learner in answers.learner_ids])[answers.learner]
        return [(fold != n, fold == n) for n in range(5)]
    sixth = np.arange(len(answers)) * 6 // len(answers)
    return [(sixth < n, sixth == n) for n in range(1, 6)]


def cards(course, answers):
    """A number for each learner's each skill."""
    skill, skills = pd.factorize(np.array([item.skills[0] for item in course.all_items]))
    return answers.learner.astype(int) * len(skills) + skill[answers.item]


def previous_times(course, answers):
    return pd.Series(answers.time).groupby(cards(course, answers)).shift().to_numpy()


def without_trees(parameters):
    layer = parameters.predictor.model_copy(update={"trees": ()})
    return parameters.model_copy(update={"predictor": layer})


def held_out(course, answers):
    """Predictions with the trees and without, or NaN for answers that no split predicts."""
    whole, regression = np.full((2, len(answers)), np.nan)
    for fitted, own in splits(answers):
        parameters = fit_predictions(course, answers.where(fitted))
        whole[own] = predictions(course, parameters, answers)[own]
        regression[own] = predictions(course, without_trees(parameters), answers)[own]
    return whole, regression


def fsrs_held_out(course, answers):
    """FSRS-6's recall for each first answer to a skill on a later day. Right is "good"."""
    if not PEER.is_dir():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", PEER]
        subprocess.run([*pip, "fsrs-rs-python==0.9.3"], check=True)
    sys.path.append(str(PEER))
    from fsrs_rs_python import DEFAULT_PARAMETERS, FSRS, FSRSItem, FSRSReview

    days = np.nan_to_num(answers.time // DAY - previous_times(course, answers) // DAY).astype(int)
    history, before, including = defaultdict(list), {}, {}
    for n, card in enumerate(cards(course, answers)):
        history[card].append(FSRSReview(GOOD if answers.correct[n] else AGAIN, days[n]))
        if days[n]:
            before[n], including[n] = FSRSItem(history[card][:-1]), FSRSItem(history[card])

    recall = np.full(len(answers), np.nan)
    for fitted, own in splits(answers):
        training = [including[n] for n in sorted(including, key=answers.time.item) if fitted[n]]
        weights = FSRS(DEFAULT_PARAMETERS).compute_parameters(training)
        at, decay = np.flatnonzero(own & (days > 0)), weights[20]
        states = FSRS(weights).memory_state_batch([before[n] for n in at])
        stability = np.array([state.stability for state in states])
        recall[at] = (1 + (0.9 ** (-1 / decay) - 1) * days[at] / stability) ** -decay
    return recall


def reviews():
    columns = {"AUC": ".4f", "Log loss": ".4f", "No trees": ".4f", "its loss": ".4f"}
    table = Table("Log", 10, columns | {"Reviews": ",", "loss": ".4f", "FSRS-6": ".4f"})
    for name in LOGS:
        course, answers = load(name)
        whole, regression = held_out(course, answers)
        own, right = ~np.isnan(whole), answers.correct
        scores = [f(p[own], right[own]) for p in (whole, regression) for f in (auc, log_loss)]
        on_reviews = [None] * 3
        if name in ("cloze", "anki"):
            recall = fsrs_held_out(course, answers)
            own = ~np.isnan(recall)
            on_reviews = own.sum(), *(log_loss(p[own], right[own]) for p in (whole, recall))
        table.row(name, *scores, *on_reviews)
        if name == "cloze":
            calibrated = whole, right, answers.time - previous_times(course, answers)

    p, right, pause = calibrated
    table = Table("Pause, on cloze", 17, {"Answers": ",", "Predicted": ".3f", "Right": ".3f"})
    band = np.searchsorted(list(PAUSES.values()), pause, "right")
    for n, name in enumerate([*PAUSES, "a new skill"]):
        if (own := band == n).any():
            table.row(name, own.sum(), p[own].mean(), right[own].mean())


def few():
    """Fit the first 60% of a few learners' answers, and predict the rest. 20 draws each."""
    draw = np.random.default_rng(1)
    columns = {"Learners": "d", "Mean": "+.3f", "Worst": "+.3f", "Worse by 0.01": "d"}
    table = Table("Log loss less a constant's", 26, columns)
    for name in LOGS:
        course, answers = load(name)
        everyone = np.unique(answers.learner)
        for count in (1, 3, 10) if len(everyone) > 1 else (1,):
            excess = []
            for _ in range(20 if len(everyone) > 1 else 1):
                own = answers.where(np.isin(answers.learner, draw.choice(everyone, count, False)))
                learners = pd.Series(own.learner).groupby(own.learner)
                early = (learners.cumcount() < 0.6 * learners.transform("size")).to_numpy()
                if early.all():
                    continue
                p = predictions(course, fit_predictions(course, own.where(early)), own)[~early]
                constant = np.full_like(p, (own.correct[early].sum() + 0.5) / (early.sum() + 1))
                later = own.correct[~early]
                excess.append(log_loss(p, later) - log_loss(constant, later))
            table.row(name, count, np.mean(excess), max(excess), sum(e > 0.01 for e in excess))


def cost():
    """One prediction and the update of what it rests on, BKT's included."""
    course, answers = load("cloze")
    fitted = fit_predictions(course, answers)
    table = Table("On cloze", 12, {"µs an answer": ".2f"})
    for name, parameters in {
        "no layer": fitted.model_copy(update={"predictor": None}),
        "regression": without_trees(fitted),
        f"{len(fitted.predictor.trees)} trees": fitted,
    }.items():
        offline = OfflinePredictor(course, parameters)
        seconds, _ = cpu(lambda offline=offline: offline.predictions(answers), 15, min)
        table.row(name, seconds / len(answers) * 1e6)


if __name__ == "__main__":
    for part in reviews, few, cost:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
