"""A tensor product: every product of its columns' own bases, with a smoothness for each column."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.formula.smooths.base import Smooth, Spline
from bayesglm.formula.transforms import State
from bayesglm.numerics import Array

DEFAULT_K = 5
MAX_COLUMNS = 3
MAX_FUNCTIONS = 1000


@dataclass(frozen=True)
class Tensor(Smooth):
    """Products of orthonormal bases keep every margin's penalty diagonal."""

    bases: tuple[type[Spline], ...] = ()

    def _margins(self, columns: int) -> list[Spline]:
        if columns > MAX_COLUMNS:
            raise ValueError(f"te() takes up to {MAX_COLUMNS} columns")
        if self.period is not None and not any(basis.periodic for basis in self.bases):
            raise ValueError("period= is for a cyclic margin, as in bs=['cc', 'tp']")
        given = (("bs", list(self.bases)), ("k", self.k), ("period", self.period))
        options = zip(*(_for_each(name, value, columns) for name, value in given), strict=True)
        return [basis(k, period if basis.periodic else None) for basis, k, period in options]

    def lines(self, columns: int) -> list[tuple[int, ...]]:
        straight = [k for k, margin in enumerate(self._margins(columns)) if not margin.periodic]
        return [some for size in range(len(straight)) for some in itertools.combinations(straight, size + 1)]

    def learn(self, x: Array, counts: Array) -> State:
        states, penalties = [], []
        for margin, column in zip(self._margins(len(x)), x, strict=True):
            states.append(replace(margin, default_k=DEFAULT_K).learn(column[None], counts))
            penalties.append(np.append(np.zeros(2 - margin.periodic), states[-1]["penalties"]))
        penalties = [each.ravel() for each in np.meshgrid(*penalties, indexing="ij")]
        if len(penalties[0]) > MAX_FUNCTIONS:
            raise ValueError(f"its k's multiply to {len(penalties[0]):,}, and the limit is {MAX_FUNCTIONS:,}")
        kept = np.flatnonzero(np.any(penalties, axis=0))
        state = {"margins": states, "kept": kept, "penalties": np.array(penalties)[:, kept], "means": 0 * kept[:, None]}
        x, counts = self.summarise(x, counts)
        return state | {"means": np.average(self.columns(x, state), axis=1, weights=counts, keepdims=True)}

    def columns(self, x: Array, state: State) -> Array:
        products = np.ones((1, x.shape[1]))
        for margin, column, own in zip(self._margins(len(x)), x, state["margins"], strict=True):
            functions = margin.functions(column[None], own)
            values = np.vstack([functions[: 2 - margin.periodic], own["mixing"] @ functions])
            products = (products[:, None] * values).reshape(-1, x.shape[1])
        return products[state["kept"]] - state["means"]


def _for_each(name: str, value: Any, columns: int) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if len(values) not in (1, columns):
        raise ValueError(f"{name} needs one value, or one for each of its {columns} columns")
    return values * (columns // len(values))
