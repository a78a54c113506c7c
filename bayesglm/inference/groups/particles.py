"""Particle independence Metropolis, a pseudo-marginal sampler for a large term of one or two effects.

Given all else, its levels are independent. Each is averaged over a few particles on a randomly shifted lattice, which
estimates its integral without bias and almost without noise. A proposal keeps its estimate, and one particle for each
level, chosen by weight. The chain is then exact whatever that noise is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesglm.inference.groups.conditional import Stage
from bayesglm.inference.independence import IndependenceMetropolis
from bayesglm.inference.whitening import Whitening
from bayesglm.model.density import possible
from bayesglm.model.kernel import shaped
from bayesglm.numerics import Array, scaled
from bayesglm.runtime import in_threads

LATTICES: dict[int, list[tuple[int, tuple[int, ...]]]] = {
    1: [(count, (1,)) for count in (3, 4, 5, 7, 10, 14, 20)],
    2: [(13, (1, 8)), (21, (1, 13)), (34, (1, 21)), (55, (1, 34)), (89, (1, 55))],
}
"""For each number of effects: the particles, and the steps between them. Fibonacci's are the most even in a plane."""
SPREAD = 0.87
"""The particles' logistic scale, in sds, over the root of their number along one axis. It gives the least noise."""
MOST_NOISE = 0.15
"""The variance of the log estimate."""
TRIAL_POINTS = 16
TILE_CELLS = 2**18


@dataclass(frozen=True)
class Particles:
    """An estimate of the density of h and the dense part of z."""

    stage: Stage
    lattice: Array
    """(particles, effects), in the unit cube."""
    rng: np.random.Generator

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        """Sums rows into the large term's levels."""
        joint = self.stage.joint
        codes, mass = joint.members[self.stage.large].codes, joint.block.observed.mass
        shape = (joint.terms[self.stage.large].places.shape[1], len(codes))
        return sparse.csr_array((scaled(np.ones(len(codes)), mass), (codes, np.arange(len(codes)))), shape)

    @property
    def _cells(self) -> int:
        levels, rows = self._by_level.shape
        return len(self.lattice) * (rows + levels) * self.lattice.shape[1]

    @property
    def cost(self) -> float:
        return self.stage.cost + 16 * self._cells

    def value(self, x: Array) -> Array:
        return self.completed(x)[1]

    def completed(self, x: Array) -> tuple[Array, Array]:
        """h and u side by side, and the log estimates."""
        size, seed = max(TILE_CELLS // self._cells, 4), int(self.rng.integers(2**62))
        parts = in_threads(
            lambda start: self._complete(x[start : start + size], np.random.default_rng([seed, start])),
            range(0, len(x), size),
        )
        points, values = map(np.concatenate, zip(*parts, strict=True))
        return points, values

    def _complete(self, x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        stage, joint, (count, width) = self.stage, self.stage.joint, self.lattice.shape
        places, h = joint.terms[stage.large].places, np.empty((len(x), len(stage.moved)))
        h[:, stage.moved], dense = np.hsplit(x, [len(stage.moved)])
        hyper, origin = joint.hyper(h), stage.origin[None]
        conditional = stage.conditional(hyper, stage.slope(origin))
        u = stage.placed(origin, conditional.outward(np.hstack([dense, np.zeros((len(x), places.size))])))
        # From here on, arrays are (batch, particles, effects, levels).
        shares = rng.random((len(x), 1, *places.shape)) + self.lattice[..., None]
        shares -= shares >= 1
        z = SPREAD * count ** (0.5 / width) * np.log(shares / (1 - shares))
        effects = u[:, None, places] + np.einsum("zabj,zkaj->zkbj", conditional.by_level, z)
        u[:, places] = 0
        standard = np.einsum("zab,zkbj->zkaj", hyper.whiteners[stage.large], effects)
        heights = possible(self._kernels(u, effects, hyper.aux) - (standard * standard).sum(axis=2) / 2)
        top = heights.max(axis=1)
        totals = (np.exp(heights - top[:, None]) / (shares * (1 - shares)).prod(axis=2)).cumsum(axis=1)
        value = joint.without_kernel(u, hyper) + conditional.log_jacobian + (top + np.log(totals[:, -1])).sum(axis=1)
        chosen = (totals[:, :-1] < (rng.random(top.shape) * totals[:, -1])[:, None]).sum(axis=1)
        u[:, places] = np.take_along_axis(effects, chosen[:, None, None], axis=1)[:, 0]
        return np.hstack([h, u]), possible(value)

    def _kernels(self, u: Array, effects: Array, free_aux: Array) -> Array:
        """Each level's part of the log likelihood, for each particle. The large term is zero in u."""
        joint, (batch, count, _, levels) = self.stage.joint, effects.shape
        family, aux = joint.family, joint.likelihood.split(free_aux)[1]
        by_level = np.moveaxis(shaped(family, np.moveaxis(effects, 2, -1)), 2, -2)
        eta = joint.members[self.stage.large].times(by_level)
        eta += joint.block.predictor(shaped(family, u[:, joint.prior.extra :]))[:, None]
        kernels = family.kernel(joint.block.observed.y, eta, aux[:, None]).reshape(batch * count, -1)
        return (self._by_level @ kernels.T).T.reshape(batch, count, levels) / family.dispersion(aux)[:, None]


def fewest_particles(stage: Stage, whitening: Whitening, rng: np.random.Generator) -> Particles | None:
    """Enough for a steady estimate over the whitened region, if there is such a number."""
    trial = whitening.outward(rng.standard_normal((TRIAL_POINTS, len(whitening))))
    for count, steps in LATTICES.get(len(stage.joint.terms[stage.large].places), []):
        found = Particles(stage, np.outer(np.arange(count), steps) % count / count, rng)
        variances = found.value(np.tile(trial, (2, 1))).reshape(2, -1).var(axis=0, ddof=1)
        if np.isfinite(variances).any() and variances[np.isfinite(variances)].mean() < MOST_NOISE:
            return found
    return None


class ParticleMetropolis(IndependenceMetropolis):
    target: Particles

    @property
    def width(self) -> int:
        return len(self.target.stage.moved) + self.target.stage.joint.size

    def _evaluated(self, x: Array) -> tuple[Array, Array]:
        return self.target.completed(x)
