"""Tables from any library, read into a `Frame`: the complete rows of the columns that a model uses."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesglm.data.arrow import from_arrow
from bayesglm.data.columns import Column, as_numbers, kind_of, read_column, read_numbers, to_pandas
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.numerics import Array
from bayesglm.runtime import in_threads

type Wanted = Callable[[list[str]], Collection[str]]
"""Given a table's column names, those worth reading, perhaps as a dict with a `Hint` for each."""

MANY_COLUMNS = 100
MIN_THREADED_ROWS = 2**16


@dataclass(frozen=True)
class Frame:
    columns: dict[str, Column]
    index: pd.Index
    """Of every row of the table, kept or not."""
    kept: Array | None = None
    """The positions of the rows that are left, if any were dropped."""
    weights: Array | None = None
    frequency: Array | None = None
    missing: dict[str, int] = field(default_factory=dict)
    """How many values each incomplete column lacked."""

    def __len__(self) -> int:
        return len(self.index if self.kept is None else self.kept)

    @property
    def kept_index(self) -> pd.Index:
        return self.index if self.kept is None else self.index[self.kept]

    def take(self, rows: Array) -> Frame:
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            kept=rows if self.kept is None else self.kept[rows],
            weights=None if self.weights is None else self.weights[rows],
            frequency=None if self.frequency is None else self.frequency[rows],
        )

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame({name: to_pandas(column) for name, column in self.columns.items()}, self.kept_index)


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def as_pandas(data: Any, wanted: Wanted) -> pd.DataFrame:
    """At least the wanted columns, under text names."""
    if isinstance(data, str | os.PathLike):
        from bayesglm.data.files import read_table

        data = read_table(data, wanted)
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    elif isinstance(data, Mapping):
        chosen = set(wanted([str(name) for name in data]))
        data = _from_columns({str(name): values for name, values in data.items() if str(name) in chosen})
    elif not isinstance(data, pd.DataFrame):
        data = _from_other_library(data, wanted)
    return data if data.columns.inferred_type == "string" else data.set_axis([str(n) for n in data.columns], axis=1)


def _from_other_library(data: Any, wanted: Wanted) -> pd.DataFrame:
    import narwhals as nw

    try:
        table = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise BayesGLMError(f"The data has columns of the same name. Rename all but one. {error}") from error
    if not isinstance(table, nw.DataFrame):
        advice = " Collect a lazy frame first." if hasattr(data, "collect") else ""
        raise BayesGLMError(
            "data must be a table (pandas, Polars, Arrow or Dask), a dict of columns or a file's path, "
            f"not {type(data).__name__}.{advice}"
        )
    chosen = set(wanted(table.columns))
    table = table[:, [place for place, name in enumerate(table.columns) if name in chosen]]
    beyond_arrow = [
        table[name].cast(nw.Float64) for name, dtype in table.schema.items() if dtype in (nw.Int128, nw.UInt128)
    ]
    if objects := [name for name, dtype in table.schema.items() if dtype == nw.Object]:
        raise BayesGLMError(f"The column '{objects[0]}' holds Python objects. Convert it to numbers or text.")
    return from_arrow((table.with_columns(beyond_arrow) if beyond_arrow else table).to_arrow())


def _from_columns(columns: dict[str, Any]) -> pd.DataFrame:
    """A single value stands for a whole column, and Series are aligned on their index."""
    columns = {name: pd.Series(values) if isinstance(values, Mapping) else values for name, values in columns.items()}
    arrays = {name: _as_series(name, values) for name, values in columns.items() if not is_single(values)}
    lengths = {len(series) for series in arrays.values()}
    if len(lengths) > 1:
        sizes = ", ".join(f"'{name}' has {len(series):,}" for name, series in list(arrays.items())[:8])
        raise BayesGLMError(f"The columns differ in length: {sizes}.")
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    index = indexes[0] if indexes else pd.RangeIndex(max(lengths, default=1))
    for name, series in arrays.items():
        columns[name] = (aligned(name, series, index) if isinstance(columns[name], pd.Series) else series).array
    return pd.DataFrame(columns, index, copy=True)


def is_single(values: Any) -> bool:
    return not pd.api.types.is_list_like(values)


def _as_series(name: str, values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    if len(shape := getattr(values, "shape", ())) > 1:
        raise BayesGLMError(f"'{name}' must be one column of values, but has the shape {shape}.")
    if isinstance(values, Set | Mapping | Iterator):
        raise BayesGLMError(f"'{name}' must be a list, an array or a Series, not a {type(values).__name__}.")
    if hasattr(values, "to_frame") and not isinstance(values, pd.Index):
        return _from_other_library(values.to_frame(), list).iloc[:, 0]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({name: values}))[name]
    return pd.Series(values, copy=True)


def aligned(name: str, values: Any, index: pd.Index) -> pd.Series:
    """A value for each row: by label for a Series, and by position for anything else."""
    series = _as_series(name, values)
    if isinstance(values, pd.Series) and not series.index.equals(index):
        if not series.index.is_unique or not index.isin(series.index).all():
            raise BayesGLMError(
                f"The index of '{name}' does not match the data's, so their rows cannot be paired. "
                "Give them the same index, or pass an array to pair rows by position."
            )
        return series.reindex(index)
    if len(series) != len(index):
        raise BayesGLMError(f"'{name}' has {len(series):,} values, but the data has {len(index):,} rows.")
    return series


