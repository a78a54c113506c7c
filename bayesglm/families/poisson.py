from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.base import RATE_ADVICE
from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import LOG
from bayesglm.families.observations import Observations
from bayesglm.families.power import PowerVariance, links_from
from bayesglm.numerics import MIN_LOG, Array, scaled, weighted_sum


@dataclass(frozen=True, repr=False)
class Poisson(PowerVariance):
    """Counts whose variance equals their mean, or their rates with the exposures as weights.

    Examples
    --------
    >>> data = bg.datasets.insurance()
    >>> fit = bg.fit("claims ~ age + offset(log(exposure))", data, "poisson", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'age']
    """

    name = "poisson"
    support = "counts"
    p = 1
    min_log_tail = MIN_LOG
    links = links_from(LOG)
    takes_exposure = True
    has_trials = property(lambda self: self.trials_in_weights)
    formulas = formulas(theta=r"\log\mu", b=r"e^\theta", c=r"-\log y!", mean=r"e^\theta", variance=r"\mu")

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        if not self.trials_in_weights:
            return super().observe(response, values, weights, frequency)
        assert weights is not None
        counts = np.round(values * weights)
        # A rate that was saved with few digits still tells its count.
        invalid = (values < 0) | (np.abs(values * weights - counts) > 0.01 + 1e-5 * counts)
        self._require(response, values, invalid, "rates that are whole counts over the weights", RATE_ADVICE)
        return Observations(counts / np.where(weights > 0, weights, 1), weights, None, frequency)

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return y * self.link.log_mean(eta) - self.expectation(eta, aux)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link != LOG:
            return super().kernel_sum(observed, eta, aux)
        linear = eta @ observed.weighted_y
        return linear - weighted_sum(np.exp(eta, out=eta), observed.mass)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return special.xlogy(y, y) - y

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        counts = scaled(observed.y, observed.trials)
        exposed = 0 if observed.trials is None else special.xlogy(counts, observed.trials)
        return scaled(exposed - special.gammaln(counts + 1), observed.weights)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        counts, mu = observed.y, scaled(self.expectation(eta, aux), observed.trials)
        if observed.trials is not None:
            counts = counts * observed.trials * (1 + 1e-14) + 1e-9  # rounding must not lose a whole count
        return special.gammaincc(np.maximum(np.floor(counts) + 1, 0), mu)

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        mu = self.expectation(eta, aux)
        if upper and not observed.y.any():  # truncation at zero, by far the commonest
            return np.log(-np.expm1(-mu))
        return np.log((special.gammainc if upper else special.gammaincc)(observed.y + 1, mu))

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        mu, tail = self.expectation(eta, aux), self.log_tail(observed, eta, aux, upper=upper)
        if tail.min(initial=0) < self.min_log_tail:
            return None
        ratio = np.exp(observed.y * self.link.log_mean(eta) - mu - special.gammaln(observed.y + 1) - tail)
        return [(ratio if upper else -ratio) * self.link.slope(eta)]

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        if not upper:
            return super().symbolic_log_tail(pm, distribution, given, y, upper=upper)
        return pm.math.log(pm.math.gammainc(y + 1, given["mu"]))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        mu = self.expectation(eta, aux)
        if precision is None or not self.trials_in_weights:
            return poisson_draws(rng, mu)
        return poisson_draws(rng, mu * precision) / precision

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": scaled(self.link.symbolic_mean(eta, pm.math), observed.trials)}


def poisson_draws(rng: np.random.Generator, mu: Array) -> Array:
    """As floats, for NumPy refuses NaN and means beyond int64, where the noise is below a part in 10⁹ anyway."""
    drawable = mu < 1e18
    return np.where(drawable, rng.poisson(np.where(drawable, mu, 0)), mu)
