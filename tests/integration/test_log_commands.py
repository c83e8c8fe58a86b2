"""The commands that take files, against a worker and a Kafka client with none of our code."""

import csv
import json
import math
import os
import random
import subprocess
import sys

import pytest
import yaml

from tests.harness import command, eventually

COURSE = {
    "id": "c",
    "skills": [{"id": "a"}, {"id": "b", "requires": ["a"]}, {"id": "c", "requires": ["a"]}],
    "items": [{"id": item, "skills": list(item)} for item in ("a", "b", "c", "bc")],
}
TOPICS = {
    "mastery": ["mastery"],
    "recommendations": ["recommendation"],
    "convergence": ["convergence", "goal_mastered"],
    "progress": ["status"],
}


def lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def save_log(path, answers):
    path.write_text("".join(json.dumps(answer) + "\n" for answer in answers))
    return path


def answers(count):
    draw = random.Random(0)
    return [
        {
            "event_id": f"e{n}",
            "learner_id": draw.choice(["007", "7", "zoë", "a b", "NA"]),
            "course_id": "c",
            "item_id": draw.choice(["a", "b", "c", "bc"]),
            "score": draw.choice([0, 0.5, 1, 1, 1]),
            "hinted": draw.random() < 0.1,
            "attempt": draw.choice([1, 1, 1, 2]),
            "occurred_at": 1_700_000_000 + n + 0.25,
        }
        for n in range(count)
    ]


def test_the_worker_publishes_what_trace_prints(deployment, tmp_path):
    course, events = deployment.publish_course(COURSE), answers(300)
    deployment.start_worker()
    traced = lines(command("trace", save_log(tmp_path / "log", events), "--course", course))
    deployment.send(events, partitioner="murmur2_random")
    for topic, types in TOPICS.items():
        expected = [record for record in traced if record["type"] in types]
        assert expected and by_id(deployment.read(topic, len(expected))) == by_id(expected)


@pytest.mark.slow
def test_overlapping_logs_count_once_and_unknown_items_are_reported(deployment, tmp_path):
    course = deployment.publish_course(COURSE)
    deployment.start_worker()
    rows = [row | {"event_id": None} for row in answers(200)]
    stray = rows[-1] | {"item_id": "gone"}
    first, whole = save_log(tmp_path / "1", rows[:120]), save_log(tmp_path / "2", [*rows, stray])

    refused = deployment.run("publish", first, "--course-id", "other", check=False)
    assert refused.returncode and "no course 'other' is published" in refused.stderr
    deployment.run("publish", first, "--course-id", "c")
    warning = deployment.run("publish", whole, "--course-id", "c").stderr
    assert "1 answer will be rejected" in warning and "'gone'" in warning

    traced = lines(command("trace", whole, "--course", course, "--history"))
    expected = [record for record in traced if record["type"] == "mastery"]
    assert by_id(deployment.read("mastery", len(expected))) == by_id(expected)
    assert deployment.read("rejected", 1)[0]["message"] == traced[-1]["message"]
    assert deployment.read("recommendations", 0) == []


def untimed(path, rows):
    path.write_text("learner_id,item_id,correct\n" + "".join(f"{row}\n" for row in rows))
    return path


@pytest.mark.slow
def test_a_longer_export_without_times_counts_its_old_answers_once(deployment, tmp_path):
    deployment.publish_course(COURSE)
    rows = [f"{a['learner_id']},{a['item_id']},{a['score']}" for a in answers(80)]
    for size, sent in (50, 50), (80, 30):  # no worker has run yet
        log = untimed(tmp_path / "log", rows[:size])
        assert f"Sent {sent} answers" in deployment.run("publish", log, "--course-id", "c").stdout
    events = [e for e in deployment.read("responses", 80) if "learner_id" in e]
    results = (
        f"{e['learner_id']},{e['item_id']},{e.get('score') or int(e['correct'])}" for e in events
    )
    assert sorted(results) == sorted(rows)


