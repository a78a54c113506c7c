"""Newton's method with a line search, on any log density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import linalg

from bayesglm.model.density import Objective
from bayesglm.numerics import Array

MAX_STEPS = 200
SHORTER = 0.5 ** np.array([1, 2, 3, 5, 8, 12, 17, 24, 32, 42])
LONGER = 2.0 ** np.arange(1, 25, 2)
LEVEL = 1e-6
"""A gain in log density below which continued movement means that the maximum is at infinity."""
STILL = 1e-3


@dataclass(frozen=True)
class Mode:
    """The last point evaluated. `best` is a step further on, and closer still."""

    x: Array
    value: float
    gradient: Array
    information: Array
    step: Array
    outcome: Literal["converged", "unbounded", "stalled"]

    @property
    def best(self) -> Array:
        return self.x + self.step if self.outcome == "converged" else self.x


def inverse_root(information: Array) -> Array:
    """Upper triangular R with R·Rᵀ the inverse. Directions of no or wrong curvature are given a positive one."""
    if not len(information):
        return information
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-300))
    correlation = information * scale
    correlation *= scale[:, None]
    if not np.isfinite(correlation).all():
        correlation = np.nan_to_num(correlation, posinf=1.0, neginf=-1.0)
    triangle, failed = linalg.lapack.dpotrf(correlation)
    if failed:
        sizes, directions = np.linalg.eigh(correlation)
        sizes = np.maximum(np.abs(sizes), 1e-14 * max(np.abs(sizes).max(), 1))
        triangle = np.linalg.qr(np.sqrt(sizes)[:, None] * directions.T, mode="r")
    return scale[:, None] * linalg.lapack.dtrtri(triangle)[0]


def binding_pulls(whitened: Array, gaps: Array, low: Array, high: Array) -> Array:
    """The multipliers of kinks or bounds on some rows of x, which a Newton step leaves at `gaps`.

    `whitened` is those rows times the covariance's root. Each multiplier lies between its `low` and `high`.
    """
    from scipy.optimize import lsq_linear

    lengths = np.linalg.norm(whitened, axis=1)
    unit = whitened / lengths[:, None]
    target = np.linalg.lstsq(unit, gaps / lengths)[0]
    return lsq_linear(unit.T, target, (low * lengths, high * lengths), "bvls", tol=1e-14).x / lengths


def maximise(
    objective: Objective,
    start: Array,
    tolerance: float,
    *,
    free: slice = slice(None),
    movement: Callable[[Array], float] | None = None,
) -> Mode:
    """Stops when twice the gain that a step promises is below `tolerance`.

    `movement` measures a step in the model's own terms. With it, a maximum at infinity is told from a finite one.
    """
    x, step, drifting = start, np.zeros(len(start)), 0
    value, gradient, information = objective.curvature(x)
    for _ in range(MAX_STEPS if np.isfinite(value) else 0):
        step = np.zeros(len(x))
        step[free] = _solve(information[free, free], gradient[free])
        decrement, moving = gradient @ step, movement is not None and movement(step) > STILL
        if decrement < tolerance and not moving:
            return Mode(x, value, gradient, information, step, "converged")
        drifting = drifting + 1 if moving and decrement < LEVEL else 0
        if drifting > 2:
            # One extreme row can make a distant maximum look like none, so look far ahead first.
            length, reached = _best_along(objective, x, step, LONGER)
            if not reached > value + 100 * LEVEL:
                return Mode(x, value, gradient, information, step, "unbounded")
            step = length * step
        trial = objective.curvature(x + step)
        if not (trial[0] >= value - 1e-9 - 1e-13 * abs(value) and np.isfinite(trial[2]).all()):
            length, reached = _best_along(objective, x, step, SHORTER)
            if not reached > value + 1e-14 * abs(value):
                rounding = decrement < 1e-8 + 1e-12 * abs(value) and not moving
                return Mode(x, value, gradient, information, step * rounding, "converged" if rounding else "stalled")
            step = length * step
            trial = objective.curvature(x + step)
        x, (value, gradient, information) = x + step, trial
    return Mode(x, value, gradient, information, step, "stalled")


def _solve(information: Array, gradient: Array) -> Array:
    _, step, failed = linalg.lapack.dposv(information, gradient) if len(gradient) else (None, gradient, False)
    if not failed and np.isfinite(step).all():
        return step
    root = inverse_root(information)
    return root @ (gradient @ root)


def _best_along(objective: Objective, x: Array, step: Array, lengths: Array) -> tuple[float, float]:
    values = objective.value(x + lengths[:, None] * step)
    return float(lengths[values.argmax()]), float(values.max())
