"""Draws of the linear predictor for any rows, a few rows at a time, so that memory never grows with rows × draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import special

from bayesglm.design.matrix import Basis
from bayesglm.design.rows import TILE_CELLS, Block, FormulaRows, History, Membership, add_up
from bayesglm.errors import warn
from bayesglm.families import Family
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.results.expansion import Shortcut, mean_shortcut
from bayesglm.results.series import bridge_weights, random_paths, relative_sd

NEW_GROUP_DRAWS = 4000
"""Over which a point estimate averages the effects of a new group."""
MAX_ERROR = 1.0
"""Of a parameter's predictor, in draws about a point estimate. A larger one means a flat side, as where zi vanishes,
and normal draws would cross to the other, which the data rule out."""
MAX_OUT_OF_RANGE = 0.001
"""The share of draws that may give a row an invalid mean before its posterior mean counts as undefined."""


@dataclass(frozen=True)
class Predictors:
    parameters: Parameters
    rows: FormulaRows
    seed: int | None = None
    """As in `Predictor`."""
    sampling: Family | None = None
    """The family, if its serially correlated errors are to be drawn into η, which leaves the rows no other noise."""

    def collect(self, function: Callable[[Block, Array], Array], shortcut: Shortcut | None = None) -> Array:
        """Joins, along their last axis, the results for small blocks and their η, shaped (draws, ..., rows)."""
        predictor = Predictor(self.parameters, self.rows.basis, self.seed)
        batch = math.prod(self.parameters.coef.shape[:-1]) * (1 + len(self.rows.layout.others))
        size = max(2 * TILE_CELLS // batch, 16)

        def in_tiles(block: Block) -> Array:
            starts = range(0, max(len(block), 1), size)
            tiles = (block.take(slice(start, start + size)) for start in starts) if len(block) > size else [block]
            return np.concatenate([function(*predictor.in_series(tile, self.sampling)) for tile in tiles], axis=-1)

        return self.rows.collect(partial(shortcut, in_tiles) if shortcut else in_tiles, batch)


@dataclass(frozen=True)
class Predictor:
    """η under each draw, for blocks in one basis, whose groups may be new."""

    parameters: Parameters
    basis: Basis
    seed: int | None = None
    """For joint draws, in which each new group has its own effects, shared by its rows wherever they are.

    Without it only each row's own distribution is right: all new groups share one evenly spread set of effects, so
    their answers agree, whatever they are called.
    """

    @cached_property
    def _coef(self) -> Array:
        return self.basis.from_coef(self.parameters.coef)

    def in_series(self, block: Block, sampling: Family | None = None) -> tuple[Block, Array]:
        """With η given the rows' `history`. Correlated errors also change the weights, which gain an axis of draws."""
        if (history := block.history) is None:
            return block, self.eta(block)
        *weights, left = bridge_weights(history.timeline, self.parameters.hyper["serial"], history.gaps)
        if history.known is None:
            latent, eta = self.parameters.groups[-1], self.eta(replace(block, groups=block.groups[:-1]))
            noise = np.sqrt(left) * _evenly_spread_normals(len(left), 1, len(block.groups) - 1)
            values = latent.sd * (noise if self.seed is None else self._paths(history))
            values += add_up(
                each * latent.effects[:, places, 0] for each, places in zip(weights, history.places, strict=True)
            )
            (eta[:, 0] if block.others else eta)[:] += values
            return block, eta
        eta = self.eta(block)
        errors = self._paths(history, sampling) if sampling else 0
        for each, places in zip(weights, history.places, strict=True):
            if each.any():
                other = history.known.block(history.layout, self.basis, places)
                there = self.eta(other)
                errors = errors + each * (other.observed.y - (there[:, 0] if block.others else there)) / relative_sd(
                    other, there
                )
        (eta[:, 0] if block.others else eta)[:] += errors * relative_sd(block, eta)
        precision = scaled(np.full(left.shape, np.inf) if sampling else 1 / left, block.observed.weights)
        return replace(block, observed=replace(block.observed, weights=precision)), eta

    def _paths(self, history: History, family: Family | None = None) -> Array:
        """All the rows share one draw, whichever tile they are in."""
        if (key := id(history.path)) not in self._drawn:
            rng = np.random.default_rng([self.seed or 0, len(self.parameters.groups)])
            zeros, aux = np.zeros((len(self.parameters), history.path.shape[1])), self.parameters.aux
            if family is None:
                noise = rng.standard_normal(zeros.shape)
            else:
                noise = family.without_formulas.sample(rng, zeros, np.pad(aux, ((0, 0), (len(family.modelled), 0))))
            self._drawn[key] = random_paths(history.timeline, self.parameters.hyper["serial"], history.path, noise)
        return self._drawn[key][:, history.codes]

    @cached_property
    def _drawn(self) -> dict[int, Array]:
        return {}

    def eta(self, block: Block) -> Array:
        groups, effects = list(block.groups), self.parameters.effects
        values = list(effects)
        for term, group in enumerate(groups):
            if group.codes.max(initial=0) >= effects[term].shape[-2]:
                codes = np.minimum(group.codes, effects[term].shape[-2]) if self.seed is None else group.codes
                levels, codes = np.unique(codes, return_inverse=True)
                groups[term] = replace(group, codes=codes)
                values[term] = np.stack([self._effects_of(term, level, effects[term]) for level in levels], axis=-2)
        eta = replace(block, groups=tuple(groups)).predictor(self._coef, values)
        if (estimate := self.parameters.hyper.get("estimate")) is not None:
            changes = self._coef - self.basis.from_coef(estimate[:1])
            for k, (X, span) in enumerate(block.matrices[1:], 1):
                change = X.times(changes[:, span])
                eta[:, k] -= change * (1 - MAX_ERROR / np.sqrt(np.mean(change**2, axis=0)).clip(MAX_ERROR))
        return eta

    def entered(self, group: Membership, weights: Array) -> Array:
        """Of (sums, predictors, rows), the predictors that a group term enters."""
        return weights[:, group.predictor, None] if self.basis.others else weights

    def summed_effects(self, term: int, group: Membership, weights: Array) -> Array:
        """Sums over rows of one group term's part of η: (sums, predictors, rows) of weights give (draws, sums)."""
        known, effects = self.parameters.groups[term].effects, self.parameters.effects[term]
        by_level = sums_by_level(group, self.entered(group, weights), known.shape[1])
        total = np.tensordot(known, by_level[: known.shape[1]], 2)
        for level in np.unique(group.codes[group.codes >= known.shape[1]]):
            total += self._effects_of(term, level, effects).reshape(len(known), -1) @ by_level[level]
        return total

    def _effects_of(self, term: int, level: int, known: Array) -> Array:
        if level < known.shape[-2]:
            return known[..., level, :]
        cholesky = self.parameters.groups[term].cholesky
        shape = cholesky.shape[:2]
        if self.seed is None:
            z = _evenly_spread_normals(*shape, term)
        else:
            z = np.random.default_rng([self.seed, term, level]).standard_normal(shape)
        return np.einsum("dij,dj->di", cholesky, z).reshape(known[..., 0, :].shape)


