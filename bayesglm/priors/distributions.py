"""Priors on single parameters, as plain data. Their log densities are element-wise and leave out constants."""

from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from bayesglm.arguments import CheckedArguments
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import LOG_2PI, Array

BOUNDS = ("lower", "upper")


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
    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name not in BOUNDS:
                self._require(field.name, positive=field.name != "mu")

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def bounded(self) -> bool:
        return self.support != (-np.inf, np.inf)

    @property
    def positive(self) -> bool:
        """Whether it suits a parameter that may be any number above zero."""
        return self.support == (0, np.inf)

    @property
    def has_mode(self) -> bool:
        """Whether the density is finite everywhere."""
        return True

    def log_density(self, x: Array) -> Array:
        """Within the support, and up to `log_constant`."""
        raise NotImplementedError

    @property
    def log_constant(self) -> float:
        raise NotImplementedError

    def logpdf(self, x: Array) -> Array:
        inside = (x >= self.support[0]) & (x <= self.support[1])
        return np.where(inside, self.log_density(x) + self.log_constant, -np.inf)

    def curvature(self, x: Array) -> Array:
        """Minus the second derivative, or a stand-in for it that is never negative."""
        return np.zeros_like(x)

    def gradient(self, x: Array) -> Array:
        return -self.curvature(x) * (x - getattr(self, "mu", 0.0))

    def quantile(self, p: Any) -> Any:
        raise NotImplementedError

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution of the same name, and its arguments."""
        arguments = {field.name: getattr(self, field.name) for field in fields(self)}
        return getattr(pm, type(self).__name__), {name: value for name, value in arguments.items() if value is not None}


@dataclass(frozen=True, repr=False)
class Flat(Distribution):
    """Uniform over every value that the parameter can take. It is improper.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, prior=bg.Flat(), intercept_prior=bg.Flat(), seed=1)
    """

    positive = True

    def log_density(self, x: Array) -> Array:
        return np.zeros_like(x)

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        return pm.HalfFlat if positive else pm.Flat, {}


@dataclass(frozen=True, repr=False)
class Truncatable(Distribution):
    """A symmetric distribution with a location `mu` and a scale `sigma`, cut to lie between `lower` and `upper`."""

    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, open_end in zip(BOUNDS, (-np.inf, np.inf), strict=True):
            if isinstance(getattr(self, name), Real) and getattr(self, name) == open_end:
                object.__setattr__(self, name, None)
            elif getattr(self, name) is not None:
                self._require(name, positive=False)
        if self.bounded and not (self.support[0] < self.support[1] and abs(np.diff(self._tails[1])[0]) > 1e-290):
            raise BayesGLMError(
                f"The bounds of {self} leave no room: lower must lie below upper, with some of the distribution's "
                "mass between them."
            )

    def __repr__(self) -> str:
        names = [
            f.name for f in sorted(fields(self), key=lambda f: f.name in BOUNDS) if getattr(self, f.name) is not None
        ]
        return f"{type(self).__name__}({', '.join(f'{name}={_short(getattr(self, name))}' for name in names)})"

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper

    def _standard_cdf(self, t: Array) -> Array:
        raise NotImplementedError

    def _standard_quantile(self, p: Array) -> Array:
        raise NotImplementedError

    @property
    def _tails(self) -> tuple[float, Array]:
        """The mass beyond each bound, on the side where it keeps its digits; and the scale, signed for that side."""
        mu, sigma = vars(self)["mu"], vars(self)["sigma"]
        scale = -sigma if self.support[0] > mu else sigma
        return scale, self._standard_cdf((np.array(self.support) - mu) / scale)

    @property
    def _log_mass(self) -> float:
        return float(np.log(np.ptp(self._tails[1])))

    def quantile(self, p: Any) -> Any:
        scale, (first, last) = self._tails
        return np.clip(vars(self)["mu"] + scale * self._standard_quantile(first + p * (last - first)), *self.support)


@dataclass(frozen=True, repr=False)
class Normal(Truncatable):
    """The normal prior, for coefficients. With `lower=0` it suits a standard deviation too.

    Parameters
    ----------
    mu, sigma
        The mean and the standard deviation, before any cut.
    lower, upper
        Where to cut it.

    Examples
    --------
    >>> prior = {"TV": bg.Normal(0.05, 0.02), "Radio": bg.Normal(0, 1, lower=0)}
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, prior=prior, method="map")
    """

    mu: float = 0.0
    sigma: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -0.5 * ((x - self.mu) / self.sigma) ** 2

    @property
    def log_constant(self) -> float:
        return -np.log(self.sigma) - LOG_2PI / 2 - self._log_mass

    def curvature(self, x: Array) -> Array:
        return np.full_like(x, self.sigma**-2)

    def _standard_cdf(self, t: Array) -> Array:
        return special.ndtr(t)

    def _standard_quantile(self, p: Array) -> Array:
        return special.ndtri(p)

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        return pm.TruncatedNormal if self.bounded else pm.Normal, super().pymc(pm)[1]


@dataclass(frozen=True, repr=False)
class Laplace(Distribution):
    """The double exponential prior, for coefficients. Under it the MAP can sit exactly on `mu`.

    Parameters
    ----------
    mu, b
        The centre, and the mean distance from it.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio + Newspaper", ads, prior={"Newspaper": bg.Laplace(0, 0.001)}, method="map")
    >>> print(fit.coef["Newspaper"])
    0.0
    """

    mu: float = 0.0
    b: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -np.abs(x - self.mu) / self.b

    @property
    def log_constant(self) -> float:
        return -np.log(2 * self.b)

    def gradient(self, x: Array) -> Array:
        return -np.sign(x - self.mu) / self.b

    def quantile(self, p: Any) -> Any:
        return self.mu - self.b * np.sign(p - 0.5) * np.log(2 * np.minimum(p, 1 - p))


@dataclass(frozen=True, repr=False)
class StudentT(Truncatable):
    """Student's t: a prior with heavy tails, for coefficients. With `lower=0` it suits a standard deviation too.

    Parameters
    ----------
    nu, mu, sigma
        The degrees of freedom, the location and the scale, before any cut.
    lower, upper
        Where to cut it.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, prior=bg.StudentT(3, 0, 0.5), seed=1)
    """

    nu: float = 3.0
    mu: float = 0.0
    sigma: float = 1.0

    def log_density(self, x: Array) -> Array:
        return -(self.nu + 1) / 2 * np.log1p(((x - self.mu) / self.sigma) ** 2 / self.nu)

    @property
    def log_constant(self) -> float:
        return -np.log(self.sigma * np.sqrt(self.nu)) - special.betaln(0.5, self.nu / 2) - self._log_mass

    def curvature(self, x: Array) -> Array:
        return (self.nu + 1) / (self.nu * self.sigma**2 + (x - self.mu) ** 2)

    def _standard_cdf(self, t: Array) -> Array:
        return special.stdtr(self.nu, t)

    def _standard_quantile(self, p: Array) -> Array:
        return special.stdtrit(self.nu, p)

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        arguments = {"nu": self.nu, "mu": self.mu, "sigma": self.sigma}
        return _TruncatedStudentT(pm, self.lower, self.upper) if self.bounded else pm.StudentT, arguments


@dataclass(frozen=True)
class _TruncatedStudentT:
    """Called as PyMC's own distributions are."""

    pm: Any
    lower: float | None
    upper: float | None

    def __call__(self, name: str, dims: Any, **arguments: Any) -> Any:
        return self.pm.Truncated(name, self.pm.StudentT.dist(**arguments), self.lower, self.upper, dims=dims)

    def dist(self, shape: int, **arguments: Any) -> Any:
        return self.pm.Truncated.dist(self.pm.StudentT.dist(**arguments), self.lower, self.upper, shape=shape)


