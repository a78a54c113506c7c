"""The canonical link that a cumulant implies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.families.expression import Expression
from bayesglm.families.links import Link
from bayesglm.numerics import Array

SIZES = np.geomspace(1e-30, 1e30, 600)
THETAS = np.concatenate([-SIZES[::-1], [0], SIZES])


@dataclass(frozen=True, repr=False)
class Canonical(Link):
    """η = θ: the inverse of b′."""

    cumulant: Expression
    unitless = False

    @cached_property
    def derivatives(self) -> list[Expression]:
        found = [self.cumulant]
        for _ in range(3):
            found.append(found[-1].derivative())
        return found

    def _is_invalid(self, theta: Array) -> Array:
        return np.isnan(self.cumulant(theta)) | (self.slope(theta) < 0)

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The interval of θ on which b is defined and convex. A formula such as −1/θ has values beyond it too."""
        invalid = self._is_invalid(THETAS)
        runs, curved = np.cumsum(invalid), ~invalid & (self.slope(THETAS) > 0)
        if curved.sum() < 2:
            raise BayesGLMError("A cumulant must be convex, but b″(θ) is nowhere positive.")
        inside = np.flatnonzero((runs == np.bincount(runs[curved]).argmax()) & ~invalid)
        low = self._edge(*THETAS[[inside[0], inside[0] - 1]]) if inside[0] else -np.inf
        return low, self._edge(*THETAS[[inside[-1], inside[-1] + 1]]) if inside[-1] + 1 < len(THETAS) else np.inf

    def _edge(self, inside: Array, outside: Array) -> float:
        for _ in range(52):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if self._is_invalid(middle) else (middle, outside)
        return float(inside)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.domain).any())

    def within_domain(self, theta: Array) -> Array:
        """θ, or NaN."""
        low, high = self.domain
        return np.where((theta > low) & (theta < high), theta, np.nan) if self.bounded else theta

    @property
    def probes(self) -> Array:
        """Two ordinary values of θ."""
        low, high = self.domain
        margin = min((high - low) / 3, 1.0)
        return np.clip(0, low + margin, high - margin) + np.array([-0.5, 0.5]) * margin

    @cached_property
    def grid(self) -> tuple[Array, Array]:
        """Values of θ across the domain, and the means there."""
        theta = np.unique(np.concatenate([THETAS, *(edge * (1 - SIZES[SIZES < 1]) for edge in self.domain)]))
        mu = self.mean(theta)
        usable = np.isfinite(mu) & (self.slope(theta) > 0)
        return theta[usable], mu[usable]

    def predictor(self, mu: Array) -> Array:
        theta, means = self.grid
        cell = np.clip(np.searchsorted(means, mu), 1, len(theta) - 1)
        low, high = theta[cell - 1], theta[cell]
        for _ in range(52):
            middle = (low + high) / 2
            below = self.derivatives[1](middle) < mu
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.where(np.isnan(mu), np.nan, (low + high) / 2)

    def mean(self, eta: Array) -> Array:
        return self.derivatives[1](self.within_domain(eta))

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return self.derivatives[1].symbolic(eta)

    def slope(self, eta: Array) -> Array:
        return self.derivatives[2](eta)

    def log_slope(self, eta: Array) -> Array:
        return np.log(self.slope(eta))

    def bend(self, eta: Array) -> Array:
        return self.derivatives[3](eta) / self.slope(eta)
