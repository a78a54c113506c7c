"""The exponential-family form, which gives a family its mathematics and its fast paths.

A row's log density is `precision · kernel(y, η) / φ + normaliser(y, φ)`. Only the kernel depends on the coefficients,
so only it is evaluated for every row and draw, and it is linear in the row's weight, so equal rows can be merged.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.families.base import Family
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, scaled, weighted_sum


@dataclass(frozen=True, repr=False)
class ExponentialFamily(Family, ABC):
    """A response distribution, p(y) = exp((T(y)·θ − b(θ)) / a(φ) + c(y, φ)), with a link.

    It has the parts of that density as functions, and displays in a notebook as formulas.

    Examples
    --------
    >>> family, y = bg.families.Poisson(), 3
    >>> theta = family.theta(2.0)
    >>> print(f"{(family.T(y) * theta - family.b(theta)) / family.a() + family.c(y):.3f}")  # log P(3), at mean 2
    -1.712
    """

    formulas: ClassVar[dict[str, str]]
    linear_in_weights = True

    # The family's mathematics, for users.

    @abstractmethod
    def b(self, theta: ArrayLike) -> Array:
        """The cumulant.

        Parameters
        ----------
        theta
            The natural parameter.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Poisson().b(0.0).round(3))
        1.0
        """

    def a(self, phi: ArrayLike = 1.0) -> Array:
        """The scale of the dispersion.

        Parameters
        ----------
        phi
            The dispersion.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Gaussian().a(4.0).round(3))
        4.0
        """
        return np.asarray(phi, dtype=float)

    @abstractmethod
    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        """The part of the log density that is free of θ.

        Parameters
        ----------
        y
            The response.
        phi
            The dispersion.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Poisson().c(2).round(3))
        -0.693
        """

    def T(self, y: ArrayLike) -> Array:
        """The sufficient statistic.

        Parameters
        ----------
        y
            The response.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Poisson().T(3).round(3))
        3.0
        """
        return np.asarray(y, dtype=float)

    @abstractmethod
    def theta(self, mu: ArrayLike) -> Array:
        """The natural parameter at a mean.

        Parameters
        ----------
        mu
            The mean.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Bernoulli().theta(0.5).round(3))
        0.0
        """

    @abstractmethod
    def mean(self, theta: ArrayLike) -> Array:
        """b′(θ).

        Parameters
        ----------
        theta
            The natural parameter.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Bernoulli().mean(0.0).round(3))
        0.5
        """

    @abstractmethod
    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        """a(φ)·b″(θ).

        Parameters
        ----------
        theta
            The natural parameter.
        phi
            The dispersion.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Bernoulli().variance(0.0).round(3))
        0.25
        """

    def canonical_link(self, mu: ArrayLike) -> Array:
        """θ(μ), up to the constant factor that R leaves out for gamma and inverse Gaussian.

        Parameters
        ----------
        mu
            The mean.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(bg.families.Gamma().canonical_link(2.0).round(3))
        0.5
        """
        return self.theta(mu)

    def signature(self, at: Array) -> Array:
        return np.asarray(self.b(at), float)

    @property
    def canonical(self) -> bool:
        return self.link == self.links[0]

    # The likelihood.

    @abstractmethod
    def kernel(self, y: Array, eta: Array, aux: Array) -> Array: ...

    @abstractmethod
    def score(self, y: Array, eta: Array, aux: Array) -> Array: ...

    @abstractmethod
    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array: ...

    @abstractmethod
    def normaliser(self, observed: Observations, aux: Array) -> Array: ...

    @abstractmethod
    def saturated_kernel(self, y: Array, aux: Array) -> Array: ...

    def weighted_kernel(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.kernel(observed.y, eta, aux), observed.mass)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return weighted_sum(self.kernel(observed.y, eta, aux), observed.mass)

    def weighted_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.score(observed.y, eta, aux), observed.mass)

    def scores(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        return self.weighted_score(observed, eta, aux), self.aux_score(observed, eta, aux)

    def aux_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return np.zeros_like(aux)

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        return scaled(self.information(observed.y, eta, aux, expected=expected), observed.mass)

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        kernel = scaled(self.kernel(observed.y, eta, aux), observed.precision)
        return kernel / self.dispersion(aux) + self.normaliser(observed, aux)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.score(observed.y, eta, aux), observed.precision) / self.dispersion(aux)

    def unit_deviance(self, y: Array, eta: Array, aux: Array) -> Array:
        return np.maximum(2 * (self.saturated_kernel(y, aux) - self.kernel(y, eta, aux)), 0)

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.unit_deviance(observed.y, eta, aux), observed.precision)

    # Prediction.

    def expectation(self, eta: Array, aux: Array) -> Array:
        return self.location(eta)

    @abstractmethod
    def unit_variance(self, mu: Array, aux: Array) -> Array:
        """The variance of y at unit weight and dispersion."""

    def variance_at(self, eta: Array, aux: Array) -> Array:
        return self.unit_variance(self.expectation(eta, aux), aux)

    @abstractmethod
    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array: ...

    @abstractmethod
    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]: ...

    @property
    def link_formula(self) -> dict[str, str]:
        """The last rows of the notebook display."""
        return {r"\eta": self.link.latex}

    def _repr_latex_(self) -> str:
        rows = {
            "p(y)": r"\exp\left(\frac{T(y)\,\theta - b(\theta)}{a(\phi)} + c(y, \phi)\right)",
            "T(y)": "y",
            r"a(\phi)": r"\phi" if self.dispersed else "1",
            **self.formulas,
            **self.link_formula,
        }
        return r"$$\begin{aligned}" + r" \\ ".join(f"{k} &= {v}" for k, v in rows.items()) + r"\end{aligned}$$"


def formulas(theta: str, b: str, c: str, mean: str, variance: str) -> dict[str, str]:
    return {r"\theta": theta, r"b(\theta)": b, r"c(y, \phi)": c, r"\mu": mean, r"\operatorname{Var} y": variance}
