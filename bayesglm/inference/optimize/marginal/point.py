"""The MLE, REML and MAP of a model with group terms or smooths, with the uncertainty of every parameter and effect."""

from dataclasses import replace

import numpy as np

from bayesglm.design.timeline import NO_CORRELATION
from bayesglm.errors import BayesGLMError, listing
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.optimize.marginal.errors import HELD, directions_at
from bayesglm.inference.optimize.marginal.laplace import Evaluation, Marginal, Role
from bayesglm.inference.optimize.marginal.modes import peaks_of, posterior_peaks
from bayesglm.inference.optimize.marginal.summit import Maximum, maximum_near
from bayesglm.inference.optimize.mode import pooled_start
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.optimize.point import unbounded_aux
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import Statistics, deviance_and_pearson
from bayesglm.model.kernel import inner_aux
from bayesglm.model.model import Parameters
from bayesglm.model.normaliser import summed_normaliser
from bayesglm.model.pattern import Pattern, pattern_of
from bayesglm.numerics import Array, squared_norms
from bayesglm.runtime import Progress

MAX_TAIL, MAX_UPDATES = 10_000, 2e8
CLOSE = 3.0
"""A rough peak this far below the highest may still prove the higher."""
UNBOUNDED_SD, UNBOUNDED_STEP = 25.0, 15.0
UNBOUNDED_ERROR = 30.0
"""Of a family's log parameter."""
STALLED = (
    "The optimiser has NOT converged: it stalled short of a maximum of the approximate marginal likelihood, so do not "
    "trust these estimates. Use method='mcmc', which needs no approximation."
)


def fit_marginal(problem: Problem, *, restricted: bool = False) -> Estimate:
    """The MAP if the problem has priors, and otherwise the MLE, or REML if `restricted`."""
    if restricted and problem.family.modelled and problem.design.schema.groups:
        # Its coefficients would be maximised together with the effects, which understates the spread.
        name = problem.family.modelled[0].name
        raise BayesGLMError(
            f"method='reml' cannot fit a formula for {name} beside group terms. Use method='mle' or 'mcmc'."
        )
    problem = problem.with_geometry()
    pattern, priors = _complete_pattern(problem), problem.model.priors
    role: Role = "integrated" if restricted else "maximised" if problem.family.quadratic and not priors else "held"
    if priors:
        surface, peaks = posterior_peaks(problem)
        prior = replace(problem.posterior.prior, jacobian=False, at_kinks="unsloped")
    else:
        problem.geometry.require_full_rank()
        _require_distinct_levels(problem)
        plain = problem.unpenalised if problem.model.curves else problem
        x, prior = problem.from_plain(pooled_start(plain)), None
        surface, peaks = peaks_of(problem, pattern, None, "integrated" if restricted else "maximised", x)
    if restricted:
        _require_information(problem, peaks[0].probe.evaluation)
    marginal, close = Marginal(problem, problem.joint, pattern, prior, role), peaks[0].probe.value - CLOSE
    with Progress("Maximising") as progress:
        found = [maximum_near(peak, surface, marginal, progress) for peak in peaks if peak.probe.value > close]
        for fall in (1, 2):
            if not any(each and each.reached for each in found):
                top = peaks[0]
                if lower := surface(top.probe.at - fall * (surface.powers == 2), top.probe.evaluation):
                    found.append(maximum_near(replace(top, probe=lower), surface, marginal, progress))
    if not any(found):
        raise BayesGLMError("The marginal likelihood has no valid maximum under this link. Use method='mcmc'.")
    best = max(filter(None, found), key=lambda each: (each.reached, each.probe.value))
    _require_maximum(problem, best.probe.evaluation)
    return _estimate(problem, best)


def _complete_pattern(problem: Problem) -> Pattern:
    pattern = problem.pattern
    if (
        not pattern.complete
        and not (pattern := pattern_of(problem.joint, MAX_TAIL, MAX_UPDATES, dense_tail=True)).complete
    ):
        raise BayesGLMError(
            f"The crossed factors {listing(dict.fromkeys(p.term.name for p in problem.joint.groups))} are too "
            f"large for a marginal likelihood, which takes up to {MAX_TAIL:,} effects beside the largest factor's. "
            "method='mcmc' has no such limit."
        )
    return pattern


