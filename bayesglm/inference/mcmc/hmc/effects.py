"""Fits a chart's map for the effects to the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesglm.inference.mcmc.hmc.density import Chart, fading_gain
from bayesglm.inference.mcmc.hmc.sites import Sites
from bayesglm.inference.optimize.marginal.cholesky import Cholesky
from bayesglm.inference.optimize.marginal.gaussian import Gaussian, times_factors
from bayesglm.inference.optimize.marginal.laplace import Point
from bayesglm.inference.optimize.marginal.search import Surface
from bayesglm.model.pattern import Pattern
from bayesglm.numerics import Array

SPARE_DIRECTIONS = 6
MIN_SLOW_VARIANCE = 1.5
AVERAGED_DRAWS = 24
MATCHING_ROUNDS = 6
NUDGE = 0.2
"""In a log sd."""
MAX_FADING = 0.98


@dataclass(frozen=True)
class EffectsMap:
    surface: Surface
    pattern: Pattern
    """The sampler's, which may drop links that the surface's keeps."""

    def fitted(self, chart: Chart, points: Array) -> tuple[Chart, float]:
        """To one valid point, or to draws of points. With its constant log Jacobian."""
        marginal, joint = self.surface.marginal, self.surface.marginal.joint
        size, count = joint.coefficients + joint.effects, len(chart.powers)
        x, u, h = np.split(points.mean(axis=0)[: size + count], [joint.coefficients, size])
        h[: int(marginal.problem.noisy)] = chart.h[0]  # the chart's information is at its φ
        point = self._point(x, u, h)
        sites = Sites.averaged(marginal, point, points[:: max(len(points) // AVERAGED_DRAWS, 1), :size])
        fading = np.zeros(0, np.int64)
        if len(points) > 1 and sites.need_matching(marginal, point):
            sites, fading = sites.matched(marginal, point, MATCHING_ROUNDS), np.flatnonzero(self.surface.powers == 2)
        gaussian, mean, _ = sites.conditional(marginal, point)
        # A mean must stay within a link's limits, and a single point is a mode, whose priors have had their say.
        mean = u if joint.family.constrained or len(points) == 1 else mean
        response = times_factors(joint, point.choleskys, gaussian.response.T)
        information, pulls = [self._assembled(sites.weights)], list[Array]()
        root = self._root(information[0], point)
        if len(fading):
            deviations = points[:, size:][:, fading] - h[fading]
            drift = np.linalg.lstsq(deviations, points[:, : len(x)] - x)[0]
            ends = [
                [self._point(x + s * d, u, h + s * np.eye(count)[k]) for s in (NUDGE, -NUDGE)]
                for k, d in zip(fading, drift, strict=True)
            ]
            more, pulls = self._fading(sites, information[0], ends, x, response)
            information += more
        # Whatever links the pattern drops, the map's mean at this point is then the true one.
        pull, *cross = (root @ (root.T @ np.vstack([mean, response]).T)).T
        slow, variances = np.zeros((0, len(u))), np.zeros(0)
        if not self.pattern.complete:
            slow, variances = _slow_directions(gaussian, point.choleskys, root)
        parts = {
            "x": x,
            "information": information,
            "pull": [pull, *pulls],
            "cross": np.reshape(cross, response.shape),
            "fading": fading,
            "fading_from": h[fading],
            "slow": slow,
            "slow_gains": np.sqrt(variances) - 1,
        }
        chart = chart._replace(**{name: np.array(part, order="C") for name, part in parts.items()})
        return chart, float(np.log(variances).sum() / 2)

    def _point(self, x: Array, u: Array, h: Array) -> Point:
        (aux, parts), terms = self.surface.split(h), self.surface.marginal.joint.terms
        return Point(x, u, aux, [placed.term.cholesky(part) for placed, part in zip(terms, parts, strict=True)])

    def _assembled(self, weights: Array) -> Array:
        loadings = self.surface.marginal.joint.loadings
        found = self.pattern.assemble(loadings, np.einsum("pqn,sqn->spn", weights, loadings))
        found[-1] = 0
        return found

    def _root(self, information: Array, point: Point) -> sparse.csc_array:
        values = information.copy()
        for placed, cholesky in zip(self.surface.marginal.joint.groups, point.choleskys, strict=False):
            inverse, lower = np.linalg.inv(cholesky), np.tril_indices(len(cholesky))
            values[self.pattern.level_blocks(placed.effects, len(inverse))[:, *lower]] += (inverse.T @ inverse)[lower]
        couplings = self.surface.marginal.joint.at(point.choleskys).couplings()
        self.pattern.add_couplings(values, *(each / point.choleskys[0][0, 0] ** 2 for each in couplings))
        return Cholesky(self.pattern.columns, values).root()

    def _fading(
        self, sites: Sites, information: Array, ends: list[list[Point]], x: Array, response: Array
    ) -> tuple[list[Array], list[Array]]:
        """For each sd, the parts of the information and the pull that fall with its square, from points either side."""
        marginal, gains = self.surface.marginal, [fading_gain(change)[0] for change in (NUDGE, -NUDGE)]
        matched = [[sites.matched(marginal, end, MATCHING_ROUNDS) for end in pair] for pair in ends]
        shares = np.array([np.log(below.weights / above.weights) for above, below in matched]) / (4 * NUDGE)
        shares = np.clip(np.nan_to_num(shares), 0, 1)
        shares /= np.maximum(shares.sum(axis=0) / MAX_FADING, 1)
        parts, pulls = [self._assembled(share * sites.weights) for share in shares], []
        for part, points, pair in zip(parts, ends, matched, strict=True):
            found = []
            for gain, point, each in zip(gains, points, pair, strict=True):
                root = self._root(information + gain * part, point)
                found.append(root @ (root.T @ (each.conditional(marginal, point)[1] + (point.x - x) @ response)))
            pulls.append((found[0] - found[1]) / (gains[0] - gains[1]))
        return parts, pulls


def _slow_directions(gaussian: Gaussian, choleskys: list[Array], root: sparse.csc_array) -> tuple[Array, Array]:
    """By subspace iteration on the true covariance. Crossed terms can trade their means, which the rows do not see."""
    joint, transposed = gaussian.joint, [each.T for each in choleskys]

    def times_covariance(directions: Array) -> Array:
        solved = gaussian.solve_effects(times_factors(joint, transposed, (root @ directions).T).T)
        return root.T @ times_factors(joint, choleskys, solved.T).T

    means = np.zeros((joint.effects, len(joint.index)))
    means[joint.index, np.arange(len(joint.index))[:, None]] = 1
    basis = np.hstack([root.T @ means, np.random.default_rng(0).standard_normal((joint.effects, SPARE_DIRECTIONS))])
    basis = np.linalg.qr(times_covariance(basis))[0]
    variances, directions = np.linalg.eigh(basis.T @ times_covariance(basis))
    kept = variances > MIN_SLOW_VARIANCE
    return (basis @ directions[:, kept]).T, variances[kept]
