"""The maximum of a GLM's likelihood or posterior: where Newton's method starts, and what it means when it fails."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.design.rows import Block, StoredRows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.links import LOG
from bayesglm.inference.optimize.newton import Mode, inverse_root, maximise
from bayesglm.inference.optimize.starts import rough_maxima
from bayesglm.inference.problem import Problem
from bayesglm.model.density import Adjusted, Likelihood, Posterior
from bayesglm.model.kernel import QuadraticKernel, RowKernel, inner_aux, shaped
from bayesglm.model.normaliser import Normaliser
from bayesglm.numerics import Array

ROUGH = 0.05
"""A tolerance that is close enough for a sampler, or for a start."""
NOISELESS = 1e-22
"""Of the response's own dispersion."""
VANISHED = 1e-14
"""Of the other rows' φ: a row's that is smaller still was on its way to zero."""
MAX_LOG_MEAN = np.log(np.finfo(float).max) / 2
SPIKE_AUX = -5.0
SAMPLE_ROWS = 8192
ROWS_FOR_EACH_COEFFICIENT = 400
CHEAP_STEPS = 2
LOOSENING = 10.0


def precise(problem: Problem) -> float:
    """A tolerance at which the information at the last point evaluated is right to about six digits."""
    return 1e-13 * problem.design.rows.count


def at_typical_dispersion(problem: Problem) -> Likelihood:
    """φ scales the likelihood of the coefficients, and does not move its maximum."""
    typical = problem.model.dispersion or problem.baseline.dispersion
    return replace(problem.likelihood, dispersion=typical) if problem.family.dispersed else problem.likelihood


def maximum_likelihood(problem: Problem) -> Mode:
    """Over the coefficients and any aux but a dispersion."""
    likelihood, modes = at_typical_dispersion(problem), []
    for x in rival_starts(problem) or [starting_point(problem)]:
        if inner_aux(problem.family):
            x = maximise(likelihood, x, 10.0, free=slice(len(problem.start))).x
        modes.append(maximise(likelihood, x, precise(problem), movement=_Movement(problem)))
    return checked(problem, _highest(problem, modes), "likelihood")


def pooled_start(problem: Problem) -> Array:
    """For a search with the groups or smooths that `problem` ignores. It refuses separation."""
    try:
        return maximum_likelihood(problem).x
    except BayesGLMError:
        if not inner_aux(problem.family):
            raise
    # aux may have run off in place of the groups' variation, and taken the coefficients with it.
    likelihood, free = at_typical_dispersion(problem), slice(len(problem.start))
    held = maximise(likelihood, starting_point(problem), precise(problem), free=free, movement=_Movement(problem))
    return checked(problem, held, "likelihood").x


def rival_starts(problem: Problem) -> list[Array]:
    """One near each mode, if the likelihood itself may have several."""
    return rough_maxima(problem) if problem.family.without_formulas.heavy_tailed else []


def _highest(problem: Problem, modes: list[Mode]) -> Mode:
    """A spike on a few rows that are fitted exactly is infinitely high, and is no rival to a real maximum."""
    real = [mode for mode in modes if len(modes) == 1 or not vanished(problem, mode)]
    return max(real or modes, key=lambda mode: mode.value + np.nan_to_num(mode.gradient @ mode.step) / 2)


def posterior_mode(problem: Problem, posterior: Posterior, tolerance: float) -> Mode:
    x, likelihood = initial_point(problem, posterior), posterior.likelihood
    if likelihood.free_aux and problem.warm_start is None and problem.design.rows.count < 4 * SAMPLE_ROWS:
        rough = maximise(posterior, x, 10.0, free=slice(len(x) - likelihood.free_aux))
        x = rough.x if likelihood.family.constrained else rough.best
        if likelihood.family.dispersed:
            x[-1] = log_mean_deviance(problem, x[posterior.prior.extra : -1])
    return maximise(posterior, x, tolerance, movement=flat_movement(problem))


