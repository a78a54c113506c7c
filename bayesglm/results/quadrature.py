"""Thousands of draws of (η, aux) as a few weighted nodes for each row, with an estimate of the error.

A cdf is smooth in η and aux. So it is evaluated on a small grid and written as a series of orthonormal polynomials,
whose averages over the draws are cheap to find. The series' last terms show whether the grid was fine enough.
"""

from dataclasses import dataclass
from functools import cache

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
    def of(aux: Array) -> "Grid | None":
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

    def summarise(self, eta: Array) -> Array:
        """Of each row's draws: the mean, the sd, and the averages of the powers of η times aux's polynomials."""
        mean = np.ones(len(eta)) @ eta / len(eta)
        eta -= mean
        sd = np.sqrt(np.einsum("ij,ij->j", eta, eta) / len(eta))
        # Single precision halves the time, and its rounding is far below the tolerance.
        standard = eta.astype(np.float32)
        standard *= (1 / np.where(sd > 0, sd, 1)).astype(np.float32)
        moments, power = np.zeros((len(self.polynomials), ETA_NODES, len(mean))), standard.copy()
        moments[0, 0] = 1
        for order in range(1, ETA_NODES):
            moments[:, order] = self.polynomials @ power
            power *= standard
        return np.vstack([mean, sd, moments.reshape(-1, len(mean))])

    def nodes(self, summary: Array) -> "Nodes":
        standard, to_series, from_powers = _hermite()
        eta = summary[0] + np.tile(standard, len(self.to_series))[:, None] * summary[1]
        averages = np.kron(np.eye(len(self.to_series)), from_powers) @ summary[2:]
        aux_order, eta_order = np.divmod(np.arange(len(eta)), ETA_NODES)
        last = (eta_order >= ETA_NODES - 2) | (aux_order == AUX_NODES - 1)
        series = np.kron(self.to_series, to_series)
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
