"""The BKT fit beside compiled serial pyBKT, five starts each. With --large, 50 million answers
from CSV with ISO times. With --items, only the log of 15,000 items.
With --timed, the whole default fit of 5 million answers that have times.

python -m tests.benchmarks.fit [--items | --large | --timed]
"""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from platformdirs import user_cache_path

from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from kst_core.course import Course, Skill
from kst_core.durations import DAY
from kst_core.files.logs import read_log
from kst_core.files.logs.write import write_log
from kst_core.parameters import Parameters, SkillParameters
from kst_core.simulate.logs import Plan, simulate_log
from tests.benchmarks.common import DATA, Table, cpu, python
from tests.bkt_oracle import log_likelihoods

PEER = user_cache_path("kst-tutor") / "peers" / "pybkt"
REAL = {
    "forget_se": (
        "forget_se/forget_se.csv",
        {"user_id": "learner_id", "sequence_id": "skill_id", "log_id": "order"},
    ),
    "spanish": ("spanish/responses.csv", {}),
}
ISO = "%Y-%m-%dT%H:%M:%SZ"
LIKE_PYBKT = BktOptions(plain=True, starts=5, pooling=0)


def install_peer():
    interpreter = PEER / "bin" / "python"
    if not list(PEER.glob("lib/*/site-packages/pyBKT/fit/E_step*.so")):
        print("Building pyBKT", file=sys.stderr)
        pip = [interpreter, "-m", "pip", "install", "--quiet"]
        tools = "numpy==2.4.6 pandas scikit-learn==1.7.2 requests setuptools wheel"
        build = "--no-binary pybkt --no-build-isolation --no-deps pybkt==1.4.3"
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        for arguments in tools, build:
            subprocess.run([*pip, *arguments.split()], check=True)
    return interpreter


