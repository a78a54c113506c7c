"""Exact subsampling (Cornish and others, 2019; Prado, Nemeth and Sherlock, 2024).

A move is first tested on a surrogate: the influential rows in full, and a second-order expansion of the others. Each
other row may then veto it, with the probability that makes the chain exact. Row i's remainder is at most cᵢ·size(x),
by the family's bound on its third derivative, so only a Poisson(Σcᵢ·(size + size′)) sample of rows can ever veto.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesglm.design.rows import Block, StoredRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.chains import Settings
from bayesglm.inference.laplace import Laplace
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import Kernel, QuadraticKernel, RowKernel, SumKernel
from bayesglm.numerics import Array, scaled, squared_norms

TRIAL_ROWS = 4096
LEAST_COST = 2e4
"""Nanoseconds for all rows, below which the vetoes' overhead outweighs what they save."""
MOST_CELLS = 2**24
"""Of the influential rows, and of each pool of sampled rows."""
MOST_BOUND = 1.5
"""Of Σcᵢ. Beyond it, most moves would be vetoed."""
BEYOND_TYPICAL = 6.0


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
) -> list[tuple[Block, Block, Array, Array]]:
    """A block's influential rows; and a Poisson sample of the others: the rows, their bounds, and their counts."""
    bounds, rng = expansion.bounds(block), np.random.default_rng([seed, *block.position])
    assert bounds is not None
    influential = bounds > threshold
    cumulative = np.cumsum(np.where(influential, 0, bounds))
    points = np.sort(rng.uniform(0, cumulative[-1], rng.poisson(span * cumulative[-1])))
    rows, counts = np.unique(np.searchsorted(cumulative, points, side="right"), return_counts=True)
    return [(block.take(np.flatnonzero(influential)), block.take(rows), bounds[rows], counts)]


class _Pool:
    """A Poisson process on (0, span), in which row i appears at the rate cᵢ. Each move uses up the next stretch."""

    def __init__(
        self, expansion: Expansion, block: Block, bounds: Array, counts: Array, span: float, rng: np.random.Generator
    ) -> None:
        self.family, self.aux, self.span, self.used = expansion.family, expansion.aux, span, 0.0
        self.rows = rng.permutation(np.repeat(np.arange(len(block)), counts))
        self.times, self.heights = np.sort(rng.uniform(0, span, len(self.rows))), rng.random(len(self.rows))
        y, eta, mass = (
            block.observed.y,
            block.predictor(expansion.centre),
            scaled(np.ones(len(block)), block.observed.mass),
        )
        taylor = [
            method(y, eta, self.aux) for method in (self.family.kernel, self.family.score, self.family.information)
        ]
        self.columns = np.ascontiguousarray(block.X.to_dense().T)
        self.details = np.column_stack([y, eta, mass, bounds, *taylor])

    def first_veto(self, steps: Array, precision: Array, sizes: Array) -> int | None:
        """`steps` are the states' coefficients less the centre."""
        ends = self.used + np.cumsum(sizes[:-1] + sizes[1:])
        edges = np.searchsorted(self.times, np.append(self.used, ends))
        moves, rows = np.repeat(np.arange(len(ends)), np.diff(edges)), self.rows[edges[0] : edges[-1]]
        states = moves + np.array([[0], [1]])
        shift = (steps @ self.columns[rows].T)[states, np.arange(len(rows))]
        y, eta, mass, bounds, height, slope, information = self.details[rows].T
        remainder = self.family.kernel(y, eta + shift, self.aux) - height - shift * (slope - shift * information / 2)
        weight, limits = mass * precision[states], bounds * sizes[states]
        remainder *= weight
        if not (np.abs(remainder) <= limits * (1 + 1e-9) + 1e-12 * weight * (1 + np.abs(height))).all():
            raise BayesGLMError(
                f"The {self.family.name} family's bound on its third derivative does not hold. Use sampler='nuts'."
            )
        vetoes = moves[self.heights[edges[0] : edges[-1]] * (limits[0] + limits[1]) < remainder[0] - remainder[1]]
        # What lies beyond the vetoed move has decided nothing, and serves the next moves.
        self.used = ends[vetoes[0] if len(vetoes) else -1]
        return int(vetoes[0]) if len(vetoes) else None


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
        self.surrogate = posterior.with_kernel(self._surrogate_kernel(self._refill(span)))

    @property
    def _kernel(self) -> RowKernel:
        assert isinstance(self.posterior.likelihood.kernel, RowKernel)
        return self.posterior.likelihood.kernel

    def _refill(self, span: float) -> Block:
        """One pass over the rows. Returns the influential ones."""
        found = self._kernel.rows.sum(
            partial(_sift, self.expansion, self.threshold, span, int(self.rng.integers(2**62)))
        )
        influential, sampled, bounds, counts = zip(*found, strict=True)
        self._pool = _Pool(
            self.expansion, Block.concatenate(sampled), np.concatenate(bounds), np.concatenate(counts), span, self.rng
        )
        return Block.concatenate(influential)

    def _surrogate_kernel(self, influential: Block) -> Kernel:
        centre, aux = self.expansion.centre, self.expansion.aux
        whole = self._kernel.curvature(centre, aux)
        if not len(influential):
            return QuadraticKernel(centre, *whole)
        exact = RowKernel(self.expansion.family, StoredRows(influential), len(centre))
        height, slope, information = exact.curvature(centre, aux)
        return SumKernel(QuadraticKernel(centre, whole[0] - height, whole[1] - slope, whole[2] - information), exact)

    def first_veto(self, states: Array) -> int | None:
        x = self.laplace.outward(states)
        coef, aux = self.posterior.likelihood.split(x)
        steps, precision = coef - self.expansion.centre, 1 / self.expansion.family.dispersion(aux)[:, 0]
        norms = np.sqrt(squared_norms(steps @ self._whitener))
        if norms.max() > self.expansion.radius:
            if len(states) > 2:
                return next((k for k in range(len(states) - 1) if self.first_veto(states[k : k + 2]) is not None), None)
            before, after = self.posterior.value(x) - self.surrogate.value(x)
            return None if after - before + self.rng.standard_exponential() > 0 else 0
        sizes = norms**3 * precision
        if self._pool.used + 2 * sizes.sum() > self._pool.span:
            self._refill(max(self.span, 2 * sizes.sum()))
        return self._pool.first_veto(steps, precision, sizes)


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
    cost = (
        influential * kernel.cost / kernel.rows.count
        + per_move * total * (60 + 2 * size) * (1 + 12 * vetoed)
        + 1e5 * (0.05 + vetoed)
    )
    cost = np.where(
        (total < MOST_BOUND) & (influential * size < MOST_CELLS), (fixed + cost) * (1 + vetoed) / (1 - vetoed), np.inf
    )
    best = int(np.argmin(cost))
    if not cost[best] < (fixed + kernel.cost) / 1.2:
        return None
    span = min(1.2 * per_move * settings.chains * (settings.length + 100), MOST_CELLS / size / max(total[best], 1e-9))
    return Subsampling(posterior, laplace, expansion, float(bounds[best]), span / phi, settings.rng)
