"""The log posterior in a chart's coordinates z, where it is near a standard normal, with its gradient.

z is the effects' part, then the coefficients', then h's. h is the free aux, the terms' variance parameters, and then
a learned prior's scales. The point that it stands for is x, u and h, in that order.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesglm.compilation import call, loop
from bayesglm.inference.mcmc.hmc import transport
from bayesglm.inference.mcmc.hmc.likelihood import (
    Quadratic,
    Tiles,
    add_products,
    add_quadratic,
    add_rows,
    add_tiles,
    clear,
    copy,
    dot,
)
from bayesglm.inference.mcmc.hmc.priors import (
    Blocks,
    Bounded,
    Learned,
    add_blocks,
    add_bounded,
    add_scales,
    log_scale_prior,
    set_precisions,
    set_smoothing,
)
from bayesglm.inference.mcmc.hmc.transport import Factored, Terms
from bayesglm.model.pattern import Columns
from bayesglm.numerics import Array
from bayesglm.terms.monotone import from_levels, to_levels
from bayesglm.terms.serial import Links, add_link_slopes, add_linked_prior, add_links, correlation_at


class Target(NamedTuple):
    """The posterior."""

    quadratic: Quadratic
    tiles: Tiles
    height: float
    """The kernel's constant, which matters where φ divides it."""
    blocks: Blocks
    bounded: Bounded
    learned: Learned
    terms: Terms
    links: Links
    columns: Columns
    aux_priors: Array
    aux_powers: Array
    """For each free aux."""
    aux_size: int
    dispersed: bool
    noisy: bool
    """Whether the first free aux is the log of a variance that the rows' information is inverse to, as φ is."""
    normaliser: int
    """The address of what loads the panel of its series that holds an aux, or 0 if there is none."""


class Chart(NamedTuple):
    """A map from z to the parameters. Any would be exact, and a good one is quick."""

    shift: Array
    mixing: Array
    """(y, h − h₀) = shift + mixing·(z's part for the coefficients and h), which warm-up learns."""
    apex: Array
    unmixing: Array
    """Where the coefficients' scale is ill determined: y where they are zero, and the steps in z that move each y."""
    h: Array
    powers: Array
    softness: Array
    """Where positive, an sd is linear in its coordinate below h₀, until it is this share of its value there. A log sd
    that may be near zero has a long tail, and this shortens it."""
    shares: Array
    """(len(powers), coefficients): how much of each y's variance is proportional to each exp(power·h)."""
    centre: Array
    root: Array
    """The coefficients are centre + root·(y stretched by those variances, the first of h − h₀)."""
    origins: Array
    anchors: Array
    firmness: Array
    """For the weights under learned sds: what is taken off to leave standard normals, their pull, and what the data
    add to their precision's entries."""
    x: Array
    information: Array
    pull: Array
    cross: Array
    """The effects' pull falls by (the coefficients − `x`)·cross. These three are at h₀'s φ."""
    fading: Array
    fading_from: Array
    """Places in h, and values there. The later rows of `information` and `pull` are the parts of their first that are
    proportional to exp(−2·(h − that value))."""
    slow: Array
    slow_gains: Array
    """Directions of the effects' z that the pattern's dropped links make too narrow, and each one's stretch less 1."""


class Work(NamedTuple):
    """One chain's."""

    point: Array
    slopes: Array
    """The gradient in the point."""
    top: Array
    stretched: Array
    vectors: Array
    """Room for nine, each twice as long as the point."""
    aux: Array
    """The family's, then its constants."""
    aux_slopes: Array
    eta: Array
    rows: Array
    """Of the priors."""
    panel: Array
    """Its middle and half its width, then the Chebyshev series of the value and of the slope."""
    factored: Factored
    weights: Factored
    correlations: Array
    """Over each distinct gap of a series."""


@loop
def _normaliser(target: Target, work: Work) -> tuple[float, float]:
    panel, aux = work.panel, work.aux[0]
    if not abs(aux - panel[0]) <= panel[1]:
        call(target.normaliser, panel, work.aux, work.aux, work.aux, 0, 0, 0, 0)
    place, size = (aux - panel[0]) / panel[1], len(panel) // 2 - 1
    value, slope, term, before = 0.0, 0.0, 1.0, place
    for k in range(size):
        value, slope = value + term * panel[2 + k], slope + term * panel[2 + size + k]
        term, before = 2 * place * term - before, term
    return value, slope


@loop
def _softened(t: float, softness: float) -> tuple[float, float, float]:
    """The change in a log sd, its slope in t, and the slope of that slope's logarithm."""
    if not softness:
        return t, 1.0, 0.0
    line, slope = (math.exp(t), math.exp(t)) if t > 0 else (1 + t, 1.0)
    ratio, steep = line / softness, slope / softness
    softplus, share = max(ratio, 0.0) + math.log1p(math.exp(-abs(ratio))), 1 / (1 + math.exp(-ratio))
    return math.log(softness * softplus), steep * share / softplus, (t > 0) + steep * (1 - share - share / softplus)


