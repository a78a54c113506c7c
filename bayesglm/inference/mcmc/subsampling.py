"""Exact subsampling (Cornish and others, 2019; Prado, Nemeth and Sherlock, 2024).

A move is first tested on a surrogate: the influential rows in full, and a second-order expansion of the others. Each
other row may then reject it, with the probability that makes the chain exact. Row i's remainder is at most cᵢ·size(x),
by the family's bound on its third derivative, so only a Poisson(Σcᵢ·(size + size′)) sample of rows can ever reject.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.mcmc.laplace import Laplace
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import RowKernel, inner_aux, row_expansions, shaped
from bayesglm.numerics import Array, scaled, squared_norms

TRIAL_ROWS = 4096
MIN_COST = 6e3
"""Nanoseconds for all rows, below which the second stage costs more than it saves."""
MAX_CELLS = 2**24
"""Of the influential rows. A pool of sampled rows may have twice as many."""
MAX_BOUND = 1.5
"""Of Σcᵢ. Beyond it, most moves would be rejected."""
BEYOND_TYPICAL = 6.0
ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Expansion:
    """Where the rows are expanded. Their bounds are in z = root⁻¹·step, over the coefficients and the kernel's aux."""

    family: Family
    centre: Array
    aux: Array
    root: Array

    @property
    def radius(self) -> float:
        """The bounds hold for ‖z‖ up to this. A move from or to a point beyond it is tested on every row."""
        return float(np.sqrt(len(self.root)) + BEYOND_TYPICAL)

    def split(self, steps: Array) -> tuple[Array, Array]:
        """Into (..., predictors, columns) and (..., aux)."""
        size = len(self.centre)
        return steps[..., :size].reshape(*steps.shape[:-1], self.family.predictor_count, -1), steps[..., size:]

    def contrasts(self, steps: Array) -> tuple[Array, Array]:
        """What steps add to the family's bounded contrasts: (..., contrasts, columns) times a row, and a constant."""
        (coef, aux), matrix = self.split(steps), self.family.bounded_contrasts
        return matrix[:, : coef.shape[-2]] @ coef, aux @ matrix[:, coef.shape[-2] :].T

    @cached_property
    def _unit_contrasts(self) -> list[tuple[Array, Array]]:
        return list(zip(*(np.swapaxes(part, 0, 1).copy() for part in self.contrasts(self.root.T)), strict=True))

    def reach(self, block: Block) -> Array:
        """(contrasts, rows): the most that each moves where ‖z‖ is 1."""
        squares = np.zeros((len(self._unit_contrasts), len(block)))
        for total, (by_column, constant) in zip(squares, self._unit_contrasts, strict=True):
            total += block.X.squared_norms(by_column) if by_column.any() else 0
            total += 2 * block.X.times(constant @ by_column) + constant @ constant if constant.any() else 0
        return np.sqrt(np.maximum(squares, 0))

    def predictor(self, block: Block) -> Array:
        return block.predictor(shaped(self.family, self.centre))

    def bounds(self, block: Block, reach: Array) -> Array | None:
        """cᵢ, such that the remainder in row i's kernel is at most cᵢ·‖z‖³."""
        found = self.family.cubic_bound(block.observed.y, self.predictor(block), self.aux, reach, self.radius)
        return None if found is None else np.nan_to_num(scaled(found / 6, block.observed.mass), nan=np.inf)


class _Sample(NamedTuple):
    """Rows, along each array's first axis."""

    columns: Array
    y: Array
    eta: Array
    reach: Array
    weight: Array
    """The mass, over cᵢ."""
    draws: Array
    """How many times it was drawn."""


def _sift(
    expansion: Expansion, threshold: float, span: float, seed: int, block: Block
) -> tuple[float, list[tuple[Block, _Sample]]]:
    """Σcᵢ of the ordinary rows; the influential rows; and a Poisson sample of the former."""
    reach, rng = expansion.reach(block), np.random.default_rng([seed, *block.position])
    bounds = expansion.bounds(block, reach)
    assert bounds is not None
    influential = bounds > threshold
    rates = np.where(influential, 0, bounds)
    counts = rng.poisson(span * rates)
    drawn = block.take(rows := np.flatnonzero(counts))
    parts = drawn.X.to_dense(), drawn.observed.y, expansion.predictor(drawn), np.maximum(reach[:, rows], 1e-300)
    columns, y, eta, reach = (np.ascontiguousarray(part.T) for part in parts)
    sample = _Sample(columns, y, eta, reach, scaled(1 / bounds[rows], drawn.observed.mass), counts[rows])
    return rates.sum(), [(block.take(np.flatnonzero(influential)), sample)]


