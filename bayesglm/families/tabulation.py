"""The cdf and quantiles of distributions known only by their density, mean and sd: one in each row of a table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array

POINTS = 201
MAX_COUNTS = 200_000

type Density = Callable[[Array], Array]


def _count_range(mu: Array, sd: Array) -> tuple[Array, Array]:
    first = np.maximum(np.floor(mu - 12 * sd), 0)
    return first, mu + 30 * sd + 15 - first


def widths(support: str, mu: Array, sd: Array) -> Array:
    """The columns that each row needs."""
    if support != "counts":
        return np.full(len(mu), POINTS)
    if ((found := _count_range(mu, sd)[1]) > MAX_COUNTS).any():
        raise BayesGLMError(
            f"A family made by from_cumulant gets its cdf and draws by summing up to {MAX_COUNTS:,} probabilities, "
            f"and counts with a mean of {mu[found.argmax()]:.3g} spread wider. Use predict(), or a built-in family."
        )
    return found


def _at(table: Array, columns: Array) -> Array:
    return table[np.arange(len(table)), np.clip(columns, 0, table.shape[1] - 1)]


@dataclass(frozen=True)
class CountTable:
    first: Array
    cumulative: Array
    total: Array
    """It should be 1."""

    @staticmethod
    def of(density: Density, mu: Array, sd: Array) -> CountTable:
        first, width = _count_range(mu, sd)
        cumulative = np.cumsum(density(first[:, None] + np.arange(int(width.max()))), axis=1)
        return CountTable(first, cumulative / cumulative[:, -1:], cumulative[:, -1])

    def cdf(self, y: Array) -> Array:
        place = np.clip(np.floor(y) - self.first, -1, self.cumulative.shape[1])
        return _at(self.cumulative, place.astype(np.intp)) * (place >= 0)

    def quantile(self, q: Array) -> Array:
        return self.first + (self.cumulative <= q[:, None]).sum(axis=1)


@dataclass(frozen=True)
class SmoothTable:
    """y, or log y, is centre + scale·sinh(t) for evenly spaced t, which reaches far tails with few points."""

    logarithmic: bool
    centre: Array
    scale: Array
    first: Array
    step: Array
    heights: Array
    """The density for each step of t."""
    cumulative: Array
    total: Array

    @staticmethod
    def of(density: Density, mu: Array, sd: Array, *, logarithmic: bool) -> SmoothTable:
        centre, scale, below, above = mu, sd, 40 * sd, 40 * sd
        if logarithmic:
            spread = sd / mu
            centre, scale = np.log(mu), np.sqrt(np.log1p(spread**2))
            below, above = np.minimum(10 * spread + 20 * spread**2, 600), np.log1p(20 * spread + 30 * spread**2)
        first = -np.arcsinh(below / scale)
        step = (np.arcsinh(above / scale) - first) / (POINTS - 1)
        growth = np.exp(first[:, None] + step[:, None] * np.arange(POINTS))
        y = centre[:, None] + scale[:, None] / 2 * (growth - 1 / growth)
        y = np.exp(y) if logarithmic else y
        heights = density(y) * (scale * step / 2)[:, None] * (growth + 1 / growth) * (y if logarithmic else 1)
        total = heights.sum(axis=1)
        heights /= total[:, None]
        # The trapezoid rule with Euler and Maclaurin's first correction.
        cumulative = np.cumsum(heights, axis=1) - heights / 2 - np.gradient(heights, axis=1) / 12
        return SmoothTable(logarithmic, centre, scale, first, step, heights, cumulative, total)

    def _cubic(self, cell: Array) -> Callable[[Array], Array]:
        """The cdf across a cell, as Hermite's interpolant of the share of it passed."""
        low, left, right = _at(self.cumulative, cell), _at(self.heights, cell), _at(self.heights, cell + 1)
        rise = _at(self.cumulative, cell + 1) - low
        return lambda s: low + s * (left + s * (3 * rise - 2 * left - right + s * (left + right - 2 * rise)))

    def cdf(self, y: Array) -> Array:
        value = np.log(np.maximum(y, 0)) if self.logarithmic else y
        place = np.clip((np.arcsinh((value - self.centre) / self.scale) - self.first) / self.step, 0, POINTS - 1)
        inside = np.clip(self._cubic(place.astype(np.intp))(place % 1), 0, 1)
        return np.where(place == 0, 0, np.where(place == POINTS - 1, 1, inside))

    def quantile(self, q: Array) -> Array:
        cell = np.clip((self.cumulative <= q[:, None]).sum(axis=1) - 1, 0, POINTS - 2)
        cubic, share = self._cubic(cell), np.full(len(q), 0.5)
        for move in 0.5 ** np.arange(2, 26):
            share += np.where(cubic(share) < q, move, -move)
        value = self.centre + self.scale * np.sinh(self.first + self.step * (cell + share))
        return np.exp(value) if self.logarithmic else value
