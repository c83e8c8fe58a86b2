"""Logs on which textbook BKT declares a mastery that no teacher would."""

import pytest

from kst_core.files.logs import read_log
from kst_core.fit import fit
from kst_core.parameters import Parameters
from kst_core.tutor import Tutor

QUICK = Parameters(skills={"s": {"init": 0.3, "learn": 0.65, "guess": 0.45, "slip": 0.2}})


def last_record(write, results, parameters):
    log = read_log(write("learner_id,skill_id,correct\n" + "".join(f"u,s,{r}\n" for r in results)))
    records = Tutor(log.course("c"), parameters).apply(log.events("c", history=True))
    return [record for record in records if record["type"] == "mastery"][-1]


@pytest.mark.parametrize(
    ("results", "parameters"), [("1" * 25 + "0" * 10, None), ("0" * 15 + "1", QUICK)]
)
def test_a_lapse_or_one_success_after_many_failures_is_not_mastery(write, results, parameters):
    record = last_record(write, results, parameters)
    assert record["mastery"] > 0.95 and not record["mastered"]


def test_one_right_answer_does_not_master_a_skill_that_nobody_got_right(write):
    rows = "".join(f"{n % 12},s,0\n{n % 12},t,1\n" for n in range(72))
    log = read_log(write("learner_id,skill_id,correct\n" + rows))
    assert not last_record(write, "1", fit(log.course(), log.answers(log.course())))["mastered"]
