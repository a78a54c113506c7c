"""The map from standard normals z to the effects: u = Q⁻¹·pull + (L·√D)⁻ᵀ·z, where Q = L·D·Lᵀ.

Q is the rows' information plus the prior's precision, and is factored again at every step. So the parameterisation is
centred where the data are strong and non-centred where they are weak (Osmundsen, Kleppe and Liesenfeld, 2021).
"""

import math
from typing import NamedTuple

import numpy as np

from bayesglm.compilation import log, loop
from bayesglm.inference.optimize.marginal.cholesky import ONE, eliminate, eliminate_in_reverse
from bayesglm.model.pattern import Columns
from bayesglm.numerics import Array
from bayesglm.terms.covariance import invert_triangle, log_sd_prior, multiply, pull_back, set_cholesky


class Terms(NamedTuple):
    layout: Array
    """For each: its first effect, its levels, its size, its first place in h, and how many it has there."""
    to_prior: Array
    priors: Array
    """Both padded to the greatest size."""


class Factored(NamedTuple):
    """Room for one chain's work."""

    values: Array
    slopes: Array
    pivots: Array
    """1/√D."""
    solved: Array
    """L⁻¹·pull."""
    small: Array
    """For each term, five square matrices, padded to the greatest size."""


@loop
def add_precisions(terms: Terms, columns: Columns, h: Array, work: Factored) -> float:
    """Adds each term's to its levels' entries. Returns the part of the log prior that is free of the effects."""
    total = 0.0
    for t in range(len(terms.layout)):
        first, levels, size, place, count = _layout(terms, t)
        cholesky, inverse, precision = (
            work.small[t, 0, :size, :size],
            work.small[t, 1, :size, :size],
            work.small[t, 2, :size, :size],
        )
        total += set_cholesky(h[place : place + count], cholesky)
        invert_triangle(cholesky, inverse)
        for a in range(size):
            total -= levels * math.log(cholesky[a, a])
            for b in range(a + 1):
                entry = 0.0
                for k in range(size):
                    entry += inverse[k, a] * inverse[k, b]
                precision[a, b] = precision[b, a] = entry
                starts = columns.starts[first + b :]
                for j in range(levels):
                    work.values[starts[np.uint64(j * size)] + np.uint32(a - b)] += entry
    return total


@loop
def _layout(terms: Terms, t: int) -> tuple[int, int, int, int, int]:
    row = terms.layout[t]
    return row[0], row[1], row[2], row[3], row[4]


@loop
def outward(columns: Columns, z: Array, work: Factored, u: Array, wanted: bool) -> float:
    """`work` holds the precision and the pull. Returns the log Jacobian, if that is `wanted`."""
    starts, rows, _, size = columns
    values, _, pivots, solved, _ = work
    eliminate(columns, values)
    for j in range(size):
        pivots[j] = values[starts[j]]
        scaled = solved[j] * pivots[j]
        for a in range(starts[j] + ONE, starts[j + 1]):
            solved[rows[a]] -= values[a] * scaled
    total = 0.0
    for j in range(size):
        pivots[j] = math.sqrt(pivots[j])
        u[j] = (solved[j] * pivots[j] + z[j]) * pivots[j]
    for j in range(size * wanted):
        total += log(pivots[j])
    for j in range(size - 1, -1, -1):
        for a in range(starts[j] + ONE, starts[j + 1]):
            u[j] -= values[a] * values[starts[j]] * u[rows[a]]
    return total


@loop
def add_effects_prior(terms: Terms, work: Factored, u: Array, weight: float, gradient: Array) -> float:
    """−u·precision·u/2. Its slopes in each term's precision are left in `work`."""
    total = 0.0
    for t in range(len(terms.layout)):
        first, levels, size, _, _ = _layout(terms, t)
        precision, slopes = work.small[t, 2, :size, :size], work.small[t, 3, :size, :size]
        for a in range(size):
            for b in range(size):
                mine, other, pulled, squares = u[first + a :], u[first + b :], gradient[first + a :], 0.0
                pull = weight * precision[a, b]
                if size == 1:  # which vector instructions can do
                    for j in range(levels):
                        squares += mine[j] * mine[j]
                        pulled[j] -= pull * mine[j]
                else:
                    for j in range(np.uint64(0), np.uint64(levels * size), np.uint64(size)):
                        squares += mine[j] * other[j]
                        pulled[j] -= pull * other[j]
                total -= precision[a, b] * squares / 2
                slopes[a, b] = -weight * squares / 2
    return total


@loop
def inward(columns: Columns, z: Array, work: Factored, u: Array, weight: float, gradient: Array, for_z: Array) -> None:
    """Carries u's `gradient`, and the log Jacobian's, to z and to `work.slopes`. It becomes the pull's."""
    starts, rows, _, size = columns
    values, slopes, pivots, solved, _ = work
    for j in range(size):
        scaled = gradient[j] * values[starts[j]]
        for a in range(starts[j] + ONE, starts[j + 1]):
            gradient[rows[a]] -= values[a] * scaled
    for j in range(size):
        for_z[j] = gradient[j] * pivots[j]
        pivots[j] = (gradient[j] * (u[j] - z[j] * pivots[j] / 2) + weight / 2) / (pivots[j] * pivots[j])
    for j in range(size - 1, -1, -1):
        inverse, total = values[starts[j]], 0.0
        scaled, pulled = gradient[j] * inverse, solved[j] * inverse
        for a in range(starts[j] + ONE, starts[j + 1]):
            slopes[a] = -scaled * u[rows[a]] - pulled * gradient[rows[a]]
            total += values[a] * gradient[rows[a]]
        gradient[j], slopes[starts[j]] = scaled - inverse * total, pivots[j] - solved[j] * total
    slopes[len(slopes) - 1] = 0
    eliminate_in_reverse(columns, values, slopes)


@loop
def add_variances(terms: Terms, columns: Columns, h: Array, work: Factored, weight: float, gradient: Array) -> float:
    """The sds' priors. Sets the gradient of each term's part of h."""
    total = 0.0
    for t in range(len(terms.layout)):
        first, levels, size, place, count = _layout(terms, t)
        small = work.small[t, :, :size, :size]
        cholesky, inverse, precision = small[0], small[1], small[2]
        slopes, product = small[3], small[4]
        for a in range(size):
            for b in range(a + 1):
                entry, starts = 0.0, columns.starts[first + b :]
                for j in range(levels):
                    entry += work.slopes[starts[np.uint64(j * size)] + np.uint32(a - b)]
                slopes[a, b] += entry / 2
                slopes[b, a] += entry / 2
        multiply(precision, slopes, product)
        for a in range(size):
            for b in range(a + 1):
                slopes[a, b] = -weight * levels / cholesky[a, a] if a == b else 0.0
                for k in range(size):
                    slopes[a, b] -= 2 * product[a, k] * inverse[b, k]
        power = float(size if count > size else 0)
        total += log_sd_prior(cholesky, terms.to_prior[t], terms.priors[t], power, weight, slopes)
        pull_back(h[place : place + count], cholesky, slopes, weight, gradient[place:])
    return total
