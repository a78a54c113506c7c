"""A fit's parameters and measures, under their names."""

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
    return pd.Series(values[: result.scalars[2]], result.model.coef_names[int(result.family.absorbs_intercept) :])


def draws(result: Result) -> pd.DataFrame:
    result.require_mcmc("draws")
    (names, values, _), chains = result.scalars, result.estimate.chains
    index = pd.MultiIndex.from_product([range(chains), range(len(values) // chains)], names=["chain", "draw"])
    return pd.DataFrame(values, index, names, copy=True)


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
