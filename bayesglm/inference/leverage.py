"""How strongly each row pulls its own fitted value: the diagonal of the hat matrix, for any family."""

import numpy as np

from bayesglm.design.rows import Block, Rows
from bayesglm.families import Family
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.model.kernel import block_curvature
from bayesglm.numerics import Array

ONE = 1 - 1e-10
"""A leverage above this is 1: the row alone sets a coefficient, and its residual is zero whatever its response."""


def expected_information(family: Family, block: Block, coef: Array, aux: Array) -> tuple[Array, Array]:
    """The score and information at φ = 1, over the working coefficients and then any cutpoints' gaps."""
    _, score, information = block_curvature(family, block, coef.ravel(), aux, True)
    size = coef.size + family.mean_aux_size
    return score[:size], information[:size, :size]


def unscaled_root(family: Family, rows: Rows, coef: Array, aux: Array) -> Array:
    """A factor of the inverse of `expected_information`, which for least squares is (XᵀX)⁻¹."""
    return inverse_root(rows.sum(lambda block: expected_information(family, block, coef, aux))[1])


def row_leverage(family: Family, block: Block, eta: Array, aux: Array, moves: Array) -> Array:
    """Of one occurrence of each row, averaged over its linear predictors.

    `moves` is (directions, [predictors,] rows): changes in η whose squares add up to its variance over φ.
    """
    information = family.main_information(block.observed, eta, aux)
    if information.ndim == 1:
        moves = family.main(moves)
        return information * np.einsum("di,di->i", moves, moves)
    return np.einsum("abi,dai,dbi->i", information, moves, moves, optimize=True) / len(eta)
