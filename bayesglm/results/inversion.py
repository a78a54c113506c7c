"""Quantiles from a distribution function, for many rows at once. Each step evaluates only the unfinished rows."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesglm.families import Family
from bayesglm.numerics import Array

type Cdf = Callable[[Array, Array], Array]
"""From values, and the positions of their rows, to probabilities."""

MAX_STEPS = 200
TOLERANCE = 1e-8


def invert(cdf: Cdf, q: float, family: Family, mean: Array, sd: Array, start: Array | None = None) -> Array:
    """The least t with cdf(t) ≥ q. `mean` and `sd` need only be rough: they set the first guess and the first step."""
    z, support = special.ndtri(q), family.support
    if support == "real":
        return _continuous(cdf, z, _or(start, mean + z * sd), sd)
    log_sd = np.sqrt(np.log1p((sd / mean) ** 2))
    log_guess = np.log(mean) + log_sd * (z - log_sd / 2)
    if support in ("counts", "binary"):
        return _whole(cdf, q, np.round(_or(start, np.where(sd < mean, mean + z * sd, np.exp(log_guess)))))
    rows = np.arange(len(mean))
    if support == "nonnegative":
        rows = rows[~(cdf(np.zeros(len(rows)), rows) >= q)]
    if family.greatest == 1:
        found = np.zeros(len(mean))
        found[rows] = 1
        rows = rows[~(cdf(np.full(len(rows), np.nextafter(1, 0)), rows) < q)]
        scale = np.minimum(sd / (mean * (1 - mean)), 3)
        guess = _or(None if start is None else special.logit(start), special.logit(mean) + z * scale)
        found[rows] = special.expit(
            _continuous(lambda s, at: cdf(special.expit(s), rows[at]), z, guess[rows], scale[rows])
        )
        return found
    log_guess = _or(None if start is None else np.log(start), log_guess)
    found = np.zeros(len(mean))
    found[rows] = np.exp(_continuous(lambda s, at: cdf(np.exp(s), rows[at]), z, log_guess[rows], log_sd[rows]))
    return found


def _or(preferred: Array | None, other: Array) -> Array:
    other = np.where(np.isfinite(other), other, 0.0)
    return other if preferred is None else np.where(np.isfinite(preferred), preferred, other)


def _continuous(cdf: Cdf, z: float, t: Array, scale: Array) -> Array:
    """Secant steps on the probit of the cdf, which is nearly straight, kept inside a bracket."""
    found, rows = np.full(len(t), np.nan), np.arange(len(t))
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
    low, high, last_t, last_gap = np.full((4, len(t)), np.array([-np.inf, np.inf, np.nan, np.nan])[:, None])
    for count in range(MAX_STEPS):
        if not len(rows):
            break
        gap = special.ndtri(np.clip(cdf(t, rows), 0, 1)) - z
        low, high = np.where(gap < 0, t, low), np.where(gap >= 0, t, high)
        slope, reach = (t - last_t) / (gap - last_gap) if count else scale, scale * 2.0 ** (count + 1)
        secant = t - gap * slope
        bracketed = np.isfinite(high - low)
        # A step that failed to halve the gap is followed by a bisection, so rough functions converge too.
        trusted = (slope > 0) & (secant >= low) & (secant <= high)
        trusted &= np.where(bracketed, ~(np.abs(gap) > np.abs(last_gap) / 2), np.abs(secant - t) < reach)
        following = np.where(trusted, secant, np.where(bracketed, (low + high) / 2, t - np.sign(gap) * reach))
        # The secant's next error is about the product of the last two.
        close = (np.abs(gap) < TOLERANCE) | (trusted & (np.abs(gap) * np.maximum(np.abs(last_gap), 1e-3) < TOLERANCE))
        found[rows] = np.where(close & ~trusted, t, following)
        found[rows[np.isnan(gap)]] = np.nan
        going = ~(close | np.isnan(gap) | (high - low <= 4 * np.spacing(np.abs(t))))
        rows, last_t, last_gap, t, low, high, scale = (a[going] for a in (rows, t, gap, following, low, high, scale))
    return found


def _whole(cdf: Cdf, q: float, t: Array) -> Array:
    """Strides that grow until they bracket the answer, and then bisection."""
    found, rows, t = np.full(len(t), np.nan), np.arange(len(t)), np.maximum(t, 0)
    low, high = np.full(len(t), -1.0), np.full(len(t), np.inf)
    for count in range(MAX_STEPS):
        if not len(rows):
            break
        below = cdf(t, rows)
        low, high = np.where(below < q, t, low), np.where(below >= q, t, high)
        found[rows] = np.where(np.isnan(below), np.nan, high)
        stride = 2.0 ** min(count * (count + 1) // 4, 1000)
        middle = np.where(high > 8 * (low + 2), np.sqrt(low + 2) * np.sqrt(high), (low + high) / 2)
        t = np.floor(np.where(below < q, np.minimum(t + stride, middle), np.maximum(t - stride, middle)))
        going = ~np.isnan(below) & (high - low > np.maximum(1, low * 1e-12)) & np.isfinite(t)
        rows, t, low, high = (values[going] for values in (rows, t, low, high))
    return found
