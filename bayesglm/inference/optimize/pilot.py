"""What the likelihood alone says, which default priors are widened to suit and given ones are checked against."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.design.rows import Block
from bayesglm.inference.optimize.mode import (
    NOISELESS,
    ROUGH,
    at_typical_dispersion,
    log_mean_deviance,
    starting_point,
    vanished,
)
from bayesglm.inference.optimize.newton import Mode, inverse_root, maximise
from bayesglm.inference.problem import Problem
from bayesglm.model.kernel import inner_aux, shaped
from bayesglm.numerics import Array

MIN_WEIGHT = 2.0
"""Working weight for each coefficient. With less, a discrete response's MLE is biased well away from zero."""
MIN_DRIFT = 0.15
"""Of some row's predictor in one Newton step. Under separation it moves by about 1, however little that gains."""
MAX_KEPT_INFORMATION = 0.7
"""Over one Newton step, a separating direction keeps about 1/e of its information, and any other all of it."""
MAX_SEPARATED_COEFFICIENTS = 1000
"""Following a separation takes dozens of factorisations, which would be most of a wider model's cost."""


@dataclass(frozen=True)
class Pilot:
    """A normal approximation to the likelihood of the working coefficients, flattened as in `Problem.start`."""

    centre: Array
    """The maximum; or along a separation, about where the likelihood levels off."""
    information: Array
    """At the estimated φ, with every other parameter profiled out."""
    drifting: Array
    """(coefficients, any): the directions that have no maximum, each a standard error long. The rest are determined."""
    aux: Array
    """The estimate of any free aux."""
    aux_se: Array
    dof: float = np.inf
    """Of the estimate of φ."""
    trusted: bool = True
    """Whether the rows say enough for each coefficient that the maximum is nearly unbiased."""

    @cached_property
    def root(self) -> Array:
        """root·rootᵀ is the covariance."""
        return inverse_root(self.information)


def fit_pilot(problem: Problem, *, trusted_only: bool) -> Pilot | None:
    """From the fixed effects alone. None where the likelihood has no usable maximum."""
    if problem.model.curves:
        plain = fit_pilot(problem.unpenalised, trusted_only=trusted_only)
        return plain and _with_curves_held(problem, plain)
    family, size, total = problem.family, len(problem.start), problem.baseline.total
    free_phi = family.dispersed and problem.model.dispersion is None
    if problem.geometry.defect or (free_phi and total <= size):
        return None
    likelihood, x = at_typical_dispersion(problem), starting_point(problem)
    if inner_aux(family):
        x = maximise(likelihood, x, 10.0, free=slice(size)).x if problem.design.rows.count < 2**15 else x
    elif trusted_only and family.link.unitless and not _trusted(problem, x):
        return None  # fitting the slopes adds no working weight
    mode = maximise(likelihood, x, ROUGH)
    if not np.isfinite(mode.value) or mode.outcome == "stalled" or vanished(problem, mode):
        return None
    if free_phi:
        # The tolerance was in standard errors at the response's own dispersion, which may be far above the noise.
        share = np.exp(log_mean_deviance(problem, mode.x)) / problem.baseline.dispersion
        mode = maximise(likelihood, mode.x, ROUGH * share) if mode.gradient @ mode.step > ROUGH * share else mode
    if _drift(problem, mode.step):
        if size > MAX_SEPARATED_COEFFICIENTS or (trusted_only and not _trusted(problem, mode.x)):
            return None
        mode = maximise(likelihood, mode.x, ROUGH, movement=lambda step: _drift(problem, step))
    return _summarised(problem, mode) if np.isfinite(mode.information).all() else None


def _with_curves_held(problem: Problem, plain: Pilot) -> Pilot:
    information = problem.from_plain(problem.from_plain(plain.information).T)
    information += np.diag(~problem.plain * problem.baseline.total / problem.units**2)
    centre, drifting = problem.from_plain(plain.centre), problem.from_plain(plain.drifting)
    return replace(plain, centre=centre, information=information, drifting=drifting)


def _summarised(problem: Problem, mode: Mode) -> Pilot | None:
    size, total, trusted = len(problem.start), problem.baseline.total, _trusted(problem, mode.x)
    x, information, drifting = mode.x, _profiled(problem, mode.information), np.zeros((size, 0))
    if mode.outcome != "converged":
        ahead = _profiled(problem, at_typical_dispersion(problem).curvature(mode.x + mode.step)[2])
        if not np.isfinite(ahead).all():
            return None
        root = inverse_root(information)
        kept, directions = np.linalg.eigh(root.T @ ahead @ root)
        drifting = root @ directions[:, kept < MAX_KEPT_INFORMATION]
        # Each step along a separation divides what is left to gain by e, so this goes back to where that was 1.
        along = mode.step[:size] @ information @ drifting
        x = np.append(x[:size] + np.log(np.clip(along @ along, 1e-30, 1)) * (drifting @ along), x[size:])
    if problem.family.dispersed and problem.model.dispersion is None:
        dof, typical = total - size, problem.baseline.dispersion
        phi = np.exp(log_mean_deviance(problem, mode.x)) * total / dof
        if phi < NOISELESS * typical:
            return None
        ratio = np.sqrt(phi / typical)
        return Pilot(x, information / ratio**2, drifting * ratio, np.log([phi]), np.sqrt([2 / dof]), dof)
    aux = mode.x[size:]
    errors = np.linalg.norm(inverse_root(mode.information)[size:], axis=1) if len(aux) else aux
    return Pilot(x[:size], information, drifting, aux, errors, trusted=trusted)


def _profiled(problem: Problem, information: Array) -> Array:
    size = len(problem.start)
    if not (problem.family.mean_aux_size and np.isfinite(information).all()):
        return information[:size, :size]  # a parameter that leaves the mean alone is orthogonal to the coefficients
    side = information[size:, :size]
    return information[:size, :size] - side.T @ linalg.lstsq(information[size:, size:], side)[0]


def _drift(problem: Problem, step: Array) -> bool:
    """Whether a step that gains almost nothing still moves some row's predictor."""
    main = len(problem.start) - len(problem.baseline.others)
    coef, limit = shaped(problem.family, step[:main]), MIN_DRIFT * (problem.baseline.unit or 1.0)
    if problem.family.quadratic or ((coef @ problem.geometry.gram) * coef).sum() < limit**2:
        return False
    return max(problem.design.rows.map(lambda block: float(np.abs(block.X.times(coef)).max(initial=0)))) > limit


def _trusted(problem: Problem, x: Array) -> bool:
    family, size = problem.family, len(problem.start)
    if family.dispersed or not family.discrete:
        return True
    main = size - len(problem.baseline.others)
    coef, aux = x[:size], x[size:]

    def weight(block: Block) -> float:
        each = family.weighted_information(block.observed, block.predictor(shaped(family, coef)), aux)
        return float((each if each.ndim == 1 else np.trace(each[: family.predictor_count])).sum())

    if problem.design.schema.layout.intercept:  # its information is that sum, and is remembered
        total = np.diag(problem.kernel.curvature(coef, aux)[2])[: main : len(problem.geometry.sums)].sum()
    else:
        total = problem.design.rows.sum(weight)
    return bool(total * problem.baseline.unit**2 >= MIN_WEIGHT * main)