def highest_mode(problem: Problem, posterior: Posterior) -> Mode:
    """A heavy tail, or a φ that absorbs the misfit, can leave one mode near the prior and another near the data."""
    prior, priors = posterior.prior, problem.model.priors
    assert priors is not None
    exact = replace(posterior, prior=replace(prior, exact_curvature=True))
    if problem.warm_start is not None and not priors.contradicted:
        return posterior_mode(problem, exact, precise(problem))
    modes = [posterior_mode(problem, posterior, ROUGH)]
    if problem.warm_start is None and prior.students:
        loose = replace(prior, students=tuple(student.scaled(LOOSENING) for student in prior.students))
        far = posterior_mode(problem, replace(posterior, prior=loose), ROUGH)
        modes.append(maximise(posterior, far.x, ROUGH, movement=flat_movement(problem)))
    elif problem.warm_start is not None:
        # From the prior's side: its own mode, with the likelihood tempered until it only settles the flat directions.
        x, size = modes[0].x, len(problem.start)
        precision = prior.information(x)[:size, :size] + 1e-8 * modes[0].information[:size, :size]
        root = inverse_root(precision)
        near = np.append(x[:size] + root @ (prior.gradient(x[None])[0, :size] @ root), x[size:])
        if problem.family.dispersed and len(x) > size:
            near[-1] = log_mean_deviance(problem, near[:size])
        modes.append(maximise(posterior, near, ROUGH, movement=flat_movement(problem)))
    modes += [maximise(posterior, x, ROUGH, movement=flat_movement(problem)) for x in rival_starts(problem)]
    best = _highest(problem, modes)
    if best.outcome == "unbounded":
        return best
    return maximise(exact, best.x, precise(problem), movement=flat_movement(problem))


def initial_point(problem: Problem, posterior: Posterior) -> Array:
    x, spreads = starting_point(problem), problem.family.dispersed and posterior.likelihood.free_aux
    return np.concatenate([np.zeros(posterior.prior.extra), x, [log_mean_deviance(problem, x)] if spreads else []])


def flat_movement(problem: Problem) -> Callable[[Array], float] | None:
    """Only a flat prior on coefficients lets the posterior's mode run off to infinity."""
    assert problem.model.priors is not None
    return _Movement(problem) if problem.model.priors.flat_coefficients else None


def require_noise_at(problem: Problem, log_dispersion: float) -> None:
    """Residuals at the level of rounding leave the posterior of φ piled up at zero."""
    if log_dispersion < np.log(NOISELESS * problem.baseline.dispersion):
        raise BayesGLMError(
            f"The predictors give '{problem.design.schema.response}' exactly, with no noise left to estimate. Check "
            "that none is derived from the response, and that there are more rows than columns; or give dispersion=."
        )


def starting_point(problem: Problem) -> Array:
    """The coefficients and any aux but a dispersion. With many rows, they are fitted to a sample of them."""
    kernel, family, size = problem.kernel, problem.family, len(problem.start)
    if problem.warm_start is not None:
        return problem.warm_start
    if isinstance(kernel, QuadraticKernel):
        return problem.start if problem.geometry.defect else kernel.centre
    if family.constrained and not problem.design.schema.layout.intercept:
        # A row of zeros has an infinite mean under an inverse link, and its density need not show that.
        poles = problem.design.rows.map(lambda block: np.isinf(family.link.mean(block.predictor(problem.start))).any())
        if any(poles):
            raise _no_valid_start(problem)
    x = np.concatenate([problem.start, problem.baseline.aux[: inner_aux(family)]])
    if not family.linear_in_weights:
        return rough_maxima(problem)[0]
    wanted = max(SAMPLE_ROWS, ROWS_FOR_EACH_COEFFICIENT * size)
    if not isinstance(kernel, RowKernel) or kernel.rows.count < 3 * wanted or family.constrained:
        return x
    sample = replace(kernel, rows=StoredRows(kernel.rows.sample(wanted)))
    likelihood = replace(at_typical_dispersion(problem), kernel=sample)
    if inner_aux(family):
        likelihood = replace(likelihood, normaliser=Normaliser(family, sample.rows))
    gram = problem.geometry.gram
    # In the predictor's terms, a unit ridge on each column: it holds the levels that the sample has without events.
    squares = np.where(
        problem.design.schema.layout.discrete[problem.design.rows.basis.order],
        1,
        np.diag(gram) / problem.geometry.total,
    )
    ridge = np.concatenate(
        [np.tile(squares, len(problem.baseline.intercept)) / (problem.baseline.unit or 1) ** 2, np.ones(len(x) - size)]
    )
    mode = maximise(Adjusted(likelihood, x, np.zeros(len(x)), 0.25 * ridge), x, 1.0)
    if not kernel.rows.in_memory:  # where a pass costs the same whatever it computes
        return mode.best
    return _refined(at_typical_dispersion(problem), mode.best, mode.information * kernel.rows.count / sample.rows.count)


