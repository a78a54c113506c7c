"""Array types, and the few special functions that SciPy lacks or evaluates too slowly for a sampler's inner loop."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

type Array = NDArray[Any]

LOG_2PI = float(np.log(2 * np.pi))
PANEL_COLUMNS = 200
MIN_LOG = -650.0
"""Of a probability that is safely above underflow."""
MAX_PLAIN_GAMMA = 1e3
"""Up to it, a difference of log Γ is right to 10⁻¹²."""


def softplus(x: Array) -> Array:
    """log(1 + eˣ). NumPy's `logaddexp` is not vectorised, and takes ten times as long."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1p(x: Array) -> Array:
    """For finite x, which it overwrites. In single precision NumPy vectorises only the plain logarithm, so that is
    taken, with what rounding lost from 1 + x put back."""
    if x.dtype != np.float32:
        return np.log1p(x, out=x)
    rounded = x + 1
    x -= rounded - 1
    x /= rounded
    x += np.log(rounded, out=rounded)
    return x


def safe_for_exp(x: Array, shift: Array) -> Array:
    """x, in double precision if exp(±x ± shift) might leave the range of single."""
    if x.dtype != np.float32 or max(x.max(initial=0), -x.min(initial=0)) + np.abs(shift).max(initial=0) < 80:
        return x
    return x.astype(float)


def expit(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def log1mexp(x: Array) -> Array:
    """log(1 − eˣ) for x ≤ 0."""
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def stirling_error(x: Array) -> Array:
    """log Γ(x) less Stirling's approximation: differences of these keep the digits that differences of log Γ lose."""
    inverse = 1 / np.maximum(x, 30.0)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return np.where(x >= 30, series, special.gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_2PI / 2)


def digamma_error(x: Array) -> Array:
    """ψ(x) − log x."""
    inverse = 1 / np.maximum(x, 30.0)
    square = inverse * inverse
    series = -inverse / 2 - square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    return np.where(x >= 30, series, special.digamma(x) - np.log(x))


def log_rising(x: Array, n: Array) -> Array:
    """log Γ(x + n) − log Γ(x), which keeps its digits as x grows without bound."""
    if x.max(initial=0) < MAX_PLAIN_GAMMA:
        return special.gammaln(x + n) - special.gammaln(x)
    return (x - 0.5) * np.log1p(n / x) + n * (np.log(x + n) - 1) + stirling_error(x + n) - stirling_error(x)


def log_rising_slope(x: Array, n: Array) -> Array:
    """In x."""
    if x.max(initial=0) < MAX_PLAIN_GAMMA:
        return special.digamma(x + n) - special.digamma(x)
    return np.log1p(n / x) + digamma_error(x + n) - digamma_error(x)


def weighted_sum(values: Array, weights: Array | None) -> Array:
    """The sum over the last axis."""
    return values @ (np.ones(values.shape[-1], values.dtype) if weights is None else weights)


def summed_logs(values: Array, weights: Array | None) -> Array:
    """`weighted_sum` of the logarithms of values between e⁻⁸⁰ and e⁸⁰, which it may overwrite.

    A logarithm costs twenty multiplications, so where it can, this takes one for the product of every eight values.
    """
    if weights is None and values.size >= 2048 and (whole := values.shape[-1] // 8 * 8):
        with np.errstate(over="ignore"):
            products = values[..., :whole].reshape(*values.shape[:-1], 8, -1).prod(axis=-2)
        # In single precision a product can leave the range.
        if values.dtype == np.float64 or (products.min() > 1e-30 and products.max() < np.inf):
            return weighted_sum(np.log(products, out=products), None) + np.log(values[..., whole:]).sum(axis=-1)
    return weighted_sum(np.log(values, out=values), weights)


def product(*factors: Array | None) -> Array | None:
    """The product of the arrays given, None standing for all ones."""
    result = None
    for factor in factors:
        if factor is not None:
            result = factor if result is None else result * factor
    return result


def scaled(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


def squared_norms(rows: Array) -> Array:
    return np.einsum("...i,...i->...", rows, rows)


def kron(first: Array, second: Array) -> Array:
    """Of two matrices. NumPy's general one costs as much as a Newton step on a small table."""
    shape = len(first) * len(second), first.shape[1] * second.shape[1]
    return (first[:, None, :, None] * second[:, None]).reshape(shape)


class Multiplier:
    """x ↦ x @ matrix, skipping the zeros of a large one that is sparse or triangular."""

    def __init__(self, matrix: Array) -> None:
        self._matrix: Any = matrix
        self._panels: list[tuple[slice, slice]] = []
        if min(matrix.shape) < PANEL_COLUMNS:
            return
        if 50 * np.count_nonzero(used := matrix != 0) <= matrix.size:
            places = np.divmod(np.flatnonzero(used), matrix.shape[1])
            self._matrix = sparse.csc_array((matrix[places], places), matrix.shape)
            return
        for start in range(0, matrix.shape[1], PANEL_COLUMNS):
            rows = used[:, (columns := slice(start, start + PANEL_COLUMNS))].any(axis=1)
            self._panels.append((slice(rows.argmax(), len(rows) - rows[::-1].argmax()), columns))

    def __call__(self, x: Array) -> Array:
        if not self._panels:
            return x @ self._matrix
        result = np.empty((*x.shape[:-1], self._matrix.shape[1]))
        for rows, columns in self._panels:
            np.matmul(x[..., rows], self._matrix[rows, columns], out=result[..., columns])
        return result

    def gram(self) -> Array:
        """matrixᵀ·matrix."""
        matrix = self._matrix
        if not self._panels:
            return (matrix.T @ matrix).toarray() if sparse.issparse(matrix) else matrix.T @ matrix
        result = np.empty((matrix.shape[1],) * 2)
        for (rows, first), (others, second) in combinations_with_replacement(self._panels, 2):
            both = slice(max(rows.start, others.start), min(rows.stop, others.stop))
            result[first, second] = part = matrix[both, first].T @ matrix[both, second]
            result[second, first] = part.T
        return result


def times_sparse(dense: Array, mostly_zero: Array) -> Array:
    """dense @ mostly_zero, without the cubic cost where the second is little more than a permutation."""
    return Multiplier(mostly_zero)(dense)


def lower_factor(matrices: Array) -> Array:
    """For each M, the lower triangle L with L·Lᵀ = M·Mᵀ. It keeps the digits that forming M·Mᵀ would lose."""
    lower = (
        np.linalg.qr(matrices.mT, mode="r").mT if np.triu(matrices, 1).any() else matrices[..., : matrices.shape[-2]]
    )
    return lower * np.where(np.diagonal(lower, axis1=-2, axis2=-1) < 0, -1, 1)[..., None, :]