class _Pool:
    """Independent draws of rows, each in proportion to cᵢ. Every move uses up the next few."""

    def __init__(self, expansion: Expansion, sample: _Sample, rng: np.random.Generator) -> None:
        self.expansion, self.sample, self.rng = expansion, sample, rng
        self.rows = rng.permutation(np.repeat(np.arange(len(sample.draws), dtype=np.int32), sample.draws))

    def rejects(self, steps: Array, precision: Array, sizes: Array, counts: Array) -> Array:
        """Move k, from steps[k, 0] to steps[k, 1], is judged by counts[k] rows."""
        ends, sample = np.cumsum(counts), self.sample
        rows, self.rows = np.split(self.rows, ends[-1:])
        by_column, constant = self.expansion.contrasts(steps * np.cbrt(precision)[..., None])
        by_column, moved = by_column.reshape(len(steps), constant[0].size, -1), np.empty((len(rows), constant[0].size))
        for k, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
            sample.columns.take(rows[start:end], axis=0).dot(by_column[k].T, moved[start:end])
        moved = moved.reshape(len(rows), 2, -1)
        if constant.any():
            moved += np.repeat(constant, counts, axis=0)
        # A remainder depends only on how far z moves its own row, which is nearly always too little to reject.
        along = reduce(np.maximum, np.abs(moved.T) / sample.reach.take(rows, axis=0).T[:, None])
        cubes, hurdles = along * along * along, self.rng.random(len(rows)) * np.repeat(sizes, counts)
        suspects = np.flatnonzero(hurdles < cubes[0] + cubes[1])
        if not len(suspects):
            return np.zeros(len(steps), bool)
        moves = np.searchsorted(ends, suspects, side="right")
        before, after = self._remainders(rows[suspects], steps[moves], precision[moves].T, cubes[:, suspects])
        return np.bincount(moves[hurdles[suspects] < before - after], minlength=len(steps)) > 0

    def _remainders(self, rows: Array, steps: Array, precision: Array, limits: Array) -> Array:
        """(ends of the move, rows), in units of cᵢ."""
        family, aux, sample = self.expansion.family, self.expansion.aux, self.sample
        (coef, aux_shift), y, eta = self.expansion.split(steps), sample.y[rows].T, sample.eta[rows].T
        shift, height = np.einsum("nekp,np->ekn", coef, sample.columns[rows]), family.kernel(y, eta, aux)
        taylor = height + row_expansions(family, y, eta, aux, shift, np.moveaxis(aux_shift, 0, -1))
        moved = eta + family.unstacked(shift)
        if aux_shift.size:  # each row is then a draw of its own
            ends = zip(moved, np.swapaxes(aux + aux_shift, 0, 1), strict=True)
            exact = np.array([family.kernel(y.T[..., None], at.T[..., None], own)[:, 0] for at, own in ends])
        else:
            exact = family.kernel(y, moved, aux)
        weight = sample.weight[rows] * precision
        remainders = weight * (exact - taylor)
        rounding = 1e-12 * weight * (1 + np.abs(height) + np.abs(np.atleast_2d(y)[-1] * np.atleast_2d(eta)).sum(axis=0))
        if not (np.abs(remainders) <= limits * (1 + 1e-9) + rounding).all():
            raise BayesGLMError(
                f"The {family.name} family's bound on its third derivative does not hold. Use sampler='nuts'."
            )
        return remainders


