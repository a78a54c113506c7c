"""Compiled kernels, as in `compiled`, for the common families of times and of censored numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from bayesglm.compilation import exp, loop
from bayesglm.families import Cox, Exponential, Family, Gaussian, Lognormal, Observations, Weibull
from bayesglm.families.links import IDENTITY, LOG
from bayesglm.numerics import Array

LOG_OF_ZERO = -1e6
"""Finite, so that it vanishes when multiplied by its own exponential."""


def timed_kernel(
    family: Family, observed: Observations
) -> tuple[Callable[..., float], tuple[float, ...], Array] | None:
    """With its constants and the rows' fields. Intervals, and parameters that have formulas, are left to NumPy."""
    base, y, exact = family.unlimited, observed.y, observed.exact
    if family.modelled or family.linear_in_weights or (observed.weights is not None and not family.weights_repeat):
        return None
    low, high = (y, y) if observed.censoring is None else observed.censoring
    above, below = np.isinf(high), np.isinf(low) & np.isfinite(high)
    if not (exact | above | below).all():
        return None
    if observed.truncation is None and (type(base), base.link) in ((Gaussian, IDENTITY), (Lognormal, LOG)):
        values = np.log(y) if base.link == LOG else y
        return _normal, (), np.stack([values, above - 1.0 * below, np.isfinite(low) | below])
    if below.any() or (observed.truncation is not None and np.isfinite(observed.truncation[1]).any()):
        return None
    start, stop = np.zeros(len(y)) if observed.truncation is None else observed.truncation[0], low
    if type(base) in (Weibull, Exponential) and base.link == LOG:
        logs = np.fmax(np.log(np.maximum([stop, start], 0)), LOG_OF_ZERO)
        return _weibull, (), np.stack([exact, *logs])
    if type(base) is Cox:
        pieces = len(base.starts)
        constants = (pieces, *np.diff(base.starts), 0.0, *base.basis.ravel(), *np.zeros(5 * pieces))
        return _cox, constants, np.stack([exact, *base.locate(stop), *base.locate(start)])
    return None


def _weibull(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """The fields are the event, and the logs of the stop and the start. Without aux the shape is 1."""
    data, log_shape = carray(rows, (4, n)), -aux[0] if size else 0.0
    shape, total, slope = math.exp(log_shape), 0.0, 0.0
    for i in range(n):
        mass, event = data[0, i], data[1, i]
        z, entered = shape * (data[2, i] - eta[i]), shape * (data[3, i] - eta[i])
        hazard, spared = exp(z), exp(entered)
        total += mass * (event * (z + log_shape) - hazard + spared)
        slope += mass * (hazard * z - spared * entered - event * (z + 1))
        eta[i] = mass * shape * (hazard - spared - event)
    if size:
        slopes[0] += slope
    return total


@loop
def _log_tail_and_hazard(z: float) -> tuple[float, float]:
    """Of a standard normal. Before the tail underflows, its asymptotic series takes over."""
    log_density = -(z * z + math.log(2 * math.pi)) / 2
    if z < 30:
        tail = math.erfc(z * math.sqrt(0.5)) / 2
        return math.log(tail), math.exp(log_density) / tail
    u = 1 / (z * z)
    hazard = z / (1 - u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u))))
    return log_density - math.log(hazard), hazard


def _normal(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """The fields are the value, the side of it that the truth is on (0 if exact), and whether the row says anything."""
    data, inverse, total, slope = carray(rows, (4, n)), math.exp(-aux[0] / 2), 0.0, 0.0
    for i in range(n):
        mass, z, side = data[0, i] * data[3, i], (data[1, i] - eta[i]) * inverse, data[2, i]
        value, pull = _log_tail_and_hazard(side * z) if side else (-(z * z + aux[0]) / 2, z)
        pull = side * pull if side else pull
        total, slope = total + mass * value, slope + mass * (pull * z - (side == 0)) / 2
        eta[i] = mass * pull * inverse
    slopes[0] += slope
    return total


def _cox(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """The fields are the event, and where the stop and the start lie on the grid.

    The constants are the number of pieces, their widths, the basis, and room for five sums over them.
    """
    pieces, data = int(aux[size]), carray(rows, (6, n))
    table = carray(aux, size + 1 + (size + 6) * pieces)[size + 1 :].reshape(size + 6, pieces)
    widths, basis = table[0], table[1 : size + 1]
    hazards, sums, events, leaving, partial = table[-5], table[-4], table[-3], table[-2], table[-1]
    total = running = 0.0
    for j in range(pieces):
        log_hazard = 0.0
        for k in range(size):
            log_hazard += aux[k] * basis[k, j]
        hazards[j], sums[j], events[j], leaving[j], partial[j] = exp(log_hazard), running, 0.0, 0.0, 0.0
        running += hazards[j] * widths[j]
    for i in range(n):
        event, risk, stop, start = data[0, i] * data[1, i], data[0, i] * exp(eta[i]), int(data[2, i]), int(data[4, i])
        expected = risk * (sums[stop] + hazards[stop] * data[3, i] - sums[start] - hazards[start] * data[5, i])
        total, eta[i] = total + event * eta[i] - expected, event - expected
        events[stop] += event
        leaving[stop] += risk
        partial[stop] += risk * data[3, i]
        if start or data[5, i]:
            leaving[start] -= risk
            partial[start] -= risk * data[5, i]
    running = 0.0
    for j in range(pieces - 1, -1, -1):
        excess = events[j] - hazards[j] * (partial[j] + running * widths[j])
        running += leaving[j]
        for k in range(size):
            total += events[j] * aux[k] * basis[k, j]
            slopes[k] += excess * basis[k, j]
    return total
