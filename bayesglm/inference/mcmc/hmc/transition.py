"""Split HMC (Shahbaba, Lan, Johnson and Neal, 2014), with delayed rejection.

The standard normal part of the density is integrated exactly, as a rotation, and only the remainder kicks. A quarter
turn would be an independent draw if the remainder were zero. Beyond a link's limit or a prior's bound the momentum is
reflected instead, which is as reversible as a kick, and preserves volume too.

A trajectory that diverges is run again in smaller steps, so a chain can enter and leave a funnel. It is then accepted
only if the larger steps would diverge on the way back too, which keeps the move reversible.
"""

import math

import numpy as np

from bayesglm.compilation import expanded, loop
from bayesglm.inference.mcmc.hmc.density import Chart, Target, Work, log_density
from bayesglm.inference.mcmc.hmc.likelihood import add_rows, copy, dot
from bayesglm.numerics import Array

ACCEPTANCE = 0.8
DIVERGENT = 4.0
"""An error in the energy."""
REFINEMENT = 3
MAX_REFINEMENTS = 4
MAX_STEPS = 512
DILATIONS = 2
MAX_DILATION = 0.8
UNIFORMS = 2 + 2 * DILATIONS
STEP_SIZE, TURN, ADAPTED = range(3)
"""The places in `tuning`."""
POSITION, GRADIENT, MOMENTUM, POINT = range(4)
"""The rows of a state."""


@expanded
def _trajectory(target: Target, chart: Chart, work: Work, start: Array, end: Array, size: float, steps: int) -> float:
    """Sets the `end`, with its momentum reversed. Returns its log density, less the kinetic energy that was gained."""
    z, force, momentum = end[POSITION], end[GRADIENT], end[MOMENTUM]
    cos, sin, kick, reached = math.cos(size), math.sin(size), size / 2, -np.inf
    for row in range(POINT):
        copy(start[row], end[row])
    for step in range(steps):
        for j in range(len(z)):
            speed = momentum[j] + kick * (force[j] + z[j])
            momentum[j], z[j] = cos * speed - sin * z[j], cos * z[j] + sin * speed
        reached, inside = log_density(target, chart, work, z, force, step == steps - 1)
        kick, length = size * inside, dot(force, force)
        if not length < 1e200:
            return -np.inf
        along = 0.0 if inside else 2 * dot(force, momentum) / length
        for j in range(0 if inside else len(z)):
            momentum[j] -= along * force[j]
    for j in range(len(z)):
        momentum[j] = -momentum[j] - size / 2 * (force[j] + z[j])
    copy(work.point, end[POINT])
    return reached - _kinetic_gain(start, end)


@loop
def _kinetic_gain(start: Array, end: Array) -> float:
    return (dot(end[MOMENTUM], end[MOMENTUM]) - dot(start[MOMENTUM], start[MOMENTUM])) / 2


@loop
def dilate(chart: Chart, z: Array, change: float, room: Array, moved: Array) -> float:
    """Multiplies the coefficients by exp(change), and returns the move's log Jacobian.

    Separated classes leave the posterior a cone with the prior's heavy tail, along which trajectories are slow.
    """
    size, top = len(chart.apex), len(z) - len(chart.shift)
    for k in range(size):
        room[k] = chart.shift[k] - chart.apex[k] + dot(chart.mixing[k], z[top:])
    copy(z, moved)
    add_rows(chart.unmixing, room, math.expm1(change), moved[top:])
    return size * change


@loop
def advance(
    target: Target,
    chart: Chart,
    work: Work,
    states: Array,
    tuning: Array,
    adapt: bool,
    momenta: Array,
    uniforms: Array,
    points: Array,
    history: Array,
    statistics: Array,
) -> None:
    """A transition for each row of `momenta`. `states` is the chain's, and room for two more.

    It fills `points` at even intervals, `statistics` with the acceptance and steps in each, and any `history` with z
    and its gradient.
    """
    state, end, back, thin = states[0], states[1], states[2], len(momenta) // len(points)
    value = log_density(target, chart, work, state[POSITION], state[GRADIENT], np.bool_(True))[0]
    copy(work.point, state[POINT])
    for k in range(len(momenta)):
        for move in range(DILATIONS if len(chart.apex) else 0):
            change = MAX_DILATION * (2 * uniforms[k, 2 + 2 * move] - 1)
            jacobian = dilate(chart, state[POSITION], change, end[MOMENTUM], end[POSITION])
            found = log_density(target, chart, work, end[POSITION], end[GRADIENT], np.bool_(True))[0]
            if math.log(uniforms[k, 3 + 2 * move]) < found + jacobian - value:
                value = found
                copy(work.point, end[POINT])
                for row in range(len(state)):
                    copy(end[row], state[row])
        copy(momenta[k], state[MOMENTUM])
        turn = tuning[TURN] * (0.7 + 0.6 * uniforms[k, 0])
        steps = min(int(turn / tuning[STEP_SIZE]) + 1, MAX_STEPS)
        size, level, found, gain, taken = min(tuning[STEP_SIZE], turn / steps), 0, 0.0, 0.0, 0
        for level in range(MAX_REFINEMENTS + 1):
            factor = REFINEMENT**level
            found = _trajectory(target, chart, work, state, end, size / factor, steps * factor)
            gain, taken = found - value, taken + steps * factor
            if abs(gain) < DIVERGENT or steps * factor * REFINEMENT > MAX_STEPS:
                break
        chance = 1.0 if gain > 0 else math.exp(gain) if gain > -700 else 0.0
        accepted, reached = uniforms[k, 1] < chance, found + _kinetic_gain(state, end)
        for coarser in range(level):
            factor = REFINEMENT**coarser
            if accepted:
                gain = _trajectory(target, chart, work, end, back, size / factor, steps * factor) - reached
                accepted, taken = not abs(gain) < DIVERGENT, taken + steps * factor
        for row in range(len(state) * accepted):
            copy(end[row], state[row])
        value = reached if accepted else value
        if adapt:
            tuning[ADAPTED] += 1
            error = (0.0 if level else chance) - ACCEPTANCE
            size = tuning[STEP_SIZE] * math.exp(error * 1.5 / math.sqrt(tuning[ADAPTED] + 2))
            tuning[STEP_SIZE] = min(size, 1.3 * tuning[TURN])
        statistics[k // thin, 0] += (accepted if level else chance) / thin
        statistics[k // thin, 1] += taken
        if k % thin == thin - 1:
            copy(state[POINT], points[k // thin])
        for row in range(2 * (len(history) > 0)):
            copy(state[row], history[k, row])
