"""Simulated tables for every family, which the tests share."""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesglm as bg

# By name: the response in a table from `simulate`, and the arguments for `fit`.
MODELS = {
    "gaussian": ("real", {"family": "gaussian"}),
    "student_t": ("wild", {"family": "student_t"}),
    "bernoulli": ("hit", {"family": "bernoulli"}),
    "binomial": ("cbind(won, lost)", {"family": "binomial"}),
    "poisson": ("count", {"family": "poisson"}),
    "exponential": ("wait", {"family": "exponential", "link": "log"}),
    "gamma": ("size", {"family": "gamma", "link": "log"}),
    "inverse_gaussian": ("passage", {"family": "inverse_gaussian", "link": "log"}),
    "lognormal": ("income", {"family": "lognormal"}),
    "weibull": ("life", {"family": "weibull"}),
    "cox": ("life", {"family": bg.families.Cox((0.1, 0.8, 1.7, 6))}),
    "negative_binomial": ("clumped", {"family": "negative_binomial"}),
    "tweedie": ("loss", {"family": bg.families.Tweedie(1.5)}),
    "zero_inflated_poisson": ("visits", {"family": "zero_inflated_poisson"}),
    "zero_inflated_negative_binomial": ("catch", {"family": "zero_inflated_negative_binomial"}),
    "zero_inflated_binomial": ("cbind(sold, trials - sold)", {"family": "zero_inflated_binomial"}),
    "hurdle_poisson": ("nights", {"family": "hurdle_poisson"}),
    "hurdle_negative_binomial": ("trips", {"family": "hurdle_negative_binomial"}),
    "hurdle_gamma": ("spent", {"family": "hurdle_gamma"}),
    "hurdle_lognormal": ("given", {"family": "hurdle_lognormal"}),
    "beta": ("cover", {"family": "beta"}),
    "beta_binomial": ("cbind(hatched, trials - hatched)", {"family": "beta_binomial"}),
    "ordered_beta": ("slider", {"family": "ordered_beta"}),
    "categorical": ("choice", {"family": "categorical"}),
    "multinomial": ("cbind(red, green, blue)", {"family": "multinomial"}),
    "ordinal": ("grade", {"family": "ordinal"}),
}


def simulate(rows=200, seed=0, group_sd=0.0):
    """Each response follows its family with η = 0.3 + 0.5·x − 0.4·z + 0.4·[g is b], plus its clinic's effect.

    The means of `catch` and `trips` are four times as large, so that their zeros can be told from their spread.
    """
    rng = np.random.default_rng(seed)
    x, z, g, clinic = (
        rng.normal(size=rows),
        rng.uniform(-1, 1, rows),
        np.resize(list("abc"), rows),
        rng.integers(10, size=rows),
    )
    eta = 0.3 + 0.5 * x - 0.4 * z + 0.4 * (g == "b") + rng.normal(0, group_sd, 10)[clinic]
    mu, trials = np.exp(eta), rng.integers(1, 12, rows)
    shares = special.softmax([0 * eta, eta, -eta / 2], axis=0).T
    won, (red, green, blue) = rng.binomial(trials, special.expit(eta)), rng.multinomial(trials, shares).T
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "clinic": [f"c{code}" for code in clinic],
        "w": rng.integers(1, 4, rows),
        "trials": trials,
        "real": rng.normal(eta, 0.7),
        "hit": rng.binomial(1, special.expit(eta)),
        "won": won,
        "lost": trials - won,
        "count": rng.poisson(mu),
        "wait": rng.exponential(mu),
        "size": rng.gamma(4, mu / 4),
        "passage": rng.wald(mu, 6),
        "clumped": rng.poisson(rng.gamma(2, mu / 2)),
        "loss": rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2),
        "choice": np.array(["bus", "car", "train"])[rng.multinomial(1, shares).argmax(axis=1)],
        "red": red,
        "green": green,
        "blue": blue,
        "grade": np.digitize(eta + rng.logistic(size=rows), [-1, 0.3, 1.5]),
        "wild": eta + rng.standard_t(3, rows),
        "income": rng.lognormal(eta, 0.5),
        "life": mu * rng.weibull(1.7, rows),
    }
    kept, chance, above = rng.random(rows) > 0.3, special.expit(eta), rng.random(rows)
    cover, poisson, clumped = rng.beta(6 * chance, 6 - 6 * chance), stats.poisson(mu), stats.nbinom(2, 1 / (1 + 2 * mu))
    columns |= {
        "visits": kept * columns["count"],
        "catch": kept * rng.poisson(rng.gamma(2, mu * 2)),
        "sold": kept * won,
        "nights": kept * poisson.isf(above * poisson.sf(0)),
        "trips": kept * clumped.isf(above * clumped.sf(0)),
        "spent": kept * columns["size"],
        "given": kept * rng.lognormal(eta, 0.6),
        "cover": cover,
        "hatched": rng.binomial(trials, cover),
        "slider": np.choose(np.digitize(eta + rng.logistic(size=rows), [-1.5, 2]), [0, cover, 1]),
    }
    return pd.DataFrame(columns)


def fit_family(name, data, terms="x + z + g", **options):
    response, arguments = MODELS[name]
    return bg.fit(f"{response} ~ {terms}", data, **(arguments | {"seed": 1} | options))


def regression(rows, columns, seed=0, correlation=0.0):
    rng = np.random.default_rng(seed)
    x = np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)) + np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=1 + x[:, :3] @ [2, -1, 0.5][:columns] + rng.normal(size=rows))
