"""Whole scripts, timed from the interpreter's start to its exit."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.measure import Figures, settings, table, timed
from benchmarks.workloads import Workload

SCRIPTS = {
    "bayesglm": """
import pandas as pd, bayesglm as bg
print(bg.fit({formula!r}, pd.read_csv({file!r}), draws={draws}, seed=1).summary())
""",
    "Bambi": """
import pandas as pd, arviz as az, bambi as bmb
model = bmb.Model({formula!r}, pd.read_csv({file!r}))
idata = model.fit({draws}, tune=400, chains=4, inference_method="nutpie", random_seed=1, progressbar=False)
print(az.summary(idata))
""",
    "imports alone": "import pandas, formulaic, xarray, arviz_stats.base",
}


def script(workload: Workload, name: str) -> Figures:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table(workload).to_csv(file.name, index=False)
        source = SCRIPTS[name].format(formula=workload.formula, file=file.name, draws=settings.draws)
        call = partial(subprocess.run, [sys.executable, "-c", source], env=environment, check=True)
        return {"seconds": timed(call, warm_up=call)[0]}
