from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import formulas
from bayesglm.families.links import LOG
from bayesglm.families.observations import Observations
from bayesglm.families.power import PowerVariance, links_from
from bayesglm.numerics import Array, scaled, weighted_sum


@dataclass(frozen=True, repr=False)
class Poisson(PowerVariance):
    """Counts whose variance equals their mean."""

    name = "poisson"
    support = "counts"
    p = 1
    links = links_from(LOG)
    weights_repeat = True
    formulas = formulas(theta=r"\log\mu", b=r"e^\theta", c=r"-\log y!", mean=r"e^\theta", variance=r"\mu")

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return y * self.link.log_mean(eta) - self.expectation(eta, aux)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link != LOG:
            return super().kernel_sum(observed, eta, aux)
        linear = eta @ observed.weighted_y
        return linear - weighted_sum(np.exp(eta, out=eta), observed.mass)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return y * np.log(np.maximum(y, 1)) - y

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        return scaled(-special.gammaln(observed.y + 1), observed.weights)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return special.gammaincc(np.maximum(np.floor(observed.y) + 1, 0), self.expectation(eta, aux))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return poisson_draws(rng, self.expectation(eta, aux))

    def pymc(self, pm: Any, eta: Any, own: Any, observed: Observations) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": self.link.symbolic_mean(eta, pm.math)}


def poisson_draws(rng: np.random.Generator, mu: Array) -> Array:
    """As floats, for NumPy refuses NaN and means beyond int64, where the noise is below a part in 10⁹ anyway."""
    drawable = mu < 1e18
    return np.where(drawable, rng.poisson(np.where(drawable, mu, 0)), mu)
