"""Which rows of a log are answers, in which order, and under which ids."""

import json
import random
from collections import Counter
from hashlib import blake2b

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kst_core.course import Course
from kst_core.engine.model import Model
from kst_core.errors import TutorError
from kst_core.files.logs import read_log
from kst_core.files.logs.columns import occurrence, stable_order
from kst_core.files.logs.trace import trace_log
from kst_core.tutor import Tutor


def results(log):
    return [(e.learner_id, e.item_id, e.correct) for e in log.events("c")]


def ids(path):
    return [event.event_id for event in read_log(path).events("c")]


def test_ids_stay_as_written(write):
    text = 'learner_id,skill_id,correct\n010,c++,1\n10,"a, b:c",0\nNA,1.10,1\nnull,1.1,0\nzoë,no,1'
    log = read_log(write(text))
    assert log.answers(log.course()).learner_ids == ["010", "10", "NA", "null", "zoë"]
    assert [skill.id for skill in log.course().skills] == ["1.1", "1.10", "a, b:c", "c++", "no"]


def test_ids_that_look_alike_stay_apart_and_draw_a_note(write):
    log = read_log(write("learner_id,skill_id,correct\nada,add,1\nAda,add,1\n"))
    assert log.rows["learner_id"].n_unique() == 2
    assert log.notes[1:] == ["These learner ids look alike but are kept apart: 'Ada' and 'ada'"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [({}, "cbad"), ({"order": ""}, "dabc"), ({"order": "", "occurred_at": ""}, "abcd")],
)
def test_rows_apply_by_order_then_time_then_file_and_ties_keep_file_order(write, columns, expected):
    text = "learner_id,item_id,correct,order,occurred_at\n"
    log = read_log(write(text + "u,a,1,10,5\nu,b,1,9,5\nu,c,1,-1.5,7\nu,d,1,10,1\n"), columns)
    assert "".join(item for _, item, _ in results(log)) == expected
    assert "".join("abcd"[n] for n in log.answers(log.course()).item) == expected


def test_an_order_too_long_for_a_double_stays_exact(write):
    text = "learner_id,item_id,correct,order\nu,a,1,1790000000000000002\nu,b,1,1790000000000000001"
    assert [item for _, item, _ in results(read_log(write(text)))] == ["b", "a"]


def test_a_row_without_a_time_follows_its_learners_row_before(write):
    text = "learner_id,item_id,correct,occurred_at\nu,a,1,90\nv,x,1,\nu,b,1,\nu,c,1,10\nv,y,1,50\n"
    log = read_log(write(text))
    assert "".join(item for _, item, _ in results(log)) == "cxyab"
    assert log.answers(log.course()).time.tolist() == [10, 90, 90, 50, 50]


@pytest.mark.parametrize(
    ("pairs", "items"),
    [
        (["00", "11"] * 15, ["a~~b", "c"]),
        (["00", "11"] * 15 + ["01"], ["a", "b", "c"]),
        (["00", "11"], ["a", "b", "c"]),
        (["11"] * 30, ["a", "b", "c"]),
    ],
)
def test_rows_of_one_order_are_one_answer_if_their_results_show_it(write, pairs, items):
    lines = [f"u,b,{b},{n}\nu,a,{a},{n}\n" for n, (a, b) in enumerate(pairs)]
    path = write("learner_id,skill_id,correct,order\n" + "".join(lines) + "u,c,1,\nu,c,1,\n")
    log = read_log(path)
    assert list(log.skills) == items
    assert len(log) == len(pairs) * (len(items) - 1) + 2
    assert list(read_log(path, {"item_id": "skill_id"}).skills) == ["a", "b", "c"]


def test_skipped_rows_are_counted_by_reason(write):
    text = (
        "learner_id,item_id,correct,attempt\n,a,1,\nu,,1,\nu,a,NA,\n,,,\nu,a,1,1\nu,a,1,2\nu,z,1,"
    )
    log = read_log(write(text))
    assert len(log.answers(Course(id="c", skills=[{"id": "a"}]))) == 1
    reasons = "no learner", "no item or skill", "no result", "a later attempt"
    assert log.skipped == Counter([*reasons, "an item that is not in the course"])


