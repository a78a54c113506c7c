"""P(t|x) as arrays: the family's distribution, averaged over draws of the parameters.

Values are numbers: counts where there are trials, and a class's position among the levels. Under a constrained link
each row uses the draws that give it a valid mean.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.families import Binomial, Family, Observations
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import in_chunks, span, subset
from bayesglm.results.expansion import Expansion
from bayesglm.results.inversion import invert
from bayesglm.results.predictors import Predictors, posterior_mean
from bayesglm.results.quadrature import Grid, Nodes

RELATIVE_TOLERANCE = 1e-4
"""Of a quantile's tail probability. Rows that the nodes cannot serve so well are solved on all the draws."""
ROUNDING = 1e-6
UNRESOLVED = 2e-4
"""Beyond this error, the series is far from its sum, and its last terms understate the error."""


def average_valid(values: Array) -> Array:
    """Over the first axis, leaving out NaN."""
    mean = values.mean(axis=0)
    if np.isnan(mean).any():
        valid = ~np.isnan(values)
        return np.where(valid, values, 0).sum(axis=0) / valid.sum(axis=0)
    return mean


def draw_quantiles(values: Array, q: Array, increasing: Callable[[Array], Array] = np.asarray) -> Array:
    """As `np.nanquantile(increasing(values), q, axis=0)`, applying the function only to the draws that it picks."""
    ordered = np.moveaxis(values, 0, -1).copy(order="C")
    last = np.full((*ordered.shape[:-1], 1), len(values) - 1)
    if len(q) > 2 or np.isnan(ordered.sum(axis=-1)).any():
        ordered.sort()
        last = np.maximum(last - np.isnan(ordered).sum(axis=-1, keepdims=True), 0)
        below = (last * q).astype(np.intp)
        low, high = (np.take_along_axis(ordered, place, -1) for place in (below, np.minimum(below + 1, last)))
    else:
        below = ((len(values) - 1) * q).astype(np.intp)
        low, high = np.empty((2, *ordered.shape[:-1], len(q)))
        for k, place in enumerate(below):
            # NumPy vectorises the selection of one place along a contiguous axis, but not of several.
            ordered.partition(place)
            low[..., k], high[..., k] = ordered[..., place], ordered[..., min(place + 1, len(values) - 1) :].min(-1)
    low, high = increasing(low), increasing(high)
    return np.moveaxis(np.where(low == high, low, low + (last * q - below) * (high - low)), -1, 0)


