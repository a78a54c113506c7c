"""The coordinates that a penalised fit is solved in.

x has a coefficient of each centred and scaled column for every class (a softmax's reference included), then the free
parameters: the coefficients of any parameters' formulas, and any aux inside the kernel.
The loss is −loglik at φ = 1, which is half the deviance plus a constant, divided by `size`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.design.rows import Block, Rows
from bayesglm.families import Family
from bayesglm.inference.optimize.penalised.steps import Rates
from bayesglm.model.baseline import Baseline
from bayesglm.model.kernel import inner_aux
from bayesglm.model.resolution import standard_deviations
from bayesglm.numerics import Array, scaled
from bayesglm.priors import ElasticNet
from bayesglm.priors.resolved import Penalised


@dataclass(frozen=True)
class Setting:
    """What a fit to all the rows shares with the fits to its folds."""

    family: Family
    baseline: Baseline
    intercept: bool
    l1_ratio: float
    standardize: bool

    @cached_property
    def free(self) -> Array:
        """Where the free parameters start."""
        return np.append(self.baseline.others, self.baseline.aux[: inner_aux(self.family)])

    def with_others(self, coef: Array, free: Array) -> tuple[Array, Array]:
        """From what `Scaling.split` gives to every formula's coefficients, and aux."""
        count, coef = len(self.baseline.others), contrasts(coef)
        return np.hstack([coef, free[:, :count]]) if count else coef, free[:, count:]


@dataclass(frozen=True)
class Scaling:
    setting: Setting
    total: float
    """Rows, counted by frequency."""
    sums: Array
    squares: Array
    """Of each working column."""
    information: float
    """About the intercept, in all the rows."""

    @staticmethod
    def of(setting: Setting, rows: Rows) -> Scaling:
        family, baseline = setting.family, setting.baseline

        def moments(block: Block) -> tuple[float, Array, Array, float]:
            observed, counts = block.observed, counts_of(block)
            eta = baseline.intercept[:, None] + (np.zeros(len(block)) if block.offset is None else block.offset)
            eta = np.vstack([eta, *(side.offset + c for side, c in zip(block.others, baseline.centres, strict=True))])
            each = family.main_information(observed, family.unstacked(eta), baseline.aux)
            each = np.trace(each) / len(each) if each.ndim > 1 else each
            information = np.nansum(np.abs(scaled(each, observed.frequency)))
            return counts.sum(), block.X.transpose_times(counts), block.X.column_squares(counts), information

        return Scaling(setting, *rows.sum(moments))

    @property
    def classes(self) -> int:
        return len(self.setting.family.predictor_names) + 1

    @property
    def size(self) -> float:
        return (self.information or self.total) * self.setting.baseline.unit**2

    @cached_property
    def centre(self) -> Array:
        return np.append(0, self.sums[1:] / self.total) * self.setting.intercept

    @cached_property
    def spread(self) -> Array:
        """What the penalty multiplies each column's coefficient by."""
        deviations = standard_deviations(self.total, self.sums, self.squares)
        spread = deviations if self.setting.standardize else np.ones(len(deviations))
        return np.append(spread[0] * (not self.setting.intercept), spread[1:])

    @cached_property
    def gain(self) -> Array:
        """(classes, columns): the coefficient for each unit of x. It is 0 for a constant column, which stays out."""
        mean_square = self.squares / self.total
        variance = mean_square - self.centre**2
        gain = np.where(variance > 1e-13 * mean_square, self.setting.baseline.unit / np.sqrt(np.abs(variance)), 0.0)
        gain = np.tile(gain, (self.classes, 1))
        if self.classes > 1 and self.setting.intercept:
            gain[0, 0] = 0
        return gain

    def _with_aux(self, values: Array, aux: Array | float) -> Array:
        return np.append(values, np.broadcast_to(aux, len(self.setting.free)))

    @cached_property
    def movable(self) -> Array:
        return self._with_aux(self.gain, 1.0) != 0

    @cached_property
    def rates(self) -> Rates:
        unit = Penalised(ElasticNet(1.0, self.setting.l1_ratio), self.total, self.spread * self.gain)
        return Rates(*(self._with_aux(rate / self.size, 0.0) for rate in unit.rates()))

    @cached_property
    def start(self) -> Array:
        """The intercept-only fit, or zeros where there is no intercept."""
        baseline, x = self.setting.baseline, np.zeros(self.gain.shape)
        if self.setting.intercept:
            x[-len(baseline.intercept) :, 0] = baseline.intercept / baseline.unit
        return self._with_aux(x, self.setting.free)

    def split(self, x: Array) -> tuple[Array, Array]:
        """A batch as (batch, classes, columns) coefficients of the working columns, and aux."""
        coef = x[:, : self.gain.size].reshape(len(x), *self.gain.shape) * self.gain
        coef[..., 0] -= coef @ self.centre
        return coef, x[:, self.gain.size :]

    def slopes(self, gradients: Array) -> Array:
        """From (batch, predictors, columns) gradients in the working coefficients to the gradients in x."""
        if self.classes > 1:
            gradients = np.concatenate([-gradients.sum(axis=1, keepdims=True), gradients], axis=1)
        return ((gradients - gradients[..., :1] * self.centre) * self.gain).reshape(len(gradients), -1)

    def curvatures(self, hessian: Array, columns: Array) -> Array:
        """From one predictor's Hessian in the working `columns`, the intercept first, and then aux to that in x."""
        aux = np.ones(len(hessian) - len(columns))
        centre, gain = np.append(self.centre[columns], 0 * aux), np.append(self.gain[0, columns], aux)
        side = np.outer(centre, hessian[0] - hessian[0, 0] * centre / 2)
        return (hessian - side - side.T) * gain * gain[:, None]


def counts_of(block: Block) -> Array:
    return scaled(np.ones(len(block)), block.observed.frequency)


def contrasts(coef: Array) -> Array:
    """From (batch, classes, columns) to what a family takes: differences from the first class, if there are several."""
    return coef[:, 1:] - coef[:, :1] if coef.shape[1] > 1 else coef[:, 0]
