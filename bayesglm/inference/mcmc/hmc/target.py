"""A problem's posterior, laid out as the compiled density takes it."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.compilation import address_of
from bayesglm.families.compiled import row_fields, row_kernel
from bayesglm.inference.mcmc.hmc import priors
from bayesglm.inference.mcmc.hmc.density import Target, Work
from bayesglm.inference.mcmc.hmc.likelihood import Quadratic, Tiles, add_tiles
from bayesglm.inference.mcmc.hmc.transport import Factored, Terms
from bayesglm.inference.mcmc.hmc.weights import WeightsMap
from bayesglm.inference.optimize.marginal.laplace import Point
from bayesglm.inference.problem import Problem
from bayesglm.model.joint import Joint
from bayesglm.model.kernel import QuadraticKernel, inner_aux
from bayesglm.model.normaliser import NODES
from bayesglm.model.pattern import Columns, Pattern
from bayesglm.model.prior_density import PriorDensity
from bayesglm.numerics import Array, scaled
from bayesglm.priors.compiled import encoded
from bayesglm.priors.distributions import StudentT
from bayesglm.terms.serial import NO_LINKS, Links

TILE_ROWS = 256
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)


class Compiled:
    """`expansion` is a part of the kernel that needs no rows, and `middle` a valid point near the posterior's."""

    def __init__(
        self,
        problem: Problem,
        joint: Joint,
        pattern: Pattern,
        expansion: QuadraticKernel | None,
        middle: Point,
        weights: WeightsMap,
    ) -> None:
        w, aux = np.append(middle.x, middle.u), middle.aux
        joint = joint.at(middle.choleskys)
        self.problem, self.joint, self.pattern = problem, joint, pattern
        family, prior, free = problem.family, problem.posterior.prior, problem.likelihood.free_aux
        own = joint.own_kernel
        found = (own[0], ()) if own else row_kernel(family, joint.observed) if joint.rows else None
        self._kernel, constants = found and found[0], found[1] if found else ()
        self._aux = np.append(problem.likelihood.split(aux)[1], [*constants, 0.0])
        self._callbacks: list[Any] = []
        self._failures: list[BaseException] = []
        eta = joint.offset + joint.fixed_part(w[: joint.coefficients])
        eta += joint.effects_part(joint.loadings, w[joint.coefficients :])
        by_rows = joint.rows > 0 and (own is not None or not family.quadratic)
        if expansion:
            quadratic, height = _of_expansion(expansion, prior.extra), expansion.height
        else:
            quadratic = _of_expansion(None, 0) if by_rows else _of_rows(joint, w, eta, self._aux)
            height = 0.0 if by_rows else float(joint.kernel(eta, self._aux[: family.aux_size]).sum())
        self.target = Target(
            quadratic,
            self._tiles(by_rows),
            height,
            _blocks(prior),
            _bounded(prior, joint.coefficients),
            _learned(weights),
            _terms(joint, free),
            _links(joint, free),
            pattern.columns,
            encoded(*prior.aux_priors),
            np.array(prior.aux_powers, float),
            family.aux_size,
            bool(family.dispersed),
            problem.noisy,
            0,
        )
        if by_rows and family.dispersed and not own:
            target, work = self.for_chain(len(w) + free)
            ours = add_tiles(target.tiles, w, work.aux, family.aux_size, work.eta, 0 * w, work.aux_slopes, True)[0]
            self.target = self.target._replace(height=height + float(joint.kernel(eta, self._aux[:1]).sum()) - ours)

    def _tiles(self, by_rows: bool) -> Tiles:
        joint, rows = self.joint, self.joint.rows * by_rows
        count = -(-rows // TILE_ROWS) if self._kernel else min(rows, 1)
        length = -(-rows // (8 * count)) * 8 if self._kernel and rows else rows

        def tiled(values: Array, kind: type = float) -> Array:
            # The last row is repeated, with no mass, to fill the last tile.
            padded = values.take(np.minimum(np.arange(count * length), rows - 1), axis=-1)
            return np.array(padded.reshape(len(values), count, length).swapaxes(0, 1), kind, order="C")

        distinct = list({id(matrix): matrix for matrix, _ in joint.matrices}.values())
        firsts = dict(zip(map(id, distinct), np.cumsum([0, *(len(m.dense) for m in distinct)]), strict=False))
        runs = [(k, firsts[id(m)], places.start, len(m.dense)) for k, (m, places) in enumerate(joint.matrices)]
        slots, predictors = np.nonzero(joint.loadings.any(axis=2))
        index, loadings = [joint.coefficients + joint.index[slots]], [joint.loadings[slots, predictors]]
        for k, (matrix, places) in enumerate(joint.matrices):
            if matrix.wide is not None:
                columns, values = _padded_rows(matrix.wide)
                index, loadings = [*index, places.start + len(matrix.dense) + columns], [*loadings, values]
                predictors = np.append(predictors, [k] * len(columns))
        if own := joint.own_kernel:
            fields = tiled(own[1])
        else:
            responses = row_fields(joint.family, joint.observed)
            fields = tiled(np.vstack([scaled(np.ones(joint.rows), joint.observed.mass), responses]))
        fields[-1:, 0, length - (count * length - rows) :] = 0
        return Tiles(
            address_of(self._kernel) if self._kernel and rows else 0,
            fields,
            tiled(joint.offset),
            tiled(np.vstack([matrix.dense for matrix in distinct])),
            np.array(runs, np.int64),
            tiled(np.vstack(index), np.uint32),
            tiled(np.vstack(loadings)),
            predictors.astype(np.int64),
            *map(float, self.problem.family.limits),
        )

    def for_chain(self, size: int) -> tuple[Target, Work]:
        """With room for a point of this size, and callbacks of its own."""
        target, joint, free = self.target, self.joint, len(self.target.aux_powers)
        work = Work(
            point=np.zeros(size),
            slopes=np.zeros(size),
            top=np.zeros(size - joint.effects),
            stretched=np.zeros(joint.coefficients + free + joint.variances),
            vectors=np.zeros((9, 2 * size)),
            aux=self._aux.copy(),
            aux_slopes=np.zeros(4 * target.aux_size + 12),
            eta=np.zeros((joint.predictors + 2, target.tiles.rows.shape[2])),
            rows=np.zeros(len(target.blocks.target)),
            panel=np.full(2 + 2 * NODES, np.nan),
            factored=_factored(self.pattern.columns, len(joint.terms), target.terms),
            weights=_factored(target.learned.columns, 0, target.terms),
            correlations=np.zeros(len(target.links.counts)),
        )
        if free == 1:
            prior = self.problem.posterior.prior
            normaliser = self.problem.normaliser.with_added(prior.log_normaliser if prior.following else None)

            def load(wanted: int) -> float:
                work.panel[0], work.panel[1], series = normaliser.panel(float(work.aux[0]))
                work.panel[2:] = series[:2].ravel()
                return 0.0

            target = target._replace(normaliser=self._address(load))
        if not target.tiles.kernel:
            target = target._replace(tiles=target.tiles._replace(kernel=self._address(lambda w: self._rows(work, w))))
        return target, work

    def _rows(self, work: Work, wanted: int) -> float:
        """A kernel by the family's NumPy methods."""
        joint, eta, aux = self.joint, work.eta[: self.joint.predictors], work.aux[: self.target.aux_size]
        value = float(joint.kernel(eta, aux).sum()) if wanted else 0.0
        if inner_aux(joint.family):
            work.aux_slopes[: len(aux)] += joint.aux_score(eta, aux)
        eta[:] = joint.score(eta, aux)
        return value

    def _address(self, function: Callable[[int], float]) -> int:
        def guarded(*arguments: int) -> float:
            try:
                return function(arguments[-1])
            except BaseException as error:  # which cannot pass through compiled code
                self._failures.append(error)
                return np.nan

        self._callbacks.append(CALLBACK(guarded))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0

    def raise_failures(self) -> None:
        if self._failures:
            raise self._failures[0]


def _factored(columns: Columns, count: int, terms: Terms) -> Factored:
    entries, size = len(columns.rows) + 1, len(columns.starts) - 1
    small = np.zeros((count, 5, *terms.to_prior.shape[1:]))
    return Factored(np.zeros(entries), np.zeros(entries), np.zeros(size), np.zeros(size), small)


def _padded_rows(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """Each row's columns and values, as (the most in a row, rows)."""
    lengths = np.diff(matrix.indptr)
    columns, values = (
        np.zeros((lengths.max(initial=0), len(lengths)), np.intp),
        np.zeros((lengths.max(initial=0), len(lengths))),
    )
    rows = np.repeat(np.arange(len(lengths)), lengths)
    places = np.arange(len(rows)) - matrix.indptr[rows], rows
    columns[places], values[places] = matrix.indices, matrix.data
    return columns, values


def _of_expansion(expansion: QuadraticKernel | None, extra: int) -> Quadratic:
    parts = (
        (expansion.centre, expansion.slope, expansion.information)
        if expansion
        else (np.zeros(0), np.zeros(0), np.zeros((0, 0)))
    )
    centre, slope, border = (np.pad(part, (extra, 0)) for part in parts)
    return Quadratic(
        centre, slope, np.ascontiguousarray(border), np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0)
    )


def _of_rows(joint: Joint, w: Array, eta: Array, aux: Array) -> Quadratic:
    """A Gaussian likelihood's cross-products."""
    score, weights = joint.score(eta, aux[:1]), joint.information(eta, aux[:1])
    weighted, loadings = joint.loadings * weights[0], joint.incidence(joint.loadings[:, 0]).copy()
    inner = sparse.csr_array(joint.incidence(weighted[:, 0]) @ loadings.T)
    slope = np.append(joint.to_coefficients(score), joint.to_effects(joint.loadings, score))
    border = np.hstack([joint.gram(weights), joint.cross(weighted).T])
    columns = (joint.coefficients + inner.indices).astype(np.uint32)
    return Quadratic(w.copy(), slope, np.ascontiguousarray(border), inner.indptr.astype(np.uint32), columns, inner.data)


def _blocks(prior: PriorDensity) -> priors.Blocks:
    found = [(prior.root, prior.target, priors.NORMAL, 0.0, False)]
    found += [(each.root, each.target, priors.STUDENT, each.nu, False) for each in prior.students]
    for rows, each in prior.others:
        assert isinstance(each, StudentT)
        found += [
            (row[None] / each.sigma, np.array([each.mu / each.sigma]), priors.STUDENT, each.nu, False) for row in rows
        ]
    found += [
        (kink.map * kink.rate[:, None], kink.centre * kink.rate, priors.LAPLACE, 0.0, False) for kink in prior.kinks
    ]
    if prior.following:
        (l1, l2), rows = prior.following.rates(), prior.following.rows
        rates = ((l1, priors.LAPLACE), (np.sqrt(l2), priors.NORMAL))
        found += [(rows * rate[:, None], 0 * rate, kind, 0.0, True) for rate, kind in rates if rate.any()]
    roots, targets, kinds, nu, follows = zip(*found, strict=True)
    root = np.array(np.vstack(roots)[:, : prior.root.shape[1] - prior.free_aux], order="C")
    return priors.Blocks(
        root, np.concatenate(targets), np.cumsum(list(map(len, roots))), *map(np.array, (kinds, nu, follows))
    )


def _bounded(prior: PriorDensity, size: int) -> priors.Bounded:
    each = [term.prior for term in prior.bounded for _ in term.rows]
    rows = np.vstack([np.zeros((0, size)), *(term.rows[:, :size] for term in prior.bounded)])
    return priors.Bounded(
        np.array(rows, order="C"), encoded(*each), np.array([p.support for p in each], float).reshape(-1, 2)
    )


def _learned(weights: WeightsMap) -> priors.Learned:
    to_x, penalties = (
        np.array(each, order="C") for each in (np.linalg.inv(weights.to_theta), weights.joint.smooths.penalties)
    )
    prior, shared = weights.prior, (to_x, penalties, weights.monotone, weights.columns)
    if not prior:
        return priors.Learned(0, encoded(None)[0], 1.0, 1.0, *shared)
    kind = {"ridge": priors.RIDGE, "lasso": priors.LASSO, "horseshoe": priors.HORSESHOE}[prior.name]
    return priors.Learned(kind, encoded(prior.hyperprior)[0], float(prior.unit), float(prior.slab), *shared)


def _links(joint: Joint, free_aux: int) -> Links:
    if not joint.correlation:
        return NO_LINKS
    return joint.correlation.links(free_aux + joint.terms[len(joint.groups)].variances.start, free_aux)


def _terms(joint: Joint, free_aux: int) -> Terms:
    with_sds = [placed for placed in joint.terms if placed.term.sds]
    count, most = len(with_sds), max((placed.term.size for placed in with_sds), default=0)
    found = Terms(np.zeros((count, 5), np.int64), np.zeros((count, most, most)), np.zeros((count, most, 4)))
    for k, placed in enumerate(with_sds):
        term, size = placed.term, placed.term.size
        levels = (placed.effects.stop - placed.effects.start) // size
        found.layout[k] = placed.effects.start, levels, size, free_aux + placed.variances.start, term.count
        found.to_prior[k, :size, :size], found.priors[k, :size] = term.to_prior, term.priors
    return found
