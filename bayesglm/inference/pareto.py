"""The generalised Pareto distribution of the largest importance ratios, for many sets of them at once."""

import numpy as np

from bayesglm.design.rows import tiles
from bayesglm.numerics import MIN_LOG, Array

PRIOR_WEIGHT = 10
"""The shape is drawn towards 0.5, as if by this many more draws."""
MIN_SUM = 1e-2


def tail_length(draws: int, efficiency: float) -> int:
    return int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)


def fit_pareto(excess: Array) -> tuple[Array, Array]:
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
    found = np.empty(rates.shape)
    for part in tiles(len(rates), first.shape[1] * rates.shape[1]):
        found[part] = np.log((quadratics[part] @ powers[part]).prod(axis=1))
    # A product may leave the range of floating point, and one near 1 has lost its logarithm's digits.
    rows, places = np.nonzero(~((np.abs(found) < -MIN_LOG) & (np.abs(found) > MIN_SUM)) & ~np.isnan(rates))
    found[rows, places] = np.log1p(-rates[rows, places, None] * excess[rows]).sum(axis=1)
    return found / count
