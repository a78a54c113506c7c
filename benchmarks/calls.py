"""Time every public call on a small and a large simulated table, beside a peer where one does the same job."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesglm as bg
from bayesglm.sklearn import BayesGLMClassifier, BayesGLMRegressor
from benchmarks import measure
from benchmarks.calibration.worlds import FAMILIES, World

SLOPES = 8

type Call = tuple[str, Callable[[], Any], str, Callable[[], Any] | None]
"""A label, our call, the peer's name and its call."""


def _table(family: str, rows: int) -> tuple[World, pd.DataFrame]:
    world = World(family, rows, slopes=SLOPES)
    return world, world.draw(np.random.default_rng(3))[1]


def _statsmodels(world: World, data: pd.DataFrame, **options: Any) -> Any:
    """The MLE, with its standard errors computed."""
    x, log, kinds = sm.add_constant(data.filter(regex="^x")), sm.families.links.Log(), sm.families
    glm = {
        "gaussian": kinds.Gaussian(),
        "bernoulli": kinds.Binomial(),
        "poisson": kinds.Poisson(),
        "exponential": kinds.Gamma(log),
        "gamma": kinds.Gamma(log),
        "inverse_gaussian": kinds.InverseGaussian(log),
        "tweedie": kinds.Tweedie(log, 1.5),
    }
    if world.family in glm:
        result = smf.glm(world.formula, data, family=glm[world.family]).fit(**options)
    elif world.family == "binomial":
        result = sm.GLM(np.column_stack([data.y, data.n - data.y]), x, kinds.Binomial()).fit()
    elif world.family == "ordinal":
        result = OrderedModel(data.y, x.drop(columns="const"), distr="logit").fit(method="bfgs", disp=False)
    else:
        result = (sm.MNLogit if world.by_class else sm.NegativeBinomial)(data.y, x).fit(disp=False)
    return result if result.bse is not None else None


def fitting(rows: int) -> Iterator[Call]:
    for family in FAMILIES:
        world, data = _table(family, rows)
        fit = partial(bg.fit, world.formula, data, **world.model, seed=1)
        peer = None if family == "multinomial" else partial(_statsmodels, world, data)
        yield f"{family} MLE", partial(fit, method="mle"), "statsmodels", peer
        yield f"{family} lasso MAP", partial(fit, method="map", prior=bg.Lasso(0.01)), "", None
        yield f"{family} MCMC", fit, "", None


def using(family: str, rows: int, folder: Path) -> Iterator[Call]:
    world, data = _table(family, rows)
    fit = partial(bg.fit, world.formula, data, **world.model, seed=1)
    mle, posterior, peer = fit(method="mle"), fit(), _statsmodels(world, data)
    x, linear = data.filter(regex="^x").to_numpy(), family == "gaussian"
    estimator = BayesGLMRegressor if linear else BayesGLMClassifier
    rival = linear_model.Ridge if linear else linear_model.LogisticRegression
    data.to_csv(folder / "table.csv", index=False)
    command = [sys.executable, "-m", "bayesglm", "fit", world.formula, folder / "table.csv", "--family", family]

    def drawn(figure: Any) -> None:
        figure.savefig(folder / "figure.png")
        plt.close(figure)

    yield (
        "HC3",
        partial(fit, method="mle", covariance="HC3"),
        "statsmodels",
        partial(_statsmodels, world, data, cov_type="HC3"),
    )
    yield "MLE predict", lambda: mle.predict(data), "statsmodels", lambda: peer.predict(data)
    yield "MLE effects", mle.effects, "statsmodels", peer.get_margeff
    yield "MLE influence", mle.influence, "statsmodels", lambda: peer.get_influence().cooks_distance
    yield "path, 10-fold", lambda: bg.path(world.formula, data, family), "", None
    yield "scikit-learn fit", lambda: estimator().fit(x, data.y), rival.__name__, lambda: rival().fit(x, data.y)
    yield "check_assumptions", posterior.check_assumptions, "", None
    yield "predict", lambda: posterior.predict(data), "", None
    yield "predictive interval", lambda: posterior.predictive(data).interval(0.9), "", None
    yield "effects of one", lambda: posterior.effects("x0"), "", None
    yield "fit and loo", lambda: fit().loo(), "", None
    yield "plot_posterior", lambda: drawn(posterior.plot_posterior()), "", None
    yield "plot_fit", lambda: drawn(posterior.plot_fit("x0")), "", None
    yield "plot_ppc", lambda: drawn(posterior.plot_ppc()), "", None
    yield "plot_assumptions", lambda: drawn(posterior.plot_assumptions()), "", None
    yield "save", lambda: posterior.save(folder / "fit.nc"), "", None
    yield "load", lambda: bg.load(folder / "fit.nc"), "", None
    yield "command line", lambda: subprocess.run(command, check=True, capture_output=True), "", None


def _seconds(call: Callable[[], Any] | None, *, warm_up: bool) -> str:
    return f"{measure.timed(call, call if warm_up else None, repeats=3)[0]:.3g}" if call else ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 50_000], help="the first size also warms up")
    sizes = parser.parse_args().rows
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    measure.REPEAT_FOR_SECONDS = 1
    with tempfile.TemporaryDirectory() as folder:
        parts = {family: partial(using, family, folder=Path(folder)) for family in ("gaussian", "bernoulli")}
        for title, calls in ({"fitting": fitting} | parts).items():
            header = [title, "peer", *(f"{rows:,} rows{whose}" for rows in sizes for whose in ("", ", peer"))]
            print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
            lines: dict[str, list[str]] = {}
            for rows in sizes:
                for label, ours, name, peer in calls(rows):
                    times = [_seconds(call, warm_up=rows == sizes[0]) for call in (ours, peer)]
                    lines.setdefault(label, [label, name if peer else ""]).extend(times)
            print("\n".join(f"| {' | '.join(cells)} |" for cells in lines.values()), flush=True)


if __name__ == "__main__":
    main()
