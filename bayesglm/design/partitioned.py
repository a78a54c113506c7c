"""A Dask frame as a source of blocks. Each pass reads every partition where it lives, and only results travel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np

from bayesglm.data.table import Frame, read_frame
from bayesglm.design.layout import Layout
from bayesglm.design.learning import informative
from bayesglm.design.matrix import Basis
from bayesglm.design.rows import Block, EncodedRows, FormulaRows, add_up
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.runtime import Progress, numerical_work, on_this_thread

SAMPLE_ROWS = 2**16


@dataclass
class DaskPartitions:
    table: Any
    names: list[str]
    weights: str | None
    frequency: str | None
    open_ended: tuple[str, ...] = ()
    passes: int = 0
    sampled: list[Frame] = field(default_factory=list)

    def __post_init__(self) -> None:
        for role, given in (("weights", self.weights), ("frequency", self.frequency)):
            if given is not None and not isinstance(given, str):
                raise BayesGLMError(f"With a Dask frame, {role} must be the name of one of its columns.")
        self.count = self.table.npartitions

    def map[R](self, function: Callable[[Frame], R]) -> list[R]:
        return self.numbered_map(lambda frame, _: function(frame))

    def numbered_map[R](self, function: Callable[[Frame, int], R]) -> list[R]:
        """The first pass also brings home a few evenly spaced rows, for starting values."""
        extras = [name for name in (self.weights, self.frequency) if name is not None]
        share = 0 if self.passes else -(-SAMPLE_ROWS // self.count)
        read = partial(
            read_frame, names=self.names, weights=self.weights, frequency=self.frequency, open_ended=self.open_ended
        )
        task = dask.delayed(partial(_visit, function, read, share), pure=False)
        parts = self.table[list(dict.fromkeys([*self.names, *extras]))].to_delayed()
        self.passes += 1
        with Progress(f"Pass {self.passes} over the data") as progress:
            results = dask.compute(*(task(part, number) for number, part in enumerate(parts)))
            progress.advance()
        self.sampled += [sample for _, sample in results if sample is not None]
        return [result for result, _ in results]


def _visit(
    function: Callable[[Frame, int], Any],
    read: Callable[[Any], Frame],
    share: int,
    table: Any,
    number: int,
) -> tuple[Any, Frame | None]:
    with on_this_thread(), numerical_work():
        frame = read(table)
        if not share or not len(frame):
            return function(frame, number), None
        rows = np.sort(np.random.default_rng(number).choice(len(frame), min(share, len(frame)), replace=False))
        sample = frame.take(rows)
        return function(frame, number), Frame(sample.columns, sample.kept_index, None, sample.weights, sample.frequency)


def _encode(
    schema: Schema, family: Family, layout: Layout, basis: Basis, frame: Frame, number: int
) -> EncodedRows | None:
    frame = informative(schema, frame)
    if not len(frame):
        return None
    evaluator = schema.evaluator(frame)
    return EncodedRows(layout, basis, schema.encode(evaluator, schema.observe(evaluator, family, frame)), number)


@dataclass
class PartitionedRows(FormulaRows):
    partitions: DaskPartitions
    schema: Schema
    family: Family
    count: int
    in_memory = False

    def _each_partition(self, reduce: Callable[[EncodedRows], Any]) -> list[Any]:
        encode = partial(_encode, self.schema, self.family, self.layout, self.basis)
        results = self.partitions.numbered_map(lambda *part: None if (rows := encode(*part)) is None else reduce(rows))
        return [result for result in results if result is not None]

    def map[R](self, function: Callable[[Block], R], batch: int = 1) -> Iterator[R]:
        return (one for many in self._each_partition(lambda rows: list(rows.map(function, batch))) for one in many)

    def sum(self, function: Callable[[Block], Any], batch: int = 1) -> Any:
        return add_up(self._each_partition(lambda rows: rows.sum(function, batch)))

    def sample(self, size: int) -> Block:
        parts = [
            _encode(self.schema, self.family, self.layout, self.basis, frame, 0) for frame in self.partitions.sampled
        ]
        return Block.concatenate([part.sample(-(-size // len(parts))) for part in parts if part is not None])

    def whole(self) -> Block:
        raise BayesGLMError("This needs every row at once, which a Dask frame is never asked for. Pass data.compute().")
