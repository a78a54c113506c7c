"""What every figure shares: its size, its colours, users' text kept as text, and showing exactly once."""

from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

COLOURS = ("#2166ac", "#d6604d", "#1b9e77", "#7570b3", "#e6ab02", "#666666", "#e7298a", "#a6761d")
DATA_COLOUR = "#444444"


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches, and a flat array of its axes."""
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained", **options)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, axes.ravel()


def literal(text: object) -> str:
    """A user's name, in which Matplotlib will not take dollar signs for mathematics."""
    return str(text).replace("$", r"\$")


def finished(figure: Figure) -> Figure:
    """To be returned by every plot, ArviZ's included.

    A notebook shows each open figure at the end of a cell, and also the cell's value. So showing a figure as a value
    closes it. Without any display, it is closed at once: `savefig` still works, and a loop of plots leaks nothing.
    """

    def show() -> None:
        from IPython.display import Image, display

        plt.close(figure)
        figure.savefig(png := BytesIO(), format="png", bbox_inches="tight")
        display(Image(png.getvalue()))

    figure._ipython_display_ = show  # type: ignore[attr-defined]
    if plt.get_backend().lower() in ("agg", "pdf", "svg", "ps"):
        plt.close(figure)
    return figure
