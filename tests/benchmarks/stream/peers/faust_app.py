"""A Faust agent as its documentation writes one, except that state is only a dict."""

import sys

import faust
from bkt import INIT, recommend, update

servers, prefix, folder, _ = sys.argv[1:]
app = faust.App(
    prefix,
    broker=f"kafka://{servers}",
    datadir=folder,
    value_serializer="json",
    web_enabled=False,
    topic_disable_leader=True,
)
mastery, recommendations = app.topic(f"{prefix}.mastery"), app.topic(f"{prefix}.recommendations")
known = {}


@app.agent(app.topic(f"{prefix}.responses"))
async def trace(events):
    async for event in events:
        key = event["learner_id"], event["item_id"]
        record = update(event, known.get(key, INIT))
        known[key] = record["mastery"]
        await mastery.send(key=key[0].encode(), value=record)
        await recommendations.send(key=key[0].encode(), value=recommend(record))


sys.argv[1:] = ["--loop", "uvloop", "worker"]
app.main()
