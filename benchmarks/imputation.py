"""How often 95% intervals cover the truth, with missing predictors dropped or imputed. All the rows are simulated.

A value is more often missing where the response is high, so dropping rows biases the fit.

    python -m benchmarks.imputation [--tables 200] [--rows 400] [--method mle] [WORLD ...]
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class World:
    formula: str
    family: str
    term: str
    """The coefficient to judge, whose true value is 1."""
    simulate: Callable[[np.random.Generator, np.ndarray], Columns]
    """From z: x and y, and the score that x's absence depends on."""

    def tables(self, rng: np.random.Generator, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The complete table, and the same with about a third of x missing."""
        z = rng.normal(size=rows)
        table = pd.DataFrame({"z": z, **self.simulate(rng, z)})
        score = table.pop("score")
        slack = rng.random(rows)[table["g"] if self.term == "level" else slice(None)]
        lost, name = slack < special.expit(2 * (score - score.mean()) / score.std() - 1), self.incomplete
        return table, table.assign(**{name: table[name].mask(lost)})

    @property
    def incomplete(self) -> str:
        return "level" if self.term == "level" else "x"


def _normal(rng: np.random.Generator, mean: np.ndarray, **columns: np.ndarray) -> Columns:
    y = mean + rng.normal(size=len(mean))
    return columns | {"y": y, "score": y}


def _linear(rng: np.random.Generator, z: np.ndarray) -> Columns:
    x = rng.normal(z / 2)
    return _normal(rng, x + z, x=x)


def _interaction(rng: np.random.Generator, z: np.ndarray) -> Columns:
    x = rng.normal(z / 2)
    return _normal(rng, x + z + x * z, x=x)


def _skewed(rng: np.random.Generator, z: np.ndarray) -> Columns:
    x = np.exp(rng.normal(z / 2))
    return _normal(rng, np.log(x) + z, x=x)


def _factor(rng: np.random.Generator, z: np.ndarray) -> Columns:
    codes = (np.outer(z, [0, 0.5, -0.5]) + rng.gumbel(size=(len(z), 3))).argmax(axis=1)
    return _normal(rng, np.array([0, 1, -1])[codes] + z, x=np.array(["a", "b", "c"])[codes])


def _logistic(rng: np.random.Generator, z: np.ndarray) -> Columns:
    x = rng.normal(z / 2)
    y = (x + z + rng.logistic(size=len(z)) > 0).astype(int)
    return {"x": x, "y": y, "score": y * z}


def _groups(rng: np.random.Generator, z: np.ndarray) -> Columns:
    g = np.arange(len(z)) // 10
    x = rng.normal(z / 2 + rng.normal(size=len(z))[g])
    return _normal(rng, x + z + rng.normal(size=len(z))[g], x=x, g=g)


def _group_level(rng: np.random.Generator, z: np.ndarray) -> Columns:
    g = np.arange(len(z)) // 5
    level = rng.normal(size=len(z))[g]
    columns = _normal(rng, level + z + rng.normal(size=len(z))[g], level=level, g=g)
    return columns | {"score": np.bincount(g, columns["y"])[g]}


WORLDS = {
    "linear": World("y ~ x + z", "gaussian", "x", _linear),
    "interaction": World("y ~ x * z", "gaussian", "x:z", _interaction),
    "skewed": World("y ~ log(x) + z", "gaussian", "log(x)", _skewed),
    "factor": World("y ~ x + z", "gaussian", "x[T.b]", _factor),
    "logistic": World("y ~ x + z", "bernoulli", "z", _logistic),
    "groups": World("y ~ x + z + (1|g)", "gaussian", "x", _groups),
    "group_level": World("y ~ level + z + (1|g)", "gaussian", "level", _group_level),
}


def coverage(world: World, tables: int, rows: int, method: str) -> dict[str, float]:
    found: dict[str, list[pd.Series]] = {"drop": [], "impute": []}
    for seed in range(tables):
        holed = world.tables(np.random.default_rng([seed, 7]), rows)[1]
        for missing, results in found.items():
            summary = bg.fit(world.formula, holed, world.family, method=method, missing=missing, seed=seed).summary()
            results.append(summary.loc[world.term].rename({"mean": "estimate"}))
    columns = {}
    for missing, results in found.items():
        table = pd.DataFrame(results)
        columns[f"{missing}: estimate"] = table["estimate"].mean()
        columns[f"{missing}: coverage"] = ((table["lower"] < 1) & (table["upper"] > 1)).mean()
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", choices=list(WORLDS))
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--method", default="mle")
    given = parser.parse_args()
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    for name in given.worlds or WORLDS:
        found = coverage(WORLDS[name], given.tables, given.rows, given.method)
        print(name.ljust(12), *(f"{label} {value:.3f}" for label, value in found.items()), sep="  ", flush=True)


if __name__ == "__main__":
    main()