def sums_by_level(group: Membership, weights: Array, min_levels: int) -> Array:
    """What multiplies each effect in weighted sums of η: (sums, predictors, rows) give (levels, effects, sums)."""
    levels = max(min_levels, group.codes.max(initial=0) + 1)
    by_row = (weights[:, :, None] * group.columns).reshape(len(weights), -1, len(group.codes))
    return np.array([[np.bincount(group.codes, row, levels) for row in rows] for rows in by_row]).T


@lru_cache(maxsize=8)
def _evenly_spread_normals(draws: int, columns: int, seed: int) -> Array:
    """A Latin hypercube: each column holds the same quantiles in its own order. A single draw is zero."""
    quantiles = special.ndtri((np.arange(draws) + 0.5) / draws)
    return np.random.default_rng(seed).permuted(np.tile(quantiles[:, None], columns), axis=0)


def posterior_mean(family: Family, parameters: Parameters, rows: FormulaRows) -> Array:
    """E[y] for each row: (rows,), or (classes, rows). It is NaN where too many draws have no valid mean."""
    if family.quadratic:
        parameters = parameters if "serial" in parameters.hyper else parameters.average()
    elif len(parameters) == 1 and parameters.groups:
        known = [group.effects.shape[1] for group in parameters.groups]
        if rows.sum(lambda block: sum((g.codes >= n).sum() for g, n in zip(block.groups, known, strict=False))):
            parameters = parameters.repeated(NEW_GROUP_DRAWS)

    def mean(block: Block, eta: Array) -> Array:
        own = family.for_rows(block.observed)
        mu = own.tame_expectation(eta, parameters.aux)
        if not family.constrained:
            return np.ones(len(mu)) @ np.moveaxis(mu, 0, -2) / len(mu)
        valid = np.isfinite(mu)
        count = valid.sum(axis=0)
        means = np.where(valid, mu, 0).sum(axis=0) / count
        # Many wild draws are a long tail rather than an accident. The plain mean is NaN if any draw is invalid.
        beyond = count < (1 - MAX_OUT_OF_RANGE) * len(mu)
        return np.where(beyond, own.expectation(eta, parameters.aux).mean(axis=0), means) if beyond.any() else means

    return Predictors(parameters, rows).collect(mean, mean_shortcut(family, parameters, rows))


def series_log_likelihood(family: Family, parameters: Parameters, rows: FormulaRows) -> Array:
    """For each draw. The densities of rows given their past multiply to that of the whole series."""

    def total(tile: Block, eta: Array) -> Array:
        return family.log_density(tile.observed, eta, parameters.aux).sum(axis=-1, keepdims=True)

    return Predictors(parameters, rows).collect(total).sum(axis=-1)


def predictor_at(family: Family, point: Parameters, rows: FormulaRows, mean: Array) -> Array:
    """η at one draw, moved to give these means where the link alone decides them."""
    if family.mean_is_location and not family.modelled:
        return family.link(mean)
    eta = Predictors(point, rows).collect(lambda _, eta: eta[0])
    if family.mean_is_location:
        family.main(eta)[:] = family.link(mean)
    return eta


def warn_beyond_follow_up(family: Family, means: Array) -> None:
    if family.follow_up is not None and (count := int((means > family.follow_up).sum())):
        warn(
            f"For {count:,} of {means.size:,} rows the mean lies beyond the follow-up, which ends at "
            f"{family.follow_up:g}. It rests on the model's tail, not on the data."
            + " survival() gives medians and restricted means."
            * (family.support == "positive")
        )


def warn_of_undefined(family: Family, means: Array) -> None:
    """Or of means that the data cannot support."""
    warn_beyond_follow_up(family, means)
    if family.constrained and (count := int(np.isnan(means).sum())):
        warn(
            f"The mean is undefined, and given as NaN, for {count:,} of {means.size:,} rows: under the "
            f"{family.link.name} link, over {MAX_OUT_OF_RANGE:.1%} of the draws (or the estimate itself) put their "
            f"predictor out of range. Use predictive(new).quantile(), or refit with link='{family.free_link}'."
        )
