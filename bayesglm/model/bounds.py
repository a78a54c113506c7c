"""A prior with bounds on some coefficients, and the smooth stand-ins for it that Newton's method can climb."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution

MARGIN = 1e-4
"""Of a coefficient's rough standard error, or of its prior's width if that is less."""
LOOSENESS = 100.0


@dataclass(frozen=True)
class BoundedRows:
    """The prior on each of rows·x. From just within a bound, its smooth forms continue as a parabola."""

    rows: Array
    prior: Distribution
    errors: Array
    """Each one's standard error, very roughly."""
    pins: Array | None = None
    """In the search for a mode: the bound that each is held at, or NaN."""
    barrier: bool = False
    """Whether the density is multiplied by the distance to each bound. Its mode and curvature are then near the
    posterior's mean and precision, even if that is piled against the bound."""

    @cached_property
    def _width(self) -> float:
        return float(np.ptp(self.prior.quantile(np.array([0.25, 0.75]))))

    @cached_property
    def margins(self) -> Array:
        return MARGIN * np.minimum(self.errors, self._width)

    def _terms(self, x: Array) -> tuple[Array, Array, Array]:
        """The log density, its slope and its curvature, in each of rows·x."""
        t, (low, high), prior = x @ self.rows.T, self.prior.support, self.prior
        at = np.clip(t, low + self.margins, high - self.margins)
        value, slope, curvature = prior.log_density(at), prior.gradient(at), prior.curvature(at)
        for bound in (bound for bound in (low, high) if self.barrier and np.isfinite(bound)):
            gap = at - bound
            value, slope, curvature = value + np.log(np.abs(gap)), slope + 1 / gap, curvature + gap**-2
        beyond = t - at
        curvature = curvature + (beyond != 0) * (LOOSENESS * np.maximum(self.errors, self._width)) ** -2
        value, slope = value + (slope - curvature * beyond / 2) * beyond, slope - curvature * beyond
        if self.pins is not None:
            stiffness, gap = np.isfinite(self.pins) / self.margins**2, np.nan_to_num(t - self.pins)
            value, slope, curvature = value - stiffness * gap**2 / 2, slope - stiffness * gap, curvature + stiffness
        return value, slope, curvature

    def value(self, x: Array) -> Array:
        smooth = self.barrier or self.pins is not None
        return (self._terms(x)[0] if smooth else self.prior.logpdf(x @ self.rows.T)).sum(axis=-1)

    def gradient(self, x: Array) -> Array:
        return self._terms(x)[1] @ self.rows

    def information(self, x: Array) -> Array:
        return (self.rows.T * self._terms(x)[2]) @ self.rows
