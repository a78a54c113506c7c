"""The data under a fitted curve: single responses, or their means in bins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.numerics import Array
from bayesglm.plots.canvas import DATA_COLOUR
from bayesglm.plots.decoration import colour

BINS = 10
CENSORED_MARKERS = {1: "^", -1: "v", 2: "d"}


@dataclass(frozen=True)
class Dots:
    x: Array
    """Values, or the positions of levels."""
    y: Array
    """(rows,), or (classes, rows)."""
    series: Array
    """The curve that each row belongs to."""
    weights: Array | None
    """Given where rows are pooled, as single outcomes of classes would only line the plot's edges."""
    ceiling: float
    """Of a bin's mean, which adjusting could carry out of range."""
    sides: Array | None = None
    """For a censored response: 1 where the value lies above `y`, −1 below, 2 near it, and 0 where it is exact."""

    @property
    def pooled(self) -> bool:
        return self.weights is not None

    def of_series(self, position: int) -> Dots:
        return replace(own := self._take(self.series == position), series=0 * own.series)

    def within(self, low: Any, high: Any) -> Dots:
        return self._take((self.x >= low) & (self.x <= high))

    def _take(self, rows: Array) -> Dots:
        weights = None if self.weights is None else self.weights[rows]
        sides = None if self.sides is None else self.sides[rows]
        return Dots(self.x[rows], self.y[..., rows], self.series[rows], weights, self.ceiling, sides)

    def draw(self, panel: Any, curves: int, dodges: Array | None) -> None:
        """Where x holds levels, `dodges` sets each curve's dots apart."""
        if self.pooled:
            for position in range(curves):
                own = replace(self, y=self.y[position]) if self.y.ndim == 2 else None
                dodge = None if dodges is None else dodges[position]
                (own or self.of_series(position))._draw_bins(panel, colour(position), dodge)
        elif len(x := self.x):
            if dodges is not None:
                x = x + dodges[self.series] + np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) / curves
            colours = np.array([colour(k) if curves > 1 and k >= 0 else DATA_COLOUR for k in self.series])
            opacity = np.clip(9 / np.sqrt(len(x)), 0.15, 0.7)
            size, sides = 12 if len(x) < 1000 else 7, np.zeros(len(x)) if self.sides is None else self.sides
            style, rows = {"alpha": opacity, "zorder": 1.5}, sides == 0
            panel.scatter(x[rows], self.y[rows], size, colours[rows], linewidths=0, **style)
            for side, marker in CENSORED_MARKERS.items():
                if (rows := sides == side).any():
                    hollow = {"facecolors": "none", "edgecolors": colours[rows], "linewidths": 0.7}
                    panel.scatter(x[rows], self.y[rows], 1.5 * size, marker=marker, **hollow, **style)

    def _draw_bins(self, panel: Any, shade: str, dodge: float | None) -> None:
        """A bin for each level, or for each of a few rows; otherwise bins of equal size."""
        assert self.weights is not None
        if not (rows := self.weights > 0).any():
            return
        x, mass = self.x[rows].astype(float), self.weights[rows]
        count = int(np.clip(np.sqrt(mass.sum()) / 1.5, 2, BINS))
        edges = np.quantile(x, np.arange(1, count) / count, weights=mass, method="inverted_cdf")
        bins = np.unique(np.searchsorted(edges, x) if dodge is None and len(x) > BINS else x, return_inverse=True)[1]
        middle, height = (np.bincount(bins, mass * values) / np.bincount(bins, mass) for values in (x, self.y[rows]))
        middle = middle.astype(self.x.dtype) if self.x.dtype.kind == "M" else middle + (dodge or 0)
        panel.scatter(
            middle, height.clip(0, self.ceiling), 20, facecolors="white", edgecolors=shade, zorder=3, clip_on=False
        )
