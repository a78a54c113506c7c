"""Who races whom on which workload, and the targets."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks import multilevel, ours, python_peers, r_peers, workloads
from benchmarks.growth import growth
from benchmarks.jobs import Job, run
from benchmarks.measure import Figures
from benchmarks.races import DIAGNOSED_OK, ESS_RATE, EXTRA_MEMORY, PEAK_MEMORY, SECONDS, Metric, Race
from benchmarks.scripts import script
from benchmarks.smooths import smooths
from benchmarks.workloads import Workload

SAMPLERS = {
    "Bambi diag": (python_peers.bambi_posterior, "diag"),
    "Bambi low-rank": (python_peers.bambi_posterior, "low_rank"),
    "rstanarm": (r_peers.posterior, "rstanarm"),
    "MCMCpack": (r_peers.posterior, "MCMCpack"),
}
BAMBI = ("Bambi diag", "Bambi low-rank")


def _sampling(workload: Workload, speedup: float, *names: str, averaged: bool = False) -> Race:
    peers = {name: Job(SAMPLERS[name][0], workload, SAMPLERS[name][1]) for name in names}
    # MCMCpack runs no diagnostics, so it does not do the same work.
    return Race(Job(ours.posterior, workload), ESS_RATE, peers, speedup, unranked=("MCMCpack",), averaged=averaged)


def _watched(job: Job, gigabytes: float) -> Iterator[Race]:
    yield Race(job, SECONDS)
    yield Race(job, DIAGNOSED_OK, threshold=True)
    yield Race(job, PEAK_MEMORY, threshold=gigabytes)


def _reference(job: Job, figure: str) -> float | np.ndarray:
    outcome = run(job, False)
    return outcome[figure] if isinstance(outcome, dict) else np.nan


def _worst_excess(converged: Job, figures: Figures) -> float:
    return float(np.max(figures["objective"] / _reference(converged, "objective") - 1).clip(0))


def _growth(smaller: Job, figures: Figures) -> float:
    return figures["seconds"] / _reference(smaller, "seconds")


def posterior() -> Iterator[Race]:
    for workload in workloads.POSTERIOR:
        yield _sampling(workload, 20, *SAMPLERS, averaged=True)
    yield _sampling(workloads.CARAVAN, 10, *BAMBI, "rstanarm")


def families() -> Iterator[Race]:
    for workload in workloads.FAMILIES:
        yield _sampling(workload, 10, *BAMBI)


def likelihoods() -> Iterator[Race]:
    for workload in (*workloads.ZEROS_AND_SHARES, workloads.CENSORED, *workloads.SPREADS):
        yield _sampling(workload, 20, *BAMBI)
    yield _sampling(workloads.ZEROS_WITH_GROUPS, 10, *BAMBI)
    for workload in workloads.ZEROS_MLE:
        yield Race(Job(ours.mle, workload), SECONDS, {"glmmTMB": Job(r_peers.marginal, workload, "zero_inflated")}, 2)


def shrinkage() -> Iterator[Race]:
    yield _sampling(workloads.LASSO, 10, "rstanarm")
    yield _sampling(workloads.HORSESHOE, 10, "rstanarm")


def groups() -> Iterator[Race]:
    yield _sampling(workloads.CORRELATED_GROUPS, 10, "rstanarm")  # Bambi has no correlated effects
    for workload in workloads.GAUSSIAN_GROUPS:
        yield _sampling(workload, 10, *BAMBI, "rstanarm")
    for workload in workloads.BINARY_GROUPS:
        yield _sampling(workload, 10, *BAMBI, "rstanarm")
    yield from _watched(Job(ours.watched_fit, workloads.INSTEVAL), gigabytes=2)


def more() -> Iterator[Race]:
    """Other tables of the kinds above, under the same targets."""
    for workload in workloads.MORE_POSTERIORS:
        yield _sampling(workload, 20, *BAMBI, "rstanarm")
    for workload in workloads.MORE_GROUPS:
        yield _sampling(workload, 10, *BAMBI, "rstanarm")
    for workload in workloads.MORE_LEARNED:
        yield _sampling(workload, 10, "rstanarm")


def _multilevel(chosen: list[Workload]) -> Iterator[Race]:
    """Bambi's group effects are never correlated, so there it fits a simpler model."""
    for workload in chosen:
        peers = BAMBI if workload.family in ("ordinal", "categorical") else (*BAMBI, "rstanarm")
        yield _sampling(workload, 10, *peers, averaged=True)


