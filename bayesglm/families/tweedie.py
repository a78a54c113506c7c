"""The compound Poisson-gamma distribution: a Poisson number of gamma amounts, added up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.families.exponential_family import formulas
from bayesglm.families.links import LOG
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import PHI
from bayesglm.families.poisson import poisson_draws
from bayesglm.families.power import PowerVariance, links_from
from bayesglm.numerics import Array, weighted_sum

# The series' terms form a smooth bell. Where it is wide, every k-th term times k gives its sum to rounding error.
TERMS = 48
STRIDES_IN_AN_SD = 1.5


def _stride(sd: Any, xp: Any) -> Any:
    return xp.maximum(sd / STRIDES_IN_AN_SD // 1, 1)


@dataclass(frozen=True, repr=False)
class Tweedie(PowerVariance):
    """Amounts with exact zeros, of variance φ·μᵖ for a given power 1 < p < 2."""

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

    @property
    def _amount_shape(self) -> float:
        return (2 - self.p) / (self.p - 1)

    def _parts(self, mu: Any, phi: Any) -> tuple[Any, Any]:
        """The Poisson rate, and the amounts' scale."""
        return mu ** (2 - self.p) / (phi * (2 - self.p)), phi * (self.p - 1) * mu ** (self.p - 1)

    def _kernel(self, y: Any, log_mu: Any, xp: Any) -> Any:
        return y * xp.exp((1 - self.p) * log_mu) / (1 - self.p) - xp.exp((2 - self.p) * log_mu) / (2 - self.p)

    def _log_series(self, y: Any, phi: Any, xp: Any, log_divisors: Any) -> Any:
        """c(y, φ), in NumPy or PyTensor."""
        p, alpha, positive = self.p, self._amount_shape, xp.where(y > 0, y, 1.0)
        log_z = alpha * xp.log(positive / (p - 1)) - (1 + alpha) * xp.log(phi) - np.log(2 - p)
        peak = xp.exp((log_z - alpha * np.log(alpha)) / (1 + alpha))
        stride = _stride(xp.sqrt(peak / (1 + alpha)), xp)
        first = xp.maximum(peak // 1 - (TERMS // 2 - 3) * stride, 1)
        j = first[..., None] + stride[..., None] * np.arange(TERMS)
        terms = j * log_z[..., None] - log_divisors(j)
        top = terms.max(axis=-1)
        return xp.where(y > 0, top + xp.log(xp.exp(terms - top[..., None]).sum(axis=-1) * stride / positive), 0.0)

    def _log_divisors(self, j: Any, gammaln: Any = special.gammaln) -> Any:
        return gammaln(j + 1) + gammaln(j * self._amount_shape)

    def _tabled_divisors(self, j: Array) -> Array:
        """Rows share their few whole values of j, and log Γ is most of the series' cost."""
        if not (most := j[..., -1].max(initial=0)) < j.size / 2:
            return self._log_divisors(j)
        return self._log_divisors(np.arange(most + 1))[j.astype(np.intp)]

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return self._kernel(y, np.log(self.expectation(eta, aux)) if self.constrained else eta, np)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if self.link != LOG:
            return super().kernel_sum(observed, eta, aux)
        linear = np.exp((1 - self.p) * eta) @ observed.weighted_y / (1 - self.p)
        eta *= 2 - self.p
        return linear - weighted_sum(np.exp(eta, out=eta), observed.mass) / (2 - self.p)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return y ** (2 - self.p) / ((1 - self.p) * (2 - self.p))

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        y, phi = np.broadcast_arrays(observed.y, self.row_dispersion(observed.weights, aux))
        result, positive = np.zeros(y.shape), y > 0
        pieces = 1 + int(positive.sum()) // 2048
        chunks = zip(np.array_split(y[positive], pieces), np.array_split(phi[positive], pieces), strict=True)
        result[positive] = np.concatenate([self._log_series(*chunk, np, self._tabled_divisors) for chunk in chunks])
        return result

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        rate, scale = self._parts(self.expectation(eta, aux), self.row_dispersion(observed.weights, aux))
        # Each term is a Poisson probability times a gamma cdf, which changes faster in j when p is near 1.
        stride = _stride(np.sqrt(rate / (1 + self._amount_shape)), np)
        reach = 8 * np.sqrt(rate) + 8
        first, ratio = np.maximum((rate - reach) // 1, 1), np.maximum(observed.y, 0) / scale
        total = np.exp(-rate) + np.zeros_like(ratio)
        for step in range(1 + int(np.nanmax((rate + reach - first) / stride, initial=0))):
            j = first + step * stride
            chance = stride * np.exp(j * np.log(rate) - rate - special.gammaln(j + 1))
            total += chance * special.gammainc(j * self._amount_shape, ratio)
        return np.where(observed.y < 0, 0.0, np.minimum(total, 1))

    def _draw(self, rng: np.random.Generator, mu: Array, phi: Array) -> Array:
        rate, scale = self._parts(mu, phi)
        return scale * rng.standard_gamma(poisson_draws(rng, rate) * self._amount_shape)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return self._draw(rng, self.expectation(eta, aux), self.row_dispersion(precision, aux))

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        import pytensor.tensor as pt

        def logp(y: Any, mu: Any, phi: Any) -> Any:
            return self._kernel(y, pt.log(mu), pt) / phi + self._log_series(
                y, phi, pt, lambda j: self._log_divisors(j, pt.gammaln)
            )

        def random(mu: Array, phi: Array, rng: np.random.Generator, size: Any = None) -> Array:
            return self._draw(rng, np.broadcast_to(mu, size or np.shape(mu)), phi)

        def tweedie(name: str, mu: Any, phi: Any, **options: Any) -> Any:
            return pm.CustomDist(name, mu, phi, logp=logp, random=random, class_name="Tweedie", **options)

        phi = own["phi"] if observed.weights is None else own["phi"] / observed.weights
        return tweedie, {"mu": self.link.symbolic_mean(eta, pm.math), "phi": phi}