def _refined(likelihood: Likelihood, x: Array, information: Array) -> Array:
    """Steps on all the rows' gradient and a sample's curvature gain nearly as much as Newton's, with no Hessian."""
    root, best, least = inverse_root(information), x, np.inf
    for _ in range(CHEAP_STEPS):
        pull = likelihood.gradient(x[None], False)[1][0] @ root
        if not pull @ pull < least / 10:
            return x if pull @ pull < least else best
        best, least, x = x, pull @ pull, x + root @ pull
    return x


def log_mean_deviance(problem: Problem, coef: Array) -> float:
    """The curvature is remembered for Newton's first step."""
    mean = 2 * (problem.baseline.saturated - problem.kernel.curvature(coef, np.zeros(1))[0]) / problem.baseline.total
    return float(np.log(max(mean, NOISELESS / 100 * problem.baseline.dispersion)))


@dataclass(frozen=True)
class _Movement:
    """The squared change in the predictor, summed over rows, plus that in aux."""

    problem: Problem

    def by_column(self, step: Array) -> tuple[Array, Array]:
        problem = self.problem
        aux = inner_aux(problem.family)
        extra = problem.posterior.prior.extra if problem.model.priors else 0
        end = extra + len(problem.start)
        return np.atleast_2d(shaped(problem.family, step[extra:end])), step[end : end + aux]

    def __call__(self, step: Array) -> float:
        coef, aux = self.by_column(step)
        coef = coef / self.problem.units[: coef.shape[-1]]
        return float(((coef @ self.problem.geometry.whole_gram) * coef).sum() + aux @ aux)


def vanished(problem: Problem, mode: Mode) -> str | None:
    """The parameter, if any, that has taken some rows' spread to zero because the mean fits them exactly."""
    family = problem.family
    own = next((own for own in family.without_formulas.parameters if own.dispersion), None)
    if own is None or family.dispersed or not np.isfinite(mode.value):
        return None
    coef, aux = problem.likelihood.split(mode.x)

    def ends(block: Block) -> Array:
        phi = family.row_parameters(block.predictor(coef), aux)[own.name] ** (1 / own.power)
        return np.array([phi.min(initial=np.inf), phi.max(initial=0)])

    phi, typical = problem.design.rows.collect(ends).reshape(-1, 2), problem.baseline.dispersion
    least = max(
        VANISHED * min(phi[:, 1].max(), typical), (VANISHED if mode.outcome == "stalled" else NOISELESS) * typical
    )
    return own.name if phi[:, 0].min() < least else None


def require_spread(problem: Problem, mode: Mode, of: str) -> None:
    family, response = problem.family, problem.design.schema.response
    for own, aux in zip(family.parameters[::-1], mode.x[::-1], strict=False):
        if own.spike and aux < SPIKE_AUX:
            raise BayesGLMError(
                f"The {of} grows without bound as {own.name} falls to {own.least:g}. For '{response}', {own.spike}."
            )
    if name := vanished(problem, mode):
        inverse = any(own.name == name and own.power < 0 for own in family.without_formulas.parameters)
        fate = "grows without bound" if inverse else "shrinks to zero"
        remedy = "Look for tied responses, and merge or drop a level that has no others"
        raise BayesGLMError(
            f"The {of} has no usable maximum: the model can fit some rows of '{problem.design.schema.response}' "
            f"exactly, and {name} then {fate} for them. {remedy}."
            + " For a level of a few rows, use method='mcmc'."
            * (problem.model.priors is None)
        )


