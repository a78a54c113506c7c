"""rstanarm, MCMCpack and glmnet, driven through a pipe so that they are timed by the same code as the rest."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measure
from benchmarks.measure import CHAINS, CORES, Figures, settings, table, timed
from benchmarks.python_peers import WARM_UP_DRAWS, standardised
from benchmarks.workloads import Workload


class R:
    """A running r_peers.R, which ends when this process does."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        command = ["Rscript", str(Path(__file__).with_suffix(".R").resolve())]
        self.process = subprocess.Popen(
            command, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def call(self, function: str, **arguments: Any) -> None:
        print(json.dumps({"name": function, "arguments": arguments}), file=self.process.stdin)
        if "<done>\n" not in self.process.stdout:
            raise RuntimeError(f"R stopped in {function}")

    def fetch(self, function: str) -> np.ndarray:
        """The values of the R array that `function` makes of the last fit, its first index varying fastest."""
        self.call("export", name=function)
        return np.fromfile(self.folder / "export.bin")


FAMILIES = {"bernoulli": "binomial", "negative_binomial": "neg_binomial_2", "gamma": "Gamma"}


def _with_table(workload: Workload) -> tuple[R, dict[str, Any]]:
    """And the arguments that name the model."""
    workload, data = standardised(workload)
    r = R()
    data.to_csv(r.folder / "table.csv", index=False)
    r.call("read_table")
    return r, {"formula": workload.formula, "family": FAMILIES.get(workload.family, workload.family)}


def marginal(workload: Workload, package: str) -> Figures:
    r, model = _with_table(workload)
    fit = partial(r.call, f"fit_{package}", **model)
    library = "lme4" if package in ("lme4", "quadrature") else "glmmTMB"
    return {"seconds": timed(fit, warm_up=partial(r.call, "library", package=library))[0]}


def posterior(workload: Workload, package: str) -> Figures:
    r, model = _with_table(workload)
    options = {"prior": workload.prior, "grouped": bool(workload.groups), "cores": CORES, "link": workload.link}
    fit = partial(r.call, f"fit_{package}", **model, chains=CHAINS, **options)
    seconds, _ = timed(partial(fit, draws=settings.draws), warm_up=partial(fit, draws=WARM_UP_DRAWS))
    return measure.sampling_rate(
        seconds, [r.fetch(f"draws_{package}").reshape(-1, CHAINS, settings.draws).transpose(1, 2, 0)]
    )


def glmnet_path(workload: Workload, function: str) -> Figures:
    data = table(workload)
    lams = np.asarray(workload.path(data, folds=None).lams)
    r = R()
    data[[workload.response, *workload.terms(data)]].to_numpy(float).T.tofile(r.folder / "matrix.bin")
    r.call("read_matrix", rows=len(data))
    fit = partial(r.call, function, family=workload.family.replace("bernoulli", "binomial"))
    grid = (lams / 2).tolist()
    seconds, _ = timed(partial(fit, grid=grid), warm_up=partial(fit, grid=grid[:3]))
    coef = r.fetch("coef_glmnet").reshape(len(lams), -1)
    return {"seconds": seconds, "objective": measure.lasso_objective(workload, data, lams, coef)}
