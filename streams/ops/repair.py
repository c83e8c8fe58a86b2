"""Getting a stopped stream going again without giving up any data."""

import orjson
from aiokafka import TopicPartition

from kst_core.errors import TutorError
from kst_core.logic import LOGIC
from streams.archive.reader import Archive
from streams.kafka.continuity import check_landmarks
from streams.kafka.describe import TopicInfo
from streams.kafka.feed import check_within
from streams.kafka.offsets import Offsets
from streams.kafka.topics import Topics
from streams.registry.journal import Journal, Origin
from streams.registry.versions import SetAside
from streams.settings import Settings
from streams.store.checkpoint import Checkpoint
from streams.store.connection import Client
from streams.store.keys import LIVE, Keys
from streams.system import System


async def set_aside(system: System, partition: int, offset: int) -> None:
    """Have the record at this place rejected unread, by the workers and by every replay."""
    if partition not in await system.partitions():
        raise TutorError(f"{system.topics.responses} has no partition {partition}")
    [checkpoint] = await system.store.checkpoints([partition])
    if offset < system.journal.published.get(partition, 0) or offset < checkpoint.offset:
        raise TutorError("that record has been applied already; to undo its event, send a `void`")
    if offset != checkpoint.offset:
        raise TutorError(
            f"partition {partition} stands at offset {checkpoint.offset}. Only the record at which "
            "a worker has stopped can be set aside"
        )
    topic = system.topics.responses
    if offset >= (await system.offsets.ends(topic, [partition]))[0]:
        raise TutorError(f"partition {partition} has no record at offset {offset} yet")
    await system.journal.append(SetAside(partition=partition, offset=offset))


async def mend_journal(
    settings: Settings,
    journal: Journal,
    redis: Client,
    offsets: Offsets,
    found: dict[str, TopicInfo],
) -> None:
    """Write a lost marks topic again from Redis, or adopt topics that were copied from another
    cluster. Either only if the log and the versions are still the ones that Redis has applied."""
    topics = Topics(settings.prefix)
    responses, models = found[topics.responses], found[topics.models]
    partitions = list(range(responses.partitions))
    stored = [await redis.get(Keys.of(settings.prefix, p, LIVE).checkpoint) for p in partitions]
    checkpoints = {p: Checkpoint(**orjson.loads(own)) for p, own in enumerate(stored) if own}
    firsts = await offsets.firsts(topics.responses, partitions)
    archive = Archive(settings, offsets, found[topics.archive].partitions)
    for shard in range(archive.shards):
        for extent in (await archive.manifest(shard)).extents:
            firsts[extent.partition] = min(firsts[extent.partition], extent.start)
    origin = journal.origin if journal.has_origin else _lost_origin(journal, checkpoints, firsts)
    if journal.has_origin and (origin.copy_id or origin.topic_id, origin.models_id) == (
        responses.id,
        models.id,
    ):
        return

    if origin.homes > len(partitions):
        raise TutorError(f"{topics.responses} needs {origin.homes} partitions, as the original had")
    reached = {p: max(own.offset, journal.published.get(p, 0)) for p, own in checkpoints.items()}
    reached = journal.published | reached
    for partition, end in enumerate(await offsets.ends(topics.responses, partitions)):
        check_within(TopicPartition(topics.responses, partition), reached.get(partition, 0), 0, end)
    landmarks = {partition: own.landmark for partition, own in checkpoints.items()}
    await check_landmarks(settings, topics.responses, landmarks)
    for course_id, number in {
        pair for own in checkpoints.values() for pair in own.versions.items()
    }:
        version = await journal.version(number)
        if version is None or version.intent.course_id != course_id:
            raise TutorError(
                f"{topics.models} lacks version {number} of {course_id!r}. Restore that topic with "
                "its offsets, or start afresh under a new KST_TUTOR_PREFIX"
            )
    ids = {"copy_id": responses.id, "models_id": models.id, "format": 2}
    await journal.restore(origin.model_copy(update=ids), reached)


def _lost_origin(journal: Journal, checkpoints: dict[int, Checkpoint], firsts: list[int]) -> Origin:
    """Work out the lost origin from the checkpoints.

    The homes are the partitions that have had an activation. Each input is counted once, so a
    partition began at its offset less its counts.
    """
    homes = [own for own in checkpoints.values() if own.versions]
    if not homes or any(p not in checkpoints for p in range(len(firsts))):
        raise TutorError(
            "the marks topic is lost, and Redis lacks what it would be written again from. Restore "
            "a Redis backup, or start afresh under a new KST_TUTOR_PREFIX"
        )
    released = journal.versions.logics.upgrades or homes[0].format == 1
    return Origin(
        topic_id=homes[0].topic_id,
        models_id="",
        logic=1 if released else LOGIC,
        starts=[
            min(own.offset - sum(own.counts.values()), firsts[p]) for p, own in enumerate(homes)
        ],
    )
