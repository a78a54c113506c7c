"""The kernel and its gradient, compiled: a quadratic, plus rows in tiles that stay in the processor's cache.

`w` is the coefficients x, then the effects u.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesglm.compilation import call, loop
from bayesglm.numerics import Array


class Quadratic(NamedTuple):
    """height + slope·d − d·information·d/2, where d = w − centre. Without one, `centre` is empty."""

    centre: Array
    slope: Array
    border: Array
    """The information's rows for x."""
    starts: Array
    columns: Array
    values: Array
    """These three are its sparse rows among u."""


class Tiles(NamedTuple):
    kernel: int
    """The address of the family's."""
    rows: Array
    """(tiles, fields, rows), as that takes them."""
    offset: Array
    """(tiles, predictors, rows)."""
    dense: Array
    """(tiles, columns, rows)."""
    runs: Array
    """For each run of dense columns: the predictor, the first column, the first place in w, and how many."""
    places: Array
    loadings: Array
    """Both (tiles, slots, rows): a place in w, and what multiplies it."""
    predictors: Array
    """For each slot."""
    low: float
    high: float
    """The link's limits."""


@loop
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@loop
def add_products(matrix: Array, vector: Array, factor: float, total: Array) -> None:
    """total += factor·matrix·vector. Four rows at a time share their loads."""
    whole = len(matrix) - len(matrix) % 4
    for k in range(0, whole, 4):
        a = b = c = d = 0.0
        first, second, third, fourth = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
        for i in range(len(first)):
            value = vector[i]
            a, b, c, d = a + first[i] * value, b + second[i] * value, c + third[i] * value, d + fourth[i] * value
        total[k] += factor * a
        total[k + 1] += factor * b
        total[k + 2] += factor * c
        total[k + 3] += factor * d
    for k in range(whole, len(matrix)):
        total[k] += factor * dot(matrix[k], vector)


@loop
def add_rows(matrix: Array, weights: Array, factor: float, total: Array) -> None:
    """total += factor·weights·matrix."""
    whole = len(matrix) - len(matrix) % 4
    for k in range(0, whole, 4):
        a, b, c, d = factor * weights[k], factor * weights[k + 1], factor * weights[k + 2], factor * weights[k + 3]
        first, second, third, fourth = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
        for i in range(len(first)):
            total[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for k in range(whole, len(matrix)):
        a, first = factor * weights[k], matrix[k]
        for i in range(len(first)):
            total[i] += a * first[i]


@loop
def copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@loop
def clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0


@loop
def add_quadratic(quadratic: Quadratic, w: Array, step: Array, gradient: Array) -> float:
    """`gradient` must be zero on entry."""
    centre, slope, border, starts, columns, values = quadratic
    size = len(border)
    for k in range(len(centre)):
        step[k], gradient[k] = w[k] - centre[k], slope[k]
    add_rows(border, step, -1.0, gradient)
    for k in range(size):
        gradient[k] -= dot(border[k][size:], step[size:])
    for j in range(len(starts) - 1):
        total = 0.0
        for a in range(starts[j], starts[j + 1]):
            total += values[a] * step[columns[a]]
        gradient[size + j] -= total
    return (dot(slope, step) + dot(gradient[: len(centre)], step)) / 2


@loop
def add_tiles(
    tiles: Tiles, w: Array, aux: Array, size: int, eta: Array, gradient: Array, aux_slopes: Array, wanted: bool
) -> tuple[float, bool]:
    """With whether every row is within the link's limits. If not, the gradient points back towards them."""
    total, inside, length, count = 0.0, True, eta.shape[1], tiles.offset.shape[1]
    for tile in range(len(tiles.rows)):
        dense, index, loadings = tiles.dense[tile], tiles.places[tile], tiles.loadings[tile]
        for k in range(count):
            copy(tiles.offset[tile, k], eta[k])
        for run in range(len(tiles.runs)):
            k, column, place, width = tiles.runs[run, 0], tiles.runs[run, 1], tiles.runs[run, 2], tiles.runs[run, 3]
            add_rows(dense[column : column + width], w[place:], 1.0, eta[k])
        for slot in range(len(index)):
            own, places, loading = eta[tiles.predictors[slot]], index[slot], loadings[slot]
            for i in range(length):
                own[i] += loading[i] * w[places[i]]
        if inside and (math.isfinite(tiles.low) or math.isfinite(tiles.high)):
            for i in range(length):
                inside &= (eta[0, i] > tiles.low) & (eta[0, i] < tiles.high)
            if not inside:
                clear(gradient)
                clear(aux_slopes)
        if inside:
            total += call(tiles.kernel, tiles.rows[tile], eta, aux, aux_slopes, length, count, size, np.int64(wanted))
        else:
            for i in range(length):
                eta[0, i] = max(tiles.low - eta[0, i], 0.0) - max(eta[0, i] - tiles.high, 0.0)
        for run in range(len(tiles.runs)):
            k, column, place, width = tiles.runs[run, 0], tiles.runs[run, 1], tiles.runs[run, 2], tiles.runs[run, 3]
            add_products(dense[column : column + width], eta[k], 1.0, gradient[place:])
        for slot in range(len(index)):
            own, places, loading = eta[tiles.predictors[slot]], index[slot], loadings[slot]
            for i in range(length):
                gradient[places[i]] += loading[i] * own[i]
    return total, inside
