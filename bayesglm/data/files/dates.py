"""Read a column of dates, in the one spelling that fits all of its values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesglm.data.files.cells import Cells, all_match
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array

TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
ZONE = r" ?(?:Z|[-+]\d\d(?::?\d\d)?)"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
YEAR = r"(?:\d\d|\d{4})"
DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d",  # Looser forms would take in 1.2.10 and 10-11-12.
        rf"\d\d?\.?[-/ ]?{MONTH}[-/ ]?{YEAR}",
        rf"{MONTH}[-/ ]\d\d?,?[-/ ]{YEAR}",
    ]
)
ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"]
ORDERS += [order.replace("%m", month) for order in ORDERS[1:5] for month in ("%b", "%B")]
EARLIEST_MIDDLE = 1940
"""The middle of a span of two-digit years lies in the hundred years from this one."""
FIX = "Write the column's dates as YYYY-MM-DD."


def as_dates(distinct: pa.Array, cells: Cells, name: str, year: int | None = None) -> pa.Array | None:
    """Two-digit years are taken near `year`, if it is given."""
    if all_match(distinct, ISO) or all_match(distinct, ISO + ZONE):
        zoned = not all_match(distinct[:1], ISO)
        readings = {"ISO": pd.to_datetime(distinct.to_pandas(), format="ISO8601", errors="coerce", utc=zoned)}
    elif all_match(distinct, f"(?:{DAY})(?:(?:T|,? ){TIME})?"):
        readings = _readings(distinct)
    else:
        return None
    order, best = max(readings.items(), key=lambda item: item[1].count())
    if 2 * best.count() < len(best):
        return None  # Codes that only have the shape of dates.
    if best.hasnans:
        value = distinct[int(best.isna().argmax())].as_py()
        raise BayesGLMError(f"{cells.cite(name, value)} is not a date in the same format as the others. {FIX}")
    for other in readings.values():
        if not other.hasnans and (differs := other != best).any():
            at = int(differs.argmax())
            raise BayesGLMError(
                f"{cells.cite(name, distinct[at].as_py())} could be {best[at]:%d %B %Y} or {other[at]:%d %B %Y}, "
                f"and no other row decides. {FIX}"
            )
    if "%y" not in order:
        return pa.array(best)
    first = _first_year(np.unique(best.dt.year % 100)) if year is None else year - 50
    if first is None:
        raise BayesGLMError(
            f"{cells.cite(name, distinct[0].as_py())} has a two-digit year, and the column's years are spread too "
            f"widely to tell their centuries. {FIX}"
        )
    shifts = first + (best.dt.year - first) % 100 - best.dt.year
    for shift in shifts.unique():
        best = best.mask(shifts == shift, best + pd.DateOffset(years=int(shift)))
    return pa.array(best)


def _first_year(years: Array) -> int | None:
    """Of the shortest span that holds these two-digit years, or None if another is nearly as short.

    `%y` alone would put 68 and 69 a century apart.
    """
    gaps = np.diff(years, prepend=years[-1] - 100)
    if (gaps > gaps.max() / 1.25).sum() > 1:
        return None
    start, length = int(years[gaps.argmax()]), 100 - int(gaps.max())
    return EARLIEST_MIDDLE + (start + length // 2 - EARLIEST_MIDDLE) % 100 - length // 2


def _readings(distinct: pa.Array) -> dict[str, pd.Series]:
    """The column under each order of day, month and year, with NaT where a value does not fit."""
    parts = pc.extract_regex(distinct, f"^(?P<day>{DAY})(?:(?:T|,? )(?P<time>{TIME}))?$")
    day = pc.replace_substring_regex(parts.field("day"), "([A-Za-z]+)", r" \1 ")
    days = pc.utf8_trim_whitespace(pc.replace_substring_regex(day, "[-/., ]+", " ")).to_pandas()
    clock = pd.to_datetime("2000-01-01 " + parts.field("time").to_pandas(), format="mixed", errors="coerce")
    time = clock - pd.Timestamp("2000-01-01")
    # Wherever dates are written with dots and end in the year, the day comes first.
    orders = ["%d %m %Y", "%d %m %y"] if all_match(parts.field("day"), r"\d\d?\.\d\d?\.\d+") else ORDERS
    return {order: pd.to_datetime(days, format=order, errors="coerce") + time for order in orders}
