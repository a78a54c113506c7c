"""The default prior on coefficients: a g-prior with Student t tails, indifferent to how the predictors are coded."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry
from bayesglm.design.rows import Block
from bayesglm.families import Family
from bayesglm.model.baseline import Baseline
from bayesglm.numerics import Array, kron, product, scaled, times_sparse
from bayesglm.priors.distributions import StudentT
from bayesglm.priors.resolved import JointNormal, JointStudentT

NU = 3.0
WIDTH = 2.5
MIN_RARE_LEVERAGE, RARE_PRECISION = 0.24, 2.0
"""In a parameter's formula, a level of up to four rows gets this much more prior precision about the average row."""
PROBIT_WIDTH = 0.6
"""A probit's coefficients are about this share of a logit's."""


def _exchangeable(predictors: int) -> Array:
    """The inverse of a factor of (I + 11ᵀ)/2: the covariance of contrasts among classes that are alike a priori."""
    return np.linalg.inv(np.linalg.cholesky((np.eye(predictors) + 1) / 2))


def default_intercept(baseline: Baseline) -> StudentT | JointStudentT:
    sigma = WIDTH * baseline.unit
    if len(baseline.intercept) == 1:
        return StudentT(NU, float(baseline.intercept[0]), sigma)
    label = f"StudentT({NU:g}, the classes' log odds, {sigma:.4g}), exchangeable"
    return JointStudentT(NU, baseline.intercept, _exchangeable(len(baseline.intercept)) / sigma, label)


def constant_combination(geometry: Geometry) -> tuple[Array, bool]:
    """The working coefficients whose predictor is nearest to 1 in every row, and whether it is exactly so."""
    if not len(geometry.sums):
        return geometry.sums, False
    scale = 1 / np.sqrt(np.maximum(np.diag(geometry.gram), 1e-300))
    correlation, sums = geometry.gram * np.outer(scale, scale), scale * geometry.sums
    _, solution, failed = linalg.lapack.dposv(correlation, sums)
    solution = scale * (linalg.lstsq(correlation, sums)[0] if failed or geometry.defect else solution)
    return solution, bool(solution @ geometry.sums > geometry.total * (1 - 1e-9))


def weighted_geometry(design: Design, geometry: Geometry) -> Geometry:
    """With the rows weighted as they are in the response's mean and sd, which the prior's scale comes from."""
    if design.rows.sample(1).observed.weights is None:
        return geometry
    total, sums, gram = design.rows.sum(lambda block: _moments(block, np.ones(len(block))))
    trace = 1e-12 * total / geometry.total  # keeps the rank under weights that span many orders of magnitude
    return replace(
        geometry,
        total=total + trace * geometry.total,
        sums=sums + trace * geometry.sums,
        gram=gram + trace * geometry.gram,
    )


def _moments(block: Block, weights: Array) -> tuple[float, Array, Array]:
    weights = scaled(weights, product(block.observed.weights, block.observed.frequency))
    return float(weights.sum()), block.X.transpose_times(weights), block.X.gram(weights)


def _slope_scale(family: Family, baseline: Baseline, width: float | None, *, centred: bool) -> float:
    """c. Shrinkage cancels the MLE's bias away from zero for a discrete response; elsewhere there is none to cancel."""
    narrow = family.discrete and family.link.unitless
    width = width or (WIDTH if not narrow else PROBIT_WIDTH if family.link.name == "probit" else 1.0)
    # Without a constant, the slopes must also carry the predictor from zero to the response's mean.
    return width * float(np.hypot(baseline.unit, 0 if centred else np.abs(baseline.intercept).max()))


