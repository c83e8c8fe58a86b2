"""Which sets of skills are knowledge states. Skills are indexes; a set of them is a bit mask."""

from collections.abc import Iterable

from kst_core.course import Course


def mask(skills: Iterable[int]) -> int:
    return sum(1 << skill for skill in set(skills))


class Structure:
    """A course's prerequisites, or its listed states."""

    def __init__(self, course: Course) -> None:
        index = {skill.id: n for n, skill in enumerate(course.skills)}
        self.size = len(index)
        self.states = course.states and {mask(index[s] for s in k): None for k in course.states}
        self.clauses = [[mask(index[s] for s in way) for way in k.clauses] for k in course.skills]

    def __contains__(self, state: int) -> bool:
        if self.states:
            return state in self.states
        held = (ways for skill, ways in enumerate(self.clauses) if state >> skill & 1)
        return all(any(state & way == way for way in ways) for ways in held)

    def fringes(self, skills: list[int]) -> tuple[list[int], list[int]]:
        """The skills whose removal gives a state, and those whose addition does."""
        state = mask(skills)
        flips = [skill for skill in range(self.size) if state ^ 1 << skill in self]
        return [s for s in flips if state >> s & 1], [s for s in flips if not state >> s & 1]
