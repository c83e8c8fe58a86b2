"""One refit of one course, as a process of its own: read the history, report, fit and publish.

The worker writes its settings and the course's id to standard input, and reads an `Attempt` from
standard output. It gets none if the job has to wait for Kafka or Redis.
"""

import asyncio
import logging
from datetime import UTC, datetime
from hashlib import blake2b

import uvloop

from kst_core.answers import Answers
from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.fit import options_of
from kst_core.parameters import Parameters
from kst_core.refit import refit
from kst_core.reports.course import abridged, course_report
from streams.agents import child
from streams.agents.live_report import REPORT_BYTES, LiveReport, drop_report, write_report
from streams.agents.refit_record import Attempt, read_attempt
from streams.agents.refit_sample import Sample
from streams.reads import Rebuilding, require_current
from streams.registry.versions import Intent
from streams.settings import Settings
from streams.system import OUTAGES, System, connect

log = logging.getLogger("streams.agents.refit_job")


async def attempt_refit(system: System, course_id: str) -> Attempt:
    catalog, versions = system.catalog, system.journal.versions
    parent, pinned = versions.latest[course_id], course_id in versions.pinned
    course, active = await catalog.course(parent), await catalog.parameters(parent)
    sample = Sample(course, versions.course_numbers[course_id], await catalog.inventory(parent))
    await require_current(system)
    answers = await sample.read(system.store)
    await require_current(system)  # Redis may have lost its data during the scan

    await _keep_report(system, course, active, answers, sample.full)
    if pinned:
        return Attempt(outcome="pinned")

    judged = _digest(answers, parent.number)
    last = await read_attempt(system, course_id)
    if last and last.judged == judged:
        return last.repeated()
    outcome, parameters, summary = await asyncio.to_thread(refit, course, active, answers)
    figures = summary.model_dump()
    if outcome != "better":
        return Attempt(outcome=outcome, judged=judged, **figures)

    intent = Intent(course_id=course_id, source="refit", parent=parent.number, summary=figures)
    version = await catalog.publish(intent, parameters=parameters)
    if version is None:
        return Attempt(
            outcome="pinned" if course_id in versions.pinned else "superseded", **figures
        )
    judged = _digest(answers, version.number)
    return Attempt(outcome="activated", version=version.number, judged=judged, **figures)


async def _keep_report(
    system: System, course: Course, active: Parameters, answers: Answers, sampled: bool
) -> None:
    """A report that fails leaves the last one in place, and does not hold up the refit."""
    if not len(answers):
        await drop_report(system, course.id)
        return
    # The report shows only skills' own parameters, which the finer passes of a fit do not need.
    by_skill = {
        "plain": False,
        "learn_by": "skill",
        "guess_slip_by": "skill",
        "init_by_group": False,
    }
    options = options_of(active).model_copy(update=by_skill)
    try:
        report = await asyncio.to_thread(course_report, course, answers, options)
    except Exception:
        log.exception("the report on %s failed", course.id)
        return
    short = abridged(report, REPORT_BYTES)
    await write_report(system, LiveReport(**short, created_at=datetime.now(UTC), sampled=sampled))


def _digest(answers: Answers, version: int) -> str:
    digest = blake2b(str(version).encode(), digest_size=16)
    for column in answers.learner, answers.item, answers.correct:
        digest.update(column.data)
    return digest.hexdigest()


async def _run(settings: Settings, course_id: str) -> Attempt | None:
    try:
        async with connect(settings) as system:
            return await attempt_refit(system, course_id)
    except (Rebuilding, *OUTAGES) as error:
        log.warning("the refit of %s has to wait: %r", course_id, error)
        return None
    except Exception as error:
        log.exception("the refit of %s failed", course_id)
        # Only our own messages are sure to quote no learner's id.
        cause = str(error) if isinstance(error, TutorError) else type(error).__name__
        return Attempt(outcome="failed", error=cause)


def main() -> None:
    settings, course_id = child.receive()
    if attempt := uvloop.run(_run(settings, course_id)):
        print(attempt.model_dump_json())


if __name__ == "__main__":
    main()
