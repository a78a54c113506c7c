"""The PyMC model, which is the definition of the posterior: tests hold every fast sampler's density to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
from scipy import sparse

from bayesglm.design.design import Design
from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.model.model import Model
from bayesglm.model.serial_pymc import given_the_last_error, latent_series
from bayesglm.model.variables import CENTRED, ROW, ROW_DATA, STEP_CORRELATION, Naming
from bayesglm.priors.distributions import Distribution, Prior
from bayesglm.priors.resolved import JointNormal, JointStudentT, Penalised, Shares, Shrinkage, Smoothed


def build_pymc_model(model: Model, design: Design) -> pm.Model:
    if not isinstance(design.rows, EncodedRows):
        raise BayesGLMError("A PyMC model holds its rows in memory, so it cannot be built from a Dask frame.")
    naming, layout = Naming(model), model.schema.layout
    block = design.rows.rebased(layout.plain_basis).whole()
    with pm.Model(coords=naming.coords, model=None) as built:
        built.add_coord(ROW, np.arange(len(block)))
        own, phi = _own_parameters(naming)
        eta, intercept = _fixed_effects(naming, block, phi)
        if block.offset is not None:
            offset = pm.Data("offset", block.offset, dims=ROW)
            eta += offset[:, None] if naming.by_class else offset
        etas = [eta]
        for part, side in zip(naming.parts, block.others, strict=True):
            etas.append(_fixed_effects(part, Block(side.X, block.observed), 1.0)[0])
            if part.model.schema.formula.offsets:
                etas[-1] += pm.Data(f"{part.prefix}offset", side.offset, dims=ROW)
        if timeline := model.schema.timeline:
            correlation = pm.Uniform(STEP_CORRELATION, -1 if timeline.signed else 0, 1)
            pm.Deterministic("rho", timeline.rho(correlation, pt))
        for number, group in enumerate(block.groups):
            etas[group.predictor] += _group_effects(naming, number, block, built)
        eta = pt.stack(etas, axis=1) if block.others else etas[0]
        if naming.own_dims:
            cutpoints = model.family.own_parameters(own.get(model.family.parameters[0].name, pt.zeros(0)), intercept)
            pm.Deterministic(model.family.absorbed_in, pt.stack(list(cutpoints.values())), dims="cut")
        else:
            for name, value in model.family.derived_parameters(own, pm.math).items():
                pm.Deterministic(name, value)
        _likelihood(naming, block, eta, own, design)
    return built


def _variable(name: str, prior: Prior | None, dims: tuple[str, ...], *, positive: bool = False) -> Any:
    if isinstance(prior, JointNormal):
        return pm.MvNormal(name, mu=prior.mean, chol=prior.cholesky, dims=dims)
    if isinstance(prior, JointStudentT):
        return _joint_student_t(name, prior, dims)
    assert isinstance(prior, Distribution)
    distribution, arguments = prior.pymc(pm, positive=positive)
    return distribution(name, **arguments, dims=dims or None)


def _joint_student_t(name: str, prior: JointStudentT, dims: tuple[str, ...]) -> Any:
    if not prior.leading:
        return pm.MvStudentT(name, nu=prior.nu, mu=prior.mean, chol=prior.cholesky, dims=dims)

    # PyMC has no name for a linear map of two independent t's.
    def random(mean: Any, rng: np.random.Generator, size: tuple[int, ...] | None) -> Any:
        return prior.draw(rng, int(np.prod(size or ()))).reshape(*(size or ()), -1)

    return pm.CustomDist(
        name,
        prior.mean,
        logp=lambda value, mean: prior.log_density(value, pt),
        random=random,
        support_point=lambda variable, size, mean: pt.zeros_like(variable) + mean,
        signature="(n)->(n)",
        dims=dims,
    )


def _own_parameters(naming: Naming) -> tuple[dict[str, Any], Any]:
    """The family's constants by name, and φ."""
    family, priors = naming.model.family, naming.priors
    phi = priors.dispersion or 1.0
    own = {p.name: pt.as_tensor(np.float64(phi) ** p.power) for p in family.parameters if p.dispersion}
    for parameter, name, power in naming.free_own:
        own[parameter.name] = free = _variable(name, priors.aux[parameter.name], naming.own_dims, positive=True)
        if name != parameter.name:
            own[parameter.name] = pm.Deterministic(parameter.name, parameter.from_power(free, power))
        phi = free ** (1 / power) if family.dispersed else phi
    return own, phi


