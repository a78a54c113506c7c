"""The Gaussian that approximates the coefficients and effects, given the variance parameters.

One term's levels are independent given everything else, so they are eliminated level by level, which leaves a small
dense system for the coefficients and the small terms. Where several terms are large, each takes that place in turn,
in a stage of its own, while the other large ones are held.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayesglm.inference.groups.joint import Hyper, Joint
from bayesglm.inference.groups.variances import inverse_cholesky
from bayesglm.model.kernel import QuadraticKernel
from bayesglm.numerics import Array

MOST_DENSE = 160
"""Effects of small terms that join the dense system."""


@dataclass(frozen=True)
class Conditional:
    """For a batch of h: the map from standard normal z to the stage's part of u. Both have the dense part first."""

    by_level: Array
    """(batch, m, m, levels): the inverse Cholesky factor of each level's precision."""
    coupling: Array
    """(batch, dense, m·levels)."""
    dense: Array
    """(batch, dense, dense): the inverse Cholesky factor of what is left after the levels."""
    shift: Array
    """(batch, size): the mean, in z's units."""
    log_jacobian: Array

    def _levels(self, values: Array, *, transposed: bool = False) -> Array:
        _, size, _, levels = self.by_level.shape
        if size == 1:
            return self.by_level[:, 0, 0] * values
        matrices = self.by_level.swapaxes(1, 2) if transposed else self.by_level
        return np.einsum("zabj,zbj->zaj", matrices, values.reshape(-1, size, levels)).reshape(len(values), -1)

    def outward(self, z: Array) -> Array:
        z, split = z + self.shift, self.dense.shape[1]
        dense = z[:, None, :split] @ self.dense
        return np.hstack([dense[:, 0], self._levels(z[:, split:] - (dense @ self.coupling)[:, 0], transposed=True)])

    def pull(self, gradient: Array) -> Array:
        """A gradient in u to one in z."""
        split = self.dense.shape[1]
        levels = self._levels(gradient[:, split:])
        return np.hstack(
            [(self.dense @ (gradient[:, :split, None] - self.coupling @ levels[..., None]))[..., 0], levels]
        )

    def inward(self, values: Array) -> Array:
        split, (batch, size, _, levels) = self.dense.shape[1], self.by_level.shape
        dense, solved = values[:, :split], values[:, split:].reshape(batch, size, levels).copy()
        for k in reversed(range(size)):
            solved[:, k] /= self.by_level[:, k, k]
            solved[:, :k] -= self.by_level[:, k, :k] * solved[:, k, None]
        first = np.linalg.solve(self.dense.mT, dense[..., None])[..., 0]
        return np.hstack([first, solved.reshape(batch, -1) + (dense[:, None] @ self.coupling)[:, 0]]) - self.shift


