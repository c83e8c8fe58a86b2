"""The course: skills, the structure over them, items, and the tutoring settings."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import to_json

from kst_core import limits
from kst_core.errors import explain

Id = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Factor = Annotated[float, Field(gt=1)]
Level = Annotated[float, Field(ge=-1e6, le=1e6)]
Policy = Literal["eig", "half_split", "informative"]

DEFAULT_QUESTIONS = 30


class Strict(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


def check_informative(guess: float | None, slip: float | None) -> None:
    if (guess or 0) + (slip or 0) >= 1:
        raise ValueError("guess + slip must be below 1, or a wrong answer would raise mastery")


class Bkt(Strict):
    init: Probability = 0.3
    learn: Probability = 0.15
    guess: Probability = 0.2
    slip: Probability = 0.1
    forget: Probability = 0.0

    @model_validator(mode="after")
    def _informative(self) -> Self:
        check_informative(self.guess, self.slip)
        return self


class Skill(Strict):
    id: Id
    name: str | None = None
    level: Level | None = None  # a number that rises through the curriculum
    bkt: Bkt = Bkt()
    requires: tuple[Id, ...] = ()
    requires_any: tuple[tuple[Id, ...], ...] = ()
    renamed_from: tuple[Id, ...] = ()

    @property
    def clauses(self) -> list[frozenset[str]]:
        """The sets of other skills, any one of which makes a learner ready for this one."""
        return [
            frozenset((*self.requires, *clause)) - {self.id} for clause in self.requires_any or [()]
        ]


class Item(Strict):
    id: Id
    skills: tuple[Id, ...] = Field(min_length=1, max_length=limits.SKILLS_PER_ITEM)
    slip: Probability | None = None
    guess: Probability | None = None
    choices: int | None = Field(None, ge=2)
    kind: Id | None = None  # a class of items that can share fitted parameters
    problem: Id | None = None  # shared by the steps of one problem
    tags: tuple[Id, ...] = Field((), max_length=limits.TAGS_PER_ITEM)
    aliases: tuple[Id, ...] = Field((), max_length=limits.ALIASES)

    @property
    def least_guess(self) -> float:
        return 1 / self.choices if self.choices else 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.slip or self.guess:
            check_informative(max(self.guess or 0, self.least_guess), self.slip)
        if len(self.skills) > 1 or self.tags:
            _check_unique("skill", self.skills)
            _check_unique("tag", self.tags)
        return self


class Zeta(Strict):
    correct: Factor
    wrong: Factor
    dont_know: Factor | None = None


class Assessment(Strict):
    policy: Policy = "eig"
    threshold: Share = 0.85
    max_questions: int | None = Field(None, ge=0, le=limits.QUESTIONS)
    stop: Literal["likeliest", "marginals"] = "likeliest"
    tie_break: Literal["first", "random"] = "first"
    zeta: Zeta | None = None


class Practice(Strict):
    """The practice policy's settings. Kernels read each one as `curriculum.settings.<name>`.

    Attributes:
        mastery: the `p_known` from which a skill can be mastered.
        inferred_from: the probability from which a skill is inferred to be known.
        reopen_after_misses: so many wrong answers in a row open any skill again.
        review_below: a mastered skill is due once `p_known` has faded to this share of itself.
        review_every: while there is also something to learn, one question in so many is a review.
        review_credit: the share of a review that using a skill counts as for its prerequisites.
        hint_credit: the share of a right answer that one with a hint counts as.
        target_p_correct: the chance of a right answer that the choice of item aims at.
        difficulty_band: items this close to the best one, in log-odds, take turns.
        struggling_after: the tries without progress that make a learner struggle.
        move_on_from: the `p_known` from which a skill that is being learned can wait.
        come_back_after: the answers for which it then waits, if there is other work.
        prerequisite_doubt: how doubtful a prerequisite must be to be checked, for a learner who
            keeps missing a skill.
        spot_checks: a goal needs this times √(its inferred skills) right answers on them.
    """

    mastery: Share = 0.95
    inferred_from: Share = 0.85
    reopen_after_misses: int = Field(3, ge=1, le=255)
    review_below: float = Field(0.9, ge=0, lt=1)
    review_every: int = Field(2, ge=1, le=1000)
    review_credit: Probability = 0.3
    hint_credit: Probability = 0.5
    target_p_correct: float = Field(0.7, gt=0, lt=1)
    difficulty_band: float = Field(0.4, ge=0)
    struggling_after: int = Field(8, ge=2, le=64)
    move_on_from: Share = 0.7
    come_back_after: int = Field(30, ge=0, le=1000)
    prerequisite_doubt: float = Field(0.2, ge=0)
    spot_checks: float = Field(2.5, ge=0)


class Arm(Strict):
    """`practice` and `assessment` have the settings in which the arm differs from the course."""

    share: float = Field(1.0, ge=0)
    practice: dict[str, Any] = Field(default_factory=dict)
    assessment: dict[str, Any] = Field(default_factory=dict)


class Experiment(Strict):
    """Learners are divided among the arms in proportion to their shares."""

    id: Id
    arms: dict[Id, Arm] = Field(min_length=1, max_length=limits.ARMS)

    def arm_of(self, learner_id: str) -> str:
        """By rendezvous hashing: each arm draws a waiting time for the learner, and the shortest
        wins. So the arms' order does not matter, and a changed share moves the fewest learners."""

        def wait(name: str) -> float:
            digest = blake2b(to_json([self.id, name, learner_id]), digest_size=6).digest()
            return -math.log((int.from_bytes(digest) + 0.5) / 2**48) / self.arms[name].share

        return min((name for name, arm in self.arms.items() if arm.share), key=wait)

    @model_validator(mode="after")
    def _takes_learners(self) -> Self:
        if not any(arm.share for arm in self.arms.values()):
            raise ValueError("some arm must have a share above 0")
        return self


