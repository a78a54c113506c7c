"""Ordered classes: P(y ≤ k) = F(cutpoint[k] − xᵀβ), as in R's `polr`.

Inside, the cutpoints sum to zero and η keeps an intercept, so that centring and priors work as in any other family.
aux holds the logarithms of the gaps between cutpoints.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.families.binomial import LOGIT_THIRD_DERIVATIVE
from bayesglm.families.classes import Classes, draw_classes
from bayesglm.families.links import CLOGLOG, LOGIT, PROBIT
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.numerics import Array, log1mexp, scaled, softplus, summed_logs


def _of_class(values: Array, y: Array) -> Array:
    """The rows are the same for every draw, unless `y` has the draws' axes too."""
    return np.take(values, y, axis=-1) if y.ndim == 1 else np.take_along_axis(values, y, axis=-1)


@dataclass(frozen=True, repr=False)
class Ordinal(Classes):
    """One of several ordered classes, by a cumulative link.

    Examples
    --------
    >>> data = bg.datasets.house_prices().query("bedrooms <= 3")
    >>> fit = bg.fit("bedrooms ~ area", data, "ordinal", method="mle")
    >>> list(fit.params.index)
    ['area', 'cutpoint[1]', 'cutpoint[2]']
    """

    name = "ordinal"
    links = (LOGIT, PROBIT, CLOGLOG)
    parameters = (Parameter("gaps", takes_formula=False),)
    absorbs_intercept = ordered = True
    formulas = Classes.formulas | {r"P(y \le k)": r"g^{-1}(\text{cutpoint}_k - \eta)"}

    @property
    def link_formula(self) -> dict[str, str]:
        return {r"g(\mu)": self.link.latex}

    @property
    def aux_size(self) -> int:
        return len(self.levels) - 2

    @property
    def aux_parameters(self) -> tuple[Parameter, ...]:
        return self.parameters * self.aux_size

    @property
    def mean_aux_size(self) -> int:
        return self.aux_size

    def from_numbers(self, t: Array) -> Array:
        return t.astype(np.intp)

    def row_parameters(self, eta: Array, aux: Array) -> dict[str, Array]:
        return {}

    @property
    def _gaps_to_cutpoints(self) -> Array:
        steps = np.triu(np.ones((self.aux_size, self.aux_size + 1)), 1)
        return steps - steps.mean(axis=1, keepdims=True)

    def _cutpoints(self, aux: Array) -> Array:
        return np.exp(aux) @ self._gaps_to_cutpoints

    def own_parameters(self, own: Any, intercept: Any) -> dict[str, Any]:
        shares = self._gaps_to_cutpoints.T
        return {f"cutpoint[{k + 1}]": (own * share).sum(axis=-1) - intercept for k, share in enumerate(shares)}

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        self._require_one_column(response, values)
        return Observations(values.astype(np.intp), None, weights, frequency)

    def _edges(self, y: Array, eta: Array, aux: Array) -> tuple[Array, Array]:
        """The latent noise's lower and upper limits for each row's class."""
        end = np.full((*aux.shape[:-1], 1), np.inf)
        cutpoints = np.concatenate([-end, self._cutpoints(aux), end], axis=-1)
        return _of_class(cutpoints, y) - eta, _of_class(cutpoints, y + 1) - eta

    def _log_between(self, lower: Array, upper: Array) -> Array:
        right = lower > 0  # difference the smaller tail, which keeps its digits
        if self.link.symmetric:
            larger = self.link.log_mean(np.where(right, -lower, upper))
            smaller = self.link.log_mean(np.where(right, -upper, lower))
        else:
            larger = np.where(right, self.link.log_complement(lower), self.link.log_mean(upper))
            smaller = np.where(right, self.link.log_complement(upper), self.link.log_mean(lower))
        return larger + log1mexp(smaller - larger)

    def _log_gap_terms(self, aux: Array) -> Array:
        """Under the logit, P(class) = F(upper)·(1 − F(lower))·(1 − exp(−gap)): the last factor, by class."""
        end = np.zeros((*aux.shape[:-1], 1))
        return np.concatenate([end, log1mexp(-np.exp(aux)), end], axis=-1)

    def kernel(self, y: Array, eta: Array, aux: Array) -> Array:
        lower, upper = self._edges(y, eta, aux)
        if self.link == LOGIT:
            return _of_class(self._log_gap_terms(aux), y) - softplus(-upper) - softplus(lower)
        return self._log_between(lower, upper)

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        cutpoints = self._cutpoints(aux)
        if self.link != LOGIT or np.abs(eta).max(initial=0) + np.abs(cutpoints).max() > 39:
            return super().kernel_sum(observed, eta, aux)
        # With o = exp(η), 1 / (F(upper)·(1 − F(lower))) is (1 + o/exp(c_upper))·(1 + exp(c_lower)/o).
        y, edges, end = observed.y, np.exp(cutpoints), np.zeros((*aux.shape[:-1], 1))
        odds = np.exp(eta, out=eta)
        above = np.take(np.concatenate([1 / edges, end], axis=-1), y, axis=-1) * odds + 1
        above *= np.take(np.concatenate([end, edges], axis=-1), y, axis=-1) / odds + 1
        counts = np.bincount(y, observed.mass, len(self.levels))
        return self._log_gap_terms(aux) @ counts - summed_logs(above, observed.mass)

    def _hazards(self, y: Array, eta: Array, aux: Array) -> list[tuple[Array, Array]]:
        """At the lower and the upper edge: the noise's density over the class's probability, and the edge."""
        log_probability, found = self.kernel(y, eta, aux), []
        for edge in self._edges(y, eta, aux):
            inner = np.isfinite(edge)
            edge = np.where(inner, edge, 0.0)
            found.append((np.where(inner, np.exp(self.link.log_slope(edge) - log_probability), 0.0), edge))
        return found

    def score(self, y: Array, eta: Array, aux: Array) -> Array:
        (lower, _), (upper, _) = self._hazards(y, eta, aux)
        return lower - upper

    def aux_score(self, observed: Observations, eta: Array, aux: Array) -> Array:
        (lower, _), (upper, _) = self._hazards(observed.y, eta, aux)
        members = scaled(self._indicators(observed.y), observed.mass)
        by_cutpoint = upper @ members[:-1].T - lower @ members[1:].T
        return by_cutpoint @ self._gaps_to_cutpoints.T * np.exp(aux)

    def row_aux_score(self, y: Array, eta: Array, aux: Array) -> Array:
        (lower, _), (upper, _) = self._hazards(y, eta, aux)
        shares = np.pad(self._gaps_to_cutpoints, ((0, 0), (1, 1)))
        return np.moveaxis(shares[:, y + 1] * upper - shares[:, y] * lower, 0, -2) * np.exp(aux)[..., None]

    @property
    def bounded_contrasts(self) -> Array:
        return np.eye(1 + self.aux_size)

    def cubic_bound(self, y: Array, eta: Array, aux: Array, reach: Array, radius: float) -> Array | None:
        if self.link != LOGIT:
            return None
        # A gap's term is a cloglog's log μ, whose third derivative is below half the gap.
        of_gaps, gaps = reach[1:], np.exp(aux[:, None] + radius * reach[1:])
        bound = np.pad(gaps * of_gaps**3 / 2, ((1, 1), (0, 0)))[y, np.arange(len(y))]
        # Each edge adds a softplus, by the chain rule: a cutpoint is a sum of gaps, which are exponentials of aux.
        shares = np.abs(np.pad(self._gaps_to_cutpoints, ((0, 0), (1, 1))))
        for place, edge in zip((y, y + 1), self._edges(y, eta, aux), strict=True):
            first, second, third = ((shares[:, place] * gaps * of_gaps**power).sum(axis=0) for power in (1, 2, 3))
            first = first + reach[0]
            bend = LOGIT.slope(np.maximum(np.abs(edge) - radius * first, 0))
            bound += np.minimum(bend, LOGIT_THIRD_DERIVATIVE) * first**3 + 3 * bend * first * second + third
        return bound

    def information(self, y: Array, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """Always the observed information, as `polr` reports."""
        (lower, lower_edge), (upper, upper_edge) = self._hazards(y, eta, aux)
        return (upper - lower) ** 2 - upper * self.link.bend(upper_edge) + lower * self.link.bend(lower_edge)

    def normaliser(self, observed: Observations, aux: Array) -> Array:
        return np.zeros(observed.y.shape[-1])

    def saturated_kernel(self, y: Array, aux: Array) -> Array:
        return np.zeros(y.shape)

    def shares(self, y: Array) -> Array:
        return self._indicators(y)

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        shares = average if average.all() else (average * mass + 0.5) / (mass + len(average) / 2)
        cutpoints = self.link(np.cumsum(shares)[:-1])
        return np.asarray(-cutpoints.mean()), np.log(np.diff(cutpoints))

    def root_dispersion_scale(self, mean: Array, variance: Array) -> float:
        return 5.0

    def expectation(self, eta: Array, aux: Array) -> Array:
        cutpoints, eta = self._cutpoints(aux)[..., None], eta[..., None, :]
        if self.link == LOGIT:
            odds = np.exp(-cutpoints) * np.exp(eta)
            chances = np.exp(self._log_gap_terms(aux))[..., None] * np.ones_like(eta)
            chances[..., :-1, :] /= 1 + odds
            chances[..., 1:, :] /= 1 + 1 / odds
            return chances
        # Each cumulative probability is split into 0 or 1 and a tail, so that small differences keep their digits.
        edges = cutpoints - eta
        right = edges > 0
        if self.link.symmetric:
            tails = np.copysign(self.link.mean(-np.abs(edges)), 0.5 - right)
        else:
            tails = np.where(right, -np.exp(self.link.log_complement(edges)), self.link.mean(edges))
        return np.diff(right, axis=-2, prepend=0, append=1) + np.diff(tails, axis=-2, prepend=0, append=0)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        _, upper = self._edges(np.maximum(observed.y, 0), eta, aux)
        return np.where(observed.y < 0, 0.0, self.link.mean(upper))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return draw_classes(rng, self.expectation(eta, aux))

    def _pymc_cutpoints(self, pm: Any, gaps: Any) -> Any:
        return pm.math.dot(pm.math.flatten(gaps), self._gaps_to_cutpoints) if self.aux_size else pm.math.zeros(1)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        cutpoints = self._pymc_cutpoints(pm, own.get("gaps"))
        if self.link.symmetric:
            distribution = pm.OrderedLogistic if self.link == LOGIT else pm.OrderedProbit
            return distribution, {"eta": eta, "cutpoints": cutpoints, "compute_p": False}
        # Reaching a class, times stopping there: a difference of cumulative probabilities would lose the upper tail.
        rates = pm.math.exp(pm.math.minimum(cutpoints - eta[:, None], 700))
        passed = pm.math.concatenate([pm.math.zeros_like(rates[:, :1]), rates], axis=1)
        stops = pm.math.concatenate([-pm.math.expm1(passed[:, :-1] - rates), pm.math.ones_like(rates[:, :1])], axis=1)
        return pm.Categorical, {"p": pm.math.exp(-passed) * stops}
