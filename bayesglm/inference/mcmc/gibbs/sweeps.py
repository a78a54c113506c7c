"""Compiled Gibbs sweeps for the regression t ~ Normal(Bᵀw, σ²), with wⱼ ~ Normal(0, 1/(1/(τ·λⱼ)² + 1/slab²)).

Every update is reversible, and a call runs them forwards or backwards by the toss of a coin. The whole call is then
reversible too, so a Metropolis test can correct it to other priors.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesglm.compilation import compiler
from bayesglm.numerics import Array

RIDGE, LASSO, HORSESHOE = range(3)
KINDS = {"ridge": RIDGE, "lasso": LASSO, "horseshoe": HORSESHOE}

compiled = compiler(error_model="numpy", fastmath={"reassoc", "contract"})


class Regression(NamedTuple):
    kind: int
    slab: float
    tau_scale: float
    """Of τ's half-Cauchy prior. Where σ is sampled, it is a multiple of σ."""
    sigma_scale: float
    """The mean of σ's exponential prior, or 0 if σ is held."""
    rows: float
    residual: float
    """The sum of squares that no weights can remove."""
    block_share: float
    """Of sweeps that also draw all the weights at once."""


@compiled
def _variance(scale: float, slab: float) -> float:
    return scale * scale / (1 + (scale / slab) ** 2)


@compiled
def _log_local(kind: int, local: float) -> float:
    """The prior density of log λ. For the lasso λ² is exponential, which makes w Laplace."""
    return 2 * math.log(local) - local * local / 2 if kind == LASSO else math.log(local / (1 + local * local))


@compiled
def _log_scales(model: Regression, tau: float, sigma: float) -> float:
    """The density of log τ and log σ, apart from what the weights and t contribute."""
    ratio = tau / model.tau_scale / (sigma if model.sigma_scale else 1.0)
    density = math.log(ratio) - math.log1p(ratio * ratio)
    if model.sigma_scale:
        density += (1 - model.rows) * math.log(sigma) - sigma / model.sigma_scale - model.residual / (2 * sigma * sigma)
    return density


@compiled
def _update_each(
    model: Regression,
    B: Array,
    lengths: Array,
    r: Array,
    w: Array,
    local: Array,
    scales: Array,
    backwards: bool,
    rng: np.random.Generator,
) -> None:
    """Each λ with its own weight integrated out, so that a weight can jump between zero and large; then the weight."""
    precision, size = 1 / scales[1] ** 2, len(w)
    for place in range(size):
        j = size - 1 - place if backwards else place
        column, dot = B[j], 0.0
        for i in range(len(r)):
            dot += column[i] * r[i]
        a, b = lengths[j] * precision, (dot + lengths[j] * w[j]) * precision
        variance = _variance(scales[0] * local[j], model.slab)
        if model.kind != RIDGE:
            gain, coin = 0.0, rng.random()
            if coin < 0.5:
                proposed = math.sqrt(-2 * math.log(1 - 2 * coin)) if model.kind == LASSO else math.tan(math.pi * coin)
            else:
                proposed = local[j] * math.exp((coin - 0.75) * 12)
                gain = _log_local(model.kind, proposed) - _log_local(model.kind, local[j])
            other = _variance(scales[0] * proposed, model.slab)
            before, after = 1 + variance * a, 1 + other * a
            gain += (math.log(before / after) + b * b * (other / after - variance / before)) / 2
            if proposed > 0 and gain + rng.standard_exponential() > 0:
                local[j], variance = proposed, other
        variance /= 1 + variance * a
        change = variance * b + math.sqrt(variance) * rng.standard_normal() - w[j]
        w[j] += change
        for i in range(len(r)):
            r[i] -= change * column[i]


@compiled
def _update_tau(model: Regression, w: Array, local: Array, scales: Array, rng: np.random.Generator) -> None:
    """With the weights held, and each τ·λ too."""
    for _ in range(2):
        factor = math.exp(rng.standard_normal() * (3.5 if model.kind == HORSESHOE else 1.5) / math.sqrt(len(w)))
        gain = _log_scales(model, scales[0] * factor, scales[1]) - _log_scales(model, scales[0], scales[1])
        for j in range(len(w)):
            if model.kind == RIDGE:
                gain += (w[j] / scales[0]) ** 2 * (1 - 1 / factor**2) / 2 - math.log(factor)
            else:
                gain += _log_local(model.kind, local[j] / factor) - _log_local(model.kind, local[j])
        if gain + rng.standard_exponential() > 0:
            scales[0] *= factor
            for j in range(len(w) if model.kind != RIDGE else 0):
                local[j] /= factor


