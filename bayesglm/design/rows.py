"""The one way to touch rows: apply a function to each block of them, and add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.design.layout import Layout
from bayesglm.design.matrix import Basis, Matrix, spans_of
from bayesglm.design.timeline import Timeline
from bayesglm.families import Observations
from bayesglm.numerics import Array
from bayesglm.runtime import Progress, in_threads

BLOCK_CELLS = 2**19
"""Of the design matrix: a block stays in the processor's cache, yet outweighs Python's overhead."""
TILE_CELLS = 2**16
"""Of predictors (parameter vectors × rows), which pass through several element-wise steps."""
STORED_CELLS = 2**22
"""A smaller design matrix is kept whole. A larger one is never held, but rebuilt block by block."""


@dataclass(frozen=True)
class Membership:
    """For one group term: each row's level, and the (effects, rows) columns that the level's effects multiply."""

    codes: Array
    columns: Array
    predictor: int = 0
    """Which formula the term is in."""

    def take(self, rows: slice | Array) -> Membership:
        return Membership(self.codes[rows], self.columns[:, rows], self.predictor)

    def times(self, effects: Array) -> Array:
        """(..., levels, effects) to (..., rows)."""
        return add_up(effects[..., self.codes, k] * column for k, column in enumerate(self.columns))


@dataclass(frozen=True)
class Side:
    """The columns and offset of a parameter's formula."""

    X: Matrix
    offset: Array

    def take(self, rows: slice | Array) -> Side:
        return Side(self.X.take(rows), self.offset[rows])


@dataclass(frozen=True)
class History:
    """For each row of a series, the known values before and after it."""

    places: Array
    gaps: Array
    """Both (2, rows). A gap is in steps, and is infinite where there is no such value."""
    codes: Array
    """Each row's place in `path`."""
    timeline: Timeline
    path: Array
    """For each distinct moment in order: its two gaps in a joint draw, and whether the first is to the one before."""
    known: Encoded | None
    """The rows whose errors are the values. Without them, the values are the last group term's effects."""
    layout: Layout

    def take(self, rows: slice | Array) -> History:
        return replace(self, places=self.places[:, rows], gaps=self.gaps[:, rows], codes=self.codes[rows])


