"""The default prior on coefficients: a g-prior, which is indifferent to how the predictors are coded."""

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry
from bayesglm.design.rows import Block
from bayesglm.model.baseline import Baseline
from bayesglm.numerics import Array, scaled
from bayesglm.priors.distributions import Normal
from bayesglm.priors.resolved import JointNormal

WIDTH = 2.5


def _exchangeable(predictors: int) -> Array:
    """A factor of (I + 11ᵀ)/2: the covariance of contrasts among classes that are alike a priori."""
    return np.linalg.cholesky((np.eye(predictors) + 1) / 2)


def default_intercept(baseline: Baseline) -> Normal | JointNormal:
    sigma = WIDTH * baseline.unit
    if len(baseline.intercept) == 1:
        return Normal(float(baseline.intercept[0]), sigma)
    label = f"Normal(the classes' log odds, {sigma:.4g}), exchangeable"
    return JointNormal(baseline.intercept, sigma * _exchangeable(len(baseline.intercept)), label)


def constant_combination(geometry: Geometry) -> tuple[Array, bool]:
    """The working coefficients whose predictor is nearest to 1 in every row, and whether it is exactly so."""
    scale = 1 / np.sqrt(np.maximum(np.diag(geometry.gram), 1e-300))
    solution = scale * linalg.lstsq(geometry.gram * np.outer(scale, scale), scale * geometry.sums)[0]
    return solution, bool(solution @ geometry.sums > geometry.total * (1 - 1e-9))


def default_slopes(design: Design, geometry: Geometry, baseline: Baseline, places: Array) -> JointNormal:
    """Normal(0, (2.5·s)²·C⁻¹), marginal on the given places among the weights."""
    geometry.require_full_rank()
    basis, first, sigma = design.rows.basis, int(design.schema.layout.intercept), WIDTH * baseline.unit
    constant, centred = (np.eye(1, len(geometry.sums))[0], True) if first else constant_combination(geometry)
    total, sums, gram = _balanced_moments(design, geometry, constant if centred else None)
    precision, mean = gram / total, np.zeros((len(baseline.intercept), len(sums) - first))
    if centred:
        precision = precision - np.outer(sums, sums) / total**2
    if centred and not first:
        # The columns span a constant, so the predictor at their means gets the intercept's prior.
        precision = precision + np.outer(geometry.sums, geometry.sums) / geometry.total**2
        mean = np.outer(baseline.intercept, basis.to_coef(constant))
    working, _ = linalg.lapack.dtrtri(linalg.cholesky(precision[first:, first:], check_finite=False))
    factor = sigma * basis.to_coef(np.hstack([np.zeros((len(working), first)), working.T])).T[first:]
    upper = np.linalg.qr(np.kron(_exchangeable(len(mean)), factor)[places].T, mode="r")
    label = f"Normal(0, {sigma:.4g}²·C⁻¹), C being the predictors' covariance (the default)"
    return JointNormal(mean.ravel()[places], upper.T * np.sign(np.diag(upper)), label)


def _balanced_moments(design: Design, geometry: Geometry, constant: Array | None) -> tuple[float, Array, Array]:
    """Rows weighted by their leverage in the constant and the discrete columns, so that every level counts equally.

    Otherwise a rare level has almost no variance, its prior is almost flat, and with no events it drifts to −∞.
    """
    layout, basis = design.schema.layout, design.rows.basis
    if not layout.discrete[int(layout.intercept) :].any():
        return geometry.total, geometry.sums, geometry.gram
    spanning = basis.from_coef(np.eye(len(geometry.sums))[layout.discrete])
    spanning = spanning if constant is None or layout.intercept else np.vstack([spanning, constant])
    spanning /= np.sqrt(np.einsum("ij,ij->i", spanning @ geometry.gram, spanning))[:, None]
    sizes, directions = np.linalg.eigh(spanning @ geometry.gram @ spanning.T)
    kept = sizes > 1e-12 * sizes[-1]
    whitening = (directions[:, kept] / np.sqrt(sizes[kept])).T @ spanning

    def moments(block: Block) -> tuple[float, Array, Array]:
        weights = scaled(block.X.squared_norms(whitening), block.observed.frequency)
        return float(weights.sum()), block.X.transpose_times(weights), block.X.gram(weights)

    return design.rows.sum(moments)
