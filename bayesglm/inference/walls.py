"""The limits that a link puts on the predictor, as walls that Hamiltonian trajectories bounce off.

A posterior can lie in a corner between several, where nearly every free trajectory would end outside. The times at
which a rotation meets a plane are known exactly (Pakman and Paninski, 2014).
"""

from dataclasses import dataclass

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.inference.problem import Problem
from bayesglm.inference.whitening import Whitening
from bayesglm.numerics import Array, squared_norms

MOST_WALLS = 400
"""The nearest are kept. A trajectory that ends beyond any other is refused, like any impossible proposal."""
MOST_BOUNCES = 200


@dataclass(frozen=True)
class Walls:
    """A point is inside where normals·point + slack > 0."""

    normals: Array
    slack: Array
    inside: Array

    def whitened(self, whitening: Whitening) -> "Walls":
        normals = self.normals @ whitening.root
        lengths = np.sqrt(squared_norms(normals))
        return Walls(
            normals / lengths[:, None],
            (self.slack + self.normals @ whitening.centre) / lengths,
            whitening.inward(self.inside),
        )

    def nearest(self, whitening: Whitening) -> "Walls":
        distances = self.whitened(whitening).slack
        kept = np.unique(np.where(np.isfinite(distances), distances, np.inf), return_index=True)[1][:MOST_WALLS]
        kept = kept[np.isfinite(distances[kept])]
        return Walls(self.normals[kept], self.slack[kept], self.inside)

    def rotate(self, z: Array, momentum: Array, angles: Array) -> tuple[Array, Array]:
        """`rotate`, with bounces, in whitened coordinates. A chain that bounces too often ends at NaN."""
        z, momentum, left, moving = z.copy(), momentum.copy(), angles.copy(), np.arange(len(z))
        for _ in range(MOST_BOUNCES):
            place, speed = z[moving], momentum[moving]
            height, rise = place @ self.normals.T, speed @ self.normals.T
            times = np.arctan2(rise, height) + np.arccos(-self.slack / np.sqrt(height**2 + rise**2))
            times[np.isnan(times)] = np.inf
            first = times.argmin(axis=1)
            time = np.clip(times[np.arange(len(moving)), first], 0, left[moving])
            z[moving], speed = rotate(place, speed, time)
            hit = time < left[moving]
            normals = self.normals[first] * hit[:, None]
            momentum[moving] = speed - 2 * (speed * normals).sum(axis=1, keepdims=True) * normals
            left[moving] -= time
            if not len(moving := moving[hit]):
                break
        z[moving] = np.nan
        return z, momentum


def rotate(z: Array, momentum: Array, angles: Array) -> tuple[Array, Array]:
    """The exact motion under a standard normal density."""
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    return cos * z + sin * momentum, cos * momentum - sin * z


def walls_of(problem: Problem, whitening: Whitening) -> Walls | None:
    """In the coordinates of `problem.posterior`."""
    size = len(problem.start)
    inside = np.append(problem.start, whitening.centre[size:])
    limits = [(side, limit) for side, limit in zip((-1, 1), problem.family.limits, strict=True) if np.isfinite(limit)]

    def of_block(block: Block) -> list[Walls]:
        normals = np.pad(block.X.to_dense().T, ((0, 0), (0, len(whitening) - size)))
        offsets = block.predictor(np.zeros(size))
        return [Walls(-side * normals, side * (limit - offsets), inside).nearest(whitening) for side, limit in limits]

    if not (found := problem.design.rows.sum(of_block)):
        return None
    walls = Walls(np.vstack([each.normals for each in found]), np.concatenate([each.slack for each in found]), inside)
    return walls.nearest(whitening)
