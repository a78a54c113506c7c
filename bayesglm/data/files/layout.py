"""Find the table among titles and blank rows and columns, and refuse rows that are not observations."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesglm.data.disguises import BAND
from bayesglm.data.files.cells import Cells, all_match, is_blank
from bayesglm.data.files.values import NO_VALUE
from bayesglm.data.hints import Hint, hint_for
from bayesglm.errors import BayesGLMError, listing

# A row's number in the file, and its cells.
type Row = tuple[int, list[str]]

HEAD_ROWS = 200
FIGURE = r"[-+]?[.,]?\d[-+\d.,/: eE]*"  # a number or a date
TOTAL = r"(?i)(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt|insgesamt)\s*(?::|\(.*\))?"


def has_content(cells: Sequence[str]) -> bool:
    return bool("".join(cells).strip())


def find_header(rows: Sequence[Row]) -> int:
    """The header's position among the non-blank rows: the first row that names the columns in regular use."""
    if not rows:
        raise BayesGLMError("the file is empty. Save or export it again.")
    head = [[cell.strip() for cell in cells] for _, cells in rows[:HEAD_ROWS]]
    filled = [{j for j, cell in enumerate(cells) if cell} for cells in head]
    figures = [sum(bool(re.fullmatch(FIGURE, cell)) for cell in cells) for cells in head]
    body = filled[len(filled) // 2 :]
    use = Counter(j for row in body for j in row)
    first = min(use)
    # The first column needs no name: pandas and R leave their row labels without one.
    regular = {j for j, count in use.items() if 2 * count > len(body)} - {first}

    def is_preamble(i: int) -> bool:
        is_title = filled[i] == {first} and len(use) > 1
        lead = head[i][min(filled[i])]
        is_note = lead.startswith("# ") or (lead.endswith(":") and len(filled[i]) <= 2)
        return is_title or is_note or not regular <= filled[i]

    at = next((i for i in range(len(head)) if not is_preamble(i)), 0)
    if at and figures[at] and not figures[at - 1] and len(filled[at - 1]) > 1:
        at -= 1  # This row is data already, under a header that leaves some columns unnamed.
    if figures[at] == len(filled[at]):
        raise BayesGLMError(
            f"row {rows[at][0]} holds values ({listing(filter(None, head[at]), 4)}) where column names belong. "
            "Add a header, and put quotes around numbers that contain the separator."
        )
    return at


def find_spaced_header(rows: Sequence[Row]) -> int:
    """As `find_header`, where spaces part the cells. They cut a title into words too, and leave no cell empty."""
    head = [cells for _, cells in rows[:HEAD_ROWS]]
    width = Counter(map(len, reversed(head[len(head) // 2 :]))).most_common(1)[0][0] if head else 0
    body = [cells for cells in head[len(head) // 2 :] if len(cells) == width]
    numeric = [j for j in range(width) if 2 * sum(bool(re.fullmatch(FIGURE, cells[j])) for cells in body) > len(body)]

    def is_data(cells: list[str]) -> bool:
        return len(cells) == width and any(
            re.fullmatch(FIGURE, cells[j]) or cells[j].lower() in NO_VALUE for j in numeric
        )

    def names_columns(cells: list[str]) -> bool:
        """Row names have no name of their own, and NumPy writes a # before the header."""
        names = cells[cells[0] == "#" :]
        if len(names) == width - 1:
            return not any(re.fullmatch(FIGURE, name) for name in names)
        return len(names) == width and not is_data(names) and not cells[0].endswith(":")

    pairs = enumerate(pairwise(head))
    found = next((i for i, (cells, below) in pairs if names_columns(cells) and is_data(below)), None)
    if found is not None:
        return found
    full = next((i for i, cells in enumerate(head) if len(cells) == width), 0)
    return full + find_header(rows[full:]) if len(head) > 1 and len(head[0]) != width - 1 else find_header(rows)


def tidy_name(name: str, position: int) -> str:
    return unicodedata.normalize("NFC", name.strip()) or f"Unnamed: {position}"


def named_table(header: Sequence[str], columns: Sequence[pa.Array]) -> pa.Table:
    """The columns under tidy names, less those with neither a name nor a value."""
    kept = [j for j, name in enumerate(header) if name.strip() or not pc.all(is_blank(columns[j])).as_py()]
    return pa.table([columns[j] for j in kept], names=[tidy_name(header[j], j) for j in kept])


def refuse_units_row(cells: Cells, hints: Mapping[str, Hint]) -> None:
    """Refuse a first row with no number of its own that has words, or only dashes, above columns of numbers."""
    head = [pc.utf8_trim_whitespace(column) for column in cells.table[:HEAD_ROWS].columns]
    first = [column[0].as_py() for column in head]
    if cells.table.num_rows < 4 or any(re.fullmatch(FIGURE, cell) for cell in first):
        return
    units = [
        cell
        for name, cell, column in zip(cells.table.column_names, first, head, strict=True)
        if cell
        and not BAND.fullmatch(cell)
        and hint_for(name, hints).labels is None
        and not hint_for(name, hints).identifier
        and all_match(column[1:2], FIGURE)
        and all_match(column[2:], f"{FIGURE}|")
    ]
    words = [unit for unit in units if unit.lower() not in NO_VALUE]
    has_labels = any(cell.strip("-") for cell in first if cell not in words)
    if len(words) > 1 or (units and not has_labels):
        raise BayesGLMError(
            f"{cells.locate(0)} looks like units or a second header ({listing(units, 4)}). "
            "Keep one row of column names above the data."
        )


def refuse_totals_row(cells: Cells, frame: pd.DataFrame, hints: Mapping[str, Hint]) -> None:
    """Refuse a last row that is labelled as a total, or that has no label and sums the rows above it."""
    last = len(frame) - 1
    for name, column in zip(cells.table.column_names, cells.table.columns, strict=True) if last > 1 else []:
        label = column[last].as_py().strip()
        if label and (not re.fullmatch(TOTAL, label) or label in (hint_for(name, hints).labels or ())):
            continue
        if pc.index(pc.utf8_trim_whitespace(column), label).as_py() < last:
            continue  # The label is a level, or the column has other gaps.
        if label or _last_row_is_sum(frame):
            sign = f"it is labelled '{label}'" if label else "it holds the sums of the rows above"
            raise BayesGLMError(
                f"{cells.locate(last)} looks like a totals row: {sign}. "
                "Delete it, or move it up if it is an observation."
            )


def _last_row_is_sum(frame: pd.DataFrame) -> bool:
    numbers = frame.select_dtypes("number")
    numbers = numbers.loc[:, numbers.iloc[-1].notna()]
    above = numbers.iloc[:-1]
    with np.errstate(invalid="ignore"):
        sums_match = np.allclose(above.sum(), numbers.iloc[-1], rtol=1e-6, atol=0)
    return bool(sums_match and (above.abs().gt(0).sum() > 2).any())