def test_answers_are_what_the_engine_counts(write):
    draw, lines = random.Random(1), ["learner_id,item_id,correct,attempt,hinted,dont_know,order"]
    choices = "uvw", "ab", ["0", "1", "0.5", ".7"], ["", "1", "2"], "0001", "0001", "123456789"
    lines += [",".join(map(draw.choice, choices)) for _ in range(300)]
    log = read_log(write("\n".join(lines)))
    course = log.course("c").model_copy(update={"pass_score": 0.6})
    counted = [r for r in Tutor(course).apply(log.events("c")) if r["type"] == "mastery"]
    answers = log.answers(course)
    assert [
        (answers.learner_ids[learner], course.all_items[item].id, right)
        for learner, item, right in zip(answers.learner, answers.item, answers.correct, strict=True)
    ] == sorted(
        ((r["learner_id"], r["item_id"], r["correct"]) for r in counted), key=lambda r: r[0]
    )


def test_trace_prints_a_rejection_for_an_unknown_item(write):
    log = read_log(write("learner_id,item_id,correct\nu,a,1\nu,z,1\n"))
    [(_, records)] = trace_log(log, Model(Course(id="c", skills=[{"id": "a"}])), history=True)
    assert [(r["type"], r.get("reason")) for r in map(json.loads, records)] == [
        ("mastery", None),
        ("status", None),
        ("rejected", "unknown_item"),
    ]


def test_a_group_holds_from_the_row_that_names_it_until_another_does(write):
    rows = [
        "u,a,1,y,1,6",
        "u,a,1,,1,1",
        "u,a,1,x,1,2",
        "u,a,1,,1,3",
        "u,a,1,retried,2,4",
        "u,a,1,,1,5",
        "u,unknown,1,rejected,1,7",
        "u,a,1,,1,8",
        "v,a,1,,1,9",
    ]
    log = read_log(write("learner_id,item_id,correct,group,attempt,order\n" + "\n".join(rows)))
    answers = log.answers(Course(id="c", skills=[{"id": "a"}]))
    groups = [answers.group_ids[group] for group in answers.group]
    assert groups == [None, "x", "x", "retried", "y", "y", None]
    named = [event.group for event in log.events("c")]
    assert named == [None, "x", None, "retried", None, "y", "rejected", None, None]


def test_a_hint_makes_a_wrong_answer_with_or_without_a_result(write):
    rows = "u,a,,true\nu,a,1,hint\nu,a,,HINT\nu,a,1,correct\nu,a,1,0\nu,a,,false\nu,a,,\n"
    log = read_log(write("learner_id,item_id,correct,hinted\n" + rows))
    assert log.skipped == {"no result": 2}
    assert log.answers(log.course()).correct.tolist() == [False, False, False, True, True]
    records = Tutor(log.course("c")).apply(log.events("c", history=True))
    traced = [record["correct"] for record in records if record["type"] == "mastery"]
    assert traced == [False, False, False, True, True]


@pytest.mark.parametrize("time", ["", "2027-01-02"])
def test_rows_with_only_a_hint_leave_the_ids_of_the_others_as_they_were(write, time):
    def ids_of(*rows):
        lines = "".join(f"{row},{time}\n" for row in rows)
        return ids(write("learner_id,item_id,correct,hinted,occurred_at\n" + lines))

    others = "u,a,0,", "u,a,0,1", "v,b,1,"
    with_hints = ids_of("u,a,,1", "u,a,,1", "new,new,,1", *others)
    assert with_hints[3:] == ids_of(*others)
    assert len(set(with_hints)) == 6


def test_logs_of_nothing_but_hints_do_not_share_ids(write):
    header = "learner_id,item_id,correct,hinted\n"
    assert ids(write(header + "u,a,,1\n"))[0] not in ids(write(header + "u,a,,1\nu,b,,1\n"))


def test_rows_that_differ_only_in_their_skill_are_one_answer(write):
    rows = "u,q,a,1\nu,q,b,1\n" * 2 + "u,r,a~~c,0\nu,s,,1\n"
    log = read_log(write("learner_id,item_id,skill_id,correct\n" + rows))
    assert results(log) == [("u", "q", True), ("u", "q", True), ("u", "r", False), ("u", "s", True)]
    assert log.skills == {"q": ("a", "b"), "r": ("a", "c"), "s": ("s",)}


def test_the_first_of_an_event_id_wins_and_a_missing_one_is_derived(write):
    text = "event_id,learner_id,item_id,correct,order\n7,u,a,0,2\n7,u,b,1,1\n7,v,a,1,3\n,v,a,1,0\n"
    log = read_log(write(text))
    assert results(log) == [("v", "a", True), ("u", "b", True), ("v", "a", True)]
    assert [event.event_id for event in log.events("c")][1:] == ["7", "7"]


def test_derived_ids_never_change(write):
    timed = "learner_id,item_id,correct,occurred_at,order\n" + "zoë,q1,0.5,2027-01-02 09:30,7\n" * 2
    assert ids(write(timed)) == [
        blake2b(f"|3:zoë2:q1|1798882200000000|7|0.5|{n}".encode(), digest_size=12).hexdigest()
        for n in (0, 1)
    ]
    assert ids(write("learner_id,item_id,correct\nu,a,1\n")) == ["48c174e1c3c05a46c6a51e9a"]


