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

    def take(self, rows: slice | Array) -> "Observations":
        parts = [getattr(self, field.name) for field in fields(self)]
        return Observations(self.y[..., rows], *(None if part is None else part[rows] for part in parts[1:]))
