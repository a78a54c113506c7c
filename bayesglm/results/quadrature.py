"""Thousands of draws of (η, aux) as a few weighted nodes for each row, with an estimate of the error.

A cdf is smooth in η and aux. So it is evaluated on a small grid and written as a series of orthonormal polynomials,
whose averages over the draws are cheap to find. The series' last terms show whether the grid was fine enough.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from bayesglm.numerics import Array

ETA_NODES = 8
AUX_NODES = 4


@cache
def _hermite() -> tuple[Array, Array, Array]:
    """The nodes, the map from values there to the series, and the map from powers to the polynomials."""
    nodes, weights = hermite_e.hermegauss(ETA_NODES)
    norms = np.sqrt(special.factorial(np.arange(ETA_NODES)))[:, None]
    powers = np.array([np.pad(hermite_e.herme2poly(row), (0, ETA_NODES))[:ETA_NODES] for row in np.eye(ETA_NODES)])
    return nodes, hermite_e.hermevander(nodes, ETA_NODES - 1).T * weights / weights.sum() / norms, powers / norms


@dataclass(frozen=True)
class Grid:
    """Gauss's rule for the draws of aux, which all rows share, crossed with Hermite's for each row's standardised η."""

    aux: Array
    """(nodes, A), for every node of the grid."""
    to_series: Array
    polynomials: Array
    """(orders, draws): those of aux, divided by the number of draws."""

    @staticmethod
    def of(aux: Array) -> Grid | None:
        """None where the draws are too few to gain from it, or vary in more than one aux."""
        draws, varying = len(aux), bool(np.ptp(aux, axis=0).any())
        if draws < 8 * ETA_NODES * AUX_NODES or (varying and aux.shape[1] > 1):
            return None
        if not varying:
            return Grid(aux[:ETA_NODES], np.ones((1, 1)), np.full((1, draws), 1 / draws, np.float32))
        root = np.exp(aux[:, 0] / 2)
        basis, _ = np.linalg.qr(np.vander((root - root.mean()) / root.std(), AUX_NODES, increasing=True))
        # Golub and Welsch: the nodes are the eigenvalues of multiplication by the variable.
        nodes, vectors = np.linalg.eigh(basis.T @ (basis * root[:, None]))
        sign = np.sign(basis[0, 0])
        polynomials = (sign * basis.T / np.sqrt(draws)).astype(np.float32)
        return Grid(np.repeat(2 * np.log(nodes), ETA_NODES)[:, None], vectors * vectors[0], polynomials)

    def moments(self, standard: Array) -> Array:
        """Of standardised (rows, draws): the averages of their powers times aux's polynomials, as (terms, rows)."""
        found = np.zeros((len(self.polynomials), ETA_NODES, len(standard)))
        square = standard * standard
        if len(self.polynomials) == 1:  # dot products save forming most of the powers
            cube, fourth = square * standard, square * square
            pairs = (standard, square), (square, square), (square, cube), (cube, cube), (cube, fourth)
            found[0, 3:] = np.array([np.vecdot(*pair) for pair in pairs], float) / standard.shape[1]
        else:
            found[:, 1] = (standard @ self.polynomials.T).T
            for order in range(2, ETA_NODES):
                found[:, order] = (square @ self.polynomials.T).T
                square *= standard
        found[0, :3] = [[1], [0], [1]]
        return found.reshape(-1, len(standard))

    def summarise(self, eta: Array) -> Array:
        """Of each row's draws: the mean, the sd, and the `moments`."""
        mean = np.ones(len(eta)) @ eta / len(eta)
        eta -= mean
        sd = np.sqrt(np.einsum("ij,ij->j", eta, eta) / len(eta))
        # Single precision halves the time, and its rounding is far below the tolerance.
        standard = eta.T.astype(np.float32, order="C")
        standard *= (1 / np.where(sd > 0, sd, 1)).astype(np.float32)[:, None]
        return np.vstack([mean, sd, self.moments(standard)])

    @property
    def standard_nodes(self) -> Array:
        """The standardised η at every node."""
        return np.tile(_hermite()[0], len(self.to_series))

    @cached_property
    def to_orthonormal(self) -> Array:
        """From values at the nodes to their series: the mean, and then terms whose squares add to the variance."""
        return np.kron(self.to_series, _hermite()[1])

    @cached_property
    def from_powers(self) -> Array:
        """From the terms that `moments` averages to those of that series."""
        return np.kron(np.eye(len(self.to_series)), _hermite()[2])

    def nodes(self, summary: Array) -> Nodes:
        eta, series = summary[0] + self.standard_nodes[:, None] * summary[1], self.to_orthonormal
        averages = self.from_powers @ summary[2:]
        aux_order, eta_order = np.divmod(np.arange(len(eta)), ETA_NODES)
        last = (eta_order >= ETA_NODES - 2) | (aux_order == AUX_NODES - 1)
        # An average that happens to be near zero says nothing of the next, which is about 1/√draws.
        sizes = np.maximum(np.abs(averages[last]), self.polynomials.shape[1] ** -0.5)
        return Nodes(eta, series.T @ averages, series[last], sizes)


@dataclass(frozen=True)
class Nodes:
    eta: Array
    weights: Array
    """Both are (nodes, rows)."""
    to_last_terms: Array
    last_averages: Array

    def average(self, values: Array, rows: Array) -> Array:
        return np.einsum("ij,ij->j", values, self.weights[:, rows])

    def error(self, values: Array, rows: Array) -> Array:
        return np.einsum("ij,ij->j", np.abs(self.to_last_terms @ values), self.last_averages[:, rows])
