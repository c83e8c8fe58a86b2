"""Sending a log to the responses topic."""

from collections import defaultdict
from collections.abc import Container

from kst_core.files.logs import Log
from kst_core.progress import Progress
from kst_core.records import encode
from streams.kafka.partitioner import home, murmur2_partition
from streams.kafka.publisher import Message
from streams.system import System

_WORTH_A_KERNEL = 50_000  # learners


async def publish_log(
    system: System,
    log: Log,
    course_id: str,
    history: bool,
    report: Progress = lambda done, total: None,
    leave_out: Container[int] = (),
) -> None:
    """Each answer goes straight to its learner's home, so none is overtaken on the way.

    `leave_out` has positions among the log's events.
    """
    learners = log.rows["learner_id"].unique()
    place = home if len(learners) > _WORTH_A_KERNEL else murmur2_partition
    homes = {learner: place(learner.encode(), system.store.origin.homes) for learner in learners}
    topic, sent = system.topics.responses, 0
    for records in log.records(course_id, history):
        outbox: defaultdict[tuple[str, int], list[Message]] = defaultdict(list)
        for position, record in enumerate(records, sent):
            if position in leave_out:
                continue
            learner = record["learner_id"]
            outbox[topic, homes[learner]].append((learner.encode(), encode(record), None))
        await system.publisher.send(outbox)
        sent += len(records)
        report(sent, len(log))
