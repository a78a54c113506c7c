"""Compiled twins of the common kernels, for HMC. A family without one is sampled through its NumPy methods.

Each takes `rows` (the mass, then `row_fields`), `eta` (a row for each predictor, then two spare ones), `aux` (then
the family's constants) and `slopes` (aux's, then spare room). It overwrites η with mass × score, adds to aux's slopes,
and returns the summed kernel if that is `wanted`, up to a constant.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from bayesglm.compilation import exp, log, log1p, loop
from bayesglm.families import (
    Beta,
    BetaBinomial,
    Binomial,
    EstimatedTweedie,
    Family,
    Gamma,
    Gaussian,
    Hurdle,
    Lognormal,
    Multinomial,
    NegativeBinomial,
    Observations,
    OrderedBeta,
    Ordinal,
    Poisson,
    StudentT,
    compiled_shares,
    compiled_tweedie,
    compiled_zeros,
)
from bayesglm.families.compiled_times import timed_kernel
from bayesglm.families.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, Link, Power
from bayesglm.families.negative_binomial import LARGE_COUNT
from bayesglm.families.power import PowerVariance
from bayesglm.families.zeros import WithZeros
from bayesglm.numerics import Array

type RowKernel = Callable[[Any, Any, Any, Any, int, int, int, int], float]
type Table = dict[type[Family], tuple[RowKernel, Link, tuple[str, ...]]]
"""Each kernel with its link, and the parameters that may have a formula."""

WITH_ZEROS: Table = {
    Poisson: (compiled_zeros.poisson, LOG, ("zi", "hu")),
    NegativeBinomial: (compiled_zeros.negative_binomial, LOG, ("zi", "hu")),
    Binomial: (compiled_zeros.binomial, LOGIT, ("zi",)),
    Gamma: (compiled_zeros.gamma, LOG, ("hu",)),
    Lognormal: (compiled_zeros.lognormal, LOG, ("hu",)),
}
WHOLE: Table = {
    Beta: (compiled_shares.beta, LOGIT, ("phi",)),
    BetaBinomial: (compiled_shares.beta_binomial, LOGIT, ("phi",)),
    OrderedBeta: (compiled_shares.ordered_beta, LOGIT, ("phi",)),
    EstimatedTweedie: (compiled_tweedie.tweedie, LOG, ()),
}


def row_kernel(family: Family, observed: Observations) -> tuple[RowKernel, tuple[float, ...]] | None:
    """With its constants. A user's subclass may change the likelihood, and so has none."""
    if timed := timed_kernel(family, observed):
        return timed[:2]
    link = family.link
    base, modelled = family.without_formulas, [own.name for own in family.modelled]
    if not type(base).__module__.startswith(__package__):
        return None
    if found := (WITH_ZEROS.get(type(base.base)) if isinstance(base, WithZeros) else WHOLE.get(type(base))):
        kernel, own_link, formula = found
        # A kernel sees only the mass, which must be the trials if there are any, and else a count of rows.
        plain = family.repeats(observed) is None if family.has_trials else family.once(observed).weights is None
        suits = plain and link == own_link and set(modelled) <= set(formula)
        return (kernel, (float(isinstance(base, Hurdle)),)) if suits else None
    if isinstance(base, Gaussian | StudentT) and not family.linear_in_weights:
        # These take the mass as a count of rows, which a weight that divides the variance is not.
        if link != IDENTITY or observed.weights is not None or modelled not in ([], ["sigma"]):
            return None
        return (_student_t if isinstance(base, StudentT) else _gaussian_with_sigma), ()
    if isinstance(family, Binomial) and link.is_cdf:
        return {LOGIT: _logit, PROBIT: _probit, CLOGLOG: _cloglog}[link], ()
    if isinstance(family, PowerVariance) and link == LOG:
        return (_poisson if family.p == 1 else _gamma if family.p == 2 else _power_with_log), (family.p,)
    if isinstance(family, PowerVariance) and isinstance(link, Power) and family.constrained:
        return _power_with_power, (family.p, link.exponent)
    if isinstance(family, NegativeBinomial) and link == LOG and observed.y.max() <= LARGE_COUNT:
        return _negative_binomial, ()
    if isinstance(family, Ordinal) and link.symmetric:
        return _ordinal, (float(link == LOGIT),)
    return (_softmax, ()) if isinstance(family, Multinomial) else None


def row_fields(family: Family, observed: Observations) -> Array:
    """What the family's kernel takes after the mass."""
    return found[2] if (found := timed_kernel(family, observed)) else observed.y


