"""What every smooth's basis shares: columns that are centred over the data, under a diagonal penalty."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bayesglm.formula.functions import Columns
from bayesglm.formula.transforms import MAX_SPLINE_COLUMNS, SUMMARY_POINTS, State, Transform, whole
from bayesglm.numerics import Array

BLOCK_ROWS = 2048
MIN_SINGULAR_VALUE = 1e-7
"""Of the greatest. A direction that the data see less of is lost to rounding."""


@dataclass(frozen=True)
class Smooth(Transform):
    """Its columns are only the penalised part. The formula gives it any straight lines, as ordinary terms.

    x is (columns, rows). The state's `penalties` are (sds, functions): weights have the precision Σ penalties / sd².
    """

    k: Any = None
    period: Any = None

    @abstractmethod
    def lines(self, columns: int) -> list[tuple[int, ...]]:
        """The products of its columns that have no wiggliness."""

    @abstractmethod
    def columns(self, x: Array, state: State) -> Array: ...

    def summarise(self, x: Array, counts: Array) -> tuple[Array, Array]:
        order = np.lexsort(x[::-1]) if len(x) > 1 else np.argsort(x[0])
        x, cumulative = x[:, order], np.cumsum(counts[order])
        ends = np.flatnonzero(np.append(np.diff(x).any(axis=0), True))
        ends = ends[evenly_spaced(len(ends), SUMMARY_POINTS)]
        return x[:, ends], np.diff(cumulative[ends], prepend=0)

    def apply(self, x: Array, state: State) -> Columns:
        values = np.empty((state["penalties"].shape[1], x.shape[1]))
        for start in range(0, x.shape[1], BLOCK_ROWS):
            values[:, start : start + BLOCK_ROWS] = self.columns(x[:, start : start + BLOCK_ROWS], state)
        return Columns(values, tuple(str(k + 1) for k in range(len(values))))


@dataclass(frozen=True)
class Spline(Smooth):
    """A smooth with one measure of wiggliness. A new kind gives `place` and `functions`."""

    default_k: int | None = field(default=None, kw_only=True)
    periodic: ClassVar[bool] = False

    @abstractmethod
    def place(self, x: Array) -> State:
        """Fits `functions` to these distinct points. The state includes `size`."""

    @abstractmethod
    def functions(self, x: Array, state: State) -> Array:
        """The constant, any `lines`, and then functions whose wiggliness is their weights' sum of squares."""

    def lines(self, columns: int) -> list[tuple[int, ...]]:
        return [] if self.periodic else [(column,) for column in range(columns)]

    def size(self, default: int, least: int, distinct: int) -> State:
        """k, which by default is no larger than the `distinct` values allow."""
        if distinct < least:
            raise ValueError(f"it needs {least} distinct values, and has only {distinct}. Make it a plain term")
        k = (
            min(self.default_k or default, distinct)
            if self.k is None
            else whole("k", self.k, least, MAX_SPLINE_COLUMNS)
        )
        if k > distinct:
            raise ValueError(f"k={k} needs as many distinct values, and it has only {distinct}. Leave k out")
        return {"k": k, "distinct": distinct}

    def learn(self, x: Array, counts: Array) -> State:
        """Demmler and Reinsch's orthonormal basis. The sd is then the prior's root mean square about the line."""
        x, counts = self.summarise(x, counts)
        state, free = self.place(x), 1 + len(self.lines(len(x)))
        values = self.functions(x, state) * np.sqrt(counts / counts.sum())
        along = np.linalg.lstsq(values[:free].T, values[free:].T)[0].T
        directions, sizes, _ = np.linalg.svd(values[free:] - along @ values[:free], full_matrices=False)
        kept = sizes > MIN_SINGULAR_VALUE * sizes[0]
        mixing = (directions[:, kept] / sizes[kept]).T @ np.hstack([-along, np.eye(len(along))])
        penalties = (sizes @ sizes / sizes[kept] ** 2)[None]
        return state | {"mixing": mixing, "penalties": penalties}

    def columns(self, x: Array, state: State) -> Array:
        return state["mixing"] @ self.functions(x, state)


def evenly_spaced(count: int, most: int) -> Array:
    """Positions among so many, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
