"""Averages and effects, with their intervals."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesglm.data.columns import spelling
from bayesglm.errors import BayesGLMError, listing
from bayesglm.plots.canvas import COLOURS, new_figure
from bayesglm.plots.decoration import (
    FAINT,
    captioned,
    colour,
    label,
    legend_above,
    panel_grid,
    percent,
    plain_log_ticks,
    setting,
)
from bayesglm.results.answers import Answer

MIN_CURVE_POINTS = 8
"""Fewer values of a number are drawn as levels are."""
MAX_ROWS = 120
MAX_PANELS = 12


def plot_answer(answer: Answer, prob: float, *, of_effects: bool) -> Figure:
    """The keys of the table's index become, in turn, an axis, the colours and the panels."""
    table = answer.table(prob)
    centre = table.iloc[:, 0].to_numpy()
    if is_median := answer.is_ratio and "mean" in table:
        centre = np.exp(np.nanmedian(answer.values, axis=0))
    points = pd.DataFrame({"centre": centre, "lower": table["lower"].to_numpy(), "upper": table["upper"].to_numpy()})
    keys = [pd.Series(table.index.get_level_values(k), name=name) for k, name in enumerate(table.index.names)]
    varying = [key for key in keys if key.nunique() > 1] or keys[:1]
    axis = next((key for key in varying if _is_continuous(key)), None)
    is_curve, axis = axis is not None, varying[0] if axis is None else axis
    others = [key for key in varying if key is not axis]
    hue = others.pop() if others and others[-1].nunique() <= len(COLOURS) else None
    parts = list(points.groupby(others, sort=False)) if others else [((), points)]
    if len(parts) > MAX_PANELS or (not is_curve and axis.nunique() > MAX_ROWS):
        raise BayesGLMError(
            f"This plot has room for {MAX_ROWS} rows in {MAX_PANELS} panels, but the values of "
            f"{listing(key.name or 'the effects' for key in varying)} make {len(table):,} estimates. Ask for fewer."
        )
    shades = [None] if hue is None else hue.unique().tolist()
    height = 3.6 if is_curve else max(axis.nunique() * (0.1 + 0.11 * len(shades)) + 1.5, 2.4)
    size = (6.4 if len(parts) == 1 else 3.4, height)
    figure, panels = new_figure(*panel_grid(len(parts), 3, size), sharex=True, sharey=True)
    what = (
        f"{answer.title} ({keys[0][0]})" if of_effects and not any(key is keys[0] for key in varying) else answer.title
    )
    for panel, (values, part) in zip(panels, parts, strict=False):
        for place, shade in enumerate(shades):
            rows = part if hue is None else part[hue[part.index] == shade]
            if is_curve:
                _draw_curve(panel, axis[rows.index], rows, colour(place))
            else:
                _draw_ranges(panel, axis, rows, colour(place), (place - (len(shades) - 1) / 2) * 0.6 / len(shades))
        panel.set_title(label(", ".join(map(_named, others, values, strict=True)), 36), fontsize=10)
        _label_axes(panel, axis, label(what, 45 if is_curve else int(11 * size[0])), is_curve)
        if of_effects:
            (panel.axhline if is_curve else panel.axvline)(answer.is_ratio, color=FAINT, lw=0.8, ls="--", zorder=0)
    for panel in panels[len(parts) :]:
        panel.set_visible(False)
    if answer.is_ratio:
        plain_log_ticks(panels[0], "y" if is_curve else "x")
    if hue is not None:
        handles = [Line2D([], [], color=colour(k), marker="" if is_curve else "o") for k in range(len(shades))]
        legend_above(figure, handles, list(map(spelling, shades)), hue.name)
    kind = "Posterior medians" if is_median else "Posterior means" if "mean" in table else "Estimates"
    return captioned(figure, f"{kind}, with {percent(prob)} intervals.", answer.note)


def _is_continuous(key: pd.Series) -> bool:
    return key.nunique() >= MIN_CURVE_POINTS and all(isinstance(v, Real | pd.Timestamp) for v in key.unique())


def _named(key: pd.Series, value: Any) -> str:
    return setting(str(key.name), value) if key.name else str(value)


def _draw_curve(panel: Any, x: pd.Series, rows: pd.DataFrame, shade: str) -> None:
    x = x.sort_values()
    rows = rows.loc[x.index]
    panel.fill_between(x, rows["lower"], rows["upper"], color=shade, alpha=0.2, linewidth=0)
    panel.plot(x, rows["centre"], color=shade)


def _draw_ranges(panel: Any, axis: pd.Series, rows: pd.DataFrame, shade: str, dodge: float) -> None:
    heights = pd.Index(axis.unique()).get_indexer(pd.Index(axis[rows.index])) + dodge
    panel.hlines(heights, rows["lower"], rows["upper"], shade, linewidth=1.5)
    panel.plot(rows["centre"], heights, "o", color=shade, markersize=5)


def _label_axes(panel: Any, axis: pd.Series, what: str, is_curve: bool) -> None:
    name, leftmost = label(axis.name or ""), panel.get_subplotspec().is_first_col()
    panel.tick_params(labelbottom=True)
    if is_curve:
        panel.set(xlabel=name, ylabel=what * leftmost)
        if axis.dtype.kind == "M":
            panel.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
        return
    levels = axis.unique().tolist()
    panel.set_yticks(range(len(levels)), [label(spelling(level), 40) for level in levels])
    panel.set(xlabel=what, ylabel=name * leftmost, ylim=(len(levels) - 0.4, -0.6))
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="y", color="#eeeeee")
    panel.set_axisbelow(True)
