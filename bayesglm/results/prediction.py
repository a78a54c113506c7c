"""Predictions for the rows that a user gives: the mean, the class, P(t|x), and their scores."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.table import is_dask
from bayesglm.design.design import NOT_NEEDED, NewRows
from bayesglm.design.schema import KeptGroups
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array
from bayesglm.results.cases import given_trials, implied_trials, one_occurrence
from bayesglm.results.forecast import mixture_in_series
from bayesglm.results.logged import LoggedResponse
from bayesglm.results.mixture import Mixture
from bayesglm.results.original import OriginalPredictive
from bayesglm.results.predictive import Predictive
from bayesglm.results.predictors import posterior_mean, warn_of_undefined
from bayesglm.results.prior_draws import prior_draws
from bayesglm.results.result import Result
from bayesglm.results.sampling import latent_scores
from bayesglm.results.scores import scores
from bayesglm.runtime import generator, numerical_work


def predict(result: Result, new: Any, groups: KeptGroups, outcome: str = "response") -> Any:
    original = _is_original(outcome)
    if is_dask(new):
        return _lazily(result, predict, new, groups=groups, outcome=outcome)
    if original:
        return predictive(result, new, None, None, groups, outcome).mean()
    rows = result.rows_in_series(new, groups=groups)
    with numerical_work():
        means = posterior_mean(result.family, result.estimate.parameters, rows.rows)
    warn_of_undefined(result.family, means)
    if means.ndim == 1:
        return pd.Series(rows.restore(means), rows.frame.index, name=result.model.schema.response)
    return pd.DataFrame(rows.restore(means).T, rows.frame.index, list(result.family.levels))


def classify(result: Result, new: Any, threshold: float | None, groups: KeptGroups) -> Any:
    family = result.family
    if not family.levels:
        raise BayesGLMError(f"The {family.name} family has no classes. Use predict().")
    if threshold is not None and (len(family.levels) > 2 or not (isinstance(threshold, Real) and 0 <= threshold <= 1)):
        raise BayesGLMError("threshold must be a probability between 0 and 1, and needs a response of two classes.")
    if is_dask(new):
        return _lazily(result, classify, new, threshold=threshold, groups=groups)
    return classes_of(result, predict(result, new, groups=groups), 0.5 if threshold is None else threshold)


def classes_of(result: Result, predicted: Any, threshold: float = 0.5) -> pd.Series:
    chances = np.atleast_2d(predicted.to_numpy().T)
    labels = pd.Series(list(result.model.schema.outcomes(result.family)))
    codes = (chances[-1] > threshold).astype(int) if len(labels) == 2 else chances.argmax(axis=0)
    if (missing := np.isnan(chances[0])).any():
        labels, codes = labels.convert_dtypes(), np.where(missing, -1, codes)
    return labels.reindex(codes).set_axis(predicted.index).rename(result.model.schema.response)


def predictive(result: Result, new: Any, trials: Any, weights: Any, groups: KeptGroups, outcome: str) -> Predictive:
    logged = LoggedResponse.of(result.model) if _is_original(outcome) else None
    rows = _future_rows(result, new, trials, weights, groups)
    with numerical_work():
        mixture, method = mixture_in_series(result.model, result.estimate, rows.rows)
    if logged is not None:
        return OriginalPredictive(mixture, rows, logged.name, method, logged, result.estimate.parameters)
    return Predictive(mixture, rows, result.model.schema.response, method)


def _is_original(outcome: str) -> bool:
    if outcome not in ("response", "original"):
        raise BayesGLMError(f"outcome must be 'response' or 'original', not {outcome!r}.")
    return outcome == "original"


def prior_predictive(
    result: Result,
    new: Any,
    draws: int,
    seed: Any,
    trials: Any,
    weights: Any,
    groups: KeptGroups,
) -> Predictive:
    with numerical_work():
        parameters = prior_draws(result.model, result.design, draws, generator(seed))
    rows = _future_rows(result, new, trials, weights, groups)
    apart = replace(rows.rows, encoded=replace(rows.rows.encoded, history=None))
    mixture = Mixture(result.family, parameters, apart if result.family.additive_noise else rows.rows)
    return Predictive(mixture, rows, result.model.schema.response, f"averaged over {draws:,} prior draws")


def score(result: Result, new: Any, weights: Any, frequency: Any, groups: KeptGroups) -> pd.Series:
    rows = result.rows_in_series(new, response=True, weights=weights, frequency=frequency, groups=groups)
    with numerical_work():
        return scores(result.family, result.estimate.parameters, rows.rows)


def latent(result: Result, new: Any, n: int, seed: Any, groups: KeptGroups) -> Array:
    if result.family.support != "binary" or not result.family.link.is_cdf or result.family.deviance_is_relative:
        raise BayesGLMError(
            "A latent score needs a binary response with a logit, probit or cloglog link, "
            f"not the {result.family.name} family with the {result.family.link.name} link."
        )
    rows = result.rows_in_series(new, groups=groups)
    with numerical_work():
        return rows.restore(
            latent_scores(mixture_in_series(result.model, result.estimate, rows.rows)[0], n, generator(seed))
        )


def _future_rows(result: Result, new: Any, trials: Any, weights: Any, groups: KeptGroups) -> NewRows:
    family = result.family
    if trials is not None and not family.has_trials:
        raise BayesGLMError(f"The {family.name} family has no trials. They suit 'binomial' and 'multinomial'.")
    if family.trials_in_weights and trials is None:
        trials, weights = weights, None
    if weights is not None and family.weights_repeat:
        advice = "Use trials=." if family.has_trials else "Leave them out; for an exposure, use an offset."
        raise BayesGLMError(f"In the {family.name} family, weights do not change one row's distribution. {advice}")
    weighted = not family.weights_repeat or (family.trials_in_weights and trials is None)
    rows = result.rows_in_series(new, weights=weights if weighted else NOT_NEEDED, groups=groups)
    with numerical_work():
        counts = _own_trials(result, rows) if trials is None else given_trials(result.model, rows, trials)
        return one_occurrence(result.model, rows, counts)


def _own_trials(result: Result, rows: NewRows) -> Array | None:
    if not result.family.has_trials:
        return None
    if result.model.schema.counted:
        return implied_trials(result.model, rows)
    if not result.family.trials_in_weights:
        return None
    if rows.frame.weights is None:
        what = "a rate over an exposure" if result.family.takes_exposure else "a share of trials"
        raise BayesGLMError(f"The response is {what}. Pass trials=, as a number or a column's name.")
    return rows.frame.weights


def _lazily(result: Result, function: Callable[..., Any], new: Any, **options: Any) -> Any:
    from bayesglm.results.lazy import map_partitions

    return map_partitions(
        result if result.model.schema.timeline else replace(result, design=None), function, new, options
    )
