from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.families.beta import PRECISION, Beta, require_shares
from bayesglm.families.links import LOGIT
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import EVEN_ODDS, Parameter, by_parameter
from bayesglm.families.saturation import SaturatedBySearch
from bayesglm.families.symbolic import custom_distribution, log_density_of
from bayesglm.numerics import Array, expit, scaled, softplus

BETWEEN = Beta()


@dataclass(frozen=True, repr=False)
class OrderedBeta(SaturatedBySearch):
    """Shares with exact zeros and ones (Kubinec, 2023). One predictor decides both which kind a share is, as an
    ordinal model of three classes does, and the mean of a beta for those between.

    The cutpoints are held as two chances at η = 0: `zero`, of a zero, and `one`, of a one given no zero. Any two
    chances give ordered cutpoints, and either can vanish without moving the other.

    Examples
    --------
    >>> data = bg.datasets.meadows()
    >>> fit = bg.fit("cover ~ rain", data, "ordered_beta", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'rain', 'phi', 'cutpoint[1]', 'cutpoint[2]']
    """

    name = "ordered_beta"
    support = "nonnegative"
    links = (LOGIT,)
    parameters = (
        PRECISION,
        Parameter(
            "zero", LOGIT, EVEN_ODDS, typical=0.1, limit="family without zeros", takes_formula=False, reported=False
        ),
        Parameter(
            "one", LOGIT, EVEN_ODDS, typical=0.1, limit="family without ones", takes_formula=False, reported=False
        ),
    )
    weights_repeat = True
    mean_is_location = False
    greatest = 1.0

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        require_shares(self, response, values)
        return Observations(values, None, weights, frequency)

    def informative(self, observed: Observations) -> tuple[Array, str]:
        return _between(observed.y)[
            0
        ], "some shares strictly between 0 and 1. For 0 and 1 alone, use family='bernoulli'"

    def derived_parameters(self, own: dict[str, Any], xp: Any) -> dict[str, Any]:
        zero, one = own["zero"], own["one"]
        return {"cutpoint[1]": xp.log(zero / (1 - zero)), "cutpoint[2]": xp.log(1 / (one * (1 - zero)) - 1)}

    def _split(self, aux: Array) -> tuple[Array, Array, Array, Array]:
        """The beta's aux, the lower cutpoint, the upper, and log(exp(their gap) − 1)."""
        own, lower, one = by_parameter(aux, 3)
        spread = softplus(-lower) - one
        return own, lower, lower + softplus(spread), spread

    def _chances(self, eta: Array, aux: Array) -> tuple[Array, Array, Array]:
        """Of a zero, of a share between, and of a one."""
        _, lower, upper, spread = self._split(aux)
        return expit(lower - eta), expit(eta - lower) * expit(upper - eta) * expit(spread), expit(eta - upper)

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (own, lower, upper, spread), y = self._split(aux), observed.y
        between, rows = _between(y)
        found = np.where(between, BETWEEN.log_density(rows, eta, own) - softplus(-spread), 0)
        found -= (y < 1) * softplus(np.where(y == 0, eta - lower, eta - upper))
        found -= (y > 0) * softplus(np.where(y == 1, upper - eta, lower - eta))
        return scaled(found, observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.slopes(observed, eta, aux)[0]

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        (own, lower, upper, spread), y = self._split(aux), observed.y
        between, rows = _between(y)
        of_eta, of_phi = (np.where(between, slope, 0) for slope in BETWEEN.slopes(rows, eta, own))
        of_lower, of_upper = (y < 1) * ((y == 0) - expit(lower - eta)), (y > 0) * (expit(eta - upper) - (y == 1))
        of_spread = between * expit(-spread) + of_upper * expit(spread)
        found = of_eta - of_lower - of_upper, of_phi, of_lower + of_upper - of_spread * expit(-lower), -of_spread
        return [scaled(slope, observed.weights) for slope in found]

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return super().start(np.clip(average, 0.5 / (mass + 1), 1 - 0.5 / (mass + 1)), mass)

    def _saturating(self, y: Array) -> Array:
        return np.clip(self.link(y), -100, 100)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return BETWEEN.root_dispersion_scale(mean, variance)

    def expectation(self, eta: Array, aux: Array) -> Array:
        _, between, one = self._chances(eta, aux)
        return one + between * expit(eta)

    def variance_at(self, eta: Array, aux: Array) -> Array:
        (zero, between, one), mu = self._chances(eta, aux), expit(eta)
        apart = zero * one + between * (zero * mu**2 + one * expit(-eta) ** 2)
        return between * BETWEEN.variance_at(eta, self._split(aux)[0]) + apart

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (zero, between, _), y = self._chances(eta, aux), observed.y
        inside = zero + between * BETWEEN.cdf(Observations(y), eta, self._split(aux)[0])
        return np.where(y < 0, 0.0, np.where(y >= 1, 1.0, inside))

    def cdf_ends(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        lower, upper = super().cdf_ends(observed, eta, aux)
        return np.where(observed.y == 1, 1 - self._chances(eta, aux)[2], lower), upper

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        (zero, _, one), share = self._chances(eta, aux), BETWEEN.sample(rng, eta, self._split(aux)[0])
        place = rng.random(share.shape)
        return np.where(place < zero, 0.0, np.where(place >= 1 - one, 1.0, share))

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        def logp(y: Any, eta: Any, own: dict[str, Any], rows: Observations) -> Any:
            math, (lower, upper) = pm.math, self.derived_parameters(own, pm.math).values()
            share = math.switch((y > 0) & (y < 1), y, 0.5)
            between = log_density_of(pm, BETWEEN, share, eta, {"phi": own["phi"]}, rows) + math.log1mexp(lower - upper)
            between -= math.log1pexp(lower - eta) + math.log1pexp(eta - upper)
            ends = -math.log1pexp(math.switch(y > 0, upper - eta, eta - lower))
            return math.switch(math.eq(y, share), between, ends)

        return custom_distribution(pm, self, logp, eta, own, observed)


def _between(y: Array) -> tuple[Array, Observations]:
    """Which shares are not ends, and the shares with a harmless one in place of each end."""
    between = (y > 0) & (y < 1)
    return between, Observations(np.where(between, y, 0.5))
