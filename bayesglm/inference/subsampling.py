"""Exact subsampling (Cornish and others, 2019; Prado, Nemeth and Sherlock, 2024).

A move is first tested on a surrogate: the influential rows in full, and a second-order expansion of the others. Each
other row may then veto it, with the probability that makes the chain exact. Row i's remainder is at most cᵢ·size(x),
by the family's bound on its third derivative, so only a Poisson(Σcᵢ·(size + size′)) sample of rows can ever veto.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.chains import Settings
from bayesglm.inference.laplace import Laplace
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import RowKernel
from bayesglm.numerics import Array, scaled, squared_norms

TRIAL_ROWS = 4096
LEAST_COST = 6e3
"""Nanoseconds for all rows, below which the vetoes' overhead outweighs what they save."""
MOST_CELLS = 2**24
"""Of the influential rows. A pool of sampled rows may have twice as many."""
MOST_BOUND = 1.5
"""Of Σcᵢ. Beyond it, most moves would be vetoed."""
BEYOND_TYPICAL = 6.0
ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Expansion:
    """Where the rows are expanded, and the coordinates z = root⁻¹·(coef − centre) that their bounds are in."""

    family: Family
    centre: Array
    aux: Array
    root: Array

    @property
    def radius(self) -> float:
        """The bounds hold for ‖z‖ up to this. A move from or to a point beyond it is tested on every row."""
        return float(np.sqrt(len(self.centre)) + BEYOND_TYPICAL)

    def bounds(self, block: Block) -> Array | None:
        """cᵢ, such that the remainder in row i's kernel is at most cᵢ·‖z‖³."""
        found = self.family.third_derivative_bound(block.observed.y, block.predictor(self.centre))
        if found is None:
            return None
        third, growth = found
        reach = np.sqrt(block.X.squared_norms(self.root.T))
        return np.nan_to_num(
            scaled(third * np.exp(growth * self.radius * reach) * reach**3 / 6, block.observed.mass), nan=np.inf
        )


def _sift(
    expansion: Expansion, threshold: float, span: float, seed: int, block: Block
) -> tuple[float, list[tuple[Block, Array, Array, Array]]]:
    """Σcᵢ of the ordinary rows; the influential rows; and a Poisson sample of the former, as `_Pool` takes it."""
    bounds, rng = expansion.bounds(block), np.random.default_rng([seed, *block.position])
    assert bounds is not None
    influential = bounds > threshold
    rates = np.where(influential, 0, bounds)
    counts = rng.poisson(span * rates)
    sample = block.take(rows := np.flatnonzero(counts))
    whitened = sample.X.times(expansion.root.T)
    lengths, mass = np.sqrt(squared_norms(whitened.T)), scaled(np.ones(len(rows)), sample.observed.mass)
    details = np.column_stack([sample.observed.y, sample.predictor(expansion.centre), mass, bounds[rows], lengths])
    directions = np.divide(whitened.T, lengths[:, None], order="C")
    return rates.sum(), [(block.take(np.flatnonzero(influential)), directions, details, counts[rows])]


