"""Open a Parquet file, or a folder of them, with its partition keys in the types that they were written from."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from bayesglm.data.files.cells import all_match
from bayesglm.errors import BayesGLMError

PANDAS_TYPES = {"unicode": pa.string(), "date": pa.date32(), "datetime": pa.timestamp("us")}


def open_parquet(path: Path) -> ds.Dataset:
    try:
        stored = ds.dataset(path.resolve(), format="parquet")
        dataset = stored if path.is_file() else _with_keys(path.resolve(), stored)
        empty = not dataset.count_rows()
    except pa.ArrowException as error:
        raise unreadable(error) from error
    if empty:
        raise BayesGLMError("it holds no Parquet rows. Check the path, or export it again.")
    return dataset


def unreadable(error: Exception) -> BayesGLMError:
    return BayesGLMError(
        f"it is not a Parquet file or a folder of them. Pass one table file, or export it again. ({error})"
    )


def data_columns(dataset: ds.Dataset) -> list[str]:
    """pandas stores an unnamed index under this prefix; a named index is data."""
    return [name for name in dataset.schema.names if not name.startswith("__index_level_")]


def _with_keys(folder: Path, stored: ds.Dataset) -> ds.Dataset:
    """Polars keeps the keys in the files too. pandas leaves them to the folders' names, and records their types."""

    def partitioned(types: dict[str, pa.DataType]) -> ds.Dataset:
        partitioning = ds.partitioning(pa.schema(types), flavor="hive", dictionaries="infer")
        return ds.dataset(folder, format="parquet", partitioning=partitioning)

    parts = [part for file in stored.files[:1] for part in Path(file).relative_to(folder).parent.parts]
    names = [unquote(part.partition("=")[0]) for part in parts if "=" in part]
    if not (names := [name for name in names if name not in stored.schema.names]):
        return stored
    texts = partitioned(dict.fromkeys(names, pa.string())).partitioning.dictionaries
    recorded = {column["name"]: column for column in (stored.schema.pandas_metadata or {}).get("columns", ())}
    return partitioned({name: _key_type(text, recorded.get(name)) for name, text in zip(names, texts, strict=True)})


def _key_type(texts: pa.Array, recorded: dict[str, Any] | None) -> pa.DataType:
    kind = recorded["pandas_type"] if recorded else ""
    if kind.startswith(("int", "uint", "float", "bool")):
        return pa.type_for_alias(kind)
    if kind in PANDAS_TYPES or (recorded and recorded["numpy_type"] in ("str", "string")):
        return PANDAS_TYPES.get(kind, pa.string())
    guessed = pa.int64() if all_match(texts, r"-?\d{1,18}") else pa.string()
    if kind == "categorical":
        return pa.dictionary(pa.int32(), guessed)
    if all_match(texts, "true|false"):
        return pa.bool_()
    # A program writes no last zero after a number's first decimal, so 1.10 is a code.
    return pa.float64() if guessed == pa.string() and all_match(texts, r"-?\d{1,15}(?:\.0|\.\d*[1-9])?") else guessed
