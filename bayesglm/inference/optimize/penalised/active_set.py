"""The exact minimum of a quadratic plus an L1 penalty, by an active-set method. Importing this file imports Numba.

It keeps the Cholesky factor of the non-zero coordinates' Hessian, and updates it as they come and go. Neighbouring λ
differ in a few coordinates, so each costs a few triangular solves, however correlated the columns are.

`factor` is upper triangular, and its first `count` rows belong to the first `count` of `members`. `half` is the
factor's transpose solved against the members' residuals: half of a Newton step, which is updated with the factor.
"""

import numpy as np

from bayesglm.compilation import compiler
from bayesglm.numerics import Array

MIN_PIVOT = 1e-12
"""A collinear column gets this share of its curvature. Its step is then long, and ends where another reaches zero."""
ROUNDING = 1e-12
MAX_ROUNDS = 200

_compiled = compiler(fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def _add_multiple(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]


@_compiled
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_compiled
def _solve_transposed(factor: Array, values: Array, count: int) -> None:
    for i in range(count):
        values[i] /= factor[i, i]
        _add_multiple(values[i + 1 : count], -values[i], factor[i, i + 1 : count])


@_compiled
def _border(hessian: Array, ridge: Array, factor: Array, members: Array, count: int, new: int, column: Array) -> float:
    """Writes the factor's next row and column, leaves the column in `column`, and returns the pivot."""
    for i in range(count):
        column[i] = hessian[new, members[i]]
    _solve_transposed(factor, column, count)
    for i in range(count):
        factor[i, count] = column[i]
    own = hessian[new, new] + ridge[new]
    members[count] = new
    factor[count, count] = np.sqrt(max(own - _dot(column[:count], column[:count]), MIN_PIVOT * own, 1e-200))
    return factor[count, count]


@_compiled
def _remove(factor: Array, members: Array, half: Array, count: int, place: int) -> None:
    """Deletes a column, and makes the factor triangular again by Givens rotations."""
    for i in range(count):
        row = factor[i, max(place, i - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(place, count - 1):
        members[i] = members[i + 1]
        upper, lower = factor[i, i : count - 1], factor[i + 1, i : count - 1]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
        half[i], half[i + 1] = cos * half[i] + sin * half[i + 1], cos * half[i + 1] - sin * half[i]


@_compiled
def _advance(x: Array, signs: Array, inside: Array, factor: Array, members: Array, half: Array, count: int) -> int:
    """To the members' minimum, removing each one that reaches zero on the way. Returns how many are left."""
    step = np.zeros(count)
    while True:
        length, blocker = 1.0, -1
        for i in range(count - 1, -1, -1):
            step[i] = (half[i] - _dot(factor[i, i + 1 : count], step[i + 1 : count])) / factor[i, i]
            j = members[i]
            if signs[j] * step[i] < 0 and abs(x[j]) < length * abs(step[i]):
                length, blocker = abs(x[j] / step[i]), i
        for i in range(count):
            x[members[i]] += length * step[i]
            half[i] *= 1 - length
        if blocker < 0:
            return count
        for i in range(count - 1, -1, -1):
            j = members[i]
            if i == blocker or (signs[j] * step[i] < 0 and signs[j] * x[j] <= 0):
                x[j], inside[j] = 0.0, 0.0
                _remove(factor, members, half, count, i)
                count -= 1


@_compiled
def minimise(
    hessian: Array, l1: Array, ridge: Array, x: Array, gradient: Array, factor: Array, members: Array, count: int
) -> int:
    """Moves `x`, and the quadratic's `gradient` with it, to the minimum of quadratic + Σ l1·|x| + Σ ridge·x²/2.

    `hessian` and `factor` may be larger than `x` needs. Returns the new count of members.
    """
    size = len(x)
    half, column, before = np.zeros(size), np.zeros(size), np.zeros(size)
    signs, inside, excess, moved = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(count - 1, -1, -1):
        if x[members[i]] == 0 and l1[members[i]] > 0:
            _remove(factor, members, half, count, i)
            count -= 1
        else:
            inside[members[i]] = 1.0
    for j in range(size):
        signs[j] = np.sign(x[j]) if l1[j] > 0 else 0.0
        if not inside[j] and (x[j] != 0 or l1[j] == 0):
            _border(hessian, ridge, factor, members, count, j, column)
            inside[j] = 1.0
            count += 1
    for round_ in range(MAX_ROUNDS):
        worst = 0.0
        for i in range(count):
            j = members[i]
            half[i] = -gradient[j] - ridge[j] * x[j] - l1[j] * signs[j]
            worst = max(worst, abs(half[i]))
        for j in range(size):
            before[j], excess[j] = x[j], 0.0 if inside[j] else abs(gradient[j]) - l1[j]
            worst = max(worst, excess[j])
        if round_ and not worst > ROUNDING:
            break
        _solve_transposed(factor, half, count)
        # The members' own step cures most violations, so each is looked at again before it is let in.
        for _ in range(MAX_ROUNDS):
            count = settled = _advance(x, signs, inside, factor, members, half, count)
            for j in range(size):
                moved[j] = x[j] - before[j]
            for j in range(size):
                if inside[j] or not excess[j] > ROUNDING:
                    continue
                slope = gradient[j] + _dot(hessian[j, :size], moved)
                if not abs(slope) - l1[j] > ROUNDING:
                    continue
                signs[j] = -np.sign(slope)
                pivot = _border(hessian, ridge, factor, members, count, j, column)
                half[count] = (-slope - l1[j] * signs[j] - _dot(column[:count], half[:count])) / pivot
                # The sign of its step is already known: those that joined before it may have made it needless.
                if half[count] * signs[j] > 0:
                    inside[j] = 1.0
                    count += 1
                    if pivot**2 < 100 * MIN_PIVOT * hessian[j, j]:
                        break
            if count == settled:
                break
        for j in range(size):
            if moved[j]:
                _add_multiple(gradient, moved[j], hessian[j, :size])
    return count