class Stage:
    """The coefficients, the small terms and one large term."""

    def __init__(
        self, joint: Joint, large: int, small: list[int], expansion: QuadraticKernel, u: Array, h: Array
    ) -> None:
        self.joint, self.large, self.expansion = joint, large, expansion
        levels = joint.terms[large].places
        dense = np.concatenate([joint.fixed, *(joint.terms[k].places.ravel() for k in small)])
        self.places, self.origin = np.concatenate([dense, levels.ravel()]), np.zeros(joint.size)
        self.origin[joint.fixed] = u[joint.fixed]
        owned = [np.arange(len(h))[joint.terms[k].own] for k in (*small, large)]
        self.moved = np.concatenate([np.arange(joint.free_aux), *owned])
        starts = np.cumsum([len(joint.fixed), *(joint.terms[k].places.size for k in small)])
        self._small = [
            (k, start + np.arange(joint.terms[k].places.size).reshape(joint.terms[k].places.shape))
            for k, start in zip(small, starts, strict=False)
        ]
        information, extra = expansion.information, joint.prior.extra
        if extra:
            information = sparse.block_diag(
                [sparse.csr_array((extra, extra)), sparse.csr_array(information)], format="csr"
            )
        across = _as_array(information[dense])
        self._dense, self._coupling = across[:, dense], across[:, levels]
        self._by_level = np.array([[_as_array(information[a, b]).ravel() for b in levels] for a in levels])
        # The prior is stood in for by its own expansion, and rounding must not make the dense system singular.
        x, fixed = np.concatenate([u[joint.fixed], h[: joint.free_aux]]), len(joint.fixed)
        self._dense[np.diag_indices(len(dense))] *= 1 + 1e-13
        self._prior, self._prior_slope = np.zeros_like(self._dense), np.zeros(len(self.places))
        self._prior[:fixed, :fixed] = joint.prior.information(x)[:fixed, :fixed]
        self._prior_slope[:fixed] = joint.prior.gradient(x[None])[0, :fixed]
        self._slope = self._slope_at(self.origin[None]) if len(self.places) == joint.size else None

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of `conditional` and `outward`, for one h."""
        dense, effects, levels = self._coupling.shape
        return (
            800
            + effects * levels * (8 * effects + dense * (2 * effects + 0.06 * dense))
            + dense**2 * (15 + 0.1 * dense)
        )

    def _slope_at(self, u: Array) -> Array:
        extra = self.joint.prior.extra
        return np.hstack([np.zeros((len(u), extra)), self.expansion.gradient(u[:, extra:], u)[1]])[:, self.places]

    def slope(self, u: Array) -> Array:
        """Of the expansion at the origin, with the effects that the stage holds taken from u."""
        return (
            self._slope_at(self.placed(u, np.zeros((len(u), len(self.places))))) if self._slope is None else self._slope
        )

    def placed(self, u: Array, values: Array) -> Array:
        """u with the stage's part replaced."""
        result = (
            np.empty((len(values), self.joint.size))
            if len(self.places) == self.joint.size
            else np.broadcast_to(u, (len(values), u.shape[1])).copy()
        )
        result[:, self.places] = values + self.origin[self.places]
        return result

    def taken(self, u: Array) -> Array:
        return u[:, self.places] - self.origin[self.places]

    def conditional(self, hyper: Hyper, slope: Array) -> Conditional:
        precision, inverses = hyper.precision[:, None, None], [whitener.mT @ whitener for whitener in hyper.whiteners]
        by_level = inverse_cholesky(precision[..., None] * self._by_level + inverses[self.large][..., None])
        weighted = by_level * precision[..., None]
        coupling = weighted[:, None, :, 0] * self._coupling[:, None, 0]
        for k in range(1, by_level.shape[1]):
            coupling[:, :, k:] += weighted[:, None, k:, k] * self._coupling[:, None, k]
        coupling = coupling.reshape(*coupling.shape[:2], -1)
        left = precision * self._dense + self._prior - coupling @ coupling.mT
        for k, places in self._small:
            left[:, places[:, None], places] += inverses[k][..., None]
        dense, valid = _inverse_factor(left)
        diagonals = np.log(np.diagonal(by_level, axis1=1, axis2=2)).sum(axis=(1, 2)) + np.log(
            np.diagonal(dense, axis1=1, axis2=2)
        ).sum(axis=1)
        found = Conditional(by_level, coupling, dense, np.zeros(0), diagonals)
        shift = found.pull(precision[:, 0] * slope + self._prior_slope)
        return Conditional(by_level, coupling, dense, shift, np.where(valid, diagonals, -np.inf))


def stages_of(joint: Joint, u: Array, h: Array) -> list[Stage]:
    """Fitted to a batch of u that stands for the posterior."""
    order = sorted(range(len(joint.terms)), key=lambda k: joint.terms[k].places.size)
    totals = np.cumsum([joint.terms[k].places.size for k in order])
    small = [k for k, total in zip(order[:-1], totals, strict=False) if total <= MOST_DENSE]
    expansion = joint.expansion(u, h)
    return [Stage(joint, large, small, expansion, u.mean(axis=0), h) for large in order if large not in small]


def _as_array(values: Any) -> Array:
    return values.toarray() if sparse.issparse(values) else values


def _inverse_factor(matrices: Array) -> tuple[Array, Array]:
    """The inverses of the Cholesky factors, and which matrices have one."""
    if matrices.shape[1] <= 8 < len(matrices):
        inverse = np.moveaxis(inverse_cholesky(np.moveaxis(matrices, 0, -1)[None])[0], -1, 0).copy()
        return inverse, np.isfinite(inverse).all(axis=(1, 2))
    inverse, valid = np.empty_like(matrices), np.ones(len(matrices), bool)
    for k, matrix in enumerate(matrices):  # NumPy's batched inverse does not know that they are triangles
        upper, failed = linalg.lapack.dpotrf(matrix.T)
        inverse[k], valid[k] = np.eye(len(matrix)) if failed else linalg.lapack.dtrtri(upper)[0].T, not failed
    return inverse, valid
