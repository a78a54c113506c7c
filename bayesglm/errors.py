"""The package's error and warning, and the phrases that messages share."""

import difflib
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path


class BayesGLMError(ValueError):
    """Bad input. The message names the column, term or level, and says what to do."""


class BayesGLMWarning(UserWarning):
    """A result that needs the user's attention."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called the package."""
    warnings.warn(message, BayesGLMWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def require_count(name: str, count: object) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 1:
        raise BayesGLMError(f"{name} must be a whole number of 1 or more, not {count!r}.")
    return int(count)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, and a count of the rest."""
    found = [f"'{item}'" for item in items]
    rest = f" and {len(found) - most:,} more" if len(found) > most else ""
    return ", ".join(found[:most]) + rest


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the known ones."""
    names = list(known)
    by_lower_case = {option.lower(): option for option in names}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"The choices are {listing(names, 12)}." if names else ""
