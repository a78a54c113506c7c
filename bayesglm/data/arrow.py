"""Arrow tables, which is how Polars, Parquet and the rest arrive, as pandas tables."""

import pandas as pd
import pyarrow as pa


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """With a position for an index, and dtypes that lose neither a missing value nor a digit."""
    # A dictionary lists its values as they first appeared, unless pandas or R wrote a factor's levels into it.
    has_factors = bool({b"pandas", b"r"} & set(table.schema.metadata or ()))
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        dtype = column.type
        if pa.types.is_decimal(dtype):
            column = column.cast(pa.float64())
        nullable = column.null_count and (pa.types.is_integer(dtype) or pa.types.is_boolean(dtype))
        values = column.to_pandas(date_as_object=False, types_mapper=pd.ArrowDtype if nullable else None)
        if pa.types.is_dictionary(dtype) and not dtype.ordered and not has_factors:
            values = values.cat.reorder_categories(values.cat.categories.sort_values())
        columns[name] = values
    return pd.DataFrame(columns, pd.RangeIndex(table.num_rows), copy=False)
