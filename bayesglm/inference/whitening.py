"""Coordinates z in which a posterior is close to a standard normal. Every fast sampler works in them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg

from bayesglm.inference.newton import inverse_root
from bayesglm.model.density import possible
from bayesglm.numerics import Array


class Target(Protocol):
    """A log density of a batch of vectors."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that `value` takes for each vector."""

    def value(self, x: Array) -> Array: ...

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Whitening:
    """x = centre + root·z, with `root` upper triangular, so that the last of x depends on the last of z alone.

    Where that last is log φ, the other coordinates' spread grows with it, as φ to the power `stretch`.
    """

    centre: Array
    root: Array
    stretch: float = 0.0

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def _rate(self) -> float:
        return self.stretch * self.root[-1, -1]

    def _stretched(self, z: Array) -> Array:
        if not self.stretch:
            return z
        stretched = z * np.exp(self._rate * z[:, -1:])
        stretched[:, -1] = z[:, -1]
        return stretched

    def outward(self, z: Array) -> Array:
        return self.centre + self._stretched(z) @ self.root.T

    def inward(self, x: Array) -> Array:
        z = linalg.solve_triangular(self.root, (x - self.centre).T, check_finite=False).T
        z[:, :-1] *= np.exp(-self._rate * z[:, -1:])
        return z

    def log_jacobian(self, z: Array) -> Array:
        return self._rate * (len(self) - 1) * z[:, -1]

    def value(self, target: Target, z: Array) -> Array:
        """The target's log density in z."""
        return possible(target.value(self.outward(z)) + self.log_jacobian(z))

    def gradient(self, target: Target, z: Array, with_value: bool = True) -> tuple[Array, Array]:
        value, gradient = target.gradient(self.outward(z), with_value)
        gradient = gradient @ self.root
        if self.stretch:
            gradient[:, :-1] *= np.exp(self._rate * z[:, -1:])
            gradient[:, -1] += self._rate * (np.einsum("ij,ij->i", gradient[:, :-1], z[:, :-1]) + len(self) - 1)
            value = possible(value + self.log_jacobian(z))
        return value, gradient

    def moved(self, mean: Array, covariance: Array | None = None) -> "Whitening":
        """For a better estimate of the posterior's moments in z."""
        root = self.root.copy()
        root[:, :-1] *= np.exp(self._rate * mean[-1])
        if covariance is not None:
            root = root @ inverse_root(np.linalg.inv(covariance))
        return replace(self, centre=self.outward(mean[None])[0], root=root)
