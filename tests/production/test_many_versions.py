"""Refits pile up, one an hour."""

import asyncio
import threading
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import ClientSession

from kst_core.course import Course
from kst_core.engine.model import Model
from kst_core.parameters import Parameters
from streams.agents.tutor import TutorAgent
from streams.kafka.clients import open_consumer
from streams.local.process import free_port
from streams.ops import models
from streams.registry import catalog, compiled_models, index, journal
from streams.registry.versions import Intent
from streams.replay.tasks import verify
from streams.system import connect
from streams.web.server import serve
from tests.integration.platform import COURSE, answers
from tests.ops.live import quiet


async def refit(live, course="c"):
    parent = live.system.journal.versions.latest[course].number
    parameters = Parameters(skills={"a": {"learn": 0.1 + parent / 1000}})
    intent = Intent(course_id=course, source="refit", parent=parent)
    version = await live.system.catalog.publish(intent, parameters=parameters)
    await live.system.catalog.announce(version, live.partitions)


@pytest.fixture
async def aged(live, monkeypatch):
    """30 refits with answers in between, and an index that ends before the last few."""
    monkeypatch.setattr(index, "RECENT", 3)
    monkeypatch.setattr(journal, "_INDEX_EVERY", 12)
    await live.publish(COURSE | {"id": "other"})
    await models.pin(live.system, "other", True)
    for n in range(30):
        await live.send(answers(20, learners=20, first=20 * n))
        await refit(live)
        await live.system.journal.write_index()
    return live


async def test_a_start_reads_few_versions_and_finds_the_others_when_asked(aged):
    whole = aged.system.journal.versions
    async with (
        connect(aged.deployment.settings) as watcher,
        connect(aged.deployment.settings) as new,
    ):
        ours = new.journal.versions
        assert len(ours.by_number) < 16
        assert (ours.latest, ours.pinned, ours.course_numbers) == (
            whole.latest,
            {"other"},
            whole.course_numbers,
        )
        rolled_back = await models.activate(new, 5, False)
        assert ours.by_number == whole.by_number | {rolled_back.number: rolled_back}
        parameters = await watcher.catalog.parameters(
            await watcher.catalog.version(rolled_back.number)
        )
        assert parameters.skills["a"].learn == pytest.approx(0.104)
        assert watcher.journal.versions.latest["c"] == rolled_back


async def test_a_rebuild_commits_as_it_goes_and_compiles_each_version_once(aged, monkeypatch):
    built = []

    def counting(course, parameters, number, *rest, **options):
        built.append(number)
        return Model(course, parameters, number, *rest, **options)

    monkeypatch.setattr(catalog, "Model", counting)
    await aged.apply()
    assert len(built) == len(set(built)) == 30
    async with connect(aged.deployment.settings) as system:
        assert (await verify(system, quiet)).match


def test_models_stay_within_their_budget_and_a_large_course_pushes_out_no_small_one(monkeypatch):
    kept, small = compiled_models.CompiledModels(), Course(**COURSE)
    large = Course(id="large", skills=[{"id": f"s{n}"} for n in range(500)])
    monkeypatch.setattr(compiled_models, "BUDGET", 400_000)

    def versions():
        return [model.version for course in ("c", "large") for model in kept.of_course(course)]

    for version, course in enumerate([small, large, large, large, small]):
        kept.add(Model(course, version=version), 8)
    assert versions() == [0, 4, 2, 3]
    kept.make_room("large")
    assert versions() == [0, 4, 3]
    monkeypatch.setattr(compiled_models, "BUDGET", 1)
    kept.add(Model(small, version=5), 8)
    assert versions() == [5, 3]


@pytest.mark.slow
async def test_events_and_requests_are_served_while_a_large_version_compiles(live, monkeypatch):
    """Its compiling is held up for as long as it takes to show that."""
    began, may_end = threading.Event(), threading.Event()

    def held_up(course, *rest, **options):
        if len(course.all_items) > 10_000:
            began.set()
            assert may_end.wait(120)
        return Model(course, *rest, **options)

    monkeypatch.setattr(catalog, "Model", held_up)
    before = await live.publish(COURSE | {"id": "large"})
    items = [{"id": f"item number {n}", "skills": ["a"]} for n in range(50_000)]
    large = Course(**COURSE | {"id": "large", "items": items})
    async with worker_in_this_process(live.deployment) as http:

        async def post(event):
            async with http.post("/v1/events", json=event) as reply:
                assert reply.status == 200
                return await reply.json()

        for course_id in "c", "large":
            await post(answers(1)[0] | {"course_id": course_id})
        intent = Intent(course_id="large", source="publish")
        publishing = asyncio.create_task(models.publish(live.system, intent, large))
        try:
            assert await asyncio.to_thread(began.wait, 120)
            await live.send(event | {"course_id": "large"} for event in answers(30))
            for event in answers(30, first=1):
                assert (await post(event))["event_id"] == event["event_id"]
            async with http.get("/v1/courses/large/learners/learner 1/next") as reply:
                assert (await reply.json())["model_version"] == before
            assert not publishing.done()
        finally:
            may_end.set()
        after = (await publishing).number
        event = answers(1, first=99)[0] | {"course_id": "large"}
        assert (await post(event))["model_version"] == after


@asynccontextmanager
async def worker_in_this_process(deployment):
    """Gives a client of its HTTP server."""
    address = f"127.0.0.1:{free_port()}"
    settings = deployment.settings.model_copy(update={"http": address, "http_timeout": 30})
    async with (
        connect(settings) as system,
        open_consumer(settings, group_id=settings.prefix) as consumer,
        serve(tutor := TutorAgent(system, consumer)),
        ClientSession(f"http://{address}") as http,
    ):

        async def process():
            while True:
                await tutor.process(await tutor.fetch())

        async def now_and_then(work):
            while True:
                await work()
                await asyncio.sleep(0.2)

        jobs = asyncio.gather(process(), now_and_then(tutor.keep_up), now_and_then(tutor.announce))
        try:
            yield http
        finally:
            jobs.cancel()
            with suppress(asyncio.CancelledError):
                await jobs
