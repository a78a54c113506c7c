"""Split a text file into cells.

Arrow reads the table. The csv module only looks at rows with their line numbers: to find the header, and for messages.
"""

import csv
import io
import re
import threading
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesglm.data.files.cells import Cells, is_blank
from bayesglm.data.files.layout import (
    FIGURE,
    HEAD_ROWS,
    Row,
    find_header,
    find_spaced_header,
    has_content,
    named_table,
)
from bayesglm.errors import BayesGLMError

# A tie goes to the earlier one, because commas also occur inside numbers and labels.
SEPARATORS = "\t;|,"
SEPARATOR_LINE = r'"?sep=(.)"?[,;\t]*\r?(?:\n|\r|$)'
JOINED = r"[-+]?\d*\.?\d+(?: +(?!\d{3}\b)[-+]?\d*\.?\d+)+"
"""Several numbers in one cell, unlike 1 234."""
LIMIT_LOCK = threading.Lock()


def read_delimited(path: Path) -> Cells:
    text = _read_text(path)
    declared = re.match(SEPARATOR_LINE, text, re.IGNORECASE)
    separator = declared[1] if declared else _find_separator(text, path.suffix.lower())
    data = _without_padding(text, separator).encode()
    del text
    head = list(islice(_rows(data, separator, 1 if declared else 0), HEAD_ROWS))
    header, rows = _header_and_rows(head, data, separator)
    start, first = rows[0]

    def body(strict: bool = False) -> Iterator[Row]:
        return _rows(data, separator, start - 1, strict)

    columns = _columns(data, separator, start - 1, len(first))
    named = max(j for j, name in enumerate(header) if name.strip()) + 1
    if len(columns) < named or not all(pc.all(is_blank(column)).as_py() for column in columns[len(header) :]):
        _refuse_uneven(body(strict=True), separator, range(named, len(header) + 1), len(first))
    if b'"' in data and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in columns):
        # An unclosed quote swallows the lines after it without a word, so check that these breaks are meant.
        deque(body(strict=True), maxlen=0)
    table = named_table(header[: len(columns)], columns)
    return Cells(table, lambda row: f"line {next(islice(body(), row, None))[0]}", separator)


def _read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BayesGLMError(f"line {line} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _without_padding(text: str, separator: str) -> str:
    """Less the spaces that line up columns or precede a quote. Those inside quotes stay."""
    if separator == " ":
        return re.sub(r'("[^"]*")|(?:^|(?<= )) +| +(?=\r|$)', r"\1", text.replace("\t", " "), flags=re.MULTILINE)
    padding = rf'(?<={re.escape(separator)}) +(?=")'
    return re.sub(rf'("[^"]*")|{padding}', r"\1", text) if ' "' in text else text


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The csv module's limit on a cell's length belongs to the whole process, so it is lifted only for a moment."""
    with LIMIT_LOCK:
        limit = csv.field_size_limit(2**31 - 1)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(limit)


def _rows(data: bytes, separator: str, skipped: int = 0, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(islice(_lines(data), skipped, None), delimiter=separator, skipinitialspace=True, strict=strict)
    start = skipped + 1
    try:
        while (cells := _next_row(reader)) is not None:
            if has_content(cells):
                yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BayesGLMError(
            f'line {start} has a quote that is not closed ({error}). Close it, and write a quote in text as "".'
        ) from error


def _header_and_rows(head: list[Row], data: bytes, separator: str) -> tuple[list[str], list[Row]]:
    at = find_spaced_header(head) if separator == " " else find_header(head)
    (line, header), rows = head[at], head[at + 1 :]
    if not rows:
        raise BayesGLMError("it has a header but no rows of data. Save or export it again.")
    first = rows[0][1]
    if separator == " " and header[0] == "#" and len(header) == len(first) + 1:
        return header[1:], rows
    if len(first) == len(header) + 1 and first[-1].strip() and separator != ",":
        # R's write.table gives its row names no cell in the header. Unquoted words might be half of a label.
        names = [cells[0] for _, cells in rows]
        is_quoted = next(islice(_lines(data), line - 1, None)).startswith('"')
        identify = len(set(names)) == len(names) > 2 and all(re.fullmatch(r"[^\W\d]*\d+", name) for name in names)
        if is_quoted or (separator in " \t" and identify and _is_even(rows, len(first))):
            return ["", *header], rows
    return header, rows


def _is_even(rows: list[Row], width: int) -> bool:
    return all(len(cells) == width for _, cells in rows)


def _find_separator(text: str, suffix: str) -> str:
    """The separator that splits the most rows into the same number of cells; or spaces, if only they make a table."""
    data = text.encode()

    def agreement(separator: str) -> int:
        try:
            widths = [len(cells) for _, cells in islice(_rows(data, separator), HEAD_ROWS)]
        except BayesGLMError:
            return 0  # The wrong separator can pair the quotes wrongly.
        split = [width for width in widths if width > 1]
        if not split or (widths[0] == 1 and 2 * len(split) < len(widths)):
            return 0
        return max(Counter(split).values())

    best = max(SEPARATORS, key=agreement)
    if suffix == ".csv":
        return best if agreement(best) else ","
    sample = "".join(islice(_lines(data), 2 * HEAD_ROWS))
    if _tidiness(sample, " ") > _tidiness(sample, best):
        return " "
    return best if agreement(best) else " " if agreement(" ") else ","


def _tidiness(sample: str, separator: str) -> int:
    """0 if it makes no even table, 2 if it makes one, and 1 if that has signs of columns left joined."""
    data = _without_padding(sample, separator).encode()
    try:
        header, rows = _header_and_rows(list(islice(_rows(data, separator), HEAD_ROWS)), data, separator)
    except BayesGLMError:
        return 0
    if len(header) < 2 or not _is_even(rows, len(header)):
        return 0
    joined = any(all(re.fullmatch(JOINED, cells[j].strip()) for _, cells in rows) for j in range(len(header)))
    return 1 if joined or any(re.fullmatch(FIGURE, name) for name in header) else 2


def _columns(data: bytes, separator: str, skipped: int, width: int) -> list[pa.ChunkedArray]:
    """The cells of the rows that are not blank, or nothing if one of them has another width."""
    keys = [str(j) for j in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=keys, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in data,
                invalid_row_handler=lambda row: "error" if row.text.strip(f'{separator} \t"') else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return []
    blank = pa.scalar(True)
    for column in table.columns:
        blank = pc.and_(blank, is_blank(column))
        if not pc.any(blank).as_py():
            return table.columns
    return table.filter(pc.invert(blank)).columns


def _refuse_uneven(rows: Iterator[Row], separator: str, allowed: range, width: int) -> NoReturn:
    for line, cells in rows:
        if len(cells) < allowed[0] or has_content(cells[allowed[-1] :]) or len(cells) != width:
            expected = f"the header has {allowed[0]}" if len(cells) != allowed[0] else f"the rows above have {width}"
            raise BayesGLMError(
                f"line {line} ({separator.join(cells)[:60]!r}) has {len(cells)} cell(s), but {expected}. "
                f"Complete or delete the line, and put a pair of quotes around values that contain {separator!r}."
            )
    raise BayesGLMError("its lines are too long to split into cells. Save it as Parquet.")