def require_columns(names: Sequence[str], known: Sequence[str]) -> None:
    counts = Counter(known)
    for name in names:
        if not counts[name]:
            raise BayesGLMError(f"The data has no column '{name}'. {suggestion(name, known)}")
        if counts[name] > 1:
            raise BayesGLMError(f"The data has {counts[name]} columns called '{name}'. Rename all but one.")


def read_extra(table: pd.DataFrame, role: str, given: Any) -> tuple[Column, Array | None]:
    """An argument such as `weights`: a column's name, one value, an array or a Series."""
    if isinstance(given, str):
        require_columns([given], list(table.columns))
        return read_column(given, table[given])
    values = np.full(len(table), given) if is_single(given) else given
    return read_column(role, aligned(role, values, table.index).copy())


def read_frame(
    table: pd.DataFrame,
    names: Sequence[str],
    weights: Any = None,
    frequency: Any = None,
    open_ended: Sequence[str] = (),
) -> Frame:
    """Incomplete rows are dropped by position, together with their weights. One of the `open_ended` columns is enough.

    The result shares no memory with the table, which may be a view of an array that its owner goes on to change.
    """
    require_columns(names, list(table.columns))
    read = _read_floats_at_once(table, names) if len(names) > MANY_COLUMNS else {}
    read |= _read_ends(table, open_ended)
    read = {name: read.get(name) or read_column(name, table[name]) for name in names}
    masks = {name: missing for name, (_, missing) in read.items() if missing is not None}
    extras = {}
    for role, given in (("weights", weights), ("frequency", frequency)):
        if given is not None:
            name = given if isinstance(given, str) else role
            column, missing = read_extra(table, role, given)
            extras[role] = _checked_weights(role, name, column, missing)
            masks |= {} if missing is None else {name: missing}
    columns = [column for column, _ in read.values()]
    frame = Frame(
        dict(zip(read, columns if masks else _copies(columns, len(table)), strict=True)),
        table.index.copy(deep=True),
        weights=extras.get("weights"),
        frequency=extras.get("frequency"),
        missing={name: int(mask.sum()) for name, mask in masks.items()},
    )
    return frame.take(np.flatnonzero(~np.logical_or.reduce(list(masks.values())))) if masks else frame


def _copies(columns: list[Column], rows: int) -> list[Column]:
    """Long floats share one allocation, which gets huge pages where separate ones would fault in small pages."""
    if rows < MIN_THREADED_ROWS:
        return [column.copy() for column in columns]
    floats = {k: each for k, each in enumerate(columns) if isinstance(each, np.ndarray) and each.dtype == float}
    room = dict(zip(floats, np.empty((len(floats), rows)), strict=True))

    def copy(k: int) -> Column:
        return np.concatenate([floats[k]], out=room[k]) if k in floats else columns[k].copy()

    return list(in_threads(copy, range(len(columns))))


def _read_ends(table: pd.DataFrame, names: Sequence[str]) -> dict[str, tuple[Column, Array | None]]:
    """NaN where an end is missing or infinite."""
    ends = np.full((len(names), len(table)), np.nan)
    for name, values in zip(names, ends, strict=True):
        present = np.flatnonzero(~(table[name].isna() | table[name].isin([np.inf, -np.inf])))
        if len(present):
            values[present] = as_numbers(name, read_column(name, table[name].iloc[present])[0])
    missing = np.isnan(ends).all(axis=0) if len(names) > 1 else np.zeros(0, bool)
    return {name: (values, missing if missing.any() else None) for name, values in zip(names, ends, strict=True)}


def _read_floats_at_once(table: pd.DataFrame, names: Sequence[str]) -> dict[str, tuple[Column, Array | None]]:
    """Taking thousands of columns out of pandas one by one would cost more than a lasso path."""
    floats = set(table.columns[table.dtypes == np.float64])
    chosen = [name for name in names if name in floats]
    values = np.ascontiguousarray(table[chosen].to_numpy().T)
    clean = np.isfinite(np.einsum("ij,ij->i", values, values)).tolist()
    return {
        name: (row, None) if ok else read_numbers(name, row)
        for name, row, ok in zip(chosen, values, clean, strict=True)
    }


def _checked_weights(role: str, name: str, column: Column, missing: Array | None) -> Array:
    if kind_of(column) == "dates":
        raise BayesGLMError(f"{role} must be numbers, but '{name}' holds dates.")
    rows = slice(None) if missing is None else np.flatnonzero(~missing)
    values = np.full(len(column), np.nan)
    values[rows] = as_numbers(name, column[rows])
    invalid = (values < 0) | (((values % 1 > 0) | (values > 1e15)) & (role == "frequency"))
    if invalid.any():
        needs = "whole numbers from 0 to 1e15" if role == "frequency" else "numbers of zero or more"
        raise BayesGLMError(f"{role} must be {needs}, but '{name}' holds {listing(np.unique(values[invalid]), 3)}.")
    return values
