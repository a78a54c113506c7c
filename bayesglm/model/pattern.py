"""Which entries of the effects' precision, and of its Cholesky factor, are kept.

Nested terms are eliminated with no fill. Crossed ones leave a dense tail. Where that would cost too much, the links
between crossed terms are dropped, and the factor is only a preconditioner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesglm.model.joint import Joint
from bayesglm.numerics import Array

MAX_SPARSE_TAIL = 40
"""A longer dense tail goes to LAPACK."""


class Columns(NamedTuple):
    """A lower triangle by columns, each beginning with its diagonal. One last value takes dropped links."""

    starts: Array
    rows: Array
    targets: Array
    """For each eliminated column, and each pair of its entries in turn, the entry that their product updates."""
    eliminated: int
    """The columns after these are dense."""


@dataclass(frozen=True)
class Pattern:
    columns: Columns
    pairs: Array
    """(2, pairs) of slots."""
    places: Array
    """(pairs, rows): the entry that each pair of slots adds to."""
    complete: bool

    @property
    def size(self) -> int:
        return len(self.columns.rows) + 1

    @cached_property
    def diagonal(self) -> Array:
        return self.columns.starts[:-1].astype(np.intp)

    def assemble(self, loadings: Array, weighted: Array) -> Array:
        """ZᵀWZ, from the loadings Z and WZ."""
        products = np.einsum("spn,spn->sn", loadings[self.pairs[0]], weighted[self.pairs[1]])
        return np.bincount(self.places.ravel(), products.ravel(), self.size).astype(float, copy=False)

    def add_couplings(self, values: Array, along: Array, across: Array) -> None:
        """A tridiagonal matrix among the first effects."""
        linked = np.flatnonzero(across)
        values[self.diagonal[: len(along)]] += along
        values[self.diagonal[linked] + 1] += across[linked]

    def level_blocks(self, effects: slice, size: int) -> Array:
        """(levels, size, size): the entries that link each level's own effects."""
        first, second = np.indices((size, size))
        return self.diagonal[effects].reshape(-1, size)[:, np.minimum(first, second)] + np.abs(first - second)


def dense_corner(size: int, linked: int) -> Columns:
    """The first so many are all linked, and the rest are on their own."""
    columns, rows = np.triu_indices(linked)
    starts = np.append(np.searchsorted(columns, np.arange(linked)), len(rows) + np.arange(size - linked + 1))
    pairs = [np.add(np.tril_indices(linked - 1 - j), j + 1) for j in range(linked)]
    later, earlier = np.hstack([np.zeros((2, 0), np.intp), *pairs])
    parts = starts, np.append(rows, np.arange(linked, size)), starts[earlier] + later - earlier
    return Columns(*(part.astype(np.uint32) for part in parts), size)  # type: ignore[call-arg, arg-type]


def pattern_of(joint: Joint, max_tail: int, max_updates: float, *, dense_tail: bool) -> Pattern:
    """Complete if that is within the limits, on the tail's columns and on the updates made one by one."""
    count = len(joint.groups)
    nested = np.eye(count, dtype=bool)
    for a, b in zip(*np.triu_indices(count, 1), strict=True):
        inner, parent = joint.groups[a].term, np.zeros(joint.groups[a].term.levels, np.intp)
        parent[inner.codes] = joint.groups[b].term.codes
        nested[a, b] = (parent[inner.codes] == joint.groups[b].term.codes).all()
    # Eliminating a level links all the later levels that its rows have. Among nested terms, they are linked already.
    first = next((k for k in range(count) if not nested[:k, k].all()), count)
    tail = joint.groups[first].effects.start if first < count else joint.effects
    if joint.effects - tail <= max_tail:
        eliminated = tail if dense_tail and joint.effects - tail > MAX_SPARSE_TAIL else joint.effects
        if found := _laid_out(joint, np.ones((count, count), bool), tail, eliminated, max_updates):
            return found
    # Whole chains of nested terms are kept, which leaves diagonal blocks of a positive definite matrix.
    chain: Array = np.arange(count)
    for k in range(count):
        chain[k] = next((c for c in chain[:k] if nested[:k, k][chain[:k] == c].all()), k)
    linked = chain[:, None] == chain
    linked[np.cumprod([nested[a, a:].all() for a in range(count)], dtype=bool)] = True
    found = _laid_out(joint, linked, joint.effects, joint.effects, np.inf)
    assert found is not None
    return found


def _laid_out(joint: Joint, linked: Array, tail: int, eliminated: int, max_updates: float) -> Pattern | None:
    size, owners = joint.effects, np.repeat(np.arange(len(joint.groups)), [p.term.size for p in joint.groups])
    pairs = np.array(np.nonzero(np.triu(linked[np.ix_(owners, owners)])))
    wanted = joint.index[pairs[0]] * size + joint.index[pairs[1]]
    dense = np.triu_indices(size - tail)
    keys = np.union1d(wanted[wanted < tail * size], np.append(np.arange(tail) * (size + 1), [size, 1] @ joint.links))
    keys = np.append(keys, (dense[0] + tail) * size + dense[1] + tail)
    starts, rows = np.searchsorted(keys, np.arange(size + 1) * size), keys % max(size, 1)
    below = np.diff(starts[: eliminated + 1]) - 1
    if below @ (below + 1) / 2 > max_updates:
        return None

    def place(column: Array, row: Array) -> Array:
        found, scattered = starts[column] + row - column, column < tail
        key = column[scattered] * size + row[scattered]
        near = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        found[scattered] = np.where(keys[near] == key, near, len(keys))
        return found

    ranks = np.arange(starts[eliminated]) - np.repeat(starts[:eliminated], below + 1)
    later = np.repeat(np.arange(len(ranks)), ranks)
    earlier = np.arange(len(later)) - np.repeat(np.cumsum(ranks) - 1 - np.arange(len(ranks)), ranks)
    whole = (part.astype(np.uint32) for part in (starts, rows, place(rows[earlier], rows[later])))
    places = place(joint.index[pairs[0]], joint.index[pairs[1]])
    return Pattern(Columns(*whole, eliminated), pairs, places, len(pairs.T) == len(owners) * (len(owners) + 1) // 2)  # type: ignore
