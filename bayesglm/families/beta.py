from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.links import CLOGLOG, LOGIT, PROBIT, Link
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.families.saturation import SaturatedBySearch
from bayesglm.numerics import Array, scaled

PRECISION = Parameter("phi", power=-1, dispersion=True, prior_on_root=True)
INSIDE = (np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
"""The least and greatest share that is not an end."""


def shapes(link: Link, eta: Array, aux: Array) -> tuple[Array, Array]:
    """μ·φ and (1 − μ)·φ, for an aux of −log φ."""
    phi = np.exp(-aux)
    return link.mean(eta) * phi, (link.mean(-eta) if link.symmetric else np.exp(link.log_complement(eta))) * phi


@dataclass(frozen=True, repr=False)
class Beta(SaturatedBySearch):
    """Shares strictly between 0 and 1, of variance μ(1 − μ)/(1 + φ).

    Examples
    --------
    >>> data = bg.datasets.meadows()
    >>> fit = bg.fit("moisture ~ rain", data, "beta", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'rain', 'phi']
    """

    name = "beta"
    support = "positive"
    links = (LOGIT, PROBIT, CLOGLOG)
    parameters = (PRECISION,)
    weights_repeat = True
    greatest = 1.0

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        require_shares(self, response, values)
        advice = " family='ordered_beta' allows exact zeros and ones."
        self._require(response, values, (values == 0) | (values == 1), "shares strictly between 0 and 1", advice)
        return Observations(values, None, weights, frequency)

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (a, b), y = shapes(self.link, eta, aux), observed.y
        found = (a - 1) * observed.log_y + (b - 1) * np.log1p(-y) - special.gammaln(a) - special.gammaln(b)
        found += special.gammaln(np.exp(-aux))
        return scaled(np.where(y < 1, found, -np.inf) if (y >= 1).any() else found, observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.slopes(observed, eta, aux)[0]

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        (a, b), phi = shapes(self.link, eta, aux), np.exp(-aux)
        of_a, of_b = observed.log_y - special.digamma(a), np.log1p(-observed.y) - special.digamma(b)
        found = (of_a - of_b) * phi * self.link.slope(eta), -(a * of_a + b * of_b + phi * special.digamma(phi))
        return [scaled(slope, observed.weights) for slope in found]

    def _saturating(self, y: Array) -> Array:
        return np.clip(self.link(y), -700, 36)

    def logcdf(self, y: Array, mu: Array, phi: Array) -> Array:
        return np.log(special.betainc(mu * phi, (1 - mu) * phi, np.clip(y, 0, 1)))

    def response_variance(self, mu: Array, phi: Array) -> Array:
        return mu * (1 - mu) / (1 + phi)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return float(np.sqrt(variance / (mean * (1 - mean))))

    def draw(self, rng: np.random.Generator, mu: Array, phi: Array) -> Array:
        return np.clip(rng.beta(np.maximum(mu * phi, 1e-300), np.maximum((1 - mu) * phi, 1e-300)), *INSIDE)

    def distribution(self, pm: Any, mu: Any, phi: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Beta, {"alpha": mu * phi, "beta": (1 - mu) * phi}


def require_shares(family: SaturatedBySearch, response: str, values: Array) -> None:
    advice = " Divide percentages by 100." * bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 100)
    family._require(response, values, (values < 0) | (values > 1), "shares between 0 and 1", advice)
