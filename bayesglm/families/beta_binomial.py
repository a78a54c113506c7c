from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesglm.families.beta import Beta, shapes
from bayesglm.families.binomial import Binomial, several_trials
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.families.saturation import SaturatedBySearch
from bayesglm.numerics import Array, expit, log_rising, log_rising_slope, scaled

MAX_TERMS = 100
"""With more successes and more failures than this, the cdf is an integral in place of a sum."""
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


@dataclass(frozen=True, repr=False)
class BetaBinomial(SaturatedBySearch):
    """Successes out of trials, whose chance differs by row as a beta of mean μ and precision φ.

    Examples
    --------
    >>> data = bg.datasets.meadows()
    >>> fit = bg.fit("cbind(flowering, plants - flowering) ~ rain", data, "beta_binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'rain', 'phi']
    """

    name = "beta_binomial"
    support = "binary"
    links = Beta.links
    parameters = (Parameter("phi", power=-1, typical=10, prior_on_root=True, limit="binomial"),)
    has_trials = True

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        return replace(self, levels=Binomial().with_levels(levels, response).levels)

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        return Binomial().observe(response, values, weights, frequency)

    def informative(self, observed: Observations) -> tuple[Array, str]:
        return several_trials(observed)

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (a, b), (hits, trials) = shapes(self.link, eta, aux), _counts(observed)
        found = log_rising(a, hits) + log_rising(b, trials - hits) - log_rising(np.exp(-aux), trials)
        return scaled(found, observed.weights) + Binomial().normaliser(observed, aux)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.slopes(observed, eta, aux)[0]

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        (a, b), (hits, trials), phi = shapes(self.link, eta, aux), _counts(observed), np.exp(-aux)
        of_a, of_b = log_rising_slope(a, hits), log_rising_slope(b, trials - hits)
        found = (of_a - of_b) * phi * self.link.slope(eta), phi * log_rising_slope(phi, trials) - a * of_a - b * of_b
        return [scaled(slope, observed.weights) for slope in found]

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        if not expected:
            return super().weighted_information(observed, eta, aux)
        return Binomial(chosen_link=self.link).weighted_information(observed, eta, aux, expected=True) / _inflation(
            observed, aux
        )

    def main_information(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.weighted_information(replace(observed, frequency=None), eta, aux, expected=True)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return Binomial(chosen_link=self.link).start(average, mass)[0], np.array([self.parameters[0].start])

    def response_variance(self, mu: Array, phi: Array) -> Array:
        return mu * (1 - mu)

    def row_variance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.variance_at(eta, aux) * _inflation(observed, aux)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        trials = _counts(observed)[1]
        hits, trials, a, b = np.broadcast_arrays(
            np.floor(observed.y * trials + 1e-9), trials, *shapes(self.link, eta, aux)
        )
        found, misses = (hits >= 0).astype(float), trials - hits - 1
        inside = (hits >= 0) & (misses >= 0)
        summed = inside & (np.minimum(hits, misses) <= MAX_TERMS)
        at = summed & (hits <= misses)
        found[at] = _summed(hits[at], trials[at], a[at], b[at])
        at = summed & (hits > misses)
        found[at] = 1 - _summed(misses[at], trials[at], b[at], a[at])
        at = inside & ~summed
        found[at] = _integrated(hits[at], trials[at], a[at], b[at])
        return np.clip(found, 0, 1)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        trials = np.ones(1) if precision is None else precision
        return rng.binomial(trials.astype(np.int64), Beta(chosen_link=self.link).sample(rng, eta, aux)) / trials

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        _, arguments = Beta(chosen_link=self.link).pymc(pm, eta, own, observed)
        return pm.BetaBinomial, {"n": 1 if observed.trials is None else observed.trials.astype(np.int64), **arguments}


def _counts(observed: Observations) -> tuple[Array, Array]:
    """Successes and trials."""
    trials = np.ones(1) if observed.trials is None else observed.trials
    return observed.y * trials, trials


def _inflation(observed: Observations, aux: Array) -> Array:
    """The variance over the binomial's."""
    return 1 + (0 if observed.trials is None else np.maximum(observed.trials - 1, 0)) * expit(aux)


def _summed(hits: Array, trials: Array, a: Array, b: Array) -> Array:
    """P(successes ≤ hits), with each probability from the one before."""
    log_chance = log_rising(b, trials) - log_rising(a + b, trials)
    total, rows = np.exp(log_chance), np.arange(len(hits))
    for k in range(int(hits.max(initial=0))):
        rows, log_chance = rows[more := hits[rows] > k], log_chance[more]
        left = trials[rows] - k
        log_chance += np.log(left * (a[rows] + k) / ((k + 1) * (b[rows] + (left - 1))))
        total[rows] += np.exp(log_chance)
    return total


def _integrated(hits: Array, trials: Array, a: Array, b: Array) -> Array:
    """P(successes ≤ hits) is the chance that the row's beta lies below a Beta(hits + 1, trials − hits).

    That is the mean of the wider one's cdf over the narrower, whose log odds are all but normal.
    """
    own, other = np.array([a, b]), np.array([hits + 1, trials - hits])
    swapped = (1 / own).sum(axis=0) < (1 / other).sum(axis=0)
    narrow, wide = np.where(swapped, own, other), np.where(swapped, other, own)
    centre, sd = np.log(narrow[0] / narrow[1]), np.sqrt((1 / narrow).sum(axis=0))
    total, mass = np.zeros((2, len(hits)))
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        rise = narrow[0] * sd * node - narrow.sum(axis=0) * np.log1p(expit(centre) * np.expm1(sd * node))
        mass += (height := weight * np.exp(rise + node**2 / 2))
        total += height * special.betainc(*wide, expit(centre + sd * node))
    return np.where(swapped, 1 - total / mass, total / mass)
