from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import INVERSE_SQUARED, LOG
from bayesglm.families.observations import Observations
from bayesglm.families.power import PositiveAmounts, links_from
from bayesglm.numerics import LOG_2PI, Array, scaled


@dataclass(frozen=True, repr=False)
class InverseGaussian(PositiveAmounts):
    """Positive numbers with a long right tail. The shape is 1/φ.

    Examples
    --------
    >>> data = bg.datasets.house_prices()
    >>> fit = bg.fit("price ~ log(area)", data, "inverse_gaussian", link="log", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'log(area)', 'shape']
    """

    name = "inverse_gaussian"
    p = 3
    links = links_from(INVERSE_SQUARED)
    formulas = formulas(
        theta=r"-\frac{1}{2\mu^2}",
        b=r"-\sqrt{-2\theta}",
        c=r"-\frac{1}{2\phi y} - \frac12\log 2\pi\phi y^3",
        mean=r"1/\sqrt{-2\theta}",
        variance=r"\phi\mu^3",
    )

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return (y / self.expectation(eta, aux) - 1) ** 2 * (-0.5 / y)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link not in (LOG, INVERSE_SQUARED):
            return super().kernel_sum(observed, eta, aux)
        inverse = np.exp(np.negative(eta, out=eta), out=eta) if self.link == LOG else np.sqrt(eta, out=eta)
        inverse -= 1 / observed.y
        return np.square(inverse, out=inverse) @ observed.weighted_y / -2

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        return -0.5 * (LOG_2PI + np.log(self.row_dispersion(observed.weights, aux)) + 3 * np.log(observed.y))

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        y, mu = np.maximum(observed.y, 0), self.expectation(eta, aux)
        shape = 1 / self.row_dispersion(observed.weights, aux)
        root = np.sqrt(shape / y)
        return special.ndtr(root * (y / mu - 1)) + np.exp(2 * shape / mu + special.log_ndtr(-root * (y / mu + 1)))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return rng.wald(self.expectation(eta, aux), 1 / self.row_dispersion(precision, aux))

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        return pm.Wald, {"mu": self.link.symbolic_mean(eta, pm.math), "lam": scaled(own["shape"], observed.weights)}
