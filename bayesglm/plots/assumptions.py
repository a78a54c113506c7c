"""A panel for each check of a model's assumptions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayesglm.checks.assumptions import LIMITS, NOT_ASSUMED, NOT_TESTED, Assumptions
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import FAINT, captioned, label, panel_grid
from bayesglm.results.page import number

MAX_POINTS = 2000
MAX_BARS = 12
LINE, FAILING = COLOURS[:2]


def plot_assumptions(report: Assumptions) -> Figure:
    table = report.table[~report.table["test"].isin([NOT_ASSUMED, NOT_TESTED])]
    figure, panels = new_figure(*panel_grid(max(len(table), 1), 4 if len(table) > 6 else 3, (3.5, 2.9)))
    for panel, (name, row) in zip(panels, table.iterrows(), strict=False):
        PANELS[str(name)](panel, report)
        p_value = "" if pd.isna(p := row["p_value"]) else ", p < 0.001" if p < 0.001 else f", p = {p:.2g}"
        verdict = f"{str(name).capitalize()}: {'ok' if row['ok'] else 'FAILS'}"
        evidence = f"{row['test']} {number(row['statistic'], 3)}{p_value}"
        title = f"{verdict}\n{'A curve in one predictor' if name == 'linearity' and report.curved else evidence}"
        panel.set_title(title, fontsize=10, color="black" if row["ok"] else FAILING)
    for panel in panels[len(table) :]:
        panel.set_visible(False)
    count = len(report.panels["residual"])
    return captioned(
        figure,
        f"Residuals: {report.residual_kind}. Blue marks are averages over all rows, ± 2 standard errors.",
        f"{MAX_POINTS:,} of {count:,} points are drawn, with the most extreme." * (count > MAX_POINTS),
    )


def _scatter(panel: Axes, x: Array, y: Array, expected: float) -> None:
    """The points, and their averages in bins of equal count."""
    shown = np.arange(len(y))
    if len(y) > MAX_POINTS:
        extreme = np.argpartition(np.abs(y), -20)[-20:]
        shown = np.union1d(np.random.default_rng(0).choice(shown, MAX_POINTS - 20, replace=False), extreme)
    panel.scatter(x[shown], y[shown], s=9, color=DATA_COLOUR, alpha=0.5 if len(y) < 500 else 0.2, linewidths=0)
    edges = np.unique(np.quantile(x, np.linspace(0, 1, int(np.clip(np.sqrt(len(x)) / 1.5, 2, 20)) + 1)[1:-1]))
    bins = pd.DataFrame({"x": x, "y": y}).groupby(np.searchsorted(edges, x))
    panel.axhline(expected, color=FAINT, linewidth=0.8)
    panel.errorbar(bins["x"].mean(), bins["y"].mean(), 2 * bins["y"].sem(), fmt="o-", color=LINE, markersize=3)


def _linearity(panel: Axes, report: Assumptions) -> None:
    _scatter(panel, report.panels["curved" if report.curved else "predictor"], report.panels["residual"], 0)
    panel.set(xlabel=label(report.curved or report.predictor_label, 40), ylabel="Standardised residual")


def _independence(panel: Axes, report: Assumptions) -> None:
    residuals = report.panels["residual"]
    _scatter(panel, residuals[:-1], residuals[1:], 0)
    panel.set(xlabel="Residual of the row before", ylabel="Standardised residual")


def _multicollinearity(panel: Axes, report: Assumptions) -> None:
    assert report.vif is not None
    vif, limit = report.vif.nlargest(MAX_BARS), LIMITS["multicollinearity"]
    most = max(2 * limit, 1.5 * np.max(vif[np.isfinite(vif)].to_numpy(), initial=0))
    panel.barh(range(len(vif)), vif.clip(upper=most), 0.6, color=[FAILING if v > limit else LINE for v in vif])
    panel.axvline(limit, color=FAINT, linewidth=0.8, linestyle="--")
    panel.set_yticks(range(len(vif)), [label(name, 18) for name in vif.index], fontsize=8)
    panel.set(xscale="log", xlim=(0.9, most), ylim=(max(len(vif), 1) - 0.4, -0.6), xlabel="Variance inflation factor")
    panel.xaxis.set_major_formatter("{x:g}")
    panel.tick_params(which="minor", labelbottom=False)


def _homoskedasticity(panel: Axes, report: Assumptions) -> None:
    spread = np.sqrt(np.abs(report.panels["residual"]))
    _scatter(panel, report.panels["predictor"], spread, spread.mean())
    panel.set(xlabel=report.predictor_label, ylabel="√|standardised residual|")


def _normality(panel: Axes, report: Assumptions) -> None:
    ordered = np.sort(report.panels["residual"])
    normal = special.ndtri((np.arange(len(ordered)) + 0.625) / (len(ordered) + 0.25))
    # Evenly spaced along the axis, which keeps every point in the tails.
    shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], MAX_POINTS)))
    panel.scatter(normal[shown], ordered[shown], s=9, color=DATA_COLOUR, alpha=0.6, linewidths=0)
    low, high = np.quantile(ordered, special.ndtr([-1, 1]))
    panel.axline((-1, low), (1, high), color=LINE, linewidth=1)
    panel.set(xlabel="Normal quantile", ylabel="Standardised residual")


def _dispersion(panel: Axes, report: Assumptions) -> None:
    residuals, grid = report.panels["residual"], np.linspace(-4, 4, 200)
    panel.hist(residuals, int(np.clip(np.sqrt(len(residuals)), 8, 50)), density=True, color="#bbbbbb")
    panel.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=LINE, label="Expected")
    panel.legend(frameon=False, fontsize=8)
    panel.set(xlabel="Standardised residual", ylabel="Density")


def _zeros(panel: Axes, report: Assumptions) -> None:
    panel.bar_label(
        panel.bar(["Seen", "Expected"], report.panels["zeros"], 0.6, color=["#bbbbbb", LINE]), fmt="{:,.0f}"
    )
    panel.margins(y=0.1)
    panel.set(ylabel="Zeros", ylim=(0, None))


def _hazards(panel: Axes, report: Assumptions) -> None:
    progress, residuals = report.panels["hazards"]
    _scatter(panel, progress, residuals, 0)
    panel.set(xlabel="Share that has had the event", ylabel=label(f"Schoenfeld residual of {report.drifting}"))


PANELS: dict[str, Callable[[Axes, Assumptions], None]] = {
    "linearity": _linearity,
    "independence": _independence,
    "multicollinearity": _multicollinearity,
    "homoskedasticity": _homoskedasticity,
    "normality": _normality,
    "dispersion": _dispersion,
    "zeros": _zeros,
    "proportional hazards": _hazards,
}
