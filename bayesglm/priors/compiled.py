"""A prior on one number as a row of numbers, and its log density compiled."""

import math

import numpy as np

from bayesglm.compilation import loop
from bayesglm.numerics import Array
from bayesglm.priors.distributions import Flat, Gamma, Laplace, Normal, Positive, Prior, StudentT

FLAT, NORMAL, LAPLACE, STUDENT, GAMMA = range(5)


def encoded(*priors: Prior | None) -> Array:
    """For each: its kind, location, scale and degrees of freedom or shape."""

    def row(prior: Prior | None) -> tuple[float, ...]:
        match prior:
            case Positive():
                return row(prior.unfolded)
            case Gamma():
                return GAMMA, 0, 1 / prior.beta, prior.alpha
            case Normal():
                return NORMAL, prior.mu, prior.sigma, 0
            case Laplace():
                return LAPLACE, prior.mu, prior.b, 0
            case StudentT():
                return STUDENT, prior.mu, prior.sigma, prior.nu
        assert prior is None or isinstance(prior, Flat)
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
    return 0.0, 0.0
