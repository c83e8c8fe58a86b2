import gzip
import json

import pytest

from kst_core.course import Course
from kst_core.engine.model import Model
from kst_core.errors import TutorError
from kst_core.files.importers.combine import import_course
from kst_core.files.logs import read_log
from kst_core.files.logs.trace import trace_log
from kst_core.foreign import xapi
from tests import statements as made
from tests.statements import EDX, MOODLE, PROBLEM, moodle, question

VOIDED = "7c0e8d2a-0000-4000-8000-000000000001"
STATEMENTS = [
    made.voiding(VOIDED),
    moodle("ada", 1, False, 5),
    moodle("ada", 0, True, 2),
    moodle("ada", 0, True, 2),
    made.finished("ada"),
    moodle("ada", 2, True, 3, id=VOIDED),
    moodle("ben", 2, minute=9, result={"score": {"raw": 1, "max": 4}}),
]


def lines(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


@pytest.fixture
def file(tmp_path):
    def holding(content, name="lms.json"):
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return path

    return holding


@pytest.mark.parametrize(
    "written",
    [
        lines,
        lambda own: json.dumps(own, indent=2).replace("/", "\\/"),
        lambda own: lines([{"statements": own[:3], "more": "/2"}, {"statements": own[3:]}]),
        lambda own: gzip.compress(lines({"statement": one} for one in own).encode()),
    ],
)
def test_a_file_gives_the_events_that_the_route_would(file, written):
    log = read_log(file(written(STATEMENTS)))
    events = list(log.events("c"))
    assert [(e.learner_id, e.item_id, e.correct, e.score) for e in events] == [
        (f"{MOODLE}|ada", question(0), True, None),
        (f"{MOODLE}|ada", question(1), False, None),
        (f"{MOODLE}|ben", question(2), None, 0.25),
    ]
    assert events[0].event_id == xapi.translate(STATEMENTS[2])[0]
    assert events[0].occurred_at.isoformat() == made.at(2)
    assert log.skipped == {"voids another": 1, "voided": 1, "sent twice": 1, "not an answer": 1}


@pytest.mark.parametrize(
    "content",
    [
        lines(STATEMENTS),
        f"learner,item,correct\nada,{question(0)},1\nada,q1,0\nben,{question(2)},0\n",
    ],
)
def test_a_log_may_name_items_by_their_aliases(file, content):
    course, log = Course(**made.course()), read_log(file(content, "log"))
    answers = log.answers(course)
    assert (answers.item.tolist(), answers.correct.tolist()) == ([0, 1, 2], [True, False, False])
    records = [json.loads(line) for _, own in trace_log(log, Model(course)) for line in own]
    assert [r["item_id"] for r in records if r["type"] == "mastery"] == ["q0", "q1", "q2"]


@pytest.mark.parametrize(
    ("content", "whole"),
    [
        (lines(made.edx_parts("ada", True, False)), f"{EDX}/xblock/{PROBLEM}"),
        (lines([made.tracked("ada", True, False)]), PROBLEM),
        (
            "2026-09-01 08:00:00,123 INFO 7 [tracking] [user 3] logger.py:41 - "
            + lines([made.tracked("ada", True, False)]),
            PROBLEM,
        ),
    ],
)
def test_the_parts_count_unless_the_course_lists_their_problem(file, content, whole):
    log = read_log(file(content))
    assert log.skills == {f"{whole}_2_1": (whole,), f"{whole}_3_1": (whole,)}
    assert log.answers(log.course()).correct.tolist() == [True, False]
    assert log.answers(Course(id="c", skills=[{"id": whole}])).correct.tolist() == [False]


def test_caliper_events_come_bare_or_in_envelopes(file):
    first, second = (made.graded(f"{EDX}/users/1", f"{EDX}/q{n}", n) for n in (1, 2))
    log = read_log(file(lines([first, made.envelope(first, second)])))
    assert log.rows["score"].to_list() == [0.5, 1]


def test_a_file_that_cannot_be_used_says_why(file):
    with pytest.raises(TutorError, match="statement 2: timestamp"):
        read_log(file(lines([moodle(1), moodle(1, timestamp="noon")])))
    with pytest.raises(TutorError, match="no answers; 1 statement: not an answer"):
        read_log(file(lines([made.finished(1)])))
    with pytest.raises(TutorError, match="no option but"):
        read_log(file(lines(STATEMENTS)), {"learner_id": "actor"})
    flat = {"learner": "ada", "actor": "ada", "verb": "answered", "object": "q", "correct": True}
    assert len(read_log(file(lines([flat])), {"item_id": "object"})) == 1


def test_a_quiz_becomes_a_course_with_a_class(file):
    other = moodle("cleo", 9, within=f"{MOODLE}/course/view.php?id=5")
    path = file(lines([*STATEMENTS, other]))
    for wanted in None, "Maths 7a", "Greek":
        with pytest.raises(TutorError, match=r"id=4.*id=5.*--course"):
            import_course([path], course_name=wanted)
    course = import_course([path], course_name=made.MOODLE_COURSE).course
    assert [(skill.id, skill.name) for skill in course.skills] == [(made.QUIZ, "Adding fractions")]
    assert {item.id for item in course.items} == set(map(question, range(3)))
    assert course.classes == {"Maths 7a": course.aliases} == {"Maths 7a": (made.MOODLE_COURSE,)}
