"""One learner's posterior over knowledge states, for use as a library."""

from collections.abc import Iterable
from functools import cache
from random import Random

import numpy as np

from kst_core.compiled.box import by_pointer
from kst_core.compiled.jit import Floats, kernel
from kst_core.course import Course, Policy
from kst_core.errors import TutorError
from kst_core.kst.assessment import Assessor, build_assessor, converged, marginal, observe, place
from kst_core.kst.circuit import HINT, POSTERIOR, entropy_contrasts
from kst_core.kst.compiler import LEAF
from kst_core.kst.item_bank import INFORMATIVE, POLICIES, TIE, ItemBank, build_item_bank, score_all
from kst_core.kst.parameters import KstParameters
from kst_core.kst.shifts import level_evidence, shifted
from kst_core.structure.layout import Layout
from kst_core.structure.states import Structure


class Posterior:
    """The posterior of a learner whose state stays fixed, as it does during an assessment.

    >>> skills = [{"id": "count"}, {"id": "add", "requires": ["count"]}]
    >>> posterior = Posterior(Course.model_validate({"id": "sums", "skills": skills}))
    >>> posterior.update("add", True)
    >>> posterior.likeliest()[0], posterior.select(exclude=["add"])
    (['count', 'add'], 'count')
    """

    def __init__(self, course: Course, parameters: KstParameters | None = None) -> None:
        self._settings, self._layout = course.assessment, Layout(course)
        self._structure = Structure(course)
        self._assessor = build_assessor(
            course, parameters or KstParameters(), self._layout, self._structure
        )
        self._evidence = np.zeros(len(self._layout.variables))
        self._scope = np.ones(len(course.skills), bool)
        self._bank = cache(self._build_bank)
        self._boxed, self._stale = by_pointer(self._assessor), False
        self._circuit = by_pointer(self._assessor.distribution.circuit)

    def reset(self) -> None:
        """Go back to the prior. This is much quicker than making a new posterior."""
        self._evidence[:] = self._assessor.distribution.circuit.levels[HINT] = 0.0
        self._stale = True

    def update(self, item: str, correct: bool, dont_know: bool = False) -> None:
        """Take in an answer, by Bayes' rule or, where the course gives `zeta`, by multiplying."""
        row = self._assessor.items[self._indexes([item])[0]]
        kind = "blank" if dont_know else "right" if correct else "wrong"
        self._evidence[row["variable"]] += row[kind]
        if len(self._assessor.shifts):
            answer = row["variable"], row["slip"], row["guess"], float(kind == "right")
            _weigh_levels(self._boxed, self._evidence, *answer)
        self._stale = True

    def marginals(self) -> dict[str, float]:
        """The probability that the learner has each skill."""
        marginals = self._marginals().tolist()
        return dict(zip(self._layout.skill_ids, marginals, strict=False))

    def p_correct(self, item: str) -> float:
        """The probability of a right answer."""
        row = self._assessor.items[self._indexes([item])[0]]
        p = self._marginals()[row["variable"]]
        if not len(self._assessor.shifts):
            return float(p * (1 - row["slip"]) + (1 - p) * row["guess"])
        circuit = self._assessor.distribution.circuit
        held = circuit.flows[LEAF + row["variable"]]
        slip, guess = shifted(np.array([row["slip"], row["guess"]]), self._assessor.shifts)
        return float(circuit.levels[POSTERIOR] @ (held * (1 - slip) + (1 - held) * guess))

    def entropy(self) -> float:
        """In bits."""
        return place(self._observed(), self._evidence, self._scope)[1]

    def likeliest(self) -> tuple[list[str], float]:
        """The state that placement would grant, and its probability."""
        probability, _ = place(self._observed(), self._evidence, self._scope)
        return self._names(self._assessor.state.nonzero()[0]), probability

    def converged(self) -> bool:
        """Whether the course's stopping rule holds."""
        return converged(self._observed(), self._evidence, self._scope)

    def fringes(self) -> tuple[list[str], list[str]]:
        """The likeliest state's inner fringe, and its outer one: what is ready to be learned."""
        state = [self._layout.skill_index[skill] for skill in self.likeliest()[0]]
        inner, outer = self._structure.fringes(state)
        return self._names(inner), self._names(outer)

    def scores(
        self,
        policy: Policy | None = None,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
    ) -> dict[str, float]:
        """The score of each candidate that is not excluded.

        The policy defaults to the course's, and the candidates to all items in sorted order.
        """
        items = self._candidates(candidates, exclude)
        scores = self._scores(self._bank(policy or self._settings.policy))
        return {self._layout.item_ids[item]: float(scores[item]) for item in items}

    def select(
        self,
        policy: Policy | None = None,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        seed: int | None = None,
    ) -> str:
        """The item with the best of `scores`.

        Of those that tie, the first candidate wins or, given a seed or a course with the random
        tie-break, a uniform choice that the seed decides.
        """
        scores = self.scores(policy, candidates, exclude)
        floor = max(scores.values()) - TIE
        tied = [item for item, score in scores.items() if score >= floor]
        if seed is None and self._settings.tie_break == "first":
            return tied[0]
        return Random(self._evidence.tobytes() if seed is None else seed).choice(tied)

    def _observed(self) -> Assessor:
        """What to hand to a kernel, brought up to date with the answers."""
        if self._stale:
            observe(self._boxed, self._evidence, True)
            self._stale = False
        return self._boxed

    def _marginals(self) -> Floats:
        self._observed()
        return self._assessor.distribution.marginals

    def _scores(self, bank: ItemBank) -> Floats:
        assessor, marginals = self._assessor, self._marginals()
        if bank.policy == INFORMATIVE:
            entropy_contrasts(self._circuit, assessor.sums, marginals, assessor.contrasts)
        scores = np.empty(len(assessor.items))
        variables = self._layout.item_map.variable
        score_all(bank, marginals[variables], assessor.contrasts[variables], scores)
        return scores

    def _build_bank(self, policy: Policy) -> ItemBank:
        if policy not in POLICIES:
            raise TutorError(f"there is no policy {policy!r}; use one of {', '.join(POLICIES)}")
        return build_item_bank(
            self._assessor.items, range(self._layout.current_items), policy, False
        )

    def _candidates(self, candidates: Iterable[str] | None, exclude: Iterable[str]) -> list[int]:
        offered = self._indexes(self._layout.item_ids if candidates is None else candidates)
        excluded = set(self._indexes(exclude))
        if left := [item for item in offered if item not in excluded]:
            return left
        raise TutorError("no candidate is left; offer more items, or exclude fewer")

    def _indexes(self, items: Iterable[str]) -> list[int]:
        try:
            return [self._layout.item_index[item] for item in items]
        except KeyError as error:
            raise TutorError(f"the course has no item {error}; use one of its item ids") from None

    def _names(self, skills: Iterable[int]) -> list[str]:
        return [self._layout.skill_ids[skill] for skill in skills]


@kernel
def _weigh_levels(
    assessor: Assessor, evidence: Floats, variable: int, slip: float, guess: float, credit: float
) -> None:
    """Add what the latest answer in `evidence` says through rates that differ by ability level."""
    circuit = assessor.distribution.circuit
    observe(assessor, evidence, False)
    marginal(assessor, variable)
    for level in range(len(assessor.shifts)):
        held = circuit.flows[LEAF + variable, level]
        shift = assessor.shifts[level]
        circuit.levels[HINT, level] += level_evidence(held, slip, guess, credit, shift)
