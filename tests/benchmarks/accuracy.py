"""Held-out accuracy of p_correct on public logs: `python -m tests.benchmarks.accuracy`."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from kst_core.bkt.options import BktOptions
from kst_core.evaluate.metrics import scores
from kst_core.files.logs import read_log
from kst_core.fit import fit
from kst_core.predict.offline import predictions
from tests.benchmarks.common import DATA, Table
from tests.benchmarks.fit import install_peer

LOGS = {
    "forget_se": "forget_se/forget_se.csv",
    "spanish": "spanish/responses.csv",
    "junyi": "junyi/train.csv",
}
PYBKT_AUC = {"forget_se": 0.607, "spanish": 0.837}  # 1.4.3 with forgetting, its best on this split
MARGIN = 0.02
FITS = {
    "plain BKT": BktOptions(plain=True),
    "BKT with forgetting": BktOptions(plain=True, forget=True),
    "p_correct": BktOptions(),
}


def split(path):
    """The course, the answers to fit, and those of the learners whose id is divisible by 5."""
    log = read_log(path)
    course = log.course()
    answers = log.answers(course)
    aside = np.array([int(learner) % 5 == 0 for learner in answers.learner_ids])[answers.learner]
    return course, answers.where(~aside), answers.where(aside)


def held_out_scores(course, train, test):
    return {
        model: scores(predictions(course, fit(course, train, options), test), test.correct)
        for model, options in FITS.items()
    }


def pybkt_scores(course, train, test):
    skills = np.array([item.skills[0] for item in course.all_items])
    with TemporaryDirectory() as folder:
        paths = Path(folder, "train.csv"), Path(folder, "test.csv")
        for path, part in zip(paths, (train, test), strict=True):
            rows = {"user_id": part.learner, "skill_name": skills[part.item]}
            pd.DataFrame(rows | {"correct": part.correct * 1}).to_csv(path, index_label="order_id")
        script = Path(__file__).with_name("pybkt_predictions.py")
        output = subprocess.check_output([install_peer(), "-I", script, *paths])
    return scores(np.array(json.loads(output)), test.correct)


def main():
    measures = {"AUC": ".4f", "RMSE": ".4f", "Log loss": ".4f", "Calibration": ".4f"}
    table = Table("Log and model", 33, measures | {"Target": ""})
    for name, path in LOGS.items():
        parts = split(DATA / path)
        peer = pybkt_scores(*parts) if name in PYBKT_AUC else None
        found = ({"pyBKT with forgetting": peer} if peer else {}) | held_out_scores(*parts)
        for model, s in found.items():
            verdict = ""
            if peer and model == "p_correct":
                least = max(PYBKT_AUC[name], peer["auc"]) + MARGIN
                met = s["auc"] >= least and s["log_loss"] < peer["log_loss"]
                verdict = f"AUC {least:.3f} and a lower log loss: {'met' if met else 'MISSED'}"
            figures = s["auc"], s["rmse"], s["log_loss"], s["calibration_error"]
            table.row(f"{name:10} {model}", *figures, verdict)


if __name__ == "__main__":
    main()
