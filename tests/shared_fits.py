"""Fits of every family to one simulated table, made once for the tests of prediction."""

from functools import cache

import pandas as pd
from simulation import MODELS, fit_family, simulate

DATA, NEW = simulate(600, seed=1), simulate(1500, seed=2)


@cache
def fitted(name, method="mcmc", rows=600):
    return fit_family(name, DATA.head(rows), method=method, **({"draws": 500} if method == "mcmc" else {}))


def response(name, data):
    columns = {"binomial": "won", "multinomial": ["red", "green", "blue"]}
    columns |= {"zero_inflated_binomial": "sold", "beta_binomial": "hatched"}
    return data[columns.get(name, MODELS[name][0])]


def eta_draws(fit, new):
    columns = {"Intercept": 1.0, "x": new["x"], "z": new["z"], "g[T.b]": new["g"] == "b", "g[T.c]": new["g"] == "c"}
    return fit.draws[list(columns)].to_numpy() @ pd.DataFrame(columns).to_numpy(float).T
