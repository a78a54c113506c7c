"""The families with variance φ·μᵖ: Gaussian (p = 0), Poisson (1), Tweedie, gamma (2) and inverse Gaussian (3)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.families.base import POSITIVE, UNLIMITED
from bayesglm.families.exponential_family import ExponentialFamily
from bayesglm.families.links import IDENTITY, INVERSE, INVERSE_SQUARED, LOG, SQRT, Link
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.numerics import Array, product


def links_from(default: Link) -> tuple[Link, ...]:
    return (default, *(link for link in (LOG, IDENTITY, INVERSE, INVERSE_SQUARED, SQRT) if link != default))


@dataclass(frozen=True, repr=False)
class PowerVariance(ExponentialFamily):
    @property
    def p(self) -> float:
        raise NotImplementedError

    def theta(self, mu: ArrayLike) -> Array:
        mu = np.asarray(mu, dtype=float)
        return np.log(mu) if self.p == 1 else mu ** (1 - self.p) / (1 - self.p)

    def mean(self, theta: ArrayLike) -> Array:
        theta = np.asarray(theta, dtype=float)
        return np.exp(theta) if self.p == 1 else ((1 - self.p) * theta) ** (1 / (1 - self.p))

    def b(self, theta: ArrayLike) -> Array:
        mu = self.mean(theta)
        return np.log(mu) if self.p == 2 else mu ** (2 - self.p) / (2 - self.p)

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        y, phi = np.broadcast_arrays(self.T(y), self.a(phi))
        # c is free of θ, so any mean will do; a weight of 1/φ stands in for the dispersion.
        rows, theta = Observations(y.ravel(), weights=1 / phi.ravel()), self.theta(1.0)
        density = self.log_density(rows, self.link(np.ones(y.size)), np.zeros(self.aux_size))
        return density.reshape(y.shape) - (y * theta - self.b(theta)) / phi

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.a(phi) * self.mean(theta) ** self.p

    @property
    def limits(self) -> tuple[float, float]:
        return UNLIMITED if self.link == LOG else POSITIVE

    def unit_variance(self, mu: Array, aux: Array) -> Array:
        return mu**self.p

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        mu = self.expectation(eta, aux)
        if self.link == LOG:
            return y - mu if self.p == 1 else (y - mu) * np.exp((1 - self.p) * eta)
        return (y - mu) * self.link.slope(eta) / mu**self.p

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        if self.link == LOG:
            share = 1.0 if expected else 2 - self.p
            falling = 0.0 if expected or self.p == 1 else (self.p - 1) * y * np.exp((1 - self.p) * eta)
            return share * np.exp((2 - self.p) * eta) + falling
        mu, slope = self.expectation(eta, aux), self.link.slope(eta)
        gain = slope / mu**self.p
        if expected:
            return gain * slope
        return gain * (slope - (y - mu) * (self.link.bend(eta) - (self.p * slope / mu if self.p else 0)))

    def third_derivative_bound(self, y: Array, eta: Array) -> tuple[Array, float] | None:
        if self.link != LOG:
            return None
        # kernel‴ = (1 − p)²·y·exp((1 − p)η) − (2 − p)²·exp((2 − p)η), and each term grows at most at its own rate.
        first, second = 1 - self.p, 2 - self.p
        bound = first**2 * np.abs(y) * np.exp(first * eta) + second**2 * np.exp(second * eta)
        return bound, max(abs(first), abs(second))

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        signed = self.p == 0 and self.link in (IDENTITY, INVERSE)
        inside = average if average > 0 or signed else 0.5 / (mass + 1)
        return self.link(inside), np.zeros(self.aux_size)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return float(np.sqrt(variance / mean**self.p))

    def row_dispersion(self, weights: Array | None, aux: Array) -> Array:
        return self.dispersion(aux) if weights is None else self.dispersion(aux) / weights


@dataclass(frozen=True, repr=False)
class PositiveAmounts(PowerVariance):
    """Gamma and inverse Gaussian, in R's conventions."""

    support = "positive"
    parameters: ClassVar[tuple[Parameter, ...]] = (Parameter("shape", power=-1, dispersion=True, prior_on_root=True),)
    dispersed = True

    def canonical_link(self, mu: ArrayLike) -> Array:
        return self.links[0](mu)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return np.zeros(y.shape)

    def as_reported(self, observed: Observations) -> Observations:
        """A weight counts as that many rows."""
        return Observations(observed.y, frequency=product(observed.weights, observed.frequency))
