"""Priors on single parameters, as plain data. Their log densities are element-wise and leave out constants."""

from dataclasses import astuple, dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesglm.arguments import CheckedArguments
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array


@dataclass(frozen=True)
class Prior(CheckedArguments):
    """Anything that `fit` takes as a prior."""

    def __repr__(self) -> str:
        shown = (f"{field.name}={_short(getattr(self, field.name))}" for field in fields(self))
        return f"{type(self).__name__}({', '.join(shown)})"

    def _require(self, name: str, *, positive: bool = True) -> None:
        value = getattr(self, name)
        if not isinstance(value, Real) or not np.isfinite(float(value)) or (positive and value <= 0):
            needs = "a number above zero" if positive else "a finite number"
            raise BayesGLMError(f"{type(self).__name__}'s {name} must be {needs}, not {value!r}.")
        object.__setattr__(self, name, float(value))


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


@dataclass(frozen=True, repr=False)
class Distribution(Prior):
    real: ClassVar[bool] = True
    """Whether it suits a parameter of either sign."""
    positive: ClassVar[bool] = False
    """Whether it suits a parameter above zero."""

    def __post_init__(self) -> None:
        for field in fields(self):
            self._require(field.name, positive=field.name != "mu")

    def log_density(self, x: Array) -> Array:
        raise NotImplementedError

    def curvature(self, x: Array) -> Array:
        """A positive stand-in for minus the second derivative, such that the gradient is −curvature·(x − centre)."""
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        return -self.curvature(x) * (x - getattr(self, "mu", 0.0))

    def reach(self, tail: float) -> float:
        """The distance from the centre that is exceeded with this probability."""
        raise NotImplementedError

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution of the same name, and its arguments."""
        names = [field.name for field in fields(self)]
        return getattr(pm, type(self).__name__), dict(zip(names, astuple(self), strict=True))


@dataclass(frozen=True, repr=False)
class Flat(Distribution):
    """Uniform over every value that the parameter can take. It is improper."""

    positive = True

    def log_density(self, x: Array) -> Array:
        return np.zeros_like(x)

    curvature = log_density

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        return pm.HalfFlat if positive else pm.Flat, {}


@dataclass(frozen=True, repr=False)
class Normal(Distribution):
    mu: float = 0.0
    sigma: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -0.5 * ((x - self.mu) / self.sigma) ** 2

    def curvature(self, x: Array) -> Array:
        return np.full_like(x, self.sigma**-2)

    def reach(self, tail: float) -> float:
        return -self.sigma * special.ndtri(tail / 2)


@dataclass(frozen=True, repr=False)
class Laplace(Distribution):
    mu: float = 0.0
    b: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -np.abs(x - self.mu) / self.b

    def gradient(self, x: Array) -> Array:
        return -np.sign(x - self.mu) / self.b

    def reach(self, tail: float) -> float:
        return -self.b * np.log(tail)


@dataclass(frozen=True, repr=False)
class StudentT(Distribution):
    nu: float = 3.0
    mu: float = 0.0
    sigma: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -(self.nu + 1) / 2 * np.log1p(((x - self.mu) / self.sigma) ** 2 / self.nu)

    def curvature(self, x: Array) -> Array:
        return (self.nu + 1) / (self.nu * self.sigma**2 + (x - self.mu) ** 2)

    def reach(self, tail: float) -> float:
        return -self.sigma * special.stdtrit(self.nu, tail / 2)


@dataclass(frozen=True, repr=False)
class Positive(Distribution):
    real = False
    positive = True

    @cached_property
    def unfolded(self) -> Distribution:
        """The symmetric distribution that this is the right half of."""
        raise NotImplementedError

    def log_density(self, x: Array) -> Array:
        return self.unfolded.log_density(x)

    def gradient(self, x: Array) -> Array:
        return self.unfolded.gradient(x)

    def reach(self, tail: float) -> float:
        return self.unfolded.reach(tail)


@dataclass(frozen=True, repr=False)
class HalfNormal(Positive):
    sigma: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return Normal(0, self.sigma)


@dataclass(frozen=True, repr=False)
class HalfCauchy(Positive):
    beta: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return StudentT(1, 0, self.beta)


@dataclass(frozen=True, repr=False)
class HalfStudentT(Positive):
    nu: float = 3.0
    sigma: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return StudentT(self.nu, 0, self.sigma)


@dataclass(frozen=True, repr=False)
class Exponential(Positive):
    rate: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return Laplace(0, 1 / self.rate)

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        return pm.Exponential, {"lam": self.rate}


@dataclass(frozen=True, repr=False)
class Gamma(Distribution):
    """With shape `alpha` and rate `beta`. Unlike the other positive priors, it can keep a parameter away from zero."""

    alpha: float = 2.0
    beta: float = 1.0

    real = False
    positive = True

    def log_density(self, x: Array) -> Array:
        return special.xlogy(self.alpha - 1, x) - self.beta * x

    def gradient(self, x: Array) -> Array:
        return (self.alpha - 1) / x - self.beta

    def reach(self, tail: float) -> float:
        return special.gammainccinv(self.alpha, tail) / self.beta