@pytest.mark.slow
def test_where_a_longer_export_cannot_be_told_the_user_says(deployment, tmp_path):
    def publish(rows, *options):
        log = untimed(tmp_path / "log", rows)
        return deployment.run("publish", log, "--course-id", "c", *options, check=False)

    def applied():
        return json.loads(deployment.run("status", "--json").stdout)["counts"]["applied"]

    deployment.publish_course(COURSE)
    deployment.start_worker()
    first = ["u,a,1", "u,a,0"]
    assert "Sent 2" in publish(first).stdout
    eventually(lambda: applied() == 2)
    assert publish(first).returncode == 0
    assert "Sent 2" in publish(["u,b,1", "v,a,1"]).stdout  # nothing in common
    refused = publish(longer := [*first, "u,a,1"])
    assert refused.returncode and "--longer-export" in refused.stderr
    assert "Sent 1" in publish(longer, "--longer-export").stdout
    assert publish(longer).returncode == 0
    assert "--new-answers" in publish(["u,a,0"]).stderr
    assert "Sent 1" in publish(["u,a,0"], "--new-answers").stdout
    records = deployment.read("mastery", 6)
    own = [r["correct"] for r in records if (r["learner_id"], r["item_id"]) == ("u", "a")]
    assert own == [True, False, True, False] and len(records) == 6


def test_tail_prints_the_latest_records_and_then_follows(deployment):
    deployment.publish_course(COURSE)
    deployment.send([b'{\n"old": 1}', b"not \xff json"])
    past = lines(deployment.run("tail", f"{deployment.prefix}.responses", "--to-end"))
    assert {"old": 1} in past and "not \ufffd json" in past
    latest = lines(deployment.run("tail", "responses", "-n", str(len(past))))
    assert sorted(latest, key=str) == sorted(past, key=str)

    tail = [sys.executable, "-m", "streams", "tail", "responses", "--last", "0", "-n", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(tail, env=os.environ | deployment.env, **pipes) as process:
        deployment.callback(process.kill)
        assert b"Following" in process.stderr.readline()
        deployment.send([b'{"new": 1}'])
        assert process.communicate(timeout=60)[0] == b'{"new": 1}\n'


def test_course_publish_shows_the_changes_and_keeps_fitted_parameters(deployment, tmp_path):
    (params := tmp_path / "p.json").write_text('{"skills": {"a": {"init": 0.6}}}')
    path = deployment.publish_course(COURSE, "--params", params)
    path.write_text(yaml.safe_dump(COURSE | {"items": COURSE["items"][:3]}))
    shown = deployment.run("course", "publish", path, "--dry-run").stdout
    assert "items retired (1): 'bc'" in shown and "fitted ones carry over" in shown
    assert len(deployment.read("models", 1)) == 1


def enumerate_assessment(states, items, results, slip=0.1, guess=0.2):
    """How a person's assessment ends: the reason, the questions, and the posterior."""
    weights = [1.0] * len(states)
    for asked, (item, right) in enumerate(zip(items, results, strict=True), 1):
        chances = [1 - slip if item in state else guess for state in states]
        weights = [w * (p if right else 1 - p) for w, p in zip(weights, chances, strict=True)]
        weights = [weight / sum(weights) for weight in weights]
        if max(weights) >= 0.85:
            return "converged", asked, weights
    return "exhausted", len(items), weights


def test_the_probability_study_converges_as_enumeration_says(deployment, data, tmp_path):
    log, listed = (data / "probability" / name for name in ("responses.csv", "states.csv"))
    command("course", "import", listed, "--course-id", "p", "-o", path := tmp_path / "p.yaml")
    assert "12 skills, 12 items, 16 states" in command("course", "check", path).stdout
    deployment.run("course", "publish", path)
    deployment.start_worker()
    deployment.run("publish", log, "--course-id", "p", "--live")

    items, *people = csv.reader(log.read_text().splitlines())
    rows = csv.DictReader(listed.read_text().splitlines())
    states = [{item for item in row if row[item] == "1"} for row in rows]
    deployment.read("mastery", 504 * 12)
    events = [e for e in deployment.read("convergence", 504) if e["type"] == "convergence"]
    assert sorted(int(event["learner_id"]) for event in events) == list(range(1, 505))
    for event in events:
        results = [cell == "1" for cell in people[int(event["learner_id"]) - 1]]
        reason, questions, weights = enumerate_assessment(states, items, results)
        state = set(event["state"])
        assert (event["reason"], event["questions"]) == (reason, questions)
        assert event["probability"] == pytest.approx(max(weights), abs=1e-6)
        assert weights[states.index(state)] == pytest.approx(max(weights))
        assert event["entropy"] == pytest.approx(-sum(w * math.log2(w) for w in weights), abs=1e-6)
        fringe = {item for item in items if state ^ {item} in states}
        assert set(event["inner_fringe"]) == fringe & state
        assert set(event["outer_fringe"]) == fringe - state
