"""Runs in pyBKT's own environment: fits one log, and prints its predictions for another."""

import json
import sys

import pandas as pd
from pyBKT.models import Model

train, test = (pd.read_csv(path, dtype={"skill_name": str}) for path in sys.argv[1:])
model = Model(seed=0, num_fits=5, parallel=False)
model.fit(data=train, forgets=True)
print(json.dumps(model.predict(data=test).sort_values("order_id")["correct_predictions"].tolist()))
