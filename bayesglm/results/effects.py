"""Average marginal effects: how the mean response moves with one column, through every term that uses it."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.design.columns import Column, Labels, as_labels, as_numbers, kind_of, read_column, spelling
from bayesglm.design.design import NewRows
from bayesglm.design.expression import Expression, callee
from bayesglm.design.functions import FACTOR_FUNCTIONS
from bayesglm.design.rows import Block, EncodedRows, add_up
from bayesglm.design.schema import KeptGroups, Schema
from bayesglm.design.table import Frame
from bayesglm.errors import BayesGLMError, suggestion, warn
from bayesglm.families import Observations
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import in_chunks
from bayesglm.results.mixture import draw_quantiles
from bayesglm.results.predictors import MOST_OUT_OF_RANGE, Predictors
from bayesglm.results.tables import displaced, tail_probabilities, wald_freedom

NUDGE = 3e-3
"""In standard errors, for the delta method."""
STEP = 1e-4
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
    model: Model
    estimate: Estimate
    new: NewRows
    training: Frame | None
    groups: KeptGroups

    def table(self, names: Sequence[str], values: Sequence[Any] | None, prob: float) -> pd.DataFrame:
        ends = tail_probabilities(prob)
        if not len(self._shares) or np.isnan(self._shares).any():
            raise BayesGLMError("There is no complete row to average over.")
        found = {label: effect for name in names for label, effect in self._of(name, values).items()}
        index = pd.Index(list(found))
        if self.model.family.support == "classes":
            index = pd.MultiIndex.from_product(
                [index, self.model.family.levels], names=[None, self.model.schema.response]
            )
        effects = np.column_stack(list(found.values()))
        undefined = np.isnan(effects).mean(axis=0) > MOST_OUT_OF_RANGE
        if undefined.any():
            warn(
                f"The effect of '{index[undefined][0]}' is undefined, and given as NaN: under the "
                f"{self.model.family.link.name} link, some rows' predictors leave its range. Refit with "
                f"link='{self.model.family.free_link}'."
            )
        return pd.DataFrame(self._summarise(effects, ends), index).mask(pd.Series(undefined, index), axis=0)

    def _summarise(self, effects: Array, ends: Array) -> dict[str, Array]:
        if self.estimate.method == "mcmc":
            table, (lower, upper) = pd.DataFrame(effects), draw_quantiles(effects, ends)
            return {"mean": table.mean().to_numpy(), "sd": table.std().to_numpy(), "lower": lower, "upper": upper}
        above, below = np.split(effects[1:], 2)
        error = np.linalg.norm(above - below, axis=0) / (2 * NUDGE) + (np.nan if self.estimate.root is None else 0)
        lower, upper = effects[0] + special.stdtrit(wald_freedom(self.model, self.estimate), ends)[:, None] * error
        return {"estimate": effects[0], "se": error, "lower": lower, "upper": upper}

    @cached_property
    def _parameters(self) -> Parameters:
        """The draws; or the estimate, and a nudge each way along every direction of its uncertainty."""
        point, root = self.estimate.parameters, self.estimate.root
        if self.estimate.method == "mcmc" or root is None:
            return point
        return displaced(point, NUDGE * np.vstack([np.zeros(len(root)), root.T, -root.T]))

    @cached_property
    def _shares(self) -> Array:
        frequency = self.new.frame.frequency
        counts = np.ones(self.new.rows.count) if frequency is None else frequency
        return counts / counts.sum()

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
        first, *others = (self._average(self._with(name, column[same + k], self._shares)) for k in range(len(column)))
        reference, *labels = map(spelling, values)
        return {f"{name}: {label} vs {reference}": mean - first for label, mean in zip(labels, others, strict=True)}

    def _slope(self, name: str, seen: Column) -> Array:
        above, below = self._either_side(name, seen, STEP)
        if self._jumps(name, seen):
            raise BayesGLMError(
                f"The mean moves in steps with '{name}', so it has no slope. "
                f"Set two values against each other, as in effects('{name}', values=[1, 2])."
            )
        return self._average(above) - self._average(below)

    def _either_side(self, name: str, seen: Column, step: float) -> list[EncodedRows]:
        """The rows with the column a little higher and lower, weighted so that their totals differ by the slope."""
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
        weights = self._shares / (as_numbers(name, sides[0]) - as_numbers(name, sides[1]))
        return [self._with(name, side, weights) for side in sides]

    def _jumps(self, name: str, seen: Column) -> bool:
        """Whether some term is flat in the column at every row, or changes no less over a shorter step."""
        schema = self.model.schema
        terms = [f.name for f in schema.formula.factors if f.node is not None and name in f.variables]
        if any(schema.factors[term].levels for term in terms):
            return True
        terms = [term for term in terms if term in self.new.rows.encoded.values]
        pairs = [self._either_side(name, seen, step) for step in (STEP, STEP / 16)] if terms else []
        for term in terms:
            long, short = (np.abs(a.encoded.values[term] - b.encoded.values[term]).sum() for a, b in pairs)
            if short > long / 3 or (long == 0 and np.ptp(self.new.rows.encoded.values[term], axis=-1).any()):
                return True
        return False

    def _with(self, name: str, column: Column, weights: Array) -> EncodedRows:
        schema, frame = self.model.schema, self.new.frame
        evaluator = schema.evaluator(replace(frame, columns=frame.columns | {name: column}))
        observed = Observations(np.zeros(len(frame)), frequency=weights)
        return replace(self.new.rows, encoded=schema.encode(evaluator, observed, groups=self.groups))

    def _average(self, rows: EncodedRows) -> Array:
        """The weighted sum of the rows' means, for each draw: (draws,), or (draws, classes)."""
        family, parameters = self.model.family, self._parameters
        by_delta_method = self.estimate.method != "mcmc" and family.support != "classes"
        if by_delta_method or (family.quadratic and not rows.encoded.groups):
            return self._along_tangent(rows)

        def total(tile: Block, eta: Array) -> Array:
            return (family.expectation(eta, parameters.aux) @ tile.observed.mass)[..., None]

        return add_up(in_chunks(lambda chunk: Predictors(parameters, chunk, seed=0).collect(total).sum(axis=-1), rows))

    def _along_tangent(self, rows: EncodedRows) -> Array:
        """`_average` to first order about the first draw, which takes one pass however many draws there are."""
        family, coef = self.model.family, rows.basis.from_coef(self._parameters.coef)

        def tangent(block: Block) -> tuple[Array, Array]:
            eta, weights = block.predictor(coef[0]), block.observed.mass
            level = family.expectation(eta, self._parameters.aux[0]) @ weights
            return level, block.X.transpose_times(scaled(family.link.slope(eta), weights))

        level, slope = rows.sum(tangent)
        return level + (coef - coef[0]) @ slope
