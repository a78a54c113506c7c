"""Parquet that is too large to hold: Dask reads it for fitting, and Arrow batch by batch for prediction."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesglm.cli.streams import tell
from bayesglm.design.arrow import from_arrow
from bayesglm.design.files import PARQUET_SUFFIXES
from bayesglm.design.formula import mentioned
from bayesglm.design.table import as_pandas, require_columns
from bayesglm.errors import BayesGLMError
from bayesglm.storage.atomic import PathLike, local_path

ROWS_AT_ONCE = 2**17
SURELY_SMALL = 2**27
"""Bytes of table for which it is not worth importing Dask to learn the memory's size."""
WORKING_COPIES = 4
"""Room to leave, in copies of the table, for reading it and fitting it in memory."""
PARTITION_SIZE = "32MiB"


def training_source(path: PathLike, formula: str, dask: bool | None) -> Any:
    """The path itself, or a Dask frame over it. With `dask` None, the table's size decides."""
    parquet = None if dask is False else _parquet(path)
    if dask and parquet is None:
        raise BayesGLMError(f"--dask needs a Parquet file or a folder of them, which '{path}' is not.")
    if dask and not find_spec("dask"):
        raise BayesGLMError("--dask needs Dask. Install it: pip install 'bayesglm[dask]'.")
    if parquet is None or not (dask or _exceeds_memory(parquet, formula)):
        return path
    if not dask:
        tell(f"'{path}' is too large for memory, so Dask reads it piece by piece. --no-dask reads it whole.")
    from dask.dataframe import read_parquet

    # As in memory, a named index is data and an unnamed one is not.
    columns = [name for name in parquet.schema.names if not name.startswith("__index_level_")]
    options = {"index": False, "split_row_groups": "adaptive", "blocksize": PARTITION_SIZE}
    return read_parquet(str(local_path(path).resolve()), columns, parquet_file_extension=None, **options)


def tables(path: PathLike, names: list[str]) -> Iterator[pd.DataFrame]:
    """The file's rows in order, in one table or in several, with at least the named columns."""
    parquet = _parquet(path)
    if parquet is None or parquet.count_rows() <= ROWS_AT_ONCE:
        table = as_pandas(path, lambda header: names if set(names) <= set(header) else header)
        require_columns(names, list(table.columns))
        yield table
        return
    require_columns(names, parquet.schema.names)
    reading = {"batch_size": ROWS_AT_ONCE, "batch_readahead": 0, "fragment_readahead": 0}
    try:
        for batch in parquet.to_batches(columns=names, **reading):
            yield from_arrow(pa.Table.from_batches([batch]))
    except pa.ArrowException as error:
        raise BayesGLMError(f"Cannot read '{path}': part of it is damaged. Export it again. ({error})") from error


def _parquet(path: PathLike) -> Any:
    """Arrow's view of a Parquet data set. None for anything else, which the ordinary reader takes or explains."""
    source = local_path(path)
    if not source.is_dir() and source.suffix.lower() not in PARQUET_SUFFIXES:
        return None
    import pyarrow.dataset

    try:
        dataset = pyarrow.dataset.dataset(source.resolve(), format="parquet", partitioning="hive")
        return dataset if dataset.count_rows() else None
    except (pa.ArrowException, OSError):
        return None


def _exceeds_memory(parquet: Any, formula: str) -> bool:
    header = set(parquet.schema.names)
    size = 8 * parquet.count_rows() * len(header & (mentioned(formula) or header))
    if size < SURELY_SMALL or not find_spec("distributed"):
        return False
    from distributed.system import MEMORY_LIMIT  # which knows a container's limit too

    return WORKING_COPIES * size > MEMORY_LIMIT
