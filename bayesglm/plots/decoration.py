"""Labels and layout that the plots of a fit share."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesglm.data.columns import spelling
from bayesglm.errors import BayesGLMError
from bayesglm.plots.canvas import COLOURS, finished, literal
from bayesglm.results.page import number

FAINT = "#777777"
CHARACTERS_AN_INCH = 13

_LABELS: ContextVar[Mapping[str, str] | None] = ContextVar("labels", default=None)


@contextmanager
def renaming(labels: Mapping[Any, str] | None) -> Iterator[None]:
    """Within it, `label` shows these names for the model's own. Drawn text is too late: it is wrapped and cut short."""
    if not isinstance({} if labels is None else labels, Mapping):
        raise BayesGLMError("labels must be a dict from names to the text to show, such as {'lwt': 'Weight (lb)'}.")
    token = _LABELS.set({spelling(name): str(shown) for name, shown in (labels or {}).items() if spelling(name)})
    try:
        yield
    finally:
        _LABELS.reset(token)


def _renamed(text: str) -> str:
    """Whole words only, the longest name first, and never a part of a number."""
    if not (labels := _LABELS.get()):
        return text
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?<!\d\.)(?:{names})(?![\w%]|\.\d)", lambda found: labels[found[0]], text)


def label(text: object, width: int = 30) -> str:
    """A user's name, wrapped so that a long one cannot squeeze its panel away."""
    return literal("\n".join(textwrap.wrap(_renamed(str(text)), width, max_lines=3, placeholder="…")))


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
        lines = textwrap.wrap(text, int(15 * figure.get_figwidth()), max_lines=5, placeholder="…")
        figure.supxlabel(literal("\n".join(lines)), fontsize=8, color=FAINT)
    return finished(figure)


def legend_above(figure: Figure, handles: Sequence[Any], names: Sequence[object], title: str | None = None) -> None:
    """In as many columns as fit."""
    room, lengths = int(CHARACTERS_AN_INCH * figure.get_figwidth()), [len(_renamed(str(name))) + 8 for name in names]
    columns = len(names) if sum(lengths) <= room else max(room // max(lengths), 1)
    texts, heading = [label(name, room - 8) for name in names], title and label(title, room - 20)
    figure.legend(handles, texts, loc="outside upper center", ncols=columns, title=heading, frameon=False, fontsize=9)


def date_ticks(axis: Any) -> None:
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def plain_log_ticks(panel: Any, which: str = "x") -> None:
    """A logarithmic axis, numbered 0.5, 1, 2 rather than in powers of ten."""
    panel.set(**{f"{which}scale": "log"})
    axis = getattr(panel, f"{which}axis")
    low, high = axis.get_view_interval()
    panel.minorticks_off()
    if high < 3 * low:
        axis.set_major_locator(MaxNLocator(6))
    elif high < 15 * low:
        axis.get_major_locator().set_params(subs=(1, 1.5, 2, 3, 5, 7))
    elif high < 300 * low:
        axis.get_major_locator().set_params(subs=(1, 2, 5))
    axis.set_major_formatter("{x:g}")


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
