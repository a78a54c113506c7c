"""Goodness of fit at one parameter value, as R's `glm` reports it."""

from dataclasses import dataclass

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.rows import Block
from bayesglm.model.model import Model, Parameters
from bayesglm.model.normaliser import summed_normaliser
from bayesglm.numerics import Array, weighted_sum


@dataclass(frozen=True)
class Statistics:
    nobs: float
    deviance: float
    loglik: float
    dispersion: float
    parameter_count: float
    """What AIC charges for. Under a penalty it is the effective number."""
    residual_dof: float

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs) * self.parameter_count - 2 * self.loglik)


def deviance_and_pearson(design: Design, point: Parameters) -> tuple[float, float]:
    """Pearson's χ² is 0 for a family with no dispersion to estimate."""
    family, coef, aux = design.family, design.rows.basis.from_coef(point.coef[0]), point.aux[0]
    effects = [values[0] for values in point.effects]

    def totals(block: Block) -> Array:
        observed, eta = block.observed, block.predictor(coef, effects)
        deviance = pearson = weighted_sum(family.deviance(observed, eta, aux), observed.frequency)
        if family.dispersed and not family.quadratic:
            errors = observed.y - family.expectation(eta, aux)
            pearson = weighted_sum(errors**2 / family.variance_at(eta, aux), observed.mass)
        return np.array([deviance, pearson * family.dispersed])

    deviance, pearson = design.rows.sum(totals)
    return float(deviance), float(pearson)


def fit_statistics(
    design: Design, model: Model, point: Parameters, nobs: float, coefficients: float, squares: float | None = None
) -> Statistics:
    """`coefficients` is how many were estimated, or their effective number. φ is Pearson's unless it is fixed.

    `squares` is a quadratic likelihood's residual sum of squares, which saves a pass over the rows if it is known.
    """
    family = design.family
    deviance, pearson = deviance_and_pearson(design, point) if squares is None else (squares, squares)
    estimated = family.dispersed and model.dispersion is None
    residual_dof = nobs - coefficients - family.mean_aux_size
    dispersion = (pearson / residual_dof if residual_dof > 0 else np.nan) if estimated else model.dispersion or 1.0
    if family.linear_in_weights:
        loglik = _log_likelihood(design, point.aux[0], deviance, estimated) if deviance or not estimated else np.inf
    else:
        coef, effects = design.rows.basis.from_coef(point.coef[0]), [values[0] for values in point.effects]
        loglik = float(
            design.rows.sum(lambda b: family.kernel_sum(b.observed, b.predictor(coef, effects), point.aux[0]))
        )
    count = coefficients + (family.aux_size if estimated or not family.dispersed else 0)
    return Statistics(nobs, deviance, loglik, float(dispersion), count, residual_dof)


def comparable_aic(design: Design, model: Model, point: Parameters, statistics: Statistics) -> float:
    """R's, unless that counts a weight as so many rows, where the model has it divide φ."""
    family, observed = design.family, design.rows.sample(1).observed
    loglik = statistics.loglik
    if observed.weights is not None and not design.schema.formula.marginal and family.linear_in_weights:
        estimated = family.dispersed and model.dispersion is None
        loglik = _log_likelihood(design, point.aux[0], statistics.deviance, estimated, as_reported=False)
    return 2 * (statistics.parameter_count - loglik)


def _log_likelihood(design: Design, aux: Array, deviance: float, estimated: bool, *, as_reported: bool = True) -> float:
    """The saturated model's, less half the scaled deviance. R evaluates it at φ = deviance / n."""
    family, rows = design.family, design.rows.without_predictors()

    def totals(block: Block) -> Array:
        observed = family.as_reported(block.observed) if as_reported else block.observed
        saturated = weighted_sum(family.saturated_kernel(observed.y, aux), observed.mass)
        return np.array([saturated, weighted_sum(np.ones(len(block)), observed.frequency)])

    saturated, count = rows.sum(totals)
    at = np.log([deviance / count]) if estimated else aux
    normaliser = summed_normaliser(family, rows, at[None], as_reported=as_reported)[0]
    return float((saturated - deviance / 2) / family.dispersion(at)[0] + normaliser)
