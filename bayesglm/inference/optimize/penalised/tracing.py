"""The minimum of a smooth loss plus a penalty, for each of a falling sequence of λ, by proximal Newton steps.

Several λ are in progress at once, so that one matrix product gives all their gradients. They share a Hessian, which
is renewed only when the extra steps that it causes have cost as much as a new one. It covers a working set: the
non-zero coordinates and those likely to become so. A solution is accepted on the gradient of every coordinate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.optimize.penalised.steps import LassoSteps, Rates, RidgeSteps, convex
from bayesglm.numerics import Array

AT_ONCE = 8
MAX_EVALUATIONS = 200
"""For one λ."""
FEW_COORDINATES = 64
MAX_COORDINATES = 10_000
SPARE_SHARE, SPARE_COUNT = 0.4, 40
"""The working set takes this many zero coordinates beside the non-zero ones."""


class Loss(ABC):
    """A smooth function, scaled so that its curvatures, and any large change in a coordinate, are of order one."""

    convex = True
    quadratic = False
    screened = True
    """Whether a Hessian of fewer coordinates is cheaper."""
    extensible = False
    """Whether a Hessian of the last `places` and some more costs only the new rows."""

    @abstractmethod
    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The values and gradients of a batch. A value is not finite where x is impossible."""

    @abstractmethod
    def hessian(self, x: Array, places: Array) -> Array:
        """Among `places`, which include every non-zero of x."""

    def trusted_share(self, step: Array) -> float:
        """How much of a step may be taken at once."""
        return 1.0


@dataclass(frozen=True)
class Accuracy:
    """A solution has no KKT violation above `gradient`, or else follows a step below `step`."""

    gradient: float
    step: float


EXACT = Accuracy(1e-14, 1e-11)
FINE = Accuracy(1e-7, 2e-5)
ROUGH = Accuracy(1e-6, 1e-3)


@dataclass
class _Trial:
    """One λ in progress: the point to evaluate next, and the last good one."""

    number: int
    lam: float
    x: Array
    base: Array
    objective: float = np.inf
    step: float = np.inf
    least_violation: float = np.inf
    evaluations: int = 0
    idle: int = 0

    def is_worse(self, objective: float) -> bool:
        # The gain from a very short step is lost in the objective's rounding.
        risen = objective > self.objective + 1e-12 * (1 + abs(self.objective))
        return not np.isfinite(objective) or (risen and self.step > 1e-5)

    def record(self, objective: float, violation: float) -> None:
        gained = violation < 0.9 * self.least_violation or objective < self.objective - 1e-9
        self.base, self.objective, self.idle = self.x, objective, 0 if gained else self.idle + 1
        self.least_violation = min(self.least_violation, violation)

    @property
    def at_rounding(self) -> bool:
        return self.idle >= 3 and self.least_violation < 1e-5


class _Model:
    """The loss's quadratic model on the working set."""

    def __init__(self, loss: Loss, rates: Rates, lams: Array, movable: Array) -> None:
        self.loss, self.rates, self.lams, self.movable = loss, rates, lams, movable
        self.screens = loss.screened and bool(rates.l1[movable].any()) and movable.sum() > FEW_COORDINATES
        self.places, self.outside = np.zeros(0, np.intp), movable
        self.steps: LassoSteps | RidgeSteps | None = None
        self.wasted = 0.0
        """Evaluations that a fresh Hessian would have saved."""

    def update(self, at: Array, x: Array, gradients: Array, missing: Array) -> None:
        """`at` is where to take a new Hessian. `missing` marks the violations outside the working set."""
        price = len(self.places) ** 2 / (8 * (len(at) + 50))
        stale = self.steps is None or (self.wasted > price and not self.loss.quadratic)
        if not (stale or missing.any() or self.loss.extensible):
            return
        wanted = self._promising(x, gradients, missing) if self.screens else self.movable
        places = np.flatnonzero(wanted)
        if self.loss.extensible:
            places = np.concatenate([self.places, np.flatnonzero(wanted & self.outside)])
        if len(places) > MAX_COORDINATES:
            raise BayesGLMError(
                f"The penalty leaves about {len(places):,} coefficients in play, and the limit is "
                f"{MAX_COORDINATES:,}. Use Lasso(), a larger λ or l1_ratio, or fewer columns."
            )
        hessian, rates = self.loss.hessian(at, places), self.rates.take(places)
        hessian = hessian if self.loss.convex else convex(np.nan_to_num(hessian, posinf=1e100, neginf=-1e100))
        if self.loss.extensible and isinstance(self.steps, LassoSteps):
            self.steps.widen(hessian, rates)
        else:
            self.steps = LassoSteps(hessian, rates) if rates.l1.any() else RidgeSteps(hessian, rates, self.lams)
        self.places, self.outside, self.wasted = places, self.movable.copy(), 0.0
        self.outside[places] = False
        # A long step along a flat direction changes nothing.
        self.weights = np.sqrt(np.clip(np.diag(hessian)[: len(places)], 0, 1))

    def _promising(self, x: Array, gradients: Array, missing: Array) -> Array:
        """The coordinates in use, and the zeros that are nearest to leaving zero."""
        wanted = self.movable & (x.any(axis=0) | (self.rates.l1 == 0))
        pressure = np.where(wanted | ~self.movable, 0, np.abs(gradients[-1]) / self.rates.l1)
        pressure[missing] += pressure.max()
        spare = min(int(SPARE_SHARE * wanted.sum()) + SPARE_COUNT, len(pressure) - 1)
        wanted[np.argpartition(-pressure, spare)[:spare]] = True
        return self.movable if wanted.sum() > 0.7 * self.movable.sum() else wanted & self.movable

    def move(self, trial: _Trial, x: Array, gradient: Array) -> None:
        """Gives `trial` its next point. `x` and `gradient` are on the working set, and move too."""
        assert self.steps is not None
        self.steps.move(x, gradient, trial.lam)
        trial.x = trial.base.copy()
        trial.x[self.places] = x
        trial.step = float((np.abs(x - trial.base[self.places]) * self.weights).max(initial=0))
        if (share := self.loss.trusted_share(trial.x - trial.base)) < 1:
            trial.x = trial.base + share * (trial.x - trial.base)


