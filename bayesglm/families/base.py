"""What every family provides.

A row's log density is `precision · kernel(y, η) / φ + normaliser(y, φ)`. Only the kernel depends on the
coefficients, so only it is evaluated for every row and draw.

Shapes: `eta` is (..., rows), or (..., predictors, rows) in a softmax. `aux` is (..., A): the logarithms of the
family's own positive parameters, which is log φ for a dispersion, and nothing (A = 0) where there are none.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.arguments import CheckedArguments
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.links import LINKS, Link
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array, product, scaled, weighted_sum

type Support = Literal["real", "positive", "nonnegative", "counts", "binary", "classes"]

UNLIMITED, POSITIVE = (-np.inf, np.inf), (0.0, np.inf)
RATE_ADVICE = " For a rate, make the count the response and add offset(log(exposure))."
WILD = 50
"""A draw whose mean is this many times the typical one, and which lies as near to the edge, would swamp an average."""


@dataclass(frozen=True)
class Auxiliary:
    """A family's own parameter: `name` is exp(power · aux), and the default prior is on `default_name`."""

    name: str
    power: float
    default_name: str = "root_dispersion"
    default_power: float = 0.5


@dataclass(frozen=True)
class Family(CheckedArguments, ABC):
    """A response distribution, p(y) = exp((T(y)·θ − b(θ)) / a(φ) + c(y, φ)), with a link."""

    chosen_link: Link | None = field(default=None, kw_only=True)
    levels: tuple[Any, ...] = field(default=(), kw_only=True)
    """The response's classes, in the user's own labels, once the family has met its data."""
    trials_in_weights: bool = field(default=False, kw_only=True)
    """Whether that data gave shares or rates, with their trials or exposures as the weights."""

    name: ClassVar[str]
    support: ClassVar[Support]
    links: ClassVar[tuple[Link, ...]]
    """The links that suit the family, the default first."""
    formulas: ClassVar[dict[str, str]]
    auxiliary: ClassVar[Auxiliary | None] = None
    dispersed: ClassVar[bool] = False
    """Whether aux is a dispersion that divides the kernel, rather than a parameter inside it."""
    has_trials: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    """Whether the response may be a rate. Its exposures are then `trials`, which need not be whole or bound it."""
    weights_repeat: ClassVar[bool] = True
    """Whether a weight raises the density to a power. Otherwise it divides φ."""
    absorbs_intercept: ClassVar[bool] = False
    ordered: ClassVar[bool] = False
    _internal_arguments = ("chosen_link", "levels", "trials_in_weights")
    _argument_advice: ClassVar[dict[str, str]] = {
        "link": "Give the link to fit(), as in link='log'.",
        **dict.fromkeys(("alpha", "theta", "size"), "The family's own parameter is estimated. Leave it out."),
    }

    # The family's mathematics, for users.

    @abstractmethod
    def b(self, theta: ArrayLike) -> Array:
        """The cumulant."""

    def a(self, phi: ArrayLike = 1.0) -> Array:
        """The scale of the dispersion."""
        return np.asarray(phi, dtype=float)

    @abstractmethod
    def c(self, y: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        """The part of the log density that is free of θ."""

    def T(self, y: ArrayLike) -> Array:
        """The sufficient statistic."""
        return np.asarray(y, dtype=float)

    @abstractmethod
    def theta(self, mu: ArrayLike) -> Array:
        """The natural parameter at a mean."""

    @abstractmethod
    def mean(self, theta: ArrayLike) -> Array:
        """b′(θ)."""

    @abstractmethod
    def variance(self, theta: ArrayLike, phi: ArrayLike = 1.0) -> Array:
        """a(φ)·b″(θ)."""

    def canonical_link(self, mu: ArrayLike) -> Array:
        """θ(μ), up to the constant factor that R leaves out for gamma and inverse Gaussian."""
        return self.theta(mu)

    # Which model this is.

    @property
    def link(self) -> Link:
        return self.chosen_link or self.links[0]

    def with_link(self, name: str) -> Self:
        allowed = {link.name: link for link in self.links}
        if not isinstance(name, str) or name not in allowed:
            problem = "does not suit" if isinstance(name, str) and name in LINKS else "is not a known link of"
            raise BayesGLMError(f"The link '{name}' {problem} the {self.name} family. Use {listing(allowed)}.")
        return replace(self, chosen_link=allowed[name])

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        """The family for a response with these classes; a numeric response has none."""
        if levels:
            raise BayesGLMError(
                f"The response '{response}' holds labels or several columns ({listing(levels, 4)}), but the "
                f"{self.name} family needs one column of numbers. For classes, use family='bernoulli', "
                "'categorical' or 'ordinal'; for cbind(), 'binomial' or 'multinomial'."
            )
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {}

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The names of the linear predictors, where each row has several."""
        return ()

    @property
    def aux_size(self) -> int:
        return 0 if self.auxiliary is None else 1

    @property
    def limits(self) -> tuple[float, float]:
        """The predictors that give a valid mean lie strictly between these."""
        return UNLIMITED

    @property
    def constrained(self) -> bool:
        return self.limits != UNLIMITED

    @property
    def free_link(self) -> str:
        """The link to advise in place of a constrained one."""
        return "logit" if self.support == "binary" else "log"

    @property
    def quadratic(self) -> bool:
        """Whether the kernel is a quadratic in η, so that rows reduce to their cross-products."""
        return False

    @property
    def canonical(self) -> bool:
        """Whether the observed information is the one that the MLE reports, as it is under a canonical link."""
        return self.link == self.links[0]

    @property
    def discrete(self) -> bool:
        return self.support in ("counts", "binary", "classes")

    def own_parameters(self, own: Any, intercept: Any) -> dict[str, Any]:
        """What a fit reports beside the coefficients, from the named parameter (..., A), in NumPy or PyTensor."""
        return {self.auxiliary.name: own[..., 0]} if self.auxiliary else {}

    # The likelihood.

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        """Check a response (numbers, codes of `levels`, or the rows of a `cbind`) and put it on the mean's scale."""
        requirement, invalid = {
            "real": ("numbers", lambda: np.zeros(0, bool)),
            "positive": ("numbers above zero", lambda: values <= 0),
            "nonnegative": ("numbers of zero or more", lambda: values < 0),
            "binary": ("0 and 1, True and False, or two labels", lambda: (values != 0) & (values != 1)),
        }.get(self.support, ("whole numbers of zero or more", lambda: (values < 0) | (values != np.floor(values))))
        is_rate = self.support == "counts" and bool((values % 1).any())
        self._require(response, values, invalid(), requirement, RATE_ADVICE * is_rate)
        return Observations(values, None, weights, frequency)

    def _require(self, response: str, values: Array, invalid: Array, requirement: str, advice: str = "") -> None:
        if invalid.any():
            raise BayesGLMError(
                f"The {self.name} family needs {requirement}, but the response '{response}' holds "
                f"{listing(f'{value:g}' for value in np.unique(values[invalid])[:3])}. "
                f"Correct those rows or choose another family.{advice}"
            )

    @abstractmethod
    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        """The log density's part that depends on η, at unit weight and dispersion. NaN where η is invalid."""

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The kernel summed over rows. This is the samplers' inner loop, and may overwrite `eta`."""
        return weighted_sum(self.kernel(observed.y, eta, aux), observed.mass)

    @abstractmethod
    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        """The kernel's derivative in η."""

    def aux_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The derivative of `kernel_sum` in aux."""
        return np.zeros_like(aux)

    @abstractmethod
    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """Minus the kernel's second derivative in η: (rows,), or (predictors, predictors, rows)."""

    def third_derivative_bound(self, y: Array, eta: Array) -> tuple[Array, float] | None:
        """M and κ such that |kernel‴(η + δ)| ≤ M·exp(κ|δ|) for every δ, where that is proven."""
        return None

    @abstractmethod
    def normaliser(self, observed: Observations, aux: Array) -> Array:
        """The rest of each row's log density."""

    @abstractmethod
    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        """The kernel's greatest value over η."""

    def dispersion(self, aux: Array) -> Array:
        """φ, shaped to broadcast over rows."""
        return np.exp(aux) if self.dispersed else np.ones((*aux.shape[:-1], 1))

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Of one occurrence of each row."""
        kernel = scaled(self.kernel(observed.y, eta, aux), observed.precision)
        return kernel / self.dispersion(aux) + self.normaliser(observed, aux)

    def unit_deviance(self, y: Array, eta: Array, aux: Array) -> Array:
        return np.maximum(2 * (self.saturated_kernel(y, aux) - self.kernel(y, eta, aux)), 0)

    def once(self, observed: Observations) -> Observations:
        """One occurrence of each row."""
        return Observations(observed.y, observed.trials, None if self.weights_repeat else observed.weights)

    def repeats(self, observed: Observations) -> Array | None:
        """How many occurrences each row stands for."""
        return product(observed.frequency, observed.weights if self.weights_repeat else None)

    def absorbs_row_effects(self, observed: Observations) -> bool:
        """Whether a normal effect for each row would be lost in the response's own noise."""
        if self.quadratic:
            return observed.weights is None or not np.ptp(observed.weights)
        return self.support in ("binary", "classes") and (observed.trials is None or observed.trials.max() <= 1)

    def shares(self, y: Array) -> Array:
        """`y` in the shape of its `expectation`."""
        return y

    def as_reported(self, observed: Observations) -> Observations:
        """The rows as R's `logLik` counts them."""
        return observed

    # Starting values.

    @abstractmethod
    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        """From the average of `shares`: the predictor and aux of an intercept alone. A dispersion is left at zero."""

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        """The scale of the default prior on the family's own parameter, from the response's moments."""
        return 1.0

    # Prediction.

    def expectation(self, eta: Array, aux: Array) -> Array:
        """E[y]: (..., classes, rows) for classes. NaN where η is invalid."""
        mu = self.link.mean(eta)
        return np.where((eta > self.limits[0]) & (eta < self.limits[1]), mu, np.nan) if self.constrained else mu

    def tame_expectation(self, eta: Array, aux: Array) -> Array:
        """For averaging draws, which run along the first axis: NaN also for a draw that has all but reached a pole."""
        mu, centre = self.expectation(eta, aux), eta.mean(axis=0, keepdims=True)
        if not self.constrained or not (large := np.abs(mu) > WILD * np.abs(self.expectation(centre, aux[:1]))).any():
            return mu
        return np.where(large & np.isnan(self.expectation(eta + (eta - centre) / WILD, aux)), np.nan, mu)

    @abstractmethod
    def unit_variance(self, mu: Array, aux: Array) -> Array:
        """The variance of y at unit weight and dispersion."""

    @abstractmethod
    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """P(Y ≤ y). Classes count in the order of `levels`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        """Draws on the scale of `Observations.y`. `precision` is the trials, or the weights where they divide φ."""

    def as_observed(self, observed: Observations) -> Array:
        """The response as PyMC's distribution takes it, with rows first: counts where there are trials."""
        values = np.swapaxes(scaled(observed.y, observed.trials), 0, -1)
        return np.round(values).astype(np.int64) if self.discrete else values

    @abstractmethod
    def pymc(self, pm: Any, eta: Any, own: Any, observed: Observations) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution and its arguments. `own` is the named parameter."""

    def __repr__(self) -> str:
        settings = "".join(f", {name} {value}" for name, value in self.settings.items())
        return f"<{self.name} family{settings}, {self.link.name} link>"

    @property
    def link_formula(self) -> dict[str, str]:
        """The last rows of the notebook display."""
        return {r"\eta": self.link.latex}

    def _repr_latex_(self) -> str:
        rows = {
            "p(y)": r"\exp\left(\frac{T(y)\,\theta - b(\theta)}{a(\phi)} + c(y, \phi)\right)",
            "T(y)": "y",
            r"a(\phi)": r"\phi" if self.dispersed else "1",
            **self.formulas,
            **self.link_formula,
        }
        return r"$$\begin{aligned}" + r" \\ ".join(f"{k} &= {v}" for k, v in rows.items()) + r"\end{aligned}$$"


def formulas(theta: str, b: str, c: str, mean: str, variance: str) -> dict[str, str]:
    return {r"\theta": theta, r"b(\theta)": b, r"c(y, \phi)": c, r"\mu": mean, r"\operatorname{Var} y": variance}
