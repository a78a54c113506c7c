"""Read a table from a CSV, spreadsheet or Parquet file, as people save them."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayesglm.data.arrow import from_arrow
from bayesglm.data.files.delimited import read_delimited
from bayesglm.data.files.layout import refuse_totals_row, refuse_units_row
from bayesglm.data.files.parquet import data_columns, open_parquet, unreadable
from bayesglm.data.files.values import typed_column
from bayesglm.data.files.workbook import read_workbook
from bayesglm.data.hints import Hint, hint_for
from bayesglm.errors import BayesGLMError, listing

__all__ = ["read_table"]

type ColumnChooser = Callable[[list[str]], Collection[str]]

CELL_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".data", ".tab", ".prn"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
}
PARQUET_SUFFIXES = [".parquet", ".pq"]


def read_table(path: str | os.PathLike, columns: ColumnChooser | None = None) -> pd.DataFrame:
    """Read a local table file, or raise `BayesGLMError` where its meaning is in doubt.

    `columns` receives the header and returns the names to keep, or a dict from them to hints. Other columns are not
    typed, so an ambiguous value in one of them does no harm. Names that the header lacks are ignored.
    """
    if "://" in str(path):
        raise BayesGLMError(f"Cannot read '{path}': only local files are read. Download it and pass its path.")
    try:
        return _read(Path(os.path.expanduser(path)), columns)
    except OSError as error:
        raise BayesGLMError(f"Cannot read '{path}': {error.strerror or error}.") from error
    except BayesGLMError as error:
        raise BayesGLMError(f"Cannot read '{path}': {error}") from None


def _read(path: Path, columns: ColumnChooser | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if not path.exists():
        raise BayesGLMError(f"there is no such file. Check the path (the working folder is '{Path.cwd()}').")
    if path.is_file() and path.stat().st_size == 0:
        raise BayesGLMError("the file is empty. Save or export it again.")
    if path.is_dir() or suffix in PARQUET_SUFFIXES:
        return _read_parquet(path, columns)
    if suffix not in CELL_READERS:
        supported = ", ".join([*CELL_READERS, *PARQUET_SUFFIXES])
        raise BayesGLMError(f"this file type is not supported. Use one of {supported}, or pass a data frame.")
    cells = CELL_READERS[suffix](path)
    hints = _wanted(cells.table.column_names, columns)
    if hints and all(hint.verbatim for hint in hints.values()):
        return cells.table.select(list(hints)).to_pandas()
    refuse_units_row(cells, hints)
    typed = {name: typed_column(cells, name, hint) for name, hint in hints.items()}
    frame = pd.DataFrame(typed, index=pd.RangeIndex(cells.table.num_rows), copy=False)
    refuse_totals_row(cells, frame, hints)
    return frame


def _wanted(header: list[str], columns: ColumnChooser | None) -> dict[str, Hint]:
    chosen = header if columns is None else columns(list(header))
    kept = set(chosen)
    names = [name for name in header if name in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BayesGLMError(f"the header has {listing(repeated)} more than once. Give each column its own name.")
    return {name: hint_for(name, chosen) for name in names}


def _read_parquet(path: Path, columns: ColumnChooser | None) -> pd.DataFrame:
    dataset = open_parquet(path)
    try:
        return from_arrow(dataset.to_table(list(_wanted(data_columns(dataset), columns))))
    except pa.ArrowException as error:
        raise unreadable(error) from error
