"""Any family's loss, summed over blocks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, Rows
from bayesglm.inference.optimize.penalised.scaling import Scaling, contrasts
from bayesglm.inference.optimize.penalised.tracing import Loss
from bayesglm.model.density import Likelihood
from bayesglm.model.kernel import RowKernel, block_information, inner_aux
from bayesglm.model.normaliser import Normaliser
from bayesglm.numerics import Array, scaled

AUX_DAMPING = 1e-9
"""Where θ grows without bound its curvature vanishes, and rounding alone would move it."""
LONGEST_AUX_STEP = 2.0
"""The loss is flat at a huge θ, so a step that overshot to there would never come back."""


class ChangedRows(Rows):
    """Other rows, each block of which is changed on its way past."""

    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self.rows, self.change, self.count, self.in_memory = rows, change, rows.count, rows.in_memory

    def map[R](self, function: Callable[[Block], R], batch: int = 1) -> Iterator[R]:
        change = self.change
        return self.rows.map(lambda block: function(change(block)), batch)

    def sum(self, function: Callable[[Block], Any], batch: int = 1) -> Any:
        change = self.change
        return self.rows.sum(lambda block: function(change(block)), batch)

    def sample(self, size: int) -> Block:
        return self.change(self.rows.sample(size))


def with_columns(columns: Array, block: Block) -> Block:
    """`columns` are in rising order."""
    dense, wide = block.X.dense, block.X.wide
    few, rest = columns[columns < len(dense)], columns[columns >= len(dense)] - len(dense)
    kept = dense if len(few) == len(dense) else dense[few]
    return replace(block, X=Matrix(kept, None if wide is None or not len(rest) else wide[:, rest]))


class RowLoss(Loss):
    def __init__(self, scaling: Scaling, rows: Rows) -> None:
        self.scaling, self.rows, self.family = scaling, rows, scaling.setting.family
        self.convex = self.family.linear_in_weights and self.family.canonical and not inner_aux(self.family)
        self.quadratic, self.screened = self.family.quadratic, rows.in_memory or scaling.gain.size > 1000
        kernel = RowKernel(self.family, rows, len(scaling.sums))
        dispersion = 1.0 if self.family.dispersed else None
        self.likelihood = Likelihood(self.family, kernel, Normaliser(self.family, rows), dispersion)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        scaling, (coef, aux) = self.scaling, self.scaling.split(x)
        flat = contrasts(coef).reshape(len(x), -1)
        values, gradients = self.likelihood.gradient(np.hstack([flat, aux]))
        slopes = scaling.slopes(gradients[:, : flat.shape[1]].reshape(len(x), -1, coef.shape[-1]))
        return values / -scaling.size, np.hstack([slopes, gradients[:, flat.shape[1] :]]) / -scaling.size

    def trusted_share(self, step: Array) -> float:
        return LONGEST_AUX_STEP / float(np.abs(step[self.scaling.gain.size :]).max(initial=LONGEST_AUX_STEP))

    def hessian(self, x: Array, places: Array, *, expected: bool = False) -> Array:
        scaling, (coef, aux) = self.scaling, self.scaling.split(x[None])
        if not len(places):
            return np.zeros((0, 0))
        if scaling.classes > 1:
            return self.rows.sum(partial(_softmax_hessian, scaling, contrasts(coef)[0], places)) / scaling.size
        columns = places[places < coef.size]
        rows, at = ChangedRows(self.rows, partial(with_columns, columns)), coef[0, 0, columns]
        if self.likelihood.free_aux or self.family.modelled:
            kernel = RowKernel(self.family, rows, len(columns))
            information = replace(self.likelihood, kernel=kernel).curvature(np.append(at, aux), expected)[2]
        else:  # `evaluate` has already given the value and the gradient
            information = rows.sum(partial(block_information, self.family, at, self.likelihood.split(at)[1], expected))
        return scaling.curvatures(information, columns) / scaling.size + np.diag(AUX_DAMPING * (places >= coef.size))


def _softmax_hessian(scaling: Scaling, coef: Array, places: Array, block: Block) -> Array:
    """Each class has its own columns in the working set."""
    weights = scaling.setting.family.information(block.observed.y, block.predictor(coef), np.zeros(0))
    for axis in (0, 1):
        weights = np.concatenate([-weights.sum(axis, keepdims=True), weights], axis)
    weights, (classes, columns) = scaled(weights, block.observed.mass), np.divmod(places, coef.shape[1])
    distinct, positions = np.unique(columns, return_inverse=True)
    matrix = with_columns(distinct, block).X.to_dense()[positions]
    matrix = (matrix - scaling.centre[columns, None]) * scaling.gain[classes, columns, None]
    hessian, edges = np.empty((len(places), len(places))), np.searchsorted(classes, np.arange(scaling.classes + 1))
    for k in range(scaling.classes):
        own, onward = slice(edges[k], edges[k + 1]), slice(edges[k], None)
        hessian[own, onward] = matrix[own] @ (matrix[onward] * weights[k, classes[onward]]).T
        hessian[onward, own] = hessian[own, onward].T
    return hessian
