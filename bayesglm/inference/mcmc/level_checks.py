"""`convergence.measure`, compiled, for the many effects of group levels. A test holds the two equal.

Autocorrelations are summed only until they die away, which for a good sampler is far quicker than a Fourier transform.
"""

import math

import numpy as np

from bayesglm.compilation import loop
from bayesglm.inference.convergence import MIN_DRAWS, measure, score_of_doubled_rank
from bayesglm.numerics import Array
from bayesglm.runtime import Progress, in_threads

PARAMETERS_AT_ONCE = 64


def measure_many(draws: Array) -> Array:
    chains, length, count = draws.shape
    if length < MIN_DRAWS:
        return measure(draws)
    half, scores = length // 2, score_of_doubled_rank(2 * chains * (length // 2))

    def some(start: int) -> Array:
        part = np.moveaxis(draws[..., start : start + PARAMETERS_AT_ONCE], -1, 0)
        values, found = np.empty((len(part), chains, 2, half)), np.empty((3, len(part)))
        values[:, :, 0], values[:, :, 1] = part[..., :half], part[..., -half:]
        values = values.reshape(len(part), -1)
        room = np.empty((2, values.shape[1])), np.empty(values.shape[1], np.intp)
        _measure(values, np.argsort(values, axis=1), scores, half, *room, found)
        return found

    with Progress("Checking", count) as progress:
        parts = []
        for part in in_threads(some, range(0, count, PARAMETERS_AT_ONCE)):
            parts.append(part)
            progress.advance(part.shape[1])
    return np.hstack(parts)


@loop
def _measure(
    draws: Array, orders: Array, scores: Array, length: int, room: Array, outward: Array, found: Array
) -> None:
    series, size = room[0], draws.shape[1]
    for k in range(len(draws)):
        values, order = draws[k], orders[k]
        if not values[order[0]] < values[order[size - 1]]:
            found[0, k], found[1, k], found[2, k] = np.inf, 0, 0
            continue
        _set_scores(values, order, scores, series)
        r_hat, found[1, k] = _r_hat_and_ess(series, length, length)
        # The order by distance from the median is a merge of the two halves.
        median, below, above = _quantile(values, order, 0.5), size // 2 - 1, size // 2
        for i in range(size):
            room[1, i] = abs(values[i] - median)
        for i in range(size):
            lower, upper = order[max(below, 0)], order[min(above, size - 1)]
            downward = (above == size) | ((below >= 0) & (room[1, lower] < room[1, upper]))
            outward[i], below, above = lower if downward else upper, below - downward, above + 1 - downward
        _set_scores(room[1], outward, scores, series)
        found[0, k], found[2, k] = max(r_hat, _r_hat_and_ess(series, length, np.intp(0))[0]), np.inf
        for share in (0.05, 0.95):
            limit = _quantile(values, order, share)
            for i in range(size):
                series[i] = values[i] <= limit
            found[2, k] = min(found[2, k], _r_hat_and_ess(series, length, length)[1])


@loop
def _quantile(values: Array, order: Array, share: float) -> float:
    place = share * (len(values) - 1)
    low, high = values[order[int(place)]], values[order[int(place) + 1]]
    return low + (place - int(place)) * (high - low)


@loop
def _set_scores(values: Array, order: Array, scores: Array, series: Array) -> None:
    """Ties share their average rank: each gets the place of the first of them, and then that of the last."""
    first, last, size = 0, len(order) - 1, len(order)
    for i in range(size):
        first = first if values[order[i]] == values[order[max(i - 1, 0)]] else i
        series[order[i]] = first
    for i in range(size - 1, -1, -1):
        last = last if values[order[i]] == values[order[min(i + 1, size - 1)]] else i
        series[order[i]] = scores[int(series[order[i]]) + last]


@loop
def _autocovariance(series: Array, length: int, lag: int) -> float:
    total = 0.0
    for start in range(0, len(series), length):
        early, late = series[start : start + length - lag], series[start + lag :]
        for i in range(len(early)):
            total += early[i] * late[i]
    return total / len(series)


@loop
def _r_hat_and_ess(series: Array, length: int, lags: int) -> tuple[float, float]:
    """Of chains laid end to end, which it centres. The ESS is by Geyer's initial monotone sequence."""
    chains, total, squares = len(series) // length, 0.0, 0.0
    for start in range(0, len(series), length):
        chain, mean = series[start : start + length], 0.0
        for i in range(length):
            mean += chain[i]
        mean /= length
        for i in range(length):
            chain[i] -= mean
        total, squares = total + mean, squares + mean * mean
    variance = _autocovariance(series, length, np.intp(0))
    within, pooled = variance * length / (length - 1), variance + (squares - total * total / chains) / (chains - 1)
    if not pooled > 0:
        return np.nan, float(len(series))
    lag = np.intp(1)  # a literal would have the function that it is passed to compiled once more
    even, odd, time, least = 1.0, 1 - (within - _autocovariance(series, length, lag)) / pooled, -1.0, np.inf
    while lag < lags - 3 and even + odd > 0:
        least = min(least, even + odd)
        time += 2 * least
        even = 1 - (within - _autocovariance(series, length, lag + 1)) / pooled
        odd = 1 - (within - _autocovariance(series, length, lag + 2)) / pooled
        lag += 2
    time += even if even > 0 or even + odd >= 0 else 0.0
    return math.sqrt(pooled / within), len(series) / max(time, 1 / math.log10(len(series)))
