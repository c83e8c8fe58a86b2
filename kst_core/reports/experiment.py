"""The arms of an experiment side by side, and what can be concluded from them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from scipy.special import chdtrc

from kst_core.course import Course, Experiment
from kst_core.engine.model import Model
from kst_core.errors import TutorError
from kst_core.reports import outcomes as column
from kst_core.reports.outcomes import Subject, outcomes, seq_before_arm
from kst_core.reports.ratios import Group, Interval, Ratio, differences
from kst_core.tutor import Tutor

FEWEST_LEARNERS = 20  # behind a figure, for it to get an interval
_MISMATCH_BELOW = 0.001  # the p-value
_ENTRIES_AT_ONCE = 20_000
_CELLS_AT_ONCE = 2_000_000  # learners times skills

Verdict = Literal["better", "worse", "no_clear_difference", "not_comparable", "too_little_data"]


class Measure(NamedTuple):
    """`good` is the sign of a difference that is for the better, or 0 if it is not judged."""

    label: str
    ratio: Ratio
    good: int = 0
    bounds: tuple[float, float] = 0.0, np.inf


MEASURES = {
    "questions_to_mastery": Measure(
        "questions to mastery", Ratio(column.QUESTIONS, column.GAINED, column.LEARNERS), -1
    ),
    "skills_gained": Measure(
        "skills gained",
        Ratio(column.GAINED, column.LEARNERS, column.LEARNERS),
        1,
        (-np.inf, np.inf),
    ),
    "right_on_reviews": Measure(
        "right on reviews", Ratio(column.RECALLED, column.REVIEWS, column.REVIEWERS), 1, (0.0, 1.0)
    ),
    "questions": Measure("questions", Ratio(column.QUESTIONS, column.LEARNERS, column.LEARNERS)),
    "skills_mastered": Measure(
        "skills mastered", Ratio(column.MASTERIES, column.LEARNERS, column.LEARNERS)
    ),
    "reviews": Measure("reviews", Ratio(column.REVIEWS, column.LEARNERS, column.LEARNERS)),
    "days_before_review": Measure(
        "days before a review", Ratio(column.PAUSE, column.REVIEWS, column.REVIEWERS)
    ),
}
JUDGED = [name for name, measure in MEASURES.items() if measure.good]


class Figure(TypedDict):
    """An estimate with its 95% interval. What the data cannot give is null."""

    estimate: float | None
    low: float | None
    high: float | None


class Difference(Figure):
    verdict: Verdict


class ArmReport(TypedDict):
    """`differences` are from the first arm, which has none."""

    share: float
    learners: int
    measures: dict[str, Figure]
    differences: dict[str, Difference]


class ExperimentReport(TypedDict):
    """`different` says whether any arm is better or worse than the first on any measure."""

    course_id: str
    experiment_id: str
    control: str
    learners: int
    arms: dict[str, ArmReport]
    different: bool
    sample_ratio_mismatch: bool
    verdicts: list[str]
    warnings: list[str]


def experiment_report(tutor: Tutor) -> ExperimentReport:
    """The report on a tutor's learners."""
    totals, ledgers = ArmTotals(tutor.model), tutor.learners.ledgers
    for (_, learner_id), state in list(tutor.learners.states.items()):
        if (before := seq_before_arm(tutor.model, learner_id, state)) is not None:
            totals.add(Subject(learner_id, ledgers[learner_id], before))
    return totals.report()


def experiment_of(course: Course) -> Experiment:
    if not course.experiment:
        raise TutorError(
            f"the course {course.id!r} has no experiment; add `experiment` to the course file"
        )
    return course.experiment


class ArmTotals:
    """Sums each arm's outcomes learner by learner, in memory that does not grow with them."""

    def __init__(self, model: Model) -> None:
        self._model, self._experiment = model, experiment_of(model.course)
        self._groups = {name: Group(column.COLUMNS) for name in self._experiment.arms}
        self._waiting: list[Subject] = []
        self._entries = 0

    def add(self, subject: Subject) -> None:
        self._waiting.append(subject)
        self._entries += len(subject.ledger.rows)
        cells = len(self._waiting) * self._model.tables.skills
        if self._entries >= _ENTRIES_AT_ONCE or cells >= _CELLS_AT_ONCE:
            self._measure()

    def report(self) -> ExperimentReport:
        self._measure()
        return compare(self._model.course, self._groups)

    def _measure(self) -> None:
        subjects, self._waiting, self._entries = self._waiting, [], 0
        if subjects:
            rows, names = outcomes(self._model, subjects), list(self._groups)
            arms = np.array([names.index(self._experiment.arm_of(s.learner_id)) for s in subjects])
            for n, group in enumerate(self._groups.values()):
                group.add(rows[arms == n])


