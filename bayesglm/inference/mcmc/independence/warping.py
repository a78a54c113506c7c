"""Skewing single whitened coordinates, so that independent proposals reach a long tail.

The logarithm of a variance that may be zero has one, and so does the coefficient of a level without events.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.numerics import Array

SCORES = np.linspace(-2.6, 2.6, 14)
MIN_SLOPE = 0.15
MIN_TAIL = 0.04
FEW_COORDINATES = 12
"""Up to this many, all are warped. With more, the noise in fitting them all would cost more than it gains."""


def _shapes(v: Array) -> tuple[Array, Array, Array]:
    """Smooth versions of max(v, 0)² and min(v, 0)², which turn a normal tail into an exponential one."""
    length = np.sqrt(v * v + 1)
    return (length + v) ** 2 / 4, (length - v) ** 2 / 4, length


@dataclass(frozen=True)
class Warp:
    """In each chosen coordinate, z = shift + slope·v + right·max(v, 0)² − left·min(v, 0)²."""

    places: Array
    coefficients: Array
    """The four above, as rows."""

    def __call__(self, v: Array) -> tuple[Array, Array]:
        """z, and the log Jacobian."""
        if not len(self.places):
            return v, np.zeros(len(v))
        (shift, slope, right, left), z, chosen = self.coefficients, v.copy(), v[:, self.places]
        above, below, length = _shapes(chosen)
        z[:, self.places] = shift + slope * chosen + right * above - left * below
        return z, np.log(slope + 2 * (right * above + left * below) / length).sum(axis=1)


NO_WARP = Warp(np.zeros(0, np.intp), np.zeros((4, 0)))


def fitted_warp(z: Array, weights: Array) -> Warp:
    """To the quantiles of weighted draws, whose mean is about 0 and variance about 1."""
    from scipy.optimize import nnls

    noise = np.sqrt(6 * weights @ weights)
    skewed = np.abs(weights @ (z - weights @ z) ** 3) > max(0.25, 3 * noise)
    places = np.flatnonzero(skewed | (z.shape[1] <= FEW_COORDINATES))
    above, below, _ = _shapes(SCORES)
    basis, least = np.column_stack([SCORES, above, -below]), np.array([MIN_SLOPE, MIN_TAIL, MIN_TAIL])
    coefficients = np.zeros((4, len(places)))
    for column, values in enumerate(z.T[places]):
        order = np.argsort(values)
        rest = (
            np.interp(special.ndtr(SCORES), np.cumsum(weights[order]) - weights[order] / 2, values[order])
            - basis @ least
        )
        fitted = nnls(basis - basis.mean(axis=0), rest - rest.mean())[0]
        coefficients[:, column] = (rest - basis @ fitted).mean(), *(1.05 * (least + fitted))
    return Warp(places, coefficients)
