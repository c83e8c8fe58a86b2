import asyncio
import json
import os
import re
import signal
import subprocess
from contextlib import asynccontextmanager

import pytest

from streams.agents.live_report import read_report
from streams.agents.refit import Refitter, last_refit
from streams.agents.refit_record import lease
from streams.local.process import free_port
from streams.local.servers import redis_server
from streams.registry.versions import Intent, Pin
from streams.system import connect
from tests.harness import eventually
from tests.pupils import COURSE, as_records, pupils


async def attempt(system, wanted=lambda found: True, tick=None):
    """The last attempt, once it is the one that is wanted."""
    async with asyncio.timeout(240):
        while not ((found := await last_refit(system, "c")) and wanted(found)):
            await (tick or asyncio.sleep)(0.05)
    return found


async def report_on(system, **counts):
    """The stored report, once it has these counts."""
    async with asyncio.timeout(240):
        while True:
            stored = await read_report(system, "c")
            if stored and json.loads(stored).items() >= counts.items():
                return stored
            await asyncio.sleep(0.05)


def jobs_of(pid):
    listing = subprocess.run(
        ["ps", "-Aww", "-o", "pid=,ppid=,args="], capture_output=True, text=True
    )
    rows = (line.split(None, 2) for line in listing.stdout.splitlines())
    return [int(job) for job, parent, args in rows if int(parent) == pid and "refit_job" in args]


async def test_a_refit_activates_without_a_restart_and_leaves_out_erased_learners(deployment):
    async with connect(deployment.settings) as system:
        await system.journal.append(Pin(course_id="c", pinned=True))
        first = await system.catalog.publish(Intent(course_id="c", source="publish"), COURSE)
        worker = deployment.start_worker(KST_TUTOR_REFIT_INTERVAL="0.5")
        erasures = [{"type": "erase", "event_id": "x", "learner_id": f"p{n}"} for n in range(10)]
        deployment.send(as_records(pupils(100)) + erasures)
        eventually(lambda: sum(r["type"] == "erased" for r in deployment.read("mastery", 1)) == 10)
        assert (await attempt(system))["outcome"] == "pinned"
        stored = await report_on(system, learners=90, answers=2700)
        report = json.loads(stored)
        assert report["sampled"] is False
        assert report["items"].keys() == {item.id for item in COURSE.all_items}
        assert not re.search(rb"\bp\d+\b", stored)  # the learners' ids

        await system.journal.append(Pin(course_id="c", pinned=False))
        await attempt(system, lambda found: found["outcome"] == "nothing_new")
        await system.journal.catch_up()
        _, refitted = system.journal.versions.of("c")
        summary = refitted.intent.summary
        assert (refitted.intent.source, refitted.intent.parent) == ("refit", first.number)
        assert (summary["learners"], summary["answers"]) == (90, 2700)
        assert summary["log_loss"] < summary["previous_log_loss"]

        deployment.send(as_records(pupils(1, 1, name="late")))
        late = eventually(
            lambda: [r for r in deployment.read("mastery", 1) if r["learner_id"] == "late0"]
        )
        assert late[0]["model_version"] == refitted.number

        [job] = eventually(lambda: jobs_of(worker.pid))  # the new answer brings another attempt
        assert os.getpriority(os.PRIO_PROCESS, job) > os.getpriority(os.PRIO_PROCESS, worker.pid)
        os.kill(job, signal.SIGKILL)
        await attempt(system, lambda found: found["outcome"] == "failed")
        [job] = eventually(lambda: jobs_of(worker.pid))
        assert worker.exit_code is None
        worker.stop(signal.SIGKILL)
        state = ["ps", "-o", "stat=", "-p", str(job)]
        eventually(lambda: subprocess.run(state, capture_output=True).stdout[:1] in (b"", b"Z"))


@asynccontextmanager
async def pinned_course(deployment, interval):
    """Attempts at a pinned course without events keep the schedule and start no process."""
    async with connect(
        deployment.settings.model_copy(update={"refit_interval": interval})
    ) as system:
        await system.journal.append(Pin(course_id="c", pinned=True))
        version = await system.catalog.publish(Intent(course_id="c", source="publish"), COURSE)
        yield system, version.intent.created_at.timestamp()


async def test_refits_keep_their_schedule_across_restarts(deployment):
    async with pinned_course(deployment, 1.0) as (system, published):

        async def restart_and_tick(seconds):
            refitter = Refitter(system)
            await refitter.tick()
            await asyncio.gather(*filter(None, [refitter._round]), asyncio.sleep(seconds))

        first = await attempt(system, tick=restart_and_tick)
        second = await attempt(system, lambda found: found != first, restart_and_tick)
        assert first["at"] >= published + 1 and second["at"] >= first["at"] + 1


@pytest.mark.parametrize("obstacle", [None, "lease", "rebuilding"])
async def test_a_refit_waits_for_another_workers_lease_and_for_a_rebuild(deployment, obstacle):
    async with pinned_course(deployment, 1e-3) as (system, _):
        if obstacle == "lease":
            assert await lease(system).acquire()
        if obstacle == "rebuilding":
            system.journal.note_published(0, 5)
        refitter = Refitter(system)
        await refitter.tick()
        await refitter._round
        assert (await last_refit(system, "c") is None) == bool(obstacle)


async def test_a_course_with_too_many_items_is_not_refitted(deployment, monkeypatch):
    monkeypatch.setattr("kst_core.limits.REFITTED_ITEMS", len(COURSE.all_items) - 1)
    async with connect(deployment.settings.model_copy(update={"refit_interval": 1e-3})) as system:
        await system.catalog.publish(Intent(course_id="c", source="publish"), COURSE)
        refitter = Refitter(system)
        await asyncio.sleep(2e-3)
        await refitter.tick()
        await refitter._round
        assert (await last_refit(system, "c"))["outcome"] == "too_large"


async def test_a_refit_sits_out_an_outage_of_redis(deployment, tmp_path):
    port = free_port()
    deployment.env["KST_TUTOR_REDIS"] = f"redis://127.0.0.1:{port}/0"
    with redis_server(tmp_path / "redis", port) as server:
        server.wait_ready()
        async with pinned_course(deployment, 1e-3) as (system, _):
            server.stop()
            refitter = Refitter(system)
            await refitter.tick()
            await refitter._round
            server.start().wait_ready()
            assert await last_refit(system, "c") is None

            refitter._paused_until = 0
            await refitter.tick()
            await refitter._round
            assert await last_refit(system, "c")
