"""Posted events on their way: checked, published in order, and each given its reply.

Events go in waves, which are published together and awaited together. One id's events keep their
order in its partition. A wave therefore ends only before an event that could overtake an earlier
one of the same learner, or whose permission depends on it.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Literal, NamedTuple, Self

from kst_core.engine.interpret import check
from kst_core.engine.reads import next_item
from kst_core.engine.step import Key
from kst_core.events import Fields, Rejection
from kst_core.records import Recommendation
from streams import reads
from streams.kafka.publisher import Publisher
from streams.pipeline.batch import TICKET
from streams.pipeline.decode import decode_event
from streams.system import System
from streams.web import permission
from streams.web.answers import ERASED, Problem, Refusal
from streams.web.reader import Reader
from streams.web.replies import Replies, Verdict
from streams.web.scope import Forbidden, Scope


class Duplicate(Recommendation):
    """The learner's current recommendation, in answer to an event that was applied before."""

    duplicate: Literal[True]


class Reply(NamedTuple):
    """What became of one event, as an HTTP status and its body."""

    status: int
    body: Recommendation | Problem | None = None

    @classmethod
    def refusing(cls, why: Refusal | Rejection) -> Self:
        if isinstance(why, Refusal):
            return cls(why.status, Problem(reason=why.reason, message=why.message))
        return cls(422, Problem(reason=why.reason, message=str(why)))


_PENDING = Reply.refusing(
    Refusal(
        202, "pending", "the event is stored but not applied yet; send it again with the same id"
    )
)
_NOT_SENT = Reply.refusing(
    Refusal(503, "not_sent", "an earlier event is not applied yet; send the same array again")
)


class _Posted(NamedTuple):
    """`keys` has the event's learner and, in a merge, the other. An erasure, which has no course,
    has none."""

    place: int
    body: bytes
    event: Fields
    keys: list[Key]

    @property
    def type(self) -> str:
        return str(self.event.get("type", "response"))


class Intake:
    def __init__(self, reader: Reader, replies: Replies, publisher: Publisher) -> None:
        self._system = reader.system
        self._reader = reader
        self._replies = replies
        self._publisher = publisher

    async def post(self, scope: Scope, bodies: Sequence[bytes]) -> list[Reply]:
        """A reply for each event. After an outage, which is raised, all may be posted again."""
        post = _Post(self._system, scope, bodies)
        await self._reader.read(post.check)
        while post.waiting:
            wave = await self._reader.read(post.next_wave)
            verdicts = await self._submit(wave)
            await self._reader.read(partial(post.conclude, wave, verdicts))
            if None in verdicts:
                break
        return post.replies

    async def _submit(self, wave: list[_Posted]) -> list[Verdict | None]:
        """Publish a wave, and wait for each event's verdict. It is None if it comes too late."""
        if not wave:
            return []
        system, seconds = self._system, self._system.settings.http_timeout
        deadline = asyncio.get_running_loop().time() + seconds
        with ExitStack() as stack:
            expected = [stack.enter_context(self._replies.expect()) for _ in wave]
            async with self._publisher.producing(seconds) as producer:
                acknowledgements = [
                    await producer.send(
                        system.topics.responses,
                        body,
                        key=event["learner_id"].encode(),
                        partition=reads.home_of(system, event["learner_id"]),
                        headers=[(TICKET, ticket.encode())],
                    )
                    for (_, body, event, _), (ticket, _) in zip(wave, expected, strict=True)
                ]
                await asyncio.gather(*acknowledgements)
            verdicts = [verdict for _, verdict in expected]
            await asyncio.wait(verdicts, timeout=deadline - asyncio.get_running_loop().time())
            return [verdict.result() if verdict.done() else None for verdict in verdicts]


