"""A fit as a DataTree with every group that ArviZ's functions read."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import linalg

from bayesglm.checks.loo import log_likelihood
from bayesglm.design.design import Design
from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError, require_count
from bayesglm.families import Family
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.model.variables import CENTRED, ROW, Naming
from bayesglm.numerics import Array, squared_norms
from bayesglm.priors.distributions import Distribution, Prior
from bayesglm.priors.resolved import JointNormal, JointStudentT, Penalised, Shares, Shrinkage, Smoothed
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.predictors import Predictors
from bayesglm.results.prior_draws import prior_draws
from bayesglm.results.sampling import draw_responses
from bayesglm.results.series import in_series
from bayesglm.results.tree import data_tree, draws_dataset

MAX_VALUES = 50_000_000
"""In each of the groups that hold a value for every draw and row."""
MAX_PRIOR_DRAWS = 1000


def full_tree(
    model: Model, estimate: Estimate, design: Design, rows: EncodedRows, draws: int | None, rng: np.random.Generator
) -> xr.DataTree:
    estimate = estimate if draws is None else estimate.thinned(require_count("draws", draws))
    family, parameters, observed = model.family, estimate.parameters, rows.encoded.observed
    count = rows.count if observed.frequency is None else round(observed.frequency.sum())
    if len(parameters) * (each := count * (len(family.predictor_names) + 1)) > MAX_VALUES:
        most = MAX_VALUES // (each * estimate.chains)
        raise BayesGLMError(
            f"{len(parameters):,} draws for {count:,} rows pass to_arviz's limit of {MAX_VALUES:,} values a group. "
            + f"Pass draws={most} to keep that many in each chain. " * (most > 0)
            + "loo() and idata have no such limit."
        )
    if observed.frequency is not None:
        # ArviZ counts each row once, so each is repeated as often as it occurred.
        rows = subset(rows, np.repeat(np.arange(rows.count), observed.frequency.astype(np.intp)))
        rows = with_observed(rows, replace(rows.encoded.observed, frequency=None))
    tree, naming = data_tree(model, estimate, replace(design, rows=rows)), Naming(model)

    def by_row(values: Array, chains: int) -> xr.Dataset:
        values = np.moveaxis(values, -1, 1)
        values = values.reshape(chains, -1, *values.shape[1:])
        dims = ("chain", "draw", ROW, "level")[: values.ndim]
        coords = {dim: naming.coords.get(dim, np.arange(size)) for dim, size in zip(dims, values.shape, strict=True)}
        return xr.Dataset({naming.response: (dims, values)}, coords)

    rows = in_series(model.schema, rows, both_sides=True)
    densities = Predictors(parameters, rows).collect(log_likelihood(family, parameters.aux))
    tree["log_likelihood"] = by_row(densities, estimate.chains)
    tree["posterior_predictive"] = by_row(_replicated(family, parameters, rows, rng), estimate.chains)
    log_priors = {
        name: (("chain", "draw"), v.reshape(estimate.chains, -1)) for name, v in _log_priors(model, parameters)
    }
    tree["log_prior"] = xr.Dataset(log_priors, {dim: tree["posterior"][dim] for dim in ("chain", "draw")})
    try:
        prior = prior_draws(model, design, min(len(parameters), MAX_PRIOR_DRAWS), rng)
    except BayesGLMError as error:
        tree.attrs["no_prior"] = str(error)
    else:
        tree["prior"] = draws_dataset(model, prior, 1)
        tree["prior_predictive"] = by_row(
            _replicated(family, prior, replace(rows, encoded=replace(rows.encoded, history=None)), rng), 1
        )
    return tree


def _replicated(family: Family, parameters: Parameters, rows: EncodedRows, rng: np.random.Generator) -> Array:
    """A response for each draw and row. The draws keep their order, as LOO-PIT pairs them with their weights."""
    seed = int(rng.integers(2**62))

    def draw(tile: Block, eta: Array) -> Array:
        y = draw_responses(family, np.random.default_rng([seed, *tile.position]), tile, eta, parameters.aux)
        # ArviZ tells counts by their type. A wide prior can give counts beyond any integer.
        return np.minimum(y, 2.0**62).astype(np.int64) if family.discrete else y

    return Predictors(parameters, rows).collect(draw)


def _log_priors(model: Model, parameters: Parameters) -> list[tuple[str, Array]]:
    """Up to constants, and of the top-level priors only, which are those that power-scaling should scale."""
    naming = Naming(model)
    priors, variables, phi = naming.priors, naming.variables(parameters), model.family.dispersion(parameters.aux)

    def density(prior: Prior, values: Array) -> Array:
        if isinstance(prior, JointNormal):
            return -squared_norms(linalg.solve_triangular(prior.cholesky, (values - prior.mean).T, lower=True).T) / 2
        if isinstance(prior, JointStudentT):
            return prior.log_density(values)
        if isinstance(prior, Penalised):
            l1, l2 = prior.rates(phi)
            return -(l1 * np.abs(values) + l2 * values**2 / 2 + prior.log_normaliser(phi)).sum(axis=1)
        assert isinstance(prior, Distribution)
        return prior.log_density(values).sum(axis=1)

    placed: dict[str, Prior | None] = {}
    for each in (naming, *naming.parts):
        placed[each.prefix + CENTRED] = each.priors.intercept
        for number, part in enumerate(each.priors.slopes):
            name = each.component(number)[0]
            if isinstance(part.prior, Shrinkage | Smoothed):
                placed["shrinkage" if isinstance(part.prior, Shrinkage) else f"sd_{name}"] = part.prior.hyperprior
            elif not isinstance(part.prior, Shares):
                placed[name] = part.prior
    placed |= {name: priors.aux[own.name] for own, name, _ in naming.free_own}
    found = [
        (name, density(prior, variables[name][1].reshape(len(parameters), -1)))
        for name, prior in placed.items()
        if prior is not None
    ]
    for term, (key, sds) in enumerate(zip(model.group_keys, priors.groups, strict=True)):
        placed_sd = np.linalg.norm(np.linalg.solve(priors.from_origin(term), parameters.groups[term].cholesky), axis=-1)
        found.append((f"sd_{key}", np.sum([prior.log_density(placed_sd[:, k]) for k, prior in enumerate(sds)], axis=0)))
    return found
