"""Which column of a log means what, as platforms and research data sets really have them."""

import random
from datetime import UTC, datetime

import pytest

from kst_core.bkt.options import BktOptions
from kst_core.errors import TutorError
from kst_core.files.logs import read_log
from kst_core.fit import fit

ASSISTMENTS = "order_id,user_id,problem_id,original,correct,skill_id,skill_name\n"


def counted(log):
    """The items and results of the answers that count, learner by learner."""
    answers, items = log.answers(course := log.course()), course.all_items
    return [(items[n].id, right) for n, right in zip(answers.item, answers.correct, strict=True)]


def test_a_read_says_what_it_took_for_what(write):
    path = write(
        "Pupil,Question,Topic,Marks,Out of,Answered at\nkai,n1,area,3,3,2027-03-02 10:00\n"
    )
    log = read_log(path)
    assert log.notes == [
        f"Read {path} as a log: learner 'Pupil', item 'Question', skill 'Topic', "
        "result 'Marks' out of 'Out of', order by 'Answered at'"
    ]
    assert (log.skills, counted(log)) == ({"n1": ("area",)}, [("n1", True)])


@pytest.mark.parametrize(
    ("header", "cells", "choices"),
    [
        ("score,max_score", ["2,8", "5,5", "1,0"], {}),
        ("points,points_possible", ["2,8", "0.5,0.5", ",3"], {}),
        ("score", ["1 / 4", "3/3", "- / 3"], {}),
        ("score", ["25", "100", "999"], {"max_score": 100, "missing": [999]}),
        ("correct", ["0.25", "1", "-1"], {}),
        ("correct", ["25%", "yes", "-99.0"], {}),
    ],
)
def test_points_are_over_their_maximum_and_codes_are_no_answer(write, header, cells, choices):
    rows = "".join(f"u,q{n},{cell}\n" for n, cell in enumerate(cells))
    log = read_log(write(f"learner_id,item_id,{header}\n{rows}"), **choices)
    assert [(e.correct, e.score) for e in log.events("c")] == [(None, 0.25), (True, None)]
    assert log.skipped == {"no result": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("score\nu,q,7", "line 2.*--max-score"),
        ("score,max_score\nu,q,7,5", "line 2.*within its maximum"),
        ("correct\nu,q,1\nu,q,99", "--missing=99"),
        ("correct\nu,q,1\nu,q,-1", "1 and -1.*--missing=-1"),
        ("points,grade\nu,q,1,0", "--column score=points or --column score=grade"),
        ("score,worth\nu,q,1,4", "--column max_score=worth"),
        ("correct,seq\nu,q,1,2\nu,r,1,1", "another order.*--column order=seq"),
        ("correct,handed in\nu,q,1,2027-01-20\nu,r,1,2027-01-19", "'occurred_at=handed in'"),
        ("correct,is_retry\nu,q,0,no\nu,q,1,yes", "retries.*--column attempt="),
        ("correct,skill\nu,q,1,a;b", "'a;b' could be one skill or several"),
    ],
)
def test_a_file_with_two_readings_stops_and_names_the_option(write, text, message):
    with pytest.raises(TutorError, match=message):
        read_log(write("learner_id,item_id," + text))


def test_a_column_that_changes_nothing_or_is_waived_does_not_stop_it(write):
    head = "learner_id,item_id,correct,seq,time,hint\n"
    assert len(read_log(write(head + "u,q,1,1,9.5,Try halving\nu,r,1,2,3.1,\n"))) == 2
    path = write(head + "u,q,1,2,9.5,Try halving\nu,r,0,1,3.1,\n")
    assert counted(read_log(path, {"order": ""})) == [("q", True), ("r", False)]
    assert counted(read_log(path, {"order": "seq"})) == [("r", False), ("q", True)]


@pytest.mark.parametrize(
    ("header", "late", "early"),
    [
        ("created_at", "2027-03-02 10:00", "2027-03-02 09:00"),
        ("Date,Time", "2027-03-02,10:00", "2027-03-02,9:00 AM"),
        ("timestamp", "1803981600000", "1803978000000"),
        ("Submitted", "2027/03/02 12:00:00 PM GMT+2", '"Tuesday, 2 March 2027, 4:00 AM EST"'),
        ("date", "46448.416667", "46448.375"),
    ],
)
def test_a_time_under_a_usual_header_orders_the_rows(write, header, late, early):
    log = read_log(write(f"learner_id,item_id,correct,{header}\nu,b,1,{late}\nu,a,1,{early}\n"))
    assert [(e.item_id, e.occurred_at) for e in log.events("c")] == [
        ("a", datetime(2027, 3, 2, 9, tzinfo=UTC)),
        ("b", datetime(2027, 3, 2, 10, tzinfo=UTC)),
    ]


def test_a_column_of_numbers_has_one_unit(write):
    rows = "".join(f"7,q,1,{ms}\n" for ms in (0, 90_000, 12_000_000_000, 31_000_000_000))
    log = read_log(write("user_id,content_id,answered_correctly,timestamp\n" + rows))
    assert log.answers(log.course()).time.tolist() == [0, 90, 12e6, 31e6]


@pytest.mark.parametrize("header", ["attempt_no", "Try"])
@pytest.mark.parametrize("first", [0, 1])
def test_retries_do_not_count(write, header, first):
    rows = f"u,a,0,{first}\nu,a,1,{first + 1}\nu,b,1,{first}\n"
    log = read_log(write(f"learner_id,item_id,correct,{header}\n{rows}"))
    assert counted(log) == [("a", False), ("b", True)]


