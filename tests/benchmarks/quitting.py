"""The bias in `learn` from ignoring quitting, and from assuming it. No timings.

python -m tests.benchmarks.quitting
"""

from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from tests.bkt_logs import REFERENCE, STOPPING

FITS = {"--plain": BktOptions(plain=True), "--quit": BktOptions(quit=True), "default": BktOptions()}

if __name__ == "__main__":
    print(f"Fitted learn on 100,000 learners; the truth is {REFERENCE['learn']}")
    print(f"{'learners stop':34}" + "".join(f"{name:>9}" for name in FITS))
    for name, simulate in STOPPING.items():
        log = simulate(100_000)
        fitted = (fit_bkt(*log, options).skills["a"].learn for options in FITS.values())
        print(f"{name:34}" + "".join(f"{learn:9.3f}" for learn in fitted))
