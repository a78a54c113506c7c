"""The package's error and warning, and the phrases that messages share."""

import re
import warnings
from collections.abc import Iterable
from itertools import zip_longest
from numbers import Integral
from pathlib import Path


class BayesGLMError(ValueError):
    """Bad input. The message names the column, term or level, and says what to do.

    Examples
    --------
    >>> try:
    ...     bg.fit("Sales ~ Tv", ads)
    ... except bg.BayesGLMError as error:
    ...     print("TV" in str(error))
    True
    """


class BayesGLMWarning(UserWarning):
    """A result that needs the user's attention.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=bg.BayesGLMWarning):
    ...     clean = bg.fit("Sales ~ TV", ads, seed=1)
    """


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


def suggestion(name: object, known: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the known name of which this is a misspelling, or else lists the known ones."""
    names = list(known)
    close = {option: slips for option in names if (slips := _slips(str(name), str(option))) is not None}
    if close:
        return f"Did you mean '{min(close, key=close.__getitem__)}'?"
    return f"The choices are {listing(names, most)}." if names else ""


def _slips(typed: str, meant: str) -> int | None:
    """The typing errors that turn one name into the other, case and punctuation aside. None if it is another word."""
    first, second = (re.sub(r"[\W_]", "", name.casefold()) or name for name in (typed, meant))
    if first == second:
        return 0
    # Two edits turn many a short word into another, as they turn a word into its prefixed form.
    allowed = 2 if min(len(first), len(second)) >= 7 and first[0] == second[0] else 1
    is_code = len(first) == len(second) <= 2 or re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)
    return None if is_code else next((k for k in range(1, allowed + 1) if _within(first, second, k)), None)


def _within(first: str, second: str, edits: int) -> bool:
    """Whether so many insertions, deletions, substitutions or swaps of neighbours make the two equal."""
    if not edits or abs(len(first) - len(second)) > edits:
        return first == second
    shared = next((k for k, (a, b) in enumerate(zip_longest(first, second)) if a != b), len(first))
    a, b = first[shared:], second[shared:]
    options = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1::-1] + a[2:], b)]
    return any(_within(*option, edits - 1) for option in options)