class _Post:
    """The events of one request.

    Attributes:
        waiting: those that have been neither refused nor put in a wave.
    """

    def __init__(self, system: System, scope: Scope, bodies: Sequence[bytes]) -> None:
        self.replies = [_NOT_SENT] * len(bodies)
        self.waiting: deque[_Posted] = deque()
        self._system, self._scope, self._bodies = system, scope, bodies
        self._caught_up = False
        self._erased: set[str] = set()
        self._owners: dict[Key, str] = {}  # who has each id's events

    async def check(self) -> None:
        """Keep out of the log what the stream would reject, whoever its learner is."""
        for place, body in enumerate(self._bodies):
            try:
                event = decode_event(body)
                await self._resolve_alias(event)
                permission.check_names(self._scope, event)
                await self._check_against_course(event)
            except (Refusal, Rejection) as why:
                self.replies[place] = Reply.refusing(why)
            else:
                self.waiting.append(_Posted(place, body, event, _keys_of(event)))

    async def next_wave(self) -> list[_Posted]:
        await self._find_owners()
        ids = {who for posted in self.waiting for _, who in posted.keys}
        self._erased |= await reads.known_to_be_erased(self._system, ids)
        wave, permitted = list[_Posted](), set[Key]()
        routes: dict[Key, str | None] = {}  # the id by which the wave reaches each learner
        while self.waiting:
            posted = self.waiting[0]
            learners = [(key[0], self._owners.get(key, key[1])) for key in posted.keys]
            route = None if self._goes_alone(posted) else posted.event["learner_id"]
            if any(who in routes and (not route or routes[who] != route) for who in learners):
                break
            if wave and (posted.type == "erase") != (wave[0].type == "erase"):
                break
            self.waiting.popleft()
            try:
                if not (route and posted.keys and posted.keys[0] in permitted):
                    await self._permit(posted, learners)
                self._refuse_erased(posted)
            except (Refusal, Rejection) as why:
                self.replies[posted.place] = Reply.refusing(why)
                continue
            permitted.update(posted.keys)
            routes |= dict.fromkeys(learners, route)
            wave.append(posted)
        return wave

    async def conclude(self, wave: list[_Posted], verdicts: list[Verdict | None]) -> None:
        outcomes = list(zip(wave, verdicts, strict=True))
        ignored = {key for p, v in outcomes if v and v.outcome == "ignored" for key in p.keys}
        found = await reads.find_all(self._system, ignored) if ignored else {}
        for posted, verdict in outcomes:
            if verdict is None:
                reply = _PENDING
            elif verdict.problem:
                reply = Reply(422, verdict.problem)
            elif verdict.recommendation:
                reply = await self._recommend(posted, verdict.recommendation)
            elif verdict.outcome == "ignored" and posted.keys:
                reply = await self._explain_ignored(posted, [found[key] for key in posted.keys])
                await asyncio.sleep(0)  # the stream goes first
            else:
                reply = Reply(204)
            self.replies[posted.place] = reply
        if merged := {self._owners.get(p.keys[1]) for p in wave if p.type == "merge"}:
            self._owners = {key: who for key, who in self._owners.items() if who not in merged}

    async def _resolve_alias(self, event: Fields) -> None:
        catalog, name = self._system.catalog, event.get("course_id")
        if not name or name in catalog.versions.latest:
            return
        if await catalog.own_id(name) == name and not self._caught_up:
            await self._system.journal.catch_up()
            self._caught_up = True
        event["course_id"] = await catalog.own_id(name)

    async def _check_against_course(self, event: Fields) -> None:
        catalog, course = self._system.catalog, event.get("course_id") or ""
        latest = catalog.versions.latest.get(course)
        try:
            check({course: await catalog.model(latest.number)} if latest else {}, event)
        except Rejection as rejection:
            if self._caught_up or not rejection.reason.startswith("unknown"):
                raise
            await self._system.journal.catch_up()  # it may have been published a moment ago
            self._caught_up = True
            await self._check_against_course(event)

    async def _find_owners(self) -> None:
        """Look up whom each id was merged into, if order or permission depends on that.

        So a single event can be taken while Redis is away.
        """
        keys = {key for posted in self.waiting for key in posted.keys}
        matters = not self._scope.has_every_learner or min(len(keys), len(self.waiting)) > 1
        if matters and (unknown := keys.difference(self._owners)):
            found = await reads.find_all(self._system, unknown)
            self._owners |= {key: learner.learner_id for key, learner in found.items()}

    def _refuse_erased(self, posted: _Posted) -> None:
        """Nothing more about an erased learner is to enter the permanent log."""
        for field, (_, learner_id) in zip(
            ("learner_id", "from_learner"), posted.keys, strict=False
        ):
            if learner_id in self._erased:
                raise Refusal(410, "erased", f"{field}: {ERASED}")

    def _goes_alone(self, posted: _Posted) -> bool:
        """Whether no other event of its learners may be in the same wave."""
        enrols = self._scope.class_id is not None and permission.may_change_classes(posted.event)
        return enrols or posted.type == "merge"

    async def _permit(self, posted: _Posted, learners: list[Key]) -> None:
        for _, owner in learners:
            self._scope.check_learner(owner)
        if posted.type == "erase":
            await permission.check_erasure(self._system, self._scope, posted.event["learner_id"])
        elif self._scope.class_id:
            await permission.check_for_class(self._system, self._scope, posted.event)

    async def _explain_ignored(self, posted: _Posted, found: list[reads.Found]) -> Reply:
        for field, learner in zip(("learner_id", "from_learner"), found, strict=False):
            if learner.erased:
                return Reply.refusing(Refusal(410, "erased", f"{field}: {ERASED}"))
        if posted.event.get("history") and posted.type not in ("start", "skip"):
            return Reply(204)
        model, state, _, learner_id = found[0]
        current = next_item(model, learner_id, state)
        current["event_id"] = posted.event["event_id"]
        return await self._recommend(posted, Duplicate(**current, duplicate=True))

    async def _recommend(self, posted: _Posted, recommendation: Recommendation) -> Reply:
        """Reply with the recommendation, unless a merge has since led out of the token's scope."""
        key, scope = posted.keys[0], self._scope
        if not scope.has_every_learner and recommendation["learner_id"] != self._owners[key]:
            try:
                await scope.find(self._system, *key)
            except Forbidden:
                return Reply(204)
        return Reply(200, recommendation)


def _keys_of(event: Fields) -> list[Key]:
    kind = event.get("type")
    fields = () if kind == "erase" else ("learner_id", "from_learner")[: 1 + (kind == "merge")]
    return [(event["course_id"], event[field]) for field in fields]
