"""Decide what a column of text holds: numbers, booleans, dates or labels, and which cells are missing."""

import unicodedata
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesglm.data.files.cells import Cells, Text, all_match
from bayesglm.data.files.dates import as_dates
from bayesglm.data.files.numbers import as_plain_numbers, as_styled_numbers
from bayesglm.data.hints import Hint

SPREADSHEET_ERRORS = {"#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Missing even among labels, in exactly these spellings: "Na" is sodium and "Nan" is a name.
NO_LABEL = {"", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "<NA>", r"\N", *SPREADSHEET_ERRORS}
# Missing among numbers, booleans and dates, in any letter case.
NO_VALUE = {word.lower() for word in NO_LABEL} | {"none", "missing", "n.a.", ".", "..", "-", "--", "–", "—", "?"}
BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}


def typed_column(cells: Cells, name: str, hint: Hint) -> pd.Series:
    text = pc.utf8_trim_whitespace(cells.table[name])
    if hint.labels is not None:
        return _as_labels(text, hint.labels)
    typed = _guessed(text, cells, name, hint)
    if hint.identifier and typed.dtype.kind in "iuf":
        written = pc.count_distinct(_without(text, pc.ascii_lower(text), NO_VALUE)).as_py()
        return typed if typed.nunique() == written else _as_labels(text).where(typed.notna())
    return typed


def _guessed(text: Text, cells: Cells, name: str, hint: Hint) -> pd.Series:
    # The cheap test comes first, as most cells of a large file are numbers with no gaps.
    if (numbers := as_plain_numbers(text, cells, name)) is not None:
        return numbers.to_pandas()
    values = _without(text, pc.ascii_lower(text), NO_VALUE)
    if values.null_count == len(values):
        labels = _as_labels(text)
        return labels if labels.notna().any() else labels.astype("float64")
    if values.null_count and (numbers := as_plain_numbers(values, cells, name)) is not None:
        return _with_gaps(numbers)
    # The remaining readings cost more, so they see each distinct value once.
    distinct = pc.unique(values).drop_null()
    for reading in (as_styled_numbers, _as_booleans, partial(as_dates, year=hint.year)):
        if (typed := reading(distinct, cells, name)) is not None:
            return _with_gaps(typed.take(pc.index_in(values, distinct)))
    return _as_labels(text)


def _with_gaps(column: Text) -> pd.Series:
    """pandas marks a gap among integers by making them floats, which would round a long identifier."""
    exact = {pa.bool_(): pd.BooleanDtype()}
    if pa.types.is_integer(column.type) and max(map(abs, pc.min_max(column).as_py().values())) > 2**53:
        exact[column.type] = pd.Int64Dtype()
    return column.to_pandas(types_mapper=exact.get if column.null_count else None)


def _without(text: Text, spelled: Text, missing: set[str]) -> Text:
    return pc.if_else(pc.is_in(spelled, pa.array(missing)), None, text)


def _as_booleans(distinct: pa.Array, cells: Cells, name: str) -> pa.Array | None:
    if not all_match(distinct, "(?i)" + "|".join(BOOLEANS)):
        return None
    return pa.array([BOOLEANS[word.casefold()] for word in distinct.to_pylist()])


def _as_labels(text: Text, known: frozenset[str] = frozenset()) -> pd.Series:
    """A cell that is a `known` label, but for the tidying that every cell gets, becomes that label."""
    labels = _without(text, text, NO_LABEL - known)
    distinct = pc.unique(labels).drop_null()
    if known or not pc.all(pc.string_is_ascii(distinct), min_count=0).as_py():
        # macOS stores an accent as a character of its own, which would split one level into two.
        composed = [unicodedata.normalize("NFC", label) for label in distinct.to_pylist()]
        untidy = {unicodedata.normalize("NFC", label.strip()): label for label in sorted(known)}
        spelt = [label if label in known else untidy.get(label, label) for label in composed]
        labels = pa.array(spelt, pa.string()).take(pc.index_in(labels, distinct))
    return labels.to_pandas()
