"""How much of a true curve the default 95% bands cover: `python -m benchmarks.bands [--tables N]`."""

import argparse
import itertools
import sys

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg
from benchmarks.coverage import ERRORS, MIN_COVERAGE

ROWS, GRID = 300, np.linspace(0.02, 0.98, 49)
CURVES = {
    "straight": lambda x: 2 * x - 1,
    "smooth": lambda x: np.sin(2 * np.pi * x),
    "sharp": lambda x: 2 * np.exp(-(((x - 0.4) / 0.08) ** 2)) - 0.5,
}
RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "bernoulli": lambda rng, eta: rng.binomial(1, special.expit(eta)),
}


def covered(shape: str, family: str, method: str, number: int) -> float:
    rng, curve = np.random.default_rng(number), CURVES[shape]
    x = rng.random(ROWS)
    data = pd.DataFrame({"x": x, "y": RESPONSES[family](rng, curve(x))})
    fit = bg.fit("y ~ s(x)", data, family, method=method, seed=number)
    low, high = np.quantile(fit.predictive({"x": GRID}).mean_draws("link"), [0.025, 0.975], axis=0)
    return float(np.mean((low <= curve(GRID)) & (curve(GRID) <= high)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200, help="simulated for each row (default: %(default)s)")
    tables, failures = parser.parse_args().tables, 0
    for shape, family, method in itertools.product(CURVES, RESPONSES, ("mcmc", "reml")):
        shares = np.array([covered(shape, family, method, number) for number in range(tables)])
        error = shares.std(ddof=1) / np.sqrt(tables)
        failures += (low := shares.mean() + ERRORS * error < MIN_COVERAGE)
        print(
            f"{shape:9} {family:10} {method:5} {shares.mean():6.1%} ± {error:.1%}{'  TOO LOW' * int(low)}", flush=True
        )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
