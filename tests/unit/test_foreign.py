import io
import json
import random
from contextlib import suppress
from copy import copy
from datetime import datetime

import avro.schema
import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kst_core.course import Course, item_ids_by_name
from kst_core.errors import TutorError
from kst_core.events import Event, Rejection
from kst_core.foreign import formats
from kst_core.foreign.directory import Directory, Listing, unplaced
from kst_core.foreign.mapping import FieldMapping
from kst_core.foreign.statement import Answer, PassedOver, learner_at
from kst_core.records import encode
from kst_core.tutor import Tutor
from streams import schemas
from streams.bridges.framing import avro_reader
from streams.pipeline.decode import decode_event
from tests import statements as made
from tests.integration.platform import COURSE, answers
from tests.statements import EDX, MOODLE, PROBLEM, envelope, graded, moodle, question

ATTEMPT = "http://id.tincanapi.com/extension/attempt-id"


def meanings(document):
    return [
        meaning
        for member in formats.members(document)
        for meaning in formats.translate(formats.format_of(json.dumps(member)), member, "site")
    ]


def one(document):
    [meaning] = meanings(document)
    return meaning


def directory(*courses):
    built = [Course(**course) for course in courses]
    return Directory(Listing.of(own, item_ids_by_name(own.all_items)) for own in built)


def placed(courses, document):
    found = (own for own in meanings(document) if isinstance(own, Answer))
    return [event for answer in found for event in directory(*courses).events_for(answer)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("moodle-essay", []),
        ("moodle-manually-graded", []),
        ("moodle-multichoice", [("id=1", True, None)]),
        ("openedx-caliper-graded", [("1e66", False, 10)]),
        ("openedx-tracking-browser", []),
        ("openedx-tracking-server", [("1e66", False, 10)]),
        ("openedx-xapi-attempted", []),
        ("openedx-xapi-evaluated", [("1e66", False, 10)]),
        ("openedx-xapi-hint", []),
        (
            "openedx-xapi-three-parts",
            [(end, end in "_2_1_4_1", None) for end in ("4bf4", "_2_1", "_4_1", "_3_1")],
        ),
    ],
)
def test_the_senders_own_samples(data, name, expected):
    found = meanings(json.loads((data / "statements" / f"{name}.json").read_text()))
    assert expected == [(a.item_id[-4:], a.correct, a.attempt) for a in found if type(a) is Answer]


def test_a_statement_without_an_id_is_known_by_what_it_says():
    assert one(moodle(1)).event_id == one(moodle(1, stored=made.at(9))).event_id
    others = moodle(2), moodle(1, 1), moodle(1, right=False), moodle(1, minute=1), moodle(1)
    assert len({one(other).event_id for other in others}) == len(others)


@pytest.mark.parametrize(
    ("result", "correct", "score"),
    [
        ({"score": {"raw": "0.5", "min": "0", "max": "1", "scaled": 0}}, None, 0.5),
        ({"score": {"raw": 0, "min": -1, "max": 1}}, None, 0),
        ({"score": {"raw": 12, "max": 10}}, None, 1),
        ({"score": {"raw": 3, "min": 1, "max": 5}}, None, 0.5),
        ({"score": {"scaled": 0.25}}, None, 0.25),
        ({"score": [], "success": False}, False, None),
        ({"score": {"raw": 1, "max": 2}, "success": True}, True, None),
    ],
)
def test_results(result, correct, score):
    answer = one(moodle(1, result=result))
    assert (answer.correct, answer.score) == (correct, score)


@pytest.mark.parametrize(
    "statement",
    [
        made.finished(1),
        moodle(1, result=[]),
        moodle(1, result={"response": "an essay"}),
        moodle(1, result={"score": {"raw": 3}}),
        moodle(1, result={"score": {"raw": 0, "max": 0}}),
        moodle(1, actor={"objectType": "Group", "member": []}),
        moodle(1, object={"objectType": "Agent", "mbox": "mailto:a@b.example"}),
        made.tracked("ada", True) | {"event_source": "browser", "event": "input_5f1c=2"},
        graded("ada", "q", type="AssessmentEvent"),
        graded("ada", "q", object=f"{EDX}/attempts/1"),
    ],
)
def test_what_is_passed_over(statement):
    assert isinstance(one(statement), PassedOver)


