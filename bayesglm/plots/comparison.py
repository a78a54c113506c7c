"""Several fits' coefficients on one axis, and their differences in LOO."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.plots.canvas import DATA_COLOUR, new_figure
from bayesglm.plots.decoration import FAINT, captioned, colour, label, percent

MAX_SHOWN = 25
MARKERS = "osD^v<>P"
WIDEST_RATIO = 30
"""Of the coefficients' ranges, beyond which the small ones would vanish on a shared axis."""


def plot_comparison(
    coef: pd.DataFrame,
    lower: pd.DataFrame,
    upper: pd.DataFrame,
    loo: pd.DataFrame,
    prob: float,
    slopes: list[str],
    names: str | Sequence[str] | None,
) -> Figure:
    chosen = (slopes or list(coef.index)) if names is None else [names] if isinstance(names, str) else list(names)
    for name in (name for name in chosen or [""] if name not in coef.index):
        raise BayesGLMError(f"No fit has a coefficient '{name}'. {suggestion(name, coef.index)}")
    notes = [f"Lines are {percent(prob)} intervals."]
    if names is None and len(chosen) > MAX_SHOWN:
        clearest = (coef.abs() / (upper - lower)).mean(axis=1).fillna(0)[chosen].nlargest(MAX_SHOWN).index
        notes.append(f"The {MAX_SHOWN} of {len(chosen):,} slopes that are furthest from zero, for their intervals.")
        chosen = [name for name in chosen if name in clearest]
    reach = pd.concat([coef, lower, upper], axis=1).loc[chosen].abs().max(axis=1)
    reach = reach.where(reach > 0, reach.max())
    rescaled = bool(reach.max() > WIDEST_RATIO * reach.min())
    units = 10 ** np.floor(np.log10(reach)) if rescaled else pd.Series(1.0, chosen)
    notes += ["Each coefficient is in the unit beside its name."] * rescaled
    ranked = len(loo) > 1
    inches = [max(len(chosen) * (0.12 + 0.08 * coef.shape[1]), 1.2), *[0.3 * len(loo)] * ranked]
    figure, panels = new_figure(len(inches), 1, (7.0, sum(inches) + 1.3 + 0.6 * ranked), height_ratios=inches)
    handles = []
    for place, fit in enumerate(coef):
        value, low, high = (table.loc[chosen, fit] / units for table in (coef, lower, upper))
        heights = np.arange(len(chosen)) + 0.7 * ((place + 0.5) / coef.shape[1] - 0.5)
        panels[0].hlines(heights, low, high, color=colour(place), linewidth=1.3)
        handles += panels[0].plot(value, heights, MARKERS[place % len(MARKERS)], color=colour(place), markersize=4)
    _rows(panels[0], [label(name) + f"  (×{unit:g})" * (unit != 1) for name, unit in units.items()], "Coefficient")
    figure.legend(handles, [label(fit) for fit in coef], loc="outside upper center", ncols=4, frameon=False)
    if ranked:
        panels[1].errorbar(loo["elpd_diff"], range(len(loo)), xerr=2 * loo["diff_se"], fmt="o", color=DATA_COLOUR)
        _rows(panels[1], [label(fit) for fit in loo.index], "LOO elpd less the best's, ± 2 se")
    return captioned(figure, *notes)


def _rows(panel: Axes, names: list[str], axis: str) -> None:
    panel.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    panel.set_yticks(range(len(names)), names)
    panel.set(ylim=(len(names) - 0.5, -0.5), xlabel=axis)
