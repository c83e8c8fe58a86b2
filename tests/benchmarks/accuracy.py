"""Held-out accuracy of p_correct on public logs: `python -m tests.benchmarks.accuracy [DATA]`."""

import os
import sys
import time
from pathlib import Path

import numpy as np

from kst_core.bkt.options import BktOptions
from kst_core.evaluate.metrics import scores
from kst_core.files.logs import read_log
from kst_core.fit import fit
from kst_core.predict.offline import predictions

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


def held_out_scores(data, name):
    """Each model's scores on the learners whose id is divisible by 5, fitted on the others."""
    log = read_log(data / LOGS[name])
    course = log.course()
    answers = log.answers(course)
    aside = np.array([int(learner) % 5 == 0 for learner in answers.learner_ids])[answers.learner]
    train, test = answers.where(~aside), answers.where(aside)
    found = {}
    for model, options in FITS.items():
        began = time.process_time()
        parameters = fit(course, train, options)
        seconds = time.process_time() - began
        p = predictions(course, parameters, test)
        found[model] = scores(p, test.correct) | {"seconds": seconds}
    return found


def main():
    default = os.environ.get("KST_TUTOR_DATA", Path(__file__).parents[3] / "shared" / "data")
    data = Path(sys.argv[1] if len(sys.argv) > 1 else default)
    held_out_scores(data, "forget_se")  # loads the compiled code
    print(f"{'Log':10} {'Model':20}    AUC   RMSE  Log loss  Calibration  Fit CPU  Target AUC")
    for name in LOGS:
        for model, s in held_out_scores(data, name).items():
            target = PYBKT_AUC[name] + MARGIN if name in PYBKT_AUC and model == "p_correct" else 0
            verdict = f"{target:.3f} {'met' if s['auc'] >= target else 'MISSED'}" if target else ""
            print(
                f"{name:10} {model:20} {s['auc']:.4f} {s['rmse']:.4f} {s['log_loss']:9.4f} "
                f"{s['calibration_error']:12.4f} {s['seconds']:6.2f} s  {verdict}"
            )


if __name__ == "__main__":
    main()