def _require_distinct_levels(problem: Problem) -> None:
    for name, places in zip(problem.joint.monotone.names, problem.joint.monotone.levels, strict=True):
        kept = np.setdiff1d(range(places.max() + 1), problem.joint.smooths.places)
        gram = np.kron(np.eye(problem.family.predictor_count), problem.geometry.whole_gram)[np.ix_(kept, kept)]
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        if np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] < 1e-12:
            raise BayesGLMError(f"The levels of '{name}' are collinear with other terms. Leave those terms out.")


def _require_information(problem: Problem, found: Evaluation) -> None:
    for placed, cholesky, freedom in zip(problem.joint.groups, found.point.choleskys, found.freedom, strict=False):
        if ((np.abs(cholesky.diagonal()) > problem.baseline.unit) & (freedom < 1e-4)).any():
            raise BayesGLMError(
                f"The variance of the group term of '{placed.term.name}' cannot be estimated, since the fixed terms "
                "already give each of its levels a coefficient. Keep only one of the two."
            )


def _require_maximum(problem: Problem, found: Evaluation) -> None:
    monotone, response = problem.joint.monotone, problem.design.schema.response
    for name, places in zip(monotone.names, monotone.levels, strict=True):
        if problem.family.link.unitless and np.abs(np.diff(found.point.x[places], prepend=0)).max() > UNBOUNDED_STEP:
            raise BayesGLMError(
                f"The likelihood has no maximum: '{name}' can predict '{response}' perfectly in its first or last "
                "levels (separation), so a step grows without bound. Merge those levels, or use method='mcmc'."
            )
    for placed, cholesky in zip(problem.joint.groups, found.point.choleskys, strict=False):
        if problem.family.link.is_cdf and np.abs(cholesky).max() > UNBOUNDED_SD:
            raise BayesGLMError(
                f"The likelihood has no maximum: '{problem.design.schema.response}' hardly varies within the levels "
                f"of '{placed.term.name}', so their sd grows without bound. Keep one row for each level, or use "
                "method='mcmc'."
            )


def _estimate(problem: Problem, best: Maximum) -> Estimate:
    directions, parameters = directions_at(problem, best), _parameters(problem, best)
    unbounded = (
        inner_aux(problem.family) > problem.family.mean_aux_size
        and not np.linalg.norm(directions.aux) < UNBOUNDED_ERROR
    )
    estimate = Estimate(
        "map" if problem.model.priors else "mle",
        _algorithm(problem, best),
        parameters,
        root=directions.root(problem, best),
        restricted=best.summit.marginal.role == "integrated",
        effect_errors=directions.effect_errors(problem, best),
        growth=directions.growth,
        freedom=_freedom(problem, best.probe.evaluation) if problem.model.curves else None,
        statistics=_statistics(problem, best, parameters),
        cautions=unbounded_aux(problem, parameters) if unbounded else () if best.reached else (STALLED,),
    )
    if (timeline := problem.model.schema.timeline) and not timeline.signed:
        h = parameters.hyper["serial"]
        if h[0] < 0 and timeline.at_limit(h, directions.choleskys[len(problem.joint.groups)]):
            h[:] = NO_CORRELATION
    return _with_exact_zeros(problem, best, estimate) if problem.model.priors else estimate


def _freedom(problem: Problem, found: Evaluation) -> Array:
    joint, freedom = problem.joint, np.ones(problem.joint.coefficients)
    smooths, variances = joint.smooths, squared_norms(found.gaussian.root)
    freedom[smooths.places] -= smooths.precisions(smooths.sds(found.point.choleskys)) * variances[smooths.places]
    for places in joint.monotone.levels:
        freedom[places] = np.diff(_tied(problem, found)[places], prepend=0) != 0
    return freedom[problem.in_x]


