"""Tables with a row for each learner, as they are exported."""

import pandas as pd
import pytest

from kst_core.errors import TutorError
from kst_core.files.logs import read_log

MOODLE = "Last name,First name,Email address,Status,Completed,Grade/10.00,Q. 1 /0.25,Q. 2 /2.00\n"

# In each, one learner has full marks twice, and another has none and then half.
EXPORTS = {
    "moodle": MOODLE + "Roy,A,a@x.org,Finished,3 May 2027  9:10 AM,10.00,0.25,2.00\n"
    "Roy,A,b@x.org,Finished,3 May 2027  1:10 PM,4.44,0.00,1.00\n"
    "Lee,C,c@x.org,In progress,-,-,-,Not yet graded\n"
    "Overall average,,,,,7.22,0.13,1.50\n",
    "moodle in german": "Nachname;Vorname;E-Mail-Adresse;Bewertung/10,00;F. 1 /0,25;F. 2 /2,00\n"
    "Roy;A;a@x.org;10,00;0,25;2,00\nRoy;A;b@x.org;4,44;0,00;1,00\n"
    "Gesamtdurchschnitt;;;7,22;0,13;1,50\n",
    "moodle gradebook": "First name,Last name,Email address,Quiz: A (Percentage),"
    "Quiz: B (Percentage),Course total (Percentage)\nA,Roy,a@x.org,100.00 %,100.00 %,100.00 %\n"
    "B,Roy,b@x.org,0.00 %,50.00 %,25.00 %\n",
    "canvas quiz": "name,id,section_id,submitted,attempt,"
    "71: Sum?,1.0,72: Why?,1.0,n correct,score\n"
    "A,1,1,2027-05-03 09:10:00 UTC,1,0,1.0,1/2,1.0,2,2.0\n"
    "B,2,1,2027-05-03 09:20:00 UTC,1,1,0.0,1/3,0.5,0,0.5\n",
    "canvas gradebook": "Student,ID,Section,Quiz (881),Essay (882),Current Score\n"
    ",,,Manual Posting,,\n    Points Possible,,,5,20,(read only)\n"
    '"Roy, A",1,7B,5,20,100\n"Roy, B",2,7B,0,10,40\n',
    "google forms": "Timestamp,Total score,"
    "Half?,Half? [Score],Half? [Feedback],True?,True? [Score]\n"
    "2027/05/03 9:10:00 AM GMT+2,5.00 / 5,1/2,1.00 / 1,,False,4.00 / 4\n"
    "2027/05/03 9:20:00 AM GMT+2,2.00 / 5,1/3,0.00 / 1,,True,2.00 / 4\n",
    "open edx": "Student ID,Username,Grade,"
    "HW 1 (Earned),HW 1 (Possible),Lab (Earned),Lab (Possible)\n"
    "1,a,1.0,2.0,2.0,6.0,6.0\n2,b,0.3,0.0,2.0,2.0,4.0\n3,c,0.0,Not Attempted,2.0,Not Available,\n",
    "typed": "Maths, term 2\n\nName,Q1 (max 4),Q2 [10 pts],Total (max 14)\n"
    "A,4,10,14\nB,0,5,5\nMean,2,7.5,9.5",
    "covariates": "id,sex,treated,i1,i2,rt1,rt2,percent\n7,0,1,1,1,8,4,100\n9,1,1,0,.5,3,9,25\n",
    "numbers for ids": "matric,i1,i2,Summe\n1001,1,1,2\n1002,0,0.5,0.5\nTotal,1,1.5,2.5\n",
}


def cells(log):
    events = log.events("c")
    return [(e.learner_id, e.item_id, e.correct if e.score is None else e.score) for e in events]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_gradebook_is_read_as_exported(write, name):
    learners, items, scores = zip(*cells(read_log(write(EXPORTS[name]))), strict=True)
    assert scores == (1, 1, 0, 0.5)
    assert learners[0] == learners[1] != learners[2] == learners[3]
    assert items[:2] == items[2:] and items[0] != items[1]


