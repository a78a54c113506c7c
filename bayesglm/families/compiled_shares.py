"""Row kernels, as `compiled` defines them, for the families built on the beta, under the logit.

log φ is a second predictor, or else minus the first aux.
"""

from typing import Any

import numpy as np
from numba import carray

from bayesglm.compilation import exp, inlined, log, log1p, loop
from bayesglm.families.compiled_gamma import log_gamma, log_rising
from bayesglm.families.compiled_zeros import as_predictor, constant_slope
from bayesglm.numerics import Array


@inlined
def _shapes(eta: float, phi: float) -> tuple[float, float]:
    odds = exp(eta)
    return phi * (odds / (1 + odds)), phi / (1 + odds)


@loop
def _beta(data: Array, work: Array) -> float:
    """Of the shares that are not ends."""
    total = 0.0
    for i in range(work.shape[1]):
        between = (data[1, i] > 0) & (data[1, i] < 1)
        mass, y, phi = data[0, i] if between else 0.0, data[1, i] if between else 0.5, exp(work[1, i])
        a, b = _shapes(work[0, i] if between else 0.0, phi)
        (first, of_a), (second, of_b), (whole, of_phi) = log_gamma(a), log_gamma(b), log_gamma(phi)
        log_y, log_rest = log(y), log1p(-y)
        total += mass * (a * log_y + b * log_rest - first - second + whole)
        of_a, of_b = log_y - of_a, log_rest - of_b
        work[0, i], work[1, i] = mass * (of_a - of_b) * a * b / phi, mass * (a * of_a + b * of_b + phi * of_phi)
    return total


def beta(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    work = as_predictor(carray(eta, (3, n)), predictors, -aux[0])
    total = _beta(carray(rows, (2, n)), work)
    slopes[0] -= constant_slope(work, predictors)
    return total


def beta_binomial(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """The mass is the trials."""
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, -aux[0]), 0.0
    for i in range(n):
        trials, hits, phi = data[0, i], np.floor(data[0, i] * data[1, i] + 0.5), exp(min(work[1, i], 60.0))
        a, b = _shapes(work[0, i], phi)
        (first, of_a), (second, of_b) = log_rising(a, hits), log_rising(b, trials - hits)
        whole, of_phi = log_rising(phi, trials)
        total += first + second - whole
        work[0, i], work[1, i] = (of_a - of_b) * a * b / phi, a * of_a + b * of_b - phi * of_phi
    slopes[0] -= constant_slope(work, predictors)
    return total


def ordered_beta(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, lower = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, -aux[0]), aux[size - 2]
    growth = (1 + exp(-lower)) * exp(-aux[size - 1])  # exp(the gap between the cutpoints) − 1
    upper, total, of_lower, of_upper, count = lower + log1p(growth), 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        mass, y, below, above = data[0, i], data[1, i], lower - work[0, i], work[0, i] - upper
        low, high, under, over = mass if y < 1 else 0.0, mass if y > 0 else 0.0, exp(below), exp(above)
        total += (mass - high) * below + (mass - low) * above - low * log(1 + under) - high * log(1 + over)
        first, second = mass - high - low * (under / (1 + under)), high * (over / (1 + over)) - (mass - low)
        of_lower, of_upper, count = of_lower + first, of_upper + second, count + low + high - mass
        work[2, i] = -first - second
    total += _beta(data, work) - count * log1p(1 / growth)
    for i in range(n):
        work[0, i] += work[2, i]
    of_growth = (count + of_upper * growth) / (1 + growth)
    slopes[size - 2] += of_lower + of_upper - of_growth / (1 + exp(lower))
    slopes[size - 1] -= of_growth
    slopes[0] -= constant_slope(work, predictors)
    return total
