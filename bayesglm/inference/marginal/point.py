"""The MLE, REML and MAP of a model with group terms, with the uncertainty of every parameter and effect."""

from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError, listing
from bayesglm.inference.estimate import EffectErrors, Estimate
from bayesglm.inference.marginal.gaussian import times_factors
from bayesglm.inference.marginal.laplace import Evaluation, Marginal, Point, Role
from bayesglm.inference.marginal.modes import peaks_of, posterior_peaks
from bayesglm.inference.marginal.pattern import Pattern, pattern_of
from bayesglm.inference.marginal.summit import Maximum, maximum_near
from bayesglm.inference.mode import maximum_likelihood
from bayesglm.inference.newton import inverse_root
from bayesglm.inference.point import unbounded_aux
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import Statistics, deviance_and_pearson
from bayesglm.model.kernel import inner_aux
from bayesglm.model.model import Parameters
from bayesglm.model.normaliser import summed_normaliser
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

MAX_TAIL, MAX_UPDATES = 10_000, 2e8
CLOSE = 3.0
"""A rough peak this far below the highest may still prove the higher."""
UNBOUNDED_SD = 25.0
UNBOUNDED_ERROR = 30.0
"""Of a family's log parameter."""


def fit_marginal(problem: Problem, *, restricted: bool = False) -> Estimate:
    """The MAP if the problem has priors, and otherwise the MLE, or REML if `restricted`."""
    if restricted and problem.family.modelled:
        # Its coefficients would be maximised together with the effects, which understates the spread.
        name = problem.family.modelled[0].name
        raise BayesGLMError(f"method='reml' cannot fit a formula for {name}. Use method='mle' or 'mcmc'.")
    problem = problem.with_geometry()
    pattern, priors = _complete_pattern(problem), problem.model.priors
    role: Role = "integrated" if restricted else "maximised" if problem.family.quadratic and not priors else "held"
    if priors:
        surface, peaks = posterior_peaks(problem)
        prior = replace(problem.posterior.prior, jacobian=False, at_kinks="unsloped")
    else:
        problem.geometry.require_full_rank()
        x, prior = maximum_likelihood(problem).x[: len(problem.start)], None  # which refuses separation
        surface, peaks = peaks_of(problem, pattern, None, "integrated" if restricted else "maximised", x)
    if restricted:
        _require_information(problem, peaks[0].probe.evaluation)
    marginal, close = Marginal(problem, problem.joint, pattern, prior, role), peaks[0].probe.value - CLOSE
    with Progress("Maximising") as progress:
        found = [maximum_near(peak, surface, marginal, progress) for peak in peaks if peak.probe.value > close]
    if not any(found):
        raise BayesGLMError("The marginal likelihood has no valid maximum under this link. Use method='mcmc'.")
    best = max(filter(None, found), key=lambda each: each.probe.value)
    _require_maximum(problem, best.probe.evaluation)
    return _estimate(problem, best)


def _complete_pattern(problem: Problem) -> Pattern:
    pattern = problem.pattern
    if (
        not pattern.complete
        and not (pattern := pattern_of(problem.joint, MAX_TAIL, MAX_UPDATES, dense_tail=True)).complete
    ):
        raise BayesGLMError(
            f"The crossed factors {listing(dict.fromkeys(placed.term.name for placed in problem.joint.terms))} are too "
            f"large for a marginal likelihood, which takes up to {MAX_TAIL:,} effects beside the largest factor's. "
            "method='mcmc' has no such limit."
        )
    return pattern


def _require_information(problem: Problem, found: Evaluation) -> None:
    for placed, cholesky, freedom in zip(problem.joint.terms, found.point.choleskys, found.freedom, strict=True):
        if ((np.abs(cholesky.diagonal()) > problem.baseline.unit) & (freedom < 1e-4)).any():
            raise BayesGLMError(
                f"The variance of the group term of '{placed.term.name}' cannot be estimated, since the fixed terms "
                "already give each of its levels a coefficient. Keep only one of the two."
            )


def _require_maximum(problem: Problem, found: Evaluation) -> None:
    for placed, cholesky in zip(problem.joint.terms, found.point.choleskys, strict=True):
        if problem.family.link.is_cdf and np.abs(cholesky).max() > UNBOUNDED_SD:
            raise BayesGLMError(
                f"The likelihood has no maximum: '{problem.design.schema.response}' hardly varies within the levels "
                f"of '{placed.term.name}', so their sd grows without bound. Keep one row for each level, or use "
                "method='mcmc'."
            )


