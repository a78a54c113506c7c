"""A block of the design matrix, and the coordinates that it is written in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy import linalg, sparse

from bayesglm.numerics import Array, scaled


def spans_of(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class Matrix:
    """Dense columns first, as (columns, rows); then those of many-level factors, as sparse (rows, columns)."""

    dense: Array
    wide: sparse.csr_array | None = None

    def __len__(self) -> int:
        return self.dense.shape[1]

    @property
    def width(self) -> int:
        return len(self.dense) + (0 if self.wide is None else self.wide.shape[1])

    def take(self, rows: slice | Array) -> Matrix:
        return Matrix(self.dense[:, rows], None if self.wide is None else self.wide[rows])

    def times(self, coef: Array) -> Array:
        """(..., columns) to (..., rows)."""
        flat, split = coef.reshape(math.prod(coef.shape[:-1]), coef.shape[-1]), len(self.dense)
        result = flat[:, :split] @ self.dense
        if self.wide is not None:
            result += (self.wide @ flat[:, split:].T).T
        return result.reshape(*coef.shape[:-1], len(self))

    def transpose_times(self, values: Array) -> Array:
        """(..., rows) to (..., columns)."""
        flat = values.reshape(-1, len(self))
        result = (self.dense @ flat.T).T
        if self.wide is not None:
            result = np.hstack([result, (self.wide.T @ flat.T).T])
        return result.reshape(*values.shape[:-1], result.shape[-1])

    def gram(self, weights: Array | None = None) -> Array:
        """Xᵀ·diag(weights)·X."""
        if weights is None or weights.min(initial=0) >= 0:
            root = self.dense if weights is None else self.dense * np.sqrt(weights)
            corner = root @ root.T  # NumPy sees the symmetry, and does half the work
        else:
            corner = (self.dense * weights) @ self.dense.T
        if self.wide is None:
            return corner
        weighted = (self.wide if weights is None else sparse.diags_array(weights) @ self.wide).T
        side = weighted @ self.dense.T
        return np.block([[corner, side.T], [side, (weighted @ self.wide).toarray()]])

    def cross(self, other: Matrix, weights: Array) -> Array:
        """Xᵀ·diag(weights)·other."""
        found = self.transpose_times(other.dense * weights).T
        if other.wide is None:
            return found
        weighted = (sparse.diags_array(weights) @ other.wide).T
        side = [weighted @ self.dense.T, *([] if self.wide is None else [(weighted @ self.wide).toarray()])]
        return np.hstack([found, np.hstack(side).T])

    def sparse_gram(self, weights: Array) -> sparse.csr_array:
        """`gram`, for when the sparse columns are too many to hold it dense."""
        assert self.wide is not None
        weighted = (sparse.diags_array(weights) @ self.wide).T
        side = weighted @ self.dense.T
        parts = [[Matrix(self.dense).gram(weights), side.T], [side, weighted @ self.wide]]
        return sparse.block_array([[sparse.coo_array(part) for part in row] for row in parts], format="csr")

    def squared_norms(self, transform: Array) -> Array:
        """‖transform·x‖² for each row x."""
        total = np.zeros(len(self))
        for start in range(0, len(transform), 64):
            mapped = self.times(transform[start : start + 64])
            total += np.einsum("ij,ij->j", mapped, mapped)
        return total

    def column_squares(self, weights: Array | None) -> Array:
        squares = Matrix(self.dense**2, None if self.wide is None else self.wide.power(2))
        return squares.transpose_times(scaled(np.ones(len(self)), weights))

    def to_dense(self) -> Array:
        """(columns, rows)."""
        return self.dense if self.wide is None else np.vstack([self.dense, self.wide.T.toarray()])

    def astype(self, dtype: type) -> Matrix:
        return Matrix(self.dense.astype(dtype), None if self.wide is None else self.wide.astype(dtype))

    @staticmethod
    def concatenate(parts: Sequence[Matrix]) -> Matrix:
        wide = None if parts[0].wide is None else sparse.vstack([part.wide for part in parts], format="csr")
        return Matrix(np.hstack([part.dense for part in parts]), wide)


@dataclass(frozen=True)
class Basis:
    """Working coordinates, in which cross-products keep their digits.

    The formula's columns are put in `order` (dense before sparse), and `shift` is taken off the dense ones, which
    the intercept makes up for. If they are still ill-conditioned, they are divided by their QR `triangle`.
    """

    order: Array
    shift: Array
    triangle: Array | None = None
    others: tuple[Basis, ...] = ()
    """Those of the parameters' formulas, whose coefficients follow this one's in any vector that has them."""

    def with_triangle(self, triangle: Array) -> Basis:
        return replace(self, triangle=triangle)

    def within(self, other: Basis) -> Basis:
        """For the same formulas with more or fewer last columns, as `other` has. Those are left as they are."""
        size, shared = len(other.shift), min(len(other.shift), len(self.shift))
        triangle = self.triangle
        if triangle is not None:
            triangle = linalg.block_diag(triangle[:shared, :shared], np.eye(size - shared))
        others = tuple(map(Basis.within, self.others, other.others, strict=True))
        return Basis(other.order, np.append(self.shift[:shared], np.zeros(size - shared)), triangle, others)

    @cached_property
    def _places(self) -> Array:
        return np.argsort(self.order)

    @cached_property
    def spans(self) -> list[slice]:
        """Of each formula's coefficients."""
        return spans_of([len(basis.order) for basis in (self, *self.others)])

    def _each(self, change: Callable[[Basis, Array], Array], values: Array) -> Array:
        pairs = zip((self, *self.others), self.spans, strict=True)
        return np.concatenate([change(basis, values[..., span]) for basis, span in pairs], axis=-1)

    def unordered(self, values: Array) -> Array:
        """With the columns of every formula back in that formula's own order."""
        return self._each(lambda basis, part: part[..., basis._places], values)

    def to_coef(self, working: Array) -> Array:
        """(..., columns) in working coordinates to the formula's coefficients."""
        if working.shape[-1] > len(self.order):
            return self._each(Basis.to_coef, working)
        coef, dense = working.copy(), len(self.shift)
        if self.triangle is not None:
            flat = coef.reshape(-1, coef.shape[-1])
            flat[:, :dense] = linalg.solve_triangular(self.triangle, flat[:, :dense].T, check_finite=False).T
        coef[..., :1] -= (coef[..., :dense] @ self.shift)[..., None]
        return coef[..., self._places]

    def from_coef(self, coef: Array) -> Array:
        if coef.shape[-1] > len(self.order):
            return self._each(Basis.from_coef, coef)
        working, dense = coef[..., self.order], len(self.shift)
        working[..., :1] += (working[..., :dense] @ self.shift)[..., None]
        if self.triangle is not None:
            working[..., :dense] = working[..., :dense] @ self.triangle.T
        return working

    def to_columns(self, working: Array) -> Array:
        """A row of the working matrix to a row of the formula's."""
        row, dense = working.copy(), len(self.shift)
        if self.triangle is not None:
            row[..., :dense] = row[..., :dense] @ self.triangle
        row[..., :dense] += row[..., :1] * self.shift
        return row[..., self._places]
