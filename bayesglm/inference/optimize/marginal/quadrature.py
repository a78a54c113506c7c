"""Adaptive Gauss-Hermite quadrature over one effect for each level. Laplace's method is biased for small clusters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesglm.inference.optimize.marginal.laplace import DIFFERENCE, Evaluation, Marginal, Point
from bayesglm.numerics import Array

NODE_COUNTS = (3, 7, 15, 31, 63, 127, 255)
SETTLED = 1e-4
"""A change in the log likelihood, from doubling the nodes."""
TILE_CELLS = 2**17


@dataclass(frozen=True)
class Quadrature:
    marginal: Marginal
    nodes: int

    @staticmethod
    def suits(marginal: Marginal) -> bool:
        joint = marginal.joint
        return len(joint.index) == len(joint.terms) == 1 and marginal.role == "held" and not joint.family.quadratic

    def refined(self, found: Evaluation) -> Quadrature:
        """With the fewest nodes, of these and more, whose value more would not move."""
        current, value = self, self._integrated(found, slopes=False).value
        for count in (count for count in NODE_COUNTS if count > self.nodes):
            finer = replace(self, nodes=count)
            if abs(value - (value := finer._integrated(found, slopes=False).value)) < SETTLED:
                break
            current = finer
        return current

    def at(self, start: Point, tolerance: float) -> Evaluation | None:
        found = self.marginal.at(start, tolerance)
        found = found and self._integrated(found, slopes=True)
        return found if found and np.isfinite(found.value) else None

    def _integrated(self, found: Evaluation, *, slopes: bool) -> Evaluation:
        """The slopes hold the nodes still, since the integral does not depend on where they are."""
        marginal, joint, point = self.marginal, self.marginal.joint, found.point
        (aux, precision), sd, codes = marginal.family_aux(point.aux), point.choleskys[0][0, 0], joint.index[0]
        z, weights = special.roots_hermitenorm(self.nodes)
        spread = np.sqrt(found.gaussian.level_covariances(with_x=False)[0].ravel())
        v, fixed = point.u / sd + spread * z[:, None], joint.offset + joint.fixed_part(point.x)
        size = max(TILE_CELLS // joint.offset.size, 1)
        tiles = [slice(start, start + size) for start in range(0, self.nodes, size)]

        def eta(tile: slice) -> Array:
            return fixed + sd * joint.loadings[0] * v[tile].take(codes, axis=1)[:, None]

        def kernels(aux: Array) -> Array:
            by_level = [np.bincount(codes, each, joint.effects) for t in tiles for each in joint.kernel(eta(t), aux)]
            return np.nan_to_num(by_level, nan=-np.inf, neginf=-np.inf)

        kernel, normaliser = precision * kernels(aux), marginal.normaliser(point.aux)
        terms = kernel + np.log(spread) - v**2 / 2 + (np.log(weights / weights.sum()) + z**2 / 2)[:, None]
        levels, (prior, prior_slopes) = special.logsumexp(terms, axis=0), marginal.log_prior(point.x, point.aux)
        found = replace(found, value=float(levels.sum() + normaliser[0] + prior))
        if not slopes:
            return found
        shares, score, along = np.exp(terms - levels), np.zeros(fixed.shape), 0.0
        for tile in tiles:
            weighted = (
                precision * shares[tile].take(codes, axis=1)[:, None] * np.nan_to_num(joint.score(eta(tile), aux))
            )
            score += weighted.sum(axis=0)
            along += np.vdot((weighted * joint.loadings[0]).sum(axis=1), v[tile].take(codes, axis=1))
        if joint.family.dispersed:
            changes = [-kernel] * len(point.aux)
        else:
            changes = [(kernels(aux + s) - kernels(aux - s)) / (2 * DIFFERENCE) for s in DIFFERENCE * np.eye(len(aux))]
        of_aux = np.array([np.sum(shares * change, where=shares > 0) for change in changes]) + normaliser[1]
        of_x, of_aux = np.split(np.append(joint.to_coefficients(score), of_aux) + prior_slopes, [len(point.x)])
        return replace(found, x_slopes=of_x, aux_slopes=of_aux, cholesky_slopes=[np.array([[along]])])
