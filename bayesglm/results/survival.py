"""Survival curves averaged over rows, with their medians and restricted means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Observations
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.results.answers import keyed_index
from bayesglm.results.at import At
from bayesglm.results.cases import span, subset
from bayesglm.results.mixture import average_valid
from bayesglm.results.page import Displayed, Page
from bayesglm.results.predictors import Predictors
from bayesglm.results.result import Result
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.targets import Scope, Subgroup, Target, target_of
from bayesglm.results.uncertainty import evenly, source, uncertain_parameters
from bayesglm.runtime import Progress, numerical_work

MAX_DRAWS, MAX_ROWS, MAX_CURVES = 1000, 256, 200
GRID_POINTS = 50


@dataclass(frozen=True, repr=False, eq=False)
class Survival(Displayed):
    """Each table has an `estimate`, which for a posterior is that of its mean curve, with `lower` and `upper`.

    Attributes
    ----------
    curves
        P(T > time), with a row for each curve and time.
    median
        The time by which half have had the event. It is NaN where that lies beyond the follow-up.
    restricted_mean
        The mean time without the event up to `horizon`, which is the area under the curve.

    Examples
    --------
    >>> medians = trial.survival(by="treatment").median
    """

    curves: pd.DataFrame
    median: pd.DataFrame
    restricted_mean: pd.DataFrame
    horizon: float
    response: str
    notes: list[str]

    def page(self) -> Page:
        tables = {
            "Share surviving": self.curves,
            "Median time": self.median,
            f"Mean time up to {self.horizon:g}": self.restricted_mean,
        }
        flat = {title: table.set_axis(_labels(table.index)) for title, table in tables.items()}
        return Page(f"Survival: {self.response}", {}, flat, self.notes)


def _labels(index: pd.Index) -> list[str]:
    def setting(name: Any, value: Any) -> str:
        shown = f"{value:g}" if isinstance(value, float) else str(value)
        return shown if name is None else f"{name} = {shown}"

    keys = index if isinstance(index, pd.MultiIndex) else [(key,) for key in index]
    return [", ".join(map(setting, index.names, key, strict=True)) for key in keys]


@dataclass(frozen=True)
class Curve:
    """P(Y > t) on a grid, averaged over some rows."""

    centre: Array
    draws: Array
    """(draws, grid). A point estimate without standard errors has NaN."""

    @staticmethod
    def of(result: Result, rows: EncodedRows, shares: Array, grid: Array) -> Curve:
        """Of many rows, a spread of them gives each draw's distance from the curve at the estimate."""
        draws = evenly(uncertain_parameters(result.model, result.estimate), MAX_DRAWS)
        point = result.estimate.parameters.average()
        centre = near = _averaged(result, point, rows, shares, grid)
        if rows.count > MAX_ROWS:
            order = np.argsort(Predictors(point, rows).collect(lambda _, eta: result.family.main(eta)[0]))
            chosen = order[np.searchsorted(shares[order].cumsum(), (np.arange(MAX_ROWS) + 0.5) / MAX_ROWS)]
            rows, shares = subset(rows, chosen), np.full(MAX_ROWS, 1 / MAX_ROWS)
            near = _averaged(result, point, rows, shares, grid)
        found = np.clip(_averaged(result, draws, rows, shares, grid) + (centre - near), 0, 1)
        pairs = zip(rows.encoded.groups, result.model.schema.groups, strict=True)
        if result.method == "mcmc":
            centre = average_valid(found)[None]
        elif any(term.has_new_levels(members) for members, term in pairs):
            # An unseen group's effect is drawn, so one draw will not do.
            typical = _averaged(result, point.repeated(MAX_DRAWS), rows, shares, grid).mean(axis=0)
            centre = np.clip(typical + (centre - near), 0, 1)
        return Curve(centre[0], found if len(found) > 1 else found * np.nan)

    def band(self, ends: Array) -> Array:
        return _interval(self.draws, ends)


def _averaged(result: Result, parameters: Parameters, rows: EncodedRows, shares: Array, grid: Array) -> Array:
    def total(tile: Block, eta: Array) -> Array:
        below = (result.family.cdf(Observations(np.full(len(tile), t)), eta, parameters.aux) for t in grid)
        return np.stack([each @ shares[span(tile)] for each in below], axis=-1)[..., None]

    return 1 - Predictors(parameters, rows, seed=0).collect(total).sum(axis=-1)


def _interval(draws: Array, ends: Array) -> Array:
    """From the draws that are valid. Infinite ones count."""
    if not (valid := ~np.isnan(draws).any(axis=1)).any():
        return np.full((len(ends), draws.shape[1]), np.nan)
    return np.quantile(draws[valid], ends, axis=0, method="nearest")


def follow_up_of(result: Result) -> float | None:
    """The greatest time seen, unless the fit is uncensored and has no rows."""
    if result.family.follow_up is not None or result.design is None:
        return result.family.follow_up
    return float(max(result.design.rows.without_predictors().map(lambda block: block.observed.y.max(initial=0))))


