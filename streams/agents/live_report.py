"""The course report that the last refit left in Redis."""

from datetime import datetime

import orjson

from kst_core.reports.course import CourseReport
from streams.system import System

REPORT_BYTES = 2_000_000


class LiveReport(CourseReport):
    """The report on the answers that a refit read, abridged if it is large.

    Attributes:
        sampled: whether the course has more learners than the refit could read.
    """

    created_at: datetime
    sampled: bool


async def read_report(system: System, course_id: str) -> bytes | None:
    """A `LiveReport` as JSON, which is served without being parsed."""
    stored: bytes | None = await system.store.redis.execute_command(
        "HGET", _reports(system), course_id
    )
    return stored


async def write_report(system: System, report: LiveReport) -> None:
    stored = orjson.dumps(report, option=orjson.OPT_UTC_Z)
    await system.store.redis.execute_command("HSET", _reports(system), report["course_id"], stored)


async def drop_report(system: System, course_id: str) -> None:
    await system.store.redis.execute_command("HDEL", _reports(system), course_id)


def _reports(system: System) -> str:
    return f"{system.settings.prefix}:refit:reports"
