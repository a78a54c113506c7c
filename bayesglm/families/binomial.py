from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.base import UNLIMITED
from bayesglm.families.exponential_family import ExponentialFamily, formulas
from bayesglm.families.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, expit, scaled, softplus, summed_logs

LOGIT_THIRD_DERIVATIVE = 1 / (6 * np.sqrt(3))
PROBIT_THIRD_DERIVATIVE = 0.3  # |(log Φ)‴| peaks at 0.2957, near η = 1


@dataclass(frozen=True, repr=False)
class Binomial(ExponentialFamily):
    """Successes out of trials. In exponential-family form y is their share, and φ is 1/trials.

    Examples
    --------
    >>> data = bg.datasets.germination()
    >>> fit = bg.fit("cbind(sprouted, sown - sprouted) ~ temperature", data, "binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'temperature']
    """

    name = "binomial"
    support = "binary"
    links = (LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY)
    has_trials = True
    formulas = formulas(
        theta=r"\log\frac{\mu}{1-\mu}",
        b=r"\log(1 + e^\theta)",
        c=r"\log\binom{m}{my}",
        mean=r"\frac{1}{1 + e^{-\theta}}",
        variance=r"\mu(1-\mu)/m",
    ) | {r"a(\phi)": r"\phi = 1/m"}

    def b(self, theta: ArrayLike) -> Array:
        return softplus(self.T(theta))

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.normaliser(Observations(self.T(y), trials=1 / self.a(phi)), np.zeros(0))

    def theta(self, mu: ArrayLike) -> Array:
        return LOGIT(mu)

    def mean(self, theta: ArrayLike) -> Array:
        return expit(self.T(theta))

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.a(phi) * LOGIT.slope(self.T(theta))

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        if len(levels) not in (0, 2):
            advice = "Use family='categorical' or 'ordinal'; for cbind(), 'multinomial'."
            advice = advice if len(levels) > 2 else "Code it as 0 and 1."
            raise BayesGLMError(
                f"The {self.name} family needs two classes, but the response '{response}' has {len(levels)} "
                f"({listing(levels, 5)}). {advice}"
            )
        return replace(self, levels=levels or (0, 1))

    @property
    def limits(self) -> tuple[float, float]:
        return UNLIMITED if self.link.is_cdf else (-np.inf, 0.0) if self.link == LOG else (0.0, 1.0)

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        if values.ndim == 2:
            self._require(response, values, (values < 0) | (values != np.floor(values)), "whole counts of zero or more")
            trials = values.sum(axis=0)
            return Observations(values[0] / np.maximum(trials, 1), trials, weights, frequency)
        if weights is not None and ((values > 0) & (values < 1)).any():
            # R's other notation: a share, with the trials as weights.
            successes = np.round(values * weights)
            invalid = (np.abs(values * weights - successes) > 1e-3) | (weights % 1 != 0) | (values < 0) | (values > 1)
            self._require(response, values, invalid, "shares that are whole numbers of successes out of the weights")
            return Observations(successes / np.maximum(weights, 1), weights, None, frequency)
        requirement = "cbind(successes, failures), shares with the trials as weights, two labels, or 0 and 1"
        self._require(response, values, (values != 0) & (values != 1), requirement)
        return Observations(values, None, weights, frequency)

    def unit_variance(self, mu: Array, aux: Array) -> Array:
        return mu * (1 - mu)

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        if self.link.symmetric and not (y * (1 - y)).any():
            return self.link.log_mean((2 * y - 1) * eta)
        return y * self.link.log_mean(eta) + (1 - y) * self.link.log_complement(eta)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        # Each shortcut holds while the probabilities stay above e⁻⁸⁰, which is near the limit of single precision.
        y, mass = observed.y, observed.mass
        if self.link == LOGIT and eta.max(initial=0) < 80:
            linear = eta @ observed.weighted_y
            return linear - summed_logs(np.add(np.exp(eta, out=eta), 1, out=eta), mass)
        if self.link == PROBIT and not (y * (1 - y)).any() and np.abs(eta).max(initial=0) < 12:
            return summed_logs(special.ndtr(np.multiply(eta, 2 * y - 1, out=eta), out=eta), mass)
        if self.link == CLOGLOG and np.abs(eta).max(initial=0) < 80:
            rates, hits = np.exp(eta, out=eta), np.flatnonzero(y)
            weights = None if mass is None and (y[hits] == 1).all() else observed.weighted_y[hits]
            return summed_logs(-np.expm1(-rates.take(hits, axis=-1)), weights) - rates @ scaled(1 - y, mass)
        return super().kernel_sum(observed, eta, aux)

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        if self.link == LOGIT:
            return y - expit(eta)
        success, failure = self.link.hazards(eta)
        return y * success - (1 - y) * failure

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        if self.link == LOGIT:
            return self.link.slope(eta)
        success, failure = self.link.hazards(eta) if expected else self.link.curvatures(eta)
        return success * failure if expected else y * success + (1 - y) * failure

    def third_derivative_bound(self, y: Array, eta: Array) -> tuple[Array, float] | None:
        if self.link == LOGIT:
            # |kernel‴| = μ(1 − μ)|1 − 2μ|, and log μ(1 − μ) has a slope of at most 1.
            return np.minimum(self.link.slope(eta), LOGIT_THIRD_DERIVATIVE), 1.0
        if self.link == CLOGLOG:
            # With t = exp(η) and h = t/(eᵗ − 1), (log μ)‴ = t·(h′ + t·h″), whose two terms are opposite and below ½.
            return (1 - y / 2) * np.exp(eta), 1.0
        return (np.full_like(eta, PROBIT_THIRD_DERIVATIVE), 0.0) if self.link == PROBIT else None

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        if observed.trials is None:
            return np.zeros_like(observed.y)
        successes, trials = observed.y * observed.trials, observed.trials
        return scaled(-np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1), observed.weights)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return special.xlogy(y, y) + special.xlogy(1 - y, 1 - y) if (y * (1 - y)).any() else np.zeros_like(y)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return self.link(average if 0 < average < 1 else (average * mass + 0.5) / (mass + 1)), np.zeros(0)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        trials = np.ones(1) if observed.trials is None else observed.trials
        successes = np.floor(observed.y * trials + 1e-9)
        below = special.bdtr(np.clip(successes, 0, trials), trials.astype(np.int64), self.expectation(eta, aux))
        return np.where(successes < 0, 0.0, below)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        mu = self.expectation(eta, aux)
        if precision is None:
            return np.where(np.isnan(mu), mu, rng.random(mu.shape) < mu)
        return np.where(np.isnan(mu), mu, rng.binomial(precision.astype(np.int64), np.nan_to_num(mu)) / precision)

    def _pymc_probability(self, pm: Any, eta: Any) -> dict[str, Any]:
        if self.link.is_cdf:
            return {"logit_p": self.link.symbolic_log_odds(eta, pm)}
        return {"p": self.link.symbolic_mean(eta, pm.math)}

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        if observed.trials is None:
            return pm.Bernoulli, self._pymc_probability(pm, eta)
        return pm.Binomial, {"n": observed.trials.astype(np.int64), **self._pymc_probability(pm, eta)}


def several_trials(observed: Observations) -> tuple[Array, str]:
    """As `Family.informative`: a single trial cannot show how a family differs from the binomial."""
    return scaled(np.ones(len(observed.y)), observed.trials) > 1, (
        "several trials in some rows. Write the response as cbind(successes, failures), or as a share with the trials "
        "as weights; or use family='bernoulli'"
    )
