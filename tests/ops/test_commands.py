"""The runbook's commands, against a real worker."""

import asyncio
import json
import signal
import threading

import pytest
import redis
from confluent_kafka.admin import AdminClient
from typer.testing import CliRunner

from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.events import Event
from kst_core.records import encode
from kst_core.tutor import Tutor
from streams.cli.main import app
from streams.cli.tables import shown
from streams.replay.findings import Findings
from streams.store.keys import state_field
from tests.harness import eventually
from tests.integration.platform import COURSE, answers


@pytest.fixture
def run(deployment):
    """Runs a command in this process, which saves its start-up, and returns what it printed."""

    def invoke(*arguments):
        result = CliRunner().invoke(app, arguments, env=deployment.env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke


def test_an_operator_repairs_switches_and_erases_while_a_worker_serves(deployment, run):
    deployment.publish_course(COURSE)
    deployment.start_worker()
    sent = [*answers(50), answers(1)[0] | {"learner_id": "idle"}]
    deployment.send(sent)
    eventually(lambda: run("status", "--json")["counts"]["applied"] == len(sent))
    server = redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])
    for key in server.scan_iter(f"{deployment.prefix}:*:states", 10_000):
        server.hdel(key, state_field("c", "idle"))
    stop = threading.Event()

    def keep_answering():
        while len(sent) < 20_000 and not stop.wait(0.03):
            sent.extend(more := answers(10, first=len(sent)))
            deployment.send(more, partitioner="murmur2_random")

    (platform := threading.Thread(target=keep_answering)).start()
    try:
        failed = deployment.run("verify", check=False)
        assert (failed.returncode, "idle" in failed.stdout) == (1, True)
        assert "states 1, history 0" in run("replay")
        assert "is live" in run("replay", "switch", "replay")
        at_the_switch = len(sent)
        eventually(lambda: run("status", "--json")["counts"]["applied"] > at_the_switch)
        assert "No difference" in run("verify")
    finally:
        stop.set()
        platform.join()
    assert [(s["name"], s["live"]) for s in run("replay", "list", "--json")] == [
        ("original", "no"),
        ("replay", "yes"),
    ]
    eventually(lambda: run("status", "--json")["counts"]["applied"] == len(sent))
    records = Tutor(Course(**COURSE)).apply(Event(**event) for event in sent)
    found = deployment.read("mastery", len(sent))  # the batch in hand at the switch may repeat
    assert {encode(r) for r in found} == {encode(r) for r in records if r["type"] == "mastery"}

    assert run("learner", "show", "idle", "--json")[0]["seq"] == 1
    assert "Next item" in run("learner", "show", "idle")
    run("learner", "erase", "idle")
    with pytest.raises(TutorError, match="was erased"):
        run("learner", "show", "idle")
    run("replay", "drop", "original")
    assert run("replay", "list").count("\n") == 2

    run("model", "activate", "0")
    assert run("model", "list", "--json")[-1]["pinned"]
    run("model", "unpin")
    assert "activate" in run("model", "list")
    assert "Last refit" in run("status")
    assert "would be sent" in run("redrive", "--dry-run")
    run("export", str(path := deployment.folder / "mastery.csv"))
    assert len(path.read_text().splitlines()) == 1 + 7 * 3


def test_a_verify_that_is_terminated_cleans_up(deployment, run, monkeypatch):
    async def terminated(*_):
        assert server.keys(f"{deployment.prefix}:*")
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(60)

    server = redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"])
    monkeypatch.setattr(Findings, "add", terminated)
    deployment.publish_course(COURSE)
    with pytest.raises(TutorError, match="SIGTERM"):
        run("verify")
    assert not server.keys(f"{deployment.prefix}:*")


def test_a_mistyped_prefix_creates_no_topic(deployment, run):
    for command in "status", "verify", "replay", "redrive", "model list", "learner erase ada":
        with pytest.raises(TutorError, match="KST_TUTOR_PREFIX"):
            run(*command.split())
    topics = AdminClient(deployment.kafka).list_topics(timeout=30).topics
    assert not [name for name in topics if name.startswith(deployment.prefix)]


def test_an_id_cannot_send_control_characters_to_the_terminal():
    assert shown(["zoë", "\x1b[2J\n"]) == r"zoë, '\x1b[2J\n'"
