"""Whether two fits' rows are the same observations, given that their responses are equal row by row.

Counts and classes can be equal by accident, as in any two tables sorted by their response.
"""

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, Labels
from bayesglm.data.table import Frame
from bayesglm.numerics import Array


def mismatch(one: Frame, other: Frame, responses: Array) -> str | None:
    """What shows that the rows do not pair up, if anything does."""
    shared = [name for name in one.columns if name in other.columns]
    differing = [name for name in shared if not _recodes(one.columns[name], other.columns[name])]
    if not differing and one.kept_index.equals(other.kept_index):
        return None
    agreeing = [_values(one.columns[name]) for name in shared if name not in differing]
    if not pd.DataFrame(dict(enumerate([*np.atleast_2d(responses), *agreeing]))).duplicated().any():
        return None  # What they agree on tells every row from the others.
    if differing:
        return f"their values of '{differing[0]}'"
    return "their row labels" if _same_labelling(one.kept_index, other.kept_index, responses) else None


def _values(column: Column) -> Array:
    return column.codes if isinstance(column, Labels) else column


def _recodes(one: Column, other: Column) -> bool:
    """Whether one is the other in new units, or with its levels renamed or merged."""
    a, b = _values(one), _values(other)
    if np.array_equal(a, b):
        return True
    if isinstance(one, Labels) or isinstance(other, Labels):
        pairs = pd.DataFrame({"a": a, "b": b}).drop_duplicates()
        return pairs["a"].is_unique or pairs["b"].is_unique
    return any(pd.Index(b[np.lexsort((b, ranks))]).is_monotonic_increasing for ranks in _both_ways(a))


def _both_ways(values: Array) -> tuple[Array, Array]:
    ranks = np.unique(values, return_inverse=True)[1]
    return ranks, -ranks


def _same_labelling(one: pd.Index, other: pd.Index, responses: Array) -> bool:
    """Whether a label means the same row in both. After `reset_index` it does not, and so shows nothing."""
    if not (one.is_unique and other.is_unique) or one.nlevels != other.nlevels:
        return False
    places = other.get_indexer(one)
    common = places >= 0
    return bool(common.any()) and np.array_equal(responses[..., common], responses[..., places[common]])
