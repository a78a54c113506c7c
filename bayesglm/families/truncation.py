"""The cdf, moments and draws of any family, given that the response lies in (low, high]."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.base import Family
from bayesglm.families.observations import Observations, Ranges
from bayesglm.families.parameter import by_parameter, joined, of_rows
from bayesglm.families.tails import log_probability, probability_slopes
from bayesglm.numerics import Array

NODES, WEIGHTS = special.roots_sh_legendre(32)
MAX_REJECTIONS, MAX_DOUBLINGS, BISECTIONS = 30, 200, 60
MAX_COUNTS = 100_000
NEGLIGIBLE = 1e-9


def conditional_cdf(family: Family, rows: Observations, bounds: Array, eta: Array, aux: Array) -> Array:
    low, high = bounds
    y = np.clip(np.floor(rows.y) if family.discrete else rows.y, low, high)
    inside = (y > low) & (y > family.least if family.support == "positive" else y >= family.least)
    part = log_probability(family, Ranges.of(np.stack([low, np.where(inside, y, high)]), rows.weights), eta, aux)
    whole = log_probability(family, Ranges.of(bounds, rows.weights), eta, aux)
    return np.where(inside, np.exp(np.minimum(part - whole, 0)), 0.0)


def conditional_mean(family: Family, bounds: Array, eta: Array, aux: Array) -> Array:
    if not family.linear_in_weights:
        return _moments(family, bounds, eta, aux)[0]
    # In an exponential family the score is linear in y, and its mean over a range is that range's own score.
    slope = probability_slopes(family, Ranges.of(bounds), eta, aux)[0]
    return family.expectation(eta, aux) + slope * _variance(family, eta, aux) / family.link.slope(eta)


def conditional_variance(family: Family, bounds: Array, eta: Array, aux: Array) -> Array:
    if not family.linear_in_weights:
        return _moments(family, bounds, eta, aux)[1]
    step = 30 * family.predictor_step(eta, aux)
    rise = conditional_mean(family, bounds, eta + step, aux) - conditional_mean(family, bounds, eta - step, aux)
    return np.maximum(rise / (2 * step) * _variance(family, eta, aux) / family.link.slope(eta), 0)


def _variance(family: Family, eta: Array, aux: Array) -> Array:
    return family.variance_at(eta, aux) * family.dispersion(aux)


def _flattened(family: Family, bounds: Array, eta: Array, aux: Array) -> tuple[Array, Array, Array]:
    """With every draw of every row as a row of its own."""
    parts = [np.broadcast_to(part, eta.shape).ravel() for part in by_parameter(aux, family.aux_size)]
    ends = np.stack([np.broadcast_to(end, eta.shape).ravel() for end in bounds])
    return ends, eta.ravel(), joined(parts) if parts else np.zeros(0)


def _moments(family: Family, bounds: Array, eta: Array, aux: Array) -> tuple[Array, Array]:
    """From the density: summed for counts, and otherwise integrated outwards from the middle."""
    low, high = np.maximum(bounds[0], family.least - family.discrete), bounds[1]
    mean, sd = family.expectation(eta, aux), np.sqrt(_variance(family, eta, aux))
    whole, sums = log_probability(family, Ranges.of(bounds), eta, aux), np.zeros((3, *eta.shape))
    centre = np.clip(mean, low, high)

    def add(y: Array, log_weight: Array | float) -> None:
        chance = np.nan_to_num(np.exp(family.log_density(Observations(y), eta, aux) + log_weight - whole))
        sums[:] += [chance, chance * (y - centre), chance * (y - centre) ** 2]

    if family.discrete:
        for count in range(1, MAX_COUNTS):
            add(low + count, np.where(low + count <= high, 0.0, -np.inf))
            if not (sums[0] < 1 - NEGLIGIBLE)[np.isfinite(whole)].any():
                break
    else:
        logged = family.support != "real"  # where the density may have a pole at zero
        middle, ends = (np.log(centre), np.log([low, high])) if logged else (centre, (low, high))
        width = 2 * (np.sqrt(np.log1p((sd / mean) ** 2)) if logged else sd)
        for end in ends:
            reach = 1 - 1 / (1 + np.abs(end - middle) / width)
            for node, weight in zip(NODES, WEIGHTS, strict=True):
                v = node * reach
                x = np.clip(
                    middle + np.sign(end - middle) * width * v / (1 - v), *(-300, 300) if logged else (None, None)
                )
                add(np.exp(x) if logged else x, np.log(weight * reach * width / (1 - v) ** 2) + logged * x)
        if family.support == "nonnegative":
            add(np.zeros(len(high)), np.where(bounds[0] < 0, 0.0, -np.inf))
    shift = sums[1] / sums[0]
    return centre + shift, sums[2] / sums[0] - shift**2


def conditional_draws(
    family: Family, rng: np.random.Generator, bounds: Array, eta: Array, aux: Array, precision: Array | None
) -> Array:
    """By rejection, and then by inverting the cdf wherever the range is too unlikely for that."""
    shape, weights = eta.shape, None if precision is None else np.broadcast_to(precision, eta.shape).ravel()
    bounds, eta, aux = _flattened(family, bounds, eta, aux)
    found, left = np.empty(len(eta)), np.arange(len(eta))
    for _ in range(MAX_REJECTIONS):
        own = of_rows(aux, family.aux_size, left)
        found[left] = y = family.sample(rng, eta[left], own, None if weights is None else weights[left])
        if not len(left := left[(y <= bounds[0, left]) | (y > bounds[1, left])]):
            return found.reshape(shape)
    rows = Observations(rng.random(len(left)), weights=None if weights is None else weights[left])
    found[left] = _quantiles(family, rows, bounds[:, left], eta[left], of_rows(aux, family.aux_size, left))
    return found.reshape(shape)


def _quantiles(family: Family, levels: Observations, bounds: Array, eta: Array, aux: Array) -> Array:
    def reached(t: Array) -> Array:
        return conditional_cdf(family, replace(levels, y=t), bounds, eta, aux) >= levels.y

    centre, width = np.clip(family.expectation(eta, aux), *bounds), np.sqrt(_variance(family, eta, aux))
    for _ in range(MAX_DOUBLINGS):
        low, high = np.clip([centre - width, centre + width], *bounds)
        if not (short := reached(low) | ~reached(high)).any():
            break
        width = width * (1 + short)
    for _ in range(BISECTIONS):
        above = reached(middle := (low + high) / 2)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.floor(high) if family.discrete else high
