"""The factorisation L·D·Lᵀ on a `Pattern`, and its derivative.

It is held in place as L·D, with 1/D on the diagonal. Indices are unsigned, which spares Numba a test for each.
"""

import numpy as np
from scipy import linalg, sparse

from bayesglm.compilation import loop
from bayesglm.model.pattern import Columns
from bayesglm.numerics import Array

ONE = np.uint32(1)


@loop
def eliminate(columns: Columns, values: Array) -> None:
    starts, _, targets, eliminated = columns
    at = np.uint64(0)
    for j in range(eliminated):
        inverse = values[starts[j]] = 1 / values[starts[j]]
        for a in range(starts[j] + ONE, starts[j + 1]):
            multiplier = values[a] * inverse
            for b in range(starts[j] + ONE, a + ONE):
                values[targets[at]] -= multiplier * values[b]
                at += ONE


@loop
def eliminate_in_reverse(columns: Columns, values: Array, slopes: Array) -> None:
    """Turns a function's slopes in the factor, as it is held, into its slopes in the matrix."""
    starts, _, targets, eliminated = columns
    end = np.uint64(len(targets))
    for j in range(eliminated - 1, -1, -1):
        first, last = starts[j] + ONE, np.uint64(starts[j + 1])
        at = end = end - ((last - first) * (last - first + ONE) >> ONE)
        inverse, slope = values[starts[j]], slopes[starts[j]]
        for a in range(first, last):
            total = 0.0
            for b in range(first, a + ONE):
                total += slopes[targets[at]] * values[b]
                slopes[b] -= slopes[targets[at]] * inverse * values[a]
                at += ONE
            slopes[a] -= total * inverse
            slope -= total * values[a]
        slopes[starts[j]] = -slope * inverse * inverse


@loop
def _forward(columns: Columns, values: Array, x: Array) -> None:
    starts, rows, _, eliminated = columns
    for j in range(eliminated):
        for k in range(x.shape[1]):
            x[j, k] *= values[starts[j]]
        for a in range(starts[j] + ONE, starts[j + 1]):
            for k in range(x.shape[1]):
                x[rows[a], k] -= values[a] * x[j, k]


@loop
def _backward(columns: Columns, values: Array, x: Array) -> None:
    starts, rows, _, eliminated = columns
    for j in range(eliminated - 1, -1, -1):
        for a in range(starts[j] + ONE, starts[j + 1]):
            for k in range(x.shape[1]):
                x[j, k] -= values[a] * values[starts[j]] * x[rows[a], k]


class Cholesky:
    def __init__(self, columns: Columns, values: Array) -> None:
        """Overwrites `values`. If they are not positive definite, `log_determinant` is NaN."""
        eliminate(columns, values)
        self.columns, self.values, self._tail = columns, values, None
        self._pivots, self._rest = (
            columns.starts[: columns.eliminated],
            slice(columns.starts[columns.eliminated], len(values) - 1),
        )
        self.log_determinant = -float(np.log(values[self._pivots]).sum())
        if size := len(columns.starts) - 1 - columns.eliminated:
            tail = linalg.lapack.dtpttr(size, values[self._rest], uplo="L")[0]
            self._tail, failed = linalg.lapack.dpotrf(tail, lower=True, overwrite_a=True, clean=False)
            self.log_determinant += np.nan if failed else 2 * float(np.log(np.diag(self._tail)).sum())

    def solve(self, right: Array) -> Array:
        x, eliminated = np.array(right.reshape(len(right), -1), order="C"), self.columns.eliminated
        _forward(self.columns, self.values, x)
        if self._tail is not None:
            x[eliminated:] = linalg.lapack.dpotrs(self._tail, x[eliminated:], lower=True)[0]
        _backward(self.columns, self.values, x)
        return x.reshape(right.shape)

    def inverse(self) -> Array:
        """The inverse's entries on the pattern, those off the diagonal doubled: the log determinant's slopes."""
        slopes = np.zeros(len(self.values))
        slopes[self._pivots] = -1 / self.values[self._pivots]
        if self._tail is not None:
            slopes[self._rest] = 2 * linalg.lapack.dtrttp(linalg.lapack.dpotri(self._tail, lower=True)[0], uplo="L")[0]
            slopes[self.columns.starts[self.columns.eliminated : -1]] /= 2
        eliminate_in_reverse(self.columns, self.values, slopes)
        return slopes

    def root(self) -> sparse.csc_array:
        """L·√D."""
        starts, rows, _, eliminated = self.columns
        values, inverses = self.values[:-1].copy(), self.values[self._pivots]
        values[self._pivots] = 1 / inverses
        values[: self._rest.start] *= np.repeat(np.sqrt(inverses), np.diff(starts[: eliminated + 1]))
        if self._tail is not None:
            values[self._rest] = linalg.lapack.dtrttp(self._tail, uplo="L")[0]
        return sparse.csc_array((values, rows.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1,) * 2)
