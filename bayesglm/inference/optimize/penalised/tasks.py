"""A penalised loss on some rows, ready to be minimised at any λ."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Rows, StoredRows
from bayesglm.errors import BayesGLMError
from bayesglm.inference.optimize.penalised.losses import RowLoss
from bayesglm.inference.optimize.penalised.scaling import Scaling, Setting
from bayesglm.inference.optimize.penalised.tracing import EXACT, Accuracy, Loss, trace
from bayesglm.numerics import Array

HELD_CELLS = 2**24


@dataclass(frozen=True)
class Task:
    loss: Loss
    scaling: Scaling
    rotation: Array | None = None
    """From the columns of `loss` to the design's, if they differ."""

    @staticmethod
    def of_rows(setting: Setting, rows: Rows, *, rotate_from: int = 0) -> Task:
        """A ridge on more columns than rows, and more than `rotate_from`, is solved in the space that the rows span."""
        scaling = Scaling.of(setting, rows)
        if setting.l1_ratio or not rows.in_memory or len(scaling.sums) <= max(rows.count + 1, rotate_from):
            return Task(RowLoss(scaling, rows), scaling)
        block, first = rows.whole(), int(setting.intercept)
        weights = np.where(scaling.gain[-1] > 0, 1 / scaling.spread, 0)[first:, None]
        directions, reduced = np.linalg.qr((block.X.to_dense() - scaling.centre[:, None])[first:] * weights)
        rotation = np.zeros((first + len(reduced), len(scaling.sums)))
        rotation[first:, first:], rotation[:first, :first] = (directions * weights).T, 1
        rotation[:, 0] -= rotation @ scaling.centre
        rows = StoredRows(replace(block, X=Matrix(np.vstack([np.ones((first, len(block))), reduced]))))
        scaling = Scaling.of(replace(setting, standardize=False), rows)
        return Task(RowLoss(scaling, rows), scaling, rotation)

    @cached_property
    def unpenalised(self) -> Array:
        rates = self.scaling.rates
        return self.scaling.movable & (rates.l1 == 0) & (rates.l2 == 0)

    @cached_property
    def null(self) -> Array | None:
        """The minimum with every slope at zero, if those give valid means."""
        found = trace(self.loss, self.scaling.rates, np.zeros(1), self.scaling.start, self.unpenalised, EXACT)
        return found[0] if len(found) else None

    @cached_property
    def pressures(self) -> Array:
        """The size of each penalised coordinate's gradient at `null`, and zero for the others."""
        assert self.null is not None
        return np.abs(self.loss.evaluate(self.null[None])[1][0]) * (self.scaling.movable & ~self.unpenalised)

    @property
    def largest_lam(self) -> float:
        """The least λ at which an L1 penalty keeps every slope at zero."""
        l1 = self.scaling.rates.l1
        return float((self.pressures[l1 > 0] / l1[l1 > 0]).max(initial=0))

    def solve(self, lams: Array, accuracy: Accuracy, start: Array) -> Array:
        """x for each of the falling `lams`, up to the first that has no minimum."""
        return trace(self.loss, self.scaling.rates, lams, start, self.scaling.movable, accuracy)

    def split(self, x: Array) -> tuple[Array, Array]:
        """A batch as (batch, classes, columns) working coefficients of the design, and aux."""
        coef, aux = self.scaling.split(x)
        return coef if self.rotation is None else coef @ self.rotation, aux

    def require_start(self, design: Design) -> Array:
        """`null`, or an error that says why no λ can have a minimum."""
        family, response, start = design.family, design.schema.response, self.scaling.start
        if self.null is None:
            raise BayesGLMError(
                f"With every slope at zero, the {family.link.name} link gives some rows an impossible mean for "
                f"'{response}', so a penalty has nothing to shrink towards. Add an intercept, or use "
                f"link='{family.free_link}'."
            )
        intercepts = slice(self.scaling.gain.size)
        if family.link.unitless and np.abs(self.null - start)[intercepts].max() > 10:
            raise BayesGLMError(
                f"'{response}' has the same extreme value in every row, or a class that never occurs, so the "
                "unpenalised intercept grows without bound. Check the response, or give an intercept_prior."
            )
        return self.null


def held_rows(design: Design) -> Rows:
    """As one stored block unless that would be large, since a path reads them many times."""
    rows, columns = design.rows, len(design.rows.basis.shift)
    return StoredRows(rows.whole()) if rows.in_memory and rows.count * columns <= max(HELD_CELLS, columns**2) else rows


def no_minimum(design: Design) -> BayesGLMError:
    family = design.family
    if family.constrained:
        return BayesGLMError(
            f"The posterior is greatest at the edge of what the {family.link.name} link allows, where some row's mean "
            f"for '{design.schema.response}' stops being valid, so there is no ordinary mode. Use a stronger penalty "
            f"or prior, method='mcmc', or link='{family.free_link}'."
        )
    return BayesGLMError(
        f"No posterior mode was found for '{design.schema.response}': the estimates do not settle. "
        "Use a stronger penalty or prior, or method='mcmc'."
    )
