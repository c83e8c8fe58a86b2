"""How long a killed worker's learners wait, with default settings."""

import signal
import statistics
import tempfile
import time
from pathlib import Path

from streams.local.stack import local_stack
from tests.faults.load import Load
from tests.faults.suite import rigged

RUNS = 5


def main():
    waits = []
    with (
        tempfile.TemporaryDirectory() as folder,
        local_stack(Path(folder)) as stack,
        rigged(stack, Path(folder), KST_TUTOR_SESSION_TIMEOUT="") as rig,
    ):
        load = Load(rig.deployment.kafka, rig.topic, 500_000, 1000, 5000, seed=0)
        load.start()
        for run in range(RUNS):
            time.sleep(3 + run / RUNS)  # at another point between heartbeats each time
            rig.workers.pop(0).stop(signal.SIGKILL)
            killed = time.monotonic()
            rig.await_progress()
            waits.append(time.monotonic() - killed)
            rig.join()
        load.finish()
    print(f"served again after {statistics.median(waits):.1f} s, at most {max(waits):.1f} s")
    print("target: 15 s")


if __name__ == "__main__":
    main()