@dataclass(frozen=True, repr=False)
class Positive(Distribution):
    support = (0.0, np.inf)

    @cached_property
    def unfolded(self) -> Distribution:
        """The symmetric distribution that this is the right half of."""
        raise NotImplementedError

    def log_density(self, x: Array) -> Array:
        return self.unfolded.log_density(x)

    @property
    def log_constant(self) -> float:
        return self.unfolded.log_constant + np.log(2)

    def curvature(self, x: Array) -> Array:
        return self.unfolded.curvature(x)

    def gradient(self, x: Array) -> Array:
        return self.unfolded.gradient(x)

    def quantile(self, p: Any) -> Any:
        return self.unfolded.quantile((1 + p) / 2)


@dataclass(frozen=True, repr=False)
class HalfNormal(Positive):
    """The positive half of a normal centred on zero.

    Parameters
    ----------
    sigma
        That normal's standard deviation.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, aux_prior=bg.HalfNormal(5), seed=1)
    """

    sigma: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return Normal(0, self.sigma)


@dataclass(frozen=True, repr=False)
class HalfCauchy(Positive):
    """The positive half of a Cauchy centred on zero. Its tail is very heavy.

    Parameters
    ----------
    beta
        The scale, which is also the median.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, aux_prior=bg.HalfCauchy(2), seed=1)
    """

    beta: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return StudentT(1, 0, self.beta)


@dataclass(frozen=True, repr=False)
class HalfStudentT(Positive):
    """The positive half of a Student t centred on zero.

    Parameters
    ----------
    nu, sigma
        The degrees of freedom and the scale.

    Examples
    --------
    >>> fit = bg.fit("score ~ (1|school)", bg.datasets.schools(), group_prior=bg.HalfStudentT(3, 10), method="map")
    """

    nu: float = 3.0
    sigma: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return StudentT(self.nu, 0, self.sigma)


