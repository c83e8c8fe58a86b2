"""A random sample of learners that stays within a budget, however many learners there are."""

from kst_core.evaluate.split import learner_hash

_LEARNER_COST = 16  # a learner takes about the memory, and the time to read, of so many events
_FEWEST_LEARNERS = 25  # in a full sample


class LearnerSample[T]:
    """Keeps the learners whose ids hash lowest, which is as good as a random choice.

    Args:
        room: the budget, in events.

    Attributes:
        full: whether some learners had to be dropped.
    """

    def __init__(self, room: int) -> None:
        self.learners: dict[str, T] = {}
        self.full = False
        self._room = room
        self._costs: dict[str, int] = {}
        self._used, self._ceiling = 0, 2**64

    @property
    def most_events_each(self) -> int:
        """What one learner may count for, so that one who sends without end crowds out nobody."""
        return self._room // _FEWEST_LEARNERS

    def admits(self, learner_id: str) -> bool:
        return learner_hash(learner_id) < self._ceiling

    def keep(self, learner_id: str, value: T, events: int) -> None:
        """Add a learner whom it `admits`, or replace their value, which stands for `events`."""
        cost = events + _LEARNER_COST
        self._used += cost - self._costs.get(learner_id, 0)
        self.learners[learner_id], self._costs[learner_id] = value, cost

    def thin(self) -> None:
        """If it is over budget, free a tenth of the room, so that sorting is seldom needed."""
        if self._used <= self._room:
            return
        self.full, by_hash = True, sorted(self.learners, key=learner_hash)
        while self._used > 0.9 * self._room:
            learner_id = by_hash.pop()
            self._ceiling = learner_hash(learner_id)
            self._used -= self._costs.pop(learner_id)
            del self.learners[learner_id]
