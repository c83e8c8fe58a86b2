"""Faults under load, then the check. The long form: `python -m tests.faults.suite`."""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from streams.local.stack import local_stack
from tests.faults import purge
from tests.faults.checker import check
from tests.faults.load import Load
from tests.faults.rig import Rig
from tests.faults.worker import STEPS
from tests.harness import Deployment

LOSSES = "killed", "frozen"
ONCE = [(Rig.add_partition,), (Rig.publish_everything_again,)]
REPEATABLE = [
    *((Rig.kill_at, step) for step in STEPS),
    (Rig.freeze_at, "published"),
    (Rig.leave_and_join,),
    (Rig.activate_two_at_once,),
    (Rig.restart_broker,),
    (Rig.restart_redis,),
    (Rig.roll_back_redis,),
    (Rig.flush_redis,),
    (Rig.purge,),
    (Rig.reset_group_offsets, "earliest"),
    (Rig.reset_group_offsets, "latest"),
]
REPLICATED = [
    *((lose, how) for lose in (Rig.lose_broker, Rig.lose_redis_primary) for how in LOSSES),
    (Rig.fill_redis,),
]
PURGES = [*((Rig.kill_purge_at, step) for step in purge.STEPS), (Rig.freeze_purge_at, "copying")]


@contextmanager
def rigged(stack, folder, workers=3, **env):
    env = {
        "KST_TUTOR_PREFIX": f"faults{random.SystemRandom().getrandbits(32)}",
        "KST_TUTOR_PARTITIONS": "6",
        "KST_TUTOR_SESSION_TIMEOUT": "3",
    } | env
    with Deployment(stack.env | env, folder) as deployment:
        yield Rig(stack, deployment, workers)


def run(rig, faults, rate, learners, at_least=0, seed=0, purged=True):
    """Inject the faults one by one, each once the last has been survived.

    If `purged`, the check is of a Redis that was rebuilt from the archive of a last purge.
    """
    load = Load(rig.deployment.kafka, rig.topic, 5_000_000, rate, learners, seed)
    load.start()
    try:
        rig.await_progress()
        for fault, *arguments in faults:
            began = time.monotonic()
            fault(rig, *arguments)
            rig.servers.await_health()
            rig.await_progress()
            took = f"{time.monotonic() - began:5.1f} s, {load.sent:9,} events"
            print(f"{took}: {fault.__name__}", *arguments, file=sys.stderr, flush=True)
            if rig.stalls:
                break
        while load.sent < at_least and load.is_alive():
            time.sleep(0.2)
    finally:
        load.finish()
    for course_id in "algebra", "biology":
        rig.deployment.run("model", "pin", course_id)
    rig.drain()
    if purged:
        rig.purge()
        rig.flush_redis()
        rig.drain()
    rig.stop_workers()
    verdict, totals = check(rig.deployment, rig.servers.primary, rig.homes, load.delivered)
    verdict.stalls = rig.stalls
    return verdict, totals | {"events": load.sent, "aborted transactions": load.aborted}


def long_form():
    faults = [
        *REPEATABLE * 2,
        *REPLICATED * 3,
        *PURGES,
        *ONCE,
        *((Rig.freeze_at, step) for step in STEPS),
    ]
    random.Random(1).shuffle(faults)
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder), brokers=3) as stack,
        rigged(stack, Path(folder), KST_TUTOR_REFIT_INTERVAL="60") as rig,
    ):
        verdict, totals = run(rig, faults, rate=1000, learners=20_000, at_least=1_000_000)
    print(f"{len(faults)} faults: {verdict}\n{totals}")
    return any(vars(verdict).values())


if __name__ == "__main__":
    sys.exit(long_form())
