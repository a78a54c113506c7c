"""Thin plate regression splines (Wood, 2003), of one column or two. Wiggliness is the integral of squared curvature."""

from dataclasses import dataclass

import numpy as np

from bayesglm.formula.smooths.base import Spline, evenly_spaced
from bayesglm.formula.transforms import State
from bayesglm.numerics import Array

DEFAULT_K = (10, 30)
MIN_KNOTS = (60, 300)
"""For one column and for two. The basis is the smoothest k functions of a spline with many more knots."""
CLUSTERING_ROUNDS = 3
DIGITS = 7
"""Knots that are closer than this, in sds, are one."""


@dataclass(frozen=True)
class ThinPlate(Spline):
    """Each column is measured in its own sds, so that units do not matter."""

    def place(self, x: Array) -> State:
        if self.period is not None:
            raise ValueError("period= is for a cyclic smooth. Add bs='cc'")
        if len(x) > len(DEFAULT_K):
            raise ValueError("s() takes one column or two. For three, use te()")
        state = self.size(DEFAULT_K[len(x) - 1], len(x) + 2, x.shape[1])
        if not np.ptp(x, axis=1).all():
            raise ValueError("one of its columns is constant")
        centre, scale = x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)
        knots, root = _knots((x - centre) / scale, max(MIN_KNOTS[len(x) - 1], 2 * state["k"]))
        if len(root) < len(x) + 2:
            raise ValueError("a few far values dwarf the others. Smooth its logarithm instead")
        sizes, directions = np.linalg.eigh(root[:, None] * _kernel(knots, knots) * root)
        kept = np.argsort(-np.abs(sizes))[: state["k"]]
        sizes, weights = sizes[kept], root[:, None] * directions[:, kept]
        # Weights that are orthogonal to every plane leave a function that is flat far from the knots.
        planes = np.vstack([np.ones(len(root)), knots])
        free = np.linalg.svd(planes @ weights)[2][len(planes) :].T
        penalties, directions = np.linalg.eigh(free.T * sizes @ free)
        kept = penalties > 1e-15 * penalties[-1]
        weights = (weights @ free @ directions[:, kept] / np.sqrt(penalties[kept])).T
        state |= {"centre": centre, "scale": scale, "knots": knots}
        return state | ({"weights": weights} if len(x) > 1 else {"cubics": _cubics(knots[0], weights)})

    def functions(self, x: Array, state: State) -> Array:
        z, knots = (x - state["centre"]) / state["scale"], state["knots"]
        if len(x) > 1:
            return np.vstack([np.ones(x.shape[1]), z, state["weights"] @ _kernel(knots, z)])
        pieces = np.searchsorted(knots[0], z[0], "right")
        step, (constant, slope, square, cube) = z[0] - knots[0, np.maximum(pieces - 1, 0)], state["cubics"][..., pieces]
        return np.vstack([np.ones(x.shape[1]), z, constant + step * (slope + step * (square + step * cube))])


def _kernel(knots: Array, z: Array) -> Array:
    squares = np.sum([(own[:, None] - other) ** 2 for own, other in zip(knots, z, strict=True)], axis=0)
    return squares**1.5 if len(z) == 1 else squares * np.log(squares + 1e-300)


def _knots(z: Array, most: int) -> tuple[Array, Array]:
    """With the root of how many of the points each stands for."""
    knots = np.unique(z[:, evenly_spaced(z.shape[1], most)].round(DIGITS), axis=1)
    counts: Array = np.ones(knots.shape[1])
    for _ in range(CLUSTERING_ROUNDS if len(z) > 1 and z.shape[1] > most else 0):
        nearest = np.argmin((knots**2).sum(axis=0) - 2 * z.T @ knots, axis=1)
        counts = np.bincount(nearest)
        knots = np.array([np.bincount(nearest, each)[counts > 0] for each in z]) / (counts := counts[counts > 0])
    return knots, np.sqrt(counts)


def _cubics(knots: Array, weights: Array) -> Array:
    """Σ weights·|z − knot|³ as Taylor series: (powers, functions, pieces). The first and last pieces are lines."""
    gaps = np.append(knots[0], knots) - knots[:, None]
    signs = np.where(np.arange(len(knots))[:, None] < np.arange(len(knots) + 1), 1.0, -1.0)
    found = np.array([weights @ (factor * signs * gaps ** (3 - power)) for power, factor in enumerate((1, 3, 3, 1))])
    found[2:, :, [0, -1]] = 0
    return found