def default_slopes(
    design: Design,
    geometry: Geometry,
    baseline: Baseline,
    places: Array,
    width: float | None = None,
    *,
    beside_penalty: bool = False,
) -> JointStudentT:
    """StudentT(3, 0, c²·C⁻¹), marginal on the given places among the weights. `geometry` is the weighted one.

    Penalised columns need not have full rank. If they do not, C is that of the given places' own columns.
    """
    alone = beside_penalty and geometry.defect and design.schema.layout.intercept
    if not alone:
        geometry.require_full_rank()
    basis, first, columns = design.rows.basis, int(design.schema.layout.intercept), len(geometry.sums)
    constant, centred = (np.eye(1, columns)[0], True) if first else constant_combination(geometry)
    total, sums, gram = _balanced_moments(design, geometry, constant if centred else None)
    scale, classes = (
        _slope_scale(design.family, baseline, width, centred=centred),
        _exchangeable(len(baseline.intercept)),
    )
    covariance, to_working = gram / total, basis.from_coef(np.eye(columns)[first:]).T
    mean, level, contrasts = np.zeros((len(classes), columns - first)), np.zeros((0, columns - first)), to_working
    if centred:
        # C ignores the constant, so one column that is part of it drops out.
        pivot = int(np.argmax(np.abs(constant) * np.sqrt(np.diag(gram))))
        kept = np.arange(columns) != pivot
        covariance = (covariance - np.outer(sums, sums) / total**2)[np.ix_(kept, kept)]
        contrasts = to_working[kept] - np.outer(constant[kept] / constant[pivot], to_working[pivot])
    if alone:
        own = contrasts[:, places % contrasts.shape[1]].any(axis=1)
        covariance = np.where(np.outer(own, own), covariance, np.eye(len(own)))
        sds = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        if np.linalg.eigvalsh((covariance / np.outer(sds, sds))[np.ix_(own, own)])[0] < 1e-10:
            geometry.require_full_rank()
    if centred and not first:
        # The columns span a constant, so the predictor at their means gets the intercept's prior.
        level = (geometry.sums / geometry.total @ to_working / (WIDTH * baseline.unit))[None]
        mean = np.outer(baseline.intercept, basis.to_coef(constant))
    spread = times_sparse(linalg.cholesky(covariance, check_finite=False), contrasts) / scale
    root = np.vstack([kron(classes, level), kron(classes, spread)])
    label = f"StudentT({NU:g}, 0, {scale:.4g}²·C⁻¹), C being the predictors' covariance (the default)"
    if len(places) == len(root):
        return JointStudentT(NU, mean.ravel(), root, label, len(classes) * len(level) * (len(spread) > 0))
    # With the other weights' columns first, the triangle's last corner is the root of the marginal's precision.
    order = np.concatenate([np.setdiff1d(np.arange(len(root)), places), places])
    corner = np.linalg.qr(root[:, order], mode="r")[-len(places) :, -len(places) :]
    return JointStudentT(NU, mean.ravel()[places], corner, label)


def default_parameter_slopes(design: Design, geometry: Geometry, baseline: Baseline, places: Array) -> JointNormal:
    """Normal(0, C⁻¹), and narrower for a level of a few rows.

    The mean may fit such rows exactly, and their likelihood then grows as a power of 1/sigma. Under a t's tails the
    posterior would be improper, and under a wide normal it is a deep funnel.
    """
    shape = default_slopes(design, geometry, baseline, places, width=1 / baseline.unit)
    whitening = np.linalg.inv(np.linalg.cholesky(geometry.gram))

    def rare(block: Block) -> Array:
        leverage = scaled(block.X.squared_norms(whitening), block.observed.weights)
        few = np.flatnonzero(leverage > MIN_RARE_LEVERAGE)
        rows = block.X.take(few).to_dense() - (geometry.sums / geometry.total)[:, None]
        return rows * np.sqrt(RARE_PRECISION * scaled(leverage, block.observed.frequency)[few])

    rows = design.rows.basis.from_coef(np.eye(len(whitening))[int(design.schema.layout.intercept) :][places])
    extra = rows @ design.rows.collect(rare)
    cholesky = replace(shape, root=np.linalg.qr(np.vstack([shape.root, extra.T]), mode="r")).cholesky
    return JointNormal(
        shape.mean, cholesky, f"Normal(0, C⁻¹){', narrower for rare levels' * bool(extra.size)} (the default)"
    )


def _balanced_moments(design: Design, geometry: Geometry, constant: Array | None) -> tuple[float, Array, Array]:
    """Rows weighted by their leverage in the constant and the discrete columns, so that every level counts equally.

    Otherwise a rare level has almost no variance, its prior is almost flat, and with no events it drifts to −∞.
    """
    layout, basis = design.schema.layout, design.rows.basis
    if not layout.discrete[int(layout.intercept) :].any():
        return geometry.total, geometry.sums, geometry.gram
    spanning = basis.from_coef(np.eye(len(geometry.sums))[layout.discrete])
    spanning = spanning if constant is None or layout.intercept else np.vstack([spanning, constant])
    gram = times_sparse(times_sparse(geometry.gram, spanning.T).T, spanning.T)
    lengths = np.sqrt(np.diag(gram))
    triangle, pivots, rank, _ = linalg.lapack.dpstrf(gram / np.outer(lengths, lengths), tol=1e-11)
    inverse = np.triu(linalg.lapack.dtrtri(triangle[:rank, :rank])[0])
    whitening = times_sparse(inverse.T, (spanning / lengths[:, None])[pivots[:rank] - 1])
    return design.rows.sum(lambda block: _moments(block, block.X.squared_norms(whitening)))
