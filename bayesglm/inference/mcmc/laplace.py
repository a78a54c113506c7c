"""The Gaussian approximation that the samplers of a model with fixed priors start from."""

from dataclasses import dataclass, replace

import numpy as np

from bayesglm.inference.mcmc.stretching import Stretch, Stretched
from bayesglm.inference.mcmc.whitening import Target, Whitening
from bayesglm.inference.optimize.mode import (
    ROUGH,
    checked,
    flat_movement,
    initial_point,
    posterior_mode,
    require_finite_means,
    require_noise_at,
    require_spread,
)
from bayesglm.inference.optimize.newton import Mode, inverse_root, maximise
from bayesglm.inference.problem import Problem
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import QuadraticKernel
from bayesglm.numerics import Array

MAX_ROUNDS = 40
NEAR = 0.3
"""A change in log φ too small to be worth finding the coefficients' mode again."""
GRID = np.linspace(-1, 1, 9)


@dataclass(frozen=True)
class Laplace:
    mode: Mode
    """Where the rows were last evaluated."""
    log_height: float
    """The density at the centre."""
    whitening: Whitening
    """Of x, or of the stretched coordinates if there are any."""
    stretch: Stretch | None = None

    def target(self, posterior: Posterior) -> Target:
        return Stretched(posterior, self.stretch) if self.stretch else posterior

    def outward(self, y: Array) -> Array:
        return self.stretch.outward(y) if self.stretch else y

    @property
    def log_mass(self) -> float:
        """Of the posterior around this mode, up to a constant."""
        return self.log_height + float(
            np.linalg.slogdet(self.whitening.root)[1]
            + (np.linalg.slogdet(self.stretch.basis)[1] if self.stretch else 0)
        )

    @property
    def coefficient_root(self) -> Array:
        return self.stretch.basis if self.stretch else self.whitening.root


def laplace_approximation(problem: Problem) -> Laplace:
    posterior = replace(problem.posterior, prior=replace(problem.posterior.prior, at_kinks="smoothed"))
    if not (problem.family.dispersed and problem.likelihood.free_aux):
        mode = _proper(problem, posterior_mode(problem, posterior, ROUGH))
        return _at_the_mass(posterior, mode)
    # The joint mode may put φ at zero, so φ is placed by its density with the coefficients integrated out.
    x = initial_point(problem, posterior)
    for _ in range(MAX_ROUNDS):
        mode = _proper(problem, maximise(posterior, x, ROUGH, free=slice(-1), movement=flat_movement(problem)))
        stretch, (coef, aux) = (
            Stretch.at(posterior, mode, problem.baseline.total),
            problem.likelihood.split(mode.x[posterior.prior.extra :]),
        )
        expanded = posterior.with_kernel(QuadraticKernel(coef, *problem.kernel.curvature(coef, aux)))
        change, sd = _dispersion_peak(problem, Stretched(expanded, stretch))
        x = np.append(mode.x[:-1], mode.x[-1] + change)
        require_noise_at(problem, x[-1])
        if abs(change) < NEAR:
            break
    size = len(x)
    centre = np.append(np.zeros(size - 1), change)
    height = float(Stretched(expanded, stretch).value(centre[None])[0])
    return Laplace(mode, height, Whitening(centre, np.diag([*np.ones(size - 1), sd])), stretch)


def _at_the_mass(posterior: Posterior, mode: Mode) -> Laplace:
    """A t on many columns peaks far from its mass, so its weight is taken at their expected sum of squares."""
    students, root = posterior.prior.students, inverse_root(mode.information)
    used = np.zeros(len(students))
    for _ in range(MAX_ROUNDS):
        traces = np.array([np.sum((each.root @ root) ** 2) for each in students])
        squares = [np.sum(each.whitened(mode.best) ** 2) for each in students]
        changes = [
            s.weight(b + old) - s.weight(b + new)
            for s, b, old, new in zip(students, squares, used, traces, strict=True)
        ]
        if np.abs(changes) @ traces < NEAR:  # the change in precision, summed over directions
            break
        wider = tuple(each.scaled(np.sqrt(1 + trace / each.nu)) for each, trace in zip(students, traces, strict=True))
        mode = maximise(replace(posterior, prior=replace(posterior.prior, students=wider)), mode.x, ROUGH)
        root, used = inverse_root(mode.information), traces
    return Laplace(mode, mode.value + mode.gradient @ mode.step / 2, Whitening(mode.best, root))


def _proper(problem: Problem, mode: Mode) -> Mode:
    require_spread(problem, mode, "posterior")
    require_finite_means(problem, mode, "posterior")
    unusable = mode.outcome == "unbounded" or not np.isfinite(mode.value)
    return checked(problem, mode, "posterior under a flat prior") if unusable else mode


def _dispersion_peak(problem: Problem, density: Stretched) -> tuple[float, float]:
    """The change in log φ that is most probable, within a factor of e³, and its sd there."""
    centre, reach, y = 0.0, 1.0, np.zeros((len(GRID), len(density.stretch.centre)))
    for _ in range(3):
        y[:, -1] = centre + reach * GRID
        values = density.value(y)
        best = int(values.argmax())
        centre = float(y[best, -1])
        if 0 < best < len(GRID) - 1:
            below, top, above = values[best - 1 : best + 2]
            step, bend = reach * (GRID[1] - GRID[0]), 2 * top - below - above
            centre, sd = centre + step * (above - below) / (2 * bend), step / np.sqrt(bend)
            if sd > step / 8:
                return centre, min(sd, 3.0)
            reach = step / 2
    return centre, float(np.sqrt(2 / problem.baseline.total))
