"""Gaussian stand-ins for the rows' likelihoods, from which the effects' map is built."""

from dataclasses import dataclass

import numpy as np

from bayesglm.inference.optimize.marginal.gaussian import Gaussian, standardised_loadings, times_factors
from bayesglm.inference.optimize.marginal.laplace import Marginal, Point
from bayesglm.numerics import Array

NODES = np.linspace(-4.5, 4.5, 17)
DAMPING = 0.65
MIN_VARIANCE = 0.25
"""Of the typical row's predictor. Below it, the posterior is too narrow for the rows' skew to matter."""
MAX_SLOTS = 8


@dataclass(frozen=True)
class Sites:
    """Each row's log likelihood as pull·η − η·weights·η/2."""

    weights: Array
    pull: Array

    @staticmethod
    def averaged(marginal: Marginal, point: Point, draws: Array) -> Sites:
        """With the rows' mean slope and curvature over draws of (x, u). That suits a skew better than the mode's do."""
        joint, (aux, precision) = marginal.joint.at(point.choleskys), marginal.family_aux(point.aux)
        score, middle = np.zeros((2, *joint.offset.shape))
        weights = np.zeros((joint.predictors, *joint.offset.shape))
        for x, u in zip(*np.hsplit(draws, [joint.coefficients]), strict=True):
            eta = joint.offset + joint.fixed_part(x) + joint.effects_part(joint.loadings, u)
            score += precision / len(draws) * joint.score(eta, aux)
            weights += precision / len(draws) * joint.information(eta, aux, expected=True)
            middle += eta / len(draws)
        return Sites(weights, score + np.einsum("pqn,qn->pn", weights, middle))

    def conditional(self, marginal: Marginal, point: Point) -> tuple[Gaussian, Array, Array]:
        """The effects' Gaussian at the point's coefficients and variances, its mean, and η there."""
        joint, fixed = marginal.joint.at(point.choleskys), marginal.joint.offset + marginal.joint.fixed_part(point.x)
        gaussian = Gaussian(joint, marginal.pattern, standardised_loadings(joint, point.choleskys), self.weights, None)
        residual = self.pull - np.einsum("pqn,qn->pn", self.weights, fixed)
        v = gaussian.solve_effects(joint.to_effects(gaussian.loadings, residual))
        return gaussian, times_factors(joint, point.choleskys, v), fixed + joint.effects_part(gaussian.loadings, v)

    def need_matching(self, marginal: Marginal, point: Point) -> bool:
        joint, family = marginal.joint, marginal.joint.family
        if joint.predictors > 1 or family.constrained or not family.link.unitless or len(joint.index) > MAX_SLOTS:
            return False
        return bool(self.conditional(marginal, point)[0].row_covariances(with_x=False).mean() > MIN_VARIANCE)

    def matched(self, marginal: Marginal, point: Point, rounds: int) -> Sites:
        """By expectation propagation (Minka, 2001): each row's η gets the mean and variance that its likelihood gives.

        A few binary rows under a large sd bound a level on one side only, so no curvature says how wide it is.
        """
        sites, (aux, precision) = self, marginal.family_aux(point.aux)
        for _ in range(rounds):
            gaussian, _, (eta,) = sites.conditional(marginal, point)
            weights, pull = sites.weights[0, 0], sites.pull[0]
            sd = np.sqrt(np.maximum(gaussian.row_covariances(with_x=False)[0, 0], 1e-8))
            steps = NODES[:, None] * sd
            heights = precision * marginal.joint.kernel((eta + steps)[:, None], aux)
            heights -= steps * (pull - weights * (eta + steps / 2)) + NODES[:, None] ** 2 / 2
            mass = np.exp(heights - heights.max(axis=0))
            mean, squares = np.array([NODES, NODES**2]) @ mass / mass.sum(axis=0)
            variance = np.clip(squares - mean**2, 0.1, 10) * sd**2
            change = np.maximum(DAMPING * (1 / variance - 1 / sd**2), -0.9 * weights)
            shift = change * eta + DAMPING * mean * sd / variance
            sites = Sites(sites.weights + np.nan_to_num(change), sites.pull + np.nan_to_num(shift))
        return sites
