"""P(t|x) at a few chosen rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, new_figure
from bayesglm.plots.decoration import captioned, label, legend_above, percent, setting
from bayesglm.results.predictive import Predictive

POINTS = 160
TAIL = 0.002


def plot_predictive(predictive: Predictive, schema: Schema, prob: float) -> Figure:
    if not 0 < len(predictive) <= len(COLOURS):
        raise BayesGLMError(
            f"plot_predictive draws from 1 to {len(COLOURS)} rows, not {len(predictive):,}. "
            "Choose a few, or see them all with plot_fit()."
        )
    if predictive._new.frame.kept is not None:
        raise BayesGLMError("A row to plot has a missing value. Fill it in, or leave that row out.")
    family = predictive._mixture.family
    by_class = family.support == "classes" or predictive._mixture.of_labels
    names = _row_names(predictive, schema)
    ends = predictive.mean_interval(prob) if by_class else predictive.interval(prob)
    if not by_class and not np.isfinite(ends.to_numpy()).all():
        raise BayesGLMError(f"Under the {family.link.name} link, no draw gives one of these rows a valid mean.")
    figure, (panel,) = new_figure(size=(6.8, 4.4))
    if by_class:
        handles = _draw_classes(panel, predictive, ends["lower"].to_numpy(), ends["upper"].to_numpy())
        note = f"Lines are {percent(prob)} intervals for the means."
    else:
        handles = _draw_numbers(panel, predictive, ends.to_numpy())
        panel.set_xlabel(label(family.levels[0] if schema.counted else predictive.response, 70))
        note = f"Each {percent(prob)} interval is {'filled' if family.discrete else 'shaded'}."
    if family.support == "nonnegative":
        names = [f"{name}; P(0) = {zero:.2g}" for name, zero in zip(names, predictive.cdf(0), strict=True)]
        if family.greatest == 1:
            names = [f"{name}; P(1) = {one:.2g}" for name, one in zip(names, np.exp(predictive.logpdf(1)), strict=True)]
    panel.set_ylim(bottom=0)
    legend_above(figure, handles, names)
    return captioned(figure, f"The distribution is {predictive.method}.", note)


def _row_names(predictive: Predictive, schema: Schema) -> list[str]:
    """By the index if it holds names; otherwise by the predictors that differ, unless many do."""
    if predictive.index.inferred_type == "string":
        return list(predictive.index)
    table = predictive._new.table
    used = [name for name in schema.predictors if name in table]
    shown = used if len(used) <= 2 or len(table) == 1 else [name for name in used if table[name].nunique() > 1]
    if not 0 < len(shown) <= 4:
        return [f"Row {name}" for name in predictive.index]
    return [", ".join(setting(*pair) for pair in row.items()) for row in table[shown].to_dict("records")]


def _grid(predictive: Predictive) -> Array:
    """(points, rows), over nearly all of each row's distribution."""
    family = predictive._mixture.family
    low, high = predictive.quantile([TAIL, 1 - TAIL]).to_numpy().T
    if family.discrete:
        return np.round(np.linspace(low, high, min(POINTS, int((high - low).max()) + 1)))
    steps = np.linspace(0, 1, POINTS)[:, None] ** (1 if family.support == "real" else 2)
    low = np.where(low == 0, high / 500, low) if family.support == "nonnegative" else low
    high = np.minimum(high, family.greatest - 0.002)  # where a share has a jump or a pole
    return low + steps * (high - low)


def _draw_numbers(panel: Any, predictive: Predictive, ends: Array) -> list[Any]:
    family, grid, handles = predictive._mixture.family, _grid(predictive), []
    heights = np.exp(predictive.logpdf(grid).to_numpy())
    for shade, t, height, (lower, upper) in zip(COLOURS, grid.T, heights.T, ends, strict=False):
        inside = (t >= lower) & (t <= upper)
        dotted = {"marker": "o", "markersize": 5, "markerfacecolor": "white", "linewidth": 0.8}
        few = family.discrete and np.ptp(grid) <= 60
        handles += panel.plot(t, height, color=shade, **(dotted if few else {}))
        if few:
            panel.plot(t[inside], height[inside], "o", color=shade, markersize=5)
        else:
            span = np.unique(np.r_[t[inside], np.clip([lower, upper], t[0], t[-1])])
            panel.fill_between(span, np.interp(span, t, height), color=shade, alpha=0.18, linewidth=0)
    panel.set_ylabel("Probability" if family.discrete else "Density")
    if family.discrete:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return handles


def _draw_classes(panel: Any, predictive: Predictive, lower: Array, upper: Array) -> list[Any]:
    mean = predictive.mean().to_numpy()
    if mean.ndim == 1:
        mean, lower, upper = (np.column_stack([1 - a, b]) for a, b in [(mean, mean), (upper, lower), (lower, upper)])
    levels, width, handles = predictive._mixture.family.levels, 0.8 / len(mean), []
    for row, shade in enumerate(COLOURS[: len(mean)]):
        places = np.arange(len(levels)) + (row - (len(mean) - 1) / 2) * width
        handles.append(panel.bar(places, mean[row], 0.92 * width, color=shade, alpha=0.75))
        panel.vlines(places, lower[row], upper[row], "black", linewidth=1)
    panel.set_xticks(range(len(levels)), [label(level, max(60 // len(levels), 8)) for level in levels])
    panel.set_xlabel(label(predictive.response, 70))
    panel.set_ylabel("Probability" if predictive._mixture.of_labels else "Expected count")
    return handles
