"""Responses that are censored or truncated: Surv(), censored(), interval() and truncated()."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family, Observations
from bayesglm.families.limited import limited
from bayesglm.numerics import Array

MAX_TIMES = 2000
"""Of the distinct event times that a partition reports."""


@dataclass(frozen=True)
class Limits:
    """As the user wrote them. Each value is exact, or lies between `low` and `high`."""

    low: Array
    high: Array
    seen: tuple[Array, Array] | None = None
    """Between which values a row could have been seen at all."""
    inclusive: bool = False
    """Whether the lower ends belong to their ranges."""
    truncated: bool = False
    """Whether the response is defined by `seen`, rather than only found late."""


def _refuse(invalid: Array, problem: str, advice: str) -> None:
    if count := int(np.count_nonzero(invalid)):
        raise ValueError(f"{problem} in {count:,} of the rows. {advice}")


def _surv(time: Array, time2: Array | None = None, event: Array | None = None) -> Limits:
    start, stop = (time, time2) if time2 is not None and event is not None else (None, time)
    event = event if event is not None else time2 if time2 is not None else np.ones(1)
    if not np.isin(codes := np.unique(event), (0, 1)).all():
        advice = "Write it as a comparison, such as status == 2 if 2 is the event."
        raise ValueError(
            f"the event holds {listing(f'{code:g}' for code in codes[:4])}, but must be 1 or True for an event, and 0 "
            f"or False for a censored row. {advice}"
        )
    _refuse(~np.isfinite(stop), "the time is not a finite number", "Correct those rows.")
    if start is None:
        return Limits(stop, np.where(event, stop, np.inf))
    _refuse(~(start < stop), "the stop is not after the start", "The order is Surv(start, stop, event).")
    return Limits(stop, np.where(event, stop, np.inf), (start, np.array(np.inf)))


def _checked_limits(y: Array, lower: Array | None, upper: Array | None) -> tuple[Array, Array]:
    if lower is None and upper is None:
        raise ValueError("it needs lower=, upper= or both.")
    ends = np.asarray(-np.inf if lower is None else lower), np.asarray(np.inf if upper is None else upper)
    _refuse(~np.isfinite(y), "the value is not a finite number", "Correct those rows.")
    _refuse(~(ends[0] < ends[1]) & np.isfinite(y), "lower is not below upper", "Swap them, or correct those rows.")
    return ends


def _censored(y: Array, lower: Array | None = None, upper: Array | None = None) -> Limits:
    lower, upper = _checked_limits(y, lower, upper)
    y = np.clip(y, lower, upper)
    return Limits(np.where(y == lower, -np.inf, y), np.where(y == upper, np.inf, y), inclusive=True)


def _interval(low: Array, high: Array) -> Limits:
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    _refuse(low > high, "the ends are reversed", "The order is interval(low, high).")
    return Limits(low, high)


def _truncated(y: Array, lower: Array | None = None, upper: Array | None = None) -> Limits:
    lower, upper = _checked_limits(y, lower, upper)
    advice = "Leave those rows out, or use censored() if values beyond a limit were recorded."
    _refuse((y < lower) | (y > upper), "the value lies outside its truncation", advice)
    return Limits(y, y, (lower, upper), inclusive=True, truncated=True)


RESPONSE_FORMS: dict[str, Callable[..., Limits]] = {
    "Surv": _surv,
    "censored": _censored,
    "interval": _interval,
    "truncated": _truncated,
}


def as_range(family: Family, low: Array, high: Array, *, inclusive: bool) -> Array:
    """(2, rows), as (low, high]. A low end that excludes nothing is −∞."""
    if family.discrete:
        low, high = np.ceil(low) - 1 if inclusive else np.floor(low), np.floor(high)
    is_open = (
        low <= family.least
        if family.support == "positive" or (inclusive and not family.discrete)
        else low < family.least
    )
    return np.stack(
        np.broadcast_arrays(np.where(is_open, -np.inf, low), np.where(high < family.greatest, high, np.inf))
    )


def observe_within(
    family: Family, response: str, given: Limits, weights: Array | None, frequency: Array | None
) -> Observations:
    """A censored row's `y` is a value in or beside its range, from which searches and default priors take a scale."""
    low, high = np.broadcast_arrays(given.low, given.high)
    if given.inclusive:
        high = np.where(low == family.greatest, low, high)
    elif (beyond := (low >= family.greatest) & (low < high)).any():
        raise BayesGLMError(
            f"'{response}' lies above {family.greatest:g}, the most that the {family.name} family allows, in "
            f"{beyond.sum():,} of the rows. Correct them."
        )
    exact, censoring, y = low == high, None, high
    if not given.truncated:
        censoring = np.where(exact, high, as_range(family, low, high, inclusive=given.inclusive))
        if family.discrete and (empty := ~exact & (censoring[0] == censoring[1])).any():
            raise BayesGLMError(f"'{response}' holds no whole number in {empty.sum():,} of the rows. Correct them.")
        middle = censoring[1] if family.discrete else censoring.mean(axis=0)
        y = np.where(
            np.isinf(high),
            np.ceil(low) if family.discrete else low,
            np.where(np.isinf(middle), np.where(np.isinf(censoring[1]), low, high), middle),
        )
        y = np.where(exact, high, y)
        if (silent := np.isinf(censoring).all(axis=0) & ~(np.isfinite(low) & (low < family.least))).any():
            y = np.where(silent, 1.0 if silent.all() else y[~silent].min(), y)
    observed = replace(family.observe(response, y, weights, frequency), censoring=censoring)
    if given.seen is None:
        return observed
    return replace(
        observed, truncation=as_range(family, *given.seen, inclusive=given.inclusive).reshape(2, -1) + np.zeros(len(y))
    )


