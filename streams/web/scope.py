"""What a request's token may see. A route is the operator's alone unless it is `@scoped`."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from streams import reads
from streams.system import System
from streams.web.answers import Refusal


class Forbidden(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(403, "forbidden", message)


@dataclass(frozen=True)
class Scope:
    """Every limit that is set holds. Each `check` raises `Forbidden`.

    Attributes:
        class_id: without a course, the class of that id in every course.
        learner_prefix: what the ids of one school's learners begin with.
        operator: the secret itself, or anyone where there is none. No signed token says this.
    """

    course_id: str | None = None
    class_id: str | None = None
    learner_prefix: str = ""
    write: bool = False
    operator: bool = False

    @property
    def has_every_learner(self) -> bool:
        """Whether it reaches all the learners of the courses that it reaches."""
        return self.class_id is None and not self.learner_prefix

    def has_course(self, course_id: str) -> bool:
        return self.course_id in (None, course_id)

    def has_class(self, class_id: str) -> bool:
        return self.class_id in (None, class_id)

    def check_course(self, course_id: str) -> None:
        """For the course's own content, such as its skills."""
        if not self.has_course(course_id):
            raise Forbidden("the token is for another course")

    def check_whole_course(self, course_id: str) -> None:
        """For anything that is made from all the course's learners."""
        self.check_course(course_id)
        if not self.has_every_learner:
            raise Forbidden("this covers all the course's learners, and the token only some")

    def check_class(self, course_id: str, class_id: str) -> None:
        """Schools may share a class's id, so read it with `learner_prefix`."""
        self.check_course(course_id)
        if not self.has_class(class_id):
            raise Forbidden("the token is for another class")

    def check_learner(self, learner_id: str, classes: list[str] | None = None) -> None:
        """Without `classes`, only the id is checked."""
        outside = classes is not None and self.class_id not in (None, *classes)
        if outside or not learner_id.startswith(self.learner_prefix):
            raise Forbidden("the token is not for this learner")

    async def find(self, system: System, course_id: str, learner_id: str) -> reads.Found:
        """`reads.find`, refused in the same words whether or not a foreign learner exists."""
        self.check_course(course_id)
        self.check_learner(learner_id)
        found = await reads.find(system, course_id, learner_id)
        own = found.learner_id  # a merge may have led out of the scope
        self.check_learner(
            own, await reads.classes_of(system, course_id, own) if self.class_id else None
        )
        return found


OPERATOR = Scope(write=True, operator=True)
SCOPE = web.RequestKey("scope", Scope)


def scope_of(request: web.Request) -> Scope:
    return request[SCOPE]


def scoped[F: Callable[..., object]](handler: F) -> F:
    """Opens a route to signed tokens. Its handler must keep to `scope_of(request)`."""
    handler.__dict__["scoped"] = True
    return handler


def is_scoped(handler: object) -> bool:
    return getattr(handler, "scoped", False)
