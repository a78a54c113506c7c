"""The model's survival curves, beside those of the responses alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesglm.errors import BayesGLMError
from bayesglm.families import Observations
from bayesglm.numerics import Array, scaled
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import captioned, colour, label, legend_above, percent, setting
from bayesglm.results.cases import subset
from bayesglm.results.kaplan_meier import empirical_survival, ends_of, is_right_censored
from bayesglm.results.result import Result
from bayesglm.results.survival import Curve, Strata, follow_up_of, time_grid
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.targets import Scope
from bayesglm.runtime import numerical_work

MAX_TICKS = 300
"""Censored rows beyond this many would hide their curve."""


def plot_survival(result: Result, scope: Scope, at: Mapping[str, Any] | None, prob: float) -> Figure:
    ends = tail_probabilities(prob)
    with numerical_work():
        strata = Strata.of(result, scope, at)
        if (count := len(strata.target.subgroups) * strata.at.count) > len(COLOURS):
            raise BayesGLMError(
                f"This plot has room for {len(COLOURS)} curves, not {count:,}. Cut a number into bands."
            )
        responses = None if at else _responses(result, scope, strata)
        if (end := follow_up_of(result) if responses is None else responses.y.max()) is None:
            raise BayesGLMError("This fit was saved without its rows. Pass rows that have their times, as data=.")
        grid, (figure, (panel,)), entries = time_grid(result, end), new_figure(size=(6.8, 4.6)), []
        for k, (key, subgroup, curve) in enumerate(strata.curves(result, grid)):
            _draw_curve(panel, grid, curve, ends, colour(k))
            entries.append(
                (Line2D([], [], color=colour(k)), ", ".join(map(setting, strata.names, key, strict=True)) or "Model")
            )
            if responses is not None:
                _draw_steps(
                    panel, responses.take(subgroup.rows), subgroup.shares, 0, colour(k) if count > 1 else "black"
                )
    panel.set(xlabel=label("Time"), ylabel="Share surviving", xlim=(0, end))
    return _finished(figure, entries, responses, prob, strata.description)


def plot_censored_check(result: Result, data: Any, prob: float) -> Figure:
    """For any censored response, whose values would mislead in a histogram."""
    rows = result.rows(data, response=True).rows
    observed = rows.encoded.observed
    counts = scaled(np.ones(rows.count), result.family.repeats(observed))
    rows, observed, shares = (
        subset(rows, used := np.flatnonzero(counts)),
        observed.take(used),
        counts[used] / counts.sum(),
    )
    limits = ends_of(observed)[np.isfinite(ends_of(observed))]
    grid = np.unique([*np.linspace(limits.min(), limits.max(), 60), *np.quantile(limits, np.linspace(0, 1, 30))])
    grid = np.unique(np.floor(grid)) if result.family.discrete else grid
    figure, (panel,) = new_figure()
    with numerical_work():
        curve = Curve.of(result, rows, shares, grid)
        _draw_curve(panel, grid, curve, tail_probabilities(prob), COLOURS[0], steps=result.family.discrete)
        _draw_steps(panel, observed, shares, grid[0], "black")
    panel.set(xlabel=label(result.model.schema.response, 60), ylabel="Share of rows above")
    return _finished(figure, [(Line2D([], [], color=COLOURS[0]), "Model")], observed, prob, "")


def _responses(result: Result, scope: Scope, strata: Strata) -> Observations | None:
    """Of the rows that are averaged over, if all of them have one."""
    schema, new = result.model.schema, strata.target.new
    if not set(schema.columns_of([schema.formula.response])) <= set(new.table.columns):
        return None
    rows = result.rows(scope.new, response=True, groups=strata.target.groups).rows
    return rows.encoded.observed if rows.count == new.rows.count else None


def _draw_curve(panel: Any, grid: Array, curve: Curve, ends: Array, shade: str, *, steps: bool = False) -> None:
    panel.fill_between(grid, *curve.band(ends), color=shade, alpha=0.22, linewidth=0, step="post" if steps else None)
    panel.plot(grid, curve.centre, color=shade, drawstyle="steps-post" if steps else "default")


def _draw_steps(panel: Any, observed: Observations, weights: Array, origin: float, shade: str) -> None:
    (times, shares), (low, high) = empirical_survival(observed, weights), ends_of(observed)
    heights, last = np.append(1, shares), max(low.max(), times.max(initial=origin))
    panel.step([origin, *times, last], [*heights, heights[-1]], where="post", color=shade, linewidth=0.9)
    if len(marks := np.unique(low[np.isinf(high)])) <= MAX_TICKS:
        panel.plot(marks, heights[np.searchsorted(times, marks, "right")], "|", color=shade, markersize=5, mew=0.8)


def _finished(figure: Figure, entries: list[Any], responses: Observations | None, prob: float, note: str) -> Figure:
    entries = [*entries, (Patch(color=DATA_COLOUR, alpha=0.22, linewidth=0), f"{percent(prob)} band")]
    if responses is not None:
        name = "Kaplan-Meier" if is_right_censored(responses) else "Turnbull's estimate"
        entries.append((Line2D([], [], color="black", linewidth=0.9), f"{name} (steps)"))
    figure.axes[0].set_ylim(0, 1.02)
    handles, names = zip(*entries, strict=True)
    legend_above(figure, handles, names)
    ticked = any(line.get_marker() == "|" and np.size(line.get_xdata()) for line in figure.axes[0].lines)
    return captioned(figure, note, "Ticks mark censored rows." * ticked)
