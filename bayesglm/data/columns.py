"""One column, whatever its dtype, as numbers, dates or labels."""

import datetime
import decimal
import itertools
import numbers
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesglm.data.arrow import from_arrow
from bayesglm.data.disguises import NUMBER_AS_TEXT
from bayesglm.errors import BayesGLMError, listing
from bayesglm.numerics import Array

type Kind = Literal["numbers", "dates", "labels"]

PLAIN_NUMBER = re.compile(r"[-+]?(?:\d{1,40}\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Labels:
    """A factor: `codes` index `levels`, with −1 for a missing value."""

    codes: Array
    levels: tuple[Any, ...]
    declared: bool = False
    """Whether the user said that this is a factor. Otherwise it is only text."""
    ordered: bool = False
    """Whether the user chose the levels' order."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Labels:
        return replace(self, codes=self.codes[rows])

    def copy(self) -> Labels:
        return replace(self, codes=self.codes.copy())

    def used(self) -> list[Any]:
        return list(itertools.compress(self.levels, np.bincount(self.codes, minlength=1).tolist()))

    def positions_in(self, levels: tuple[Any, ...]) -> Array:
        """Each own level's place among `levels`, or −1. The number 2 and the text "2" match, as files confuse them."""
        known: dict[Any, int] = {spelling(level): place for place, level in enumerate(levels)}
        known |= {level: place for place, level in enumerate(levels)}
        places = [known.get(level, known.get(spelling(level), -1)) for level in self.levels]
        if -1 in places:
            # Two texts that differ, such as "1.1" and "1.10", never match, though either matches the number.
            written = {number: known[texts[0]] for number, texts in by_number(levels).items() if len(texts) == 1}
            for k, level in enumerate(self.levels):
                if places[k] < 0:
                    places[k] = known.get(_number(level), -1) if isinstance(level, str) else written.get(level, -1)
        return np.array(places, dtype=np.int32)


type Column = Array | Labels


def spelling(level: Any) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _number(text: str) -> float | None:
    """The number that a reader of files would make of the text."""
    if not PLAIN_NUMBER.fullmatch(text := text.strip()):
        return None
    return int(text) if text.isdecimal() else float(text)


def by_number(levels: tuple[Any, ...]) -> dict[float, list[str]]:
    """The levels that are numbers written as text, such as "001", under their values."""
    found: dict[float, list[str]] = {}
    for level in levels:
        if isinstance(level, str) and (number := _number(level)) is not None:
            found.setdefault(number, []).append(level)
    return found


def plain(level: Any) -> Any:
    """A level as text, a number or a truth value, so that it prints and saves as it is."""
    level = level.item() if isinstance(level, np.bool_ | np.integer | np.floating | np.str_) else level
    if isinstance(level, datetime.datetime):
        return level.isoformat(" ").removesuffix(" 00:00:00")
    return level if isinstance(level, str | int | float) else str(level)


def in_order(levels: list[Any]) -> list[Any]:
    texts = [level for level in levels if isinstance(level, str)]
    return sorted(level for level in levels if not isinstance(level, str)) + sorted(texts)


def kind_of(column: Column) -> Kind:
    return "labels" if isinstance(column, Labels) else "dates" if column.dtype.kind == "M" else "numbers"


def read_column(name: str, series: pd.Series) -> tuple[Column, Array | None]:
    """The column, and which of its rows are missing if any are."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return read_numbers(name, series.to_numpy())
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biu":
        return read_column(name, from_arrow(pa.table({name: pa.array(series.array)}))[name])
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [plain(level) for level in dtype.categories]
        chosen = bool(dtype.ordered) or levels != in_order(levels)
        return _with_missing(Labels(series.array.codes, tuple(levels), declared=True, ordered=chosen))
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(name, series.dt.to_timestamp())
    if dtype.kind == "M":
        dates = pd.to_datetime(series, utc=True)
        return dates.dt.tz_localize(None).to_numpy("datetime64[us]"), _any(series.isna().to_numpy())
    if dtype.kind == "m":
        return read_numbers(name, series.dt.total_seconds().to_numpy(float, na_value=np.nan) / 86400)
    if dtype.kind in "biu":
        whole = {"b": bool, "i": np.int64, "u": np.uint64}[dtype.kind]
        return series.to_numpy(whole, na_value=whole(0)), _any(series.isna().to_numpy())
    if dtype.kind == "f":
        return read_numbers(name, series.to_numpy(float, na_value=np.nan))
    return _read_objects(name, series)


def read_numbers(name: str, values: Array) -> tuple[Array, Array | None]:
    if values.dtype.kind != "f":
        return values, None
    values = values.astype(float, copy=False)
    if np.isfinite(values @ values):
        return values, None
    if (np.abs(values) > 1e150).any():
        problem = "infinite values" if np.isinf(values).any() else "values beyond 1e150"
        raise BayesGLMError(f"The column '{name}' holds {problem}. Correct them, or mark them as missing.")
    return values, _any(np.isnan(values))


def _read_objects(name: str, series: pd.Series) -> tuple[Column, Array | None]:
    try:
        codes, distinct = pd.factorize(series, sort=isinstance(series.dtype, pd.StringDtype))
    except (TypeError, NotImplementedError) as error:
        raise BayesGLMError(f"The column '{name}' holds lists or other objects, not numbers or labels.") from error
    values = distinct.astype(object)
    content = pd.api.types.infer_dtype(values)
    if content.startswith("mixed") and all(isinstance(value, numbers.Real | decimal.Decimal) for value in values):
        content = "floating"
    if content in ("complex", "bytes"):
        raise BayesGLMError(f"The column '{name}' holds {content} values, not real numbers or labels.")
    dtype = {
        "boolean": "boolean",
        "integer": "Int64" if content == "integer" and np.abs(values.to_numpy(float)).max() < 2**63 else float,
        **dict.fromkeys(("floating", "mixed-integer-float", "integer-na", "decimal", "empty"), float),
    }.get(content)
    if content in ("date", "datetime", "datetime64"):
        return read_column(name, pd.Series(pd.to_datetime(values, utc=True).array.take(codes, allow_fill=True)))
    if content == "timedelta":
        days = np.array([value / datetime.timedelta(days=1) for value in values] + [np.nan])
        return read_numbers(name, days[codes])
    if dtype is not None:
        typed = pd.Series(values, dtype=object).astype(dtype).to_numpy() if dtype is float else pd.array(values, dtype)
        return read_column(name, pd.Series(pd.api.extensions.take(typed, codes, allow_fill=True)))
    spelt = [str(value) for value in values.tolist()] if content == "string" else values.tolist()
    if content != "string":
        texts = {value for value in spelt if isinstance(value, str)}  # 1 and "1" are one level
        spelt = [spelling(level) if spelling(level) in texts else level for level in map(plain, spelt)]
    levels = in_order([level for level in dict.fromkeys(spelt) if not isinstance(level, str) or level.strip()])
    place = {level: position for position, level in enumerate(levels)}
    recode = np.array([place.get(level, -1) for level in spelt] + [-1], dtype=np.int32)
    return _with_missing(Labels(recode[codes], tuple(levels)))


def _any(missing: Array) -> Array | None:
    return missing if missing.any() else None


def _with_missing(labels: Labels) -> tuple[Labels, Array | None]:
    return labels, _any(labels.codes < 0)


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return replace(column, declared=True)
    codes, distinct = pd.factorize(column, sort=True)
    levels = map(plain, pd.Index(distinct)) if kind_of(column) == "dates" else distinct.tolist()
    return Labels(codes.astype(np.int32), tuple(levels), declared=True)


def as_numbers(name: str, column: Column) -> Array:
    """Float64, with dates as days since 1970."""
    if isinstance(column, Labels):
        stray = [level for level in column.used() if isinstance(level, str)]
        if stray:
            words = [level for level in stray if not NUMBER_AS_TEXT.fullmatch(level)] or stray
            raise BayesGLMError(
                f"'{name}' is used as a number, but holds text ({listing(words, 3)}). Convert it to numbers."
            )
        return np.array([np.nan if isinstance(level, str) else level for level in column.levels], float)[column.codes]
    if column.dtype.kind == "M":
        return (column - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return column.astype(float, copy=False)


def conform(name: str, column: Column, kind: Kind) -> Column:
    """A column of new data, as the kind that the model was trained on."""
    found = kind_of(column)
    if found == kind:
        return column
    if kind == "labels":
        return as_labels(column)
    if isinstance(column, Labels):
        levels = pd.Series(column.levels, dtype=object)
        if kind == "dates":
            parsed = pd.to_datetime(levels.astype(str), format="ISO8601", errors="coerce", utc=True)
        else:
            parsed = pd.to_numeric(levels, errors="coerce")
        values, unreadable = read_column(name, parsed)
        if unreadable is None or not unreadable[column.codes].any():
            return values[column.codes]
        found = f"the text {listing(levels[np.unique(column.codes[unreadable[column.codes]])], 3)}"  # type: ignore
    if not len(column):
        return np.zeros(0, "datetime64[us]" if kind == "dates" else float)
    raise BayesGLMError(f"The column '{name}' held {kind} when the model was fitted, but now holds {found}.")


def to_pandas(column: Column) -> Any:
    if not isinstance(column, Labels):
        return column
    factor = pd.Categorical.from_codes(column.codes, pd.Index(list(column.levels)), ordered=column.ordered)
    return factor if column.declared else np.asarray(factor, dtype=object)
