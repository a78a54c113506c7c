"""Transforms that learn from the training data: scaling, orthogonal polynomials and splines.

formulaic evaluates them. The learning is done here, on weighted points, so that `frequency` counts as repetition
and each partition of a Dask frame can stand in for its rows with a short summary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from bayesglm.formula.functions import Columns
from bayesglm.numerics import Array

type State = dict[str, Any]

SUMMARY_POINTS = 4096
HIGHEST_DEGREE = 25
MAX_SPLINE_COLUMNS = 500


def _formulaic() -> Any:
    from formulaic import transforms

    return transforms


class Transform(ABC):
    @abstractmethod
    def summarise(self, x: Array, counts: Array) -> tuple[Array, Array]:
        """Few weighted points from which `learn` finds what it would from all of them."""

    @abstractmethod
    def learn(self, x: Array, counts: Array) -> State:
        """Raises ValueError where the data cannot support the transform."""

    @abstractmethod
    def apply(self, x: Array, state: State) -> Array | Columns: ...


def _recurrence(x: Array, counts: Array, steps: int) -> tuple[list[float], list[float]]:
    """The centres and squared norms of the monic orthogonal polynomials, as far as the distinct values allow."""
    centres: list[float] = []
    norms: list[float] = []
    previous, current = np.zeros_like(x), np.ones_like(x)
    for k in range(min(steps, _distinct(x, steps))):
        mass = counts * current**2
        norms.append(float(mass.sum()))
        centres.append(float(mass @ x / norms[k]))
        previous, current = current, (x - centres[k]) * current - (norms[k] / norms[k - 1] if k else 0) * previous
    return centres, norms


def _distinct(x: Array, enough: int) -> int:
    early = len(np.unique(x[:1024]))
    return early if early >= enough else len(np.unique(x))


def _quadrature(x: Array, counts: Array, points: int) -> tuple[Array, Array]:
    """Gauss's rule for these rows: it has their first 2·points − 1 moments."""
    if _distinct(x, points + 1) <= points:
        return _tally(x, counts)
    centres, norms = _recurrence(x, counts, points)
    nodes, vectors = eigh_tridiagonal(centres, np.sqrt(np.divide(norms[1:], norms[:-1])))
    return nodes, norms[0] * vectors[0] ** 2


def _tally(x: Array, counts: Array) -> tuple[Array, Array]:
    values, places = np.unique(x, return_inverse=True)
    return values, np.bincount(places, counts)


def whole(name: str, value: Any, lowest: int, highest: int) -> int:
    if not isinstance(value, int | float) or value % 1 or not lowest <= value <= highest:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest}")
    return int(value)


@dataclass(frozen=True)
class Scale(Transform):
    center: bool | float = True
    scale: bool | float = True
    ddof: int = 1

    def summarise(self, x: Array, counts: Array) -> tuple[Array, Array]:
        return _quadrature(x, counts, 2)

    def learn(self, x: Array, counts: Array) -> State:
        centre = float(np.average(x, weights=counts) if self.center is True else self.center)
        if self.scale is not True:
            return {"center": centre, "scale": float(self.scale or 1)}
        if np.ptp(x) <= 4e-16 * np.abs(x).max():
            raise ValueError("its argument is constant, so it has no spread to divide by")
        return {"center": centre, "scale": float(np.sqrt(counts @ (x - centre) ** 2 / (counts.sum() - self.ddof)))}

    def apply(self, x: Array, state: State) -> Array:
        return _formulaic().scale(x, _state=dict(state))


@dataclass(frozen=True)
class Poly(Transform):
    degree: int = 1
    raw: bool = False

    @property
    def _degree(self) -> int:
        return whole("the degree", self.degree, 1, HIGHEST_DEGREE)

    def summarise(self, x: Array, counts: Array) -> tuple[Array, Array]:
        return _quadrature(x, counts, self._degree + 1)

    def learn(self, x: Array, counts: Array) -> State:
        centres, norms = _recurrence(x, counts, self._degree + 1)
        if len(norms) <= self._degree:
            raise ValueError(f"it needs {self._degree + 1} distinct values, and has only {len(norms)}")
        return {"alpha": centres, "norms2": norms}

    def apply(self, x: Array, state: State) -> Columns:
        values = np.asarray(_formulaic().poly(x, self._degree, self.raw, _state=dict(state))).T
        return Columns(np.ascontiguousarray(values), tuple(str(k + (not self.raw)) for k in range(self._degree)))


