"""A density in single precision, which takes under half the time, with the means to settle close calls in double."""

from dataclasses import dataclass

import numpy as np

from bayesglm.inference.mcmc.whitening import Target, Whitening
from bayesglm.numerics import Array

TRIAL_POINTS = 24
SAFETY = 30
"""The margin, as a multiple of the largest error seen in the trial."""
WIDEST_MARGIN = 0.15
"""Beyond it, so many calls are close that single precision saves nothing."""


@dataclass(frozen=True)
class Rounded:
    rough: Target
    exact: Target
    margin: float
    """Two rough values that are further apart than this are in the same order as the exact ones."""

    @property
    def cost(self) -> float:
        return self.rough.cost + 2 * self.margin * self.exact.cost

    def value(self, x: Array) -> Array:
        return self.rough.value(x)

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        return self.rough.gradient(x, with_value)


def rounded_if_it_pays(exact: Target, rough: Target, whitening: Whitening) -> Target:
    if not rough.cost < 0.75 * exact.cost:
        return exact
    # The trial has a generator of its own, so that a seed gives the same proposals in either precision.
    x = whitening.outward(1.5 * np.random.default_rng(0).standard_normal((TRIAL_POINTS, len(whitening))))
    margin = SAFETY * np.abs(exact.value(x) - rough.value(x)).max()
    return Rounded(rough, exact, float(margin)) if margin < WIDEST_MARGIN else exact