class _Pool:
    """Independent draws of rows, each in proportion to cᵢ. Every move uses up the next few."""

    def __init__(
        self, expansion: Expansion, directions: Array, details: Array, counts: Array, rng: np.random.Generator
    ) -> None:
        """`directions` are the whitened rows at length 1. `details` are their y, η, mass, cᵢ and length."""
        self.family, self.aux, self.directions, self.details = expansion.family, expansion.aux, directions, details
        self.rng, self.rows = rng, rng.permutation(np.repeat(np.arange(len(counts), dtype=np.int32), counts))

    def vetoes(self, z: Array, precision: Array, sizes: Array, counts: Array) -> Array:
        """Move k, from z[k, 0] to z[k, 1], is judged by counts[k] rows."""
        ends, weighted = np.cumsum(counts), z * np.cbrt(precision)[..., None]
        rows, self.rows = np.split(self.rows, ends[-1:])
        along = np.empty((len(rows), 2))
        for k, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
            self.directions.take(rows[start:end], axis=0).dot(weighted[k].T, along[start:end])
        # A remainder depends only on the part of z along its row, which is nearly always too short for a veto.
        cubes, hurdles = np.abs(along * along * along), self.rng.random(len(rows)) * np.repeat(sizes, counts)
        suspects = np.flatnonzero(hurdles < cubes[:, 0] + cubes[:, 1])
        moves = np.searchsorted(ends, suspects, side="right")
        before, after = self._remainders(rows[suspects], along[suspects].T, precision[moves].T)
        return np.bincount(moves[hurdles[suspects] < before - after], minlength=len(z)) > 0

    def _remainders(self, rows: Array, along: Array, precision: Array) -> Array:
        """In units of cᵢ."""
        family, aux, (y, eta, mass, bounds, lengths) = self.family, self.aux, self.details[rows].T
        shift, height = along * lengths / np.cbrt(precision), family.kernel(y, eta, aux)
        taylor = height + shift * (family.score(y, eta, aux) - shift * family.information(y, eta, aux) / 2)
        weight = mass * precision / bounds
        remainders = weight * (family.kernel(y, eta + shift, aux) - taylor)
        rounding = 1e-12 * weight * (1 + np.abs(height) + np.abs(y * eta))
        if not (np.abs(remainders) <= np.abs(along) ** 3 * (1 + 1e-9) + rounding).all():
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
        influential, *sample = zip(*found, strict=True)
        directions, details, counts = map(np.concatenate, sample)
        self._pool = _Pool(self.expansion, directions, details, counts, self.rng)
        return Block.concatenate(influential)

    def vetoes(self, before: Array, after: Array) -> Array:
        return self.refuses(self.laplace.outward(before), self.laplace.outward(after))

    def refuses(self, before: Array, after: Array) -> Array:
        """`vetoes`, for moves in the posterior's own coordinates."""
        x = np.stack([before, after], axis=1)
        coef, aux = self.posterior.likelihood.split(x)
        z, precision = (
            (coef - self.expansion.centre) @ self._whitener,
            1 / self.expansion.family.dispersion(aux)[..., 0],
        )
        norms, vetoed = np.sqrt(squared_norms(z)), np.zeros(len(x), bool)
        sizes, far = (norms**3 * precision).sum(axis=1), norms.max(axis=1) > self.expansion.radius
        if far.any():
            points = x[far].reshape(-1, x.shape[-1])
            errors = (self.posterior.value(points) - self.surrogate.value(points)).reshape(-1, 2)
            vetoed[far] = ~(errors[:, 1] - errors[:, 0] + self.rng.standard_exponential(len(errors)) > 0)
        counts = self.rng.poisson(self._rate * np.where(far, 0, sizes))
        judged = np.flatnonzero(counts)
        batches = np.cumsum(counts[judged]) // ROWS_AT_ONCE
        for moves in np.split(judged, np.flatnonzero(np.diff(batches)) + 1) if len(judged) else ():
            while counts[moves].sum() > len(self._pool.rows):
                self._refill(max(self.span, (4 * counts[moves].sum() + 100) / self._rate))
            vetoed[moves] = self._pool.vetoes(z[moves], precision[moves], sizes[moves], counts[moves])
        return vetoed


def _most_draws(rows: int, size: int) -> float:
    """For one pool. A row that is drawn again takes no more room than its index."""
    return MOST_CELLS / 2 if rows * size <= 2 * MOST_CELLS else 2 * MOST_CELLS / size


def subsampling_if_it_pays(posterior: Posterior, laplace: Laplace, settings: Settings) -> Subsampling | None:
    kernel, family = posterior.likelihood.kernel, posterior.likelihood.family
    if not isinstance(kernel, RowKernel) or kernel.cost < LEAST_COST or posterior.prior.extra:
        return None
    centre, aux = posterior.likelihood.split(laplace.mode.x)
    size, phi = len(centre), float(family.dispersion(aux)[0])
    expansion, trial = (
        Expansion(family, centre, aux, laplace.coefficient_root[:size, :size]),
        kernel.rows.sample(max(TRIAL_ROWS, kernel.rows.count // 50)),
    )
    if (bounds := expansion.bounds(trial)) is None:
        return None
    # Each candidate threshold trades rows evaluated in full against rows sampled and moves vetoed.
    bounds, share = np.sort(bounds), kernel.rows.count / len(trial)
    total, influential = np.cumsum(bounds) * share / phi, np.arange(len(bounds))[::-1] * share
    per_move, vetoed = 2 * (size + 1) ** 1.5, -np.expm1(-0.3 * total)
    fixed = 1e4 + kernel.cost * size / 400
    cost = influential * kernel.cost / kernel.rows.count + (per_move * total * (25 + 0.5 * size) + 4e3) * (
        1 + 2 * vetoed
    )
    cost = np.where(
        (total < MOST_BOUND) & (influential * size < MOST_CELLS), (fixed + cost) * (1 + vetoed) / (1 - vetoed), np.inf
    )
    best = int(np.argmin(cost))
    if not cost[best] < (fixed + kernel.cost) / 1.2:
        return None
    span = min(
        1.2 * per_move * settings.chains * (settings.length + 100),
        _most_draws(kernel.rows.count, size) / max(total[best], 1e-9),
    )
    return Subsampling(posterior, laplace, expansion, float(bounds[best]), span / phi, settings.rng)