class Subsampling:
    """`surrogate` is the posterior to sample, with this as the sampler's screen."""

    def __init__(
        self,
        posterior: Posterior,
        laplace: Laplace,
        expansion: Expansion,
        threshold: float,
        span: float,
        rng: np.random.Generator,
    ) -> None:
        self.posterior, self.expansion, self.threshold, self.span, self.rng = posterior, expansion, threshold, span, rng
        self.laplace, self._whitener = laplace, np.linalg.inv(expansion.root).T
        influential = self._refill(span)
        self.surrogate = posterior.with_kernel(
            self._kernel.expanded_but_for(influential, expansion.centre, expansion.aux)
        )

    @property
    def _kernel(self) -> RowKernel:
        assert isinstance(self.posterior.likelihood.kernel, RowKernel)
        return self.posterior.likelihood.kernel

    def _refill(self, span: float) -> Block:
        """One pass over the rows. Returns the influential ones."""
        self._rate, found = self._kernel.rows.sum(
            partial(_sift, self.expansion, self.threshold, span, int(self.rng.integers(2**62)))
        )
        influential, samples = zip(*found, strict=True)
        self._pool = _Pool(self.expansion, _Sample(*map(np.concatenate, zip(*samples, strict=True))), self.rng)
        return Block.concatenate(influential)

    def rejects(self, before: Array, after: Array) -> Array:
        return self.refuses(self.laplace.outward(before), self.laplace.outward(after))

    def refuses(self, before: Array, after: Array) -> Array:
        """`rejects`, for moves in the posterior's own coordinates."""
        x = np.stack([before, after], axis=1)
        coef, aux = self.posterior.likelihood.split(x)
        family, inner = self.expansion.family, slice(inner_aux(self.expansion.family))
        steps = np.concatenate([coef - self.expansion.centre, (aux - self.expansion.aux)[..., inner]], axis=-1)
        norms, rejected = np.sqrt(squared_norms(steps @ self._whitener)), np.zeros(len(x), bool)
        precision = 1 / family.dispersion(aux)[..., 0]
        sizes, far = (norms**3 * precision).sum(axis=1), norms.max(axis=1) > self.expansion.radius
        if far.any():
            points = x[far].reshape(-1, x.shape[-1])
            errors = (self.posterior.value(points) - self.surrogate.value(points)).reshape(-1, 2)
            rejected[far] = ~(errors[:, 1] - errors[:, 0] + self.rng.standard_exponential(len(errors)) > 0)
        counts = self.rng.poisson(self._rate * np.where(far, 0, sizes))
        judged = np.flatnonzero(counts)
        batches = np.cumsum(counts[judged]) // ROWS_AT_ONCE
        for moves in np.split(judged, np.flatnonzero(np.diff(batches)) + 1) if len(judged) else ():
            while counts[moves].sum() > len(self._pool.rows):
                self._refill(max(self.span, (4 * counts[moves].sum() + 100) / self._rate))
            rejected[moves] = self._pool.rejects(steps[moves], precision[moves], sizes[moves], counts[moves])
        return rejected


def _max_draws(rows: int, size: int) -> float:
    """For one pool. A row that is drawn again takes no more room than its index."""
    return MAX_CELLS / 2 if rows * size <= 2 * MAX_CELLS else 2 * MAX_CELLS / size


def _has_bound(kernel: RowKernel, centre: Array, aux: Array) -> bool:
    family, row = kernel.family, kernel.rows.sample(1)
    reach = np.zeros((len(family.bounded_contrasts), len(row)))
    return family.cubic_bound(row.observed.y, row.predictor(shaped(family, centre)), aux, reach, 0.0) is not None


def subsampling_if_it_pays(posterior: Posterior, laplace: Laplace, settings: Settings) -> Subsampling | None:
    kernel, family = posterior.likelihood.kernel, posterior.likelihood.family
    if not isinstance(kernel, RowKernel) or kernel.cost < MIN_COST or posterior.prior.extra:
        return None
    centre, aux = posterior.likelihood.split(laplace.mode.x)
    if not _has_bound(kernel, centre, aux):
        return None
    size, phi = len(centre) + inner_aux(family), float(family.dispersion(aux)[0])
    expansion, trial = (
        Expansion(family, centre, aux, laplace.coefficient_root[:size, :size]),
        kernel.rows.sample(max(TRIAL_ROWS, kernel.rows.count // 50)),
    )
    bounds = expansion.bounds(trial, expansion.reach(trial))
    assert bounds is not None
    # Each candidate threshold trades rows evaluated in full against rows sampled and moves rejected.
    bounds, share = np.sort(bounds), kernel.rows.count / len(trial)
    total, influential = np.cumsum(bounds) * share / phi, np.arange(len(bounds))[::-1] * share
    per_move, rejected = 2 * (size + 1) ** 1.5, -np.expm1(-0.3 * total)
    each = 25 * len(family.bounded_contrasts) + 0.5 * size
    fixed = 1e4 + kernel.cost * size / 400
    cost = influential * kernel.cost / kernel.rows.count + (per_move * total * each + 4e3) * (1 + 2 * rejected)
    cost = np.where(
        (total < MAX_BOUND) & (influential * size < MAX_CELLS), (fixed + cost) * (1 + rejected) / (1 - rejected), np.inf
    )
    best = int(np.argmin(cost))
    if not cost[best] < (fixed + kernel.cost) / 1.2:
        return None
    span = min(
        1.2 * per_move * settings.chains * (settings.length + 100),
        _max_draws(kernel.rows.count, size) / max(total[best], 1e-9),
    )
    return Subsampling(posterior, laplace, expansion, float(bounds[best]), span / phi, settings.rng)
