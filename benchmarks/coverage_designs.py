"""Simulated designs that are awkward for a default prior, each with fixed true coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg

type Rng = np.random.Generator
type Columns = Callable[[Rng, tuple[int, int]], np.ndarray]

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
}
RESPONSES = {"binomial": "cbind(y, rest)", "multinomial": "cbind(a, b, c)"}
TRIALS = 20


@dataclass(frozen=True)
class Design:
    name: str
    formula: str
    options: dict[str, Any]
    truth: dict[str, float]
    """The values whose coverage is counted."""
    simulate: Callable[[Rng], pd.DataFrame]


def _respond(rng: Rng, model: str, eta: np.ndarray, noise: Any) -> dict[str, np.ndarray]:
    """`model` is a family and a link, and `noise` is √φ. In a softmax, class b has the predictor η and c has −η/2."""
    family, link = model.split()
    mu, phi = MEANS[link](eta), noise**2
    if family in ("categorical", "multinomial"):
        shares = special.softmax([0 * eta, eta, -eta / 2], axis=0).T
        if family == "multinomial":
            return dict(zip("abc", rng.multinomial(TRIALS, shares).T, strict=True))
        return {"y": np.array(list("abc"))[rng.multinomial(1, shares).argmax(axis=1)]}
    y = {
        "gaussian": lambda: rng.normal(mu, noise),
        "bernoulli": lambda: rng.binomial(1, mu),
        "binomial": lambda: rng.binomial(TRIALS, mu),
        "poisson": lambda: rng.poisson(mu),
        "negative_binomial": lambda: rng.poisson(rng.gamma(1 / phi, mu * phi)),
        "exponential": lambda: rng.exponential(mu),
        "gamma": lambda: rng.gamma(1 / phi, mu * phi),
        "inverse_gaussian": lambda: rng.wald(mu, 1 / phi),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mu) / phi), phi * np.sqrt(mu) / 2),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=len(eta)), [-2, 0, 2]),
    }[family]()
    return {"y": y} | ({"rest": TRIALS - y} if family == "binomial" else {})


def _design(name: str, model: str, terms: str, truth: dict[str, float], simulate: Any, **options: Any) -> Design:
    family, link = model.split()
    if family in ("categorical", "multinomial"):
        truth = {f"{k}|{term}": share * b for k, share in (("b", 1), ("c", -0.5)) for term, b in truth.items()}
    options |= {"family": bg.families.Tweedie(1.5) if family == "tweedie" else family, "link": link}
    return Design(f"{model}: {name}", f"{RESPONSES.get(family, 'y')} ~ {terms}", options, truth, simulate)


def normal(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    return rng.normal(size=shape)


def exposed(share: float) -> Columns:
    """The first column is 1 in that share of the rows, and otherwise 0."""
    return lambda rng, n: np.column_stack([np.arange(n[0]) < share * n[0], rng.normal(size=(n[0], n[1] - 1))])


def far_row(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    return np.vstack([np.full(shape[1], 9999.0), rng.normal(size=(shape[0] - 1, shape[1]))])


def skewed(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    return rng.lognormal(0, 2.5, shape)


def correlated(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    return rng.normal(size=(shape[0], 1)) + 0.15 * rng.normal(size=shape)


def uniform(low: float, high: float) -> Columns:
    return lambda rng, shape: rng.uniform(low, high, shape)


def slopes(
    name: str,
    model: str,
    rows: int,
    intercept: float | None,
    beta: list[float],
    columns: Columns = normal,
    *,
    noise: float = 0.5,
    watched: int | None = None,
    weighted: bool = False,
) -> Design:
    """The first `watched` slopes count, or else all. With `weighted`, the noise is proportional to the first column."""
    names = [f"x{k}" for k in range(len(beta))]

    def simulate(rng: Rng) -> pd.DataFrame:
        x = columns(rng, (rows, len(beta)))
        size = x[:, 0] if weighted else np.ones(rows)
        response = _respond(rng, model, (intercept or 0) + x @ beta, noise * size)
        return pd.DataFrame(x, columns=names).assign(**response, w=size**-2)

    terms, truth = " + ".join(["0"] * (intercept is None) + names), dict(zip(names[:watched], beta, strict=False))
    return _design(name, model, terms, truth, simulate, **({"weights": "w"} if weighted else {}))


def levels(name: str, model: str, rows: int, predictors: Any, *, noise: float = 0.5, watched: int = 0) -> Design:
    """A factor with so many rows in each level. Its cell means count, from the level numbered `watched` on."""
    labels, eta = [f"l{k:02}" for k in range(len(predictors))], np.repeat(predictors, rows).astype(float)

    def simulate(rng: Rng) -> pd.DataFrame:
        return pd.DataFrame({"g": np.repeat(labels, rows)} | _respond(rng, model, eta, noise))

    truth = {f"g[{label}]": value for label, value in zip(labels[watched:], predictors[watched:], strict=True)}
    return _design(name, model, "0 + g", truth, simulate)


def groups(name: str, model: str, count: int, rows: int, intercept: float, sd: float, slope_sd: float = 0) -> Design:
    """The effects are drawn afresh for each table. x varies both within and between the groups."""

    def simulate(rng: Rng) -> pd.DataFrame:
        g = np.repeat(np.arange(count), rows)
        x = rng.normal(size=count)[g] + rng.normal(size=len(g))
        eta = rng.normal(intercept, sd, count)[g] + rng.normal(0.5, slope_sd, count)[g] * x
        return pd.DataFrame({"g": g, "x": x} | _respond(rng, model, eta, 0.5))

    terms = f"x + ({'x' if slope_sd else '1'}|g)"
    return _design(f"groups, {name}", model, terms, {"Intercept": intercept, "x": 0.5}, simulate)


def _spread(count: int, sd: float) -> np.ndarray:
    return sd * special.ndtri((np.arange(count) + 0.5) / count)


LINEAR, LOGIT, COUNTS = "gaussian identity", "bernoulli logit", "poisson log"
DESIGNS = [
    slopes("8 rows", LINEAR, 8, 1, [2, -1]),
    slopes("no intercept, far from zero", LINEAR, 11, None, [2], uniform(60, 70)),
    slopes("weights of 1/x²", LINEAR, 24, 0, [2], skewed, noise=0.1, weighted=True),
    slopes("40 rows, 30 columns", LINEAR, 40, 0, [1] * 30),
    slopes("nearly collinear", LINEAR, 30, 0, [5, -5, 0], correlated),
    slopes("a steep curve", "gaussian log", 50, 1, [4], uniform(-1, 1)),
    slopes("200 rows, 40 columns", LOGIT, 200, 0, [2 / 40**0.5] * 40),
    slopes("1,000 rows, 60 columns", LOGIT, 1000, 0, [0.25] * 60),
    slopes("a slope of 8", LOGIT, 200, 0, [8, 0], watched=1),
    slopes("40 rows", LOGIT, 40, 0, [1, 0.5, 0]),
    slopes("a slope of 3 in 30 rows", LOGIT, 30, 0, [3]),
    slopes("one far row", LOGIT, 200, 0, [2], far_row),
    slopes("one far row in 40", LOGIT, 40, 0, [2], far_row),
    slopes("a skewed predictor", LOGIT, 500, -1, [0.5], skewed),
    slopes("one odds ratio of 7 in 20", LOGIT, 500, -1.5, [2] + [0.1] * 19, exposed(0.5), watched=1),
    slopes("the same, with rare events", LOGIT, 2000, -5, [2] + [0.05] * 19, exposed(0.5), watched=1),
    slopes("a rare exposure, odds ratio 20", LOGIT, 1000, -3, [3, 0.3], exposed(0.015), watched=1),
    levels("40 levels, all at 0.1", LOGIT, 15, [-2.2] * 40),
    levels("40 levels with sd 2", LOGIT, 15, _spread(40, 2)),
    levels("one level apart from 29", LOGIT, 20, [-2] * 29 + [2], watched=29),
    slopes("a strong signal", "bernoulli probit", 150, 0.5, [3, -1]),
    slopes("rare events", "bernoulli cloglog", 600, -4, [1, 0]),
    levels("two rows", "binomial logit", 1, [-1.5, 0.5]),
    slopes("six doses", "binomial probit", 6, 0, [2], uniform(-1, 1)),
    levels("50 levels, all at 0.4", COUNTS, 4, [np.log(0.4)] * 50),
    levels("40 levels with sd 2", COUNTS, 4, _spread(40, 2)),
    slopes("a slope of 3 in 30 rows", COUNTS, 30, -1, [3, 0]),
    slopes("one rate ratio of 7 in 20", COUNTS, 200, -2, [2] + [0.05] * 19, exposed(0.5), watched=1),
    slopes("no intercept, large counts", COUNTS, 20, None, [1], uniform(8, 10)),
    slopes("a line", "poisson identity", 40, 2, [10], uniform(0, 1)),
    slopes("very overdispersed", "negative_binomial log", 80, 1, [1.5, 0], noise=2),
    levels("means of 1, 10 and 100", "gamma inverse", 10, [1, 0.1, 0.01]),
    slopes("a slope of 5", "gamma log", 20, 0, [5, 0]),
    levels("means of 1, 10 and 100", "inverse_gaussian inverse_squared", 30, [1, 1e-2, 1e-4], noise=0.07),
    levels("means of 1 and 1,000", "exponential inverse", 12, [1, 1e-3]),
    slopes("mostly zeros", "tweedie log", 150, -1, [1, 0], noise=2),
    slopes("a strong signal", "categorical logit", 150, 0, [4, 0]),
    slopes("150 rows, 10 columns", "categorical logit", 150, 0, [0.5] * 10),
    slopes("8 rows", "multinomial logit", 8, 0.5, [2]),
    slopes("a slope of 5", "ordinal logit", 80, 0, [5, 0]),
    slopes("100 rows, 20 columns", "ordinal logit", 100, 0, [0.4] * 20),
    groups("five", LINEAR, 5, 8, 10, 3),
    groups("with slopes", LINEAR, 12, 6, 0, 1, 0.5),
    groups("three rows each", LOGIT, 60, 3, -1, 2),
    groups("far apart", COUNTS, 8, 10, 3, 3),
]
