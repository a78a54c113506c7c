"""The log marginal likelihood, by bridge sampling between the posterior and a normal that is fitted to it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesglm.checks.bridge import bridge
from bayesglm.checks.funnel import Funnel
from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError, listing
from bayesglm.inference.methods import problem_of
from bayesglm.inference.problem import Problem
from bayesglm.model.density import possible
from bayesglm.model.model import Model, Parameters
from bayesglm.model.unconstrained import Unconstrained
from bayesglm.numerics import LOG_2PI, Array, squared_norms, weighted_sum
from bayesglm.results.predictors import series_log_likelihood
from bayesglm.results.prior_draws import valid_share
from bayesglm.results.result import Result
from bayesglm.results.series import in_series
from bayesglm.runtime import Progress

MIN_DRAWS, MIN_DRAWS_FOR_EACH_PARAMETER = 400, 6
MAX_ERROR = 0.5
THINNING_WITH_GROUPS = 2
"""Each draw then takes a sparse factorisation."""


@dataclass(frozen=True)
class Evidence:
    estimate: float
    se: float
    cautions: list[str]


def evidence(result: Result, rng: np.random.Generator) -> Evidence:
    result.require_mcmc("log_evidence")
    result.require_observed("log_evidence")
    model, draws, chains = result.model, result.estimate.parameters, result.estimate.chains
    assert model.priors is not None
    if model.priors.flat:
        raise BayesGLMError(
            f"The evidence is undefined under an improper prior, and the prior on {listing(model.priors.flat)} is "
            "Flat(). Refit with a proper one, through prior=, intercept_prior= or aux_prior=."
        )
    if model.schema.timeline and draws.groups:
        raise BayesGLMError(
            "log_evidence cannot integrate out a latent series, or group effects beside ar1(). Compare fits by LOO, or "
            "by the AIC of method='mle'."
        )
    space, design = Unconstrained(model, draws), result.training("log_evidence")
    vectors = space.vectors(draws)
    if len(draws) < (needed := max(MIN_DRAWS, MIN_DRAWS_FOR_EACH_PARAMETER * vectors.shape[1])):
        raise BayesGLMError(f"log_evidence needs {needed:,} draws, and this fit has {len(draws):,}. Refit with more.")
    # A normal that was fitted to the very draws that it is judged on would bias the estimate downwards.
    early, late = np.array_split(np.arange(len(draws)).reshape(chains, -1), 2, axis=1)
    late = late[:, :: THINNING_WITH_GROUPS if draws.groups else 1]
    problem, fitted = problem_of(model, design).with_geometry(), draws.take(early.ravel())
    straightened = model.priors.learned and not model.schema.formula.marginal and not model.priors.all_classes
    funnel = Funnel(problem, space, fitted) if straightened else None
    vectors = funnel.moved(vectors, inward=True)[0] if funnel else vectors
    centre, size = vectors[early.ravel()].mean(axis=0), vectors.shape[1]
    root = np.linalg.qr((vectors[early.ravel()] - centre) / np.sqrt(early.size - 1), mode="r")
    if not root.diagonal().all():
        raise BayesGLMError("Some parameter never moved in these draws, so they cannot give the evidence.")
    likelihood = _log_likelihood(problem, fitted, rng)

    def log_ratio(vectors: Array, own: Parameters | None) -> Array:
        z = linalg.solve_triangular(root, (vectors - centre).T, "T").T
        vectors, jacobian = funnel.moved(vectors, inward=False) if funnel else (vectors, 0.0)
        parameters, prior = space.parameters(vectors)
        normal = -(squared_norms(z) + size * LOG_2PI) / 2 - np.log(np.abs(root.diagonal())).sum()
        return possible(likelihood(parameters if own is None else own) + prior + jacobian - normal)

    at_posterior = log_ratio(vectors[late.ravel()], draws.take(late.ravel())).reshape(late.shape)
    at_normal = log_ratio(centre + rng.standard_normal((late.size, size)) @ root, None)[None]
    estimate, error, overlap = bridge(at_posterior, at_normal)
    if model.family.constrained:
        share, relative_error = valid_share(model, design, rng)
        estimate, error = estimate - np.log(share), np.hypot(error, relative_error)
    cautions = _prior_cautions(model)
    if not overlap or error > MAX_ERROR:
        cautions.append(
            "The evidence is unreliable, and its error may be larger than se: the posterior is too far from a normal "
            "for this many draws. Refit with more draws, or compare the fits by LOO."
        )
    if result.estimate.cautions:
        cautions.append("The evidence is unreliable, since MCMC did not converge.")
    return Evidence(float(estimate), float(error), cautions)


def _prior_cautions(model: Model) -> list[str]:
    assert model.priors is not None
    cautions = []
    if model.priors.widened:
        cautions.append(
            f"The default prior on {listing(model.priors.widened)} was widened to suit these data, so the evidence "
            "counts them twice, and favours this fit. For a Bayes factor, refit with priors of your own."
        )
    if model.priors.plug_in:
        cautions.append(
            "φ is held at an estimate from these data, which the evidence does not charge for. For a Bayes factor, "
            "refit with dispersion= or aux_prior=."
        )
    return cautions


def _log_likelihood(problem: Problem, draws: Parameters, rng: np.random.Generator) -> Callable[[Parameters], Array]:
    """With any group effects weighed against a Gaussian for them. One pass finds the constant that samplers omit."""
    family, rows, fast, one = problem.family, problem.design.rows, problem.likelihood, draws.take(slice(1))

    def at_one(block: Block) -> Array:
        eta = block.predictor(rows.basis.from_coef(one.coef), one.effects)
        whole = weighted_sum(family.log_density(block.observed, eta, one.aux), block.observed.frequency)
        return np.stack([whole, family.kernel_sum(block.observed, eta, one.aux)])

    def of_fixed_effects(values: Parameters) -> Array:
        coef = rows.basis.from_coef(values.coef).reshape(len(values), -1)
        return fast.value(np.hstack([coef, values.aux[:, : fast.free_aux]]))

    if (in_order := in_series(problem.model.schema, rows)) is not rows:
        return lambda values: series_log_likelihood(family, values, in_order)
    whole, kernel = rows.sum(at_one)
    if not draws.groups:
        constant = whole - of_fixed_effects(one)
        return lambda values: of_fixed_effects(values) + constant
    from bayesglm.inference.optimize.marginal.conditional import ConditionalEffects

    effects = ConditionalEffects(problem, draws)
    constant = whole - fast.with_normaliser(kernel / family.dispersion(one.aux)[:, 0], one.aux)

    def with_effects(values: Parameters) -> Array:
        weights = np.empty(len(values))
        with Progress("Integrating", len(values)) as progress:
            for k in range(len(values)):
                weights[k] = effects.log_weight(values, k, rng)
                progress.advance()
        return fast.with_normaliser(weights, values.aux) + constant

    return with_effects
