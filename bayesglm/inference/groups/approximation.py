"""Fitting the Gaussian approximations that the samplers for group terms start from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.errors import BayesGLMError, listing
from bayesglm.inference.groups.conditional import Stage, stages_of
from bayesglm.inference.groups.joint import FARTHEST, Joint
from bayesglm.inference.newton import SHORTER, inverse_root, maximise
from bayesglm.model.density import Adjusted, possible
from bayesglm.numerics import Array
from bayesglm.runtime import in_threads

TILE_CELLS = 2**18
DIFFERENCE = 0.02
ANCHOR = 0.1
"""A weak pull towards the last h, so that a flat density cannot throw Newton's method far."""
MOST_ROUNDS = 8
PAIRS = 8
GUESSED_SD = 0.2


@dataclass(frozen=True)
class Collapsed:
    """One stage's density in (its part of h, z), with the rest held at `h` and `u`. Left out, z is zero."""

    stage: Stage
    h: Array
    u: Array

    @property
    def cost(self) -> float:
        return self.stage.cost + self.stage.joint.likelihood.kernel.cost

    def _by_tiles(self, function: Callable[[Array], Array], x: Array) -> Array:
        size = max(int(TILE_CELLS / self.cost * 16), 1)
        return np.concatenate(list(in_threads(function, [x[start : start + size] for start in range(0, len(x), size)])))

    def _point(self, x: Array, *, with_value: bool) -> Array:
        stage, moved = self.stage, len(self.stage.moved)
        h = np.tile(self.h, (len(x), 1))
        h[:, stage.moved] = x[:, :moved]
        hyper = stage.joint.hyper(h)
        conditional = stage.conditional(hyper, stage.slope(self.u[None]))
        u = stage.placed(self.u[None], conditional.outward(x[:, moved:] if x.shape[1] > moved else np.zeros(1)))
        return possible(stage.joint.value(u, hyper) + conditional.log_jacobian) if with_value else np.hstack([h, u])

    def outward(self, x: Array) -> Array:
        """h and u side by side."""
        return self._by_tiles(lambda some: self._point(some, with_value=False), x)

    def value(self, x: Array) -> Array:
        return self._by_tiles(lambda some: self._point(some, with_value=True), x)

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        found = [self.curvature(point) for point in x]
        return np.array([part[0] for part in found]), np.array([part[1] for part in found])

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        """By differences, which are one batch."""
        size, (first, second) = len(x), np.triu_indices(len(x), 1)
        steps = DIFFERENCE * np.vstack([np.eye(size), np.eye(size)[first] + np.eye(size)[second]])
        centre, *others = self.value(x + np.vstack([np.zeros(size), steps, -steps]))
        above, below = np.reshape(others, (2, -1))
        bends = (2 * centre - above - below) / DIFFERENCE**2
        information = np.diag(bends[:size])
        information[first, second] = information[second, first] = (bends[size:] - bends[first] - bends[second]) / 2
        return centre, (above - below)[:size] / (2 * DIFFERENCE), information


@dataclass(frozen=True)
class Approximation:
    stages: list[Stage]
    h: Array
    u: Array
    roots: list[Array]
    """For each stage, a factor of the covariance of its part of h."""

    def draw(self, rng: np.random.Generator, count: int, spread: float) -> tuple[Array, Array]:
        """h, with its sd multiplied by `spread`, and u given it."""
        joint, h, u = self.stages[0].joint, np.tile(self.h, (count, 1)), np.tile(self.u, (count, 1))
        for stage, root in zip(self.stages, self.roots, strict=True):
            h[:, stage.moved] = self.h[stage.moved] + np.clip(
                spread * rng.standard_normal((count, len(root))) @ root.T, -2, 2
            )
        for stage in self.stages:
            x = np.hstack([h[:, stage.moved], rng.standard_normal((count, len(stage.places)))])
            u[:, stage.places] = Collapsed(stage, self.h, self.u).outward(x)[:, len(self.h) + stage.places]
        for _ in range(40):
            if not (impossible := ~np.isfinite(joint.value(u, joint.hyper(h)))).any():
                break
            h[impossible], u[impossible] = (h[impossible] + self.h) / 2, (u[impossible] + self.u) / 2
        return h, u


def approximate(joint: Joint, rng: np.random.Generator) -> Approximation:
    h, u = joint.start, joint.origin()
    if not np.isfinite(joint.value(u[None], joint.hyper(h[None]))[0]):
        link = joint.family.link.name
        raise BayesGLMError(f"No valid starting point was found for the {link} link. Add an intercept, or change it.")
    stages = stages_of(joint, u[None], h)
    for _ in range(MOST_ROUNDS):
        if not joint.exact or len(stages) > 1:
            stages, u = _conditional_mode(joint, stages, u, h)
        roots, distance, h = [], 0.0, h.copy()
        for stage in stages:
            before, size = h[stage.moved], len(stage.moved)
            mode = maximise(
                Adjusted(Collapsed(stage, h, u), before, np.zeros(size), np.full(size, ANCHOR)), before, 0.1
            )
            # Beside a link's limit there is no curvature to measure, and warm-up must find the spread.
            measured = np.isfinite(mode.information).all()
            roots.append(inverse_root(mode.information) if measured else GUESSED_SD * np.eye(size))
            h[stage.moved] = mode.x
            distance += float(np.sum(np.linalg.solve(roots[-1], mode.x - before) ** 2))
        _require_noise(joint, h)
        if distance < 1 or (joint.exact and len(stages) == 1):
            break
    found = Approximation(stages, h, u, roots)
    for _ in range(0 if joint.exact or joint.family.constrained else 2):
        # Curvature averaged over the approximation's own spread fits a skewed density better than the mode's.
        _, draws = found.draw(rng, PAIRS, 0.0)
        stages = stages_of(joint, np.vstack([draws, 2 * found.u - draws]), h)
        found = Approximation(stages, h, _step(stages, found.u, h), roots)
    return found


def _require_noise(joint: Joint, h: Array) -> None:
    if joint.family.dispersed and joint.free_aux and h[0] < joint.start[0] - FARTHEST + 3:
        schema = joint.problem.design.schema
        raise BayesGLMError(
            f"The predictors and the levels of {listing(dict.fromkeys(group.name for group in schema.groups))} give "
            f"'{schema.response}' exactly, with no noise left to estimate. If it is the same throughout each level, "
            "keep one row for each and leave out the group term; or give dispersion=."
        )


def _step(stages: list[Stage], u: Array, h: Array) -> Array:
    """The maximum of the expansion, one stage at a time."""
    for stage in stages:
        u = Collapsed(stage, h, u).outward(h[None, stage.moved])[0, len(h) :]
    return u


def _conditional_mode(joint: Joint, stages: list[Stage], u: Array, h: Array) -> tuple[list[Stage], Array]:
    lengths = np.concatenate([[0, 1], SHORTER[:6]])
    hyper = joint.hyper(np.tile(h, (len(lengths), 1)))
    for _ in range(30):
        trials = u + lengths[:, None] * np.nan_to_num(_step(stages, u, h) - u)
        values = joint.value(trials, hyper)
        u = trials[values.argmax()]
        stages = stages if joint.exact else stages_of(joint, u[None], h)
        if values.max() < values[0] + 0.5:
            break
    return stages, u
