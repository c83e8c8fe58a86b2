"""Runs in pyBKT's own environment: fits a log, and prints CPU times and parameters as JSON."""

import json
import sys
import time

from pyBKT.fit import E_step
from pyBKT.models import Model

assert E_step.__file__.endswith(".so"), "pyBKT was installed without its compiled E-step"
COLUMNS = {"user_id": "learner_id", "skill_name": "skill_id", "order_id": "order"}


class Timed(Model):
    em = 0.0

    def _fit(self, *args, **options):
        began = time.process_time()
        fitted = super()._fit(*args, **options)
        self.em += time.process_time() - began
        return fitted


model = Timed(seed=0, num_fits=5, parallel=False)
began = time.process_time()
model.fit(data_path=sys.argv[1], defaults=COLUMNS)
whole = time.process_time() - began
skills = {
    str(skill): [fit["prior"], fit["learns"][0], fit["guesses"][0], fit["slips"][0]]
    for skill, fit in model.fit_model.items()
}
print(json.dumps({"fit": model.em, "file": whole, "skills": skills}))
