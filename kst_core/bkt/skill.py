"""One skill's part in a fit."""

import numpy as np

from kst_core.bkt.design import Bounds, Design
from kst_core.bkt.em import Estimate, Problem
from kst_core.bkt.expect import FORGET, INIT, LEARN, QUIT0
from kst_core.bkt.options import NAMES, BktOptions
from kst_core.bkt.sequences import Sequences
from kst_core.course import Course, Skill
from kst_core.jit import Bools, Floats, Ints
from kst_core.parameters import Parameters

_FIRST_QUIT = 0.1
_WRONG_ANSWERS = 5
_LOWERINGS = 20


def starting_values(skill: Skill, start: Parameters) -> Floats:
    """In the order of NAMES."""
    bkt, earlier = start.bkt(skill), start.skills.get(skill.id)
    quits = (earlier.quit0, earlier.quit1) if earlier else (None, None)
    rates = (_FIRST_QUIT if rate is None else rate for rate in quits)
    return np.array([bkt.init, bkt.learn, bkt.guess, bkt.slip, bkt.forget, *rates])


def limits_of(skill: Skill, values: Floats, options: BktOptions) -> list[Bounds]:
    """The bounds of each of NAMES, for a skill with these starting values."""
    limits = [
        (value, value) if options.fixed.get(name, 0) is None else options.limits(name)
        for name, value in zip(NAMES, values.tolist(), strict=True)
    ]
    if not options.forgets:
        limits[FORGET] = skill.bkt.forget, skill.bkt.forget
    return limits


def _after_wrong_answers(p: float, learn: float, guess: float, slip: float, forget: float) -> float:
    for _ in range(_WRONG_ANSWERS):
        q = p * slip and p * slip / (p * slip + (1 - p) * (1 - guess))
        p = q * (1 - forget) + (1 - q) * learn
    return p


class SkillFit:
    """Fits a skill that has answers: as a whole, with or without quitting, then in detail.

    Attributes:
        problem: the skill as a whole.
        estimates: of `problem`, without and with quitting.
        final: the design and the estimate that go into the parameter file.
    """

    final: tuple[Design, Estimate]

    def __init__(
        self,
        course: Course,
        index: int,
        sequences: Sequences,
        ended: Bools,
        options: BktOptions,
        start: Parameters,
    ) -> None:
        self.skill, self.sequences, self.options = course.skills[index], sequences, options
        self.start = starting_values(self.skill, start)
        self.limits = limits_of(self.skill, self.start, options)
        self.index, self.span = index, sequences.span(index)
        self.codes = sequences.codes[
            sequences.first[self.span.start] : sequences.first[self.span.stop]
        ]
        self.ended = ended[self.span]
        self.links = np.array([link for link, _ in sequences.links[index]])
        self.items = [course.all_items[item] for _, item in sequences.links[index]]
        self.problem = self._pose(Design(self.items, self.limits), np.full(len(self.ended), INIT))
        self.estimates: dict[bool, Estimate] = {}
        self.quitting = options.quits

    def solve(self, pooled: Floats, quitting: bool) -> None:
        """Fit the skill as a whole, drawn toward the course's pooled values."""
        roles = self.problem.roles
        given = [self.start[roles], pooled[roles]]
        if quitting and (plain := self.estimates.get(False)):
            given.append(np.where(roles < QUIT0, plain.values, pooled[roles]))
        self.estimates[quitting] = self.problem.solve(
            given, pooled, self.options.pooling, quitting, self.options
        )

    def restrain(self, pooled: Floats, mastery: float) -> None:
        """Lower the ceilings of init and learn until five wrong answers do not give mastery.

        Very fast learning can explain a short log best, but a tutor cannot teach by it.
        """
        named = {*self.options.fixed, *self.options.bounds}
        if self.options.plain or named & {"init", "learn"}:
            return
        for _ in range(_LOWERINGS):
            values = self.estimates[self.quitting].values.tolist()
            if _after_wrong_answers(*values[:QUIT0]) < mastery:
                return
            self.limits[INIT], self.limits[LEARN] = (0.0, mastery), (0.0, 0.9 * values[LEARN])
            self.problem = Problem(Design(self.items, self.limits), self.problem.text)
            self.solve(pooled, self.quitting)

    def finish(self, groups: list[str], group_of: Ints | None) -> None:
        """Fit kinds, items and groups, if asked for, drawn toward the skill's values.

        Args:
            group_of: (learners,) index into `groups`, or −1.
        """
        quitting, whole, options = self.quitting, self.estimates[self.quitting], self.options
        self.final = self.problem.design, whole
        if options.learn_by == options.guess_slip_by == "skill" and group_of is None:
            return
        design = Design(self.items, self.limits, options.learn_by, options.guess_slip_by)
        init = np.full(len(self.ended), INIT)
        if group_of is not None:
            present, at = np.unique(
                group_of[self.sequences.learner[self.span]], return_inverse=True
            )
            init = np.array([INIT if n < 0 else design.add_group(groups[n]) for n in present])[at]
        problem, own = self._pose(design, init), whole.values[: len(NAMES)]
        weight = np.full(len(problem.roles), options.shrinkage)
        weight[: len(NAMES)] = options.pooling
        self.final = design, problem.solve([own[problem.roles]], own, weight, quitting, options)

    def _pose(self, design: Design, init: Ints) -> Problem:
        chosen = np.arange(self.span.start, self.span.stop)
        return Problem(design, self.sequences.text(chosen, self.links, design, init, self.ended))