@given(*[st.text("a/|%7C", min_size=1, max_size=4)] * 2)
def test_a_learners_id_tells_the_site_and_the_account_apart(site, account):
    assert learner_at(site, account).split("|", 1)[1] == account


@pytest.mark.parametrize(("given", "number"), [(2, 2), (2.0, 2), ("2", 2), ("try-2", None)])
def test_an_attempts_number_is_read_however_it_is_written(given, number):
    about = {"id": "q", "definition": {"extensions": {ATTEMPT: given}}}
    assert one(moodle(1, object=about)).attempt == number


def test_caliper_learners_are_the_assignees_of_their_own_site():
    local = [one(envelope(graded("17", "q", 1, 4), sensor=site)) for site in (EDX, MOODLE)]
    assert [(own.learner_id, own.score) for own in local] == [
        (f"{EDX}|17", 0.25),
        (f"{MOODLE}|17", 0.25),
    ]
    event = graded(f"{EDX}/users/17", "q")
    thin = event | {"object": event["object"]["id"]}
    assert meanings(envelope(event["object"], thin))[1] == one(event)
    assert one(event).learner_id == f"{EDX}/users/17"


def test_a_tracking_event_is_the_same_in_the_log_and_on_the_bus():
    event = made.tracked("ada", True, False, attempts=2)
    assert meanings(event) == meanings(made.on_the_bus(event))
    assert [(a.learner_id, a.item_id, a.correct, a.attempt) for a in meanings(event)] == [
        ("learn.elm.example|ada", PROBLEM + part, right, 2)
        for part, right in (("", False), ("_2_1", True), ("_3_1", False))
    ]


@pytest.mark.parametrize(
    ("document", "whole"),
    [
        (made.edx_parts("ada", True, False), f"{EDX}/xblock/{PROBLEM}"),
        (made.tracked("ada", True, False), PROBLEM),
    ],
)
def test_the_parts_count_unless_the_course_lists_their_problem(document, whole):
    def counted(*ends):
        course = {"id": "c", "skills": [{"id": whole + end} for end in ends]}
        return [
            (e["item_id"].removeprefix(whole), e["correct"]) for e in placed([course], document)
        ]

    assert counted("_2_1", "_3_1") == [("_2_1", True), ("_3_1", False)]
    assert counted("") == counted("", "_2_1", "_3_1") == [("", False)]


def test_an_answer_finds_its_course_and_its_class():
    def found(*courses, number=0):
        return [
            (event["course_id"], event.get("classes") or event["item_id"], "setting" in event)
            for event in placed(courses, moodle(1, number))
        ]

    plain, twin = made.course(), made.course("twin")
    other = {"id": "other", "skills": [{"id": "x"}]}
    assert found(plain, other) == [("maths", "q0", False)]
    assert found(plain | {"aliases": [made.MOODLE_COURSE]}, twin) == [("maths", "q0", False)]
    shared = {"classes": {"7a": [made.MOODLE_COURSE], "7b": ["elsewhere"]}}
    assert found(twin | shared, other | shared) == [("twin", ["7a"], False), ("twin", "q0", False)]
    assert found(plain, twin) == [(made.MOODLE_COURSE, question(0), True)]
    assert found(plain, number=7) == [("maths", question(7), True)]
    [kept] = placed([], moodle(1))
    assert unplaced(encode(kept)) == one(moodle(1))


