from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import Family
from bayesglm.families.gaussian import SIGMA, normal_tail_slopes
from bayesglm.families.links import LOG
from bayesglm.families.observations import Observations
from bayesglm.numerics import LOG_2PI, Array, scaled


@dataclass(frozen=True, repr=False)
class Lognormal(Family):
    """Positive numbers whose logarithm is normal. The formula gives the mean of log y, so μ is the median.

    Examples
    --------
    >>> data = bg.datasets.house_prices()
    >>> fit = bg.fit("price ~ log(area)", data, "lognormal", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'log(area)', 'sigma']
    """

    name = "lognormal"
    support = "positive"
    links = (LOG,)
    parameters = (SIGMA,)
    min_log_tail = -np.inf
    weights_repeat = True  # a weight that divided sigma² would move the mean

    def logpdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return _log_density(np.log(y), np.log(mu), sigma)

    def logcdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return special.log_ndtr(np.log(y / mu) / sigma)

    def response_mean(self, mu: Array, sigma: Array) -> Array:
        return mu * np.exp(sigma**2 / 2)

    def response_variance(self, mu: Array, sigma: Array) -> Array:
        return self.response_mean(mu, sigma) ** 2 * np.expm1(sigma**2)

    def draw(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return mu * np.exp(sigma * rng.standard_normal(mu.shape))

    def distribution(self, pm: Any, mu: Any, sigma: Any) -> tuple[Any, dict[str, Any]]:
        return pm.LogNormal, {"mu": pm.math.log(mu), "sigma": sigma}

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return float(np.sqrt(np.log1p(variance / mean**2)))

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(_log_density(observed.log_y, eta, np.exp(aux / 2)), observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(observed.log_y - eta, observed.weights) * np.exp(-aux)

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        pull = self.predictor_slope(observed, eta, aux)
        return [pull, (pull * (observed.log_y - eta) - (1 if observed.weights is None else observed.weights)) / 2]

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        return special.log_ndtr((observed.log_y - eta) * (np.exp(-aux / 2) * (-1 if upper else 1)))

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        return normal_tail_slopes(observed.log_y - eta, np.exp(aux / 2), upper=upper)

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        return scaled(np.exp(-aux) + np.zeros_like(eta), observed.mass)


def _log_density(log_y: Array, centre: Array, sigma: Array) -> Array:
    return -0.5 * ((log_y - centre) / sigma) ** 2 - (np.log(sigma) + LOG_2PI / 2) - log_y
