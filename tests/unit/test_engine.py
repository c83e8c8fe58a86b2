import json
import threading
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kst_core.course import Assessment, Course
from kst_core.engine import outputs
from kst_core.engine.model import Model
from kst_core.engine.step import Learners
from kst_core.errors import TutorError, UnreadableState
from kst_core.events import Event, Rejection
from kst_core.parameters import Parameters
from kst_core.records import encode
from kst_core.state.codec import new_state
from kst_core.state.ledger import NO_ENTRIES, group_key
from kst_core.structure.layout import Inventory
from kst_core.tutor import Tutor
from streams.pipeline.decode import decode
from tests import stepping

SKILLS = [{"id": "a"}, {"id": "b", "requires": ["a"]}, {"id": "c", "requires": ["a"]}]
ITEMS = [{"id": f"{s}{n}", "skills": [s]} for s in "abc" for n in range(3)]
ITEMS.append({"id": "bc", "skills": ["c", "b"]})
COURSE = Course(id="c", skills=SKILLS, items=ITEMS, assessment={"tie_break": "random"})
BY_GROUP = Parameters(groups={"strong": dict.fromkeys("abc", 0.9)})


def answer(n, item="a0", correct=True, **fields):
    return Event(str(n), fields.pop("learner_id", "ada"), "c", item, correct, **fields)


def learner_of(record):
    return record["learner_id"]


def of_type(records, kind):
    return [record for record in records if record["type"] == kind]


events = st.lists(
    st.builds(
        Event,
        event_id=st.integers(0, 40).map(str),
        learner_id=st.sampled_from(["ada", "1:", "é"]),
        course_id=st.sampled_from(["c"] * 9 + ["other"]),
        item_id=st.sampled_from([item["id"] for item in ITEMS] + ["unknown"]),
        correct=st.booleans(),
        type=st.sampled_from(["response"] * 30 + ["start"] * 3 + ["erase"]),
        attempt=st.sampled_from([None, None, 1, 2]),
        history=st.sampled_from([None, None, None, True]),
        occurred_at=st.none() | st.datetimes(),
        group=st.sampled_from([None, None, "strong", "other"]),
        goal=st.none() | st.lists(st.sampled_from("abc"), max_size=2),
        assess=st.none() | st.booleans(),
    ),
    max_size=80,
)


@pytest.fixture(scope="module")
def models():
    return {"c": Model(COURSE, BY_GROUP)}


@given(events, st.integers(1, 9))
def test_batching_changes_nothing(models, events, size):
    whole, pieces, records = Learners(), Learners(), []
    expected = stepping.records(models, whole, events)
    for at in range(0, len(events), size):
        records += stepping.records(models, pieces, events[at : at + size])
    assert sorted(records, key=learner_of) == sorted(expected, key=learner_of)
    assert replace(pieces, ledgers={}) == replace(whole, ledgers={})
    for learner, ledger in whole.ledgers.items():
        assert ledger.rows.tobytes() == pieces.ledgers[learner].rows.tobytes()


@given(events)
def test_learners_do_not_affect_each_other(models, events):
    together = stepping.records(models, Learners(), events)
    alone = stepping.records(models, Learners(), [e for e in events if e.learner_id == "ada"])
    assert alone == [record for record in together if record["learner_id"] == "ada"]


@given(events)
def test_every_event_has_one_outcome_and_every_record_its_own_id(models, events):
    result = stepping.run(models, Learners(), events)
    listed = (
        sum(len(course.events) for course in result.applied)
        + len(result.erasures)
        + len(result.rejected)
    )
    assert listed + len(result.duplicates + result.skipped) == len(events)
    records = outputs.records(result)
    assert len({record["id"] for record in records}) == len(records)


@given(events)
def test_sending_everything_again_changes_nothing(models, events):
    learners = Learners()
    stepping.run(models, learners, events)
    states = dict(learners.states)
    assert stepping.records(models, learners, events) == []
    assert learners.states == states


@given(events)
def test_a_state_is_what_folding_its_ledger_gives(models, events):
    learners = Learners()
    stepping.run(
        models, learners, [e for e in events if e.learner_id == "ada" and e.type != "erase"]
    )
    ledger = learners.ledgers.get("ada", NO_ENTRIES).of_course(models["c"].number)
    if len(ledger.rows):
        folded, _ = models["c"].workspace.fold([new_state("ada")], [0] * len(ledger.rows), ledger)
        assert folded == [learners.states["c", "ada"]]


@given(events)
def test_records_are_the_same_as_dictionaries_and_as_bytes(models, events):
    for table in outputs.tables(stepping.run(models, Learners(), events)):
        assert table.encoded() == list(map(encode, table.dicts()))


