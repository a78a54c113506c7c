"""Row kernels, as `compiled` defines them, for the families with a chance of a zero.

The chance's log odds are a second predictor, or else the last aux. The constant is 1 for a hurdle.
"""

from typing import Any

from numba import carray

from bayesglm.compilation import exp, inlined, log, log1p, loop
from bayesglm.families.compiled_gamma import log_gamma, log_rising
from bayesglm.numerics import Array


@loop
def as_predictor(work: Array, predictors: int, constant: float) -> Array:
    """With a parameter that has no formula written into η's second row, so that one loop serves both cases."""
    if predictors == 1:
        work[1, :] = constant
    return work


@loop
def constant_slope(work: Array, predictors: int) -> float:
    """That parameter's, summed over the rows."""
    total = 0.0
    for i in range(work.shape[1] * (predictors == 1)):
        total += work[1, i]
    return total


@inlined
def _with_zeros(hurdle: bool, y: float, log_odds: float, own: float, zero: float) -> tuple[float, float, float, float]:
    """From the base's log density at y and at 0: the row's, and its slopes in those two and in the log odds."""
    small = exp(-abs(log_odds))
    chance, shared = (1 if log_odds > 0 else small) / (1 + small), max(log_odds, 0.0) + log(1 + small)
    # Both cases need one more exp and one more log, which they share.
    excess = zero - log_odds
    part = exp(zero if hurdle else -abs(excess))
    above = -zero * (1 + zero / 2) if zero > -1e-5 else 1 - part
    term = log(above if hurdle else 1 + part)
    share = 0.0 if hurdle else (1 if excess > 0 else part) / (1 + part)
    if y == 0:
        return (log_odds if hurdle else max(log_odds, zero) + term) - shared, share, 0.0, 1 - share - chance
    return (own - term if hurdle else own) - shared, 1.0, part / above if hurdle else 0.0, -chance


def poisson(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, aux[max(size - 1, 0)]), 0.0
    hurdle = aux[size] > 0
    for i in range(n):
        mass, y, mu = data[0, i], data[1, i], exp(work[0, i])
        value, own, zero, of_odds = _with_zeros(hurdle, y, work[1, i], y * work[0, i] - mu, -mu)
        total += mass * value
        work[0, i], work[1, i] = mass * (own * (y - mu) - zero * mu), mass * of_odds
    slopes[max(size - 1, 0)] += constant_slope(work, predictors)
    return total


def negative_binomial(
    rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int
) -> float:
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, aux[max(size - 1, 0)]), 0.0
    hurdle, shift, theta, slope = aux[size] > 0, aux[0], exp(-aux[0]), 0.0
    for i in range(n):
        rising, rise = log_rising(theta, data[1, i])
        total += data[0, i] * rising
        slope -= data[0, i] * theta * rise
    for i in range(n):
        mass, y, log_ratio = data[0, i], data[1, i], work[0, i] + shift
        ratio = exp(log_ratio)
        excess, share = log1p(ratio), ratio / (1 + ratio)
        density = y * log_ratio - (y + theta) * excess
        value, own, zero, of_odds = _with_zeros(hurdle, y, work[1, i], density, -theta * excess)
        score = own * y * (1 - share) - (own + zero) * theta * share
        total += mass * value
        slope += mass * (score + (own + zero) * theta * excess)
        work[0, i], work[1, i] = mass * score, mass * of_odds
    slopes[0] += slope
    slopes[max(size - 1, 0)] += constant_slope(work, predictors)
    return total


def binomial(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """Under the logit. The mass is the trials."""
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, aux[max(size - 1, 0)]), 0.0
    for i in range(n):
        trials, y, odds = data[0, i], data[1, i], exp(work[0, i])
        zero, present = -trials * log1p(odds), 1.0 if trials > 0 else 0.0
        value, own, _, of_odds = _with_zeros(False, y, work[1, i], trials * y * work[0, i] + zero, zero)
        total += present * value
        work[0, i], work[1, i] = own * trials * (y - odds / (1 + odds)), present * of_odds
    slopes[max(size - 1, 0)] += constant_slope(work, predictors)
    return total


def gamma(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, aux[max(size - 1, 0)]), 0.0
    shape, count, kernel = exp(-aux[0]), 0.0, 0.0
    for i in range(n):
        mass, y = data[0, i], data[1, i]
        value, own, _, of_odds = _with_zeros(True, y, work[1, i], 0.0, -700.0)
        ratio = y * exp(-work[0, i]) if y > 0 else 1.0
        total, count, kernel = total + mass * value, count + mass * own, kernel + mass * (log(ratio) - ratio + 1)
        work[0, i], work[1, i] = mass * shape * (ratio - 1), mass * of_odds
    constant, digamma = log_gamma(shape)
    slopes[0] -= shape * (kernel - count * (aux[0] + digamma))
    slopes[max(size - 1, 0)] += constant_slope(work, predictors)
    return total + shape * kernel - count * (shape * (aux[0] + 1) + constant)


def lognormal(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, total = carray(rows, (2, n)), as_predictor(carray(eta, (3, n)), predictors, aux[max(size - 1, 0)]), 0.0
    log_phi, precision, slope = aux[0], exp(-aux[0]), 0.0
    for i in range(n):
        mass, y = data[0, i], data[1, i]
        error = log(y) - work[0, i] if y > 0 else 0.0
        square = error * error * precision
        value, own, _, of_odds = _with_zeros(True, y, work[1, i], -(square + log_phi) / 2, -700.0)
        total, slope = total + mass * value, slope + mass * (square - own) / 2
        work[0, i], work[1, i] = mass * error * precision, mass * of_odds
    slopes[0] += slope
    slopes[max(size - 1, 0)] += constant_slope(work, predictors)
    return total
