"""From an answer under a platform's ids to events of one of our courses."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, Self

import msgspec

from kst_core import limits
from kst_core.course import Course
from kst_core.events import Fields
from kst_core.foreign.openedx import whole_of
from kst_core.foreign.statement import Answer, derived_id, dig

_NO_COURSE = "unknown"
_read_answer = msgspec.json.Decoder(Answer).decode


class Listing(NamedTuple):
    """The names by which platforms know one course and its contents.

    Attributes:
        items: an item's own id, by that and by each alias.
        in_parts: the problems of which some part is among the items.
        classes: those that each of the platform's courses fills.
    """

    id: str
    aliases: tuple[str, ...]
    items: Mapping[str, str]
    in_parts: set[str]
    classes: dict[str, list[str]]

    @classmethod
    def of(cls, course: Course, items: Mapping[str, str]) -> Self:
        classes: dict[str, list[str]] = {}
        for class_id, sources in course.classes.items():
            for source in sources:
                classes.setdefault(source, []).append(class_id)
        in_parts = {whole for name in items if (whole := whole_of(name))}
        return cls(course.id, course.aliases, items, in_parts, classes)

    def knows(self, answer: Answer) -> bool:
        item_id = answer.item_id
        return item_id in self.items or item_id in self.in_parts or self.repeats(answer)

    def repeats(self, answer: Answer) -> bool:
        return is_repeat(answer, self.items, self.in_parts)


class Directory:
    """All the published courses."""

    def __init__(self, listings: Iterable[Listing]) -> None:
        self.listings = {listing.id: listing for listing in listings}
        self._named: defaultdict[str, set[str]] = defaultdict(set)
        self._holding: defaultdict[str, set[str]] = defaultdict(set)
        for own in self.listings.values():
            for name in own.id, *own.aliases, *own.classes:
                self._named[name].add(own.id)
            for name in *own.items, *own.in_parts:
                self._holding[name].add(own.id)

    def courses_for(self, answer: Answer) -> set[str]:
        """The courses that an answer may belong to.

        They are those that its setting names and that have its item. Failing that, they are those
        that its setting names, and failing that, those that have its item.
        """
        named = {own for name in answer.setting.within for own in self._named.get(name, ())}
        names = answer.item_id, answer.setting.whole or ""
        holding = {own for name in names for own in self._holding.get(name, ())}
        return named & holding or named or holding

    def events_for(self, answer: Answer) -> list[Fields]:
        """Its response, after a `start` if it puts its learner in classes. Nothing for a repeat.

        A response that will be rejected keeps its `setting`, so that it can be placed again.
        """
        course_id = answer.setting.course_id or self._course_id(answer)
        listing = self.listings.get(course_id)
        if listing and listing.repeats(answer):
            return []
        response = {k: v for k, v in msgspec.structs.asdict(answer).items() if v is not None}
        response["course_id"] = course_id
        if not answer.history:
            del response["history"]
        if not listing or answer.item_id not in listing.items:
            return [response]
        del response["setting"]
        response["item_id"] = listing.items[answer.item_id]
        classes = {own for name in answer.setting.within for own in listing.classes.get(name, ())}
        return [_enrolment(response, sorted(classes)), response] if classes else [response]

    def _course_id(self, answer: Answer) -> str:
        """The answer's course or, where that cannot be told, an id under which it is rejected."""
        found = self.courses_for(answer)
        if len(found) == 1 or (found and not self.listings[min(found)].knows(answer)):
            return min(found)
        if len(self.listings) == 1:
            [only] = self.listings.values()
            if not only.aliases and not only.classes:
                return only.id
        theirs = answer.setting.course
        return theirs.id if theirs and theirs.id not in self._named else _NO_COURSE


def is_repeat(answer: Answer, items: Container[str], in_parts: Container[str]) -> bool:
    """A problem is sent whole and in parts. The parts count, unless the whole is an item."""
    by_parts = answer.item_id in in_parts and answer.item_id not in items
    return by_parts or (answer.setting.whole or "") in items


def unplaced_in(rejected: Any) -> Answer | None:
    """The same as `unplaced`, for a record of the rejected topic."""
    try:
        return unplaced(b64decode(dig(rejected, "original")))
    except TypeError, ValueError:
        return None


def unplaced(value: bytes) -> Answer | None:
    """The answer in a response that kept its `setting`."""
    try:
        return _read_answer(value)
    except ValueError, RecursionError:
        return None


def _enrolment(response: Fields, classes: list[str]) -> Fields:
    """A `start` that puts the learner in these classes.

    Its id is the same each time, so it counts once and does not undo a later change of class.
    """
    shared = {k: v for k, v in response.items() if k in ("learner_id", "course_id", "occurred_at")}
    event_id = f"enrol-{derived_id(classes)}"
    return {"type": "start", "event_id": event_id, **shared, "classes": classes[: limits.CLASSES]}
