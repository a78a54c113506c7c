"""The response as a family sees it."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from bayesglm.numerics import Array, product, scaled, weighted_sum


@dataclass(frozen=True)
class Observations:
    """Rows run along the last axis, and None stands for all ones.

    `y` is on the scale of the mean: for a binomial it is the share of `trials`, for a rate the count over `trials`,
    and for unordered classes it has a row of shares for each class. An ordinal `y` is the class's number, from 0.
    """

    y: Array
    trials: Array | None = None
    weights: Array | None = None
    frequency: Array | None = None
    censoring: Array | None = None
    """(2, rows): the value lies above the first, up to the second. Where they are equal it is `y` exactly."""
    truncation: Array | None = None
    """(2, rows): only a value above the first, up to the second, could have been seen."""

    @cached_property
    def exact(self) -> Array:
        """Whether each row's value is known."""
        return np.ones(self.y.shape[-1], bool) if self.censoring is None else self.censoring[0] == self.censoring[1]

    @cached_property
    def exact_rows(self) -> tuple[Array, Observations]:
        rows = np.flatnonzero(self.exact)
        return rows, self.take(rows)

    @cached_property
    def censored_ranges(self) -> Ranges:
        assert self.censoring is not None
        return Ranges.of(self.censoring, self.weights)

    @cached_property
    def truncated_ranges(self) -> Ranges:
        assert self.truncation is not None
        return Ranges.of(self.truncation, self.weights)

    @cached_property
    def precision(self) -> Array | None:
        """What divides the variance of `y`."""
        return product(self.trials, self.weights)

    @cached_property
    def mass(self) -> Array | None:
        """What multiplies each row's kernel in the log likelihood of all rows."""
        return product(self.precision, self.frequency)

    @cached_property
    def weighted_y(self) -> Array:
        return scaled(self.y, self.mass)

    @cached_property
    def log_y(self) -> Array:
        return np.log(self.y)

    @cached_property
    def summed_log_y(self) -> Array:
        return weighted_sum(np.log(self.y), self.mass)

    @cached_property
    def summed_mass(self) -> Array:
        return weighted_sum(np.ones(self.y.shape[-1]), self.mass)

    def take(self, rows: slice | Array) -> Observations:
        parts = [getattr(self, field.name) for field in fields(self)]
        return Observations(self.y[..., rows], *(None if part is None else part[..., rows] for part in parts[1:]))


@dataclass(frozen=True)
class Ranges:
    """Rows sorted by the kind of their range, each kind with its positions and its finite ends as responses."""

    tails: list[tuple[Array, Observations, bool]]
    """With whether the range lies above the end."""
    intervals: list[tuple[Array, Observations, Observations]]

    @staticmethod
    def of(ends: Array, weights: Array | None = None) -> Ranges:
        def at(end: int, rows: Array) -> Observations:
            return Observations(ends[end, rows], weights=None if weights is None else weights[rows])

        low, high = np.isfinite(ends)
        above, below, between = map(np.flatnonzero, (low & ~high, high & ~low, low & high & (ends[0] < ends[1])))
        return Ranges(
            [(rows, at(end, rows), not end) for end, rows in enumerate((above, below)) if len(rows)],
            [(between, at(0, between), at(1, between))] if len(between) else [],
        )
