"""Default priors made wider where the data contradict them."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesglm.families import Family
from bayesglm.inference.optimize.pilot import Pilot
from bayesglm.model.prior_density import Coordinates, StudentRows
from bayesglm.numerics import Array, times_sparse
from bayesglm.priors.distributions import Exponential, StudentT
from bayesglm.priors.resolved import JointStudentT, PriorSet

MIN_RATIO = 2.0
"""Of the prior's variance to the likelihood's, in any determined direction."""
MAX_SHIFT = 0.5
"""How far the prior may move the slopes, as a Mahalanobis distance in standard errors."""
RATIOS = MIN_RATIO * 1.1 ** np.arange(400)
LEVEL_DISTANCES, LEVEL_ERRORS = 2.0, 3.0
"""An intercept's scale is at least so many times its estimate's distance from the centre, and its standard error."""
FAR_SCALES, FAR_ERRORS = 10.0, 2.0
"""An estimate so many of the prior's scales and of its own standard errors from the centre shows a wrong scale."""
MAX_EDGE = 3.0
"""In the prior's scales."""
MAX_AUX_SCALES = 2.0
"""How many of its prior's means the estimate of a family's own parameter may be."""


def widened(priors: PriorSet, family: Family, maps: Coordinates, pilot: Pilot, *, default_intercept: bool) -> PriorSet:
    """The same object, if the data contradict no default. `maps` are from the working coefficients alone."""
    changed, slopes, intercept, aux = [], list(priors.slopes), priors.intercept, priors.aux
    for number, part in enumerate(slopes):
        if isinstance(part.prior, JointStudentT):
            wider = _joint(part.prior, maps.weights[part.places], pilot, part.prior.leading)
            if wider is not part.prior:
                slopes[number] = replace(part, prior=wider)
                changed.append("slopes")
    if default_intercept and isinstance(intercept, JointStudentT):
        intercept = _joint(intercept, maps.intercepts, pilot, len(maps.intercepts))
    elif default_intercept and isinstance(intercept, StudentT):
        rows = StudentRows(maps.intercepts / intercept.sigma, np.array([intercept.mu / intercept.sigma]), intercept.nu)
        if (factor := _level_factor(rows, pilot)) > 1:
            intercept = replace(intercept, sigma=intercept.sigma * factor)
    for own in family.parameters:
        if own.name not in priors.aux_given and not own.prior and isinstance(prior := aux.get(own.name), Exponential):
            determined = (pilot.aux_se < 2) & [each == own for each in family.aux_parameters]
            estimates = np.exp(own.prior_variable(default=True)[1] * pilot.aux[determined])
            if estimates.max(initial=0) * prior.rate > MAX_AUX_SCALES:
                aux = aux | {own.name: Exponential(1 / estimates.max())}
    changed += ["intercept"] * (intercept is not priors.intercept) + [
        name for name in aux if aux[name] is not priors.aux[name]
    ]
    if not changed:
        return priors
    return replace(priors, slopes=tuple(slopes), intercept=intercept, aux=aux, widened=tuple(changed))


def _joint(prior: JointStudentT, placed: Array, pilot: Pilot, levels: int) -> JointStudentT:
    """Its first `levels` rows are intercepts."""
    root, target, parts = times_sparse(prior.root, placed), prior.root @ prior.mean, []
    for block in prior.blocks:
        rows, part = StudentRows(root[block], target[block], prior.nu), prior.root[block]
        if block.stop <= levels:
            part = part / _level_factor(rows, pilot)
        elif not _is_weak(rows, pilot):
            directions, variances, estimates = _determined(rows, pilot)
            factors = _variance_factors(rows, variances, estimates) if pilot.trusted else _far(variances, estimates)
            if length := np.linalg.norm(edge := _beyond_the_edge(rows, pilot, directions)):
                directions, factors = np.column_stack([directions, edge / length]), np.append(factors, length**2)
            narrowing = 1 - factors**-0.5
            part = part - (directions * narrowing) @ (directions.T @ part)
        parts.append(part)
    wider = np.vstack(parts)
    return prior if np.array_equal(wider, prior.root) else replace(prior, root=wider)


def _determined(rows: StudentRows, pilot: Pilot) -> tuple[Array, Array, Array]:
    """Orthonormal directions among the whitened rows, with their independent estimates' variances and values."""
    spread, basis = rows.root @ pilot.root, None
    if pilot.drifting.size:
        left, lengths, _ = np.linalg.svd(rows.root @ pilot.drifting)
        basis = left[:, np.count_nonzero(lengths > 1) :]
        spread = basis.T @ spread
    directions, errors, _ = np.linalg.svd(spread, full_matrices=False)
    directions = directions if basis is None else basis @ directions
    return directions, errors**2, rows.whitened(pilot.centre) @ directions


def _level_factor(rows: StudentRows, pilot: Pilot) -> float:
    """An intercept has no bias for shrinkage to cancel, so this is generous."""
    directions, variances, estimates = _determined(rows, pilot)
    if not pilot.trusted:
        return float(np.sqrt(_far(variances, estimates).max(initial=1)))
    error = np.sqrt(variances.max(initial=0))
    distance = np.linalg.norm(np.append(estimates, _beyond_the_edge(rows, pilot, directions)))
    return float(max(1.0, LEVEL_DISTANCES * distance, LEVEL_ERRORS * error))


def _is_weak(rows: StudentRows, pilot: Pilot) -> bool:
    """Whether no direction needs widening. This is the usual case, and two Cholesky factors show it."""
    if not pilot.trusted:
        return bool(np.linalg.norm(rows.whitened(pilot.centre)) < FAR_SCALES)
    if linalg.lapack.dpotrf(pilot.information - MIN_RATIO * rows.weight(0.0) * rows.gram)[1]:
        return False
    precision, pull = pilot.information + rows.information(pilot.centre), rows.gradient(pilot.centre[None])[0]
    _, shift, failed = linalg.lapack.dposv(precision, pull)
    return not failed and shift @ pilot.information @ shift <= MAX_SHIFT**2


def _far(variances: Array, estimates: Array) -> Array:
    """The factors where the maximum is biased: only an estimate that no bias explains becomes the scale."""
    squares = estimates**2 + variances
    clear = np.abs(estimates) > np.maximum(FAR_SCALES, FAR_ERRORS * np.sqrt(variances))
    return np.where(clear | (squares > FAR_SCALES**4), squares, 1.0)


def _beyond_the_edge(rows: StudentRows, pilot: Pilot, determined: Array) -> Array:
    """A separation bounds its directions on one side only. This is their whitened bound if it is far, or else zero."""
    whitened = rows.whitened(pilot.centre)
    edge = whitened - determined @ (whitened @ determined)
    return edge * (pilot.trusted and pilot.drifting.size > 0 and edge @ edge > MAX_EDGE**2)


def _variance_factors(rows: StudentRows, variances: Array, estimates: Array) -> Array:
    """For the least ratio of the prior's variance at zero to the likelihood's that keeps the shift within bounds."""
    factors = np.maximum(RATIOS[:, None] * variances * rows.weight(0.0), 1)
    odds = rows.weight((estimates**2 / factors).sum(axis=1))[:, None] / factors * variances
    shifts = (estimates**2 / variances * (odds / (1 + odds)) ** 2).sum(axis=1)
    return factors[np.argmax(shifts <= MAX_SHIFT**2)]
