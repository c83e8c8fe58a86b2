"""Each skill's parameters, its learning curve, and the flags that they earn."""

import math
from typing import Literal, TypedDict

import numpy as np

from kst_core.belief.own_rates import count_events, own_rates
from kst_core.belief.skill import LEARNED_ELSEWHERE, Chances, Rates, learn_after, mix, step_skill
from kst_core.compiled.jit import Rows, kernel
from kst_core.course import Course
from kst_core.engine.model import INITIAL_LOG_ODDS
from kst_core.evaluate.history import History
from kst_core.parameters import Parameters
from kst_core.state.fields import HEADER

SkillFlag = Literal["no_learning", "slow_mastery", "at_bound", "already_known", "weak"]
CurveClass = Literal["learned", "already_known", "no_learning", "too_little_data"]

LONGEST_STREAK = 50
_SLOW_STREAK = 10
_CURVE_ATTEMPTS = 20
_FEWEST_LEARNERS = 10  # on a point of the curve
_KNOWN = 0.85  # the share right, from the first attempt on, that leaves little to teach
_LEAST_RISE = 0.05
_MISSED_RISE = 0.15  # a curve is flat only if a rise of this much would have been seen


class CurvePoint(TypedDict):
    attempt: int
    answers: int
    share_right: float


class SkillFigures(TypedDict):
    """One skill. An answer counts toward each of its item's skills.

    Attributes:
        parameters: BKT's, fitted to these answers.
        right_answers_to_mastery: in a row, from a newcomer. Null if 50 are not enough.
        weak_because: why the answers leave the parameters weakly determined, if they do.
        at_bound: the parameters that a bound of the fit holds back.
    """

    name: str | None
    answers: int
    learners: int
    share_right: float | None
    parameters: dict[str, float]
    standard_errors: dict[str, float]
    right_answers_to_mastery: int | None
    weak_because: list[str]
    at_bound: list[str]
    learning_curve: list[CurvePoint]
    curve_class: CurveClass
    flags: list[SkillFlag]


def skill_figures(course: Course, fitted: Parameters, history: History) -> dict[str, SkillFigures]:
    """Each skill's figures. `fitted` comes from `fit_bkt` on the history's answers."""
    unseen = {"answers": 0, "learners": 0, "standard_errors": {}, "at_bound": []}
    figures, (least, most) = {}, (1 / (1 + math.exp(-odds)) for odds in INITIAL_LOG_ODDS)
    for skill, curve in zip(course.skills, _learning_curves(history), strict=True):
        found = fitted.diagnostics["bkt"]["skills"].get(skill.id, unseen)
        values = fitted.skills[skill.id].model_dump(exclude_none=True)
        rates = Rates(values["guess"], values["slip"], values["learn"])
        newcomer, knew = np.zeros(1, HEADER), min(max(values["init"], least), most)
        streak = _streak_to_mastery(newcomer, knew, rates, course.practice.mastery)
        weak_because = found.get("weak_because", ["no_answers"])
        curve_class = _classify(curve, values, found["standard_errors"])
        flags: dict[SkillFlag, bool] = {
            "no_learning": curve_class == "no_learning",
            "slow_mastery": streak >= _SLOW_STREAK and found["learners"] >= _FEWEST_LEARNERS,
            "at_bound": bool(found["at_bound"]),
            "already_known": curve_class == "already_known",
            "weak": bool(weak_because),
        }
        figures[skill.id] = SkillFigures(
            name=skill.name,
            answers=found["answers"],
            learners=found["learners"],
            share_right=found["right"] / found["answers"] if curve else None,
            parameters={name: round(value, 4) for name, value in values.items()},
            standard_errors={name: round(e, 4) for name, e in found["standard_errors"].items()},
            right_answers_to_mastery=streak if streak <= LONGEST_STREAK else None,
            weak_because=weak_because,
            at_bound=found["at_bound"],
            learning_curve=curve,
            curve_class=curve_class,
            flags=[flag for flag, earned in flags.items() if earned],
        )
    return figures


def well_attended(curve: list[CurvePoint]) -> list[CurvePoint]:
    """The points that enough learners reached to judge by."""
    return [point for point in curve if point["answers"] >= _FEWEST_LEARNERS]


def _learning_curves(history: History) -> list[list[CurvePoint]]:
    early, shape = history.attempt <= _CURVE_ATTEMPTS, (len(history.spans), _CURVE_ATTEMPTS)
    cell = history.skill[early].astype(np.int32) * _CURVE_ATTEMPTS + history.attempt[early] - 1
    given, right = (
        np.bincount(cells, minlength=math.prod(shape)).reshape(shape).tolist()
        for cells in (cell, cell[history.correct[early]])
    )
    return [
        [
            CurvePoint(attempt=n + 1, answers=count, share_right=round(rights[n] / count, 4))
            for n, count in enumerate(counts)
            if count
        ]
        for counts, rights in zip(given, right, strict=True)
    ]


def _classify(
    curve: list[CurvePoint], values: dict[str, float], errors: dict[str, float]
) -> CurveClass:
    """Judge by the curve and by the fit together.

    The curve alone misleads where learners leave. It stays flat if they leave once they have the
    skill, and rises if the weak ones give up. BKT follows each learner, so it is not deceived.
    """
    points = well_attended(curve)
    if not points:
        return "too_little_data"
    given = np.array([point["answers"] for point in points])
    shares = np.array([point["share_right"] for point in points])
    share = given @ shares / given.sum()
    if min(shares[0], share) >= _KNOWN:
        return "already_known"
    if len(points) < 2:
        return "too_little_data"

    # The rise from the first point to the last, on a line through share and log(attempt).
    place = np.log(np.arange(1, len(points) + 1)) / math.log(len(points))
    place -= given @ place / given.sum()
    rise = (given * place) @ shares / (given @ place**2)
    error = math.sqrt(max(share * (1 - share), 0.05) / (given @ place**2))

    taught = (1 - values["init"]) * (1 - (1 - values["learn"]) ** (len(points) - 1))
    fitted_rise = taught * (1 - values["guess"] - values["slip"])
    learners_leave = given[-1] < 0.75 * given[0]
    surely_taught = values["learn"] > 3 * errors.get("learn", math.inf)
    if learners_leave and surely_taught and fitted_rise >= _LEAST_RISE:
        return "learned"
    if rise > max(2 * error, _LEAST_RISE):
        if not learners_leave or fitted_rise >= _LEAST_RISE:
            return "learned"
    elif rise + 2 * error < _MISSED_RISE and (not learners_leave or fitted_rise < _MISSED_RISE):
        return "no_learning"
    return "too_little_data"


@kernel
def _streak_to_mastery(newcomer: Rows, knew: float, fitted: Rates, threshold: float) -> int:
    """The right answers in a row that take `p_known` to the threshold. Mastery needs two at least.

    The skill is followed alone, from a probability `knew` that the learner had it on arrival.
    """
    chances, unfaded = Chances(LEARNED_ELSEWHERE, 1.0), Chances(1.0, 1.0)
    for streak in range(1, LONGEST_STREAK + 1):
        usual = Rates(fitted.guess, fitted.slip, learn_after(fitted.learn, streak - 1))
        step = step_skill(chances, unfaded, own_rates(newcomer[0], usual), 1.0, 1.0)
        knew *= step.likelihood.if_knew / mix(step.likelihood, knew)
        count_events(newcomer[0], usual, step, unfaded, 1.0, knew)
        chances = step.after
        if streak >= 2 and mix(chances, knew) >= threshold:
            return streak
    return LONGEST_STREAK + 1
