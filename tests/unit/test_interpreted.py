"""With NUMBA_DISABLE_JIT=1, kernels run as plain Python and give what their machine code gives."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from kst_core.parameters import Parameters

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "released"
ITEMS = [
    *({"id": f"{skill}{n}", "skills": [skill]} for skill in "abcd" for n in range(2)),
    {"id": "bc", "skills": ["b", "c"]},
]
PREREQUISITES = {
    "id": "diamond",
    "skills": [
        {"id": "a"},
        {"id": "b", "requires": ["a"]},
        {"id": "c", "requires": ["a"]},
        {"id": "d", "requires": ["b", "c"]},
    ],
    "items": ITEMS,
    "assessment": {"max_questions": 4},
}
COURSES = {
    "prerequisites": PREREQUISITES,
    "listed states": PREREQUISITES
    | {
        "skills": [{"id": skill} for skill in "abcd"],
        "states": [list(state) for state in ("", "a", "b", "ab", "abc", "abd", "abcd")],
    },
    "random ties": PREREQUISITES
    | {"assessment": {"max_questions": 4, "policy": "informative", "tie_break": "random"}},
}
LIBRARY = """
import json, sys
from kst_core.course import Course
from kst_core.events import Event
from kst_core.tutor import Tutor

tutor = Tutor(Course.model_validate_json(sys.argv[1]))
for n in range(30):
    print(json.dumps(question := tutor.next_item("ada")))
    item = question["item_id"] or "bc"
    answer = Event(str(n), "ada", course_id="diamond", item_id=item, correct=n not in (1, 2, 6))
    print(json.dumps([tutor.apply([answer]), tutor.describe("ada")]))
"""
FROZEN = """
import numpy as np
from kst_core.compiled.box import by_pointer
from kst_core.compiled.scratch import freeze
from tests.unit.sample_kernels import ROW, Inner, add_step, fill, vectors

inner, rows, table = Inner(np.zeros(1), 1), np.zeros(1, ROW), np.ones((4, 4))
freeze((inner, rows, table))
for kernel, *args in (add_step, by_pointer(inner)), (fill, rows[0], 1, 2), (vectors, table):
    try:
        kernel(*args)
    except ValueError as error:
        print(error)
"""
DEBUGGER = """
import pdb, sys, io
from kst_core.bkt.update import logistic

commands = io.StringIO("break logistic.__wrapped__\\ncontinue\\np log_odds * 2\\ncontinue\\n")
pdb.Pdb(stdin=commands, stdout=sys.stdout, readrc=False).run("logistic(0.625)")
"""


def python(*arguments, interpreted=True):
    env = os.environ | {"NUMBA_DISABLE_JIT": str(int(interpreted))}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert "RuntimeWarning" not in done.stderr
    return done.stdout


def same_output(*arguments):
    output = python(*arguments)
    assert output == python(*arguments, interpreted=False)
    return output


def write_log(folder, items, learners, answers):
    draw, log = Random(1), folder / "log.csv"
    rows = [
        f"learner{learner},{draw.choice(items)},{int(draw.random() < 0.7)},2027-01-02T10:{n:02}:00Z"
        for n in range(answers)
        for learner in range(learners)
    ]
    log.write_text("\n".join(["learner_id,item_id,correct,occurred_at", *rows]))
    return log


def write_course(folder, course):
    path = folder / "course.json"
    path.write_text(json.dumps(course))
    return path


def types_of(records):
    return {json.loads(line)["type"] for line in records.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize("name", COURSES)
def test_trace_gives_the_same_records(tmp_path, name):
    log = write_log(tmp_path, [item["id"] for item in ITEMS], learners=4, answers=12)
    course = write_course(tmp_path, COURSES[name])
    records = same_output("-m", "streams", "trace", log, "--course", course)
    assert types_of(records) >= {"mastery", "recommendation", "convergence"}


@pytest.mark.slow
def test_trace_gives_the_same_records_under_a_graded_prior_and_a_fitted_layer(tmp_path):
    log = write_log(tmp_path, ["pair", *(f"q{n}" for n in range(8))], learners=1, answers=14)
    files = "--course", RELEASED / "course.json", "--params", RELEASED / "params.json"
    records = same_output("-m", "streams", "trace", log, *files)
    assert types_of(records) >= {"mastery", "recommendation", "convergence"}


def test_the_library_gives_the_same_records_and_views():
    assert '"goal_mastered"' in same_output("-c", LIBRARY, json.dumps(PREREQUISITES))


@pytest.mark.slow
def test_fit_finds_the_same_parameters_but_for_rounding(tmp_path):
    log = write_log(tmp_path, ["a0", "b0"], learners=3, answers=4)
    course, output = write_course(tmp_path, PREREQUISITES), tmp_path / "params.json"
    fits = []
    for interpreted in True, False:
        python(
            "-m", "streams", "fit", log, "--course", course, "-o", output, interpreted=interpreted
        )
        fits.append(Parameters.model_validate_json(output.read_text()))
    for skill in "ab":
        plain, compiled = (fit.skills[skill].model_dump() for fit in fits)
        assert plain == pytest.approx(compiled, abs=1e-4)


def test_rows_numbers_vectors_and_boxes_follow_the_rules_of_numba():
    results = json.loads(same_output("-m", "tests.unit.sample_kernels"))
    assert results["types"] == ["ndarray", "ndarray", "int", "float"]
    assert results["boxes"] == [2.0, 14]


def test_a_write_to_a_frozen_array_raises():
    assert python("-c", FROZEN).count("read-only") == 3


def test_a_debugger_stops_in_a_kernel_and_reads_its_variables():
    session = python("-c", DEBUGGER)
    assert ")logistic()" in session
    assert "1.25" in session