def _logit(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    total = 0.0
    for i in range(n * wanted):
        total += rows[i] * (rows[n + i] * eta[i] - (eta[i] + abs(eta[i])) / 2 - log(1 + exp(-abs(eta[i]))))
    for i in range(n):
        eta[i] = rows[i] * (rows[n + i] - 1 / (1 + exp(-eta[i])))
    return total


@loop
def _normal_tail(x: float) -> float:
    return math.erfc(x * math.sqrt(0.5)) / 2


@loop
def _normal_density(x: float) -> float:
    return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _probit(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    total = 0.0
    for i in range(n):
        sign, distance = math.copysign(1.0, eta[i]), abs(eta[i])
        share, tail = rows[i] * (0.5 + sign * (0.5 - rows[n + i])), _normal_tail(distance)
        rest, density = rows[i] - share, _normal_density(distance)
        eta[i] = sign * (rest * density / (1 - tail) - (share * density / tail if share else 0.0))
        if wanted:
            total += rest * math.log1p(-tail) + (share * math.log(tail) if share else 0.0)
    return total


def _cloglog(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    total = 0.0
    for i in range(n):
        rate, y = exp(eta[i]), rows[n + i]
        miss = exp(-rate)
        hit = rate * (1 - rate / 2) if rate < 1e-5 else 1 - miss
        total += rows[i] * (y * log(hit) - (1 - y) * rate)
        eta[i] = rows[i] * (y * min(rate, 700.0) * miss / hit - (1 - y) * rate)
    return total


def _poisson(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    total = 0.0
    for i in range(n):
        mu = exp(eta[i])
        total += rows[i] * (rows[n + i] * eta[i] - mu)
        eta[i] = rows[i] * (rows[n + i] - mu)
    return total


def _gamma(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    total = 0.0
    for i in range(n):
        ratio = rows[n + i] * exp(-eta[i])
        total -= rows[i] * (ratio + eta[i])
        eta[i] = rows[i] * (ratio - 1)
    return total


def _power_with_log(
    rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int
) -> float:
    total, p = 0.0, aux[size]
    for i in range(n):
        first, second = rows[n + i] * exp((1 - p) * eta[i]), exp((2 - p) * eta[i])
        total += rows[i] * (first / (1 - p) - second / (2 - p))
        eta[i] = rows[i] * (first - second)
    return total


def _power_with_power(
    rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int
) -> float:
    """The caller sees to it that every η is positive."""
    total, p, exponent = 0.0, aux[size], aux[size + 1]
    for i in range(n):
        log_mu, y = exponent * log(eta[i]), rows[n + i]
        first, second = y * exp((1 - p) * log_mu), exp((2 - p) * log_mu)
        total += rows[i] * ((y * log_mu if p == 1 else first / (1 - p)) - (log_mu if p == 2 else second / (2 - p)))
        eta[i] = rows[i] * (first - second) * exponent / eta[i]
    return total


def _negative_binomial(
    rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int
) -> float:
    total, slope, shift, theta = 0.0, 0.0, aux[0], math.exp(-aux[0])
    for i in range(n):
        ratio, y = exp(eta[i] + shift), rows[n + i]
        excess, pull = log1p(ratio), (y + theta) * ratio / (1 + ratio)
        total += rows[i] * (y * eta[i] - (y + theta) * excess)
        slope += rows[i] * (theta * excess - pull)
        eta[i] = rows[i] * (y - pull)
    slopes[0] += slope
    return total


def _gaussian_with_sigma(
    rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int
) -> float:
    data, work, total = carray(rows, (2, n)), carray(eta, (2, n)), 0.0
    for i in range(n):
        inverse = exp(-work[1, i])
        z = (data[1, i] - work[0, i]) * inverse
        total -= data[0, i] * (work[1, i] + z * z / 2)
        work[0, i], work[1, i] = data[0, i] * z * inverse, data[0, i] * (z * z - 1)
    return total


@loop
def t_constant(nu: float) -> float:
    if nu > 200:
        return (1 / (6 * nu * nu) - 1) / (4 * nu)
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - np.log(nu / 2) / 2


@loop
def t_constant_slope(nu: float) -> float:
    """In log nu."""
    return (t_constant(nu * math.exp(1e-4)) - t_constant(nu * math.exp(-1e-4))) / 2e-4


def _student_t(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """log sigma is a second predictor, or else half the first aux. The last aux is −log nu."""
    data, work, nu = carray(rows, (2, n)), carray(eta, (2, n)), exp(-aux[size - 1])
    if predictors == 1:
        work[1, :] = aux[0] / 2
    count = logs = excess = pulls = 0.0
    for i in range(n):
        mass, inverse = data[0, i], exp(-work[1, i])
        z = (data[1, i] - work[0, i]) * inverse
        pull = mass * (nu + 1) * z / (nu + z * z)
        count, logs, pulls = count + mass, logs + mass * work[1, i], pulls + pull * z
        excess += mass * log1p(z * z / nu)
        work[0, i], work[1, i] = pull * inverse, pull * z - mass
    if predictors == 1:
        slopes[0] += (pulls - count) / 2
    slopes[size - 1] += (nu * excess - pulls) / 2 - count * t_constant_slope(nu)
    return count * t_constant(nu) - logs - (nu + 1) / 2 * excess


def _softmax(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, total = carray(rows, (predictors + 2, n)), carray(eta, (predictors + 2, n)), 0.0
    top, sums = work[predictors], work[predictors + 1]
    top[:] = 0
    for k in range(predictors):
        for i in range(n):
            top[i] = work[k, i] if work[k, i] > top[i] else top[i]
            total += data[0, i] * data[k + 2, i] * work[k, i]
    for i in range(n):
        sums[i] = exp(-top[i])
    for k in range(predictors):
        for i in range(n):
            work[k, i] = exp(work[k, i] - top[i])
            sums[i] += work[k, i]
    for i in range(n * wanted):
        total -= data[0, i] * (top[i] + log(sums[i]))
    for k in range(predictors):
        for i in range(n):
            work[k, i] = data[0, i] * (data[k + 2, i] - work[k, i] / sums[i])
    return total


@loop
def _between_logistic(mass: Array, lower: Array, upper: Array, wanted: int) -> float:
    """log F(upper)·(1 − F(lower)), summed. The edges are overwritten with their slopes."""
    total = 0.0
    for i in range(len(mass)):
        below, above = exp(lower[i]), exp(-upper[i])
        if wanted:
            total -= mass[i] * (log(1 + below) + log(1 + above))
        lower[i], upper[i] = -mass[i] * (below / (1 + below)), mass[i] * (above / (1 + above))
    return total


@loop
def _between_normal(mass: Array, lower: Array, upper: Array, wanted: int) -> float:
    total = 0.0
    for i in range(len(mass)):
        sign = 1.0 if lower[i] > 0 else -1.0  # difference the smaller tails, which keep their digits
        chance = sign * (_normal_tail(sign * lower[i]) - _normal_tail(sign * upper[i]))
        if wanted:
            total += mass[i] * math.log(chance)
        lower[i] = -mass[i] * _normal_density(lower[i]) / chance
        upper[i] = mass[i] * _normal_density(upper[i]) / chance
    return total


def _ordinal(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    data, work, spare = carray(rows, (2, n)), carray(eta, (3, n)), carray(slopes, (4, size + 3))
    cutpoints, pulls, counts, logistic = spare[1], spare[2], spare[3], aux[size]
    cutpoints[1] = pulls[0] = 0
    for k in range(size):
        cutpoints[1] -= math.exp(aux[k]) * (size - k) / (size + 1)
    for k in range(size):
        cutpoints[k + 2] = cutpoints[k + 1] + math.exp(aux[k])
    cutpoints[0], cutpoints[size + 2] = -1e4 + cutpoints[1], 1e4 + cutpoints[size + 1]
    for i in range(n):
        own = np.uint32(data[1, i])
        work[1, i], work[2, i] = cutpoints[own] - work[0, i], cutpoints[own + 1] - work[0, i]
    if logistic:
        total = _between_logistic(data[0], work[1], work[2], wanted)
    else:
        total = _between_normal(data[0], work[1], work[2], wanted)
    for k in range(size + 2):
        below = above = count = 0.0
        for i in range(n):
            member = 1.0 if data[1, i] == k else 0.0
            below, above, count = below + member * work[1, i], above + member * work[2, i], count + member * data[0, i]
        pulls[k], pulls[k + 1], counts[k] = pulls[k] + below, above, count
    shift = beyond = 0.0
    for i in range(n):
        work[0, i] = -work[1, i] - work[2, i]
        shift += work[0, i]
    for k in range(size - 1, -1, -1):
        gap, beyond = math.exp(aux[k]), beyond + pulls[k + 2]
        slopes[k] += gap * (beyond + shift * (size - k) / (size + 1) + logistic * counts[k + 1] / math.expm1(gap))
        total += logistic * counts[k + 1] * math.log(-math.expm1(-gap))
    return total
