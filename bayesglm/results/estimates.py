"""A fit's parameters and measures, under their names."""

import numpy as np
import pandas as pd

from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array
from bayesglm.results.result import Result
from bayesglm.results.tables import posterior_sd, standard_errors, summary_table
from bayesglm.runtime import numerical_work


def params(result: Result) -> pd.Series:
    names, values, _ = result.scalars
    return pd.Series(values.mean(axis=0), names)


def coef(result: Result) -> pd.Series:
    return _by_coefficient(result, result.scalars[1].mean(axis=0))


def se(result: Result) -> pd.Series:
    if result.method == "mcmc":
        return _by_coefficient(result, posterior_sd(result.scalars[1]))
    with numerical_work():
        return _by_coefficient(result, standard_errors(result.model, result.estimate))


def _by_coefficient(result: Result, values: Array) -> pd.Series:
    return pd.Series(values[: result.scalars[2]], result.model.reported_names)


def draws(result: Result) -> pd.DataFrame:
    result.require_mcmc("draws")
    names, values, _ = result.scalars
    return pd.DataFrame(values, draw_index(result), names, copy=True)


def draw_index(result: Result) -> pd.MultiIndex:
    chains = result.estimate.chains
    draws = len(result.estimate.parameters) // chains
    return pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])


def cov(result: Result) -> pd.DataFrame:
    """NaN where `se` is."""
    (_, values, count), root, errors = result.scalars, result.estimate.root, se(result)
    if result.method == "mcmc":
        root = (values[:, :count] - values[:, :count].mean(axis=0)).T / np.sqrt(max(len(values) - 1, 1))
    elif root is None:
        raise BayesGLMError("This fit has no standard errors, and so no covariance. Refit with method='mcmc'.")
    else:
        root = root[result.model.reported]
    known = np.where(errors.isna(), np.nan, 1)
    return pd.DataFrame(root @ root.T * np.outer(known, known), errors.index, errors.index)


def summary(result: Result, prob: float, exp: bool) -> pd.DataFrame:
    with numerical_work():
        return summary_table(result.model, result.estimate, prob, exp)


def dispersion(result: Result) -> float:
    if result.method == "mle":
        return result.statistics.dispersion
    return float(result.family.dispersion(result.estimate.parameters.aux).mean())


def history(result: Result) -> pd.Series:
    if result.estimate.history is None:
        raise BayesGLMError("Only optimizer='gradient' and 'sgd' keep a history of the loss.")
    return pd.Series(result.estimate.history, name="loss", copy=True).rename_axis("epoch")
