"""Any family that has a cdf, for a response that is censored or truncated."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.families.base import Family, of_base
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import of_rows
from bayesglm.families.tails import log_probability, probability_slopes
from bayesglm.families.truncation import conditional_cdf, conditional_draws, conditional_mean, conditional_variance
from bayesglm.numerics import Array, scaled

SATURATING_STEPS = 8
MIN_INFORMATION = 1e-8
"""Of a fully observed row's."""


@dataclass(frozen=True, repr=False)
class Limited(Family):
    """A row's likelihood is its density, or the probability of its range, over that of being seen at all.

    Predictions are of the uncensored response from its origin, and are truncated only if `truncated`.
    """

    base: Family
    censored_rows: int = 0
    follow_up: float | None = None
    """The greatest value seen or passed, if some rows are known only to lie above theirs."""
    truncated: bool = False
    bounds: Any = None
    """The truncation's (low, high], if all rows share it or `for_rows` has given each its own."""

    name = of_base("name")
    support = of_base("support")
    links = of_base("links")
    limits = of_base("limits")
    least = of_base("least")
    greatest = of_base("greatest")
    derived_parameters = of_base("derived_parameters")
    settings = of_base("settings")
    parameters = of_base("parameters")
    aux_size = of_base("aux_size")
    aux_parameters = of_base("aux_parameters")
    mean_aux_size = of_base("mean_aux_size")
    own_parameters = of_base("own_parameters")
    row_parameters = of_base("row_parameters")
    absorbs_intercept = of_base("absorbs_intercept")
    absorbed_in = of_base("absorbed_in")
    facts = of_base("facts")
    heavy_tailed = of_base("heavy_tailed")
    weights_repeat = of_base("weights_repeat")
    observe = of_base("observe")
    start = of_base("start")
    root_dispersion_scale = of_base("root_dispersion_scale")
    predictor_step = of_base("predictor_step")
    log_relative_hazard = of_base("log_relative_hazard")
    deviance_is_relative = True

    @property
    def unlimited(self) -> Family:
        return self.base

    @property
    def mean_is_location(self) -> bool:
        return self.base.mean_is_location and not self.truncated

    def absorbs_row_effects(self, observed: Observations) -> bool:
        return self.base.absorbs_row_effects(observed)

    def for_rows(self, observed: Observations) -> Self:
        return replace(self, bounds=observed.truncation) if self.truncated and self.bounds is None else self

    def _bounds(self, rows: int) -> Array:
        if self.bounds is None:
            raise BayesGLMError(
                "This is not available where the limits of truncated() are columns. predict() and predictive() are."
            )
        return np.reshape(self.bounds, (2, -1)) + np.zeros(rows)

    def _truncated(self, observed: Observations) -> Observations:
        """With the shared limits, which rows that are only predicted do not carry."""
        if not self.truncated or observed.truncation is not None:
            return observed
        return replace(observed, truncation=self._bounds(len(observed.y)))

    # The likelihood.

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        base, observed = self.base, self._truncated(observed)
        if observed.censoring is None:
            found = base.log_density(observed, eta, aux)
        else:
            rows, exact = observed.exact_rows
            found = self._weighted(log_probability(base, observed.censored_ranges, eta, aux), observed)
            found[..., rows] = base.log_density(exact, eta[..., rows], of_rows(aux, self.aux_size, rows))
        if observed.truncation is None:
            return found
        found = found - self._weighted(log_probability(base, observed.truncated_ranges, eta, aux), observed)
        if not self.truncated:
            return found
        return np.where((observed.y > observed.truncation[0]) & (observed.y <= observed.truncation[1]), found, -np.inf)

    def _weighted(self, values: Array, observed: Observations) -> Array:
        return scaled(values, observed.weights) if self.weights_repeat else values

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        base, observed = self.base, self._truncated(observed)
        if observed.censoring is None:
            found = np.array(base.slopes(observed, eta, aux))
        else:
            rows, exact = observed.exact_rows
            found = self._weighted(probability_slopes(base, observed.censored_ranges, eta, aux), observed)
            found[..., rows] = base.slopes(exact, eta[..., rows], of_rows(aux, self.aux_size, rows))
        if observed.truncation is not None:
            found -= self._weighted(probability_slopes(base, observed.truncated_ranges, eta, aux), observed)
        return list(found)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.slopes(observed, eta, aux)[0]

    def _hazard_scores(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array] | None:
        """None unless the base has them, and rows are only censored on the right or enter late."""
        rows = self._truncated(observed)
        censoring, truncation, counts = (
            rows.censoring,
            rows.truncation,
            scaled(np.ones(len(rows.y)), self.repeats(rows)),
        )
        if not len(counts) or (censoring is not None and not (rows.exact | np.isinf(censoring[1])).all()):
            return None
        if truncation is not None and np.isfinite(truncation[1]).any():
            return None
        times = rows.y if censoring is None else censoring[0]
        found = self.base.hazard_scores(times, counts * rows.exact, counts, eta, aux)
        if found is None or truncation is None:
            return found
        before = self.base.hazard_scores(truncation[0], 0 * counts, counts, eta, aux)
        return before and (found[0] - before[0], found[1] - before[1])

    def scores(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        return self._hazard_scores(observed, eta, aux) or super().scores(observed, eta, aux)

    def weighted_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        found = self._hazard_scores(observed, eta, aux)
        return found[0] if found else super().weighted_score(observed, eta, aux)

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """Its expectation depends on how rows came to be censored, so the observed one stands in, kept positive."""
        found = super().weighted_information(observed, eta, aux)
        if not expected:
            return found
        whole = self.base.weighted_information(observed, eta, aux, expected=True) / self.base.dispersion(aux)
        return np.fmax(found, MIN_INFORMATION * whole)

    def main_information(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.weighted_information(replace(observed, frequency=None), eta, aux, expected=True)

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """A row with one open end is fitted perfectly in the limit. Limits move the best η of the others."""
        at = self.base.saturating(observed.y, aux) + np.zeros_like(eta)
        best = self.log_density(observed, at, aux)
        is_open = np.zeros(len(observed.y), bool) if observed.censoring is None else np.isinf(observed.censoring).any(0)
        moved = ~observed.exact if observed.truncation is None else np.ones_like(is_open)
        if len(rows := np.flatnonzero(moved & ~is_open)):
            best[..., rows] = self._climbed(observed.take(rows), at[..., rows], of_rows(aux, self.aux_size, rows))
        return np.fmax(2 * (np.where(is_open, 0.0, best) - self.log_density(observed, eta, aux)), 0)

    def _climbed(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """The greatest log density that a few bounded steps of Newton's method find for each row."""
        step, best = 10 * self.predictor_step(eta, aux), np.full(eta.shape, -np.inf)
        for _ in range(SATURATING_STEPS):
            below, here, above = (self.log_density(observed, eta + k * step, aux) for k in (-1, 0, 1))
            move = np.nan_to_num((above - below) / (2 * np.abs(2 * here - above - below)))
            best, eta = np.fmax(best, here), eta + step * np.clip(move, -1500, 1500)
        return best

    # Prediction.

    def expectation(self, eta: Array, aux: Array) -> Array:
        if self.truncated:
            return conditional_mean(self.base, self._bounds(eta.shape[-1]), eta, aux)
        return self.base.expectation(eta, aux)

    def variance_at(self, eta: Array, aux: Array) -> Array:
        if self.truncated:
            return conditional_variance(self.base, self._bounds(eta.shape[-1]), eta, aux)
        return self.base.variance_at(eta, aux) * self.base.dispersion(aux)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        if (observed := self._truncated(observed)).truncation is None:
            return self.base.cdf(observed, eta, aux)
        return conditional_cdf(self.base, observed, observed.truncation, eta, aux)

    def cdf_ends(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        """For a censored row, at the ends of its range."""
        lower, upper = super().cdf_ends(observed, eta, aux)
        if observed.censoring is None:
            return lower, upper
        low, high = (
            np.where(
                np.isinf(end),
                end > 0,
                self.cdf(replace(observed, y=np.where(np.isinf(end), observed.y, end)), eta, aux),
            )
            for end in observed.censoring
        )
        return np.where(observed.exact, lower, low), np.where(observed.exact, upper, high)

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        if self.truncated:
            return conditional_draws(self.base, rng, self._bounds(eta.shape[-1]), eta, aux, precision)
        return self.base.sample(rng, eta, aux, precision)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        from bayesglm.families.limited_pymc import limited_distribution

        return limited_distribution(self, *self.base.pymc(pm, eta, own, observed), observed), {}


def limited(family: Family, **facts: Any) -> Limited:
    return Limited(family, chosen_link=family.link, **facts)
