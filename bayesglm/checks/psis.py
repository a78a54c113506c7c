"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many rows at once.

ArviZ sorts and fits one row at a time in Python, which takes several times as long. A test holds the results equal
to ArviZ's own.
"""

import numpy as np

from bayesglm.inference.pareto import fit_pareto
from bayesglm.numerics import Array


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
    shape, scale = fit_pareto(raw - cutoff)
    log_survival = np.log1p(-(np.arange(tail) + 0.5) / tail)
    smoothed = np.minimum(cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival), 1)
    smoothed = np.where(np.isfinite(smoothed), smoothed, raw)
    changed = np.where(smoothed == raw, 1.0, smoothed / raw).sum(axis=1)
    return np.log(draws - tail + changed) - np.log(others + smoothed.sum(axis=1)), shape