@dataclass(frozen=True)
class Mixture:
    family: Family
    parameters: Parameters
    rows: EncodedRows

    @property
    def trials(self) -> Array | None:
        return self.rows.encoded.observed.trials

    def most(self, trials: Array | None) -> Array | float:
        """The greatest possible response. An exposure bounds a count only by being zero."""
        if trials is None:
            return self.family.greatest
        return np.where(trials > 0, np.inf, 0) if self.family.takes_exposure else trials

    @property
    def of_labels(self) -> bool:
        """Whether a value is one class."""
        return bool(self.family.levels) and self.trials is None

    def _collect(self, function: Callable[[Block, Array], Array], rows: EncodedRows | None = None) -> Array:
        return Predictors(self.parameters, self.rows if rows is None else rows).collect(function)

    def mean(self) -> Array:
        """For one trial."""
        return self._average

    @cached_property
    def _average(self) -> Array:
        return posterior_mean(self.family, self.parameters, self.rows)

    def mean_quantiles(self, q: Array) -> Array:
        """For one trial: (q, rows), or (q, classes, rows)."""
        family, aux = self.family, self.parameters.aux
        increasing = family.link.is_cdf or family.link.name in ("identity", "log")
        if increasing and not family.constrained and family.mean_is_location:
            return self._collect(lambda _, eta: draw_quantiles(family.main(eta), q, family.link.mean))
        return self._collect(lambda tile, eta: draw_quantiles(family.for_rows(tile.observed).expectation(eta, aux), q))

    def parameter(self, name: str, q: Array) -> Array:
        """One of the family's own, by row: its mean, its sd, and then its quantiles."""

        def summary(tile: Block, eta: Array) -> Array:
            values = self.family.row_parameters(eta, self.parameters.aux)[name]
            found = np.vstack([values.mean(axis=0), values.std(axis=0), draw_quantiles(values, q)])
            return found + np.zeros(len(tile))

        return self._collect(summary)

    def valid_draws(self) -> Array:
        aux = self.parameters.aux
        return self._collect(
            lambda tile, eta: np.isfinite(self.family.for_rows(tile.observed).expectation(eta, aux)).sum(axis=0)
        )

    def observations(self, rows: Observations, t: Array) -> Observations:
        """`t` as the family takes it."""
        t = self.family.from_numbers(t) if rows.trials is None else t / np.where(rows.trials > 0, rows.trials, 1)
        return replace(rows, y=t)

    def logpdf(self, t: Array) -> Array:
        """`t` is (values, rows), or (values, classes, rows), and lies in the support."""

        def log_mean(observed: Observations, eta: Array) -> Array:
            each = self.family.log_density(observed, eta, self.parameters.aux)
            top = np.nan_to_num(np.fmax.reduce(each, axis=0), neginf=0)
            return top + np.log(average_valid(np.exp(each - top)))

        return self._collect(
            lambda tile, eta: np.stack([log_mean(self.observations(tile.observed, v), eta) for v in t[..., span(tile)]])
        )

    def cdf(self, t: Array) -> Array:
        aux = self.parameters.aux
        return self._collect(
            lambda tile, eta: np.stack(
                [average_valid(self._cdfs(tile.observed, v, eta, aux)) for v in t[..., span(tile)]]
            )
        )

    def _cdfs(self, rows: Observations, t: Array, eta: Array, aux: Array) -> Array:
        return self.family.cdf(self.observations(rows, t), eta, aux)

    def quantiles(self, q: Array) -> Array:
        if self.of_labels:
            if self.family.constrained:
                below = self.cdf(np.arange(len(self.family.levels) - 1.0)[:, None] + np.zeros(self.rows.count))
            else:
                below = 1 - self._average[None] if self._average.ndim == 1 else self._average.cumsum(axis=0)[:-1]
            return np.where(np.isnan(below[0]), np.nan, (below < q[:, None, None]).sum(axis=1))
        return np.concatenate(list(in_chunks(lambda rows: self._chunk_quantiles(rows, q), self.rows)), axis=-1)

    @cached_property
    def _grid(self) -> Grid | None:
        return None if self.family.modelled else Grid.of(self.parameters.aux)

    def _chunk_quantiles(self, rows: EncodedRows, q: Array) -> Array:
        found, unsure = np.full((len(q), rows.count), np.nan), np.ones((len(q), rows.count), bool)
        if (grid := self._grid) is not None and rows.count:
            nodes = grid.nodes(self._summaries(grid, rows))
            for k, level in enumerate(q):
                found[k], unsure[k] = self._from_nodes(rows.encoded.observed, nodes, grid.aux, level)
        if len(hard := np.flatnonzero(unsure.any(axis=0))):
            starts, wanted = found[:, hard], unsure[:, hard]

            def solve(tile: Block, eta: Array) -> Array:
                solved = starts[:, span(tile)].copy()
                for k, at in enumerate(wanted[:, span(tile)]):
                    solved[k, at] = self._from_draws(tile.observed.take(at), eta[..., at], q[k], solved[k, at])
                return solved

            found[:, hard] = self._collect(solve, subset(rows, hard))
        return np.minimum(found, self.most(rows.encoded.observed.trials))

    @cached_property
    def _expansion(self) -> Expansion | None:
        return Expansion.of(self.family, self.parameters, self.rows, self.parameters.aux)

    def _summaries(self, grid: Grid, rows: EncodedRows) -> Array:
        if (expansion := self._expansion) is None:
            return self._collect(lambda _, eta: self._summary(grid, eta), rows)
        return rows.collect(expansion.summary, len(self.parameters))

    def _summary(self, grid: Grid, eta: Array) -> Array:
        """NaN for a row with any invalid draw, which a polynomial cannot follow."""
        if not self.family.constrained:
            return grid.summarise(eta)
        ends = self.family.unlimited.expectation(np.stack([eta.min(axis=0), eta.max(axis=0)]), grid.aux[:2])
        return np.where(np.isnan(ends).any(axis=0), np.nan, grid.summarise(eta))

    def _moments(self, rows: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        """The mean and variance of t, for each η."""
        family, precision = self.family.for_rows(rows), 1.0 if rows.precision is None else rows.precision
        mu, variance = (
            family.expectation(eta, aux),
            family.row_variance(rows, eta, aux) * family.dispersion(aux) / precision,
        )
        return scaled(mu, rows.trials), scaled(scaled(variance, rows.trials), rows.trials)

    def _from_nodes(self, rows: Observations, nodes: Nodes, aux: Array, q: float) -> tuple[Array, Array]:
        """The quantiles, and which of them are in doubt."""
        every = np.arange(nodes.eta.shape[1])
        error, gap = np.full((2, len(every)), np.nan)
        clear = np.ones(len(every), bool)

        def cdf(t: Array, at: Array) -> Array:
            values = self._cdfs(rows.take(at), t, nodes.eta[:, at], aux)
            below = nodes.average(values, at)
            error[at], gap[at] = nodes.error(values, at), np.abs(below - q)
            clear[at] &= gap[at] > 10 * error[at] * (1 + error[at] / UNRESOLVED) + ROUNDING
            return below

        def cdf_at_the_centre(t: Array, at: Array) -> Array:
            return self._cdfs(rows.take(at), t, centre[at], aux.mean(axis=0))

        support, centre = self.family.support, nodes.eta.mean(axis=0)
        means, variances = self._moments(rows, nodes.eta, aux)
        mean = nodes.average(means, every)
        sd = np.sqrt(nodes.average(variances + (means - mean) ** 2, every))
        # One node usually finds the right whole number, which leaves all the nodes only to confirm it.
        start = invert(cdf_at_the_centre, q, self.family, mean, sd) if self.family.discrete else None
        t = invert(cdf, q, self.family, mean, sd, start)
        # At a jump the answer is exact, so long as the error could not carry the cdf across q.
        at_jump = self.family.discrete | (((t == 0) | (t == self.family.greatest)) & (support == "nonnegative"))
        return t, ~(np.isfinite(t) & np.where(at_jump, clear, error + gap < RELATIVE_TOLERANCE * min(q, 1 - q)))

    def _from_draws(self, rows: Observations, eta: Array, q: float, start: Array) -> Array:
        aux = self.parameters.aux

        def cdf(t: Array, at: Array) -> Array:
            return average_valid(self._cdfs(rows.take(at), t, eta[..., at], aux))

        # Medians, since a few wild draws can carry a mean anywhere.
        few = slice(None, None, 1 + len(eta) // 256)
        means, variances = self._moments(rows, eta[few], aux[few])
        low, middle, high = draw_quantiles(means, np.array([0.16, 0.5, 0.84]))
        sd = np.sqrt(draw_quantiles(variances, np.array([0.5]))[0] + (high - low) ** 2 / 4)
        return invert(cdf, q, self.family, middle, sd, start)


@dataclass(frozen=True)
class _OneClass(Mixture):
    """One class's count, which is binomial."""

    classes: Family
    position: int

    _expansion = None  # its η is not linear in the coefficients

    def _collect(self, function: Callable[[Block, Array], Array], rows: EncodedRows | None = None) -> Array:
        def against_the_rest(tile: Block, eta: Array) -> Array:
            chance = self.classes.expectation(eta, self.parameters.aux)[:, self.position]
            return function(tile, special.logit(chance))

        return super()._collect(against_the_rest, rows)


def class_quantiles(counts: Mixture, q: Array) -> Array:
    """Of each class's own count, where there are several: (q, classes, rows)."""
    positions = range(len(counts.family.levels))
    each = [_OneClass(Binomial(), counts.parameters, counts.rows, counts.family, k) for k in positions]
    return np.stack([one.quantiles(q) for one in each], axis=1)
