"""How time, memory and accuracy are measured: the same way for bayesglm and for every peer."""

import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.workloads import Workload

type Figures = dict[str, Any]

CHAINS = 4
CORES = psutil.cpu_count() or 1
GB = 1e9
REPEAT_FOR_SECONDS = 2
SMOKE_ROWS = 1_500


@dataclass
class Settings:
    limit: float = 0  # seconds for one timed call; 0 is no limit
    smoke: bool = False

    @property
    def draws(self) -> int:
        return 30 if self.smoke else 1_000


settings = Settings()


def table(workload: Workload) -> pd.DataFrame:
    data = workload.load()
    if not settings.smoke or len(data) <= SMOKE_ROWS:
        return data
    data = data.sample(SMOKE_ROWS, random_state=0, ignore_index=True)
    return data.assign(**{name: data[name].cat.remove_unused_categories() for name in data.select_dtypes("category")})


def timed[T](call: Callable[[], T], warm_up: Callable[[], object] | None, repeats: int = 9) -> tuple[float, T]:
    """The median seconds of `call`, repeated if it is short, and its last result."""
    if warm_up:
        warm_up()
    seconds: list[float] = []
    while True:
        # An unhandled SIGALRM ends the process even inside compiled code, and tells the parent why.
        signal.setitimer(signal.ITIMER_REAL, settings.limit)
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if settings.smoke or len(seconds) == repeats or sum(seconds) > REPEAT_FOR_SECONDS:
            return statistics.median(seconds), result
        del result


def peak_memory[T](call: Callable[[], T], pids: Iterable[int | None] = (None,)) -> tuple[float, T]:
    """The most resident gigabytes seen in any one of `pids` (by default this process) during `call`, and its result."""
    processes = [psutil.Process(pid) for pid in pids]
    finished = threading.Event()

    # Polled, because the kernel's high-water mark also covers loading the table.
    def watch() -> float:
        peak = 0
        while True:
            peak = max(peak, *(process.memory_info().rss for process in processes))
            if finished.wait(0.002):
                return peak / GB

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            result = call()
        finally:
            finished.set()
    return watcher.result(), result


def extra_memory(call: Callable[[], object], data: pd.DataFrame) -> Figures:
    before = psutil.Process().memory_info().rss / GB
    peak, _ = peak_memory(call)
    return {"extra_memory": (peak - before) / (data.memory_usage(deep=True).sum() / GB)}


def sampling_rate(seconds: float, variables: Iterable[Any]) -> Figures:
    """The least bulk ESS a second over arrays that lead with chain and draw."""
    from arviz_stats.base import array_stats

    draws = np.concatenate([np.atleast_3d(v).reshape(CHAINS, settings.draws, -1) for v in variables], axis=2)
    # Constants, such as a correlation matrix's diagonal, have no ESS; rounding may still move their last digits.
    varying = ~(np.ptp(draws, axis=(0, 1)) <= 1e-12 * np.abs(draws).max(axis=(0, 1)))
    ess = array_stats.ess(np.moveaxis(draws[:, :, varying], 2, 0), method="bulk")
    return {"ess_rate": float(ess.min()) / seconds}


def lasso_objective(workload: Workload, data: pd.DataFrame, lams: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """deviance / n + λ·Σ|w·sd(x)| for each row of `coef`, whose first column is the intercept."""
    x, y = data[workload.terms(data)].to_numpy(), data[workload.response].to_numpy()
    eta = coef[:, :1] + coef[:, 1:] @ x.T
    deviance = (y - eta) ** 2 if workload.family == "gaussian" else 2 * (np.logaddexp(0, eta) - y * eta)
    return deviance.mean(axis=1) + lams * (np.abs(coef[:, 1:]) @ x.std(axis=0))
