"""Publish one answer, and print the recommendation that it causes.

kst-tutor course publish examples/course.yaml
python examples/producer.py
"""

import asyncio
from uuid import uuid4

from kst_core.events import Event
from streams.client import Client


async def main() -> None:
    # On a platform, use the answer's own database id, so that a retry counts once.
    answer = Event(uuid4().hex, "ada", course_id="fractions", item_id="q1", correct=True)
    async with Client() as client:
        await client.publish([answer])
        async for batch in client.subscribe("recommendations"):
            for advice in batch:
                if advice["event_id"] == answer.event_id:
                    print(f"{advice['phase']}: ask {advice['learner_id']} {advice['item_id']}")
                    return


asyncio.run(main())
