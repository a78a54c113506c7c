"""The cheapest exact form of a design's kernel: cross-products for a Gaussian, and counts for repeated rows."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry
from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, Rows, StoredRows
from bayesglm.families import Observations
from bayesglm.model.kernel import Kernel, QuadraticKernel, RowKernel
from bayesglm.numerics import Array, scaled

TRIAL_ROWS = 4096


def compressed_kernel(design: Design, geometry: Geometry, start: Array) -> Kernel:
    rows, columns = design.rows, len(geometry.sums)
    kernel = RowKernel(design.family, rows, columns)
    if design.family.quadratic and columns < rows.count:
        unweighted = rows.sample(1).observed.weights is None
        full_rank = not geometry.defect and not design.schema.layout.curves
        return least_squares(kernel, start, geometry.gram if unweighted else None, full_rank=full_rank)
    return (
        replace(kernel, rows=_merged(rows, geometry))
        if rows.count >= 500 and design.family.linear_in_weights
        else kernel
    )


def least_squares(kernel: Kernel, start: Array, information: Array | None, *, full_rank: bool) -> QuadraticKernel:
    """Expanded at its own maximum, so that the residual sum of squares is summed, and never a difference."""
    no_aux = np.zeros((1, 1))
    if information is None:
        _, slope, information = kernel.curvature(start, no_aux[0])
    else:
        slope = kernel.gradient(start[None], no_aux, False)[1][0]
    scale = 1 / np.sqrt(np.maximum(np.diag(information), 1e-300))
    correlation = information * np.outer(scale, scale) + (0 if full_rank else 1e-9) * np.eye(len(scale))
    centre = start + scale * linalg.lu_solve(linalg.lu_factor(correlation, check_finite=False), scale * slope)
    value, gradient = kernel.gradient(centre[None], no_aux)
    return QuadraticKernel(centre, float(value[0]), gradient[0], information)


def as_rows(kernel: QuadraticKernel) -> Block:
    """A Gaussian's rows, no more than one beyond its columns, whose squared errors sum to this kernel."""
    scale = np.sqrt(np.maximum(kernel.information.diagonal(), 1e-300))
    sizes, directions = np.linalg.eigh(kernel.information / np.outer(scale, scale))
    kept = sizes > 1e-14 * sizes.max(initial=0)
    roots, directions = np.sqrt(sizes[kept]), directions[:, kept]
    X, errors = np.pad(scale[:, None] * directions * roots, ((0, 0), (0, 1))), kernel.slope / scale @ directions / roots
    y = np.append(errors, np.sqrt(max(-2 * kernel.height - errors @ errors, 0)))
    return Block(Matrix(X), Observations(y), -kernel.centre @ X)


def _merged(rows: Rows, geometry: Geometry) -> Rows:
    """Rows alike in predictors, offset and response as one, where a sample shows that there are few kinds."""
    rng = np.random.default_rng(0)
    direction = rng.uniform(1, 2, len(geometry.sums)) / np.sqrt(
        np.maximum(np.diag(geometry.gram), 1e-300) / geometry.total
    )

    def merge(block: Block) -> Block:
        # Distinct rows share a random projection only by a coincidence of sixteen digits.
        y, key = np.atleast_2d(block.observed.y), block.X.times(direction)
        parts = [*y, *([] if block.offset is None else [block.offset])]
        for number, part in enumerate(parts):
            key = key + np.sqrt(number + 2.1) * np.unique(part, return_inverse=True)[1]
        _, first, kinds = np.unique(key, return_index=True, return_inverse=True)
        mass = np.bincount(kinds, scaled(np.ones(len(block)), block.observed.mass))
        return replace(block.take(first), observed=Observations(block.observed.y[..., first], frequency=mass))

    trial = rows.sample(TRIAL_ROWS)
    if 2 * len(np.unique(trial.X.times(direction))) > len(trial) or 2 * len(merge(trial)) > len(trial):
        return rows
    return StoredRows(merge(Block.concatenate(list(rows.map(merge)))))
