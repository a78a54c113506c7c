"""Draws that stand for a fit's uncertainty, whichever method made it."""

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array
from bayesglm.results.tables import degrees_of_freedom, displaced, serial_errors

APPROXIMATING_DRAWS = 4000
MIN_NU = 4.0
"""Or half its estimate, if that is less. A few draws with no variance would set the tails of P(t|x)."""
MAX_SERIAL_ERROR = 0.25
"""Of a correlation's h. Near a limit the likelihood is flat on one side only, so wider draws would be wrong."""


def source(model: Model, estimate: Estimate) -> str:
    """What `uncertain_parameters` gives, in words."""
    if estimate.method == "mcmc":
        return f"{len(estimate.parameters):,} posterior draws"
    name = "MLE" if estimate.method == "mle" else "MAP"
    if estimate.root is None:
        return f"the {name} alone, which has no standard errors"
    shape = "Student t" if np.isfinite(degrees_of_freedom(model, estimate)) else "normal"
    return f"the {shape} approximation at the {name}"


def uncertain_parameters(model: Model, estimate: Estimate) -> Parameters:
    """The posterior draws, or a fixed set of draws from the approximation behind a point estimate's intervals."""
    point, root = estimate.parameters, estimate.root
    if estimate.method == "mcmc" or root is None:
        return point
    normals = _balanced_normals(root.shape[1])
    if model.schema.timeline and (error := np.linalg.norm(along := serial_errors(model, estimate))) > MAX_SERIAL_ERROR:
        normals -= (1 - MAX_SERIAL_ERROR / error) * np.outer(normals @ along, along) / error**2
    steps, size = normals @ root.T, point.coef.size
    if np.isfinite(dof := degrees_of_freedom(model, estimate)):
        # φ = φ̂·dof/χ² with the coefficients scaled by √φ, which makes them Student t. Opposite draws share a φ.
        pairs = APPROXIMATING_DRAWS // 2
        ratio = np.tile(dof / special.chdtri(dof, (np.arange(pairs) + 0.5) / pairs), 2)[:, None]
        steps = np.hstack([steps[:, :size] * np.sqrt(ratio), np.log(ratio)])
    elif not model.family.dispersed:
        # Normal in the square root: the logarithm of a nearly Poisson 1/θ has a standard error of thousands.
        aux = size + np.flatnonzero([own.may_vanish and not own.dispersion for own in model.family.aux_parameters])
        steps[:, aux] = 2 * np.log(np.abs(1 + steps[:, aux] / 2))
        if model.family.without_formulas.heavy_tailed:
            steps[:, aux] = np.minimum(steps[:, aux], np.maximum(-np.log(MIN_NU) - point.aux[0, aux - size], np.log(2)))
    if model.family.modelled:
        point = replace(point, hyper=point.hyper | {"estimate": point.coef})
    if (errors := estimate.effect_errors) is None:
        return displaced(point, steps)
    half = errors.draw(point.groups, np.random.default_rng(1).standard_normal((len(errors.moves), len(steps) // 2)))
    return _with_effects(displaced(point, steps), normals @ errors.moves.T + np.hstack([half, -half]).T)


def random_parameters(estimate: Estimate, rng: np.random.Generator) -> Parameters:
    """One draw from the normal approximation at a point estimate."""
    assert estimate.root is not None
    normals = rng.standard_normal((1, estimate.root.shape[1]))
    found = displaced(estimate.parameters, normals @ estimate.root.T)
    if (errors := estimate.effect_errors) is None:
        return found
    own = errors.draw(found.groups, rng.standard_normal((len(errors.moves), 1)))
    return _with_effects(found, normals @ errors.moves.T + own.T)


def _with_effects(found: Parameters, changes: Array) -> Parameters:
    pieces = np.split(changes, np.cumsum([group.effects.size for group in found.take(slice(1)).groups])[:-1], axis=1)
    groups = (
        replace(g, effects=g.effects + p.reshape(g.effects.shape)) for g, p in zip(found.groups, pieces, strict=True)
    )
    return replace(found, groups=tuple(groups))


def _balanced_normals(columns: int) -> Array:
    """Opposite pairs, whose covariance is made exactly the identity where they far outnumber the columns."""
    half = np.random.default_rng(0).standard_normal((APPROXIMATING_DRAWS // 2, columns))
    if 0 < 4 * columns <= len(half):
        half = linalg.solve_triangular(np.linalg.cholesky(half.T @ half / len(half)), half.T, lower=True).T
    return np.vstack([half, -half])


def evenly(parameters: Parameters, most: int) -> Parameters:
    """At most so many draws, from all over the chains."""
    return parameters.take(slice(None, None, -(-len(parameters) // most)))
