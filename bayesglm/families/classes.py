"""What the families of several classes share. Their natural parameters are log odds against the first class."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.exponential_family import ExponentialFamily, formulas
from bayesglm.numerics import Array

MAX_CLASSES = 200


def with_reference(theta: Array, axis: int) -> Array:
    return np.insert(theta, 0, 0.0, axis=axis)


def draw_classes(rng: np.random.Generator, probabilities: Array) -> Array:
    """Class numbers from probabilities shaped (..., classes, rows)."""
    cumulative = np.cumsum(probabilities[..., :-1, :], axis=-2)
    return (cumulative < rng.random(cumulative[..., :1, :].shape)).sum(axis=-2)


@dataclass(frozen=True, repr=False)
class Classes(ExponentialFamily):
    """In the mathematics, the last axis runs over the classes after the first."""

    support = "classes"
    formulas = formulas(
        theta=r"\log(\mu_k / \mu_1),\quad k = 2, \dots, K",
        b=r"\log\left(1 + \textstyle\sum_k e^{\theta_k}\right)",
        c="0",
        mean=r"e^{\theta_k - b(\theta)}",
        variance=r"\operatorname{diag}\mu - \mu\mu^\top",
    ) | {"T(y)": r"([y = 2], \dots, [y = K])"}

    def b(self, theta: ArrayLike) -> Array:
        return special.logsumexp(with_reference(np.asarray(theta, dtype=float), -1), axis=-1)

    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        """Of the shares y out of 1/φ trials."""
        trials, shares = 1 / self.a(phi), self.T(y)
        counts = np.concatenate([1 - shares.sum(axis=-1, keepdims=True), shares], axis=-1) * trials[..., None]
        return special.gammaln(trials + 1) - special.gammaln(counts + 1).sum(axis=-1)

    def T(self, y: ArrayLike) -> Array:
        """Of indicators, or shares, of all K classes."""
        return np.asarray(y, dtype=float)[..., 1:]

    def theta(self, mu: ArrayLike) -> Array:
        mu = np.asarray(mu, dtype=float)
        return np.log(mu) - np.log1p(-mu.sum(axis=-1, keepdims=True))

    def mean(self, theta: ArrayLike) -> Array:
        return np.exp(np.asarray(theta) - self.b(theta)[..., None])

    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        mu = self.mean(theta)
        return self.a(phi) * mu[..., None] * (np.eye(mu.shape[-1]) - mu[..., None, :])

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        if not 2 <= len(levels) <= MAX_CLASSES:
            raise BayesGLMError(
                f"The {self.name} family needs from 2 to {MAX_CLASSES} classes, but the response '{response}' has "
                f"{len(levels):,} ({listing(levels, 4)})."
            )
        return replace(self, levels=levels)

    def unit_variance(self, mu: Array, aux: Array) -> Array:
        return mu * (1 - mu)

    def _require_one_column(self, response: str, values: Array) -> None:
        if values.ndim == 2:
            raise BayesGLMError(f"The {self.name} family takes one column. For '{response}', use family='multinomial'.")

    def _indicators(self, codes: Array) -> Array:
        return (codes[..., None, :] == np.arange(len(self.levels))[:, None]).astype(float)
