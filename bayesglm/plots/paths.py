"""A penalty's path and its validation curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, literal

LONGEST_LABEL = 28
MARK_STYLES = ("--", ":")


def draw_path(axes: Any, slopes: pd.DataFrame, label: str, marks: dict[str, float]) -> None:
    """The largest slopes, at the best λ or else along the path, are coloured and named. The rest are grey."""
    lams, values = slopes.index.to_numpy(), slopes.to_numpy()
    sizes = np.abs(values).sum(axis=0)
    at_best = np.abs(slopes.loc[marks["best"]].to_numpy()) if marks else sizes
    ranked = np.lexsort([-sizes, -at_best])[: np.count_nonzero(sizes)]
    named, others = ranked[: len(COLOURS)], ranked[len(COLOURS) :]
    axes.axhline(0, color=DATA_COLOUR, linewidth=0.6)
    lines = [np.column_stack([lams, values[:, k]]) for k in others]
    axes.add_collection(LineCollection(lines, colors="#c4c4c4", linewidths=0.7, rasterized=len(lines) > 200))
    handles = [axes.plot(lams, values[:, k], linewidth=1.6, marker="o" * (len(lams) == 1))[0] for k in named]
    names = [name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…" for name in slopes.columns[named]]
    if handles:
        title = f"largest {len(named)} of {len(sizes):,}" if len(others) else None
        axes.legend(handles, map(literal, names), title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set_ylabel(label)
    _lambda_axis(axes, marks)


def draw_validation(axes: Any, validation: pd.DataFrame, measure: str, marks: dict[str, float]) -> None:
    finite = validation[np.isfinite(validation["mean"])]
    lams, mean, se = finite.index.to_numpy(), finite["mean"], finite["se"]
    band = axes.fill_between(lams, mean - se, mean + se, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.plot(lams, mean, color=COLOURS[0], marker=".", markersize=3)
    axes.set_ylabel(f"held-out {measure}")
    lines = _lambda_axis(axes, marks)
    names = ["± 1 standard error", *(f"{name}: λ = {lam:.3g}" for name, lam in marks.items())]
    axes.legend([band, *lines], names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw_counts(axes: Any, nonzero: pd.Series) -> None:
    """The number of non-zero slopes, along the top."""
    shown = nonzero.iloc[np.unique(np.linspace(0, len(nonzero) - 1, 8).round().astype(int))]
    top = axes.secondary_xaxis("top")
    top.set_xticks(shown.index, [f"{count:,}" for count in shown])
    top.minorticks_off()
    top.set_xlabel("non-zero slopes")


def _lambda_axis(axes: Any, marks: dict[str, float]) -> list[Any]:
    axes.set(xscale="log", xlabel="λ")
    styled = zip(marks.values(), MARK_STYLES, strict=False)
    return [axes.axvline(lam, color=DATA_COLOUR, linestyle=style, linewidth=1) for lam, style in styled]
