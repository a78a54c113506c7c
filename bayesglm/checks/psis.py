"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many rows at once.

ArviZ sorts and fits one row at a time in Python, which takes several times as long. A test holds the results equal
to ArviZ's own.
"""

import numpy as np

from bayesglm.numerics import Array

PRIOR_WEIGHT = 10
"""The shape is drawn towards 0.5, as if by this many more draws."""


def tail_length(draws: int, efficiency: float) -> int:
    return int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)


def leave_one_out(log_likelihood: Array, tail: int) -> Array:
    """From (draws, rows), three values for each row: its elpd, its Pareto k and its effective parameters."""
    draws, values = len(log_likelihood), log_likelihood.T.copy(order="C")
    values.partition(tail)
    values[:, :tail].sort()
    least = values[:, 0].copy()
    # Importance ratios are reciprocal likelihoods. The largest is scaled to 1.
    ratios = np.exp(np.subtract(least[:, None], values, out=values), out=values)
    raw, cutoff = ratios[:, tail - 1 :: -1], ratios[:, tail, None]
    shape, scale = _fit_pareto(raw - cutoff)
    log_survival = np.log1p(-(np.arange(tail) + 0.5) / tail)
    smoothed = np.minimum(cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival), 1)
    smoothed = np.where(np.isfinite(smoothed), smoothed, raw)
    changed = np.where(smoothed == raw, 1.0, smoothed / raw).sum(axis=1)
    elpd = least + np.log(draws - tail + changed) - np.log(ratios[:, tail:].sum(axis=1) + smoothed.sum(axis=1))
    in_sample = least + np.log(np.reciprocal(ratios, out=ratios).mean(axis=1))
    if (wild := ~np.isfinite(in_sample + elpd)).any():
        # Ratios that span more than the range of floating point: one draw has all the weight.
        top = log_likelihood[:, wild].max(axis=0)
        in_sample[wild] = top + np.log(np.exp(log_likelihood[:, wild] - top).mean(axis=0))
        elpd[wild], shape[wild] = least[wild] + np.log(draws), np.inf
    return np.stack([elpd, shape, in_sample - elpd])


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (2009) shape and scale for each sorted row. They are NaN where a quarter of it is tied."""
    count = excess.shape[1]
    points, quartile = 30 + int(np.sqrt(count)), excess[:, int(count / 4 + 0.5) - 1, None]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    terms = -grid[:, :, None] * excess[:, None]
    shapes = np.log(np.add(terms, 1, out=terms), out=terms).mean(axis=-1)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (count * shape + PRIOR_WEIGHT / 2) / (count + PRIOR_WEIGHT), -shape / rate
