"""What the pages show of a class, of a course's learners and of one learner."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from kst_core.engine.classes import Row, class_row
from kst_core.engine.history import history
from kst_core.engine.model import Model
from kst_core.engine.reads import standing
from kst_core.state.fields import INFERRED, LOCKED, STRUGGLING
from kst_core.state.ledger import RIGHT, is_counted_answer
from kst_core.state.timeline import timeline
from streams import reads
from streams.store.keys import state_field
from streams.system import System
from streams.web.reader import Reader

_QUESTIONS = 20
_CURVE_POINTS = 300
_LATEST_ANSWERS = 50


async def survey(system: System, model: Model, learners: list[str]) -> dict[str, Any]:
    """For each skill, the share who know it and BKT's mean; and who needs help."""
    known, mastery = np.zeros((2, len(model.layout.skill_ids)))
    phases, struggling, now = Counter[str](), [], datetime.now(UTC)
    async for learner, state in _states(system, model, learners):
        _, phase, skills, _ = standing(model, learner, state, now)
        known += skills["status"] >= INFERRED
        mastery += skills["mastery"]
        phases[phase] += 1
        if phase == "blocked" or STRUGGLING in skills["status"]:
            struggling.append(class_row(model, learner, state, now).member)
    return {
        "sample": phases.total(),
        "known": (known / max(phases.total(), 1)).round(3).tolist(),
        "mastery": (mastery / max(phases.total(), 1)).round(3).tolist(),
        "phases": phases,
        "struggling": struggling,
    }


async def rows_of(system: System, model: Model, learners: list[str]) -> list[Row]:
    now, states = datetime.now(UTC), _states(system, model, learners)
    return [class_row(model, learner, state, now) async for learner, state in states]


async def _states(
    system: System, model: Model, learners: list[str]
) -> AsyncIterator[tuple[str, bytes]]:
    await reads.require_current(system)
    homes = defaultdict[int, list[str]](list)
    for learner in learners:
        homes[reads.home_of(system, learner)].append(learner)
    for partition, own in homes.items():
        fields = [state_field(model.id, learner) for learner in own]
        key = system.store.keys(partition).states
        states = await system.store.redis.execute_command("HMGET", key, *fields)
        for learner, state in zip(own, states, strict=True):
            if state:  # or else erased since the census
                yield learner, state
            await asyncio.sleep(0)  # the stream goes first


def grid_row(model: Model, row: Row) -> dict[str, Any]:
    """The member, with a digit for the status of each of the model's skills."""
    statuses, skill_ids = row.statuses, model.layout.skill_ids
    if row.skill_ids != skill_ids:  # a new edition has not reached the learner's partition
        own = dict(zip(row.skill_ids, statuses.tolist(), strict=True))
        statuses = np.array([own.get(skill, LOCKED) for skill in skill_ids], np.uint8)
    return {**row.member, "statuses": (statuses + ord("0")).tobytes().decode()}


async def hardest_questions(
    system: System, model: Model, learners: list[str]
) -> list[dict[str, Any]]:
    """The items that most of these learners missed the first time that they answered them."""
    asked, missed = Counter[int](), Counter[int]()
    for learner in learners:
        rows = timeline((await reads.ledger_of(system, model, learner)).rows).rows
        rows = rows[is_counted_answer(rows)]
        items, first = np.unique(rows["item"], return_index=True)
        asked.update(items.tolist())
        missed.update(items[rows["flags"][first] & RIGHT == 0].tolist())
    layout, questions = model.layout, []
    for number in sorted(missed, key=lambda n: (-missed[n], asked[n], n))[:_QUESTIONS]:
        item, right = layout.items[layout.numbering.item_at[number]], asked[number] - missed[number]
        questions.append(
            {"item_id": item.id, "skills": item.skills, "learners": asked[number], "right": right}
        )
    return questions


async def progress(reader: Reader, model: Model, learner: str) -> dict[str, Any]:
    """Skills known over time, at evenly spaced events, and the latest answers, newest first."""
    ledger = await reads.ledger_of(reader.system, model, learner)
    moments = await reader.compute(lambda: history(model, learner, ledger))
    answers = [moment for moment in moments if moment["type"] == "response"]
    places = np.linspace(0, len(moments) - 1, min(len(moments), _CURVE_POINTS)).round()
    points = (moments[int(place)] for place in places)
    return {
        "answers": len(answers),
        "latest": answers[-_LATEST_ANSWERS:][::-1],
        "curve": [{"time": point["occurred_at"], "known": point["known"]} for point in points],
    }
