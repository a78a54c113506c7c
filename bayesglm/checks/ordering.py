"""Which columns of the user's table give its rows their order: a time, and a group or series."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.numerics import Array

TIME_WORDS = re.compile(
    r"time|date|year|quarter|month|week|day|hour|minute|period|wave|visit|occasion|(?<![a-z])(t|yr|age)(?![a-z])",
    re.IGNORECASE,
)
ALPHA = 0.01
MIN_GROUPS = 3


@dataclass(frozen=True)
class Ordering:
    time: str | None
    series: str | None
    """Within whose levels the time rises, or else whose rows lie together."""
    group: str | None
    """Whose levels have residuals of their own."""
    serial: bool
    """Whether neighbours are alike, or opposite, even within a group."""


def ordering(head: pd.DataFrame, residuals: Array, *, whole: bool) -> Ordering:
    """`whole` is whether these are all the rows. If not, a column of one value may be the first of many series."""
    usable = [name for name in head if isinstance(name, str) and "`" not in name and head.columns.is_unique]
    columns = {name: head[name] for name in usable if head[name].notna().all()}
    runs = {name: codes for name, column in columns.items() if (codes := _runs(column)) is not None}
    times = {name: values for name, column in columns.items() if (values := _as_time(name, column)) is not None}
    ranked = sorted(times, key=lambda name: (columns[name].dtype.kind != "M", not TIME_WORDS.search(name)))
    p_values = {name: _between(residuals, codes) for name, codes in runs.items() if codes[-1] + 1 >= MIN_GROUPS}
    group = min((name for name in p_values if p_values[name] < ALPHA), key=p_values.__getitem__, default=None)
    serial = group is None or _within(residuals, runs[group])[1] < ALPHA
    for time in ranked:
        rises = np.diff(times[time]) > 0
        if rises.all():
            single = [name for name, codes in runs.items() if not codes[-1] and columns[name].dtype.kind != "f"]
            return Ordering(time, None if whole else next(iter(single), None), None if serial else group, serial)
        within = [name for name, codes in runs.items() if rises[np.diff(codes) == 0].all()]
        if series := min(within, key=lambda name: runs[name][-1], default=None):
            lasting = series in p_values and _outlasts_a_series(residuals, runs[series])
            return Ordering(time, series, (series if lasting else None) if serial else group, serial)
    lasting = group is not None and (not serial or _outlasts_a_series(residuals, runs[group]))
    return Ordering(None, group if lasting else None, group if lasting else None, serial)


def _runs(column: pd.Series) -> Array | None:
    """Each row's level, if the rows of every level lie together, two or more on average."""
    if column.dtype.kind == "f" and (column % 1 != 0).any():
        return None
    codes = pd.factorize(column.astype(str))[0]
    return codes if (np.diff(codes) >= 0).all() and 2 * codes[-1] < len(codes) else None


def _as_time(name: str, column: pd.Series) -> Array | None:
    """Dates, whole numbers, or any numbers that are named as a time."""
    if column.dtype.kind == "M":
        return (column - column.iloc[0]).dt.total_seconds().to_numpy(float)
    if column.dtype.kind not in "iuf":
        return None
    values = column.to_numpy(float)
    return values if np.isfinite(values).all() and (TIME_WORDS.search(name) or not (values % 1).any()) else None


def _means(residuals: Array, codes: Array) -> Array:
    return np.bincount(codes, residuals) / np.bincount(codes)


def _between(residuals: Array, codes: Array) -> float:
    """The p-value of a one-way analysis of variance."""
    means, levels = _means(residuals, codes)[codes], codes[-1] + 1
    ratio = means.var() / (levels - 1) / max((residuals - means).var() / (len(codes) - levels), 1e-300)
    return float(special.fdtrc(levels - 1, len(codes) - levels, ratio))


def _within(residuals: Array, codes: Array) -> tuple[float, float]:
    """The correlation of neighbours about their group's mean, by von Neumann's ratio, and a rough p-value."""
    steps, pairs = np.diff(residuals)[np.diff(codes) == 0], len(codes) - codes[-1] - 1
    squares = ((residuals - _means(residuals, codes)[codes]) ** 2).sum()
    correlation = 1 - steps @ steps / max(2 * squares, 1e-300)
    return correlation, float(2 * special.ndtr(-abs(correlation) * np.sqrt(pairs)))


def _outlasts_a_series(residuals: Array, codes: Array) -> bool:
    """Whether the groups' means vary over twice as much as their serial correlation alone would make them."""
    length, means = len(codes) / (codes[-1] + 1), _means(residuals, codes)
    seen = _within(residuals, codes)[0]
    rho = np.clip(seen + 2 * max(seen, 0) / length, -0.9, 0.95)  # taking out the means hides some of it
    return bool(means.var() > 2 * (residuals - means[codes]).var() * (1 + rho) / (1 - rho) / length)