def compare(course: Course, groups: dict[str, Group]) -> ExperimentReport:
    """The report on each arm's outcomes. An arm whose share is 0 has no learners, and no place."""
    experiment = experiment_of(course)
    shares = {name: arm.share for name, arm in experiment.arms.items() if arm.share}
    control, *others = shares
    arms = {
        name: ArmReport(
            share=share / sum(shares.values()),
            learners=int(groups[name].sums[column.LEARNERS]),
            measures={key: _figure(groups[name], measure) for key, measure in MEASURES.items()},
            differences={},
        )
        for name, share in shares.items()
    }
    pairs = [(name, key) for name in others for key in JUDGED]
    testable = [(n, k) for n, k in pairs if _enough(MEASURES[k], groups[n], groups[control])]
    compared = [(groups[name], MEASURES[key].ratio) for name, key in testable]
    intervals = dict(zip(testable, differences(groups[control], compared), strict=True))
    warnings = [] if others else ["Only one arm takes learners, so there is nothing to compare."]
    for name, key in pairs:
        found = arms[name]["differences"][key] = _difference(intervals.get((name, key)), key)
        if found["verdict"] in ("better", "worse"):
            ahead, behind = (name, control) if found["verdict"] == "better" else (control, name)
            doubt = _easier_reviews if key == "right_on_reviews" else _lower_bar
            if cause := doubt(course, groups, ahead, behind):
                found["verdict"] = "not_comparable"
                warnings.append(
                    f"{ahead!r} is ahead of {behind!r} on {MEASURES[key].label}, but {cause}, so "
                    "that does not show that it teaches better."
                )
    if mismatch := _is_mismatched(list(arms.values())):
        warnings.append(
            "The arms' sizes do not match their shares. Learners' events may be lost in one arm, "
            "or the shares were changed. Find the cause before you trust these figures."
        )
    verdicts = {found["verdict"] for arm in arms.values() for found in arm["differences"].values()}
    return ExperimentReport(
        course_id=course.id,
        experiment_id=experiment.id,
        control=control,
        learners=sum(arm["learners"] for arm in arms.values()),
        arms=arms,
        different=bool(verdicts & {"better", "worse"}),
        sample_ratio_mismatch=mismatch,
        verdicts=[_sentence(name, control, arms[name]["differences"]) for name in others],
        warnings=warnings,
    )


def _enough(measure: Measure, *groups: Group) -> bool:
    """Whether the groups have the learners for an interval, and a divisor well clear of 0."""
    if any(group.size(measure.ratio) < FEWEST_LEARNERS for group in groups):
        return False
    gains = (group.interval(MEASURES["skills_gained"].ratio) for group in groups)
    return measure.ratio.denominator != column.GAINED or all(g.low > g.estimate / 2 for g in gains)


def _figure(group: Group, measure: Measure) -> Figure:
    if _enough(measure, group):
        estimate, low, high = group.interval(measure.ratio)
        least, greatest = measure.bounds
        return Figure(estimate=estimate, low=max(low, least), high=min(high, greatest))
    known = group.sums[measure.ratio.denominator] > 0
    return Figure(estimate=group.estimate(measure.ratio) if known else None, low=None, high=None)


def _difference(interval: Interval | None, key: str) -> Difference:
    if interval is None:
        return Difference(estimate=None, low=None, high=None, verdict="too_little_data")
    estimate, low, high = interval
    verdict: Verdict = "no_clear_difference"
    if low > 0 or high < 0:
        verdict = "better" if estimate * MEASURES[key].good > 0 else "worse"
    return Difference(estimate=estimate, low=low, high=high, verdict=verdict)


def _easier_reviews(course: Course, groups: dict[str, Group], ahead: str, behind: str) -> str:
    """How the arm that is ahead may have made its own reviews easier to pass. Empty if not."""
    aims = [course.in_arm(name).practice.target_p_correct for name in (ahead, behind)]
    if aims[0] > aims[1]:
        return "it aims at easier items"
    if _has_less("days_before_review", groups[ahead], groups[behind]):
        return "its reviews came sooner"
    return "it reviewed less" if _has_less("reviews", groups[ahead], groups[behind]) else ""


def _lower_bar(course: Course, groups: dict[str, Group], ahead: str, behind: str) -> str:
    """Why the lead may come from a lower threshold for mastery. Empty if it does not.

    An arm that stops early leaves the model to guess, and lucky answers then pass for gains.
    """
    own, other = (course.in_arm(name).practice.mastery for name in (ahead, behind))
    lower = own < min(other, course.practice.mastery)
    if lower and _has_less("skills_mastered", groups[ahead], groups[behind]):
        return "it lowers the bar for mastery and fewer of its skills reach the course's"
    return ""


def _has_less(key: str, group: Group, other: Group) -> bool:
    [difference] = differences(other, [(group, MEASURES[key].ratio)])
    return difference.high < 0


def _is_mismatched(arms: Sequence[ArmReport]) -> bool:
    """By Pearson's χ² test, which needs a few learners to be expected in each arm."""
    counts = np.array([arm["learners"] for arm in arms])
    expected = counts.sum() * np.array([arm["share"] for arm in arms])
    if len(arms) < 2 or expected.min() < 5:
        return False
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(chdtrc(len(arms) - 1, statistic) < _MISMATCH_BELOW)


def _sentence(name: str, control: str, found: dict[str, Difference]) -> str:
    def on(verdict: Verdict) -> str:
        labels = [MEASURES[key].label for key in found if found[key]["verdict"] == verdict]
        return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))

    clauses: dict[Verdict, str] = {
        "better": "better on",
        "worse": "worse on",
        "no_clear_difference": "no clear difference in",
        "not_comparable": "not comparable on",
        "too_little_data": "too little data on",
    }
    said = "; ".join(f"{words} {on(verdict)}" for verdict, words in clauses.items() if on(verdict))
    return f"{name!r} against {control!r}: {said}."
