"""The normal approximation at a marginal maximum, for every parameter and every level's effects."""

from dataclasses import dataclass

import numpy as np

from bayesglm.inference.estimate import EffectErrors
from bayesglm.inference.optimize.marginal.gaussian import times_factors
from bayesglm.inference.optimize.marginal.summit import Maximum
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.problem import Problem
from bayesglm.numerics import Array

NUDGE = 1e-6
HELD = 1e-5
"""A distance from a Laplace prior's kink, in standard errors."""


@dataclass(frozen=True)
class Directions:
    """Independent changes of one standard error each, as rows."""

    x: Array
    aux: Array
    choleskys: list[Array]
    u: Array
    growth: Array | None = None
    """As in `Estimate`."""

    def root(self, problem: Problem, best: Maximum) -> Array:
        """As `Estimate` holds it."""
        joint, rows = problem.joint, []
        for placed, cholesky, steps in zip(joint.terms, best.choleskys, self.choleskys, strict=True):
            before, after = (placed.term.reported_cholesky(cholesky + size * steps) for size in (0, NUDGE))
            rows.append((after - before).reshape(len(steps), -1).T / NUDGE)
        of_variances = [*joint.in_formula_order(rows), *rows[len(joint.groups) :]]
        return np.vstack([problem.coefficient_root(np.hstack([self.x, self.aux]).T), *of_variances])

    def effect_errors(self, problem: Problem, best: Maximum) -> EffectErrors | None:
        joint, gaussian = problem.joint, best.probe.evaluation.gaussian
        if not joint.groups:
            return None
        scales = [placed.term.to_reported @ each for placed, each in zip(joint.groups, best.choleskys, strict=False)]
        blocks = zip(scales, gaussian.level_covariances(with_x=False), strict=True)
        variances = np.concatenate([np.einsum("ab,jbc,ac->ja", scale, each, scale).ravel() for scale, each in blocks])
        order = np.concatenate(joint.in_formula_order([np.arange(joint.effects)[p.effects] for p in joint.groups]))
        placed = joint.in_formula_order([(p.effects.start, each) for p, each in zip(joint.groups, scales, strict=True)])
        return EffectErrors(joint.report(self.u.copy()).T[order], variances[order], gaussian.cholesky.root(), placed)


def directions_at(problem: Problem, best: Maximum) -> Directions:
    summit, found, joint = best.summit, best.probe.evaluation, problem.joint
    steps = inverse_root(_with_kinks_held(best)).T

    def following(changes: list[Array], shape: tuple[int, ...]) -> Array:
        """Along `steps`, from the changes along the steps that gave the Hessian."""
        return np.tensordot(steps @ np.linalg.pinv(best.steps, rtol=0), np.reshape(changes, (len(steps), *shape)), 1)

    u = following([after.point.u - before.point.u for before, after in best.changes], (joint.effects,))
    # As in lme4, the coefficients' covariance is that given the variances. A curve follows its sd too far for that.
    x = following([after.point.x - before.point.x for before, after in best.changes], (joint.coefficients,))
    x *= len(joint.smooths.places) > 0
    x[:, summit.held], aux, _ = np.hsplit(steps, np.cumsum([summit.size, len(found.point.aux)]))
    choleskys, own, growth = summit.choleskys(steps), found.gaussian.root.T, None
    if not len(own):
        return Directions(x, aux, choleskys, u)
    if problem.family.quadratic and summit.marginal.role != "held":
        changes = [before.gaussian.precision - after.gaussian.precision for before, after in best.changes]
        growth = own @ following(changes, (len(own),) * 2) @ own.T
    aux, *choleskys = (np.concatenate([np.zeros((len(own), *each.shape[1:])), each]) for each in (aux, *choleskys))
    falls = times_factors(joint, found.point.choleskys, own @ found.gaussian.response.T)
    return Directions(np.vstack([own, x]), aux, choleskys, np.vstack([-falls, u]), growth)


def _with_kinks_held(best: Maximum) -> Array:
    """The information, made all but infinite for a coefficient that a Laplace prior holds at its centre."""
    if not best.summit.marginal.prior:
        return best.information
    rows, centres, _ = best.summit.kinks(best.probe)
    errors = np.linalg.norm(rows @ inverse_root(best.information), axis=1)
    held = (rows / errors[:, None])[np.abs(rows @ best.probe.at - centres) < HELD * errors]
    return best.information + held.T @ held * (10 / HELD) ** 2
