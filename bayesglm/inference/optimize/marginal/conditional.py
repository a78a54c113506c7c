"""A Gaussian for the group effects given everything else, which importance sampling integrates them out with."""

import numpy as np
from scipy.sparse.linalg import spsolve_triangular

from bayesglm.inference.optimize.marginal.gaussian import Gaussian, standardised_loadings, times_factors
from bayesglm.inference.problem import Problem
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array

EXPANSION_DRAWS = 200


class ConditionalEffects:
    """Each row's kernel is taken as a quadratic, averaged over some posterior draws. For a Gaussian that is exact."""

    def __init__(self, problem: Problem, draws: Parameters) -> None:
        self.problem, self.joint = problem, problem.joint
        some = np.unique(np.linspace(0, len(draws) - 1, EXPANSION_DRAWS).astype(int))
        self._weights: Array = np.zeros((self.joint.predictors, *self.joint.offset.shape))
        self._pull: Array = np.zeros(self.joint.offset.shape)
        for k in some:
            fixed, loadings, v = self._placed(draws, k)
            eta, aux = fixed + self.joint.effects_part(loadings, v), draws.aux[k]
            weights = self.joint.information(eta, aux, expected=True)
            self._weights += weights / len(some)
            self._pull += (self.joint.score(eta, aux) + np.einsum("pqn,qn->pn", weights, eta)) / len(some)

    def _placed(self, draws: Parameters, k: int) -> tuple[Array, Array, Array]:
        """The fixed part of η, the standardised effects' loadings, and those effects if the draws have any."""
        joint, coef = self.joint, self.problem.design.rows.basis.from_coef(draws.coef[k]).ravel()
        groups = joint.in_own_order(draws.groups)
        factors = [
            np.linalg.solve(p.term.to_reported, g.cholesky[k]) for p, g in zip(joint.groups, groups, strict=True)
        ]
        v = np.concatenate([group.effects[k].ravel() for group in groups])
        v = times_factors(joint, [np.linalg.inv(group.cholesky[k]) for group in groups], v) if len(v) else v
        x = np.append(np.zeros(joint.coefficients - len(coef)), coef)
        return joint.offset + joint.fixed_part(x), standardised_loadings(joint, factors), v

    def log_weight(self, draws: Parameters, k: int, rng: np.random.Generator) -> float:
        """The kernel over φ, plus the effects' log prior less this Gaussian's: at the draw's own, or at new ones."""
        joint, aux, (fixed, loadings, v) = self.joint, draws.aux[k], self._placed(draws, k)
        precision = 1 / float(joint.family.dispersion(aux)[0])
        factor = Gaussian(joint, self.problem.pattern, loadings, precision * self._weights, None)
        if not np.isfinite(factor.cholesky.log_determinant):
            return -np.inf
        pull = precision * (self._pull - np.einsum("pqn,qn->pn", self._weights, fixed))
        mean = factor.solve_effects(joint.to_effects(loadings, pull))
        if joint.family.quadratic and self.problem.pattern.complete:  # where every v has the same weight
            v, z = mean, np.zeros(1)
        elif len(v):
            z = (v - mean) @ factor.cholesky.root()
        else:
            z = rng.standard_normal(len(mean))
            v = mean + spsolve_triangular(factor.cholesky.root().T, z, lower=False)
        kernel = precision * joint.kernel(fixed + joint.effects_part(loadings, v), aux).sum()
        return float(kernel + (z @ z - v @ v - factor.cholesky.log_determinant) / 2)