def simulate(answers, path):
    """50 skills with parameters of their own, and 20 answers to each from every learner."""
    random = np.random.default_rng(0)
    ranges = {"init": (0.1, 0.6), "learn": (0.03, 0.3), "guess": (0.1, 0.35), "slip": (0.05, 0.2)}
    skills = {
        f"s{n}": SkillParameters(**{name: random.uniform(*span) for name, span in ranges.items()})
        for n in range(50)
    }
    course = Course(id="simulated", skills=[Skill(id=name) for name in skills])
    plan = Plan(learners=answers // 1000, length=20)
    write_log(course, simulate_log(course, Parameters(skills=skills), plan), path)
    return path


def simulate_items(path):
    """The shape of a platform's export: 220,000 answers to 15,000 items of 150 skills, with a few
    skills and learners that have most of them."""
    random, blocks = np.random.default_rng(0), []
    init, learn, guess, slip = random.uniform(
        (0.1, 0.03, 0.1, 0.05), (0.7, 0.3, 0.35, 0.2), (150, 4)
    ).T
    popularity, activity = (random.lognormal(0, spread, n) for spread, n in ((0.8, 150), (1, 4000)))
    learners = random.choice(4000, 22_000, p=activity / activity.sum())
    skills = random.choice(150, 22_000, p=popularity / popularity.sum())
    for learner, skill in dict.fromkeys(zip(learners, skills, strict=True)):
        size = random.geometric(0.092)
        known = random.random() < init[skill]
        known = known | (np.arange(size) >= random.geometric(learn[skill]))
        right = random.random(size) < np.where(known, 1 - slip[skill], guess[skill])
        item = skill * 106 + random.integers(106, size=size)
        blocks.append(np.column_stack([[70_000 + learner] * size, item, [skill] * size, right]))
    rows = pl.DataFrame(np.vstack(blocks), ["learner_id", "item_id", "skill_id", "correct"])
    rows.write_parquet(path)
    return path


def prepare(folder):
    """Each log as a CSV file that both programs read the same way."""
    sources = {"15,000 items": (simulate_items(folder / "items.parquet"), {})}
    if "--items" not in sys.argv:
        sources |= {name: (DATA / file, new) for name, (file, new) in REAL.items() if DATA.is_dir()}
        for name, answers in ("simulated 0.5M", 500_000), ("simulated 5M", 5_000_000):
            sources[name] = simulate(answers, folder / f"{answers}.parquet"), {}
    for name, (file, renamed) in sources.items():
        rows = (pl.read_csv if file.suffix == ".csv" else pl.read_parquet)(file).rename(renamed)
        rows.select(
            "learner_id",
            *["item_id"] * name.endswith("items"),
            skill_id=pl.format("s{}", "skill_id"),
            correct=(pl.col("correct") >= 1).cast(int),
            order=pl.col("order").rank("ordinal") if "order" in rows else pl.int_range(pl.len()),
        ).write_csv(folder / f"{name}.csv")
        yield name, folder / f"{name}.csv"


def load(path, with_items=False):
    """As `fit --plain` does, or as a fit does that tells the items apart."""
    log = read_log(path) if with_items else read_log(path).without_items()
    course = log.course()
    return course, log.answers(course)


def compare(table, name, path, interpreter):
    script = Path(__file__).with_name("pybkt_peer.py")
    with (report := path.with_suffix(".json")).open("w") as file:
        process = python("-W", "ignore", script, path, stdout=file, interpreter=interpreter)
    peer = json.loads(report.read_text())
    command = run("fit", path, "--plain", "--starts", 5, "--pooling", 0, "-o", report)
    reading, (course, answers) = cpu(lambda: load(path))
    fitting, fitted = cpu(lambda: fit_bkt(course, answers, LIKE_PYBKT))
    default, _ = cpu(lambda: fit_bkt(course, answers))

    ours = {skill: [p.init, p.learn, p.guess, p.slip] for skill, p in fitted.skills.items()}
    inside = [skill for skill, p in peer["skills"].items() if max(p[2:]) <= 0.5]
    leads = log_likelihoods(course, answers, {skill: ours[skill] for skill in inside})
    leads -= log_likelihoods(course, answers, {skill: peer["skills"][skill] for skill in inside})
    pairs = (fitting, peer["fit"]), (reading + fitting, peer["file"]), (command.cpu, process.cpu)
    times = [cell for mine, theirs in pairs for cell in (mine, theirs, theirs / mine)]
    share = f"{len(inside)}/{len(ours)}"
    table.row(name, len(answers), *times, default, share, leads.sum(), leads.min())
    if name.endswith("items"):
        whole, _ = cpu(lambda: fit_bkt(*load(path, with_items=True), LIKE_PYBKT))
        from_file = whole, peer["file"], peer["file"] / whole
        table.row("  all in course", *[None] * 4, *from_file, *[None] * 7)


def run(*arguments):
    return python("-m", "streams", *arguments, stderr=subprocess.DEVNULL)


def beside_pybkt(folder):
    interpreter, tiny = install_peer(), simulate(1000, folder / "tiny.csv")
    fit_bkt(*load(tiny))
    columns = {"answers": ",", "fit": ".3f", "pyBKT": ".2f", "times less": ".0f"}
    columns |= {"from file": ".3f", "pyBKT's": ".2f", "times less ": ".1f", "process": ".2f"}
    columns |= {"its": ".2f", " times less": ".1f", "default": ".3f"}
    table = Table("CPU seconds", 15, columns | {"skills": "", "lead": "+.2f", "least": "+.3f"})
    for name, path in prepare(folder):
        compare(table, name, path, interpreter)
    print("pyBKT's fit is its EM alone. `default` is our fit with default options.")
    print("`from file` reads the log, builds its course and fits. `process` adds start-up.")
    print("The log-likelihood lead is over the skills where pyBKT keeps")
    print("guess and slip within our bounds of 0.5; `least` is that of our worst skill.")
    starts = [run("fit", tiny, "--plain", "-o", folder / "tiny.json") for _ in range(4)][1:]
    clock, seconds, _ = np.median(starts, axis=0)
    print(f"Start-up, as `fit --plain` on 1,000 answers: {clock:.2f} s, {seconds:.2f} s CPU")


def simulate_with_times(answers, path):
    """Learners answer side by side as on a platform, each once a minute."""
    rows = pl.scan_parquet(simulate(answers, path.with_suffix(".parquet")))
    minute = pl.int_range(pl.len()) % 1000
    time = pl.datetime(2027, 1, 1) + pl.duration(
        seconds=60 * minute + pl.int_range(pl.len()) // 1000 % 60
    )
    rows = rows.with_columns(pl.col(pl.String).cast(pl.Categorical), occurred_at=time)
    rows.sort("occurred_at").sink_csv(path, datetime_format=ISO)


def at_scale(folder):
    output, log = folder / "parameters.json", folder / "log.csv"
    run("fit", simulate(1000, folder / "tiny.csv"), "--plain", "-o", output)
    columns = {"answers": ",", "clock s": ".1f", "CPU s": ".1f", "GB": ".2f", "µs/answer": ".2f"}
    table = Table("fit --plain", 16, columns)
    for answers in 5_000_000, 50_000_000:
        # In a process of its own: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(simulate_with_times, answers, log).result()
        for name, path in ("CSV, ISO times", log), ("Parquet", log.with_suffix(".parquet")):
            clock, seconds, memory = run("fit", path, "--plain", "-o", output)
            table.row(name, answers, clock, seconds, memory / 1e9, seconds / answers * 1e6)


def simulate_timed(learners, path):
    """100 skills in ten chains, with 1,000 items. Each learner gives 250 answers in sessions of
    about 20, a few days apart, and forgets in between. Returns the course's file."""
    random, shape = np.random.default_rng(0), (learners, 250)
    new_session = random.random(shape) < 0.05
    waits = np.where(new_session, random.exponential(3 * DAY, shape), random.uniform(5, 60, shape))
    times = 1.8e9 + waits.cumsum(axis=1)
    skill = (np.arange(250) // 3 + random.integers(18, size=shape)) % 100
    item = 10 * skill + random.integers(10, size=shape)
    odds = random.normal(size=(learners, 1)) - random.normal(size=1000)[item]
    practice, last = np.zeros((2, learners, 100))
    for n in range(250):
        at = np.arange(learners), skill[:, n]
        practice[at] /= np.sqrt(1 + (times[:, n] - last[at]) / DAY)
        odds[:, n] += np.log1p(2 * practice[at])
        practice[at], last[at] = practice[at] + 1, times[:, n]
    columns = {
        "learner_id": np.arange(learners).repeat(250),
        "item_id": item.ravel(),
        "correct": (random.logistic(size=shape) < odds).ravel() * 1,
        "occurred_at": times.ravel().astype("datetime64[s]").astype("datetime64[ms]"),
    }
    pl.DataFrame(columns).write_csv(path, datetime_format=ISO)
    skills = [{"id": str(n), "requires": [str(n - 10)] * (n >= 10)} for n in range(100)]
    items = [{"id": str(n), "skills": [str(n // 10)]} for n in range(1000)]
    course = path.with_suffix(".json")
    course.write_text(json.dumps({"id": "timed", "skills": skills, "items": items}))
    return course


def with_times(folder):
    """BKT, the layer with its trees, the memory and the KST model, from a CSV file."""
    log, output = folder / "log.csv", folder / "parameters.json"
    table = Table("command", 12, {"answers": ",", "clock s": ".1f", "CPU s": ".1f", "GB": ".2f"})
    for learners in 100, 20_000:  # the first compiles the kernels
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            course = pool.submit(simulate_timed, learners, log).result()
        clock, seconds, memory = run("fit", log, "--course", course, "-o", output)
        table.row("fit", 250 * learners, clock, seconds, memory / 1e9)
    print(len(json.loads(output.read_text())["predictor"].get("trees", ())), "trees")


if __name__ == "__main__":
    chosen = at_scale if "--large" in sys.argv else beside_pybkt
    with TemporaryDirectory() as scratch:
        (with_times if "--timed" in sys.argv else chosen)(Path(scratch))
