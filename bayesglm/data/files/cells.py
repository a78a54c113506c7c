"""A table whose cells are still text, which is what the CSV and spreadsheet readers both produce."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bayesglm.errors import BayesGLMError

type Text = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Cells:
    table: pa.Table
    # "line 7" or "row 7" for a row of the table; a function because only error messages need it.
    locate: Callable[[int], str]
    separator: str | None = None
    # Columns in which a spreadsheet stored fractions as numbers, so that their point is a decimal point.
    stored_as_numbers: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not self.table.num_rows:
            raise BayesGLMError("it has a header but no rows of data. Save or export it again.")

    def cite(self, name: str, value: str) -> str:
        """A value with its column and the first place where it occurs."""
        row = pc.index(pc.utf8_trim_whitespace(self.table[name]), value).as_py()
        return f"'{value}' in column '{name}' ({self.locate(row)})"


def matches(text: Text, pattern: str) -> Text:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def all_match(text: Text, pattern: str) -> bool:
    """Whether every value that is not null matches. The first few settle it for most columns."""
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in (text[:100], text))


def is_blank(text: Text) -> Text:
    return pc.equal(pc.utf8_trim_whitespace(text), "")
