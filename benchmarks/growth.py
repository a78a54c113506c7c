"""How cost grows with rows and levels. Most rows race one of our calls against another."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import ours, workloads
from benchmarks.calibration.worlds import World
from benchmarks.jobs import Job
from benchmarks.measure import Figures, peak_memory, table, timed
from benchmarks.races import PEAK_MEMORY, SECONDS, Metric, Race
from benchmarks.workloads import Simulated, Workload, simulated

COPIES = Metric("file / group effects", itemgetter("copies"))
STORAGE = Metric("saving / fitting", itemgetter("storage"))


@dataclass(frozen=True)
class FromWorld:
    family: str
    rows: int

    def __call__(self) -> pd.DataFrame:
        return World(self.family, self.rows, slopes=8).draw(np.random.default_rng(3))[1].filter(regex="^[xy]")


def _grouped(levels: int) -> Workload:
    load = Simulated("gaussian", 10 * levels, 1, levels)
    return Workload(f"{levels}-group-levels", load, "y", "x0", groups="(1|g)")


def _warm_up(workload: Workload, data: pd.DataFrame) -> None:
    """On a few levels, since the whole fit may be long."""
    ours.sample(workload, data[data.g.isin(data.g.unique()[:20])] if "g" in data else data)


def posterior(workload: Workload) -> Figures:
    data = table(workload)
    return {"seconds": timed(partial(ours.sample, workload, data), partial(_warm_up, workload, data))[0]}


def many_levels(workload: Workload) -> Figures:
    """The peak covers fitting, printing, diagnosing and saving."""
    _warm_up(workload, data := table(workload))

    def use(path: Path) -> Figures:
        fitting, fit = timed(partial(ours.sample, workload, data), None, repeats=1)
        str(fit), fit.diagnose()
        saving, _ = timed(partial(fit.save, path), None, repeats=1)
        return {"storage": saving / fitting, "copies": path.stat().st_size / (8 * len(fit.draws) * data.g.nunique())}

    with tempfile.TemporaryDirectory() as folder:
        peak, figures = peak_memory(partial(use, Path(folder, "fit.nc")))
    return figures | {"peak_memory": peak}


def effects(workload: Workload) -> Figures:
    """Of every predictor."""
    call = ours.sample(workload, table(workload)).effects
    return {"seconds": timed(call, call)[0]}


def first_call(workload: Workload) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder  # the job's process has not imported Numba yet
        return {"seconds": timed(partial(ours.sample, workload, table(workload)), None, repeats=1)[0]}


def growth() -> Iterator[Race]:
    yield Race(Job(many_levels, _grouped(50_000)), PEAK_MEMORY, threshold=2.5)
    yield Race(Job(many_levels, _grouped(50_000)), STORAGE, threshold=0.5)
    yield Race(Job(many_levels, _grouped(5_000)), COPIES, threshold=1.1)
    tall = [
        Workload(f"{family}-50000x8", FromWorld(family, 50_000), "y", family=family)
        for family in ("negative_binomial", "categorical", "ordinal")
    ]
    for workload, times in [(simulated("gaussian", 100_000, 2, 5_000), 3), *((each, 10) for each in tall)]:
        yield Race(Job(posterior, workload), SECONDS, {"our MLE": Job(ours.mle, workload)}, 1 / times)
    for workload in (_grouped(5_000), simulated("bernoulli", 20_000, 1, 200), simulated("bernoulli", 20_000, 4)):
        fit = {"our fit": Job(posterior, workload)}
        yield Race(Job(effects, workload), SECONDS, fit, 1, detail="effects")
    for workload in (workloads.LASSO, workloads.HORSESHOE, workloads.WORKLOADS["cbpp"]):
        yield Race(Job(first_call, workload), SECONDS, threshold=15, detail="first call")