@compiled
def _update_sigma(model: Regression, r: Array, scales: Array, rng: np.random.Generator) -> None:
    squares = 0.0
    for value in r:
        squares += value * value
    for _ in range(3 if model.sigma_scale else 0):
        sigma = scales[1] * math.exp(rng.standard_normal() * 1.7 / math.sqrt(model.rows))
        gain = _log_scales(model, scales[0], sigma) - _log_scales(model, scales[0], scales[1])
        if gain + squares * (scales[1] ** -2 - sigma**-2) / 2 + rng.standard_exponential() > 0:
            scales[1] = sigma


@compiled
def _solve(lower: Array, values: Array) -> None:
    for i in range(len(values)):
        total = values[i]
        for k in range(i):
            total -= lower[i, k] * values[k]
        values[i] = total / lower[i, i]


@compiled
def _marginal(model: Regression, B: Array, t: Array, local: Array, tau: float, sigma: float) -> tuple[float, Array]:
    """The density of log τ and log σ with the weights integrated out, and the factor of t's covariance over σ²."""
    scaled = np.empty(B.shape)
    for j in range(len(B)):
        sd = math.sqrt(_variance(tau * local[j], model.slab)) / sigma
        for i in range(len(t)):
            scaled[j, i] = B[j, i] * sd
    lower, solved, density = scaled.T @ scaled, t.copy(), _log_scales(model, tau, sigma)
    for i in range(len(t)):
        lower[i, i] += 1
        for k in range(i + 1):
            total = lower[i, k]
            for m in range(k):
                total -= lower[i, m] * lower[k, m]
            lower[i, k] = total / lower[k, k] if k < i else math.sqrt(total)
    _solve(lower, solved)
    for i in range(len(t)):
        density -= math.log(lower[i, i]) + (solved[i] / sigma) ** 2 / 2
    return density, lower


@compiled
def _update_block(
    model: Regression, B: Array, t: Array, r: Array, w: Array, local: Array, scales: Array, rng: np.random.Generator
) -> None:
    """τ and σ with all weights integrated out; then the weights, as Bhattacharya and others (2016) draw them."""
    density, lower = _marginal(model, B, t, local, scales[0], scales[1])
    if not math.isfinite(density):
        return
    for _ in range(2):
        tau, sigma, step = scales[0], scales[1], rng.standard_normal() * math.exp(-2.5 * rng.random())
        if model.sigma_scale and rng.random() < 0.4:
            sigma *= math.exp(step)
        else:
            tau *= math.exp(2 * step)
        proposed, factor = _marginal(model, B, t, local, tau, sigma)
        if math.isfinite(proposed) and proposed - density + rng.standard_exponential() > 0:
            scales[0], scales[1], density, lower = tau, sigma, proposed, factor
    for j in range(len(w)):
        w[j] = math.sqrt(_variance(scales[0] * local[j], model.slab)) * rng.standard_normal()
    gap = w @ B
    for i in range(len(t)):
        gap[i] = t[i] - gap[i] - scales[1] * rng.standard_normal()
    _solve(lower, gap)
    for i in range(len(t) - 1, -1, -1):
        gap[i] /= lower[i, i]
        for k in range(i):
            gap[k] -= lower[i, k] * gap[i]
    pull = B @ gap
    for j in range(len(w)):
        w[j] += pull[j] * _variance(scales[0] * local[j], model.slab) / scales[1] ** 2
    fitted = w @ B
    for i in range(len(t)):
        r[i] = t[i] - fitted[i]


@compiled
def sweep(
    model: Regression,
    B: Array,
    lengths: Array,
    t: Array,
    w: Array,
    local: Array,
    scales: Array,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Updates one chain's w, λ and `scales` (τ, σ) in place. B is (weights, rows), and `lengths` its rows' squares."""
    r, backwards = w @ B, rng.random() < 0.5
    for i in range(len(t)):
        r[i] = t[i] - r[i]
    for step in range(4 * count):
        update = 3 - step % 4 if backwards else step % 4
        if update == 0:
            _update_each(model, B, lengths, r, w, local, scales, backwards, rng)
        elif update == 1:
            _update_tau(model, w, local, scales, rng)
        elif update == 2:
            _update_sigma(model, r, scales, rng)
        elif rng.random() < model.block_share:
            _update_block(model, B, t, r, w, local, scales, rng)
