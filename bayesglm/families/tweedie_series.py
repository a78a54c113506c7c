"""The compound Poisson-gamma distribution, for a power 1 < p < 2 that may differ by draw."""

from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.poisson import poisson_draws
from bayesglm.numerics import Array

# The series' terms form a smooth bell. Where it is wide, every k-th term times k gives its sum to rounding error.
TERMS = 48
STRIDES_IN_AN_SD = 1.5
CHUNK_ROWS = 2048


def amount_shape(p: Any) -> Any:
    return (2 - p) / (p - 1)


def _stride(sd: Any, xp: Any) -> Any:
    return xp.maximum(sd / STRIDES_IN_AN_SD // 1, 1)


def _parts(mu: Any, phi: Any, p: Any) -> tuple[Any, Any]:
    """The Poisson rate, and the amounts' scale."""
    return mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1)


def kernel(y: Any, log_mu: Any, p: Any, xp: Any) -> Any:
    return y * xp.exp((1 - p) * log_mu) / (1 - p) - xp.exp((2 - p) * log_mu) / (2 - p)


def _bell(y: Any, phi: Any, p: Any, xp: Any) -> tuple[Any, Any, Any, Any]:
    """log z, for terms of zʲ/(j!·Γ(jα)); their peak; and the first j and the stride of those that are summed."""
    alpha = amount_shape(p)
    log_z = alpha * xp.log(y / (p - 1)) - (1 + alpha) * xp.log(phi) - xp.log(2 - p)
    peak = xp.exp((log_z - alpha * xp.log(alpha)) / (1 + alpha))
    stride = _stride(xp.sqrt(peak / (1 + alpha)), xp)
    return log_z, peak, xp.maximum(peak // 1 - (TERMS // 2 - 3) * stride, 1), stride


def symbolic_log_density(y: Any, log_mu: Any, phi: Any, p: Any) -> Any:
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    p, positive = pt.as_tensor(p, dtype="float64"), pt.where(y > 0, y, 1.0)
    log_z, _, first, stride = _bell(positive, phi, p, pt)
    stride = disconnected_grad(stride)
    j = disconnected_grad(first)[..., None] + stride[..., None] * np.arange(TERMS)
    terms = j * log_z[..., None] - pt.gammaln(j + 1) - pt.gammaln(j * amount_shape(p)[..., None])
    top = disconnected_grad(terms.max(axis=-1))
    series = top + pt.log(pt.exp(terms - top[..., None]).sum(axis=-1) * stride / positive)
    return kernel(y, log_mu, p, pt) / phi + pt.where(y > 0, series, 0.0)


def _tabled(function: Any, j: Array) -> Array:
    """Rows share their few whole values of j, and log Γ is most of the series' cost."""
    if not (most := j[-1].max(initial=0)) < j.size / 2:
        return function(j)
    return function(np.arange(most + 1))[j.astype(np.intp)]


def _series(y: Array, phi: Array, p: float, slopes: bool) -> list[Array]:
    (log_z, peak, first, stride), alpha = _bell(y, phi, p, np), amount_shape(p)
    highest = peak.max(initial=0)
    count = np.fmin(highest + 9 * np.sqrt(highest / (1 + alpha)) + 3 + 9 / (1 + alpha), TERMS)
    j = np.arange(1.0, count + 1)[:, None] if count < TERMS else first + stride * np.arange(TERMS)[:, None]
    stride = 1 if count < TERMS else stride
    terms = j * log_z - _tabled(lambda j: special.gammaln(j + 1) + special.gammaln(j * alpha), j)
    terms -= (top := terms.max(axis=0))
    total = np.exp(np.maximum(terms, -50, out=terms), out=terms).sum(axis=0)  # exp is slow where it underflows
    found = top + np.log(total * stride / y)
    if not slopes:
        return [found]
    terms *= j
    mean, pull = (
        terms.sum(axis=0) / total,
        (terms * _tabled(lambda j: special.digamma(j * alpha), j)).sum(axis=0) / total,
    )
    of_power = (pull - mean * np.log(y / ((p - 1) * phi))) / (p - 1) ** 2 + mean * (1 / (2 - p) - alpha / (p - 1))
    return [found, -(1 + alpha) * mean, of_power]


def normaliser(y: Array, phi: Array, p: float, *, slopes: bool = False) -> Array:
    """c(y, φ), and if wanted its slopes in log φ and p, along a new first axis."""
    y, phi = np.broadcast_arrays(y, phi)
    found, positive = np.zeros((1 + 2 * slopes, y.size)), np.flatnonzero(y > 0)
    amounts, dispersions = y.ravel(), phi.ravel()
    for start in range(0, len(positive), CHUNK_ROWS):
        rows = positive[start : start + CHUNK_ROWS]
        found[:, rows] = _series(amounts[rows], dispersions[rows], p, slopes)
    return found.reshape(len(found), *y.shape)


def cdf(y: Array, mu: Array, phi: Array, p: Any) -> Array:
    (rate, scale), alpha = _parts(mu, phi, p), amount_shape(p)
    # Each term is a Poisson probability times a gamma cdf, which changes faster in j when p is near 1.
    stride = _stride(np.sqrt(rate / (1 + alpha)), np)
    reach = 8 * np.sqrt(rate) + 8
    first, ratio = np.maximum((rate - reach) // 1, 1), np.maximum(y, 0) / scale
    total = np.exp(-rate) + np.zeros_like(ratio)
    for step in range(1 + int(np.nanmax((rate + reach - first) / stride, initial=0))):
        j = first + step * stride
        chance = stride * np.exp(j * np.log(rate) - rate - special.gammaln(j + 1))
        total += chance * special.gammainc(j * alpha, ratio)
    return np.where(y < 0, 0.0, np.minimum(total, 1))


def draw(rng: np.random.Generator, mu: Array, phi: Array, p: Any) -> Array:
    rate, scale = _parts(mu, phi, p)
    return scale * rng.standard_gamma(poisson_draws(rng, rate) * amount_shape(p))
