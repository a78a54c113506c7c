from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import Family
from bayesglm.families.links import CLOGLOG, LOG
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.numerics import Array, scaled


@dataclass(frozen=True, repr=False)
class Weibull(Family):
    """Times with P(T > t) = exp(−(t/μ)^shape). The formula gives the log of the scale μ, and aux is log(1/shape).

    Examples
    --------
    >>> data = bg.datasets.relapses()
    >>> fit = bg.fit("Surv(months, relapsed) ~ age", data, "weibull", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'age', 'shape']
    """

    name = "weibull"
    support = "positive"
    links = (LOG,)
    parameters = (Parameter("shape", power=-1, prior_on_root=True),)
    min_log_tail = -np.inf

    def logpdf(self, y: Array, mu: Array, shape: Array) -> Array:
        return _log_density(np.log(y), np.log(mu), shape)

    def logcdf(self, y: Array, mu: Array, shape: Array) -> Array:
        return CLOGLOG.log_mean(shape * np.log(y / mu))

    def response_mean(self, mu: Array, shape: Array) -> Array:
        return mu * special.gamma(1 + 1 / shape)

    def response_variance(self, mu: Array, shape: Array) -> Array:
        excess = special.gammaln(1 + 2 / shape) - 2 * special.gammaln(1 + 1 / shape)
        return self.response_mean(mu, shape) ** 2 * np.expm1(excess)

    def draw(self, rng: np.random.Generator, mu: Array, shape: Array) -> Array:
        return mu * rng.standard_exponential(mu.shape) ** (1 / shape)

    def distribution(self, pm: Any, mu: Any, shape: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Weibull, {"alpha": shape, "beta": mu}

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        """1/shape is near the sd of log y."""
        return float(np.log1p(variance / mean**2) ** 0.25)

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(_log_density(observed.log_y, eta, np.exp(-aux)), observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        shape = np.exp(-aux)
        return scaled(shape * np.expm1(shape * (observed.log_y - eta)), observed.weights)

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        pull = self.predictor_slope(observed, eta, aux)
        return [pull, pull * (observed.log_y - eta) - (1 if observed.weights is None else observed.weights)]

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        z = np.exp(-aux) * (observed.log_y - eta)
        return CLOGLOG.log_complement(z) if upper else CLOGLOG.log_mean(z)

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        shape, error = np.exp(-aux), observed.log_y - eta
        hazard = np.exp(shape * error)
        pull = shape * hazard if upper else -shape / special.exprel(hazard)
        return [pull, pull * error]

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        if not upper:
            return super().symbolic_log_tail(pm, distribution, given, y, upper=upper)
        return -((y / given["beta"]) ** given["alpha"])

    def log_relative_hazard(self, eta: Array, aux: Array) -> Array | None:
        return -np.exp(-aux) * eta

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        shape = np.exp(-aux)
        hazard = np.ones_like(eta) if expected else np.exp(shape * (observed.log_y - eta))
        return scaled(shape**2 * hazard, observed.mass)


def _log_density(log_y: Array, log_scale: Array, shape: Array) -> Array:
    z = shape * (log_y - log_scale)
    return z - np.exp(z) + (np.log(shape) - log_y)
