"""Parquet that is too large to hold: Dask reads it for fitting, and Arrow batch by batch for prediction."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesglm.cli.streams import tell
from bayesglm.data.arrow import from_arrow
from bayesglm.data.files import PARQUET_SUFFIXES
from bayesglm.data.files.parquet import data_columns, open_parquet
from bayesglm.data.hints import Hint
from bayesglm.data.table import as_pandas, require_columns
from bayesglm.errors import BayesGLMError
from bayesglm.formula.parsing import mentioned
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
    import dask.dataframe as dd

    columns = data_columns(parquet)
    if not any("=" in file.removeprefix(str(local_path(path).resolve())) for file in parquet.files):
        options = {"index": False, "split_row_groups": "adaptive", "blocksize": PARTITION_SIZE}
        return dd.read_parquet(str(local_path(path).resolve()), columns, parquet_file_extension=None, **options)
    # Dask's own reader makes a factor of every partition key.
    pieces = [piece for file in parquet.get_fragments() for piece in file.split_by_row_group(schema=parquet.schema)]
    meta = from_arrow(parquet.schema.empty_table().select(columns))
    return dd.from_map(_read_piece, pieces, schema=parquet.schema, columns=columns, meta=meta, enforce_metadata=False)


def _read_piece(piece: Any, schema: pa.Schema, columns: list[str]) -> pd.DataFrame:
    return from_arrow(piece.to_table(schema, columns))


def tables(
    path: PathLike, hints: dict[str, Hint], required: list[str], keep: list[str]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The file's rows in order, in one table or in several, each beside the columns to `keep` as they were written."""
    parquet = _parquet(path)
    if parquet is None or parquet.count_rows() <= ROWS_AT_ONCE:
        table = as_pandas(path, lambda header: hints if {*required, *keep} <= set(header) else header)
        as_written = dict.fromkeys(keep, Hint(verbatim=True))
        kept = as_pandas(path, lambda header: as_written if set(keep) <= set(header) else header) if keep else table
        require_columns(required, list(table.columns))
        require_columns(keep, list(kept.columns))
        yield table, kept
        return
    require_columns([*required, *keep], parquet.schema.names)
    names = [name for name in parquet.schema.names if name in hints or name in keep]
    reading = {"batch_size": ROWS_AT_ONCE, "batch_readahead": 0, "fragment_readahead": 0}
    try:
        for batch in parquet.to_batches(columns=names, **reading):
            table = from_arrow(pa.Table.from_batches([batch]))
            yield table, table
    except pa.ArrowException as error:
        raise BayesGLMError(f"Cannot read '{path}': part of it is damaged. Export it again. ({error})") from error


def _parquet(path: PathLike) -> Any:
    """Arrow's view of a Parquet data set. None for anything else, which the ordinary reader takes or explains."""
    source = local_path(path)
    if not source.is_dir() and source.suffix.lower() not in PARQUET_SUFFIXES:
        return None
    try:
        return open_parquet(source)
    except BayesGLMError, OSError:
        return None


def _exceeds_memory(parquet: Any, formula: str) -> bool:
    header = set(parquet.schema.names)
    size = 8 * parquet.count_rows() * len(header & (mentioned(formula) or header))
    if size < SURELY_SMALL or not find_spec("distributed"):
        return False
    from distributed.system import MEMORY_LIMIT  # which knows a container's limit too

    return WORKING_COPIES * size > MEMORY_LIMIT
