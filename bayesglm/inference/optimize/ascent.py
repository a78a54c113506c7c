"""The textbook rule w ← w + α·gradient, on all the rows or on mini-batches, with a proximal step for each kink."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.model.density import Objective
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

NAMES = {"gradient": "gradient ascent", "sgd": "stochastic gradient ascent, variance-reduced"}
MAX_EPOCHS = {"gradient": 10_000, "sgd": 3_000}
LEVEL = 1e-6
"""The length of the gradient at which to stop, in coordinates whose unit is about a standard error."""
ROUNDING = 1e-14
MAX_HALVINGS = 60
MAX_AUX_MOVE = 1.0
"""In an epoch, on the log scale. A longer move can land on the plateau of a family's limiting case, and stay there."""
PATIENCE = 10
"""How many epochs in a row a given rate may end below the starting point."""


@dataclass(frozen=True)
class Ascent:
    """`fit`'s arguments of the same names."""

    optimizer: str
    learning_rate: float | None
    epochs: int | None
    rng: np.random.Generator

    def __post_init__(self) -> None:
        rate, epochs = self.learning_rate, self.epochs
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < np.inf):
            raise BayesGLMError(f"learning_rate must be a number above zero, not {rate!r}.")
        if epochs is not None and not (isinstance(epochs, Integral) and epochs > 0):
            raise BayesGLMError(f"epochs must be a whole number above zero, not {epochs!r}.")


@dataclass(frozen=True)
class Position:
    u: Array
    height: float
    gradient: Array
    """Of the smooth part."""


@dataclass(frozen=True)
class Surface:
    """The log density smooth(u) − Σ l1·|u|, in coordinates where the curvature is about 1."""

    smooth: Objective
    l1: Array
    batches: Callable[[np.random.Generator], Iterator[Objective]]
    """A shuffle of the rows, as unbiased estimates of `smooth`."""
    to_aux: Array
    """From a move in u to that in the family's own parameters."""

    def at(self, u: Array) -> Position:
        value, gradient = (part[0] for part in self.smooth.gradient(u[None]))
        return Position(u, float(value - self.l1 @ np.abs(u)) if np.isfinite(gradient).all() else -np.inf, gradient)

    def step(self, u: Array, gradient: Array, rate: float) -> Array:
        moved = u + rate * gradient
        return moved - np.clip(moved, -rate * self.l1, rate * self.l1)

    def is_level(self, here: Position) -> bool:
        return bool(np.linalg.norm(self.step(here.u, here.gradient, 1.0) - here.u) < LEVEL)


def climb(surface: Surface, start: Position, ascent: Ascent) -> tuple[Position, Array]:
    """The highest point reached, and the height at the start and after each epoch."""
    here = best = start
    heights, rate = [start.height], float(ascent.learning_rate or 1.0)
    with Progress("Ascending") as progress:
        for _ in range(ascent.epochs or MAX_EPOCHS[ascent.optimizer]):
            if surface.is_level(here):
                break
            if ascent.learning_rate is None:
                there, rate = _adaptive_epoch(surface, here, rate, ascent)
            else:
                there = _epoch(surface, here, rate, ascent)
            if there is here:
                break
            here, best = there, there if _no_lower(there, best) else best
            heights.append(here.height)
            progress.advance()
            if not np.isfinite(here.height) or max(heights[-PATIENCE:]) < start.height:
                break
    return best, np.array(heights)


def _no_lower(there: Position, here: Position) -> bool:
    return there.height >= here.height - ROUNDING * max(abs(here.height), 1)


def _epoch(surface: Surface, here: Position, rate: float, ascent: Ascent) -> Position:
    if ascent.optimizer == "gradient":
        return surface.at(surface.step(here.u, here.gradient, rate))
    u = here.u
    for batch in surface.batches(ascent.rng):
        # A batch's own error, measured where the epoch began, is taken off (SVRG). The noise then dies away at the
        # maximum, so the rate need not, and the lasso's zeros are exact.
        now, before = batch.gradient(np.array([u, here.u]), False)[1]
        u = surface.step(u, now - before + here.gradient, rate)
        if not np.isfinite(u).all():
            return Position(u, -np.inf, u)
    return surface.at(u)


def _adaptive_epoch(surface: Surface, here: Position, rate: float, ascent: Ascent) -> tuple[Position, float]:
    """An epoch that does not descend, or `here` if there is none, and the rate to try next."""
    for _ in range(MAX_HALVINGS):
        there = _epoch(surface, here, rate, ascent)
        if _no_lower(there, here) and (np.abs(surface.to_aux @ (there.u - here.u)) <= MAX_AUX_MOVE).all():
            break
        rate /= 2
    else:
        return here, rate
    moved, turned = there.u - here.u, here.gradient - there.gradient
    if not moved.any():
        return here, rate
    if ascent.optimizer == "sgd":
        # Near the top, rounding hides a fall in height, but a steeper gradient still shows that the rate is too high.
        hidden = _no_lower(here, there) and moved @ turned > 2 * moved @ (here.gradient - surface.l1 * np.sign(there.u))
        return there, rate * (0.5 if hidden else 1.1)
    if not moved @ turned > 0:
        return there, 2 * rate
    # Barzilai and Borwein's two estimates of 1/curvature. The short one is safer where they disagree.
    long, short = moved @ moved / (moved @ turned), moved @ turned / (turned @ turned)
    return there, float(short if short < long / 2 else long)
