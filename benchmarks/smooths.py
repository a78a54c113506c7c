"""Smooths beside rstanarm, the same splines in PyMC, and mgcv; and the memory of smooths and series."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import interpolate, signal, special

from benchmarks import measure, ours
from benchmarks.jobs import Job
from benchmarks.measure import CHAINS, CORES, Figures, settings, table, timed
from benchmarks.python_peers import WARM_UP_DRAWS
from benchmarks.r_peers import FAMILIES, R
from benchmarks.races import DIAGNOSED_OK, ESS_RATE, PEAK_MEMORY, SECONDS, Race
from benchmarks.workloads import WORKLOADS, RTable, Workload

K = 10


@dataclass(frozen=True)
class Wavy:
    """Three curves, and errors with the correlation `rho`."""

    family: str
    rows: int
    rho: float = 0.0

    def __call__(self) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        a, b, c = rng.random((3, self.rows))
        eta = np.sin(2 * np.pi * a) + 4 * (b - 0.5) ** 2 + 0.5 * c
        errors = signal.lfilter([1], [1, -self.rho], rng.standard_normal(self.rows))
        y = eta + errors if self.family == "gaussian" else rng.binomial(1, special.expit(eta - 0.5))
        return pd.DataFrame({"a": a, "b": b, "c": c, "t": np.arange(self.rows), "y": y})


def _real(table: str, formula: str, family: str = "gaussian", **options: Any) -> Workload:
    package, item = table.split("::")
    return Workload(f"{item.lower()}-smooths", RTable(package, item, **options), *formula.split(" ~ "), family)


def _wavy(family: str, rows: int) -> Workload:
    return Workload(f"{family}-{rows}-smooths", Wavy(family, rows), "y", "s(a) + s(b) + s(c)", family)


POSTERIORS = [
    _real("MASS::mcycle", "accel ~ s(times)"),
    _real("datasets::airquality", "log_Ozone ~ s(Solar_R) + s(Wind) + s(Temp)", logged=("Ozone",)),
    _real("ISLR::Wage", "wage ~ s(age)"),
    _real("MASS::Pima.te", "type ~ s(glu) + s(bmi) + s(age)", "bernoulli"),
    _real("datasets::quakes", "stations ~ s(mag) + s(depth)", "poisson"),
]
REML = [
    _wavy("gaussian", 5_000),
    _wavy("bernoulli", 5_000),
    _real("ISLR::Default", "default ~ s(balance) + s(income)", "bernoulli"),
    _real("ggplot2::diamonds", "log_price ~ s(carat) + s(depth) + s(table)", logged=("price",)),
]
MILLION = _wavy("gaussian", 1_000_000)
SERIES = Workload("ar1-100000", Wavy("gaussian", 100_000, 0.7), "y", "a + b + ar1(t)")
WORKLOADS |= {workload.name: workload for workload in (*POSTERIORS, *REML, MILLION, SERIES)}


def _standardised(workload: Workload) -> pd.DataFrame:
    """The smooths' columns, and then the response."""
    data = table(workload)
    x, y = data[[term[2:-1] for term in workload.terms(data)]], data[workload.response]
    if workload.family == "gaussian":
        y = (y - y.mean()) / y.std()
    y = pd.factorize(y, sort=True)[0] if workload.family == "bernoulli" else y
    return ((x - x.mean()) / x.std()).assign(**{workload.response: y})


def posterior(workload: Workload) -> Figures:
    call = partial(ours.sample, workload, table(workload))
    seconds, fit = timed(call, warm_up=call)
    return measure.sampling_rate(seconds, fit.idata["posterior"].data_vars.values())


def reml(workload: Workload) -> Figures:
    call = partial(workload.fit, table(workload), method="reml")
    return {"seconds": timed(call, warm_up=call)[0]}


def _wiggles(x: np.ndarray) -> np.ndarray:
    """A P-spline's penalised part, whose weights are independent, less its straight line."""
    knots = x.min() + np.ptp(x) / (K - 3) * np.arange(-3, K + 1)
    basis = interpolate.BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray()
    columns, line = basis @ np.linalg.pinv(np.diff(np.eye(K), 2, axis=0)), np.vander(x, 2)
    directions, sizes, _ = np.linalg.svd(columns - line @ np.linalg.lstsq(line, columns)[0], full_matrices=False)
    return directions * sizes * np.sqrt(len(x) / (sizes @ sizes))


def pymc_posterior(workload: Workload) -> Figures:
    import pymc as pm

    *columns, y = _standardised(workload).to_numpy(float).T

    def fit(draws: int) -> Any:
        with pm.Model():
            eta = pm.StudentT("level", nu=3, sigma=2.5)
            for j, x in enumerate(columns):
                weights = pm.HalfStudentT(f"sd{j}", nu=3, sigma=2.5) * pm.Normal(f"z{j}", shape=K - 2)
                eta += pm.StudentT(f"slope{j}", nu=3, sigma=2.5) * x + pm.math.dot(_wiggles(x), weights)
            if workload.family == "gaussian":
                pm.Normal("y", eta, pm.Exponential("sigma", 1), observed=y)
            elif workload.family == "bernoulli":
                pm.Bernoulli("y", logit_p=eta, observed=y)
            else:
                pm.Poisson("y", pm.math.exp(eta), observed=y)
            options = {"chains": CHAINS, "cores": CORES, "random_seed": 1, "progressbar": False}
            return pm.sample(draws, tune=min(draws, 400), nuts_sampler="nutpie", **options)

    seconds, idata = timed(partial(fit, settings.draws), warm_up=partial(fit, WARM_UP_DRAWS))
    return measure.sampling_rate(seconds, idata["posterior"].data_vars.values())


def _in_r(workload: Workload, function: str) -> tuple[R, Any]:
    r = R()
    _standardised(workload).to_csv(r.folder / "table.csv", index=False)
    r.call("read_table")
    return r, partial(r.call, function, formula=workload.formula, family=FAMILIES.get(workload.family, workload.family))


def gamm4_posterior(workload: Workload) -> Figures:
    r, call = _in_r(workload, "fit_stan_gamm4")
    fit = partial(call, chains=CHAINS, cores=CORES)
    seconds, _ = timed(partial(fit, draws=settings.draws), warm_up=partial(fit, draws=WARM_UP_DRAWS))
    draws = r.fetch("draws_rstanarm").reshape(-1, CHAINS, settings.draws).transpose(1, 2, 0)
    return measure.sampling_rate(seconds, [draws])


def gam(workload: Workload) -> Figures:
    r, fit = _in_r(workload, "fit_gam")
    return {"seconds": timed(fit, warm_up=partial(r.call, "library", package="mgcv"))[0]}


def smooths() -> Iterator[Race]:
    for workload in POSTERIORS:
        peers = {"PyMC": Job(pymc_posterior, workload), "stan_gamm4": Job(gamm4_posterior, workload)}
        yield Race(Job(posterior, workload), ESS_RATE, peers, 10, needs_r=True)
    for workload in REML:
        yield Race(Job(reml, workload), SECONDS, {"gam": Job(gam, workload)}, 2, needs_r=True, detail="REML")
    for job in (Job(ours.watched_fit, MILLION), Job(ours.watched_fit, SERIES)):
        yield from (Race(job, SECONDS), Race(job, DIAGNOSED_OK, threshold=True), Race(job, PEAK_MEMORY, threshold=2))
