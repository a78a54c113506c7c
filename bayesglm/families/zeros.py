"""Any family, with a separate chance of a zero."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.families.base import Family, Support
from bayesglm.families.binomial import Binomial, several_trials
from bayesglm.families.gamma import Gamma
from bayesglm.families.links import LOGIT, Link
from bayesglm.families.lognormal import Lognormal
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import EVEN_ODDS, Parameter, by_parameter, joined
from bayesglm.families.poisson import Poisson
from bayesglm.families.saturation import SaturatedBySearch
from bayesglm.families.symbolic import custom_distribution, log_density_of
from bayesglm.numerics import Array, expit, safe_for_exp, scaled, softplus, summed_logs

MAX_HALVINGS = 128
MAX_LOG_ODDS = 80
"""Up to it, chances can be added without logarithms."""


@dataclass(frozen=True, repr=False)
class WithZeros(SaturatedBySearch):
    """A zero with some chance, and otherwise a draw from `base`. The chance's log odds are the last of aux."""

    base: Family

    prefix: ClassVar[str]
    chance: ClassVar[Parameter]
    weights_repeat = True
    mean_is_location = False
    name = property(lambda self: self.prefix + self.base.name)
    parameters = property(lambda self: (*self.base.parameters, self.chance))
    has_trials = property(lambda self: self.base.has_trials)
    limits = property(lambda self: self.inner.limits)
    allows_single_precision = property(lambda self: self.base.allows_single_precision)

    def __post_init__(self) -> None:
        base = self.base
        if not isinstance(base, Family) or base.support in ("real", "classes") or isinstance(base, WithZeros):
            raise BayesGLMError(
                "A chance of a zero can be added to a family of counts or of positive amounts, such as "
                f"bayesglm.families.Poisson(), but not to {base!r}."
            )

    @property
    def support(self) -> Support:  # type: ignore[override]
        return "nonnegative" if self.base.support == "positive" else self.base.support

    @cached_property
    def links(self) -> tuple[Link, ...]:  # type: ignore[override]
        """A link that limits η would limit it in rows of zeros too, which say nothing of it."""
        free = tuple(link for link in self.base.links if not self.base.with_link(link.name).constrained)
        return (self.base.chosen_link,) if self.base.chosen_link else free or self.base.links

    @property
    def greatest(self) -> float:
        return self.base.greatest

    @cached_property
    def inner(self) -> Family:
        """The base, with this family's link."""
        return replace(self.base, chosen_link=self.link, levels=self.levels)

    @property
    def base_has_zeros(self) -> bool:
        return self.base.support != "positive"

    @property
    def truncates(self) -> bool:
        """Whether the base's own zeros are taken out."""
        return False

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        if not self.has_trials:
            return super().with_levels(levels, response)
        return replace(self, levels=self.base.with_levels(levels, response).levels)

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        if self.has_trials:
            return self.inner.observe(response, values, weights, frequency)
        observed = super().observe(response, values, weights, frequency)
        self.inner.observe(response, values[values > 0], None, None)
        return observed

    def informative(self, observed: Observations) -> tuple[Array, str] | None:
        if self.has_trials:
            return several_trials(observed)
        if self.base_has_zeros and not self.truncates:
            return None
        return observed.y > 0, "some values above zero. Check the response"

    def _split(self, aux: Array) -> tuple[Array, Array]:
        """The base's aux, and the log odds of the chance."""
        *own, log_odds = by_parameter(aux, self.aux_size)
        return joined(own) if own else aux[..., :0], log_odds

    # The likelihood. Rows of zeros and the others are evaluated apart, since each needs only part of the work.

    def _part(self, observed: Observations, rows: Array, eta: Array, aux: Array) -> tuple[Observations, Array, Array]:
        """The base's arguments for some of the rows."""
        own = [_of_rows(part, rows) for part in by_parameter(aux, self.aux_size)[:-1]]
        part = Observations(observed.y[rows], None if observed.trials is None else observed.trials[rows])
        return part, _of_rows(eta, rows), joined(own) if own else aux[..., :0]

    def _log_zero(self, eta: Array, aux: Array, trials: Array | None = None) -> Array:
        """The base's log probability of a zero."""
        found = self.inner.log_density(Observations(np.zeros(eta.shape[-1]), trials), eta, aux)
        return found.astype(np.float32) if eta.dtype == np.float32 else found

    def _log_seen(self, eta: Array, aux: Array) -> Array:
        """The base's log probability of a value above zero."""
        return np.log(-np.expm1(self._log_zero(eta, aux)))

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        zeros, others, log_odds = np.flatnonzero(observed.y == 0), np.flatnonzero(observed.y), self._split(aux)[1]
        at_zeros = _of_rows(log_odds, zeros)
        if self.base_has_zeros and not self.truncates:
            at_zeros = at_zeros + softplus(self.inner.log_density(*self._part(observed, zeros, eta, aux)) - at_zeros)
        part, at, own = self._part(observed, others, eta, aux)
        rest = self.inner.log_density(part, at, own) - (self._log_seen(at, own) if self.truncates else 0)
        found = _assembled([(zeros, at_zeros), (others, rest)]) - softplus(log_odds)
        if self.constrained:
            found = np.where(np.isnan(self.location(eta)), np.nan, found)
        return scaled(found, observed.weights)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The rows above zero go through the base's own sum, and so through its fast paths."""
        inner, (own, log_odds) = self.inner, self._split(aux)
        if self.constrained or own.shape[-1] > inner.aux_size or not (abs(log_odds) < MAX_LOG_ODDS).all():
            return super().kernel_sum(observed, eta, aux)
        counts, eta = scaled(np.ones(len(observed.y)), self.repeats(observed)), safe_for_exp(eta, own)
        rows = Observations(observed.y, observed.trials, frequency=self.repeats(observed))
        zeros, others, rough = np.flatnonzero(rows.y == 0), np.flatnonzero(rows.y), own.astype(eta.dtype, copy=False)
        total, at_zeros, part = -_summed(softplus(log_odds), counts), rows.take(zeros), rows.take(others)
        if self.base_has_zeros and not self.truncates:
            chances = np.exp(self._log_zero(eta.take(zeros, axis=-1), rough, at_zeros.trials))
            chances += np.exp(_of_rows(log_odds, zeros)).astype(eta.dtype, copy=False)
            total = total + summed_logs(chances, at_zeros.frequency)
        else:
            total = total + _summed(_of_rows(log_odds, zeros), counts[zeros])
        eta = eta.take(others, axis=-1)
        if self.truncates:
            total = total - _summed(self._log_seen(eta, rough), counts[others])
        total = total + _summed(inner.normaliser(replace(part, y=part.y.astype(float)), own), counts[others])
        return total + inner.kernel_sum(part, eta, own) / inner.dispersion(own)[..., 0]

    def _slopes(self, observed: Observations, eta: Array, aux: Array, *, every: bool) -> list[Array]:
        def of_base(*at: Any) -> list[Array]:
            return self.inner.slopes(*at) if every else [self.inner.predictor_slope(*at)]

        zeros, others = np.flatnonzero(observed.y == 0), np.flatnonzero(observed.y)
        part, at, own = self._part(observed, others, eta, aux)
        rest, log_odds = of_base(part, at, own), self._split(aux)[1]
        if self.truncates:
            odds = 1 / np.expm1(-self._log_zero(at, own))
            at_zero = of_base(Observations(np.zeros(len(others))), at, own)
            rest = [slope + odds * other for slope, other in zip(rest, at_zero, strict=True)]
        share, first = np.zeros(1), [np.zeros(1)] * len(rest)
        if self.base_has_zeros and not self.truncates:
            arguments = self._part(observed, zeros, eta, aux)
            share = expit(self.inner.log_density(*arguments) - _of_rows(log_odds, zeros))  # of a zero, the base's
            first = [np.where(share > 0, share * slope, 0) for slope in of_base(*arguments)]
        found = [_assembled([(zeros, a), (others, b)]) for a, b in zip(first, rest, strict=True)]
        if every:
            extra = _assembled([(zeros, 1 - share), (others, np.zeros((*found[0].shape[:-1], 1)))])
            found.append(extra - expit(log_odds))
        return [scaled(slope, observed.weights) for slope in found]

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self._slopes(observed, eta, aux, every=False)[0]

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        return self._slopes(observed, eta, aux, every=True)

    def predictor_step(self, eta: Array, aux: Array) -> Array | float:
        return self.inner.predictor_step(eta, self._split(aux)[0])

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        if not expected:
            return super().weighted_information(observed, eta, aux)
        (own, log_odds), rows = self._split(aux), Observations(observed.y, observed.trials)
        found = self.inner.weighted_information(rows, eta, own, expected=True) / self.inner.dispersion(own)
        if self.base_has_zeros:
            log_zero = self._log_zero(eta, own, rows.trials)
            slope = self.inner.predictor_slope(replace(rows, y=np.zeros(len(rows.y))), eta, own)
            lost, above = np.exp(log_zero) * slope**2, -np.expm1(log_zero)
            found = (found - lost / above) / above if self.truncates else found - lost * expit(log_odds - log_zero)
        return scaled(expit(-log_odds) * np.fmax(found, 1e-12), self.repeats(observed))

    def main_information(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.weighted_information(replace(observed, frequency=None), eta, aux, expected=True)

    def _saturating(self, y: Array) -> Array:
        # Given that it is not zero, a count of 1 is the likelier the smaller μ is.
        return self.inner._saturating(np.where((y == 1) & self.truncates & self.discrete, 0, y))

    def best_density(self, observed: Observations, aux: Array) -> Array:
        """The saturated model knows which rows are zeros."""
        rest = super().best_density(observed, aux) + scaled(softplus(self._split(aux)[1]), observed.weights)
        return np.where(observed.y == 0, 0.0, rest)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        eta, aux = self.inner.start(average if average > 0 else np.asarray(0.5 / (mass + 1)), mass)
        return eta, np.append(aux, self.chance.start)

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return self.inner.root_dispersion_scale(mean, variance)

    # Prediction.

    def _scale(self, eta: Array, aux: Array) -> Array:
        """What multiplies the base's density above zero, and so its moments."""
        own, log_odds = self._split(aux)
        return expit(-log_odds) / (-np.expm1(self._log_zero(eta, own)) if self.truncates else 1)

    def expectation(self, eta: Array, aux: Array) -> Array:
        return self._scale(eta, aux) * self.inner.expectation(eta, self._split(aux)[0])

    def variance_at(self, eta: Array, aux: Array) -> Array:
        return self.row_variance(Observations(np.zeros(0)), eta, aux)

    def row_variance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        own, scale = self._split(aux)[0], self._scale(eta, aux)
        within = self.inner.row_variance(observed, eta, own) * self.inner.dispersion(own)
        return scale * (within + scaled((1 - scale) * self.inner.expectation(eta, own) ** 2, observed.trials))

    def _above(self, rows: Observations, eta: Array, own: Array) -> Array:
        """P(Y > y) for a draw from the base."""
        above = 1 - self.inner.cdf(rows, eta, own)
        if not self.truncates:
            return above
        return np.where(rows.y < self.discrete, 1.0, np.minimum(above / -np.expm1(self._log_zero(eta, own)), 1))

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (own, log_odds), rows = self._split(aux), Observations(np.maximum(observed.y, 0), observed.trials)
        return np.where(observed.y < 0, 0.0, 1 - expit(-log_odds) * self._above(rows, eta, own))

    def cdf_ends(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        lower, upper = super().cdf_ends(observed, eta, aux)
        if self.support == "nonnegative" and np.isfinite(self.greatest):  # the base may have a jump there too
            below = self.cdf(replace(observed, y=np.nextafter(observed.y, 0)), eta, aux)
            lower = np.where(observed.y == self.greatest, below, lower)
        return lower, upper

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        own, log_odds = self._split(aux)
        draws = self.inner.sample(rng, eta, own, precision if self.has_trials else None)
        kept = rng.random(draws.shape) >= expit(log_odds)
        if self.truncates and (again := kept & (draws == 0)).any():
            parts = [np.broadcast_to(part, draws.shape)[again] for part in (eta, *by_parameter(own, self.aux_size - 1))]
            draws[again] = self._above_zero(rng, parts[0], parts[1:])
        return draws * kept

    def _above_zero(self, rng: np.random.Generator, eta: Array, own: list[Array]) -> Array:
        """By inverting the cdf, since rejection would take for ever where nearly every draw is zero."""
        tail, rows = rng.random(len(eta)), np.arange(len(eta))
        low, high = np.zeros(len(eta)), np.full(len(eta), np.inf)
        for _ in range(MAX_HALVINGS):
            at = np.where(np.isinf(high[rows]), 2 * low[rows] + 1, (low[rows] + high[rows]) / 2)
            at = np.floor(at) if self.discrete else at
            aux = joined([part[rows] for part in own]) if own else np.zeros(0)
            beyond = self._above(Observations(at), eta[rows], aux) > tail[rows]
            low[rows[beyond]], high[rows[~beyond]] = at[beyond], at[~beyond]
            rows = rows[high[rows] - low[rows] > np.maximum(self.discrete, 1e-9 * low[rows])]
            if not len(rows):
                break
        return np.where(np.isinf(high), low, high)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        def logp(y: Any, eta: Any, own: dict[str, Any], rows: Observations) -> Any:
            def of_base(value: Any) -> Any:
                return log_density_of(pm, self.inner, value, eta, {p.name: own[p.name] for p in base.parameters}, rows)

            base, chance, is_zero = self.base, own[self.chance.name], pm.math.eq(y, 0)
            at_zero, rest = pm.math.log(chance), pm.math.log(1 - chance)
            if self.base_has_zeros and not self.truncates:
                rest += of_base(y)
                return pm.math.switch(is_zero, pm.math.logaddexp(at_zero, rest), rest)
            rest += of_base(pm.math.switch(is_zero, 1 if self.discrete else 0.5, y))  # keeps the gradient finite
            return pm.math.switch(is_zero, at_zero, rest - pm.math.log1mexp(of_base(0 * y)) if self.truncates else rest)

        return custom_distribution(pm, self, logp, eta, own, observed)


def _of_rows(values: Array, rows: Array) -> Array:
    return values if values.shape[-1] == 1 else values.take(rows, axis=-1)


def _summed(values: Array, counts: Array) -> Array:
    """Over rows, which may share one value."""
    return values[..., 0] * counts.sum() if values.shape[-1] == 1 else values @ counts


def _assembled(pieces: list[tuple[Array, Array]]) -> Array:
    """From sets of rows, and the values in each."""
    shape = np.broadcast_shapes(*(values.shape[:-1] for _, values in pieces))
    found = np.empty((*shape, sum(len(rows) for rows, _ in pieces)))
    for rows, values in pieces:
        found[..., rows] = values
    return found


@dataclass(frozen=True, repr=False)
class ZeroInflated(WithZeros):
    """An extra zero with chance `zi`, and otherwise a draw from `base`, which may be zero too.

    Parameters
    ----------
    base
        Any family of counts.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ hours", data, bg.families.ZeroInflated(bg.families.Poisson()), method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'zi']
    """

    prefix = "zero_inflated_"
    # Extra zeros are often confined to a corner of the data, which leaves their log odds far out at the means.
    chance = Parameter("zi", LOGIT, EVEN_ODDS, typical=0.15, width=4, limit="family without extra zeros")


@dataclass(frozen=True, repr=False)
class Hurdle(WithZeros):
    """A zero with chance `hu`, and otherwise a draw from `base` given that it is above zero.

    Parameters
    ----------
    base
        Any family of counts or of positive amounts.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("spent ~ children", data, bg.families.Hurdle(bg.families.Weibull()), method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'children', 'shape', 'hu']
    """

    prefix = "hurdle_"
    chance = Parameter("hu", LOGIT, EVEN_ODDS, typical=0.5, limit="family without zeros")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base.support == "binary":
            raise BayesGLMError("A hurdle does not suit successes out of trials. Use family='zero_inflated_binomial'.")

    @property
    def truncates(self) -> bool:
        return self.base_has_zeros


@dataclass(frozen=True, repr=False)
class ZeroInflatedPoisson(ZeroInflated):
    """An extra zero with chance `zi`, and otherwise a Poisson count.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ hours; zi ~ children", data, "zero_inflated_poisson", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'zi|Intercept', 'zi|children']
    """

    base: Family = field(default=Poisson(), init=False)
    name = "zero_inflated_poisson"


@dataclass(frozen=True, repr=False)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    """An extra zero with chance `zi`, and otherwise a negative binomial count.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ 1", data, "zero_inflated_negative_binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'theta', 'zi']
    """

    base: Family = field(default=NegativeBinomial(), init=False)
    name = "zero_inflated_negative_binomial"


@dataclass(frozen=True, repr=False)
class ZeroInflatedBinomial(ZeroInflated):
    """An extra zero with chance `zi`, and otherwise a binomial count of successes.

    Examples
    --------
    >>> data = bg.datasets.meadows()
    >>> fit = bg.fit("cbind(flowering, plants - flowering) ~ rain", data, "zero_inflated_binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'rain', 'zi']
    """

    base: Family = field(default=Binomial(), init=False)
    name = "zero_inflated_binomial"


@dataclass(frozen=True, repr=False)
class HurdlePoisson(Hurdle):
    """A zero with chance `hu`, and otherwise a Poisson count above zero.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ hours", data, "hurdle_poisson", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'hours', 'hu']
    """

    base: Family = field(default=Poisson(), init=False)
    name = "hurdle_poisson"


@dataclass(frozen=True, repr=False)
class HurdleNegativeBinomial(Hurdle):
    """A zero with chance `hu`, and otherwise a negative binomial count above zero.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("fish ~ 1", data, "hurdle_negative_binomial", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'theta', 'hu']
    """

    base: Family = field(default=NegativeBinomial(), init=False)
    name = "hurdle_negative_binomial"


@dataclass(frozen=True, repr=False)
class HurdleGamma(Hurdle):
    """A zero with chance `hu`, and otherwise a gamma amount.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("spent ~ children", data, "hurdle_gamma", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'children', 'shape', 'hu']
    """

    base: Family = field(default=Gamma(), init=False)
    name = "hurdle_gamma"


@dataclass(frozen=True, repr=False)
class HurdleLognormal(Hurdle):
    """A zero with chance `hu`, and otherwise a lognormal amount.

    Examples
    --------
    >>> data = bg.datasets.park_visits()
    >>> fit = bg.fit("spent ~ children", data, "hurdle_lognormal", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'children', 'sigma', 'hu']
    """

    base: Family = field(default=Lognormal(), init=False)
    name = "hurdle_lognormal"
