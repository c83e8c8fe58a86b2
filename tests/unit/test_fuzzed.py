"""Whatever reaches one of our parsers gives a result or a clear error, and never a crash."""

import json
from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.course import Course
from kst_core.engine import outputs, reads
from kst_core.engine.model import Model
from kst_core.engine.step import Learners, step
from kst_core.errors import TutorError, UnreadableState
from kst_core.events import Event, EventColumns, EventType
from kst_core.files.course_file import read_course, read_parameters
from kst_core.fit import fit
from kst_core.tutor import Tutor
from streams.pipeline.decode import decode
from tests import pupils

COURSE = {
    "id": "c",
    "skills": [
        {"id": "a", "level": 1, "bkt": {"init": 0.2}, "renamed_from": ["x"]},
        {"id": "b", "level": 2, "requires": ["a"]},
        {"id": "c", "requires_any": [["a"], ["b"]]},
        {"id": "d"},
    ],
    "items": [
        item | {"tags": ["t"], "choices": 4, "problem": "p" if len(item["skills"]) > 1 else None}
        for item in pupils.COURSE_FILE["items"]
    ],
    "assessment": {"max_questions": 4, "threshold": 0.9},
    "practice": {"mastery": 0.9, "review_every": 3, "spot_checks": 1, "difficulty_band": 0.1},
    "experiment": {"id": "e", "arms": {"one": {"share": 1, "practice": {"review_below": 0.5}}}},
}
SCALARS = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        -1,
        2,
        0.5,
        1e-320,
        1e308,
        -1e308,
        2**31,
        2**64,
        "",
        "a",
        "ab",
        "a0",
        "e1",
        "\0",
    ]
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just("a"), SCALARS)


def lesson(tutor):
    """Answer what is asked, and return the records as JSON, which has no NaN."""
    course_id, records = tutor.model.id, []
    for n in range(8):
        item = tutor.next_item("ann")["item_id"]
        if item is None:
            break
        records += tutor.apply(
            [Event(str(n), "ann", course_id, item, n != 2, occurred_at=10**6 * n)]
        )
    return json.dumps([records, tutor.describe("ann")], default=str, allow_nan=False)


def mutated(data, document):
    """With one value somewhere in it replaced."""
    place = document = deepcopy(document)
    while True:
        key = data.draw(
            st.sampled_from(list(place) if isinstance(place, dict) else range(len(place)))
        )
        if not (
            isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 9))
        ):
            place[key] = data.draw(VALUES)
            return document
        place = place[key]


@pytest.fixture(scope="module")
def parameters():
    fitted = fit(Course(**COURSE), pupils.forgetful_pupils(150))
    return fitted.model_dump(mode="json", exclude_none=True, exclude={"diagnostics"})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed") / "file.json"


@given(data=st.data())
def test_a_course_file_is_refused_or_can_be_taught(path, data):
    path.write_text(json.dumps(mutated(data, COURSE)))
    with suppress(TutorError):
        assert lesson(Tutor(read_course(path)))


@given(data=st.data())
def test_a_parameter_file_is_refused_or_gives_finite_numbers(path, parameters, data):
    path.write_text(json.dumps(mutated(data, parameters)))
    with suppress(TutorError):
        assert lesson(Tutor(Course(**COURSE), read_parameters(path)))


@pytest.fixture(scope="module")
def model():
    return Model(Course(**COURSE))


@pytest.fixture(scope="module")
def state(model):
    tutor = Tutor(model.course)
    tutor.apply([Event("s", "ann", "c", type="start", goal=["b"], exclude_tags=["u"])])
    lesson(tutor)
    tutor.apply([Event("k", "ann", "c", "a1", type="skip")])
    return tutor.learners.states["c", "ann"]


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_state_is_refused_or_stays_a_state(model, state, data):
    damaged = bytearray(state)
    for at in data.draw(st.lists(st.integers(0, len(state) - 1), min_size=1, max_size=4)):
        damaged[at] = data.draw(st.sampled_from([0, 1, 127, 128, 255]))
    learners = Learners({("c", "ann"): bytes(damaged)})
    event = vars(Event("next", "ann", "c", "ab", True))
    with suppress(UnreadableState):
        [applied] = step({"c": model}, learners, EventColumns.of([event])).applied
        assert reads.describe(model, "ann", applied.states["c", "ann"])["skills"].keys() == {
            *"abcd"
        }


PLAUSIBLE = {"item_id": "a0", "correct": True, "target": "e1", "skill_id": "a", "known": True}
fields = st.dictionaries(st.sampled_from(list(Event.__annotations__)), VALUES, max_size=2)


@given(st.lists(st.tuples(st.sampled_from(EventType.__args__), fields), max_size=12))
def test_any_events_have_one_outcome_each(model, sent):
    usual = {"learner_id": "a", "course_id": "c", "from_learner": "ab", **PLAUSIBLE}
    values = (
        usual | {"event_id": f"e{n}", "type": kind} | own for n, (kind, own) in enumerate(sent)
    )
    events = [
        e for e in (decode(json.dumps(value).encode()) for value in values) if type(e) is dict
    ]
    learners = Learners()
    while events:
        result = step({"c": model}, learners, EventColumns.of(events))
        applied = {n for own in result.applied for n in own.events}
        assert len(applied) + sum(map(len, result.unapplied.values())) == len(result.events.fields)
        assert all(json.loads(line) for table in outputs.tables(result) for line in table.encoded())
        events = [decode(relay.encode()) for _, relay in result.relays]
