"""The answers that a refit reads: the timelines of a bounded sample of learners."""

import numpy as np

from kst_core.answers import Answers
from kst_core.course import Course
from kst_core.state.ledger import ENTRY, RESPONSE, RIGHT, is_counted_answer
from kst_core.state.timeline import timeline
from kst_core.structure.layout import Inventory, ints
from streams.sampling import LearnerSample
from streams.store.pages import joined_pages
from streams.store.store import Store

MOST_ANSWERS = 2_500_000


class Sample:
    """Collects a course's ledger entries, for as many learners as there is room for."""

    def __init__(
        self, course: Course, course_number: int, inventory: Inventory, room: int = MOST_ANSWERS
    ) -> None:
        self._course_number = course_number
        self._sample = LearnerSample[bytearray](room)
        offered = {item.id: n for n, item in enumerate(course.all_items)}
        # −1 for a retired item. The last entry stands for any that is newer than this inventory.
        self._item_at = ints([*(offered.get(item, -1) for item in inventory.items), -1])

    @property
    def full(self) -> bool:
        return self._sample.full

    async def read(self, store: Store) -> Answers:
        """A partition is itself a random share of learners, so a full sample needs no more."""
        for partition in range(store.origin.homes):
            async for pages in store.scan_ledgers(partition):
                self.add(pages)
            if self.full:
                break
        return self.answers()

    def add(self, pages: list[tuple[str, bytes]]) -> None:
        sample, (rows, page_ends) = self._sample, joined_pages(pages)
        wanted = rows["course"] == self._course_number
        wanted &= (rows["seq"] <= sample.most_events_each) | (rows["kind"] != RESPONSE)
        kept = np.split(rows[wanted], np.flatnonzero(wanted).searchsorted(page_ends))
        for (learner, _), own in zip(pages, kept, strict=False):
            if len(own) and sample.admits(learner):
                entries = sample.learners.get(learner, bytearray())
                entries += own.tobytes()
                sample.keep(learner, entries, len(entries) // ENTRY.itemsize)
        sample.thin()

    def answers(self) -> Answers:
        """The counted answers, as corrected, in an order that does not depend on the scan's."""
        timelines = {}
        for learner, entries in sorted(self._sample.learners.items()):
            rows = np.frombuffer(entries, ENTRY)
            rows = timeline(rows.take(np.unique(rows["seq"], return_index=True)[1])).rows
            counted = is_counted_answer(rows)
            if (counted := counted & (self._item_at.take(rows["item"], mode="clip") >= 0)).any():
                timelines[learner] = rows.compress(counted).tobytes()
        rows = np.frombuffer(b"".join(timelines.values()), ENTRY)
        sizes = [len(own) // ENTRY.itemsize for own in timelines.values()]
        return Answers(
            ints(np.arange(len(sizes)).repeat(sizes)),
            self._item_at.take(rows["item"], mode="clip"),
            rows["flags"] & RIGHT != 0,
            list(timelines),
            rows["time"].copy(),
        )
