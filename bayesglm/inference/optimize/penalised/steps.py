"""The step of a proximal Newton method: the minimum of a quadratic model of the loss, plus the penalty."""

from dataclasses import dataclass

import numpy as np

from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.numerics import Array


@dataclass(frozen=True)
class Rates:
    """The penalty λ·Σ(l1·|x| + l2·x²/2)."""

    l1: Array
    l2: Array

    def take(self, places: Array) -> Rates:
        return Rates(self.l1[places], self.l2[places])

    def value(self, x: Array) -> Array:
        """At λ = 1."""
        return np.abs(x) @ self.l1 + (x**2 @ self.l2 / 2 if self.l2.any() else 0.0)

    def violations(self, x: Array, gradient: Array, lam: float) -> Array:
        """How far each coordinate is from its optimality (KKT) condition. It is negative where a zero is secure."""
        found, moved = np.abs(gradient) - lam * self.l1, np.flatnonzero(x != 0)
        found[moved] = np.abs(gradient[moved] + lam * (self.l2[moved] * x[moved] + self.l1[moved] * np.sign(x[moved])))
        return found


class RidgeSteps:
    """With the Hessian and the penalty diagonal in one basis, every λ costs two matrix products."""

    def __init__(self, hessian: Array, rates: Rates, lams: Array) -> None:
        self.hessian, self.l2, self.middle = hessian, rates.l2, float(np.sqrt(lams[0] * lams[-1]))
        self.basis = inverse_root(hessian + np.diag(self.middle * self.l2))
        self.shares = np.zeros(len(hessian))
        if len(lams) > 1:
            shares, directions = np.linalg.eigh((self.basis.T * self.l2) @ self.basis)
            self.shares, self.basis = np.clip(shares, 0, 1 / self.middle), self.basis @ directions

    def move(self, x: Array, gradient: Array, lam: float) -> None:
        """Takes `x`, and the model's `gradient` with it, to the minimum."""
        pull = (gradient + lam * self.l2 * x) @ self.basis
        step = self.basis @ (pull / np.maximum(1 + (lam - self.middle) * self.shares, 1e-15))
        x -= step
        gradient -= self.hessian @ step


class LassoSteps:
    """Keeps the active-set method's factor from one λ to the next."""

    def __init__(self, hessian: Array, rates: Rates) -> None:
        self.factor, self.members = np.empty((0, 0)), np.empty(0, np.intp)
        self.count, self.factored_at = 0, np.nan
        self.widen(hessian, rates)

    def widen(self, hessian: Array, rates: Rates) -> None:
        """To more coordinates of the same quadratic. `hessian` may have rows and columns to spare."""
        self.hessian, self.rates, self.has_ridge = hessian, rates, bool(rates.l2.any())
        if len(self.factor) < len(hessian):
            factor, members, kept = np.empty(hessian.shape), np.empty(len(hessian), np.intp), slice(self.count)
            factor[kept, kept], members[kept] = self.factor[kept, kept], self.members[kept]
            self.factor, self.members = factor, members

    def move(self, x: Array, gradient: Array, lam: float) -> None:
        """Takes `x`, and the model's `gradient` with it, to the minimum."""
        from bayesglm.inference.optimize.penalised.active_set import minimise

        l1, ridge = lam * self.rates.l1, lam * self.rates.l2
        if not self.count or (self.has_ridge and lam != self.factored_at):
            self._factorise(np.flatnonzero((x != 0) | (l1 == 0)), ridge)
            self.factored_at = lam
        self.count = minimise(self.hessian, l1, ridge, x, gradient, self.factor, self.members, self.count)

    def _factorise(self, members: Array, ridge: Array) -> None:
        corner, count = self.hessian[members][:, members], len(members)
        corner[np.diag_indices(count)] += ridge[members]
        try:
            self.factor[:count, :count] = np.linalg.cholesky(corner, upper=True)
        except np.linalg.LinAlgError:
            count = 0  # the active-set method copes with collinear columns, adding them one at a time
        self.members[:count], self.count = members[:count], count


def convex(hessian: Array) -> Array:
    """With any negative curvature turned positive, so that a step goes downhill."""
    try:
        np.linalg.cholesky(hessian + np.diag(1e-10 * np.abs(np.diag(hessian)) + 1e-300))
    except np.linalg.LinAlgError:
        sizes, directions = np.linalg.eigh(hessian)
        return (directions * np.abs(sizes)) @ directions.T
    return hessian
