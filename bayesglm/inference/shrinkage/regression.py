"""The Gaussian regression t ~ Normal(B·θ, σ²) that stands for a likelihood in the sweeps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.numerics import Array, squared_norms

NANOSECONDS_FOR_A_CALL = 4e4
"""Of sweeps, so that Python's share is small."""


@dataclass(frozen=True)
class Factor:
    """B, with BᵀB the likelihood's information about θ. Only its `first` rows involve the intercepts."""

    B: Array
    first: int
    pseudoinverse: Array
    columns: Array
    """The other rows, as (weights, rows)."""
    lengths: Array

    @staticmethod
    def of(information: Array, first: int) -> "Factor":
        top = np.linalg.solve(np.linalg.cholesky(information[:first, :first]), information[:first])
        left = (information - top.T @ top)[first:, first:]
        triangle, order, rank, _ = linalg.lapack.dpstrf(left, tol=1e-12 * np.diag(information).max())
        rest = np.triu(triangle[: max(rank, 1)])[:, np.argsort(order)] * bool(rank)
        whole = np.vstack([top, np.hstack([np.zeros((len(rest), first)), rest])])
        return Factor(whole, first, np.linalg.pinv(whole), np.ascontiguousarray(rest.T), squared_norms(rest.T))

    @property
    def sweep_cost(self) -> float:
        weights, rows = self.columns.shape
        return weights * (120 + 0.25 * rows)

    @cached_property
    def sweeps_in_a_call(self) -> int:
        return int(np.clip(NANOSECONDS_FOR_A_CALL / self.sweep_cost, 2, 10))

    @property
    def block_share(self) -> float:
        weights, rows = self.columns.shape
        return min(self.sweep_cost / (3 * rows**2 * (0.03 * weights + 0.05 * rows + 3)) / 2, 0.5)

    def intercepts(self, t: Array, weights: Array, sigma: Array | float, rng: np.random.Generator) -> Array:
        """Drawn given a batch of weights, under a flat prior."""
        first = self.first
        level = t[..., :first] + sigma * rng.standard_normal((len(weights), first)) - weights @ self.B[:first, first:].T
        return np.linalg.solve(self.B[:first, :first], level.T).T
