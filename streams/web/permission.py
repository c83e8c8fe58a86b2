"""Which events a token may post: none whose effect reaches beyond its scope."""

from kst_core.engine.corrections import classes_in, linked_to
from kst_core.events import Fields
from streams import reads
from streams.system import System
from streams.web.scope import Forbidden, Scope


def check_names(scope: Scope, event: Fields) -> None:
    """What can be refused without a look at any learner."""
    scope.check_learner(event["learner_id"])
    if event.get("type") == "erase":
        if scope.course_id or scope.class_id:
            raise Forbidden("an erasure covers every course, so it needs a token for a school")
        return
    if course_id := event.get("course_id"):
        scope.check_course(course_id)
    if event.get("type") == "merge" and event.get("from_learner"):
        scope.check_learner(event["from_learner"])


def may_change_classes(event: Fields) -> bool:
    kind = event.get("type")
    named = event.get("classes") if kind == "start" else event.get("target")
    return kind in ("start", "void") and named is not None


async def check_erasure(system: System, scope: Scope, learner_id: str) -> None:
    """Check every id that is this learner's by a merge, since the erasure takes them too."""
    waiting, passed = {learner_id} if scope.learner_prefix else set(), set[str]()
    while waiting:
        passed.add(each := waiting.pop())
        scope.check_learner(each)
        ledger = await system.store.ledger(reads.home_of(system, each), each)
        waiting.update(set(linked_to(ledger)) - passed)


async def check_for_class(system: System, scope: Scope, event: Fields) -> None:
    """A class's token posts for its own learners, and changes no other class's list."""
    course_id, kind = event["course_id"], event.get("type")
    found = await reads.find(system, course_id, event["learner_id"])
    before = await reads.classes_of(system, course_id, found.learner_id)
    enrols = kind == "start" and event.get("classes") == [scope.class_id]
    if enrols and scope.class_id not in before:
        # Without a prefix it could claim another school's ids, and find out which are in use.
        if found.state is not None or not scope.learner_prefix:
            raise Forbidden(
                "a class's token enrols only learners who are new to the course, and only if it "
                "has a learner prefix; use a token for the school or the course"
            )
        return
    scope.check_learner(found.learner_id, before)
    after = before
    if kind == "merge":
        other = await scope.find(system, course_id, event["from_learner"])
        after = await reads.classes_of(system, course_id, other.learner_id)
    elif may_change_classes(event) and kind == "start":
        after = event["classes"]
    elif may_change_classes(event):
        # To void a start brings back the classes before it. An unknown target is refused here,
        # since a redrive would apply it unchecked.
        ledger = await reads.ledger_of(system, found.model, found.learner_id)
        after = classes_in(reads.as_corrected(found, ledger, event)) or []
    if {scope.class_id, *after} != {scope.class_id, *before}:
        raise Forbidden("the event could change who is in another class")