@dataclass(frozen=True)
class Block:
    X: Matrix
    observed: Observations
    offset: Array | None = None
    groups: tuple[Membership, ...] = ()
    position: tuple[int, int] = (0, 0)
    """The partition, and the first row within it."""
    others: tuple[Side, ...] = ()
    history: History | None = None
    """`predictor` leaves it out."""

    def __len__(self) -> int:
        return len(self.X)

    def predictor(self, coef: Array, effects: Sequence[Array] = ()) -> Array:
        """η for coefficients shaped (..., columns), with each group term's effects if they are given."""
        if self.others:
            return self._predictors(coef, effects)
        eta = self.X.times(coef)
        if self.offset is not None:
            eta += self.offset
        for group, values in zip(self.groups, effects, strict=False):
            eta += group.times(values)
        return eta

    def _predictors(self, coef: Array, effects: Sequence[Array]) -> Array:
        eta = np.stack([X.times(coef[..., span]) for X, span in self.matrices], axis=-2)
        if self.offset is not None or any(other.offset.any() for other in self.others):
            eta += self.offsets
        for group, values in zip(self.groups, effects, strict=False):
            eta[..., group.predictor, :] += group.times(values)
        return eta

    @cached_property
    def matrices(self) -> list[tuple[Matrix, slice]]:
        """Each formula's columns, and their coefficients' places."""
        matrices = [self.X, *(other.X for other in self.others)]
        return list(zip(matrices, spans_of([X.width for X in matrices]), strict=True))

    @cached_property
    def offsets(self) -> Array:
        """(formulas, rows)."""
        return np.stack([np.zeros(len(self)) if self.offset is None else self.offset, *(o.offset for o in self.others)])

    def without_offsets(self) -> Block:
        return replace(self, offset=None, others=tuple(Side(other.X, np.zeros(len(self))) for other in self.others))

    def held_at(self, X: Matrix, eta: Array) -> Block:
        """With other columns in the main formula and none in the rest, and this η where the coefficients are zero."""
        if not self.others:
            return Block(X, self.observed, eta)
        return Block(X, self.observed, eta[0], others=tuple(Side(Matrix(X.dense[:0]), held) for held in eta[1:]))

    def pull_back(self, values: Array) -> Array:
        """The transpose of `predictor`: from the shape of η to that of the coefficients."""
        if not self.others:
            return self.X.transpose_times(values)
        return np.concatenate([X.transpose_times(values[..., k, :]) for k, (X, _) in enumerate(self.matrices)], axis=-1)

    def gram(self, weights: Array) -> Array:
        """The coefficients' information, from that of each row's η."""
        if weights.ndim == 1:
            return self.X.gram(weights)
        count = range(len(weights))

        def part(a: int, b: int) -> Array:
            if not self.others:  # a softmax, whose weights off the diagonal are all negative
                return self.X.gram(np.abs(weights[a, b])) * (1 if a == b else -1)
            first, second = self.matrices[a][0], self.matrices[b][0]
            return first.gram(weights[a, b]) if a == b else first.cross(second, weights[a, b])

        upper = {(a, b): part(a, b) for a in count for b in count[a:]}
        return np.block([[upper[a, b] if a <= b else upper[b, a].T for b in count] for a in count])

    def take(self, rows: slice | Array) -> Block:
        position = (self.position[0], self.position[1] + (rows.start or 0 if isinstance(rows, slice) else 0))
        offset, groups = _take(self.offset, rows), tuple(group.take(rows) for group in self.groups)
        others = tuple(other.take(rows) for other in self.others)
        history = self.history and self.history.take(rows)
        return Block(self.X.take(rows), self.observed.take(rows), offset, groups, position, others, history)

    @staticmethod
    def concatenate(blocks: Sequence[Block]) -> Block:
        def joined(arrays: list[Any]) -> Any:
            if all(array is None for array in arrays):
                return None
            # A partition whose shares are all 0 or 1 has weights where the others have trials. None stands for ones.
            filled = [np.ones(len(block)) if a is None else a for block, a in zip(blocks, arrays, strict=True)]
            return np.concatenate(filled, axis=-1)

        if len(blocks) == 1:
            return blocks[0]
        observed = [joined([getattr(block.observed, field.name) for block in blocks]) for field in fields(Observations)]
        groups = tuple(
            Membership(
                joined([part.codes for part in parts]), joined([part.columns for part in parts]), parts[0].predictor
            )
            for parts in zip(*(block.groups for block in blocks), strict=True)
        )
        matrix = Matrix.concatenate([block.X for block in blocks])
        others = tuple(
            Side(Matrix.concatenate([part.X for part in parts]), joined([part.offset for part in parts]))
            for parts in zip(*(block.others for block in blocks), strict=True)
        )
        return Block(matrix, Observations(*observed), joined([b.offset for b in blocks]), groups, others=others)


def _take(values: Array | None, rows: slice | Array) -> Array | None:
    return None if values is None else values[rows]


@dataclass(frozen=True)
class Encoded:
    """Rows as the values of their factors, before any is expanded into columns."""

    count: int
    values: dict[str, Array]
    observed: Observations
    offset: Array | None
    groups: tuple[Membership, ...]
    history: History | None = None

    def block(self, layout: Layout, basis: Basis, rows: slice | Array, partition: int = 0) -> Block:
        span = range(self.count)[rows] if isinstance(rows, slice) else rows
        matrix, groups = layout.matrix(self.values, rows, len(span), basis), tuple(g.take(rows) for g in self.groups)
        position = (partition, span.start if isinstance(span, range) else 0)
        others = tuple(
            Side(
                other.matrix(self.values, rows, len(span), own),
                sum((self.values[name][rows] for name in other.offsets if len(span)), np.zeros(len(span))),
            )
            for other, own in zip(layout.others, basis.others, strict=True)
        )
        history = self.history and self.history.take(rows)
        return Block(matrix, self.observed.take(rows), _take(self.offset, rows), groups, position, others, history)


def add_up(results: Iterable[Any]) -> Any:
    """The sum of arrays, numbers or lists, or of tuples of them."""
    total = None
    for result in results:
        if total is not None and isinstance(result, tuple):
            total = tuple(a + b for a, b in zip(total, result, strict=True))
        else:
            total = result if total is None else total + result
    return total