def require_finite_means(problem: Problem, mode: Mode, of: str) -> None:
    """A likelihood with a long right tail can give up an outlying row altogether, until that row's mean overflows."""
    if mode.outcome != "stalled" or problem.family.link != LOG or not np.isfinite(mode.value):
        return
    extra = problem.posterior.prior.extra if problem.model.priors else 0
    coef = shaped(problem.family, mode.x[extra : extra + len(problem.start)])
    if max(problem.design.rows.map(lambda block: block.predictor(coef).max(initial=0))) > MAX_LOG_MEAN:
        remedy = "Take logs of very skewed predictors" + ", or add an intercept" * (
            not problem.design.schema.layout.intercept
        )
        raise BayesGLMError(
            f"The {of} is greatest where some row's mean for '{problem.design.schema.response}' is too large for "
            f"floating point, so this model cannot describe the data. {remedy}."
        )


def _no_valid_start(problem: Problem) -> BayesGLMError:
    family = problem.family
    return BayesGLMError(
        f"No valid starting point was found for the {family.link.name} link: it gives some rows an impossible "
        f"mean for '{problem.design.schema.response}'. Add an intercept, or use link='{family.free_link}'."
    )


def checked(problem: Problem, mode: Mode, of: str) -> Mode:
    """The mode, or an error that says why there is none. An unbounded aux alone is left to the caller."""
    family, response = problem.family, problem.design.schema.response
    require_spread(problem, mode, of)
    require_finite_means(problem, mode, of)
    if mode.outcome == "converged":
        return mode
    if not np.isfinite(mode.value):
        raise _no_valid_start(problem)
    if mode.outcome == "stalled" and family.constrained:
        raise BayesGLMError(
            f"The {of} is greatest at the edge of what the {family.link.name} link allows, where some row's mean "
            f"for '{response}' stops being valid, so there is no ordinary maximum. Use method='mcmc', or "
            f"link='{family.free_link}'."
        )
    coef, aux = _Movement(problem).by_column(mode.step)
    if len(aux) > family.mean_aux_size and _Movement(problem)(mode.step) < aux @ aux + 1e-3:
        return mode
    basis, gram = problem.design.rows.basis, problem.geometry.gram
    coef = coef[:, : len(gram)]
    if family.modelled and (coef @ gram * coef).sum() < 1e-3 * problem.units[0] ** 2:
        return mode  # only a parameter's formula runs off, towards the family's limiting case
    columns = basis.from_coef(np.eye(len(gram)))
    squares = np.einsum("ij,ij->i", columns @ gram, columns) / problem.geometry.total
    spread = np.sqrt(np.maximum(squares - (columns @ problem.geometry.sums / problem.geometry.total) ** 2, 0))
    shares = (np.abs(basis.to_coef(coef)) * spread).ravel()
    culprits = [problem.model.coef_names[k] for k in np.argsort(-shares) if shares[k] > max(0.01 * shares.max(), 1e-6)]
    cause = f"{listing(culprits)} can predict '{response}' perfectly in some rows (separation)"
    if not culprits:
        cause = f"'{response}' has the same extreme value in every row"
        if family.fits_zeros and len(aux) > 1 and aux[0] > 0.01:
            cause = f"it keeps rising as {family.parameters[0].name} and the base family's mean fall to zero together"
    elif family.support not in ("binary", "classes"):
        level = "a level with every row censored" if family.censored_rows else "a level of zeros"
        cause = f"{listing(culprits)} can drive the mean of '{response}' to its limit in some rows ({level}?)"
    remedy = "method='mcmc' or 'map' with the default prior, or Ridge()"
    raise BayesGLMError(f"The {of} has no maximum: {cause}, so the estimates grow without bound. Use {remedy}.")