def time_grid(result: Result, end: float) -> Array:
    """Even, and finer near zero and where the responses lie."""
    parts = [np.linspace(0, end, GRID_POINTS + 1), np.geomspace(end / 1e4, end, GRID_POINTS // 2)]
    if result.design is not None:
        parts.append(np.quantile(result.design.rows.sample(4096).observed.y, np.linspace(0, 1, GRID_POINTS // 2)))
    return np.unique(np.clip(np.concatenate(parts), 0, end))


@dataclass(frozen=True)
class Strata:
    """The sets of rows that each get a curve."""

    target: Target
    at: At

    @staticmethod
    def of(result: Result, scope: Scope, at: Mapping[str, Any] | None) -> Strata:
        family = result.family
        if family.least < 0 or family.discrete or family.truncated:
            raise BayesGLMError(
                "Survival curves are for times from zero on, as in Surv(time, event) with family='weibull', "
                "'lognormal' or 'cox'. predictive(new).cdf() suits any response."
            )
        fixed = At.of(result.model.schema, at, scope.groups)
        target = target_of(result, scope, fixed.first)
        if (count := len(target.subgroups) * fixed.count) > MAX_CURVES:
            raise BayesGLMError(f"by= and at= ask for {count:,} curves, and the limit is {MAX_CURVES}.")
        return Strata(target, fixed)

    @property
    def names(self) -> list[Any]:
        return self.at.index_names(self.target.by)

    @property
    def description(self) -> str:
        return f"P(T > time){self.at}. {self.target.description}"

    def curves(self, result: Result, grid: Array) -> Iterator[tuple[tuple[Any, ...], Subgroup, Curve]]:
        with Progress("Survival curves", len(self.target.subgroups) * self.at.count) as progress:
            for subgroup in self.target.subgroups:
                for values, setting in self.at.combinations().items():
                    rows = subgroup.of(self.target.with_values(setting) if setting else self.target.new.rows)
                    yield (*subgroup.key, *values), subgroup, Curve.of(result, rows, subgroup.shares, grid)
                    progress.advance()


def survival(
    result: Result, scope: Scope, at: Mapping[str, Any] | None, times: Any, horizon: float | None, prob: float
) -> Survival:
    ends = tail_probabilities(prob)
    with numerical_work():
        strata, follow_up = Strata.of(result, scope, at), follow_up_of(result)
        times, horizon = _checked_times(times, follow_up if horizon is None else horizon)
        grid = np.unique([*time_grid(result, max(horizon, follow_up or 0)), *times, horizon])
        seen, within, places = grid <= (follow_up or np.inf), grid <= horizon, np.searchsorted(grid, times)
        curves, medians, areas = (dict[Any, Array]() for _ in range(3))
        for key, _, curve in strata.curves(result, grid):
            table = np.vstack([curve.centre, curve.band(ends)])[:, places].T
            curves |= {(*key, time): row for time, row in zip(times.tolist(), table, strict=True)}
            every = np.vstack([curve.centre, curve.draws])
            for found, values in (
                (medians, _medians(grid[seen], every[:, seen])),
                (areas, np.trapezoid(every[:, within], grid[within])),
            ):
                found[key or ("all",)] = np.append(values[0], _interval(values[1:, None], ends))

    def table_of(rows: dict[Any, Array], names: list[Any]) -> pd.DataFrame:
        table = pd.DataFrame(rows.values(), keyed_index(list(rows), names or [None]), ["estimate", "lower", "upper"])
        return table.replace(np.inf, np.nan)

    median = table_of(medians, strata.names)
    basis = "the posterior" if result.method == "mcmc" else source(result.model, result.estimate)
    notes = [f"{strata.description} lower and upper span {100 * prob:g}% of {basis}."]
    if np.isinf(list(medians.values())).any():
        notes.append(
            f"A blank median, or end of its interval, lies beyond the follow-up, which ends at {grid[seen][-1]:g}."
        )
    if follow_up is not None and grid[-1] > follow_up:
        notes.append(
            f"The follow-up ends at {follow_up:g}. Beyond it the curves rest on the model's tail, not on data."
        )
    response = result.model.schema.response
    return Survival(
        table_of(curves, [*strata.names, "time"]), median, table_of(areas, strata.names), horizon, response, notes
    )


def _checked_times(times: Any, horizon: Any) -> tuple[Array, float]:
    if horizon is None:
        raise BayesGLMError("This fit was saved without its rows, and so does not know their span. Give horizon=.")
    if not isinstance(horizon, Real) or not 0 < float(horizon) < np.inf:
        raise BayesGLMError(f"horizon must be a time above zero, not {horizon!r}.")
    end = float(horizon)
    if times is None:
        unit = 10 ** np.floor(np.log10(end / 4))
        step = unit * max(k for k in (1, 2, 5) if k * unit <= end / 4 * (1 + 1e-9))
        return step * np.arange(1, end // step + 1), end
    given = np.atleast_1d(times)
    if given.ndim > 1 or not given.size or given.dtype.kind not in "fiu" or not ((given >= 0) & (given < np.inf)).all():
        raise BayesGLMError(f"times must be one or more numbers of zero or more, not {times!r:.80}.")
    return given.astype(float), end


def _medians(grid: Array, curves: Array) -> Array:
    """Where each curve crosses a half, or ∞ if it does not."""
    after = np.maximum((curves <= 0.5).argmax(axis=1), 1)
    high, low = (curves[np.arange(len(curves)), after + k] for k in (-1, 0))
    found = grid[after - 1] + np.clip((high - 0.5) / (high - low), 0, 1) * np.diff(grid)[after - 1]
    return np.where(curves[:, -1] > 0.5, np.inf, found)
