"""Labels and layout that the plots of a fit share."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from bayesglm.plots.canvas import COLOURS, finished, literal
from bayesglm.results.page import number

FAINT = "#777777"
CHARACTERS_AN_INCH = 13


def label(text: object, width: int = 30) -> str:
    """A user's name, wrapped so that a long one cannot squeeze its panel away."""
    return literal("\n".join(textwrap.wrap(str(text), width, max_lines=3, placeholder="…")))


def setting(name: str, value: Any) -> str:
    shown = number(value) if isinstance(value, float) and not value.is_integer() else str(value)
    if isinstance(value, float) and "." in shown and "e" not in shown:
        shown = shown.rstrip("0").removesuffix(".")
    short = name if len(name) <= 30 else f"{name[:29]}…"
    return f"{short} = {shown.removesuffix(' 00:00:00')}"


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def captioned(figure: Figure, *notes: str) -> Figure:
    """Finished, with the notes that are not empty underneath."""
    if text := " ".join(filter(None, notes)):
        lines = textwrap.wrap(text, int(15 * figure.get_figwidth()), max_lines=4, placeholder="…")
        figure.supxlabel(literal("\n".join(lines)), fontsize=8, color=FAINT)
    return finished(figure)


def legend_above(figure: Figure, handles: Sequence[Any], names: Sequence[object], title: str | None = None) -> None:
    """In as many columns as fit."""
    room, lengths = int(CHARACTERS_AN_INCH * figure.get_figwidth()), [len(str(name)) + 8 for name in names]
    columns = len(names) if sum(lengths) <= room else max(room // max(lengths), 1)
    texts, heading = [label(name, room - 8) for name in names], title and label(title, room - 20)
    figure.legend(handles, texts, loc="outside upper center", ncols=columns, title=heading, frameon=False, fontsize=9)


def panel_grid(count: int, most_columns: int = 4, panel: tuple[float, float] = (2.6, 2.0)) -> tuple[int, int, Any]:
    """Rows, columns and the figure's size."""
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    return rows, columns, (max(columns * panel[0], 4.5), rows * panel[1] + 0.6)


def arviz_options(size: tuple[float, float], **figure_options: Any) -> dict[str, Any]:
    return {"backend": "matplotlib", "figure_kwargs": {"figsize": size, "layout": "constrained", **figure_options}}


def arviz_figure(collection: Any) -> Figure:
    figure = collection.viz["figure"].item()
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure
