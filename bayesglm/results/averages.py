"""Weighted averages of a quantity over rows, and contrasts between them, for every draw or by the delta method.

An average is split into its tangent at the estimate, and a remainder. The tangent takes one pass over the rows however
many draws there are, and is all that the delta method or a linear model needs. The remainder is of second order, so
where rows × draws is large a weighted sample of the rows gives it. A few pilot draws, which are computed for every
row, choose that sample and test that it is large enough.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from bayesglm.design.rows import TILE_CELLS, Block, EncodedRows, Membership, add_up
from bayesglm.design.schema import Group
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array
from bayesglm.results.cases import span
from bayesglm.results.predictors import Predictor, sums_by_level
from bayesglm.results.quantities import MeanResponse
from bayesglm.results.tables import displaced
from bayesglm.results.uncertainty import evenly
from bayesglm.runtime import Progress, in_threads

EXACT_CELLS = 2**21
"""Of rows × draws × averages, up to which every row is used."""
TOLERANCE = 0.005
"""For a draw's error, in posterior sds. The mean of 4,000 independent draws has a Monte Carlo error of 0.016."""
MIN_MARGIN = 0.25
"""In posterior sds from the end of its range, within which a draw of an average is computed from every row."""
PILOT_DRAWS = 8
MIN_SAMPLE = 16
STEP = 1e-4
"""In a parameter other than a coefficient, for the delta method."""


@dataclass(frozen=True)
class _Tangents:
    """Each row's quantity, to first order in its η."""

    rows: EncodedRows
    weights: Array
    intercept: Array
    """(outputs, rows)."""
    slope: Array
    """(outputs, predictors, rows)."""


@dataclass(frozen=True)
class Average:
    """Not yet evaluated, so that the difference of two loses no digits to what they share. Their rows must pair up."""

    tangents: tuple[_Tangents, ...]
    gradient: Array
    """(outputs, coefficients)."""
    rest: Array
    """(draws or 1, outputs): the part of the tangent that the coefficients do not give."""
    pilot: Array
    """(pilot draws, outputs, rows): each row's weighted remainder."""
    order: Callable[[], Array]
    """The rows by their first η at the estimate, so that neighbours have similar remainders. It sorts only once."""

    def __sub__(self, other: Average) -> Average:
        tangents = (*self.tangents, *(replace(each, weights=-each.weights) for each in other.tangents))
        return Average(
            tangents, self.gradient - other.gradient, self.rest - other.rest, self.pilot - other.pilot, other.order
        )


