"""Where rows lie in the series of `ar1(time, by=g)`, and which known rows they lie between.

A moment is a complex number: its series' code, plus i times its time. NumPy sorts those by series, and then by time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import as_labels, as_numbers, kind_of, spelling
from bayesglm.design.spellings import as_known
from bayesglm.errors import BayesGLMError
from bayesglm.formula.expression import Evaluator
from bayesglm.formula.functions import Columns
from bayesglm.formula.special import SerialTerm
from bayesglm.numerics import Array

MIN_LINKS = 3
MIN_STEP = 0.01
"""The correlation over more than a hundred steps is too small to read."""
MICROSECONDS = 86_400e6
AT_LIMIT, UNKNOWN_H = 2.0, 3.0
"""An h this large, with so large a standard error, is on its way to the end of the correlation's range."""
NO_CORRELATION = -40.0
"""An h that gives exactly zero, between uneven times."""
MIN_SHORTEST_SHARE = 0.1
"""Of the gaps. If the shortest is rarer, the data hardly tell its correlation's sign."""


@dataclass(frozen=True)
class Timeline:
    """Algorithms hold the correlation over one `step` as h, on the whole line, and its prior is uniform."""

    series: tuple[Any, ...]
    calendar: str
    """What times count: "days" or "months" for dates, and otherwise nothing."""
    step: float
    signed: bool
    """Whether every gap is a whole number of steps, as a negative correlation needs."""
    levels: Array | None = None
    """(2, levels): the series and time of each value of a latent series. Correlated errors need none."""
    normal: bool = True
    """Whether the innovations are. Otherwise a value has no simple distribution given a later one."""

    @property
    def latent(self) -> bool:
        return self.levels is not None

    @cached_property
    def points(self) -> Array:
        assert self.levels is not None
        return self.levels[0] + 1j * self.levels[1]

    @property
    def unit(self) -> float:
        """The time that `rho` is for. Evenly spaced dates have no other than their own step."""
        own = (self.calendar and (self.signed or self.step < 1)) or self.step < MIN_STEP
        return self.step if own else 1.0

    def in_words(self, span: float, time: str) -> str:
        if not self.calendar:
            return f"{span:g} of {time}" if span != 1 else f"one unit of {time}"
        units = {self.calendar[:-1]: 1, "hour": 24, "minute": 1440}
        name = next((name for name, many in units.items() if span * many > 0.99999), "second")
        count = span * units.get(name, 86_400)
        return f"one {name}" if f"{count:.4g}" == "1" else f"{count:.4g} {name}s"

    def correlation(self, h: Any) -> Any:
        return np.tanh(h) if self.signed else (1 + np.tanh(h)) / 2

    @staticmethod
    def at_limit(h: Array, errors: Array) -> bool:
        """For a point estimate's h, and its changes along independent directions of one standard error."""
        return bool(abs(h[0]) > AT_LIMIT and np.linalg.norm(errors) > UNKNOWN_H)

    def unconstrained(self, correlation: Array) -> Array:
        return np.arctanh(correlation if self.signed else 2 * correlation - 1)

    def rho(self, correlation: Any, xp: Any = np) -> Any:
        """In NumPy or PyTensor."""
        return xp.sign(correlation) * xp.abs(correlation) ** (self.unit / self.step)

    def over(self, h: Array, gaps: Array) -> Array:
        """The correlation over each of some gaps, in steps: (..., gaps). An infinite gap has none."""
        r, finite = self.correlation(np.asarray(h))[..., None], np.where(np.isfinite(gaps), gaps, 0)
        return np.abs(r) ** finite * np.where(r < 0, np.cos(np.pi * finite), 1) * np.isfinite(gaps)

    def gaps(self, earlier: Array, later: Array) -> Array:
        """In steps, between moments. It is infinite between series."""
        spans = later.imag - earlier.imag
        if self.calendar == "days":
            spans = (spans * MICROSECONDS).round() / MICROSECONDS
            # A change of the clocks makes a day an hour longer or shorter.
            whole = (self.step > 0.9) & (spans > 0.9) & (np.abs(np.abs(spans - spans.round()) - 1 / 24) < 1e-9)
            spans = np.where(whole, spans.round(), spans)
        steps = spans / self.step
        steps = np.where(np.abs(steps - steps.round()) < 1e-4 * self.signed, steps.round(), steps)
        return np.where(later.real == earlier.real, steps, np.inf)

    def gaps_before(self, moments: Array) -> Array:
        """For sorted moments."""
        return np.append(np.inf, self.gaps(moments[:-1], moments[1:]))

    def moments(self, term: SerialTerm, evaluator: Evaluator) -> Array:
        """Each new series gets a code of its own, after the known ones."""
        time, codes = evaluator.factor(term.time), np.zeros(evaluator.rows)
        if isinstance(time, Columns):
            raise BayesGLMError(f"The time in '{term.name}' must be one column.")
        if term.by is not None:
            labels = as_known(term.by.name, as_labels(evaluator.factor(term.by)), self.series)  # type: ignore[arg-type]
            places = labels.positions_in(self.series)
            codes = np.where(places < 0, len(self.series) + np.arange(len(places)), places)[labels.codes]
        try:
            months = self.calendar == "months"
            return codes + 1j * (
                np.asarray(time, "datetime64[M]").astype(float) if months else as_numbers(term.time.name, time)
            )
        except BayesGLMError as error:
            raise BayesGLMError(f"In '{term.name}': {error}") from None

    def times(self, moments: Array) -> Array:
        """As the data gave them."""
        if self.calendar == "months":
            return moments.imag.astype(np.int64).astype("datetime64[M]")
        if not self.calendar:
            return moments.imag
        return (moments.imag * MICROSECONDS).round().astype(np.int64).astype("datetime64[us]")

    def labels(self, moments: Array) -> tuple[Any, ...]:
        found = self.times(moments)
        times = np.datetime_as_string(found, "auto").tolist() if self.calendar else list(map(spelling, found.tolist()))
        if not self.series:
            return tuple(times)
        return tuple(f"{self.series[int(code)]}:{time}" for code, time in zip(moments.real, times, strict=True))

    @staticmethod
    def of(term: SerialTerm, evaluator: Evaluator, *, latent: bool) -> Timeline:
        series = tuple(as_labels(evaluator.factor(term.by)).used()) if term.by else ()  # type: ignore[arg-type]
        found = Timeline(series, _calendar(evaluator.factor(term.time)), 1.0, signed=False)
        moments = np.sort(found.moments(term, evaluator))
        gaps = found.gaps_before(moments)
        if not gaps.all():
            advice = "Keep one row for each time" + ("." if term.by else ", or name the series with by=.")
            raise BayesGLMError(f"'{term.name}' has the time {found.labels(moments[gaps == 0][:1])[0]} twice. {advice}")
        if len(gaps := gaps[np.isfinite(gaps)]) < MIN_LINKS:
            raise BayesGLMError(f"'{term.name}' has too few rows that follow another in their series to correlate.")
        multiples = gaps / gaps.min()
        signed = np.abs(multiples - multiples.round()).max() < 1e-5 and (multiples < 1.5).mean() >= MIN_SHORTEST_SHARE
        step = float(f"{gaps.min() if signed else np.median(gaps):.10g}")
        levels = np.array([moments.real, moments.imag]) if latent else None
        return replace(found, step=step, signed=bool(signed), levels=levels)


def _calendar(time: Any) -> str:
    """Dates that are whole months apart count in months, whatever those months' lengths."""
    if not isinstance(time, np.ndarray) or kind_of(time) != "dates":
        return ""
    dates = pd.DatetimeIndex(time)
    return "months" if dates.is_normalized and (dates.is_month_end.all() or dates.day.nunique() == 1) else "days"
