"""The probability that a response lies in (low, high], in logs, and its slopes. It stays accurate far into a tail."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.base import Family
from bayesglm.families.observations import Observations, Ranges
from bayesglm.families.parameter import of_rows
from bayesglm.numerics import Array, log1mexp

NODES, WEIGHTS = special.roots_laguerre(24)
MAX_TERMS = 200


def log_tail(family: Family, rows: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
    """`Family.log_tail`, continued by the density where that has lost its digits."""
    found = family.log_tail(rows, eta, aux, upper=upper)
    if (far := _far_rows(family, found)) is not None:
        beyond = _from_density(family, rows.take(far), eta[..., far], of_rows(aux, family.aux_size, far), upper)
        found[..., far] = np.where((found[..., far] < family.min_log_tail) & (beyond < 0), beyond, found[..., far])
    return found


def tail_slopes(family: Family, rows: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array]:
    """Of `log_tail`, in η and then in each entry of aux."""
    return family.tail_slopes(rows, eta, aux, upper=upper) or family.differences(
        lambda at, own: log_tail(family, rows, at, own, upper=upper), eta, aux
    )


def _far_rows(family: Family, found: Array) -> Array | None:
    if family.min_log_tail == -np.inf or not (far := found < family.min_log_tail).any():
        return None
    return np.flatnonzero(far.reshape(-1, far.shape[-1]).any(axis=0))


def _from_density(family: Family, rows: Observations, eta: Array, aux: Array, upper: bool) -> Array:
    """This far out the density falls almost geometrically, so that a short sum or a Laguerre rule is enough."""
    sign, logged = 1 if upper else -1, family.support != "real" and not family.discrete

    def log_density(distance: Array | float) -> Array:
        y = rows.y * np.exp(sign * distance) if logged else rows.y + sign * distance
        found = family.log_density(replace(rows, y=y), eta, aux) + (np.log(y) if logged else 0)
        return np.where(np.isnan(found) | (y < family.least), -np.inf, found)

    if family.discrete:
        terms = np.array([log_density(float(k + upper)) for k in range(MAX_TERMS)])
        rest = np.nan_to_num(terms[-1] - np.log(np.expm1(terms[-2] - terms[-1])), nan=-np.inf, posinf=-np.inf)
        return np.logaddexp(special.logsumexp(terms, axis=0), rest)
    step = 1e-6 * (1 if logged else np.abs(rows.y - family.location(eta)))
    width = step / (log_density(0.0) - log_density(step))
    terms = np.array([log_density(width * x) + x + np.log(weight) for x, weight in zip(NODES, WEIGHTS, strict=True)])
    return special.logsumexp(terms, axis=0) + np.log(width)


def log_probability(family: Family, ranges: Ranges, eta: Array, aux: Array) -> Array:
    """Zero for a row whose range is a point, or everything."""
    found = np.zeros(eta.shape)
    for rows, ends, upper in ranges.tails:
        found[..., rows] = log_tail(family, ends, eta[..., rows], of_rows(aux, family.aux_size, rows), upper=upper)
    for rows, low, high in ranges.intervals:
        larger, smaller, _ = _nested_tails(family, low, high, eta[..., rows], of_rows(aux, family.aux_size, rows))
        found[..., rows] = larger + log1mexp(np.minimum(smaller - larger, 0))
    return found


def probability_slopes(family: Family, ranges: Ranges, eta: Array, aux: Array) -> Array:
    """Of `log_probability`, along a new first axis."""
    found = np.zeros((1 + family.aux_size, *eta.shape))
    for rows, ends, upper in ranges.tails:
        found[..., rows] = tail_slopes(family, ends, eta[..., rows], of_rows(aux, family.aux_size, rows), upper=upper)
    for rows, low, high in ranges.intervals:
        at = eta[..., rows], of_rows(aux, family.aux_size, rows)
        larger, smaller, right = _nested_tails(family, low, high, *at)
        of_larger, of_smaller = (
            np.where(right, tail_slopes(family, a, *at, upper=True), tail_slopes(family, b, *at, upper=False))
            for a, b in ((low, high), (high, low))
        )
        odds = 1 / np.expm1(larger - smaller)
        found[..., rows] = of_larger + np.where(odds == 0, 0.0, odds * (of_larger - of_smaller))
    return found


def _nested_tails(
    family: Family, low: Observations, high: Observations, eta: Array, aux: Array
) -> tuple[Array, Array, Array]:
    """Two tails that differ by the interval, and whether they are the upper ones. The smaller pair keeps its digits."""
    above, below = log_tail(family, low, eta, aux, upper=True), log_tail(family, high, eta, aux, upper=False)
    right = above < below
    beyond, short = log_tail(family, high, eta, aux, upper=True), log_tail(family, low, eta, aux, upper=False)
    return np.where(right, above, below), np.where(right, beyond, short), right
