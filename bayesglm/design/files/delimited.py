"""Split a CSV, TSV or TXT file into cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesglm.design.files.cells import Cells, is_blank
from bayesglm.design.files.layout import HEAD_ROWS, Row, find_header, has_content, named_table, table_from_rows
from bayesglm.errors import BayesGLMError

# A tie goes to the earlier one, because commas also occur inside numbers and labels.
SEPARATORS = "\t;|,"
SEPARATOR_LINE = r'"?sep=(.)"?[,;\t]*\r?(?:\n|\r|$)'


def read_delimited(path: Path) -> Cells:
    declared, has_quotes = _inspect_text(path)
    separator = declared or _find_separator(path)
    skipped = 1 if declared else 0
    head = list(islice(_rows(path, separator, skipped), HEAD_ROWS))
    header_line, header = head[find_header(head)]
    header_end = header_line + sum(len(re.findall(r"\r\n|\r|\n", name)) for name in header)

    def locate(row: int) -> str:
        return f"line {next(islice(_rows(path, separator, header_end), row, None))[0]}"

    table = None if separator == " " else _read_regular(path, separator, header, header_end, has_quotes)
    if table is None:
        table = _read_irregular(path, separator, header, header_end)
    if has_quotes and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
        # An unclosed quote swallows the lines after it without a word, so check that these breaks are meant.
        deque(_rows(path, separator, header_end, strict=True), maxlen=0)
    return Cells(table, locate, separator)


def _inspect_text(path: Path) -> tuple[str | None, bool]:
    """The separator that Excel's `sep=` line declares, if any, and whether the file has quotes."""
    fix = "Save it as 'CSV UTF-8'."
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BayesGLMError(f"line {line} is not UTF-8 text. {fix}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BayesGLMError(f"line {line} has a NUL byte, so the file is binary or not UTF-8 text. {fix}")
    declared = re.match(SEPARATOR_LINE, text, re.IGNORECASE)
    return declared[1] if declared else None, '"' in text


def _rows(path: Path, separator: str, skipped: int = 0, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines: Iterator[str] = islice(file, skipped, None)
        if separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        start = skipped + 1
        try:
            for cells in reader:
                if has_content(cells):
                    yield start, cells
                start = skipped + reader.line_num + 1
        except csv.Error as error:
            raise BayesGLMError(
                f'line {start} has a quote that is not closed ({error}). Close it, and write a quote in text as "".'
            ) from error


def _find_separator(path: Path) -> str:
    """The separator that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        try:
            widths = [len(cells) for _, cells in islice(_rows(path, separator), HEAD_ROWS)]
        except BayesGLMError:
            return 0  # The wrong separator can pair the quotes wrongly.
        split = [width for width in widths if width > 1]
        if not split or (widths[0] == 1 and 2 * len(split) < len(widths)):
            return 0
        return max(Counter(split).values())

    best = max(SEPARATORS, key=agreement)
    if agreement(best):
        return best
    return " " if path.suffix.lower() == ".txt" and agreement(" ") else ","


def _read_regular(path: Path, separator: str, header: list[str], skipped: int, has_quotes: bool) -> pa.Table | None:
    """Read with Arrow, or give None for what it cannot split: uneven rows, or spaces before a quote."""
    keys = [str(j) for j in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowException:
        return None
    if has_quotes and any(pc.any(pc.starts_with(pc.ascii_ltrim(c, " "), '"')).as_py() for c in table.columns):
        return None
    blank = pa.scalar(True)
    for column in table.columns:
        blank = pc.and_(blank, is_blank(column))
        if not pc.any(blank).as_py():
            return named_table(header, table.columns)
    return named_table(header, table.filter(pc.invert(blank)).columns)


def _read_irregular(path: Path, separator: str, header: list[str], skipped: int) -> pa.Table:
    named = max(j for j, name in enumerate(header) if name.strip()) + 1
    rows = list(_rows(path, separator, skipped))
    for line, cells in rows:
        if len(cells) < named or has_content(cells[len(header) :]):
            raise BayesGLMError(
                f"line {line} ({separator.join(cells)[:60]!r}) has {len(cells)} cell(s), but the header has {named}. "
                f"Complete or delete the line, and put a pair of quotes around values that contain {separator!r}."
            )
    return table_from_rows(header, rows)
