"""The report on a course's experiment, from a bounded sample of its learners' ledgers."""

from itertools import pairwise
from typing import NamedTuple

from kst_core.engine.model import Model
from kst_core.progress import Progress
from kst_core.reports.experiment import ArmTotals, ExperimentReport, experiment_of
from kst_core.reports.outcomes import Subject, seq_before_arm
from kst_core.state.codec import header_reader
from streams import reads
from streams.registry.versions import Version
from streams.sampling import LearnerSample
from streams.system import System

_read_seq = header_reader("seq")


class LiveExperimentReport(ExperimentReport):
    """`began_in` is the version that introduced the experiment, and `began_at` its time."""

    model_version: int
    began_in: int
    began_at: str
    sampled: bool


async def experiment_report(
    system: System, course_id: str, most_events: int, report: Progress
) -> LiveExperimentReport:
    model = await system.catalog.model(await reads.latest_version(system, course_id))
    totals = ArmTotals(model)
    await reads.require_current(system)
    sample, done = await _sample(system, model, most_events), 0
    for partition in range(system.store.origin.homes):
        own = {who: kept for who, kept in sample.learners.items() if kept.partition == partition}
        sizes = {who: kept.seq for who, kept in own.items()}
        async for learner_id, ledger in system.store.ledgers(partition, sizes, model.number):
            totals.add(Subject(learner_id, ledger, own[learner_id].seq_before_arm))
            report(done := done + 1, len(sample.learners))
    await reads.require_current(system)  # an emptied Redis would have shown nobody

    found = totals.report()
    first, changed = await _beginning(system, model)
    if changed is not None:
        found["warnings"].append(
            f"The arms were changed in version {changed}, so the figures mix the old with the "
            "new. For a clean comparison, give the experiment a new id."
        )
    return LiveExperimentReport(
        **found,
        model_version=model.version,
        began_in=first.number,
        began_at=first.intent.created_at.isoformat(timespec="seconds"),
        sampled=sample.full,
    )


class _Sampled(NamedTuple):
    partition: int
    seq_before_arm: int
    seq: int


async def _sample(system: System, model: Model, room: int) -> LearnerSample[_Sampled]:
    """A partition is itself a random share of learners, so a full sample needs no more."""
    sample = LearnerSample[_Sampled](room)
    for partition in range(system.store.origin.homes):
        async for states in system.store.scan_states(partition):
            for (course_id, learner_id), state in states.items():
                if course_id != model.id or not sample.admits(learner_id):
                    continue
                if (before := seq_before_arm(model, learner_id, state)) is not None:
                    [seq] = _read_seq(state)
                    events = min(seq, sample.most_events_each)
                    sample.keep(learner_id, _Sampled(partition, before, seq), events)
                    sample.thin()
        if sample.full:
            break
    return sample


async def _beginning(system: System, model: Model) -> tuple[Version, int | None]:
    """The first version with the experiment's id, and the last that changed its arms."""
    wanted, found, read = experiment_of(model.course), [], set()
    for version in system.journal.versions.of(model.id):
        if version.number <= model.version and version.course_from not in read:
            read.add(version.course_from)
            experiment = (await system.catalog.course(version)).experiment
            if experiment and experiment.id == wanted.id:
                found.append((version, experiment))
    changed = None
    for (_, earlier), (version, later) in pairwise(found):
        changed = version.number if later != earlier else changed
    return found[0][0], changed
