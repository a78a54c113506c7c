"""Predictions for a Dask frame, computed partition by partition when they are asked for."""

from collections.abc import Callable
from typing import Any

import dask

from bayesglm.data.table import require_columns
from bayesglm.results.result import Result
from bayesglm.runtime import on_this_thread


def map_partitions(result: Result, function: Callable[..., Any], table: Any, options: dict[str, Any]) -> Any:
    """`result` holds no training rows, so little travels to the workers."""
    needed = result.model.schema.needed(groups=options["groups"])
    require_columns(needed, list(table.columns))
    table = table[needed]
    empty = function(result, table._meta, **options)
    shared = dask.delayed(result, traverse=False)
    return table.map_partitions(_apply, shared, function, options, meta=empty, enforce_metadata=False)


def _apply(partition: Any, result: Result, function: Callable[..., Any], options: dict[str, Any]) -> Any:
    with on_this_thread():
        return function(result, partition, **options)