def test_a_mapping_reads_nested_fields_and_points():
    paths = {"learner_id": "who.id", "item_id": 'steps[0]."q-id"', "max_score": "of"}
    mapping = FieldMapping(paths, where="type == 'answer'")
    record = {"type": "answer", "who": {"id": 7}, "steps": [{"q-id": "a"}], "score": 3, "of": 4}
    first, second = (mapping.event(record, place) for place in "12")
    assert first.pop("event_id") != second["event_id"]
    assert first == {"learner_id": 7, "item_id": "a", "score": 0.75}
    timed = record | {"occurred_at": made.at(0)}
    assert mapping.event(timed, "1") == mapping.event(timed, "2")
    assert mapping.event(record | {"type": "login"}, "1") is None
    with pytest.raises(Rejection, match="max_score"):
        mapping.event(record | {"of": None, "score": 1}, "1")
    for wrong in {"pupil": "a"}, {"item_id": "q-id"}:
        with pytest.raises(TutorError):
            FieldMapping(wrong)


SAMPLES = [
    moodle("pupil-ada", result={"score": {"raw": 1, "min": 0, "max": 2}}),
    made.voiding("1"),
    made.edx_parts("pupil-ada", True, False)[1],
    made.tracked("pupil-ada", True, False),
    made.on_the_bus(made.tracked("pupil-ada", True)),
    envelope(graded("pupil-ada", "q", group={"id": "g"})),
]
ODD = [None, True, -1, 10**400, float("nan"), 1e308, "", "x" * 600, "0001-01-01T00:00+23:00"]
ODD += ["http://[", "9" * 30, [], [[]], ["a"], {}, {"id": {}}, {"id": 1}, b"\xff", datetime.max]


def places(document):
    if type(document) in (dict, list):
        for key in document if type(document) is dict else range(len(document)):
            yield (key,)
            yield from ((key, *rest) for rest in places(document[key]))


def spoilt(document, place, value):
    key, *rest = place
    changed = copy(document)
    changed[key] = spoilt(document[key], rest, value) if rest else value
    return changed


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_spoilt_statement_is_refused_or_gives_valid_events(sample):
    draw, kind, everywhere = (
        random.Random(1),
        formats.format_of(json.dumps(sample)),
        [*places(sample)],
    )
    once = [spoilt(sample, place, value) for place in everywhere for value in ODD]
    twice = [spoilt(own, draw.choice(list(places(own))), draw.choice(ODD)) for own in once]
    for document in once + twice:
        try:
            found = formats.translate(kind, document, "site")
        except Rejection as why:
            assert "pupil-ada" not in str(why)
            continue
        for answer in (own for own in found if isinstance(own, Answer)):
            [event] = Directory([]).events_for(answer)
            assert decode_event(encode(event))["learner_id"] == answer.learner_id
            assert unplaced(encode(event)) == answer


def test_the_avro_schemas_hold_every_record_and_event():
    events = [Event(**answer) for answer in answers(200)]
    events.append(Event("bye", "learner 1", type="erase"))
    records = [json.loads(encode(own)) for own in Tutor(Course(**COURSE)).apply(events)]
    assert len({record["type"] for record in records}) == 6
    event = {"event_id": "1", "learner_id": "ada", "type": "start", "classes": ["7a"], "count": 2}
    for schema, values in (schemas.avro_records(), records), (schemas.avro_event(), [event]):
        avro.schema.parse(json.dumps(schema))
        read, parsed = avro_reader([json.dumps(schema)]), fastavro.parse_schema(schema)
        for value in values:
            fastavro.schemaless_writer(written := io.BytesIO(), parsed, value)
            back = read(written.getvalue())
            assert {k: v for k, v in back.items() if v is not None or k in value} == value


@given(st.binary(max_size=40))
def test_any_bytes_are_avro_or_are_refused(value):
    with suppress(Rejection):
        assert "event_id" in READ_EVENT(value)


READ_EVENT = avro_reader([json.dumps(schemas.avro_event())])


@pytest.mark.parametrize("field", [["null", "R"], {"type": "array", "items": "null"}, "nothing"])
def test_an_avro_schema_that_could_take_for_ever_is_refused(field):
    schema = {"type": "record", "name": "R", "fields": [{"name": "f", "type": field}]}
    with pytest.raises(Rejection):
        avro_reader([json.dumps(schema)])
