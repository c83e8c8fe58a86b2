import json
from base64 import b64decode
from hashlib import sha1

import pytest
from aiokafka.errors import KafkaError
from confluent_kafka import Producer

from kst_core.errors import TutorError
from streams.archive import writer
from streams.archive.purge import archive, purge
from streams.archive.scrub import Scrubber
from streams.ops.redrive import redrive
from streams.ops.status import status
from streams.replay.tasks import switch, verify
from tests.integration.platform import COURSE, answers
from tests.ops.live import quiet
from tests.traces import everything

ADA, BEN, ALIAS = "ada@school.example", "ben@school.example", "guest-4711"


def of(learner, count=20, first=1000):
    """Their event ids show where any of their answers is still kept."""
    own = answers(count, first=first)
    return [
        e | {"learner_id": learner, "event_id": f"{learner[:3]}-said-{e['event_id']}"} for e in own
    ]


def erase(learner):
    return {"type": "erase", "event_id": "bye", "learner_id": learner}


def traces(live, learner):
    held = everything(live.deployment)
    signs = learner, f"{learner[:3]}-said-", sha1(learner.encode()).hexdigest()
    return [sign for sign in signs if sign.encode() in held]


async def learners_in_redis(live):
    return {k: v for k, v in (await live.dump()).items() if b":live:" in k and b":mark" not in k}


