import pytest

from kst_core.errors import TutorError
from streams.ops import learners
from streams.replay.space import Plan, Space, _Withholding
from streams.replay.tasks import switch, verify
from tests.integration.platform import COURSE, answers
from tests.ops.live import ERASE, GONE, quiet
from tests.ops.test_replay import under


async def holds(live, learner):
    return learner in repr(await live.dump())


async def test_an_erasure_reaches_every_course_and_key_space_and_survives_switches(live):
    await live.publish(COURSE | {"id": "other"})
    events = answers(400)
    events.append(
        events[0] | {"event_id": "aim", "learner_id": GONE, "type": "start", "goal": ["b"]}
    )
    await live.apply(events + [e | {"course_id": "other"} for e in answers(30, first=400)])
    await live.replay("first")
    await switch(live.system, "first", quiet)
    await live.replay("second")
    await live.replay("what-if", version=0)
    await live.apply(events + answers(50, first=500))  # duplicates that the others have yet to meet
    assert await holds(live, GONE)

    await live.apply([ERASE])
    assert not await holds(live, GONE)

    await live.apply(events)
    for name in "original", "second":
        await switch(live.system, name, quiet)
        assert not await holds(live, GONE)
        assert (await verify(live.system, quiet)).match
    assert await holds(live, "learner 2")
    with pytest.raises(TutorError, match="was erased"):
        await learners.show(live.system, GONE, None)


@pytest.mark.parametrize("when", ["before the replay", "between its read and its commit"])
async def test_a_replay_never_stores_an_erased_learner_even_for_a_moment(live, monkeypatch, when):
    monkeypatch.setattr("streams.kafka.feed.BATCH_RECORDS", 40)
    await live.apply(answers(100) * 2)
    erased, commit, held = when == "before the replay", _Withholding.commit, []
    await live.apply([ERASE] * erased)

    async def watched(transaction, commits):
        nonlocal erased
        if not erased and any(("c", GONE) in each.states for each in commits):
            await live.apply([ERASE])
            erased = True
        written = await commit(transaction, commits)
        held.append(erased and await holds(live, GONE))
        return written

    monkeypatch.setattr(_Withholding, "commit", watched)
    assert (await live.replay()).match
    assert erased
    assert held
    assert not any(held)


async def test_a_key_space_cannot_go_live_short_of_an_erasure(live):
    await live.apply(answers(50))
    await live.replay()
    space = Space(live.system, "again", Plan())
    await space.open(live.partitions)
    await live.apply([ERASE])
    assert not await space.swap(live.home(GONE))


async def test_a_switch_does_not_lose_a_learner_whom_live_wrongly_lists_as_erased(live):
    await live.apply(answers(50))
    await live.redis.sadd(live.keys(GONE).erased, live.system.store.secret.hash(GONE))
    assert not (await live.replay()).match
    with pytest.raises(TutorError, match="whom the log does not erase"):
        await switch(live.system, "again", quiet)


async def test_another_prefix_hears_of_an_erased_learner_only_that_they_are_gone(live):
    await live.apply([*answers(80), answers(1)[0] | {"learner_id": GONE, "item_id": "?"}, ERASE])
    await live.send([ERASE | {"learner_id": "learner 2"}])  # still waiting for a worker
    copy = under(live, live.deployment.prefix + "-copy")

    await live.replay(outputs=copy.prefix)

    records = [
        r
        for t in ("mastery", "recommendations", "convergence", "progress")
        for r in copy.read(t, 1)
    ]
    assert [r["type"] for r in records if r["learner_id"] in (GONE, "learner 2")] == ["erased"]
    assert {"learner 0", "learner 3"} < {record["learner_id"] for record in records}


async def test_an_erasure_with_no_worker_waits_in_the_log(live):
    await live.apply(answers(50))
    assert not await learners.erase(live.system, GONE, seconds=0)
    await live.apply()
    assert await learners.erase(live.system, GONE, seconds=0)
    assert [
        r["learner_id"] for r in live.deployment.read("mastery", 51) if r["type"] == "erased"
    ] == [GONE]
