"""The Gaussian that has a given information in each row: over standardised effects v, and perhaps coefficients x.

The effects are u = Λ·v, level by level, so v's prior is standard normal, and a variance of zero is no special case.
"""

from copy import copy
from functools import cached_property

import numpy as np

from bayesglm.inference.optimize.marginal.cholesky import Cholesky
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.model.joint import Joint
from bayesglm.model.pattern import Pattern
from bayesglm.numerics import Array

MAX_ITERATIONS = 500
DIRECTION_CELLS, MAX_DIRECTIONS = 2**20, 16


def times_factors(joint: Joint, choleskys: list[Array], v: Array) -> Array:
    """Λ·v, along the last axis."""
    return joint.by_terms([each.T for each in choleskys], v.copy())


def standardised_loadings(joint: Joint, choleskys: list[Array]) -> Array:
    parts = [c.T @ p.term.loadings.reshape(len(c), -1) for p, c in zip(joint.groups, choleskys, strict=False)]
    return np.concatenate(parts).reshape(joint.loadings.shape) if parts else joint.loadings


class Gaussian:
    def __init__(self, joint: Joint, pattern: Pattern, loadings: Array, weights: Array, prior: Array | None) -> None:
        """`prior` is the information that x has from its prior, or None if x is held."""
        self.joint, self.pattern, self.loadings, self.weights, self.prior = joint, pattern, loadings, weights, prior
        self.moving: Array | slice = slice(None)
        """The part of x that is not held."""
        self._weighted = np.einsum("pqn,sqn->spn", weights, loadings)
        values = pattern.assemble(loadings, self._weighted)
        values[pattern.diagonal] += 1
        pattern.add_couplings(values, *joint.couplings())
        self.cholesky = Cholesky(pattern.columns, values)

    def with_prior(self, prior: Array | None, moving: Array | slice) -> Gaussian:
        changed = copy(self)
        changed.prior, changed.moving = prior, moving
        vars(changed).pop("root", None)
        return changed

    @cached_property
    def _cross(self) -> Array:
        return self.joint.cross(self._weighted)

    @cached_property
    def response(self) -> Array:
        """(effects, coefficients): how far v's mean falls as x rises."""
        return self.solve_effects(self._cross)

    @cached_property
    def information(self) -> Array:
        """What the rows say of x, with v integrated out."""
        return self.joint.gram(self.weights) - self._cross.T @ self.response

    @property
    def precision(self) -> Array:
        assert self.prior is not None
        return self.information + self.prior

    @cached_property
    def root(self) -> Array:
        """Of x's covariance, with a column for each coefficient that moves."""
        if self.prior is None:
            return np.zeros((self.joint.coefficients, 0))
        own = inverse_root(self.precision[self.moving][:, self.moving])
        found = np.zeros((self.joint.coefficients, len(own)))
        found[self.moving] = own
        return found

    @property
    def log_volume(self) -> float:
        """Of v and the x that moves: half their covariance's log determinant."""
        own = self.root[self.moving].diagonal() if self.prior is not None else 1.0
        return float(np.log(np.abs(own)).sum()) - self.cholesky.log_determinant / 2

    def solve(self, for_x: Array, for_v: Array) -> tuple[Array, Array]:
        if self.prior is None:
            return np.zeros(len(for_x)), self.solve_effects(for_v)
        x = self.root @ ((for_x - for_v @ self.response) @ self.root)
        return x, self.solve_effects(for_v) - self.response @ x

    def solve_effects(self, right: Array) -> Array:
        if self.pattern.complete or not right.size:
            return self.cholesky.solve(right) if right.size else right
        return np.apply_along_axis(self._conjugate_gradients, 0, right)

    def _conjugate_gradients(self, right: Array) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        def times(v: Array) -> Array:
            return self.joint.times_prior(v) + self.joint.to_effects(
                self._weighted, self.joint.effects_part(self.loadings, v)
            )

        matrix, rough = (LinearOperator((len(right),) * 2, each, dtype=float) for each in (times, self.cholesky.solve))
        return cg(matrix, right, rtol=1e-8, maxiter=MAX_ITERATIONS, M=rough)[0]

    @cached_property
    def _inverse(self) -> Array:
        return self.cholesky.inverse()

    def level_covariances(self, *, with_x: bool) -> list[Array]:
        """For each term, (levels, size, size): v's covariance, given x or with x's uncertainty."""
        found, moves = [], (self.response @ self.root).T if with_x else None
        for placed in self.joint.groups:
            size = placed.term.size
            blocks = self._inverse[self.pattern.level_blocks(placed.effects, size)] * ((1 + np.eye(size)) / 2)
            if moves is not None:
                blocks += np.einsum("kja,kjb->jab", placed.by_level(moves), placed.by_level(moves))
            found.append(blocks)
        return found

    def link_covariances(self, *, with_x: bool) -> tuple[Array, Array]:
        """v's, at the entries of `Joint.couplings`."""
        count = len(self.joint.couplings()[0])
        diagonal, moves = (
            self.pattern.diagonal[:count],
            self.response[:count] @ self.root if with_x else np.zeros((count, 0)),
        )
        along, across = self._inverse[diagonal], self._inverse[diagonal[:-1] + 1] / 2
        return along + (moves**2).sum(axis=1), across + (moves[1:] * moves[:-1]).sum(axis=1)

    def row_covariances(self, *, with_x: bool) -> Array:
        """(predictors, predictors, rows), of η. Only its symmetric part is meant."""
        joint, (first, second) = self.joint, self.pattern.pairs
        shared = self._inverse[self.pattern.places]
        found = np.einsum("spn,sqn->pqn", self.loadings[first] * shared[:, None], self.loadings[second])
        size = max(DIRECTION_CELLS // self.loadings.size, 1) if joint.effects else MAX_DIRECTIONS
        for start in range(0, self.root.shape[1] if with_x else 0, size):
            moves = joint.fixed_part(steps := self.root.T[start : start + size])
            if joint.effects:
                moves -= joint.effects_part(self.loadings, steps @ self.response.T)
            found += np.einsum("kpn,kqn->pqn", moves, moves)
        return found
