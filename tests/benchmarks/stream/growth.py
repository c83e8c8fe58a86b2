"""Scenarios about what happens as learners, histories and backlogs grow."""

from itertools import pairwise

import numpy as np

from tests.benchmarks.stream.bench import Row, at_most
from tests.benchmarks.stream.measure import Cost, drain, median, reading
from tests.benchmarks.stream.workloads import encode, generated_course, random_answers


def million(bench):
    """A backlog of five answers from each of 1,000,000 learners: CPU, and the worker's memory."""
    workload, learners = bench.workload, bench.scaled(1_000_000)
    with bench.unstarted(workload.course, workload.parameters) as worker:
        worker.load(workload.rounds("learner", learners, range(5)))
        worker.start()
        readings, resident = [], []
        for done in worker.watch(worker.applied, every=0.5 * min(bench.scale, 1)):
            if done:
                readings.append(reading(worker, done))
                resident.append(worker.megabytes("VmRSS"))
        peak = worker.megabytes("VmHWM")
    edges = np.linspace(0.6 * len(readings), len(readings) - 1, bench.runs + 1).astype(int)
    many = median([Cost.between(readings[a], readings[b]) for a, b in pairwise(edges)])

    runs = []
    with bench.worker(workload) as worker:  # learners who are as far along: in the assessment
        for run in range(bench.runs):
            worker.feed(workload.rounds(f"run{run}", bench.learners, range(1)))
            runs.append(drain(worker, workload.rounds(f"run{run}", bench.learners, range(1, 8))))
    few = median(runs)
    yield Row(f"Worker, {learners:,} learners, answers 4 and 5", many)
    yield Row(f"Worker, {bench.learners:,} learners, answers 2 to 8", few)
    yield from _within("Many learners against few", many, few)

    _, early, _, late = (part.mean() for part in np.array_split(resident, 4))
    yield Row(
        f"Worker memory, backlog of {5 * learners:,}",
        f"peak {peak:.0f} MB; 2nd quarter {early:.0f}, 4th {late:.0f}",
        "under 500 MB, flat to 10%",
        peak < 500 and late < 1.1 * early,
    )


def veteran(bench):
    """A learner's 10,000th answer against the 10th, in practice and in batches of one shape."""
    course = generated_course(items_per_skill=5, assessment={"max_questions": 0})
    veterans, depth = [f"veteran-{n}" for n in range(50)], bench.scaled(10_000)
    early, late = [], []
    with bench.unstarted(course) as worker:
        worker.start()
        worker.feed(random_answers(course, veterans, range(depth)))
        for burst in range(7 * bench.runs):
            novices = [f"novice-{burst}-{n}" for n in range(len(veterans))]
            early.append(drain(worker, random_answers(course, novices, range(20))))
            numbers = range(depth + 20 * burst, depth + 20 * (burst + 1))
            late.append(drain(worker, random_answers(course, veterans, numbers)))
    early, late = median(early), median(late)
    yield Row("Worker, answers 1 to 20", early)
    yield Row(f"Worker, answers past {depth:,}", late)
    yield from _within("Late answers against early", late, early)


def redis(bench):
    """Redis memory at its worst for 100 skills: learners who have answered on every one."""
    course = bench.workload.course
    learners = [f"learner-{n}" for n in range(max(bench.scaled(300), 100))]
    items = [item.id for item in course.all_items[::5]]
    with bench.unstarted(course, bench.workload.parameters) as worker:

        def size_after(events):
            worker.load(events)
            worker.wait(worker.applied)
            return worker.sent, worker.redis_bytes()

        worker.start()
        tour = (encode(who, n, q, n % 3) for n, q in enumerate(items) for who in learners)
        answers, size = size_after(tour)
        # Histories of many lengths, so that the figure owes nothing to where a page ends.
        more_answers, more_size = size_after(
            event
            for n, who in enumerate(learners)
            for event in random_answers(course, [who], range(100, 200 + 600 * n // len(learners)))
        )
    per_answer = (more_size - size) / (more_answers - answers)
    per_learner = (size - per_answer * answers) / len(learners)
    yield Row("Redis, each learner", f"{per_learner:.0f} B", "at most 4 kB", per_learner <= 4000)
    yield Row("Redis, each answer", f"{per_answer:.1f} B")


def _within(title, large, small):
    yield at_most(f"{title}, worker", large.cpu / small.cpu, 1.5)
    together = (large.cpu + large.redis) / (small.cpu + small.redis)
    yield at_most(f"{title}, with Redis", together, 1.5)
