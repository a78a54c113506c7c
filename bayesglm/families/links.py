"""Link functions. Probabilities are computed from the predictor on the log scale, and are never clamped."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.numerics import LOG_2PI, Array, expit, log1mexp, softplus


@dataclass(frozen=True)
class Link(ABC):
    """η = g(μ). Calling a link gives g, and `mean` its inverse."""

    name: str
    latex: str

    unitless = True
    """Whether a step of 1 in η means the same whatever the response's units."""
    is_cdf = False
    """Whether the inverse is a distribution function, so that every η gives a probability."""
    symmetric = False

    def __call__(self, mu: ArrayLike) -> Array:
        return self.predictor(np.asarray(mu, dtype=float))

    def __repr__(self) -> str:
        return f"<{self.name} link>"

    @abstractmethod
    def predictor(self, mu: Array) -> Array: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        """`mean` for a PyTensor variable, given `pymc.math`."""

    @abstractmethod
    def log_slope(self, eta: Array) -> Array:
        """log |dμ/dη|."""

    @abstractmethod
    def bend(self, eta: Array) -> Array:
        """μ″/μ′."""

    def slope(self, eta: Array) -> Array:
        """dμ/dη."""
        return np.exp(self.log_slope(eta))

    def log_mean(self, eta: Array) -> Array:
        return np.log(self.mean(eta))

    def log_complement(self, eta: Array) -> Array:
        """log(1 − μ)."""
        return self.log_mean(-eta) if self.symmetric else log1mexp(self.log_mean(eta))

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        """μ′/μ and μ′/(1 − μ)."""
        log_slope = self.log_slope(eta)
        return np.exp(log_slope - self.log_mean(eta)), np.exp(log_slope - self.log_complement(eta))

    def curvatures(self, eta: Array) -> tuple[Array, Array]:
        """Minus the second derivatives of log μ and log(1 − μ)."""
        (success, failure), bend = self.hazards(eta), self.bend(eta)
        return success * (success - bend), failure * (failure + bend)

    def symbolic_log_odds(self, eta: Any, pm: Any) -> Any:
        """Where `is_cdf`. PyMC keeps both tails of a probability only if it is given as log odds."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Power(Link):
    """μ = η to the power `exponent`."""

    exponent: float
    unitless = False

    def predictor(self, mu: Array) -> Array:
        return mu ** (1 / self.exponent)

    def mean(self, eta: Array) -> Array:
        # Squaring would fold negative predictors back onto valid means.
        return np.where(eta > 0, eta * eta, np.nan) if self.exponent == 2 else eta**self.exponent

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        if self.exponent == 2:
            return math.switch(eta > 0, eta**2, np.nan)
        return eta if self.exponent == 1 else eta**self.exponent

    def slope(self, eta: Array) -> Array:
        return self.exponent * eta ** (self.exponent - 1)

    def log_slope(self, eta: Array) -> Array:
        return np.log(np.abs(self.slope(eta)))

    def bend(self, eta: Array) -> Array:
        return np.zeros_like(eta) if self.exponent == 1 else (self.exponent - 1) / eta


class Log(Link):
    def predictor(self, mu: Array) -> Array:
        return np.log(mu)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return math.exp(eta)

    def log_mean(self, eta: Array) -> Array:
        return eta

    def log_slope(self, eta: Array) -> Array:
        return eta

    def bend(self, eta: Array) -> Array:
        return np.ones_like(eta)


class Logit(Link):
    is_cdf = symmetric = True

    def predictor(self, mu: Array) -> Array:
        return special.logit(mu)

    def mean(self, eta: Array) -> Array:
        return expit(eta)

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return math.sigmoid(eta)

    def symbolic_log_odds(self, eta: Any, pm: Any) -> Any:
        return eta

    def log_mean(self, eta: Array) -> Array:
        return -softplus(-eta)

    def slope(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def log_slope(self, eta: Array) -> Array:
        return -np.abs(eta) - 2 * np.log1p(np.exp(-np.abs(eta)))

    def bend(self, eta: Array) -> Array:
        return -np.tanh(eta / 2)


class Probit(Link):
    is_cdf = symmetric = True

    def predictor(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return math.invprobit(eta)

    def symbolic_log_odds(self, eta: Any, pm: Any) -> Any:
        return pm.logcdf(pm.Normal.dist(), eta) - pm.logcdf(pm.Normal.dist(), -eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        peak, argument = (2 / np.pi) ** 0.5, eta * 0.5**0.5
        return peak / special.erfcx(-argument), peak / special.erfcx(argument)

    def log_mean(self, eta: Array) -> Array:
        return special.log_ndtr(eta)

    def log_slope(self, eta: Array) -> Array:
        return -(eta * eta + LOG_2PI) / 2

    def bend(self, eta: Array) -> Array:
        return -eta


class Cloglog(Link):
    is_cdf = True

    def predictor(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-_rate(eta))

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return -math.expm1(-math.exp(eta))

    def symbolic_log_odds(self, eta: Any, pm: Any) -> Any:
        # The limits keep the gradient of the unused branch finite, and change no value that a double can hold.
        rate = pm.math.exp(pm.math.clip(eta, -41, 700))
        return pm.math.switch(eta < -40, eta, rate + pm.math.log(-pm.math.expm1(-rate)))

    def log_mean(self, eta: Array) -> Array:
        return np.where(eta < -40, eta, log1mexp(-_rate(eta)))

    def log_complement(self, eta: Array) -> Array:
        return -_rate(eta)

    def log_slope(self, eta: Array) -> Array:
        return eta - _rate(eta)

    def bend(self, eta: Array) -> Array:
        return 1 - _rate(eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        return 1 / special.exprel(rate := _rate(eta)), rate

    def curvatures(self, eta: Array) -> tuple[Array, Array]:
        success, rate = self.hazards(eta)
        small = np.minimum(rate, 1e-3)  # below this the difference cancels, and two terms of its series are exact
        return success * np.where(rate < 1e-3, small / 2 + small**2 / 12, success - 1 + rate), rate


def _rate(eta: Array) -> Array:
    """exp(η), overflowing to the greatest float. A certain success multiplies it by zero, and 0·∞ is NaN."""
    rate = np.exp(eta)
    return np.minimum(rate, np.finfo(rate.dtype).max)


IDENTITY = Power("identity", r"\mu", 1)
INVERSE = Power("inverse", r"1/\mu", -1)
INVERSE_SQUARED = Power("inverse_squared", r"1/\mu^2", -0.5)
SQRT = Power("sqrt", r"\sqrt{\mu}", 2)
LOG = Log("log", r"\log\mu")
LOGIT = Logit("logit", r"\log\frac{\mu}{1-\mu}")
PROBIT = Probit("probit", r"\Phi^{-1}(\mu)")
CLOGLOG = Cloglog("cloglog", r"\log(-\log(1-\mu))")

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARED, SQRT)}
