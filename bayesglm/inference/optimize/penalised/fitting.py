"""MAP under any priors, with the λ and the dispersion that a penalty leaves open."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.optimize.penalised.folds import DEFAULT_FOLDS, random_folds
from bayesglm.inference.optimize.penalised.modes import Solution, maximise_posterior, minimise_penalised_loss
from bayesglm.inference.optimize.penalised.paths import DEFAULT_LAMS, fit_path
from bayesglm.inference.optimize.point import NEWTON, fit_smooth_map, unbounded_aux
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import deviance_and_pearson, fit_statistics
from bayesglm.model.resolution import PriorChoices
from bayesglm.numerics import Array
from bayesglm.priors import ElasticNet, Flat, Horseshoe, Laplace
from bayesglm.priors.penalties import penalty
from bayesglm.priors.resolved import Penalised

PROXIMAL_NEWTON = "proximal Newton with an active set"
MAX_PLUG_INS = 30
VANISHED = -16.0
"""A value of log(1/θ) that only a maximum at infinity reaches."""


def with_chosen_penalty(design: Design, choices: PriorChoices, rng: np.random.Generator) -> PriorChoices:
    """For MAP: a penalty without λ gets the one with the least cross-validated loss."""
    prior = choices.prior
    if isinstance(prior, Horseshoe):
        raise BayesGLMError(
            "Horseshoe() has no useful mode: its density is infinite where a slope is zero. "
            "Use method='mcmc', or Lasso() for a sparse MAP."
        )
    if not isinstance(prior, ElasticNet) or prior.lam is not None:
        return choices
    choices.check(design)
    count = DEFAULT_FOLDS if design.frame is None or design.frame.frequency is not None else design.rows.count
    found = fit_path(design, prior, DEFAULT_LAMS, random_folds(design, min(count, DEFAULT_FOLDS), rng))
    assert found.validation is not None
    lam = float(found.lams[found.validation.best])
    return replace(choices, prior=penalty(lam, prior.l1_ratio, standardize=bool(prior.standardize)))


def fit_map(problem: Problem) -> tuple[Problem, Estimate]:
    """The mode, and the problem that it is the mode of: that has φ held, if it is a plug-in."""
    priors, penalised = problem.model.priors, problem.model.penalty
    assert priors is not None
    kinked = any(isinstance(prior, Laplace) for prior in priors.on_coefficients)
    if priors.shared(Penalised) and (penalised is None or penalised.rows != problem.baseline.total):
        # J covers all the slopes and is a mean over the rows, so it is not the posterior by term, or after an update.
        problem, penalised = _at_the_modal_dispersion(problem.with_geometry()), None
        kinked |= any(isinstance(part.prior, Penalised) and part.prior.penalty.l1_ratio > 0 for part in priors.slopes)
    if penalised is None and not kinked:
        return problem, fit_smooth_map(problem)
    if penalised is None:
        solution = maximise_posterior(problem)
    elif problem.family.dispersed:
        problem, solution = _with_dispersion(problem)
    else:
        problem = _flat_aux(problem)
        plain = isinstance(priors.intercept, Flat | None) and not priors.aux_given
        solution = _minimum_of_loss(problem) if plain else maximise_posterior(problem.with_geometry())
    point, model = solution.point, problem.model
    # A plug-in φ was estimated, and is charged for.
    estimated = replace(model, dispersion=None) if model.priors and model.priors.plug_in else model
    statistics = fit_statistics(problem.design, estimated, point, problem.baseline.total, solution.freedom)
    statistics = replace(statistics, dispersion=float(problem.family.dispersion(point.aux)[0, 0]))
    algorithm = PROXIMAL_NEWTON if kinked or (penalised and penalised.penalty.l1_ratio) else NEWTON
    limited = [bool(own.limit) for own in problem.family.aux_parameters]
    cautions = unbounded_aux(problem, point) if (point.aux[0, limited] < VANISHED).any() else ()
    return problem, Estimate("map", algorithm, point, root=solution.root, statistics=statistics, cautions=cautions)


def _at_the_modal_dispersion(problem: Problem) -> Problem:
    """With a free φ held at the fit's own Pearson estimate. The two are found in turn, since φ scales only the
    penalty's share of the prior."""
    priors = problem.model.priors
    assert priors is not None
    if not problem.family.dispersed or problem.model.dispersion is not None:
        return problem
    if priors.aux_given:
        raise BayesGLMError(
            "This MAP holds φ at a plug-in estimate, so it takes no aux_prior. Give dispersion=, or use method='mcmc'."
        )
    phi = problem.baseline.dispersion
    for _ in range(MAX_PLUG_INS):
        solution, before = maximise_posterior(held := problem.with_plug_in(phi)), phi
        if abs((phi := _required(held, solution, _pearson_dispersion(held, solution))) / before - 1) < 1e-6:
            break
    return problem.with_plug_in(phi)


def with_plug_in_dispersion(problem: Problem) -> Problem:
    """For MCMC and `build`: a given λ fixes the prior's scale only together with φ."""
    priors = problem.model.priors
    assert priors is not None and problem.model.penalty is not None
    if not problem.family.dispersed or problem.model.dispersion is not None or priors.aux_given:
        return problem
    if problem.design.schema.groups:
        raise BayesGLMError(
            f"{problem.model.penalty.penalty} sets the prior's scale relative to the dispersion φ, and a model with "
            "group terms has no penalised fit to estimate φ from. Give dispersion= or aux_prior=, or leave out λ, as "
            "in Ridge() or Lasso(), to learn the scale."
        )
    solution = _minimum_of_loss(problem)
    return problem.with_plug_in(_required(problem, solution, _pearson_dispersion(problem, solution)))


