"""Split HMC (Shahbaba, Lan, Johnson and Neal, 2014).

The standard normal part of the density is integrated exactly, as a rotation, and only the remainder kicks. A quarter
turn would be an independent draw if the remainder were zero. Beyond a link's limit the momentum is reflected instead,
which is as reversible as a kick, and preserves volume too.
"""

import math

import numpy as np

from bayesglm.compilation import loop
from bayesglm.inference.hmc.density import Chart, Target, Work, log_density
from bayesglm.inference.hmc.likelihood import copy, dot
from bayesglm.numerics import Array

ACCEPTANCE = 0.8
MAX_STEPS = 512
FINE_SHARE = 0.1
"""Of trajectories that take smaller steps, so that a chain can enter and leave a stiff region."""
STEP_SIZE, TURN, ADAPTED = range(3)
"""The places in `tuning`."""


@loop
def advance(
    target: Target,
    chart: Chart,
    work: Work,
    state: Array,
    tuning: Array,
    adapt: bool,
    momenta: Array,
    uniforms: Array,
    points: Array,
    history: Array,
    statistics: Array,
) -> None:
    """A transition for each row of `momenta`. `state` is z, its gradient, its point, and room for two more.

    It fills `points` at even intervals, `statistics` with the acceptance and steps in each, and any `history` with z
    and its gradient.
    """
    z, gradient, point, moved, force = state[0], state[1], state[2], state[3], state[4]
    value, thin = log_density(target, chart, work, z, gradient, np.bool_(True))[0], len(momenta) // len(points)
    copy(work.point, point)
    for k in range(len(momenta)):
        momentum, fine = momenta[k], uniforms[k, 0] < FINE_SHARE
        turn = tuning[TURN] * (0.7 + 0.6 * uniforms[k, 1])
        size = tuning[STEP_SIZE] * (0.1 + 0.5 * uniforms[k, 0] / FINE_SHARE if fine else 1.0)
        steps = min(int(turn / size) + 1, int(2 * tuning[TURN] / tuning[STEP_SIZE]) + 2, MAX_STEPS)
        size = min(size, turn / steps)
        cos, sin, energy, reached = math.cos(size), math.sin(size), dot(momentum, momentum) / 2 - value, -np.inf
        for j in range(len(z)):
            moved[j], force[j] = z[j], (gradient[j] - z[j]) / 2
        kick = size
        for step in range(steps):
            for j in range(len(z)):
                speed = momentum[j] + kick * (force[j] + moved[j])
                momentum[j], moved[j] = cos * speed - sin * moved[j], cos * moved[j] + sin * speed
            reached, inside = log_density(target, chart, work, moved, force, step == steps - 1)
            kick, length = size * inside, dot(force, force)
            if not length < 1e200:
                reached = -np.inf
                break
            if not inside:
                along = 2 * dot(force, momentum) / length
                for j in range(len(z)):
                    momentum[j] -= along * force[j]
        for j in range(len(z)):
            momentum[j] += size / 2 * (force[j] + moved[j])
        gain = energy - (dot(momentum, momentum) / 2 - reached)
        chance = 1.0 if gain > 0 else math.exp(gain) if gain > -700 else 0.0
        if uniforms[k, 2] < chance:
            value = reached
            copy(moved, z)
            copy(force, gradient)
            copy(work.point, point)
        if adapt and not fine:
            tuning[ADAPTED] += 1
            size = tuning[STEP_SIZE] * math.exp((chance - ACCEPTANCE) * 1.5 / math.sqrt(tuning[ADAPTED] + 2))
            tuning[STEP_SIZE] = min(size, 1.3 * tuning[TURN])
        statistics[k // thin, 0] += chance / thin
        statistics[k // thin, 1] += step + 1
        if k % thin == thin - 1:
            copy(point, points[k // thin])
        if len(history):
            copy(z, history[k, 0])
            copy(gradient, history[k, 1])
