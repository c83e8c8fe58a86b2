"""Knowledge Space Theory by enumeration, and random courses to compare it on."""

from itertools import combinations, count

import numpy as np
from hypothesis import strategies as st
from scipy.special import entr, log_softmax, logsumexp, softmax

from kst_core.course import Course
from kst_core.events import Event


def all_states(course):
    if course.states:
        return [frozenset(state) for state in course.states]
    ids = [skill.id for skill in course.skills]
    subsets = (frozenset(k) for size in range(len(ids) + 1) for k in combinations(ids, size))
    return [
        k
        for k in subsets
        if all(any(way <= k for way in s.clauses) for s in course.skills if s.id in k)
    ]


def bits(probabilities):
    return entr(np.asarray(probabilities)).sum() / np.log(2)


class Enumerated:
    """The posterior as a table of log-weights, with a row for each ability level."""

    def __init__(self, course, prior=None):
        self.course, self.states = course, all_states(course)
        self.items = {item.id: item for item in course.all_items}
        given = course.prior if isinstance(course.prior, tuple) else np.ones(len(self.states))
        with np.errstate(divide="ignore"):
            self.log = np.log([given])
        if prior:
            weights = np.array([sum(prior.weights[s] for s in k) for k in self.states])
            sizes = np.array([len(k) for k in self.states])
            self.log = np.array(
                [
                    np.log(level.share) + log_softmax(self.log[0] + weights + level.ability * sizes)
                    for level in prior.levels
                ]
            )

    def rates(self, item):
        item = self.items[item]
        guess = max(0.2 if item.guess is None else item.guess, item.least_guess)
        return 0.1 if item.slip is None else item.slip, guess

    def reach(self, item):
        return np.array([k.issuperset(self.items[item].skills) for k in self.states])

    def after(self, item, correct):
        slip, guess = self.rates(item)
        chances = (1 - slip, guess) if correct else (slip, 1 - guess)
        with np.errstate(divide="ignore"):
            return self.log + np.log(np.where(self.reach(item), *chances))

    def update(self, item, correct):
        """Returns the log-probability of the answer."""
        before, self.log = self.log, self.after(item, correct)
        return logsumexp(self.log) - logsumexp(before)

    @property
    def posterior(self):
        return softmax(self.log).sum(axis=0)

    def marginals(self):
        held = {s.id: [s.id in k for k in self.states] for s in self.course.skills}
        return {skill: self.posterior @ where for skill, where in held.items()}

    def entropy(self):
        return bits(softmax(self.log))

    def score(self, policy, item):
        p, (slip, guess) = min(self.posterior @ self.reach(item), 1), self.rates(item)
        if policy == "half_split":
            return min(p, 1 - p)
        right = p * (1 - slip) + (1 - p) * guess
        weight = right if policy == "eig" else p
        outcomes = (True, weight), (False, 1 - weight)
        return self.entropy() - sum(
            w * bits(softmax(self.after(item, c))) for c, w in outcomes if w
        )

    def fringes(self, state):
        flips = [s.id for s in self.course.skills if frozenset(state) ^ {s.id} in self.states]
        return [s for s in flips if s in state], [s for s in flips if s not in state]


@st.composite
def courses(draw, listed=None, **assessment):
    """Prerequisites with cycles and alternatives, or listed states; items of up to three skills."""
    ids = [f"s{n}" for n in range(draw(st.integers(1, 8)))]

    def some(least, most):
        return st.lists(st.sampled_from(ids), min_size=least, max_size=most, unique=True)

    course = {"id": "random", "skills": [{"id": skill} for skill in ids], "assessment": assessment}
    if draw(st.booleans()) if listed is None else listed:
        states = draw(st.lists(some(0, 8), min_size=1, max_size=20, unique_by=frozenset))
        weights = st.lists(st.integers(0, 3), min_size=len(states), max_size=len(states))
        course |= {"states": states, "prior": draw(st.none() | weights.filter(any))}
    else:
        for skill in course["skills"]:
            skill["requires"] = draw(some(0, 2))
            skill["requires_any"] = draw(st.just([]) | st.lists(some(1, 3), max_size=3))
    rates = st.none() | st.sampled_from([0.05, 0.1, 0.3, 0.45])
    item = st.fixed_dictionaries(
        {
            "skills": some(1, 1) | some(1, 3),
            "slip": rates,
            "guess": rates,
            "choices": st.sampled_from([None, None, 4]),
        }
    )
    items = draw(st.lists(item, min_size=1, max_size=14))
    course["items"] = [{"id": f"q{n:02}", **item} for n, item in enumerate(items)]
    return Course.model_validate(course)


def answers_to(course, most=8):
    ids = st.sampled_from([item.id for item in course.all_items])
    return st.lists(st.tuples(ids, st.booleans()), max_size=most)


def chain(length, **more):
    skills = [{"id": f"s{n}", "requires": [f"s{n - 1}"] if n else []} for n in range(length)]
    return Course(id="chain", skills=skills, **more)


def placement(tutor, learner, is_right):
    """The convergence record of a learner whose nth answer is `is_right(n)`."""
    for n in count():
        item = tutor.next_item(learner)["item_id"]
        course = tutor.model.course.id
        event = Event(str(n), learner, course_id=course, item_id=item, correct=is_right(n))
        for record in tutor.apply([event]):
            if record["type"] == "convergence":
                return record
