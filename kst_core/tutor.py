"""The whole tutor in memory, for programs that need no servers."""

from collections import ChainMap, deque
from collections.abc import Iterable, MutableMapping
from datetime import datetime
from threading import Lock
from typing import Any

from kst_core.course import Course
from kst_core.engine import outputs, reads
from kst_core.engine.classes import ClassView, class_row, class_view
from kst_core.engine.corrections import merged_into
from kst_core.engine.history import Moment, history
from kst_core.engine.interpret import check
from kst_core.engine.model import Model
from kst_core.engine.step import Learners, step
from kst_core.events import Event, EventColumns, Fields, under_course_id
from kst_core.parameters import Parameters
from kst_core.records import Recommendation, Record
from kst_core.state.codec import is_merged
from kst_core.state.ledger import NO_ENTRIES

_DEPEND_ON_LEARNER = ("amend", "void", "merge")  # only the learner's ledger says if these are valid


class Tutor:
    """One course and its learners. A read is made `at` a time: by default, the latest event's.

    A read of a learner who has been merged into another gives that other.
    """

    def __init__(self, course: Course, parameters: Parameters | None = None) -> None:
        self.model = Model(course, parameters)
        self.learners = Learners()
        self._merged: set[str] = set()  # all who have taken part in a merge
        self._applying = Lock()  # or two threads could each miss the other's change to a learner

    def apply(self, events: Iterable[Event]) -> list[Record]:
        """The records that the topics would get.

        An event that cannot be applied raises its `Rejection`, and then none is applied.
        """
        fields, models = list(map(vars, events)), {self.model.id: self.model}
        if aliases := dict.fromkeys(self.model.course.aliases, self.model.id):
            fields = [under_course_id(event, aliases) for event in fields]
        for event in fields:
            check(models, event)
        with self._applying:
            merged = self._merged
            if any(e["type"] in _DEPEND_ON_LEARNER or e["learner_id"] in merged for e in fields):
                return self._apply_or_roll_back(fields)
            result = step(models, self.learners, EventColumns.of(fields))
        return outputs.records(result)

    def next_item(self, learner_id: str, at: datetime | None = None) -> Recommendation:
        return reads.next_item(self.model, *self._find(learner_id), at)

    def describe(self, learner_id: str, at: datetime | None = None) -> reads.LearnerView:
        return reads.describe(self.model, *self._find(learner_id), at)

    def history(self, learner_id: str) -> list[Moment]:
        """The events that count, in order of time, each with how many skills were known then."""
        learner_id, _ = self._find(learner_id)
        return history(self.model, learner_id, self.learners.ledgers.get(learner_id, NO_ENTRIES))

    def describe_class(self, class_id: str, at: datetime | None = None) -> ClassView:
        with self._applying:
            members = [who for (_, who), own in self.learners.classes.items() if class_id in own]
        rows = [class_row(self.model, *self._find(member), at) for member in members]
        return class_view(self.model.layout.skill_ids, rows)

    def _find(self, learner_id: str) -> tuple[str, bytes | None]:
        while is_merged(state := self.learners.states.get((self.model.id, learner_id))):
            learner_id = merged_into(self.learners.ledgers[learner_id]) or ""
        return learner_id, state

    def _apply_or_roll_back(self, fields: list[Fields]) -> list[Record]:
        """Work on a layer over the learners, which is kept only if no event is rejected.

        What an event sends to another learner is applied before the next event.
        """
        kept, models, records = self.learners, {self.model.id: self.model}, []
        below: list[MutableMapping[Any, Any]] = [kept.states, kept.seen, kept.ledgers, kept.classes]
        states, seen, ledgers, classes = layers = [ChainMap({}, own) for own in below]
        trial = Learners(states, seen, set(kept.erased), ledgers, classes)
        merged = {
            e[k] for e in fields if e["type"] == "merge" for k in ("learner_id", "from_learner")
        }
        waiting = deque(fields)
        while waiting:
            some = [waiting.popleft()]
            while (
                waiting
                and (who := some[-1]["learner_id"]) not in merged
                and who not in self._merged
            ):
                some.append(waiting.popleft())
            result = step(models, trial, EventColumns.of(some))
            for rejection in result.rejected.values():
                raise rejection
            records += outputs.records(result)
            waiting.extendleft(relay.fields() for _, relay in reversed(result.relays))
        for layer, own in zip(layers, below, strict=True):
            own.update(layer.maps[0])
        for learner_id in trial.erased - kept.erased:
            kept.erase(learner_id, models)
        self._merged |= merged
        return records
