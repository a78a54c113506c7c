"""A model's rows as a function of all that its predictors are linear in: the coefficients x and the effects u.

Each row loads on a few effects. Those are held as slots: `index[s]` says which effect slot s is in each row, and
`loadings[s]` what it adds to that row's predictors.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayesglm.design.matrix import Matrix, spans_of
from bayesglm.design.rows import Block
from bayesglm.families import Family
from bayesglm.model.model import GroupParameters, Model
from bayesglm.numerics import Array
from bayesglm.terms.group import GroupTerm
from bayesglm.terms.monotone import Monotone
from bayesglm.terms.smooth import Smooths


@dataclass(frozen=True)
class Placed:
    """A term, with its places among the slots, the effects (level by level) and the variance parameters."""

    term: GroupTerm
    slots: slice
    effects: slice
    variances: slice

    def by_level(self, u: Array) -> Array:
        return u[..., self.effects].reshape(*u.shape[:-1], self.term.levels, self.term.size)


class Joint:
    links: Array = np.zeros((2, 0), np.intp)
    """Pairs of effects that are linked in their precision, though no row may have both."""
    log_normaliser = 0.0
    """Of any serial correlation."""

    def __init__(self, model: Model, block: Block, extra: int, in_x: Array, correlation: Any = None) -> None:
        """x begins with `extra` values that the likelihood ignores. `in_x` places the coefficients after them."""
        self.family: Family = model.family
        self.observed, self.rows = block.observed, len(block)
        classes = self.family.predictor_count
        self.predictors = classes + len(block.others)
        self.offset = np.zeros((self.predictors, self.rows)) + block.offsets
        matrices = [block.X] * classes + [other.X for other in block.others]
        places = spans_of([extra, *(matrix.width for matrix in matrices)])[1:]
        self.matrices: list[tuple[Matrix, slice]] = list(zip(matrices, places, strict=True))
        """For each predictor, its columns and their coefficients' places in x."""
        self.coefficients = self.matrices[-1][1].stop
        priors, count = model.priors, len(block.groups)
        sds = priors.groups if priors else [None] * count
        origins = priors.group_origins if priors and priors.group_origins else [None] * count
        terms = [
            GroupTerm.of(group, members, np.eye(self.predictors)[group.predictor :][:classes], prior, origin)
            for group, members, prior, origin in zip(model.schema.groups, block.groups, sds, origins, strict=False)
        ]
        # The most levels first, which is the order of elimination that fills in least.
        self._order = sorted(range(count), key=lambda k: (not model.schema.groups[k].serial, -terms[k].levels))
        terms = [terms[k] for k in self._order]
        self.smooths = Smooths.of(model.curves, extra + in_x)
        self.monotone = Monotone.of(model.curves, extra + in_x, self.coefficients)
        self.correlation = correlation
        others = [correlation] * bool(correlation)
        sizes = [(t.size, t.size * t.levels, t.count) for t in terms] + [(0, 0, 1)] * len(others + model.smooth_sds)
        hyperpriors, governed = priors.smooth_sds if priors else {}, np.count_nonzero(self.smooths.penalties, axis=1)
        sd_terms = map(
            GroupTerm.of_sd, model.smooth_sds, governed.tolist(), map(hyperpriors.get, model.smooth_sds), strict=True
        )
        ends = np.cumsum([(0, 0, 0), *sizes], axis=0).tolist()
        self.terms = [
            Placed(t, *map(slice, *pair, strict=True))
            for t, pair in zip([*terms, *others, *sd_terms], pairwise(ends), strict=True)
        ]
        """Those with variance parameters: the `groups`, which have effects, any `correlation`, and smooths' sds."""
        self.groups = self.terms[:count]
        entered = [model.schema.groups[k].predictor for k in self._order] + [0] * len(others)
        entered += [curve.predictor for curve in model.curves for _ in curve.sd_names]
        self.of_parameters = [p for p, predictor in zip(self.terms, entered, strict=True) if predictor >= classes]
        """The `terms` that are in a parameter's formula."""
        _, self.effects, self.variances = ends[-1]
        self.index = np.vstack(
            [np.zeros((0, self.rows), np.intp)]
            + [p.effects.start + p.term.codes * p.term.size + np.arange(p.term.size)[:, None] for p in self.groups]
        )
        self.loadings = np.vstack([np.zeros((0, self.predictors, self.rows)), *(term.loadings for term in terms)])

    def at(self, choleskys: list[Array]) -> Self:
        """Under these variance parameters, of which only a serial correlation changes it."""
        return self

    def couplings(self) -> tuple[Array, Array]:
        """What the first standardised effects' precision has beyond the identity: its diagonal, and that beside it."""
        return np.zeros(0), np.zeros(0)

    def times_prior(self, v: Array) -> Array:
        """Standardised effects times their precision."""
        return v

    @property
    def own_kernel(self) -> tuple[Any, Array] | None:
        """A compiled row kernel and its fields, where the rows' likelihood is not the family's."""
        return None

    def in_formula_order[T](self, items: list[T]) -> tuple[T, ...]:
        return tuple(items[place] for place in np.argsort(self._order))

    def in_own_order[T](self, items: tuple[T, ...]) -> list[T]:
        return [items[place] for place in self._order]

    def group_parameters(self, choleskys: list[Array], u: Array) -> tuple[GroupParameters, ...]:
        """From draws of each term's factor, and of effects that `report` has been through."""
        pairs = zip(self.groups, choleskys, strict=False)
        return self.in_formula_order([GroupParameters(p.term.reported_cholesky(c), p.by_level(u)) for p, c in pairs])

    def other_variances(self, choleskys: list[Array]) -> dict[str, Array]:
        """As `Parameters` holds them."""
        pairs = [(placed.term, each[:, 0, 0]) for placed, each in zip(self.terms, choleskys, strict=True)]
        return dict(
            (term.name, np.abs(each)) if term.sds else ("serial", each) for term, each in pairs[len(self.groups) :]
        )

    def report(self, u: Array) -> Array:
        """Changes effects, in place, to those of the formula's own columns."""
        return self.by_terms([placed.term.to_reported.T for placed in self.groups], u)

    def by_terms(self, matrices: list[Array], u: Array) -> Array:
        """Multiplies each level's effects, in place and along the last axis, by its term's matrix."""
        for placed, matrix in zip(self.groups, matrices, strict=False):
            own = u[..., placed.effects]
            if matrix.size > 1:
                own[:] = (placed.by_level(u) @ matrix).reshape(own.shape)
            else:
                own *= matrix[0, 0]
        return u

    # Predictors are shaped (..., predictors, rows).

    def fixed_part(self, x: Array) -> Array:
        return np.stack([matrix.times(x[..., places]) for matrix, places in self.matrices], axis=-2)

    def effects_part(self, loadings: Array, u: Array) -> Array:
        return np.einsum("spn,...sn->...pn", loadings, u.take(self.index, axis=-1))

    def to_coefficients(self, values: Array) -> Array:
        """The transpose of `fixed_part`."""
        found = np.zeros(self.coefficients)
        for (matrix, places), each in zip(self.matrices, values, strict=True):
            found[places] += matrix.transpose_times(each)
        return found

    def to_effects(self, loadings: Array, values: Array) -> Array:
        """The transpose of `effects_part`."""
        return np.bincount(self.index.ravel(), np.einsum("spn,pn->sn", loadings, values).ravel(), self.effects)

    def gram(self, weights: Array) -> Array:
        """The coefficients' information, from that of each row's predictors."""
        found = np.zeros((self.coefficients,) * 2)
        for a, (first, rows) in enumerate(self.matrices):
            for b, (second, columns) in enumerate(self.matrices[: a + 1]):
                part = first.gram(weights[a, b]) if first is second else first.cross(second, weights[a, b])
                found[rows, columns] += part
                found[columns, rows] += part.T if a != b else 0
        return found

    @cached_property
    def _incidence(self) -> sparse.csc_array:
        slots = len(self.index)
        parts = np.ones(self.index.size), self.index.T.ravel(), slots * np.arange(self.rows + 1)
        return sparse.csc_array(parts, (self.effects, self.rows))

    def incidence(self, loadings: Array) -> sparse.csc_array:
        """(effects, rows), from one predictor's loadings. The next call overwrites it."""
        self._incidence.data[:] = loadings.T.ravel()
        return self._incidence

    @cached_property
    def _by_rows(self) -> list[Array]:
        return [np.ascontiguousarray(matrix.dense.T) for matrix, _ in self.matrices]

    def cross(self, weighted: Array) -> Array:
        """The information between effects and coefficients, from the loadings times the rows' information."""
        found = np.zeros((self.effects, self.coefficients))
        for k, (matrix, places) in enumerate(self.matrices if self.effects else ()):
            incidence = self.incidence(weighted[:, k])
            found[:, places][:, : len(matrix.dense)] += incidence @ self._by_rows[k]
            if matrix.wide is not None:
                found[:, places][:, len(matrix.dense) :] += (incidence @ matrix.wide).toarray()
        return found

    # The family's kernel and its derivatives, times each row's mass, at unit dispersion.

    def kernel(self, eta: Array, aux: Array) -> Array:
        return self.family.weighted_kernel(self.observed, self.family.unstacked(eta), aux)

    def score(self, eta: Array, aux: Array) -> Array:
        return self.family.weighted_score(self.observed, self.family.unstacked(eta), aux).reshape(eta.shape)

    def aux_score(self, eta: Array, aux: Array) -> Array:
        return self.family.aux_score(self.observed, self.family.unstacked(eta), aux)

    def information(self, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """(predictors, predictors, rows)."""
        found = self.family.weighted_information(self.observed, self.family.unstacked(eta), aux, expected=expected)
        return found.reshape(self.predictors, self.predictors, self.rows)
