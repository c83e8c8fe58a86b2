"""Partitions that share a step get what each would get alone."""

import json

from streams.kafka.topics import OUTPUT_OF
from streams.pipeline import run
from streams.registry.versions import Intent
from tests.integration.platform import answers
from tests.traces import whole_topic


def untidy(events):
    """The events, with repeats and with each other kind of outcome for every learner."""
    for n, event in enumerate(events):
        yield event
        own = {"event_id": f"more-{n}", "learner_id": event["learner_id"], "course_id": "c"}
        others = [
            event,
            own | {"item_id": "unknown", "correct": True},
            own | {"type": "amend", "target": event["event_id"], "correct": not event["correct"]},
            own | {"type": "start", "classes": [f"class {n}"]},
        ]
        yield own | {"type": "erase"} if n % 50 == 49 else others[n % len(others)]


async def test_partitions_under_different_versions_keep_their_own_results(live, monkeypatch):
    system, shared, apply = live.system, [], run.apply
    monkeypatch.setattr(run, "apply", lambda r, *rest: shared.append(len(r)) or apply(r, *rest))
    await live.send(untidy(answers(100, learners=20)))
    version = await system.catalog.publish(Intent(course_id="c", source="publish"), announce=False)
    await system.catalog.announce(version, [0])
    await live.apply(untidy(answers(100, learners=20, first=100)))
    assert max(shared) > 1

    for name in set(OUTPUT_OF.values()):
        for message in whole_topic(live.deployment.kafka, system.topics.outputs[name]):
            record = json.loads(message.value())
            assert message.partition() == live.home(record["learner_id"])
            assert record.get("model_version") != version.number or message.partition() == 0

    shared.clear()
    monkeypatch.setattr(run, "_LARGE", 0)
    assert (await live.replay()).match
    assert set(shared) == {1}