@dataclass(frozen=True)
class Averager:
    model: Model
    estimate: Estimate
    quantity: MeanResponse
    population: bool
    """Whether every group effect is integrated out."""
    max_levels: tuple[int, ...]
    """Of each group term whose effects count, new levels included."""

    @property
    def height(self) -> int:
        """Of what `evaluate` gives."""
        parameters, root = self.estimate.parameters, self.estimate.root
        effects = sum(n * group.sd.shape[1] for n, group in zip(self.max_levels, parameters.groups, strict=False))
        return len(parameters) if root is None else 1 + root.shape[1] + effects

    def average(self, rows: EncodedRows, weights: Array) -> Average:
        """The sum over the rows of weight × quantity."""
        centre, pilot = Predictor(self._centre, rows.basis), Predictor(self._pilot, rows.basis, self._draws.seed)

        def expand(block: Block) -> tuple[Array, ...]:
            eta, weight = self._eta(centre, block), weights[span(block)]
            slope = self.quantity.derivatives(self._integrated(block), eta, self._centre)
            intercept = self._values(block, eta, self._centre)[0] - (slope * eta).sum(axis=1)
            remainder = np.zeros((0, *intercept.shape))
            if len(self._pilot) and not self.quantity.linear:
                remainder = self._remainder(pilot, block, intercept, slope)
                remainder *= weight
            return block.pull_back(slope * weight), intercept, slope, remainder, eta[0, 0]

        gradients, *by_row = zip(*rows.map(expand, PILOT_DRAWS), strict=True)
        intercept, slope, remainder, position = (np.concatenate(parts, axis=-1) for parts in by_row)
        gradient = rows.basis.unordered(add_up(gradients)).reshape(len(slope), -1)
        gradient[:, :1] *= self.quantity.counts_intercept
        tangents = _Tangents(rows, weights, intercept, slope)
        return Average((tangents,), gradient, self._rest(tangents), remainder, cache(position.argsort))

    def evaluate(self, average: Average, among: int = 1) -> Array:
        """(draws, outputs). A point estimate gives its value, and then its derivative along each column of `root`
        and each standardised group effect.

        `among` is how many such averages are asked for together.
        """
        root = self.estimate.root
        values = self._tangent(average)
        if self.estimate.method == "mcmc":
            return values if self.quantity.linear else values + self._summed_remainder(average, values, among)
        if root is None:
            return np.vstack([values, np.full_like(values, np.nan)])
        above, below = np.split(average.pilot.sum(axis=-1), 2)
        gradient = np.vstack([average.gradient.T, (above - below) / (2 * STEP)])
        if not self.max_levels:
            return np.vstack([values, root[: len(gradient)].T @ gradient])
        following, own = self._effect_derivatives(average)
        return np.vstack([values, root[: len(gradient)].T @ gradient + following, *own])

    def _effect_derivatives(self, average: Average) -> tuple[Array, list[Array]]:
        """Through a point estimate's group effects: as they follow the parameters, and in their own errors."""
        groups, errors, known, new = self.estimate.parameters.groups, self.estimate.effect_errors, [], []
        assert errors is not None
        for term, (group, levels) in enumerate(zip(groups, self.max_levels, strict=True)):
            pairs = ((each.rows.encoded.groups[term], each.slope * each.weights) for each in average.tangents)
            parts = ((members, self._draws.entered(members, slope)) for members, slope in pairs)
            sums, count = add_up(sums_by_level(*part, levels) for part in parts), group.effects.shape[1]
            known.append(sums[:count].reshape(-1, sums.shape[-1]))
            new.append((group.cholesky[0].T @ sums[count:]).reshape(-1, sums.shape[-1]))
        return errors.moves.T @ np.vstack(known), [errors.along(groups, np.vstack(known)), *new]

    def level(self, average: Average, among: int = 1, beside: tuple[Average, Array] | None = None) -> Array:
        """As `evaluate`, for an average that is wanted for itself, and whose logarithm or logit may be taken.

        `beside` is another of the same rows, with its level. Their difference is then as accurate as either.
        """
        if self.estimate.method != "mcmc" or self.quantity.linear:
            return self.evaluate(average, among)
        if self._affordable(average, among):
            return self._summed(average)
        sd, values = self._tangent(average).std(axis=0), None
        if beside is not None and (self._tangent(change := average - beside[0]).std(axis=0) < sd).all():
            values = beside[1] + self.evaluate(change, among)
        if values is None or np.isnan(values).any():
            values = self.evaluate(average, among)
        # The sample's error is small beside the sd, which is no help to a draw that lies far closer than that to 0.
        margin = np.minimum(values, 1 - values) if self.quantity.is_probability else np.abs(values)
        near = np.flatnonzero((margin < MIN_MARGIN * sd).any(axis=1))
        if len(near) and any(term.has_new_levels(group) for group, term in self._memberships(average)):
            return self._summed(average)  # new levels' effects are drawn for all the draws at once
        if len(near):
            few = replace(self, estimate=replace(self.estimate, parameters=self.estimate.parameters.take(near)))
            values[near] = few._summed(average)
        return values

    def rounding(self, average: Average) -> float:
        """The error that floating point may leave in an average."""
        parts = np.abs(average.gradient) @ np.abs(self._centre.coef.ravel()) + np.abs(average.rest[0])
        return float(np.finfo(float).eps * parts.max())

    @cached_property
    def _centre(self) -> Parameters:
        return self.estimate.parameters.average()

    @cached_property
    def _pilot(self) -> Parameters:
        """A few draws; or a point estimate with each parameter after the coefficients moved up, and then down."""
        parameters, root = self.estimate.parameters, self.estimate.root
        if self.estimate.method == "mcmc":
            return evenly(parameters, PILOT_DRAWS)
        size = parameters.coef.size
        if root is None or len(root) == size:
            return parameters.take(slice(0))
        steps = STEP * np.eye(len(root) - size, len(root), size)
        return displaced(parameters, np.vstack([steps, -steps]))

    @cached_property
    def _draws(self) -> Predictor:
        """Each new level has its own draws of effects. Under a point estimate they are zero."""
        seed = 0 if self.estimate.method == "mcmc" else None
        return Predictor(self.estimate.parameters, self.model.schema.layout.plain_basis, seed)

    def _tangent(self, average: Average) -> Array:
        coef = self.estimate.parameters.coef
        return coef.reshape(len(coef), -1) @ average.gradient.T + average.rest

    def _affordable(self, average: Average, among: int) -> bool:
        """Whether to use every row. `among` counts the averages that share the allowance."""
        return average.pilot.shape[-1] * len(self.estimate.parameters) * len(average.tangents) * among <= EXACT_CELLS

    def _memberships(self, average: Average) -> Iterator[tuple[Membership, Group]]:
        return zip(average.tangents[0].rows.encoded.groups, self.model.schema.groups, strict=False)

    def _integrated(self, block: Block) -> Block:
        """With the groups that η leaves out: all of a population's, or those new to a point estimate."""
        if self.population or not block.groups:
            return block
        pairs = zip(block.groups, self.model.schema.groups, strict=True)
        if self.estimate.method != "mcmc" and any(term.has_new_levels(group) for group, term in pairs):
            return self._only(block, known=False)
        return replace(block, groups=())

    def _only(self, block: Block, *, known: bool) -> Block:
        """The other levels have no effect."""
        groups = []
        for group, term in zip(block.groups, self.model.schema.groups, strict=True):
            seen = group.codes < len(term.levels)
            groups.append(replace(group, codes=group.codes * seen, columns=group.columns * (seen == known)))
        return replace(block, groups=tuple(groups))

    def _values(self, block: Block, eta: Array, parameters: Parameters) -> Array:
        return self.quantity.values(self._integrated(block), eta, parameters)

    def _eta(self, predictor: Predictor, block: Block) -> Array:
        if self.population:
            block = replace(block, groups=())
        elif self._integrated(block).groups:
            block = self._only(block, known=True)
        eta = predictor.eta(block)
        return eta.reshape(len(eta), -1, len(block))

    def _remainder(self, predictor: Predictor, block: Block, intercept: Array, slope: Array) -> Array:
        eta = self._eta(predictor, block)
        tangent = add_up(slope[:, k] * eta[:, k, None] for k in range(eta.shape[1]))
        tangent += intercept
        return np.subtract(self._values(block, eta, predictor.parameters), tangent, out=tangent)

    def _rest(self, tangents: _Tangents) -> Array:
        encoded, slope = tangents.rows.encoded, tangents.slope * tangents.weights
        rest = (tangents.intercept @ tangents.weights)[None]
        if encoded.offset is not None:
            rest = rest + slope[:, : self.model.family.predictor_count].sum(axis=1) @ encoded.offset
        for k, layout in enumerate(tangents.rows.layout.others, 1):
            rest = rest + sum(slope[:, k] @ encoded.values[name] for name in layout.offsets)
        for term, group in enumerate(() if self.population else encoded.groups):
            rest = rest + self._draws.summed_effects(term, group, slope)
        return rest

    def _summed_remainder(self, average: Average, tangent: Array, among: int) -> Array:
        count = average.pilot.shape[-1]
        chosen, multiples = np.arange(count), np.ones(count)
        if not self._affordable(average, among) and np.isfinite(average.pilot).all():
            chosen, multiples = _sample(average.pilot, average.order(), TOLERANCE * tangent.std(axis=0))

        def remainder(each: _Tangents, block: Block, rows: Array) -> Array:
            return self._remainder(self._draws, block, each.intercept[..., rows], each.slope[..., rows])

        return self._in_tiles(average, chosen, multiples, remainder)

    def _summed(self, average: Average) -> Array:
        """From every row, with no tangent whose rounding could swamp a tiny value."""

        def values(_: _Tangents, block: Block, __: Array) -> Array:
            return self._values(block, self._eta(self._draws, block), self.estimate.parameters)

        count = average.pilot.shape[-1]
        return self._in_tiles(average, np.arange(count), np.ones(count), values)

    def _in_tiles(
        self, average: Average, chosen: Array, multiples: Array, function: Callable[[_Tangents, Block, Array], Array]
    ) -> Array:
        """The weighted sum, over some rows, of a function that gives (draws, outputs, rows)."""
        size = max(2 * TILE_CELLS // len(self.estimate.parameters), MIN_SAMPLE)

        def of_tile(start: int) -> Array:
            rows, multiple = chosen[start : start + size], multiples[start : start + size]
            return add_up(
                function(each, each.rows.encoded.block(each.rows.layout, each.rows.basis, rows), rows)
                @ (each.weights[rows] * multiple)
                for each in average.tangents
            )

        # Once a large array has been freed, glibc keeps the tiles' memory instead of mapping it anew for each.
        np.empty(32 * TILE_CELLS)
        total, starts = np.zeros(1), range(0, len(chosen), size)
        with Progress("Averaging", len(starts)) as progress:
            for part in in_threads(of_tile, starts):
                total = total + part
                progress.advance()
        return total


def _sample(pilot: Array, order: Array, tolerance: Array) -> tuple[Array, Array]:
    """Rows, and how many each stands for, whose sum is within `tolerance` of all the rows' on the pilot draws.

    The sample is systematic in this `order`, with chances that grow with the remainder, so no far row is missed.
    """
    total, squares = pilot.sum(axis=-1), np.einsum("doi,doi->oi", pilot, pilot)
    sizes = np.sqrt(np.where(tolerance > 0, tolerance**-2.0, 1) @ squares)[order]
    shares = (sizes / sizes.sum() + 1 / len(sizes)) / 2 if sizes.any() else np.full(len(sizes), 1 / len(sizes))
    count = MIN_SAMPLE
    while count < len(order):
        chances = np.minimum(count * shares, 1)
        taken = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
        rows, multiples = order[taken], 1 / chances[taken]
        if (((pilot[..., rows] @ multiples - total) ** 2).mean(axis=0) <= tolerance**2).all():
            return rows, multiples
        count *= 2
    return order, np.ones(len(order))