@dataclass(frozen=True, repr=False)
class Exponential(Positive):
    """The exponential prior, for a positive parameter.

    Parameters
    ----------
    rate
        One over the mean.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, aux_prior=bg.Exponential(0.5), seed=1)
    """

    rate: float = 1.0

    @cached_property
    def unfolded(self) -> Distribution:
        return Laplace(0, 1 / self.rate)

    def pymc(self, pm: Any, *, positive: bool = False) -> tuple[Any, dict[str, Any]]:
        return pm.Exponential, {"lam": self.rate}


@dataclass(frozen=True, repr=False)
class Gamma(Distribution):
    """The gamma prior, for a positive parameter. With `alpha` above 1 it keeps the parameter away from zero.

    Parameters
    ----------
    alpha, beta
        The shape and the rate. The mean is their ratio.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, aux_prior=bg.Gamma(4, 2), seed=1)
    """

    alpha: float = 2.0
    beta: float = 1.0

    support = (0.0, np.inf)

    @property
    def has_mode(self) -> bool:
        return self.alpha >= 1

    def log_density(self, x: Array) -> Array:
        return special.xlogy(self.alpha - 1, x) - self.beta * x

    @property
    def log_constant(self) -> float:
        return self.alpha * np.log(self.beta) - special.gammaln(self.alpha)

    def curvature(self, x: Array) -> Array:
        return max(self.alpha - 1, 0) / x**2

    def gradient(self, x: Array) -> Array:
        return (self.alpha - 1) / x - self.beta

    def quantile(self, p: Any) -> Any:
        return special.gammaincinv(self.alpha, p) / self.beta


@dataclass(frozen=True, repr=False)
class LogNormal(Distribution):
    """The prior of a positive parameter whose logarithm is normal.

    Parameters
    ----------
    mu, sigma
        The mean and the standard deviation of the logarithm.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, aux_prior=bg.LogNormal(0.5, 1), seed=1)
    """

    mu: float = 0.0
    sigma: float = 1.0

    support = (0.0, np.inf)

    def log_density(self, x: Array) -> Array:
        return -0.5 * ((np.log(x) - self.mu) / self.sigma) ** 2 - np.log(x)

    @property
    def log_constant(self) -> float:
        return -np.log(self.sigma) - LOG_2PI / 2

    def curvature(self, x: Array) -> Array:
        return np.maximum((1 + self.mu - np.log(x)) / self.sigma**2 - 1, 0) / x**2

    def gradient(self, x: Array) -> Array:
        return ((self.mu - np.log(x)) / self.sigma**2 - 1) / x

    def quantile(self, p: Any) -> Any:
        return np.exp(self.mu + self.sigma * special.ndtri(p))


@dataclass(frozen=True, repr=False)
class Beta(Distribution):
    """The beta prior, for a coefficient between 0 and 1.

    Parameters
    ----------
    alpha, beta
        The two shapes. The mean is alpha / (alpha + beta).

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, prior={"Radio": bg.Beta(2, 5)}, method="map")
    """

    alpha: float = 1.0
    beta: float = 1.0

    support = (0.0, 1.0)

    @property
    def has_mode(self) -> bool:
        return min(self.alpha, self.beta) >= 1

    def log_density(self, x: Array) -> Array:
        return special.xlogy(self.alpha - 1, x) + special.xlog1py(self.beta - 1, -x)

    @property
    def log_constant(self) -> float:
        return -special.betaln(self.alpha, self.beta)

    def curvature(self, x: Array) -> Array:
        return max(self.alpha - 1, 0) / x**2 + max(self.beta - 1, 0) / (1 - x) ** 2

    def gradient(self, x: Array) -> Array:
        return (self.alpha - 1) / x - (self.beta - 1) / (1 - x)

    def quantile(self, p: Any) -> Any:
        return special.betaincinv(self.alpha, self.beta, p)


@dataclass(frozen=True, repr=False)
class Uniform(Distribution):
    """The prior under which every value in a range is as likely as any other, for coefficients.

    Parameters
    ----------
    lower, upper
        The ends of the range.

    Examples
    --------
    >>> fit = bg.fit("Sales ~ TV + Radio", ads, prior={"Radio": bg.Uniform(0, 1)}, method="map")
    """

    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        for name in BOUNDS:
            self._require(name, positive=False)
        if not self.lower < self.upper:
            raise BayesGLMError(f"The bounds of {self} leave no room: lower must lie below upper.")

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    def log_density(self, x: Array) -> Array:
        return np.zeros_like(x)

    @property
    def log_constant(self) -> float:
        return -np.log(self.upper - self.lower)

    def quantile(self, p: Any) -> Any:
        return self.lower + p * (self.upper - self.lower)
