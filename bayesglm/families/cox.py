"""Proportional hazards: h(t) = exp(η)·h₀(t), where log h₀ is a natural cubic spline in log t.

The spline is evaluated on a fine grid and held level between its points, and beyond the first and last knots. So the
cumulative hazard, its inverse and the mean have closed forms, and the log likelihood is concave. Inside, log h₀
averages zero and η keeps an intercept, as in the ordinal family. aux holds the rises from knot to knot.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.families.base import Family
from bayesglm.families.links import CLOGLOG, LOG
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter
from bayesglm.numerics import Array, scaled
from bayesglm.priors.distributions import LogNormal

MIN_KNOTS, MAX_KNOTS = 2, 8
STEPS = 12
"""Of the grid, between one knot and the next."""


@dataclass(frozen=True, repr=False)
class Cox(Family):
    """Times to an event. The formula gives the log hazard ratio, over a smooth baseline hazard.

    Parameters
    ----------
    knots
        Times above zero, in rising order. By default they are quantiles of the distinct event times.
    origin
        The time before which there is no hazard. With the default knots it is the earliest entry, since no row says
        anything of the time before that.

    Examples
    --------
    >>> data = bg.datasets.relapses()
    >>> fit = bg.fit("Surv(months, relapsed) ~ treatment", data, bg.families.Cox(knots=[3, 12, 30]), method="mle")
    >>> list(fit.coef.index)
    ['treatment[T.placebo]']
    """

    knots: tuple[float, ...] = ()
    origin: float = 0.0

    name = "cox"
    support = "positive"
    links = (LOG,)
    parameters = (Parameter("baseline_ratios", prior=LogNormal(0, 2.5), takes_formula=False, may_vanish=False),)
    absorbs_intercept = True
    absorbed_in = "log_baseline"
    min_log_tail = -np.inf
    mean_is_location = False

    def __post_init__(self) -> None:
        knots = np.asarray(self.knots)
        valid = knots.ndim == 1 and knots.dtype.kind in "fiu" and len(knots) != 1 and np.isfinite(knots).all()
        if not valid or not (np.diff(knots, prepend=0) > 0).all():
            raise BayesGLMError(f"knots must be two or more times above zero, in rising order, not {self.knots!r}.")
        if not isinstance(self.origin, Real) or not 0 <= self.origin < knots.astype(float).min(initial=np.inf):
            raise BayesGLMError(f"origin must be a time from zero up to the first knot, not {self.origin!r}.")
        object.__setattr__(self, "knots", tuple(knots.astype(float).tolist()))

    def with_levels(self, levels: tuple[Any, ...], response: str) -> Self:
        if not self.knots:
            raise BayesGLMError(
                f"The cox family needs a response such as Surv({response}, event), or Surv({response}) if no time is "
                "censored."
            )
        return super().with_levels(levels, response)

    def with_events(self, response: str, times: Array, entry: float, *, truncated: bool) -> Self:
        if truncated:
            raise BayesGLMError("The cox family takes no truncated(). For late entry, write Surv(start, stop, event).")
        if self.knots:
            return self
        if len(times := times[times > 0]) < MIN_KNOTS:
            raise BayesGLMError(
                f"The events of '{response}' need at least two distinct times above zero to give a baseline hazard. "
                "Use family='exponential'."
            )
        count = int(np.clip(np.round(len(times) ** (1 / 3)), MIN_KNOTS, MAX_KNOTS))
        return replace(self, knots=tuple(np.quantile(times, np.linspace(0, 1, count))), origin=max(entry, self.origin))

    @property
    def settings(self) -> dict[str, Any]:
        return {"knots": list(self.knots), "origin": self.origin}

    @property
    def facts(self) -> dict[str, str]:
        knots = ", ".join(f"{knot:.4g}" for knot in self.knots)
        return {"Baseline": f"log_baseline is the log hazard with every column at zero, at the times {knots}"}

    @property
    def aux_size(self) -> int:
        return len(self.knots) - 1

    @property
    def aux_parameters(self) -> tuple[Parameter, ...]:
        return self.parameters * self.aux_size

    def row_parameters(self, eta: Array, aux: Array) -> dict[str, Array]:
        return {}

    @cached_property
    def starts(self) -> Array:
        """Of the grid's pieces. The last has no end."""
        places = np.arange(STEPS * self.aux_size + 1) / STEPS
        inner = np.exp(np.interp(places, np.arange(len(self.knots)), np.log(self.knots)))
        inner[::STEPS] = self.knots
        return np.append(self.origin, inner)

    @cached_property
    def _at_knots(self) -> Array:
        """(aux, knots). Across a wide gap in log t the hazard may change more, so aux is in units that grow with it."""
        rises = (
            np.triu(np.ones((self.aux_size, len(self.knots))), 1) * np.hypot(1, np.diff(np.log(self.knots)))[:, None]
        )
        return rises - rises.mean(axis=1, keepdims=True)

    @cached_property
    def basis(self) -> Array:
        """(aux, pieces): aux times this is log h₀."""
        from scipy.interpolate import CubicSpline

        logs = np.log(self.starts[1:])
        middles = np.concatenate([logs[:1], (logs[1:] + logs[:-1]) / 2, logs[-1:]])
        return CubicSpline(np.log(self.knots), self._at_knots, axis=1, bc_type="natural")(middles)

    def own_parameters(self, own: Any, intercept: Any) -> dict[str, Any]:
        logs = np.log(own) if isinstance(own, np.ndarray) else own.log()
        values = (intercept + (logs * shares).sum(axis=-1) for shares in self._at_knots.T)
        return {f"{self.absorbed_in}[{k}]": value for k, value in enumerate(values, 1)}

    def locate(self, t: Array) -> tuple[Array, Array]:
        """The piece that each time is in, and how far into it."""
        t = np.maximum(t, self.origin)
        pieces = np.maximum(np.searchsorted(self.starts, t) - 1, 0)
        return pieces, t - self.starts[pieces]

    def _accumulated(self, hazards: Array) -> Array:
        """At the start of each piece."""
        sums = np.zeros(hazards.shape)
        np.cumsum(hazards[..., :-1] * np.diff(self.starts), axis=-1, out=sums[..., 1:])
        return sums

    def _integral(self, hazards: Array, pieces: Array, within: Array) -> Array:
        return self._accumulated(hazards).take(pieces, axis=-1) + hazards.take(pieces, axis=-1) * within

    def _cumulative(self, t: Array, eta: Array, aux: Array) -> Array:
        return np.exp(eta) * self._integral(np.exp(aux @ self.basis), *self.locate(t))

    def _cumulative_slopes(self, t: Array, eta: Array, aux: Array) -> list[Array]:
        hazards, risk, place = np.exp(aux @ self.basis), np.exp(eta), self.locate(t)
        return [risk * self._integral(hazards * column, *place) for column in (1, *self.basis)]

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        log_hazard = eta + (aux @ self.basis).take(self.locate(observed.y)[0], axis=-1)
        if self.origin:
            log_hazard = np.where(observed.y > self.origin, log_hazard, -np.inf)
        return scaled(log_hazard - self._cumulative(observed.y, eta, aux), observed.weights)

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return scaled(1 - self._cumulative(observed.y, eta, aux), observed.weights)

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        pairs = zip(
            (1, *self.basis[:, self.locate(observed.y)[0]]), self._cumulative_slopes(observed.y, eta, aux), strict=True
        )
        return [scaled(own - total, observed.weights) for own, total in pairs]

    def hazard_scores(
        self, t: Array, events: Array, risks: Array, eta: Array, aux: Array
    ) -> tuple[Array, Array] | None:
        """Rows are summed within each piece first, so that no array has a row's slope in each entry of aux."""
        hazards, risks, (pieces, within) = np.exp(aux @ self.basis), risks * np.exp(eta), self.locate(t)

        def by_piece(values: Array) -> Array:
            sums = [np.bincount(pieces, each, len(self.starts)) for each in values.reshape(-1, len(t))]
            return np.reshape(sums, (*values.shape[:-1], -1))

        exposure, passing = by_piece(risks * within), by_piece(risks)[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        exposure[..., :-1] += passing * np.diff(self.starts)
        of_aux = (by_piece(events) - exposure * hazards) @ self.basis.T
        return events - risks * self._integral(hazards, pieces, within), of_aux

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        return scaled(np.ones_like(eta) if expected else self._cumulative(observed.y, eta, aux), observed.mass)

    def log_tail(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> Array:
        cumulative = self._cumulative(observed.y, eta, aux)
        return -cumulative if upper else CLOGLOG.log_mean(np.log(cumulative))

    def tail_slopes(self, observed: Observations, eta: Array, aux: Array, *, upper: bool) -> list[Array] | None:
        slopes = self._cumulative_slopes(observed.y, eta, aux)
        factor = -1 if upper else 1 / np.expm1(slopes[0])
        return [factor * slope for slope in slopes]

    def log_relative_hazard(self, eta: Array, aux: Array) -> Array | None:
        return eta

    def saturating(self, y: Array, aux: Array) -> Array:
        return -np.log(self._cumulative(y, np.zeros(1), aux))

    def start(self, average: Array, mass: float) -> tuple[Array, Array]:
        return -np.log(average - self.origin), np.zeros(self.aux_size)

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return -np.expm1(-self._cumulative(observed.y, eta, aux))

    def expectation(self, eta: Array, aux: Array) -> Array:
        """Each piece adds its chance of holding the event, over its hazard. This sums those by parts."""
        hazards, risk = np.exp(aux @ self.basis), np.exp(eta)
        sums, steps = self._accumulated(hazards), np.diff(1 / hazards, axis=-1)
        total, work = np.zeros(np.broadcast_shapes(eta.shape, sums[..., :1].shape)), None
        for k in range(steps.shape[-1]):
            work = np.multiply(risk, -sums[..., k + 1, None], out=work)
            total += np.multiply(np.exp(work, out=work), steps[..., k, None], out=work)
        return self.origin + (total + 1 / hazards[..., :1]) / risk

    def variance_at(self, eta: Array, aux: Array) -> Array:
        hazards, risk = np.exp(aux @ self.basis), np.exp(eta)
        sums, squares = self._accumulated(hazards), np.full(1, self.origin**2)
        for k, (start, width) in enumerate(zip(self.starts, np.diff(self.starts, append=np.inf), strict=True)):
            rate = risk * hazards[..., k, None]
            inside = start * -np.expm1(-rate * width) + special.gammainc(2, rate * width) / rate
            squares = squares + 2 * np.exp(-risk * sums[..., k, None]) * inside / rate
        return squares - self.expectation(eta, aux) ** 2

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        hazards, level = np.exp(aux @ self.basis), rng.standard_exponential(eta.shape) * np.exp(-eta)
        sums, found = self._accumulated(hazards), np.full(eta.shape, float(self.origin))
        for k, width in enumerate(np.diff(self.starts, append=np.inf)):
            found += np.clip((level - sums[..., k, None]) / hazards[..., k, None], 0, width)
        return found

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        from bayesglm.families.piecewise import PiecewiseExponential

        rises = pm.math.log(pm.math.flatten(own[self.parameters[0].name]))
        # As one row, which every observation shares.
        return PiecewiseExponential(self.starts), {"eta": eta, "log_hazards": pm.math.dot(rises, self.basis)[None]}

    def symbolic_log_tail(self, pm: Any, distribution: Any, given: dict[str, Any], y: Array, *, upper: bool) -> Any:
        cumulative = distribution.cumulative(y, **given)
        return -cumulative if upper else pm.logcdf(pm.Exponential.dist(1.0), cumulative)
