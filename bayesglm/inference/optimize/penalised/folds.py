"""Which rows each fold of a cross-validation holds out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.rows import Block, Rows, StoredRows
from bayesglm.errors import BayesGLMError
from bayesglm.inference.optimize.penalised.losses import ChangedRows
from bayesglm.inference.optimize.penalised.scaling import counts_of
from bayesglm.numerics import Array

DEFAULT_FOLDS = 10
MAX_SPLIT_CELLS = 2**27


@dataclass(frozen=True)
class Folds(ABC):
    count: int
    kind: str

    @abstractmethod
    def held_out(self, fold: int, block: Block) -> Array:
        """How many occurrences of each row."""

    def kept(self, fold: int, block: Block) -> Array:
        return counts_of(block) - self.held_out(fold, block)

    def rows(self, rows: Rows, fold: int, *, held_out: bool) -> Rows:
        def chosen(block: Block) -> Block:
            counts = (self.held_out if held_out else self.kept)(fold, block)
            # A block may not be empty, so it keeps a row that counts for nothing.
            places = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.intp)
            part, frequency = block.take(places), None if (counts[places] == 1).all() else counts[places]
            return replace(part, observed=replace(part.observed, frequency=frequency))

        return StoredRows(chosen(rows.block)) if isinstance(rows, StoredRows) else ChangedRows(rows, chosen)


def _numbers(block: Block) -> slice:
    return slice(block.position[1], block.position[1] + len(block))


@dataclass(frozen=True)
class LabelledFolds(Folds):
    labels: Array

    def held_out(self, fold: int, block: Block) -> Array:
        return counts_of(block) * (self.labels[_numbers(block)] == fold)


@dataclass(frozen=True)
class SplitFolds(Folds):
    """A row that occurred several times may be held out by several folds, as its copies would be."""

    occurrences: Array

    def held_out(self, fold: int, block: Block) -> Array:
        return self.occurrences[fold, _numbers(block)].astype(float)


@dataclass(frozen=True)
class HashedFolds(Folds):
    """For a Dask frame: a row's fold follows from its position, so nothing is stored."""

    key: int

    def held_out(self, fold: int, block: Block) -> Array:
        bits = np.random.PCG64([self.key, block.position[0]]).advance(int(block.position[1])).random_raw(len(block))
        return counts_of(block) * (bits % self.count == fold)


def random_folds(design: Design, count: int, rng: np.random.Generator) -> Folds:
    """Of equal sizes, with each class spread evenly over them."""
    rows, family = design.rows.without_predictors(), design.family
    if design.frame is None:
        return HashedFolds(count, "random", int(rng.integers(2**62)))
    frequency = design.frame.frequency
    repeated = frequency is not None and (frequency > 1).any() and (frequency % 1 == 0).all()
    total = int(frequency.sum()) if frequency is not None and repeated else rows.count
    if total < max(count, 3):
        raise BayesGLMError(
            f"Cross-validation in {count:,} folds needs at least {max(count, 3):,} rows, and there are {total:,}. "
            "Use fewer folds, or give the penalty its λ."
        )
    if frequency is not None and repeated:
        if count * rows.count > MAX_SPLIT_CELLS:
            raise BayesGLMError(f"{count:,} folds are too many for rows with a frequency. Use fewer, or give labels.")
        occurrences = rng.multinomial(frequency.astype(np.int64), np.full(count, 1 / count)).T
        occurrences = occurrences[occurrences.any(axis=1)]
        if len(occurrences) > 1:
            return SplitFolds(len(occurrences), "random", occurrences)
    order, stratified = rng.permutation(rows.count), family.support in ("binary", "classes")
    if stratified:
        order = order[np.lexsort(np.atleast_2d(rows.collect(lambda block: block.observed.y))[:, order])]
    labels = np.argsort(order) % count
    return LabelledFolds(min(count, rows.count), "stratified" if stratified else "random", labels)
