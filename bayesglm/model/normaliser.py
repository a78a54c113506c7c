"""The part of the log likelihood that depends on the family's own parameter alone, summed over rows.

It is one smooth function of one number, and can be costly (a series for each row, in a Tweedie). So it is held as
Chebyshev series that match it to rounding error, each built by one pass when a sampler first reaches its range.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesglm.design.rows import Block, Rows
from bayesglm.families import Family
from bayesglm.numerics import Array, weighted_sum

NODES = 20
POINTS = chebyshev.chebpts1(NODES)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(POINTS, NODES - 1))
DERIVATIVE = np.vstack([chebyshev.chebder(np.eye(NODES)), np.zeros(NODES)])
ROUNDING = 1e-12
NARROWEST = 2.0**-6
FARTHEST = 400.0
MAX_COSINE_POINTS = 200


def summed_normaliser(family: Family, rows: Rows, aux: Array, *, as_reported: bool = False) -> Array:
    """Directly, for aux shaped (batch, A)."""

    def total(block: Block) -> Array:
        observed = family.as_reported(block.observed) if as_reported else block.observed
        each, frequency = family.normaliser(observed, aux), observed.frequency
        if each.shape[-1] == len(block):
            return weighted_sum(each, frequency) + np.zeros(len(aux))
        return each[..., 0] * (len(block) if frequency is None else frequency.sum()) + np.zeros(len(aux))

    return rows.sum(total, min(len(aux), 4))


def _summed(series: Array, at: Array) -> Array:
    """Clenshaw's recurrence has more overhead than cosines, and a tenth of their cost."""
    if len(at) > MAX_COSINE_POINTS:
        return chebyshev.chebval(at, series)
    return np.cos(np.arccos(at)[:, None] * np.arange(NODES)) @ series


class Normaliser:
    def __init__(self, family: Family, rows: Rows, added: Callable[[Array], Array] = lambda aux: 0 * aux[:, 0]) -> None:
        self.family, self.rows, self._added = family, rows, added
        self._origin: float | None = None
        self._width = 2.0
        self._series: dict[float, Array] = {}

    def with_added(self, added: Callable[[Array], Array] | None) -> Normaliser:
        """A copy that another thread can use, with a further function of aux."""
        other = Normaliser(self.family, self.rows, added or self._added)
        other._origin, other._width, other._series = self._origin, self._width, {} if added else dict(self._series)
        return other

    def _directly(self, aux: Array) -> Array:
        return summed_normaliser(self.family, self.rows, aux[:, None]) + self._added(aux[:, None])

    def panel(self, aux: float) -> tuple[float, float, Array]:
        """The middle and half the width of the one that holds aux, and the series of the value and two derivatives."""
        if not abs(aux) < FARTHEST:
            return aux, np.nan, np.zeros((3, NODES))
        self._origin = aux if self._origin is None else self._origin
        place = float(np.round((aux - self._origin) / self._width))
        if place not in self._series and not self._build(place):
            return self.panel(aux)
        return self._origin + place * self._width, self._width / 2, self._series[place]

    def derivatives(self, aux: float) -> Array:
        """The value, and its first two."""
        middle, reach, series = self.panel(aux)
        return series @ np.cos(np.arccos(np.clip((aux - middle) / reach, -1, 1)) * np.arange(NODES))

    def __call__(self, aux: Array, derivative: int = 0) -> Array:
        """For a vector of values. It is NaN so far out that exp(aux) would soon overflow."""
        if self._origin is None:
            self._origin = float(np.nan_to_num(np.median(aux)))
        width, result = self._width, np.full(len(aux), np.nan)
        panels = np.round((aux - self._origin) / width)
        reached, strays = set(panels[np.abs(aux) < FARTHEST].tolist()), np.zeros(len(aux), bool)
        for panel in reached:
            inside = panels == panel
            if panel not in self._series and not derivative and len(reached) > 1 and inside.sum() < NODES:
                strays |= inside
                continue
            if panel not in self._series and not self._build(panel):
                return self(aux, derivative)
            at = np.clip(2 * ((aux[inside] - self._origin) / width - panel), -1, 1)
            result[inside] = _summed(self._series[panel][derivative], at)
        if strays.any():
            result[strays] = self._directly(aux[strays])
        return result

    def _build(self, panel: float) -> bool:
        """False if the series has not died away, in which case the panels are halved."""
        nodes = (self._origin or 0.0) + self._width * (panel + POINTS / 2)
        series = TO_SERIES @ self._directly(nodes)
        if (
            np.abs(series[-2:]).max() > ROUNDING * max(np.abs(series).max(), self.rows.count)
            and self._width > NARROWEST
        ):
            self._width, self._series = self._width / 2, {}
            return False
        first = DERIVATIVE @ series * 2 / self._width
        self._series[panel] = np.array([series, first, DERIVATIVE @ first * 2 / self._width])
        return True
