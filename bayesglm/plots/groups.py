"""The effects of each level of a grouping factor, in order of size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesglm.data.columns import spelling
from bayesglm.errors import BayesGLMError, require_count, suggestion
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import FAINT, captioned, label, panel_grid, percent, plain_log_ticks
from bayesglm.results.levels import level_effects
from bayesglm.results.result import Result
from bayesglm.results.tables import require_ratios

MAX_NAMED_LEVELS = 100
MAX_LEVELS_DRAWN = 400


def plot_groups(result: Result, only: str | None, prob: float, exp: bool, levels: int | Sequence[Any] | None) -> Figure:
    table = level_effects(result.model, result.estimate, only, prob)
    if exp:
        require_ratios(result.model)
        table = table.apply(np.exp)  # A ratio's mean would lie off the centre of its interval.
    table = table if only is None else pd.concat({only: table}, names=["group"])
    table, chosen = _chosen(table, levels)
    parts = list(table.groupby(level=["group", "effect"], sort=False))
    most = max(len(part) for _, part in parts)
    height = max(0.17 * len(part) + 1 if len(part) <= MAX_NAMED_LEVELS else 5 for _, part in parts)
    figure, panels = new_figure(*panel_grid(len(parts), 3, (3.4, max(height, 2.4))))
    for panel, ((group, effect), part) in zip(panels, parts, strict=False):
        part, named = part.sort_values(part.columns[0]), len(part) <= MAX_NAMED_LEVELS
        ranks = np.unique(np.linspace(1, len(part), MAX_LEVELS_DRAWN).round().astype(int))
        shown = part.iloc[ranks - 1]
        panel.axvline(float(exp), color=FAINT, linewidth=0.8, linestyle="--")
        panel.hlines(ranks, shown["lower"], shown["upper"], COLOURS[0], linewidth=1.2 if named else 0.4)
        panel.plot(shown.iloc[:, 0], ranks, "o", color=DATA_COLOUR, markersize=4 if named else 1)
        panel.set_xlabel(label(f"Ratio for {effect}" if exp else f"Effect on {effect}"))
        panel.set_ylabel(label(group if named else f"{group}, by rank"))
        if named:
            panel.set_yticks(ranks, [label(level) for level in shown.index.get_level_values("level")], fontsize=9)
            panel.set_ylim(0.2, len(part) + 0.8)
        if exp:
            plain_log_ticks(panel)
    for panel in panels[len(parts) :]:
        panel.set_visible(False)
    against = "ratio to the median group" if exp else "difference from the population"
    return captioned(
        figure,
        f"Each level's {against}, with its {percent(prob)} interval.",
        chosen,
        f"At most {MAX_LEVELS_DRAWN} levels are drawn, evenly by rank." * (most > MAX_LEVELS_DRAWN),
        "levels=20 names the 20 lowest and highest." * (most > MAX_NAMED_LEVELS and levels is None),
    )


def _chosen(table: pd.DataFrame, levels: Any) -> tuple[pd.DataFrame, str]:
    """The rows to draw, and a note that says which."""
    if levels is None:
        return table, ""
    if not isinstance(levels, str) and not pd.api.types.is_list_like(levels):
        ranked = table.sort_values(table.columns[0])
        count, parts = require_count("levels", levels), ranked.groupby(level=["group", "effect"], sort=False)
        extreme = (parts.cumcount() < count) | (parts.cumcount(ascending=False) < count)
        note = f"Only the {count} lowest and the {count} highest are drawn." * (not extreme.all())
        return table[table.index.isin(ranked.index[extreme])], note
    wanted = [levels] if isinstance(levels, str) else list(map(spelling, levels))
    known = table.index.get_level_values("level").map(spelling)
    for level in wanted or [""]:
        if level not in known:
            raise BayesGLMError(f"'{level}' is not a level of this plot's groups. {suggestion(level, known.unique())}")
    return table[known.isin(wanted)], ""
