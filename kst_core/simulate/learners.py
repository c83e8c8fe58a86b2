"""Simulated learners, who know nothing of the engine's parameters or its policy."""

import math
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from kst_core.course import Course
from kst_core.events import Event
from kst_core.structure.states import Structure, mask, members

Range = tuple[float, float]


@dataclass(frozen=True)
class Traits:
    """How a population behaves. Each skill draws its rates uniformly from the ranges.

    Attributes:
        learn: the chance that one answer teaches a skill which the learner is ready for.
        unready: the share of that chance which is left without the prerequisites.
        difficulty: the standard deviation between items, in log-odds of a right answer.
        ability: the same between learners. It also moves the log-odds of learning.
        unevenness: how far from their level learners stand in any one skill, as a standard
            deviation on the scale of levels, 0 to 1.
        half_life: in days, of a newly learned skill. Each later day of practice triples it.
    """

    learn: Range = (0.1, 0.4)
    guess: Range = (0.05, 0.3)
    slip: Range = (0.03, 0.15)
    unready: float = 0.0
    difficulty: float = 0.5
    ability: float = 0.3
    unevenness: float = 0.1
    half_life: float = 60.0


class Population:
    """Makes learners for one course. The same seed and id always give the same learner.

    `levels` gives, for each skill, the level from 0 to 1 at which learners tend to know it. By
    default the skills are spread evenly, in order of their depth in the structure.
    """

    def __init__(
        self,
        course: Course,
        traits: Traits | None = None,
        seed: int = 0,
        levels: list[float] | None = None,
    ) -> None:
        self.course = course
        self.traits = traits = traits or Traits()
        self.seed = seed
        self._structure = Structure(course)
        self._clauses = self._structure.effective_clauses
        groups = self._structure.components
        self._order = [skill for group in groups for skill in group]
        self._cycle = {skill: mask(group) for group in groups if group[1:] for skill in group}
        draw = Random(seed)
        self.levels = levels or self._levels_by_depth(draw)

        index = {skill.id: n for n, skill in enumerate(course.skills)}
        self.learn, guess, slip = (
            [draw.uniform(*rates) for _ in index]
            for rates in (traits.learn, traits.guess, traits.slip)
        )
        self.items: dict[str, tuple[int, float, float]] = {}
        """Each item's skills, and the chance of a right answer without and with them all."""
        for item in course.all_items:
            skills, ease = [index[s] for s in item.skills], draw.gauss(0, traits.difficulty)
            lucky = max(_shift(guess[skills[0]], ease), item.least_guess)
            self.items[item.id] = mask(skills), lucky, _shift(1 - slip[skills[0]], ease)
        self._taught = mask(index[skill] for item in course.all_items for skill in item.skills)

    def learner(self, learner_id: str, level: float | None = None) -> SimulatedLearner:
        """A learner who starts in a knowledge state near `level`, or near a random level."""
        draw = Random(f"{self.seed} {learner_id}")
        level = draw.random() if level is None else level
        if states := self._structure.states:
            sizes = [abs(state.bit_count() / self._structure.size - level) for state in states]
            weights = accumulate(1 / (self.traits.unevenness + gap + 1e-9) ** 4 for gap in sizes)
            [known] = draw.choices(list(states), cum_weights=list(weights))
        else:
            reached = (draw.gauss(level, self.traits.unevenness) > at for at in self.levels)
            known = self._structure.largest_state([s for s, met in enumerate(reached) if met])
        return SimulatedLearner(self, learner_id, known, draw)

    def is_ready(self, known: int, skill: int) -> bool:
        """Whether all of one of the skill's clauses is known.

        A clause may lack skills of the same cycle, if none of those can be learned alone. This
        does not use the policy's kernels, so that tests can judge the policy by it.
        """
        known |= ~self._taught  # what has no item is picked up along the way
        cycle = self._cycle.get(skill, 0)
        for clause in self._clauses[skill]:
            missing = clause & ~known
            if not missing & ~cycle and not any(
                self._is_supported(known, s) for s in members(missing)
            ):
                return True
        return False

    def _is_supported(self, known: int, skill: int) -> bool:
        return any(not clause & ~known for clause in self._clauses[skill])

    def _levels_by_depth(self, draw: Random) -> list[float]:
        depth = [0] * len(self._order)
        for skill in self._order:
            clauses = self._clauses[skill]
            depth[skill] = 1 + min(max((depth[s] for s in members(c)), default=0) for c in clauses)
        ranked = sorted(self._order, key=lambda skill: (depth[skill], draw.random()))
        place = {skill: (n + 0.5) / len(ranked) for n, skill in enumerate(ranked)}
        return [place[skill] for skill in range(len(ranked))]


class SimulatedLearner:
    """One learner of a population.

    Attributes:
        known: the true knowledge state, as a bit mask over the course's skills.
        events: how many events the learner has sent.
        day: how many days have passed.
        forgotten: how many times the learner has lost a skill.
    """

    def __init__(self, population: Population, learner_id: str, known: int, draw: Random) -> None:
        self.id = learner_id
        self.known = known
        self.events = self.day = self.forgotten = 0
        self._memories: dict[int, tuple[float, int]] = {}  # half-life, and the day last practised
        self._population = population
        self._draw = draw
        self._ability = draw.gauss(0, population.traits.ability)

    def answer(self, item_id: str, teaches: bool = True) -> bool:
        """Whether the answer is right. Then, if the item `teaches`, its skills may be learned."""
        population, chance = self._population, self._draw.random
        skills, without, having = population.items[item_id]
        missing = skills & ~self.known
        right = chance() < _shift(without if missing else having, self._ability)
        for skill in members(missing if teaches else 0):
            share = 1 if population.is_ready(self.known, skill) else population.traits.unready
            if chance() < share * _shift(population.learn[skill], self._ability):
                self.known |= 1 << skill
                self._memories.setdefault(skill, (population.traits.half_life, self.day))
        for skill in members(skills & self.known if self.day else 0):
            half_life, practised = self._memories.get(skill, (0.0, self.day))
            if practised < self.day:
                self._memories[skill] = 3 * half_life, self.day
        return right

    def wait(self, days: int) -> None:
        """Skills that were learned here can be lost. Those known from the start stay."""
        self.day += days
        for skill, (half_life, _) in self._memories.items():
            if self.known >> skill & 1 and self._draw.random() > 0.5 ** (days / half_life):
                self.known ^= 1 << skill
                self.forgotten += 1

    @property
    def still_forgotten(self) -> int:
        return (mask(self._memories) & ~self.known).bit_count()

    def start(self, goal: list[str] | None = None) -> Event:
        return Event(self._next_id(), self.id, self._population.course.id, type="start", goal=goal)

    def respond(self, item_id: str, teaches: bool = True) -> Event:
        correct = self.answer(item_id, teaches)
        return Event(self._next_id(), self.id, self._population.course.id, item_id, correct)

    def _next_id(self) -> str:
        self.events += 1
        return str(self.events)


def _shift(probability: float, log_odds: float) -> float:
    odds = probability * math.exp(log_odds)
    return odds / (odds + 1 - probability)
