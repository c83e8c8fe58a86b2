"""The bias in `learn` from ignoring quitting, and from assuming it. No timings.

python -m tests.benchmarks.quitting
"""

from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from tests.benchmarks.common import Table
from tests.bkt_logs import REFERENCE, STOPPING

FITS = {"--plain": BktOptions(plain=True), "--quit": BktOptions(quit=True), "default": BktOptions()}

if __name__ == "__main__":
    print(f"Fitted learn on 100,000 learners; the truth is {REFERENCE['learn']}")
    table = Table("learners stop", 34, dict.fromkeys(FITS, ".3f"))
    for name, simulate in STOPPING.items():
        log = simulate(100_000)
        fitted = (fit_bkt(*log, options).skills["a"].learn for options in FITS.values())
        table.row(name, *fitted)
