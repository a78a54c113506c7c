from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import INVERSE, LOG
from bayesglm.families.observations import Observations
from bayesglm.families.power import PositiveAmounts, links_from
from bayesglm.numerics import LOG_2PI, MIN_LOG, Array, digamma_error, scaled, stirling_error, summed_logs, weighted_sum


@dataclass(frozen=True, repr=False)
class Gamma(PositiveAmounts):
    """Positive numbers with a constant coefficient of variation. The shape is 1/φ.

    Examples
    --------
    >>> data = bg.datasets.house_prices()
    >>> fit = bg.fit("price ~ log(area)", data, "gamma", link="log", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'log(area)', 'shape']
    """

    name = "gamma"
    p = 2
    min_log_tail = MIN_LOG
    links = links_from(INVERSE)
    formulas = formulas(
        theta=r"-1/\mu",
        b=r"-\log(-\theta)",
        c=r"\frac{\log(y/\phi)}{\phi} - \log y - \log\Gamma(1/\phi)",
        mean=r"-1/\theta",
        variance=r"\phi\mu^2",
    )

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        ratio = y / self.expectation(eta, aux)
        return np.log(ratio) - (ratio - 1)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        mass, weighted = observed.mass, observed.weighted_y
        constant = observed.summed_log_y + observed.summed_mass
        if self.link == LOG:
            linear = weighted_sum(eta, mass)
            return constant - linear - np.exp(np.negative(eta, out=eta), out=eta) @ weighted
        if self.link == INVERSE:
            linear = eta @ weighted
            moderate = eta.min(initial=1) > 1e-34 and eta.max(initial=1) < 1e34
            return constant - linear + (summed_logs(eta, mass) if moderate else weighted_sum(np.log(eta), mass))
        return super().kernel_sum(observed, eta, aux)

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        shape = 1 / self.row_dispersion(observed.weights, aux)
        return (np.log(shape) - LOG_2PI) / 2 - stirling_error(shape) - np.log(observed.y)

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        shape = 1 / self.row_dispersion(observed.weights, aux)
        of_aux = shape * (digamma_error(shape) - self.kernel(observed.y, eta, aux))
        return [self.predictor_slope(observed, eta, aux), of_aux]

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        shape = 1 / self.row_dispersion(observed.weights, aux)
        return special.gammainc(shape, shape * np.maximum(observed.y, 0) / self.expectation(eta, aux))

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        shape = 1 / self.row_dispersion(observed.weights, aux)
        x = shape * observed.y / self.expectation(eta, aux)
        return np.log(special.gammaincc(shape, x) if upper else special.gammainc(shape, x))

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        if not upper or "alpha" not in given:
            return super().symbolic_log_tail(pm, distribution, given, y, upper=upper)
        return pm.math.log(pm.math.gammaincc(given["alpha"], given["beta"] * y))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        shape = 1 / self.row_dispersion(precision, aux)
        return self.expectation(eta, aux) * rng.standard_gamma(shape, eta.shape) / shape

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        shape = scaled(own["shape"], observed.weights)
        return pm.Gamma, {"alpha": shape, "beta": shape / self.link.symbolic_mean(eta, pm.math)}
