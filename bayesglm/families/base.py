"""What every family provides.

A new family gives its name, support, links and parameters, and the methods under "The distribution". All else follows
from those, with derivatives by differences, and may be overridden by something faster.

Shapes: `eta` is (..., rows), or (..., predictors, rows) where there are several. `aux` is (..., A): the family's own
parameters on the scales that `Parameter` defines. `log_density`, `slopes`, `cdf`, `sample` and the moments also take
an aux that differs by row, as (..., A·rows).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayesglm.arguments import CheckedArguments
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.links import LINKS, Link
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter, by_parameter, joined
from bayesglm.numerics import Array, log1mexp, product, scaled, weighted_sum

type Support = Literal["real", "positive", "nonnegative", "counts", "binary", "classes"]

UNLIMITED, POSITIVE = (-np.inf, np.inf), (0.0, np.inf)
RATE_ADVICE = " For a rate, make the count the response and add offset(log(exposure))."
WILD = 50
"""A draw whose mean is this many times the typical one, and which lies as near to the edge, would swamp an average."""
STEP = 1e-4
"""For central differences, in a parameter whose scale is about 1."""


def of_base(name: str) -> Any:
    """For a family that goes around another, and takes this attribute from it."""
    return property(lambda self: getattr(self.base, name))


@dataclass(frozen=True)
class Family(CheckedArguments):
    """A response distribution, with a link. Subclass it to define a family by its density.

    Examples
    --------
    >>> isinstance(claims.family, bg.families.Family)
    True
    """

    chosen_link: Link | None = field(default=None, kw_only=True)
    levels: tuple[Any, ...] = field(default=(), kw_only=True)
    """The response's classes, in the user's own labels, once the family has met its data."""
    trials_in_weights: bool = field(default=False, kw_only=True)
    """Whether that data gave shares or rates, with their trials or exposures as the weights."""

    name: ClassVar[str]
    support: ClassVar[Support]
    links: ClassVar[tuple[Link, ...]]
    """The links that suit the family, the default first."""
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """Its own constants, beside the μ that the main formula gives."""
    dispersed: ClassVar[bool] = False
    """Whether aux is a dispersion that divides the kernel, rather than a parameter inside it."""
    has_trials: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    """Whether the response may be a rate. Its exposures are then `trials`, which need not be whole or bound it."""
    linear_in_weights: ClassVar[bool] = False
    """Whether a row's mass only multiplies its kernel, so that equal rows can be merged."""
    heavy_tailed: ClassVar[bool] = False
    """Whether the likelihood may have one mode that follows a cluster of outliers, and another that ignores it."""
    absorbs_intercept: ClassVar[bool] = False
    absorbed_in: ClassVar[str] = "cutpoint"
    """The vector that is then reported in the intercept's place."""
    ordered: ClassVar[bool] = False
    min_log_tail: ClassVar[float] = -12.0
    """Below this `log_tail` has lost its digits, as 1 − cdf soon does, and the tail is found from the density."""
    _internal_arguments = ("chosen_link", "levels", "trials_in_weights")
    _argument_advice: ClassVar[dict[str, str]] = {
        "link": "Give the link to fit(), as in link='log'.",
        **dict.fromkeys(("alpha", "theta", "size"), "The family's own parameter is estimated. Leave it out."),
    }

    # The distribution. `mu` is the inverse link of the main formula, and the family's own parameters follow by name.

    def logpdf(self, y: Array, mu: Array, *args: Any, **own: Any) -> Array:
        """The log density, or log probability."""
        raise self._lacks("logpdf")

    def logcdf(self, y: Array, mu: Array, *args: Any, **own: Any) -> Array:
        """log P(Y ≤ y), for y in the support."""
        raise self._lacks("logcdf")

    def response_mean(self, mu: Array, *args: Any, **own: Any) -> Array:
        return mu

    def response_variance(self, mu: Array, *args: Any, **own: Any) -> Array:
        """It scales Pearson residuals and first guesses. Where it may be infinite, give a squared scale."""
        raise self._lacks("response_variance")

    def draw(self, rng: np.random.Generator, mu: Array, *args: Any, **own: Any) -> Array:
        """One for each element of `mu`."""
        raise self._lacks("draw")

    def distribution(self, pm: Any, mu: Any, *args: Any, **own: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution and its arguments."""
        raise self._lacks("distribution")

    def _lacks(self, method: str) -> BayesGLMError:
        return BayesGLMError(
            f"The class {type(self).__name__} lacks the method {method}(). A family that is written as a kernel and a "
            "normaliser subclasses ExponentialFamily, not Family."
        )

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

    def with_events(self, response: str, times: Array, entry: float, *, truncated: bool) -> Self:
        """The family for a censored or truncated response, whose events came at these distinct values.

        `entry` is the least value that any row could have had.
        """
        return self

    @property
    def follow_up(self) -> float | None:
        """The greatest value seen or passed, if some rows are known only to lie above theirs."""
        return None

    @property
    def censored_rows(self) -> int:
        return 0

    @property
    def truncated(self) -> bool:
        """Whether predictions are of a truncated response."""
        return False

    @property
    def unlimited(self) -> Family:
        """Without formulas for its parameters, censoring or truncation: as the user chose it."""
        return self

    def for_rows(self, observed: Observations) -> Self:
        """For the moments and draws of these rows, where those depend on more than η."""
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {}

    @property
    def facts(self) -> dict[str, str]:
        """Lines for a printed fit. They stand in for the `settings`, where those are too long for its title."""
        return {}

    @property
    def predictor_names(self) -> tuple[str, ...]:
        """The names of the linear predictors, where each row has several."""
        return ()

    @property
    def aux_size(self) -> int:
        return len(self.parameters)

    @property
    def aux_parameters(self) -> tuple[Parameter, ...]:
        """The parameter that each entry of aux belongs to."""
        return self.parameters

    @property
    def modelled(self) -> tuple[Parameter, ...]:
        """Those that have a formula, and so are linear predictors after the main one, and not in aux."""
        return ()

    @property
    def without_formulas(self) -> Family:
        """With all its parameters constant."""
        return self

    @property
    def weights_repeat(self) -> bool:
        """Whether a weight raises the density to a power. Otherwise it divides φ."""
        return not self.has_dispersion

    @property
    def has_dispersion(self) -> bool:
        """Whether the spread has a parameter of its own, be that constant or not."""
        return any(parameter.dispersion for parameter in self.without_formulas.parameters)

    @property
    def fits_zeros(self) -> bool:
        """Whether a chance of a zero is one of its parameters."""
        return any(own.is_chance and own.limit for own in self.without_formulas.parameters)

    @property
    def predictor_count(self) -> int:
        """Of the main formula."""
        return len(self.predictor_names) or 1

    @property
    def predictor_shape(self) -> tuple[int, ...]:
        """The axes that the main formula's coefficients have before their columns."""
        return (len(self.predictor_names),) if self.predictor_names else ()

    @property
    def mean_aux_size(self) -> int:
        """How many of aux's entries, the first, move the mean as coefficients do. The rest are orthogonal to those."""
        return 0

    @property
    def mean_is_location(self) -> bool:
        """Whether E[y] is the inverse link of the main formula."""
        return self.support != "classes" and type(self).response_mean is Family.response_mean

    @property
    def deviance_is_relative(self) -> bool:
        """Whether the deviance depends on an estimated parameter, so that only log likelihoods compare fits."""
        return not self.dispersed and bool(self.aux_size or self.modelled)

    def signature(self, at: Array) -> Array:
        """Values by which a saved fit recognises a user's own family."""
        y = np.arange(1.0, len(at) + 1) if self.support != "binary" else np.ones(len(at))
        return self.log_density(Observations(y), at, np.array([own.start for own in self.parameters]))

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
    def additive_noise(self) -> bool:
        """Whether y is η plus sigma times a normal or a t, so that its errors can be serially correlated themselves."""
        return self.quadratic

    @property
    def canonical(self) -> bool:
        """Whether the observed information is the one that the MLE reports, as it is under a canonical link."""
        return True

    @property
    def allows_single_precision(self) -> bool:
        """Whether `kernel_sum` and `scores` are quicker in it, and keep enough digits to steer a sampler."""
        return self.linear_in_weights and not self.dispersed

    @property
    def discrete(self) -> bool:
        return self.support in ("counts", "binary", "classes")

    def own_parameters(self, own: Any, intercept: Any) -> dict[str, Any]:
        """What a fit reports beside the coefficients, from the named parameter (..., A), in NumPy or PyTensor."""
        found = {parameter.name: own[..., k] for k, parameter in enumerate(self.parameters)}
        shown = {parameter.name: found[parameter.name] for parameter in self.parameters if parameter.reported}
        return shown | self.derived_parameters(found, np)

    def derived_parameters(self, own: dict[str, Any], xp: Any) -> dict[str, Any]:
        """What stands for the constants that are not `reported`. `xp` is NumPy or `pymc.math`."""
        return {}

    def unstacked(self, eta: Array) -> Array:
        """η as the family takes it, from (..., predictors, rows)."""
        return eta if self.predictor_names or self.modelled else eta[..., 0, :]

    def main(self, values: Array) -> Array:
        """The main formula's part of η, or of anything of its shape."""
        return values

    def main_information(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The working weights: the expected information about the main formula's η in one occurrence, at φ = 1."""
        return scaled(self.information(observed.y, eta, aux, expected=True), observed.precision)

    def widened(self, eta: Array, aux: Array, step: float) -> tuple[Array, Array]:
        """With a step in each of the family's own parameters, on aux's scale."""
        return eta, aux + step

    def row_parameters(self, eta: Array, aux: Array) -> dict[str, Array]:
        """The values of the family's own parameters, shaped to broadcast over rows."""
        return self._values(aux)

    def _values(self, aux: Array, weights: Array | None = None) -> dict[str, Array]:
        weights = None if self.weights_repeat else weights
        return {
            own.name: own.value(part - np.log(weights) if own.dispersion and weights is not None else part)
            for own, part in zip(self.parameters, by_parameter(aux, len(self.parameters)), strict=True)
        }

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

    def informative(self, observed: Observations) -> tuple[Array, str] | None:
        """If only some rows tell of the main formula or the spread: which, and what to say where there are none."""
        return None

    def _require(self, response: str, values: Array, invalid: Array, requirement: str, advice: str = "") -> None:
        if invalid.any():
            raise BayesGLMError(
                f"The {self.name} family needs {requirement}, but the response '{response}' holds "
                f"{listing(f'{value:g}' for value in np.unique(values[invalid])[:3])}. "
                f"Correct those rows or choose another family.{advice}"
            )

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Of one occurrence of each row. NaN where η is invalid."""
        found = self.logpdf(observed.y, self.location(eta), **self._values(aux, observed.weights))
        return scaled(found, observed.weights) if self.weights_repeat else found

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The derivative of `log_density` in η."""
        step = self.predictor_step(eta, aux)
        return (self.log_density(observed, eta + step, aux) - self.log_density(observed, eta - step, aux)) / (2 * step)

    def predictor_step(self, eta: Array, aux: Array) -> Array | float:
        """For differences in η, which may have the response's units."""
        if self.link.unitless:
            return STEP
        step = STEP * np.sqrt(self.variance_at(eta, aux) * self.dispersion(aux)) / np.abs(self.link.slope(eta))
        return (eta + step) - eta  # a step that η can take exactly

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        """The derivatives of `log_density` in η and then in each entry of aux, by row."""
        own = self._aux_differences(lambda at: self.log_density(observed, eta, at), aux)
        return [self.predictor_slope(observed, eta, aux), *own]

    def differences(self, function: Callable[[Array, Array], Array], eta: Array, aux: Array) -> list[Array]:
        """The slopes of a function of η and aux."""
        step = self.predictor_step(eta, aux)
        first = (function(eta + step, aux) - function(eta - step, aux)) / (2 * step)
        return [first, *self._aux_differences(lambda at: function(eta, at), aux)]

    def _aux_differences(self, function: Callable[[Array], Array], aux: Array) -> list[Array]:
        parts = by_parameter(aux, self.aux_size)

        def moved(k: int, step: float) -> Array:
            return function(joined([*parts[:k], parts[k] + step, *parts[k + 1 :]]))

        return [(moved(k, STEP) - moved(k, -STEP)) / (2 * STEP) for k in range(len(parts))]

    # The tails, for censoring and truncation. A weight that repeats a row does not count in them.

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        """log P(Y > y), or log P(Y ≤ y)."""
        below = np.log(np.minimum(self.cdf(observed, eta, aux), 1))
        return log1mexp(below) if upper else below

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        """Those of `log_tail`, where they have a closed form."""
        return None

    def hazard_scores(
        self, t: Array, events: Array, risks: Array, eta: Array, aux: Array
    ) -> tuple[Array, Array] | None:
        """As `scores`, of events·log h(t) − risks·H(t), where the sum over rows has a quick form."""
        return None

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        """`log_tail`, from what `pymc` returns."""
        return (pm.logccdf if upper else pm.logcdf)(distribution.dist(**given), y)

    def log_relative_hazard(self, eta: Array, aux: Array) -> Array | None:
        """Up to a constant, if the rows' hazards are proportional."""
        return None

    # The kernel is the part of the log density that the samplers evaluate for every row and draw: here, all of it.
    # `kernel`, `score` and `information` are at unit weight, and their weighted forms count each row in full.

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        return self.weighted_kernel(Observations(y), eta, aux)

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        """The kernel's derivative in η."""
        return self.weighted_score(Observations(y), eta, aux)

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """Minus the kernel's second derivative in η: (rows,), or (predictors, predictors, rows)."""
        return self.weighted_information(Observations(y), eta, aux, expected=expected)

    def weighted_kernel(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.log_density(observed, eta, aux), observed.frequency)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Over rows. This is the samplers' inner loop, and may overwrite `eta`."""
        return self.weighted_kernel(observed, eta, aux).sum(axis=-1)

    def density_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Of the whole log density, with an aux that may differ from row to row."""
        return weighted_sum(self.log_density(observed, eta, aux), observed.frequency)

    def weighted_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(self.predictor_slope(observed, eta, aux), observed.frequency)

    def scores(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        """`weighted_score` and `aux_score`, which share most of their work."""
        first, *own = (scaled(slope, observed.frequency) for slope in self.slopes(observed, eta, aux))
        return first, np.stack([slope.sum(axis=-1) for slope in own], axis=-1) if own else np.zeros_like(aux)

    def aux_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The derivative of `kernel_sum` in aux."""
        return self.scores(observed, eta, aux)[1]

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """The expected information is taken as that of the mean and variance alone, which is always positive."""
        step = self.predictor_step(eta, aux)
        if expected:
            slope = (self.expectation(eta + step, aux) - self.expectation(eta - step, aux)) / (2 * step)
            return scaled(slope**2 / self.variance_at(eta, aux), observed.mass)
        below, above = (self.weighted_score(observed, eta + sign * step, aux) for sign in (-1, 1))
        return (below - above) / (2 * step)

    def third_derivative_bound(self, y: Array, eta: Array) -> tuple[Array, float] | None:
        """M and κ such that |kernel‴(η + δ)| ≤ M·exp(κ|δ|) for every δ, where that is proven."""
        return None

    @property
    def bounded_contrasts(self) -> Array:
        """The combinations, one a row, of the predictors and then any aux in the kernel that `cubic_bound` takes."""
        return np.ones((1, 1))

    def cubic_bound(self, y: Array, eta: Array, aux: Array, reach: Array, radius: float) -> Array | None:
        """On the kernel's third derivative along any step that moves each contrast by at most its `reach`.

        `reach` is (contrasts, rows). The bound holds up to `radius` such steps from η and aux. None if none is proven.
        """
        if (found := self.third_derivative_bound(y, eta)) is None:
            return None
        return found[0] * np.exp(found[1] * radius * reach[0]) * (reach[0] * reach[0] * reach[0])

    def row_aux_score(self, y: Array, eta: Array, aux: Array) -> Array:
        """The kernel's derivative in aux, as (..., A, rows). A `cubic_bound` that covers aux needs it."""
        raise self._lacks("row_aux_score")

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        """The rest of each row's log density."""
        return np.zeros(observed.y.shape[-1])

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        """The kernel's greatest value over η."""
        return self.kernel(y, self.saturating(y, aux), aux)

    def saturating(self, y: Array, aux: Array) -> Array:
        """The η under which y is likeliest."""
        return self._saturating(y)

    def _saturating(self, y: Array) -> Array:
        """The η at which μ is y, or all but."""
        return np.clip(self.link(y), -36, 36) if self.link.unitless else self.link(y)

    def dispersion(self, aux: Array) -> Array:
        """φ, shaped to broadcast over rows."""
        return np.exp(aux) if self.dispersed else np.ones((*aux.shape[:-1], 1))

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Of one occurrence of each row, at φ = 1."""
        best = self.log_density(observed, self.saturating(observed.y, aux), aux)
        return np.maximum(2 * (best - self.log_density(observed, eta, aux)), 0)

    def unit_deviance(self, y: Array, eta: Array, aux: Array) -> Array:
        return self.deviance(Observations(y), eta, aux)

    def once(self, observed: Observations) -> Observations:
        """One occurrence of each row."""
        return replace(observed, weights=None if self.weights_repeat else observed.weights, frequency=None)

    def repeats(self, observed: Observations) -> Array | None:
        """How many occurrences each row stands for."""
        return product(observed.frequency, observed.weights if self.weights_repeat else None)

    def absorbs_row_effects(self, observed: Observations) -> bool:
        """Whether a normal effect for each row would be lost in the response's own noise."""
        if self.without_formulas.quadratic:
            return observed.weights is None or not np.ptp(observed.weights)
        return self.support in ("binary", "classes") and (observed.trials is None or observed.trials.max() <= 1)

    @property
    def least(self) -> float:
        """The lower end of the support."""
        return -np.inf if self.support == "real" else 0.0

    @property
    def greatest(self) -> float:
        """The upper end of the support, where there are no trials."""
        return np.inf

    def from_numbers(self, t: Array) -> Array:
        """Single responses as `Observations.y` holds them, from numbers in which a class is its position."""
        return t

    def as_numbers(self, y: Array) -> Array:
        """The inverse of `from_numbers`."""
        return y

    def shares(self, y: Array) -> Array:
        """`y` in the shape of its `expectation`."""
        return y

    def as_reported(self, observed: Observations) -> Observations:
        """The rows as R's `logLik` counts them."""
        return observed

    # Starting values.

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        """From the average of `shares`: the predictor and aux of an intercept alone. A dispersion is left at zero."""
        return self._saturating(average), np.array([own.start for own in self.parameters])

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        """The scale of the default prior on the family's own parameter, from the response's moments."""
        if not self.has_dispersion:
            return 1.0
        return float(np.sqrt(variance / np.mean(self.variance_at(*self.start(mean, 1.0)))))

    # Prediction.

    def location(self, eta: Array) -> Array:
        """μ, which is NaN where η is invalid."""
        mu = self.link.mean(eta)
        return np.where((eta > self.limits[0]) & (eta < self.limits[1]), mu, np.nan) if self.constrained else mu

    def expectation(self, eta: Array, aux: Array) -> Array:
        """E[y]: (..., classes, rows) for classes. NaN where η is invalid."""
        mu = self.location(eta)
        return mu if self.mean_is_location else self.response_mean(mu, **self._values(aux))

    def tame_expectation(self, eta: Array, aux: Array) -> Array:
        """For averaging draws, which run along the first axis: NaN also for a draw that has all but reached a pole."""
        mu, centre = self.expectation(eta, aux), eta.mean(axis=0, keepdims=True)
        if not self.constrained or not (large := np.abs(mu) > WILD * np.abs(self.expectation(centre, aux[:1]))).any():
            return mu
        return np.where(large & np.isnan(self.expectation(eta + (eta - centre) / WILD, aux)), np.nan, mu)

    def variance_at(self, eta: Array, aux: Array) -> Array:
        """The variance of y at unit weight and dispersion."""
        return self.response_variance(self.location(eta), **self._values(aux)) + np.zeros_like(eta)

    def row_variance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """For each of the row's trials. It exceeds `variance_at` where those are not independent."""
        return self.variance_at(eta, aux)

    def unexplained(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Each row's noise variance at unit weight, for R²."""
        variance = self.row_variance(observed, eta, aux)
        return variance * self.dispersion(aux) if self.dispersed else variance

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """P(Y ≤ y). Classes count in the order of `levels`."""
        y = np.floor(observed.y) if self.discrete else observed.y
        found = np.exp(self.logcdf(y, self.location(eta), **self._values(aux, observed.weights)))
        return found if self.support == "real" else np.where(y < 0, 0.0, found)

    def cdf_ends(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        """P(Y < y) and P(Y ≤ y), which differ where the cdf jumps."""
        y, upper = observed.y, self.cdf(observed, eta, aux)
        if self.discrete:
            step = 1 if observed.trials is None else 1 / observed.trials
            return self.cdf(replace(observed, y=y - step), eta, aux), upper
        return np.where((y == 0) & (self.support == "nonnegative"), 0.0, upper), upper

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        """Draws on the scale of `Observations.y`. `precision` is the trials, or the weights where they divide φ."""
        return self.draw(rng, self.location(eta), **self._values(aux, precision))

    def as_observed(self, observed: Observations) -> Array:
        """The response as PyMC's distribution takes it, with rows first: counts where there are trials."""
        values = np.swapaxes(scaled(observed.y, observed.trials), 0, -1)
        return np.round(values).astype(np.int64) if self.discrete else values

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution and its arguments. `own` holds the parameters by name."""
        if observed.weights is not None and not self.weights_repeat:
            own = own | {p.name: own[p.name] / observed.weights**p.power for p in self.parameters if p.dispersion}
        return self.distribution(pm, self.link.symbolic_mean(eta, pm.math), **own)

    def __repr__(self) -> str:
        settings = "".join(f", {name} {value}" for name, value in self.settings.items())
        return f"<{self.name} family{settings}, {self.link.name} link>"