def _estimate(problem: Problem, best: Maximum) -> Estimate:
    summit, found, joint = best.summit, best.probe.evaluation, problem.joint
    point = replace(found.point, choleskys=summit.choleskys(best.probe.at))
    root, gaussian = inverse_root(_with_kinks_held(best)), found.gaussian
    # Each column of the root is a step in θ, and the differences say what follows it.
    follows = root.T @ np.linalg.pinv(best.steps, rtol=0)
    u = follows @ np.reshape(
        [after.point.u - before.point.u for before, after in best.changes], (len(root), joint.effects)
    )
    x, aux = root.T[:, : summit.size], root.T[:, summit.size :][:, : len(point.aux)]
    choleskys, growth = [summit.choleskys(column) for column in root.T], None
    if summit.marginal.role != "held":
        # As in lme4, the coefficients' covariance is that given the variances.
        own = gaussian.root.T
        x, aux = np.vstack([own, np.zeros((len(root), len(own)))]), np.vstack([np.zeros((len(own), aux.shape[1])), aux])
        u = np.vstack([-times_factors(joint, found.point.choleskys, own @ gaussian.response.T), u])
        choleskys = [[0 * each for each in point.choleskys]] * len(own) + choleskys
        if problem.family.quadratic:
            changes = [before.gaussian.information - after.gaussian.information for before, after in best.changes]
            growth = own @ np.tensordot(follows, np.reshape(changes, (len(root), *own.shape)), 1) @ own.T
    parameters = _parameters(problem, point)
    nudged = [
        np.array([each[t] for each in choleskys]).reshape(len(x), *c.shape) for t, c in enumerate(point.choleskys)
    ]
    reported = [
        (placed.term.reported_cholesky(c + 1e-6 * steps) - placed.term.reported_cholesky(c[None])) / 1e-6
        for placed, c, steps in zip(joint.terms, point.choleskys, nudged, strict=True)
    ]
    rows = [each.reshape(len(x), -1).T for each in joint.in_formula_order(reported)]
    whole = np.vstack([problem.coefficient_root(np.hstack([x, aux]).T), *rows])
    estimate = Estimate(
        "map" if problem.model.priors else "mle",
        _algorithm(problem, best),
        parameters,
        root=whole,
        restricted=summit.marginal.role == "integrated",
        effect_errors=_effect_errors(problem, best, point, u),
        growth=growth,
        statistics=_statistics(problem, best, parameters),
    )
    unbounded = inner_aux(problem.family) == 1 and not np.linalg.norm(aux) < UNBOUNDED_ERROR
    estimate = _with_exact_zeros(problem, best, estimate) if problem.model.priors else estimate
    return replace(estimate, cautions=unbounded_aux(problem) if unbounded else ())


def _with_kinks_held(best: Maximum) -> Array:
    """The information, made all but infinite for a coefficient that a Laplace prior holds at its centre."""
    if not best.summit.marginal.prior:
        return best.information
    rows, centres, _ = best.summit.kinks(best.probe)
    errors = np.linalg.norm(rows @ inverse_root(best.information), axis=1)
    held = (rows / errors[:, None])[np.abs(rows @ best.probe.at - centres) < 1e-6 * errors]
    return best.information + 1e12 * held.T @ held


def _with_exact_zeros(problem: Problem, best: Maximum, estimate: Estimate) -> Estimate:
    """Those coefficients, cleared of rounding."""
    assert estimate.root is not None
    coef, root = estimate.parameters.coef.copy(), estimate.root.copy()
    loose = problem.coefficient_root(inverse_root(best.information)[: best.summit.size + problem.likelihood.free_aux])
    errors, flat = np.linalg.norm(loose[: coef.size], axis=1), coef.reshape(-1)
    for centre in np.unique(best.summit.kinks(best.probe)[1]):
        held = np.flatnonzero(
            (np.abs(flat - centre) < 1e-5 * errors) & (np.linalg.norm(root[: coef.size], axis=1) < 1e-5 * errors)
        )
        flat[held], root[held] = centre, 0
    return replace(estimate, parameters=replace(estimate.parameters, coef=coef), root=root)


def _parameters(problem: Problem, point: Point) -> Parameters:
    joint = problem.joint
    u = point.u * np.concatenate(
        [np.tile(c.any(axis=1), p.term.levels) for p, c in zip(joint.terms, point.choleskys, strict=True)]
    )
    groups = joint.group_parameters([each[None] for each in point.choleskys], joint.report(u[None]))
    return replace(problem.parameters(np.append(point.x, point.aux)[None]), groups=groups)


def _effect_errors(problem: Problem, best: Maximum, point: Point, moves: Array) -> EffectErrors:
    joint, gaussian = problem.joint, best.probe.evaluation.gaussian
    changes = [placed.term.to_reported @ c for placed, c in zip(joint.terms, point.choleskys, strict=True)]
    blocks = gaussian.level_covariances(with_x=False)
    variances = [
        np.einsum("ab,jbc,ac->ja", change, each, change).ravel() for change, each in zip(changes, blocks, strict=True)
    ]
    order = np.concatenate(joint.in_formula_order([np.arange(joint.effects)[p.effects] for p in joint.terms]))
    return EffectErrors(
        joint.report(moves).T[order],
        np.concatenate(variances)[order],
        gaussian.cholesky.root(),
        joint.in_formula_order(
            [(placed.effects.start, change) for placed, change in zip(joint.terms, changes, strict=True)]
        ),
    )


def _algorithm(problem: Problem, best: Maximum) -> str:
    if best.summit.nodes:
        return f"BFGS, with the effects integrated out by adaptive quadrature on {best.summit.nodes} points"
    return "BFGS, with the effects integrated out " + ("exactly" if problem.family.quadratic else "by Laplace's method")


def _statistics(problem: Problem, best: Maximum, parameters: Parameters) -> Statistics:
    marginal, found, family = best.summit.marginal, best.probe.evaluation, problem.family
    loglik = found.value - marginal.log_prior(found.point.x, found.point.aux)[0]
    if len(found.point.aux) != 1:
        loglik += summed_normaliser(family, problem.design.rows.without_predictors(), parameters.aux)[0]
    if marginal.role == "integrated":  # over the formula's own coefficients
        to_coef = problem.design.rows.basis.to_coef(np.eye(len(problem.geometry.whole_gram)))
        loglik += family.predictor_count * np.linalg.slogdet(to_coef)[1]
    total, count = problem.baseline.total, len(problem.start) + len(found.point.aux) + problem.joint.variances
    deviance, dispersion = deviance_and_pearson(problem.design, parameters)[0], family.dispersion(parameters.aux)[0, 0]
    return Statistics(total, deviance, float(loglik), float(dispersion), count, total - count)
