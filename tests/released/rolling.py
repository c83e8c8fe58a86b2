"""A rolling upgrade from real workers of release 0.1.0, under load. It is not part of `make test`.

    python -m tests.released.rolling CHECKOUT [--learners N] [--events N]

CHECKOUT is a clone at commit 4eb1224, in which `make .venv/installed` has been run.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

from streams.local.process import free_port
from streams.local.servers import worker
from streams.local.stack import local_stack
from tests.faults.load import Load, course
from tests.harness import Deployment, eventually
from tests.released.test_upgrade import as_kept, assert_same, live_keys, published


def upgrade(deployment, checkout, learners, events):
    release = str(checkout.resolve() / ".venv/bin/python"), "-P", "-m", "streams"
    old_env = deployment.env | {"PYTHONPATH": str(checkout.resolve())}

    def old_worker():
        port = free_port()
        log = deployment.folder / f"old-{port}.log"
        return deployment.enter_context(worker(log, port, old_env, release))

    def status():
        return json.loads(deployment.run("status", "--json").stdout)

    def drain():
        eventually(lambda: not status()["lag"]["events"], 600)

    for name in "algebra", "biology":
        untagged = course(name)
        for item in untagged["items"]:
            item.pop("tags", None)
        (path := deployment.folder / "course.json").write_text(json.dumps(untagged))
        subprocess.run([*release, "course", "publish", path], env=old_env, check=True)
    old = [old_worker().wait_ready() for _ in range(2)]
    topic = f"{deployment.prefix}.responses"
    (backlog := Load(deployment.kafka, topic, events, 50_000, learners, seed=1)).run()
    assert not backlog.error
    drain()

    (load := Load(deployment.kafka, topic, 200_000, 1000, learners, seed=2)).start()
    began, applied = time.monotonic(), status()["counts"]["applied"]
    new = deployment.start_worker(wait=False)
    for process in *old, None:
        process = process or old_worker()
        assert eventually(lambda p=process: p.exit_code) == 1
        assert "newer kst-tutor" in process.log_tail(), process.log_tail()
    eventually(lambda: not any(p["lag"]["events"] > 500 for p in status()["partitions"]), 600)
    print(f"{applied:,} events were taken over, {time.monotonic() - began:.0f} s after the start")
    print(new.log.read_text())
    time.sleep(3)
    load.finish()
    drain()
    print(deployment.run("verify").stdout, end="")

    deployment.run("replay", "--to", copy := f"{deployment.prefix}-copy")
    recomputed = {record["id"]: record for record in published(deployment, copy) if as_kept(record)}
    erased = {r["learner_id"] for r in recomputed.values() if r["type"] == "erased"}
    kept = [
        record
        for record in published(deployment)
        if record["type"] == "erased" or record.get("learner_id") not in {None, *erased}
        if as_kept(record)
    ]
    assert {record["id"] for record in kept} == recomputed.keys()
    for record in kept:
        assert_same(recomputed[record["id"]], as_kept(record))
    print(f"{len(recomputed):,} records of both releases are those that a replay gives")

    migrated = live_keys(deployment)
    redis.Redis.from_url(deployment.env["KST_TUTOR_REDIS"]).flushall()
    eventually(lambda: time.sleep(2) or live_keys(deployment) == migrated, 600)
    print("A rebuild gives the same bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--learners", type=int, default=5000)
    parser.add_argument("--events", type=int, default=200_000)
    with TemporaryDirectory() as folder, local_stack(Path(folder)) as stack:
        settings = {"KST_TUTOR_PREFIX": "tutor", "KST_TUTOR_SESSION_TIMEOUT": "3"}
        with Deployment(stack.env | settings, Path(folder)) as deployment:
            upgrade(deployment, **vars(parser.parse_args()))
