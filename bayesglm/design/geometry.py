"""The predictors' cross-products, which give the default prior and reveal collinear columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.design.layout import Layout
from bayesglm.design.matrix import Basis
from bayesglm.design.rows import Block, FormulaRows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.numerics import Array, scaled

WELL_CONDITIONED = 1e-6
"""The least reciprocal condition number of the scaled cross-products at which they are used as they are."""
DEPENDENT = 1e-11
"""A column is collinear when the columns before it leave less than this share of its length."""
MAX_COEFFICIENTS = 6_000


@dataclass(frozen=True)
class Geometry:
    """In working coordinates, with rows counted by their frequency."""

    total: float
    sums: Array
    gram: Array
    defect: str | None
    """Why the unpenalised columns do not have full rank, if they do not."""
    others: tuple[Geometry, ...] = ()
    """Those of the parameters' formulas."""

    @cached_property
    def whole_gram(self) -> Array:
        """Of every formula's coefficients, as if their rows were apart."""
        return linalg.block_diag(self.gram, *(other.gram for other in self.others)) if self.others else self.gram

    def unpenalised(self, layout: Layout, basis: Basis) -> Geometry:
        """As in `Schema`."""
        kept = basis.order < layout.plain
        others = tuple(map(Geometry.unpenalised, self.others, layout.others, basis.others, strict=True))
        return replace(self, sums=self.sums[kept], gram=self.gram[np.ix_(kept, kept)], others=others)

    def require_full_rank(self) -> None:
        if self.defect:
            raise BayesGLMError(
                f"{self.defect} Leave some out, or use a prior that does not need them to be distinct: "
                "Ridge(), Lasso() or Horseshoe(), with method='mcmc'. The first two also suit method='map'."
            )


def conditioned(design: Design) -> tuple[Design, Geometry]:
    design, geometry = _conditioned(design)
    return design, replace(geometry, others=tuple(measure(part.rows) for part in design.parts.values()))


def with_whitened_parameters(design: Design) -> Design:
    """The parameters' formulas take no penalty, so they need full rank. Whitened, a step in them is like one in aux."""
    for name in (name for name, part in design.schema.parts.items() if not part.layout.names):
        raise BayesGLMError(f"The formula for {name} has only group terms. Keep the intercept, or add a term.")
    found = {name: _conditioned(part, always=True) for name, part in design.parts.items()}
    for name, (_, geometry) in found.items():
        if geometry.defect:
            raise BayesGLMError(f"In the formula for {name}: {geometry.defect} Leave some out.")
    basis = replace(design.rows.basis, others=tuple(part.rows.basis for part, _ in found.values()))
    return replace(design, rows=design.rows.rebased(basis)) if found else design


def _conditioned(design: Design, *, always: bool = False) -> tuple[Design, Geometry]:
    """The design in coordinates where Cholesky factors are accurate, which takes a QR pass only for hard cases."""
    rows, names = design.rows, design.schema.layout.names
    if len(names) * design.family.predictor_count > MAX_COEFFICIENTS:
        raise BayesGLMError(
            f"{widest(design)} Beyond {MAX_COEFFICIENTS:,} coefficients, only a penalty with method='map', "
            "or path(), can fit the model."
        )
    if design.schema.layout.curves:
        plain, geometry = _conditioned(design.unpenalised, always=always)
        rows = rows.rebased(plain.rows.basis.within(rows.basis))
        return replace(design, rows=rows), replace(measure(rows), defect=geometry.defect)
    geometry = measure(rows)
    if len(names) > rows.count:
        return design, replace(geometry, defect=f"{widest(design)} That is more than the rows used ({rows.count:,}).")
    dense = len(rows.basis.shift)
    lengths = np.sqrt(np.diag(geometry.gram)[:dense] + rows.basis.shift**2 * geometry.total)
    if dense and (always or not _well_conditioned(geometry.gram[:dense, :dense], lengths)):
        triangle = _triangle(np.hstack(list(rows.map(lambda block: _triangle(_rooted(block)).T))))
        left = np.abs(np.diag(triangle))
        if (dependent := left <= DEPENDENT * lengths).any():
            return design, replace(geometry, defect=_describe(rows, triangle, int(dependent.argmax())))
        rows = rows.rebased(rows.basis.with_triangle(triangle / np.sign(triangle[0, 0]) / np.sqrt(geometry.total)))
        design, geometry = replace(design, rows=rows), measure(rows)
    if dense < len(names):
        triangle, failed = linalg.lapack.dpotrf(geometry.gram)
        dependent = np.diag(triangle) ** 2 <= 1e-10 * np.diag(geometry.gram)
        dependent[failed - 1] |= failed > 0
        if dependent.any():
            column = int(dependent.argmax())
            leading = linalg.cholesky(geometry.gram[:column, :column])
            last = linalg.solve_triangular(leading, geometry.gram[:column, column], trans="T")
            geometry = replace(geometry, defect=_describe(rows, np.column_stack([leading, last]), column))
    return design, geometry


def widest(design: Design) -> str:
    terms, counts = np.unique(design.schema.layout.terms, return_counts=True)
    culprit = (
        f", {counts.max():,} of them from '{terms[counts.argmax()]}'"
        if counts.max() > max(1, counts.sum() / 20)
        else ""
    )
    return f"The formula makes {counts.sum():,} columns{culprit}."


def measure(rows: FormulaRows) -> Geometry:
    def moments(block: Block) -> tuple[float, Array, Array]:
        counts = scaled(np.ones(len(block)), block.observed.frequency)
        return float(counts.sum()), block.X.transpose_times(counts), block.X.gram(block.observed.frequency)

    total, sums, gram = rows.sum(moments)
    return Geometry(total, sums, gram, defect=None)


def _well_conditioned(gram: Array, lengths: Array) -> bool:
    scale = np.sqrt(np.diag(gram))
    if not (scale > 1e3 * DEPENDENT * lengths).all():
        return False
    correlation = gram / np.outer(scale, scale)
    triangle, failed = linalg.lapack.dpotrf(correlation)
    return not failed and linalg.lapack.dpocon(triangle, np.abs(correlation).sum(axis=0).max())[0] > WELL_CONDITIONED


def _rooted(block: Block) -> Array:
    frequency = block.observed.frequency
    return scaled(block.X.dense, None if frequency is None else np.sqrt(frequency))


def _triangle(columns: Array) -> Array:
    return np.linalg.qr(columns.T, mode="r")


def _describe(rows: FormulaRows, triangle: Array, column: int) -> str:
    """Names a dependent column, and the earlier ones that it is a combination of."""
    names = [rows.layout.names[place] for place in rows.basis.order]
    weights = linalg.solve_triangular(triangle[:column, :column], triangle[:column, column]) if column else np.zeros(0)
    shares = np.abs(weights) * np.linalg.norm(triangle[:column, :column], axis=0)
    others = [names[k] for k in np.flatnonzero(shares > 1e-6 * shares.max(initial=0)) if names[k] != "Intercept"]
    if not others:
        reason = " (no row has that combination of levels)" if ":" in names[column] and not shares.any() else ""
        return f"The column '{names[column]}' is constant in the rows used{reason}, so its coefficient is undefined."
    return f"The columns are collinear: '{names[column]}' is a linear combination of {listing(others)}."
