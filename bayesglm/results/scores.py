"""How well a fit's predictions match the responses of some rows."""

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family, Observations
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled, weighted_sum
from bayesglm.results.concordance import concordance
from bayesglm.results.mixture import average_valid
from bayesglm.results.predictors import Predictors, posterior_mean, predictor_at, warn_of_undefined


def scores(family: Family, parameters: Parameters, rows: EncodedRows) -> pd.Series:
    """Of `predict`. The deviance is a sum, and the rest are averages under the weights, frequencies and trials."""
    observed = rows.encoded.observed
    total = weighted_sum(np.ones(rows.count), observed.mass)
    if not total:
        raise BayesGLMError("There is no complete row, with its response, to score.")
    if family.levels:
        found = _of_classes(_chances(family, parameters, rows), by_class(family.shares(observed.y)), observed, total)
        if family.has_trials and family.deviance_is_relative:  # the trials are not independent
            found["deviance"] = _deviance(family, parameters, rows, posterior_mean(family, parameters, rows))
        return found
    if observed.censoring is not None:
        return _of_censored(family, parameters, rows)
    mu = posterior_mean(family, parameters, rows)
    warn_of_undefined(family, mu)
    errors = observed.y - mu
    squared, absolute = weighted_sum(np.stack([errors**2, np.abs(errors)]), observed.mass)
    mse, deviance = squared / total, _deviance(family, parameters, rows, mu)
    return pd.Series({"mse": mse, "rmse": np.sqrt(mse), "mae": absolute / total, "deviance": deviance})


def _deviance(family: Family, parameters: Parameters, rows: EncodedRows, mu: Array) -> Array:
    observed, point = rows.encoded.observed, parameters.average()
    eta = predictor_at(family, point, rows, mu)
    return weighted_sum(family.deviance(observed, eta, point.aux[0]), observed.frequency)


def _of_censored(family: Family, parameters: Parameters, rows: EncodedRows) -> pd.Series:
    """A censored row has no error to square, but it has a probability, and a known order with some others."""
    observed, point = rows.encoded.observed, parameters.average()

    def log_mean(tile: Block, eta: Array) -> Array:
        each = family.log_density(family.once(tile.observed), eta, parameters.aux)
        return special.logsumexp(np.nan_to_num(each, nan=-np.inf), axis=0) - np.log(len(each))

    eta = Predictors(point, rows).collect(lambda _, eta: eta[0])
    return pd.Series(
        {
            "log_loss": -np.average(Predictors(parameters, rows).collect(log_mean), weights=family.repeats(observed)),
            "concordance": concordance(observed, posterior_mean(family, point, rows)),
            "deviance": weighted_sum(family.deviance(observed, eta, point.aux[0]), observed.frequency),
        },
        dtype=float,
    )


def _chances(family: Family, parameters: Parameters, rows: EncodedRows) -> Array:
    """(classes, rows). A failure's chance is not taken as 1 − μ, which would round a confident miss to impossible."""
    mu = posterior_mean(family, parameters, rows)
    warn_of_undefined(family, mu)
    if mu.ndim == 2 or not (mu > 1 - 1e-6).any() or family.constrained or not family.mean_is_location:
        return by_class(mu)

    def failure(_: Block, eta: Array) -> Array:
        return average_valid(np.exp(family.link.log_complement(eta)))

    return np.stack([Predictors(parameters, rows).collect(failure), mu])


def by_class(shares: Array) -> Array:
    """(classes, rows), where a binary response gives only its successes'."""
    return shares if shares.ndim == 2 else np.stack([1 - shares, shares])


def _of_classes(chances: Array, shares: Array, observed: Observations, total: Array) -> pd.Series:
    loss = -special.xlogy(shares, chances).sum(axis=0)
    each = {
        "log_loss": loss,
        "accuracy": np.take_along_axis(shares, chances.argmax(axis=0)[None], 0)[0] + 0 * chances[0],
        # For two classes, the usual Brier score counts one of them.
        "brier": (shares * (1 - 2 * chances) + chances**2).sum(axis=0) / (1 + (len(chances) == 2)),
    }
    deviance = 2 * weighted_sum(loss + special.xlogy(shares, shares).sum(axis=0), observed.mass)
    averages = {name: weighted_sum(values, observed.mass) / total for name, values in each.items()}
    return pd.Series(averages | {"deviance": deviance, "auc": _auc(chances, shares, observed)}, dtype=float)


def _auc(chances: Array, shares: Array, observed: Observations) -> float:
    """How often a class's own observation gets a higher chance of it than another's does, with ties as halves.

    Several classes are each set against the rest, and averaged. A class that is absent, or alone, has no such pairs.
    """
    if np.isnan(chances).any():
        return np.nan
    areas, binary = [], len(chances) == 2
    for chance, share in zip(chances[binary:], shares[binary:], strict=True):
        ranks = np.unique(chance, return_inverse=True)[1]
        own, others = (np.bincount(ranks, scaled(part, observed.mass)) for part in (share, 1 - share))
        if own.any() and others.any():
            areas.append(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum()))
    return float(np.mean(areas)) if areas else np.nan