@loop
def fading_gain(change: float) -> tuple[float, float]:
    """exp(−2·change) − 1, and its slope. It levels off, so that an sd near zero still takes the effects with it."""
    gain = math.expm1(-2 * change)
    damping = 1 + max(gain, 0.0) / 3
    return gain / damping, -2 * (1 + gain) / damping**2


@loop
def _stretch_slow(chart: Chart, values: Array) -> None:
    for k in range(len(chart.slow)):
        direction = chart.slow[k]
        along = chart.slow_gains[k] * dot(direction, values)
        for j in range(len(direction)):
            values[j] += along * direction[j]


@loop
def log_density(
    target: Target, chart: Chart, work: Work, z: Array, gradient: Array, wanted: bool
) -> tuple[float, bool]:
    """The value, if it is `wanted`, and whether z is within all limits and bounds. If not, `gradient` points back."""
    size, effects, free, learned = len(chart.centre), chart.pull.shape[1], len(target.aux_powers), target.learned
    point, slopes, top, stretched, factored = work.point, work.slopes, work.top, work.stretched, work.factored
    x, u, h = point[:size], point[size : size + effects], point[size + effects :]
    for_x, for_u, for_h = slopes[:size], slopes[size : size + effects], slopes[size + effects :]
    variances, theta, spare = work.vectors[0][:size], work.vectors[1][:size], work.vectors[2]
    z_effects, precisions = work.vectors[3][:effects], work.vectors[4][: len(chart.origins)]
    gains, warps, z_weights = work.vectors[5], work.vectors[6], work.vectors[8]
    scaling, first, value = len(chart.powers), size - len(precisions), 0.0

    # From z to h and the coefficients.
    copy(chart.shift, top)
    add_products(chart.mixing, z[effects:], 1.0, top)
    for j in range(len(h)):
        h[j] = chart.h[j] + top[size + j]
    for j in range(scaling):
        power = target.aux_powers[j] if j < free else 1.0
        change, warps[j], bend = _softened(power * top[size + j], chart.softness[j])
        change, warps[scaling + j] = change / power, bend * power
        h[j], value = chart.h[j] + change, value + (math.log(warps[j]) if wanted else 0.0)
        stretched[size + j], spare[j] = top[size + j], math.expm1(chart.powers[j] * change)
    clear(variances)
    add_rows(chart.shares, spare, 1.0, variances)
    for k in range(size):
        variances[k] += 1
        stretched[k] = top[k] * math.sqrt(variances[k])
        value += math.log(variances[k]) / 2 if wanted else 0.0
    copy(chart.centre, theta)
    add_products(chart.root, stretched, 1.0, theta)
    copy(h[:free], work.aux)
    log_phi = work.aux[0] if target.dispersed else 0.0
    precision, free_phi = math.exp(-log_phi), target.dispersed and free > 0
    smoothed, first_sd, shares = learned.penalties.shape[1], scaling - len(learned.penalties), work.vectors[7]
    if len(learned.to_x):
        set_smoothing(learned.penalties, h[first_sd:], spare, precisions[:smoothed])
        set_precisions(learned, h[scaling:], log_phi, precisions[smoothed:])
        for k in range(len(learned.monotone) - 1):
            start, end = learned.monotone[k], learned.monotone[k + 1]
            value += to_levels(theta[start:end], shares[start:end])
        copy(chart.firmness, work.weights.values)
        copy(chart.anchors, work.weights.solved)
        for j in range(len(precisions)):
            work.weights.values[learned.columns.starts[j]] += precisions[j]
            z_weights[j] = theta[first + j] - chart.origins[j]
        value += transport.outward(learned.columns, z_weights, work.weights, theta[first:], wanted)
        for j in range(len(precisions) * wanted):
            value += (math.log(precisions[j]) - precisions[j] * theta[first + j] ** 2) / 2
        clear(x)
        add_products(learned.to_x, theta, 1.0, x)
    else:
        copy(theta, x)

    # To the effects.
    gain = math.exp(chart.h[0] - h[0]) if target.noisy else 1.0
    gains[0] = gain
    for k in range(len(chart.fading)):
        gains[1 + k] = gain * fading_gain(h[chart.fading[k]] - chart.fading_from[k])[0]
    clear(factored.values)
    add_rows(chart.information, gains, 1.0, factored.values)
    clear(factored.solved)
    add_rows(chart.pull, gains, 1.0, factored.solved)
    copy(z[:effects], z_effects)
    for k in range(size):
        spare[k] = x[k] - chart.x[k]
    add_rows(chart.cross, spare, -gain, factored.solved)
    _stretch_slow(chart, z_effects)
    value += transport.add_precisions(target.terms, target.columns, h, factored)
    links, starts = target.links, target.columns.starts
    if len(links.counts):
        value += add_links(links, h, starts, work.correlations, factored.values)
        work.aux[len(work.aux) - 1] = correlation_at(links, h)[0]
    value += transport.outward(target.columns, z_effects, factored, u, wanted)

    # The posterior there.
    clear(slopes)
    clear(work.aux_slopes)
    kernel = target.height + add_quadratic(target.quadratic, point, spare, slopes)
    of_rows, inside = add_tiles(
        target.tiles, point, work.aux, target.aux_size, work.eta, slopes, work.aux_slopes, wanted or free_phi
    )
    for k in range((size + effects) * target.dispersed):
        slopes[k] *= precision
    of_bounded, inside = add_bounded(target.bounded, x, inside, slopes)
    kernel, weight = (kernel + of_rows) * precision, 1.0 * inside
    of_x, following = add_blocks(target.blocks, x, precision, weight, work.rows, for_x)
    value += kernel + of_x + of_bounded + transport.add_effects_prior(target.terms, factored, u, weight, for_u)
    if len(links.kinds):
        value += add_linked_prior(links, h, work.correlations, u, weight, for_u)
    for j in range(free):
        of_aux, slope = log_scale_prior(target.aux_priors[j], target.aux_powers[j], h[j])
        value, for_h[j] = value + of_aux, weight * (slope + work.aux_slopes[j] - (kernel + following) * free_phi)
    if target.normaliser and inside:
        of_aux, slope = _normaliser(target, work)
        value, for_h[0] = value + of_aux, for_h[0] + slope

    # Back through each map.
    transport.inward(target.columns, z_effects, factored, u, weight, for_u, gradient)
    _stretch_slow(chart, gradient)
    value += transport.add_variances(target.terms, target.columns, h, factored, weight, for_h)
    if len(links.counts):
        of_errors = 0.0 if len(links.kinds) else precision * work.aux_slopes[target.aux_size]
        add_link_slopes(links, h, starts, work.correlations, u, factored.slopes, of_errors, weight, for_h)
    clear(spare[:size])
    add_products(chart.cross, for_u, -gain, spare)
    for k in range(1 - target.noisy, len(chart.pull)):
        slope = dot(chart.information[k], factored.slopes) + dot(chart.pull[k], for_u)
        if target.noisy:
            for_h[0] -= gains[k] * slope
        if k:
            place = chart.fading[k - 1]
            for_h[place] += gain * fading_gain(h[place] - chart.fading_from[k - 1])[1] * slope
    for k in range(size):
        for_x[k] += spare[k]
        if target.noisy:
            for_h[0] -= spare[k] * (x[k] - chart.x[k])
    if len(learned.to_x):
        clear(spare[:size])
        add_rows(learned.to_x, for_x, 1.0, spare)
        copy(spare[:size], for_x)
        for j in range(len(precisions)):
            spare[j] = for_x[first + j] - weight * precisions[j] * theta[first + j]
        transport.inward(learned.columns, z_weights, work.weights, theta[first:], weight, spare, for_x[first:])
        for j in range(len(precisions)):
            spare[j] = work.weights.slopes[learned.columns.starts[j]]
            spare[j] += weight * (1 / precisions[j] - theta[first + j] ** 2) / 2
        for k in range(len(learned.monotone) - 1):
            start, end = learned.monotone[k], learned.monotone[k + 1]
            from_levels(theta[end - 1], shares[start:end], weight, for_x[start:end])
        for k in range(first_sd, scaling):
            for_h[k] -= 2 * math.exp(-2 * h[k]) * dot(learned.penalties[k - first_sd], spare)
    if learned.kind:
        of_scales, slope = add_scales(
            learned, h[scaling:], precisions[smoothed:], spare[smoothed:], weight, for_h[scaling:]
        )
        value, for_h[0] = value + of_scales, for_h[0] + slope * free_phi
    clear(spare[: len(top)])
    add_rows(chart.root, for_x, 1.0, spare)
    for k in range(size):
        theta[k] = (spare[k] * stretched[k] + weight) / (2 * variances[k])
        spare[k] *= math.sqrt(variances[k])
    for j in range(scaling):
        for_h[j] += dot(chart.shares[j], theta) * chart.powers[j] * math.exp(chart.powers[j] * (h[j] - chart.h[j]))
        for_h[j] = for_h[j] * warps[j] + weight * warps[scaling + j]
    for j in range(len(h)):
        spare[size + j] += for_h[j]
    clear(gradient[effects:])
    add_rows(chart.mixing, spare, 1.0, gradient[effects:])
    return value if inside and math.isfinite(value) else -np.inf, inside
