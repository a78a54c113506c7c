"""Monotone effects as the algorithms see them. Their coefficients are each level's distance from the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.compilation import loop
from bayesglm.design.layout import Curve
from bayesglm.numerics import Array

TYPICAL_STEP = 0.7
"""In standard errors: about the posterior mean of a step whose estimate is zero."""


@dataclass(frozen=True)
class Monotone:
    """All of a model's. Each has a direction, 1 or −1, that every one of its steps must follow."""

    names: list[str]
    levels: list[Array]
    """For each, its coefficients' places in x."""
    size: int
    """Of x."""

    @staticmethod
    def of(curves: Sequence[Curve], places: Array, size: int) -> Monotone:
        own = [curve for curve in curves if curve.term.monotone]
        return Monotone([curve.name for curve in own], [places[curve.columns] for curve in own], size)

    @cached_property
    def places(self) -> Array:
        return np.concatenate([np.zeros(0, np.intp), *self.levels])

    def steps(self, directions: Sequence[int]) -> Array:
        """The rows that take x to its steps, each of which must be zero or more."""
        rows = (np.eye(self.size)[places] * sign for places, sign in zip(self.levels, directions, strict=True))
        return np.vstack([np.zeros((0, self.size)), *(np.diff(each, axis=0, prepend=0) for each in rows)])


def free_gaussian(levels: Array, covariance: Array, direction: int) -> tuple[Array, Array]:
    """From a mode and the levels' covariance without bounds, a rough centre and covariance of `to_levels`'s input."""
    count = len(levels)
    differences = np.diff(np.eye(count), axis=0, prepend=0)
    errors = np.diag(differences @ np.linalg.inv(covariance) @ differences.T) ** -0.5
    steps = np.hypot(differences @ levels, TYPICAL_STEP * np.minimum(errors, np.sqrt(covariance[-1, -1]) / count**0.5))
    total, shares = direction * max(abs(levels[-1]), np.sqrt(covariance[-1, -1])), steps / steps.sum()
    spread = (np.diag(shares) - np.outer(shares, shares))[:, :-1]
    jacobian = np.cumsum(np.column_stack([total * spread, shares]), axis=0)
    precision = jacobian.T @ np.linalg.solve(covariance, jacobian)
    precision[:-1, :-1] += (np.eye(count - 1) - 1 / count) / 1.5  # a log share's variance is π²/6 at most
    return np.append(np.log(shares[:-1] / shares[-1]), levels[-1]), np.linalg.inv(precision)


@loop
def to_levels(theta: Array, shares: Array) -> float:
    """In place, from each step's log ratio to the last and then the total. Returns the shares' log density."""
    last, greatest, total, value = len(theta) - 1, 0.0, 0.0, 0.0
    for j in range(last):
        greatest = max(greatest, theta[j])
    for j in range(last + 1):
        exponent = (theta[j] if j < last else 0.0) - greatest
        shares[j] = math.exp(exponent)
        total, value = total + shares[j], value + exponent
    reached = 0.0
    for j in range(last + 1):
        shares[j] /= total
        reached += shares[j]
        theta[j] = theta[last] * reached if j < last else theta[last]
    return value - (last + 1) * math.log(total)


@loop
def from_levels(total: float, shares: Array, weight: float, gradient: Array) -> None:
    """Carries the gradient back through `to_levels`, in place, and adds `weight` times that of its density."""
    last, later, mean = len(shares) - 1, 0.0, 0.0
    for j in range(last, -1, -1):
        later += gradient[j]
        gradient[j] = later
        mean += shares[j] * later
    for j in range(last):
        gradient[j] = total * shares[j] * (gradient[j] - mean) + weight * (1 - (last + 1) * shares[j])
    gradient[last] = mean
