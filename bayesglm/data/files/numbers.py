"""Read a column of numbers, whatever its decimal mark and thousands separator."""

import pyarrow as pa
import pyarrow.compute as pc

from bayesglm.data.files.cells import Cells, Text, all_match, matches
from bayesglm.errors import BayesGLMError

WHOLE = r"[-+]?\d+"
PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
POINT_MAY_GROUP = r"[-+]?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})"
SPACING = r"[ '’\x{a0}\x{202f}\x{2009}]"
OTHER_MARK = {".": ",", ",": "."}
EVIDENCE_ROWS = 1000


def _number_pattern(decimal: str) -> str:
    group = f"(?:[{OTHER_MARK[decimal]}]|{SPACING})"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""  # 12,34,567
    whole = rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{indian})"
    return rf"[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


NUMBER_WITH = {decimal: _number_pattern(decimal) for decimal in OTHER_MARK}


def as_plain_numbers(text: Text, cells: Cells, name: str) -> Text | None:
    """Numbers as programs write them, or None if the column needs a closer look."""
    if not all_match(text[:100], PLAIN):
        return None
    numbers = _cast(text)
    if numbers is None or (pa.types.is_floating(numbers.type) and all_match(text, POINT_MAY_GROUP)):
        return None
    # A leading zero marks a code. Comparing strings finds 00 to 09, and 0x, faster than a pattern does.
    after_zero = "0" if pa.types.is_integer(numbers.type) else "0/"
    before = "1" if pa.types.is_integer(numbers.type) else "0:"
    return None if pc.any(pc.and_(pc.greater(text, after_zero), pc.less(text, before))).as_py() else numbers


def as_styled_numbers(distinct: pa.Array, cells: Cells, name: str) -> pa.Array | None:
    """Numbers as people write them: 1.234,5 or 1 234 or (12) or 12-."""
    if not all_match(distinct, rf"(?:[-+−－\d０-９.．,，()eE]|{SPACING})+|[-+]?(?i:inf|infinity)"):
        return None
    # NFKC turns full-width digits into plain ones.
    signed = pc.replace_substring(pc.utf8_normalize(distinct, "NFKC"), "−", "-")
    signed = pc.replace_substring_regex(signed, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    marks = _possible_marks(signed)
    if not marks:
        return None
    decimal = marks[0]
    marked = distinct.filter(pc.match_substring_regex(distinct, "[.,]"))
    if len(marks) > 1 and len(marked):
        decimal = _deciding_mark(marked, distinct, cells, name)
    bare = pc.replace_substring_regex(signed, rf"^\+|[{OTHER_MARK[decimal]}]|{SPACING}", "")
    return _cast(pc.replace_substring(bare, decimal, "."))


def _cast(text: Text) -> Text | None:
    """Integers if all are whole, else floats. Integers beyond 64 bits are identifiers, which floats would merge."""
    if all_match(text[:100], WHOLE):
        try:
            whole = text.cast(pa.int64())
        except pa.ArrowInvalid:
            if all_match(text, WHOLE):
                return None
        else:
            return whole
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _possible_marks(text: Text) -> list[str]:
    return [decimal for decimal, pattern in NUMBER_WITH.items() if all_match(text, pattern)]


def _deciding_mark(marked: pa.Array, distinct: pa.Array, cells: Cells, name: str) -> str:
    """The decimal mark of a column of values like 1.234 or 1,234, from the rest of the file."""
    if name in cells.stored_as_numbers:
        return "."
    value, seen = marked[0].as_py(), set()
    for other, column in zip(cells.table.column_names, cells.table[:EVIDENCE_ROWS].columns, strict=True):
        text = pc.utf8_trim_whitespace(column)
        marks = _possible_marks(text.filter(matches(text, r"[-+]?\d.*")))
        # A spreadsheet's own numbers say nothing about how its text was typed.
        if len(marks) == 1 and other not in cells.stored_as_numbers:
            seen.add(marks[0])
    # Only semicolons and numbers kept as text in a spreadsheet cast doubt on a point.
    if "." in value and "," not in seen and cells.separator not in (";", None):
        return "."
    # In a comma-separated file, "1,2" may be a list, which is too little to overrule a point.
    if len(seen) == 1 and not ("." in value and cells.separator == ","):
        return seen.pop()
    # A format that writes the last zero of the decimal 1,680 would not write 197 bare, so this mark groups thousands.
    if pc.any(pc.ends_with(marked, "0")).as_py() and pc.any(matches(distinct, r"-?\d{3}")).as_py():
        return "," if "." in value else "."
    bare = value.replace(".", "").replace(",", "")
    raise BayesGLMError(
        f"{cells.cite(name, value)} could be {bare} or {value.replace(',', '.')}0, and nothing else in the file "
        "decides. Save the column without thousands separators, or with a number of decimals other than three."
    )
