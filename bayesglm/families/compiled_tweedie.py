"""The row kernel, as `compiled` defines it, of the Tweedie whose power is estimated."""

import math
from typing import Any

import numpy as np
from numba import carray

from bayesglm.compilation import exp, inlined, log, loop
from bayesglm.families.compiled_gamma import log_gamma
from bayesglm.families.tweedie_series import STRIDES_IN_AN_SD, TERMS
from bayesglm.numerics import Array


@inlined
def _divisor(j: float, alpha: float) -> tuple[float, float]:
    """log(j!·Γ(jα)) up to a constant, and its slope in α."""
    value, slope = log_gamma(j * alpha)
    return log_gamma(j + 1)[0] + value, j * slope


@loop
def _tabled(log_z: float, peak: int, divisors: Array, slopes: Array, count: int) -> tuple[float, float, float]:
    """The log of the series, and the terms' averages of j and of the divisor's slope."""
    top, total, mean, pull = (peak + 1) * log_z - divisors[peak], 0.0, 0.0, 0.0
    for k in range(count):
        j = np.float64(np.int32(k + 1))
        term = exp(j * log_z - divisors[k] - top)
        total, mean, pull = total + term, mean + j * term, pull + slopes[k] * term
    return top + log(total), mean / total, pull / total


@loop
def _strided(log_z: float, peak: float, alpha: float) -> tuple[float, float, float]:
    """The same, of a series that reaches beyond the table."""
    stride, middle = max(np.floor(math.sqrt(peak / (1 + alpha)) / STRIDES_IN_AN_SD), 1.0), max(np.floor(peak + 0.5), 1)
    first, top = max(middle - (TERMS // 2 - 3) * stride, 1.0), middle * log_z - _divisor(middle, alpha)[0]
    total = mean = pull = 0.0
    for k in range(TERMS):
        j = first + stride * np.float64(np.int32(k))
        divisor, slope = _divisor(j, alpha)
        term = exp(j * log_z - divisor - top)
        total, mean, pull = total + term, mean + j * term, pull + slope * term
    return top + log(total * stride), mean / total, pull / total


def tweedie(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """The spare rows hold the series' divisors, which the rows share."""
    data, work, log_phi = carray(rows, (2, n)), carray(eta, (3, n)), aux[0]
    alpha = exp(-aux[1])
    low, high = 1 / (1 + alpha), alpha / (1 + alpha)  # p − 1 and 2 − p
    total, of_phi, of_power, room = 0.0, 0.0, 0.0, min(n, TERMS)
    for i in range(n):
        at = work[0, i]
        first, second = data[0, i] * data[1, i] * exp(-low * at - log_phi), data[0, i] * exp(high * at - log_phi)
        total -= first / low + second / high
        of_power += first / low * (1 / low + at) - second / high * (1 / high - at)
        work[0, i] = first - second
    of_phi -= total
    for k in range(room):
        work[1, k], work[2, k] = _divisor(k + 1.0, alpha)
    shift, base, centre = log(low) + log_phi, log_phi + log(high), alpha * log(alpha)
    for i in range(n):
        if data[1, i] == 0:
            continue
        log_ratio = log(data[1, i]) - shift
        log_z = alpha * log_ratio - base
        peak = exp((log_z - centre) * low)
        count = peak + 9 * math.sqrt(peak * low) + 4 + 9 * low
        if count < room:
            value, mean, pull = _tabled(
                log_z, max(int(peak + 0.5) - 1, 0), work[1], work[2], min((int(count) + 7) // 8 * 8, room)
            )
        else:
            value, mean, pull = _strided(log_z, peak, alpha)
        total, of_phi = total + data[0, i] * value, of_phi - data[0, i] * mean / low
        of_power += data[0, i] * ((pull - mean * log_ratio) / low**2 + mean * (1 / high - alpha / low))
    slopes[0] += of_phi
    slopes[1] += of_power * low * high
    return total
