"""Read a table from a CSV, spreadsheet or Parquet file, as people save them."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from bayesglm.design.arrow import from_arrow
from bayesglm.design.files.delimited import read_delimited
from bayesglm.design.files.layout import refuse_totals_row, refuse_units_row
from bayesglm.design.files.values import typed_column
from bayesglm.design.files.workbook import read_workbook
from bayesglm.errors import BayesGLMError, listing

__all__ = ["read_table"]

type ColumnChooser = Callable[[list[str]], Collection[str]]

CELL_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
}
PARQUET_SUFFIXES = [".parquet", ".pq"]


def read_table(path: str | os.PathLike, columns: ColumnChooser | None = None) -> pd.DataFrame:
    """Read a local table file, or raise `BayesGLMError` where its meaning is in doubt.

    `columns` receives the header and returns the names to keep. Other columns are not typed, so an ambiguous value
    in one of them does no harm. Names that the header lacks are ignored.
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
    refuse_units_row(cells)
    typed = {name: typed_column(cells, name) for name in _wanted(cells.table.column_names, columns)}
    frame = pd.DataFrame(typed, index=pd.RangeIndex(cells.table.num_rows), copy=False)
    refuse_totals_row(cells, frame)
    return frame


def _wanted(header: list[str], columns: ColumnChooser | None) -> list[str]:
    chosen = set(header if columns is None else columns(list(header)))
    names = [name for name in header if name in chosen]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BayesGLMError(f"the header has {listing(repeated)} more than once. Give each column its own name.")
    return names


def _read_parquet(path: Path, columns: ColumnChooser | None) -> pd.DataFrame:
    try:
        dataset = pq.ParquetDataset(str(path.resolve()), filesystem=LocalFileSystem())
        # pandas stores an unnamed index under this prefix; a named index is data.
        header = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
        table = dataset.read(_wanted(header, columns))
    except pa.ArrowException as error:
        raise BayesGLMError(
            f"it is not a Parquet file or a folder of them. Pass one table file, or export it again. ({error})"
        ) from error
    if not table.num_rows:
        raise BayesGLMError("it holds no Parquet rows. Check the path, or export it again.")
    return from_arrow(table)