async def lose_redis(live):
    await live.redis.delete(*await live.dump())


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(writer, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(writer, "EXTENT_BYTES", 1500)


async def test_a_purge_leaves_nothing_of_a_learner_and_all_of_the_others(live, small_blocks):
    system, topic = live.system, live.system.topics.responses
    merge = {"type": "merge", "event_id": "m", "course_id": "c", "from_learner": ALIAS}
    unknown = [e | {"item_id": "new"} for e in (*of(ADA, 1, 2000), *of("cat", 1, 2000))]
    await live.apply([*of(ADA), *answers(200), *of(ALIAS), *of(BEN), *unknown])
    await live.apply([merge | {"learner_id": ADA}])
    astray = [
        (b"x", json.dumps(of(ADA, 1, 3000)[0]).encode(), None),
        (None, b"{" + ADA.encode(), None),
    ]
    await system.publisher.send({(topic, (live.home(ADA) + 1) % 3): astray})
    await live.apply([erase(ADA), *of(ADA, 3, 4000), erase(ADA), *answers(30, first=200)])
    assert traces(live, ADA) == [ADA, "ada-said-"]
    assert (await status(system))["erasures"]["pending"] == 2

    assert await purge(system, None, quiet) == 2
    assert traces(live, ADA) == traces(live, ALIAS) == []
    assert traces(live, BEN) == [BEN, "ben-said-"]
    assert (await status(system))["erasures"]["pending"] == 0

    await live.apply([*answers(30, first=300), erase(BEN), *of(ADA, 3, 5000)])
    assert await purge(system, None, quiet) == 1
    assert traces(live, BEN) == traces(live, ADA) == []

    await live.publish(COURSE | {"items": [{"id": i, "skills": ["a"]} for i in [*"abc", "new"]]})
    await live.apply()
    done = await redrive(system, False, quiet)
    assert (done.sent, done.erased, done.expired) == (1, 1, 1)
    await live.apply(of(BEN, 3, 6000))
    assert (await verify(system, quiet)).match

    before, counts = await learners_in_redis(live), await status(system)
    await lose_redis(live)
    assert not any(p["problem"] for p in (await status(system))["partitions"])
    await live.apply()
    assert await learners_in_redis(live) == before
    after = await status(system)
    assert (after["inputs"], after["counts"]["erasures"]) == (counts["inputs"], 3)


async def test_a_backup_from_before_a_purged_erasure_does_not_bring_the_learner_back(live):
    await live.apply([*of(ADA), *answers(50)])
    await live.apply([{"type": "start", "classes": ["7a"]} | of(ADA, 1, 2000)[0]])
    await live.replay("beside")
    backup = {key: await live.redis.dump(key) for key in await live.dump()}
    await live.apply([*answers(50, first=50), erase(ADA)])
    await purge(live.system, None, quiet)
    expected = await learners_in_redis(live)

    await lose_redis(live)
    for key, value in backup.items():
        await live.redis.restore(key, 0, value)
    await live.apply()
    assert traces(live, ADA) == []
    assert await learners_in_redis(live) == expected
    await switch(live.system, "beside", quiet)
    assert await learners_in_redis(live) == expected


async def test_a_rebuild_that_a_purge_overtakes_ends_without_the_learner(
    live, small_blocks, monkeypatch
):
    await live.apply([*of(ADA, 300), *answers(300), erase(ADA), *answers(20, first=300)])
    expected, system, home = await learners_in_redis(live), live.system, live.home(ADA)
    await archive(system)
    [end] = await system.offsets.ends(system.topics.responses, [home])
    live.expire(home, end)
    erased = await system.store.erased_hashes(live.partitions)
    blocks, held = system.archive.blocks, []

    async def purged_after_the_first_extent(extent):
        if extent.partition == home and extent.start and not held:
            held.append(ADA in repr(await live.dump()))
            scrubber = Scrubber(erased, system.store.secret.hash, live.home, system.catalog.logics)
            async with writer.open_writer(system, home) as purging:
                await purging.rewrite(1.0, scrubber)
        return await blocks(extent)

    monkeypatch.setattr(system.archive, "blocks", purged_after_the_first_extent)
    await lose_redis(live)
    await live.apply()
    assert held == [True]
    assert await learners_in_redis(live) == expected


async def test_a_writer_that_was_overtaken_cannot_bring_a_block_back(live):
    await live.apply([*of(ADA), *answers(50)])
    system, home = live.system, live.home(ADA)
    await archive(system)
    async with writer.open_writer(system, home) as stale:
        [extent] = (await system.archive.manifest(home)).extents
        blocks = await system.archive.blocks(extent)
        await live.apply([erase(ADA)])
        await purge(system, None, quiet)
        with pytest.raises(KafkaError):
            await stale._commit(home, extent.start, extent.end, blocks)
    assert traces(live, ADA) == []
    assert (await verify(system, quiet)).match


async def test_the_archive_outlasts_retention_and_a_gap_in_it_is_refused(live):
    system = live.system
    await live.apply(answers(100))
    await archive(system)
    await live.apply(answers(50, first=100))
    await archive(system)
    ends = await system.offsets.ends(system.topics.responses, live.partitions)
    for partition, end in enumerate(ends):
        live.expire(partition, end - 1)
    assert (await live.replay()).match
    assert len((await system.archive.manifest(0)).extents) == 1

    await live.apply([*answers(50, first=200), *of(ADA), erase(ADA)])
    live.expire(0, ends[0] + 1)
    await purge(system, None, quiet)
    assert traces(live, ADA) == []
    with pytest.raises(TutorError, match="the archive lacks it"):
        await verify(system, quiet)


async def test_an_aborted_transaction_of_the_platform_is_purged_too(live):
    producer = Producer(live.deployment.kafka | {"transactional.id": live.deployment.prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(live.system.topics.responses, json.dumps(of(ADA, 1)[0]), partition=0)
    producer.flush(60)
    producer.abort_transaction(60)
    await live.apply([*answers(30), erase(ADA)])
    await purge(live.system, None, quiet)
    assert traces(live, ADA) == []
    assert (await verify(live.system, quiet)).match


async def test_a_rejected_record_of_an_erased_learner_is_not_quoted(live):
    await live.apply([erase(ADA)])
    broken = [json.dumps({"learner_id": who, "event_id": "1"})[:-3].encode() for who in (ADA, BEN)]
    place = live.system.topics.responses, (live.home(ADA) + 1) % 3
    await live.system.publisher.send({place: [(None, value, None) for value in broken]})
    await live.apply()
    quoted = [b64decode(record["original"]) for record in live.deployment.read("rejected", 2)]
    assert quoted == [b"", broken[1]]
