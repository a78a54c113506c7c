"""Log densities of one vector x: the working coefficients, then any aux that is not held fixed."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesglm.design.rows import add_up
from bayesglm.families import Family
from bayesglm.model.kernel import Kernel
from bayesglm.model.normaliser import Normaliser
from bayesglm.model.prior_density import PriorDensity
from bayesglm.numerics import Array


class Objective(Protocol):
    """A log density up to a constant. `value` and `gradient` take a batch of vectors, and `curvature` one."""

    def value(self, x: Array) -> Array: ...

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]: ...

    def curvature(self, x: Array) -> tuple[float, Array, Array]: ...


def possible(values: Array) -> Array:
    """NaN and overflow both mean that the parameters are impossible."""
    return np.where(np.isfinite(values), values, -np.inf)


@dataclass(frozen=True)
class Likelihood:
    family: Family
    kernel: Kernel
    normaliser: Normaliser
    dispersion: float | None = None
    """If φ is held fixed."""

    @property
    def free_aux(self) -> int:
        return self.family.aux_size if self.dispersion is None else 0

    def split(self, x: Array) -> tuple[Array, Array]:
        """The coefficients, and aux whether free or fixed."""
        if self.dispersion is not None:
            return x, np.full((*x.shape[:-1], 1), np.log(self.dispersion))
        size = x.shape[-1] - self.free_aux
        return x[..., :size], x[..., size:]

    def _precision(self, aux: Array) -> Array | float:
        return np.exp(-aux[..., 0]) if self.family.dispersed else 1.0

    def with_normaliser(self, kernel: Array, aux: Array) -> Array:
        return possible(kernel + self.normaliser(aux[:, 0]) if self.free_aux == 1 else kernel)

    def value(self, x: Array) -> Array:
        coef, aux = self.split(x)
        return self.with_normaliser(self.kernel.value(coef, aux) * self._precision(aux), aux)

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        coef, aux = self.split(x)
        free_dispersion = self.family.dispersed and self.dispersion is None
        value, gradient = self.kernel.gradient(coef, aux, with_value or free_dispersion)
        if self.family.dispersed:
            value, gradient = value * np.exp(-aux[:, 0]), gradient * np.exp(-aux)
        gradient = np.column_stack([gradient, -value]) if free_dispersion else gradient.astype(float, copy=False)
        if self.free_aux == 1:
            gradient[:, -1] += self.normaliser(aux[:, 0], 1)
        return self.with_normaliser(value, aux) if with_value else value, gradient

    def curvature(self, x: Array, expected: bool = False) -> tuple[float, Array, Array]:
        coef, aux = self.split(x)
        precision = float(self._precision(aux))
        value, gradient, information = (part * precision for part in self.kernel.curvature(coef, aux, expected))
        if self.family.dispersed and self.dispersion is None:
            information = np.block([[information, gradient[:, None]], [gradient, -value]])  # type: ignore[index]
            gradient = np.append(gradient, -value)
        if self.free_aux == 1:
            gradient[-1] += self.normaliser(aux, 1)[0]  # type: ignore[index]
            information[-1, -1] -= self.normaliser(aux, 2)[0]  # type: ignore[index]
        return float(self.with_normaliser(np.array([value]), aux[None])[0]), gradient, information  # type: ignore


@dataclass(frozen=True)
class Posterior:
    """x may begin with `prior.extra` values that the likelihood ignores: the reference class's own weights."""

    likelihood: Likelihood
    prior: PriorDensity

    @property
    def cost(self) -> float:
        return self.likelihood.kernel.cost

    def with_kernel(self, kernel: Kernel) -> Posterior:
        return replace(self, likelihood=replace(self.likelihood, kernel=kernel))

    def rough(self) -> Posterior:
        return self.with_kernel(self.likelihood.kernel.rough())

    def value(self, x: Array) -> Array:
        return possible(self.likelihood.value(x[:, self.prior.extra :]) + self.prior.value(x))

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        value, gradient = self.likelihood.gradient(x[:, self.prior.extra :], with_value)
        total = self.prior.gradient(x)
        total[:, self.prior.extra :] += gradient
        return possible(value + self.prior.value(x)) if with_value else value, total

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        seen = slice(self.prior.extra, None)
        value, gradient, information = self.likelihood.curvature(x[seen])
        total_gradient, total_information = self.prior.gradient(x[None])[0], self.prior.information(x)
        total_gradient[seen] += gradient
        total_information[seen, seen] += information
        return float(possible(value + self.prior.value(x[None]))[0]), total_gradient, total_information


@dataclass(frozen=True)
class Reparameterised:
    """An objective of x = origin + matrix·u, as a function of u."""

    inner: Objective
    matrix: Array
    origin: Array | float = 0.0

    def outward(self, u: Array) -> Array:
        return self.origin + u @ self.matrix.T

    def value(self, x: Array) -> Array:
        return self.inner.value(self.outward(x))

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        value, gradient = self.inner.gradient(self.outward(x), with_value)
        return value, gradient @ self.matrix

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        value, gradient, information = self.inner.curvature(self.outward(x))
        return value, gradient @ self.matrix, self.matrix.T @ information @ self.matrix


@dataclass(frozen=True)
class Adjusted:
    """An objective plus slope·(x − centre) − Σ ridge·(x − centre)²/2."""

    inner: Objective
    centre: Array
    slope: Array
    ridge: Array

    def _terms(self, x: Array) -> tuple[Array, Array]:
        step = x - self.centre
        return step @ self.slope - step**2 @ self.ridge / 2, self.slope - self.ridge * step

    def value(self, x: Array) -> Array:
        return self.inner.value(x) + self._terms(x)[0]

    def gradient(self, x: Array, with_value: bool = True) -> tuple[Array, Array]:
        return add_up([self.inner.gradient(x, with_value), self._terms(x)])

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        return add_up([self.inner.curvature(x), (*self._terms(x), np.diag(self.ridge))])