def arrays(tables):
    for field in tables:
        if isinstance(field, tuple):
            yield from arrays(field)
        elif isinstance(field, np.ndarray):
            yield field


@pytest.mark.parametrize("policy", ["eig", "informative"])
def test_threads_share_a_model_and_leave_it_as_it_was(policy):
    model = Model(Course(id="c", skills=SKILLS, items=ITEMS, assessment={"policy": policy}))
    before = [array.tobytes() for array in arrays(model.tables)]
    work = [answer(n, ITEMS[n % 10]["id"], n % 3 > 0, learner_id=str(n % 7)) for n in range(300)]
    results, workspaces = [], []

    def study():
        learners = Learners()
        results.append([stepping.records({"c": model}, learners, [event]) for event in work])
        workspaces.append(model.workspace)

    threads = [threading.Thread(target=study) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [results[0]] * 3
    assert len(set(workspaces)) == 3
    assert [array.tobytes() for array in arrays(model.tables)] == before


def test_an_event_id_counts_once_in_each_course_and_its_records_have_their_own_ids():
    models = {
        name: Model(COURSE.model_copy(update={"id": name}), number=n) for n, name in enumerate("cd")
    }
    sent = [replace(answer(1), course_id=name) for name in "cdcd"]
    records = stepping.records(models, Learners(), sent)
    assert [record["course_id"] for record in records] == list("cccddd")
    assert len({record["id"] for record in records}) == 6


def test_a_group_holds_for_reads_and_answers_until_another_is_named():
    tutor = Tutor(COURSE.model_copy(update={"assessment": Assessment(max_questions=0)}), BY_GROUP)
    _, advice = tutor.apply([Event("hello", "ada", "c", type="start", group="strong")])
    assert tutor.describe("ada")["skills"]["a"]["mastery"] == pytest.approx(0.9)
    assert tutor.next_item("ada")["score"] == advice["score"] == pytest.approx(0.83)
    records = tutor.apply([answer(1, "a0"), answer(2, "b0", group="other"), answer(3, "c0")])
    before = [record["mastery_before"] for record in of_type(records, "mastery")]
    assert before == pytest.approx([0.9, 0.3, 0.3])


def test_groups_that_a_state_could_not_tell_apart_are_refused():
    assert group_key("plumless") == group_key("buckeroo")
    with pytest.raises(TutorError, match="rename one"):
        Model(COURSE, Parameters(groups={"plumless": {}, "buckeroo": {}}))


def test_the_order_of_an_items_skills_has_no_effect():
    skills = [
        {"id": "a", "bkt": {"learn": 0.05}},
        {"id": "b", "bkt": {"learn": 0.6, "forget": 0.1}},
    ]

    def described(order):
        tutor = Tutor(Course(id="c", skills=skills, items=[{"id": "q", "skills": list(order)}]))
        tutor.apply(answer(n, "q", False) for n in range(3))
        return tutor.describe("ada")

    assert described("ab") == described("ba")


def test_a_start_that_is_marked_as_history_gets_a_recommendation():
    marked, plain = (Event("1", "ada", "c", type="start", history=h) for h in (True, None))
    assert Tutor(COURSE).apply([marked]) == Tutor(COURSE).apply([plain]) != []


def test_a_read_at_any_time_changes_nothing_and_names_the_latest_events_time():
    tutor, then = Tutor(COURSE), datetime(2027, 1, 2, 9, 30, tzinfo=UTC)
    assert tutor.next_item("ada")["occurred_at"] is None
    tutor.apply([answer(1, occurred_at=then), answer(2)])
    states = dict(tutor.learners.states)
    assert tutor.next_item("ada", at=datetime(2027, 3, 1))["occurred_at"] == then
    assert tutor.describe("ada", at=datetime(2027, 3, 1))["seq"] == 2
    assert tutor.learners.states == states


@pytest.mark.parametrize(
    ("fields", "correct"),
    [
        ({"correct": "false"}, False),
        ({"correct": 1}, True),
        ({"score": 0.99}, False),
        ({"score": 1, "correct": None}, True),
        ({"correct": True, "hinted": True}, False),
        ({"dont_know": True}, False),
    ],
)
def test_what_counts_as_right(fields, correct):
    sent = {"event_id": 1, "learner_id": 7, "course_id": "c", "item_id": "a0", "extra": []} | fields
    [record] = of_type(Tutor(COURSE).apply([Event(**decode(json.dumps(sent).encode()))]), "mastery")
    assert (record["correct"], record["learner_id"]) == (correct, "7")


@pytest.mark.parametrize(
    "time", ["2027-01-02T09:30:00Z", "2027-01-02 09:30", 1798882200, 1798882200000, "1798882200"]
)
def test_times_are_read_as_iso_or_epoch(time):
    [record] = of_type(Tutor(COURSE).apply([answer(1, occurred_at=time)]), "mastery")
    assert json.loads(encode(record))["occurred_at"] == "2027-01-02T09:30:00Z"


def test_a_second_attempt_changes_no_estimate_and_still_gets_a_recommendation():
    tutor = Tutor(COURSE)
    tutor.apply([answer(1, correct=False)])
    before = tutor.describe("ada")["skills"]
    [record] = tutor.apply([answer(2, attempt=2)])
    assert (record["type"], record["seq"]) == ("recommendation", 2)
    assert tutor.describe("ada")["skills"] == before


def test_history_is_no_question_and_gets_no_recommendation():
    tutor = Tutor(Course(id="c", skills=SKILLS, items=ITEMS, assessment={"max_questions": 1}))
    backfill = tutor.apply(answer(n, history=True) for n in range(5))
    assert [record["type"] for record in backfill if record["type"] != "status"] == ["mastery"] * 5
    [ended] = of_type(tutor.apply([answer(5, "b0")]), "convergence")
    assert (ended["questions"], ended["seq"]) == (1, 6)


def test_a_new_assessment_starts_from_the_prior_and_keeps_mastery():
    tutor = Tutor(COURSE)
    first = tutor.apply(answer(n, item["id"]) for n, item in enumerate(ITEMS))
    mastery = tutor.describe("ada")["skills"]["a"]["mastery"]
    [asking] = tutor.apply([Event("again", "ada", "c", type="start", assess=True)])
    assert asking["phase"] == "assessment"
    assert tutor.describe("ada")["skills"]["a"]["mastery"] == mastery
    second = tutor.apply(answer(n + 100, item["id"]) for n, item in enumerate(ITEMS))
    [one], [two] = of_type(first, "convergence"), of_type(second, "convergence")
    assert (two["questions"], two["probability"]) == (one["questions"], one["probability"])


@given(st.data())
def test_a_damaged_state_is_refused(models, data):
    learners = Learners()
    stepping.run(models, learners, [answer(1), answer(2, "bc")])
    state = learners.states["c", "ada"]
    cut = data.draw(st.integers(1, len(state) - 1))
    with pytest.raises(UnreadableState):
        stepping.run(models, Learners({("c", "ada"): state[:cut]}), [answer(3)])
    with pytest.raises(UnreadableState):
        stepping.run(models, Learners({("c", "ada"): state[:-2] + b"\xff\x01"}), [answer(3)])


def test_completion_is_announced_once_despite_a_lapse():
    tutor = Tutor(Course(id="c", skills=[{"id": "a0"}]))
    results = [True] * 3 + [False] * 5 + [True] * 8
    records = tutor.apply(answer(n, correct=right) for n, right in enumerate(results))
    phases = [phase for phase, _ in groupby(r["phase"] for r in of_type(records, "recommendation"))]
    assert phases == ["practice", "complete", "practice", "complete"]
    assert len(of_type(records, "goal_mastered")) == 1


def test_the_library_applies_nothing_of_a_batch_with_a_bad_event():
    tutor = Tutor(COURSE)
    with pytest.raises(Rejection, match="no item 'z'"):
        tutor.apply([answer(1), answer(2, "z")])
    assert tutor.describe("ada")["seq"] == 0


def test_mastery_carries_over_by_skill_id_and_retired_items_are_understood():
    changed = Course(
        id="c",
        skills=[{"id": "new"}, {"id": "b"}, {"id": "a"}],
        items=[{"id": "0", "skills": ["new"]}, {"id": "a9", "skills": ["a"]}],
    )
    model = Model(changed, inventory=Inventory().extended(COURSE).extended(changed))
    early = [answer(1, "a0"), answer(2, "bc", False), answer(3, "c1")]
    late = [replace(event, event_id=f"late {event.event_id}") for event in early]
    learners = Learners()
    stepping.run({"c": Model(COURSE)}, learners, early)
    after = stepping.records({"c": model}, learners, late)
    unchanged = Tutor(COURSE).apply(early + late)

    def traced(records):
        return [(r["skill_id"], r["attempts"], r["mastery"]) for r in of_type(records, "mastery")]

    assert traced(after) == traced(unchanged)[4:]
    assert {r["item_id"] for r in of_type(after, "recommendation")} <= {"0", "a9"}
