"""BFGS ascent on a function that is costly, has a gradient, and is quickest near a point that it has seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesglm.inference.optimize.marginal.laplace import Evaluation
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.numerics import Array

MAX_STEPS = 200
MAX_BACKTRACKS = 12


@dataclass(frozen=True)
class Probe:
    at: Array
    value: float
    gradient: Array
    evaluation: Evaluation


type Function = Callable[[Array, Evaluation], Probe | None]
type Step = Callable[[Probe, Array], tuple[Array, float]]
"""From a probe and the information there: a step, and twice the gain that it promises."""


def newton_step(probe: Probe, information: Array) -> tuple[Array, float]:
    whitened = probe.gradient @ (root := inverse_root(information))
    return root @ whitened, float(whitened @ whitened)


def ascend(
    function: Function, probe: Probe, information: Array, tolerance: float, reach: Array, step_of: Step = newton_step
) -> tuple[Probe, Array]:
    """The last probe, and the information learned. No step moves a coordinate further than its `reach`."""
    for _ in range(MAX_STEPS):
        step, promised = step_of(probe, information)
        if not promised > tolerance:
            break
        length = 1 / max(np.abs(step / reach).max(), 1)
        for _ in range(MAX_BACKTRACKS):
            trial = function(probe.at + length * step, probe.evaluation)
            if trial and trial.value > probe.value + 1e-4 * length * promised - 1e-13 * abs(probe.value):
                break
            shortfall = length * promised - (trial.value - probe.value) if trial else np.inf
            length *= max(length * promised / (2 * shortfall), 0.1)
        else:
            break
        if length < 0.1 and trial.value < probe.value + tolerance:  # the gradient's own error has been reached
            return trial, information
        step, change = length * step, probe.gradient - trial.gradient
        expected = information @ step
        # Powell's damping keeps the information positive where the function is not concave.
        if (ratio := change @ step / (expected @ step)) < 0.2:
            change = change + (0.2 - ratio) / (1 - ratio) * (expected - change)
        information = information + np.outer(change, change / (change @ step))
        information, probe = information - np.outer(expected, expected / (expected @ step)), trial
    return probe, information


def differences(function: Function, probe: Probe, steps: Array) -> tuple[Array, list[Probe]]:
    """Minus the gradient's change along each row of `steps`, and the probes there. An invalid step is reversed."""
    probes, changes = [], []
    for step in steps:
        sign, other = 1, function(probe.at + step, probe.evaluation)
        if other is None:
            sign, other = -1, function(probe.at - step, probe.evaluation) or probe
        probes.append(other)
        changes.append(sign * (probe.gradient - other.gradient))
    return np.array(changes).reshape(len(steps), len(probe.at)), probes
