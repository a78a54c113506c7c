"""Independent draws of every parameter from a model's priors."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.design.design import Design
from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError, listing, require_count
from bayesglm.model.model import GroupParameters, Model, Parameters
from bayesglm.model.variables import Naming
from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution, Flat, Laplace, Normal, Positive, Prior, StudentT
from bayesglm.priors.resolved import JointNormal, JointStudentT, Penalised, PriorSet, Shares, Shrinkage, Smoothed
from bayesglm.results.series import random_paths

MAX_NUMBERS_PROPOSED = 2e8
NUMBERS_IN_A_BATCH = 2**18
SCREENING_ROWS = 24
DRAWS_FOR_A_SHARE = 1000


def prior_draws(model: Model, design: Design | None, count: int, rng: np.random.Generator) -> Parameters:
    """From the prior that the fit used: under a constrained link, it is cut to where every training row is valid."""
    count, priors = require_count("draws", count), _priors(model)
    if priors.flat:
        raise BayesGLMError(
            f"A flat prior has no draws, and the prior is flat on {listing(priors.flat)}. "
            "Refit with a proper one, through prior=, intercept_prior= or aux_prior=."
        )
    if not model.family.constrained:
        return stated_prior_draws(model, count, rng)
    if design is None:
        raise BayesGLMError(
            f"Under the {model.family.link.name} link the prior depends on the training rows, "
            "and this fit was saved without them."
        )
    return _truncated(model, design, count, rng)[0].take(slice(count))


def valid_share(model: Model, design: Design, rng: np.random.Generator) -> tuple[float, float]:
    """The stated prior's mass where every training row is valid, and its relative Monte Carlo error."""
    accepted, proposed = _truncated(model, design, DRAWS_FOR_A_SHARE, rng)
    return len(accepted) / proposed, float(np.sqrt(1 / len(accepted) - 1 / proposed))


def stated_prior_draws(model: Model, count: int, rng: np.random.Generator, *, grouped: bool = True) -> Parameters:
    """From the priors as they are stated, with no truncation. Whatever depends on a flat prior is NaN."""
    priors, family = _priors(model), model.family
    aux = np.full((count, family.aux_size), np.log(priors.dispersion or 1.0))
    naming = Naming(model)
    for own, _, power in naming.free_own:
        places = naming.places_of(own)
        aux[:, places] = np.log(_draw(priors.aux[own.name], aux[:, places].shape, rng)) / power
    predictors = family.predictor_shape
    weights: Array = np.empty((count, sum(len(part.places) for part in priors.slopes)))
    hyper: dict[str, Array] = {}
    for part in priors.slopes:
        shape = (count, len(part.places))
        if isinstance(part.prior, Penalised):
            weights[:, part.places] = _penalised(part.prior, family.dispersion(aux), shape, rng)
        elif isinstance(part.prior, Shrinkage):
            weights[:, part.places], scales = _shrunk(part.prior, family.dispersion(aux), shape, rng)
            hyper |= scales
        elif isinstance(part.prior, Smoothed):
            sds = _draw(part.prior.hyperprior, (count, len(part.prior.names)), rng)
            weights[:, part.places] = rng.standard_normal(shape) * part.prior.scales(sds)
            hyper |= dict(zip(part.prior.names, sds.T, strict=True))
        elif isinstance(part.prior, Shares):
            weights[:, part.places] = weights[:, part.places[-1:] + 1] * np.sort(rng.random(shape))
        else:
            weights[:, part.places] = _draw(part.prior, shape, rng)
    if priors.all_classes:
        weights = weights.reshape(count, len(family.levels), -1)
        weights, hyper["reference"] = weights[:, 1:] - weights[:, :1], weights[:, 0]
    coef = weights.reshape(count, *predictors, len(model.slope_names))
    if priors.intercept is not None:
        centred = _draw(priors.intercept, (count, *predictors), rng)
        coef = np.concatenate([(centred - coef @ priors.means)[..., None], coef], axis=-1)
    for own_draws in [stated_prior_draws(part, count, rng) for part in model.parts.values()]:
        coef, hyper = np.concatenate([coef, own_draws.coef], axis=-1), hyper | own_draws.hyper
    groups = tuple(
        _group(priors.groups[term], len(group.levels), group.correlated, count, rng).changed(priors.from_origin(term))
        for term, group in enumerate(model.schema.groups if grouped else ())
    )
    if (timeline := model.schema.timeline) and model.schema.formula.serial:
        hyper["serial"] = np.arctanh(rng.uniform(-1, 1, count))
        if groups and timeline.latent:
            gaps = timeline.gaps_before(timeline.points)
            paths = random_paths(
                timeline,
                hyper["serial"],
                np.array([gaps, gaps + np.inf, np.isfinite(gaps)]),
                rng.standard_normal((count, len(gaps))),
            )
            groups = (*groups[:-1], replace(groups[-1], effects=paths[..., None] * groups[-1].cholesky))
    return Parameters(coef, aux, groups, hyper)


