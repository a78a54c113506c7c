"""Whether predictions are right on average, and how well they sort the rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import special

from bayesglm.checks.calibration import Ranked
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import FAINT, captioned, label, percent
from bayesglm.results.outcomes import quantity_of
from bayesglm.results.result import Result
from bayesglm.results.tables import tail_probabilities

MAX_CURVE_POINTS = 2000


def plot_calibration(result: Result, data: Any, bins: int, prob: float, weights: Any) -> Figure:
    reach = special.ndtri(tail_probabilities(prob)[1])
    ranked = Ranked.of(result, data, weights)
    table, what = ranked.bins(bins), _what(result, ranked)
    floor, ceiling = result.family.least, 1 if result.family.levels else np.inf
    low, high = ((table["predicted"] + sign * reach * table["sd"]).clip(floor, ceiling) for sign in (-1, 1))
    figure, (panel,) = new_figure(size=(5.2, 5.0))
    panel.vlines(table["predicted"], low, high, COLOURS[0], alpha=0.35, linewidth=5, label="Expected range")
    panel.plot(table["predicted"], table["observed"], "o", color=DATA_COLOUR, markersize=5, label="Observed")
    panel.axline((table["predicted"].iloc[0],) * 2, slope=1, color=FAINT, linewidth=0.8, linestyle="--")
    panel.set(xlabel=label(f"Predicted {what}", 55), ylabel=label(f"Observed {what}", 50))
    panel.legend(frameon=False, fontsize=9, loc="upper left")
    return captioned(
        figure,
        _bins_in_words(len(table), ranked, data),
        f"If the predictions are right, about {percent(prob)} of the points lie within their bars.",
    )


def plot_lift(result: Result, data: Any, bins: int, weights: Any) -> Figure:
    ranked = Ranked.of(result, data, weights)
    table, (exposure, total) = ranked.bins(bins), ranked.gains()
    figure, (left, right) = new_figure(1, 2, (9, 4.2))
    places = np.arange(1, len(table) + 1)
    left.bar(places, table["observed"], color=COLOURS[0], alpha=0.35, label="Observed")
    left.plot(places, table["predicted"], "o-", color=DATA_COLOUR, markersize=4, label="Predicted")
    what = _what(result, ranked)
    left.set(xlabel=label("Bin, from the lowest prediction", 45), ylabel=label(what[0].upper() + what[1:], 40))
    left.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    left.set_xlim(0.4, len(table) + 0.6)
    shown = np.unique(np.linspace(0, len(total) - 1, MAX_CURVE_POINTS).round().astype(int))
    gini = 2 * np.trapezoid(total, exposure) - 1
    right.plot(exposure[shown], total[shown], color=COLOURS[0], label=f"The model (Gini {gini:.3f})")
    right.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8, linestyle="--", label="At random")
    right.set_xlabel(label(f"Share of {ranked.unit}, from the highest prediction", 55))
    right.set_ylabel(label(f"Share of observed {result.model.schema.response}", 40))
    for axis in (right.xaxis, right.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    for panel in (left, right):
        panel.legend(frameon=False, fontsize=9, loc="upper left")
    return captioned(
        figure, _bins_in_words(len(table), ranked, data), "Gini is twice the area between the curve and the diagonal."
    )


def _what(result: Result, ranked: Ranked) -> str:
    if ranked.unit == "exposure":
        return f"{result.model.schema.response} per unit of exposure"
    return quantity_of(result, "response")[1]


def _bins_in_words(count: int, ranked: Ranked, data: Any) -> str:
    rows = f"{len(ranked.observed):,} {'training' if data is None else 'given'} rows"
    share = "size" if ranked.unit == "observations" else ranked.unit
    return f"{rows}, sorted by prediction into {count} bin{'s' * (count > 1)} of about equal {share}."
