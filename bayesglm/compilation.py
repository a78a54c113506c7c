"""How loops are compiled. Importing this file imports Numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator: `numba.njit` with these options, free of the GIL, and cached on disk wherever that is possible."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no folder that it can write to, as in a read-only install.
            return numba.njit(nogil=True, **options)(function)

    return compiled
