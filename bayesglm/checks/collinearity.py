"""Variance inflation factors."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesglm.design.design import Design
from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError
from bayesglm.formula.parsing import term_name
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.priors.resolved import Penalised, Shrinkage

MAX_COLUMNS = 2_000
SINGULAR = 1e-13
"""Of the correlation matrix's largest eigenvalue."""


def column_vif(design: Design, point: Parameters) -> pd.Series:
    columns, correlation = _correlation(design, point)
    inverse, infinite = _inverse(correlation)
    names = [design.schema.layout.names[column] for column in columns]
    return pd.Series(np.where(infinite, np.inf, np.diag(inverse)), names, name="vif")


def predictor_vif(design: Design, point: Parameters) -> pd.Series:
    """Free of the inflation that only reflects coding, and that centring or another reference level would remove.

    Terms made of the same columns of the table, such as a factor's dummies or x and x², count as one, by the
    generalised VIF of Fox and Monette (1992) to the power 1/columns. Interactions of other predictors are left out.
    """
    (columns, correlation), schema = _correlation(design, point), design.schema
    variables = {factor.name: schema.columns_of([factor]) for factor in schema.formula.fixed.factors}
    sources = [
        frozenset(name for part in piece.parts for name in variables[part.name])
        for piece in schema.layout.pieces
        for _ in piece.names
    ]
    members, alone = defaultdict(list), {name for source in sources if len(source) == 1 for name in source}
    for place, column in enumerate(columns):
        if len(sources[column]) < 2 or not sources[column] & alone:
            members[", ".join(sorted(sources[column]))].append(place)
    used = [place for places in members.values() for place in places]
    correlation = correlation[np.ix_(used, used)]
    (inverse, infinite), found, start = _inverse(correlation), {}, 0
    for name, places in members.items():
        own = slice(start, start := start + len(places))
        log_gvif = np.linalg.slogdet(correlation[own, own])[1] + np.linalg.slogdet(inverse[own, own])[1]
        found[name] = np.inf if infinite[own].any() else np.exp(log_gvif / len(places))
    return pd.Series(found, dtype=float, name="vif")


def shrunk_predictors(model: Model) -> set[str]:
    """Those with a slope under a penalty or a learned scale, by the names that `predictor_vif` gives them."""
    schema, terms = model.schema, model.schema.layout.terms[int(model.schema.layout.intercept) :]
    parts = [
        part for part in (model.priors.slopes if model.priors else ()) if isinstance(part.prior, Penalised | Shrinkage)
    ]
    shrunk = {terms[place % len(terms)] for part in parts for place in part.places}
    return {
        ", ".join(sorted(schema.columns_of(list(term))))
        for term in schema.formula.fixed.terms
        if term_name(term) in shrunk
    }


def _correlation(design: Design, point: Parameters) -> tuple[Array, Array]:
    """The columns that have a VIF, and their correlations under the fit's working weights, as in R's `car::vif`."""
    layout, family = design.schema.layout, design.family
    if len(layout.names) > MAX_COLUMNS:
        raise BayesGLMError(f"VIFs are limited to {MAX_COLUMNS:,} columns, and this model has {len(layout.names):,}.")
    basis = design.rows.basis
    rows = design.rows if basis.triangle is None else design.rows.rebased(replace(basis, triangle=None))
    coef, effects = rows.basis.from_coef(point.coef[0]), [values[0] for values in point.effects]

    def moments(block: Block) -> tuple[float, Array, Array]:
        weights = scaled(np.ones(len(block)), block.observed.mass)
        if family.support != "classes":
            each = family.main_information(block.observed, block.predictor(coef, effects), point.aux[0])
            weights = scaled(each, block.observed.frequency) * np.ones(len(block))
        return weights.sum(), block.X.transpose_times(weights), block.X.gram(weights)

    (total, sums, gram), places = rows.sum(moments), np.argsort(basis.order)
    sums, gram = sums[places], gram[np.ix_(places, places)]
    # A smooth's own prior tells its wiggles from other terms, so only its straight line can be inflated.
    wiggles = [column for curve in layout.curves if not curve.term.monotone for column in curve.columns]
    columns = np.delete(np.arange(len(sums)), [*_constant(design, sums, total), *wiggles])
    covariance = (gram - np.outer(sums, sums) / total)[np.ix_(columns, columns)]
    varies = np.diag(covariance) > SINGULAR * np.diag(gram)[columns]
    scale = np.where(varies, np.diag(covariance) ** -0.5, 0.0)
    return columns, covariance * scale * scale[:, None]


def _constant(design: Design, sums: Array, total: float) -> list[int]:
    """The intercept, or in its place the first level of a factor that has a column for every level."""
    start = 0
    for piece in design.schema.layout.pieces:
        own = slice(start, start := start + len(piece.names))
        if all(part.indicated is not None for part in piece.parts) and abs(sums[own].sum() / total - 1) < 1e-12:
            return [own.start]
    return []


def _inverse(correlation: Array) -> tuple[Array, Array]:
    """The pseudo-inverse, and which columns are combinations of others."""
    sizes, directions = np.linalg.eigh(correlation)
    kept = sizes > SINGULAR * sizes.max(initial=0)
    return directions[:, kept] / sizes[kept] @ directions[:, kept].T, (directions[:, ~kept] ** 2).sum(axis=1) > 1e-10
