"""Predictions to be judged: for held-out learners, for later answers, or from given parameters.

Each is what the stream would have published, made before its answer was seen. The seed of the
fit's options also draws the split.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.options import BktOptions
from kst_core.compiled.jit import Bools, Floats, Ints
from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.evaluate.history import first_meetings, place_in_run, run_starts
from kst_core.evaluate.split import count_learners, places
from kst_core.fit import DEFAULTS, fit_predictions, uses_kst
from kst_core.kst.parameters import KstParameters
from kst_core.parameters import Parameters
from kst_core.predict.offline import predictions
from kst_core.progress import Progress
from kst_core.structure.layout import ints

HELD_OUT = 0.2
UNSCORED = -1

_KST_ANSWERS = 20_000  # in one trial. Each takes a pass over the whole circuit
_KST_ANSWERS_EACH = 100


class Trial(NamedTuple):
    """Answers, and the predictions made for them. A prediction that was not made is NaN.

    Attributes:
        fold: (answers,) from 0, or UNSCORED for one that is only the past of later answers.
        p_bkt: what BKT predicts with the same parameters, without the prediction layer.
        p_base: the share of right answers among those that were fitted.
        p_kst: what the KST model predicts, for a sample of first answers to items.
    """

    method: str
    answers: Answers
    fold: Ints
    p_correct: Floats
    p_bkt: Floats
    p_base: Floats
    p_kst: Floats


def score(course: Course, parameters: Parameters, answers: Answers, kst: bool = True) -> Trial:
    """Predict all the answers from given parameters, with no fit.

    The result is a held-out one only if the parameters were fitted on other learners.

    The base rate is that of these answers, which is the best that a constant can do.
    """
    _require_learners(answers, 1)
    trial = _blank("the given parameters", answers, np.zeros(len(answers), np.int32))
    _predict(course, parameters, trial, 0, answers.correct.mean(), kst)
    return trial


def hold_out(
    course: Course,
    answers: Answers,
    share: float = HELD_OUT,
    options: BktOptions = DEFAULTS,
    progress: Progress | None = None,
    kst: bool = True,
) -> Trial:
    """Predict a share of the learners, from a fit on the others."""
    _require_share(share)
    learners = _require_learners(answers, 2)
    tested = min(max(round(share * learners), 1), learners - 1)
    aside = places(answers, options.seed) < tested
    method = f"{tested:,} of {learners:,} learners held out"
    trial = _blank(method, answers.where(aside), np.zeros(np.count_nonzero(aside), np.int32))
    return _run(course, trial, lambda _: answers.where(~aside), options, progress, kst)


def cross_validate(
    course: Course,
    answers: Answers,
    folds: int = 5,
    options: BktOptions = DEFAULTS,
    progress: Progress | None = None,
    kst: bool = True,
) -> Trial:
    """Predict every learner, from a fit on the folds that the learner is not in."""
    _require_folds(folds)
    _require_learners(answers, folds)
    fold = places(answers, options.seed) % folds
    trial = _blank(f"{folds}-fold cross-validation by learner", answers, fold)
    return _run(course, trial, lambda n: answers.where(fold != n), options, progress, kst)


def split_by_time(
    course: Course,
    answers: Answers,
    share: float = HELD_OUT,
    folds: int | None = None,
    options: BktOptions = DEFAULTS,
    progress: Progress | None = None,
    kst: bool = True,
) -> Trial:
    """Predict the latest share of the answers, from a fit on those before them.

    With `folds`, the log is cut into one more period than that, and each but the first is
    predicted from a fit on all before it.
    """
    if len(answers) <= (folds or 1):
        raise TutorError(f"a split by time needs {(folds or 1) + 1} or more counted answers")
    place, order = _places_in_time(answers), "position" if answers.time is None else "time"
    if folds is None:
        _require_share(share)
        tested = min(max(round(share * len(answers)), 1), len(answers) - 1)
        fold = ints(np.where(place >= len(answers) - tested, 0, UNSCORED))
        method = f"the last {tested:,} of {len(answers):,} answers by {order} held out"
    else:
        _require_folds(folds)
        fold = ints(place.astype(np.int64) * (folds + 1) // len(answers) + UNSCORED)
        method = f"{folds} folds by {order}, each predicted from the answers before it"
    trial = _blank(method, answers, fold)
    return _run(course, trial, lambda n: answers.where(fold < n), options, progress, kst)


def _places_in_time(answers: Answers) -> Ints:
    """Each answer's place, from 0. Without a time to tell, all learners advance together."""
    position = place_in_run(run_starts(answers.learner)) + 0.5
    keys = [position / np.bincount(answers.learner)[answers.learner]]
    if answers.time is not None:
        # An answer is no earlier than those that applied before it, whatever its time says.
        moment = np.unique(np.nan_to_num(answers.time), return_inverse=True)[1]
        offset = answers.learner.astype(np.int64) * len(answers)
        keys.append(np.maximum.accumulate(offset + moment) - offset)
    place = np.empty(len(answers), np.int32)
    place[np.lexsort(keys)] = np.arange(len(answers))
    return place


