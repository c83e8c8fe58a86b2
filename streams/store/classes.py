"""Who is in which class: a sorted set in each partition, which is read by prefix.

Each membership is in it twice, as lines of which all but the first are JSON strings:

- `class`, the course, the class, the learner;
- `learner`, the learner, the course, the class.
"""

import orjson


def prefix(index: str, *ids: str) -> bytes:
    return b"".join([index.encode(), *(b"\n" + orjson.dumps(name) for name in ids), b"\n"])


def span(index: str, *ids: str, then: str = "") -> tuple[bytes, bytes]:
    """The bounds, for ZRANGEBYLEX, of the members with these ids and a last that begins `then`."""
    start = prefix(index, *ids) + opening(then)
    return b"[" + start, b"(" + start + b"\xff"


def opening(text: str) -> bytes:
    """How the line of an id begins, for any id that begins with this text."""
    return orjson.dumps(text)[:-1]


def ids_in(member: bytes) -> list[str]:
    return list(map(orjson.loads, member.split(b"\n")[1:]))


def learner_of(member: bytes) -> str:
    return ids_in(member)[-1 if member.startswith(b"class") else 0]


def enrolment(course_id: str, learner_id: str, class_ids: list[str]) -> bytes:
    """An argument of the script `enrol`."""
    return prefix("learner", learner_id, course_id) + b"\n".join(map(orjson.dumps, class_ids))
