"""Scenarios about CPU and latency."""

from concurrent.futures import ThreadPoolExecutor, wait

from streams.agents.refit_record import lease, read_attempt
from tests.benchmarks.stream import measure
from tests.benchmarks.stream.bench import PEERS, Row, at_most
from tests.benchmarks.stream.measure import LEAD_IN, RATE, drain, median
from tests.benchmarks.stream.workloads import ANSWERS, Workload, generated_course, junyi_course
from tests.harness import eventually

_SHARES = {"copy": 1, "faust": 1 / 40}  # of the workload: some ten seconds each


def worker(bench):
    """100 skills with prerequisites, 500 items, 5,000 learners."""
    yield Row(f"Workload: {len(bench.events):,} answers", bench.workload.mix)
    yield Row(f"Worker, 100 skills, {bench.learners:,} learners", bench.baseline)


def peers(bench):
    """The same answers through the bare copy and Faust, and by turns with Quix Streams."""
    for name in "copy", "faust":
        runs = []
        for _ in range(bench.runs):
            with bench.peer(name, "throughput") as peer:
                runs.append(drain(peer, bench.events[: int(len(bench.events) * _SHARES[name])]))
        yield Row(PEERS[name], f"{median(runs).cpu:.1f} µs, {median(runs).rate:,.0f}/s")
    yield from _beside_quix(bench, "5,000 learners", bench.events)


def crowd(bench):
    """By turns with Quix Streams, on 100,000 learners, so that none answers twice in a batch."""
    events = list(bench.workload.rounds("crowd", 20 * bench.learners, range(3)))
    yield from _beside_quix(bench, "100,000 learners", events)


def _beside_quix(bench, title, events):
    """Taking turns spreads the machine's changes of speed over both."""
    ours, theirs = [], []
    for _ in range(bench.runs):
        with bench.worker(bench.workload) as subject:
            ours.append(drain(subject, events))
        with bench.peer("quix", "throughput") as peer:
            theirs.append(drain(peer, events))
    cost, quix = median(ours), median(theirs)
    yield Row(f"Worker, {title}", cost)
    yield Row(PEERS["quix"], f"{quix.cpu:.1f} µs, {quix.rate:,.0f}/s")
    yield at_most("Worker CPU against Quix Streams", cost.cpu / quix.cpu, 0.5)
    yield at_most("Worker and Redis against Quix Streams", (cost.cpu + cost.redis) / quix.cpu, 0.6)


def junyi(bench):
    """Junyi's 734 skills."""
    if (bench.data / "junyi").is_dir():
        yield from _larger(bench, "Junyi", junyi_course(bench.data))
    else:
        yield Row("Junyi", f"not run: {bench.data} has no junyi folder")


def items(bench):
    """The same 100 skills with 16,000 items."""
    yield from _larger(bench, "16,000 items", generated_course(items_per_skill=160))


def _larger(bench, title, course):
    workload = Workload(course)
    cost = bench.cost(workload, workload.staggered("learner", bench.learners))
    yield Row(f"Workload: {len(course.skills)} skills", workload.mix)
    yield Row(f"Worker, {title}", cost)
    yield at_most(f"{title} against the first course", cost.cpu / bench.baseline.cpu, 3)


def latency(bench):
    """From the intended send to the recommendation's arrival, at 2,000 events/s, by turns."""
    runs = {"copy": [], "quix": [], "worker": []}
    for _ in range(bench.runs):
        for name, own in runs.items():
            with (
                bench.peer(name, "latency") if name in PEERS else bench.worker(bench.workload) as s
            ):
                _latency(bench, s, "warming")  # the broker's compiler takes seconds to settle
                own.append(_latency(bench, s, "timed"))
    found = {name: median(own) for name, own in runs.items()}
    with bench.peer("faust", "latency") as peer:
        found["faust"] = _latency(bench, peer, "timed")
    for name, figure in found.items():
        yield Row(f"Latency, {PEERS.get(name, name)}", figure)
    yield at_most("Worker p50 against Quix Streams", found["worker"].p50 / found["quix"].p50, 1)
    yield at_most("Worker p99 against the copy's", found["worker"].p99 / found["copy"].p99, 3)


def refit(bench):
    """Latency while the worker runs one refit after another, over the main workload's answers."""
    with bench.worker(bench.workload) as subject, ThreadPoolExecutor(1) as pool:
        subject.feed(bench.events)
        subject.process.stop()
        subject.start(KST_TUTOR_REFIT_INTERVAL="0.01")
        # The first one may have to compile, so it is not measured.
        first = eventually(lambda: subject.call(read_attempt(subject.system, "bench")), 900)
        assert first.outcome != "failed", first.error
        measuring, refitting = pool.submit(_latency, bench, subject, "timed"), []
        while wait([measuring], 0.1).not_done:
            refitting.append(subject.redis.exists(lease(subject.system).name))
    share = sum(refitting) / len(refitting)
    yield Row(f"Latency, worker, refitting {share:.0%} of the time", measuring.result())


def _latency(bench, subject, cohort):
    count = LEAD_IN + max(bench.scaled(4 * RATE), RATE)
    return measure.latency(subject, bench.workload.staggered(cohort, count // ANSWERS))
