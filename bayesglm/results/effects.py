"""Average marginal effects: how the mean response moves with one column, through every term that uses it."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.design.columns import Column, Labels, as_labels, as_numbers, kind_of, read_column, spelling
from bayesglm.design.design import NewRows
from bayesglm.design.expression import Expression, callee
from bayesglm.design.functions import FACTOR_FUNCTIONS
from bayesglm.design.rows import EncodedRows
from bayesglm.design.schema import KeptGroups, Schema
from bayesglm.design.table import Frame
from bayesglm.errors import BayesGLMError, suggestion, warn
from bayesglm.families import Observations
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results.averages import Averager
from bayesglm.results.predictors import MOST_OUT_OF_RANGE
from bayesglm.results.tables import tail_probabilities
from bayesglm.runtime import Progress

STEP, MAX_STEP = 1e-4, 0.05
"""In standard deviations of the column."""
MAX_ROUNDING = 1e-6
LOGARITHMS = ("log", "log2", "log10")
MICROSECONDS_IN_A_DAY = 86_400e6


def explanatory(schema: Schema) -> list[str]:
    """The columns in terms and offsets, which leaves out those that only name groups."""
    return schema.columns_of([*schema.formula.factors, *schema.formula.offsets])


def require_predictor(schema: Schema, name: Any, known: list[str]) -> None:
    if isinstance(name, str) and name in known:
        return
    if isinstance(name, str) and name in schema.predictors:
        raise BayesGLMError(f"'{name}' only names groups. group_effects() and plot_groups() give its levels' effects.")
    raise BayesGLMError(f"'{name}' is not a column among the model's predictors. {suggestion(name, known)}")


def levels_of(schema: Schema, name: str, column: Column) -> list[Any] | None:
    """The values that a factor or a two-valued column takes, the reference first; None for any other column."""
    if name in schema.factors and schema.factors[name].levels:
        return list(schema.factors[name].levels)
    for factor in schema.formula.factors:
        if _declares_a_factor(factor, name) and kind_of(column) != "dates":
            levels = list(schema.factors[factor.name].levels)
            if set(as_labels(column).used()) <= set(levels):
                return levels
    if isinstance(column, Labels):
        return column.used()
    if name in schema.factors and not schema.factors[name].two_valued:
        return None
    low, high = column.min(), column.max()
    if column.dtype.kind != "M" and set(pd.unique(column)) <= {0, 1}:
        return np.array([0, 1], column.dtype).tolist()
    return list(pd.Index([low, high])) if low < high and ((column == low) | (column == high)).all() else None


def _declares_a_factor(factor: Expression, name: str) -> bool:
    call = factor.node
    is_factor = isinstance(call, ast.Call) and callee(call) in FACTOR_FUNCTIONS and isinstance(call.args[0], ast.Name)
    return is_factor and factor.variables == (name,)


def _is_logged(schema: Schema, name: str) -> bool:
    using = [each for each in (*schema.formula.factors, *schema.formula.offsets) if name in each.variables]
    calls = [call for each in using for call in each.calls() if callee(call) in LOGARITHMS]
    return any(isinstance(call.args[0], ast.Name) for call in calls)


@dataclass(frozen=True)
class Effects:
    averager: Averager
    new: NewRows
    counts: Array
    """How much each row counts in the average."""
    training: Frame | None
    groups: KeptGroups

    @property
    def model(self) -> Model:
        return self.averager.model

    def table(self, names: Sequence[str], values: Sequence[Any] | None, prob: float) -> pd.DataFrame:
        ends = tail_probabilities(prob)
        if not self.counts.any():
            raise BayesGLMError("There is no complete row, with a weight above zero, to average over.")
        found = {label: effect for name in names for label, effect in self._of(name, values).items()}
        index = pd.Index(list(found))
        if self.model.family.support == "classes":
            index = pd.MultiIndex.from_product(
                [index, self.model.family.levels], names=[None, self.model.schema.response]
            )
        effects = np.column_stack(list(found.values()))
        undefined = np.isnan(effects[: len(self.averager.estimate.parameters)]).mean(axis=0) > MOST_OUT_OF_RANGE
        if undefined.any():
            warn(
                f"The effect of '{index[undefined][0]}' is undefined, and given as NaN: under the "
                f"{self.model.family.link.name} link, some rows' predictors leave its range. Refit with "
                f"link='{self.model.family.free_link}'{', or pass groups=True' * self.averager.quantity.population}."
            )
        return pd.DataFrame(self.averager.summarise(effects, ends), index).mask(pd.Series(undefined, index), axis=0)

    @cached_property
    def _shares(self) -> Array:
        return self.counts / self.counts.sum()

    def _of(self, name: str, values: Sequence[Any] | None) -> dict[str, Array]:
        schema, frame = self.model.schema, self.new.frame
        if values is None:
            seen = schema.evaluator(frame if self.training is None else self.training).columns[name]
            values = levels_of(schema, name, seen)
            if values is None:
                return {name: self._slope(name, seen)}
        if np.ndim(values) != 1 or len(values) < 2 or pd.isna(list(values)).any():
            raise BayesGLMError(f"values must list two or more values of '{name}', each then set against the first.")
        column, same = read_column(name, pd.Series(list(values)))[0], np.zeros(len(frame), np.intp)
        averages = (self.averager.average(self._with(name, column[same + k]), self._shares) for k in range(len(column)))
        (reference, *labels), first, found = map(spelling, values), next(averages), {}
        with Progress("Effects", len(labels)) as progress:
            for label, average in zip(labels, averages, strict=True):
                found[f"{name}: {label} vs {reference}"] = self.averager.evaluate(average - first, len(labels))
                progress.advance()
        return found

    def _slope(self, name: str, seen: Column) -> Array:
        if self._jumps(name, seen):
            raise BayesGLMError(
                f"The mean moves in steps with '{name}', so it has no slope. "
                f"Set two values against each other, as in effects('{name}', values=[1, 2])."
            )
        slope, rounding = self._difference_quotient(name, seen, STEP)
        if not rounding > MAX_ROUNDING:
            return slope
        # The mean or the column is huge beside its changes. A longer step balances rounding against curvature.
        return self._difference_quotient(name, seen, min(np.cbrt(STEP * rounding), MAX_STEP))[0]

    def _difference_quotient(self, name: str, seen: Column, step: float) -> tuple[Array, float]:
        """And the share of it that may be rounding error."""
        sides, widths = self._either_side(name, seen, step)
        above, below = (self.averager.average(rows, self._shares / widths) for rows in sides)
        slope = self.averager.evaluate(above - below)
        return slope, self.averager.rounding(above) / np.abs(slope).max()

    def _either_side(self, name: str, seen: Column, step: float) -> tuple[list[EncodedRows], Array]:
        """The rows with the column a little higher and a little lower, and how far apart the two are."""
        column = self.model.schema.evaluator(self.new.frame).columns[name]
        x, known = as_numbers(name, column), as_numbers(name, seen)
        spread = known.std() or np.abs(known[0]) or 1.0
        # Small beside x itself, for log(x); and within the values met, for sqrt(x) at zero or a spline at its end.
        low, high = min(x.min(), known.min()), max(x.max(), known.max())
        # Without a logarithm to magnify it, a tiny step is lost in rounding.
        least = 1e-4 if low <= 0 else 0 if _is_logged(self.model.schema, name) else 1e-8
        reach = step * np.where(x == 0, spread, np.clip(np.abs(x), least * spread, spread))
        sides = [x + reach, x - reach] if low == high else [np.minimum(x + reach, high), np.maximum(x - reach, low)]
        if kind_of(column) == "dates":
            sides = [np.round(side * MICROSECONDS_IN_A_DAY).astype("datetime64[us]") for side in sides]
        return [self._with(name, side) for side in sides], as_numbers(name, sides[0]) - as_numbers(name, sides[1])

    def _jumps(self, name: str, seen: Column) -> bool:
        """Whether some term is flat in the column at every row, or changes no less over a shorter step."""
        schema = self.model.schema
        terms = [f.name for f in schema.formula.factors if f.node is not None and name in f.variables]
        if any(schema.factors[term].levels for term in terms):
            return True
        terms = [term for term in terms if term in self.new.rows.encoded.values]
        pairs = [self._either_side(name, seen, step)[0] for step in (STEP, STEP / 16)] if terms else []
        for term in terms:
            long, short = (np.abs(a.encoded.values[term] - b.encoded.values[term]).sum() for a, b in pairs)
            if short > long / 3 or (long == 0 and np.ptp(self.new.rows.encoded.values[term], axis=-1).any()):
                return True
        return False

    def _with(self, name: str, column: Column) -> EncodedRows:
        schema, frame = self.model.schema, self.new.frame
        evaluator = schema.evaluator(replace(frame, columns=frame.columns | {name: column}))
        observed = Observations(np.zeros(len(frame)))
        return replace(self.new.rows, encoded=schema.encode(evaluator, observed, groups=self.groups))
