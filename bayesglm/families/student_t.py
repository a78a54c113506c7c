from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import Family
from bayesglm.families.gaussian import SIGMA
from bayesglm.families.links import IDENTITY, LOG
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.numerics import LOG_2PI, MIN_LOG, Array, scaled, stirling_error, summed_logs
from bayesglm.priors.distributions import Gamma

LARGE_NU = 200.0
"""From here a series gives the constant's slope, where a difference of digammas would lose its digits."""
MAX_MULTIPLIED_NU = 1e4
"""Beyond it, adding 1 to a row's square over nu loses digits that matter."""


@dataclass(frozen=True, repr=False)
class StudentT(Family):
    """Real numbers with outliers: μ + sigma·t, for a t on nu degrees of freedom. Its centre μ stands as its mean.

    Examples
    --------
    >>> data = bg.datasets.house_prices()
    >>> fit = bg.fit("price ~ area", data, "student_t", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'area', 'sigma', 'nu']
    """

    name = "student_t"
    support = "real"
    links = (IDENTITY, LOG)
    heavy_tailed = True
    min_log_tail = MIN_LOG
    parameters = (SIGMA, Parameter("nu", prior=Gamma(2, 0.1), typical=8, width=1, power=-1, limit="gaussian"))

    @property
    def additive_noise(self) -> bool:
        return self.link == IDENTITY

    def logpdf(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        # log Γ((nu + 1)/2) − log Γ(nu/2) − log √(nu/2), in a form that keeps its digits as nu grows without bound.
        constant = (nu * np.log1p(1 / nu) - 1) / 2 + stirling_error((nu + 1) / 2) - stirling_error(nu / 2)
        return constant - LOG_2PI / 2 - np.log(sigma) - (nu + 1) / 2 * np.log1p(((y - mu) / sigma) ** 2 / nu)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Logarithms take most of the time, so rows are multiplied together first."""
        sigma, nu = self._values(aux, observed.weights).values()
        if observed.frequency is not None or nu.shape[-1] > 1 or not nu.max() < MAX_MULTIPLIED_NU:
            return super().kernel_sum(observed, eta, aux)
        factors = observed.y - self.location(eta)
        factors *= 1 / (sigma * np.sqrt(nu))
        np.square(factors, out=factors)
        factors += 1
        logs = summed_logs(factors, None)
        if not np.isfinite(logs).all():
            return super().kernel_sum(observed, eta, aux)
        heights = self.logpdf(np.zeros(1), np.zeros(1), np.ones(1), nu)[..., 0] - np.log(sigma).mean(axis=-1)
        return len(observed.y) * heights - (nu[..., 0] + 1) / 2 * logs

    def logcdf(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        tail = special.stdtr(nu, -np.abs(y - mu) / sigma)
        return np.where(y < mu, np.log(tail), np.log1p(-tail))

    def response_variance(self, mu: Array, sigma: Array, nu: Array) -> Array:
        return sigma**2

    def draw(self, rng: np.random.Generator, mu: Array, sigma: Array, nu: Array) -> Array:
        return mu + sigma * rng.standard_t(np.minimum(nu, 1e300), mu.shape)

    def distribution(self, pm: Any, mu: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        return pm.StudentT, {"nu": nu, "mu": mu, "sigma": sigma}

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        sign, own = -1 if upper else 1, self._values(aux, observed.weights)
        return self.logcdf(sign * observed.y, sign * self.location(eta), **own)

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        sign = -1 if upper else 1
        return pm.logcdf(distribution.dist(**given | {"mu": sign * given["mu"]}), sign * y)

    def unexplained(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The squared residuals, since the model's own variance is infinite for nu ≤ 2."""
        return scaled((observed.y - self.location(eta)) ** 2, observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        sigma, nu = self._values(aux, observed.weights).values()
        error = observed.y - self.location(eta)
        return (nu + 1) * error / (nu * sigma**2 + error**2) * self.link.slope(eta)

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        sigma, nu = self._values(aux, observed.weights).values()
        error = observed.y - self.location(eta)
        pull = (nu + 1) * error / (nu * sigma**2 + error**2)
        exact = nu / 2 * (special.digamma((nu + 1) / 2) - special.digamma(nu / 2)) - 0.5
        constant = np.where(nu < LARGE_NU, exact, (1 - 0.5 / nu**2) / (4 * nu))
        of_nu = (nu * np.log1p((error / sigma) ** 2 / nu) - pull * error) / 2 - constant
        return [pull * self.link.slope(eta), (pull * error - 1) / 2, of_nu]

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        sigma, nu = self._values(aux, observed.weights).values()
        error, slope = observed.y - self.location(eta), self.link.slope(eta)
        if expected:
            return scaled((nu + 1) / (nu + 3) * (slope / sigma) ** 2, observed.frequency)
        total = nu * sigma**2 + error**2
        found = (nu + 1) / total * slope * (slope * (1 - 2 * error**2 / total) - error * self.link.bend(eta))
        return scaled(found, observed.frequency)
