from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import UNLIMITED
from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import IDENTITY, INVERSE
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.families.power import PowerVariance, links_from
from bayesglm.numerics import LOG_2PI, Array, weighted_sum

SIGMA = Parameter("sigma", power=0.5, dispersion=True)


def normal_tail_slopes(error: Array, sigma: Array, *, upper: bool) -> list[Array]:
    """Of a normal's log tail, in its mean and its log variance."""
    signed = -sigma if upper else sigma
    pull = -np.sqrt(2 / np.pi) / special.erfcx(error / (-np.sqrt(2) * signed)) / signed
    return [pull, pull * error / 2]


@dataclass(frozen=True, repr=False)
class Gaussian(PowerVariance):
    """Real numbers with constant variance φ = σ².

    Examples
    --------
    >>> data = bg.datasets.advertising()
    >>> fit = bg.fit("Sales ~ TV", data, "gaussian", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'TV', 'sigma']
    """

    name = "gaussian"
    support = "real"
    p = 0
    links = links_from(IDENTITY)
    parameters = (SIGMA,)
    dispersed = True
    min_log_tail = -np.inf
    formulas = formulas(
        theta=r"\mu",
        b=r"\theta^2/2",
        c=r"-\frac{y^2}{2\phi} - \frac12\log 2\pi\phi",
        mean=r"\theta",
        variance=r"\phi = \sigma^2",
    )

    @property
    def limits(self) -> tuple[float, float]:
        return UNLIMITED if self.link in (IDENTITY, INVERSE) else super().limits

    @property
    def quadratic(self) -> bool:
        return self.link == IDENTITY

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return -0.5 * (y - self.expectation(eta, aux)) ** 2

    def density_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        log_variance = aux if observed.weights is None else aux - np.log(observed.weights)
        terms = np.square(observed.y - self.expectation(eta, aux))
        terms *= np.exp(-log_variance)
        terms += log_variance
        terms += LOG_2PI
        return -0.5 * weighted_sum(terms, observed.frequency)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return np.zeros(y.shape)

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        return -0.5 * (LOG_2PI + np.log(self.row_dispersion(observed.weights, aux)))

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        error = observed.y - self.expectation(eta, aux)
        pull = error / self.row_dispersion(observed.weights, aux)
        return [pull * self.link.slope(eta), (pull * error - 1) / 2]

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        sigma = np.sqrt(self.row_dispersion(observed.weights, aux))
        return special.ndtr((observed.y - self.expectation(eta, aux)) / sigma)

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        sigma = np.sqrt(self.row_dispersion(observed.weights, aux))
        return special.log_ndtr((observed.y - self.expectation(eta, aux)) / (-sigma if upper else sigma))

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        sigma = np.sqrt(self.row_dispersion(observed.weights, aux))
        of_mean, of_aux = normal_tail_slopes(observed.y - self.expectation(eta, aux), sigma, upper=upper)
        return [of_mean * self.link.slope(eta), of_aux]

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        sigma = np.sqrt(self.row_dispersion(precision, aux))
        return self.expectation(eta, aux) + sigma * rng.standard_normal(eta.shape)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        sigma = own["sigma"] if observed.weights is None else own["sigma"] / observed.weights**0.5
        return pm.Normal, {"mu": self.link.symbolic_mean(eta, pm.math), "sigma": sigma}
