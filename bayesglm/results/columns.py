"""The columns that a question or a plot can be about, and their levels."""

import ast
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, Labels, as_labels, kind_of
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.formula.expression import Expression, callee
from bayesglm.formula.functions import FACTOR_FUNCTIONS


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