def _priors(model: Model) -> PriorSet:
    if model.priors is None:
        raise BayesGLMError("The MLE has flat priors, which have no draws. Refit with method='mcmc' or 'map'.")
    return model.priors


def _draw(prior: Prior, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    match prior:
        case JointNormal():
            return (prior.mean + rng.standard_normal((shape[0], len(prior.mean))) @ prior.cholesky.T).reshape(shape)
        case JointStudentT():
            return prior.draw(rng, shape[0]).reshape(shape)
        case Positive():
            return np.abs(_draw(prior.unfolded, shape, rng))
        case Distribution(bounded=True):
            return prior.quantile(rng.random(shape))
        case Normal():
            return rng.normal(prior.mu, prior.sigma, shape)
        case Laplace():
            return rng.laplace(prior.mu, prior.b, shape)
        case StudentT():
            return prior.mu + prior.sigma * rng.standard_t(prior.nu, shape)
    assert isinstance(prior, Flat)
    return np.full(shape, np.nan)


def _penalised(prior: Penalised, phi: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    l1, l2 = prior.rates(phi)
    if prior.penalty.l1_ratio == 1:
        return rng.laplace(size=shape) / l1
    # |w| is the part above zero of a normal whose mean is −l1/l2.
    edge = l1 / np.sqrt(l2)
    beyond = -special.ndtri_exp(special.log_ndtr(-edge) - rng.standard_exponential(shape))
    return rng.choice([-1.0, 1.0], shape) * (beyond - edge) / np.sqrt(l2)


def _shrunk(
    prior: Shrinkage, phi: Array, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    hyper = {"shrinkage": _draw(prior.hyperprior, shape[:1], rng)}
    if prior.name == "horseshoe":
        hyper["local"] = np.abs(rng.standard_cauchy(shape))
    scales = prior.scales(hyper["shrinkage"][:, None], phi, hyper.get("local"))
    return _draw(Laplace() if prior.name == "lasso" else Normal(), shape, rng) * scales, hyper


def _group(
    priors: tuple[Prior, ...], levels: int, correlated: bool, count: int, rng: np.random.Generator
) -> GroupParameters:
    size, factor = len(priors), np.eye(len(priors))
    if correlated:
        # Bartlett's factor of a Wishart with size + 1 degrees of freedom, whose correlations are uniform.
        diagonal = np.sqrt(rng.chisquare(size + 1 - np.arange(size), (count, size)))
        factor = np.tril(rng.standard_normal((count, size, size)), -1) + diagonal[..., None] * factor
        factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
    cholesky = np.column_stack([_draw(prior, (count,), rng) for prior in priors])[..., None] * factor
    return GroupParameters(cholesky, rng.standard_normal((count, levels, size)) @ np.swapaxes(cholesky, 1, 2))


def _truncated(model: Model, design: Design, count: int, rng: np.random.Generator) -> tuple[Parameters, int]:
    """At least so many, by rejection, and how many were proposed. A few rows reject most, so the rest seldom run."""
    family, rows = model.family, design.rows

    def invalid(proposals: Parameters, block: Block) -> Array:
        eta = block.predictor(rows.basis.from_coef(proposals.coef), proposals.effects)
        # The valid predictors form an interval, so each draw's extremes decide.
        ends = np.stack([eta.min(axis=-1), eta.max(axis=-1)], axis=-1)
        return (~np.isfinite(family.expectation(ends, proposals.aux))).sum(axis=-1)

    def on_all_rows(proposals: Parameters) -> Parameters:
        return proposals.take(rows.sum(lambda block: invalid(proposals, block), len(proposals)) == 0)

    one = stated_prior_draws(model, 1, rng)
    numbers = one.coef.size + sum(group.effects.size for group in one.groups) + SCREENING_ROWS
    batch, few, proposed = max(NUMBERS_IN_A_BATCH // numbers, 16), rows.sample(SCREENING_ROWS), 0
    found: list[Parameters] = []
    while (accepted := sum(map(len, found))) < count:
        if proposed * numbers * count > MAX_NUMBERS_PROPOSED * (accepted + 3 * np.sqrt(accepted) + 5):
            raise BayesGLMError(
                f"Under the {family.link.name} link only {accepted:,} of {proposed:,} draws from the prior give every "
                "training row a valid mean. Ask for fewer draws, or refit with a narrower prior or a link such as "
                f"'{family.free_link}'."
            )
        proposals = stated_prior_draws(model, batch, rng)
        proposals, proposed = proposals.take(invalid(proposals, few) == 0), proposed + batch
        found += [on_all_rows(proposals)] if len(proposals) else []
    return Parameters.joined(found), proposed
