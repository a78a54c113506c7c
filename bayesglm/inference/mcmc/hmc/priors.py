"""The priors' log density and its gradient, compiled. `weight` multiplies what each adds to a gradient."""

import math
from typing import NamedTuple

from bayesglm.compilation import loop
from bayesglm.inference.mcmc.hmc.likelihood import add_products, add_rows, clear, dot
from bayesglm.model.pattern import Columns
from bayesglm.numerics import Array
from bayesglm.priors.compiled import log_prior

NORMAL, LAPLACE, STUDENT = range(3)
RIDGE, LASSO, HORSESHOE = range(1, 4)


class Blocks(NamedTuple):
    """Blocks of the rows t = root·x − target, each a standard normal, Laplace or multivariate t."""

    root: Array
    target: Array
    ends: Array
    kinds: Array
    nu: Array
    follows: Array
    """Whether the block's log density is divided by φ."""


class Bounded(NamedTuple):
    """Each of rows·x has a prior of its own, between two bounds."""

    rows: Array
    priors: Array
    bounds: Array


class Learned(NamedTuple):
    """The priors on the last of the coefficients θ: monotone effects, smooths, and then weights under a learned scale.

    That scale's h is log `shrinkage`, then each log λ. The smooths' log sds come just before those.
    """

    kind: int
    """0 if there is none."""
    hyperprior: Array
    unit: float
    slab: float
    to_x: Array
    """From θ. It is empty if there are none of the three."""
    penalties: Array
    """As in `Smooths`."""
    monotone: Array
    """Each effect's first place in θ, and then the end of the last."""
    columns: Columns
    """Of the weights' precision."""


@loop
def add_blocks(
    blocks: Blocks, x: Array, precision: float, weight: float, t: Array, gradient: Array
) -> tuple[float, float]:
    """With the part of the value that is divided by φ."""
    total, following, start = 0.0, 0.0, 0
    for i in range(len(t)):
        t[i] = -blocks.target[i]
    add_products(blocks.root, x, 1.0, t)
    for k in range(len(blocks.ends)):
        own, kind, size = t[start : blocks.ends[k]], blocks.kinds[k], 0.0
        for value in own:
            size += abs(value) if kind == LAPLACE else value * value
        pull = precision if blocks.follows[k] else 1.0
        if kind == STUDENT:
            pull = (blocks.nu[k] + len(own)) / (blocks.nu[k] + size)
            value = -(blocks.nu[k] + len(own)) / 2 * math.log1p(size / blocks.nu[k])
        else:
            value = -pull * size / (1 if kind == LAPLACE else 2)
        for i in range(len(own)):
            own[i] = pull * (math.copysign(1.0, own[i]) if kind == LAPLACE else own[i])
        total, following, start = total + value, following + value * blocks.follows[k], blocks.ends[k]
    add_rows(blocks.root, t, -weight, gradient)
    return total, following


@loop
def add_bounded(bounded: Bounded, x: Array, inside: bool, gradient: Array) -> tuple[float, bool]:
    """With whether x is still inside. Beyond a bound, the whole gradient becomes the way back across it."""
    total = 0.0
    for k in range(len(bounded.rows) * inside):
        row = bounded.rows[k]
        t = dot(row, x)
        if bounded.bounds[k, 0] < t < bounded.bounds[k, 1]:
            value, slope = log_prior(bounded.priors[k], t)
            total += value
        else:
            clear(gradient)
            inside, slope = False, 1.0 if t <= bounded.bounds[k, 0] else -1.0
        for j in range(len(x)):
            gradient[j] += slope * row[j]
        if not inside:
            break
    return total, inside


@loop
def log_scale_prior(prior: Array, power: float, h: float) -> tuple[float, float]:
    """Of h, where exp(power·h) has the prior; and its slope."""
    named = math.exp(power * h)
    value, slope = log_prior(prior, named)
    return value + power * h, power * (slope * named + 1)


@loop
def set_precisions(learned: Learned, h: Array, log_phi: float, precisions: Array) -> None:
    for j in range(len(precisions)):
        local = h[1 + j] if learned.kind != RIDGE else 0.0
        precisions[j] = math.exp(-2 * (h[0] + local) - log_phi) / learned.unit**2 + learned.slab**-2


@loop
def set_smoothing(penalties: Array, h: Array, room: Array, precisions: Array) -> None:
    for k in range(len(penalties)):
        room[k] = math.exp(-2 * h[k])
    clear(precisions)
    add_rows(penalties, room, 1.0, precisions)


@loop
def add_scales(
    learned: Learned, h: Array, precisions: Array, slopes: Array, weight: float, gradient: Array
) -> tuple[float, float]:
    """The scales' own prior. Carries `slopes` in the precisions to h, and returns that in log φ too."""
    total, slope = log_scale_prior(learned.hyperprior, 1.0, h[0])
    shared = 0.0
    for j in range(len(precisions)):
        each = -2 * slopes[j] * (precisions[j] - learned.slab**-2)
        shared += each
        if learned.kind != RIDGE:
            square = math.exp(2 * h[1 + j])
            # For the lasso λ² is exponential, which makes the weight Laplace.
            total += 2 * h[1 + j] - square / 2 if learned.kind == LASSO else h[1 + j] - math.log1p(square)
            gradient[1 + j] = each + weight * (2 - square if learned.kind == LASSO else (1 - square) / (1 + square))
    gradient[0] = shared + weight * slope
    return total, shared / 2