@dataclass(frozen=True)
class Census:
    """What one partition's limits say of the whole response."""

    censored: int
    open_above: int
    open_below: int
    greatest: float
    times: Array
    """Distinct values at which, or by which, an event happened."""
    entry: float
    truncated: bool
    shared: tuple[Array, Array] | None
    """The truncation, if it is written as numbers."""

    @staticmethod
    def of(given: Limits) -> Census:
        low, high = np.broadcast_arrays(given.low, given.high)
        times = np.unique(high[np.isfinite(high)])
        return Census(
            int((low != high).sum()),
            int(np.isinf(high).sum()),
            int(np.isinf(low).sum()),
            float(max(low.max(), times.max(initial=-np.inf))),
            times[np.linspace(0, len(times) - 1, min(len(times), MAX_TIMES)).round().astype(int)],
            -np.inf if given.seen is None else float(np.min(given.seen[0])),
            given.truncated,
            given.seen if given.truncated and given.seen and not any(map(np.ndim, given.seen)) else None,
        )


def with_limits(family: Family, response: str, parts: Sequence[Census], rows: int) -> Family:
    if family.support in ("binary", "classes") or family.has_trials:
        raise BayesGLMError(
            f"'{response}' is censored or truncated, which needs a family of numbers, not {family.name}. For times, "
            "use family='weibull', 'lognormal' or 'cox'."
        )
    open_above, first = sum(part.open_above for part in parts), parts[0]
    if rows in (open_above, sum(part.open_below for part in parts)):
        raise BayesGLMError(
            f"'{response}' has no events: all {rows:,} rows are censored on the same side, which leaves nothing to "
            "estimate from. An event is 1 or True, and a limit censors the values at or beyond it."
        )
    times = np.unique(np.concatenate([part.times for part in parts]))
    return limited(
        family.with_events(response, times, min(part.entry for part in parts), truncated=first.truncated),
        censored_rows=sum(part.censored for part in parts),
        follow_up=max(part.greatest for part in parts) if open_above else None,
        truncated=first.truncated,
        bounds=first.shared and tuple(as_range(family, *first.shared, inclusive=True).tolist()),
    )