def _fixed_effects(naming: Naming, block: Block, phi: Any) -> tuple[Any, Any]:
    """The predictor, with rows first, and the uncentred intercept."""
    model, priors, layout = naming.model, naming.priors, naming.model.schema.layout
    intercept = centred = (
        _variable(naming.prefix + CENTRED, priors.intercept, naming.by_class) if layout.intercept else 0.0
    )
    eta = centred + pt.zeros((len(block), 1) if naming.by_class else len(block))
    if model.slope_names:
        beta, first = _slopes(naming, phi), int(layout.intercept)
        means, order = priors.means * first, np.argsort(layout.plain_basis.order)
        if block.X.wide is None:
            columns = pm.Data(
                f"{naming.prefix}X", np.ascontiguousarray(block.X.dense[first:].T), dims=(ROW, f"{naming.prefix}coef")
            )
            eta = centred + (pt.dot(columns - means, beta.T) if first else pt.dot(columns, beta.T))
        else:
            matrix = sparse.csr_matrix(sparse.hstack([block.X.dense.T, block.X.wide]))[:, order[first:]]
            products = pytensor.sparse.structured_dot(pytensor.sparse.as_sparse_variable(matrix), pt.atleast_2d(beta).T)
            eta = centred - pt.dot(beta, means) + (products if naming.by_class else products[:, 0])
        intercept = centred - pt.dot(beta, means)
    if model.reports_intercept:
        pm.Deterministic(f"{naming.prefix}Intercept", pt.as_tensor(intercept).copy(), dims=naming.by_class or None)
    return eta, intercept


def _slopes(naming: Naming, phi: Any) -> Any:
    priors, dims = naming.priors, (*naming.by_class, f"{naming.prefix}coef")
    shape = [len(naming.coords[dim]) for dim in naming.weight_dims]
    parts: list[Any] = []
    for number, component in enumerate(priors.slopes):
        name, part_dims = naming.component(number)
        own_shape = [len(naming.coords[dim]) for dim in part_dims]
        if isinstance(component.prior, Penalised):
            parts.append(_penalised(name, component.prior, phi, own_shape, part_dims))
        elif isinstance(component.prior, Shrinkage):
            parts.append(_shrunk(name, component.prior, phi, own_shape, part_dims))
        elif isinstance(component.prior, Smoothed):
            sds = _variable(f"sd_{name}", component.prior.hyperprior, (f"{part_dims[0]}_sd",), positive=True)
            standard = pm.Normal(f"z_{name}", dims=part_dims)
            parts.append(pm.Deterministic(name, standard * component.prior.scales(sds), dims=part_dims))
        elif isinstance(component.prior, Shares):
            shares = pm.Dirichlet(f"shares_{name}", np.ones(own_shape[0] + 1), dims=f"{part_dims[0]}_step")
            parts.append(pm.Deterministic(name, parts[-1][0] * pt.cumsum(shares)[:-1], dims=part_dims))
        else:
            parts.append(_variable(name, component.prior, part_dims))
    if priors.all_classes:
        return pm.Deterministic("beta", parts[0][1:] - parts[0][0], dims=dims)
    if parts[0].name == f"{naming.prefix}beta":
        return parts[0]
    order = np.argsort(np.concatenate([component.places for component in priors.slopes]))
    return pm.Deterministic(f"{naming.prefix}beta", pt.concatenate(parts)[order].reshape(shape), dims=dims)


def _penalised(name: str, prior: Penalised, phi: Any, shape: list[int], dims: tuple[str, ...]) -> Any:
    l1, l2 = (rate.reshape(shape) for rate in prior.rates(phi))
    if prior.penalty.l1_ratio == 0:
        return pm.Normal(name, 0, l2**-0.5, dims=dims)
    weights = pm.Laplace(name, 0, 1 / l1, dims=dims)
    if prior.penalty.l1_ratio < 1:
        normaliser = prior.log_normaliser(phi, pt, pt.erfcx).reshape(shape) - pt.log(2 / l1)
        pm.Potential(
            "ridge_part" + name.removeprefix("beta").removeprefix("weights"), -(l2 * weights**2 / 2 + normaliser).sum()
        )
    return weights


def _shrunk(name: str, prior: Shrinkage, phi: Any, shape: list[int], dims: tuple[str, ...]) -> Any:
    shrinkage = _variable("shrinkage", prior.hyperprior, ())
    local = pm.HalfCauchy("local", 1, dims=dims).ravel() if prior.name == "horseshoe" else None
    # Non-centred: otherwise NUTS misses the neck of the funnel at a small scale, and need not diverge to show it.
    standard = (pm.Laplace if prior.name == "lasso" else pm.Normal)("z_weights", 0, 1, dims=dims)
    return pm.Deterministic(name, standard * prior.scales(shrinkage, phi, local).reshape(shape), dims=dims)