def test_moodle_learners_go_by_email_and_their_later_attempts_do_not_count(write):
    rows = "Roy,A,a@x.org,,4 May 2027 9:00 AM,10,0.25,2\nRoy,A,a@x.org,,3 May 2027 9:00 AM,0,0,-\n"
    log = read_log(path := write(MOODLE + rows))
    assert cells(log)[0] == ("a@x.org", "Q. 1", False)
    assert log.answers(log.course()).correct.tolist() == [False]
    assert len(read_log(path, {"attempt": ""}).answers(log.course())) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Email address,Grade/2.00,Response 1,Response 2\na@x.org,0,True,True", "no marks"),
        ("Email address,Grade/2.00,Response 1,Response 2\na@x.org,0,1,0", "no marks"),
        ("Timestamp,Score,Is 9 odd?,Is 8 odd?\n2027-05-03 09:00,1 / 2,Yes,Yes", "no marks"),
        ("id,lunch,i1,i2,i3\na,1,0,1,1", "items: 'lunch'.*--items"),
        ("id,mean,median,mode\na,0,1,1\nb,1,0,0", "items: 'mean'"),
        ("id,i1,i2\na,3,4\nb,5,2", "column 'i1'.*--max-score"),
        ("id,i1,i2\na,1,9\nb,0,1", "line 2, column 'i2'.*--missing=9"),
        ("name,i1,i2\nKim,1,0\nKim,0,1", "'Kim' on several rows"),
        ("a,b,freq\n1,0,2000000000", "over 50,000,000 answers"),
    ],
)
def test_a_table_with_two_readings_stops_and_names_the_option(write, text, message):
    with pytest.raises(TutorError, match=message):
        read_log(write(text))


@pytest.mark.parametrize("items", [["I*"], ["i1,i2"], "i?"])
def test_the_user_can_name_the_items_the_maximum_and_a_code(write, items):
    path = write("id,lunch,i1,i2\na,1,5,99\nb,0,1,0\n")
    log = read_log(path, items=items, max_score=5, missing=["99"])
    assert cells(log) == [("a", "i1", True), ("b", "i1", 0.2), ("b", "i2", False)]


def test_codes_for_no_answer_are_skipped_and_counted(write):
    log = read_log(write("id,i1,i2\na,-999,1\nb,0,-9\n"))
    assert cells(log) == [("a", "i2", True), ("b", "i1", False)]
    assert (log.skipped, log.unit) == ({"no result": 2}, "cell")


@pytest.mark.parametrize(
    "text", ["x,y,N\n0,1,3\n1,1,4\n", "pattern,x,y,Freq\nP1,0,1,3\nP2,1,1,4\n"]
)
def test_a_pattern_stands_for_as_many_learners_as_gave_it(write, text):
    log = read_log(write(text))
    answers = log.answers(log.course())
    assert (len(answers.learner_ids), len(answers), answers.correct.sum()) == (7, 14, 11)


def test_a_frames_index_names_the_learners():
    long = pd.DataFrame({"who": [1, 0, 1, 0], "item_id": [*"aabb"], "correct": [1, 0, 1, 1]})
    expected = [("0", "a", False), ("0", "b", True), ("1", "a", True), ("1", "b", True)]
    wide = long.pivot(index="who", columns="item_id")
    for frame in wide, wide["correct"], wide["correct"].rename_axis(None).iloc[::-1]:
        assert sorted(cells(read_log(frame))) == expected
    indexed = long.rename(columns={"who": "user_id"}).set_index(["user_id", "item_id"])
    assert sorted(cells(read_log(indexed))) == expected
    assert cells(read_log(pd.DataFrame({"a": [1], "b": [0]}))) == [("1", "a", 1), ("1", "b", 0)]
