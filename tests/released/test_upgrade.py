"""This release takes over a deployment that commit 4eb1224 filled."""

import asyncio
import json
from hashlib import sha1
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

import pytest
import redis
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from kst_core.errors import TutorError
from streams.agents.upgrade import take_over
from streams.archive.purge import purge
from streams.kafka.clients import open_consumer
from streams.ops import learners
from streams.ops.status import status
from streams.reads import Migrating
from streams.registry.versions import Upgrade
from streams.replay.tasks import drop, switch, verify
from streams.store.connection import Session
from streams.store.migration import migrate
from streams.system import connect
from tests.harness import eventually
from tests.ops.live import Live, quiet
from tests.released.fixtures import PARTITIONS, released, restore, restore_redis
from tests.traces import everything, whole_topic

OUTPUTS = "mastery", "recommendations", "convergence", "rejected"
LAPSED = {"exact": {"s1"}}  # mastered in the release, although the last two answers were wrong
PLACED_ON_LITTLE = {"exact"}  # the release granted 40 skills for answers on four easy ones


def assert_same(found, expected):
    """In every field that the release had. The last bits of a float depend on the processor."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_same(found[name], value)
    else:
        assert found == (pytest.approx(expected, rel=1e-9) if type(expected) is float else expected)


def as_kept(record):
    """What an upgrade must not change in a record, or None for a record that the belief decides."""
    if record["type"] in ("status", "goal_mastered"):
        return None
    decided = {"mastered", "kst_probability"}
    if record["type"] == "recommendation":
        decided = {"phase", "item_id", "alternatives", "score", "reason"}
    return {name: value for name, value in record.items() if name not in decided}


def assert_same_records(found, expected, but=()):
    def by_name(records):
        fields = "type", "event_id", "skill_id", "offset"
        return {tuple(map(r.get, fields)): r for r in map(as_kept, records) if r}

    found, expected = by_name(found), by_name(map(json.loads, expected))
    assert found.keys() == expected.keys()
    for key, record in expected.items():
        assert_same(found[key], {k: v for k, v in record.items() if k not in but})


def assert_same_learner(found, expected):
    assert_same(found, {name: expected[name] for name in ("seq", "model_version", "goal")})
    assert (found["phase"] == "assessment") == (expected["phase"] == "assessment")
    for skill, was in expected["skills"].items():
        assert_same(found["skills"][skill], {name: was[name] for name in ("mastery", "attempts")})
    had, has = (
        {skill for skill, view in learner["skills"].items() if view["mastered"]}
        for learner in (expected, found)
    )
    assert had - has <= LAPSED.get(found["learner_id"], set())
    if found["learner_id"] not in PLACED_ON_LITTLE:
        assert len(found["state"]) >= 0.8 * sum(v["granted"] for v in expected["skills"].values())


def published(deployment, prefix=None):
    topics = (f"{prefix or deployment.prefix}.{name}" for name in OUTPUTS[: 3 if prefix else 4])
    return [json.loads(m.value()) for topic in topics for m in whole_topic(deployment.kafka, topic)]


def old_events():
    values = (json.loads(value) for *_, value in released()["topics"]["responses"])
    return [event for event in values if "event_id" in event]


def live_keys(deployment):
    with redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"]) as server:
        read = {b"hash": server.hgetall, b"set": server.smembers, b"string": server.get}
        keys = server.scan_iter(f"{deployment.prefix}:*:live:*", 10_000)
        return {key: read.get(server.type(key), str)(key) for key in keys}


def get(worker, learner, route=""):
    with urlopen(f"{worker.url}/v1/courses/maths/learners/{quote(learner)}{route}") as reply:
        return json.load(reply)


@pytest.fixture
async def backup(deployment):
    return await restore(deployment)


@pytest.fixture
async def old(deployment, backup):
    """Connected, but not taken over yet."""
    async with (
        connect(deployment.settings) as system,
        open_consumer(deployment.settings, fetch_max_wait_ms=10) as consumer,
    ):
        yield Live(deployment, system, consumer)


@pytest.fixture
async def live(old):
    await take_over(old.system)
    for partition in old.partitions:
        await migrate(old.system.store, partition, lambda: None)
    return old


def test_a_new_worker_goes_on_from_what_the_release_stored(deployment, backup):
    worker = deployment.start_worker()
    for learner, (described, advice) in released()["reads"].items():
        assert_same_learner(get(worker, learner), described)
        assert_same(get(worker, learner, "/next"), as_kept(advice))
    with pytest.raises(HTTPError, match="404"):
        get(worker, "gone")

    again = [event for event in old_events() if event["course_id"] == "maths"]
    deployment.send([*again, *released()["later_events"]], partitioner="murmur2_random")
    later = released()["later_outputs"]
    deployment.read("recommendations", sum('"recommendation"' in record for record in later))
    records = published(deployment)
    assert sorted(r["reason"] for r in records if r["type"] == "rejected") == [
        *["invalid_field"] * 2,  # NaN is no longer a learner's id
        "unknown_item",
    ]
    # One answer of "exact" had only its record's time, so the later ones are late for that learner.
    traced = [record for record in later if json.loads(record)["type"] == "mastery"]
    mastery = [record for record in records if record["type"] == "mastery"]
    assert_same_records(mastery, traced, but=["id", "p_correct", "mastery_before", "mastery"])
    assert_same_records(
        [record for record in mastery if record["learner_id"] != "exact"],
        [record for record in traced if json.loads(record)["learner_id"] != "exact"],
        but=["id"],
    )
    assert "No difference" in deployment.run("verify").stdout

    migrated = live_keys(deployment)
    for contents in {}, backup:  # a rebuild from the log, and then from a backup in format 1
        restore_redis(deployment, contents)
        eventually(lambda: live_keys(deployment) == migrated)
    assert len(published(deployment)) == len(records)


def test_the_log_is_not_needed(deployment, backup):
    places = [TopicPartition(f"{deployment.prefix}.responses", p, -1) for p in range(PARTITIONS)]
    admin = AdminClient(deployment.kafka)
    for done in admin.delete_records(places).values():
        done.result(30)
    worker = deployment.start_worker()
    old, [new, *_] = old_events()[0], released()["later_events"]
    deployment.send([old, new], partitioner="murmur2_random")
    assert [record["event_id"] for record in deployment.read("mastery", 1)] == [new["event_id"]]
    assert_same_learner(get(worker, "rounded"), released()["reads"]["rounded"][0])


async def test_a_learner_whom_the_release_erased_is_purged(live):
    signs = [b'"gone"', sha1(b"gone").hexdigest().encode()]
    assert (await status(live.system))["erasures"]["pending"] == 1
    assert signs[0] in everything(live.deployment)
    await live.apply()
    await purge(live.system, None, quiet)
    assert not any(map(everything(live.deployment).count, signs))
    assert (await verify(live.system, quiet)).match


async def test_a_replay_of_old_events_gives_the_mastery_and_placements_of_the_release(live):
    await live.replay(outputs=(prefix := live.deployment.prefix + "-copy"))
    wanted = (r for r in released()["outputs"] if '"gone"' not in r or '"erased"' in r)
    expected = [record for record in wanted if '"rejected"' not in record]
    assert_same_records(published(live.deployment, prefix), expected)


async def test_an_id_that_the_release_dropped_in_a_second_course_can_be_sent_again(live):
    [dropped] = [e for e in old_events()[::-1] if e["course_id"] == "small"][:1]
    await live.apply([dropped, dropped | {"course_id": "maths"}])
    [record] = live.deployment.read("mastery", 1)
    assert (record["event_id"], record["course_id"]) == (dropped["event_id"], "small")
    assert record["id"] not in {json.loads(old)["id"] for old in released()["outputs"]}
    assert (await verify(live.system, quiet)).match


async def test_a_replay_that_the_release_began_can_be_finished_and_made_live(live):
    await live.apply([{"type": "erase", "event_id": "bye", "learner_id": "rounded"}])
    assert "rounded" not in repr(await live.dump())
    assert await switch(live.system, "aside", quiet) == ["original"]
    assert (await verify(live.system, quiet)).match
    assert "gone" not in repr(await live.dump())


async def test_commands_change_nothing_before_a_worker_has_taken_over(old):
    before = await old.dump()
    for command in (
        verify(old.system, quiet),
        learners.show(old.system, "exact", None),
        switch(old.system, "aside", quiet),
        drop(old.system, "aside"),
    ):
        with pytest.raises(Migrating):
            await command
    assert await old.dump() == before


async def test_migrations_that_are_interrupted_or_race_end_as_one_that_is_not(old, backup):
    await take_over(old.system)
    store, steps = old.system.store, []
    await migrate(store, 1, lambda: steps.append(None))
    whole = await old.dump()

    def stop_after(count):
        def progressed():
            done.append(None)
            if len(done) == count:
                raise InterruptedError

        done = []
        return progressed

    for count in range(1, len(steps)):
        restore_redis(old.deployment, backup)
        with pytest.raises(InterruptedError):
            await migrate(store, 1, stop_after(count))
        await asyncio.gather(*(migrate(store, 1, lambda: None) for _ in range(3)))
        after = await old.dump()
        assert {k: v for k, v in after.items() if b"{1}" in k} == {
            k: v for k, v in whole.items() if b"{1}" in k
        }


async def test_a_migration_that_is_overtaken_in_its_last_step_gives_way(old, monkeypatch):
    await take_over(old.system)
    store, call, finished = old.system.store, Session.call, []

    async def let_another_finish_first(session, *commands):
        if commands and commands[0][0] == "HKEYS":
            monkeypatch.undo()
            await migrate(store, 1, lambda: None)
            finished.append(await old.dump())
        return await call(session, *commands)

    monkeypatch.setattr(Session, "call", let_another_finish_first)
    await migrate(store, 1, lambda: None)
    assert finished == [await old.dump()]


async def test_everything_that_the_release_checks_now_has_a_format_that_stops_it(live):
    marks = [json.loads(value) for key, value in (await live.dump()).items() if b":mark" in key]
    entries = whole_topic(live.deployment.kafka, live.system.topics.marks)
    *_, origin = (json.loads(m.value()) for m in entries if m.key() == b"origin")
    assert [stored["format"] for stored in (*marks, origin)] == [2] * 5


async def test_the_first_upgrade_decides_and_a_newer_logic_stops_this_release(live):
    journal = live.system.journal
    starts = await live.offsets(live.partitions)
    await journal.append(Upgrade(logic=2, starts=[0, 0]))
    await journal.catch_up()
    logics = journal.versions.logics
    assert [logics.at(1, starts[1] - 1), logics.at(1, starts[1]), logics.at(5, 0)] == [1, 2, 2]
    await journal.append(Upgrade(logic=3, starts=starts))
    with pytest.raises(TutorError, match="newer kst-tutor"):
        await journal.catch_up()
