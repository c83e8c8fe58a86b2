"""Quix Streams at its cheapest: no changelog, no branches (they copy), and rare checkpoints."""

import sys

from bkt import INIT, recommend, update
from quixstreams import Application

servers, prefix, folder, mode = sys.argv[1:]
app = Application(
    broker_address=servers,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    state_dir=folder,
    use_changelog_topics=False,
    commit_interval=5.0,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    producer_extra_config={"linger.ms": 0 if mode == "latency" else 50},
    loglevel="WARNING",
)


def trace(event, state):
    record = update(event, state.get(event["item_id"], INIT))
    state.set(event["item_id"], record["mastery"])
    return record


frame = app.dataframe(app.topic(f"{prefix}.responses")).apply(trace, stateful=True)
frame = frame.to_topic(app.topic(f"{prefix}.mastery"))
frame = frame.apply(recommend).to_topic(app.topic(f"{prefix}.recommendations"))
app.run()