class Spline(Transform):
    def summarise(self, x: Array, counts: Array) -> tuple[Array, Array]:
        values, totals = _tally(x, counts)
        if len(values) <= SUMMARY_POINTS:
            return values, totals
        cumulative = np.cumsum(totals)
        ends = np.unique(np.searchsorted(cumulative, np.linspace(0, cumulative[-1], SUMMARY_POINTS)))
        return values[ends], np.diff(cumulative[ends], prepend=0)

    def _evaluate(self, function: Callable[..., Any], x: Array, state: State, **options: Any) -> Columns:
        basis = function(x, _state=state, **options)
        return Columns(np.array(list(basis.values())), tuple(str(field) for field in basis))

    def _require_support(self, x: Array, state: State) -> State:
        values = np.unique(x)
        columns = len(self.apply(values[:1], state).fields)  # type: ignore[union-attr]
        if len(values) <= columns - getattr(self, "include_intercept", False):
            raise ValueError(f"its {columns} columns need more than the {len(values)} distinct values it has")
        return state


@dataclass(frozen=True)
class BSpline(Spline):
    df: int | None = None
    knots: list[float] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "extend"  # as R does

    def learn(self, x: Array, counts: Array) -> State:
        degree = whole("the degree", self.degree, 0, HIGHEST_DEGREE)
        lower = float(x.min() if self.lower_bound is None else self.lower_bound)
        upper = float(x.max() if self.upper_bound is None else self.upper_bound)
        inner = sorted(np.ravel([] if self.knots is None else self.knots).astype(float).tolist())
        if self.df is not None:
            if inner:
                raise ValueError("give df or knots, not both")
            least = degree + self.include_intercept
            values, totals = _tally(x, counts)
            ranks = np.linspace(0, totals.sum() - 1, whole("df", self.df, least, MAX_SPLINE_COLUMNS) - least + 2)[1:-1]
            below, above = (
                values[np.searchsorted(np.cumsum(totals), side(ranks), "right")] for side in (np.floor, np.ceil)
            )
            inner = (below + (above - below) * (ranks % 1)).tolist()
        if not all(lower < knot < upper for knot in inner) or lower >= upper:
            raise ValueError(f"its knots must lie strictly between {lower:g} and {upper:g}; too many values are tied")
        knots = [lower] * (degree + 1) + inner + [upper] * (degree + 1)
        return self._require_support(x, {"lower_bound": lower, "upper_bound": upper, "knots": knots})

    def apply(self, x: Array, state: State) -> Columns:
        options = {"include_intercept": self.include_intercept, "extrapolation": self.extrapolation}
        return self._evaluate(_formulaic().basis_spline, x, dict(state), degree=int(self.degree), **options)


@dataclass(frozen=True)
class CubicSpline(Spline):
    """Centred by default, which makes it identifiable beside an intercept."""

    df: int | None = None
    knots: list[float] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = "center"
    cyclic: bool = False

    def learn(self, x: Array, counts: Array) -> State:
        function = _formulaic().cyclic_cubic_spline if self.cyclic else _formulaic().natural_cubic_spline
        values, totals = _tally(x, counts)
        df = None if self.df is None else whole("df", self.df, 2, MAX_SPLINE_COLUMNS) + bool(self.constraints)
        state: State = {}
        bounds = {"lower_bound": self.lower_bound, "upper_bound": self.upper_bound}
        free = self._evaluate(function, values, state, df=df, knots=self.knots, **bounds).values
        state["constraints"] = [(free @ totals / totals.sum()).tolist()] if self.constraints else None
        state |= {name: float(state[name]) for name in bounds}
        return self._require_support(x, state)

    def apply(self, x: Array, state: State) -> Columns:
        constraints = state["constraints"] and np.array(state["constraints"])
        return self._evaluate(_formulaic().natural_cubic_spline, x, state | {"constraints": constraints})


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "scale": Scale,
    "center": partial(Scale, scale=False),
    "standardize": partial(Scale, ddof=0),
    "poly": Poly,
    "bs": BSpline,
    "cr": CubicSpline,
    "cc": partial(CubicSpline, cyclic=True),
}