def _blank(method: str, answers: Answers, fold: Ints) -> Trial:
    return Trial(method, answers, fold, *np.full((4, len(answers)), np.nan))


def _run(
    course: Course,
    trial: Trial,
    training: Callable[[int], Answers],
    options: BktOptions,
    progress: Progress | None,
    kst: bool,
) -> Trial:
    """Fill in each fold, from a fit on its training answers."""
    folds, kst = int(trial.fold.max()) + 1, kst and uses_kst(course) and not options.plain
    for fold in range(folds):
        fitted = training(fold)
        parameters = fit_predictions(course, fitted, options, None, None if folds > 1 else progress)
        if kst:
            from kst_core.kst.fit import fit_kst  # slow to import, and often not needed

            parameters = parameters.model_copy(update={"kst": fit_kst(course, fitted)})
        base_rate = (np.count_nonzero(fitted.correct) + 0.5) / (len(fitted) + 1)
        _predict(course, parameters, trial, fold, base_rate, kst)
        if progress:
            progress(fold + 1, folds)
    return trial


def _predict(
    course: Course, parameters: Parameters, trial: Trial, fold: int, base_rate: float, kst: bool
) -> None:
    """Write one fold's predictions. Its learners' earlier answers are run through too."""
    wanted, learner = trial.fold == fold, trial.answers.learner
    present = np.zeros(len(trial.answers.learner_ids), bool)
    present[learner[wanted]] = True
    needed = present[learner] & (trial.fold <= fold)
    answers, scored = trial.answers.where(needed), wanted[needed]

    p_bkt = predictions(course, parameters.model_copy(update={"predictor": None}), answers)
    p_correct = predictions(course, parameters, answers) if parameters.predictor else p_bkt
    trial.p_correct[wanted], trial.p_bkt[wanted] = p_correct[scored], p_bkt[scored]
    trial.p_base[wanted] = base_rate
    if kst and uses_kst(course):
        most = _KST_ANSWERS // (int(trial.fold.max()) + 1)
        trial.p_kst[wanted] = _kst_predictions(course, parameters.kst, answers, most)[scored]


def _kst_predictions(
    course: Course, parameters: KstParameters, answers: Answers, most: int
) -> Floats:
    """The KST model's predictions for about `most` first answers, and NaN for the others.

    They are the earliest ones of evenly spaced learners.

    The model holds a learner's state fixed, so it has nothing to say about long practice.
    """
    from kst_core.kst.posterior import Posterior

    [chosen] = first_meetings(answers).nonzero()
    chosen = chosen[place_in_run(run_starts(answers.learner[chosen])) < _KST_ANSWERS_EACH]
    nth_learner = run_starts(answers.learner[chosen]).cumsum() - 1
    chosen = chosen[nth_learner % -(-len(chosen) // max(most, 1)) == 0]

    posterior, p = Posterior(course, parameters), np.full(len(answers), np.nan)
    starts: Bools = run_starts(answers.learner[chosen])
    for n, begins in zip(chosen.tolist(), starts.tolist(), strict=True):
        if begins:
            posterior.reset()
        item = course.all_items[answers.item[n]].id
        p[n] = posterior.p_correct(item)
        posterior.update(item, bool(answers.correct[n]))
    return p


def _require_share(share: float) -> None:
    if not 0 < share < 1:
        raise TutorError("the share to hold out must be above 0 and below 1")


def _require_folds(folds: int) -> None:
    if folds < 2:
        raise TutorError("cross-validation needs at least 2 folds")


def _require_learners(answers: Answers, fewest: int) -> int:
    learners = count_learners(answers)
    if learners < fewest:
        raise TutorError(
            f"this evaluation needs counted answers from {fewest} or more learners, and the log "
            f"has them from {learners}; use a larger log, fewer folds, a split by time, or given "
            "parameters"
        )
    return learners
