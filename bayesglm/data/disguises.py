"""Text that is not the factor it seems: numbers, dates, or measurements with a unit."""

import re
from collections.abc import Sequence
from typing import Any

from bayesglm.errors import BayesGLMError, listing

FIGURE = r"[-+−]?[$€£¥]?\s?[-+−]?(\d[\d,.' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£]?"
NUMBER_AS_TEXT = re.compile(rf"\s*({FIGURE}|\((?!\d+, ){FIGURE}\))\s*")
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)",
        rf"(\d\d?\.?[-/ ]?{MONTH}|{MONTH}[-/ ]\d\d?,?[-/ ])[-/ ]?(\d{{4}}|\d\d)",
    ]
)
DATE_AS_TEXT = re.compile(rf"\s*({DAY})([ T].*)?")
BEYOND = "more|less|fewer|over|under|above|below|up|plus|at least|at most|up to"
BOUND = rf"(?:[<>]=?|[≤≥+]|(?:(?:or|and|&)[ _]?)?(?:{BEYOND})(?: than)?)"
BAND = re.compile(rf"\s*(?:{BOUND}[ _]?\d+|\d+[ _]?{BOUND}|\d+ ?(?:[-–]|to|or) ?\d+|none|more)\s*", re.IGNORECASE)
MAX_DOSES = 20
"""Up to this many values such as "10 mg" are taken for the levels of an experiment; more are measurements."""


def refuse_disguised_numbers(name: str, levels: Sequence[Any], rows: Sequence[int], written: str | None = None) -> None:
    """Text that is mostly numbers or dates, by its levels or its rows, is more often an accident than a factor.

    `written` is its spelling in a formula, where it could be a factor.
    """
    if written and _is_banded(levels):
        return
    step = 1 + len(levels) // 2000
    sample, rows = [str(level) for level in levels[::step]], rows[::step]
    unit = _common_ending(sample) if len(levels) > MAX_DOSES else ""
    for what, pattern, suffix in (("dates", DATE_AS_TEXT, ""), ("numbers", NUMBER_AS_TEXT, unit)):
        fitting = [
            count for level, count in zip(sample, rows, strict=True) if pattern.fullmatch(level.removesuffix(suffix))
        ]
        if 2 * len(fitting) > len(sample) or (len(fitting) > 1 and sum(fitting) > 0.8 * sum(rows)):
            stray = [level for level in levels if not pattern.fullmatch(str(level).removesuffix(suffix))]
            found = f"{what} stored as text ({listing(levels, 3)})"
            if stray:
                found = f"mostly {what}, but also the text {listing(stray, 3)}"
            other_way = f", or write C({written}) if it really is a factor" if written else ""
            raise BayesGLMError(f"The column '{name}' holds {found}. Convert it to {what}{other_way}.")


def _common_ending(texts: list[str]) -> str:
    """The letters and signs, such as " kg", with which every text ends."""
    ending = re.split(r"\d", texts[0])[-1]
    return ending if all(text.endswith(ending) for text in texts) else ""


def _is_banded(levels: Sequence[Any]) -> bool:
    """A few whole numbers and bands of them, as in 0, 1, 2, 3+."""
    bands = [level for level in map(str, levels) if not re.fullmatch(r"\s*-?\d+\s*", level)]
    return len(levels) <= MAX_DOSES and bool(bands) and all(map(BAND.fullmatch, bands))
