"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many rows at once.

ArviZ sorts and fits one row at a time in Python, which takes several times as long. A test holds the results equal
to ArviZ's own.
"""

import numpy as np

from bayesglm.design.rows import tiles
from bayesglm.numerics import MIN_LOG, Array

PRIOR_WEIGHT = 10
"""The shape is drawn towards 0.5, as if by this many more draws."""
MIN_SUM = 1e-2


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
    elpd, shape = smoothed_elpd(ratios[:, : tail + 1], ratios[:, tail:].sum(axis=1), draws)
    elpd += least
    in_sample = least + np.log(np.reciprocal(ratios, out=ratios).mean(axis=1))
    if (wild := ~np.isfinite(in_sample + elpd)).any():
        # Ratios that span more than the range of floating point: one draw has all the weight.
        top = log_likelihood[:, wild].max(axis=0)
        in_sample[wild] = top + np.log(np.exp(log_likelihood[:, wild] - top).mean(axis=0))
        elpd[wild], shape[wild] = least[wild] + np.log(draws), np.inf
    return np.stack([elpd, shape, in_sample - elpd])


def smoothed_elpd(largest: Array, others: Array, draws: int) -> tuple[Array, Array]:
    """Each row's elpd and Pareto k, for likelihoods whose least is 1.

    `largest` is (rows, tail + 1): the tail's ratios as they fall from 1, and the next. `others` sums all but the tail.
    """
    tail = largest.shape[1] - 1
    raw, cutoff = largest[:, tail - 1 :: -1], largest[:, tail, None]
    shape, scale = _fit_pareto(raw - cutoff)
    log_survival = np.log1p(-(np.arange(tail) + 0.5) / tail)
    smoothed = np.minimum(cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival), 1)
    smoothed = np.where(np.isfinite(smoothed), smoothed, raw)
    changed = np.where(smoothed == raw, 1.0, smoothed / raw).sum(axis=1)
    return np.log(draws - tail + changed) - np.log(others + smoothed.sum(axis=1)), shape


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (2009) shape and scale for each sorted row. They are NaN where a quarter of it is tied."""
    count = excess.shape[1]
    points, quartile = 30 + int(np.sqrt(count)), excess[:, int(count / 4 + 0.5) - 1, None]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = _mean_logs(grid, excess)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shape = _mean_logs(rate[:, None], excess)[:, 0]
    return (count * shape + PRIOR_WEIGHT / 2) / (count + PRIOR_WEIGHT), -shape / rate


def _mean_logs(rates: Array, excess: Array) -> Array:
    """The mean of log(1 − rate·excess), for each of a row's rates: (rows, rates).

    It takes one logarithm of a product, whose factors, two at a time, are quadratics in the rate.
    """
    count = excess.shape[1]
    first, second = np.split(np.pad(excess, [(0, 0), (0, count % 2)]), 2, axis=1)
    quadratics = np.stack([np.ones_like(first), -(first + second), first * second], axis=-1)
    powers = np.stack([np.ones_like(rates), rates, rates * rates], axis=1)
    parts = tiles(len(rates), first.shape[1] * rates.shape[1])
    products = np.concatenate([(quadratics[part] @ powers[part]).prod(axis=1) for part in parts])
    found = np.log(products)
    # A product may leave the range of floating point, and one near 1 has lost its logarithm's digits.
    rows, places = np.nonzero(~((np.abs(found) < -MIN_LOG) & (np.abs(found) > MIN_SUM)) & ~np.isnan(rates))
    found[rows, places] = np.log1p(-rates[rows, places, None] * excess[rows]).sum(axis=1)
    return found / count
