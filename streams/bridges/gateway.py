"""Translated statements are given a course, checked against a token's scope, and published."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence

from kst_core.events import Fields, fingerprint
from kst_core.foreign.directory import Directory, Listing, unplaced
from kst_core.foreign.statement import Answer, Meaning, Voiding
from kst_core.records import encode
from streams import reads
from streams.bridges.search import Hit, find_events
from streams.kafka.publisher import Publisher
from streams.registry.voided import Voided
from streams.system import System
from streams.web.scope import OPERATOR, Forbidden, Scope

OUTCOMES = "answers", "voids", "passed_over", "erased"

_ENROLMENTS = 200_000


class Gateway:
    """Publishes statements as events. One that is given again, as after a failure, counts once."""

    def __init__(self, system: System, publisher: Publisher) -> None:
        self._system, self._publisher = system, publisher
        self._editions: dict[str, int] = {}
        self._directory, self._listing = Directory([]), asyncio.Lock()
        self._enrolled: set[tuple[str, bytes]] = set()  # only keeps most repeats out of the log

    async def submit(self, meanings: Sequence[Meaning], scope: Scope = OPERATOR) -> Counter[str]:
        """The `OUTCOMES`, once Kafka has the events. Raises `Forbidden` before any is sent."""
        targets = {own.target for own in meanings if isinstance(own, Voiding)}
        answers = [own for own in meanings if isinstance(own, Answer)]
        events = await self._place([own for own in answers if own.event_id not in targets], scope)
        await self._permit(events, scope)
        if targets:
            await self._void(targets, scope)
        kept = await self.publish(events)
        if responses := [event for event in kept if "type" not in event]:
            # Another process may have voided one, and searched for it just before it was there.
            await self._system.journal.read_marks()
            await self.publish([_void(_hit(own)) for own in responses if self._is_voided(own)])
        placed = sum("type" not in event for event in events)
        voids = sum(isinstance(own, Voiding) for own in meanings)
        return Counter(
            answers=len(responses),
            voids=voids,
            passed_over=len(meanings) - placed - voids,
            erased=placed - len(responses),
        )

    async def publish(self, events: list[Fields]) -> list[Fields]:
        """Send valid events to their learners' homes. Returns all but those of erased learners."""
        erased = await reads.known_to_be_erased(self._system, set().union(*map(_named, events)))
        kept = [event for event in events if not erased or erased.isdisjoint(_named(event))]
        await self._publisher.send(reads.outbox_of(self._system, kept))
        if len(self._enrolled) > _ENROLMENTS:
            self._enrolled.clear()
        self._enrolled.update(_identity(event) for event in kept if event.get("type") == "start")
        return kept

    async def place_again(self, value: bytes) -> list[bytes]:
        """A rejected record as it would be written now, after any `start` that it needs.

        There is nothing if it has been voided, or if its parts or its whole count in its place.
        """
        if (answer := unplaced(value)) is None:
            return [value]
        return list(map(encode, self._events_for(await self._courses(), answer)))

    async def _place(self, answers: list[Answer], scope: Scope) -> list[Fields]:
        if scope.course_id:
            for answer in answers:
                answer.setting.course_id = scope.course_id
        for last in False, True:
            directory = await self._courses()
            events = [event for own in answers for event in self._events_for(directory, own)]
            if last or not any("setting" in event for event in events):
                break
            await self._system.journal.catch_up()  # it may have been published a moment ago
        if scope.course_id:
            for found in filter(None, map(directory.courses_for, answers)):
                scope.check_course(scope.course_id if scope.course_id in found else min(found))
        return self._without_known_enrolments(events, scope)

    def _events_for(self, directory: Directory, answer: Answer) -> list[Fields]:
        events = directory.events_for(answer)
        return [] if events and self._is_voided(events[-1]) else events

    def _without_known_enrolments(self, events: list[Fields], scope: Scope) -> list[Fields]:
        """A class's token posts for those who are in the class, and moves nobody."""
        kept, new = [], set()
        for event in events:
            if "type" in event:
                if scope.class_id or (own := _identity(event)) in self._enrolled or own in new:
                    continue
                new.add(own)
            kept.append(event)
        return kept

    async def _courses(self) -> Directory:
        catalog = self._system.catalog
        async with self._listing:
            latest, listings = dict(catalog.versions.latest), dict(self._directory.listings)
            editions = {course_id: version.course_from for course_id, version in latest.items()}
            if changed := editions.items() - self._editions.items():
                for course_id, _ in changed:
                    course = await catalog.course(latest[course_id])
                    items = (await catalog.inventory(latest[course_id])).item_ids_by_name(course)
                    listings[course_id] = Listing.of(course, items)
                self._directory = await asyncio.to_thread(Directory, listings.values())
                self._editions = editions
            return self._directory

    async def _permit(self, events: Iterable[Fields], scope: Scope) -> None:
        system, keys = self._system, {(e["course_id"], e["learner_id"]) for e in events}
        for course_id, learner_id in keys:
            scope.check_course(course_id)
            if not learner_id.startswith(scope.learner_prefix):
                raise Forbidden(
                    "the token is not for this learner. An account's id is its site's address, a "
                    "bar and its name, so a site's prefix is such as https://lms.example|"
                )
        if scope.has_every_learner:
            return
        published = {key for key in keys if key[0] in system.journal.versions.latest}
        if scope.class_id:
            for _, learner_id in keys - published:
                scope.check_learner(learner_id, classes=[])
            for key in published:
                await scope.find(system, *key)
        elif published:
            for found in (await reads.find_all(system, published)).values():
                scope.check_learner(found.learner_id)  # a merge may have led out of the scope

    async def _void(self, targets: set[str], scope: Scope) -> None:
        """The note is written before the search, so that no answer can slip between the two.

        Who is in a class may change, so a class's token voids only what has arrived.
        """
        journal = self._system.journal
        notes = [Voided.of(target, scope.course_id, scope.learner_prefix) for target in targets]
        if not (notes := [note for note in notes if not journal.has_searched(note)]):
            return
        lasting = [] if scope.class_id else notes
        await journal.note_voided(lasting)
        hits = await find_events(self._system, {note.statement_id for note in notes})
        await self._permit(voids := list(map(_void, hits)), scope)
        await self.publish(voids)
        await journal.note_voided([note.model_copy(update={"searched": True}) for note in lasting])

    def _is_voided(self, response: Fields) -> bool:
        notes = self._system.journal.voided.get(response["event_id"])
        course_id, learner_id = response["course_id"], response["learner_id"]
        return bool(notes and any(note.reaches(course_id, learner_id) for note in notes.values()))


def _named(event: Fields) -> tuple[str, ...]:
    return event["learner_id"], event.get("from_learner") or event["learner_id"]


def _identity(event: Fields) -> tuple[str, bytes]:
    return event.get("course_id", ""), fingerprint(event["learner_id"], event["event_id"])


def _hit(event: Fields) -> Hit:
    return Hit(event["course_id"], event["learner_id"], event["event_id"])


def _void(hit: Hit) -> Fields:
    """The `void` event for an answer.

    Under the voiding statement's own id it could be voided in turn, which xAPI forbids.
    """
    event_id = f"void-{fingerprint(hit.learner_id, hit.event_id).hex()}"
    return hit._asdict() | {"type": "void", "event_id": event_id, "target": hit.event_id}
