"""Coordinates for a posterior whose dispersion is sampled.

Given φ the coefficients are nearly Gaussian, with precision (likelihood's)/φ + (prior's). Both are diagonal in one
basis, so y ↦ mean(φ) + sd(φ)·y is cheap. It takes away the funnel, and the pull between φ and shrunken coefficients:
for a Gaussian response under Gaussian priors, y is exactly standard normal whatever φ is.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.inference.mcmc.whitening import Target
from bayesglm.inference.optimize.newton import Mode, inverse_root
from bayesglm.model.density import Posterior, possible
from bayesglm.numerics import Array, Multiplier

MAX_ROTATED, MIN_ROWS_FOR_EACH = 200, 5
"""With more coefficients, and so many rows for each, φ varies too little to repay an eigendecomposition: giving
every direction the average share adds about coefficients / (4·rows) at most to the log importance weights' variance."""
PROBES = 32
"""For Hutchinson's estimate of that average."""


@dataclass(frozen=True)
class Stretch:
    """The last coordinate is log φ, less its value at `centre`."""

    centre: Array
    basis: Array
    shares: Array
    """Of each direction's precision at the centre, the part that falls as φ grows."""
    slopes: Array
    """The whole gradient at the centre, and the part of it that falls likewise."""

    @staticmethod
    def at(posterior: Posterior, mode: Mode, rows: float) -> Stretch:
        """`mode` is the coefficients' at some φ."""
        prior, basis = replace(posterior.prior, following=None), inverse_root(mode.information[:-1, :-1])
        precision, size = prior.information(mode.x)[:-1, :-1], len(basis)
        if MAX_ROTATED < size < rows / MIN_ROWS_FOR_EACH:
            probes = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, size)) @ basis.T
            held = np.full(size, np.vdot(probes @ precision, probes) / probes.size)
        else:
            held, directions = np.linalg.eigh(basis.T @ precision @ basis)
            basis = basis @ directions
        shares = np.where(held < 1 - 1e-9, np.minimum(1 - held, 1), 0)
        slopes = np.array([mode.gradient, mode.gradient - prior.gradient(mode.x[None])[0]])[:, :-1] @ basis
        return Stretch(mode.x, basis, shares, slopes * [np.ones(len(shares)), shares > 0])

    @cached_property
    def _from_basis(self) -> Multiplier:
        return Multiplier(self.basis.T)

    def _moments(self, y: Array) -> tuple[Array, Array, Array]:
        """The conditional mean and sd, and φ's ratio to the centre's, inverted."""
        ratio = np.exp(-y[:, -1:])
        variance = 1 / (ratio * self.shares + (1 - self.shares))
        return variance * (self.slopes[0] + (ratio - 1) * self.slopes[1]), np.sqrt(variance), ratio

    def mapped(self, y: Array) -> tuple[Array, Array]:
        """x, and the log Jacobian."""
        mean, sd, _ = self._moments(y)
        return self.centre + np.hstack([self._from_basis(mean + sd * y[:, :-1]), y[:, -1:]]), np.log(sd).sum(axis=1)

    def outward(self, y: Array) -> Array:
        return self.mapped(y)[0]

    def pull(self, y: Array, gradient: Array) -> Array:
        """A gradient in x to one in y, the log Jacobian's included."""
        (mean, sd, ratio), along = self._moments(y), gradient[:, :-1] @ self.basis
        widening = ratio * self.shares * sd**2
        movement = widening * (mean + sd * y[:, :-1] / 2) - ratio * sd**2 * self.slopes[1]
        return np.column_stack([along * sd, gradient[:, -1] + (along * movement + widening / 2).sum(axis=1)])


@dataclass(frozen=True)
class Stretched:
    """A density in x, as one in y."""

    inner: Target
    stretch: Stretch

    @property
    def cost(self) -> float:
        return self.inner.cost + 6 * len(self.stretch.shares)

    def value(self, x: Array) -> Array:
        point, log_jacobian = self.stretch.mapped(x)
        return possible(self.inner.value(point) + log_jacobian)

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        point, log_jacobian = self.stretch.mapped(x)
        value, gradient = self.inner.gradient(point, with_value)
        return possible(value + log_jacobian), self.stretch.pull(x, gradient)
