"""The deviance of a family whose density is not greatest where μ is y."""

from dataclasses import dataclass

import numpy as np

from bayesglm.families.base import Family
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array

MAX_STEPS, MAX_STEP, MIN_GAIN = 60, 2.0, 1e-11


@dataclass(frozen=True, repr=False)
class SaturatedBySearch(Family):
    """Newton's method finds each row's best predictor."""

    def best_density(self, observed: Observations, aux: Array) -> Array:
        """The saturated model's `log_density`."""
        eta = self._saturating(observed.y)
        for _ in range(MAX_STEPS):
            slope = self.predictor_slope(observed, eta, aux)
            if not (moving := np.abs(slope) > 1e-9).any():
                break
            nudge = self.predictor_step(eta, aux)
            bend = np.abs(self.predictor_slope(observed, eta + nudge, aux) - slope) / nudge
            step = np.where(moving, np.clip(slope / bend, -MAX_STEP, MAX_STEP), 0)
            eta = eta + step
            if not (slope * step > MIN_GAIN).any():
                break
        return self.log_density(observed, eta, aux)

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return self.best_density(Observations(y), aux)

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return np.maximum(2 * (self.best_density(observed, aux) - self.log_density(observed, eta, aux)), 0)
