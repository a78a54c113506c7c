"""Least squares along a path: by cross-products where rows are many, and by residuals where columns are."""

from dataclasses import dataclass, fields

import numpy as np

from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, Rows
from bayesglm.inference.optimize.penalised.scaling import Scaling, Setting, counts_of
from bayesglm.inference.optimize.penalised.tracing import Loss
from bayesglm.numerics import Array, scaled, squared_norms, weighted_sum


def _response(setting: Setting, block: Block) -> Array:
    """Less the offset and the intercept-only fit, so that its squares keep their digits."""
    y = block.observed.y - _origin(setting)
    return y if block.offset is None else y - block.offset


def _origin(setting: Setting) -> float:
    return setting.baseline.intercept[0] * setting.intercept


@dataclass(frozen=True)
class CrossProducts:
    """The first four make a `Scaling`. The rest count the rows' weights too."""

    total: float
    sums: Array
    squares: Array
    mass: float
    gram: Array
    with_response: Array
    response_squares: float

    @staticmethod
    def of(setting: Setting, rows: Rows) -> CrossProducts:
        def products(block: Block) -> tuple[Array | float, ...]:
            X, counts, mass, y = block.X, counts_of(block), block.observed.mass, _response(setting, block)
            gram, (sums, with_response) = X.gram(mass), X.transpose_times(np.array([counts, scaled(y, mass)]))
            squares = np.diag(gram) if block.observed.precision is None else X.column_squares(counts)
            total_mass, response_squares = weighted_sum(np.array([np.ones(len(y)), y**2]), mass)
            return counts.sum(), sums, squares, total_mass, gram, with_response, response_squares

        return CrossProducts(*rows.sum(products))

    def without(self, part: CrossProducts) -> CrossProducts | None:
        """None if `part` holds nearly all of some column's variation, so that the difference would be rounding."""
        rest = CrossProducts(*(getattr(self, field.name) - getattr(part, field.name) for field in fields(self)))
        lost = (rest.squares - rest.sums**2 / rest.total)[1:] < 1e-6 * part.squares[1:]
        lost = lost.any() or rest.squares[0] < 1e-6 * part.squares[0]
        return None if lost or rest.response_squares < 1e-6 * part.response_squares else rest

    def scaling(self, setting: Setting) -> Scaling:
        return Scaling(setting, self.total, self.sums, self.squares, self.mass)

    def deviance(self, setting: Setting, coef: Array) -> Array:
        """Of each row of working coefficients."""
        coef = coef - _origin(setting) * np.eye(1, coef.shape[1])
        return np.maximum(self.response_squares + ((coef @ self.gram - 2 * self.with_response) * coef).sum(axis=1), 0)


class GramLoss(Loss):
    quadratic, screened = True, False

    def __init__(self, scaling: Scaling, products: CrossProducts) -> None:
        self.start = scaling.start
        self.gram = scaling.curvatures(products.gram, np.arange(len(products.gram))) / scaling.size
        self.slope = scaling.slopes(products.with_response[None, None])[0] / -scaling.size

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        step = x - self.start
        gradients = self.slope + step @ self.gram
        return (step * (self.slope + gradients)).sum(axis=1) / 2, gradients

    def hessian(self, x: Array, places: Array) -> Array:
        return self.gram if len(places) == len(self.gram) else self.gram[np.ix_(places, places)]


class WideColumns:
    """The design matrix that all folds share. A fold gives its held-out rows no weight, and so copies nothing."""

    def __init__(self, setting: Setting, block: Block) -> None:
        self.setting, self.block = setting, block
        self.dense, self.response = block.X.to_dense(), _response(setting, block)
        self.squared = Matrix(self.dense**2)
        self.lengths = np.sqrt(self.squared.dense.sum(axis=1)) + 1e-300
        # Single precision is enough to see which columns to bring in, and halves the memory that is read.
        self.single = np.divide(self.dense, self.lengths[:, None], out=np.empty(self.dense.shape, np.float32))

    def scaling(self, counts: Array) -> Scaling:
        mass = float(weighted_sum(counts, self.block.observed.precision))
        return Scaling(self.setting, counts.sum(), self.dense @ counts, self.squared.transpose_times(counts), mass)


class ResidualLoss(Loss):
    """Keeps the working set's columns and their cross-products, with room for more."""

    quadratic = extensible = True

    def __init__(self, scaling: Scaling, shared: WideColumns, counts: Array) -> None:
        self.scaling, self.shared, self.places = scaling, shared, np.zeros(0, np.intp)
        self.root = np.sqrt(scaled(counts, shared.block.observed.precision) / scaling.size)
        self.columns, self.gram = np.empty((0, len(counts))), np.empty((0, 0))

    def _standardised(self, places: Array) -> Array:
        centred = self.shared.dense[places] - self.scaling.centre[places, None]
        return centred * self.scaling.gain[0, places, None] * self.root

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        shared, step = self.shared, x - self.scaling.start
        places = self.places if len(self.places) else np.flatnonzero(step.any(axis=0))
        columns = self.columns[: len(places)] if len(self.places) else self._standardised(places)
        residuals = step[:, places] @ columns - shared.response * self.root
        weighted = residuals * self.root * self.scaling.setting.baseline.unit
        if len(x) > 1:
            products = (shared.single @ weighted.astype(np.float32).T).T * shared.lengths
        else:
            products = weighted @ shared.dense.T  # a lone gradient decides the largest λ
        gradients = self.scaling.slopes(products[:, None]) / self.scaling.setting.baseline.unit
        gradients[:, places] = (columns @ residuals.T).T
        return squared_norms(residuals) / 2, gradients

    def hessian(self, x: Array, places: Array) -> Array:
        known, size = len(self.places), len(places)
        if not np.array_equal(places[:known], self.places):
            known = 0
        if size > len(self.gram):
            room = min(2 * max(size, min(len(self.root), 500)), len(x)) | 1  # odd: rows share no cache sets
            columns, gram = np.empty((room, len(self.root))), np.empty((room, room))
            columns[:known], gram[:known, :known] = self.columns[:known], self.gram[:known, :known]
            self.columns, self.gram = columns, gram
        self.columns[known:size], self.places = self._standardised(places[known:]), places
        np.matmul(self.columns[known:size], self.columns[:size].T, out=self.gram[known:size, :size])
        self.gram[:known, known:size] = self.gram[known:size, :known].T
        return self.gram
