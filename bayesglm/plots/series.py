"""Each series of a model with `ar1`, its predictions one step ahead, and its forecast."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesglm.data.columns import spelling
from bayesglm.design.schema import Schema
from bayesglm.design.timeline import Timeline
from bayesglm.errors import BayesGLMError, listing, require_count, suggestion
from bayesglm.formula.special import SerialTerm
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import captioned, date_ticks, label, legend_above, panel_grid, percent, setting
from bayesglm.results import prediction
from bayesglm.results.result import Result

MAX_PANELS = 12
MAX_STEPS = 10_000
RECENT_ROWS, HORIZONS = 200, 5
"""A forecast is drawn after so many rows, or so many times its own length if that is more."""
MAX_ROWS = 2000
FITTED, FORECAST = COLOURS[:2]


def plot_forecast(result: Result, new: Any, series: Any, prob: float) -> Figure:
    schema, family = result.model.schema, result.family
    timeline, term = schema.timeline, schema.formula.serial
    if timeline is None or term is None:
        raise BayesGLMError("plot_forecast needs a series. Add ar1(time) to the formula, or use plot_fit.")
    if len(family.levels) > 2:
        raise BayesGLMError(f"plot_forecast draws one number at each time, but '{schema.response}' has classes.")
    result.training("plot_forecast")
    known = result.rows(None, response=True)
    past = _placed(timeline, known.rows.encoded.values[term.name])
    observed = known.rows.encoded.observed
    past["y"] = np.where(observed.exact, observed.y, np.nan)
    chosen, note = _chosen(timeline, term, series)
    if isinstance(new, Integral):
        last = past[past["code"].isin(chosen)].sort_values("time").groupby("code").tail(1)
        new = _continued(schema, timeline, term, known.table, last.index, require_count("new", new))
    future = past[:0] if new is None else _predicted(result, timeline, term, new, prob)
    if series is None and len(future):
        chosen, note = _forecast_series(timeline, future)

    length = max(RECENT_ROWS, HORIZONS * future.groupby("code").size().max()) if len(future) else MAX_ROWS
    shown = past[past["code"].isin(chosen)].sort_values("time").groupby("code").tail(length)
    cut = len(shown) < past["code"].isin(chosen).sum()
    shown = shown.assign(mean=_predictive(result, known.table.iloc[shown.index]).mean().to_numpy())

    size = (7.0, 3.4) if len(chosen) == 1 else (3.6, 2.3)
    figure, panels = new_figure(*panel_grid(len(chosen), 3, size), sharex=True, sharey=True)
    for panel, code in zip(panels, chosen, strict=False):
        _draw(panel, shown[shown["code"] == code], future[future["code"] == code].sort_values("time"))
        panel.set(xlabel=label(term.time.name, 36), ylabel=label(schema.response, 30))
        panel.label_outer()
        if term.by:
            panel.set_title(label(setting(term.by.name, timeline.series[code]), 36), fontsize=9)
        if timeline.calendar:
            date_ticks(panel.xaxis)
    for panel in panels[len(chosen) :]:
        panel.set_visible(False)
    entries: dict[str, Any] = {
        "Observed": Line2D([], [], color=DATA_COLOUR, marker=".", linestyle=""),
        "Fitted" if timeline.latent else "Predicted one step ahead": Line2D([], [], color=FITTED),
    }
    if len(future):
        entries["Forecast"] = Line2D([], [], color=FORECAST)
        what = "the mean" if _is_share(result) else "a new response"
        entries[f"{percent(prob)} band for {what}"] = Patch(color=FORECAST, alpha=0.25, linewidth=0)
    legend_above(figure, list(entries.values()), list(entries))
    censored = "Censored responses are not drawn." * bool(family.censored_rows)
    return captioned(figure, note, f"The last {length:,} rows of a series are drawn." * bool(cut), censored)


def _placed(timeline: Timeline, moments: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"code": moments.real.astype(int), "time": timeline.times(moments)})


def _is_share(result: Result) -> bool:
    """Or a rate. Its spread depends on trials that the future may not give."""
    return bool(result.family.levels) or result.family.has_trials


def _predictive(result: Result, rows: Any) -> Any:
    return prediction.predictive(result, rows, 1 if result.family.has_trials else None, None, True, "response")


def _predicted(result: Result, timeline: Timeline, term: SerialTerm, new: Any, prob: float) -> pd.DataFrame:
    rows, predictive = result.rows(new), _predictive(result, new)
    band = (predictive.mean_interval if _is_share(result) else predictive.interval)(prob)
    found = band.assign(mean=predictive.mean().to_numpy())
    found = found if rows.frame.kept is None else found.iloc[rows.frame.kept]
    return _placed(timeline, rows.rows.encoded.values[term.name]).join(found.reset_index(drop=True))


def _chosen(timeline: Timeline, term: SerialTerm, series: Any) -> tuple[list[int], str]:
    count = max(len(timeline.series), 1)
    if series is None:
        note = f"The first {MAX_PANELS} of {count:,} series. Choose others with series=."
        return list(range(min(count, MAX_PANELS))), note * (count > MAX_PANELS)
    if term.by is None:
        raise BayesGLMError(f"'{term.name}' is a single series, so series= has none to choose among.")
    known = [spelling(each) for each in timeline.series]
    wanted = list(dict.fromkeys(map(spelling, series if pd.api.types.is_list_like(series) else [series])))
    for name in wanted:
        if name not in known:
            raise BayesGLMError(f"'{name}' is not a series of '{term.by.name}'. {suggestion(name, known)}")
    if not 0 < len(wanted) <= MAX_PANELS:
        raise BayesGLMError(f"This plot takes from 1 to {MAX_PANELS} series, not {len(wanted):,}.")
    return [known.index(name) for name in wanted], ""


def _forecast_series(timeline: Timeline, future: pd.DataFrame) -> tuple[list[int], str]:
    codes, count = np.unique(future["code"]).tolist(), max(len(timeline.series), 1)
    if codes[-1] >= count:
        raise BayesGLMError("Some new rows are of a series that the fit has not seen. Use predictive() for those.")
    note = f"{min(len(codes), MAX_PANELS)} of {count:,} series. Choose others with series=."
    return codes[:MAX_PANELS], note * (count > min(len(codes), MAX_PANELS))


def _continued(
    schema: Schema, timeline: Timeline, term: SerialTerm, table: pd.DataFrame, ends: pd.Index, steps: int
) -> pd.DataFrame:
    """The series' `ends` at their next times. Only a column that never changes within a series is known then."""
    time, last = term.time.variables[0], table.iloc[ends]
    within = table.groupby(list(term.by.variables) if term.by else np.zeros(len(table)), observed=True)
    others = [name for name in schema.predictors if name != time or term.time.node is not None]
    if varying := [name for name in others if within[name].nunique().max() > 1]:
        raise BayesGLMError(f"A forecast needs the future values of {listing(varying)}. Pass its rows as a table.")
    if steps > MAX_STEPS:
        raise BayesGLMError(f"A forecast of {steps:,} steps is past the limit of {MAX_STEPS:,}.")
    one: Any = timeline.step
    if timeline.calendar == "days":
        one = pd.Timedelta(days=one).round("us")
    elif timeline.calendar:
        one = pd.offsets.MonthEnd(round(one)) if last[time].dt.is_month_end.all() else pd.DateOffset(months=round(one))
    future = last.iloc[np.repeat(np.arange(len(last)), steps)].reset_index(drop=True)
    return future.assign(**{time: [start + k * one for start in last[time] for k in range(1, steps + 1)]})


def _draw(panel: Any, past: pd.DataFrame, future: pd.DataFrame) -> None:
    panel.plot(past["time"], past["y"], ".", color=DATA_COLOUR, markersize=4 if len(past) < 500 else 2)
    panel.plot(past["time"], past["mean"], color=FITTED, linewidth=0.9)
    if len(future) == 1:
        panel.vlines(future["time"], future["lower"], future["upper"], FORECAST, alpha=0.25, linewidth=6)
    elif len(future):
        panel.fill_between(future["time"], future["lower"], future["upper"], color=FORECAST, alpha=0.25, linewidth=0)
    if len(future):
        panel.plot(future["time"], future["mean"], color=FORECAST, marker="." * (len(future) == 1))
