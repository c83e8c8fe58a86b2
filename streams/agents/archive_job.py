"""One round of archiving, or the purge that is due, as a process of its own."""

import logging
import sys

import uvloop

from kst_core.errors import TutorError
from streams.agents import child
from streams.archive.purge import archive, purge
from streams.archive.schedule import waiting_order
from streams.settings import Settings
from streams.system import OUTAGES, connect

log = logging.getLogger("streams.agents.archive_job")


async def _run(settings: Settings, task: str) -> None:
    async with connect(settings, create=False) as system:
        if task == "archive":
            await archive(system)
        elif order := waiting_order(system):
            purged = await purge(system, order, lambda done, total: None)
            log.info("purged %d erased learners from Kafka", purged)


def main() -> None:
    settings, task = child.receive()
    try:
        uvloop.run(_run(settings, task))
    except (TutorError, *OUTAGES) as error:
        log.warning("could not %s the log, and will try again: %r", task, error)
        sys.exit(1)


if __name__ == "__main__":
    main()