class Course(Strict):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    id: Id
    name: str | None = None
    aliases: tuple[Id, ...] = Field((), max_length=limits.ALIASES)
    classes: dict[Id, tuple[Id, ...]] = {}  # each with the platform's courses that fill it
    skills: tuple[Skill, ...] = Field(min_length=1, max_length=limits.SKILLS)
    items: tuple[Item, ...] | None = Field(None, max_length=limits.ITEMS)
    states: tuple[tuple[Id, ...], ...] | None = Field(None, min_length=1, max_length=limits.STATES)
    prior: Literal["uniform"] | tuple[Annotated[float, Field(ge=0)], ...] | None = None
    pass_score: Share = 1.0
    assessment: Assessment = Assessment()
    practice: Practice = Practice()
    experiment: Experiment | None = None

    def in_arm(self, name: str) -> Self:
        """The course with the settings of one arm of its experiment."""
        assert self.experiment
        arm, settings = self.experiment.arms[name], dict[str, Any](experiment=None)
        for key in "practice", "assessment":
            own = getattr(self, key)
            try:
                settings[key] = own.model_validate(dict(own) | getattr(arm, key))
            except ValidationError as error:
                raise ValueError(f"experiment: arm {name!r}, {key}.{explain(error)}") from None
        return self.model_copy(update=settings)

    @cached_property
    def all_items(self) -> tuple[Item, ...]:
        """The listed items or, where none are listed, one for each skill."""
        if self.items is not None:
            return self.items
        return tuple(Item(id=skill.id, skills=(skill.id,)) for skill in self.skills)

    @property
    def has_prerequisites(self) -> bool:
        return any(skill.requires or skill.requires_any for skill in self.skills)

    @property
    def has_structure(self) -> bool:
        """Whether knowing one skill says anything about another."""
        with_levels = any(skill.level is not None for skill in self.skills)
        return bool(self.states or self.has_prerequisites or with_levels)

    @property
    def max_questions(self) -> int:
        if self.assessment.max_questions is not None:
            return self.assessment.max_questions
        return DEFAULT_QUESTIONS if self.has_structure else 0

    @model_validator(mode="after")
    def _ids_resolve(self) -> Self:
        _check_unique("skill", (skill.id for skill in self.skills))
        _check_unique("item", (item.id for item in self.all_items))
        called = (name for item in self.all_items for name in (item.id, *item.aliases))
        _check_unique("under id or aliases, the item", called)
        _check_unique("under id or aliases, the course", [self.id, *self.aliases])
        known = {skill.id for skill in self.skills}
        former = [name for skill in self.skills for name in skill.renamed_from]
        _check_unique("under id or renamed_from, the skill", [*known, *former])
        if len(to_json(known)) > limits.SKILL_ID_BYTES:
            raise ValueError(f"the skills' ids may take {limits.SKILL_ID_BYTES:,} bytes in all")
        strays = (item for item in self.all_items if not known.issuperset(item.skills))
        mentions: list[tuple[str, Iterable[str]]] = [
            *((f"skill {s.id!r} requires", clause) for s in self.skills for clause in s.clauses),
            *((f"item {item.id!r} needs", item.skills) for item in strays),
            *((f"state {n} holds", state) for n, state in enumerate(self.states or (), 1)),
        ]
        for place, names in mentions:
            if not known.issuperset(names):
                raise ValueError(f"{place} {min(set(names) - known)!r}, which is not in skills")
        return self

    @model_validator(mode="after")
    def _arms_are_valid(self) -> Self:
        for name in self.experiment.arms if self.experiment else ():
            self.in_arm(name)
        return self

    @model_validator(mode="after")
    def _states_are_consistent(self) -> Self:
        if self.states and self.has_prerequisites:
            raise ValueError("give either states or requires, not both")
        _check_unique("state", (tuple(sorted(set(state))) for state in self.states or ()))
        if isinstance(self.prior, tuple):
            if len(self.prior) != len(self.states or ()):
                raise ValueError("prior must have one number for each entry of states")
            if not sum(self.prior):
                raise ValueError("prior must give some state a weight above 0")
        return self


def item_ids_by_name(offered: Sequence[Item], retired: Sequence[Item] = ()) -> dict[str, str]:
    """The item's own id, for each id and alias. A retired item's id may have become an alias."""
    ids: dict[str, str] = {}
    for items in retired, offered:
        ids |= {alias: item.id for item in items for alias in item.aliases}
        ids |= {item.id: item.id for item in items}
    return ids


def _check_unique(kind: str, names: Iterable[object]) -> None:
    listed = list(names)
    if len(set(listed)) < len(listed):
        name, count = next(pair for pair in Counter(listed).items() if pair[1] > 1)
        raise ValueError(f"{kind} {name!r} is listed {count} times")
