"""A user's own family, derived from its cumulant by PyTensor's differentiation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.base import Family, Support
from bayesglm.families.cumulant import Canonical
from bayesglm.families.exponential_family import ExponentialFamily, formulas
from bayesglm.families.expression import Expression
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import PHI
from bayesglm.families.tabulation import CountTable, SmoothTable, widths
from bayesglm.numerics import Array, scaled
from bayesglm.runtime import numerical_work

SUPPORTS = ("real", "positive", "counts")
TABLE_CELLS = 2**16
TOTAL_TOLERANCE = 1e-4


@dataclass(frozen=True, repr=False)
class Custom(ExponentialFamily):
    """Made by `from_cumulant`. Its link is the canonical one, so its coefficients are on the scale of θ."""

    title: str
    natural: Canonical
    base_measure: Expression
    values: Support
    with_phi: bool

    name = property(lambda self: self.title)
    support = property(lambda self: self.values)
    links = property(lambda self: (self.natural,))
    dispersed = property(lambda self: self.with_phi)
    parameters = property(lambda self: (PHI,) * self.with_phi)
    formulas = property(
        lambda self: formulas(
            theta=r"(b')^{-1}(\mu)",
            b=self.natural.cumulant.latex,
            c=self.base_measure.latex,
            mean=r"b'(\theta)",
            variance=r"a(\phi)\,b''(\theta)",
        )
    )

    def b(self, theta: ArrayLike) -> Array:
        return self.natural.cumulant(self.natural.within_domain(self.T(theta)))

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.base_measure(y, phi)

    def theta(self, mu: ArrayLike) -> Array:
        return self.natural(mu)

    def mean(self, theta: ArrayLike) -> Array:
        return self.natural.mean(self.T(theta))

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        return self.a(phi) * self.natural.slope(self.T(theta))

    @property
    def limits(self) -> tuple[float, float]:
        return self.natural.domain

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        observed = super().observe(response, values, weights, frequency)
        self._require(response, values, ~np.isfinite(self.c(values)), "values at which its c(y, φ) is finite")
        return observed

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

    def _tabulate(self, theta: Array, phi: Array) -> CountTable | SmoothTable:
        def density(y: Array) -> Array:
            found = np.exp((y * theta[:, None] - self.b(theta)[:, None]) / phi[:, None] + self.c(y, phi[:, None]))
            return np.where(np.isfinite(found), found, 0)  # a formula may overflow far out in a tail

        mu, sd = self.mean(theta), np.sqrt(self.variance(theta, phi))
        if self.discrete:
            return CountTable.of(density, mu, sd)
        return SmoothTable.of(density, mu, sd, logarithmic=self.support == "positive")

    def require_unit_total(self) -> None:
        """A slip in b or c would otherwise give a wrong φ, likelihood and intervals, with no sign of it."""
        theta, phi = self.natural.probes, np.array([0.3 if self.dispersed else 1.0, 1.0])
        for *at, total in zip(theta, phi, self._tabulate(theta, phi).total, strict=True):
            if not abs(total - 1) < TOTAL_TOLERANCE:
                raise BayesGLMError(
                    f"The {self.name} family's density adds up to {total:.5g}, not 1, at θ = {at[0]:.3g} and "
                    f"φ = {at[1]:g}. Check b, c (with its constants) and support='{self.support}'. A continuous "
                    "density must be smooth over the whole support."
                )

    @numerical_work()
    def _look_up(self, at: Array, theta: Array, phi: Array, *, invert: bool) -> Array:
        """The cdf at `at`, or its inverse, by summing the density numerically."""
        shape = np.broadcast_shapes(at.shape, theta.shape, phi.shape)
        at, theta, phi = (np.broadcast_to(array, shape).ravel() for array in (at, theta, phi))
        mu, sd, result = self.mean(theta), np.sqrt(self.variance(theta, phi)), np.full(at.size, np.nan)
        valid = np.flatnonzero(np.isfinite(mu + sd) & ~np.isnan(at))
        needed = widths(self.support, mu[valid], sd[valid])
        order = np.argsort(needed, kind="stable")  # a table is as wide as its widest row
        cuts = np.flatnonzero(np.diff(np.cumsum(needed[order]) // TABLE_CELLS)) + 1
        for part in np.split(valid[order], cuts) if len(valid) else ():
            table = self._tabulate(theta[part], phi[part])
            result[part] = table.quantile(at[part]) if invert else table.cdf(at[part])
        return result.reshape(shape)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self._look_up(observed.y, eta, self._phi(observed.weights, aux), invert=False)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return self._look_up(rng.random(eta.shape), eta, self._phi(precision, aux), invert=True)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        def logp(y: Any, theta: Any, phi: Any) -> Any:
            (low, high), kernel = self.natural.domain, y * theta - self.natural.cumulant.symbolic(theta)
            inside = (theta > low) & (theta < high)
            return pm.math.switch(inside, kernel / phi + self.base_measure.symbolic(y, phi), -np.inf)

        def random(theta: Array, phi: Array, rng: np.random.Generator, size: Any = None) -> Array:
            return self._look_up(rng.random(size or np.shape(theta)), theta, np.asarray(phi), invert=True)

        def distribution(name: str, theta: Any, phi: Any, **options: Any) -> Any:
            return pm.CustomDist(name, theta, phi, logp=logp, random=random, **options)

        phi = own["phi"] / (1.0 if observed.weights is None else observed.weights) if self.dispersed else 1.0
        return distribution, {"theta": eta, "phi": pm.math.as_tensor(phi, dtype="float64")}


def from_cumulant(
    name: str,
    b: Callable[[Any], Any],
    c: Callable[[Any, Any], Any],
    *,
    support: Support,
    dispersion: bool = False,
) -> Family:
    """A family with density exp((y·θ − b(θ))/φ + c(y, φ)), which must add up to 1.

    Parameters
    ----------
    name
        What to call it.
    b, c
        Functions of θ, and of y and φ, that take and return PyTensor expressions.
    support
        "real", "positive" or "counts".
    dispersion
        Whether φ is estimated, and reported as `phi`. Otherwise it is 1.

    Returns
    -------
    Family
        With the canonical link.

    Examples
    --------
    >>> import pytensor.tensor as pt
    >>> counts = bg.families.from_cumulant("counts", b=pt.exp, c=lambda y, phi: -pt.gammaln(y + 1), support="counts")
    >>> fit = bg.fit("claims ~ age", bg.datasets.insurance(), counts, method="mle")
    """
    import pytensor.tensor as pt

    if not isinstance(name, str) or not name:
        raise BayesGLMError(f"A family's name must be text, such as 'geometric', not {name!r}.")
    if support not in SUPPORTS:
        raise BayesGLMError(f"support must be one of {listing(SUPPORTS)}, not {support!r}.")
    theta, y, phi = pt.dscalars(r"\theta", "y", r"\phi")
    try:
        cumulant = Expression([theta], pt.as_tensor(b(theta)).astype("float64"))
        base_measure = Expression([y, phi], pt.as_tensor(c(y, phi)).astype("float64"))
    except (TypeError, NotImplementedError) as error:
        raise BayesGLMError(
            "b(theta) and c(y, phi) must be functions of those arguments, written with pytensor.tensor "
            f"(pt.exp, pt.gammaln, pt.switch) in place of math, SciPy or `if`. They raised: {error}"
        ) from error
    family = Custom(name, Canonical("canonical", r"\theta", cumulant), base_measure, support, bool(dispersion))
    with numerical_work():
        family.require_unit_total()
    return family
