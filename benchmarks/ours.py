"""bayesglm's side of each race."""

import tempfile
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.measure import CHAINS, SMOKE_ROWS, Figures, peak_memory, settings, table, timed
from benchmarks.workloads import Workload

WARM_UP_ROWS = 2_000
PARQUET_PART_ROWS = 500_000


def sample(workload: Workload, data: Any) -> Any:
    return workload.fit(data, draws=settings.draws, chains=CHAINS)


def posterior(workload: Workload) -> Figures:
    call = partial(sample, workload, table(workload))
    seconds, fit = timed(call, warm_up=call)
    if workload.groups:
        variables = fit.idata["posterior"].data_vars.values()
    else:
        variables = [fit.draws.sort_index().to_numpy().reshape(CHAINS, settings.draws, -1)]
    return {"seconds": seconds} | measure.sampling_rate(seconds, variables)


def watched_fit(workload: Workload, data: Any = None, pids: tuple[int | None, ...] = (None,)) -> Figures:
    """One first call, for fits too long to repeat."""
    call = partial(sample, workload, table(workload) if data is None else data)
    peak, (seconds, fit) = peak_memory(lambda: timed(call, warm_up=None, repeats=1), pids)
    return {"seconds": seconds, "peak_memory": peak, "ok": bool(fit.diagnose().ok)}


def out_of_core(workload: Workload) -> Figures:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    part = replace(workload.load, rows=SMOKE_ROWS if settings.smoke else PARQUET_PART_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(2 if settings.smoke else workload.load.rows // part.rows):
            part(seed).to_parquet(f"{folder}/part-{seed:03}.parquet")
        # The scheduler's HTTP server needs its own address, or it listens on every interface.
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with LocalCluster(n_workers=2, memory_limit="1GB", **loopback) as cluster, Client(cluster):
            pids = tuple(nanny.pid for nanny in cluster.workers.values())
            return watched_fit(workload, dd.read_parquet(folder), pids)


def extra_memory(workload: Workload) -> Figures:
    data = table(workload)
    sample(workload, data.sample(min(len(data), 10 * WARM_UP_ROWS), random_state=0))  # imports are not the table's cost
    return measure.extra_memory(partial(sample, workload, data), data)


def mle(workload: Workload) -> Figures:
    data = table(workload)

    def call() -> pd.Series:
        return workload.fit(data, method="mle").se

    return {"seconds": timed(call, warm_up=call)[0]}


def path(workload: Workload, cross_validate: bool) -> Figures:
    data = table(workload)
    call = partial(workload.path, data, 10 if cross_validate else None)
    seconds, result = timed(call, warm_up=call)
    coef = result.coef[["Intercept", *workload.terms(data)]].to_numpy()
    return {"seconds": seconds, "objective": measure.lasso_objective(workload, data, np.asarray(result.lams), coef)}


def _workflow_step(step: str, fit: Any, data: pd.DataFrame) -> object:
    if step == "loo":
        return fit.loo()
    predictive = fit.predictive(data)
    return predictive.mean(), predictive.mean_interval(0.9), predictive.interval(0.9)


def workflow_time(workload: Workload, step: str) -> Figures:
    data = table(workload)
    head = data.head(WARM_UP_ROWS)
    call = partial(_workflow_step, step, sample(workload, data), data)
    # A fit may remember its LOO, so that is timed once and warmed up on another fit.
    warm_up = partial(_workflow_step, step, sample(workload, head), head)
    return {"seconds": timed(call, warm_up, repeats=1 if step == "loo" else 5)[0]}


def workflow_memory(workload: Workload, step: str) -> Figures:
    data = table(workload)
    return {"peak_memory": peak_memory(partial(_workflow_step, step, sample(workload, data), data))[0]}
