"""A group term's covariance as unconstrained numbers: log sds, then one number for each correlation."""

from dataclasses import dataclass

import numpy as np

from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution

STRONGEST = 8.0
"""Of a correlation's number, which for a pair is atanh(r). The prior leaves two parts in 10⁷ beyond it."""


@dataclass(frozen=True)
class Variances:
    places: Array
    """Of the term's effects in u, shaped (effects, levels)."""
    own: slice
    """Of its numbers in h."""
    priors: tuple[Distribution, ...]
    correlated: bool

    @staticmethod
    def count(effects: int, correlated: bool) -> int:
        return effects * (effects + 1) // 2 if correlated else effects

    def factor(self, h: Array) -> tuple[Array, Array]:
        """The covariance's Cholesky factor, and the log prior density of the term's numbers."""
        size = len(self.priors)
        log_sd, angles = h[:, self.own][:, :size], h[:, self.own][:, size:]
        sd = np.exp(log_sd)
        density = log_sd.sum(axis=1) + sum(prior.log_density(sd[:, k]) for k, prior in enumerate(self.priors))
        cholesky = sd[:, :, None] * np.eye(size)
        if angles.size:
            # Each row of a unit triangle, scaled to length 1. LKJ(1) then has this simple form.
            rows = np.tile(np.eye(size), (len(h), 1, 1))
            rows[(slice(None), *np.tril_indices(size, -1))] = np.sinh(angles)
            lengths = np.sqrt((rows * rows).sum(axis=2))
            density += np.log(np.cosh(angles)).sum(axis=1) - (size + 1) * np.log(lengths).sum(axis=1)
            cholesky = rows * (sd / lengths)[:, :, None]
        return cholesky, density


def inverse_cholesky(matrices: Array) -> Array:
    """L⁻¹ for many small matrices L·Lᵀ, shaped (batch, m, m, levels). LAPACK would take them one at a time."""
    size = matrices.shape[1]
    if size == 1:
        return 1 / np.sqrt(matrices)
    left, inverse = matrices.copy(), np.zeros_like(matrices)
    for k in range(size):
        inverse[:, k, k] = 1
        pivot = 1 / np.sqrt(left[:, k, k, None])
        inverse[:, k] *= pivot
        column = left[:, k + 1 :, k] * pivot
        inverse[:, k + 1 :] -= column[:, :, None] * inverse[:, k, None]
        left[:, k + 1 :, k + 1 :] -= column[:, :, None] * column[:, None]
    return inverse


def inverse_triangle(lower: Array) -> Array:
    """Of a batch of small lower triangles, by substitution, which cannot raise on an extreme proposal."""
    inverse = np.zeros_like(lower)
    for k in range(lower.shape[1]):
        inverse[:, k, k] = 1
        inverse[:, k] /= lower[:, k, k, None]
        inverse[:, k + 1 :] -= lower[:, k + 1 :, k, None] * inverse[:, k, None]
    return inverse