def _flat_aux(problem: Problem) -> Problem:
    """J has no term for θ, the cutpoints or a parameter's formula, so their priors are flat unless they were given."""
    priors = problem.model.priors
    assert priors is not None
    parts = {
        name: replace(
            part,
            intercept=part.intercept and Flat(),
            slopes=tuple(replace(component, prior=Flat()) for component in part.slopes),
        )
        for name, part in priors.parts.items()
    }
    aux = {name: prior if name in priors.aux_given else Flat() for name, prior in priors.aux.items()}
    flat = replace(priors, aux=aux, aux_given=tuple(aux), parts=parts)
    return replace(problem, model=replace(problem.model, priors=flat))


def _held(problem: Problem, phi: float) -> Problem:
    return problem.with_plug_in(phi).with_geometry()


def _minimum_of_loss(problem: Problem) -> Solution:
    """At φ = 1."""
    if problem.design.schema.layout.intercept or not problem.family.constrained:
        return minimise_penalised_loss(problem)
    # Zero slopes would give impossible means, so this needs the general method's starting point.
    return maximise_posterior(_held(problem, 1.0) if problem.family.dispersed else problem.with_geometry())


def _pearson_dispersion(problem: Problem, solution: Solution) -> float:
    """NaN if the fit leaves too few degrees of freedom."""
    total = problem.baseline.total
    left, pearson = total - solution.freedom, deviance_and_pearson(problem.design, solution.point)[1]
    return pearson / left if left >= np.clip(total / 10, 1, 5) and pearson > 0 else np.nan


def _required(problem: Problem, solution: Solution, phi: float) -> float:
    if np.isnan(phi):
        total = problem.baseline.total
        raise BayesGLMError(
            f"The penalised fit uses {solution.freedom:,.1f} of the {total:,.0f} rows' degrees of freedom, which "
            "leaves too few to estimate the dispersion φ. Give dispersion=, use a larger λ, or leave out λ, as in "
            "Ridge() or Lasso(), to learn the scale."
        )
    return phi


def _with_dispersion(problem: Problem) -> tuple[Problem, Solution]:
    """φ scales the likelihood and the penalty alike, so it moves the coefficients only through an intercept_prior."""
    priors, phi = problem.model.priors, problem.model.dispersion
    assert priors is not None
    solution, flat = _minimum_of_loss(problem), isinstance(priors.intercept, Flat | None)
    if phi is None and priors.aux_given:
        return problem, _with_free_dispersion(problem, solution, flat_intercept=flat)
    if phi is None:
        phi = _pearson_dispersion(problem, solution)
        problem = problem if np.isnan(phi) else problem.with_plug_in(phi)
    if flat:
        return problem, solution.at_dispersion(phi)
    return problem, maximise_posterior(_held(problem, _required(problem, solution, phi)))


def _with_free_dispersion(problem: Problem, solution: Solution, *, flat_intercept: bool) -> Solution:
    """Under an aux_prior: φ and the coefficients in turn, each at its mode given the other."""
    log_phi, error = _dispersion_mode(problem, solution)
    solution = solution.at_dispersion(np.exp(log_phi))
    for _ in range(0 if flat_intercept else 200):
        solution, before = maximise_posterior(_held(problem, np.exp(log_phi))), log_phi
        log_phi, error = _dispersion_mode(problem, solution)
        if abs(log_phi - before) < 1e-7:
            break
    root = None if solution.root is None else linalg.block_diag(solution.root[:-1], error)
    return Solution(replace(solution.point, aux=np.array([[log_phi]])), root, solution.freedom)


def _dispersion_mode(problem: Problem, solution: Solution) -> tuple[float, float]:
    """log φ at its mode given the coefficients, and its standard error."""
    from scipy import optimize

    priors, penalised, own = problem.model.priors, problem.model.penalty, problem.family.parameters[0]
    assert priors is not None and penalised is not None
    slopes, (l1, l2) = solution.point.coef[0, int(problem.design.schema.layout.intercept) :], penalised.rates()
    loss = deviance_and_pearson(problem.design, solution.point)[0] / 2 + l1 @ np.abs(slopes) + l2 @ slopes**2 / 2
    prior, kernel = priors.aux[own.name], problem.baseline.saturated - loss

    def log_density(aux: Array) -> Array:
        normalisers = problem.normaliser(aux) - penalised.log_normaliser(np.exp(aux)[:, None]).sum(axis=1)
        return kernel * np.exp(-aux) + normalisers + prior.log_density(np.exp(own.power * aux))

    guess = np.log(2 * loss / problem.baseline.total)
    mode = optimize.minimize_scalar(lambda aux: -log_density(np.array([aux]))[0], (guess - 0.1, guess), tol=1e-10).x
    curvature = log_density(mode + np.array([-1e-3, 0, 1e-3])) @ [-1, 2, -1] / 1e-6
    return float(mode), float(curvature**-0.5)