def tiles(batch: int, rows: int) -> list[slice]:
    """Cuts a batch of parameter vectors so that their predictors for `rows` rows stay in cache."""
    size = max(TILE_CELLS // max(rows, 1), 1)
    return [slice(start, start + size) for start in range(0, batch, size)]


class Rows(ABC):
    count: int
    in_memory = True

    @abstractmethod
    def map[R](self, function: Callable[[Block], R], batch: int = 1) -> Iterator[R]:
        """Each block's result, in order. `batch` is how many predictors the function computes for each row."""

    def sum(self, function: Callable[[Block], Any], batch: int = 1) -> Any:
        return add_up(self.map(function, batch))

    def collect(self, function: Callable[[Block], Array], batch: int = 1) -> Array:
        """Results with rows along their last axis, joined."""
        return np.concatenate(list(self.map(function, batch)), axis=-1)

    @abstractmethod
    def sample(self, size: int) -> Block:
        """Up to about `size` rows from all over the data."""

    def whole(self) -> Block:
        return self.sample(self.count)

    def _spans(self, columns: int, batch: int) -> list[slice]:
        most = min(max(BLOCK_CELLS // max(columns, 1), 512), TILE_CELLS // min(batch, 128), 2**15)
        size = -(-self.count // max(-(-self.count // most), 1)) or 1
        return [slice(start, start + size) for start in range(0, max(self.count, 1), size)]

    def _spread(self, size: int) -> slice | Array:
        # A fixed stride could fall in step with a pattern in the rows; the golden ratio cannot.
        if size >= self.count:
            return slice(None)
        return ((np.arange(size) + np.arange(size) * 0.6180339887 % 1) * (self.count / size)).astype(np.intp)


def _run[T, R](function: Callable[[T], R], items: Sequence[T], work: float) -> Iterator[R]:
    """Threads cost more than they save on a little work."""
    if work < 2e6:
        yield from map(function, items)
        return
    with Progress("Reading rows", len(items)) as progress:
        for result in in_threads(function, items):
            progress.advance()
            yield result


class StoredRows(Rows):
    def __init__(self, block: Block) -> None:
        self.block, self.count = block, len(block)
        self._cut: dict[int, list[Block]] = {}

    def map[R](self, function: Callable[[Block], R], batch: int = 1) -> Iterator[R]:
        columns, key = len(self.block.X.dense), min(batch, 128)
        if key not in self._cut:
            spans = self._spans(columns, batch)
            self._cut[key] = [self.block.take(span) for span in spans] if len(spans) > 1 else [self.block]
        return _run(function, self._cut[key], self.count * (columns + 4 * batch))

    def sample(self, size: int) -> Block:
        return self.block if size >= self.count else self.block.take(self._spread(size))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cut": {}}


@dataclass
class FormulaRows(Rows):
    """Rows whose columns can be laid out in any way, in any coordinates."""

    layout: Layout
    basis: Basis

    def rebased(self, basis: Basis) -> FormulaRows:
        return replace(self, basis=basis)

    def without_predictors(self) -> FormulaRows:
        """The same rows with an intercept alone, for work that needs only the response."""
        layout = Layout.intercept_only()
        return replace(self, layout=layout, basis=layout.plain_basis)


@dataclass
class EncodedRows(FormulaRows):
    encoded: Encoded
    partition: int = 0

    def __post_init__(self) -> None:
        self.count = self.encoded.count

    def _block(self, rows: slice | Array) -> Block:
        return self.encoded.block(self.layout, self.basis, rows, self.partition)

    @cached_property
    def _stored(self) -> StoredRows | None:
        small = self.count * sum(len(basis.shift) for basis in (self.basis, *self.basis.others)) <= STORED_CELLS
        return StoredRows(self._block(slice(None))) if small else None

    def map[R](self, function: Callable[[Block], R], batch: int = 1) -> Iterator[R]:
        if self._stored:
            return self._stored.map(function, batch)
        columns = len(self.basis.shift)

        def cut(span: slice) -> list[R]:
            return list(StoredRows(self._block(span)).map(function, batch))

        return (result for results in _run(cut, self._spans(columns, 1), np.inf) for result in results)

    def sample(self, size: int) -> Block:
        return self._stored.sample(size) if self._stored else self._block(self._spread(size))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_stored"}