def _group_effects(naming: Naming, number: int, block: Block, built: pm.Model) -> Any:
    model, members, priors = naming.model, block.groups[number], naming.priors.groups[number]
    key, group, size = model.group_keys[number], model.schema.groups[number], len(priors)
    by_level = (f"{key}_level", f"{key}_effect")
    distribution, arguments = priors[0].pymc(pm, positive=True)
    arguments = {name: np.array([prior.pymc(pm)[1][name] for prior in priors]) for name in arguments}
    z = pm.Normal(f"z_{key}", dims=by_level)
    if group.serial and model.schema.timeline:
        z = latent_series(model.schema.timeline, built[STEP_CORRELATION], z[:, 0])[:, None]
    if model.pair_names(group):
        sd_prior = distribution.dist(**arguments, shape=size)
        packed = pm.LKJCholeskyCov(f"cholesky_{key}", n=size, eta=1, sd_dist=sd_prior, compute_corr=False)
        cholesky = pt.dot(naming.priors.from_origin(number), pm.math.expand_packed_triangular(size, packed))
        sd = pm.Deterministic(f"sd_{key}", pt.sqrt((cholesky**2).sum(axis=1)), dims=by_level[1])
        correlation = pt.dot(cholesky, cholesky.T) / pt.outer(sd, sd)
        pm.Deterministic(f"cor_{key}", correlation[np.triu_indices(size, 1)], dims=f"{key}_pair")
        effects = pt.dot(z, cholesky.T)
    else:
        effects = z * distribution(f"sd_{key}", **arguments, dims=by_level[1])
    effects, width = pm.Deterministic(f"effects_{key}", effects, dims=by_level), len(members.columns)
    codes = pm.Data(f"{key}_index", members.codes, dims=ROW)
    columns = _group_columns(naming, number, block, built)
    if naming.by_class:
        return sum(effects[:, k::width][codes] * pt.shape_padright(column) for k, column in enumerate(columns))
    return sum(effects[:, k][codes] * column for k, column in enumerate(columns))


def _group_columns(naming: Naming, number: int, block: Block, built: pm.Model) -> list[Any]:
    """A column that is also a fixed effect is read from X, so that `pm.set_data` cannot move one without the other."""
    model, columns = naming.model, block.groups[number].columns
    layout, first = model.schema.groups[number].layout, int(model.schema.layout.intercept)
    fixed = dict(zip(model.slope_names, block.X.dense[first:], strict=True)) if "X" in built.named_vars else {}
    found: dict[int, Any] = {0: 1.0} if layout.intercept else {}
    for k, name in enumerate(layout.names):
        if name in fixed and np.array_equal(fixed[name], columns[k]):
            found[k] = built["X"][:, model.slope_names.index(name)]
    if rest := [k for k in range(len(columns)) if k not in found]:
        key = model.group_keys[number]
        built.add_coord(f"{key}_column", [layout.names[k] for k in rest])
        own = pm.Data(f"{key}_X", np.ascontiguousarray(columns[rest].T), dims=(ROW, f"{key}_column"))
        found |= {k: own[:, place] for place, k in enumerate(rest)}
    return [found[k] for k in range(len(columns))]


def _likelihood(naming: Naming, block: Block, eta: Any, own: Any, design: Design) -> None:
    family, values = naming.model.family, naming.model.family.as_observed(block.observed)
    given = {field: getattr(block.observed, field) for field in ROW_DATA}
    data = {field: pm.Data(ROW_DATA[field], rows, dims=ROW) for field, rows in given.items() if rows is not None}
    observed = replace(block.observed, **data)
    distribution, arguments = family.pymc(pm, eta, own, observed)
    if (timeline := design.schema.timeline) and not timeline.latent:
        correlation = pm.modelcontext(None)[STEP_CORRELATION]
        arguments = given_the_last_error(timeline, correlation, design.moments, values, **arguments)
    dims = ROW if values.ndim == 1 else (ROW, "level")
    response = distribution(naming.response, **arguments, observed=values, dims=dims)
    repeats = family.repeats(observed)
    if repeats is not None:
        pm.Potential("repeated_rows", ((repeats - 1) * pm.logp(response, values)).sum())
