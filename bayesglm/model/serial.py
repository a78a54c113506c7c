"""The two forms of serial correlation as `Joint`s: a latent series, and a response's own errors."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block
from bayesglm.families import Family, Observations
from bayesglm.model.joint import Joint
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.terms.serial import Correlation, error_kernel, gap_fields


class _Serial(Joint):
    correlation: Correlation
    gaps: Array
    """Of the values that `a` is for."""

    def at(self, choleskys: list[Array]) -> Self:
        return self.moved(choleskys[len(self.groups)][0, 0])

    def moved(self, h: float) -> Self:
        found, timeline = copy(self), self.correlation.timeline
        found.a, every = timeline.over(np.array(h), self.gaps), timeline.over(np.array(h), self._distinct[0])
        found.log_normaliser = -float(self._distinct[1] @ np.log1p(-(every**2))) / 2
        return found

    def _link(self, gaps: Array) -> None:
        self.gaps, self.a = gaps, np.zeros(len(gaps))
        self._distinct = np.unique(self.correlation.gaps, return_counts=True)


class LatentSeries(_Serial):
    """Its effects come first. Standardised, their precision is the identity plus `couplings`."""

    def __init__(self, model: Model, block: Block, extra: int, in_x: Array) -> None:
        timeline, term = model.schema.timeline, model.schema.formula.serial
        assert timeline is not None and term is not None
        gaps = timeline.gaps_before(timeline.points)
        super().__init__(model, block, extra, in_x, Correlation(term.name, timeline, gaps))
        self._link(gaps)
        # Eliminating a value links the next to its groups, which are the same throughout a series.
        series, values = timeline.points.real.astype(np.intp), np.arange(len(gaps))
        parents = np.full((len(self.index) - 1, series[-1] + 1), -1)
        parents[:, series[self.index[0]]] = self.index[1:]
        later = np.vstack([np.where(np.isfinite(np.append(gaps[1:], np.inf)), values + 1, -1), parents[:, series]])
        self.links = np.array([np.broadcast_to(values, later.shape)[later >= 0], later[later >= 0]])

    def couplings(self) -> tuple[Array, Array]:
        across = -self.a[1:] / (1 - self.a[1:] ** 2)
        along = -self.a[1:] * across
        return np.append(along, 0) + np.append(0, along), across

    def times_prior(self, v: Array) -> Array:
        (along, across), found, own = self.couplings(), v.copy(), v[: len(self.a)]
        found[: len(own)] += along * own + np.append(across * own[1:], 0) + np.append(0, across * own[:-1])
        return found


class SerialErrors(_Serial):
    """A row's predictors are followed by those of the row before it, and its response is taken off its mean."""

    def __init__(self, model: Model, block: Block, extra: int, in_x: Array, moments: Array) -> None:
        timeline, term = model.schema.timeline, model.schema.formula.serial
        assert timeline is not None and term is not None
        order = np.argsort(moments)
        gaps, block = timeline.gaps_before(moments[order]), block.take(order)
        block = replace(block, offset=block.offsets[0] - block.observed.y)
        super().__init__(model, block, extra, in_x, Correlation(term.name, timeline, gaps))
        before = np.arange(len(gaps)) - np.isfinite(gaps)
        roots = np.ones(len(gaps)) if block.observed.weights is None else np.sqrt(block.observed.weights)
        self.roots, self.predictors = np.array([roots, roots[before]]), 2 * self.predictors
        self.matrices += [(matrix.take(before), places) for matrix, places in self.matrices]
        self.offset = np.vstack([self.offset, self.offset[:, before]])
        self.loadings = np.hstack([self.loadings, self.loadings[..., before]])
        self.groups = [replace(p, term=replace(p.term, loadings=self.loadings[p.slots])) for p in self.groups]
        self.terms[: len(self.groups)] = self.groups
        self._link(gaps)
        few = len(self._distinct[0]) * 4 * (self.coefficients + 1) < self.rows
        if few and self.family.quadratic and not self.groups and block.X.wide is None:
            self._compress()

    def _compress(self) -> None:
        """Pairs of rows with one gap enter only by their cross-products, so their QR triangle stands for them."""
        halves = zip(self.matrices, self.offset, self.roots, strict=True)
        pairs = np.vstack([np.vstack([matrix.dense, offset]) * root for (matrix, _), offset, root in halves])
        parts = [np.linalg.qr(pairs[:, self.gaps == gap].T, mode="r").T for gap in self._distinct[0]]
        halves_of_all = np.split(np.hstack(parts), 2)
        self.matrices = [(Matrix(half[:-1]), self.matrices[0][1]) for half in halves_of_all]
        self.offset = np.array([half[-1] for half in halves_of_all])
        self.rows, self.roots = self.offset.shape[1], np.ones(self.offset.shape)
        self.index, self.loadings = self.index[:, : self.rows], self.loadings[..., : self.rows]
        self._link(np.repeat(self._distinct[0], [part.shape[1] for part in parts]))

    @property
    def own_kernel(self) -> tuple[Any, Array]:
        return error_kernel, np.vstack([np.ones(self.rows), gap_fields(self.gaps), self.roots])

    def _innovations(self, eta: Array) -> tuple[Array, Array]:
        """Standardised, and their slopes in each predictor."""
        halves = eta.reshape(2, -1, self.rows)
        factors = self.roots * np.array([np.ones(self.rows), -self.a]) / np.sqrt(1 - self.a**2)
        if halves.shape[1] == 1:
            return (factors * eta).sum(axis=0), factors
        factors = factors * np.exp(-halves[:, 1])
        parts = factors * halves[:, 0]
        return parts.sum(axis=0), np.stack([factors, -parts], axis=1).reshape(eta.shape)

    def _of_innovations(self, aux: Array, modelled: bool) -> tuple[Family, Observations, Array]:
        """They are the errors of the family itself, at a sigma of 1 if that has a formula."""
        return self.family.without_formulas, Observations(np.zeros(self.rows)), np.append([0.0] * modelled, aux)

    def kernel(self, eta: Array, aux: Array) -> Array:
        family, zeros, aux = self._of_innovations(aux, modelled := len(eta) > 2)
        if self.family.dispersed:
            return family.weighted_kernel(zeros, self._innovations(eta)[0], aux)
        return family.log_density(zeros, self._innovations(eta)[0], aux) + np.log(self.roots[0]) - modelled * eta[1]

    def score(self, eta: Array, aux: Array) -> Array:
        (family, zeros, aux), (innovations, slopes) = self._of_innovations(aux, len(eta) > 2), self._innovations(eta)
        return family.weighted_score(zeros, innovations, aux) * slopes - np.eye(len(eta))[1, :, None] * (len(eta) > 2)

    def information(self, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        (family, zeros, aux), (innovations, slopes) = self._of_innovations(aux, len(eta) > 2), self._innovations(eta)
        found = slopes[:, None] * slopes * family.weighted_information(zeros, innovations, aux, expected=expected)
        for mean in (0, 2) if len(eta) > 2 and not expected else ():
            found[mean + 1, mean : mean + 2] += family.weighted_score(zeros, innovations, aux) * slopes[mean : mean + 2]
            found[mean, mean + 1] = found[mean + 1, mean]
        return found
