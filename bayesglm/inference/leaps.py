"""Random-walk moves for coefficients that are free on one side of a steep wall.

HMC crosses those slowly, in steps that the wall keeps small. A leap does not mind the wall.
"""

from dataclasses import dataclass

import numpy as np

from bayesglm.inference.whitening import Density, Whitening
from bayesglm.numerics import Array, squared_norms

WIDE = 1.3
"""A coordinate's variance, over that which the whitening gives it."""
MOST_PLANES = 16
SIZE = 1.4
LEAPS_FOR_EACH_PLANE = 3
TRIED_AT_ONCE = 4


@dataclass(frozen=True)
class Leaps:
    planes: Array
    """(planes, 2, size). Each moves one wide coordinate with its closest partner, and the others follow."""

    @staticmethod
    def aimed(draws: Array, whitening: Whitening, laplace: Whitening) -> "Leaps | None":
        width, planes = draws.var(axis=0) / squared_norms(whitening.root), []
        centred = (draws - draws.mean(axis=0)) / np.sqrt(len(draws))
        unit = centred / np.linalg.norm(centred, axis=0)
        for slow in np.argsort(-width)[: min((width > WIDE).sum(), MOST_PLANES)]:
            pair = np.argsort(-np.abs(unit[:, slow] @ unit))[:2]
            covariance, spread = laplace.root[pair] @ laplace.root.T, np.linalg.qr(centred[:, pair], mode="r")
            planes.append(SIZE * spread @ np.linalg.solve(covariance[:, pair], covariance))
        return Leaps(np.array(planes)) if planes else None

    def walk(self, density: Density, start: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Where each chain is after a fixed number of Metropolis steps, and how much its log density rose.

        Most leaps are refused, so a chain tries its next few together, and those after a success are tried again.
        """
        count, chains = LEAPS_FOR_EACH_PLANE * len(self.planes), np.arange(len(start))
        planes = self.planes[rng.integers(len(self.planes), size=(len(start), count + TRIED_AT_ONCE))]
        steps = np.einsum("cnk,cnkp->cnp", rng.standard_normal(planes.shape[:3]), planes)
        luck = rng.standard_exponential(steps.shape[:2])
        luck[:, count:] = -np.inf
        x, first, done = start.copy(), density.value(start), np.zeros(len(start), np.intp)
        height = first.copy()
        while done.min() < count:
            tried = chains[:, None], done[:, None] + np.arange(TRIED_AT_ONCE)
            proposed = x[:, None] + steps[tried]
            reached = density.value(proposed.reshape(-1, x.shape[1])).reshape(len(x), -1)
            passed = reached - height[:, None] + luck[tried] > 0
            moved, earliest = passed.any(axis=1), passed.argmax(axis=1)
            x[moved], height[moved] = proposed[moved, earliest[moved]], reached[moved, earliest[moved]]
            done = np.minimum(done + np.where(moved, earliest + 1, TRIED_AT_ONCE), count)
        return x, height - first
