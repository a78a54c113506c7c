"""One layout for everything that displays: as text in a terminal, and as HTML in a notebook."""

import html
import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.printing import printable

MAX_ROWS = 60
WIDTH = 110
DECIMALS = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0, "shrinkage": 3, "fmi": 2, "edf": 1}
STYLE = (
    "<style>.bayesglm table{border-collapse:collapse;margin:.3em 0 .9em;font-variant-numeric:tabular-nums}"
    ".bayesglm th,.bayesglm td{padding:.15em .7em;text-align:right;vertical-align:top}"
    ".bayesglm .text{text-align:left}.bayesglm thead th{border-bottom:1px solid #888}"
    ".bayesglm pre{overflow-x:auto;white-space:pre;user-select:all}"
    ".bayesglm .caution{color:#c0392b;font-weight:bold}</style>"
)


class Code(str):
    """A note that is a line of Python. It is never wrapped, so that it can be pasted."""


@dataclass(frozen=True)
class Page:
    title: str
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By heading, which may be empty."""
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def text(self) -> str:
        width = max(map(len, self.facts), default=0) + 2
        facts = [
            textwrap.fill(
                line, WIDTH, initial_indent=(label if not k else "").ljust(width), subsequent_indent=" " * (width + 2)
            )
            for label, value in self.facts.items()
            for k, line in enumerate(value.splitlines())
        ]
        parts = ["\n".join([self.title, *facts])]
        parts += [f"{heading}\n{_text_table(table)}".lstrip("\n") for heading, table in self.tables.items()]
        remarks = [*self.notes, *(f"WARNING: {caution}" for caution in self.cautions)]
        return "\n\n".join(filter(None, [*parts, "\n".join(map(_text_note, remarks)).rstrip()]))

    def html(self) -> str:
        facts = "".join(
            f'<tr><th class="text">{_escaped(label)}</th><td class="text">{_escaped(value)}</td></tr>'
            for label, value in self.facts.items()
        )
        parts = [
            f"<h4>{_escaped(self.title)}</h4>",
            *(f'<p class="caution">{_escaped(text)}</p>' for text in self.cautions),
        ]
        parts.append(f"<table>{facts}</table>" * bool(facts))
        for heading, table in self.tables.items():
            parts += [f"<b>{_escaped(heading)}</b>" * bool(heading), _html_table(table)]
        parts += [
            f"<pre>{html.escape(note)}</pre>" if isinstance(note, Code) else f"<p>{_escaped(note)}</p>"
            for note in self.notes
        ]
        # The two classes stop notebooks from reading a dollar sign in a column's name as mathematics.
        return f'{STYLE}<div class="bayesglm tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Displayed:
    """Prints, and shows in a notebook, as its `page`."""

    def page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable(self.page().text())

    def _repr_html_(self) -> str:
        return self.page().html()


def number(value: Any, digits: int = 4) -> str:
    """At least `digits` significant digits, and every digit before the point."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "NO"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if value == 0 or not math.isfinite(value):
        return f"{value + 0:g}"
    size = math.floor(math.log10(math.fabs(value)))
    return f"{value:.{max(digits - 1 - size, 0)}f}" if -5 < size < 9 else f"{value:.{digits - 1}e}"


def _text_note(note: str) -> str:
    if not isinstance(note, Code):
        return textwrap.fill(note, WIDTH)
    # Spelling out a sign that the terminal lacks would rename a column, whereas Python reads an escape back.
    return f"{note if printable(note) == note else note.encode('ascii', 'backslashreplace').decode()}\n"


def _cell(column: Any, value: Any, sd: float) -> str:
    if not isinstance(value, float) or not math.isfinite(value) or column in ("z", "t"):
        return number(value)
    if column == "p_value":
        return f"{value:.3g}" if value >= 1e-16 else "<1e-16"
    if column in DECIMALS:
        return f"{value:z.{DECIMALS[column]}f}"
    # An estimate far from zero needs more digits to show its interval.
    return number(value, min(int(math.log10(abs(value) / sd)) + 3, 10) if abs(value) > 30 * sd > 0 else 4)


def _cells(table: pd.DataFrame, padding: str) -> list[list[str]]:
    """A header row, then the rows with their labels first. Numbers are padded so that their points line up."""

    def label(name: Any) -> str:
        return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)

    shown = table if len(table) <= MAX_ROWS else table.iloc[: MAX_ROWS - 10]
    spread = next((shown[name].to_numpy() for name in ("sd", "se") if name in shown), np.full(len(shown), np.nan))
    rows = [[label(table.index.name or ""), *map(label, table.columns)]]
    for name, values, sd in zip(shown.index, shown.to_numpy(object), spread, strict=True):
        rows.append([label(name), *(_cell(*entry, sd) for entry in zip(table.columns, values, strict=True))])
    for column in np.flatnonzero(np.logical_not(_is_text(table))):
        tails = [len(row[column].lstrip("-0123456789,")) for row in rows[1:]]
        for row, tail in zip(rows[1:], tails, strict=True):
            row[column] += padding * (max(tails) - tail) * (table.columns[column - 1] != "p_value")
    rest = [[f"… {len(table) - len(shown):,} more", *[""] * table.shape[1]]] if len(shown) < len(table) else []
    return rows + rest


def _is_text(table: pd.DataFrame) -> list[bool]:
    return [
        True,
        *(any(isinstance(value, str) for value in column) for column in table.iloc[:MAX_ROWS].to_numpy(object).T),
    ]


def _text_table(table: pd.DataFrame) -> str:
    rows, is_text = [list(map(printable, row)) for row in _cells(table, " ")], _is_text(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{'<' if left else '>'}{width}}" for cell, width, left in zip(row, widths, is_text, strict=True)
        ).rstrip()
        for row in rows
    )


def _html_table(table: pd.DataFrame) -> str:
    def row(cells: list[str], first: str, other: str) -> str:
        tags = [first, *[other] * (len(cells) - 1)]
        return (
            "<tr>"
            + "".join(
                f"<{tag}{' class="text"' * left}>{_escaped(cell)}</{tag}>"
                for tag, cell, left in zip(tags, cells, is_text, strict=True)
            )
            + "</tr>"
        )

    (header, *rows), is_text = _cells(table, "\N{FIGURE SPACE}"), _is_text(table)
    body = "".join(row(cells, "th", "td") for cells in rows)
    return f"<table><thead>{row(header, 'th', 'th')}</thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return html.escape(text).replace("\n", "<br>")
