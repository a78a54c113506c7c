"""What a caller knows of a file's column, so that its type need not be guessed from its cells alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Hint:
    labels: frozenset[str] | None = None
    """If the column is text: its known labels, none of which marks a missing value."""
    identifier: bool = False
    """Whether cells that differ, such as 1.1 and 1.10, must stay apart."""
    year: int | None = None
    """A two-digit year is the one nearest to this."""
    verbatim: bool = False
    """Whether the cells are wanted exactly as written. It holds for all the columns of one reading, or for none."""


NO_HINT = Hint()


def hint_for(name: str, chosen: Collection[str]) -> Hint:
    """Columns are chosen by their names, or by a dict from names to hints."""
    return chosen.get(name, NO_HINT) if isinstance(chosen, Mapping) else NO_HINT
