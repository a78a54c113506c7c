"""A prior on one number as a row of numbers, and its log density compiled."""

import math

import numpy as np

from bayesglm.compilation import loop
from bayesglm.numerics import Array
from bayesglm.priors.distributions import (
    Beta,
    Flat,
    Gamma,
    Laplace,
    LogNormal,
    Normal,
    Positive,
    Prior,
    StudentT,
    Uniform,
)

FLAT, NORMAL, LAPLACE, STUDENT, GAMMA, LOG_NORMAL, BETA = range(7)


def encoded(*priors: Prior | None) -> Array:
    """For each: its kind, location, scale and degrees of freedom or shape. A beta has a shape at each end."""

    def row(prior: Prior | None) -> tuple[float, ...]:
        match prior:
            case Positive():
                return row(prior.unfolded)
            case Gamma():
                return GAMMA, 0, 1 / prior.beta, prior.alpha
            case LogNormal():
                return LOG_NORMAL, prior.mu, prior.sigma, 0
            case Beta():
                return BETA, prior.alpha, 1, prior.beta
            case Normal():
                return NORMAL, prior.mu, prior.sigma, 0
            case Laplace():
                return LAPLACE, prior.mu, prior.b, 0
            case StudentT():
                return STUDENT, prior.mu, prior.sigma, prior.nu
        assert prior is None or isinstance(prior, Flat | Uniform)
        return FLAT, 0, 1, 0

    return np.array([row(prior) for prior in priors], float).reshape(-1, 4)


@loop
def log_prior(prior: Array, x: float) -> tuple[float, float]:
    """The log density up to a constant, and its slope."""
    kind, t, nu = prior[0], (x - prior[1]) / prior[2], prior[3]
    if kind == NORMAL:
        return -t * t / 2, -t / prior[2]
    if kind == LAPLACE:
        return -abs(t), -math.copysign(1.0, t) / prior[2]
    if kind == STUDENT:
        return -(nu + 1) / 2 * math.log1p(t * t / nu), -(nu + 1) * t / (nu + t * t) / prior[2]
    if kind == GAMMA:
        return (nu - 1) * np.log(t) - t, ((nu - 1) / max(t, 1e-300) - 1) / prior[2]
    if kind == LOG_NORMAL:
        t = (np.log(x) - prior[1]) / prior[2]
        return -t * t / 2 - np.log(x), -(t / prior[2] + 1) / max(x, 1e-300)
    if kind == BETA:
        value = (prior[1] - 1) * np.log(x) + (nu - 1) * np.log1p(-x)
        return value, (prior[1] - 1) / max(x, 1e-300) - (nu - 1) / max(1 - x, 1e-300)
    return 0.0, 0.0
