"""The share that survives, from the responses alone: Kaplan and Meier's estimate, or Turnbull's for intervals."""

import numpy as np

from bayesglm.families import Observations
from bayesglm.numerics import Array

MAX_ITERATIONS, TOLERANCE = 2000, 1e-7


def is_right_censored(observed: Observations) -> bool:
    """Whether every row is exact, or known only to lie above its value."""
    return observed.censoring is None or bool((observed.exact | np.isinf(observed.censoring[1])).all())


def ends_of(observed: Observations) -> Array:
    return np.stack([observed.y, observed.y]) if observed.censoring is None else observed.censoring


def at_risk(observed: Observations, times: Array, values: Array) -> Array:
    """For each time, the sum over the right-censored rows that have entered and not yet left."""

    def from_on(ends: Array) -> Array:
        order = np.argsort(-ends)
        sums = np.insert(values[..., order].cumsum(axis=-1), 0, 0, axis=-1)
        return sums[..., np.searchsorted(-ends[order], -times, "right")]

    late = observed.truncation
    return from_on(ends_of(observed)[0]) - (0 if late is None else from_on(late[0]))


def empirical_survival(observed: Observations, weights: Array) -> tuple[Array, Array]:
    """The values at which it steps down, and P(Y > each)."""
    (low, high), exact = ends_of(observed), observed.exact
    if is_right_censored(observed):
        times, places = np.unique(low[exact], return_inverse=True)
        hazards = np.bincount(places, weights[exact]) / at_risk(observed, times, weights)
        return times, np.cumprod(1 - np.clip(np.nan_to_num(hazards), 0, 1))
    times = np.unique(high)
    first, last = np.searchsorted(times, low, "right") - exact, np.searchsorted(times, high, "right")
    chances = np.full(len(times), 1 / len(times))
    for _ in range(MAX_ITERATIONS):
        sums = np.append(0, chances.cumsum())
        shares = weights / weights.sum() / np.maximum(sums[last] - sums[first], 1e-300)
        changes = np.bincount(first, shares, len(sums)) - np.bincount(last, shares, len(sums))
        before, chances = chances, chances * changes.cumsum()[:-1]
        if np.abs(chances - before).max() < TOLERANCE:
            break
    return times[np.isfinite(times)], np.maximum(1 - chances.cumsum(), 0)[np.isfinite(times)]
