"""The record of the training rows: the columns and rows that the model used, and the table's index."""

from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, Labels, plain
from bayesglm.data.table import Frame
from bayesglm.design.design import Design, design_of_frame
from bayesglm.design.geometry import conditioned
from bayesglm.design.learning import Tally
from bayesglm.model.model import Model
from bayesglm.storage.container import Record


def write_tally(tally: Tally) -> Record:
    missing = [{"name": name, "count": count} for name, count in tally.missing.items()]
    return {"given": tally.given, "used": tally.used, "incomplete": tally.incomplete, "missing": missing}


def read_tally(record: Record) -> Tally:
    missing = {item["name"]: item["count"] for item in record["missing"]}
    return Tally(given=record["given"], used=record["used"], incomplete=record["incomplete"], missing=missing)


def write_rows(design: Design) -> Record:
    frame = design.frame
    assert frame is not None
    return {
        "columns": [{"name": name, **_write_column(column)} for name, column in frame.columns.items()],
        "weights": frame.weights,
        "frequency": frame.frequency,
        "index": [_write_labels(frame.index.get_level_values(k)) for k in range(frame.index.nlevels)],
        "positions": frame.kept,
        "ill_conditioned": design.rows.basis.triangle is not None,
    }


def read_rows(record: Record, model: Model, tally: Tally) -> Design:
    levels = [_read_labels(level) for level in record["index"]]
    frame = Frame(
        columns={column["name"]: _read_column(column) for column in record["columns"]},
        index=levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels),
        kept=record["positions"],
        weights=record["weights"],
        frequency=record["frequency"],
        missing=tally.missing,
    )
    design = design_of_frame(model.schema, model.family, frame, tally)
    return conditioned(design)[0] if record["ill_conditioned"] else design


def _write_column(column: Column) -> Record:
    if isinstance(column, Labels):
        # A level that no used row has belongs to a row that the model never saw, unless the user declared it.
        levels = column.levels if column.declared else tuple(column.used())
        codes = column.codes if levels == column.levels else column.positions_in(levels)[column.codes]
        return {"codes": codes, "levels": levels, "declared": column.declared, "ordered": column.ordered}
    if column.dtype.kind == "M":
        return {"microseconds": column.astype("datetime64[us]").view(np.int64)}
    return {"numbers": column}


def _read_column(record: Record) -> Column:
    if "codes" in record:
        return Labels(record["codes"], tuple(record["levels"]), declared=record["declared"], ordered=record["ordered"])
    return record["microseconds"].view("datetime64[us]") if "microseconds" in record else record["numbers"]


def _write_labels(index: pd.Index) -> Record:
    """One level of the index. Arrow knows nearly all of pandas' types; JSON takes mixed ones."""
    import pyarrow as pa

    name = {"name": None if index.name is None else plain(index.name)}
    if isinstance(index, pd.RangeIndex):
        return name | {"range": [index.start, index.stop, index.step]}
    try:
        table = pa.Table.from_pandas(pd.DataFrame({"label": index}), preserve_index=False)
    except pa.ArrowException, OverflowError, UnicodeError:
        table = None
    if table is None or (index.dtype == object and index.inferred_type not in ("date", "time", "decimal", "bytes")):
        return name | {"values": [_json_label(label) for label in index]}
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    regular = getattr(index, "freq", None) is not None and index.dtype.kind in "mM"
    return name | {"arrow": np.frombuffer(sink.getvalue(), np.uint8), "regular": regular}


def _json_label(label: Any) -> Any:
    return (
        [_json_label(part) for part in label] if isinstance(label, tuple) else None if label is None else plain(label)
    )


def _read_labels(record: Record) -> pd.Index:
    if "range" in record:
        return pd.RangeIndex(*record["range"], name=record["name"])
    if "values" in record:
        labels = [tuple(label) if isinstance(label, list) else label for label in record["values"]]
        return pd.Index(labels, dtype=object, name=record["name"], tupleize_cols=False)
    import pyarrow as pa

    table = pa.ipc.open_stream(pa.py_buffer(record["arrow"])).read_all()
    table.validate(full=True)
    index = pd.Index(table.to_pandas()["label"]).rename(record["name"])
    return type(index)(index, freq="infer") if record["regular"] else index