def marginal() -> Iterator[Race]:
    for workload in multilevel.MARGINAL:
        peers = {name: Job(r_peers.marginal, workload, name) for name in ("lme4", "glmmTMB")}
        yield Race(Job(ours.mle, workload), SECONDS, peers, 2)
    workload = multilevel.BY_QUADRATURE
    yield Race(Job(ours.mle, workload), SECONDS, {"lme4": Job(r_peers.marginal, workload, "quadrature")}, 2)


def paths() -> Iterator[Race]:
    for workload, over_glmnet, over_lasso_cv in [
        (workloads.TALL_PATH, 5, 2),
        (workloads.WIDE_PATH, 2, 10),
        (workloads.LOGISTIC_PATH, 1, None),
    ]:
        cross_validate = over_lasso_cv is not None
        job, detail = Job(ours.path, workload, cross_validate), "10-fold" if cross_validate else "path"
        glmnet = {"glmnet": Job(r_peers.glmnet_path, workload, "glmnet_cv" if cross_validate else "glmnet_path")}
        yield Race(job, SECONDS, glmnet, over_glmnet, detail=detail)
        if cross_validate:
            yield Race(job, SECONDS, {"LassoCV": Job(python_peers.lasso_cv, workload)}, over_lasso_cv, detail=detail)
        converged = Job(r_peers.glmnet_path, workload, "glmnet_converged")
        excess = Metric("worst relative excess of the objective", partial(_worst_excess, converged))
        yield Race(job, excess, glmnet, unranked=("glmnet",), needs_r=True, detail="against glmnet at thresh=1e-13")


def large() -> Iterator[Race]:
    def beside_glum(workload: Workload, speedup: float | None) -> Race:
        glum = {"glum MLE": Job(python_peers.glum_mle, workload, False)}
        return Race(Job(ours.posterior, workload), SECONDS, glum, speedup)

    for workload, tenth in zip(workloads.LARGE, workloads.TENTH_OF_LARGE, strict=True):
        yield beside_glum(tenth, None)
        yield beside_glum(workload, 1)
        growth = Metric("time / time at a tenth of the rows", partial(_growth, Job(ours.posterior, tenth)))
        yield Race(Job(ours.posterior, workload), growth, threshold=11)
    yield beside_glum(workloads.FLIGHTS, 1 / 3)
    for workload in [*workloads.LARGE, workloads.FLIGHTS]:
        glum = {"glum MLE": Job(python_peers.glum_extra_memory, workload)}
        yield Race(Job(ours.extra_memory, workload), EXTRA_MEMORY, glum, unranked=("glum MLE",))


def dask() -> Iterator[Race]:
    yield from _watched(Job(ours.out_of_core, workloads.OUT_OF_CORE), gigabytes=1)


def mle() -> Iterator[Race]:
    for sized, speedup in [(workloads.SMALL_MLE, 1), ([*workloads.LARGE_MLE, workloads.FLIGHTS], 2)]:
        for workload in sized:
            peers = {
                "glum": Job(python_peers.glum_mle, workload, True),
                "statsmodels": Job(python_peers.statsmodels_mle, workload),
            }
            yield Race(Job(ours.mle, workload), SECONDS, peers, speedup)


def whole_script() -> Iterator[Race]:
    job = partial(Job, script, workloads.WORKLOADS["advertising"])
    for peer, speedup in [("Bambi", 3), ("imports alone", 1 / 1.15)]:
        yield Race(job("bayesglm"), SECONDS, {peer: job(peer)}, speedup)


def workflow() -> Iterator[Race]:
    for step in ("predictive", "loo"):
        for workload in workloads.WORKFLOW_TIME:
            bambi = {"Bambi + ArviZ": Job(python_peers.bambi_workflow, workload, step)}
            yield Race(Job(ours.workflow_time, workload, step), SECONDS, bambi, 2, detail=step)
        for workload in workloads.WORKFLOW_MEMORY:
            yield Race(Job(ours.workflow_memory, workload, step), PEAK_MEMORY, threshold=1, detail=step)


SUITES: dict[str, Callable[[], Iterator[Race]]] = {
    "posterior": posterior,
    "families": families,
    "likelihoods": likelihoods,
    "shrinkage": shrinkage,
    "groups": groups,
    "more": more,
    "multilevel": partial(_multilevel, multilevel.TUNED),
    "fresh": partial(_multilevel, multilevel.FRESH),
    "marginal": marginal,
    "smooths": smooths,
    "paths": paths,
    "large": large,
    "dask": dask,
    "mle": mle,
    "growth": growth,
    "script": whole_script,
    "workflow": workflow,
}