@pytest.mark.parametrize(
    ("cell", "other", "choices", "skills"),
    [
        ("area; ratio", "area", {}, ("area", "ratio")),
        ("area|ratio", "ratio", {}, ("area", "ratio")),
        ("4 17", "17", {}, ("17", "4")),
        ("['area', 'ratio']", "x", {}, ("area", "ratio")),
        ("area/ratio", "x", {"skill_separator": "/"}, ("area", "ratio")),
        ("area;ratio", "area", {"skill_separator": "~~"}, ("area;ratio",)),
        ("angles, acute and right", "angles", {}, ("angles, acute and right",)),
        ("NA", "x", {}, ("q",)),
    ],
)
def test_a_cell_can_hold_several_skills(write, cell, other, choices, skills):
    path = write(f'learner_id,item_id,skills,correct\nu,q,"{cell}",1\nu,r,{other},0\n')
    assert read_log(path, **choices).skills["q"] == skills


def test_skills_can_have_a_column_each(write):
    log = read_log(write("learner_id,item_id,KC 1,KC 2,correct\nu,q,b,a,1\nu,r,a,,1\n"))
    assert log.skills == {"q": ("a", "b"), "r": ("a",)}


@pytest.mark.parametrize("key", ["order_id", "event_id"])
def test_rows_under_one_id_are_one_answer(write, key):
    log = read_log(write(f"{key},user_id,skill_name,correct\n1,u,b,1\n1,u,a,1\n2,u,a,0\n"))
    assert counted(log) == [("a~~b", True), ("a", False)]


def test_assistments_skills_may_be_missing_or_collapsed(write):
    rows = ["3_8,Area", "8,Ratio", "NA,NA", "21,NA", "21_22,"]
    text = "".join(f"{n},5,p{n},1,1,{row}\n" for n, row in enumerate(rows))
    log = read_log(write(ASSISTMENTS + text + "Total,,,,5,,\n"))
    assert log.skills == {
        "p0": ("Area", "Ratio"),
        "p1": ("Ratio",),
        "p3": ("21",),
        "p4": ("21", "22"),
    }
    assert log.skipped == {"no skill": 1, "no learner": 1}


def datashop(write, header, *rows):
    lines = [f"Anon Student Id,Problem Name,Step Name,{header}", *(f"s,{row}" for row in rows)]
    return read_log(write("\n".join(lines).replace(",", "\t"), "export.txt"))


def test_datashop_transactions_count_the_first_attempt_at_each_step(write):
    log = datashop(
        write,
        "Time,Attempt At Step,Outcome,KC (Mine),KC Category (Mine),KC (Mine)",
        "P,a,2027-01-05 08:00:01,1,HINT,move,,divide",
        "P,a,2027-01-05 08:00:09,2,CORRECT,move,,divide",
        "P,b,2027-01-05 08:00:20,1,CORRECT,move,,",
    )
    assert counted(log) == [("P / a", False), ("P / b", True)]
    assert log.skills == {"P / a": ("divide", "move"), "P / b": ("move",)}


def test_datashop_problems_of_two_units_differ_and_samples_do_not(write):
    rows = ["P,a,U1,1,k", "P,a,U1,1,k", "P,a,U2,0,k", "Q,a,U2,1,k"]
    sampled = [f"{row},All" for row in rows] + [f"{row},Some" for row in rows[1:]]
    log = datashop(write, "Problem Hierarchy,Correct First Attempt,KC(Default),Sample", *sampled)
    assert counted(log) == [("U1 / P / a", True)] * 2 + [("U2 / P / a", False), ("Q / a", True)]


def test_skills_too_long_for_an_id_stay_apart(write):
    rows = (f"P,{step},1,[rule; {'x; ' * 300}{step}]" for step in "ab")
    log = datashop(write, "Correct First Attempt,KC(Default)", *rows)
    assert len(log.course().skills) == len(log) == 2


def test_three_lines_for_each_learner(write):
    log = read_log(write("3\n5,5,12,\n0,1,1,\n1\n12,\n0,\n"))
    assert [(e.learner_id, e.item_id, e.correct) for e in log.events("c")] == [
        ("1", "5", False),
        ("1", "5", True),
        ("1", "12", True),
        ("2", "12", False),
    ]
    with pytest.raises(TutorError, match="line 4"):
        read_log(write("2\n5,5\n0,1\n3\n1,2\n0,0\n"))


def test_a_plain_fit_is_the_same_without_the_items(write):
    draw = random.Random(0)
    skills = {f"q{n}": draw.choice(["a", "b", "a~~b", "b~~c"]) for n in range(30)}
    answers = ((n % 20, draw.choice(list(skills)), draw.random() < n / 500) for n in range(600))
    text = "".join(f"{who},{item},{skills[item]},{right}\n" for who, item, right in answers)
    log = read_log(write("learner_id,item_id,skill_id,correct\n" + text))
    whole, merged = (
        fit(own.course(), own.answers(own.course()), BktOptions(plain=True))
        for own in (log, log.without_items())
    )
    assert len(log.without_items().skills) == 4 and merged.skills.keys() == {*"abc"}
    for name, skill in whole.skills.items():
        assert merged.skills[name].model_dump() == pytest.approx(skill.model_dump(), abs=1e-6)
