"""The compound Poisson-gamma distribution: a Poisson number of gamma amounts, added up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.families import tweedie_series as series
from bayesglm.families.base import Family
from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import LOG, LOGIT
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import EVEN_ODDS, PHI, Parameter
from bayesglm.families.power import PowerVariance, links_from
from bayesglm.families.symbolic import custom_distribution
from bayesglm.numerics import Array, weighted_sum

LATTICE = (
    "its values are multiples of one amount, as counts are. Use family='poisson' or 'negative_binomial', or give the "
    "power, as in bayesglm.families.Tweedie(1.2)"
)


@dataclass(frozen=True, repr=False)
class Tweedie(PowerVariance):
    """Amounts with exact zeros, of variance φ·μᵖ for a given power 1 < p < 2.

    Parameters
    ----------
    power
        p.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("spent ~ hours", data, bg.families.Tweedie(1.5), method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'phi']
    """

    power: float = 1.5

    name = "tweedie"
    support = "nonnegative"
    links = links_from(LOG)
    parameters = (PHI,)
    dispersed = True
    canonical = False
    formulas = formulas(
        theta=r"\frac{\mu^{1-p}}{1-p}",
        b=r"\frac{((1-p)\theta)^{(2-p)/(1-p)}}{2-p}",
        c=r"\log \frac1y \sum_{j\ge1} \frac{(y/(p-1))^{j\alpha}}{\phi^{j(1+\alpha)}(2-p)^j\,j!\,\Gamma(j\alpha)},"
        r"\quad \alpha = \frac{2-p}{p-1},\quad c(0, \phi) = 0",
        mean=r"((1-p)\theta)^{1/(1-p)}",
        variance=r"\phi\mu^p",
    )

    def __post_init__(self) -> None:
        if not isinstance(self.power, float | int) or not 1 < self.power < 2:
            raise BayesGLMError(f"The tweedie power must lie between 1 (poisson) and 2 (gamma), not {self.power!r}.")

    @property
    def p(self) -> float:
        return self.power

    @property
    def settings(self) -> dict[str, Any]:
        return {"power": self.power}

    @property
    def link_formula(self) -> dict[str, str]:
        return {"p": f"{self.power:g}", **super().link_formula}

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return series.kernel(y, np.log(self.expectation(eta, aux)) if self.constrained else eta, self.p, np)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link != LOG:
            return super().kernel_sum(observed, eta, aux)
        linear = np.exp((1 - self.p) * eta) @ observed.weighted_y / (1 - self.p)
        eta *= 2 - self.p
        return linear - weighted_sum(np.exp(eta, out=eta), observed.mass) / (2 - self.p)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return y ** (2 - self.p) / ((1 - self.p) * (2 - self.p))

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        return series.normaliser(observed.y, self.row_dispersion(observed.weights, aux), self.p)[0]

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return series.cdf(observed.y, self.expectation(eta, aux), self.row_dispersion(observed.weights, aux), self.p)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return series.draw(rng, self.expectation(eta, aux), self.row_dispersion(precision, aux), self.p)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        return _pymc(self, pm, eta, own, observed)


@dataclass(frozen=True, repr=False)
class EstimatedTweedie(Family):
    """The Tweedie whose power is a parameter, which `family="tweedie"` gives.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("spent ~ hours", data, "tweedie", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'phi', 'power']
    """

    name = Tweedie.name
    support = "nonnegative"
    links = (LOG,)
    parameters = (
        PHI,
        Parameter("power", LOGIT, EVEN_ODDS, typical=1.5, least=1, limit="gamma", spike=LATTICE, takes_formula=False),
    )

    def _normaliser(self, y: Array, phi: Array, power: Array, *, slopes: bool = False) -> Array:
        """Draw by draw, so that the rows share their series' divisors."""
        y, phi, power = np.broadcast_arrays(y, phi, power)
        found = np.zeros((1 + 2 * slopes, *y.shape))
        for draw in np.ndindex(y.shape[:-1] if y.size else 0):
            found[:, *draw] = series.normaliser(y[draw], phi[draw], power[draw][0], slopes=slopes)
        return found

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        phi, power = self._values(aux, observed.weights).values()
        return series.kernel(observed.y, eta, power, np) / phi + self._normaliser(observed.y, phi, power)[0]

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        phi, power = self._values(aux, observed.weights).values()
        return (observed.y - np.exp(eta)) * np.exp((1 - power) * eta) / phi

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        phi, p = self._values(aux, observed.weights).values()
        first, second = observed.y * np.exp((1 - p) * eta) / phi, np.exp((2 - p) * eta) / phi
        _, of_phi, of_power = self._normaliser(observed.y, phi, p, slopes=True)
        of_power = of_power + first / (1 - p) * (1 / (1 - p) - eta) - second / (2 - p) * (1 / (2 - p) - eta)
        return [first - second, of_phi - first / (1 - p) + second / (2 - p), of_power * (p - 1) * (2 - p)]

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (phi, p), y = self._values(aux, observed.weights).values(), observed.y
        return np.maximum(2 * (y ** (2 - p) / ((1 - p) * (2 - p)) - series.kernel(y, eta, p, np)) / phi, 0)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return Tweedie().start(average, mass)[0], np.zeros(2)

    def response_variance(self, mu: Array, phi: Array, power: Array) -> Array:
        return phi * mu**power

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return series.cdf(observed.y, np.exp(eta), *self._values(aux, observed.weights).values())

    def draw(self, rng: np.random.Generator, mu: Array, phi: Array, power: Array) -> Array:
        return series.draw(rng, mu, phi, power)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        return _pymc(self, pm, eta, own, observed)


def _pymc(family: Family, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
    def logp(y: Any, eta: Any, own: dict[str, Any], rows: Observations) -> Any:
        log_mu, phi = pm.math.log(family.link.symbolic_mean(eta, pm.math)), own["phi"]
        phi = phi if rows.weights is None else phi / rows.weights
        return series.symbolic_log_density(y, log_mu, phi, (own | family.settings)["power"])

    return custom_distribution(pm, family, logp, eta, own, observed)