def trace(loss: Loss, rates: Rates, lams: Array, start: Array, movable: Array, accuracy: Accuracy) -> Array:
    """A row for each λ, up to the first that has no ordinary minimum. Only the `movable` coordinates leave `start`."""
    model, solutions = _Model(loss, rates, lams, movable), np.empty((len(lams), len(start)))
    trials, width = [_Trial(0, lams[0], start, start)], AT_ONCE
    following, fixed = 1, np.flatnonzero(~movable)
    # A violation must also be small beside the penalty itself.
    floors = np.clip(1e-3 * lams * np.median(rates.l1 + rates.l2), EXACT.gradient, accuracy.gradient)
    while trials:
        x = np.array([trial.x for trial in trials])
        (values, gradients), penalties = loss.evaluate(x), rates.value(x)
        objectives = values + penalties * [trial.lam for trial in trials]
        objectives[~np.isfinite(gradients.sum(axis=1))] = np.inf
        first = trials[0]
        for trial in trials:
            trial.evaluations += 1
        good = next((k for k, trial in enumerate(trials) if trial.is_worse(objectives[k])), len(trials))
        if first.evaluations > MAX_EVALUATIONS or (not good and first.objective == np.inf):
            return solutions[: first.number]
        if good < len(trials):
            # The model does not reach that far. Those λ start again later, from nearer.
            width, model.wasted = max(good, 1), np.inf
            trials = trials[:width]
            following = trials[-1].number + 1
        else:
            width = min(width + 1, AT_ONCE)
        if not good:
            first.x, first.step = first.base + (first.x - first.base) / 3, first.step / 3
            continue
        x, gradients = x[:good], gradients[:good]
        violations = np.array([rates.violations(x[k], gradients[k], trial.lam) for k, trial in enumerate(trials)])
        violations[:, fixed] = 0
        allowed = floors[[trial.number for trial in trials]]
        worst, violated = violations.max(axis=1), violations > np.maximum(allowed, 1e-12)[:, None]
        for k, trial in enumerate(trials):
            trial.record(objectives[k], worst[k])
        if following == len(lams) and (worst <= allowed).all():
            solutions[[trial.number for trial in trials]] = x
            break
        # One evaluation costs nearly as much as four, since it reads the same rows.
        slow = sum(trial.evaluations > 2 for trial in trials)
        model.wasted += np.inf if first.idle else max(slow, 4 * bool(slow))
        model.update(x[0 if first.evaluations > 5 else good // 2], x, gradients, violated.any(axis=0) & model.outside)
        unfinished = []
        for k, trial in enumerate(trials):
            point, slope = x[k, model.places], gradients[k, model.places]
            if not (done := worst[k] <= allowed[k]):
                model.move(trial, point, slope)
                done = (trial.step <= accuracy.step or trial.at_rounding) and not (violated[k] & model.outside).any()
            if done:
                solutions[trial.number] = trial.x
            else:
                unfinished.append(trial)
        while len(unfinished) < width and following < len(lams):
            lam = lams[following]
            unfinished.append(_Trial(following, lam, x[-1], x[-1], values[good - 1] + lam * penalties[good - 1]))
            model.move(unfinished[-1], point, slope)
            following += 1
        trials = unfinished
    return solutions
