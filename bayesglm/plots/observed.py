"""The rows behind a plot: a manageable share of them, and typical values for the columns that it holds fixed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, Kind, Labels, conform, kind_of, read_column, to_pandas
from bayesglm.design.design import NewRows
from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Observations
from bayesglm.numerics import Array, scaled
from bayesglm.plots.decoration import setting
from bayesglm.results.columns import explanatory, levels_of, require_predictor
from bayesglm.results.result import Result
from bayesglm.results.scores import by_class

MAX_POINTS = 3000


def some_rows(observed: Observations, weights_repeat: bool, most: int, rng: np.random.Generator) -> tuple[Array, int]:
    """The positions of up to `most` rows, each as often as it occurred, and how many rows there are in all."""
    repeats = scaled(np.ones(observed.y.shape[-1]), observed.frequency)
    if observed.weights is not None:
        repeats = repeats * (observed.weights if weights_repeat else observed.weights > 0)
    if not repeats.any():
        raise BayesGLMError("There is no complete row, with its response, to plot.")
    total = int(repeats.sum()) if not (repeats % 1).any() else int(np.count_nonzero(repeats))
    places = np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))
    return np.searchsorted(np.cumsum(repeats), (places + 0.5) * (repeats.sum() / total)), total


def _read_span(name: str, span: Any, kind: Kind) -> Array:
    if np.shape(span) == (2,) and not pd.isna(list(span)).any():
        ends = conform(name, read_column("span", pd.Series(list(span)))[0], kind)
        if not isinstance(ends, Labels) and ends[0] < ends[1]:
            return ends
    raise BayesGLMError(f"span must be two values of '{name}', (low, high), not {span!r}.")


@dataclass(frozen=True)
class Scene:
    """Rows with their responses, and the values that the user has fixed."""

    fit: Result
    data: NewRows
    at: Mapping[str, Any]

    @staticmethod
    def of(fit: Result, data: Any, at: Mapping[str, Any] | None) -> Scene:
        if not isinstance(at or {}, Mapping) or any(np.ndim(v) or pd.isna(v) for v in (at or {}).values()):
            raise BayesGLMError("at must be a dict from columns to single values, such as at={'age': 40}.")
        for name in at or {}:
            require_predictor(fit.model.schema, name, fit.model.schema.predictors)
        return Scene(fit, fit.rows(data, response=True), at or {})

    @property
    def observed(self) -> Observations:
        return self.data.rows.encoded.observed

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        return self.fit.model.schema.evaluator(self.data.frame).columns

    @cached_property
    def _points_and_total(self) -> tuple[Array, int]:
        return some_rows(self.observed, self.fit.family.weights_repeat, MAX_POINTS, np.random.default_rng(0))

    @property
    def points(self) -> Array:
        """The positions of the rows to draw."""
        return self._points_and_total[0]

    def values(self, name: str, rows: slice | Array = slice(None)) -> Array:
        return np.asarray(to_pandas(self.columns[name][rows]))

    def levels(self, name: str) -> list[Any] | None:
        return levels_of(self.fit.model.schema, name, self.columns[name])

    def sweep(self, name: str, count: int, span: Any = None) -> Array:
        """Evenly over (low, high), or from the least value among the points to the greatest."""
        values = self.values(name, self.points)
        if span is not None:
            values = _read_span(name, span, kind_of(self.columns[name]))
        if values.dtype.kind == "M":
            return pd.date_range(values.min(), values.max(), count).to_numpy()
        return np.linspace(values.min(), values.max(), count)

    def typical(self, name: str) -> Any:
        """The commonest level, or a median that does occur."""
        if name in self.at:
            return self.at[name]
        column, values = self.columns[name], pd.Series(self.values(name, self.points))
        if isinstance(column, Labels) or self.levels(name):
            return values.mode().tolist()[0]
        return values.sort_values().tolist()[len(values) // 2]

    @cached_property
    def weights(self) -> Array:
        return scaled(np.ones(self.data.rows.count), self.observed.mass)

    def shares(self) -> Array:
        """For classes: each class's share of every row."""
        return by_class(self.fit.family.shares(self.observed.y))

    def rows(self, varied: Mapping[str, Any], *, new_groups: bool = False) -> EncodedRows:
        """With the other columns at their typical values. A group that is not named is the population, or a new one."""
        schema = self.fit.model.schema
        table = {
            name: varied[name] if name in varied else self.typical(name)
            for name in (*schema.predictors, *schema.limit_columns)
        }
        rows = self.fit.rows(table).rows
        groups = list(rows.encoded.groups)
        for place, (term, members) in enumerate(zip(schema.groups, groups, strict=True)):
            if not set(schema.columns_of(list(term.by))) <= {*varied, *self.at}:
                codes = np.full_like(members.codes, len(term.levels) if new_groups else 0)
                groups[place] = replace(members, codes=codes, columns=members.columns * new_groups)
        return replace(rows, encoded=replace(rows.encoded, groups=tuple(groups)))

    def notes(self, *varied: str | None) -> list[str]:
        schema, (points, total) = self.fit.model.schema, self._points_and_total
        held = [name for name in dict.fromkeys([*self.at, *explanatory(schema)]) if name not in varied]
        listed = ", ".join(setting(name, self.typical(name)) for name in held[:6])
        rest = f", and {len(held) - 6:,} more at typical values" * (len(held) > 6)
        return [
            f"Held at {listed}{rest}." * bool(held),
            f"The points are a random {len(points):,} of {total:,} rows." * (len(points) < total),
        ]
