"""The functions and constants that a formula may use, apart from those that learn from the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.arguments import require_arguments
from bayesglm.data.columns import Column, Labels, as_labels, as_numbers, read_column, to_pandas
from bayesglm.errors import BayesGLMError, listing
from bayesglm.numerics import Array

type Functions = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Columns:
    """Several numeric columns from one call, as (columns, rows)."""

    values: Array
    fields: tuple[str, ...]


def factor(column: Column, contrasts: Any = None, *, levels: Any = None) -> Labels:
    """The contrasts are read when the columns are laid out."""
    labels = as_labels(column)
    if levels is None:
        return labels
    levels = tuple(int(level) if isinstance(level, np.float64) and level % 1 == 0 else level for level in levels)
    if len(set(levels)) < len(levels):
        raise ValueError("levels lists a level twice")
    codes = labels.positions_in(levels)[labels.codes]
    if (codes < 0).any():
        raise ValueError(f"levels leaves out {listing(labels[np.flatnonzero(codes < 0)].used(), 4)}")
    return Labels(codes, levels, declared=True, ordered=True)


def _log(x: Array, base: float | None = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Array, digits: float = 0) -> Array:
    return np.round(x, int(digits))


def _clip(x: Array, low: Array, high: Array) -> Array:
    return np.clip(x, low, high)


def _side_by_side(*columns: Array) -> Array:
    return np.stack(np.broadcast_arrays(*columns))


def _where(condition: Array, yes: Any, no: Any) -> Column:
    branches = [np.asarray(to_pandas(branch)) for branch in (yes, no)]
    if all(branch.dtype.kind in "biuf" for branch in branches):
        return np.where(as_numbers("the condition", condition), *branches).astype(float)
    chosen = np.where(as_numbers("the condition", condition), *(branch.astype(object) for branch in branches))
    result, missing = read_column("the result", pd.Series(chosen))
    if missing is not None:
        raise ValueError(f"it has no value in {int(missing.sum()):,} of the rows")
    return as_labels(result) if isinstance(result, Labels) else result


def _contrasts(kind: str, /, *arguments: Any, **keywords: Any) -> Any:
    from formulaic.transforms.contrasts import ContrastsRegistry

    require_arguments(f"contr.{kind}", contrasts := getattr(ContrastsRegistry, kind), arguments, keywords)
    return contrasts(*arguments, **keywords)


def _treatment(reference: Any = None) -> Any:
    return _contrasts("treatment") if reference is None else _contrasts("treatment", base=reference)


def _exactly(function: np.ufunc) -> Callable[..., Array]:
    """A ufunc takes a further argument as the array to overwrite, which here would be the user's column."""
    return (lambda x: function(x)) if function.nin == 1 else (lambda x1, x2: function(x1, x2))


_UFUNCS = {
    name: _exactly(value)
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.nout == 1 and value.signature is None
}
_BARE = "log2 log10 log1p exp exp2 expm1 sqrt abs sign floor ceil sin cos tan sinh cosh tanh asin acos atan asinh"
_CONTRASTS: dict[str, Any] = {
    "Treatment": _treatment,
    **{name: partial(_contrasts, name.lower()) for name in ("Sum", "Helmert", "Poly", "Diff")},
    **{f"contr.{name}": partial(_contrasts, name) for name in ("treatment", "sum", "helmert", "poly", "diff", "SAS")},
}
FACTOR_FUNCTIONS = ("C", "factor", "as.factor", "mo")

_TAKING_LABELS: dict[str, Any] = {
    "I": lambda value: value,
    "c": lambda *items: list(items),
    **dict.fromkeys(FACTOR_FUNCTIONS, factor),
    **dict.fromkeys(("ifelse", "np.where"), _where),
    **_CONTRASTS,
}
TAKE_LABELS = frozenset(_TAKING_LABELS)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": _log,
    **{name: _UFUNCS[name] for name in _BARE.split()},
    "exp10": _exactly(special.exp10),
    "logit": _exactly(special.logit),
    "pmin": _UFUNCS["minimum"],
    "pmax": _UFUNCS["maximum"],
    "cbind": _side_by_side,
    "round": _round,
    "np.round": _round,
    "np.clip": _clip,
    **_TAKING_LABELS,
    **{f"np.{name}": function for name, function in _UFUNCS.items()},
}
NEAREST = {
    "ns": "For a natural spline, write cr(x, df=4).",
    "relevel": "For another reference level, write C(g, Treatment('b')).",
    "Q": "Put odd column names in `back-ticks`.",
    "as.numeric": "Convert the column before fitting.",
    "ordered": "For classes in order, write C(g, levels=['low', 'mid', 'high']).",
    **dict.fromkeys(("ti", "t2"), "For a surface, write te(x, z). It may stand beside s(x) and s(z)."),
    **dict.fromkeys(("ar", "corAR1"), "For serial correlation, write ar1(time) or ar1(time, by=g)."),
    "ln": "For the natural logarithm, write log(x).",
    **dict.fromkeys(("p", "prop", "trials"), "For successes out of trials, write the response as cbind(y, n - y)."),
    "strata": "For a baseline hazard for each level, use family='weibull' with g in both formulas: '...; shape ~ g'.",
    "frailty": "Write a group term, as in (1|g).",
    "cut": "Bin the column before fitting, with pandas.cut.",
}
"""Advice for functions that users know from R or patsy."""
CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("True", "TRUE"), True),
    **dict.fromkeys(("False", "FALSE"), False),
    **dict.fromkeys(("pi", "np.pi"), np.pi),
    "np.e": np.e,
    "None": None,
    **_CONTRASTS,
}


def users_functions(given: Functions | None) -> Functions:
    if not isinstance(given or {}, Mapping) or not all(map(callable, (given or {}).values())):
        raise BayesGLMError("functions must be a dict from names to functions.")
    return dict(given or {})


def call_users_function(term: str, function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Columns go in as Series of their own, so the function cannot change the data."""

    def passed(value: Any) -> Any:
        if not isinstance(value, Labels | np.ndarray):
            return value
        is_whole = isinstance(value, np.ndarray) and value.dtype.kind in "iu"
        return pd.Series(as_numbers(term, value) if is_whole else to_pandas(value), copy=True)

    try:
        result = function(*map(passed, arguments), **{name: passed(value) for name, value in keywords.items()})
    except Exception as error:
        raise BayesGLMError(f"Your function failed in '{term}': {type(error).__name__}: {error}") from error
    if np.ndim(result) == 2:
        values = np.asarray(result, dtype=float).T
        return Columns(values, tuple(str(name) for name in getattr(result, "columns", range(len(values)))))
    column, missing = read_column(term, pd.Series(result))
    if missing is not None:
        raise BayesGLMError(f"'{term}' is missing in {int(missing.sum()):,} of the rows. Leave those rows out.")
    return column
