"""The prior over states: the course's own, the default, or a fitted one."""

from dataclasses import dataclass, field

import numpy as np

from kst_core.compiled.jit import Floats
from kst_core.course import Course
from kst_core.kst.parameters import LEVELS, KstParameters, SkillPrior
from kst_core.logic import LOGIC
from kst_core.remembered import remembered
from kst_core.structure.states import Structure, members

LARGEST_UNIFORM = 50  # skills

# A skill's *position* is the share of the course that comes before it. Under the graded prior, the
# learners of an ability level have about the skills whose position is below that level's *reach*.
# The outer levels lie beyond the course's ends, for those who know nothing or everything.
REACH = np.array([-0.3, *np.linspace(-0.05, 1.05, LEVELS - 2), 1.3])

# How fast a skill's log-odds fall with its position. The graph alone says less of where it stands.
_SLOPE_BY_LEVEL, _SLOPE_BY_GRAPH = 20.0, 11.0

_ANCHOR = 0.02  # the stiffness of the spring that ties a skill to its hardness; a link's is 1
_ANCHOR_SPREAD = 1.5  # the standard deviation of those anchors, in steps along a link
_RELAXATIONS = 1000


@dataclass(frozen=True)
class Prior:
    """P(K) = Σ shares[l] · states[K] · exp(Σ weights[s] + abilities[l] over s in K) / Z[l].

    Attributes:
        states: for listed states, the weight of each.
        fitted: whether answers shaped it.
        shifts: what each level adds to the log-odds of a right answer.
    """

    weights: Floats
    abilities: Floats
    shares: Floats
    states: Floats | None
    fitted: bool = False
    shifts: Floats = field(default_factory=lambda: np.zeros(LEVELS))

    @property
    def graded(self) -> bool:
        return bool(self.shares[1])

    @property
    def has_every_level(self) -> bool:
        """Whether each level has learners, and so stands for its REACH. A file can have fewer."""
        return bool(self.shares.all())


def choose_prior(
    course: Course, parameters: KstParameters, structure: Structure, logic: int = LOGIC
) -> Prior:
    fitted = None if course.prior == "uniform" else parameters.prior
    states = None
    if structure.states:
        states = np.array(course.prior if isinstance(course.prior, tuple) else 1.0)
        states = np.broadcast_to(states / states.max(), len(structure.states))
    graded = graded_prior if logic > 1 else _graded_by_depth
    if isinstance(fitted, SkillPrior):
        default = graded(structure, states).weights
        weights = [fitted.weights.get(s.id, w) for s, w in zip(course.skills, default, strict=True)]
        abilities, shares = np.array([(level.ability, level.share) for level in fitted.levels]).T
        levels = _padded(abilities, shares / shares.sum())
        shifts = np.zeros(LEVELS)
        if logic > 1 and has_shifts(course, structure):
            shifts[: len(fitted.levels)] = [level.shift for level in fitted.levels]
        return Prior(np.array(weights), *levels, states, True, shifts)
    large = structure.size > LARGEST_UNIFORM and (course.has_prerequisites or logic == 1)
    if states is None and course.prior is None and (large or structure.levels is not None):
        return graded(structure, None)
    if fitted and states is not None:
        # A state that the fit never saw gets the share that the course gives it.
        known = {frozenset(state.skills): state.share for state in fitted}
        given = zip(course.states or (), states / states.sum(), strict=True)
        states = np.array([share and known.get(frozenset(state), share) for state, share in given])
    levels = _padded(np.zeros(1), np.ones(1))
    return Prior(np.zeros(structure.size), *levels, states, bool(fitted and course.states))


def stays_plain(course: Course, structure: Structure) -> bool:
    """Whether an assessment is the plain BLIM even under a fitted prior with ability levels.

    A few questions can settle the whole state of a small or listed course. The rules that place a
    learner among hundreds of skills would do worse there, so a fit must not bring them in.
    """
    small = structure.size <= LARGEST_UNIFORM and structure.levels is None
    return small or bool(structure.states) or course.prior == "uniform"


def has_shifts(course: Course, structure: Structure) -> bool:
    """Whether the error rates may depend on the ability level. `zeta` fixes them for everyone."""
    return not stays_plain(course, structure) and not course.assessment.zeta


def graded_prior(structure: Structure, states: Floats | None) -> Prior:
    """The prior of equally likely ability levels, each with more of the course than the last."""
    if structure.levels is None:
        positions, slope = _positions(_spring_rank(structure)), _SLOPE_BY_GRAPH
    else:
        positions, slope = _positions(structure.levels), _SLOPE_BY_LEVEL
    shares = np.full(LEVELS, 1 / LEVELS)
    return Prior(slope * (0.5 - positions), slope * (REACH - 0.5), shares, states)


@remembered
def hardness(structure: Structure) -> Floats:
    """Each skill's `level`. Without levels, one that builds on more skills is harder, and one
    that more skills build on is easier."""
    if structure.levels is not None:
        return structure.levels
    below, above = structure.relatives()
    guessed: Floats = np.log1p(below) - np.log1p(above) / 2
    return guessed


@remembered
def _spring_rank(structure: Structure) -> Floats:
    """When each skill is likely to be taught, going by the graph alone (SpringRank).

    Each prerequisite is a spring that holds its skill one step later. So a skill without
    prerequisites comes just before what needs it, not at the start of the course. A weak spring to
    its `hardness` places the parts of the graph that no link joins. Of a skill with no link at all
    nothing is known, so it stays in the middle.
    """
    clauses, size = enumerate(structure.effective_clauses), structure.size
    edges = {(skill, need) for skill, ways in clauses for way in ways for need in members(way)}
    later, earlier = np.array(sorted(edges), int).reshape(-1, 2).T
    one, other = np.append(later, earlier), np.append(earlier, later)
    links, guessed = np.bincount(one, minlength=size), hardness(structure)
    rank: Floats = _ANCHOR_SPREAD * (links > 0) * (guessed - guessed.mean()) / (guessed.std() or 1)
    pull = _ANCHOR * rank + 2 * np.bincount(later, minlength=size) - links
    for _ in range(_RELAXATIONS):
        rank = (pull + np.bincount(one, rank[other], size)) / (_ANCHOR + links)
    return rank.round(6)  # skills that stand alike in the graph must tie


def level_scale(structure: Structure) -> Floats:
    """(2, points): levels, and the reach of a learner who is about to begin each."""
    if structure.levels is None:
        return np.empty((2, 0))
    levels, counts = np.unique(structure.levels, return_counts=True)
    beyond = levels[-1] + (np.diff(levels).mean() if len(levels) > 1 else 1.0)
    return np.array([[*levels, beyond], [0, *counts.cumsum() / structure.size]])


def _positions(keys: Floats) -> Floats:
    """Skills with equal keys share the middle of their stretch."""
    _, rank, counts = np.unique(keys, return_inverse=True, return_counts=True)
    positions: Floats = (counts.cumsum() - counts / 2)[rank] / len(keys)
    return positions


def _padded(abilities: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The levels, filled up to LEVELS with ones that no learner has."""
    unused = np.zeros(LEVELS - len(abilities))
    return np.append(abilities, unused), np.append(shares, unused)


def _graded_by_depth(structure: Structure, states: Floats | None) -> Prior:
    """Logic 1's graded prior. A rebuild needs it to end old assessments where they ended."""
    reach, positions = np.array([-0.3, 0.33, 0.67, 1.3]), _positions(np.array(structure.depths()))
    return Prior(8 * (0.5 - positions), *_padded(8 * (reach - 0.5), np.full(4, 0.25)), states)
