from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.families.base import POSITIVE, UNLIMITED
from bayesglm.families.binomial import LOGIT_THIRD_DERIVATIVE
from bayesglm.families.exponential_family import ExponentialFamily, formulas
from bayesglm.families.links import IDENTITY, LOG, LOGIT, SQRT
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.families.poisson import poisson_draws
from bayesglm.numerics import (
    MIN_LOG,
    Array,
    log1p,
    log_rising_slope,
    safe_for_exp,
    scaled,
    softplus,
    stirling_error,
    weighted_sum,
)

LARGE_COUNT = 1e4
"""Above it, y·log(1/y + 1/r) moves from the normaliser to the kernel, where it cancels in closed form. Otherwise
both parts are of the size of y·log y, and their sum loses its digits."""


@dataclass(frozen=True, repr=False)
class NegativeBinomial(ExponentialFamily):
    """Counts of variance μ + μ²/r. The size r is reported as `theta`, as in R, and aux is log(1/r).

    It is an exponential family only for a known size, so its mathematics takes `size`.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ hours", data, "negative_binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'theta']
    """

    name = "negative_binomial"
    support = "counts"
    links = (LOG, IDENTITY, SQRT)
    parameters = (Parameter("theta", power=-1, prior_on_root=True, limit="poisson"),)
    canonical = False
    min_log_tail = MIN_LOG
    formulas = formulas(
        theta=r"\log\frac{\mu}{\mu + r}",
        b=r"-r\log(1 - e^\theta)",
        c=r"\log\frac{\Gamma(y + r)}{\Gamma(r)\,y!}",
        mean=r"\frac{r e^\theta}{1 - e^\theta}",
        variance=r"\mu + \mu^2/r",
    )

    def theta(self, mu: ArrayLike, *, size: float = 1.0) -> Array:
        return -np.log1p(size / self.T(mu))

    def canonical_link(self, mu: ArrayLike, *, size: float = 1.0) -> Array:
        return self.theta(mu, size=size)

    def b(self, theta: ArrayLike, *, size: float = 1.0) -> Array:
        return -size * np.log(-np.expm1(self.T(theta)))

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0, *, size: float = 1.0) -> Array:
        return -np.log(self.T(y) + size) - special.betaln(size, self.T(y) + 1)

    def mean(self, theta: ArrayLike, *, size: float = 1.0) -> Array:
        return size / np.expm1(-self.T(theta))

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0, *, size: float = 1.0) -> Array:
        return self.unit_variance(self.mean(theta, size=size), -np.log(size))

    @property
    def limits(self) -> tuple[float, float]:
        return UNLIMITED if self.link == LOG else POSITIVE

    def unit_variance(self, mu: Array, aux: Array) -> Array:
        return mu + mu * mu * np.exp(aux)

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        size, log_mean = np.exp(-aux), self.link.log_mean(eta)
        excess = log1p(self.expectation(eta, aux) / size)
        if not y.any():  # as for the chance of a zero
            return -size * excess + np.zeros(y.shape, excess.dtype)
        each = log_mean - excess
        if (large := y > LARGE_COUNT).any():
            each = np.where(large, np.log1p(size / np.maximum(y, 1)) - softplus(-aux - log_mean), each)
        return y * each - size * excess

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link != LOG or observed.y.max(initial=0) > LARGE_COUNT:
            return super().kernel_sum(observed, eta, aux)
        eta = safe_for_exp(eta, aux)
        eta += aux.astype(eta.dtype, copy=False)
        excess = np.exp(eta)
        # The quicker log(1 + x) rounds, and the size multiplies its error.
        plain = aux.min() > (-9 if eta.dtype == np.float64 else -2)
        excess = np.log(np.add(excess, 1, out=excess), out=excess) if plain else log1p(excess)
        # Most of η cancels row by row, which keeps the sums small enough for single precision.
        eta -= excess
        weighted, aux = observed.weighted_y, aux[..., 0]
        return eta @ weighted - aux * weighted.sum(dtype=float) - np.exp(-aux) * weighted_sum(excess, observed.mass)

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        mu = self.expectation(eta, aux)
        return (y - mu) / (1 + mu * np.exp(aux)) * (self.link.slope(eta) / mu if self.constrained else 1.0)

    def aux_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return weighted_sum(self.row_aux_score(observed.y, eta, aux), observed.mass)

    def row_aux_score(self, y: Array, eta: Array, aux: Array) -> Array:
        size, mu = np.exp(-aux), self.expectation(eta, aux)
        each = size * np.log1p(mu / size)
        pull = (y + size) * mu
        if (large := y > LARGE_COUNT).any():
            pull = np.where(large, size * (mu + y * (mu - y) / (y + size)), pull)
        return (each - pull / (size + mu))[..., None, :]

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        size, mu, y = np.exp(-aux), self.expectation(eta, aux), observed.y
        distinct, rows = np.unique(y, return_inverse=True) if aux.shape[-1] == 1 else (y, slice(None))
        of_size = log_rising_slope(size, distinct)[..., rows] - np.log1p(mu / size) + (mu - y) / (size + mu)
        return [self.predictor_slope(observed, eta, aux), scaled(-size * of_size, observed.weights)]

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        if self.link == LOG:  # a heavy tail lets a far row's mean grow until its square overflows
            size, share = np.exp(-aux), special.expit(eta + aux)
            return size * share if expected else (y + size) * share * special.expit(-eta - aux)
        mu, slope = self.expectation(eta, aux), self.link.slope(eta)
        variance = self.unit_variance(mu, aux)
        drift = 0 if expected else (y - mu) * (self.link.bend(eta) - slope * (1 + 2 * mu * np.exp(aux)) / variance)
        return slope / variance * (slope - drift)

    @property
    def bounded_contrasts(self) -> Array:
        return np.array([[1.0, 0.0], [1.0, 1.0]])

    def cubic_bound(self, y: Array, eta: Array, aux: Array, reach: Array, radius: float) -> Array | None:
        if self.link != LOG:
            return None
        # With t = η + aux, the kernel is y·η − y·softplus(t) − exp(η)·h(t), where h(t) = ∫₀¹ expit(−t − log s) ds.
        # Each of expit's first three derivatives is at most expit(x)·expit(−x), so each of h's is at most expit(t)·h.
        (of_eta, of_t), t = reach, eta + aux
        share, nearest = special.expit(t + radius * of_t), np.maximum(np.abs(t) - radius * of_t, 0)
        height = np.exp(radius * (of_eta + share * of_t) - aux) * softplus(t)
        counted = y * np.minimum(LOGIT.slope(nearest), LOGIT_THIRD_DERIVATIVE) * of_t**3
        bound = counted + height * ((1 - share) * of_eta**3 + share * (of_eta + of_t) ** 3)
        return np.where(y > LARGE_COUNT, np.inf, bound)

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        if not observed.y.any():
            return np.zeros((*aux.shape[:-1], len(observed.y)))
        # log(Γ(y + r) / (Γ(r)·rʸ·y!)), in a form that keeps its digits as r grows without bound.
        y, rows = np.unique(observed.y, return_inverse=True) if aux.shape[-1] == 1 else (observed.y, slice(None))
        size = np.exp(-aux)
        large, safe = y > LARGE_COUNT, np.maximum(y, 1)
        rising = (np.where(large, 0, y) + size - 0.5) * np.log1p(y / size)
        rising = rising + stirling_error(y + size) - stirling_error(size)
        factorial = np.where(large, np.log(2 * np.pi * safe) / 2 + stirling_error(safe), special.gammaln(y + 1) + y)
        return scaled((rising - factorial)[..., rows], observed.weights)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        small = np.where(y > LARGE_COUNT, 0, y)
        return small * np.log(np.maximum(y, 1)) - (small + np.exp(-aux)) * np.log1p(y * np.exp(aux))

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return self.link(average if average > 0 else 0.5 / (mass + 1)), np.zeros(1)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return float(np.sqrt(variance) / mean)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        size, mu = np.exp(-aux), self.expectation(eta, aux)
        below = special.betainc(size, np.maximum(np.floor(observed.y), 0) + 1, size / (size + mu))
        return np.where(observed.y < 0, 0.0, below)

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        size, mu = np.exp(-aux), self.expectation(eta, aux)
        if upper and not observed.y.any():  # truncation at zero, by far the commonest
            return np.log(-np.expm1(-size * np.log1p(mu / size)))
        return np.log((special.betainc if upper else special.betaincc)(observed.y + 1, size, mu / (size + mu)))

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        if not upper:
            return super().symbolic_log_tail(pm, distribution, given, y, upper=upper)
        return pm.math.log(pm.math.betainc(y + 1, given["alpha"], given["mu"] / (given["alpha"] + given["mu"])))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        size = np.exp(-aux)
        return poisson_draws(rng, self.expectation(eta, aux) * rng.standard_gamma(size, eta.shape) / size)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        arguments = {"mu": self.link.symbolic_mean(eta, pm.math), "alpha": own["theta"]}
        return pm.NegativeBinomial, arguments
