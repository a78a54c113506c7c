"""The family's kernel summed over rows, for a batch of parameter vectors at once.

`coef` is (batch, predictors × columns) in working coordinates, and `aux` is (batch, A). Derivatives run over the
coefficients and then over the aux that sit inside the kernel; a dispersion only divides it, and is handled outside.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesglm.design.rows import Block, Rows, StoredRows, add_up, tiles
from bayesglm.families import Family, Observations
from bayesglm.numerics import Array, Multiplier

DIFFERENCE = 1e-5
MIN_COST_FOR_SINGLE = 800
MAX_SINGLE_CELLS = 2**25


class Kernel(Protocol):
    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that `value` takes for each parameter vector. It only chooses among samplers."""

    def value(self, coef: Array, aux: Array) -> Array: ...

    def gradient(self, coef: Array, aux: Array, with_value: bool = True) -> tuple[Array, Array]: ...

    def curvature(self, coef: Array, aux: Array, expected: bool = False) -> tuple[float, Array, Array]:
        """The value, gradient and information at one point."""

    def rough(self) -> Kernel:
        """A faster, less precise kernel, for steering proposals and for deciding calls that are not close."""


def inner_aux(family: Family) -> int:
    return 0 if family.dispersed else family.aux_size


def shaped(family: Family, coef: Array) -> Array:
    """With an axis for the linear predictors, where there are several."""
    return (
        coef.reshape(*coef.shape[:-1], count, coef.shape[-1] // count)
        if (count := len(family.predictor_names))
        else coef
    )


def _gradient(family: Family, block: Block, eta: Array, aux: Array) -> Array:
    """Over the coefficients, and then the aux inside the kernel."""
    if inner_aux(family):
        score, of_aux = family.scores(block.observed, eta, aux)
        return np.concatenate([block.pull_back(score).reshape(*aux.shape[:-1], -1), of_aux], axis=-1)
    return block.pull_back(family.weighted_score(block.observed, eta, aux)).reshape(*aux.shape[:-1], -1)


def block_gradient(family: Family, block: Block, coef: Array, aux: Array, with_value: bool) -> tuple[Array, Array]:
    observed, eta = block.observed, block.predictor(shaped(family, coef))
    gradient = _gradient(family, block, eta, aux)
    return family.kernel_sum(observed, eta, aux) if with_value else np.zeros(len(coef)), gradient


def aux_information(family: Family, block: Block, coef: Array, aux: Array) -> Array:
    """The information's rows for aux, by central differences of the gradient: there are only a few."""
    steps = DIFFERENCE * np.vstack([np.eye(len(aux)), -np.eye(len(aux))])
    _, gradients = block_gradient(family, block, np.tile(coef, (len(steps), 1)), aux + steps, False)
    return (gradients[len(aux) :] - gradients[: len(aux)]) / (2 * DIFFERENCE)


def block_information(family: Family, coef: Array, aux: Array, expected: bool, block: Block) -> Array:
    """About the coefficients alone."""
    eta = block.predictor(shaped(family, coef))
    return block.gram(family.weighted_information(block.observed, eta, aux, expected=expected))


def block_curvature(
    family: Family, block: Block, coef: Array, aux: Array, expected: bool
) -> tuple[float, Array, Array]:
    observed, eta = block.observed, block.predictor(shaped(family, coef))
    gradient = _gradient(family, block, eta, aux)
    information = block.gram(family.weighted_information(observed, eta, aux, expected=expected))
    if inner_aux(family):
        side = aux_information(family, block, coef, aux)
        if expected:  # a parameter that leaves the mean alone is orthogonal to the coefficients
            side[family.mean_aux_size :, : len(coef)] = 0
        information = np.block([[information, side[:, : len(coef)].T], [side]])
    return float(family.kernel_sum(observed, eta, aux)), gradient, information


def row_expansions(family: Family, y: Array, eta: Array, aux: Array, shift: Array, aux_shift: Array) -> Array:
    """Each row's share of the first- and second-order terms of `block_curvature`, for a step of its own from η and aux.

    `shift` is (..., predictors, rows), and `aux_shift` (..., aux inside the kernel, rows).
    """
    count, rows = shift.shape[-2:]
    information = family.information(y, eta, aux).reshape(count, count, rows)
    slope = family.score(y, eta, aux) - np.einsum("abn,...bn->...an", information, shift) / 2
    total = (shift * slope).sum(axis=-2)
    if not aux_shift.size:
        return total
    slope = family.row_aux_score(y, eta, aux)
    for k, step in enumerate(DIFFERENCE * np.eye(len(aux))):
        across, within = (
            (score(y, eta, aux + step) - score(y, eta, aux - step)) / (2 * DIFFERENCE)
            for score in (family.score, family.row_aux_score)
        )
        bend = (across * shift).sum(axis=-2) + (within * aux_shift).sum(axis=-2) / 2
        total += aux_shift[..., k, :] * (slope[k] + bend)
    return total


@dataclass(frozen=True)
class RowKernel:
    family: Family
    rows: Rows
    columns: int
    single: bool = False
    """Whether the rows are in single precision."""
    _latest: dict[tuple[bytes, bool], tuple[float, Array, Array]] = field(default_factory=dict, init=False)
    """The last curvature, which is asked for again at the mode and would cost a pass over the rows."""

    @property
    def _predictors(self) -> int:
        return self.family.predictor_count + len(self.family.modelled)

    @property
    def cost(self) -> float:
        each = (1.5 if self.family.linear_in_weights else 5) + 0.035 * min(self.columns, 200)
        return self.rows.count * self._predictors * each / (2 if self.single else 1)

    def value(self, coef: Array, aux: Array) -> Array:
        family, predictors = self.family, self._predictors

        def total(block: Block) -> Array:
            width = len(block) * predictors // (2 if self.single else 1)
            parts, cast = tiles(len(coef), width), coef.astype(block.X.dense.dtype, copy=False)
            sums = [family.kernel_sum(block.observed, block.predictor(shaped(family, cast[p])), aux[p]) for p in parts]
            return np.concatenate(sums, dtype=float)

        return self.rows.sum(total, len(coef) * self._predictors)

    def gradient(self, coef: Array, aux: Array, with_value: bool = True) -> tuple[Array, Array]:
        family, predictors = self.family, self._predictors

        def total(block: Block) -> tuple[Array, Array]:
            single = coef.astype(block.X.dense.dtype, copy=False), aux.astype(block.X.dense.dtype, copy=False)
            parts = tiles(len(coef), len(block) * predictors)
            found = [block_gradient(family, block, single[0][p], single[1][p], with_value) for p in parts]
            return found[0] if len(found) == 1 else tuple(map(np.concatenate, zip(*found, strict=True)))  # type: ignore

        return self.rows.sum(total, len(coef) * self._predictors)

    def curvature(self, coef: Array, aux: Array, expected: bool = False) -> tuple[float, Array, Array]:
        family, key = self.family, (np.append(coef, aux[: inner_aux(self.family)]).tobytes(), expected)
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = self.rows.sum(lambda block: block_curvature(family, block, coef, aux, expected))
        return self._latest[key]

    def expanded_but_for(self, kept: Block, centre: Array, aux: Array) -> Kernel:
        """Some of the rows in full, and a second-order expansion of all the others."""
        whole, at = self.curvature(centre, aux), np.append(centre, aux[: inner_aux(self.family)])
        if not len(kept):
            return QuadraticKernel(at, *whole)
        exact = replace(self, rows=StoredRows(kept))
        height, slope, information = exact.curvature(centre, aux)
        return SumKernel(QuadraticKernel(at, whole[0] - height, whole[1] - slope, whole[2] - information), exact)

    def rough(self) -> Kernel:
        fits = self.rows.in_memory and self.rows.count * self.columns <= MAX_SINGLE_CELLS
        if not fits or self.cost < MIN_COST_FOR_SINGLE or not self.family.allows_single_precision:
            return self
        return replace(self, rows=StoredRows(Block.concatenate(list(self.rows.map(_single_precision)))), single=True)


def _single_precision(block: Block) -> Block:
    def single(values: Array | None) -> Array | None:
        return values.astype(np.float32) if values is not None and values.dtype.kind == "f" else values

    observed = Observations(*(single(getattr(block.observed, field.name)) for field in fields(Observations)))  # type: ignore
    return Block(block.X.astype(np.float32), observed, single(block.offset))


@dataclass(frozen=True)
class QuadraticKernel:
    """A second-order expansion, which for a Gaussian with the identity link is exact."""

    centre: Array
    """The coefficients, and any aux inside the kernel."""
    height: float
    slope: Array
    information: Array

    @property
    def cost(self) -> float:
        return 0.05 * self.information.size

    @cached_property
    def _times_information(self) -> Multiplier:
        return Multiplier(self.information)

    def value(self, coef: Array, aux: Array) -> Array:
        return self.gradient(coef, aux)[0]

    def gradient(self, coef: Array, aux: Array, with_value: bool = True) -> tuple[Array, Array]:
        step = (coef if coef.shape[1] == len(self.centre) else np.hstack([coef, aux])) - self.centre
        gradient = self.slope - self._times_information(step)
        return self.height + np.einsum("ij,ij->i", step, self.slope + gradient) / 2, gradient

    def curvature(self, coef: Array, aux: Array, expected: bool = False) -> tuple[float, Array, Array]:
        value, gradient = self.gradient(coef[None], aux)
        return float(value[0]), gradient[0], self.information

    def rough(self) -> Kernel:
        return self


@dataclass(frozen=True)
class SumKernel:
    first: Kernel
    second: Kernel

    @property
    def cost(self) -> float:
        return self.first.cost + self.second.cost

    def value(self, coef: Array, aux: Array) -> Array:
        return self.first.value(coef, aux) + self.second.value(coef, aux)

    def gradient(self, coef: Array, aux: Array, with_value: bool = True) -> tuple[Array, Array]:
        return add_up(part.gradient(coef, aux, with_value) for part in (self.first, self.second))

    def curvature(self, coef: Array, aux: Array, expected: bool = False) -> tuple[float, Array, Array]:
        return add_up(part.curvature(coef, aux, expected) for part in (self.first, self.second))

    def rough(self) -> Kernel:
        return SumKernel(self.first.rough(), self.second.rough())
