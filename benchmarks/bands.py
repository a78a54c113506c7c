"""How much of a true curve the default 95% bands cover: `python -m benchmarks.bands [--tables N]`."""

import argparse
import itertools

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg

ROWS, GRID = 300, np.linspace(0.02, 0.98, 49)
CURVES = {
    "straight": lambda x: 2 * x - 1,
    "smooth": lambda x: np.sin(2 * np.pi * x),
    "sharp": lambda x: 2 * np.exp(-(((x - 0.4) / 0.08) ** 2)) - 0.5,
}
CASES = [*((shape, "s(x)") for shape in CURVES), ("sharp", "s(x, k=20)")]
RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "bernoulli": lambda rng, eta: rng.binomial(1, special.expit(eta)),
}


def covered(shape: str, term: str, family: str, method: str, number: int) -> float:
    rng, curve = np.random.default_rng(number), CURVES[shape]
    x = rng.random(ROWS)
    data = pd.DataFrame({"x": x, "y": RESPONSES[family](rng, curve(x))})
    fit = bg.fit(f"y ~ {term}", data, family, method=method, seed=number)
    low, high = np.quantile(fit.predictive({"x": GRID}).mean_draws("link"), [0.025, 0.975], axis=0)
    return float(np.mean((low <= curve(GRID)) & (curve(GRID) <= high)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200, help="simulated for each row (default: %(default)s)")
    tables = parser.parse_args().tables
    for (shape, term), family, method in itertools.product(CASES, RESPONSES, ("mcmc", "reml")):
        shares = np.array([covered(shape, term, family, method, number) for number in range(tables)])
        error = shares.std(ddof=1) / np.sqrt(tables)
        print(f"{shape:9} {term:11} {family:10} {method:5} {shares.mean():6.1%} ± {error:.1%}", flush=True)


if __name__ == "__main__":
    main()
