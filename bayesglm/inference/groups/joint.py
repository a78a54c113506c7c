"""The joint density of a multilevel model.

u is the fixed part of an ordinary posterior's x with each group term's effects as further sparse columns.
h is the free aux, then each term's variance parameters.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, Membership, StoredRows
from bayesglm.inference.groups.variances import STRONGEST, Variances, inverse_triangle
from bayesglm.inference.problem import Problem
from bayesglm.model.density import possible
from bayesglm.model.kernel import QuadraticKernel, RowKernel, shaped
from bayesglm.model.model import GroupParameters, Parameters
from bayesglm.numerics import Array, scaled

DENSE_CELLS = 2**14
"""Up to this size, a dense matrix is faster than a sparse one."""
FARTHEST = 30.0
"""How far a log sd or aux may lie from its starting value: a factor of 10¹³."""


@dataclass(frozen=True)
class Hyper:
    """What a batch of h decides."""

    aux: Array
    """The free ones."""
    precision: Array
    """1/φ."""
    whiteners: list[Array]
    """For each term, the inverse of its covariance's Cholesky factor."""
    density: Array
    """The variance parameters' log prior, with the normalising constants of the effects' densities."""


class Joint:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.family, self.prior = problem, problem.family, problem.posterior.prior
        block, groups, priors = problem.design.rows.whole(), problem.design.schema.groups, problem.model.priors
        assert priors is not None
        self.free_aux, extra, predictors = self.prior.free_aux, self.prior.extra, len(problem.baseline.intercept)
        parts = [_indicators(members, len(group.levels)) for members, group in zip(block.groups, groups, strict=True)]
        fixed = len(problem.start) // predictors
        ends = np.cumsum([fixed, *(part.shape[1] for part in parts)])
        places = extra + np.arange(predictors * ends[-1]).reshape(predictors, -1)
        self.fixed, self.size = np.concatenate([np.arange(extra), places[:, :fixed].ravel()]), extra + places.size
        self.terms: list[Variances] = []
        start = list(np.log([problem.baseline.dispersion / 2]) if self.family.dispersed else problem.baseline.aux)[
            : self.free_aux
        ]
        for k, (group, members) in enumerate(zip(groups, block.groups, strict=True)):
            sds = np.tile(
                0.5 * problem.baseline.unit / np.sqrt(np.maximum((members.columns**2).mean(axis=1), 1e-300)), predictors
            )
            own = slice(len(start), len(start) + Variances.count(len(sds), group.correlated))
            effects = places[:, ends[k] : ends[k + 1]].reshape(len(sds), -1)
            self.terms.append(Variances(effects, own, priors.groups[k], group.correlated))
            start += [*np.log(sds), *np.zeros(own.stop - own.start - len(sds))]
        self.start = np.array(start)
        self.reach = np.full(len(start), FARTHEST)
        for term in self.terms:
            self.reach[term.own][len(term.priors) :] = STRONGEST
        matrix = Matrix(
            block.X.dense, sparse.hstack([*([] if block.X.wide is None else [block.X.wide]), *parts], format="csr")
        )
        self.block, self.members = Block(matrix, block.observed, block.offset), block.groups
        small = len(block) * ends[-1] <= DENSE_CELLS
        rows = StoredRows(replace(self.block, X=Matrix(matrix.to_dense())) if small else self.block)
        self.likelihood = replace(
            problem.likelihood, kernel=RowKernel(self.family, rows, len(matrix.dense) + 40 * len(parts))
        )
        if self.family.quadratic:
            self.likelihood = replace(self.likelihood, kernel=self.expansion(self.origin()[None], self.start))
        self.rough = replace(self.likelihood, kernel=self.likelihood.kernel.rough())

    @property
    def exact(self) -> bool:
        """Whether u is Gaussian given h."""
        return self.family.quadratic and self.prior.gaussian

    def origin(self) -> Array:
        u, kernel = np.zeros(self.size), self.problem.kernel
        fitted = isinstance(kernel, QuadraticKernel) and not self.problem.geometry.defect
        u[self.fixed[self.prior.extra :]] = getattr(kernel, "centre") if fitted else self.problem.start  # noqa: B009
        return u

    def hyper(self, h: Array) -> Hyper:
        within = np.clip(h, self.start - self.reach, self.start + self.reach)
        density, whiteners = np.where((within == h).all(axis=1), 0.0, -np.inf), []
        for term in self.terms:
            cholesky, prior = term.factor(within)
            whiteners.append(inverse_triangle(cholesky))
            density += prior - term.places.shape[1] * np.log(np.diagonal(cholesky, axis1=1, axis2=2)).sum(axis=1)
        aux = within[:, : self.free_aux]
        return Hyper(aux, 1 / self.family.dispersion(self.likelihood.split(aux)[1])[:, 0], whiteners, density)

    def value(self, u: Array, hyper: Hyper) -> Array:
        coef, aux = u[:, self.prior.extra :], self.likelihood.split(hyper.aux)[1]
        return possible(self.likelihood.kernel.value(coef, aux) * hyper.precision + self.without_kernel(u, hyper))

    def without_kernel(self, u: Array, hyper: Hyper) -> Array:
        total = self.likelihood.with_normaliser(hyper.density, hyper.aux)
        total += self.prior.value(np.hstack([u[:, self.fixed], hyper.aux]))
        for term, whitener in zip(self.terms, hyper.whiteners, strict=True):
            standard = times(whitener, u[:, term.places])
            total -= np.einsum("bij,bij->b", standard, standard) / 2
        return total

    def gradient(self, u: Array, hyper: Hyper) -> Array:
        """In u, and only precise enough to steer by."""
        extra, total = self.prior.extra, np.zeros_like(u)
        total[:, extra:] = self.rough.gradient(np.hstack([u[:, extra:], hyper.aux]), False)[1][:, : self.size - extra]
        total[:, self.fixed] += self.prior.gradient(np.hstack([u[:, self.fixed], hyper.aux]))[:, : len(self.fixed)]
        for term, whitener in zip(self.terms, hyper.whiteners, strict=True):
            total[:, term.places] -= times(whitener.mT @ whitener, u[:, term.places])
        return total

    def expansion(self, u: Array, h: Array) -> QuadraticKernel:
        """A quadratic with the kernel's average slope and curvature over a batch of u, at their mean."""
        if isinstance(self.likelihood.kernel, QuadraticKernel):
            return self.likelihood.kernel
        block, family, coef = self.block, self.family, u[:, self.prior.extra :]
        observed, aux = block.observed, self.likelihood.split(h[: self.free_aux])[1]
        etas = block.predictor(shaped(family, coef))
        score = scaled(family.score(observed.y, etas, aux).mean(axis=0), observed.mass)
        weights = np.mean([family.information(observed.y, eta, aux, expected=True) for eta in etas], axis=0)
        weights = scaled(weights if weights.ndim == 3 else weights[None, None], observed.mass)
        information: Any = sparse.block_array(
            [[block.X.sparse_gram(each) for each in row] for row in weights], format="csr"
        )
        information = information.toarray() if self.size**2 <= 4 * DENSE_CELLS else information
        height = float(family.kernel_sum(observed, etas.mean(axis=0), aux))
        return QuadraticKernel(coef.mean(axis=0), height, block.X.transpose_times(score).ravel(), information)

    def parameters(self, h: Array, u: Array) -> Parameters:
        groups = [GroupParameters(term.factor(h)[0], u[:, term.places.T]) for term in self.terms]
        return replace(
            self.problem.parameters(np.hstack([u[:, self.fixed], h[:, : self.free_aux]])), groups=tuple(groups)
        )

    def side_by_side(self, x: Array) -> Parameters:
        """From h, then u."""
        return self.parameters(*np.hsplit(x, [len(self.start)]))


def times(matrices: Array, effects: Array) -> Array:
    """(batch, m, m) by (batch, m, levels)."""
    return matrices * effects if matrices.shape[1] == 1 else matrices @ effects


def _indicators(members: Membership, levels: int) -> sparse.csr_array:
    width, rows = members.columns.shape
    places = members.codes[:, None] + levels * np.arange(width)
    return sparse.csr_array(
        (members.columns.T.ravel(), places.ravel(), width * np.arange(rows + 1)), (rows, width * levels)
    )
