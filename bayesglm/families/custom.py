"""A user's own family, derived from its cumulant by PyTensor's differentiation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.base import Auxiliary, Family, Support, formulas
from bayesglm.families.cumulant import Canonical, Expression
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, scaled

SUPPORTS = ("real", "positive", "counts")
GRID_POINTS = 2001
MOST_COUNTS = 200_000


@dataclass(frozen=True, repr=False)
class Custom(Family):
    """Made by `from_cumulant`. Its link is the canonical one, so its coefficients are on the scale of θ."""

    title: str
    natural: Canonical
    base_measure: Expression
    values: Support
    has_dispersion: bool

    name = property(lambda self: self.title)
    support = property(lambda self: self.values)
    links = property(lambda self: (self.natural,))
    dispersed = property(lambda self: self.has_dispersion)
    weights_repeat = property(lambda self: not self.has_dispersion)
    auxiliary = property(lambda self: Auxiliary("phi", 1) if self.has_dispersion else None)

    @property
    def formulas(self) -> dict[str, str]:
        from pytensor import pprint

        def text(expression: Expression) -> str:
            return r"\texttt{" + pprint(expression.output).replace("_", r"\_") + "}"

        b, c = text(self.natural.cumulant), text(self.base_measure)
        return formulas(theta=r"(b')^{-1}(\mu)", b=b, c=c, mean=r"b'(\theta)", variance=r"a(\phi)\,b''(\theta)")

    def b(self, theta: ArrayLike) -> Array:
        return self.natural.cumulant(theta)

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.base_measure(y, phi)

    def theta(self, mu: ArrayLike) -> Array:
        return self.natural(mu)

    def mean(self, theta: ArrayLike) -> Array:
        return self.natural.mean(self.T(theta))

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.a(phi) * self.natural.slope(self.T(theta))

    @property
    def constrained(self) -> bool:
        return bool(np.isnan(self.b(np.linspace(-30, 30, 61))).any())

    def unit_variance(self, mu: Array, aux: Array) -> Array:
        return self.variance(self.theta(mu))

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return y * eta - self.b(eta)

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        return y - self.mean(eta)

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        return self.variance(eta)

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        if self.weights_repeat:
            return scaled(self.c(observed.y), observed.weights)
        return self.c(observed.y, self._phi(observed.weights, aux))

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        distinct, rows = np.unique(y, return_inverse=True)
        return self.kernel(distinct, self.theta(distinct), aux)[rows]

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return self.theta(average), np.zeros(self.aux_size)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return float(np.sqrt(variance / self.variance(self.theta(mean))))

    def _phi(self, weights: Array | None, aux: Array) -> Array:
        return self.dispersion(aux) / (1.0 if weights is None or self.weights_repeat else weights)

    def _tabulate(self, theta: Array, phi: Array) -> tuple[Array, Array]:
        """For each of a few parameter values: a grid over the response, and the cdf on it."""
        mu, sd = self.mean(theta)[:, None], np.sqrt(self.variance(theta, phi))[:, None]
        if self.support == "counts":
            first = np.maximum(np.floor(mu - 12 * sd), 0)
            width = np.nanmax(mu + 30 * sd + 15 - first, initial=1)
            if width > MOST_COUNTS:
                raise BayesGLMError(f"The {self.name} family's counts spread over more than {MOST_COUNTS:,} values.")
            y, stretch = first + np.arange(int(width)), np.ones(1)
        elif self.support == "real":
            y, stretch = mu + sd * np.linspace(-15, 15, GRID_POINTS), np.ones(1)
        else:
            spread = sd / mu
            top, bottom = np.log1p(30 * spread + 10 * spread**2), -10 * spread - 15 * spread**2
            y = stretch = mu * np.exp(bottom + (top - bottom) * np.linspace(0, 1, GRID_POINTS))
        density = np.exp((y * theta[:, None] - self.b(theta)[:, None]) / phi[:, None] + self.c(y, phi[:, None]))
        density = np.nan_to_num(density) * stretch
        cumulative = np.cumsum(density, axis=1) - (0 if self.discrete else density / 2)
        return y, cumulative / density.sum(axis=1, keepdims=True)

    def _look_up(self, at: Array, theta: Array, phi: Array, *, invert: bool) -> Array:
        """The cdf at `at`, or its inverse, by summing the density numerically."""
        shape = np.broadcast_shapes(at.shape, theta.shape, phi.shape)
        at, theta, phi = (np.broadcast_to(array, shape).ravel() for array in (at, theta, phi))
        result = np.empty(at.size)
        for start in range(0, at.size, 256):
            part = slice(start, start + 256)
            y, cdf = self._tabulate(theta[part], phi[part])
            given, wanted = (cdf, y) if invert else (y, cdf)
            rows, passed = np.arange(len(y)), (given <= at[part, None]).sum(axis=1)
            left, right = np.maximum(passed - 1, 0), np.minimum(passed, y.shape[1] - 1)
            if self.discrete:
                result[part] = wanted[rows, right] if invert else wanted[rows, left] * (passed > 0)
            else:
                share = np.nan_to_num((at[part] - given[rows, left]) / (given[rows, right] - given[rows, left]))
                result[part] = wanted[rows, left] + np.clip(share, 0, 1) * (wanted[rows, right] - wanted[rows, left])
        return result.reshape(shape)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self._look_up(observed.y, eta, self._phi(observed.weights, aux), invert=False)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return self._look_up(rng.random(eta.shape), eta, self._phi(precision, aux), invert=True)

    def pymc(self, pm: Any, eta: Any, own: Any, observed: Observations) -> tuple[Any, dict[str, Any]]:
        def logp(y: Any, theta: Any, phi: Any) -> Any:
            return (y * theta - self.natural.cumulant.symbolic(theta)) / phi + self.base_measure.symbolic(y, phi)

        def random(theta: Array, phi: Array, rng: np.random.Generator, size: Any = None) -> Array:
            return self._look_up(rng.random(size or np.shape(theta)), theta, np.asarray(phi), invert=True)

        def distribution(name: str, theta: Any, phi: Any, **options: Any) -> Any:
            return pm.CustomDist(name, theta, phi, logp=logp, random=random, **options)

        phi = own / (1.0 if observed.weights is None else observed.weights) if self.dispersed else 1.0
        return distribution, {"theta": eta, "phi": phi}


def from_cumulant(
    name: str,
    b: Callable[[Any], Any],
    c: Callable[[Any, Any], Any],
    *,
    support: Support,
    dispersion: bool = False,
) -> Family:
    """A family with density exp((y·θ − b(θ))/φ + c(y, φ)).

    `b` and `c` take and return PyTensor expressions. `support` is "real", "positive" or "counts". With
    `dispersion=True` φ is estimated and reported as `phi`; otherwise it is 1.
    """
    import pytensor.tensor as pt

    if support not in SUPPORTS:
        raise BayesGLMError(f"support must be one of {listing(SUPPORTS)}, not {support!r}.")
    theta, y, phi = pt.dscalars("theta", "y", "phi")
    cumulant = Expression([theta], pt.as_tensor(b(theta)))
    base_measure = Expression([y, phi], pt.as_tensor(c(y, phi)).astype("float64"))
    return Custom(name, Canonical("canonical", r"\theta", cumulant), base_measure, support, dispersion)
