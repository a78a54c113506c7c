"""A covariance as unconstrained numbers h: log sds, then one number for each correlation, if there are any.

Its Cholesky factor's rows are those of a unit triangle of sinh(h), each scaled to its sd. Under LKJ(1) these numbers
have exponential tails, and no correlation is out of reach.
"""

import math

from bayesglm.compilation import loop
from bayesglm.numerics import Array
from bayesglm.priors.compiled import log_prior


@loop
def set_cholesky(h: Array, cholesky: Array) -> float:
    """Returns the log Jacobian from h to the covariance's free entries, or to the sds if they are independent."""
    size, at, total = len(cholesky), len(cholesky), 0.0
    correlated = len(h) > size
    for k in range(size):
        squares = 1.0
        for j in range(size):
            cholesky[k, j] = j == k
        for j in range(k if correlated else 0):
            cholesky[k, j] = math.sinh(h[at])
            squares += cholesky[k, j] ** 2
            total += math.log(math.cosh(h[at]))
            at += 1
        total += (size + 1) * (h[k] - math.log(squares) / 2) if correlated else h[k]
        scale = math.exp(h[k]) / math.sqrt(squares)
        for j in range(k + 1):
            cholesky[k, j] *= scale
    return total


@loop
def pull_back(h: Array, cholesky: Array, slopes: Array, jacobian: float, gradient: Array) -> None:
    """Sets h's gradient from the factor's `slopes`, plus a multiple of that of `set_cholesky`'s log Jacobian."""
    size = at = len(cholesky)
    correlated = len(h) > size
    for k in range(size):
        radial = jacobian * (size + 1 if correlated else 1)
        for j in range(k + 1):
            radial += slopes[k, j] * cholesky[k, j]
        gradient[k] = radial
        for j in range(k if correlated else 0):
            along = slopes[k, j] - radial * cholesky[k, j] * math.exp(-2 * h[k])
            gradient[at] = along * cholesky[k, k] * math.cosh(h[at]) + jacobian * math.tanh(h[at])
            at += 1


@loop
def log_sd_prior(cholesky: Array, to_prior: Array, priors: Array, power: float, weight: float, slopes: Array) -> float:
    """Σ log p(sd) − power·log sd, over the sds of `to_prior`·effects. Adds `weight` times its gradient to `slopes`.

    With `power` the number of correlated effects, that is the density of their covariance under LKJ(1).
    """
    size, total = len(cholesky), 0.0
    for k in range(size):
        squares = 0.0
        for j in range(size):
            squares += _entry(to_prior, cholesky, k, j) ** 2
        sd = math.sqrt(squares)
        value, slope = log_prior(priors[k], sd)
        total += value - power * math.log(sd)
        for j in range(size):
            pull = weight * (slope - power / sd) * _entry(to_prior, cholesky, k, j) / sd
            for i in range(j, size):
                slopes[i, j] += to_prior[k, i] * pull
    return total


@loop
def _entry(first: Array, second: Array, row: int, column: int) -> float:
    total = 0.0
    for i in range(len(second)):
        total += first[row, i] * second[i, column]
    return total


@loop
def multiply(first: Array, second: Array, product: Array) -> None:
    for row in range(len(product)):
        for column in range(len(product)):
            product[row, column] = _entry(first, second, row, column)


@loop
def invert_triangle(lower: Array, inverse: Array) -> None:
    for k in range(len(lower)):
        for j in range(len(lower)):
            total = 1.0 if j == k else 0.0
            for i in range(j, k):
                total -= lower[k, i] * inverse[i, j]
            inverse[k, j] = total / lower[k, k]
