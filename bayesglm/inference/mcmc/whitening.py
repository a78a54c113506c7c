"""Coordinates z in which a posterior is close to a standard normal. Every fast sampler works in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg

from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.numerics import Array, Multiplier


class Density(Protocol):
    """A log density of a batch of vectors."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that `value` takes for each vector."""

    def value(self, x: Array) -> Array: ...


class Target(Density, Protocol):
    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Whitening:
    """x = centre + root·z, with `root` upper triangular."""

    centre: Array
    root: Array

    @staticmethod
    def standard(size: int) -> Whitening:
        return Whitening(np.zeros(size), np.eye(size))

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def _coloured(self) -> Multiplier:
        return Multiplier(self.root.T)

    def outward(self, z: Array) -> Array:
        return self.centre + self._coloured(z)

    def inward(self, x: Array) -> Array:
        return linalg.solve_triangular(self.root, (x - self.centre).T, check_finite=False).T

    def gradient(self, target: Target, z: Array, with_value: bool = True) -> tuple[Array, Array]:
        value, gradient = target.gradient(self.outward(z), with_value)
        return value, gradient @ self.root

    def then(self, inner: Whitening) -> Whitening:
        """With z whitened again."""
        return Whitening(self.outward(inner.centre), self.root @ inner.root)

    def moved(self, mean: Array, covariance: Array | None = None) -> Whitening:
        """For a better estimate of the posterior's moments in z."""
        root = self.root if covariance is None else self.root @ inverse_root(np.linalg.inv(covariance))
        return Whitening(self.outward(mean), root)