def test_overlapping_exports_share_ids_only_where_they_have_times(write):
    rows, head = ["u,a,1,10\n", "u,a,1,20\n", "u,a,1,30\n"], "learner_id,item_id,correct,"
    early, late = (ids(write(head + "occurred_at\n" + "".join(r))) for r in (rows[:2], rows[1:]))
    assert len({*early, *late}) == 3
    early, late = (ids(write(head + "order\n" + "".join(r))) for r in (rows[:2], rows[1:]))
    assert len({*early, *late}) == 4


def test_an_assistments_export_is_known_by_its_headers(write):
    text = """order_id,user_id,problem_id,original,correct,attempt_count,skill_id,skill_name
        12,5,902,1,1,1,3,Area
        11,5,901,1,0,4,3,Area
        13,5,903,0,1,1,3,Area
        14,5,904,1,1,1,,
        11,5,901,1,0,4,4,
        12,5,902,1,1,1,3,Area"""
    log = read_log(write(text))
    assert results(log) == [("5", "901", False), ("5", "902", True)]
    assert log.skills == {"901": ("4", "Area"), "902": ("Area",)}
    assert log.skipped.total() == 3 and not log.ids_depend_on_file
    assert log.notes[-1] == "Read 1 row as a further skill of the same answer"


@pytest.mark.parametrize(
    ("headers", "wrong", "right"),
    [
        ("First Attempt\tKC (Mine)", "hint", "correct"),
        ("Correct First Attempt\tKC(SubSkills)", 0, 1),
    ],
)
def test_datashop_and_cognitive_tutor_steps_are_items(write, headers, wrong, right):
    text = f"Anon Student Id\tProblem Name\tStep Name\tFirst Transaction Time\t{headers}\n"
    text += f's\tP\t"x" = 2\t2006-05-01 10:00:09.0\t{right}\tmove\n'
    text += f"s\tP\t3x\t2006-05-01 10:00:01.0\t{wrong}\tmove~~divide\n"
    text += f"s\tQ\t3x\t2006-05-01 10:00:11.0\t{wrong}\t\n"
    log = read_log(write(text, "steps.txt"))
    assert results(log) == [("s", "P / 3x", False), ("s", 'P / "x" = 2', True)]
    assert log.skills["P / 3x"] == ("divide", "move")
    assert log.skipped == {"no skill": 1}


@pytest.mark.parametrize(
    ("text", "people"),
    [
        ("a,b\n1,0\n\n,1\n", "112"),
        ("student;a;b;remark\nx;1;0;late\ny;NA;1;\n", "xxy"),
        ('"","a","b"\n"7",1,0\n"8",NA,1\n', "778"),
    ],
)
def test_a_matrix_has_a_learner_in_each_row(write, text, people):
    expected = zip(people, "abb", [True, False, True], strict=True)
    assert results(read_log(write(text))) == list(expected)


def test_unknown_headers_ask_for_columns_rather_than_pass_for_a_matrix(write):
    path = write("who,what,ok,helped\nada,q,1,0\nada,r,0,1\n")
    with pytest.raises(TutorError, match="--column learner_id=HEADER"):
        read_log(path)
    log = read_log(path, {"learner_id": "who", "item_id": "What", "correct": "ok"})
    assert results(log) == [("ada", "q", True), ("ada", "r", False)]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0.0, 1.5, 2e15, -3.0])), min_size=1))
def test_sorting_and_numbering_match_plain_python(rows):
    small, large = np.array([a for a, _ in rows], np.uint8), np.array([b for _, b in rows])
    assert occurrence(pl.DataFrame({"a": small, "b": large})).tolist() == [
        rows[:n].count(r) for n, r in enumerate(rows)
    ]
    for key in small, large, large.round() * 2000:
        assert stable_order(key).tolist() == sorted(range(len(rows)), key=key.__getitem__)


def test_the_public_logs_need_no_options(data):
    for name, size in {
        "forget_se/forget_se.csv": (10_873, 186, 56, 10),
        "spanish/responses.csv": (103_561, 37, 409, 221),
        "probability/responses.csv": (504 * 12, 504, 12, 12),
        "kstio/df7_data.srbt": (5000, 1000, 5, 5),
    }.items():
        log = read_log(data / name)
        course = log.course()
        answers = log.answers(course)
        counts = answers, answers.learner_ids, course.all_items, course.skills
        assert tuple(map(len, counts)) == size
