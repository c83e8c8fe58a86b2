"""Late events, corrections and merges, each against the plain log that it should amount to."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.course import Course
from kst_core.engine import outputs
from kst_core.engine.model import Model
from kst_core.engine.step import Learners, step
from kst_core.events import Event, EventColumns, Rejection
from kst_core.tutor import Tutor
from tests import stepping

SKILLS = "abcd"
COURSE = Course(
    id="c",
    skills=[{"id": s, "requires": [SKILLS[n - 1]] * (n > 0)} for n, s in enumerate(SKILLS)],
    items=[{"id": f"{s}{n}", "skills": [s], "tags": ["odd"] * n} for s in SKILLS for n in (0, 1)]
    + [{"id": "ab", "skills": ["a", "b"]}],
    assessment={"max_questions": 3, "tie_break": "random"},
    pass_score=0.6,
)
ITEMS = [item.id for item in COURSE.items]
MODEL = Model(COURSE)
MONDAY = datetime(2026, 9, 7, tzinfo=UTC)
LATER = MONDAY + timedelta(days=2000)
_ids = count()

results = st.sampled_from(
    [{"correct": True}] * 4
    + [{"correct": False}, {"score": 0.7}, {"score": 0.3}, {"correct": True, "hinted": True}]
)
answers = st.builds(
    lambda item, result, extra: {"item_id": item} | result | extra,
    st.sampled_from(ITEMS),
    results,
    st.sampled_from([{}, {}, {"history": True}, {"history": True}, {"attempt": 2}]),
)
others = st.sampled_from(
    [
        {"type": "start", "goal": ["b"]},
        {"type": "start", "assess": True, "classes": ["7a"]},
        {"type": "start", "exclude_tags": ["odd"], "classes": ["7b"], "count": 4},
        {"type": "skip", "item_id": "a0"},
        {"type": "override", "skill_id": "a", "known": True},
        {"type": "override", "skill_id": "b", "known": False},
    ]
)


def event(learner="ann", day=None, **fields):
    time = None if day is None else MONDAY + timedelta(days=day)
    return Event(f"e{next(_ids)}", learner, "c", occurred_at=time, **fields)


@st.composite
def logs(draw, kinds=answers | answers | others):
    """In order of time, over weeks."""
    some = draw(st.lists(kinds, min_size=2, max_size=24))
    return [event(day=3 * n, **fields) for n, fields in enumerate(some)]


@pytest.fixture(autouse=True)
def compile_each_course_once(monkeypatch):
    monkeypatch.setattr(
        "kst_core.tutor.Model", lambda course, _: MODEL if course is COURSE else Model(course)
    )


def after(*calls):
    tutor = Tutor(COURSE)
    tutor.records = [record for events in calls for record in tutor.apply(events)]
    return tutor


def portrait(tutor, learner="ann"):
    """All that can be read of a learner, but for how many events it took."""
    views = [tutor.describe(learner, at) | {"seq": 0} for at in (None, MONDAY, LATER)]
    advice = [tutor.next_item(learner, at) | {"seq": 0, "id": ""} for at in (None, LATER)]
    moments = [moment | {"seq": 0, "amended": False} for moment in tutor.history(learner)]
    return views, advice, moments, [tutor.describe_class(name) for name in ("7a", "7b")]


def assert_records_tell_the_statuses(tutor, learner="ann"):
    told = dict.fromkeys(SKILLS, "locked")
    own = [r for r in tutor.records if r["type"] == "status" and r["learner_id"] == learner]
    for record in sorted(own, key=lambda record: record["seq"]):
        told |= record["changes"]
    assert len({record["id"] for record in tutor.records}) == len(tutor.records)
    # A read ends an assessment that history has settled, which only the next event does for good.
    view = tutor.describe(learner)
    if not any(moment["history"] for moment in tutor.history(learner)):
        assert told == {skill: own["status"] for skill, own in view["skills"].items()}


@settings(max_examples=60)
@given(st.data(), logs())
def test_any_order_of_arrival_gives_the_same_learner(data, log):
    shuffled = data.draw(st.permutations(log))
    late = after(*([one] for one in shuffled))
    assert portrait(late) == portrait(after(log))
    assert late.describe("ann")["seq"] == len(log)
    assert_records_tell_the_statuses(late)

    together = after(shuffled)
    assert together.learners.states == late.learners.states
    by_id = {record["id"]: record for record in late.records}
    for record in together.records:
        assert record["type"] == "convergence" or record == by_id[record["id"]]
    assert_records_tell_the_statuses(together)


@settings(max_examples=60)
@given(st.data(), logs())
def test_amendments_and_voids_give_the_learner_of_the_corrected_log(data, log):
    plain, corrections = dict(enumerate(log)), []
    for n in data.draw(st.lists(st.integers(0, len(log) - 1), min_size=1, max_size=5)):
        if log[n].type == "response" and data.draw(st.booleans()):
            result = data.draw(results)
            corrections.append(event(type="amend", target=log[n].event_id, **result))
            if n in plain:
                plain[n] = replace(
                    log[n], **{"correct": None, "score": None, "hinted": None} | result
                )
        else:
            corrections.append(event(type="void", target=log[n].event_id))
            plain.pop(n, None)
    sequel = [event(day=100, item_id="b0", correct=True)]
    for more in [], sequel:
        corrected = after(log, corrections, more)
        assert portrait(corrected) == portrait(after(plain.values(), more))
        assert_records_tell_the_statuses(corrected)
    assert after([*log, *corrections, *sequel]).learners.states == corrected.learners.states


@settings(max_examples=30)
@given(st.data(), logs(answers), st.booleans())
def test_a_reset_gives_the_learner_of_what_follows_it(data, log, timed):
    cut = data.draw(st.integers(1, len(log) - 1))
    sent = [*log[:cut], event(day=3 * cut - 1 if timed else None, type="reset"), *log[cut:]]
    reset = after(data.draw(st.permutations(sent)) if timed else sent)
    assert portrait(reset) == portrait(after(log[cut:]))
    assert_records_tell_the_statuses(reset)
    assert reset.apply(log) == []


@settings(max_examples=40)
@given(st.data(), logs())
def test_a_merge_gives_the_learner_of_all_the_events_in_order_of_time(data, log):
    senders = st.sampled_from(["ann", "guest", "phone"])
    spread = [replace(one, learner_id=data.draw(senders)) for one in log]
    merges = data.draw(
        st.sampled_from(
            [
                [("guest", "phone"), ("ann", "guest")],
                [("ann", "guest"), ("guest", "phone")],
                [("ann", "guest"), ("ann", "phone")],
            ]
        )
    )
    cut = data.draw(st.integers(0, len(log)))
    merging = [event(into, type="merge", from_learner=other) for into, other in merges]
    merged = after([*spread[:cut], *merging, *spread[cut:]])
    assert portrait(merged) == portrait(merged, "phone") == portrait(after(log))
    assert_records_tell_the_statuses(merged)
    assert merged.apply([*spread, *merging]) == []

    merged.apply([event(data.draw(senders), type="void", target=log[0].event_id)])
    assert portrait(merged) == portrait(after(log[1:]))

    erased = merged.apply([event(data.draw(senders), type="erase")])
    assert sorted(record["learner_id"] for record in erased) == ["ann", "guest", "phone"]
    assert not (merged.learners.states or merged.learners.ledgers or merged.learners.classes)


def test_a_late_answer_reports_the_present_mastery():
    rights = [event(day=n, item_id=f"a{n % 2}", correct=True) for n in range(3, 7)]
    tutor = after(rights)
    before = tutor.describe("ann")["skills"]["a"]["mastery"]
    mastery, *_, advice = tutor.apply([event(day=1, item_id="a0", correct=False)])
    now = tutor.describe("ann")["skills"]["a"]
    assert (mastery["mastery_before"], mastery["mastery"]) == (before, now["mastery"])
    assert (mastery["attempts"], mastery["status"], mastery["seq"]) == (5, now["status"], 5)
    assert advice["item_id"] == tutor.next_item("ann")["item_id"]


def test_a_late_backfill_is_folded_once_and_reports_mastery_as_it_was():
    old = [event(day=n, item_id="a0", correct=n > 1, history=True) for n in range(5)]
    learners, models = Learners(), {"c": MODEL}
    stepping.run(models, learners, [event(day=9, item_id="a1", correct=True)])
    result = stepping.run(models, learners, old)
    assert result.applied[0].folded.refolds == 1
    late, punctual = (
        [record["mastery"] for record in records if record["type"] == "mastery"]
        for records in (outputs.records(result), after(old).records)
    )
    assert late == punctual


@settings(max_examples=40)
@given(st.data(), logs(), logs(answers | answers | answers | others))
def test_a_late_run_gives_the_same_records_in_one_batch_as_one_by_one(data, live, old):
    """Within a batch, each fold goes on from where the last late answer stood."""
    start = data.draw(st.sampled_from([-100, -10, 1]))
    old = [
        replace(one, history=None, occurred_at=one.occurred_at + timedelta(days=start))
        for one in old
    ]
    together, apart = after(live, old), after(live, *([one] for one in old))
    assert together.records == apart.records
    assert together.learners.states == apart.learners.states


def test_a_correction_can_be_voided_in_turn():
    log = [event(day=n, item_id=f"a{n % 2}", correct=True) for n in range(4)]
    for correction in (
        event(type="amend", target=log[1].event_id, correct=False),
        event(type="void", target=log[1].event_id),
        event(type="void", every_answer_to="a1"),
        event(type="reset"),
    ):
        tutor = after(log, [correction])
        assert portrait(tutor) != portrait(after(log))
        tutor.apply([event(type="void", target=correction.event_id)])
        assert portrait(tutor) == portrait(after(log))


def test_a_reset_keeps_classes_and_filters_and_a_goal_is_announced_again():
    start = event(type="start", goal=["a"], classes=["7a"], require_tags=["odd"])
    word = {"type": "override", "skill_id": "a", "known": True}
    tutor = Tutor(
        COURSE.model_copy(
            update={"assessment": COURSE.assessment.model_copy(update={"max_questions": 0})}
        )
    )
    assert "goal_mastered" in [r["type"] for r in tutor.apply([start, event(**word)])]
    *_, advice = tutor.apply([event(type="reset")])
    assert (advice["item_id"], tutor.describe("ann")["goal"]) == ("a1", [])
    assert [member["learner_id"] for member in tutor.describe_class("7a")["learners"]] == ["ann"]
    again = tutor.apply([event(type="start", goal=["a"]), event(**word)])
    assert "goal_mastered" in [record["type"] for record in again]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"type": "amend", "target": "nothing", "correct": True}, "unknown_target"),
        ({"type": "void", "target": "theirs"}, "unknown_target"),
        ({"type": "void"}, "missing_field"),
        ({"type": "amend", "target": "answer"}, "missing_field"),
        ({"type": "amend", "target": "start", "correct": True}, "invalid_field"),
        ({"type": "void", "target": "merge"}, "invalid_field"),
        ({"type": "override", "skill_id": "z", "known": True}, "unknown_skill"),
        ({"type": "override", "skill_id": "a"}, "missing_field"),
        ({"type": "skip", "item_id": "z"}, "unknown_item"),
        ({"type": "merge"}, "missing_field"),
        ({"type": "merge", "from_learner": "ann"}, "circular_merge"),
        ({"type": "merge", "learner": "guest", "from_learner": "ann"}, "circular_merge"),
        ({"type": "merge", "learner": "ben", "from_learner": "guest"}, "already_merged"),
    ],
)
def test_a_bad_event_is_rejected_and_nothing_of_its_call_is_applied(bad, reason):
    tutor = after(
        [
            Event("start", "ann", "c", type="start"),
            Event("answer", "ann", "c", "a0", True),
            Event("theirs", "ben", "c", "a0", True),
            Event("merge", "ann", "c", type="merge", from_learner="guest"),
        ]
    )
    states, good = dict(tutor.learners.states), event(item_id="a1", correct=True)
    with pytest.raises(Rejection) as caught:
        tutor.apply([good, event(**bad)])
    assert caught.value.reason == reason
    assert tutor.learners.states == states
    assert tutor.apply([good])


@settings(max_examples=40)
@given(st.data(), st.integers(2, 4))
def test_merges_that_close_a_circle_while_under_way_lose_no_answer(data, size):
    """Each learner's home has a queue of its own, and the homes work at any speed."""
    names, learners, reasons = [f"p{n}" for n in range(size)], Learners(), []
    queues = {
        name: [
            vars(event(name, n, item_id="a0", correct=True)),
            vars(event(name, 10 + n, type="merge", from_learner=names[n - 1])),
        ]
        for n, name in enumerate(names)
    }
    for turn in count():
        if not (busy := [name for name in names if queues[name]]):
            break
        name = data.draw(st.sampled_from(busy)) if turn < 40 else busy[turn % len(busy)]
        result = step({"c": MODEL}, learners, EventColumns.of([queues[name].pop(0)]))
        reasons += [why.reason for why in result.rejected.values()]
        for _, relay in result.relays:
            queues[relay.learner_id].append(relay.fields())
    tutor = Tutor(COURSE)
    tutor.learners = learners
    remaining = {tutor.describe(name)["learner_id"] for name in names}
    assert reasons == ["circular_merge"] * len(remaining)
    assert sum(len(tutor.history(name)) for name in remaining) == size