def _tied(problem: Problem, found: Evaluation) -> Array:
    """x, with exact ties where a monotone effect's steps are zero but for rounding."""
    x, errors = found.point.x.copy(), np.abs(found.gaussian.information.diagonal()) ** -0.5
    for places, sign in zip(problem.joint.monotone.levels, found.point.directions, strict=True):
        steps = sign * np.diff(x[places], prepend=0)
        x[places] = sign * np.cumsum(np.where(steps > HELD * errors[places], steps, 0)) + 0.0
    return x


def _with_exact_zeros(problem: Problem, best: Maximum, estimate: Estimate) -> Estimate:
    """The coefficients that a Laplace prior holds at its centre, cleared of rounding."""
    assert estimate.root is not None
    coef, root = estimate.parameters.coef.copy(), estimate.root.copy()
    own = inverse_root(best.information)[: best.summit.size + problem.likelihood.free_aux]
    loose = np.zeros((problem.joint.coefficients + problem.likelihood.free_aux, len(own.T)))
    loose[np.delete(np.arange(len(loose)), problem.joint.smooths.places)] = own
    loose = problem.coefficient_root(loose)
    errors, flat = np.linalg.norm(loose[: coef.size], axis=1), coef.reshape(-1)
    for centre in np.unique(best.summit.kinks(best.probe)[1]):
        held = np.flatnonzero(
            (np.abs(flat - centre) < HELD * errors) & (np.linalg.norm(root[: coef.size], axis=1) < HELD * errors)
        )
        flat[held], root[held] = centre, 0
    return replace(estimate, parameters=replace(estimate.parameters, coef=coef), root=root)


def _parameters(problem: Problem, best: Maximum) -> Parameters:
    joint, point = problem.joint, best.probe.evaluation.point
    u = joint.by_terms([np.diag(each.any(axis=1) * 1.0) for each in best.choleskys], point.u[None].copy())
    choleskys, x = (
        [each[None] for each in best.choleskys],
        _tied(problem, best.probe.evaluation) if point.directions else point.x,
    )
    found, groups = (
        problem.parameters(np.append(x, point.aux)[None]),
        joint.group_parameters(choleskys, joint.report(u)),
    )
    return replace(found, groups=groups, hyper=found.hyper | joint.other_variances(choleskys))


def _algorithm(problem: Problem, best: Maximum) -> str:
    if not problem.joint.groups and not problem.model.smooth_sds:
        return "BFGS"
    if best.summit.nodes:
        return f"BFGS, with the effects integrated out by adaptive quadrature on {best.summit.nodes} points"
    what = " and ".join(["effects"] * bool(problem.joint.groups) + ["smooths"] * bool(problem.model.smooth_sds))
    return f"BFGS, with the {what} integrated out " + ("exactly" if problem.family.quadratic else "by Laplace's method")


def _statistics(problem: Problem, best: Maximum, parameters: Parameters) -> Statistics:
    marginal, found, family = best.summit.marginal, best.probe.evaluation, problem.family
    loglik = found.value - marginal.log_prior(found.point.x, found.point.aux)[0]
    if len(found.point.aux) != 1:
        loglik += summed_normaliser(family, problem.design.rows.without_predictors(), parameters.aux)[0]
    if marginal.role == "integrated":  # over the formula's own coefficients
        to_coef = problem.design.rows.basis.to_coef(np.eye(len(problem.geometry.whole_gram)))
        loglik += family.predictor_count * np.linalg.slogdet(to_coef)[1]
    total, count = problem.baseline.total, len(problem.start) + len(found.point.aux) + problem.joint.variances
    if problem.model.curves:
        steps = [curve.columns for curve in problem.model.curves if curve.term.monotone]
        count += int(sum(_freedom(problem, found)[columns].sum() for columns in steps)) - int((~problem.plain).sum())
    deviance, dispersion = deviance_and_pearson(problem.design, parameters)[0], family.dispersion(parameters.aux)[0, 0]
    return Statistics(total, deviance, float(loglik), float(dispersion), count, total - count)
